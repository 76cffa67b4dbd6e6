"""Ranking queries and holdout groups, represented as one uint32 id per row."""

import numpy as np

from gbrs.data.arrays import Array, ArrayLike, as_array, as_flat_float64, as_vector
from gbrs.data.factorize import factorize


def factorize_groups(ids: ArrayLike, name: str) -> Array:
    """Return each row's index into the sorted distinct `ids`, which are numbers or strings."""
    codes = factorize(as_vector(as_array(ids, name), name), name).codes
    if np.isnan(codes).any():
        raise ValueError(f"{name} has a missing value in row {np.isnan(codes).argmax()}")
    return codes.astype(np.uint32)


def check_queries_within_groups(query_ids: Array, group_ids: Array) -> None:
    """Raise `ValueError` if the rows of a query belong to different groups."""
    group_by_query = np.zeros(int(query_ids.max(initial=0)) + 1, group_ids.dtype)
    group_by_query[query_ids] = group_ids
    mismatched_rows = np.flatnonzero(group_by_query[query_ids] != group_ids)
    if mismatched_rows.size:
        raise ValueError(
            "all rows of a query must have the same value in groups, but row "
            f"{mismatched_rows[0]} differs from another row with the same qid"
        )


def expand_query_sizes(group: ArrayLike, row_count: int) -> Array:
    """Return each row's query id, given the sizes of consecutive queries in `group`."""
    sizes = as_flat_float64(group, "group")
    invalid_indices = np.flatnonzero(~(sizes >= 1) | (sizes != sizes.round()))
    if invalid_indices.size:
        index = invalid_indices[0]
        raise ValueError(
            f"group[{index}] is {sizes[index]:g}, but a query size must be an integer >= 1. To "
            "pass a query id for each row, use qid."
        )
    if sizes.sum() != row_count:
        raise ValueError(
            f"the sizes in group sum to {sizes.sum():.0f}, but X has {row_count} rows. To pass a "
            "query id for each row, use qid."
        )
    return np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes.astype(np.intp))


def get_query_boundaries(query_ids: Array) -> Array:
    """Return the first row of each query, followed by the row count (XGBoost's `group_ptr`)."""
    starts = np.flatnonzero(np.diff(query_ids, prepend=-1))
    if len(starts) != len(np.unique(query_ids)):
        raise ValueError(
            "the rows of a query are not adjacent, so the queries cannot be represented as group "
            "sizes. Sort the rows by qid."
        )
    return np.append(starts, len(query_ids)).astype(np.uint32)


def expand_query_weights(query_weights: Array, query_ids: Array) -> Array:
    """Return one weight per row, given one weight per query."""
    if (query_ids[1:] < query_ids[:-1]).any():
        raise ValueError(
            "sample_weight has one value per query, but qid is not sorted, so the order of the "
            "queries is ambiguous. Sort the rows by qid, or repeat each query's weight for its "
            "rows."
        )
    return np.repeat(query_weights, np.diff(get_query_boundaries(query_ids)))


def split_rows_by_query(query_ids: Array) -> list[Array]:
    """Return the row indices of each query, ordered by query id."""
    order = np.argsort(query_ids, kind="stable")
    return np.split(order, get_query_boundaries(query_ids[order])[1:-1])
