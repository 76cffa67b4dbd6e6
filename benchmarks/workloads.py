"""The dataset, parameters and peers of each training workload."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from datasets import (
    Dataset,
    load_real,
    make_dense,
    make_fortran_ordered,
    make_ranking,
    make_rounded,
    make_skewed,
    make_sorted,
    make_sparse,
    make_survival,
)

# Training parameters, by XGBoost's names.
type Params = dict[str, Any]

_DEFAULT_PARAMS: Params = {
    "objective": "binary:logistic",
    "tree_method": "hist",
    "n_estimators": 100,
    "max_depth": 6,
    "learning_rate": 0.1,
}
LOSSGUIDE_PARAMS: Params = {"grow_policy": "lossguide", "max_leaves": 255, "max_depth": 0}
_EXACT_PARAMS: Params = {"tree_method": "exact"}
_REGRESSION_PARAMS: Params = {"objective": "reg:squarederror"}
_RANKING_PARAMS: Params = {"objective": "rank:ndcg"}
_MULTICLASS_PARAMS: Params = {"objective": "multi:softprob", "n_estimators": 20}

_XGBOOST_ONLY = ("xgboost",)
# These peers also support DataFrames, sparse matrices, sampling, ranking and evaluation sets.
_FULL_FEATURED_PEERS = ("xgboost", "lightgbm", "hessboost")
_DEFAULT_PEERS = (*_FULL_FEATURED_PEERS, "bonsai", "daal4py")


@dataclass(frozen=True)
class Workload:
    """A dataset and the parameters to train on it with.

    Attributes
    ----------
    name : str
        The name in the output and on the command line.
    load_dataset : callable
        Returns the dataset, or `None` if it is a real one and GBRS_DATA is not set.
    param_overrides : dict
        The parameters that differ from `_DEFAULT_PARAMS`.
    peers : tuple of str
        The libraries to compare gbrs with.
    measures_prediction : bool
        Whether to also time prediction on the training rows.
    """

    name: str
    load_dataset: Callable[[], Dataset | None]
    param_overrides: Params = field(default_factory=dict)
    peers: tuple[str, ...] = _DEFAULT_PEERS
    measures_prediction: bool = False

    @property
    def params(self) -> Params:
        """The complete training parameters."""
        return _DEFAULT_PARAMS | self.param_overrides


def is_regression(params: Params) -> bool:
    """Return whether `params` has a regression objective."""
    return "reg:" in params["objective"]


WORKLOADS = [
    Workload("1,000,000 x 28", partial(make_dense, 1_000_000, 28)),
    Workload("200,000 x 100", partial(make_dense, 200_000, 100)),
    Workload("20,000 x 1,000", partial(make_dense, 20_000, 1000)),
    Workload("2,000 x 20", partial(make_dense, 2000, 20)),
    Workload("exact, 100,000 x 28", partial(make_dense, 100_000, 28), _EXACT_PARAMS),
    Workload(
        "30% missing, 300,000 x 28",
        partial(make_dense, 300_000, 28, missing_fraction=0.3),
        peers=(*_FULL_FEATURED_PEERS, "bonsai"),
    ),
    Workload("float64, 300,000 x 28", partial(make_dense, 300_000, 28, dtype=np.float64)),
    Workload("Fortran order, 300,000 x 28", partial(make_fortran_ordered, 300_000, 28)),
    Workload("skewed, 300,000 x 28", partial(make_skewed, 300_000, 28)),
    Workload("few values, 300,000 x 28", partial(make_rounded, 300_000, 28)),
    Workload("sorted, 300,000 x 28", partial(make_sorted, 300_000, 28)),
    Workload("depth 10, 300,000 x 28", partial(make_dense, 300_000, 28), {"max_depth": 10}),
    Workload("255 leaves, 300,000 x 28", partial(make_dense, 300_000, 28), LOSSGUIDE_PARAMS),
    Workload(
        "sampled, 300,000 x 28",
        partial(make_dense, 300_000, 28),
        {"subsample": 0.5, "colsample_bytree": 0.5},
        peers=_FULL_FEATURED_PEERS,
    ),
    Workload(
        "classic, 100,000 x 28",
        partial(make_dense, 100_000, 28),
        _EXACT_PARAMS | {"split_criterion": "squared_error", "reg_lambda": 0, "max_depth": 3},
        peers=("sklearn",),
    ),
    Workload("protein", partial(load_real, "protein"), _REGRESSION_PARAMS),
    Workload(
        "absolute error, protein",
        partial(load_real, "protein"),
        {"objective": "reg:absoluteerror"},
        peers=_XGBOOST_ONLY,
    ),
    Workload("exact, protein", partial(load_real, "protein"), _REGRESSION_PARAMS | _EXACT_PARAMS),
    Workload(
        "mnist_5k, 20 rounds",
        partial(load_real, "mnist_5k"),
        _MULTICLASS_PARAMS | {"num_class": 10},
    ),
    Workload(
        "adult",
        partial(load_real, "adult", "dataframe"),
        peers=_FULL_FEATURED_PEERS,
        measures_prediction=True,
    ),
    Workload(
        "flights",
        partial(load_real, "flights", "dataframe"),
        peers=_FULL_FEATURED_PEERS,
        measures_prediction=True,
    ),
    Workload(
        "traffic_injuries",
        partial(load_real, "traffic_injuries", "dataframe"),
        _MULTICLASS_PARAMS | {"num_class": 5},
        peers=_FULL_FEATURED_PEERS,
        measures_prediction=True,
    ),
    Workload(
        "diamonds",
        partial(load_real, "diamonds", "dataframe"),
        _REGRESSION_PARAMS,
        peers=_FULL_FEATURED_PEERS,
        measures_prediction=True,
    ),
    Workload(
        "agaricus, sparse",
        partial(load_real, "agaricus", "sparse"),
        peers=_FULL_FEATURED_PEERS,
        measures_prediction=True,
    ),
    Workload(
        "sparse, 200,000 x 2,000",
        partial(make_sparse, 200_000, 2000, entries_per_row=30),
        peers=_FULL_FEATURED_PEERS,
        measures_prediction=True,
    ),
    Workload(
        "sparse, 1,000,000 x 100,000",
        partial(make_sparse, 1_000_000, 100_000, entries_per_row=50),
        {"n_estimators": 10},
        peers=_XGBOOST_ONLY,
        measures_prediction=True,
    ),
    Workload(
        "exact, sparse, 1,000,000 x 100,000",
        partial(make_sparse, 1_000_000, 100_000, entries_per_row=50),
        _EXACT_PARAMS | {"n_estimators": 10},
        peers=_XGBOOST_ONLY,
    ),
    Workload(
        "evaluating auc, 300,000 x 28",
        partial(make_dense, 300_000, 28),
        {"eval_metric": "auc"},
        peers=_FULL_FEATURED_PEERS,
    ),
    Workload(
        "poisson, car_claim_counts",
        partial(load_real, "car_claim_counts", "dataframe"),
        {"objective": "count:poisson"},
        peers=_XGBOOST_ONLY,
    ),
    Workload(
        "tweedie, car_claim_costs",
        partial(load_real, "car_claim_costs", "dataframe"),
        {"objective": "reg:tweedie"},
        peers=_XGBOOST_ONLY,
    ),
    Workload(
        "ndcg, ranking", partial(load_real, "ranking"), _RANKING_PARAMS, peers=_FULL_FEATURED_PEERS
    ),
    Workload(
        "ndcg, 500,000 x 28",
        partial(make_ranking, 500_000, 28, query_size=50),
        _RANKING_PARAMS,
        peers=_FULL_FEATURED_PEERS,
    ),
    Workload(
        "cox, flchain",
        partial(load_real, "flchain", "dataframe"),
        {"objective": "survival:cox"},
        peers=_XGBOOST_ONLY,
    ),
    Workload(
        "aft, flchain",
        partial(load_real, "flchain", "dataframe", interval_labels=True),
        {"objective": "survival:aft"},
        peers=_XGBOOST_ONLY,
    ),
    Workload(
        "evaluating ndcg@10, 500,000 x 28",
        partial(make_ranking, 500_000, 28, query_size=50),
        _RANKING_PARAMS | {"eval_metric": "ndcg@10"},
        peers=_XGBOOST_ONLY,
    ),
    Workload(
        "evaluating cox-nloglik, 500,000 x 28",
        partial(make_survival, 500_000, 28),
        {"objective": "survival:cox", "eval_metric": "cox-nloglik"},
        peers=_XGBOOST_ONLY,
    ),
    Workload(
        "evaluating aft-nloglik, 500,000 x 28",
        partial(make_survival, 500_000, 28, interval_labels=True),
        {"objective": "survival:aft", "eval_metric": "aft-nloglik"},
        peers=_XGBOOST_ONLY,
    ),
    Workload(
        "gamma, monotone, diamonds",
        partial(load_real, "diamonds", "dataframe"),
        {"objective": "reg:gamma", "monotone_constraints": {"carat": 1}},
        peers=_XGBOOST_ONLY,
    ),
]
