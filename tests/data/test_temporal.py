"""Tests that dates, times and durations are encoded independently of their type and unit."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gbrs

START_TIME = pd.Timestamp("2024-03-01")
OFFSETS = np.random.default_rng(0).integers(0, 60, 300).astype(float)
y = OFFSETS % 20 < 10
OFFSETS[::9] = np.nan
X_NUMERIC = OFFSETS[:, None]


def fit_booster(X):
    return gbrs.Booster(n_estimators=5).fit(X, y)


def make_datetime_frame(unit):
    return pd.DataFrame({"when": START_TIME + pd.to_timedelta(OFFSETS, unit=unit)})


SECONDS = make_datetime_frame("s")
DAYS = make_datetime_frame("D")
NANOSECONDS = make_datetime_frame("ns")
DURATIONS = SECONDS - START_TIME


def make_zoned_frame(time_zone):
    return SECONDS.assign(when=SECONDS["when"].dt.tz_localize("UTC").dt.tz_convert(time_zone))


def to_records(frame, convert):
    return [{"when": None if pd.isna(value) else convert(value)} for value in frame["when"]]


# The tables of each list contain the same values.
EQUIVALENT_TABLES = {
    "seconds": [
        *(SECONDS.astype(f"M8[{unit}]") for unit in ("s", "ms", "us", "ns")),
        pl.from_pandas(SECONDS),
        pa.table(SECONDS),
        pa.table(SECONDS).to_pandas(types_mapper=pd.ArrowDtype),
        SECONDS.astype(object),
        to_records(SECONDS, pd.Timestamp.to_pydatetime),
        to_records(SECONDS, np.datetime64),
    ],
    "days": [
        DAYS,
        pl.from_pandas(DAYS).cast(pl.Date),
        pa.table(DAYS).cast(pa.schema({"when": pa.date32()})),
        pd.DataFrame({"when": DAYS["when"].dt.to_period("D")}),
        to_records(DAYS, pd.Timestamp.date),
    ],
    "nanoseconds": [NANOSECONDS, pl.from_pandas(NANOSECONDS), NANOSECONDS.to_dict("records")],
    "zoned": [
        make_zoned_frame("UTC"),
        make_zoned_frame("Asia/Tokyo"),
        pl.from_pandas(make_zoned_frame("America/Lima")),
        pa.table(make_zoned_frame("Asia/Tokyo")),
        make_zoned_frame("Asia/Tokyo").to_dict("records"),
        to_records(make_zoned_frame("Asia/Tokyo"), pd.Timestamp.to_pydatetime),
    ],
    "durations": [
        DURATIONS,
        DURATIONS.astype("m8[ms]"),
        pl.from_pandas(DURATIONS),
        to_records(DURATIONS, pd.Timedelta.to_pytimedelta),
    ],
    "times of day": [
        to_records(SECONDS, pd.Timestamp.time),
        pl.DataFrame(to_records(SECONDS, pd.Timestamp.time)),
    ],
}


@pytest.mark.parametrize("tables", EQUIVALENT_TABLES.values(), ids=EQUIVALENT_TABLES)
def test_temporal_column_matches_numeric_offsets(tables):
    expected = fit_booster(X_NUMERIC).predict(X_NUMERIC)
    model = fit_booster(tables[0])
    for table in tables:
        assert fit_booster(table).get_dump() == model.get_dump()
        np.testing.assert_array_equal(model.predict(table), expected)


def test_datetime64_array_matches_numeric_offsets():
    X = SECONDS.to_numpy()
    expected = fit_booster(X_NUMERIC).predict(X_NUMERIC)
    np.testing.assert_array_equal(fit_booster(X).predict(X), expected)


def test_predict_accepts_finer_resolution_and_out_of_range_times():
    dates = pd.DataFrame({"when": pd.date_range(START_TIME, periods=300)})
    labels = np.arange(300) >= 9
    model = gbrs.Booster(max_depth=1).fit(dates, labels, sample_weight=np.full(300, 99))
    for timestamp, expected in [
        ("2024-03-09T23:50", 0),
        ("2024-03-10T00:10", 1),
        ("0001-01-01", 0),
        ("9999-12-31", 1),
    ]:
        row = {"when": datetime.datetime.fromisoformat(timestamp)}
        assert model.predict(row).round() == expected
    path = model.explain_prediction({"when": START_TIME}).steps[0].path
    assert str(path[0]) == "when < 2024-03-10"


def test_predict_accepts_date_outside_nanosecond_range():
    model = fit_booster(NANOSECONDS)
    expected = model.predict({"when": START_TIME + pd.Timedelta(1, "s")})
    assert model.predict({"when": datetime.date(9999, 1, 1)}) == expected


@pytest.mark.parametrize(
    ("X_train", "X_test", "message"),
    [
        (
            SECONDS,
            make_zoned_frame("UTC"),
            "contained times during fit, but now contains zoned times",
        ),
        (
            make_zoned_frame("UTC"),
            SECONDS,
            "contained zoned times during fit, but now contains times",
        ),
        (
            SECONDS,
            pd.DataFrame({"when": OFFSETS}),
            "contained times during fit, but now contains numbers",
        ),
        (SECONDS, {"when": "2024-03-01"}, "contained times during fit, but now contains text"),
        (SECONDS, DURATIONS, "contained times during fit, but now contains durations"),
        (
            SECONDS,
            [{"when": START_TIME}, {"when": START_TIME.tz_localize("UTC")}],
            "contains times with and without a time zone",
        ),
    ],
)
def test_predict_rejects_changed_temporal_type(X_train, X_test, message):
    with pytest.raises(TypeError, match=f"'when' {message}"):
        fit_booster(X_train).predict(X_test)
