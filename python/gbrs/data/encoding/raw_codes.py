"""Categorical features of XGBoost models that store category codes without category names."""

from typing import Any, Self, override

import numpy as np

from gbrs.data.arrays import Array, as_floats
from gbrs.data.columns import CategoricalColumn, Column, describe_kind, is_all_missing
from gbrs.data.encoding.categories import MAX_CATEGORY_COUNT, CategoryEncoding, EncodedCategories
from gbrs.data.encoding.scaling import get_missing_mask


class RawCodeEncoding(CategoryEncoding):
    """An encoding whose `values` are the XGBoost codes that the model distinguishes.

    All other codes map to one extra category, which goes left at every split.
    """

    @override
    def encode(
        self, column: Array | CategoricalColumn, missing: float, name: str
    ) -> EncodedCategories:
        raw_codes = _read_raw_codes(column, missing, name)
        model_codes = np.array(self.values, np.float32)
        order = np.argsort(model_codes)
        sorted_indices = np.searchsorted(model_codes, raw_codes, sorter=order)
        nearest = order[sorted_indices.clip(max=len(model_codes) - 1)]
        codes = np.where(model_codes[nearest] == raw_codes, nearest, len(model_codes))
        codes = np.where(np.isnan(raw_codes), np.nan, codes).astype(np.float32)
        return EncodedCategories(codes, unknown_values=[])

    def with_codes_from(self, column: Column, missing: float, name: str) -> Self:
        """Append the new codes of `column`, so that new trees can distinguish them."""
        raw_codes = _read_raw_codes(column, missing, name)
        raw_codes = np.unique(raw_codes[~np.isnan(raw_codes)])
        invalid_codes = raw_codes[(raw_codes < 0) | (raw_codes >= MAX_CATEGORY_COUNT)]
        if invalid_codes.size:
            example = "a negative number" if invalid_codes[0] < 0 else invalid_codes[0]
            raise ValueError(
                f"{name} contains {example}, but training requires codes from 0 to "
                f"{MAX_CATEGORY_COUNT - 1}. Use NaN for a missing value."
            )
        values: Any = dict.fromkeys([*self.values, *raw_codes.astype(int).tolist()])
        return type(self)(tuple(values), is_numeric=True)


def _read_raw_codes(column: Column, missing: float, name: str) -> Array:
    """Read codes as XGBoost does: cast to float32 and rounded down. Missing values become NaN."""
    if isinstance(column, np.ndarray):
        codes = np.floor(as_floats(column, np.float32))
        return np.where(get_missing_mask(column, missing), np.float32(np.nan), codes)
    if not is_all_missing(column):
        raise TypeError(
            f"{name} contains {describe_kind(column)}, but XGBoost saved this model without the "
            "names of its categories. Pass the codes that it was trained on as numbers, with NaN "
            "for missing values."
        )
    row_count = len(column.codes if isinstance(column, CategoricalColumn) else column.ticks)
    return np.full(row_count, np.nan, np.float32)
