"""Calls user-defined objectives and metrics, and validates their results."""

import inspect
import math
from collections.abc import Callable
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gbrs._messages import warn
from gbrs.data.arrays import Array, as_floats, as_numbers
from gbrs.data.dmatrix import DMatrix
from gbrs.data.labels import EncodedLabels
from gbrs.data.queries import split_rows_by_query
from gbrs.model.fitted_model import FittedModel

# XGBoost's signatures: a function of the predictions and the data.
type ObjectiveFunction = Callable[[Array, DMatrix], Any]
type MetricFunction = Callable[[Array, DMatrix], Any]
# scikit-learn's signature: a function of the labels, the predictions and perhaps `sample_weight`.
type SklearnFunction = Callable[..., Any]


class SklearnObjective:
    """An objective with scikit-learn's signature: `function(labels, margins[, sample_weight])`."""

    def __init__(self, function: SklearnFunction) -> None:
        self.function = function
        self.accepts_weights = _accepts_sample_weight(function)

    def __call__(self, labels: Array, margins: Array, weights: Array | None) -> Any:
        """Call the function, with `weights` if it accepts them."""
        if weights is None or not self.accepts_weights:
            return self.function(labels, margins)
        return self.function(labels, margins, sample_weight=weights)


type CustomObjective = ObjectiveFunction | SklearnObjective


class ObjectiveOutput(NamedTuple):
    """The unvalidated result of a custom objective."""

    value: Any
    """A pair (gradients, hessians), or only the gradients."""
    pending_weights: Array | None
    """The row weights that the objective has not applied."""


class Gradients(NamedTuple):
    """Weighted derivatives as flat, row-major float32 arrays."""

    gradients: Array
    hessians: Array


class CustomScore(NamedTuple):
    """The value of a custom metric."""

    metric_name: str
    value: float


class ObjectiveAdapter:
    """Turns the output of custom objectives into gradients, with each weight applied exactly once.

    Parameters
    ----------
    data : DMatrix
        The training data.
    labels : EncodedLabels
        Its encoded labels.
    weights : ndarray or None
        The user's weights times `weight_multipliers`.
    weight_multipliers : ndarray or None
        The factors from `class_weight` and `validation_fraction`, which `data` does not contain.
    """

    def __init__(
        self,
        data: DMatrix,
        labels: EncodedLabels,
        weights: Array | None,
        weight_multipliers: Array | None,
    ) -> None:
        self._data = data
        self._class_indices = None if labels.classes is None else labels.values
        self._weights = weights
        self.weight_multipliers = weight_multipliers
        self._objective_reads_weights = False
        self._warn_once = cache(warn)

    def call_objective(self, objective: CustomObjective, margins: Array) -> ObjectiveOutput:
        """Call `objective` with the current `margins` of the training rows."""
        if isinstance(objective, SklearnObjective):
            return self._call_sklearn_objective(objective, margins)
        return self._call_xgboost_objective(objective, margins)

    def convert_output(
        self, output: ObjectiveOutput, model: FittedModel, round_index: int
    ) -> Gradients:
        """Validate `output` for a round of `model`, and apply its pending weights."""
        row_count = self._data.num_row()
        output_count = model.core_model.output_count
        shape = (row_count,) if output_count == 1 else (row_count, output_count)

        gradients, hessians = _unpack_derivatives(output.value)
        if hessians is None:
            if model.params["split_criterion"] != "squared_error":
                raise ValueError(
                    "the objective must return (gradients, hessians). It may return only the "
                    'gradients if split_criterion="squared_error".'
                )
            hessians = np.ones(shape, np.float32)
        gradients = _validate_derivatives(gradients, "gradients", shape, round_index)
        hessians = _validate_derivatives(hessians, "hessians", shape, round_index)
        if hessians.min() < 0:
            self._warn_once(
                "the objective returned negative hessians, which are treated as zero. "
                "Return a positive upper bound instead."
            )
        if output.pending_weights is not None:
            weight_column = output.pending_weights.astype(np.float32)[:, None]
            gradients = gradients * weight_column
            hessians = hessians * weight_column
        return Gradients(gradients.ravel(), hessians.ravel())

    def _call_sklearn_objective(
        self, objective: SklearnObjective, margins: Array
    ) -> ObjectiveOutput:
        if self._class_indices is None:
            labels = self._data.get_label()
        else:
            labels = self._class_indices.astype(np.float32)
        weights = None if self._weights is None else self._weights.astype(np.float32)
        value = objective(labels, margins, weights)
        return ObjectiveOutput(value, None if objective.accepts_weights else self._weights)

    def _call_xgboost_objective(
        self, objective: ObjectiveFunction, margins: Array
    ) -> ObjectiveOutput:
        # XGBoost expects the objective to apply the weights. If it never reads them, it has not.
        dataset = self._data.internal_dataset
        previous_read_count = dataset.weight_read_count
        value = objective(margins, self._data)
        self._objective_reads_weights |= dataset.weight_read_count > previous_read_count
        if dataset.info.weights is None or self._objective_reads_weights:
            return ObjectiveOutput(value, self.weight_multipliers)
        self._warn_once(
            "the objective did not call get_weight() on the training data, so gbrs applies the "
            "weights to its output. If it applies them itself, have it call get_weight()."
        )
        return ObjectiveOutput(value, self._weights)


def call_sklearn_metric(
    metric: SklearnFunction, labels: Array, predictions: Array, weights: Array | None
) -> CustomScore:
    """Call a metric that has scikit-learn's signature. The score is named after the function."""
    name = _get_function_name(metric)
    if weights is None:
        return _validate_score((name, metric(labels, predictions)))
    if not _accepts_sample_weight(metric):
        raise TypeError(
            f"the evaluation set has weights, but the metric {name} has no sample_weight parameter"
        )
    return _validate_score((name, metric(labels, predictions, sample_weight=weights)))


def call_sklearn_metric_per_query(
    metric: SklearnFunction,
    labels: Array,
    predictions: Array,
    weights: Array | None,
    query_ids: Array,
) -> CustomScore:
    """Return the weighted mean of `metric` over the queries that have at least two rows.

    Each query is passed with shape (1, row_count), as `sklearn.metrics.ndcg_score` expects.
    """
    rows_by_query = [rows for rows in split_rows_by_query(query_ids) if len(rows) > 1]
    if not rows_by_query:
        raise ValueError("a custom ranking metric needs a query with at least two rows")
    scores = [
        call_sklearn_metric(metric, labels[None, rows], predictions[None, rows], None)
        for rows in rows_by_query
    ]
    query_weights = None if weights is None else weights[[rows[0] for rows in rows_by_query]]
    mean = np.average([score.value for score in scores], weights=query_weights)
    return CustomScore(scores[0].metric_name, float(mean))


def call_xgboost_metric(
    metric: MetricFunction, predictions: Array, data: DMatrix
) -> list[CustomScore]:
    """Call a metric that has XGBoost's signature, and returns one or a list of (name, value)."""
    output = metric(predictions, data)
    pairs = output if isinstance(output, list) else [output]
    return [_validate_score(pair) for pair in pairs]


def _unpack_derivatives(value: Any) -> tuple[Any, Any]:
    """Return the gradients in an objective's result, and the hessians or `None`."""
    is_pair = isinstance(value, (tuple, list)) and len(value) == 2 and not np.isscalar(value[0])
    return tuple(value) if is_pair else (value, None)


def _validate_derivatives(
    values: Any, name: str, margin_shape: tuple[int, ...], round_index: int
) -> Array:
    """Return `values` as a finite float32 array of shape (row_count, output_count)."""
    description = f"the objective's {name} in round {round_index}"
    floats = as_floats(as_numbers(np.atleast_1d(values), description), np.float32)
    size = math.prod(margin_shape)
    # Objectives written for older XGBoost releases flatten a multiclass array in row-major order.
    if floats.shape not in (margin_shape, (size,), (size, 1)):
        raise ValueError(
            f"{description} have shape {floats.shape}, but the margins have {margin_shape}"
        )
    floats = floats.reshape(margin_shape[0], -1)
    if not np.isfinite(floats).all():
        row, output = np.argwhere(~np.isfinite(floats))[0]
        raise ValueError(f"{description} must be finite, but row {row} has {floats[row, output]}")
    return floats


def _validate_score(pair: Any) -> CustomScore:
    if isinstance(pair, tuple) and len(pair) == 2:
        name, value = pair
        if isinstance(np.asarray(value)[()], Real):
            return CustomScore(str(name), float(value))
    raise TypeError(f"a custom metric must return a name and a number, got {pair!r}")


def _get_function_name(function: SklearnFunction) -> str:
    # `functools.partial` has no name of its own.
    wrapped_function = getattr(function, "func", None)
    return getattr(function, "__name__", None) or getattr(wrapped_function, "__name__", "custom")


def _accepts_sample_weight(function: SklearnFunction) -> bool:
    return "sample_weight" in inspect.signature(function).parameters
