"""Compares SHAP contributions and interactions with XGBoost's, on identical trees."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost

import gbrs
from support.data import make_numeric_data
from support.parity import import_from_xgboost

SHAP_MODES = [
    {"pred_contribs": True},
    {"pred_contribs": True, "approx_contribs": True},
    {"pred_interactions": True},
]


def train_model_pair(params, X, y, **gbrs_params):
    """Train in gbrs and in XGBoost, and assert that each row reaches the same leaves."""
    model = gbrs.train(params | gbrs_params, gbrs.DMatrix(X, y, enable_categorical=True), 10)
    xgboost_data = xgboost.DMatrix(X, y, enable_categorical=True)
    reference = xgboost.train(params | {"nthread": 1}, xgboost_data, 10)
    expected_leaves = reference.predict(xgboost.DMatrix(X, enable_categorical=True), pred_leaf=True)
    np.testing.assert_array_equal(model.predict(X, pred_leaf=True), expected_leaves)
    return model, reference


def assert_shap_values_match(model, reference, X, base_margin=None, **options):
    data = xgboost.DMatrix(X, base_margin=base_margin, enable_categorical=True)
    for mode in SHAP_MODES:
        np.testing.assert_allclose(
            model.predict(X, base_margin=base_margin, **mode, **options),
            reference.predict(data, **mode, **options),
            rtol=0,
            atol=1e-5,
            strict=True,
        )


@pytest.mark.parametrize(
    ("params", "class_count"),
    [
        ({"objective": "reg:squarederror"}, 0),
        ({"objective": "binary:logistic", "tree_method": "exact", "gamma": 1}, 2),
        ({"objective": "multi:softprob", "num_class": 3, "max_depth": 9}, 3),
        ({"objective": "multi:softmax", "num_class": 4, "max_depth": 1}, 4),
    ],
)
def test_shap_matches_xgboost_with_missing_values(params, class_count):
    X, y = make_numeric_data(2000, 7, class_count, missing_fraction=0.1)
    X[:, 3] = 1
    model, reference = train_model_pair(params, X, y)
    X_test, _ = make_numeric_data(70, 7, 0, seed=1, missing_fraction=0.2)
    base_margin = np.random.default_rng(0).normal(size=(70, class_count) if class_count > 2 else 70)
    assert_shap_values_match(model, reference, X_test)
    assert_shap_values_match(model, reference, X_test[:1])
    assert_shap_values_match(model, reference, X_test[:9], strict_shape=True)
    assert_shap_values_match(model, reference, X_test, base_margin, iteration_range=(0, 4))


def test_shap_matches_xgboost_with_categorical_features():
    X, y = make_numeric_data(3000, 4, class_count=0, missing_fraction=0.05)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(X, columns=list("abcd"))
    for name, category_count in [("few", 3), ("many", 90)]:
        codes = rng.integers(-1, category_count, len(y))
        categories = [f"{name}{code:02}" for code in range(category_count)]
        frame[name] = pd.Categorical.from_codes(codes, categories)
        y = y + rng.normal(size=category_count + 1)[codes]
    model, reference = train_model_pair({"objective": "reg:squarederror", "max_depth": 4}, frame, y)
    assert {"few", "many"} <= model.get_score().keys()
    assert_shap_values_match(model, reference, frame[:200])


def test_shap_matches_xgboost_with_sparse_input():
    X, y = make_numeric_data(2000, 12, class_count=2)
    X[np.random.default_rng(0).random(X.shape) < 0.6] = 0
    X[:, 5] = 0
    X_sparse = scipy.sparse.csr_matrix(X)
    params = {"objective": "binary:logistic"}
    model, reference = train_model_pair(params, X_sparse, y, sparse_absent="missing")
    assert_shap_values_match(model, reference, X_sparse[:150])


@pytest.mark.parametrize("params", [{"rate_drop": 0.4}, {"num_parallel_tree": 3, "subsample": 0.6}])
def test_shap_matches_xgboost_for_imported_models(params):
    X, y = make_numeric_data(500, 5, class_count=3, missing_fraction=0.1)
    params = params | {"objective": "multi:softprob", "num_class": 3, "nthread": 1}
    reference = xgboost.train(params, xgboost.DMatrix(X, y), 6)
    model = import_from_xgboost(reference)
    assert_shap_values_match(model, reference, X[:70])
    assert_shap_values_match(model, reference, X[:70], iteration_range=(0, 2))
