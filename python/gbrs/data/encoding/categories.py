"""Ordinal encoding of categorical features."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gbrs._messages import format_items, warn
from gbrs.data.arrays import Array, is_missing, is_real_type
from gbrs.data.columns import CategoricalColumn, CategoryOrder
from gbrs.data.encoding.scaling import get_missing_mask

MAX_CATEGORY_COUNT = 2**24
# The heuristics that detect a wrongly typed column need at least this many rows or categories.
_MIN_SAMPLE_SIZE = 20
# Each unused code is an empty bin in every histogram, so this bounds the cost of filling gaps.
_MAX_GAP_COUNT = 1024


@dataclass
class CategoryStats:
    """The categories that occur in some rows of a column, and those that its dtype declares."""

    values: set[str | int]
    row_count: int
    """The number of rows whose value is not missing."""
    is_numeric: bool
    """Whether the column has a numeric dtype, and `feature_types` declared it categorical."""
    is_declared: bool
    """Whether the user declared the column categorical, by its dtype or by `feature_types`."""
    levels: tuple[Any, ...] | None
    """The dtype's categories in their order, or `None` if `values` are to be sorted."""
    order: CategoryOrder
    integer_dtype: str
    has_negative_values: bool
    """Whether a numeric column has a negative number, which denotes a missing category."""

    @classmethod
    def from_column(
        cls, column: Array | CategoricalColumn, missing: float, active_mask: Array | None, name: str
    ) -> Self:
        """Collect the categories of the active rows."""
        is_numeric = not isinstance(column, CategoricalColumn)
        categorical = _as_categorical(column, missing)
        codes = categorical.codes if active_mask is None else categorical.codes[active_mask]
        counts = np.bincount(codes.astype(np.intp) + 1)[1:]
        used_categories = [categorical.categories[code] for code in np.flatnonzero(counts).tolist()]
        values = set(_normalize_categories(used_categories, missing, name)) - {None}
        negative_values = {value for value in values if value < 0} if is_numeric else set()
        return cls(
            values=values - negative_values,
            row_count=int(counts.sum()),
            is_numeric=is_numeric,
            is_declared=categorical.is_declared,
            levels=_get_levels(categorical, missing, name),
            order=categorical.order,
            integer_dtype=categorical.integer_dtype,
            has_negative_values=bool(negative_values),
        )

    def merge(self, other: CategoryStats) -> None:
        """Add the statistics of later rows."""
        self.values |= other.values
        self.row_count += other.row_count
        self.is_numeric &= other.is_numeric
        self.is_declared &= other.is_declared
        self.has_negative_values |= other.has_negative_values
        if self.integer_dtype != other.integer_dtype:
            self.integer_dtype = "int64"
        if self.levels != other.levels:
            self.levels = self._merge_different_levels(other)

    def _merge_different_levels(self, other: CategoryStats) -> tuple[Any, ...] | None:
        """Return the levels that concatenating the two columns would give.

        Arrow appends new dictionary entries, whereas pandas discards the categorical dtype.
        """
        if self.levels is None or other.levels is None:
            return None
        if self.order == other.order == "dictionary":
            return tuple(dict.fromkeys(self.levels + other.levels))
        return None


class EncodedCategories(NamedTuple):
    """The result of `CategoryEncoding.encode`."""

    codes: Array
    """Each row's code as float32, or NaN if its value is missing or unknown."""
    unknown_values: list[Any]


@dataclass(frozen=True)
class CategoryEncoding:
    """The mapping from categories to the codes 0, 1, ..."""

    values: tuple[str, ...] | tuple[int, ...]
    """The categories by code. The order decides ties between splits, so it is that of XGBoost."""
    is_numeric: bool
    """Whether the input was numbers that `feature_types` declared, not a categorical dtype."""
    unseen_values: frozenset[int] = frozenset()
    """The numbers in `values` that only fill gaps. Encoding treats them as unknown."""
    integer_dtype: str = "int64"
    """The dtype of integer `values`. XGBoost rejects a data frame whose levels have another."""
    has_negative_values: bool = False
    """Whether negative numbers denoted missing values during fit. XGBoost sends them left."""

    @classmethod
    def from_stats(cls, stats: CategoryStats, missing: float, name: str) -> Self:
        """Assign codes to the categories, and warn if the column seems to be wrongly typed."""
        # This detects a column that has strings in some batches and numbers in others.
        used_values = tuple(sorted(_normalize_categories(list(stats.values), missing, name)))
        if stats.is_numeric:
            values = _fill_gaps(used_values)
            unseen_values = frozenset(values).difference(used_values)
        else:
            values = stats.levels or used_values
            unseen_values = frozenset()
        if len(values) > MAX_CATEGORY_COUNT:
            raise ValueError(
                f"{name} has {len(values)} categories, but the limit is {MAX_CATEGORY_COUNT}"
            )
        _warn_if_not_categorical(used_values, stats, name)
        return cls(
            values, stats.is_numeric, unseen_values, stats.integer_dtype, stats.has_negative_values
        )

    @property
    def kind(self) -> str:
        """The term that messages use for the values."""
        return "text" if self.values and isinstance(self.values[0], str) else "categories"

    @property
    def fits_float32(self) -> bool:
        """Whether every value is a valid XGBoost category code."""
        return all(
            isinstance(value, int) and 0 <= value < MAX_CATEGORY_COUNT for value in self.values
        )

    @cached_property
    def is_ambiguous_in_array(self) -> bool:
        """Whether an array could contain either values or codes, with different results.

        XGBoost reads codes from an array even if the model was fitted on a data frame.
        """
        return not self.is_numeric and self.values != tuple(range(len(self.values)))

    @cached_property
    def codes(self) -> dict[Any, int]:
        """The code of each known category."""
        return {
            value: code for code, value in enumerate(self.values) if value not in self.unseen_values
        }

    def encode(
        self, column: Array | CategoricalColumn, missing: float, name: str
    ) -> EncodedCategories:
        """Map each row's value to its code."""
        input_codes, categories, *_ = _as_categorical(column, missing)
        get_code = self.codes.get
        # The last entry serves the input code -1, which denotes a missing value.
        lookup_table = np.array(
            [*(get_code(category, math.nan) for category in categories), math.nan], np.float32
        )
        # Only the categories that are unmatched and occur in a row need to be normalized.
        unmatched = np.flatnonzero(np.isnan(lookup_table[:-1]))
        if unmatched.size:
            unmatched = unmatched[np.isin(unmatched, input_codes)]
        values = _normalize_categories(
            [categories[index] for index in unmatched.tolist()], missing, name
        )
        lookup_table[unmatched] = [get_code(value, math.nan) for value in values]

        unknown = [value for value in values if value is not None and value not in self.codes]
        if self.values and unknown:
            actual_kind = "text" if isinstance(unknown[0], str) else "numbers"
            if (actual_kind == "text") != (self.kind == "text"):
                raise TypeError(
                    f"{name} contained {self.kind} such as {self.values[0]!r} during fit, but now "
                    f"contains {actual_kind} such as {unknown[0]!r}. Convert it to the original "
                    "type."
                )
        unknown = [value for value in unknown if not (self.is_numeric and value < 0)]
        return EncodedCategories(lookup_table.take(input_codes), unknown)


def _get_levels(column: CategoricalColumn, missing: float, name: str) -> tuple[Any, ...] | None:
    """Return the categories in their declared order, if they are all strings or all integers."""
    if column.order == "sorted":
        return None
    types = set(map(type, column.categories)) - {type(None)}
    if not (types == {int} or all(issubclass(level_type, str) for level_type in types)):
        return None
    levels = dict.fromkeys(_normalize_categories(column.categories, missing, name))
    levels.pop(None, None)
    return tuple(levels)


def _fill_gaps(numbers: tuple[Any, ...]) -> tuple[Any, ...]:
    """Extend the sorted `numbers` to 0, 1, ..., unless that adds more than `_MAX_GAP_COUNT`.

    XGBoost has a bin for each code up to the largest. An empty bin affects the trees: it counts
    toward `max_cat_to_onehot`, and it allows a split of the missing values from all others.
    """
    if not numbers or numbers[-1] + 1 - len(numbers) > _MAX_GAP_COUNT:
        return numbers
    return tuple(range(numbers[-1] + 1))


def _warn_if_not_categorical(
    values: tuple[str, ...] | tuple[int, ...], stats: CategoryStats, name: str
) -> None:
    sample = values[:: 1 + len(values) // 100]
    numbers = []
    if not stats.is_declared:
        numbers = [number for number in map(parse_number, sample) if number is not None]
    looks_continuous = len(numbers) >= _MIN_SAMPLE_SIZE or any(number % 1 for number in numbers)
    if looks_continuous and len(numbers) >= 0.75 * len(sample):
        warn(
            f"{name} contains numbers as text, such as {format_items(sample[:2])}, which are "
            "treated as unordered categories. Convert it to numbers, or to a categorical dtype if "
            "that is intended."
        )
    elif stats.row_count >= _MIN_SAMPLE_SIZE and len(values) > 0.9 * stats.row_count:
        warn(
            f"{name} has {len(values)} categories in {stats.row_count} rows, so splits on it will "
            "overfit. Drop it if it is an id or free text, or convert it if it contains dates."
        )


def _as_categorical(column: Array | CategoricalColumn, missing: float) -> CategoricalColumn:
    if isinstance(column, CategoricalColumn):
        return column
    present_mask = ~(get_missing_mask(column, missing) | np.isnan(np.asarray(column)))
    values = np.asarray(column)[present_mask]
    codes = np.full(len(column), -1)
    # For small integers, counting is much faster than sorting.
    is_small = values.size and values.min() >= -1 and values.max() <= len(values)
    if is_small and ((integers := values.astype(np.intp)) == values).all():
        occurs = np.bincount(integers + 1) > 0
        categories = np.flatnonzero(occurs) - 1
        codes[present_mask] = (np.cumsum(occurs) - 1)[integers + 1]
    else:
        categories, codes[present_mask] = np.unique(values, return_inverse=True)
    return CategoricalColumn(codes, categories.tolist(), is_declared=True)


def _normalize_categories(categories: list[Any], missing: float, name: str) -> list[Any]:
    """Convert categories to all strings or all integers, with `None` for a missing value.

    Other objects, such as intervals, are converted to strings.
    """

    def normalize(category: Any) -> str | int | None:
        if is_missing(category):
            return None
        if not is_real_type(type(category)):
            return str.__str__(category) if isinstance(category, str) else str(category)
        if not math.isfinite(category) or category != int(category):
            raise ValueError(
                f"{name} is categorical, but contains {category!r}. Categories must be strings or "
                "integers."
            )
        return None if category == missing else int(category)

    values = [value if type(value) is str else normalize(value) for value in categories]
    example_by_type = {type(value): value for value in values if value is not None}
    if len(example_by_type) > 1:
        raise TypeError(
            f"{name} contains both strings and numbers, such as "
            f"{format_items(list(example_by_type.values()))}. Use only one of these types."
        )
    return values


def parse_number(text: Any) -> float | None:
    """Return the finite number that `text` spells, or `None`."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
