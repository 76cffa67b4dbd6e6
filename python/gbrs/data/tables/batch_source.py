"""Reading of batch sources: functions, XGBoost-style iterators and pyarrow datasets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from gbrs._messages import format_items
from gbrs.data.alignment import check_row_order
from gbrs.data.arrays import Array, as_array
from gbrs.data.tables.base import Table
from gbrs.data.tables.batched import BatchedTable
from gbrs.data.tables.checksums import compute_checksum, compute_sample_checksum
from gbrs.data.tables.dispatch import as_table, is_arrow_dataset
from gbrs.data.tables.sparse import SparseTable
from gbrs.data.transport import Transport

# Arguments of `DMatrix` by name.
type BatchFields = dict[str, Any]

ROW_FIELDS = (
    "label",
    "weight",
    "base_margin",
    "qid",
    "group",
    "label_lower_bound",
    "label_upper_bound",
)
_FEATURE_FIELDS = ("feature_names", "feature_types", "feature_weights")
SOURCE_CHANGED_MESSAGE = (
    "the source returned different rows on a later pass. gbrs reads the source several times, so "
    "each pass must return the same batches in the same order. Seed any shuffling or sampling."
)


class DataIter(ABC):
    """Base class for an XGBoost-style source of batches for `QuantileDMatrix`.

    gbrs reads the source several times. Each pass must produce the same batches in the same order.

    Parameters
    ----------
    *args, **kwargs
        Accepted for compatibility with XGBoost (such as `cache_prefix`), and ignored.

    Examples
    --------
    >>> class Batches(DataIter):
    ...     def __init__(self, batches):
    ...         self.batches = batches
    ...     def reset(self):
    ...         self.remaining = list(self.batches)
    ...     def next(self, input_data):
    ...         if not self.remaining:
    ...             return False
    ...         X, y = self.remaining.pop(0)
    ...         input_data(data=X, label=y)
    ...         return True
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:  # noqa: B027
        pass

    @abstractmethod
    def reset(self) -> None:
        """Rewind the iterator, so that the next call to `next` produces the first batch."""

    @abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """Pass the next batch to `input_data`.

        Parameters
        ----------
        input_data : callable
            Call it once, as `input_data(data=X, label=y, ...)`, with the per-row and per-feature
            arguments of `DMatrix`.

        Returns
        -------
        bool
            True if a batch was passed, or False if no batches remain.
        """


class _Batch(NamedTuple):
    table: Table
    fields: BatchFields


class _Fingerprint(NamedTuple):
    row_count: int
    checksums: list[int]


def is_batch_source(data: object) -> bool:
    """Return whether `data` is a source of batches, as opposed to an in-memory table."""
    is_function = callable(data) and not hasattr(data, "shape")
    return is_arrow_dataset(data) or _is_data_iter(data) or is_function


def scan_batch_source(
    source: Any,
    column_by_field: Mapping[str, str],
    transport: Transport | None = None,
    batch_indices: Sequence[int] = (),
) -> tuple[BatchedTable, BatchFields]:
    """Read `source` once, to validate its batches and to collect everything but the features.

    Parameters
    ----------
    source : callable, DataIter or pyarrow dataset
        The source of the local batches.
    column_by_field : mapping of str to str
        The columns of each batch that are per-row arguments of `DMatrix` instead of features.
    transport : Transport, optional
        The connection to the workers that hold the other batches.
    batch_indices : sequence of int, optional
        With `transport`, the index of each local batch among the batches of all workers.

    Returns
    -------
    table : BatchedTable
        The features, which are read from `source` again on each pass.
    fields : dict
        The other arguments of `DMatrix`. Per-row arguments are concatenated over the batches.
    """
    first: _Batch | None = None
    fingerprints: list[_Fingerprint] = []
    arrays_by_field: dict[str, list[Array]] = {}
    for index, (table, fields) in enumerate(_iter_batches(source, column_by_field)):
        if first is None:
            first = _Batch(table.take(np.arange(0)), fields)
        if _get_row_field_names(fields) != _get_row_field_names(first.fields):
            raise ValueError(
                f"batch {index} has X and {list(fields)}, but batch 0 has X and "
                f"{list(first.fields)}"
            )
        fingerprints.append(_compute_fingerprint(_align_columns(table, first.table, index), fields))
        for name in _get_row_field_names(fields):
            # The source may reuse its buffers for the next batch.
            arrays_by_field.setdefault(name, []).append(fields[name].copy())
    if first is None:
        raise ValueError("the source returned no batches")
    template = first.table

    def start_pass() -> Iterator[Table]:
        batches = _iter_batches(source, column_by_field)
        for index, (batch, expected) in enumerate(zip_longest(batches, fingerprints)):
            if batch is None:
                raise ValueError(SOURCE_CHANGED_MESSAGE)
            table = _align_columns(batch.table, template, index)
            if _compute_fingerprint(table, batch.fields) != expected:
                raise ValueError(SOURCE_CHANGED_MESSAGE)
            yield table

    indices = batch_indices or range(len(fingerprints))
    row_counts = {
        index: fingerprint.row_count
        for index, fingerprint in zip(indices, fingerprints, strict=True)
    }
    row_fields = {name: _concatenate(arrays, name) for name, arrays in arrays_by_field.items()}
    return BatchedTable(start_pass, template, row_counts, transport), first.fields | row_fields


def _is_data_iter(data: object) -> bool:
    return all(callable(getattr(type(data), method, None)) for method in ("next", "reset"))


def _get_row_field_names(fields: BatchFields) -> set[str]:
    return fields.keys() - _FEATURE_FIELDS


def _iter_batches(source: Any, column_by_field: Mapping[str, str]) -> Iterator[_Batch]:
    for index, raw_batch in enumerate(_iter_raw_batches(source)):
        try:
            yield _parse_batch(_as_fields(raw_batch), column_by_field)
        except (TypeError, ValueError) as error:
            error.args = (f"batch {index}: {error}",)
            raise


def _iter_raw_batches(source: Any) -> Iterator[Any]:
    if _is_data_iter(source):
        source.reset()
        received: list[BatchFields] = []
        while source.next(lambda data, **fields: received.append({"data": data} | fields)):
            if len(received) != 1:
                raise ValueError("DataIter.next must call input_data once, or return False")
            yield received.pop()
    elif callable(source):
        yield from source()
    elif hasattr(source, "scanner"):
        yield from source.to_batches(batch_readahead=1, fragment_readahead=1)
    else:
        # The source is a pyarrow scanner, whose readahead is already configured.
        yield from source.to_batches()


def _as_fields(raw_batch: Any) -> BatchFields:
    is_positional = (
        isinstance(raw_batch, (tuple, list))
        and 1 <= len(raw_batch) <= 3
        and (isinstance(raw_batch, tuple) or getattr(raw_batch[0], "ndim", 0) == 2)
    )
    if is_positional:
        raw_batch = dict(zip(("data", "label", "weight"), raw_batch, strict=False))
    elif not isinstance(raw_batch, Mapping):
        raw_batch = {"data": raw_batch}
    fields = {name: value for name, value in raw_batch.items() if value is not None}
    if "data" not in fields or fields.keys() - {"data", *ROW_FIELDS, *_FEATURE_FIELDS}:
        raise TypeError(
            f"the batch has the keys {format_items(list(fields))}, but must be X, (X, y), "
            "(X, y, weights), or a dict with 'data' and other arguments of DMatrix"
        )
    return fields


def _parse_batch(fields: BatchFields, column_by_field: Mapping[str, str]) -> _Batch:
    X = fields.pop("data")
    table = as_table(X)
    if isinstance(table, SparseTable):
        raise TypeError("X is sparse, but batches must be dense. Stack them into one matrix.")
    if column_by_field:
        names = table.names or ()
        for field, name in column_by_field.items():
            if name not in names:
                raise ValueError(f"{field} is {name!r}, but X has no such column")
        fields |= {field: X[name] for field, name in column_by_field.items()}
        feature_names = tuple(name for name in names if name not in column_by_field.values())
        table = table.select_columns(feature_names)
    check_row_order(X, **fields)
    has_queries = "qid" in fields or "group" in fields
    for name in _get_row_field_names(fields):
        fields[name] = as_array(fields[name], name)
        can_be_per_query = name == "group" or (name == "weight" and has_queries)
        if not can_be_per_query and fields[name].shape[:1] != table.shape[:1]:
            raise ValueError(
                f"{name} has shape {fields[name].shape}, but X has {table.shape[0]} rows"
            )
    return _Batch(table, fields)


def _align_columns(table: Table, template: Table, batch_index: int) -> Table:
    """Reorder the columns of `table` to match `template`, which has the columns of batch 0."""
    mismatched_names = sorted(set(table.names or ()) ^ set(template.names or ()))
    if table.shape[1] != template.shape[1] or mismatched_names:
        detail = ""
        if mismatched_names:
            detail = f", and {format_items(mismatched_names)} occur in only one of them"
        raise ValueError(
            f"batch {batch_index} has {table.shape[1]} columns and batch 0 has "
            f"{template.shape[1]}{detail}. All batches must have the same columns."
        )
    return table.select_columns(template.names) if template.names else table


def _compute_fingerprint(table: Table, fields: BatchFields) -> _Fingerprint:
    field_checksums = [compute_checksum(fields[name]) for name in ROW_FIELDS if name in fields]
    return _Fingerprint(table.shape[0], [compute_sample_checksum(table), *field_checksums])


def _concatenate(arrays: list[Array], name: str) -> Array:
    arrays = [array for array in arrays if len(array)] or arrays
    if len({array.dtype.kind in "biuf" for array in arrays if array.dtype.kind != "O"}) > 1:
        raise TypeError(f"{name} is numeric in some batches and non-numeric in others")
    if any(hasattr(array, "mask") for array in arrays):
        return np.ma.concatenate(arrays)
    return np.concatenate(arrays)
