"""The table interface, and its adapters for NumPy arrays and lists of dicts."""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Self, override

import numpy as np

from gbrs import _core
from gbrs._messages import format_items
from gbrs.data.arrays import Array, as_numbers
from gbrs.data.columns import Column, as_column
from gbrs.data.transport import Transport


class Table(ABC):
    """Unencoded features. No method modifies a table, so tables can share their storage.

    Attributes
    ----------
    shape : tuple of int
        The number of local rows and the number of columns.
    names : tuple of str or None
        The distinct column names, if the input has names.
    transport : Transport or None
        The connection to the other workers, if the table is distributed.
    """

    transport: Transport | None = None

    def __init__(self, shape: tuple[int, int], names: Iterable[object] | None = None) -> None:
        self.shape = shape
        keys = None if names is None else list(names)
        self.names = _as_distinct_names(keys)
        # A model can name a column by the `str` of its tuple: a file of format 1 does, and so does
        # XGBoost if the columns are not a `MultiIndex`.
        self._name_by_alias = {
            str(key): _format_name(key) for key in keys or () if isinstance(key, tuple)
        }

    @abstractmethod
    def get_column(self, index: int) -> Column:
        """Return all rows of one column."""

    @abstractmethod
    def take(self, rows: Array | None) -> Self:
        """Return a copy of the given rows, or of all rows if `rows` is `None`."""

    def take_columns(self, indices: list[int]) -> Self:
        """Return a table of the given columns. Subclasses extend this to select their storage."""
        selected = copy.copy(self)
        selected.shape = (self.shape[0], len(indices))
        if self.names is not None:
            selected.names = tuple(self.names[index] for index in indices)
        return selected

    def as_numeric_array(self) -> Array | None:
        """Return the table as one numeric array, or `None` if it is not stored as one."""
        return None

    def get_shard(self) -> _core.Shard:
        """Return the location of the local rows in the table of all workers."""
        return _core.Shard({0: self.shape[0]})

    def all_gather_rows(self, values: Array) -> Array:
        """Concatenate every worker's per-row `values` in global row order."""
        return values

    def describe_column(self, index: int) -> str:
        """Return the phrase that messages use for a column."""
        name = self.names[index] if self.names else f"f{index}"
        return f"column {name!r}"

    def with_names(self, names: Sequence[str] | None) -> Self:
        """Return a table with the same storage and the given column names."""
        renamed = copy.copy(self)
        renamed.names = validate_feature_names(names, self.shape[1])
        return renamed

    def select_columns(self, names: tuple[str, ...]) -> Self:
        """Return a table of the named columns, in the order of `names`."""
        if names == self.names:
            return self
        index_by_name = {name: index for index, name in enumerate(self.names or ())}
        names = tuple(
            name if name in index_by_name else self._name_by_alias.get(name, name) for name in names
        )
        if missing_names := [name for name in names if name not in index_by_name]:
            unused_names = index_by_name.keys() - set(names)
            similar_names = [
                match
                for name in missing_names[:5]
                for match in get_close_matches(name, unused_names, 1)
            ]
            hint = f" Similar names in X: {format_items(similar_names)}." if similar_names else ""
            raise ValueError(
                f"X is missing the column(s) {format_items(missing_names)} seen during fit.{hint}"
            )
        return self.take_columns([index_by_name[name] for name in names])


class ArrayTable(Table):
    """A 2-D array. In an object array, each column can have a different type of value."""

    def __init__(self, array: Array) -> None:
        if array.ndim == 1:
            raise ValueError(
                f"X is 1-D, with {len(array)} values, but must be 2-D. Reshape your data with "
                "np.reshape(X, (-1, 1)) if it is one feature, or np.reshape(X, (1, -1)) if it is "
                "one row."
            )
        if array.ndim != 2:
            raise ValueError(f"X has shape {array.shape}, but must be 2-D: (rows, features)")
        super().__init__((array.shape[0], array.shape[1]))
        self.array = array if array.dtype.kind in "OUTMm" else as_numbers(array, "X")

    @override
    def get_column(self, index: int) -> Column:
        return as_column(self.array[:, index], self.describe_column(index))

    @override
    def take(self, rows: Array | None) -> Self:
        array = self.array.copy("K") if rows is None else self.array[rows]
        return type(self)(array).with_names(self.names)

    @override
    def take_columns(self, indices: list[int]) -> Self:
        selected = super().take_columns(indices)
        selected.array = self.array[:, indices]
        return selected

    @override
    def as_numeric_array(self) -> Array | None:
        return self.array if self.array.dtype.kind in "biuf" else None


class RecordsTable(Table):
    """A sequence of rows, each a mapping from column name to value."""

    def __init__(self, records: Sequence[Any]) -> None:
        for row, record in enumerate(records):
            if not isinstance(record, Mapping):
                raise TypeError(
                    f"row {row} of X has type {type(record).__name__}, but row 0 is a dict"
                )
        self.records = records
        self.keys = list(dict.fromkeys(key for record in records for key in record))
        super().__init__((len(records), len(self.keys)), self.keys)

    @override
    def get_column(self, index: int) -> Column:
        key = self.keys[index]
        values = np.empty(len(self.records), object)
        for row, record in enumerate(self.records):
            if key not in record:
                raise ValueError(
                    f"row {row} of X has no key {key!r}. Use None for a missing value."
                )
            values[row] = record[key]
        return as_column(values, self.describe_column(index))

    @override
    def take(self, rows: Array | None) -> Self:
        row_indices = range(self.shape[0]) if rows is None else rows
        subset = copy.copy(self)
        subset.records = [dict(self.records[row]) for row in row_indices]
        subset.shape = (len(subset.records), self.shape[1])
        return subset

    @override
    def take_columns(self, indices: list[int]) -> Self:
        selected = super().take_columns(indices)
        selected.keys = [self.keys[index] for index in indices]
        return selected


def validate_feature_names(
    names: Sequence[str] | None, column_count: int
) -> tuple[str, ...] | None:
    """Return `names` as a tuple of `column_count` distinct strings, or raise `ValueError`."""
    if names is not None and (isinstance(names, str) or len(names) != column_count):
        raise ValueError(f"feature_names must list a name for each of {column_count} columns")
    return _as_distinct_names(names)


def _format_name(key: object) -> str:
    """Convert a column's key to a string. As in XGBoost, spaces join a `MultiIndex`'s levels."""
    return " ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _as_distinct_names(names: Iterable[object] | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    strings = tuple(map(_format_name, names))
    if len(set(strings)) < len(strings):
        duplicates = [name for name, count in Counter(strings).items() if count > 1]
        raise ValueError(
            f"X has more than one column named {format_items(duplicates)}. Rename them."
        )
    return strings
