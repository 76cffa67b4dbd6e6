"""Seeded random datasets and parameters for the comparisons with XGBoost."""

from typing import NamedTuple

import numpy as np

SMOOTH_OBJECTIVES = ["binary:logistic", "reg:squarederror", "multi:softprob", "multi:softmax"]


class TrainingCase(NamedTuple):
    params: dict
    X: np.ndarray
    y: np.ndarray
    sample_weight: np.ndarray | None = None
    base_margin: np.ndarray | None = None
    qid: np.ndarray | None = None


def choose_option(rng, *options):
    """Return a random option. Unlike `rng.choice`, this preserves the option's type."""
    return options[rng.integers(len(options))]


def make_random_case(seed, tree_method, objectives=SMOOTH_OBJECTIVES):
    """Return a random `TrainingCase` whose objective is one of `objectives`."""
    rng = np.random.default_rng(seed)
    objective = choose_option(rng, *objectives)
    params = {
        "objective": objective,
        "tree_method": tree_method,
        "n_estimators": choose_option(rng, 3, 10, 40),
        "learning_rate": choose_option(rng, 0.05, 0.3, 0.7),
        "max_depth": choose_option(rng, 1, 3, 6, 9),
        "reg_lambda": choose_option(rng, 0, 0.1, 1, 10),
        "reg_alpha": choose_option(rng, 0, 0, 0.5),
        "gamma": choose_option(rng, 0, 0, 0.1, 2),
        "min_child_weight": choose_option(rng, 0, 0.3, 1, 5),
        "max_delta_step": choose_option(rng, 0, 0, 0, 0.7),
        "base_score": choose_option(rng, None, None, 0.3),
    }
    row_count = choose_option(rng, 12, 40, 150, 500, 1500)
    if tree_method == "hist":
        params["max_bin"] = choose_option(rng, 2, 7, 16, 64, 256, 300, 1024)
        params["grow_policy"] = choose_option(rng, "depthwise", "lossguide")
        params["max_leaves"] = choose_option(rng, 0, 0, 2, 5, 12)
        params["max_depth"] *= choose_option(rng, 1, 1, 0)

    X = _make_random_features(rng, row_count)
    ranks = np.nan_to_num(X, nan=0.7).argsort(axis=0).argsort(axis=0) / row_count
    score = np.sin(6 * ranks) @ rng.normal(size=X.shape[1]) + rng.normal(0, 0.5, row_count)
    output_count = choose_option(rng, 3, 4) if objective.startswith("multi:") else 1
    if objective == "reg:squarederror":
        y = score.astype(np.float32)
    else:
        class_count = max(output_count, 2)
        y = (score.argsort().argsort() / row_count) ** 1.5 * class_count // 1
    if objective == "binary:logistic":
        params["scale_pos_weight"] = choose_option(rng, 1, 1, 0.5, 4)
    if choose_option(rng, False, False, False, True):
        params["missing"] = -999.0
        X = np.nan_to_num(X, nan=-999.0)

    real_weights = rng.uniform(0.1, 3, row_count)
    integer_weights = rng.integers(1, 4, row_count)
    sample_weight = choose_option(rng, None, None, real_weights, integer_weights)
    random_margins = rng.normal(-0.5, 1, (row_count, output_count)).squeeze()
    base_margin = choose_option(rng, None, None, None, random_margins)
    return TrainingCase(params, X, y, sample_weight, base_margin)


def _make_random_features(rng, row_count):
    columns = []
    for _ in range(rng.integers(1, 8)):
        kind = rng.choice(["normal", "rounded", "counts", "flag", "copy", "constant", "skewed"])
        if kind == "copy" and columns:
            columns.append(choose_option(rng, *columns))
            continue
        columns_by_kind = {
            "rounded": rng.normal(0, 2, row_count).round(1),
            "counts": rng.poisson(2, row_count),
            "flag": rng.random(row_count) < 0.3,
            "constant": np.full(row_count, -3.5),
            "skewed": np.exp(rng.normal(0, 3, row_count)),
        }
        column = columns_by_kind.get(kind, rng.normal(size=row_count))
        uniform_samples = rng.random(row_count)
        missing_fraction = rng.choice([0, 0, 0.05, 0.5, 1], p=[0.3, 0.3, 0.2, 0.17, 0.03])
        columns.append(np.where(uniform_samples < missing_fraction, np.nan, column))
    return np.column_stack(columns).astype(np.float32)
