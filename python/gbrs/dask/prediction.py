"""Prediction on a cluster, as lazy collections that are partitioned like the input."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array
import distributed
import numpy as np

from gbrs import _core
from gbrs.booster import Booster
from gbrs.dask.client import Client, resolve_client
from gbrs.dask.data import DaskDMatrix
from gbrs.dask.partitions import DaskCollection, split_into_partitions
from gbrs.data.arrays import Array
from gbrs.data.dmatrix import DMatrix, with_missing, wrap_without_copy
from gbrs.data.tables.batch_source import BatchFields

# A list of one function. The list makes `dask.delayed` treat the function as data.
type _BoxedFunction = list[Callable[[BatchFields], Array]]


def predict(
    client: Client | None,
    model: Any,
    data: DaskDMatrix | DaskCollection,
    *,
    missing: float | None = None,
    base_margin: DaskCollection | None = None,
    **options: Any,
) -> DaskCollection:
    """Apply `Booster.predict` to each partition.

    Parameters
    ----------
    client : distributed.Client or None
        A synchronous client. `None` selects the default client.
    model : Booster, result of `train`, or future of a Booster
        The model.
    data : DaskDMatrix, or Dask array or dataframe of shape (n_rows, n_features)
        The features.
    missing : float, optional
        A missing-value sentinel that overrides the model's.
    base_margin : Dask collection of shape (n_rows,) or (n_rows, n_outputs), optional
        Each row's initial margin. A `DaskDMatrix` takes this in its constructor instead.
    **options
        The other arguments of `Booster.predict`.

    Returns
    -------
    Dask collection
        For a dataframe, a series or dataframe with the same index, unless the result has more than
        two axes or `base_margin` is an array. Otherwise an array.
    """
    booster = _resolve_booster(client, model)
    return map_partitions(
        lambda partition: booster.predict(partition, **options), data, base_margin, missing
    )


def inplace_predict(
    client: Client | None,
    model: Any,
    data: DaskDMatrix | DaskCollection,
    *,
    missing: float | None = None,
    base_margin: DaskCollection | None = None,
    **options: Any,
) -> DaskCollection:
    """Apply `Booster.inplace_predict` to each partition.

    Parameters
    ----------
    client, model, data, missing, base_margin
        See `predict`.
    **options
        The other arguments of `Booster.inplace_predict`, such as `predict_type`.

    Returns
    -------
    Dask collection
        See `predict`.
    """
    booster = _resolve_booster(client, model)
    return map_partitions(
        lambda partition: booster.inplace_predict(partition, **options), data, base_margin, missing
    )


def map_partitions(
    function: Callable[[DMatrix], Array],
    data: DaskDMatrix | DaskCollection,
    base_margin: DaskCollection | None = None,
    missing: float | None = None,
) -> DaskCollection:
    """Lazily apply `function` to each partition of `data`, wrapped in a `DMatrix`."""
    row_counts: Sequence[Any]
    feature_names = None
    if isinstance(data, DaskDMatrix):
        if base_margin is not None:
            raise ValueError("data is a DaskDMatrix, so pass base_margin to its constructor")
        partitions = data.partitions
        row_counts = data.row_counts
        empty_partition = data.shard_spec.empty_partition["data"]
        feature_names = data.shard_spec.options["feature_names"]
        if missing is None:
            missing = data.shard_spec.options["missing"]
    else:
        partitions = split_into_partitions({"data": data, "base_margin": base_margin})
        if isinstance(data, dask.array.Array):
            row_counts = data.chunks[0]
            empty_partition = np.empty((0, *data.shape[1:]), data.dtype)
        else:
            row_counts = [math.nan] * len(partitions)
            empty_partition = _get_empty_frame(data)

    def predict_partition(fields: BatchFields) -> Array:
        partition = wrap_without_copy(fields["data"], base_margin=fields.get("base_margin"))
        if feature_names is not None:
            partition.feature_names = feature_names
        if missing is not None:
            partition = with_missing(partition, missing)
        # Dask already runs one partition on each of a worker's threads.
        _core.set_default_thread_limit(1)
        try:
            return function(partition)
        finally:
            _core.set_default_thread_limit(None)

    # This call raises input errors eagerly, and determines the dtype and shape of the result.
    empty_result = predict_partition({"data": empty_partition})
    # As a separate node of the graph, the model is sent once instead of with each task.
    boxed_function = dask.delayed([predict_partition], traverse=False)
    can_return_frame = empty_result.ndim <= 2 and not isinstance(base_margin, dask.array.Array)
    if can_return_frame and not isinstance(data, DaskDMatrix) and hasattr(data, "divisions"):
        # With `map_partitions`, Dask knows that the result is aligned with `data`.
        meta = _to_pandas(empty_result, empty_partition.index)
        return data.map_partitions(_predict_frame, base_margin, boxed_function, meta=meta)
    chunks = [
        dask.array.from_delayed(
            dask.delayed(_call_boxed_function)(boxed_function, fields),
            shape=(row_count, *empty_result.shape[1:]),
            dtype=empty_result.dtype,
        )
        for fields, row_count in zip(partitions, row_counts, strict=True)
    ]
    return dask.array.concatenate(chunks)


def _resolve_booster(client: Client | None, model: Any) -> Booster:
    # Lazy prediction does not use the client, but an invalid one is still an error.
    resolve_client(client)
    if isinstance(model, distributed.Future):
        model = model.result()
    if isinstance(model, dict):
        model = model["booster"]
    if not isinstance(model, Booster):
        raise TypeError(f"model has type {type(model).__name__}, but must be a gbrs Booster")
    return model


def _get_empty_frame(frame: DaskCollection) -> Any:
    # Importing `dask.dataframe` requires pandas, which array input does not need.
    from dask.dataframe.utils import make_meta

    return make_meta(frame)


def _call_boxed_function(boxed_function: _BoxedFunction, fields: BatchFields) -> Array:
    (function,) = boxed_function
    return function(fields)


def _predict_frame(frame: Any, base_margin: Any, boxed_function: _BoxedFunction) -> Any:
    values = _call_boxed_function(boxed_function, {"data": frame, "base_margin": base_margin})
    return _to_pandas(values, frame.index)


def _to_pandas(values: Array, index: Any) -> Any:
    import pandas

    if values.ndim == 1:
        return pandas.Series(values, index, name="prediction")
    return pandas.DataFrame(values, index)
