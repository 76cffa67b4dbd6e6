"""Assertions and data shared by the serialization tests."""

import numpy as np
import pandas as pd


def assert_bitwise_equal(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.tobytes() == expected.tobytes()


def make_schema_frame(row_count):
    """Return a frame with one column of each kind that a schema stores.

    It uses no random number generator, so its values are stable across NumPy versions.
    """
    rows = np.arange(row_count)
    start_time = pd.Timestamp("2024-01-31", tz="UTC")
    return pd.DataFrame(
        {
            "number": np.where(rows % 11 == 0, np.nan, rows * 37 % 101 / 8),
            "text": np.array(["red", "grün", "青", 'a"\\', None], object)[rows % 5],
            "level": pd.Categorical(np.array([30, -2, 7])[rows * 7 % 3]),
            "id": 10**15 + rows * 13 % 47,
            "when": start_time + pd.to_timedelta(rows * 17 % 29, "h"),
            "blank": np.nan,
        }
    )
