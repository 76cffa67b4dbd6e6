"""Mergeable column statistics, from which a column's encoding is chosen.

An in-memory column is the special case of a single batch on a single worker.
"""

from dataclasses import dataclass, field

import numpy as np

from gbrs.data.arrays import Array, as_floats
from gbrs.data.columns import (
    CategoricalColumn,
    Column,
    TemporalColumn,
    describe_kind,
    is_all_missing,
)
from gbrs.data.encoding.categories import CategoryEncoding, CategoryStats
from gbrs.data.encoding.schema import Encoding
from gbrs.data.encoding.screening import compute_range, is_exact_in_float32, may_lose_precision
from gbrs.data.encoding.temporal import TemporalEncoding


@dataclass
class ColumnStats:
    """The statistics of one column over some of its batches."""

    name: str
    """The phrase that messages use for the column."""
    missing: float
    is_declared_categorical: bool
    """Whether `feature_types` marks the column as categorical."""

    kinds: set[str] = field(default_factory=set)
    """The result of `describe_kind` for each batch that is not all missing."""
    category_stats: CategoryStats | None = None
    temporal_batches: list[TemporalColumn] = field(default_factory=list)
    has_wide_dtype: bool = False
    """Whether a numeric batch has a dtype whose values float32 cannot all represent."""
    ranges: list[Array] = field(default_factory=list)
    """The minimum and maximum of each numeric batch."""
    samples: list[Array] = field(default_factory=list)
    """The sampled rows of each numeric batch."""

    def update(self, column: Column, active_mask: Array | None, sample_rows: slice | None) -> None:
        """Add one batch.

        Parameters
        ----------
        column : Column
            The batch's values.
        active_mask : ndarray of bool or None
            The rows with positive weight, which determine categories and temporal encodings.
        sample_rows : slice or None
            The rows to sample from a numeric batch. `None` skips its range and sample.
        """
        has_values = not is_all_missing(column)
        if has_values:
            self.kinds.add(describe_kind(column))
        if isinstance(column, TemporalColumn):
            if active_mask is not None:
                column = column._replace(ticks=column.ticks[active_mask])
            self.temporal_batches.append(column)
        elif isinstance(column, CategoricalColumn) or self.is_declared_categorical:
            self._merge_categories(
                CategoryStats.from_column(column, self.missing, active_mask, self.name)
            )
        elif has_values and sample_rows is not None:
            self.has_wide_dtype |= not is_exact_in_float32(column)
            values = as_floats(column, np.float64) if hasattr(column, "mask") else column
            self.ranges.append(compute_range(values))
            # A view would keep the entire batch in memory.
            self.samples.append(values[sample_rows].copy())

    def merge(self, other: ColumnStats) -> None:
        """Add the statistics of another worker's batches."""
        self.kinds |= other.kinds
        if other.category_stats is not None:
            self._merge_categories(other.category_stats)
        self.temporal_batches += other.temporal_batches
        self.has_wide_dtype |= other.has_wide_dtype
        self.ranges += other.ranges
        self.samples += other.samples

    def infer_encoding(self) -> Encoding | None:
        """Return the encoding of a temporal or categorical column, or `None` for a numeric one."""
        kinds = sorted(self.kinds)
        if len(kinds) > 1:
            raise TypeError(
                f"{self.name} contains {kinds[0]} in some batches and {kinds[1]} in others"
            )
        if kinds == ["numbers"] and not self.is_declared_categorical:
            return None
        if self.temporal_batches:
            if self.is_declared_categorical:
                raise TypeError(
                    f"{self.name} contains {self.temporal_batches[0].kind}, but is declared "
                    "categorical. Convert it to strings."
                )
            return TemporalEncoding.fit(self.temporal_batches, self.name)
        if self.category_stats is None:
            return None
        return CategoryEncoding.from_stats(self.category_stats, self.missing, self.name)

    def may_lose_precision(self) -> bool:
        """Return whether a numeric column may need an `AffineTransform`."""
        if not self.has_wide_dtype:
            return False
        ranges = compute_range(np.concatenate(self.ranges))[:, None]
        sample = np.concatenate(self.samples)[:, None]
        return bool(may_lose_precision(ranges, sample, self.missing)[0])

    def _merge_categories(self, stats: CategoryStats) -> None:
        if self.category_stats is None:
            self.category_stats = stats
        else:
            self.category_stats.merge(stats)
