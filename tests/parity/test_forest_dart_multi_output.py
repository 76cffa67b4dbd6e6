"""Compares `num_parallel_tree`, DART and multi-output trees with XGBoost's."""

import json

import numpy as np
import pytest
import xgboost

import gbrs
from support.cases import make_random_case
from support.parity import export_to_xgboost, fit_gbrs, fit_xgboost


def make_small_case(seed, tree_method, objectives):
    """Return a random case with six rounds, `reg_lambda > 0` and NaN as the missing value."""
    case = make_random_case(seed, tree_method, objectives)
    params = case.params | {"n_estimators": 6, "reg_lambda": case.params["reg_lambda"] or 1}
    missing = params.pop("missing", np.nan)
    X = np.where(missing == case.X, np.nan, case.X)
    return params, X, case.y, case.sample_weight


def predict_margins(booster, X):
    data = xgboost.DMatrix(X) if isinstance(booster, xgboost.Booster) else X
    return booster.predict(data, output_margin=True)


def get_splits(booster):
    """Return, for each tree, the left child, feature, threshold and default side of each split."""
    document = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    trees = document.get("gbtree", document)["model"]["trees"]
    keys = ("left_children", "split_indices", "split_conditions", "default_left")

    def get_tree_splits(tree):
        nodes = zip(*(tree[key] for key in keys), strict=True)
        return [(left_child, *rule) for left_child, *rule in nodes if left_child != -1]

    return [get_tree_splits(tree) for tree in trees]


def assert_margins_match(model, reference, X):
    """The margins must be close to those of `reference`, and unchanged by export to XGBoost."""
    margins = predict_margins(model, X)
    np.testing.assert_allclose(margins, predict_margins(reference, X), rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(margins, predict_margins(export_to_xgboost(model), X))


@pytest.mark.filterwarnings("ignore:num_parallel_tree grows copies")
@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_parallel_trees_match_xgboost(tree_method):
    objectives = ["reg:squarederror", "multi:softprob"]
    for seed in range(30):
        params, X, y, weights = make_small_case(seed, tree_method, objectives)
        params["num_parallel_tree"] = 3
        reference = fit_xgboost(params, X, y, sample_weight=weights)
        model = fit_gbrs(params, X, y, sample_weight=weights)
        assert get_splits(model) == get_splits(reference), seed
        assert_margins_match(model, reference, X)


@pytest.mark.filterwarnings("ignore:sample_type and normalize_type have no effect")
@pytest.mark.parametrize("normalize_type", ["tree", "forest"])
@pytest.mark.parametrize("dropout", [{"rate_drop": 1}, {"rate_drop": 0.5, "skip_drop": 1}, {}])
def test_deterministic_dart_matches_xgboost(dropout, normalize_type):
    for seed in range(10):
        params, X, y, weights = make_small_case(seed, "hist", ["binary:logistic", "multi:softprob"])
        params |= dropout | {"booster": "dart", "normalize_type": normalize_type}
        reference = fit_xgboost(params, X, y, sample_weight=weights)
        model = fit_gbrs(params, X, y, sample_weight=weights)
        assert get_splits(model) == get_splits(reference), seed
        assert_margins_match(model, reference, X)


def test_multi_output_trees_match_xgboost():
    for seed in range(120):
        params, X, y, weights = make_small_case(seed, "hist", ["multi:softprob"])
        params["multi_strategy"] = "multi_output_tree"
        reference = fit_xgboost(params, X, y, sample_weight=weights)
        model = fit_gbrs(params, X, y, sample_weight=weights)
        # gbrs stores a tree with vector leaves as one tree per output.
        output_count = len(model.classes_)
        expected_splits = [splits for splits in get_splits(reference) for _ in range(output_count)]
        assert get_splits(model) == expected_splits, seed
        assert_margins_match(model, reference, X)


@pytest.mark.parametrize(
    "params",
    [
        {"num_parallel_tree": 4, "subsample": 0.5, "colsample_bynode": 0.5},
        {"rate_drop": 0.2, "skip_drop": 0.3},
    ],
    ids=["forest", "dart"],
)
def test_training_continues_from_xgboost_model(params):
    _, X, y, _ = make_small_case(4, "hist", ["reg:squarederror"])
    init_model = xgboost.train(params, xgboost.DMatrix(X, y), 3)
    model = gbrs.train(params, (X, y), 5, xgb_model=init_model.save_raw())
    assert model.num_boosted_rounds() == 8
    assert np.std(predict_margins(model, X) - y) < np.std(predict_margins(init_model, X) - y)
