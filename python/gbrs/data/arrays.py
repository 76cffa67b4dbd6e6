"""Conversion of array-like input to NumPy arrays."""

from numbers import Complex, Integral, Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
# User input is duck-typed, so these aliases document it without restricting it.
# An array, a list, or a pandas, polars or Arrow series.
type ArrayLike = Any
# A 2-D array, a list of rows or dicts, a data frame or a SciPy sparse matrix.
type TableLike = Any


def as_array(values: ArrayLike, name: str) -> Array:
    """Convert `values` to an array of any dtype. A masked array keeps its mask."""
    if isinstance(values, np.ndarray):
        return values if hasattr(values, "mask") else np.asarray(values)
    if hasattr(values, "tocsr"):
        raise TypeError(f"{name} is sparse, but only X can be sparse. Pass {name}.toarray().")
    has_masked_rows = isinstance(values, (list, tuple)) and any(map(_is_masked_array, values))
    try:
        array = np.ma.array(values) if has_masked_rows else np.asarray(values)
    except ValueError as error:
        raise ValueError(f"all rows of {name} must have the same length: {error}") from None
    if array.ndim == 0:
        raise TypeError(
            f"{name} has type {type(values).__name__}, but must be an array, list or data frame"
        )
    # If a list contains one string, NumPy also converts all of its numbers to strings.
    return np.asarray(values, dtype=object) if array.dtype.kind in "SU" else array


def as_numbers(values: ArrayLike, name: str) -> Array:
    """Convert `values` to a boolean, integer or float array. Missing values are NaN or masked."""
    array = as_array(values, name)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "O":
        return _convert_objects_to_numbers(array, name)
    example = f", such as {array.flat[0]!r}" if array.size else ""
    message = f"{name} contains {array.dtype} values{example}. Convert them to real numbers."
    if array.dtype.kind == "c":
        raise ValueError(f"{message} Complex data not supported.")
    raise TypeError(message)


def as_floats(numbers: Array, dtype: type[np.floating[Any]]) -> Array:
    """Convert `numbers` to an aligned, native-endian `dtype` array. Masked elements become NaN."""
    with np.errstate(over="ignore"):
        floats = np.require(numbers, dtype, ["ALIGNED", "ENSUREARRAY"])
    return np.where(numbers.mask, dtype(np.nan), floats) if hasattr(numbers, "mask") else floats


def as_vector(array: Array, name: str) -> Array:
    """Return a 1-D view of an array of shape (rows,) or (rows, 1)."""
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}, but must have one value for each row")
    return array


def as_flat_float64(values: ArrayLike, name: str, column_count: int = 1) -> Array:
    """Convert `values` of shape (rows, `column_count`) to a flat, row-major float64 array."""
    numbers = as_numbers(values, name)
    if column_count == 1:
        numbers = as_vector(numbers, name)
    elif numbers.ndim != 2 or numbers.shape[1] != column_count:
        raise ValueError(f"{name} has shape {numbers.shape}, but must be (rows, {column_count})")
    return as_floats(numbers, np.float64).ravel()


def count_columns(array: Array) -> int:
    """Return the number of columns of a 2-D array, or 1 for any other array."""
    return array.shape[1] if array.ndim == 2 else 1


def find_missing_objects(objects: Array) -> NDArray[np.bool_]:
    """Return a mask of the elements of an object array that are None, NaN, NA, NaT or masked."""
    flags = (is_missing(element) for element in objects.flat)
    return np.fromiter(flags, bool, objects.size).reshape(objects.shape)


def is_missing(value: object) -> bool:
    """Return whether `value` is None, NaN, NA, NaT or masked."""
    if isinstance(value, Number):
        return bool(value != value)
    return is_missing_type(type(value))


def is_missing_type(value_type: type) -> bool:
    """Return whether `value_type` is the type of None, NA, NaT or the masked constant."""
    return value_type.__name__ in ("NoneType", "NAType", "NaTType", "MaskedConstant")


def is_real_type(value_type: type) -> bool:
    """Return whether `value_type` is a real number type, including decimals and booleans."""
    if issubclass(value_type, np.timedelta64):
        return False
    return issubclass(value_type, (Real, np.bool_)) or (
        issubclass(value_type, Number) and not issubclass(value_type, Complex)
    )


def _is_masked_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and hasattr(value, "mask")


def _convert_objects_to_numbers(objects: Array, name: str) -> Array:
    missing_mask = find_missing_objects(objects)
    elements = np.where(missing_mask, 0, np.asarray(objects))
    types = set(map(type, elements.flat))
    if not all(map(is_real_type, types)):
        index, element = next(
            (index, element)
            for index, element in np.ndenumerate(elements)
            if not is_real_type(type(element))
        )
        raise TypeError(
            f"{name} contains the {type(element).__name__} {element!r} at {list(index)}. "
            "Each element must be a real number."
        )
    # int64 preserves every digit of large integers such as timestamps, and float64 does not.
    fits_int64 = (
        all(issubclass(element_type, Integral) for element_type in types)
        and elements.min(initial=0) >= -(2**63)
        and elements.max(initial=0) < 2**63
    )
    try:
        numbers = elements.astype(np.int64 if fits_int64 else np.float64)
    except OverflowError:
        raise ValueError(
            f"{name} contains a number outside the range of float64. Scale it down."
        ) from None
    return np.ma.masked_array(numbers, missing_mask)
