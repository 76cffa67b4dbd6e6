"""Compares categorical splits and multi-output trees with XGBoost's, under each split rule."""

import json

import numpy as np
import pytest
import scipy.sparse
import xgboost

import gbrs
from support.cases import choose_option

pytestmark = pytest.mark.filterwarnings("ignore:no tree has a split", "ignore:.*overfit")

FEATURE_TYPES = ["c", "c", "q", "q"]
SPLIT_KEYS = ("left_children", "split_indices", "default_left", "loss_changes")
CATEGORY_KEYS = ("categories_nodes", "categories_sizes", "categories")


def make_categorical_data(rng, output_count):
    """Return two columns of category codes and two numeric ones, and labels for each output."""
    row_count = 1500
    category_counts = [choose_option(rng, 2, 5, 17), choose_option(rng, 9, 70, 1200)]
    # Squaring makes the low codes frequent, and leaves many of the high codes unused.
    code_columns = [(rng.random(row_count) ** 2 * count).astype(int) for count in category_counts]
    numeric_columns = rng.normal(size=(row_count, 2)).round(1)
    y = rng.normal(size=(row_count, output_count))
    y += np.sin(2 * numeric_columns) @ rng.normal(size=(2, output_count))
    for codes, count in zip(code_columns, category_counts, strict=True):
        y += rng.normal(size=(count, output_count))[codes]

    X = np.column_stack([*code_columns, numeric_columns]).astype(np.float32)
    is_missing = rng.random(X.shape) < choose_option(rng, 0, 0.2)
    y += 2 * is_missing[:, 1:2]
    X[is_missing] = np.nan
    return X, y.astype(np.float32)


def make_tree_params(rng, seed):
    params = {
        "max_depth": choose_option(rng, 2, 6),
        "grow_policy": choose_option(rng, "depthwise", "lossguide"),
        "max_leaves": choose_option(rng, 0, 0, 12),
        "min_child_weight": choose_option(rng, 0, 1, 20),
        "reg_lambda": choose_option(rng, 0.5, 1, 10),
        "reg_alpha": choose_option(rng, 0, 0, 0.5),
        "gamma": choose_option(rng, 0, 0, 2),
        "max_delta_step": choose_option(rng, 0, 0, 0.7),
        "max_cat_threshold": choose_option(rng, 4, 64),
        "base_score": 0.5,
    }
    if seed % 2:
        params["max_cat_to_onehot"] = 4
    if seed % 3 == 0:
        params["monotone_constraints"] = (0, 0, 1, -1)
    if seed % 5 == 0:
        params["interaction_constraints"] = "[[0, 2], [1, 2, 3]]"
    return params


def get_splits(booster):
    """Return the structure, the gains and the right-hand categories of each tree."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]

    def get_tree_splits(tree):
        nodes = zip(*(tree[key] for key in SPLIT_KEYS), strict=True)
        splits = [(*rule, np.float32(gain)) for *rule, gain in nodes if rule[0] != -1]
        return splits, [tree[key] for key in CATEGORY_KEYS]

    return [get_tree_splits(tree) for tree in trees]


@pytest.mark.parametrize("output_count", [1, 3])
@pytest.mark.parametrize("seed", range(30))
def test_categorical_trees_match_xgboost(seed, output_count):
    rng = np.random.default_rng(seed)
    X, y = make_categorical_data(rng, output_count)
    params = make_tree_params(rng, seed) | {"multi_strategy": "multi_output_tree"}
    xgboost_data = xgboost.DMatrix(X, y, feature_types=FEATURE_TYPES)
    reference = xgboost.train(params | {"nthread": 1}, xgboost_data, 4)
    # gbrs stores a tree with vector leaves as one tree per output.
    expected_splits = [splits for splits in get_splits(reference) for _ in range(output_count)]
    for X_train in (X, scipy.sparse.csr_array(X)):
        model = gbrs.train(params, gbrs.DMatrix(X_train, y, feature_types=FEATURE_TYPES), 4)
        assert get_splits(model) == expected_splits
        np.testing.assert_array_equal(model.predict(X), reference.predict(xgboost_data))


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_minimum_gain_is_relative_to_parent_score(tree_method):
    """The best gain is about 1e-8, so an absolute minimum of 1e-6 would leave no split."""
    X = np.arange(8, dtype=np.float32)[:, None]
    y = np.array([0, 0, 0, 0, 1, 1, 1, 1])
    weights = np.full(8, 1e-8)
    params = {"tree_method": tree_method, "min_child_weight": 0, "reg_lambda": 1e-9}
    reference = xgboost.train(params, xgboost.DMatrix(X, y, weight=weights), 1)
    model = gbrs.train(params, gbrs.DMatrix(X, y, weight=weights), 1)
    assert "gain=" in model.get_dump(with_stats=True)[0]
    assert model.get_dump(with_stats=True) == reference.get_dump(with_stats=True)


def test_depthwise_growth_matches_xgboost_beyond_one_batch():
    """XGBoost expands 256 nodes at a time, and `gamma` rejects many nodes of each batch."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 32, (20_000, 4)).astype(np.float32)
    y = X @ [4, 3, 2, 1] + rng.normal(0, 3, len(X))
    params = {"max_depth": 13, "reg_lambda": 0, "gamma": 40, "base_score": 150}
    reference = xgboost.train(params, xgboost.DMatrix(X, y), 1)
    model = gbrs.train(params, (X, y), 1)
    assert model.get_dump()[0].count("leaf") > 1024
    assert get_splits(model) == get_splits(reference)
