"""Per-row data other than features: labels, weights, base margins, queries, groups and bounds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gbrs import _core
from gbrs.data.arrays import Array, ArrayLike, as_array, as_flat_float64, as_floats, as_numbers
from gbrs.data.queries import (
    expand_query_sizes,
    expand_query_weights,
    factorize_groups,
    get_query_boundaries,
)


class CoreTargets(NamedTuple):
    """Per-row data as the flat arrays that the core borrows."""

    labels: Array
    weights: Array | None
    base_margins: Array | None
    query_ids: Array | None
    shard: _core.Shard | None


@dataclass(frozen=True, eq=False)
class MetaInfo:
    """Immutable per-row data. Every array has `row_count` rows.

    A change creates a new instance, so the identity of an instance tells a cache whether the data
    has changed. The `with_*` methods that take user input validate and copy it.
    """

    row_count: int
    labels: Array | None = None
    """The user's labels, or float64 labels after `with_encoded_labels`."""
    weights: Array | None = None
    """One float64 weight per row, even if the user passed one per query."""
    base_margins: Array | None = None
    """float64, of shape (rows,) or (rows, outputs)."""
    query_ids: Array | None = None
    group_ids: Array | None = None
    """The encoded `groups` argument of `fit`."""
    label_lower_bound: Array | None = None
    label_upper_bound: Array | None = None
    has_query_weights: bool = False
    """Whether the user passed one weight per query."""

    @property
    def holdout_groups(self) -> Array | None:
        """An id for each row. Rows with the same id must be held out together."""
        return self.query_ids if self.group_ids is None else self.group_ids

    @property
    def has_bounds(self) -> bool:
        """Whether at least one label bound is set."""
        return self.label_lower_bound is not None or self.label_upper_bound is not None

    def get_base_margins(self, output_count: int) -> Array | None:
        """Return the base margins as a flat array, after checking them against `output_count`."""
        if self.base_margins is None:
            return None
        return as_flat_float64(self.base_margins, "base_margin", output_count)

    def get_input_weights(self) -> Array | None:
        """Return the weights in the form that the user passed: per row or per query."""
        if self.weights is None or self.query_ids is None or not self.has_query_weights:
            return self.weights
        return np.asarray(self.weights[get_query_boundaries(self.query_ids)[:-1]])

    def take(self, rows: Array) -> Self:
        """Return the data of the rows at the given indices."""
        return self.map_arrays(lambda values: values[rows], len(rows))

    def map_arrays(self, function: Callable[[Array], Array], row_count: int) -> Self:
        """Apply `function`, whose results have `row_count` rows, to every array."""

        def apply(values: Array | None) -> Array | None:
            return None if values is None else function(values)

        return replace(
            self,
            row_count=row_count,
            labels=apply(self.labels),
            weights=apply(self.weights),
            base_margins=apply(self.base_margins),
            query_ids=apply(self.query_ids),
            group_ids=apply(self.group_ids),
            label_lower_bound=apply(self.label_lower_bound),
            label_upper_bound=apply(self.label_upper_bound),
        )

    def to_core(self, shard: _core.Shard | None = None) -> CoreTargets:
        """Return views for the core. The labels must be encoded."""
        assert self.labels is not None
        return CoreTargets(
            labels=self.labels.ravel(),
            weights=self.weights,
            base_margins=None if self.base_margins is None else self.base_margins.ravel(),
            query_ids=self.query_ids,
            shard=shard,
        )

    def with_encoded_labels(self, labels: Array, output_count: int) -> Self:
        """Set the output of a `LabelEncoder`, and check the base margins against `output_count`."""
        self.get_base_margins(output_count)
        return replace(self, labels=labels, label_lower_bound=None, label_upper_bound=None)

    def without_labels(self) -> Self:
        """Keep only the weights, base margins and queries, which a model stores for `explain`."""
        return replace(
            self, labels=None, group_ids=None, label_lower_bound=None, label_upper_bound=None
        )

    def with_labels(self, label: ArrayLike) -> Self:
        """Set the labels, which can have any dtype."""
        return replace(self, labels=self._copy_rows(as_array(label, "y"), "y"))

    def with_bounds(self, lower: ArrayLike | None, upper: ArrayLike | None) -> Self:
        """Set each label bound that is not `None`."""

        def convert(bound: ArrayLike | None, current: Array | None, name: str) -> Array | None:
            return current if bound is None else self._copy_rows(as_flat_float64(bound, name), name)

        return replace(
            self,
            label_lower_bound=convert(lower, self.label_lower_bound, "label_lower_bound"),
            label_upper_bound=convert(upper, self.label_upper_bound, "label_upper_bound"),
        )

    def with_weights(self, weight: ArrayLike) -> Self:
        """Set the weights from one value per row, or one per query if the queries are set."""
        weights = as_flat_float64(weight, "sample_weight")
        has_query_weights = False
        hint = " To pass one weight per query, set qid or group first."
        if self.query_ids is not None:
            query_count = len(np.unique(self.query_ids))
            hint = f" sample_weight can also have one value for each of the {query_count} queries."
            has_query_weights = len(weights) == query_count != self.row_count
            if has_query_weights:
                weights = expand_query_weights(weights, self.query_ids)
        weights = self._copy_rows(weights, "sample_weight", hint)
        return replace(self, weights=weights, has_query_weights=has_query_weights)

    def with_base_margins(self, base_margin: ArrayLike) -> Self:
        """Set the base margins."""
        margins = as_floats(as_numbers(base_margin, "base_margin"), np.float64)
        hint = " With several outputs, its shape must be (rows, classes) or (rows, targets)."
        return replace(self, base_margins=self._copy_rows(margins, "base_margin", hint))

    def with_queries(self, qid: ArrayLike | None, group: ArrayLike | None) -> Self:
        """Set the queries from either an id per row (`qid`) or the query sizes (`group`)."""
        if qid is not None and group is not None:
            raise ValueError("qid and group both define the queries. Pass only one of them.")
        if qid is not None:
            return replace(self, query_ids=self._copy_rows(factorize_groups(qid, "qid"), "qid"))
        return replace(self, query_ids=expand_query_sizes(group, self.row_count))

    def with_groups(self, groups: ArrayLike) -> Self:
        """Set the holdout groups from one id per row."""
        group_ids = self._copy_rows(factorize_groups(groups, "groups"), "groups")
        return replace(self, group_ids=group_ids)

    def _copy_rows(self, values: Array, name: str, hint: str = "") -> Array:
        if len(values) != self.row_count:
            raise ValueError(f"{name} has {len(values)} rows, but X has {self.row_count}.{hint}")
        return values.copy()
