"""Tests that strings and categoricals are matched by value in every input format."""

import enum
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gbrs
from support.data import as_categorical, make_mixed_data

FRAME, y = make_mixed_data()
CITIES = sorted(FRAME["city"].dropna().unique())
# The cities in reverse order, after a category that no row has.
REORDERED_CITIES = ["zz", *CITIES[::-1]]


def fit_booster(X, labels=y, **params):
    return gbrs.Booster({"n_estimators": 5} | params).fit(X, labels)


def to_records(frame):
    """Return one dict per row, with `None` for missing values."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def to_chunked_arrow(frame):
    """Return an Arrow table of two chunks that have different dictionaries."""
    schema = pa.table(as_categorical(FRAME)).schema
    return pa.concat_tables(
        pa.table(as_categorical(chunk), schema) for chunk in (frame[:7], frame[7:])
    )


def to_arrow_string_view(frame):
    cities = [row["city"] for row in to_records(frame)]
    return pa.table(frame).set_column(2, "city", pa.array(cities, pa.string_view()))


def make_pandas_converter(city_dtype):
    return lambda frame: frame.astype({"city": city_dtype})


def make_polars_converter(city_dtype):
    return lambda frame: pl.from_pandas(frame).cast({"city": city_dtype})


CONVERTERS = {
    "objects": make_pandas_converter(object),
    "Python strings": make_pandas_converter("string[python]"),
    "Arrow strings": make_pandas_converter("string[pyarrow]"),
    "categories": as_categorical,
    "reordered and unused categories": make_pandas_converter(
        pd.CategoricalDtype(REORDERED_CITIES, ordered=True)
    ),
    "pandas Arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas Arrow dictionary": lambda frame: to_chunked_arrow(frame).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "polars": pl.from_pandas,
    "polars categorical": make_polars_converter(pl.Categorical),
    "polars enum": make_polars_converter(pl.Enum(REORDERED_CITIES)),
    "Arrow": pa.table,
    "Arrow views": to_arrow_string_view,
    "Arrow dictionaries": to_chunked_arrow,
    "dicts": to_records,
    "dicts with NaN": lambda frame: frame.to_dict("records"),
}


# The categories of the formats that declare them. Arrow appends those of the second chunk.
DECLARED_CITIES = {
    "reordered and unused categories": REORDERED_CITIES,
    "polars enum": REORDERED_CITIES,
    "Arrow dictionaries": list(dict.fromkeys([*sorted(FRAME["city"][:7].dropna()), *CITIES])),
}


@pytest.mark.parametrize("input_format", CONVERTERS)
def test_input_format_affects_model_only_through_declared_levels(input_format):
    model = fit_booster(CONVERTERS[input_format](FRAME))
    cities = DECLARED_CITIES.get(input_format, CITIES)
    assert model.categories_["city"] == cities
    levels = {"city": cities, "color": model.categories_["color"]}
    frame = FRAME.astype({name: pd.CategoricalDtype(values) for name, values in levels.items()})
    assert model.get_dump() == fit_booster(frame).get_dump()


@pytest.mark.parametrize(
    "input_format", ["reordered and unused categories", "polars enum", "Arrow dictionaries"]
)
def test_batches_keep_declared_levels(input_format):
    table = CONVERTERS[input_format](FRAME)

    def iter_batches():
        for rows in (slice(0, 7), slice(7, 100), slice(100, 400)):
            yield table[rows], y[rows]

    model = gbrs.train({}, gbrs.QuantileDMatrix(iter_batches), 5)
    expected = gbrs.train({}, (table, y), 5)
    assert model.categories_ == expected.categories_
    assert model.get_dump() == expected.get_dump()


def test_continued_training_learns_level_that_was_unused():
    frame = pd.DataFrame({"c": pd.Categorical(["b", "a", "z"] * 20, ["b", "a", "z"])})
    labels = np.resize([0.0, 1.0, 9.0], 60)
    params = {"eta": 1, "lambda": 0}
    init_model = gbrs.train(params, (frame[labels < 9], labels[labels < 9]), 1)
    assert init_model.predict(frame[:3]).tolist() == [0, 1, 1]
    model = gbrs.train(params, (frame, labels), 1, xgb_model=init_model)
    assert model.predict(frame[:3]).tolist() == [0, 1, 9]


def test_number_in_gap_between_categories_is_unknown():
    X = np.resize([1.0, 3.0, np.nan], (60, 1))
    model = fit_booster(X, np.resize([0, 1, 1], 60), feature_types="c")
    loaded = gbrs.Booster(model_file=model.save_raw())
    assert loaded.categories_ == {"f0": [1, 3]}
    with pytest.warns(UserWarning, match="contains 2, which the model was not fitted on"):
        assert loaded.predict(np.array([[2.0]])) == model.predict(X[2:3])


@pytest.mark.parametrize("input_format", CONVERTERS)
def test_input_format_does_not_affect_predictions(input_format):
    convert = CONVERTERS[input_format]
    table = convert(FRAME)
    model = fit_booster(FRAME)
    expected = model.predict(FRAME)
    np.testing.assert_array_equal(model.predict(table), expected)
    np.testing.assert_array_equal(model.predict(convert(FRAME[50:59])), expected[50:59])
    empty_table = FRAME[:0] if "dicts" in input_format else table[:0]
    assert model.predict(empty_table).shape == (0,)


def test_fit_accepts_strings_in_lists_and_object_arrays():
    expected = fit_booster(FRAME).predict(FRAME)
    for table in (FRAME.to_numpy(), FRAME.to_numpy().tolist()):
        np.testing.assert_array_equal(fit_booster(table).predict(table), expected)


def test_attributes_and_dumps_report_category_values():
    model = fit_booster(FRAME, max_depth=2, max_cat_to_onehot=4)
    assert model.categories_ == {"color": ["blue", "green", "red"], "city": CITIES}
    assert model.feature_types == list("cqcqq")
    first_split_categories = model.trees_to_dataframe()["Category"].dropna().iloc[0]
    assert set(CITIES) - set(first_split_categories) == {"a", "d", "g", "東京"}
    assert '[city:{"","b","c","e","f","h","i","j","Åre"}]' in "".join(model.get_dump())
    assert all(json.loads(tree) for tree in model.get_dump(dump_format="json"))


def test_predict_treats_dict_as_one_row():
    model = fit_booster(FRAME)
    for row_index, row in enumerate(to_records(FRAME)[:40]):
        for variant in (row | {"extra": [1]}, row | {"count": np.int8(row["count"])}):
            assert model.predict(variant) == model.predict(FRAME[row_index : row_index + 1])


def test_predict_rejects_dict_that_does_not_match_features():
    model = fit_booster(FRAME)
    row = to_records(FRAME)[39]
    del row["size"]
    with pytest.raises(ValueError, match=r"is missing the column\(s\) 'size' seen during fit"):
        model.predict(row)
    with pytest.raises(ValueError, match="row 1 of X has no key 'size'"):
        model.predict([row | {"size": None}, row])
    with pytest.raises(ValueError, match="are dicts, but the model has no feature names"):
        fit_booster(FRAME.to_numpy()).predict(row)


def test_unknown_category_is_missing_by_default():
    model = fit_booster(FRAME)
    X_unknown = FRAME.assign(city="Oslo")
    X_missing = FRAME.assign(city=None)
    for table, reference in ((X_unknown, X_missing), (to_records(X_unknown)[0], X_missing[:1])):
        with pytest.warns(UserWarning, match="'city' contains 'Oslo'"):
            np.testing.assert_array_equal(model.predict(table), model.predict(reference))


def test_unknown_category_raises_if_configured():
    X_unknown = FRAME.assign(city="Oslo")
    with pytest.raises(ValueError, match="'city' contains 'Oslo'"):
        fit_booster(FRAME, unknown_category="error").predict(X_unknown)

    model = fit_booster(FRAME)
    # The first prediction caches an encoder, which `set_param` must replace.
    with pytest.warns(UserWarning, match="'city' contains 'Oslo'"):
        model.predict(X_unknown)
    model.set_param("unknown_category", "error")
    with pytest.raises(ValueError, match="'city' contains 'Oslo'"):
        model.predict(X_unknown)


def test_zero_weight_rows_add_no_category():
    X_padded = pd.concat([FRAME, FRAME[:50].assign(color="AAA")])
    weights = np.arange(450) < 400
    model = gbrs.Booster(n_estimators=5).fit(X_padded, np.r_[y, y[:50]], sample_weight=weights)
    assert model.get_dump() == fit_booster(FRAME).get_dump()


def test_categorical_feature_type_accepts_integers_of_any_magnitude():
    codes = pd.Categorical(FRAME["city"]).codes.astype(np.int64)[:, None]
    is_missing = codes < 0
    expected = fit_booster(FRAME[["city"]]).predict(FRAME)
    large_codes = np.where(is_missing, -5, 10**17 + codes)
    for table in (codes, np.where(is_missing, np.nan, codes), large_codes):
        model = fit_booster(table, feature_types=["c"])
        np.testing.assert_array_equal(model.predict(table), expected)

    codes_with_sentinel = np.where(is_missing, 99, codes)
    model = fit_booster(codes_with_sentinel, feature_types="c", missing=99)
    np.testing.assert_array_equal(model.predict(codes_with_sentinel), expected)

    with pytest.raises(ValueError, match=r"'f0' is categorical, but contains -0\.5"):
        fit_booster(codes + 0.5, feature_types=["c"])
    with pytest.raises(ValueError, match="2 entries, but X has 1"):
        fit_booster(codes, feature_types=["c", "q"])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_categories_in_float_array_match_list(dtype):
    X = np.column_stack([FRAME["count"] * 3, FRAME["size"]]).astype(dtype)
    model = fit_booster(X, feature_types=["c", "q"], missing=6)
    X[:3, 0] = [-1, np.nan, -7]
    for rows in (X, X[:2], X[3:], np.asfortranarray(X[3:])):
        np.testing.assert_array_equal(model.predict(rows), model.predict(rows.tolist()))
    for unknown_category in (4, 500, 1e12):
        row = np.array([[unknown_category, 0]], dtype)
        with pytest.warns(UserWarning, match="not fitted on"):
            assert model.predict(row) == model.predict([[None, 0]])
    with pytest.raises(ValueError, match=r"contains 3\.5"):
        model.predict(np.array([[3.5, 0]], dtype))


def test_sentinel_does_not_apply_to_internal_category_codes():
    frame = FRAME[["color", "city"]]
    expected = fit_booster(frame).predict(frame)
    np.testing.assert_array_equal(fit_booster(frame, missing=1).predict(frame), expected)


def test_integer_categories_are_matched_by_value():
    integers = FRAME[["count"]] - 4
    categorical = integers.astype("category")
    model = fit_booster(categorical)
    assert model.categories_ == {"count": list(range(-4, 5))}
    for table in (
        integers,
        integers.astype(float),
        pa.table({"count": pa.array(integers["count"]).dictionary_encode()}),
    ):
        np.testing.assert_array_equal(model.predict(table), model.predict(categorical))


def test_interval_categories_are_matched_as_strings():
    intervals = pd.DataFrame({"band": pd.cut(FRAME["size"], [-9, 0, 9])})
    model = fit_booster(intervals)
    assert model.categories_ == {"band": ["(-9, 0]", "(0, 9]"]}
    np.testing.assert_array_equal(
        model.predict(intervals.to_dict("records")), model.predict(intervals)
    )


def test_string_enum_members_are_matched_by_value():
    Color = enum.Enum("Color", {name.upper(): name for name in ("red", "green", "blue")}, type=str)
    members = pd.Series([Color(name) for name in FRAME["color"]], dtype=object)
    for table in (
        FRAME.assign(color=members),
        [row | {"color": Color(row["color"])} for row in to_records(FRAME)],
    ):
        assert fit_booster(table).categories_ == fit_booster(FRAME).categories_


@pytest.mark.parametrize(
    ("fit_dtype", "predict_dtype", "message"),
    [
        (int, str, "contained numbers during fit, but now contains text"),
        (int, "category", "contained numbers during fit, but now contains categories"),
        (str, int, "contained text such as '0' during fit, but now contains numbers"),
        ("category", str, "contained categories such as 0 during fit, but now contains text"),
        (int, "m8[s]", "contained numbers during fit, but now contains durations"),
        (str, "M8[s]", "contained text during fit, but now contains times"),
    ],
)
def test_predict_rejects_changed_column_type(fit_dtype, predict_dtype, message):
    model = fit_booster(FRAME.astype({"count": fit_dtype}))
    with pytest.raises(TypeError, match=f"'count' {message}"):
        model.predict(FRAME.astype({"count": predict_dtype}))


@pytest.mark.parametrize("dtype", [float, object, "str", "category", "M8[s]"])
def test_all_missing_column_is_accepted_with_any_dtype(dtype):
    missing_column = pd.Series([None] * len(y), dtype=dtype)
    X_missing = FRAME.assign(city=missing_column, size=missing_column)

    model = fit_booster(FRAME)
    expected = model.predict(FRAME.assign(city=None, size=np.nan))
    np.testing.assert_array_equal(model.predict(X_missing), expected)

    model = fit_booster(X_missing)
    np.testing.assert_array_equal(model.predict(FRAME), model.predict(X_missing))


def test_predict_rejects_numeric_array_for_string_categories():
    with pytest.raises(
        ValueError, match=r"values or codes for the categorical feature\(s\) 'color', 'city'"
    ):
        fit_booster(FRAME).predict(np.zeros((2, 5)))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"id{row}" for row in range(400)], "has 400 categories in 400 rows"),
        (["?", *(f"{row % 7}.5" for row in range(399))], "contains numbers as text"),
    ],
)
def test_fit_warns_on_identifiers_and_numeric_strings(values, message):
    with pytest.warns(UserWarning, match=f"'extra' {message}"):
        fit_booster(FRAME.assign(extra=values))


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_category_count_can_exceed_uint16_range(tree_method):
    codes = np.arange(210_000)[:, None] % 70_000
    labels = np.isin(codes[:, 0], [5, 66_000, 69_999]).astype(float)
    params = {"tree_method": tree_method, "objective": "reg:squarederror", "eta": 1}
    model = fit_booster(codes, labels, feature_types="c", **params)
    np.testing.assert_allclose(model.predict(codes), labels, atol=1e-3)
    np.testing.assert_allclose(model.predict(codes[65_999:66_002]), [0, 1, 0], atol=1e-3)


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_explanations_report_category_values(tree_method):
    model = fit_booster(FRAME[["city"]], tree_method=tree_method, max_depth=1, max_cat_to_onehot=4)
    explanation = model.explain(FRAME, y)
    root = explanation.trees[0].nodes[0]
    (split,) = (candidate for candidate in root.candidates if candidate.status == "chosen")
    assert split.categories == model.trees_to_dataframe()["Category"][0]
    assert split.threshold is None
    assert "in {'a', 'd', 'g', '東京'}" in str(explanation)

    (path_step,) = model.explain_prediction({"city": "東京"}).steps[0].path
    assert (path_step.value, str(path_step)) == ("東京", "city is '東京'")
    assert path_step.goes_left == ("東京" not in split.categories)
