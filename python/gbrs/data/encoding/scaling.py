"""Affine transforms for columns whose distinct values would collide in float32, such as timestamps.

Such a column is shifted, and if necessary scaled by a power of two, before the cast to float32.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gbrs._messages import warn
from gbrs.data.arrays import Array, as_floats

# float32 represents every integer up to this magnitude.
MAX_EXACT_INTEGER = 2.0**24
# Columns of a smaller magnitude are scaled up, away from the subnormal range.
MIN_MAGNITUDE = 2.0**-100
_MAX_MAGNITUDE = float(np.finfo(np.float32).max)
# One float32 ULP is at most this fraction of its value.
_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
# A range of fewer ULPs than this is narrow.
_MIN_RANGE_ULPS = 256
# A range below this fraction of the magnitude is float64 rounding error.
_ROUNDING_NOISE = 2.0**-42
# Without the outliers, fewer non-integer values than this are more likely rounding error than data.
_MIN_INLIER_COUNT = 16


class AffineTransform(NamedTuple):
    """The mapping `(value - shift) * scale` from the user's units to the core's units."""

    shift: float = 0.0
    scale: float = 1.0

    def apply(self, values: Array) -> Array:
        """Transform `values` in at least float64 precision."""
        if values.dtype.kind in "iu" and values.itemsize == 8:
            # Each 32-bit half is exact in float64, even if the 64-bit integer is not.
            low_bits = values & 0xFFFF_FFFF
            high_bits = (values - low_bits).astype(float)
            return np.asarray((high_bits - self.shift + low_bits) * self.scale)
        promoted = values.astype(np.promote_types(values.dtype, np.float64))
        return np.asarray((promoted - self.shift) * self.scale)

    def encode(self, column: Array, missing: float) -> Array:
        """Transform `column` and cast it to float32, with NaN for missing values."""
        with np.errstate(over="ignore"):
            values = self.apply(np.asarray(column))
            return np.where(get_missing_mask(column, missing), np.nan, values).astype(np.float32)

    def decode[Values: (float, Array)](self, encoded: Values) -> Values:
        """Convert float64 values from the core's units to the user's units."""
        decoded: Values = encoded / self.scale + self.shift
        return decoded


class _ValueStats(NamedTuple):
    size: int
    mean: float
    variance: float
    minimum: float
    maximum: float
    max_rounding_error: float


def get_missing_mask(values: Array, missing: float) -> Array:
    """Return a mask of the values that are masked or equal the sentinel. NaN is not included."""
    unmasked = np.asarray(values)
    is_sentinel = unmasked == np.float64(missing)
    if unmasked.dtype.kind == "f" and not missing.is_integer():
        # Data that was once stored as float32 contains the rounded sentinel.
        is_sentinel |= unmasked == as_floats(np.array(missing), np.float32)
    return np.asarray(is_sentinel | getattr(values, "mask", False))


def is_narrow_range[Values: (float, Array)](spread: Values, magnitude: Values) -> Any:
    """Return whether `spread` covers too few float32 ULPs at `magnitude`."""
    return spread < magnitude * _FLOAT32_EPSILON * _MIN_RANGE_ULPS


def fit_affine_transform(column: Array, missing: float, name: str) -> AffineTransform | None:
    """Return a transform that keeps more values distinct than a direct cast, if there is one."""
    values = np.asarray(column)[~get_missing_mask(column, missing)]
    distinct = np.unique(values[np.isfinite(as_floats(values, np.float64))])
    direct_cast = as_floats(distinct, np.float32)
    direct_count = _count_distinct(direct_cast)
    if direct_count >= len(distinct):
        return None

    median = distinct[len(distinct) // 2]
    shift = float(median) if _has_narrow_cluster(distinct) else 0.0
    max_offset = max(abs(float(distinct[0]) - shift), abs(float(distinct[-1]) - shift))
    transform = AffineTransform(shift, _choose_scale(max_offset))
    encoded = transform.encode(distinct, math.nan)
    if _count_distinct(encoded) <= direct_count:
        return None

    # Far from the shift, the transform can merge values that a direct cast clearly separates.
    rounded = direct_cast.astype(float)
    with np.errstate(invalid="ignore"):
        magnitudes = np.maximum(abs(rounded[1:]), abs(rounded[:-1]))
        was_separated = np.diff(rounded) > 2 * _FLOAT32_EPSILON * magnitudes
    collisions = np.flatnonzero(was_separated & (encoded[1:] == encoded[:-1]))
    if collisions.size:
        index = collisions[0]
        warn(
            f"{name} has values near {median} that lose precision in float32. Shifting the column "
            f"would merge {distinct[index]} and {distinct[index + 1]}, so it is cast without a "
            "shift. Move such outliers to a separate column, or replace them with NaN."
        )
        return None
    return transform


def loses_float32_precision(
    values: Array, min_steps: int, all_gather: Callable[[Any], list[Any]] | None = None
) -> bool:
    """Return whether the standard deviation is below `min_steps` float32 rounding errors.

    For distributed values, `all_gather` collects a value from every worker.
    """
    with np.errstate(all="ignore"):
        local_stats = None
        if len(values):
            local_stats = _ValueStats(
                size=len(values),
                mean=values.mean(),
                variance=values.var(),
                minimum=values.min(),
                maximum=values.max(),
                max_rounding_error=abs(as_floats(values, np.float32) - values).max(initial=0),
            )
        gathered = [local_stats] if all_gather is None else all_gather(local_stats)
        worker_stats = [stats for stats in gathered if stats is not None]
        if not worker_stats:
            return False
        sizes, means, variances, minima, maxima, errors = np.array(worker_stats).T
        mean_offsets = means - np.average(means, weights=sizes) if len(worker_stats) > 1 else 0
        deviation = np.sqrt(np.average(variances + mean_offsets**2, weights=sizes))
        is_varying = maxima.max() > minima.min()
        return bool(errors.max() > 0 and is_varying and errors.max() * min_steps > deviation)


def _choose_scale(max_offset: float) -> float:
    _, exponent = math.frexp(max_offset)
    if max_offset > _MAX_MAGNITUDE:
        # Scale down only as far as necessary, so that the column's small values stay nonzero.
        return 2.0 ** (100 - exponent)
    if max_offset < MIN_MAGNITUDE:
        return 2.0 ** min(-exponent, 1000)
    return 1.0


def _has_narrow_cluster(distinct: Array) -> bool:
    """Return whether the values have a narrow range, ignoring outliers such as 0 for "unknown"."""
    outlier_count = 1 + len(distinct) // 20
    inlier_sets = [
        distinct[outlier_count:],
        distinct[:-outlier_count],
        distinct[outlier_count:-outlier_count],
    ]
    return _is_narrow(distinct, min_count=2) or any(
        _is_narrow(inliers, _MIN_INLIER_COUNT) for inliers in inlier_sets
    )


def _is_narrow(sorted_values: Array, min_count: int) -> bool:
    """Return whether the range is narrow. Non-integer data needs at least `min_count` values."""
    if len(sorted_values) < 2:
        return False
    minimum = float(sorted_values[0])
    maximum = float(sorted_values[-1])
    magnitude = max(abs(minimum), abs(maximum))
    spread = maximum - minimum
    if not (sorted_values % 1).any():
        return magnitude > MAX_EXACT_INTEGER and spread < magnitude / 2
    # Values that differ only in their last bits, such as 0.7 and 0.1 * 7, count as equal.
    is_noise = len(sorted_values) < min_count or spread < magnitude * _ROUNDING_NOISE
    return not is_noise and bool(is_narrow_range(spread, magnitude))


def _count_distinct(sorted_values: Array) -> int:
    return 1 + int(np.count_nonzero(sorted_values[1:] != sorted_values[:-1]))
