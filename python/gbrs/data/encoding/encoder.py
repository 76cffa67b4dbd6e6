"""Application of a schema to a table, which produces the buffers that the core borrows."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gbrs import _core
from gbrs._messages import format_items, warn
from gbrs.data.arrays import Array, TableLike, as_array, as_floats
from gbrs.data.columns import Column, TemporalColumn, describe_kind, is_all_missing
from gbrs.data.core_matrix import CoreMatrix
from gbrs.data.encoding.categories import CategoryEncoding
from gbrs.data.encoding.fast_paths import (
    RowEncoding,
    build_code_mapper,
    build_row_encoding,
    encode_dict_row,
)
from gbrs.data.encoding.scaling import AffineTransform
from gbrs.data.encoding.schema import Schema
from gbrs.data.encoding.temporal import TemporalEncoding
from gbrs.data.tables.base import ArrayTable, RecordsTable, Table
from gbrs.data.tables.batched import BatchedTable
from gbrs.data.tables.dispatch import as_table
from gbrs.data.tables.sparse import SparseTable

type HandleUnknown = Literal["warn", "error", "ignore"]

_CORE_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))


class FeatureEncoder:
    """Encodes tables according to a schema.

    Parameters
    ----------
    schema : Schema
        The encoding of each feature.
    handle_unknown : {"warn", "error", "ignore"}
        The response to an unknown category. Unless it is an error, the value becomes missing.
    missing : float, optional
        A sentinel that overrides that of `schema`.
    core_params : Params, optional
        Enables the fast path for arrays with categorical features, and sets its thread count. Its
        lookup tables only pay off in an encoder that serves many calls.

    Attributes
    ----------
    skipped_columns : dict of str to None
        An ordered set of the columns that were all missing during fit, and whose non-numeric values
        this encoder has replaced with NaN.
    """

    def __init__(
        self,
        schema: Schema,
        handle_unknown: HandleUnknown,
        missing: float | None = None,
        core_params: _core.Params | None = None,
    ) -> None:
        self.schema = schema
        self.handle_unknown = handle_unknown
        self.missing = schema.missing if missing is None else missing
        self.skipped_columns: dict[str, None] = {}
        self._core_params = core_params
        self._warns_on_zeros = schema.absent_is_missing and schema.was_sparse and self.missing != 0
        self._has_array_fast_path = not (schema.has_explicit_names or self._warns_on_zeros)

    def is_passthrough(self, X: TableLike) -> bool:
        """Return whether the core can read `X` itself, with `missing` as its sentinel."""
        return not self.schema.encodings and self._is_fast_path_array(X)

    def transform(self, X: TableLike) -> CoreMatrix:
        """Encode `X`. Columns are matched by name if both `X` and the schema have names."""
        if type(X) is dict:
            if (row := encode_dict_row(self._row_encoding, X)) is not None:
                return CoreMatrix(row, math.nan)
        elif self._is_fast_path_array(X):
            if not self.schema.encodings:
                return CoreMatrix(X, self.missing)
            mapper = self._code_mapper
            if mapper is not None and (values := mapper.encode(X, self.missing)) is not None:
                return CoreMatrix(values, math.nan)

        matrix = self.encode_table(self.align_columns(as_table(X)))
        if (
            self._warns_on_zeros
            and isinstance(matrix.values, np.ndarray)
            and not matrix.values.all()
        ):
            warn(
                "X is dense and contains zeros, but the model was fitted on sparse data with "
                'sparse_absent="missing", where zeros were missing values. Pass a sparse matrix, '
                "or replace the zeros with NaN."
            )
        return matrix

    def transform_row(self, row: Any) -> CoreMatrix:
        """Encode one row: a list, a dict or pandas Series by name, or a table of one row."""
        if hasattr(row, "keys") and getattr(row, "ndim", 1) == 1:
            is_positional_series = self.schema.feature_names is None and hasattr(row, "ndim")
            row = list(row) if is_positional_series else dict(row.items())
        is_sequence = isinstance(row, (list, tuple, np.ndarray))
        if is_sequence and not any(isinstance(element, Mapping) for element in row):
            row = as_array(row, "row")
            if row.ndim == 1:
                row = row[None]
        matrix = self.transform(row)
        if matrix.row_count != 1:
            raise ValueError(f"row must be exactly one row, but it has {matrix.row_count} rows")
        return matrix

    def inverse_transform(self, matrix: CoreMatrix) -> Array:
        """Return the values that the core reads, as dense float64 in the user's units.

        Categories remain codes, and missing values are NaN.
        """
        floats = as_floats(matrix.to_dense(), np.float32)
        values = _replace_sentinel_with_nan(floats, matrix.missing).astype(float)
        for feature in self.schema.encodings:
            values[:, feature] = self.schema.get_transform(feature).decode(values[:, feature])
        return values

    def align_columns(self, table: Table) -> Table:
        """Return `table` with the schema's columns in the schema's order."""
        schema = self.schema
        if schema.feature_names is not None and table.names is not None:
            is_numeric_array = isinstance(table, SparseTable) or (
                isinstance(table, ArrayTable) and table.as_numeric_array() is not None
            )
            if is_numeric_array:
                ambiguous_features = [
                    feature
                    for feature, encoding in schema.categories.items()
                    if encoding.is_ambiguous_in_array
                ]
                self._reject_ambiguous_features(ambiguous_features, "X is an array")
            return table.select_columns(schema.feature_names)

        if schema.feature_names is None and isinstance(table, RecordsTable):
            raise ValueError(
                "the rows of X are dicts, but the model has no feature names. Use lists."
            )
        if table.shape[1] != schema.feature_count:
            raise ValueError(
                f"X has {table.shape[1]} features, but gbrs is expecting "
                f"{schema.feature_count} features as input"
            )
        if schema.feature_names is not None:
            ambiguous_features = [
                feature
                for feature, encoding in schema.categories.items()
                if not encoding.is_numeric
            ]
            self._reject_ambiguous_features(ambiguous_features, "X has no column names")
        if schema.has_explicit_names:
            warn(
                "X has no column names, but the model was fitted with column names. Matching "
                "columns by position."
            )
        return table

    def encode_table(self, table: Table) -> CoreMatrix:
        """Encode a table whose columns are aligned with the schema."""
        if isinstance(table, SparseTable):
            return self._encode_sparse(table)
        if isinstance(table, BatchedTable):
            return self._encode_batched(table)
        array = table.as_numeric_array()
        if array is None:
            return self.encode_columns(table, map(table.get_column, range(table.shape[1])))
        if not self.schema.encodings:
            values = array if _is_borrowable(array) else as_floats(array, np.float32)
            return CoreMatrix(values, self.missing)
        # An encoded value can equal the sentinel, so the core must treat only NaN as missing.
        values = _replace_sentinel_with_nan(as_floats(array, np.float32), self.missing)
        for feature in self.schema.encodings:
            name = table.describe_column(feature)
            values[:, feature] = self._encode_column(feature, array[:, feature], name)
        return CoreMatrix(values, math.nan)

    def encode_columns(self, table: Table, columns: Iterable[Column]) -> CoreMatrix:
        """Encode the aligned `columns` of `table`, consuming one at a time."""
        values = np.empty(table.shape, np.float32, order="F")
        for feature, column in enumerate(columns):
            name = table.describe_column(feature)
            values[:, feature] = self._encode_column(feature, column, name)
        return CoreMatrix(values, math.nan)

    def _is_fast_path_array(self, X: TableLike) -> bool:
        return (
            self._has_array_fast_path
            and _is_borrowable(X)
            and X.shape[1:] == (self.schema.feature_count,)
        )

    def _encode_batched(self, table: BatchedTable) -> CoreMatrix:
        values = np.empty(table.shape, np.float32, order="F")
        for batch in table.iter_batches():
            matrix = self.encode_table(batch.table)
            values[batch.rows] = _replace_sentinel_with_nan(
                as_floats(matrix.to_dense(), np.float32), matrix.missing
            )
        return CoreMatrix(values, math.nan)

    def _encode_sparse(self, table: SparseTable) -> CoreMatrix:
        values = as_floats(table.values, np.float32)
        if not self.schema.encodings:
            return CoreMatrix(table.to_buffers(values, self._fill_values), self.missing)
        values = _replace_sentinel_with_nan(values, self.missing)
        for feature, entries in table.iter_column_entries(sorted(self.schema.encodings)):
            name = table.describe_column(feature)
            values[entries] = self._encode_column(feature, table.values[entries], name)
        return CoreMatrix(table.to_buffers(values, self._fill_values), math.nan)

    def _encode_column(self, feature: int, column: Column, name: str) -> Array | float:
        """Return the float32 values of `column`, or a scalar NaN if all of them are missing."""
        encoding = self.schema.encodings.get(feature)
        if isinstance(column, TemporalColumn):
            if isinstance(encoding, TemporalEncoding) and column.kind == encoding.kind:
                return encoding.encode(column)
        elif isinstance(encoding, CategoryEncoding) and encoding.values:
            codes, unknown_values = encoding.encode(column, self.missing, name)
            if unknown_values:
                self._handle_unknown_categories(unknown_values, name)
            return codes
        elif isinstance(column, np.ndarray) and isinstance(encoding, AffineTransform):
            return encoding.encode(column, self.missing)
        elif isinstance(column, np.ndarray) and encoding is None:
            floats = as_floats(column, np.float32)
            if math.isnan(self.missing):
                return floats
            return _replace_sentinel_with_nan(floats, self.missing)

        # The type of the column does not match its encoding.
        if is_all_missing(column):
            return math.nan
        has_no_categories = isinstance(encoding, CategoryEncoding) and not encoding.values
        if feature in self.schema.all_missing_features or has_no_categories:
            self.skipped_columns[name] = None
            return math.nan
        fitted_kind = "numbers"
        if isinstance(encoding, (CategoryEncoding, TemporalEncoding)):
            fitted_kind = encoding.kind
        raise TypeError(
            f"{name} contained {fitted_kind} during fit, but now "
            f"contains {describe_kind(column)}. Convert it to the original type."
        )

    def _handle_unknown_categories(self, values: list[Any], name: str) -> None:
        if self.handle_unknown == "ignore":
            return
        message = f"{name} contains {format_items(values)}, which the model was not fitted on."
        if self.handle_unknown == "error":
            raise ValueError(
                f'{message} With unknown_category="missing", such values are treated as missing.'
            )
        warn(f"{message} Such values are treated as missing.")

    def _reject_ambiguous_features(self, features: list[int], reason: str) -> None:
        if features:
            names = format_items([self.schema.get_feature_name(feature) for feature in features])
            raise ValueError(
                f"{reason}, so it is ambiguous whether it contains values or codes for the "
                f"categorical feature(s) {names}. Pass a data frame or dicts."
            )

    @cached_property
    def _fill_values(self) -> Array:
        """For each feature, the encoded value of an entry that a sparse matrix does not store."""
        if self.schema.absent_is_missing or self.missing == 0:
            return np.full(self.schema.feature_count, np.nan, np.float32)
        fill_values = np.zeros(self.schema.feature_count, np.float32)
        for feature, encoding in self.schema.encodings.items():
            if isinstance(encoding, CategoryEncoding):
                fill_values[feature] = encoding.codes.get(0, np.nan)
            else:
                transform = self.schema.get_transform(feature)
                fill_values[feature] = transform.encode(np.zeros(1), math.nan)[0]
        return fill_values

    @cached_property
    def _code_mapper(self) -> _core.CategoryCodeMapper | None:
        if self._core_params is None:
            return None
        return build_code_mapper(self.schema, self.missing, self._core_params)

    @cached_property
    def _row_encoding(self) -> RowEncoding:
        if self._warns_on_zeros or not math.isnan(self.missing):
            return {}
        return build_row_encoding(self.schema)


def _is_borrowable(X: TableLike) -> bool:
    return type(X) is np.ndarray and X.dtype in _CORE_DTYPES and X.flags.aligned


def _replace_sentinel_with_nan(floats: Array, missing: float) -> Array:
    return np.where(floats == as_floats(np.array(missing), np.float32), np.float32(np.nan), floats)
