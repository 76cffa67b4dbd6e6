"""Encoding of class labels and identifiers as indices into their sorted distinct values."""

from typing import NamedTuple

import numpy as np

from gbrs.data.arrays import Array, as_floats, as_numbers, find_missing_objects
from gbrs.data.columns import CategoricalColumn, as_column


class Factorization(NamedTuple):
    """The result of `factorize`."""

    codes: Array
    """Each row's index into `uniques` as float64, or NaN for a missing value."""
    uniques: Array
    """The sorted distinct values."""


def factorize(values: Array, name: str) -> Factorization:
    """Encode a 1-D array of numbers, booleans or strings. `codes` may alias `values`."""
    if values.dtype.kind in "OUT":
        column = as_column(values, name)
        if isinstance(column, CategoricalColumn):
            uniques, sorted_codes = np.unique(np.array(column.categories), return_inverse=True)
            return Factorization(np.append(sorted_codes, np.nan)[column.codes], uniques)
        present_mask = ~find_missing_objects(values.astype(object))
        present = np.asarray(values)[present_mask].tolist()
        if set(map(type, present)) <= {bool, np.bool_}:
            return _factorize_present(np.array(present), present_mask)

    numbers = as_numbers(values, name)
    floats = as_floats(numbers, np.float64)
    numbers = np.asarray(numbers)
    present_mask = np.isfinite(floats)
    if not present_mask.all():
        return _factorize_present(numbers[present_mask], present_mask)
    uniques = np.unique(numbers)
    if np.array_equal(uniques, np.arange(len(uniques))):
        # Most labels are already codes, and a copy would increase the peak memory of a fit.
        return Factorization(floats, uniques)
    return Factorization(np.searchsorted(uniques, numbers).astype(float), uniques)


def _factorize_present(present: Array, present_mask: Array) -> Factorization:
    uniques = np.unique(present)
    codes = np.full(len(present_mask), np.nan)
    codes[present_mask] = np.searchsorted(uniques, present)
    return Factorization(codes, uniques)
