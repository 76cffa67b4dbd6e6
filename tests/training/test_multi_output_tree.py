"""Tests `multi_strategy="multi_output_tree"`, under which all outputs use the same splits."""

import numpy as np
import pytest
from scipy import sparse

from gbrs import Booster
from support.ensembles import MULTI_OUTPUT_TREE, MULTICLASS, make_multiclass_data


def test_multi_output_tree_is_identical_on_sparse_and_dense_input():
    frame, y = make_multiclass_data()
    values = frame[list("abc")].to_numpy()
    town_codes, _ = frame["town"].factorize()
    X = np.column_stack([np.where(values < 0, 0, values), town_codes + 1])
    params = MULTICLASS | MULTI_OUTPUT_TREE | {"n_estimators": 5, "feature_types": list("qqqc")}
    dense_model = Booster(params).fit(X, y)
    sparse_model = Booster(params).fit(sparse.csr_array(X), y)
    assert dense_model.get_dump(with_stats=True) == sparse_model.get_dump(with_stats=True)
    assert "f3" in dense_model.get_score()
    leaf_ids = dense_model.predict(X, pred_leaf=True, strict_shape=True)
    assert (leaf_ids == leaf_ids[:, :, :1]).all()


@pytest.mark.parametrize("task", ["multi-target", "multilabel", "multi-quantile"])
def test_multi_output_tree_supports_each_task(task):
    X = np.random.default_rng(0).normal(size=(300, 3))
    quantile_params = {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}
    cases = {
        "multi-target": ({"objective": "reg:squarederror"}, X[:, :2]),
        "multilabel": ({"objective": "binary:logistic"}, X[:, :2] > 0),
        "multi-quantile": (quantile_params, X[:, 0]),
    }
    params, y = cases[task]
    model = Booster(params, multi_strategy="multi_output_tree", n_estimators=20).fit(X, y)
    leaf_ids = model.predict(X, pred_leaf=True)
    np.testing.assert_array_equal(leaf_ids[:, ::2], leaf_ids[:, 1::2])
    assert np.corrcoef(model.predict(X)[:, 0], X[:, 0])[0, 1] > 0.7


@pytest.mark.parametrize("leaf_method", ["newton", "line_search"])
def test_monotone_constraint_holds_for_outputs_with_opposite_trends(leaf_method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = np.column_stack([X[:, 0], np.sin(3 * X[:, 0]) - X[:, 0]]) + X[:, 1:]
    params = MULTI_OUTPUT_TREE | {"objective": "reg:squarederror", "leaf_method": leaf_method}
    model = Booster(params, n_estimators=10, monotone_constraints=(1, 0)).fit(X, y)
    grid = np.linspace(-3, 3, 61)
    for second_value in X[:20, 1]:
        X_grid = np.column_stack([grid, np.full_like(grid, second_value)])
        increments = np.diff(model.predict(X_grid), axis=0)
        assert increments.min() >= 0 < increments[:, 0].max()
