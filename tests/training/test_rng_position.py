"""Tests that a model records its generator's position, so that any round can be trained again."""

import json
import pickle

import numpy as np
import pytest

import gbrs
from support.data import make_numeric_data

X, y = make_numeric_data(400, 8, class_count=3)
QID = np.arange(400) // 20
SAMPLING = {"subsample": 0.7, "colsample_bytree": 0.9, "colsample_bylevel": 0.8, "seed": 5}
SAMPLED_PAIRS = {"objective": "rank:pairwise", "lambdarank_pair_method": "mean"}
DART = {"rate_drop": 0.3}
VARIANTS = {
    "by node": {"colsample_bynode": 0.6, "min_child_weight": 9},
    "lossguide": {"grow_policy": "lossguide", "max_leaves": 14, "max_depth": 0},
    "exact": {"tree_method": "exact", "gamma": 1},
    "gradient based": {"sampling_method": "gradient_based"},
    "forest": {"objective": "multi:softprob", "num_parallel_tree": 2},
    "dart": DART,
    "dart that drops nothing": DART | {"rate_drop": 1e-9},
    "dart with round seeds": DART | {"seed_per_iteration": True},
    "multi-output dart": DART
    | {"objective": "multi:softprob", "multi_strategy": "multi_output_tree"},
    "pairs": SAMPLED_PAIRS,
    "pairs with dart": SAMPLED_PAIRS | DART,
}

parametrize_variant = pytest.mark.parametrize("variant", VARIANTS)


def make_case(variant):
    params = SAMPLING | VARIANTS[variant]
    return params, gbrs.DMatrix(X, y, qid=QID if "lambdarank_pair_method" in params else None)


def get_metadata(model):
    return json.loads(json.loads(model.save_raw("json"))["learner"]["attributes"]["gbrs"])


def replace_rng_runs(model, runs):
    """Return the file of `model` with other runs. `None` removes the key, which format 1 lacks."""
    metadata = get_metadata(model) | {"rng": runs}
    if runs is None:
        del metadata["rng"]
    document = json.loads(model.save_raw("json"))
    document["learner"]["attributes"]["gbrs"] = json.dumps(metadata)
    return json.dumps(document).encode()


@parametrize_variant
def test_resumed_training_equals_uninterrupted_run(variant):
    params, data = make_case(variant)
    expected = gbrs.train(params, data, 7).get_dump(with_stats=True)
    init_model = gbrs.train(params, data, 3)
    for source in (init_model, init_model.save_raw(), pickle.loads(pickle.dumps(init_model))):
        assert gbrs.train({}, data, 4, xgb_model=source).get_dump(with_stats=True) == expected


@parametrize_variant
def test_update_loop_equals_train(variant):
    params, data = make_case(variant)
    model = gbrs.Booster(params)
    for round_index in range(6):
        model.update(data, round_index)
        # Neither call may advance the generator.
        model.predict(data, training=True)
        if round_index % 2:
            model.reset()
    assert model.get_dump(with_stats=True) == gbrs.train(params, data, 6).get_dump(with_stats=True)


@parametrize_variant
def test_explain_replays_each_round_of_loaded_model(variant):
    params, data = make_case(variant)
    model = gbrs.Booster(model_file=gbrs.train(params, data, 5).save_raw())
    for round_index in range(5):
        explanation = model.explain(data, round=round_index)
        # The root's sum comes from the trainer, and the rows' residuals are computed separately.
        residuals = explanation.rows.residual.reshape(400, -1)[:, 0]
        weights = explanation.rows.sampled.reshape(400, -1)[:, 0]
        root = explanation.trees[0].nodes[0]
        assert root.residual_sum == pytest.approx(residuals @ weights, abs=1e-3)


def test_training_continues_from_prefix_as_uninterrupted_run():
    params, data = make_case("by node")
    model = gbrs.train(params, data, 6)
    assert gbrs.train({}, data, 4, xgb_model=model[:2]).get_dump() == model.get_dump()


def test_file_stores_runs_of_equal_rounds():
    data = gbrs.DMatrix(X, y)
    model = gbrs.train({"subsample": 0.5, "colsample_bytree": 0.5, "seed": 1}, data, 30)
    model = gbrs.train({"subsample": 1}, data, 2, xgb_model=model)
    model = gbrs.train({"seed": -1}, data, 3, xgb_model=model)
    runs = [[1, 2, 30], [1, 1, 2], [2**32 - 1, 1, 3]]
    assert get_metadata(model)["rng"] == runs
    loaded = gbrs.Booster(model_file=model.save_raw())
    assert get_metadata(loaded)["rng"] == runs
    assert [loaded.explain(data, round=index).round for index in (30, 32, 34)] == [30, 32, 34]


@pytest.mark.parametrize("variant", ["by node", "dart"])
def test_file_without_positions_continues_but_cannot_be_explained(variant):
    params, data = make_case(variant)
    content = replace_rng_runs(gbrs.train(params, data, 3), None)
    model = gbrs.Booster(model_file=gbrs.train({}, data, 2, xgb_model=content).save_raw())
    with pytest.raises(ValueError, match="round 2: it was trained by an earlier release"):
        model.explain(data, round=2)
    if variant == "dart":
        with pytest.raises(ValueError, match="does not record how they were trained"):
            model.explain(data, round=4)
    else:
        assert model.explain(data, round=4).round == 4


@pytest.mark.parametrize(
    "runs",
    [
        [],
        [[0, 1, 2]],
        [[0, 1, 10**12]],
        [[0, -1, 3]],
        [[0, 2**60, 3]],
        [[2**32, 1, 3]],
        [[0, 0.5, 3]],
        [[0, 0, 5], [0, 0, -2]],
        [[0, 1]],
        7,
    ],
    ids=str,
)
def test_load_rejects_invalid_runs(runs):
    content = replace_rng_runs(gbrs.train({}, (X, y), 3), runs)
    with pytest.raises(ValueError, match="its gbrs attribute"):
        gbrs.Booster(model_file=content)
