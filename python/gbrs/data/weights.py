"""Sample weights and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gbrs import _core
from gbrs._messages import format_items
from gbrs.data.arrays import Array, as_floats


def multiply_weights(weights: Array | None, multipliers: Array | None) -> Array | None:
    """Return the elementwise product, where `None` means all ones. One operand is not copied."""
    if multipliers is None:
        return weights
    return multipliers if weights is None else weights * multipliers


def get_positive_weight_mask(weights: Array | None, row_count: int) -> Array | None:
    """Return a mask of the rows with nonzero float32 weight, or `None` if no row is excluded.

    Invalid weights (negative, all zero or of the wrong length) are left for the core to reject.
    """
    if weights is None or len(weights) != row_count:
        return None
    mask = as_floats(weights, np.float32) != 0
    return mask if mask.any() and not mask.all() else None


def compute_class_weights(
    class_weight: str | Mapping[Any, float],
    labels: Array,
    classes: Array | None,
    weights: Array | None,
    shard: _core.Shard,
) -> Array:
    """Return the multiplier that `class_weight` applies to each row's weight.

    Parameters
    ----------
    class_weight : "balanced" or mapping
        The parameter's value. A mapping is keyed by class label.
    labels : ndarray of shape (rows,)
        Each row's index into `classes`.
    classes : ndarray or None
        The class labels, or `None` if the objective has no classes.
    weights : ndarray of shape (rows,) or None
        The sample weights, which "balanced" takes into account.
    shard : Shard
        The local rows. "balanced" sums the weights over all workers.
    """
    if classes is None or labels.ndim > 1 or (labels % 1 != 0).any():
        raise ValueError("class_weight requires a classification objective and one class per row")
    class_labels = classes.tolist()
    if isinstance(class_weight, str):
        weights = np.ones(len(labels)) if weights is None else weights
        totals = np.array(shard.sum_class_weights(labels, weights, len(class_labels)))
        multipliers = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    elif unknown := [label for label in class_weight if label not in class_labels]:
        raise ValueError(
            f"class_weight has the key(s) {format_items(unknown)}, but the classes are "
            f"{format_items(class_labels)}"
        )
    else:
        multipliers = np.array([class_weight.get(label, 1) for label in class_labels], float)
    return np.asarray(multipliers[labels.astype(int)])
