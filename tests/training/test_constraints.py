"""Tests monotone constraints, interaction constraints and feature weights."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gbrs
from gbrs import Booster

REGRESSION = {"objective": "reg:squarederror", "n_estimators": 12}
VARIANTS = [
    {},
    {"grow_policy": "lossguide", "max_leaves": 20, "subsample": 0.7, "reg_alpha": 1},
    {"objective": "reg:absoluteerror"},
    {"objective": "reg:quantileerror", "quantile_alpha": 0.8},
    {"objective": "binary:logistic", "split_criterion": "squared_error"},
    {"objective": "binary:logistic", "leaf_method": "line_search"},
    {"objective": "reg:absoluteerror", "leaf_method": "tree_line_search"},
    {"booster": "dart", "rate_drop": 0.3, "num_parallel_tree": 2, "colsample_bynode": 0.8},
]


def make_sinusoidal_data(seed, row_count=400):
    """Return four features with missing values, and labels that are monotone in none of them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4)).round(1)
    y = np.sin(3 * X) @ rng.normal(size=4) + X[:, 0] - X[:, 1] + rng.normal(0, 0.3, row_count)
    return np.where(rng.random(X.shape) < 0.2, np.nan, X), y


def make_frame_data():
    """Return a frame with the numeric columns "a" to "d" and the categorical "kind", and labels."""
    X, y = make_sinusoidal_data(0)
    return pd.DataFrame(X, columns=list("abcd")).assign(kind=np.where(y > 0, "up", "down")), y


def compute_margin_increments(model, X, feature):
    """Return each row's margin increments as `feature` increases along a grid from -4 to 4."""
    grid = np.linspace(-4, 4, 161)
    X_grid = np.repeat(X, len(grid), axis=0)
    X_grid[:, feature] = np.tile(grid, len(X))
    return np.diff(model.predict(X_grid, output_margin=True).reshape(len(X), -1))


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_predictions_are_monotone_with_missing_values(variant, tree_method):
    params = REGRESSION | variant | {"tree_method": tree_method}
    for seed in range(6):
        X, y = make_sinusoidal_data(seed)
        if params["objective"] == "binary:logistic":
            y = y > 0
        X_train = sparse.csr_array(X) if seed % 2 else X
        constrained = Booster(params, monotone_constraints=(1, -1, 0, 0)).fit(X_train, y)
        unconstrained = Booster(params).fit(X_train, y)
        for feature, sign in enumerate((1, -1)):
            increments = sign * compute_margin_increments(constrained, X[:40], feature)
            assert increments.min() >= 0 < increments.max()
            assert (sign * compute_margin_increments(unconstrained, X[:40], feature)).min() < 0


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_interaction_constraints_limit_interacting_pairs(tree_method):
    X, y = make_frame_data()
    groups = [["a", "b"], [1, "kind"]]
    model = Booster(REGRESSION, interaction_constraints=groups, tree_method=tree_method).fit(X, y)
    magnitudes = np.abs(model.predict(X, pred_interactions=True)).max(axis=0)[:-1, :-1]
    pairs = {(i, j) for i, j in np.argwhere(magnitudes > 1e-5).tolist() if i < j}
    assert pairs == {(0, 1), (1, 4)}


@pytest.mark.parametrize(
    "constraints",
    [
        {"b": -1, "a": 1},
        {0: 1, 1: -1},
        "(1,-1,0,0,0)",
        (1, -1),
        np.array([1.0, -1, 0, 0, 0]),
        pd.Series({"b": -1, "a": 1}),
    ],
    ids=["names", "indices", "string", "prefix", "array", "series"],
)
def test_monotone_constraint_formats_are_equivalent_after_pickling(constraints):
    X, y = make_frame_data()
    expected = Booster(REGRESSION, monotone_constraints=[1, -1, 0, 0, 0]).fit(X, y)
    model = Booster(REGRESSION, monotone_constraints=constraints).fit(X, y)
    unpickled = pickle.loads(pickle.dumps(model))
    assert unpickled.get_dump() == expected.get_dump()

    tree = unpickled.explain(X, y, round=8, max_candidates=1000).trees[0]
    candidates = [candidate for node in tree.nodes for candidate in node.candidates]
    assert "monotone_constraints" in {candidate.blocked_by for candidate in candidates}
    assert "blocked by monotone_constraints" in str(tree)


def test_constraints_apply_in_every_interface():
    X, y = make_frame_data()
    params = {"monotone_constraints": {"a": -1}, "interaction_constraints": [["a", "c"]]}
    expected = Booster(REGRESSION | params).fit(X, y).get_dump()
    assert gbrs.train(params, gbrs.DMatrix(X, y), 12).get_dump() == expected

    estimator = gbrs.XGBRegressor(n_estimators=12, **params).fit(X, y)
    assert estimator.get_booster().get_dump() == expected

    checkpoint = gbrs.train(params, (X, y), 6).save_raw()
    assert gbrs.train({}, (X[X.columns[::-1]], y), 6, xgb_model=checkpoint).get_dump() == expected

    constrained_rmse = gbrs.cv(params, (X, y))["train-rmse-mean"].min()
    unconstrained_rmse = gbrs.cv({}, (X, y))["train-rmse-mean"].min()
    assert constrained_rmse > unconstrained_rmse


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": (0,) * 6}, "has 6 entries, but X has 5 columns"),
        ({"monotone_constraints": {"knd": 1}}, "no such column. Did you mean 'kind'"),
        ({"monotone_constraints": {"kind": 1}}, "'kind', but categories have no order"),
        ({"monotone_constraints": {"a": 2}}, "is 2 for 'a', but must be 1, -1 or 0"),
        ({"monotone_constraints": {"a": 1, 0: -1}}, "two entries for 'a'"),
        ({"monotone_constraints": "up"}, "must be a list or a dict"),
        ({"interaction_constraints": ["a", "b"]}, "list of lists"),
        ({"interaction_constraints": [[0, 5]]}, "contains 5, .* from 0 to 4"),
        ({"feature_weights": [1, 1, -1, 1, 1]}, "is -1 for 'c'"),
        ({"feature_weights": [0] * 5}, "0 for every feature"),
    ],
)
def test_fit_rejects_invalid_constraints(params, message):
    X, y = make_frame_data()
    with pytest.raises((ValueError, TypeError), match=message):
        Booster(REGRESSION | params).fit(X, y)


def test_feature_sampling_is_proportional_to_feature_weights():
    X, y = make_sinusoidal_data(1)
    weights = [6, 3, 1, 0]
    params = {"colsample_bytree": 0.25, "max_depth": 1, "eta": 0.001}
    model = gbrs.train(params, gbrs.DMatrix(X, y, feature_weights=weights), 2000)
    split_counts = model.get_score()
    assert split_counts.keys() == {"f0", "f1", "f2"}
    actual = [split_counts[f"f{feature}"] for feature in range(3)]
    np.testing.assert_allclose(actual, [1200, 600, 200], atol=70)
    estimator = gbrs.XGBRegressor(n_estimators=2000, **params).fit(X, y, feature_weights=weights)
    assert estimator.get_booster().get_score() == split_counts


def test_feature_weights_warn_without_column_sampling():
    with pytest.warns(UserWarning, match="feature_weights has no effect"):
        Booster(REGRESSION, feature_weights=[1, 2, 3, 4]).fit(*make_sinusoidal_data(0))


def test_zero_weight_feature_is_not_sampled_while_others_remain():
    X, y = make_sinusoidal_data(0)
    forest = gbrs.XGBRFRegressor(
        n_estimators=20, colsample_bynode=0.5, feature_weights=[0, 0, 1, 1]
    )
    assert forest.fit(X, y).get_booster().get_score().keys() == {"f2", "f3"}


def test_constraints_reject_ambiguous_integer_key():
    X, y = make_sinusoidal_data(0)
    frame = pd.DataFrame(X, columns=[1, 2, 3, 4])
    with pytest.raises(ValueError, match="one column's position and another's name"):
        Booster(REGRESSION, monotone_constraints={1: -1}).fit(frame, y)
    model_by_name = Booster(REGRESSION, monotone_constraints={"1": -1}).fit(frame, y)
    model_by_index = Booster(REGRESSION, monotone_constraints={0: -1}).fit(X, y)
    np.testing.assert_array_equal(model_by_name.predict(frame), model_by_index.predict(X))


def test_continued_training_resolves_constraints_on_reordered_columns():
    X, y = make_frame_data()
    X_reversed = X[X.columns[::-1]]
    init_model = gbrs.train({"monotone_constraints": (1, 0, 0, 0, 0)}, gbrs.DMatrix(X, y), 1)
    weighted_data = gbrs.DMatrix(X_reversed, y, feature_weights=[0, 1, 0, 0, 0])
    model = gbrs.train({"colsample_bytree": 0.2}, weighted_data, 3, xgb_model=init_model)
    assert model[1:].get_score().keys() == {"d"}

    params_by_index = {"interaction_constraints": [[0, 1]]}
    with pytest.raises(ValueError, match="not in the model's order"):
        gbrs.train(params_by_index, gbrs.DMatrix(X_reversed, y), xgb_model=init_model)
    params_by_name = {"monotone_constraints": {"a": 1, "b": 1}}
    with pytest.warns(UserWarning, match="applies only to the new trees for 'b',"):
        gbrs.train(params_by_name, gbrs.DMatrix(X_reversed, y), xgb_model=init_model)
