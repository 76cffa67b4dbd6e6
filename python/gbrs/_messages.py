"""Helpers for warnings and error messages."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import NamedTuple

_PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep


class WarningRecord(NamedTuple):
    """A warning that was captured instead of issued."""

    message: str
    category: type[Warning]


_captured_warnings: ContextVar[list[WarningRecord] | None] = ContextVar(
    "captured_warnings", default=None
)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that is attributed to the first stack frame outside gbrs."""
    records = _captured_warnings.get()
    if records is None:
        warnings.warn(message, category, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
    else:
        records.append(WarningRecord(message, category))


@contextmanager
def capture_warnings() -> Iterator[list[WarningRecord]]:
    """Collect the current context's calls to `warn`, so that another process can issue them."""
    records: list[WarningRecord] = []
    token = _captured_warnings.set(records)
    try:
        yield records
    finally:
        _captured_warnings.reset(token)


def format_items(items: Sequence[object], max_count: int = 5) -> str:
    """Format the first `max_count` items, followed by the number of omitted items."""
    text = ", ".join(repr(item) for item in items[:max_count])
    return text if len(items) <= max_count else f"{text} and {len(items) - max_count} more"


def check_integer(name: str, value: object, minimum: int, maximum: int = 2**31 - 1) -> None:
    """Raise `ValueError` unless `value` is an integer in [`minimum`, `maximum`]."""
    if not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise ValueError(f"{name} is {value!r}, but must be an integer from {minimum} to {maximum}")
