"""Generates the synthetic datasets and loads the real ones.

The `row_count` of a generator is the number of training rows. Each adds 20,000 test rows.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]
# A NumPy array, a pandas DataFrame or a SciPy sparse matrix.
type Table = Any
# Per-row arrays other than the labels, by `DMatrix` keyword: "qid" or "base_margin".
type MetaInfo = dict[str, Array]

_TEST_ROW_COUNT = 20_000


@dataclass(frozen=True)
class Dataset:
    """A training set and a test set."""

    X_train: Table
    y_train: Array
    X_test: Table
    y_test: Array
    train_info: MetaInfo = field(default_factory=dict)
    test_info: MetaInfo = field(default_factory=dict)

    @property
    def is_dataframe(self) -> bool:
        """Whether the features are in pandas DataFrames."""
        return hasattr(self.X_train, "columns")

    def transform_features(self, transform: Callable[[Table], Table]) -> Self:
        """Return a copy with `transform` applied to `X_train` and `X_test`."""
        return replace(self, X_train=transform(self.X_train), X_test=transform(self.X_test))

    def convert_strings_to_categories(self) -> Self:
        """Return a copy whose string columns are categorical, because peers reject strings.

        A category that occurs only in the test set becomes a missing value.
        """
        string_columns = self.X_train.select_dtypes(exclude=["number", "bool"])
        X_train = self.X_train.astype(dict.fromkeys(string_columns, "category"))
        masked_columns = {
            name: self.X_test[name].where(self.X_test[name].isin(X_train[name]))
            for name in X_train.select_dtypes("category")
        }
        X_test = self.X_test.assign(**masked_columns).astype(X_train.dtypes)
        return replace(self, X_train=X_train, X_test=X_test)


def make_dense(
    row_count: int, feature_count: int, missing_fraction: float = 0, dtype: DTypeLike = np.float32
) -> Dataset:
    """Generate continuous features and a noisy binary label."""
    rng = np.random.default_rng(0)
    X, scores = _make_features_and_scores(rng, row_count, feature_count)
    y = (scores + rng.logistic(size=len(X)) > 0).astype(np.float32)
    if missing_fraction:
        X[rng.random(X.shape) < missing_fraction] = np.nan
    return _split_rows(X, y, row_count).transform_features(lambda X: X.astype(dtype))


def make_fortran_ordered(row_count: int, feature_count: int) -> Dataset:
    """Generate `make_dense`'s data in column-major order."""
    return make_dense(row_count, feature_count).transform_features(np.asfortranarray)


def make_skewed(row_count: int, feature_count: int) -> Dataset:
    """Generate features that are mostly zero and have a long tail, and a binary label."""
    return make_dense(row_count, feature_count).transform_features(
        lambda X: np.asarray(np.expm1(3 * np.maximum(X - 0.5, 0)), np.float32)
    )


def make_rounded(row_count: int, feature_count: int) -> Dataset:
    """Generate `make_dense`'s data with the features rounded to integers."""
    return make_dense(row_count, feature_count).transform_features(np.round)


def make_sorted(row_count: int, feature_count: int) -> Dataset:
    """Generate `make_dense`'s data with the training rows sorted by the first feature."""
    dataset = make_dense(row_count, feature_count)
    order = dataset.X_train[:, 0].argsort()
    return replace(dataset, X_train=dataset.X_train[order], y_train=dataset.y_train[order])


def make_ranking(row_count: int, feature_count: int, query_size: int) -> Dataset:
    """Generate queries of `query_size` rows, with relevance from 0 to 4. High values are rare."""
    rng = np.random.default_rng(0)
    X, scores = _make_features_and_scores(rng, row_count, feature_count)
    relevance = np.digitize(scores + rng.logistic(size=len(X)), [0, 2, 4, 6]).astype(np.float32)
    return _split_rows(X, relevance, row_count, qid=np.arange(len(X)) // query_size)


def make_survival(row_count: int, feature_count: int, interval_labels: bool = False) -> Dataset:
    """Generate event times, about half of which are right-censored.

    The labels are those of "survival:aft" if `interval_labels`, and otherwise of "survival:cox".
    """
    rng = np.random.default_rng(0)
    X, scores = _make_features_and_scores(rng, row_count, feature_count)
    event_times = np.exp(-scores / 2) * rng.exponential(size=len(X))
    censoring_times = rng.exponential(size=len(X))
    y = _encode_survival_labels(
        np.minimum(event_times, censoring_times), event_times <= censoring_times, interval_labels
    )
    return _split_rows(X, y, row_count)


def make_sparse(row_count: int, feature_count: int, entries_per_row: int) -> Dataset:
    """Generate a bag-of-words CSR matrix and a binary label. Few columns are frequent."""
    import scipy.sparse

    rng = np.random.default_rng(0)
    total_row_count = row_count + _TEST_ROW_COUNT
    entry_count = total_row_count * entries_per_row
    column_indices = (feature_count * rng.random(entry_count) ** 3).astype(np.int32)
    word_counts = rng.geometric(0.5, entry_count).astype(np.float32)
    row_offsets = np.arange(total_row_count + 1) * entries_per_row
    X = scipy.sparse.csr_matrix(
        (word_counts, column_indices, row_offsets), shape=(total_row_count, feature_count)
    )
    X.sum_duplicates()
    coefficients = rng.normal(size=feature_count) * (np.arange(feature_count) < 300)
    scores = X @ coefficients
    y = (scores + rng.logistic(size=total_row_count) > np.median(scores)).astype(np.float32)
    return _split_rows(X, y, row_count)


def get_data_directory() -> Path | None:
    """Return the directory of the real datasets, or `None` if GBRS_DATA is not set."""
    directory = os.environ.get("GBRS_DATA")
    return Path(directory) if directory else None


def load_real(
    name: str,
    layout: Literal["array", "sparse", "dataframe"] = "array",
    interval_labels: bool = False,
) -> Dataset | None:
    """Load a real dataset, and hold out a fifth of its rows as the test set.

    Parameters
    ----------
    name : str
        The stem of a Parquet file in the GBRS_DATA directory.
    layout : {"array", "sparse", "dataframe"}, default="array"
        The type of the features. Only "dataframe" includes the non-numeric columns.
    interval_labels : bool, default=False
        For survival data, whether the labels are those of "survival:aft" or of "survival:cox".

    Returns
    -------
    Dataset or None
        `None` if GBRS_DATA is not set.
    """
    import pandas as pd
    import scipy.sparse

    data_directory = get_data_directory()
    if data_directory is None:
        return None
    frame = pd.read_parquet(data_directory / f"{name}.parquet").sample(frac=1, random_state=0)
    train_row_count = len(frame) * 4 // 5

    info: MetaInfo = {}
    if name == "ranking":
        frame = frame.sort_values("qid", kind="stable")
        info["qid"] = frame.pop("qid").to_numpy()
        # The test set starts at a query boundary.
        train_row_count = int(np.searchsorted(info["qid"], info["qid"][train_row_count]))
    if name == "car_claim_counts":
        info["base_margin"] = np.log(frame.pop("exposure").to_numpy(np.float32))

    if name == "flchain":
        times = frame.pop("time").to_numpy()
        event_mask = frame.pop("event").to_numpy(bool)
        y = _encode_survival_labels(times, event_mask, interval_labels)
    else:
        y = frame.pop("target").to_numpy(np.float32)

    X: Table = frame
    if layout != "dataframe":
        X = np.ascontiguousarray(frame.select_dtypes("number").to_numpy(np.float32))
    if layout == "sparse":
        X = scipy.sparse.csr_matrix(X)
    return _split_rows(X, y, train_row_count, **info)


def _make_features_and_scores(
    rng: np.random.Generator, row_count: int, feature_count: int
) -> tuple[Array, Array]:
    """Generate standard normal training and test rows, and a nonlinear score for each row."""
    X = rng.standard_normal((row_count + _TEST_ROW_COUNT, feature_count), dtype=np.float32)
    linear_term = X[:, :20] @ rng.normal(0, 20**-0.5, 20)
    interaction_term = (X[:, 0] + 0.5) * (X[:, 1] + 0.5)
    return X, linear_term + interaction_term + np.sin(2 * X[:, 2]) + abs(X[:, 3]) - 1


def _encode_survival_labels(times: Array, event_mask: Array, interval_labels: bool) -> Array:
    """Return a lower and an upper bound for each row, or Cox labels (negative if censored)."""
    if interval_labels:
        return np.column_stack([times, np.where(event_mask, times, np.inf)]).astype(np.float32)
    return np.where(event_mask, times, -times).astype(np.float32)


def _split_rows(X: Table, y: Array, train_row_count: int, **info: Array) -> Dataset:
    """Use the first `train_row_count` rows as the training set, and the rest as the test set."""
    return Dataset(
        X_train=X[:train_row_count],
        y_train=y[:train_row_count],
        X_test=X[train_row_count:],
        y_test=y[train_row_count:],
        train_info={name: values[:train_row_count] for name, values in info.items()},
        test_info={name: values[train_row_count:] for name, values in info.items()},
    )
