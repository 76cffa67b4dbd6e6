"""Schema inference for an in-memory training table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbrs.data.arrays import Array
from gbrs.data.columns import Column, is_all_missing
from gbrs.data.core_matrix import CoreMatrix
from gbrs.data.encoding.column_stats import ColumnStats
from gbrs.data.encoding.encoder import FeatureEncoder
from gbrs.data.encoding.scaling import fit_affine_transform
from gbrs.data.encoding.schema import Encoding, Schema
from gbrs.data.encoding.screening import (
    get_sample_stride,
    is_exact_in_float32,
    screen_dense_columns,
    screen_sparse_columns,
)
from gbrs.data.tables.base import Table
from gbrs.data.tables.sparse import SparseTable

_NUMERIC_FEATURE_TYPES = (None, "q", "float", "int", "i")


class InferenceOptions(NamedTuple):
    """The parameters that affect schema inference."""

    missing: float
    absent_is_missing: bool
    categorical_features: set[int]
    """The features that `feature_types` marks as categorical."""

    def create_column_stats(self, table: Table, feature: int) -> ColumnStats:
        """Return empty statistics for one column of `table`."""
        is_declared = feature in self.categorical_features
        return ColumnStats(table.describe_column(feature), self.missing, is_declared)


def parse_categorical_features(
    feature_types: Sequence[str] | str | None, feature_count: int
) -> set[int]:
    """Validate XGBoost's `feature_types`, and return the features that it marks with "c"."""
    if feature_types is None:
        return set()
    types = [feature_types] * feature_count if isinstance(feature_types, str) else feature_types
    if len(types) != feature_count:
        raise ValueError(
            f"feature_types has {len(types)} entries, but X has {feature_count} columns"
        )
    for feature_type in types:
        if feature_type not in (*_NUMERIC_FEATURE_TYPES, "c"):
            raise ValueError(
                f'feature_types contains {feature_type!r}. Use "q" for a numeric feature, and "c" '
                "for a categorical feature."
            )
    return {feature for feature, feature_type in enumerate(types) if feature_type == "c"}


def infer_schema_and_encode(
    table: Table, options: InferenceOptions, active_mask: Array | None
) -> tuple[Schema, CoreMatrix]:
    """Infer the schema of the active rows, and encode all rows.

    The two steps are combined so that each column of a data frame is converted only once.
    """
    # The encoder shares this dict, which gains each entry before the column is encoded.
    encodings: dict[int, Encoding] = {}
    schema = Schema(
        feature_count=table.shape[1],
        feature_names=table.names,
        encodings=encodings,
        missing=options.missing,
        absent_is_missing=options.absent_is_missing,
        was_sparse=isinstance(table, SparseTable),
    )
    encoder = FeatureEncoder(schema, "ignore")

    def add_encoding(feature: int, column: Column, row_mask: Array | None) -> None:
        encoding = _infer_encoding(options.create_column_stats(table, feature), column, row_mask)
        if encoding is not None:
            encodings[feature] = encoding

    def iter_inferred_columns() -> Iterator[Column]:
        for feature in range(table.shape[1]):
            column = table.get_column(feature)
            add_encoding(feature, column, active_mask)
            yield column

    if isinstance(table, SparseTable):
        for feature, values in _iter_sparse_candidates(table, options, active_mask):
            add_encoding(feature, values, None)
        return schema, encoder.encode_table(table)

    if (array := table.as_numeric_array()) is not None:
        # For a float32 array without categorical features, this loop reads no values.
        imprecise_features = screen_dense_columns(array, options.missing)
        for feature in sorted(options.categorical_features.union(imprecise_features)):
            add_encoding(feature, array[:, feature], active_mask)
        matrix = encoder.encode_table(table)
    else:
        matrix = encoder.encode_columns(table, iter_inferred_columns())
    all_missing_features = _find_all_missing_features(matrix.to_dense())
    return replace(schema, all_missing_features=all_missing_features), matrix


def _infer_encoding(
    stats: ColumnStats, column: Column, active_mask: Array | None
) -> Encoding | None:
    """Choose the encoding of a complete column, starting from empty `stats`."""
    if not isinstance(column, np.ndarray) or stats.is_declared_categorical:
        stats.update(column, active_mask, sample_rows=None)
        return stats.infer_encoding()
    if is_exact_in_float32(column):
        return None
    stats.update(column, active_mask, slice(None, None, get_sample_stride(len(column))))
    if not stats.may_lose_precision():
        return None
    active_values = column if active_mask is None else column[active_mask]
    return fit_affine_transform(active_values, stats.missing, stats.name)


def _iter_sparse_candidates(
    table: SparseTable, options: InferenceOptions, active_mask: Array | None
) -> Iterator[tuple[int, Array]]:
    """Yield each feature that may need an encoding, with its values in the active rows.

    A single zero represents all absent entries, unless they are missing values.
    """
    active_row_count = table.shape[0] if active_mask is None else active_mask.sum()
    imprecise_features = screen_sparse_columns(table, options.missing, options.absent_is_missing)
    features = sorted(options.categorical_features.union(imprecise_features))
    for feature, entries in table.iter_column_entries(features):
        if active_mask is not None:
            entries = entries[active_mask[table.find_entry_rows(entries)]]
        values = table.values[entries]
        if len(values) < active_row_count and not options.absent_is_missing:
            values = np.concatenate([values, np.zeros(1, values.dtype)])
        yield feature, values


def _find_all_missing_features(values: Array) -> frozenset[int]:
    candidates = np.flatnonzero(np.isnan(values[:1]).any(axis=0)).tolist()
    return frozenset(feature for feature in candidates if is_all_missing(values[:, feature]))
