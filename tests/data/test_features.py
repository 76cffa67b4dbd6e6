"""Tests that numeric features of any format give the float32 model, or a clear error."""

import copy
import decimal
import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gbrs
from support.data import make_numeric_data

FEATURE_NAMES = ["a", "b", "c", "d", "e"]
X, y = make_numeric_data(200)
# Integers from 0 to 80, which every numeric dtype represents exactly.
X_INTEGERS = (X * 10).round().clip(-40, 40) + 40
X_WITH_NAN = np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X_INTEGERS)

parametrize_tree_method = pytest.mark.parametrize("tree_method", ["exact", "hist"])


def fit_booster(features, labels=y, **params):
    return gbrs.Booster({"n_estimators": 5} | params).fit(features, labels)


def fit_and_predict(features, **params):
    return fit_booster(features, **params).predict(features)


def get_first_root(model):
    return json.loads(model.get_dump(dump_format="json")[0])


def to_unaligned(array):
    buffer = np.zeros(array.nbytes + 1, np.uint8)
    unaligned = buffer[1:].view(array.dtype).reshape(array.shape)
    unaligned[:] = array
    return unaligned


def to_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def to_record_field(array):
    records = np.zeros(array.shape, [("padding", "u1"), ("value", "f4")])
    records["value"] = array
    return records["value"]


def to_masked(array):
    return np.ma.masked_array(np.nan_to_num(array, nan=7), np.isnan(array))


def to_lists_with_none(array):
    return [[None if np.isnan(value) else int(value) for value in row] for row in array]


def to_column_dict(array):
    return dict(zip(FEATURE_NAMES, to_lists_with_none(array.T), strict=True))


def to_pandas(array):
    return pd.DataFrame(array, columns=FEATURE_NAMES)


def to_polars(array):
    return pl.DataFrame(to_column_dict(array))


def to_arrow(array):
    return pa.table(to_column_dict(array))


CONVERTERS = {
    "float16": lambda X: X.astype("f2"),
    "float64": lambda X: X.astype("f8"),
    "longdouble": lambda X: X.astype(np.longdouble),
    "big-endian": lambda X: X.astype(">f4"),
    "Fortran": np.asfortranarray,
    "Fortran float64": lambda X: np.asfortranarray(X, "f8"),
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": to_unaligned,
    "record field": to_record_field,
    "read-only": to_read_only,
    "masked": to_masked,
    "masked integers": lambda X: np.ma.masked_array(np.nan_to_num(X).astype(int), np.isnan(X)),
    "masked rows": lambda X: list(to_masked(X)),
    "lists": np.ndarray.tolist,
    "lists with None": to_lists_with_none,
    "objects": lambda X: np.where(np.isnan(X), pd.NA, X),
    "pandas": to_pandas,
    "pandas mixed": lambda X: to_pandas(X).astype({"a": "f8", "b": "Float32"}),
    "pandas big-endian and longdouble": lambda X: to_pandas(X).astype({"a": ">f4", "b": "g"}),
    "pandas nullable": lambda X: pd.DataFrame(to_column_dict(X), dtype="Int64"),
    "pandas objects": lambda X: pd.DataFrame(to_column_dict(X), dtype=object),
    "pandas Arrow": lambda X: to_arrow(X).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": to_polars,
    "polars Int128": lambda X: to_polars(X).cast(pl.Int128),
    "polars decimals": lambda X: to_polars(X).cast(pl.Decimal(9, 2)),
    "Arrow chunks": lambda X: pa.concat_tables([to_arrow(X[:70]), to_arrow(X[70:])]),
}


@pytest.mark.parametrize("input_format", CONVERTERS)
def test_input_format_does_not_affect_predictions(input_format):
    table = CONVERTERS[input_format](X_WITH_NAN)
    np.testing.assert_array_equal(fit_and_predict(table), fit_and_predict(X_WITH_NAN), strict=True)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i8"])
def test_integer_dtype_matches_float32(dtype):
    assert fit_booster(X_INTEGERS.astype(dtype)).get_dump() == fit_booster(X_INTEGERS).get_dump()


def test_boolean_decimal_and_all_missing_columns_match_float32():
    is_positive = X > 0
    expected = fit_booster(is_positive.astype("f4")).predict(is_positive)
    np.testing.assert_array_equal(fit_and_predict(is_positive), expected)

    frame = to_pandas(is_positive).astype({"a": "boolean", "b": object})
    frame["c"] = [decimal.Decimal(int(value)) for value in frame["c"]]
    frame = frame.assign(none=None, text=pd.Series([None] * len(y), dtype="str"), time=pd.NaT)
    np.testing.assert_array_equal(fit_and_predict(frame), expected)


@pytest.mark.parametrize("input_format", ["float64", "masked", "pandas mixed", "Fortran"])
def test_fit_and_predict_do_not_modify_input(input_format):
    values = np.column_stack([X_WITH_NAN[:, :4], 1e9 + X_INTEGERS[:, 4].astype(float)])
    table = CONVERTERS[input_format](values)
    labels = y + 1.0
    weights = np.arange(len(y), dtype=float)

    def serialize_inputs():
        return pickle.dumps(copy.deepcopy((table, labels, weights)))

    expected = serialize_inputs()
    gbrs.Booster(missing=40).fit(table, labels, sample_weight=weights).predict(table)
    assert serialize_inputs() == expected


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_fit_and_predict_do_not_copy_float32_input(convert):
    features, labels = make_numeric_data(5000, feature_count=200)
    table = convert(features)
    # A warm-up fit excludes the lazy imports from the measurement.
    fit_booster(convert(features[:50]), labels[:50], min_child_weight=0)
    tracemalloc.start()
    fit_booster(table, labels).predict(table)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < features.nbytes / 4


@parametrize_tree_method
def test_fit_learns_default_direction_of_missing_values(tree_method):
    column = np.array([[1.0], [2.0], [3.0], [4.0], [np.nan]] * 10)
    for missing_label, value_with_same_label in ((0, 1.0), (1, 4.0)):
        labels = [0, 0, 1, 1, missing_label] * 10
        model = fit_booster(column, labels, tree_method=tree_method, max_depth=1)
        assert model.predict([[np.nan]]) == model.predict([[value_with_same_label]])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
@pytest.mark.parametrize("sentinel", [-999, 1000])
def test_sentinel_and_nan_are_both_missing(sentinel, dtype):
    X_with_sentinel = np.nan_to_num(X_WITH_NAN, nan=sentinel).astype(dtype)
    model = fit_booster(X_with_sentinel, missing=sentinel)
    assert model.get_dump() == fit_booster(X_WITH_NAN).get_dump()
    np.testing.assert_array_equal(model.predict(X_with_sentinel), model.predict(X_WITH_NAN))


@parametrize_tree_method
def test_splits_separate_infinities_from_finite_values(tree_method):
    column = np.array([[-np.inf], [-1e38], [0], [1e38], [np.inf], [np.nan]] * 20)
    labels = np.array([5.0, 1, 2, 3, -4, 9] * 20)
    params = {"objective": "reg:squarederror", "tree_method": tree_method, "n_estimators": 60}
    with pytest.warns(UserWarning, match="column 'f0' has values that are infinite"):
        model = fit_booster(column, labels, **params)
    np.testing.assert_allclose(model.predict(column), labels, atol=1e-3)
    np.testing.assert_allclose(model.predict(column[:6]), labels[:6], atol=1e-3)
    for tree_dump in model.get_dump(dump_format="json"):
        json.loads(tree_dump, parse_constant=pytest.fail)


OFFSETS = X_INTEGERS[:, 0].astype(np.int64)
# Increasing functions of `OFFSETS` whose distinct values a cast to float32 would merge.
HIGH_PRECISION_COLUMNS = {
    "dates as numbers": 20240100 + OFFSETS,
    "nanoseconds": 1_700_000_000_000_000_001 + OFFSETS,
    "unsigned ids": np.uint64(2**63 + 11) + OFFSETS.astype(np.uint64),
    "closely spaced floats": 51.5 + OFFSETS * 1e-9,
    "huge floats": OFFSETS * 1e300,
    "tiny floats": OFFSETS * 1e-300,
}
TIMESTAMPS = 1_700_000_000_000 + OFFSETS


@parametrize_tree_method
@pytest.mark.parametrize("column_name", HIGH_PRECISION_COLUMNS)
def test_rescaling_prevents_float32_precision_loss(column_name, tree_method):
    column = HIGH_PRECISION_COLUMNS[column_name]
    expected = fit_and_predict(OFFSETS[:, None], tree_method=tree_method)
    for table in (column[:, None], pd.DataFrame({"when": column, "flag": False})):
        np.testing.assert_array_equal(fit_and_predict(table, tree_method=tree_method), expected)


def test_shifted_column_dumps_thresholds_in_original_units():
    shifted_root = get_first_root(fit_booster(TIMESTAMPS[:, None]))
    offset_root = get_first_root(fit_booster(OFFSETS[:, None]))
    assert shifted_root["split_condition"] == 1_700_000_000_000 + offset_root["split_condition"]


def test_shifted_column_preserves_missing_values():
    is_missing = np.isnan(X_WITH_NAN[:, 0])
    expected = fit_and_predict(X_WITH_NAN[:, :1])
    column_with_sentinel = np.where(is_missing, 0, TIMESTAMPS)[:, None]
    column_with_nan = np.where(is_missing, np.nan, TIMESTAMPS)[:, None]
    model = fit_booster(column_with_sentinel, missing=0)
    np.testing.assert_array_equal(model.predict(column_with_sentinel), expected)
    np.testing.assert_array_equal(model.predict(column_with_nan), expected)


@pytest.mark.parametrize("zero_fraction", [0.005, 0.7])
@pytest.mark.parametrize(
    "column_name", ["dates as numbers", "nanoseconds", "closely spaced floats"]
)
def test_placeholder_zeros_do_not_prevent_rescaling(column_name, zero_fraction):
    is_placeholder = np.arange(len(y)) < zero_fraction * len(y)
    column = np.where(is_placeholder, 0, HIGH_PRECISION_COLUMNS[column_name])[:, None]
    reference = np.where(is_placeholder, -1, OFFSETS)[:, None]
    np.testing.assert_array_equal(fit_and_predict(column), fit_and_predict(reference))


def test_zero_weight_rows_do_not_affect_shift():
    column = np.r_[TIMESTAMPS, np.arange(500) * 10**9][:, None]
    labels = np.r_[y, np.zeros(500)]
    weights = np.arange(700) < 200
    model = gbrs.Booster(n_estimators=5).fit(column, labels, sample_weight=weights)
    assert model.get_dump() == fit_booster(column[:200]).get_dump()


def test_shift_is_skipped_if_distinct_values_would_merge():
    column = np.r_[np.tile([-1, 0], 250), 1_700_000_000 + np.arange(500)][:, None]
    labels = column[:, 0] == 0
    with pytest.warns(UserWarning, match="'f0'.*would merge -1 and 0"):
        model = fit_booster(column, labels)
    assert model.get_dump() == fit_booster(column.astype("f4"), labels).get_dump()


@pytest.mark.parametrize(
    "column",
    [
        np.resize([0, 0.7, 0.1 * 7], 200),
        np.resize([0, 1, 1 - 2**-53], 200),
        np.random.default_rng(0).dirichlet(np.ones(9), 200).sum(axis=1),
        np.diff(np.arange(201) * 0.1),
    ],
)
def test_rescaling_does_not_amplify_rounding_error(column):
    table = np.column_stack([column, X[:, 0]])
    expected = fit_booster(table.astype("f4"), max_depth=9).get_dump()
    assert fit_booster(table, max_depth=9).get_dump() == expected


def test_single_outlier_does_not_trigger_rescaling():
    table = X.astype(float)
    table[0, 0] = 1e300
    with pytest.warns(UserWarning, match="infinite in float32"):
        model = fit_booster(table)
    assert model.get_dump() == fit_booster(np.minimum(table, 1e30)).get_dump()


@pytest.mark.parametrize(
    ("table", "error_type", "message"),
    [
        (X[:, 0], ValueError, r"1-D.*\(-1, 1\).*\(1, -1\)"),
        (X[:, :, None], ValueError, r"shape \(200, 5, 1\)"),
        (X[:, :0], ValueError, r"shape=\(200, 0\)"),
        (X.astype(complex), ValueError, "complex128"),
        ([[1, 2], [3]], ValueError, "same length"),
        ([[1, 2], [3, "4"]] * 100, TypeError, "'f1' contains the str '4' in row 1"),
        ("train.csv", TypeError, "does not read data files"),
        (None, TypeError, "NoneType"),
        ([{"a": [1]}] * 200, TypeError, r"'a' contains the list \[1\]"),
        (pd.DataFrame({"z": y + 1j}), TypeError, "'z'.*complex"),
        (pd.DataFrame({"mixed": [1, "x"] * 100}), TypeError, "'mixed'.*'x'"),
        (pl.DataFrame({"nested": [[1]] * 200}), TypeError, "'nested'.*List"),
        (pl.LazyFrame({"a": y}), TypeError, "Collect"),
        (pd.DataFrame(X[:, :2], columns=["price", "price"]), ValueError, "price"),
        (pd.DataFrame(X[:, :2], columns=[1, "1"]), ValueError, "'1'"),
    ],
)
def test_fit_rejects_invalid_features(table, error_type, message):
    with pytest.raises(error_type, match=message):
        fit_booster(table)


def test_fit_rejects_zero_rows():
    with pytest.raises(ValueError, match=r"shape=\(0, 5\)"):
        fit_booster(X[:0], y[:0])


def test_predict_accepts_zero_rows():
    model = fit_booster(X)
    assert model.predict(X[:0]).shape == (0,)
    assert model.predict_proba(X[:0]).shape == (0, 2)
    assert model.predict(X[:0], pred_leaf=True).shape == (0, 5)


@parametrize_tree_method
def test_fit_on_one_row_gives_constant_model(tree_method):
    model = fit_booster(X[:1], [3.5], objective="reg:squarederror", tree_method=tree_method)
    assert set(model.predict(X)) == {3.5}


def test_predict_matches_columns_by_name():
    frame = to_pandas(X)
    model = fit_booster(frame)
    expected = model.predict(frame)
    assert model.feature_names == FEATURE_NAMES
    reordered = frame[FEATURE_NAMES[::-1]].assign(note="extra")
    for table in (
        reordered,
        pl.from_pandas(reordered),
        pa.table(reordered),
        pa.record_batch(reordered),
    ):
        np.testing.assert_array_equal(model.predict(table), expected)

    with pytest.raises(ValueError, match=r"missing.*'a'.*Similar names in X: 'a_'"):
        model.predict(frame.rename(columns={"a": "a_"}))
    with pytest.warns(UserWarning, match="by position") as records:
        np.testing.assert_array_equal(model.predict(X), expected)
    assert records[0].filename == __file__


def test_default_pandas_column_names_match_by_name_and_position():
    frame = pd.DataFrame(X)
    model = fit_booster(frame)
    np.testing.assert_array_equal(model.predict(frame[[4, 3, 2, 1, 0]]), model.predict(X))


@pytest.mark.parametrize("feature_count", [4, 6])
def test_predict_rejects_wrong_feature_count(feature_count):
    with pytest.raises(ValueError, match=rf"{feature_count} features.*expecting 5"):
        fit_booster(X).predict(np.zeros((3, feature_count)))


def test_dumps_escape_feature_names():
    feature_name = 'a "b"\n\\ <é>\t]'
    model = fit_booster(pd.DataFrame({feature_name: X[:, 0]}), max_depth=1)
    assert get_first_root(model)["split"] == feature_name
    assert model.get_dump()[0].count("\n") == 3
