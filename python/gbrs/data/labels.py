"""Encoding of labels as the float64 values that the core trains on."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gbrs import _core
from gbrs._messages import format_items
from gbrs.data.arrays import Array, as_flat_float64, as_vector, count_columns
from gbrs.data.dataset import Dataset
from gbrs.data.factorize import factorize
from gbrs.data.meta_info import MetaInfo
from gbrs.data.weights import get_positive_weight_mask


class EncodedLabels(NamedTuple):
    """Labels for the core, with the encoder that produced them."""

    values: Array
    """float64, of shape (rows,) or (rows, columns). The core rejects NaN, a missing label."""
    encoder: LabelEncoder

    @property
    def classes(self) -> Array | None:
        """The encoder's classes."""
        return self.encoder.classes


@dataclass(frozen=True, eq=False)
class LabelEncoder:
    """The mapping from a user's labels to the core's labels. A fitted model stores one."""

    classes: Array | None = None
    """The class label of each of the codes 0, 1, ..., or `None` if there are no classes."""
    column_count: int = 1
    """The number of label values per row: one per target, or two bounds."""
    reads_bounds: bool = False
    """Whether the labels are a lower and an upper bound on a survival time."""

    @classmethod
    def from_params(cls, core_params: _core.Params, classes: Array | None) -> Self:
        """Reconstruct the encoder of a model that was trained with `core_params`."""
        reads_bounds = core_params.objective_info.task == "interval_survival"
        return cls(classes, core_params.label_column_count, reads_bounds)

    @classmethod
    def fit_transform(
        cls,
        dataset: Dataset,
        objective: _core.ObjectiveInfo | None,
        *,
        class_count: int | None = None,
        classes: Array | None = None,
    ) -> EncodedLabels:
        """Fit an encoder to the training labels, and encode them.

        Finding the classes already computes the codes, so a separate `transform` would repeat
        that work and copy the labels.

        Parameters
        ----------
        dataset : Dataset
            The training data. If it is distributed, the classes are those of all workers.
        objective : ObjectiveInfo or None
            The user's objective. If it is `None`, the labels must be binary.
        class_count : int, optional
            The `num_class` parameter.
        classes : ndarray, optional
            Known classes, such as those of the full dataset when `dataset` is one fold.
        """
        task = None if objective is None else objective.task
        reads_bounds = task == "interval_survival"
        labels = _select_labels(dataset.info, reads_bounds)
        column_count = count_columns(labels)

        if classes is not None or reads_bounds:
            encoder = cls(classes, column_count, reads_bounds)
        elif column_count > 1 and task in (None, "regression", "binary"):
            return _fit_multi_target(labels, task)
        elif task not in (None, "binary", "multiclass"):
            encoder = cls()
        elif objective is not None and objective.is_probability_regression:
            return EncodedLabels(as_flat_float64(labels, "y"), cls(np.arange(2)))
        elif dataset.is_distributed and column_count == 1:
            distinct_labels, weights = _gather_distinct_labels(dataset, labels)
            encoder = _fit_classes(distinct_labels, weights, task, class_count).encoder
        else:
            return _fit_classes(labels, dataset.info.weights, task, class_count)
        return EncodedLabels(encoder.encode(labels), encoder)

    def has_labels(self, dataset: Dataset) -> bool:
        """Return whether `dataset` has labels, or bounds that this encoder reads."""
        return dataset.info.labels is not None or (self.reads_bounds and dataset.info.has_bounds)

    def transform(self, dataset: Dataset) -> Array:
        """Encode the labels of `dataset`. Raise `ValueError` if it has none, or a new class."""
        return self.encode(_select_labels(dataset.info, self.reads_bounds))

    def encode(self, labels: Array) -> Array:
        """Encode an array of labels as float64."""
        if self.reads_bounds and count_columns(labels) != 2:
            raise ValueError(
                f'y has shape {labels.shape}, but objective "survival:aft" requires two columns: a '
                "lower and an upper bound on each time. Use equal bounds for an event, and an "
                "upper bound of inf for a censored time."
            )
        if self.column_count > 1:
            return as_flat_float64(labels, "y", self.column_count).reshape(-1, self.column_count)
        labels = as_vector(labels, "y")
        if self.classes is None:
            return as_flat_float64(labels, "y")
        return _encode_classes(labels, self.classes)


def _select_labels(info: MetaInfo, reads_bounds: bool) -> Array:
    """Return the labels, or the bounds as two columns if they are set and `reads_bounds`."""
    if reads_bounds and info.has_bounds:
        if info.label_lower_bound is None or info.label_upper_bound is None:
            name = "label_lower_bound" if info.label_lower_bound is None else "label_upper_bound"
            raise ValueError(f'objective "survival:aft" also requires {name}')
        return np.column_stack([info.label_lower_bound, info.label_upper_bound])
    if info.labels is None:
        hint = '. Only objective "survival:aft" reads label bounds.' if info.has_bounds else ""
        raise ValueError(f"training requires y to be passed, but the target y is None{hint}")
    return info.labels


def _gather_distinct_labels(dataset: Dataset, labels: Array) -> tuple[Array, Array]:
    """Return each worker's distinct labels, and a weight of 0 for those in no weighted row."""
    codes, uniques = factorize(as_vector(labels, "y"), "y")
    active_mask = get_positive_weight_mask(dataset.info.weights, len(labels))
    active_codes = codes if active_mask is None else codes[active_mask]
    has_weight = np.isin(np.arange(len(uniques)), active_codes)
    # One label above the limit suffices to report that there are too many classes.
    limit = _core.MAX_CLASS_COUNT + 1
    all_uniques, all_has_weight = zip(
        *dataset.all_gather((uniques[:limit], has_weight[:limit])), strict=True
    )
    return np.concatenate(all_uniques), np.concatenate(all_has_weight).astype(float)


def _fit_multi_target(labels: Array, task: str | None) -> EncodedLabels:
    """Encode one column per output. Except in regression, each column is a binary label."""
    classes = None if task == "regression" else np.arange(2)
    encoder = LabelEncoder(classes, count_columns(labels))
    values = encoder.encode(labels)
    if task is None and not np.isin(values, (0, 1)).all():
        raise ValueError(
            f"objective is not set, so each of the {labels.shape[1]} columns of y must contain "
            'only 0 and 1. For regression, set objective="reg:squarederror".'
        )
    return EncodedLabels(values, encoder)


def _fit_classes(
    labels: Array, weights: Array | None, task: str | None, class_count: int | None
) -> EncodedLabels:
    """Find the classes of one label column. `task` is "binary", "multiclass" or `None`."""
    labels = as_vector(labels, "y")
    codes, classes = factorize(labels, "y")
    if np.isnan(codes).any() or len(classes) == 0:
        # The core reports missing and empty labels.
        return EncodedLabels(codes, LabelEncoder(np.arange(2)))

    is_numeric = classes.dtype.kind in "biuf"
    fractions = classes[classes % 1 != 0] if is_numeric else classes[:0]
    has_fractions = len(fractions) > 0
    if task is None and (len(classes) != 2 or has_fractions):
        raise ValueError(
            f"objective is not set, so y must contain two classes, but it has {len(classes)} "
            f'distinct value(s): {format_items(classes.tolist())}. Set objective="reg:squarederror"'
            ' for regression, or "multi:softprob" for multiclass classification.'
        )
    if not has_fractions:
        _check_several_classes(codes, classes, weights)
    if task == "multiclass" and (has_fractions or len(classes) > _core.MAX_CLASS_COUNT):
        contents = (
            f"non-integer values, such as {fractions[0]}"
            if has_fractions
            else f"{len(classes)} distinct values"
        )
        raise ValueError(
            f"y contains {contents}, but the objective requires class labels, with at most "
            f'{_core.MAX_CLASS_COUNT} classes. For regression, use "reg:squarederror".'
        )

    expected_count = (class_count or len(classes)) if task == "multiclass" else 2
    if len(classes) == expected_count and not has_fractions:
        return EncodedLabels(codes, LabelEncoder(classes))
    if not is_numeric:
        raise ValueError(
            f"y contains {len(classes)} classes ({format_items(classes.tolist())}), but the model "
            f'has {expected_count}. Use objective="multi:softprob", and omit num_class.'
        )
    # The labels are probabilities, or class indices with some absent. The core checks their range.
    return EncodedLabels(as_flat_float64(labels, "y"), LabelEncoder(np.arange(expected_count)))


def _check_several_classes(codes: Array, classes: Array, weights: Array | None) -> None:
    active_mask = get_positive_weight_mask(weights, len(codes))
    active_codes = codes if active_mask is None else codes[active_mask]
    if active_codes.min() == active_codes.max():
        label = classes[int(active_codes[0])].item()
        scope = "" if active_mask is None else " in the rows with nonzero weight"
        raise ValueError(
            f"y contains only one class{scope}, {label!r}, but a classifier requires at least two"
        )


def _encode_classes(labels: Array, classes: Array) -> Array:
    """Return each label's index into `classes`, or NaN for a missing label."""
    local_codes, uniques = factorize(labels, "y")
    code_by_class = {label: float(code) for code, label in enumerate(classes.tolist())}
    if uniques.tolist() == list(code_by_class):
        # The lookup below would be the identity, and would copy the labels.
        return local_codes
    can_be_probabilities = (
        list(code_by_class) == [0, 1]
        and uniques.dtype.kind == "f"
        and ((uniques >= 0) & (uniques <= 1)).all()
    )
    if can_be_probabilities:
        return as_flat_float64(labels, "y")
    if unknown := [label for label in uniques.tolist() if label not in code_by_class]:
        raise ValueError(
            f"y contains {format_items(unknown)}, but the model's classes are "
            f"{format_items(list(code_by_class))}"
        )
    lookup_table = np.array([*(code_by_class[label] for label in uniques.tolist()), np.nan])
    return np.asarray(lookup_table[np.nan_to_num(local_codes, nan=-1).astype(int)])
