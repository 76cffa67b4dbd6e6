"""The names and encodings of a model's features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gbrs._messages import format_items
from gbrs.data.encoding.categories import CategoryEncoding
from gbrs.data.encoding.raw_codes import RawCodeEncoding
from gbrs.data.encoding.scaling import MAX_EXACT_INTEGER, AffineTransform
from gbrs.data.encoding.temporal import TemporalEncoding

type Encoding = AffineTransform | TemporalEncoding | CategoryEncoding
# A threshold in encoded units, or the codes of the categories that go right.
type SplitCondition = float | list[int]


@dataclass(frozen=True, eq=False)
class Schema:
    """The features that a model was fitted on."""

    feature_count: int
    feature_names: tuple[str, ...] | None
    encodings: dict[int, Encoding]
    """By feature. A feature without an entry is numeric, and is cast directly to float32."""
    missing: float
    """A sentinel that denotes a missing value, in addition to NaN."""
    all_missing_features: frozenset[int] = frozenset()
    """The features that had only missing values during fit, so that their type is unknown."""
    absent_is_missing: bool = False
    """Whether the entries that a sparse matrix does not store are missing, as opposed to zero."""
    was_sparse: bool = False
    """Whether the training data was sparse."""

    @cached_property
    def categories(self) -> dict[int, CategoryEncoding]:
        """The encoding of each categorical feature."""
        return {
            feature: encoding
            for feature, encoding in self.encodings.items()
            if isinstance(encoding, CategoryEncoding)
        }

    @property
    def category_counts(self) -> dict[int, int]:
        """The number of categories of each categorical feature."""
        return {feature: len(encoding.values) for feature, encoding in self.categories.items()}

    @cached_property
    def has_explicit_names(self) -> bool:
        """Whether the features have names other than pandas's defaults 0, 1, ..."""
        return any(name != str(feature) for feature, name in enumerate(self.feature_names or ()))

    def get_feature_name(self, feature: int) -> str:
        """Return the name that dumps and messages use for a feature."""
        return f"f{feature}" if self.feature_names is None else self.feature_names[feature]

    def get_transform(self, feature: int) -> AffineTransform:
        """Return a feature's transform, which is the identity if it has none."""
        encoding = self.encodings.get(feature)
        if isinstance(encoding, TemporalEncoding):
            return encoding.transform
        return encoding if isinstance(encoding, AffineTransform) else AffineTransform()

    def decode_threshold(self, feature: int, condition: SplitCondition) -> float | None:
        """Return a split's threshold in the user's units, or `None` for a categorical split."""
        if isinstance(condition, list):
            return None
        return self.get_transform(feature).decode(condition)

    def decode_categories(self, feature: int, condition: SplitCondition) -> list[Any] | None:
        """Return the categories that a split sends right, or `None` for a numeric split."""
        if not isinstance(condition, list):
            return None
        return [self.categories[feature].values[code] for code in condition]

    def format_condition(
        self,
        feature: int,
        condition: SplitCondition,
        goes_left: bool = True,
        max_categories: int = 5,
    ) -> str:
        """Format the predicate that holds for the non-missing values on one side of a split."""
        name = self.get_feature_name(feature)
        encoding = self.encodings.get(feature)
        if not isinstance(condition, list):
            threshold = self.get_transform(feature).decode(condition)
            if isinstance(encoding, TemporalEncoding):
                text = encoding.format_value(threshold)
            else:
                text = _format_exactly(threshold)
            return f"{name} {'<' if goes_left else '>='} {text}"

        # List the smaller side. The left side of raw codes includes every unlisted code.
        values = self.categories[feature].values
        left_count = len(values) - len(condition)
        lists_left = 0 < left_count < len(condition) and not isinstance(encoding, RawCodeEncoding)
        codes: Sequence[int] = condition
        if lists_left:
            codes = sorted(set(range(len(values))) - set(condition))
        text = format_items([values[code] for code in codes], max_categories)
        return f"{name} {'in' if lists_left == goes_left else 'not in'} {{{text}}}"


def _format_exactly(value: float) -> str:
    """Format `value` with the fewest digits that identify it: as float32 if that is exact."""
    with np.errstate(over="ignore"):
        rounded = np.float32(value)
    if float(rounded) == value and abs(value) < MAX_EXACT_INTEGER:
        value = float(str(rounded))
    return repr(value).removesuffix(".0")
