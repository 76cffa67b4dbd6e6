"""Tests the encoding and validation of labels, weights and base margins."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gbrs
from support.data import make_numeric_data

X, Y_BINARY = make_numeric_data(200)
_, Y_MULTICLASS = make_numeric_data(200, class_count=3)
_, Y_REGRESSION = make_numeric_data(200, class_count=0)

LOGISTIC = {"objective": "binary:logistic"}
SOFTPROB = {"objective": "multi:softprob"}
SQUARED_ERROR = {"objective": "reg:squarederror"}


def fit_booster(labels, params=None, features=X, **fit_args):
    return gbrs.Booster({"n_estimators": 10} | (params or {})).fit(features, labels, **fit_args)


def inject_invalid_value(values, invalid_value):
    """Return a copy of `values` with `invalid_value` in rows 17 and 30."""
    result = np.array(values, object if invalid_value is None else float)
    result[[17, 30]] = invalid_value
    return result


@pytest.mark.parametrize("objective", [None, "binary:logistic"])
@pytest.mark.parametrize("classes", [[False, True], [-1, 1], [1, 2], [0.0, 7.0], ["no", "yes"]])
@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_fit_accepts_any_two_classes(classes, objective, convert):
    labels = convert([classes[class_index] for class_index in Y_BINARY])
    model = fit_booster(labels, {"objective": objective})
    assert model.classes_.tolist() == classes
    np.testing.assert_array_equal(model.predict(X), fit_booster(Y_BINARY).predict(X))


@pytest.mark.parametrize("classes", [[1, 2, 3], [0, 5, 10**15], ["ant", "bee", "émeu"]])
def test_softmax_infers_classes_and_predicts_original_labels(classes):
    params = {"objective": "multi:softmax"}
    model = fit_booster(np.array(classes)[Y_MULTICLASS], params)
    expected_indices = fit_booster(Y_MULTICLASS, params).predict(X)
    assert model.predict(X).tolist() == [classes[int(index)] for index in expected_indices]
    np.testing.assert_array_equal(model.predict_proba(X).argmax(axis=1), expected_indices)


def test_num_class_can_exceed_observed_class_count():
    model = fit_booster(Y_MULTICLASS, SOFTPROB | {"num_class": 5})
    assert model.classes_.tolist() == [0, 1, 2, 3, 4]
    assert model.predict(X)[:, 3:].max() < 1e-4


def test_logistic_objective_accepts_probability_labels():
    probabilities = 1 / (1 + np.exp(-X[:, 0]))
    model = fit_booster(probabilities, LOGISTIC | {"n_estimators": 50})
    np.testing.assert_allclose(model.predict(X), probabilities, atol=0.06)


def test_fit_accepts_decimal_labels():
    probabilities = (Y_BINARY + 1) / 4
    expected = fit_booster(probabilities, LOGISTIC).get_dump()
    assert fit_booster(list(map(Decimal, probabilities)), LOGISTIC).get_dump() == expected


def test_fit_accepts_variable_width_string_labels():
    assert fit_booster(Y_BINARY.astype(str).astype("T")).classes_.tolist() == ["0", "1"]


def test_fit_treats_single_label_column_as_vector():
    expected = fit_booster(Y_BINARY).get_dump()
    for labels in (pd.DataFrame({"y": Y_BINARY}), Y_BINARY[:, None]):
        assert fit_booster(labels).get_dump() == expected


@pytest.mark.parametrize(
    ("labels", "params", "message"),
    [
        (Y_MULTICLASS, {}, "3 distinct.*reg:squarederror.*multi:softprob"),
        (Y_REGRESSION, {}, "reg:squarederror"),
        (Y_BINARY + 0.5, {}, "reg:squarederror"),
        (np.ones(200), {}, "1 distinct"),
        (["cat"] * 200, LOGISTIC, "only one class, 'cat'"),
        (inject_invalid_value(Y_BINARY, 2), LOGISTIC, r"y\[17\] is 2.*\[0, 1\].*multi:softprob"),
        (Y_MULTICLASS.astype(str), LOGISTIC, "3 classes.*multi:softprob"),
        (Y_REGRESSION, SOFTPROB, "non-integer.*reg:squarederror"),
        (
            inject_invalid_value(Y_MULTICLASS, 7),
            SOFTPROB | {"num_class": 3},
            r"y\[17\] is 7.*\[0, 2\]",
        ),
        (inject_invalid_value(Y_BINARY, np.nan), {}, "2 missing or infinite.*row 17"),
        (
            inject_invalid_value(Y_REGRESSION, np.inf),
            SQUARED_ERROR,
            "2 missing or infinite.*row 17",
        ),
        (inject_invalid_value(Y_BINARY.astype(str), None), {}, "2 missing.*row 17"),
        (pd.array(inject_invalid_value(Y_BINARY, None), "Int64"), {}, "2 missing.*row 17"),
        (np.ma.masked_array(Y_BINARY, np.arange(200) == 5), {}, "1 missing.*row 5"),
        ([Decimal(int(label * 9)) / 7 for label in Y_REGRESSION], SOFTPROB, "non-integer"),
        (Y_BINARY, SOFTPROB | {"num_class": 1}, "requires num_class >= 2"),
        ([None] * 200, {}, "200 missing"),
        (np.tile(Y_BINARY, 2), {}, "y has 400 rows, but X has 200"),
        (np.column_stack([Y_BINARY, Y_BINARY]), SOFTPROB, r"shape \(200, 2\)"),
    ],
)
def test_fit_rejects_invalid_labels(labels, params, message):
    with pytest.raises(ValueError, match=message):
        fit_booster(labels, params)


@pytest.mark.parametrize(
    ("labels", "params"),
    [
        ([0, "1"] * 100, {}),
        (Y_BINARY.astype(str), SQUARED_ERROR),
        (Y_BINARY.astype("M8[ns]"), {}),
    ],
)
def test_fit_rejects_labels_of_invalid_type(labels, params):
    with pytest.raises(TypeError, match=r"^y "):
        fit_booster(labels, params)


def test_fit_rejects_complex_or_none_labels():
    for labels, message in ((Y_BINARY * 1j, "^y contains complex"), (None, "y is None")):
        with pytest.raises(ValueError, match=message):
            fit_booster(labels)


@pytest.mark.parametrize(
    ("argument", "values", "message"),
    [
        (
            "sample_weight",
            inject_invalid_value(np.ones(200), -1),
            "sample_weight has 2 negative.*row 17",
        ),
        (
            "sample_weight",
            inject_invalid_value(np.ones(200), np.nan),
            "sample_weight has 2.*row 17",
        ),
        (
            "sample_weight",
            inject_invalid_value(np.ones(200), np.inf),
            "sample_weight has 2.*row 17",
        ),
        ("sample_weight", np.zeros(200), "all 200 values of sample_weight are zero"),
        ("sample_weight", Y_BINARY, "only one class in the rows with nonzero weight, 1"),
        ("sample_weight", np.ones(100), "sample_weight has 100 rows, but X has 200"),
        ("sample_weight", np.full(200, 1e30), "overflowed.*weights"),
        ("base_margin", inject_invalid_value(np.ones(200), np.nan), "base_margin has 2.*row 17"),
        ("base_margin", np.ones(400), "base_margin has 400 rows, but X has 200"),
    ],
)
def test_fit_rejects_invalid_weights_and_base_margins(argument, values, message):
    with pytest.raises(ValueError, match=message):
        fit_booster(Y_BINARY, **{argument: values})


def test_multiclass_base_margin_requires_one_column_per_class():
    with pytest.raises(ValueError, match=r"must be \(rows, (3|classes)\)"):
        fit_booster(Y_MULTICLASS, SOFTPROB, base_margin=np.zeros(600))


def test_softprob_is_invariant_to_large_negative_base_margin():
    def fit_and_predict(margin):
        margins = np.full((200, 3), margin)
        model = fit_booster(Y_MULTICLASS, SOFTPROB | {"max_depth": 1}, base_margin=margins)
        return model.predict(X, base_margin=margins)

    np.testing.assert_allclose(fit_and_predict(-200.0), fit_and_predict(0.0), atol=1e-4)


@pytest.mark.parametrize("tree_method", ["exact", "hist"])
# Rows with zero weight count toward the capacity of the sketch. These sizes keep it the same.
@pytest.mark.parametrize("row_count", [200, 24_000])
@pytest.mark.parametrize(
    ("objective", "class_count"), [("reg:squarederror", 0), ("multi:softprob", 3)]
)
def test_zero_weight_is_equivalent_to_removing_row(tree_method, row_count, objective, class_count):
    features, labels = make_numeric_data(row_count, class_count=class_count, missing_fraction=0.1)
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 3, row_count)
    margins = rng.random((row_count, max(class_count, 1)))
    params = {"objective": objective, "tree_method": tree_method}
    is_active = weights > 0

    actual = fit_booster(labels, params, features, sample_weight=weights, base_margin=margins)
    expected = fit_booster(
        labels[is_active],
        params,
        features[is_active],
        sample_weight=weights[is_active],
        base_margin=margins[is_active],
    )
    assert actual.get_dump(with_stats=True) == expected.get_dump(with_stats=True)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-6, 0), (1e25, 0), (1, 1e9), (1e-200, 0), (1e300, 0)]
)
def test_regression_is_equivariant_to_label_scale_and_shift(scale, shift):
    params = SQUARED_ERROR | {"max_depth": 3}
    expected = fit_booster(Y_REGRESSION, params).predict(X)
    actual = fit_booster(Y_REGRESSION.astype(float) * scale + shift, params).predict(X)
    assert (expected.dtype, actual.dtype) == (np.float32, np.float64)
    np.testing.assert_allclose((actual - shift) / scale, expected, atol=1e-5)


def test_params_and_dumps_use_original_label_units():
    def fit_scaled_model(scale):
        scaled_params = {
            "gamma": 2 * scale**2,
            "alpha": scale,
            "max_delta_step": scale,
            "base_score": scale,
        }
        return fit_booster(Y_REGRESSION.astype(float) * scale, SQUARED_ERROR | scaled_params)

    def get_root_gain(model):
        return json.loads(model.get_dump(with_stats=True, dump_format="json")[0])["gain"]

    unscaled = fit_scaled_model(1.0)
    scaled = fit_scaled_model(2.0**-20)
    np.testing.assert_allclose(scaled.predict(X) * 2**20, unscaled.predict(X), atol=1e-5)
    np.testing.assert_allclose(scaled.intercept_, 2.0**-20, rtol=1e-6)
    assert get_root_gain(scaled) * 2**40 == pytest.approx(get_root_gain(unscaled), rel=1e-5)


def test_fit_checks_pandas_index_alignment():
    frame = pd.DataFrame(X, index=np.arange(200) + 1000)
    labels = pd.Series(Y_BINARY, frame.index)
    expected = fit_booster(Y_BINARY, features=frame).get_dump()
    with pytest.raises(ValueError, match=r"y\.loc\[X\.index\].*to_numpy"):
        fit_booster(labels[::-1], features=frame)
    with pytest.raises(ValueError, match=r"sample_weight\.loc"):
        fit_booster(labels, features=frame, sample_weight=labels[::-1] + 1)

    reindexed_labels = pd.Series(Y_BINARY, np.arange(200)[::-1])
    with pytest.warns(UserWarning, match="by position"):
        reindexed_model = fit_booster(reindexed_labels, features=pd.DataFrame(X))
    default_index_model = fit_booster(pd.Series(Y_BINARY), features=frame)
    assert reindexed_model.get_dump() == default_index_model.get_dump() == expected
