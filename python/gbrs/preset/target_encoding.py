"""Count and out-of-fold target encoding of high-cardinality features, during training only.

A native categorical split selects its categories by the labels of the same rows on which it is
scored, so it overfits if there are many categories. Such a feature is therefore replaced by the
counts of its categories and, for each output, their smoothed target means. Each training row gets
the mean of the rows in the other folds.

The mean is computed as a Newton step from the initial margins. For squared error and log loss, that
equals the centered mean label. It also generalizes to other losses, weights and base margins.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gbrs import _core
from gbrs.data.arrays import Array
from gbrs.data.core_matrix import CoreMatrix
from gbrs.data.encoded import EncodedData, InMemoryData
from gbrs.model.constraints import build_core_params
from gbrs.params import UserParams
from gbrs.preset.data import TuningData

_FOLD_COUNT = 8
# The smoothing prior has the weight of this many rows.
_PRIOR_ROW_COUNT = 10
# Each bin adds one category set to the model, which prediction must look up.
_MAX_BIN_COUNT = 32
# A model file lists the categories of each split, so this limit bounds its size.
_MAX_CATEGORY_COUNT = 10_000
# Each output adds one column per encoded feature.
_MAX_OUTPUT_COUNT = 16


class EncodedColumn(NamedTuple):
    """A numeric training column that is derived from a categorical feature."""

    feature: int
    category_bins: Array
    """The uint8 value for a new row, by category code. The last entry is for missing values."""


class CategoryStatistic(NamedTuple):
    """A count or a target mean."""

    by_category: Array
    """The value for new rows."""
    by_row: Array
    """The value for each active training row."""


class TargetEncoder:
    """Replaces categorical features by numeric columns.

    A feature's counts overwrite its column, and its target means are appended to the matrix.

    Parameters
    ----------
    source : EncodedData
        The training features.
    features : list of int
        The categorical features to encode. If it is empty, the encoder is the identity.
    data : TuningData
        The training targets.
    holdout_mask : ndarray of bool or None
        The active rows to encode like new rows, without using their labels.

    Attributes
    ----------
    training_data : EncodedData
        The features to train on.
    """

    def __init__(
        self,
        source: EncodedData,
        features: list[int],
        data: TuningData,
        holdout_mask: Array | None,
    ) -> None:
        self.features = features
        self.training_data = source
        self._source_schema = source.schema
        self._encoded_columns: dict[int, EncodedColumn] = {}
        if features:
            expanded = self._fit_transform(source.get_matrix().to_dense(), data, holdout_mask)
            encodings = {
                feature: encoding
                for feature, encoding in source.schema.encodings.items()
                if feature not in features
            }
            schema = replace(
                source.schema,
                feature_count=expanded.shape[1],
                feature_names=None,
                encodings=encodings,
            )
            self.training_data = InMemoryData(schema, CoreMatrix(expanded, np.nan))

    def transform(self, matrix: CoreMatrix) -> CoreMatrix:
        """Encode rows that are not training rows."""
        if not self.features:
            return matrix
        values = matrix.to_dense()
        expanded = _append_columns(values, self.training_data.schema.feature_count)
        for column, (feature, category_bins) in self._encoded_columns.items():
            expanded[:, column] = category_bins[self._get_codes(values, feature)]
        return CoreMatrix(expanded, np.nan)

    def rewrite_model(self, model: _core.Model) -> _core.Model:
        """Return a model of the source features that is equivalent to `model` after `transform`."""
        return self._split_rewriter.rewrite_splits(model)

    def build_core_params(self, params: UserParams) -> _core.Params:
        """Return core parameters in which an encoded column has its feature's constraints."""
        source_features = list(range(self._source_schema.feature_count))
        for column in range(len(source_features), self.training_data.schema.feature_count):
            source_features.append(self._encoded_columns[column].feature)
        return build_core_params(params, self._source_schema, source_features=source_features)

    @cached_property
    def _split_rewriter(self) -> _core.SplitRewriter:
        return _core.SplitRewriter(
            feature_count=self._source_schema.feature_count,
            category_counts=self._source_schema.category_counts,
            encoded_columns=self._encoded_columns,
        )

    def _fit_transform(self, values: Array, data: TuningData, holdout_mask: Array | None) -> Array:
        """Fill `_encoded_columns`, and return the encoded training rows."""
        fold_by_row = data.assign_folds(_FOLD_COUNT, stratify=False)
        hessian_sums = data.gradient_pairs[..., 1].sum(axis=1)
        outputs = np.argsort(-hessian_sums, kind="stable")[:_MAX_OUTPUT_COUNT]
        gradient_pairs = data.gradient_pairs[outputs]
        if holdout_mask is not None:
            # In a fold of their own, holdout rows get the means of all other rows.
            gradient_pairs[:, holdout_mask] = 0
            fold_by_row[holdout_mask] = _FOLD_COUNT

        source_count = self._source_schema.feature_count
        expanded = _append_columns(values, source_count + len(self.features) * len(outputs))
        for index, feature in enumerate(self.features):
            codes = self._get_codes(values, feature)[data.active_rows]
            categories = self._source_schema.categories[feature].values
            merged_codes = _merge_rare_categories(codes, categories)
            statistics = _iter_binned_statistics(
                merged_codes[codes], merged_codes.max() + 1, fold_by_row, gradient_pairs
            )
            first_mean_column = source_count + index * len(outputs)
            columns = [feature, *range(first_mean_column, first_mean_column + len(outputs))]
            for column, statistic in zip(columns, statistics, strict=True):
                expanded[data.active_rows, column] = statistic.by_row
                category_bins = statistic.by_category.astype(np.uint8)[merged_codes]
                self._encoded_columns[column] = EncodedColumn(feature, category_bins)
        return expanded

    def _get_codes(self, values: Array, feature: int) -> Array:
        """Return a feature's integer codes, with one extra code for missing values."""
        missing_code = len(self._source_schema.categories[feature].values)
        return np.nan_to_num(values[:, feature], nan=missing_code).astype(np.intp)


def compute_target_means(
    codes: Array, category_count: int, fold_by_row: Array, gradient_pairs: Array
) -> CategoryStatistic:
    """Return the smoothed Newton steps of one output, given `gradient_pairs` of shape (rows, 2).

    A category's value uses all rows, and a row's value uses only the rows of the other folds.
    """
    fold_count = fold_by_row.max() + 1
    bin_indices = codes * fold_count + fold_by_row
    fold_sums = np.stack(
        [
            np.bincount(bin_indices, values, category_count * fold_count)
            for values in gradient_pairs.T
        ]
    ).reshape(2, category_count, fold_count)
    total_sums = fold_sums.sum(axis=2, keepdims=True)
    _, total_hessians = total_sums
    tiny = np.finfo(np.float32).tiny
    prior = max(_PRIOR_ROW_COUNT * total_hessians.sum() / len(codes), tiny)

    def compute_steps(gradients: Array, hessians: Array) -> Array:
        overall_ratio = gradients.sum(axis=0) / np.maximum(hessians.sum(axis=0), tiny)
        return np.asarray((overall_ratio * hessians - gradients) / (hessians + prior))

    return CategoryStatistic(
        by_category=compute_steps(*total_sums)[:, 0],
        by_row=compute_steps(*(total_sums - fold_sums))[codes, fold_by_row],
    )


def _append_columns(values: Array, column_count: int) -> Array:
    """Copy `values` into a zero-padded float32 matrix with `column_count` columns."""
    expanded = np.zeros((len(values), column_count), np.float32, order="F")
    expanded[:, : values.shape[1]] = values
    return expanded


def _merge_rare_categories(codes: Array, categories: Sequence[str | int]) -> Array:
    """Return a new code for each category and for missing values. The rarest may share one."""
    merged_codes = np.arange(len(categories) + 1)
    if len(categories) > _MAX_CATEGORY_COUNT:
        # Ties are broken by hash, because the order of names or rows may correlate with the labels.
        hashes = np.array([zlib.crc32(ascii(category).encode()) for category in categories])
        counts = np.bincount(codes, minlength=len(merged_codes))[:-1]
        rarest_first = np.lexsort((hashes, counts))
        merged_codes[rarest_first[:-_MAX_CATEGORY_COUNT]] = rarest_first[0]
    _, consecutive_codes = np.unique(merged_codes, return_inverse=True)
    return consecutive_codes


def _iter_binned_statistics(
    codes: Array, category_count: int, fold_by_row: Array, gradient_pairs: Array
) -> Iterator[CategoryStatistic]:
    """Yield the bin indices of the counts, and then those of each output's target means."""
    counts = np.bincount(codes, minlength=category_count)
    yield _bin_statistic(CategoryStatistic(counts, counts[codes]), counts)
    for output_pairs in gradient_pairs:
        means = compute_target_means(codes, category_count, fold_by_row, output_pairs)
        yield _bin_statistic(means, counts)


def _bin_statistic(statistic: CategoryStatistic, counts: Array) -> CategoryStatistic:
    """Bin a statistic, with cuts between the categories' values at quantiles of the rows."""
    distinct, value_indices = np.unique(statistic.by_category, return_inverse=True)
    cumulative_counts = np.bincount(value_indices, counts).cumsum()[:-1]
    cut_indices = np.arange(len(cumulative_counts))
    if len(cut_indices) >= _MAX_BIN_COUNT:
        quantile_counts = np.arange(1, _MAX_BIN_COUNT) * counts.sum() / _MAX_BIN_COUNT
        nearest = cumulative_counts.searchsorted(quantile_counts)
        cut_indices = np.unique(nearest.clip(max=cut_indices[-1]))
    cuts = (distinct[cut_indices] + distinct[cut_indices + 1]) / 2
    return CategoryStatistic(
        cuts.searchsorted(statistic.by_category), cuts.searchsorted(statistic.by_row)
    )
