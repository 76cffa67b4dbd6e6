"""Fits the estimators of both libraries on every table in GBRS_DATA, and compares every split.

Both libraries get the same data frame and the same arguments, and nothing else.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import product, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import xgboost

import gbrs
from support.data import as_categorical, get_data_path, make_numeric_data
from support.tree_comparator import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE, TIE_TOLERANCE

pytestmark = pytest.mark.filterwarnings("ignore:.*overfit")

MIN_EQUAL_FRACTION = 0.98
# Except with the defaults, a multiclass model has fewer rounds, to bound the run time.
MAX_TREE_COUNT = 100
PARAMS_BY_CONFIGURATION = {
    "defaults": {},
    "tuned": {
        "learning_rate": 0.05,
        "max_depth": 8,
        "min_child_weight": 3,
        "reg_alpha": 0.1,
        "reg_lambda": 2,
        "subsample": 0.8,
        "colsample_bytree": 0.7,
        "random_state": 42,
    },
    "lossguide": {
        "learning_rate": 0.1,
        "grow_policy": "lossguide",
        "max_depth": 0,
        "max_leaves": 31,
        "colsample_bynode": 0.6,
    },
    "weighted": {},
}
# Any other table is a classification if its labels are integers, and otherwise a regression.
OBJECTIVE_BY_TABLE = {
    "california_housing": "reg:squarederror",
    "car_claim_costs": "reg:tweedie",
    "car_claim_counts": "count:poisson",
    "diamonds": "reg:squarederror",
    "flchain": "survival:cox",
}


class Task(NamedTuple):
    estimator_name: str
    params: dict
    X: pd.DataFrame
    y: np.ndarray
    qid: np.ndarray | None = None
    output_count: int = 1


class Split(NamedTuple):
    rule: tuple
    """The node id, the feature, the threshold or the categories, and the default direction."""
    gain: float
    tolerance: float
    """The rounding error of `gain`, which is proportional to the scores of the children."""


class Difference(NamedTuple):
    tree_index: int
    actual: Split | None
    expected: Split | None

    def is_tie(self):
        """Return whether rounding can swap the two splits, or decide whether one is made."""
        splits = [split for split in (self.actual, self.expected) if split is not None]
        if any(split.gain <= split.tolerance for split in splits):
            return True
        tolerance = max(split.tolerance for split in splits)
        return len(splits) == 2 and abs(self.actual.gain - self.expected.gain) <= tolerance


def list_tables():
    """Return the path of each table relative to GBRS_DATA, without its suffix."""
    directory = os.environ.get("GBRS_DATA")
    paths = sorted(Path(directory).rglob("*.parquet")) if directory else []
    return [path.relative_to(directory).with_suffix("").as_posix() for path in paths]


CASES = list(product(list_tables(), PARAMS_BY_CONFIGURATION))


@lru_cache(maxsize=1)
def load_task(table):
    X = as_categorical(pd.read_parquet(get_data_path(f"{table}.parquet")))
    if "target" in X:
        y = X.pop("target").to_numpy()
    else:
        y = (X.pop("time") * np.where(X.pop("event"), 1, -1)).to_numpy()
    if "qid" in X:
        return Task("XGBRanker", {}, X.drop(columns="qid"), y, X["qid"].to_numpy())
    if table in OBJECTIVE_BY_TABLE:
        return Task("XGBRegressor", {"objective": OBJECTIVE_BY_TABLE[table]}, X, y)
    if y.dtype.kind == "f":
        return Task("XGBRegressor", {}, X, y)
    class_count = len(np.unique(y))
    return Task("XGBClassifier", {}, X, y, output_count=class_count if class_count > 2 else 1)


def fit_estimator(library, task, configuration):
    params = task.params | PARAMS_BY_CONFIGURATION[configuration]
    if configuration != "defaults":
        params["n_estimators"] = MAX_TREE_COUNT // task.output_count
    fit_args = {} if task.qid is None else {"qid": task.qid}
    if configuration == "weighted":
        weight_count = len(task.y if task.qid is None else np.unique(task.qid))
        fit_args["sample_weight"] = np.random.default_rng(0).lognormal(0, 0.5, weight_count)
    return getattr(library, task.estimator_name)(**params).fit(task.X, task.y, **fit_args)


def read_trees(estimator):
    document = json.loads(estimator.get_booster().save_raw("json"))
    return document["learner"]["gradient_booster"]["model"]["trees"]


def list_splits(tree, reg_lambda):
    """Return the splits of a tree of a model file, in the order in which they were made."""
    conditions = np.array(tree["split_conditions"], np.float32).tolist()
    segments = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    for node_id, (start, size) in zip(tree["categories_nodes"], segments, strict=True):
        conditions[node_id] = tree["categories"][start : start + size]

    left_children = tree["left_children"]
    node_ids = [node_id for node_id, child_id in enumerate(left_children) if child_id > 0]
    splits = []
    for node_id in sorted(node_ids, key=left_children.__getitem__):
        feature = tree["split_indices"][node_id]
        rule = (node_id, feature, conditions[node_id], tree["default_left"][node_id])
        gain = tree["loss_changes"][node_id]
        score = tree["base_weights"][node_id] ** 2 * (tree["sum_hessian"][node_id] + reg_lambda)
        splits.append(Split(rule, gain, TIE_TOLERANCE * (score + gain)))
    return splits


def find_first_difference(model, reference, reg_lambda=1):
    """Return the first split in which two estimators differ, or `None` if there is none.

    The models have the same structure up to that split, so both chose among the same candidates.
    """
    for tree_index, trees in enumerate(zip(read_trees(model), read_trees(reference), strict=True)):
        for actual, expected in zip_longest(*(list_splits(tree, reg_lambda) for tree in trees)):
            if actual is None or expected is None or actual.rule != expected.rule:
                return Difference(tree_index, actual, expected)
    return None


@cache
def compare_libraries(table, configuration):
    """Fit both libraries, and return the first `Difference`, or `None` if the models are equal."""
    task = load_task(table)
    with ThreadPoolExecutor() as executor:
        future = executor.submit(fit_estimator, xgboost, task, configuration)
        model = fit_estimator(gbrs, task, configuration)
        reference = future.result()

    reg_lambda = PARAMS_BY_CONFIGURATION[configuration].get("reg_lambda", 1)
    if difference := find_first_difference(model, reference, reg_lambda):
        return difference
    np.testing.assert_allclose(
        model.predict(task.X, output_margin=True),
        reference.predict(task.X, output_margin=True),
        rtol=RELATIVE_TOLERANCE,
        atol=ABSOLUTE_TOLERANCE,
    )
    return None


@pytest.mark.parametrize(("table", "configuration"), CASES)
def test_model_equals_xgboost_up_to_first_tie(table, configuration, record_property):
    difference = compare_libraries(table, configuration)
    record_property("first difference", repr(difference))
    assert difference is None or difference.is_tie(), difference


@pytest.mark.skipif(not CASES, reason="set GBRS_DATA to the directory of the tables")
def test_nearly_all_models_equal_xgboost_in_every_split(record_property):
    different_cases = [case for case in CASES if compare_libraries(*case) is not None]
    equal_count = len(CASES) - len(different_cases)
    record_property("equal models", f"{equal_count} of {len(CASES)}")
    assert equal_count >= MIN_EQUAL_FRACTION * len(CASES), different_cases


def test_comparison_distinguishes_tie_from_other_cuts():
    X, y = make_numeric_data(3000, class_count=0)
    reference = xgboost.XGBRegressor(n_estimators=2).fit(X, y)
    other_cuts = gbrs.XGBRegressor(n_estimators=2, max_bin=255).fit(X, y)
    assert not find_first_difference(other_cuts, reference).is_tie()
    # Doubling the features changes every threshold, but no gain.
    other_thresholds = gbrs.XGBRegressor(n_estimators=2).fit(2 * X, y)
    assert find_first_difference(other_thresholds, reference).is_tie()
