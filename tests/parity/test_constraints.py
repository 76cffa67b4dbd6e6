"""Compares trees under monotone and interaction constraints with XGBoost's."""

import json

import numpy as np
import pytest

from support.cases import make_random_case
from support.parity import check_seeded_cases, fit_gbrs


def make_constrained_case(seed, tree_method):
    """Return a random case with interaction constraints, monotone constraints or both."""
    case = make_random_case(seed, tree_method)
    rng = np.random.default_rng(seed)
    feature_count = case.X.shape[1]
    if seed % 3 != 0:
        case.params["monotone_constraints"] = tuple(rng.integers(-1, 2, feature_count).tolist())
    if seed % 3 != 1:
        groups = [np.flatnonzero(rng.random(feature_count) < 0.5).tolist() for _ in range(3)]
        case.params["interaction_constraints"] = json.dumps([group or [0] for group in groups])
    return case


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_constrained_trees_match_xgboost(tree_method, record_property):
    results = check_seeded_cases(lambda seed: make_constrained_case(seed, tree_method), 150)
    record_property("trees", sum(result.tree_count for result in results))
    assert sum(result.tie_count > 0 for result in results) <= 1


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_all_zero_monotone_constraints_have_no_effect(tree_method):
    for seed in range(10):
        params, X, y, *_ = make_random_case(seed, tree_method)
        actual = fit_gbrs(params | {"monotone_constraints": (0,) * X.shape[1]}, X, y)
        assert actual.get_dump(with_stats=True) == fit_gbrs(params, X, y).get_dump(with_stats=True)
