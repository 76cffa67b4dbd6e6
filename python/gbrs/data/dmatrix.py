"""`DMatrix` and `QuantileDMatrix`, the XGBoost-compatible facades of a `Dataset`."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from gbrs._messages import format_items
from gbrs.data.alignment import check_row_order
from gbrs.data.arrays import Array, ArrayLike, TableLike, as_floats, count_columns
from gbrs.data.dataset import Dataset
from gbrs.data.encoding.scaling import loses_float32_precision
from gbrs.data.queries import get_query_boundaries
from gbrs.data.tables.base import ArrayTable
from gbrs.data.tables.batch_source import ROW_FIELDS, is_batch_source, scan_batch_source
from gbrs.params import UserParams

_BOUND_FIELDS = ("label_lower_bound", "label_upper_bound")
_FLOAT_FIELDS = ("label", "weight", "base_margin", *_BOUND_FIELDS)
# `get_label` returns float64 if the standard deviation is below this many rounding errors.
_MIN_LABEL_STEPS = 4096


class DMatrix:
    """Data for `train`, `cv` and `Booster.predict`.

    A `DMatrix` stores a copy of its input, and bins it only once for any number of fits.

    Parameters
    ----------
    data : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        The features, in any form that `Booster.fit` accepts.
    label : array-like of shape (n_rows,) or (n_rows, n_targets), optional
        The labels.
    weight : array-like of shape (n_rows,) or (n_queries,), optional
        The sample weights. One weight per query requires `qid` or `group`.
    base_margin : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
        Each row's initial margin, which replaces the base score.
    qid : array-like of shape (n_rows,), optional
        For ranking, each row's query id.
    group : array-like of shape (n_queries,), optional
        For ranking, the sizes of consecutive queries. An alternative to `qid`.
    label_lower_bound, label_upper_bound : array-like of shape (n_rows,), optional
        For `survival:aft`, the bounds on each row's survival time.
    missing : float, optional
        A value that denotes a missing value, in addition to NaN. The default is the model's.
    feature_names : sequence of str, optional
        A name for each column.
    feature_types : sequence of str or str, optional
        "c" for each numeric column that contains categories, and "q" for each other column.
    feature_weights : array-like of shape (n_features,) or dict, optional
        Overrides the parameter of that name.
    nthread : int, optional
        Accepted for compatibility with XGBoost, and ignored.
    silent : bool, default=False
        Accepted for compatibility with XGBoost, and ignored.
    enable_categorical : bool, default=True
        Accepted for compatibility with XGBoost, and ignored.
    **unsupported
        XGBoost's other arguments, which must be `None`.

    Examples
    --------
    >>> DMatrix([[1, 2], [3, 4], [5, 6]], label=[0, 1, 1])
    <DMatrix: 3 rows, 2 columns>
    """

    def __init__(
        self,
        data: TableLike,
        label: ArrayLike | None = None,
        *,
        weight: ArrayLike | None = None,
        base_margin: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        group: ArrayLike | None = None,
        label_lower_bound: ArrayLike | None = None,
        label_upper_bound: ArrayLike | None = None,
        missing: float | None = None,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | str | None = None,
        feature_weights: ArrayLike | None = None,
        nthread: int | None = None,
        silent: bool = False,
        enable_categorical: bool = True,
        **unsupported: Any,
    ) -> None:
        if names := [name for name, value in unsupported.items() if value is not None]:
            raise TypeError(f"gbrs.DMatrix does not support the argument(s) {format_items(names)}")
        # `wrap_without_copy` passes a `Dataset`.
        self._dataset = data if isinstance(data, Dataset) else Dataset(data, copy_features=True)
        self.set_info(
            label=label,
            weight=weight,
            base_margin=base_margin,
            qid=qid,
            group=group,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
            feature_names=feature_names,
            feature_types=feature_types,
            feature_weights=feature_weights,
        )
        if missing is not None:
            self._dataset.set_missing(missing)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.num_row():,} rows, {self.num_col():,} columns>"

    def __copy__(self) -> Self:
        """Return an instance that shares the arrays and bins, but can be changed independently."""
        clone = type(self).__new__(type(self))
        clone.__dict__.update(self.__dict__, _dataset=copy.copy(self._dataset))
        return clone

    @property
    def internal_dataset(self) -> Dataset:
        """The internal representation. It is not part of the public API."""
        return self._dataset

    def num_row(self) -> int:
        """Return the number of rows."""
        return self._dataset.row_count

    def num_col(self) -> int:
        """Return the number of features."""
        return self._dataset.feature_count

    @property
    def feature_names(self) -> list[str] | None:
        """The column names, or `None` if there are none. Assigning renames the columns."""
        return self._dataset.feature_names

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._dataset.set_feature_names(names)

    @property
    def feature_types(self) -> list[str] | None:
        """The feature types that were passed or assigned, or `None`. They are not inferred."""
        return copy.copy(self._dataset.feature_types)

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | str | None) -> None:
        self._dataset.set_feature_types(types)

    def set_info(
        self,
        *,
        label: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        base_margin: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        group: ArrayLike | None = None,
        label_lower_bound: ArrayLike | None = None,
        label_upper_bound: ArrayLike | None = None,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | str | None = None,
        feature_weights: ArrayLike | None = None,
    ) -> None:
        """Replace each field whose argument is not `None`.

        Parameters
        ----------
        label, weight, base_margin, qid, group : array-like, optional
            See `DMatrix` for the meaning and shape of each argument.
        label_lower_bound, label_upper_bound, feature_weights : array-like, optional
            See `DMatrix` for the meaning and shape of each argument.
        feature_names, feature_types : sequence of str, optional
            See `DMatrix` for the meaning and shape of each argument.
        """
        dataset = self._dataset
        check_row_order(
            dataset.pandas_index,
            y=label,
            sample_weight=weight,
            base_margin=base_margin,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
        )
        # The queries come first, because the weights can be per query.
        if qid is not None or group is not None:
            dataset.info = dataset.info.with_queries(qid, group)
        if label_lower_bound is not None or label_upper_bound is not None:
            dataset.info = dataset.info.with_bounds(label_lower_bound, label_upper_bound)
        if label is not None:
            dataset.info = dataset.info.with_labels(label)
        if weight is not None:
            dataset.info = dataset.info.with_weights(weight)
        if base_margin is not None:
            dataset.info = dataset.info.with_base_margins(base_margin)
        if feature_names is not None:
            dataset.set_feature_names(feature_names)
        if feature_types is not None:
            dataset.set_feature_types(feature_types)
        if feature_weights is not None:
            dataset.set_feature_weights(feature_weights)

    def get_label(self) -> Array:
        """Return a copy of the labels.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            float32 as in XGBoost, except that strings keep their dtype and labels that would lose
            precision are float64. Empty if there are no labels.
        """
        labels = self._dataset.info.labels
        if labels is None:
            return _to_flat_float32(None)
        if count_columns(labels) <= 1:
            labels = labels.ravel()
        if labels.dtype.kind not in "biuf":
            return labels.copy()
        exact = as_floats(labels, np.float64)
        if labels.dtype != np.float32 and loses_float32_precision(exact, _MIN_LABEL_STEPS):
            return np.array(exact)
        return np.array(as_floats(labels, np.float32))

    def set_label(self, label: ArrayLike) -> None:
        """Replace the labels. The bins are kept.

        Parameters
        ----------
        label : array-like of shape (n_rows,) or (n_rows, n_targets)
            The new labels.
        """
        self.set_info(label=label)

    def get_weight(self) -> Array:
        """Return a copy of the weights.

        If a custom objective never calls this method, gbrs applies the weights to its output.

        Returns
        -------
        float32 ndarray of shape (n_rows,) or (n_queries,)
            Per row or per query, as they were set. Empty if there are no weights.
        """
        self._dataset.weight_read_count += 1
        return _to_flat_float32(self._dataset.info.get_input_weights())

    def set_weight(self, weight: ArrayLike | None) -> None:
        """Replace the weights.

        Parameters
        ----------
        weight : array-like of shape (n_rows,) or (n_queries,), or None
            `None` or an empty list removes the weights.
        """
        if weight is None or len(weight) == 0:
            self._dataset.info = replace(self._dataset.info, weights=None)
        else:
            self.set_info(weight=weight)

    def get_base_margin(self) -> Array:
        """Return a copy of the base margins.

        Returns
        -------
        float32 ndarray of shape (n_rows,) or (n_rows, n_outputs)
            Empty if there are no base margins.
        """
        margins = self._dataset.info.base_margins
        return _to_flat_float32(None) if margins is None else margins.astype(np.float32)

    def set_base_margin(self, margin: ArrayLike | None) -> None:
        """Replace the base margins.

        Parameters
        ----------
        margin : array-like of shape (n_rows,) or (n_rows, n_outputs), or None
            `None` or an empty list removes the base margins.
        """
        if margin is None or len(margin) == 0:
            self._dataset.info = replace(self._dataset.info, base_margins=None)
        else:
            self.set_info(base_margin=margin)

    def get_group(self) -> Array:
        """Return the query sizes.

        Returns
        -------
        uint32 ndarray of shape (n_queries,)
            Empty if there are no queries.
        """
        return np.diff(self.get_uint_info("group_ptr"))

    def set_group(self, group: ArrayLike) -> None:
        """Replace the queries.

        Parameters
        ----------
        group : array-like of shape (n_queries,)
            The sizes of consecutive queries, which must sum to the number of rows.
        """
        self.set_info(group=group)

    def get_float_info(self, field: str) -> Array:
        """Return a copy of one field.

        Parameters
        ----------
        field : {"label", "weight", "base_margin", "label_lower_bound", "label_upper_bound"}
            The name of the field.

        Returns
        -------
        ndarray
            The result of the field's getter, or float32 bounds. Empty if the field is not set.
        """
        _check_float_field(field)
        if field in _BOUND_FIELDS:
            return _to_flat_float32(getattr(self._dataset.info, field))
        return np.asarray(getattr(self, f"get_{field}")())

    def set_float_info(self, field: str, data: ArrayLike) -> None:
        """Replace one field.

        Parameters
        ----------
        field : {"label", "weight", "base_margin", "label_lower_bound", "label_upper_bound"}
            The name of the field.
        data : array-like
            The new values, with the shape of the `DMatrix` argument of that name.
        """
        _check_float_field(field)
        if field in _BOUND_FIELDS:
            self.set_info(**{field: data})
        else:
            getattr(self, f"set_{field}")(data)

    def get_uint_info(self, field: str) -> Array:
        """Return the query boundaries.

        Parameters
        ----------
        field : {"group_ptr"}
            The name of the field.

        Returns
        -------
        uint32 ndarray of shape (n_queries + 1,)
            The first row of each query, then the number of rows. Empty if there are no queries.
        """
        if field != "group_ptr":
            raise ValueError(f'field is {field!r}, but must be "group_ptr"')
        query_ids = self._dataset.info.query_ids
        return np.empty(0, np.uint32) if query_ids is None else get_query_boundaries(query_ids)

    def slice(self, rindex: ArrayLike) -> Self:
        """Return a new matrix with a subset of the rows.

        Parameters
        ----------
        rindex : array-like of int, or array-like of bool of shape (n_rows,)
            The row indices, or a mask.
        """
        dataset = self._dataset
        rows = dataset.resolve_row_indices(rindex)
        subset = copy.copy(self)
        subset.internal_dataset.replace_rows(dataset.table.take(rows), dataset.info.take(rows))
        return subset

    def get_quantile_cut(self) -> tuple[Array, Array]:
        """Return the cut points of the bins, in the encoded units that the trees use.

        A `QuantileDMatrix` with a `ref` returns the cuts of that matrix.

        Returns
        -------
        indptr : uint64 ndarray of shape (n_features + 1,)
            The cuts of feature `j` are `cuts[indptr[j] : indptr[j + 1]]`.
        cuts : float32 ndarray
            The cuts of all features. Those of a numeric feature start with minus infinity, and
            those of a categorical feature are its codes.
        """
        dataset = self._dataset
        params = UserParams().with_updates(max_bin=dataset.max_bin)
        while dataset.reference is not None:
            dataset = dataset.reference
        bins = dataset.get_cached_bins() or dataset.compute_bins(params)
        cuts = [bins.get_cuts(feature) for feature in range(dataset.feature_count)]
        indptr = np.cumsum([0, *map(len, cuts)], dtype=np.uint64)
        return indptr, np.concatenate(cuts, dtype=np.float32)


class QuantileDMatrix(DMatrix):
    """A `DMatrix` whose cuts are fixed in advance, and whose rows need not fit in memory.

    Parameters
    ----------
    data : table or source of batches
        Any table that `DMatrix` accepts, or a source of batches: a function that returns an
        iterator of batches, a `DataIter`, or a pyarrow dataset.
    label : array-like of shape (n_rows,) or (n_rows, n_targets), or str, optional
        The labels. With a source, this and the other per-row arguments can name a column.
    max_bin : int, optional
        The maximum number of bins per feature. A fit with a different `max_bin` raises
        `ValueError`.
    ref : DMatrix, optional
        A matrix whose schema and cuts a fit on this matrix uses. An evaluation set does not need
        one.
    max_quantile_batches : int, optional
        Accepted for compatibility with XGBoost, and ignored.
    **options
        The other arguments of `DMatrix`.
    """

    def __init__(
        self,
        data: Any,
        label: ArrayLike | None = None,
        *,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        max_quantile_batches: int | None = None,
        **options: Any,
    ) -> None:
        options["label"] = label
        if is_batch_source(data):
            column_by_field = {
                name: options.pop(name) for name in ROW_FIELDS if isinstance(options.get(name), str)
            }
            data, fields = scan_batch_source(data, column_by_field)
            if duplicates := [name for name in fields if options.get(name) is not None]:
                raise ValueError(
                    f"{format_items(duplicates)} is passed both in the batches and as an argument"
                )
            options |= fields
        super().__init__(data, **options)
        if ref is not None and not isinstance(ref, DMatrix):
            raise TypeError(f"ref has type {type(ref).__name__}, but must be a DMatrix")
        # The update raises an error if `max_bin` is invalid.
        UserParams().with_updates(max_bin=max_bin)
        reference = None if ref is None else ref.internal_dataset
        self.internal_dataset.reference = reference
        self.internal_dataset.max_bin = max_bin or (reference.max_bin if reference else None)


def wrap_without_copy(
    X: TableLike | DMatrix,
    y: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    base_margin: ArrayLike | None = None,
    qid: ArrayLike | None = None,
    group: ArrayLike | None = None,
) -> DMatrix:
    """Wrap `X` for the duration of one call, without copying the features.

    A `DMatrix` is returned itself if all other arguments are `None`, and is never modified.
    """
    if not isinstance(X, DMatrix):
        data = DMatrix(Dataset(X, copy_features=False))
    elif all(argument is None for argument in (y, weight, base_margin, qid, group)):
        return X
    else:
        data = copy.copy(X)
    data.set_info(label=y, weight=weight, base_margin=base_margin, qid=qid, group=group)
    return data


def as_dmatrix(data: DMatrix | Sequence[Any]) -> DMatrix:
    """Return a `DMatrix` itself, or wrap (X, y) or (X, y, weights) for the duration of one call."""
    if isinstance(data, DMatrix):
        return data
    if not (isinstance(data, (tuple, list)) and 2 <= len(data) <= 3):
        type_name = type(data).__name__
        hint = ". Use gbrs.dask.train." if type_name.startswith("Dask") else ""
        raise TypeError(
            f"labeled data must be a DMatrix or a pair (X, y), but has type {type_name}{hint}"
        )
    return wrap_without_copy(*data)


def with_groups(data: DMatrix, groups: ArrayLike | None) -> DMatrix:
    """Return a shallow copy with holdout `groups`, or `data` itself if `groups` is `None`."""
    if groups is None:
        return data
    check_row_order(data.internal_dataset.pandas_index, groups=groups)
    clone = copy.copy(data)
    clone.internal_dataset.info = data.internal_dataset.info.with_groups(groups)
    return clone


def with_missing(data: DMatrix, missing: float) -> DMatrix:
    """Return a shallow copy with the given missing-value sentinel."""
    clone = copy.copy(data)
    clone.internal_dataset.set_missing(missing)
    return clone


def all_gather_dmatrix(data: DMatrix) -> DMatrix:
    """Return the per-row data of all workers, without features, for a custom metric.

    If `data` is not distributed, it is returned itself.
    """
    dataset = data.internal_dataset
    if not dataset.is_distributed:
        return data
    row_count = dataset.shard.total_row_count
    info = dataset.info.map_arrays(dataset.all_gather_rows, row_count)
    gathered = copy.copy(data)
    gathered.internal_dataset.replace_rows(ArrayTable(np.empty((row_count, 0))), info)
    return gathered


def _check_float_field(field: str) -> None:
    if field not in _FLOAT_FIELDS:
        raise ValueError(f"field is {field!r}, but must be one of {format_items(_FLOAT_FIELDS)}")


def _to_flat_float32(values: Array | None) -> Array:
    return np.empty(0, np.float32) if values is None else as_floats(values, np.float32).flatten()
