"""Training cases whose model must not depend on how rows are divided among batches or workers."""

import numpy as np
import pandas as pd

import gbrs
from support.data import make_mixed_data, make_numeric_data
from support.losses import POINTWISE_OBJECTIVES, RANKING_OBJECTIVES, make_labels

SAMPLING = {"subsample": 0.6, "colsample_bynode": 0.7, "seed": 3}
LINE_SEARCH = {"split_criterion": "squared_error", "leaf_method": "line_search"}
ROWS_PER_QUERY = 10

# The length of a case's name seeds its labels and weights.
PARTITIONING_CASES = {
    "logistic": {"objective": "binary:logistic", "eval_metric": ["auc", "aucpr", "logloss"]},
    "softprob": {"objective": "multi:softprob", "eval_metric": ["auc", "merror", "mlogloss"]},
    "squared": {"objective": "reg:squarederror"},
    "absolute": {"objective": "reg:absoluteerror"} | SAMPLING,
    "quantiles": {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.7]},
    "aft": {"objective": "survival:aft"},
    **{name: {"objective": name} for name in POINTWISE_OBJECTIVES + RANKING_OBJECTIVES},
    "pair method": {"objective": "rank:ndcg", "lambdarank_pair_method": "mean"},
    "sampled": {"objective": "binary:logistic", "scale_pos_weight": 2} | SAMPLING,
    "by gradient": {"objective": "binary:logistic", "sampling_method": "gradient_based"} | SAMPLING,
    "lossguide": {"grow_policy": "lossguide", "max_leaves": 9, "min_samples_leaf": 20},
    "dart": {"booster": "dart", "rate_drop": 0.5},
    "forest": {"num_parallel_tree": 2, "monotone_constraints": {0: 1}} | SAMPLING,
    "vector": {"objective": "multi:softprob", "multi_strategy": "multi_output_tree"},
    "balanced": {"objective": "multi:softprob", "class_weight": "balanced"},
    "line search": {"objective": "multi:softprob"} | LINE_SEARCH | SAMPLING,
    "tree line search": {"objective": "reg:absoluteerror", "leaf_method": "tree_line_search"},
    "wide bins": {"max_bin": 300},
}


def make_partitioning_case(name, is_weighted, row_count=1500):
    """Return the parameters and the `DMatrix` keyword arguments of the case `name`.

    `max_bin` is small, so that the sketch of most columns has several chunks and levels.
    """
    params = {"objective": "reg:squarederror", "max_bin": 16, "max_depth": 4}
    params |= PARTITIONING_CASES[name]
    objective = params["objective"]
    rng = np.random.default_rng(len(name))

    X, score = make_numeric_data(row_count, 6, class_count=0, missing_fraction=0.1)
    X[rng.random(row_count) < 0.8, 2] = np.nan
    X[:, 3] = X[:, 3] > 0
    X[:, 4] = X[:, 4].round()
    if objective.startswith(("multi", "binary:logistic")):
        y = np.digitize(score, [-1, 1] if "multi" in objective else [0])
    elif objective in (*POINTWISE_OBJECTIVES, *RANKING_OBJECTIVES, "survival:aft"):
        y = make_labels(objective, score, rng)
    else:
        y = score

    dmatrix_args = {"data": X, "label": y}
    weights = rng.choice([0, 0.3, 1, 2.7], row_count)
    if objective in RANKING_OBJECTIVES:
        dmatrix_args["qid"] = rng.permutation(row_count // ROWS_PER_QUERY).repeat(ROWS_PER_QUERY)
        weights = weights[::ROWS_PER_QUERY].repeat(ROWS_PER_QUERY)
    if is_weighted:
        dmatrix_args["weight"] = weights
    return params, dmatrix_args


def make_heterogeneous_data(row_count=900):
    """Return a frame and labels whose schema cannot be inferred from the first third of the rows.

    In those rows, three columns are entirely missing and "color" has only one category.
    """
    frame, y = make_mixed_data(row_count, class_count=0)
    rng = np.random.default_rng(0)
    frame["stamp"] = 1_700_000_000_000 + rng.integers(0, 5000, row_count)
    day_offsets = pd.to_timedelta(rng.integers(0, 99, row_count), "D")
    frame["when"] = pd.Timestamp("2020-01-01") + day_offsets
    frame["narrow"] = 1000 + rng.random(row_count) * 1e-4
    frame["empty"] = np.nan
    y = (
        y
        + (frame["stamp"] % 10_000 > 2000)
        + frame["when"].dt.month
        + (frame["narrow"] - 1000) * 1e4
    )
    frame.loc[: row_count // 3, ["city", "when", "narrow"]] = None
    frame.loc[: row_count // 3, "color"] = "red"
    return frame, y.to_numpy() + 1e9


def train_in_memory(params, dmatrix_args, round_count=4, **options):
    """Train on unpartitioned data in this process, with the training set as the eval set."""
    data = gbrs.DMatrix(**dmatrix_args)
    return gbrs.train(params, data, round_count, [(data, "train")], verbose_eval=False, **options)


def assert_models_equal(actual, expected):
    """Compare the dumps, the evaluation histories and the model files of two boosters."""
    assert actual.get_dump(with_stats=True) == expected.get_dump(with_stats=True)
    assert actual.evals_result() == expected.evals_result()
    # The file stores the trees, the base score and the schema at full precision.
    assert actual.save_raw("json") == expected.save_raw("json")
