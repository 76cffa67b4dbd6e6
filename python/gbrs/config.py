"""XGBoost's global configuration. Its only effect: `verbosity=0` hides the progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager

from gbrs._messages import check_integer

_config = {"verbosity": 1}


def get_config() -> dict[str, int]:
    """Return a copy of the global configuration.

    Returns
    -------
    dict
        The current value of `verbosity`, by name.
    """
    return dict(_config)


def set_config(*, verbosity: int | None = None) -> None:
    """Set the global configuration.

    Parameters
    ----------
    verbosity : {0, 1, 2, 3}, optional
        0 hides the progress bar. The initial value is 1. `None` keeps the current value.

    Raises
    ------
    ValueError
        If `verbosity` is not an integer from 0 to 3.
    """
    if verbosity is not None:
        check_integer("verbosity", verbosity, 0, 3)
        _config["verbosity"] = verbosity


@contextmanager
def config_context(*, verbosity: int | None = None) -> Iterator[None]:
    """Set the global configuration for the duration of a `with` block.

    Parameters
    ----------
    verbosity : {0, 1, 2, 3}, optional
        See `set_config`.

    Examples
    --------
    >>> with config_context(verbosity=0):
    ...     get_config()
    {'verbosity': 0}
    """
    previous_config = get_config()
    set_config(verbosity=verbosity)
    try:
        yield
    finally:
        set_config(**previous_config)
