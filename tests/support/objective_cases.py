"""One case per objective, for comparing its metrics and model files with XGBoost's."""

from typing import NamedTuple

import numpy as np
import pytest

from support.data import make_numeric_data
from support.losses import make_labels
from support.parity import make_dmatrix


class ObjectiveCase(NamedTuple):
    params: dict
    metrics: list[str]
    """The metrics to test in addition to the objective's default."""
    target_count: int = 1


NDCG_METRICS = ["ndcg", "ndcg-", "ndcg@3", "ndcg@100-"]
BINARY_RELEVANCE_METRICS = ["map", "map-", "map@3", "map@100-", "pre", "pre@3", "aucpr"]
POSITIVE_LABEL_METRICS = [
    "rmsle",
    "mape",
    "poisson-nloglik",
    "gamma-nloglik",
    "gamma-deviance",
    "tweedie-nloglik@1.2",
]
AFT_METRICS = ["aft-nloglik", "interval-regression-accuracy"]
# Unless `eval_metric` is set, XGBoost evaluates with the default distribution and scale.
AFT_PARAMS = {"aft_loss_distribution_scale": 1.5, "eval_metric": "aft-nloglik"}

OBJECTIVE_CASES = [
    ObjectiveCase({"objective": "reg:squarederror"}, ["mae"], target_count=3),
    ObjectiveCase(
        {"objective": "binary:logistic", "scale_pos_weight": 2},
        ["error", "rmse", "auc", "aucpr"],
        target_count=3,
    ),
    ObjectiveCase({"objective": "reg:squaredlogerror"}, ["rmse"]),
    ObjectiveCase({"objective": "reg:squaredlog1perror"}, ["rmse"], target_count=2),
    ObjectiveCase({"objective": "reg:absoluteerror"}, ["rmse"], target_count=2),
    ObjectiveCase({"objective": "reg:normal"}, []),
    ObjectiveCase({"objective": "reg:expectileerror", "expectile_alpha": 0.8}, ["rmse"]),
    ObjectiveCase({"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.5, 0.95]}, []),
    ObjectiveCase({"objective": "reg:tweedie", "tweedie_variance_power": 1}, []),
    ObjectiveCase({"objective": "reg:pseudohubererror", "huber_slope": 2}, ["mae"], target_count=2),
    ObjectiveCase({"objective": "reg:gamma"}, POSITIVE_LABEL_METRICS),
    ObjectiveCase({"objective": "reg:tweedie", "tweedie_variance_power": 1.3}, ["poisson-nloglik"]),
    ObjectiveCase({"objective": "reg:logistic"}, ["logloss"]),
    ObjectiveCase({"objective": "reg:quantileerror", "quantile_alpha": [0.05, 0.95]}, []),
    ObjectiveCase({"objective": "count:poisson"}, ["rmse"]),
    ObjectiveCase({"objective": "binary:logitraw", "eval_metric": "auc"}, ["error@0"]),
    ObjectiveCase({"objective": "binary:hinge"}, ["auc"]),
    ObjectiveCase({"objective": "survival:cox"}, []),
    ObjectiveCase({"objective": "survival:aft"}, AFT_METRICS),
    ObjectiveCase(
        {"objective": "survival:aft", "aft_loss_distribution": "logistic"} | AFT_PARAMS, AFT_METRICS
    ),
    ObjectiveCase(
        {"objective": "survival:aft", "aft_loss_distribution": "extreme"} | AFT_PARAMS, AFT_METRICS
    ),
    ObjectiveCase({"objective": "rank:ndcg"}, NDCG_METRICS),
    ObjectiveCase({"objective": "rank:ndcg", "ndcg_exp_gain": False}, NDCG_METRICS),
    ObjectiveCase(
        {"objective": "rank:pairwise", "lambdarank_num_pair_per_sample": 4}, NDCG_METRICS
    ),
    ObjectiveCase({"objective": "rank:map"}, NDCG_METRICS + BINARY_RELEVANCE_METRICS),
]
# XGBoost warns about "reg:squaredlogerror" and "binary:logitraw".
ignore_deprecated_objectives = pytest.mark.filterwarnings("ignore:.*is now deprecated in favor")
parametrize_objective_cases = pytest.mark.parametrize(
    "case", OBJECTIVE_CASES, ids=lambda case: str(list(case.params.values()))
)


def make_objective_dmatrix(library, params, target_count=1, seed=0, is_weighted=False):
    """Return a `library.DMatrix` of 500 rows, with labels and queries that suit the objective."""
    objective = params["objective"]
    rng = np.random.default_rng(seed)
    X, score = make_numeric_data(500, 4, 0, seed, missing_fraction=0.05)
    target_scores = [score + target * rng.normal(size=500) for target in range(target_count)]
    y = np.column_stack([make_labels(objective, score, rng) for score in target_scores]).squeeze()
    qid = np.arange(500) ** 0.6 // 3 if objective.startswith("rank:") else None
    weight_count = 500 if qid is None else len(np.unique(qid))
    weights = rng.uniform(0.5, 2, weight_count) if is_weighted else None
    return make_dmatrix(library, params, X, y, qid=qid, weight=weights)
