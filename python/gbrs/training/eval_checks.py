"""Detects evaluation sets that are inconsistent with the training data."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gbrs._messages import format_items, warn
from gbrs.data.arrays import Array
from gbrs.data.core_matrix import CoreMatrix
from gbrs.data.encoding.encoder import FeatureEncoder
from gbrs.data.encoding.scaling import AffineTransform

_MAX_SAMPLE_ROWS = 500


@contextmanager
def name_eval_set_in_errors(name: str) -> Iterator[None]:
    """Prefix the message of a `TypeError` or `ValueError` with the evaluation set's `name`."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (f"evaluation set {name!r}: {error}",)
        raise


def check_no_query_metrics(metrics: list[Any]) -> None:
    """Reject ranking metrics for an evaluation set that, unlike the training data, has no queries.

    The whole set would be scored as one query, which would be misleading.
    """
    for metric in metrics:
        if isinstance(metric, str) and re.match(r"(ndcg|map|pre)\b", metric):
            raise ValueError(
                f"{metric} is a mean over queries, so it needs qid or group, as the training data "
                "has. In fit, pass eval_qid or eval_group."
            )


def warn_if_out_of_range(
    encoder: FeatureEncoder, training_matrix: CoreMatrix, eval_matrix: CoreMatrix, name: str
) -> None:
    """Warn if the medians of most features lie far outside their ranges in the training data.

    The typical cause is a scikit-learn `Pipeline`, which transforms `X` but not `eval_set`.
    """
    if not all(isinstance(matrix.values, np.ndarray) for matrix in (training_matrix, eval_matrix)):
        return
    training_sample = _sample_sorted_columns(encoder, training_matrix)
    eval_sample = _sample_sorted_columns(encoder, eval_matrix)
    median_rows = (~np.isnan(eval_sample)).sum(axis=0, keepdims=True) // 2
    medians = np.take_along_axis(eval_sample, median_rows, axis=0)[0]
    # Categories have no range, and later timestamps are expected to lie outside the range.
    exempt_features = [
        feature
        for feature, encoding in encoder.schema.encodings.items()
        if not isinstance(encoding, AffineTransform)
    ]
    with np.errstate(invalid="ignore"):
        minimums = training_sample[0]
        maximums = np.fmax.reduce(training_sample)
        is_comparable = (minimums < maximums) & ~np.isnan(medians)
        is_comparable[exempt_features] = False
        distances = np.maximum(minimums - medians, medians - maximums)
        is_outside = is_comparable & (distances > (maximums - minimums) / 4)
    outside_features = np.flatnonzero(is_outside).tolist()
    if len(outside_features) > 1 and 2 * len(outside_features) > is_comparable.sum():
        names = [encoder.schema.get_feature_name(feature) for feature in outside_features]
        warn(
            f"the evaluation set {name!r} lies far outside the training range in "
            f"{format_items(names)}. It may have skipped the preprocessing. In a Pipeline, use "
            "validation_fraction."
        )


def _sample_sorted_columns(encoder: FeatureEncoder, matrix: CoreMatrix) -> Array:
    """Return evenly spaced rows in the user's units, with each column sorted and NaN last."""
    stride = 1 + matrix.row_count // _MAX_SAMPLE_ROWS
    sample = CoreMatrix(np.asarray(matrix.values)[::stride], matrix.missing)
    return np.sort(encoder.inverse_transform(sample), axis=0)
