"""Seeded synthetic datasets, and loaders for the real datasets in the GBRS_DATA directory."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def make_numeric_data(row_count=300, feature_count=5, class_count=2, seed=0, missing_fraction=0.0):
    """Return float32 features and noisy labels. `class_count=0` gives regression labels."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, feature_count), dtype=np.float32)
    score = X[:, 0] + X[:, 0] * X[:, 1] + np.sin(2 * X[:, -1]) + rng.normal(0, 0.7, row_count)
    X[rng.random(X.shape) < missing_fraction] = np.nan
    if class_count == 0:
        return X, score.astype(np.float32)
    return X, _discretize_score(score, class_count)


def make_mixed_data(row_count=400, seed=0, class_count=2):
    """Return a pandas frame of strings, numbers, booleans and missing values, and its labels.

    The labels depend on every column. `class_count=0` gives regression labels.
    """
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "color": rng.choice(["red", "green", "blue"], row_count),
            "size": rng.normal(size=row_count),
            "city": rng.choice([*"abcdefghij", "Åre", "東京", "", None], row_count),
            "count": rng.integers(0, 9, row_count),
            "member": rng.random(row_count) < 0.5,
        }
    )
    score = (
        2 * frame["city"].isin([*"adg", "東京"])
        - (frame["color"] == "green")
        + frame["size"]
        + frame["member"] * frame["count"] / 4
        + rng.normal(0, 0.7, row_count)
    ).to_numpy()
    if class_count == 0:
        return frame, score
    return frame, _discretize_score(score, class_count)


def as_categorical(frame):
    """Convert the string columns of `frame` to the `category` dtype, which XGBoost requires."""
    string_columns = frame.select_dtypes(exclude=["number", "bool"])
    return frame.astype(dict.fromkeys(string_columns, "category"))


def get_data_path(name):
    """Return the path of `name` in the GBRS_DATA directory. Skips the test if that is unset."""
    data_directory = os.environ.get("GBRS_DATA")
    if not data_directory:
        pytest.skip(f"set GBRS_DATA to a directory that contains {name}")
    return Path(data_directory, name)


def load_frame(name):
    """Return the shuffled real dataset `name` as a frame of all its features, and its labels."""
    frame = _read_shuffled_frame(name)
    y = frame.pop("target").to_numpy()
    return frame, y


def load_numeric_data(name):
    """Return the numeric features of the shuffled real dataset `name` as float32, and labels."""
    frame, y = load_frame(name)
    return frame.select_dtypes("number").to_numpy(np.float32), y


def load_survival_data():
    """Return the numeric features of flchain, its Cox labels and its AFT label bounds.

    For a censored row, the Cox label is the negated time and the upper bound is infinite.
    """
    frame = _read_shuffled_frame("flchain")
    times = frame.pop("time").to_numpy(float)
    has_event = frame.pop("event").to_numpy(bool)
    X = frame.select_dtypes("number").to_numpy(np.float32)
    cox_labels = np.where(has_event, times, -times)
    aft_bounds = np.column_stack([times, np.where(has_event, times, np.inf)])
    return X, cox_labels, aft_bounds


def _discretize_score(score, class_count):
    """Bin `score` at its quantiles into `class_count` balanced classes."""
    return np.digitize(score, np.quantile(score, np.arange(1, class_count) / class_count))


def _read_shuffled_frame(name):
    return pd.read_parquet(get_data_path(f"{name}.parquet")).sample(frac=1, random_state=0)
