"""Library-independent representations of numeric, categorical and temporal columns."""

# `NamedTuple` would otherwise evaluate its annotations and import `numpy.ma`, which is slow.
from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from gbrs.data.arrays import Array, as_numbers, is_missing_type, is_real_type

# Model files store these strings.
type TimeKind = Literal["times", "zoned times", "durations", "times of day"]
# How a column's categories are numbered. "sorted" ignores their order, and the unused ones. "fixed"
# keeps the levels of a dtype. "dictionary" keeps an Arrow dictionary, which later batches extend.
type CategoryOrder = Literal["sorted", "fixed", "dictionary"]

# Ordered from the coarsest unit to the finest.
NANOSECONDS_PER_UNIT = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_TYPES_BY_FAMILY: dict[str, tuple[type, ...]] = {
    "text": (str,),
    "instant": (datetime.date, np.datetime64),
    "duration": (datetime.timedelta, np.timedelta64),
    "time of day": (datetime.time,),
}


class CategoricalColumn(NamedTuple):
    """A dictionary-encoded column of strings or categories."""

    codes: Array
    """Each row's index into `categories`, or -1 for a missing value."""
    categories: list[Any]
    """The distinct values. Some may be unused."""
    is_declared: bool
    """Whether the dtype is categorical, as opposed to a string dtype."""
    order: CategoryOrder = "sorted"
    integer_dtype: str = "int64"
    """The name of the NumPy dtype of `categories`, if they are integers."""


class TemporalColumn(NamedTuple):
    """A column of datetimes, durations or times of day."""

    ticks: np.ma.MaskedArray[Any, Any]
    """Masked int64 counts of `unit`. Datetimes count from 1970, in UTC if they have a time zone."""
    unit: str
    kind: TimeKind

    @classmethod
    def from_numpy(cls, values: Array, kind: TimeKind | None = None) -> TemporalColumn:
        """Convert a datetime64 or timedelta64 array. By default, the dtype determines `kind`."""
        unit, multiplier = np.datetime_data(values.dtype)
        if unit not in NANOSECONDS_PER_UNIT or multiplier != 1:
            unit = "ns" if unit in ("ps", "fs", "as") else "s"
        values = values.astype(f"{values.dtype.kind}8[{unit}]", copy=False)
        unmasked = np.asarray(values)
        missing_mask = np.isnat(unmasked) | np.ma.getmask(values)
        ticks = np.ma.masked_array(unmasked.view(np.int64), missing_mask)
        return cls(ticks, unit, kind or ("times" if values.dtype.kind == "M" else "durations"))


# A numeric column is a boolean, integer or float array whose missing values are NaN or masked.
type Column = Array | CategoricalColumn | TemporalColumn


def describe_kind(column: Column) -> str:
    """Return the term that messages use for the values of `column`."""
    if isinstance(column, CategoricalColumn):
        has_strings = any(isinstance(category, str) for category in column.categories)
        return "text" if has_strings else "categories"
    return column.kind if isinstance(column, TemporalColumn) else "numbers"


def is_all_missing(column: Column) -> bool:
    """Return whether every value of `column` is missing."""
    if isinstance(column, CategoricalColumn):
        return bool((column.codes < 0).all())
    values = column.ticks if isinstance(column, TemporalColumn) else column
    # The first value is usually present, which avoids a scan of the column.
    return all(
        (np.isnan(np.asarray(prefix)) | getattr(prefix, "mask", False)).all()
        for prefix in (values[:1], values)
    )


def as_column(values: Array, name: str) -> Column:
    """Convert a 1-D array of any dtype to a column."""
    if values.dtype.kind in "Mm":
        return TemporalColumn.from_numpy(values)
    if values.dtype.kind in "OUT":
        return _convert_objects(values, name)
    return as_numbers(values, name)


def _convert_objects(values: Array, name: str) -> Column:
    elements = values.tolist()
    if not all(map(_is_supported_type, set(map(type, elements)))):
        elements = list(map(_convert_pandas_scalar, elements))
    types = {type_ for type_ in set(map(type, elements)) if not is_missing_type(type_)}
    if all(map(is_real_type, types)):
        return as_numbers(values, name)
    if not all(map(_is_supported_type, types)):
        _check_element_types(elements, None, name)

    present = [element for element in elements if type(element) in types and element == element]
    families = {_get_type_family(type_) for type_ in set(map(type, present))}
    if len(families) > 1:
        _check_element_types(elements, present[0], name)
    if families == {"text"}:
        code_by_text = {text: code for code, text in enumerate(dict.fromkeys(present))}
        codes = [
            code_by_text.get(element, -1) if type(element) in types else -1 for element in elements
        ]
        categories = list(map(str.__str__, code_by_text))
        return CategoricalColumn(np.array(codes, np.intp), categories, is_declared=False)

    present_mask = np.array(
        [type(element) in types and element == element for element in elements], bool
    )
    if families <= {"number"}:
        return as_numbers(np.where(present_mask, values, np.array(None)), name)
    return _convert_times(present, present_mask, name)


def _convert_pandas_scalar(element: Any) -> Any:
    """Convert an `Interval` or a `Period` in the same way as a column of that dtype."""
    match type(element).__name__:
        case "Interval":
            return str(element)
        case "Period":
            return element.start_time
        case _:
            return element


def _is_supported_type(value_type: type) -> bool:
    return _get_type_family(value_type) is not None or is_missing_type(value_type)


def _get_type_family(value_type: type) -> str | None:
    if is_real_type(value_type):
        return "number"
    for family, types in _TYPES_BY_FAMILY.items():
        if issubclass(value_type, types):
            return family
    return None


def _check_element_types(elements: Sequence[Any], example: Any, name: str) -> None:
    """Raise `TypeError` for an unsupported type, or a type family other than that of `example`."""
    expected_family = _get_type_family(type(example))
    for row, element in enumerate(elements):
        if is_missing_type(type(element)):
            continue
        family = _get_type_family(type(element))
        if family is None or (expected_family not in (None, family) and element == element):
            context = "" if family is None else f", among values such as {example!r}"
            raise TypeError(
                f"{name} contains the {type(element).__name__} {element!r} in row {row}{context}. "
                "Each column of an argument must be all strings, all real numbers or all times."
            )


def _convert_times(present: list[Any], present_mask: Array, name: str) -> TemporalColumn:
    has_time_zone = {getattr(element, "tzinfo", None) is not None for element in present}
    if len(has_time_zone) > 1:
        raise TypeError(
            f"{name} contains times with and without a time zone. Set a time zone on all values "
            "or on none."
        )
    times = np.array([_to_numpy_time(element) for element in present])
    values = np.full(len(present_mask), "NaT", times.dtype)
    values[present_mask] = times
    if isinstance(present[0], datetime.time):
        return TemporalColumn.from_numpy(values, "times of day")
    return TemporalColumn.from_numpy(values, "zoned times" if has_time_zone == {True} else None)


def _to_numpy_time(value: Any) -> Any:
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    if hasattr(value, "to_numpy"):
        return value.to_numpy()
    if getattr(value, "tzinfo", None) is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    is_duration = isinstance(value, (datetime.timedelta, np.timedelta64))
    return np.timedelta64(value) if is_duration else np.datetime64(value)
