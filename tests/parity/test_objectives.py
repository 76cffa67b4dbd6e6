"""Compares the trees of the non-core objectives, and of multi-target models, with XGBoost's."""

import json

import numpy as np
import pytest
import xgboost

import gbrs
from support.cases import TrainingCase, choose_option
from support.data import load_frame, load_numeric_data, load_survival_data, make_numeric_data
from support.losses import (
    POINTWISE_OBJECTIVES,
    RANKING_OBJECTIVES,
    SURVIVAL_OBJECTIVES,
    make_labels,
)
from support.objective_cases import (
    ignore_deprecated_objectives,
    make_objective_dmatrix,
    parametrize_objective_cases,
)
from support.parity import assert_parity, check_seeded_cases, train_xgboost

pytestmark = ignore_deprecated_objectives

CASE_COUNT = 24
SCALE_POS_WEIGHT_OBJECTIVES = ["reg:logistic", "binary:logistic", "binary:logitraw"]
SINGLE_TARGET_OBJECTIVES = [
    *POINTWISE_OBJECTIVES,
    *SURVIVAL_OBJECTIVES,
    *RANKING_OBJECTIVES,
    "reg:quantileerror",
    "reg:expectileerror",
    "reg:normal",
]
MULTI_TARGET_OBJECTIVES = [
    "reg:squarederror",
    "reg:absoluteerror",
    "binary:logistic",
    "binary:hinge",
    "reg:gamma",
    "reg:squaredlog1perror",
]


def make_random_params(objective, rng):
    params = {
        "objective": objective,
        "tree_method": choose_option(rng, "exact", "hist"),
        "n_estimators": choose_option(rng, 3, 12),
        "learning_rate": choose_option(rng, 0.1, 0.3),
        "max_depth": choose_option(rng, 2, 4, 6),
        "reg_lambda": choose_option(rng, 0.1, 1, 10),
        "reg_alpha": choose_option(rng, 0, 0, 0.1),
        "min_child_weight": choose_option(rng, 0.1, 1),
        "base_score": choose_option(rng, None, None, 0.3),
    }
    aft_params = {
        "aft_loss_distribution": choose_option(rng, "normal", "logistic", "extreme"),
        "aft_loss_distribution_scale": choose_option(rng, 0.8, 1, 2),
    }
    ranking_params = {
        "lambdarank_num_pair_per_sample": choose_option(rng, 1, 5, 32, 1000),
        "lambdarank_normalization": choose_option(rng, True, True, False),
        "lambdarank_score_normalization": choose_option(rng, True, True, False),
        "ndcg_exp_gain": choose_option(rng, True, False),
    }
    logistic_params = {"scale_pos_weight": choose_option(rng, 1, 3)}
    params_by_objective = {
        "reg:pseudohubererror": {"huber_slope": choose_option(rng, 0.7, 1, 3)},
        "reg:tweedie": {"tweedie_variance_power": choose_option(rng, 1.1, 1.5, 1.9)},
        "reg:quantileerror": {"quantile_alpha": choose_option(rng, [0.1, 0.9], [0.25, 0.5, 0.7])},
        "reg:expectileerror": {"expectile_alpha": choose_option(rng, [0.8], [0.1, 0.5, 0.7])},
        "count:poisson": choose_option(rng, {}, {}, {"max_delta_step": 0}, {"max_delta_step": 0.2}),
        "survival:aft": aft_params,
        **dict.fromkeys(RANKING_OBJECTIVES, ranking_params),
        **dict.fromkeys(SCALE_POS_WEIGHT_OBJECTIVES, logistic_params),
    }
    return params | params_by_objective.get(objective, {})


def make_objective_case(objective, seed, target_count):
    rng = np.random.default_rng(seed)
    params = make_random_params(objective, rng)

    row_count = choose_option(rng, 60, 400)
    X, score = make_numeric_data(row_count, 4, 0, seed, missing_fraction=choose_option(rng, 0, 0.1))
    target_scores = [score + target * rng.normal(size=row_count) for target in range(target_count)]
    y = np.column_stack([make_labels(objective, score, rng) for score in target_scores]).squeeze()

    qid = None
    weight_count = row_count
    if objective in RANKING_OBJECTIVES:
        qid = np.sort(rng.integers(choose_option(rng, 2, 9, 30), size=row_count))
        weight_count = len(np.unique(qid))
    weights = choose_option(rng, None, rng.uniform(0.2, 3, weight_count).astype(np.float32))
    if qid is not None and weights is not None and params["tree_method"] == "hist":
        # When XGBoost computes cuts, the first row of a query gets the previous query's weight.
        # With one bin per value, the cuts do not depend on the weights.
        params["max_bin"] = row_count

    levels = params.get("quantile_alpha") or params.get("expectile_alpha")
    output_count = len(levels) if levels else target_count
    if objective == "reg:normal":
        output_count = 2
    random_margins = rng.uniform(-0.5, 1, (row_count, output_count)).squeeze()
    base_margin = choose_option(rng, None, None, random_margins)
    return TrainingCase(params, X, y, weights, base_margin, qid)


def load_real_case(dataset, params):
    if dataset.startswith("flchain"):
        X, cox_labels, aft_bounds = load_survival_data()
        return TrainingCase(params, X, aft_bounds if dataset.endswith("bounds") else cox_labels)
    if dataset.startswith("ranking"):
        frame, relevance = load_frame("ranking")
        qid = frame.pop("qid").to_numpy()
        order = np.argsort(qid, kind="stable")
        y = relevance > 1 if dataset.endswith("binary") else relevance
        return TrainingCase(params, frame.to_numpy(np.float32)[order], y[order], qid=qid[order])
    if dataset == "car_claim_counts":
        frame, y = load_frame(dataset)
        log_exposure = np.log(frame.pop("exposure").to_numpy(np.float32))
        X = frame.select_dtypes("number").to_numpy(np.float32)
        return TrainingCase(params, X, y, base_margin=log_exposure)
    return TrainingCase(params, *load_numeric_data(dataset))


def count_accurate_cox_rounds(reference, X, y, base_margin):
    """Count the rounds before XGBoost's rounding error reaches half of the last event's risk sum.

    XGBoost adds the hazards as float32 and subtracts them as float64. gbrs deliberately does not
    reproduce the rounds after that point.
    """
    data = xgboost.DMatrix(X, base_margin=base_margin)
    for round_count in range(1, reference.num_boosted_rounds()):
        truncated_model = reference[:round_count]
        hazards = np.exp(truncated_model.predict(data, output_margin=True), dtype=float)
        rounding_error = (truncated_model.predict(data) - hazards).sum()
        last_risk_sum = hazards[abs(y) >= y.max()].sum()
        if abs(rounding_error) >= last_risk_sum / 2:
            return round_count
    return reference.num_boosted_rounds()


def assert_objective_parity(params, X, y, sample_weight, base_margin, qid):
    """Call `assert_parity` with a reference model from `xgboost.train`."""
    reference = train_xgboost(params, X, y, sample_weight, base_margin, qid)
    if params["objective"] == "survival:cox":
        reference = reference[: count_accurate_cox_rounds(reference, X, y, base_margin)]
    return assert_parity(params, X, y, sample_weight, base_margin, qid, reference=reference)


@pytest.mark.parametrize(
    ("objective", "target_count"),
    [(objective, 1) for objective in SINGLE_TARGET_OBJECTIVES]
    + [(objective, 3) for objective in MULTI_TARGET_OBJECTIVES],
)
def test_objective_matches_xgboost_on_random_cases(objective, target_count, record_property):
    results = check_seeded_cases(
        lambda seed: make_objective_case(objective, seed, target_count),
        CASE_COUNT,
        assert_objective_parity,
    )
    record_property("trees", sum(result.tree_count for result in results))
    record_property("identical dumps", sum(result.identical_dump_count for result in results))
    assert [seed for seed, result in enumerate(results) if result.tie_count] == []


@pytest.mark.parametrize("is_weighted", [False, True])
@parametrize_objective_cases
def test_base_score_and_predictions_equal_xgboost_bitwise(case, is_weighted):
    def train_and_predict(library):
        data = make_objective_dmatrix(library, case.params, case.target_count, 0, is_weighted)
        # With one bin per value, the cuts do not depend on the weights.
        model = library.train(case.params | {"max_bin": 500, "max_depth": 3}, data, 10)
        learner_params = json.loads(model.save_raw("json"))["learner"]["learner_model_param"]
        return np.float32(json.loads(learner_params["base_score"])), model.predict(data)

    actual_base_score, actual_predictions = train_and_predict(gbrs)
    expected_base_score, expected_predictions = train_and_predict(xgboost)
    # Some labels have a mean of about 1e-9, where the order of XGBoost's float64 sum is visible.
    np.testing.assert_allclose(actual_base_score, expected_base_score, rtol=0, atol=1e-15)
    np.testing.assert_array_equal(actual_predictions, expected_predictions)


@pytest.mark.parametrize(
    ("params", "y"),
    [
        ({"objective": "count:poisson"}, np.zeros(200)),
        ({"objective": "reg:tweedie"}, np.zeros(200)),
        ({"objective": "binary:hinge"}, np.arange(200) % 2),
        ({"objective": "reg:absoluteerror"}, np.full(200, 3)),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0, 0.5, 1]}, np.arange(200) // 7),
        ({"objective": "reg:quantileerror", "quantile_alpha": 0.3}, np.full(200, 3)),
        ({"objective": "reg:expectileerror", "expectile_alpha": [0, 0.5, 1]}, np.arange(200)),
        ({"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.7]}, np.full(200, 3)),
        ({"objective": "reg:normal"}, np.full(200, 3)),
        ({"objective": "reg:pseudohubererror"}, np.arange(200) + 1000),
        ({"objective": "reg:gamma"}, np.append(np.arange(1, 200), 1e9)),
        ({"objective": "reg:squaredlog1perror"}, np.geomspace(1e-7, 1e37, 200) - 1),
    ],
    ids=lambda value: str([*value.values()]) if isinstance(value, dict) else "",
)
@pytest.mark.filterwarnings("ignore:.*every row gets the same prediction")
def test_predictions_match_xgboost_on_extreme_labels(params, y):
    X, _ = make_numeric_data(200, 3, class_count=0)
    reference = train_xgboost(params | {"n_estimators": 5}, X, y)
    expected = reference.predict(xgboost.DMatrix(X))
    np.testing.assert_allclose(gbrs.train(params, (X, y), 5).predict(X), expected, rtol=1e-5)


@pytest.mark.parametrize("tree_method", ["exact", "hist"])
@pytest.mark.parametrize(
    ("dataset", "params"),
    [
        ("car_claim_counts", {"objective": "count:poisson"}),
        ("car_claim_costs", {"objective": "reg:tweedie"}),
        ("diamonds", {"objective": "reg:gamma"}),
        ("flchain", {"objective": "survival:cox"}),
        ("flchain bounds", {"objective": "survival:aft"}),
        ("flchain bounds", {"objective": "survival:aft", "aft_loss_distribution": "logistic"}),
        ("flchain bounds", {"objective": "survival:aft", "aft_loss_distribution": "extreme"}),
        ("ranking", {"objective": "rank:ndcg"}),
        ("ranking", {"objective": "rank:pairwise"}),
        ("ranking binary", {"objective": "rank:map"}),
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(value.values()),
)
def test_objective_matches_xgboost_on_real_data(dataset, params, tree_method, record_property):
    case = load_real_case(dataset, params | {"tree_method": tree_method, "n_estimators": 20})
    result = assert_objective_parity(*case)
    record_property("trees", result.tree_count)
    record_property("identical dumps", result.identical_dump_count)
    # In this case, some nodes have no missing values, so rounding in XGBoost's sums determines
    # their default direction.
    has_ties = params == {"objective": "survival:aft"} and tree_method == "hist"
    assert result.tie_count <= (3 if has_ties else 0)
