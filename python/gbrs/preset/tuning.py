"""The preset's entry point, which runs at the start of a fit."""

from typing import NamedTuple

import numpy as np

from gbrs.data.arrays import Array
from gbrs.data.encoded import EncodedData
from gbrs.data.meta_info import MetaInfo
from gbrs.model.fitted_model import PresetResult
from gbrs.params import UserParams
from gbrs.preset.data import TuningData, ValidationSet
from gbrs.preset.search import ParamSearch
from gbrs.preset.target_encoding import TargetEncoder
from gbrs.preset.trials import TrialRunner

# A feature with at most this many categories always uses native categorical splits.
_MAX_NATIVE_CATEGORY_COUNT = 16
# With fewer rows per category, native categorical splits only fit noise.
_MIN_ROWS_PER_CATEGORY = 5


class TuningResult(NamedTuple):
    """The preset's decisions, and the encoder that provides the features to train on."""

    result: PresetResult
    target_encoder: TargetEncoder


def tune(
    params: UserParams,
    encoded: EncodedData,
    info: MetaInfo,
    strata: Array,
    validation: ValidationSet | None,
    has_early_stopping: bool,
) -> TuningResult:
    """Choose the parameters of a fit, and the features to target-encode.

    Parameters
    ----------
    params : UserParams
        The user's parameters, which the preset does not override.
    encoded : EncodedData
        The training features.
    info : MetaInfo
        The encoded labels, the effective weights and the holdout groups.
    strata : ndarray of shape (rows,)
        The values by which the folds are stratified.
    validation : ValidationSet or None
        The rows on which to score trials, or `None` to use folds of the training rows.
    has_early_stopping : bool
        Whether the user has configured early stopping.
    """
    data = TuningData(params.core_params, info, strata)

    def create_search(encoded_features: list[int]) -> ParamSearch:
        return ParamSearch(params, data, TrialRunner(data, encoded, encoded_features, validation))

    category_counts = _find_encodable_features(params, encoded, data.active_rows)
    search = create_search(list(category_counts))
    # Target means hide a category that acts through interactions, such as a trend per shop, so
    # native splits are also tried for every feature that has enough rows per category.
    high_cardinality_features = [
        feature
        for feature, category_count in category_counts.items()
        if category_count * _MIN_ROWS_PER_CATEGORY > len(data.active_rows)
    ]
    if len(high_cardinality_features) < len(category_counts):
        native_search = create_search(high_cardinality_features)
        if native_search.has_better_pilot_than(search):
            search = native_search
    target_encoder = search.runner.target_encoder
    result = PresetResult(search.choose_params(has_early_stopping), tuple(target_encoder.features))
    return TuningResult(result, target_encoder)


def _find_encodable_features(
    params: UserParams, encoded: EncodedData, active_rows: Array
) -> dict[int, int]:
    """Return the number of used categories of each feature that may be target-encoded."""
    values = encoded.get_matrix().values
    # Target encoding would make a sparse matrix dense.
    if not isinstance(values, np.ndarray) or params["max_cat_threshold"] is not None:
        return {}
    min_count = max(_MAX_NATIVE_CATEGORY_COUNT + 1, params["max_cat_to_onehot"] or 0)
    used_counts = {
        feature: _count_used_categories(values[active_rows, feature])
        for feature, category_count in sorted(encoded.schema.category_counts.items())
        if category_count >= min_count
    }
    return {feature: count for feature, count in used_counts.items() if count >= min_count}


def _count_used_categories(codes: Array) -> int:
    return int(np.count_nonzero(np.bincount(codes[~np.isnan(codes)].astype(np.intp))))
