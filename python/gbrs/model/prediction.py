"""Predictions of a fitted model, and their conversion to probabilities and classes."""

import operator
from collections.abc import Iterator
from typing import Literal

import numpy as np

from gbrs.data.arrays import Array, ArrayLike, TableLike
from gbrs.data.core_matrix import CoreMatrix
from gbrs.data.dataset import Dataset
from gbrs.data.dmatrix import DMatrix, wrap_without_copy
from gbrs.model.fitted_model import FittedModel, OutputKind

# The rounds from `start` to `end - 1`. An `end` of 0 means the last round.
type IterationRange = tuple[int, int]
type ContributionMethod = Literal["exact", "approximate", "interactions"]


def predict_output(
    model: FittedModel,
    X: TableLike,
    output: OutputKind,
    iteration_range: IterationRange | None,
    base_margin: ArrayLike | None,
) -> Array:
    """Return the margins, responses or leaf ids of a table or `DMatrix`."""
    if isinstance(X, DMatrix):
        dataset = wrap_without_copy(X, base_margin=base_margin).internal_dataset
        return _predict_dataset(model, dataset, output, iteration_range)
    base_margins = None if base_margin is None else model.encode_base_margin(X, base_margin)
    encoder = model.encoder
    if encoder.is_passthrough(X):
        # Building a `CoreMatrix` would be a measurable part of a one-row prediction.
        return model.core_model.predict(X, encoder.missing, output, iteration_range, base_margins)
    values, missing = encoder.transform(X)
    return model.core_model.predict(values, missing, output, iteration_range, base_margins)


def predict_stages(
    model: FittedModel, X: TableLike, output: OutputKind, base_margin: ArrayLike | None
) -> Iterator[Array]:
    """Return an iterator of the predictions after each round."""
    matrix, base_margins = _encode_input(model, X, base_margin)
    return model.core_model.predict_stages(matrix, output, base_margins=base_margins)


def compute_contributions(
    model: FittedModel,
    X: TableLike,
    method: ContributionMethod,
    iteration_range: IterationRange | None,
    base_margin: ArrayLike | None,
) -> Array:
    """Return SHAP values of shape (row_count, output_count, feature_count + 1).

    `method="interactions"` repeats the last axis.
    """
    matrix, base_margins = _encode_input(model, X, base_margin)
    return model.core_model.compute_contributions(
        matrix, method, iteration_range=iteration_range, base_margins=base_margins
    )


def predict_after_rounds(
    model: FittedModel,
    round_count: int,
    matrix: CoreMatrix,
    output: OutputKind,
    base_margins: Array | None = None,
) -> Array:
    """Predict with the first `round_count` rounds. With 0 rounds, the result is the baseline."""
    total_count = model.core_model.round_count
    # (0, 0) would select all rounds, so the empty range is placed at the end.
    iteration_range = (0, round_count) if round_count else (total_count, total_count)
    return model.core_model.predict(
        matrix.values, matrix.missing, output, iteration_range, base_margins
    )


def predict_base_score(model: FittedModel, output: OutputKind) -> Array:
    """Return each output's prediction before the first tree."""
    placeholder = CoreMatrix(np.zeros((1, model.schema.feature_count), np.float32), np.nan)
    return predict_after_rounds(model, 0, placeholder, output).ravel()


def convert_to_probabilities(model: FittedModel, responses: Array) -> Array:
    """Apply the sigmoid to a classifier's `responses` if they are raw margins."""
    if model.core_model.link != "identity":
        return responses
    return np.asarray(np.exp(-np.logaddexp(0, -responses)))


def convert_to_class_probabilities(model: FittedModel, responses: Array) -> Array:
    """Convert a classifier's `responses` to one column of probabilities per class or label."""
    probabilities = convert_to_probabilities(model, responses)
    if probabilities.ndim == 1:
        return np.column_stack([1 - probabilities, probabilities])
    return probabilities


def predict_classes(model: FittedModel, margins: Array) -> Array:
    """Return each row's most probable class. As in XGBoost, the classes 0, 1, ... are float32."""
    classes = model.classes
    assert classes is not None
    class_indices: Array = margins.argmax(axis=1)
    if classes.dtype.kind in "iuf" and (classes == np.arange(len(classes))).all():
        return class_indices.astype(np.float32)
    return classes[class_indices]


def reshape_to_strict(model: FittedModel, predictions: Array, is_leaf_output: bool) -> Array:
    """Return `predictions` with the axes of XGBoost's `strict_shape=True`."""
    if predictions.ndim == 1:
        predictions = predictions[:, None]
    if not is_leaf_output:
        return predictions
    output_count = model.core_model.output_count
    num_parallel_tree = model.core_model.num_parallel_tree
    row_count, tree_count = predictions.shape
    round_count = tree_count // (output_count * num_parallel_tree)
    return predictions.reshape(row_count, round_count, output_count, num_parallel_tree)


def check_has_classes(model: FittedModel) -> None:
    """Raise `ValueError` unless `model` is a classifier."""
    if model.classes is None:
        raise ValueError(f'objective "{model.core_model.objective}" has no classes. Use predict.')


def select_contribution_method(
    approx_contribs: bool, pred_interactions: bool
) -> ContributionMethod:
    """Return the method that these flags of `Booster.predict` select."""
    if pred_interactions:
        return "interactions"
    return "approximate" if approx_contribs else "exact"


def validate_output_flags(*, approx_contribs: bool, **exclusive_flags: bool) -> None:
    """Raise `ValueError` if the flags of `Booster.predict` select more than one kind of output."""
    enabled = [name for name, is_enabled in exclusive_flags.items() if is_enabled]
    if len(enabled) > 1:
        raise ValueError(f"set either {enabled[0]} or {enabled[1]}, not both")
    if approx_contribs and enabled != ["pred_contribs"]:
        raise ValueError("approx_contribs applies only with pred_contribs=True")


def validate_iteration_range(iteration_range: IterationRange) -> IterationRange:
    """Return `iteration_range` as two Python integers. The core checks their values."""
    try:
        start, end = map(operator.index, iteration_range)
    except TypeError, ValueError:
        raise TypeError(
            f"iteration_range is {iteration_range!r}, but must be two integers: (start, end)"
        ) from None
    return start, end


def _encode_input(
    model: FittedModel, X: TableLike, base_margin: ArrayLike | None
) -> tuple[CoreMatrix, Array | None]:
    """Return the encoded features of `X`, and their flat base margins."""
    if isinstance(X, DMatrix):
        dataset = wrap_without_copy(X, base_margin=base_margin).internal_dataset
        matrix = dataset.transform(model.encoder)
        return matrix, dataset.info.get_base_margins(model.core_model.output_count)
    base_margins = None if base_margin is None else model.encode_base_margin(X, base_margin)
    return model.encoder.transform(X), base_margins


def _predict_dataset(
    model: FittedModel, dataset: Dataset, output: OutputKind, iteration_range: IterationRange | None
) -> Array:
    """Predict with only one batch of features in memory at a time."""
    output_count = model.core_model.output_count
    base_margins = dataset.info.get_base_margins(output_count)
    predictions = []
    for matrix, rows in dataset.iter_batches(model.encoder):
        batch_margins = None
        if base_margins is not None:
            batch_margins = base_margins.reshape(-1, output_count)[rows].ravel()
        predictions.append(
            model.core_model.predict(
                matrix.values, matrix.missing, output, iteration_range, batch_margins
            )
        )
    return predictions[0] if len(predictions) == 1 else np.concatenate(predictions)
