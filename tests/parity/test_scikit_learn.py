"""Compares Friedman's algorithm, configured as the manual describes, with scikit-learn's."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.metrics import mean_pinball_loss

import gbrs
from support.data import make_numeric_data

FRIEDMAN_PARAMS = {"split_criterion": "squared_error", "reg_lambda": 0, "min_child_weight": 0}


@pytest.mark.parametrize("tree_method", ["exact", "hist"])
@pytest.mark.parametrize("class_count", [0, 2, 3, 5])
@pytest.mark.parametrize(
    ("gbrs_params", "sklearn_params"),
    [
        ({"max_depth": 3}, {"max_depth": 3}),
        ({"max_depth": 4, "min_samples_leaf": 25}, {"max_depth": 4, "min_samples_leaf": 25}),
        (
            {"max_depth": 0, "max_leaves": 7, "grow_policy": "lossguide"},
            {"max_depth": None, "max_leaf_nodes": 7},
        ),
    ],
)
def test_staged_predictions_match_sklearn(gbrs_params, sklearn_params, class_count, tree_method):
    X, y = make_numeric_data(500, 4, class_count)
    # Unequal weights prevent ties between splits, which occur when residuals take few values.
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    estimator_class = GradientBoostingClassifier if class_count else GradientBoostingRegressor
    reference = estimator_class(n_estimators=30, random_state=0, **sklearn_params)
    reference.fit(X, y, sample_weight=weights)

    objective = {0: "reg:squarederror", 2: "binary:logistic"}.get(class_count, "multi:softprob")
    multiclass_factor = 2 * (class_count - 1) / class_count if class_count > 2 else 1
    params = FRIEDMAN_PARAMS | gbrs_params | {"objective": objective, "tree_method": tree_method}
    if tree_method == "hist":
        params["max_bin"] = 500
    model = gbrs.Booster(params, n_estimators=30, learning_rate=0.1 * multiclass_factor)
    model.fit(X, y, sample_weight=weights)

    method_name = "staged_predict_proba" if class_count else "staged_predict"
    actual_stages = getattr(model, method_name)(X)
    expected_stages = getattr(reference, method_name)(X)
    for actual, expected in zip(actual_stages, expected_stages, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("tree_method", ["exact", "hist"])
@pytest.mark.parametrize("leaf_method", ["newton", "line_search"])
@pytest.mark.parametrize("quantile", [None, 0.1, 0.9])
def test_pinball_loss_is_within_two_percent_of_sklearn(quantile, leaf_method, tree_method):
    X, y = make_numeric_data(23_000, 4, class_count=0)
    X_train, X_test = np.split(X, [3000])
    y_train, y_test = np.split(y, [3000])
    if quantile:
        objective = "reg:quantileerror"
        sklearn_params = {"loss": "quantile", "alpha": quantile}
    else:
        objective = "reg:absoluteerror"
        sklearn_params = {"loss": "absolute_error"}
    model = gbrs.Booster(
        FRIEDMAN_PARAMS | {"objective": objective, "quantile_alpha": quantile},
        max_depth=3,
        learning_rate=0.1,
        leaf_method=leaf_method,
        tree_method=tree_method,
    )
    reference = GradientBoostingRegressor(random_state=0, **sklearn_params)

    def compute_test_loss(estimator):
        predictions = estimator.fit(X_train, y_train).predict(X_test)
        return mean_pinball_loss(y_test, predictions, alpha=quantile or 0.5)

    assert compute_test_loss(model) < 1.02 * compute_test_loss(reference)
