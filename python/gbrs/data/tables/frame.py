"""The table adapter for pandas, polars and Arrow data frames."""

import copy
import sys
from typing import Any, Self, override

import narwhals as nw
import numpy as np

from gbrs.data.arrays import Array, TableLike, as_numbers
from gbrs.data.columns import CategoricalColumn, CategoryOrder, Column, TemporalColumn, as_column
from gbrs.data.tables.base import Table


class FrameTable(Table):
    """A data frame, which is converted one column at a time."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self.frame = frame
        # pandas serializes an unnamed index under this prefix. The index can leak the label order.
        self.keys = [key for key in frame.columns if not str(key).startswith("__index_level_")]
        super().__init__((len(frame), len(self.keys)), self.keys)

    @classmethod
    def from_native(cls, X: TableLike) -> Self | None:
        """Wrap `X`, or return `None` if it is no data frame. Duplicate names raise `ValueError`."""
        pyarrow = sys.modules.get("pyarrow")
        if pyarrow is not None and isinstance(X, pyarrow.RecordBatch):
            X = pyarrow.Table.from_batches([X])
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Collect it first.")
        return cls(frame) if isinstance(frame, nw.DataFrame) else None

    @override
    def get_column(self, index: int) -> Column:
        series = self.frame.get_column(self.keys[index])
        return _convert_series(series, self.describe_column(index))

    @override
    def take(self, rows: Array | None) -> Self:
        subset = copy.copy(self)
        # Indexing forces a copy. A cloned Arrow or polars frame can still alias a NumPy array.
        subset.frame = self.frame[np.arange(self.shape[0]) if rows is None else rows]
        subset.shape = (len(subset.frame), self.shape[1])
        return subset

    @override
    def take_columns(self, indices: list[int]) -> Self:
        selected = super().take_columns(indices)
        selected.keys = [self.keys[index] for index in indices]
        return selected

    @override
    def as_numeric_array(self) -> Array | None:
        # A pandas frame with a single NumPy dtype is usually stored as one array.
        native = self.frame.to_native()
        if not nw.dependencies.is_pandas_dataframe(native) or self.keys != self.frame.columns:
            return None
        dtypes = set(native.dtypes)
        if len(dtypes) == 1 and _is_numpy_dtype(dtypes.pop(), "biuf"):
            return np.asarray(native)
        return None


def _is_numpy_dtype(dtype: object, kinds: str) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in kinds


def _convert_series(series: nw.Series[Any], name: str) -> Column:
    native = series.to_native()
    native_dtype = getattr(native, "dtype", None)
    if _is_numpy_dtype(native_dtype, "biufMm"):
        return as_column(np.asarray(native), name)
    if _is_numpy_dtype(native_dtype, "O"):
        return _convert_pandas_objects(native, name)

    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        codes, categories = _dictionary_encode(series)
        if categories and isinstance(categories[0], (dict, list)):
            raise TypeError(
                f"{name} has nested categories, such as {categories[0]!r}. Use strings."
            )
        return CategoricalColumn(
            codes,
            categories,
            is_declared=dtype != nw.String,
            order=_get_category_order(series),
            integer_dtype=_get_integer_dtype(native_dtype),
        )
    if dtype.is_float():
        return as_numbers(series.to_numpy(), name)
    null_count = series.null_count()
    if null_count == len(series):
        return np.full(len(series), np.nan, np.float32)
    if dtype in (nw.Int128, nw.UInt128, nw.Time):
        return as_column(np.array(series.to_list(), object), name)
    if dtype.is_integer() or dtype == nw.Boolean:
        if not null_count:
            return as_numbers(series.to_numpy(), name)
        # `to_numpy` would convert a column with nulls to floats, which rounds large integers.
        filled = series.fill_null(False if dtype == nw.Boolean else 0).to_numpy()
        return np.ma.masked_array(as_numbers(filled, name), series.is_null().to_numpy())
    if dtype.is_temporal():
        return _convert_temporal_series(series)
    if dtype.is_decimal() or dtype == nw.Object:
        return as_column(series.to_numpy(), name)
    if type(native_dtype).__name__ == "SparseDtype":
        return as_column(np.asarray(native), name)
    if type(native_dtype).__name__ == "PeriodDtype":
        return TemporalColumn.from_numpy(np.asarray(native.dt.start_time))

    is_unknown_dtype = dtype == nw.Unknown and native_dtype is not None
    dtype_name = native_dtype if is_unknown_dtype else type(dtype).__name__
    raise TypeError(
        f"{name} contains {dtype_name} values, such as {series.drop_nulls().item(0)!r}. Convert "
        "the column to numbers or strings, or drop it."
    )


def _convert_pandas_objects(native: Any, name: str) -> Column:
    if sys.modules["pandas"].api.types.infer_dtype(native) != "string":
        return as_column(np.asarray(native), name)
    # pandas factorizes strings much faster than the Python loop in `as_column`.
    codes, categories = native.factorize()
    return CategoricalColumn(codes, categories.tolist(), is_declared=False)


def _get_category_order(series: nw.Series[Any]) -> CategoryOrder:
    """Keep the declared order of each categorical dtype that XGBoost accepts.

    The order of a polars `Categorical` depends on the other columns that the process has created.
    """
    if series.dtype == nw.String:
        return "sorted"
    if series.implementation.is_pyarrow():
        return "dictionary"
    is_pandas_categorical = hasattr(series.to_native().dtype, "ordered")
    return "fixed" if is_pandas_categorical or series.dtype == nw.Enum else "sorted"


def _get_integer_dtype(native_dtype: Any) -> str:
    """Return the dtype of a pandas categorical's integer levels, and "int64" for other dtypes."""
    dtype = getattr(getattr(native_dtype, "categories", None), "dtype", None)
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return str(dtype.name) if isinstance(dtype, np.dtype) and dtype.kind in "iu" else "int64"


def _dictionary_encode(series: nw.Series[Any]) -> tuple[Array, list[Any]]:
    """Return each row's code and the categories, using the native API because narwhals has none."""
    native = series.to_native()
    if series.implementation.is_polars():
        polars = sys.modules["polars"]
        if series.dtype == nw.Enum:
            categories = native.dtype.categories
        else:
            categories = native.unique().drop_nulls().cast(polars.String)
        codes = native.cast(polars.Enum(categories)).to_physical().cast(polars.Int32)
        return codes.fill_null(-1).to_numpy(), categories.to_list()
    if series.implementation.is_pandas() and not hasattr(native.dtype, "pyarrow_dtype"):
        if native.dtype == "category":
            return native.array.codes, native.dtype.categories.tolist()
        if native.dtype.storage == "python":
            codes, categories = native.factorize()
            return codes, categories.tolist()

    pyarrow = sys.modules["pyarrow"]
    array = native if series.implementation.is_pyarrow() else pyarrow.array(native)
    chunks = array if isinstance(array, pyarrow.ChunkedArray) else pyarrow.chunked_array([array])
    if chunks.type == pyarrow.string_view():
        chunks = chunks.cast(pyarrow.large_string())
    encoded = chunks.dictionary_encode().unify_dictionaries().combine_chunks()
    codes = encoded.indices.cast(pyarrow.int32())
    if codes.null_count:
        codes = codes.fill_null(-1)
    return np.asarray(codes), encoded.dictionary.to_pylist()


def _convert_temporal_series(series: nw.Series[Any]) -> TemporalColumn:
    dtype = series.dtype
    has_time_zone = isinstance(dtype, nw.Datetime) and dtype.time_zone is not None
    native = series.to_native()
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):
        native = sys.modules["pyarrow"].array(native)
    elif series.implementation.is_pandas():
        native = native.dt.tz_convert(None)
    return TemporalColumn.from_numpy(np.asarray(native), "zoned times" if has_time_zone else None)
