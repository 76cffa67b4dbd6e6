"""Encoding of datetimes, durations and times of day as float32."""

import math
from typing import NamedTuple, Self

import numpy as np

from gbrs.data.arrays import Array, as_floats
from gbrs.data.columns import NANOSECONDS_PER_UNIT, TemporalColumn, TimeKind
from gbrs.data.encoding.scaling import AffineTransform, fit_affine_transform


class TemporalEncoding(NamedTuple):
    """The encoding of a temporal column: a count of `unit`, to which `transform` is applied."""

    kind: TimeKind
    unit: str
    """The coarsest unit in which all training values are integers, whatever their dtype's unit."""
    transform: AffineTransform

    @classmethod
    def fit(cls, columns: list[TemporalColumn], name: str) -> Self:
        """Choose the encoding of one column, given its batches, whose units can differ."""
        kind = max(columns, key=lambda column: column.ticks.count()).kind
        tick_size = min(NANOSECONDS_PER_UNIT[column.unit] for column in columns)
        ticks = np.concatenate(
            [
                column.ticks.compressed() * (NANOSECONDS_PER_UNIT[column.unit] // tick_size)
                for column in columns
            ]
        )
        unit = next(
            unit
            for unit, size in NANOSECONDS_PER_UNIT.items()
            if not (ticks % (size // tick_size)).any()
        )
        ticks //= NANOSECONDS_PER_UNIT[unit] // tick_size
        if kind in ("times", "zoned times") and len(ticks):
            # The 1970 epoch is arbitrary, and float32 is most precise near zero.
            median = np.partition(ticks, len(ticks) // 2)[len(ticks) // 2]
            return cls(kind, unit, AffineTransform(float(median)))
        return cls(kind, unit, fit_affine_transform(ticks, math.nan, name) or AffineTransform())

    def encode(self, column: TemporalColumn) -> Array:
        """Convert `column` to float32, with NaN for missing values."""
        unit_size = NANOSECONDS_PER_UNIT[self.unit]
        tick_size = NANOSECONDS_PER_UNIT[column.unit]
        ticks = np.asarray(column.ticks)
        if tick_size >= unit_size:
            units_per_tick = tick_size // unit_size
            max_ticks = (2**63 - 1) // units_per_tick
            values = self.transform.apply(ticks.clip(-max_ticks, max_ticks) * units_per_tick)
        else:
            ticks_per_unit = unit_size // tick_size
            quotients, remainders = np.divmod(ticks, ticks_per_unit)
            values = self.transform.apply(quotients) + remainders / ticks_per_unit
        return as_floats(np.ma.masked_array(values, column.ticks.mask), np.float32)

    def format_value(self, value: float) -> str:
        """Format a count of `unit` as a datetime or a duration."""
        if np.isinf(value):
            return str(value)
        nanoseconds = round(value * NANOSECONDS_PER_UNIT[self.unit])
        unit = next(unit for unit, size in NANOSECONDS_PER_UNIT.items() if nanoseconds % size == 0)
        ticks = max(-(2**62), min(nanoseconds // NANOSECONDS_PER_UNIT[unit], 2**62))
        if self.kind in ("durations", "times of day"):
            return str(np.array(ticks, f"m8[{unit}]"))
        suffix = " UTC" if self.kind == "zoned times" else ""
        return str(np.array(ticks, f"M8[{unit}]")) + suffix
