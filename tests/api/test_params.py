"""Tests parameter aliases and validation, and combinations that XGBoost does not support."""

import json

import numpy as np
import pytest
import xgboost

import gbrs
from support.data import make_numeric_data

X, y = make_numeric_data(400)


def fit_and_dump(params=None, **keywords):
    return gbrs.Booster(params, **keywords).fit(X, y).get_dump(with_stats=True)


@pytest.mark.parametrize(
    ("name", "alias", "value"),
    [
        ("learning_rate", "eta", 0.1),
        ("reg_lambda", "lambda", 5),
        ("reg_alpha", "alpha", 1),
        ("gamma", "min_split_loss", 1),
        ("n_estimators", "num_boost_round", 7),
    ],
)
def test_alias_is_equivalent_to_canonical_name(name, alias, value):
    expected = fit_and_dump(**{name: value})
    assert fit_and_dump({alias: value}) == fit_and_dump({alias: value, name: value}) == expected
    assert fit_and_dump({alias: value}) != fit_and_dump()
    with pytest.raises(ValueError, match=f"{alias}={value} and {name}=2"):
        gbrs.Booster({alias: value}, **{name: 2})


def test_booster_accepts_no_op_params():
    params = {
        "verbosity": 0,
        "nthread": 1,
        "seed": 3,
        "subsample": 1.0,
        "device": "cpu",
        "monotone_constraints": (),
        "interaction_constraints": [],
    }
    expected = fit_and_dump()
    assert (
        fit_and_dump(params, max_depth=np.int64(6), max_bin=256.0, tree_method="auto") == expected
    )
    assert fit_and_dump(xgboost.XGBClassifier().get_params()) == expected
    assert len(expected) == 100


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_dept": 3}, 'unknown parameter "max_dept". Did you mean "max_depth"'),
        ({"booster": "forest"}, '"gbtree", "dart"'),
        ({"subsample": 0}, r"subsample must be a number in \(0, 1\], got 0"),
        ({"colsample_bynode": 1.5}, "colsample_bynode must be .* got 1.5"),
        ({"process_type": "update"}, "does not implement process_type"),
        ({"objective": "rank:mrr"}, 'objective must be .*"binary:logistic".* got "rank:mrr"'),
        ({"objective": len}, "objective must be .* got <built-in function len>"),
        ({"tree_method": "fast"}, '"exact", "hist"'),
        ({"n_estimators": -1}, r"n_estimators must be an integer in \[0, .* got -1"),
        ({"max_depth": 2.5}, "max_depth must be an integer .* got 2.5"),
        ({"max_depth": True}, "max_depth must be .* got True"),
        ({"max_depth": "3"}, 'max_depth must be .* got "3"'),
        ({"max_depth": 10**30}, "max_depth must be .* got 1e30"),
        ({"max_bin": 1}, r"max_bin must be .*\[2, 65535\], got 1"),
        ({"max_bin": 65536}, r"\[2, 65535\]"),
        ({"num_class": 10**6}, r"\[1, 100000\]"),
        ({"eta": float("nan")}, "eta must be .* got NaN"),
        ({"reg_lambda": -1}, "reg_lambda must be .* got -1"),
        ({"gamma": float("inf")}, "gamma must be .* got inf"),
        ({"scale_pos_weight": 0}, r"a number in \(0, "),
        ({"quantile_alpha": [0.9, 0.1]}, "ascending list"),
        ({"expectile_alpha": [0.9, 0.1]}, "ascending list"),
        ({"multi_projection_ratio": 0.5}, "does not implement multi_projection_ratio"),
        ({"quantile_alpha": 90}, r"a number in \[0, 1\]"),
        ({"tweedie_variance_power": 0.5}, r"\[1, 2\]"),
        ({"huber_slope": 0}, r"a number in \(0, "),
        ({"ndcg_exp_gain": "no"}, "True or False"),
        ({"lambdarank_unbiased": True}, "does not implement lambdarank_unbiased"),
        ({"leaf_method": "median"}, '"line_search"'),
        ({"min_samples_leaf": 0.1}, "min_samples_leaf must be .* got 0.1"),
        ({"n_jobs": -2}, "n_jobs must be .* got -2"),
    ],
)
def test_constructor_rejects_invalid_param(params, message):
    with pytest.raises(ValueError, match=message):
        gbrs.Booster(params)


def test_constructor_rejects_conflicting_values():
    with pytest.raises(ValueError, match="max_depth=3 and max_depth=4"):
        gbrs.Booster({"max_depth": 3}, max_depth=4)


LINE_SEARCH = {"objective": "reg:squarederror", "leaf_method": "line_search"}


def make_booster_in_state(state, params, data):
    if state == "fitted":
        return gbrs.train(params, data, 1)
    model = gbrs.Booster(params)
    if state == "training":
        model.update(data)
    return model


@pytest.mark.parametrize(
    ("params", "update", "message"),
    [
        (
            {"objective": "count:poisson"},
            {"leaf_method": "line_search"},
            "line search.*count:poisson",
        ),
        (
            {"objective": "binary:hinge"},
            {"leaf_method": "tree_line_search"},
            "line search.*binary:hinge",
        ),
        (LINE_SEARCH, {"objective": "binary:hinge"}, "line search.*binary:hinge"),
        (LINE_SEARCH, {"objective": "rank:ndcg"}, "line search.*rank:ndcg"),
        (
            {"objective": "binary:logistic", "scale_pos_weight": 2},
            {"class_weight": "balanced"},
            "class_weight and scale_pos_weight",
        ),
    ],
)
@pytest.mark.parametrize("state", ["unfitted", "training", "fitted"])
def test_set_param_rejects_conflict_and_preserves_booster(state, params, update, message):
    """Each `update` is valid alone, but conflicts with `params`."""
    data = gbrs.DMatrix(X, y)
    model = make_booster_in_state(state, params, data)
    expected = make_booster_in_state(state, params, data)

    # The valid `learning_rate` must not be applied either.
    with pytest.raises(ValueError, match=message):
        model.set_param({"learning_rate": 0.9} | update)
    assert repr(model) == repr(expected)

    model.update(data)
    expected.update(data)
    assert model.save_raw() == expected.save_raw()
    assert gbrs.Booster(model_file=model.save_raw()).get_dump() == expected.get_dump()


def test_set_param_accepts_update_that_resolves_conflict():
    model = gbrs.Booster(LINE_SEARCH)
    model.set_param({"objective": "count:poisson", "leaf_method": None})
    assert model.fit(X, y).get_dump(with_stats=True) == fit_and_dump(objective="count:poisson")


def test_set_param_preserves_params_if_training_session_rejects_update():
    model = gbrs.Booster()
    model.update((X, y))
    expected = model.save_raw()
    with pytest.raises(ValueError, match="monotone_constraints has 9 entries"):
        model.set_param("monotone_constraints", [1] * 9)
    assert model.save_raw() == expected


@pytest.mark.parametrize(
    ("base_score", "message"), [(1.5, r"probability in \[0, 1\]"), ([0.2, 0.8], "2 values")]
)
def test_fit_rejects_base_score_incompatible_with_objective(base_score, message):
    with pytest.raises(ValueError, match=message):
        fit_and_dump(base_score=base_score)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"objective": "multi:softprob", "scale_pos_weight": 2}, "scale_pos_weight has no effect"),
        ({"quantile_alpha": 0.9}, "quantile_alpha has no effect"),
        ({"min_samples_leaf": 201}, "no tree has a split.*min_samples_leaf=201"),
        (
            {
                "objective": "reg:squarederror",
                "split_criterion": "squared_error",
                "leaf_method": "line_search",
                "reg_lambda": 5,
            },
            "penalties have no effect",
        ),
        ({"sampling_method": "gradient_based"}, "sampling_method has no effect"),
        ({"subsample": 0.1, "min_samples_leaf": 60}, "half of the rows sampled with subsample=0.1"),
        ({"sample_type": "weighted"}, "no effect unless rate_drop or one_drop"),
        ({"num_class": 2}, "num_class has no effect"),
        ({"tree_method": "exact", "max_bin": 16}, "max_bin has no effect"),
        ({"min_child_weight": 60}, "no tree has a split.*min_child_weight=60"),
        ({"gamma": 1e4}, "no tree has a split.*gamma=10000"),
    ],
)
def test_fit_warns_on_unused_param_or_constant_model(params, message):
    with pytest.warns(UserWarning, match=message):
        fit_and_dump(params)


def test_constant_model_warning_reports_constant_features_and_small_weights():
    with pytest.warns(UserWarning, match="features are constant"):
        gbrs.Booster().fit(np.ones_like(X), y)
    with pytest.warns(UserWarning, match="weighted hessians of all rows sum to only"):
        gbrs.Booster().fit(X, y, sample_weight=np.full(len(y), 1e-6))


def test_fit_raises_on_divergence():
    with pytest.raises(ValueError, match=r"round \d+, with learning_rate=50"):
        fit_and_dump(objective="reg:squarederror", learning_rate=50)


def test_margins_are_finite_if_probabilities_saturate():
    model = gbrs.Booster(reg_lambda=0, min_child_weight=0, learning_rate=1, n_estimators=300)
    assert np.isfinite(model.fit(X, y).predict(X, output_margin=True)).all()


def iter_splits(node):
    """Yield the node id and gain of each split of a JSON dump, in preorder."""
    if "leaf" not in node:
        yield node["nodeid"], node["gain"]
        for child in node["children"]:
            yield from iter_splits(child)


@pytest.mark.parametrize("grow_policy", ["depthwise", "lossguide"])
@pytest.mark.parametrize("max_leaves", [2, 5, 12])
def test_exact_method_supports_max_leaves_and_lossguide(grow_policy, max_leaves):
    """With one bin per value, hist finds the exact splits. The parity tests validate hist."""
    features, labels = make_numeric_data(400, class_count=0)
    params = {
        "objective": "reg:squarederror",
        "n_estimators": 1,
        "max_depth": 0,
        "grow_policy": grow_policy,
        "max_leaves": max_leaves,
    }

    def fit_and_list_splits(**method_params):
        model = gbrs.Booster(params, **method_params).fit(features, labels)
        root = json.loads(model.get_dump(with_stats=True, dump_format="json")[0])
        return np.array(list(iter_splits(root)))

    exact_splits = fit_and_list_splits(tree_method="exact")
    # As in XGBoost, the exact method computes gains in float32, and hist in float64.
    np.testing.assert_allclose(exact_splits, fit_and_list_splits(max_bin=400), rtol=1e-5)
    assert len(exact_splits) == max_leaves - 1
