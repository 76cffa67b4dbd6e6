"""Compares trees trained on categorical features and on sparse input with XGBoost's."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost

import gbrs
from support.cases import choose_option
from support.data import as_categorical, load_frame, make_mixed_data

pytestmark = pytest.mark.filterwarnings("ignore:no tree has a split", "ignore:.*overfit")

PARAMS_BY_DATASET = {
    "adult": {"objective": "binary:logistic"},
    "flights": {"objective": "binary:logistic"},
    "traffic_injuries": {"objective": "multi:softprob", "num_class": 5},
    "diamonds": {"objective": "reg:squarederror"},
}


def get_normalized_dumps(model, with_stats=True):
    """Return the text dumps of `model`, with -0 replaced by 0."""
    return [re.sub(r"=-0(?=[,\n])", "=0", dump) for dump in model.get_dump(with_stats=with_stats)]


def train_model_pair(params, X, y, round_count=5, gbrs_params=None, **dmatrix_args):
    """Return the gbrs model, the XGBoost model and XGBoost's training `DMatrix`."""
    xgboost_data = xgboost.DMatrix(X, y, enable_categorical=True, **dmatrix_args)
    reference = xgboost.train(params | {"nthread": 1}, xgboost_data, round_count)
    gbrs_data = gbrs.DMatrix(X, y, **dmatrix_args)
    model = gbrs.train(params | (gbrs_params or {}), gbrs_data, round_count)
    return model, reference, xgboost_data


def make_categorical_case(seed):
    """Return random parameters and data with three columns of category codes and a numeric one."""
    rng = np.random.default_rng(seed)
    row_count = rng.choice([300, 2000])
    category_counts = rng.choice([2, 3, 4, 7, 70, 290], 3)
    code_columns = [
        rng.permutation(np.resize(np.arange(count), row_count)) for count in category_counts
    ]
    X = np.column_stack([*code_columns, rng.normal(size=row_count)]).astype(np.float32)
    score = sum(
        rng.normal(size=count)[codes]
        for count, codes in zip(category_counts, code_columns, strict=True)
    )
    score += X[:, 3] + rng.normal(size=row_count)
    # The first 290 rows contain every code and have no missing values.
    X[290:][rng.random((row_count - 290, 4)) < rng.choice([0, 0.2])] = np.nan
    X[:290, :3] = np.arange(290)[:, None] % category_counts

    tasks = [
        ({"objective": "reg:squarederror"}, score),
        ({"objective": "binary:logistic"}, score > 0),
        ({"objective": "multi:softprob", "num_class": 3}, np.digitize(score, [-1, 1])),
    ]
    params, y = tasks[seed % 3]
    params |= {
        "max_cat_to_onehot": choose_option(rng, 1, 4, 8),
        "max_cat_threshold": choose_option(rng, 2, 9, 64, 64),
        "min_child_weight": choose_option(rng, 1, 1, 4),
        "reg_lambda": choose_option(rng, 0.5, 1, 10),
        "reg_alpha": choose_option(rng, 0, 0, 0.5),
        "max_delta_step": choose_option(rng, 0, 0, 0.7),
        "max_depth": choose_option(rng, 2, 5),
        "grow_policy": choose_option(rng, "depthwise", "lossguide"),
    }
    weights = rng.integers(1, 20, row_count) / 8 if seed % 2 else None
    return params, X, y, weights


@pytest.mark.parametrize("first_seed", range(0, 150, 30))
def test_random_categorical_cases_match_xgboost(first_seed):
    for seed in range(first_seed, first_seed + 30):
        params, X, y, weights = make_categorical_case(seed)
        model, reference, xgboost_data = train_model_pair(
            params, X, y, weight=weights, feature_types=[*"cccq"]
        )
        assert get_normalized_dumps(model) == get_normalized_dumps(reference), seed
        np.testing.assert_array_equal(
            model.predict(X, output_margin=True),
            reference.predict(xgboost_data, output_margin=True),
        )
        np.testing.assert_array_equal(
            model.predict(X, pred_leaf=True), reference.predict(xgboost_data, pred_leaf=True)
        )


@pytest.mark.parametrize("row_count", [1, 31, 3000])
@pytest.mark.parametrize("max_depth", [3, 12])
def test_string_columns_match_xgboost_on_sorted_categories(max_depth, row_count):
    """Small batches use traversal, large ones use predication, and deep trees combine the two."""
    frame, y = make_mixed_data(3000, class_count=0)
    xgboost_data = xgboost.DMatrix(as_categorical(frame), y, enable_categorical=True)
    reference = xgboost.train({"max_depth": max_depth}, xgboost_data, 10)
    model = gbrs.train({"max_depth": max_depth}, (frame, y), 10)
    expected = reference.predict(xgboost_data)[:row_count]
    np.testing.assert_array_equal(model.predict(frame[:row_count]), expected)


def make_level_case(seed):
    """Return parameters, labels, and a frame with shuffled levels of which some are unused.

    Whether the column is missing is informative, so XGBoost also splits on unused levels.
    """
    rng = np.random.default_rng(seed)
    level_count = rng.choice([3, 4, 6, 80])
    levels = rng.permutation([f"level {index}" for index in range(level_count)])
    used_codes = rng.choice(level_count, max(2, level_count * 2 // 3), replace=False)
    codes = rng.choice([-1, *used_codes], 600)
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(codes, levels), "x": rng.random(600)})
    y = rng.normal(size=level_count + 1)[codes] + 3 * (codes < 0) + frame["x"].to_numpy()
    params = choose_option(
        rng, {}, {"max_cat_to_onehot": 4}, {"max_cat_to_onehot": 1, "max_cat_threshold": 3}
    )
    return params | {"max_depth": 3}, frame, y


LEVEL_CONVERTERS = {
    "pandas": lambda frame: frame,
    "Arrow": pa.table,
    "polars": lambda frame: pl.from_pandas(frame).cast({"c": pl.Enum(frame["c"].cat.categories)}),
}


@pytest.mark.parametrize("library", LEVEL_CONVERTERS)
def test_declared_levels_match_xgboost(library):
    """The test rows have every level, including those that no training row has."""
    convert = LEVEL_CONVERTERS[library]
    for seed in range(24):
        params, frame, y = make_level_case(seed)
        model, reference, _ = train_model_pair(params, convert(frame), y)
        levels = frame["c"].cat.categories
        assert model.categories_ == {"c": levels.tolist()}
        test_frame = convert(frame.assign(c=pd.Categorical(np.resize(levels, 600), levels[::-1])))
        for options in ({}, {"pred_leaf": True}):
            expected = reference.predict(xgboost.DMatrix(test_frame), **options)
            np.testing.assert_array_equal(model.predict(test_frame, **options), expected, str(seed))


def test_codes_with_gaps_match_xgboost():
    for seed in range(24):
        params, frame, y = make_level_case(seed)
        X = np.column_stack([frame["c"].cat.codes.replace(-1, np.nan), frame["x"]])
        model, reference, _ = train_model_pair(params, X, y, feature_types=[*"cq"])
        assert get_normalized_dumps(model) == get_normalized_dumps(reference), seed


def test_exact_categorical_splits_match_xgboost_hist():
    params, X, y, _ = make_categorical_case(1)
    model, reference, _ = train_model_pair(
        params, X[:, :3], y, gbrs_params={"tree_method": "exact"}, feature_types=[*"ccc"]
    )
    # The exact method rounds its gains differently.
    assert get_normalized_dumps(model, with_stats=False) == get_normalized_dumps(
        reference, with_stats=False
    )


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
@pytest.mark.parametrize("density", [0.02, 0.3])
def test_sparse_absent_missing_matches_xgboost(density, tree_method):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random(3000, 60, density, "csr", np.float32, random_state=rng)
    y = X @ rng.normal(size=60) + rng.normal(0, 0.2, 3000)
    model, reference, xgboost_data = train_model_pair(
        {"tree_method": tree_method}, X, y, round_count=10, gbrs_params={"sparse_absent": "missing"}
    )
    assert get_normalized_dumps(model) == get_normalized_dumps(reference)
    np.testing.assert_array_equal(model.predict(X), reference.predict(xgboost_data))


@pytest.mark.parametrize("dataset", PARAMS_BY_DATASET)
def test_real_frame_trees_match_xgboost(dataset):
    frame, y = load_frame(dataset)
    frame = frame[:8000]
    y = y[:8000]
    params = PARAMS_BY_DATASET[dataset]
    xgboost_data = xgboost.DMatrix(as_categorical(frame), y, enable_categorical=True)
    reference = xgboost.train(params, xgboost_data, 20)
    model = gbrs.train(params, (frame, y), 20)
    np.testing.assert_array_equal(
        model.predict(frame, pred_leaf=True), reference.predict(xgboost_data, pred_leaf=True)
    )
    np.testing.assert_array_equal(
        model.predict(frame, output_margin=True),
        reference.predict(xgboost_data, output_margin=True),
    )


@pytest.mark.filterwarnings("ignore:.*which the model was not fitted on")
@pytest.mark.parametrize("dataset", [*PARAMS_BY_DATASET, "agaricus"])
def test_unencoded_real_data_loss_is_within_one_percent_of_xgboost(dataset):
    frame, y = load_frame(dataset)
    if dataset == "agaricus":
        params = {"objective": "binary:logistic"}
        X_raw = scipy.sparse.csr_matrix(frame.to_numpy(np.float32))
        X_encoded = X_raw
    else:
        params = PARAMS_BY_DATASET[dataset]
        X_raw = frame
        X_encoded = as_categorical(frame)
    train_size = len(y) * 4 // 5

    def compute_test_loss(library, X):
        train_data = library.DMatrix(X[:train_size], y[:train_size], enable_categorical=True)
        test_data = library.DMatrix(X[train_size:], y[train_size:], enable_categorical=True)
        return float(library.train(params, train_data, 30).eval(test_data).split(":")[1])

    assert compute_test_loss(gbrs, X_raw) <= 1.01 * compute_test_loss(xgboost, X_encoded)
