"""Schema inference for a batched table, with the same result as for the table in memory."""

from typing import Any

import numpy as np

from gbrs.data.arrays import Array
from gbrs.data.columns import is_all_missing
from gbrs.data.encoding.column_stats import ColumnStats
from gbrs.data.encoding.inference import InferenceOptions
from gbrs.data.encoding.scaling import fit_affine_transform, get_missing_mask
from gbrs.data.encoding.schema import Schema
from gbrs.data.encoding.screening import get_sample_stride, is_exact_in_float32
from gbrs.data.tables.batched import BatchedTable
from gbrs.data.transport import all_gather


def infer_batched_schema(
    table: BatchedTable, options: InferenceOptions, active_mask: Array | None
) -> Schema:
    """Infer the schema of the active rows of all workers.

    This takes one pass, and a second pass if a column may lose precision in float32.
    """
    local_stats = _collect_column_stats(table, options, active_mask)
    column_stats, *other_workers = all_gather(table.transport, local_stats)
    for worker_stats in other_workers:
        for stats, other in zip(column_stats, worker_stats, strict=True):
            stats.merge(other)

    encodings = [stats.infer_encoding() for stats in column_stats]
    imprecise_features = [
        feature
        for feature, stats in enumerate(column_stats)
        if encodings[feature] is None and stats.may_lose_precision()
    ]
    if imprecise_features:
        distinct = _gather_distinct_values(table, imprecise_features, options.missing, active_mask)
        for feature, values in distinct.items():
            name = table.describe_column(feature)
            encodings[feature] = fit_affine_transform(values, options.missing, name)
    return Schema(
        feature_count=table.shape[1],
        feature_names=table.names,
        encodings={
            feature: encoding for feature, encoding in enumerate(encodings) if encoding is not None
        },
        missing=options.missing,
        all_missing_features=frozenset(
            feature for feature, stats in enumerate(column_stats) if not stats.kinds
        ),
        absent_is_missing=options.absent_is_missing,
    )


def _collect_column_stats(
    table: BatchedTable, options: InferenceOptions, active_mask: Array | None
) -> list[ColumnStats]:
    column_stats = [
        options.create_column_stats(table, feature) for feature in range(table.shape[1])
    ]
    stride = get_sample_stride(table.get_shard().total_row_count)
    for batch in table.iter_batches():
        batch_mask = None if active_mask is None else active_mask[batch.rows]
        array = batch.table.as_numeric_array()
        is_exact = array is not None and is_exact_in_float32(array)
        # The sample contains the same global rows for any division into batches.
        sample_rows = None if is_exact else slice(-batch.global_row % stride, None, stride)
        for feature, stats in enumerate(column_stats):
            # A float32 array adds nothing to a column that is already known to be numeric.
            if is_exact and not stats.is_declared_categorical and "numbers" in stats.kinds:
                continue
            column = batch.table.get_column(feature) if array is None else array[:, feature]
            stats.update(column, batch_mask, sample_rows)
    return column_stats


def _gather_distinct_values(
    table: BatchedTable, features: list[int], missing: float, active_mask: Array | None
) -> dict[int, Array]:
    """Return each feature's active values on all workers, deduplicated within each batch."""
    local_values: dict[int, list[Array]] = {feature: [] for feature in features}
    for batch in table.iter_batches():
        for feature in features:
            # Any batch of these features that is not numeric is all missing.
            column: Any = batch.table.get_column(feature)
            if is_all_missing(column):
                continue
            row_mask = ~get_missing_mask(column, missing)
            if active_mask is not None:
                row_mask &= active_mask[batch.rows]
            local_values[feature].append(np.unique(np.asarray(column)[row_mask]))
    workers = all_gather(table.transport, local_values)
    return {
        feature: np.concatenate([values for worker in workers for values in worker[feature]])
        for feature in features
    }
