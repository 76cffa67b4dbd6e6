"""Detection of per-row arguments whose pandas index is ordered differently from that of X."""

import sys

from gbrs._messages import warn
from gbrs.data.arrays import ArrayLike, TableLike


def check_row_order(X: TableLike, **row_arrays: ArrayLike) -> None:
    """Check that no pandas argument has the index labels of `X` in a different order.

    gbrs pairs rows by position, so a permuted index usually indicates a mistake. It raises
    `ValueError`, or only a warning if either index is the default `RangeIndex`.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(X, pandas.DataFrame):
        return
    expected = X.index
    for name, values in row_arrays.items():
        if not isinstance(values, (pandas.Series, pandas.DataFrame)):
            continue
        actual = values.index
        is_comparable = len(expected) == len(actual) and expected.nlevels == actual.nlevels
        if not is_comparable or expected.equals(actual):
            continue
        if expected.isin(actual).all() and actual.isin(expected).all():
            message = (
                f"{name} has the index labels of X in a different order. Pass {name}.loc[X.index] "
                f"to pair rows by label, or {name}.to_numpy() to pair them by position."
            )
            default_index = pandas.RangeIndex(len(expected))
            if not (expected.equals(default_index) or actual.equals(default_index)):
                raise ValueError(message)
            warn(f"{message} Pairing by position.")
