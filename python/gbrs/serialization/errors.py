"""Reports invalid content in a model file."""

from collections.abc import Iterator
from contextlib import contextmanager

# What parsing code raises on a value of the wrong type, shape or size.
_PARSE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


@contextmanager
def wrap_parse_errors(section: str) -> Iterator[None]:
    """Convert any parse error in the block to a `ValueError` that names `section` of the file."""
    try:
        yield
    except _PARSE_ERRORS as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"the model file is corrupt: in {section}, {reason}") from None


def check_valid(condition: bool, message: str) -> None:
    """Raise `ValueError(message)` unless `condition` holds. Use inside `wrap_parse_errors`."""
    if not condition:
        raise ValueError(message)
