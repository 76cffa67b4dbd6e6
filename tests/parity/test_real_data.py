"""Compares gbrs's models with XGBoost's on real datasets."""

import numpy as np
import pytest
from sklearn import datasets

from support.data import load_numeric_data
from support.parity import assert_parity

OBJECTIVE_BY_SKLEARN_DATASET = {
    "breast_cancer": "binary:logistic",
    "diabetes": "reg:squarederror",
    "digits": "multi:softprob",
    "iris": "multi:softmax",
    "wine": "multi:softprob",
}


def assert_no_ties(result, record_property):
    record_property("result", repr(result))
    assert result.tie_count == 0


@pytest.mark.parametrize("tree_method", ["exact", "hist"])
@pytest.mark.parametrize("dataset", OBJECTIVE_BY_SKLEARN_DATASET)
def test_trees_match_xgboost_on_sklearn_datasets(dataset, tree_method, record_property):
    X, y = getattr(datasets, f"load_{dataset}")(return_X_y=True)
    params = {"objective": OBJECTIVE_BY_SKLEARN_DATASET[dataset], "tree_method": tree_method}
    assert_no_ties(assert_parity(params, X, y), record_property)


@pytest.mark.parametrize(
    ("dataset", "tree_method", "params"),
    [
        ("higgs_7k", "exact", {}),
        ("higgs_7k", "hist", {}),
        ("higgs_7k", "hist", {"grow_policy": "lossguide", "max_leaves": 100, "max_depth": 0}),
        ("protein", "exact", {"objective": "reg:squarederror"}),
        ("protein", "hist", {"objective": "reg:squarederror", "max_bin": 2048}),
        ("california_housing", "exact", {"objective": "reg:squarederror"}),
        ("california_housing", "hist", {"objective": "reg:squarederror", "max_bin": 1024}),
        ("mnist_5k", "exact", {"objective": "multi:softprob", "n_estimators": 5}),
        ("mnist_5k", "hist", {"objective": "multi:softprob", "n_estimators": 10}),
    ],
)
def test_trees_match_xgboost_on_larger_datasets(dataset, tree_method, params, record_property):
    X, y = load_numeric_data(dataset)
    assert_no_ties(assert_parity(params | {"tree_method": tree_method}, X, y), record_property)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("dataset", ["protein", "california_housing", "diamonds"])
def test_trees_match_xgboost_on_sketched_columns(dataset, is_weighted, record_property):
    X, y = load_numeric_data(dataset)
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=len(y)).astype(np.float32) if is_weighted else None
    params = {"objective": "reg:squarederror"}
    assert_no_ties(assert_parity(params, X, y, weights), record_property)
