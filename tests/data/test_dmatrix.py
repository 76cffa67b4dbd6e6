"""Tests that a `DMatrix` copies its input, caches its bins and invalidates the cache."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import gbrs
from gbrs.data.core_matrix import CoreMatrix
from support.data import make_mixed_data, make_numeric_data

X, y = make_numeric_data()
FRAME, FRAME_LABELS = make_mixed_data()


def train_and_dump(data, **params):
    return gbrs.train(params, data, 3).get_dump()


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, scipy.sparse.csr_array])
def test_dmatrix_copies_input(convert):
    table = convert(X.copy())
    labels = y.copy()
    data = gbrs.DMatrix(table, labels)
    expected = train_and_dump((table, labels))

    feature_values = table.data if scipy.sparse.issparse(table) else table
    feature_values[:] = 0
    labels[:] = 0
    data.get_label()[:] = 0
    assert train_and_dump(data) == expected


@pytest.mark.parametrize("convert", [pl.DataFrame, pa.table])
def test_dmatrix_copies_buffer_of_zero_copy_frame(convert):
    column = X[:, 0].copy()
    data = gbrs.DMatrix(convert({"a": column}), y)
    column[:] = 0
    assert train_and_dump(data) == train_and_dump((convert({"a": X[:, 0]}), y))


def test_dmatrix_sets_and_clears_weights_and_base_margins():
    params = {"objective": "multi:softprob"}
    data = gbrs.DMatrix(X, y, weight=y + 1, base_margin=X[:, :2])
    expected = train_and_dump(data, **params)

    data.set_base_margin(data.get_base_margin())
    data.set_float_info("weight", data.get_float_info("weight"))
    assert train_and_dump(data, **params) == expected

    data.set_base_margin([])
    data.set_weight(None)
    assert train_and_dump(data, **params) == train_and_dump((X, y), **params)


def test_dmatrix_reuses_bins(monkeypatch):
    data = gbrs.DMatrix(FRAME, FRAME_LABELS)
    expected = train_and_dump(data)

    # With the raw and the encoded features replaced, only the cached bins can give `expected`.
    constant_features = np.zeros(FRAME.shape, np.float32)
    monkeypatch.setattr(
        data.internal_dataset, "table", gbrs.DMatrix(constant_features).internal_dataset.table
    )
    monkeypatch.setattr(
        data.internal_dataset._cache.data, "_matrix", CoreMatrix(constant_features, np.nan)
    )
    assert train_and_dump(data) == expected

    # A different `max_bin` forces binning, which shows that the replacement has an effect.
    with pytest.warns(UserWarning, match="features are constant"):
        train_and_dump(data, max_bin=4)


def test_dmatrix_invalidates_stale_bins():
    data = gbrs.DMatrix(FRAME, FRAME_LABELS)
    train_and_dump(data)  # Fills the cache.
    for params in (
        {"max_bin": 4},
        {"tree_method": "exact"},
        {"missing": 3},
        {"feature_types": list("cqccq")},
        {},
    ):
        assert train_and_dump(data, **params) == train_and_dump((FRAME, FRAME_LABELS), **params)

    weights = np.arange(400) % 3
    data.set_weight(weights)
    data.set_label(1 - FRAME_LABELS)
    assert train_and_dump(data) == train_and_dump((FRAME, 1 - FRAME_LABELS, weights))


def test_set_weight_affects_next_eval_and_update():
    model = gbrs.Booster()
    data = gbrs.DMatrix(X, y)
    weights = np.arange(300) % 3
    model.update(data)
    unweighted_result = model.eval(data)
    expected = gbrs.train({}, (X, y, weights), 1, xgb_model=model).get_dump()

    data.set_weight(weights)
    assert model.eval(data) == model.eval((X, y, weights)) != unweighted_result
    model.update(data)
    assert model.get_dump() == expected


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.table, lambda frame: frame.to_dict("records")]
)
def test_slice_matches_dmatrix_of_selected_rows(convert):
    rows = np.r_[399:100:-2, 7, 7]
    weights = np.arange(400) + 1.0
    margins = weights / 99
    data = gbrs.DMatrix(convert(FRAME), FRAME_LABELS, weight=weights, base_margin=margins)
    actual = data.slice(rows)
    expected = gbrs.DMatrix(
        FRAME.iloc[rows], FRAME_LABELS[rows], weight=weights[rows], base_margin=margins[rows]
    )
    assert train_and_dump(actual) == train_and_dump(expected)
    assert (actual.num_row(), actual.num_col(), actual.feature_names) == (152, 5, list(FRAME))


def test_predict_uses_feature_names_and_sentinel_of_dmatrix():
    def replace_large_values(sentinel):
        return np.where(X > 1, sentinel, X)

    training_data = gbrs.DMatrix(
        replace_large_values(-9), y, feature_names=list("abcde"), missing=-9
    )
    model = gbrs.train({}, training_data)
    expected = model.predict(pd.DataFrame(replace_large_values(np.nan), columns=list("abcde")))
    for sentinel, missing in ((-9, None), (7, 7)):
        reversed_columns = replace_large_values(sentinel)[:, ::-1]
        for convert in (np.asarray, scipy.sparse.csr_array):
            data = gbrs.DMatrix(
                convert(reversed_columns), missing=missing, feature_names=list("edcba")
            )
            np.testing.assert_array_equal(model.predict(data), expected)

    model.feature_names = list("vwxyz")
    assert set(model.get_score()) <= set("vwxyz")


def test_get_label_preserves_precision():
    timestamps = 1_700_000_000 + np.arange(300)
    np.testing.assert_array_equal(gbrs.DMatrix(X, timestamps).get_label(), timestamps)
    assert gbrs.DMatrix(X, y).get_label().dtype == np.float32
    assert gbrs.DMatrix(X).get_label().size == gbrs.DMatrix(X).get_weight().size == 0


def test_quantile_dmatrix_determines_max_bin():
    data = gbrs.QuantileDMatrix(X, y, max_bin=5)
    expected = train_and_dump((X, y), max_bin=5)
    assert train_and_dump(data) == train_and_dump(data, max_bin=5) == expected
    with pytest.raises(ValueError, match="max_bin is 9, but the QuantileDMatrix has 5"):
        train_and_dump(data, max_bin=9)


def test_training_and_prediction_agree_outside_reference_range():
    X_scaled = np.where(np.arange(300)[:, None] % 3, X * 50, np.nan)
    labels = np.isnan(X_scaled[:, 0])
    data = gbrs.QuantileDMatrix(X_scaled, labels, ref=gbrs.QuantileDMatrix(X))
    evals = [(data, "train"), ((X_scaled, labels), "copy")]
    history = {}
    gbrs.train({}, data, 3, evals, evals_result=history, verbose_eval=False)
    assert history["train"] == history["copy"]


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        (lambda: gbrs.DMatrix(X, y[:150]), ValueError, "150 rows, but X has 300"),
        (lambda: gbrs.DMatrix(X).set_weight(np.ones(600)), ValueError, "600 rows"),
        (lambda: gbrs.DMatrix(X, feature_names=["a"]), ValueError, "each of 5 columns"),
        (lambda: gbrs.DMatrix(X, feature_names=list("aabcd")), ValueError, "named 'a'"),
        (lambda: gbrs.DMatrix(X, feature_types=list("qqqqx")), ValueError, "contains 'x'"),
        (
            lambda: gbrs.DMatrix(X, group=None, data_split_mode=1),
            TypeError,
            "not support.*'data_split_mode'",
        ),
        (lambda: gbrs.DMatrix({"a": y, "b": y}), TypeError, "dict of columns"),
        (lambda: gbrs.DMatrix(X).slice([300]), ValueError, "0 to 299"),
        (lambda: gbrs.DMatrix(X).slice([0.5]), ValueError, "booleans, or indices"),
        (lambda: gbrs.train({}, gbrs.DMatrix(X)), ValueError, "y is None"),
        (lambda: gbrs.train({}, X), TypeError, r"pair \(X, y\)"),
        (lambda: gbrs.train({}, (X, y), evals=[(X, y)]), TypeError, r"\(data, name\)"),
        (lambda: gbrs.train({}, (X, y), evals=[((X, y), "a")] * 2), ValueError, "distinct names"),
        (
            lambda: gbrs.DMatrix(FRAME[::-1].rename(index=str)).set_label(
                FRAME["size"].rename(index=str)
            ),
            ValueError,
            "different order",
        ),
    ],
)
def test_dmatrix_and_train_reject_invalid_data(call, error_type, message):
    with pytest.raises(error_type, match=message):
        call()
