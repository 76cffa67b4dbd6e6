"""Compares the evaluation metrics of each objective with XGBoost's."""

import numpy as np
import xgboost
from sklearn.metrics import max_error, median_absolute_error

import gbrs
from support.data import make_numeric_data
from support.objective_cases import (
    ignore_deprecated_objectives,
    make_objective_dmatrix,
    parametrize_objective_cases,
)

pytestmark = ignore_deprecated_objectives


def compute_eval_history(library, params, target_count):
    # XGBoost's Cox metric ignores weights, and its per-query AUC ignores the query weights.
    is_ranking = params["objective"].startswith("rank:")
    is_query_auc = is_ranking and params.get("eval_metric") == "aucpr"
    is_weighted = params["objective"] != "survival:cox" and not is_query_auc
    train_data = make_objective_dmatrix(library, params, target_count)
    test_data = make_objective_dmatrix(library, params, target_count, 1, is_weighted)
    evals = [(train_data, "train"), (test_data, "test")]
    history = {}
    library.train(params, train_data, 3, evals=evals, evals_result=history, verbose_eval=False)
    return history


@parametrize_objective_cases
def test_objective_metrics_match_xgboost(case):
    for metric_params in [{}, *({"eval_metric": metric} for metric in case.metrics)]:
        params = case.params | metric_params
        actual = compute_eval_history(gbrs, params, case.target_count)
        expected = compute_eval_history(xgboost, params, case.target_count)
        for data_name in ("train", "test"):
            assert list(actual[data_name]) == list(expected[data_name])
            for metric, expected_scores in expected[data_name].items():
                np.testing.assert_allclose(
                    actual[data_name][metric], expected_scores, rtol=2e-6, err_msg=metric
                )


def test_metric_list_mixes_names_and_functions():
    X, y = make_numeric_data(200, 3, class_count=0)

    def compute_history(library):
        metrics = [max_error, "mae", median_absolute_error, "rmse"]
        model = library.XGBRegressor(n_estimators=3, eval_metric=metrics)
        return model.fit(X, y, eval_set=[(X, y)], verbose=False).evals_result()["validation_0"]

    actual = compute_history(gbrs)
    expected = compute_history(xgboost)
    assert list(actual) == list(expected)
    for metric, expected_scores in expected.items():
        # XGBoost rounds the value of a metric function to six decimals.
        np.testing.assert_allclose(actual[metric], expected_scores, atol=1e-6, err_msg=metric)
