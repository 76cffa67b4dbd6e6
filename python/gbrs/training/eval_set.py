"""Evaluation sets, whose margins are cached and updated as the model grows."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gbrs import _core
from gbrs._messages import format_items, warn
from gbrs.data.arrays import Array
from gbrs.data.core_matrix import EncodedBatch
from gbrs.data.dataset import Dataset
from gbrs.data.dmatrix import DMatrix, all_gather_dmatrix
from gbrs.data.encoded import EncodedData
from gbrs.data.meta_info import MetaInfo
from gbrs.model.fitted_model import FittedModel
from gbrs.model.prediction import predict_classes
from gbrs.training.custom import (
    CustomScore,
    MetricFunction,
    SklearnFunction,
    call_sklearn_metric,
    call_sklearn_metric_per_query,
    call_xgboost_metric,
)
from gbrs.training.eval_checks import check_no_query_metrics, warn_if_out_of_range

# An evaluation set and its name, as in the `evals` argument of `train`.
type NamedData = tuple[DMatrix, str]


class EvalResult(NamedTuple):
    """The value of one metric on one evaluation set."""

    data_name: str
    metric_name: str
    value: float
    maximize: bool | None
    """Whether a higher value is better. `None` for a custom metric."""
    std: float | None = None
    """In cross-validation, the standard deviation over the folds."""


class EvalSet:
    """The margins of a dataset under the first `round_count` rounds of a model.

    Parameters
    ----------
    model : FittedModel
        The model, whose trees are not read.
    dataset : Dataset
        The rows to evaluate. No reference to it is retained.
    metrics : list or None
        Names of built-in metrics, and functions. With `None`, the set only caches predictions, and
        `dataset` needs no labels.
    training_features : EncodedData, optional
        The encoded features of `dataset`, if it is the training data.

    Attributes
    ----------
    labels : ndarray
        The encoded labels.
    info : MetaInfo
        The dataset's per-row data, with the encoded labels.
    matrix : CoreMatrix or None
        The encoded features, or `None` for the training data.
    round_count : int
        The number of rounds that the margins include.
    """

    def __init__(
        self,
        model: FittedModel,
        dataset: Dataset,
        metrics: list[Any] | None,
        training_features: EncodedData | None = None,
    ) -> None:
        if metrics is None:
            self.labels = np.zeros(dataset.row_count)
        elif model.label_encoder.has_labels(dataset):
            self.labels = model.label_encoder.transform(dataset)
        else:
            raise ValueError("it has no labels")
        self.metrics = metrics
        self.matrix = dataset.transform(model.encoder) if training_features is None else None
        self.info = dataset.info.with_encoded_labels(self.labels, model.core_model.output_count)
        self.round_count = 0
        self._model = model
        self._training_features = training_features
        self._source_info: MetaInfo | None = dataset.info
        self._builtin_metrics = [metric for metric in metrics or () if isinstance(metric, str)]
        self._metric_functions = [metric for metric in metrics or () if callable(metric)]
        self._has_warned = False
        self._core_set = _core.EvalSet(
            model.params.to_core(model.has_custom_objective),
            model.core_model,
            self.info.to_core(dataset.shard),
            row_count=dataset.row_count,
            metric_names=None if metrics is None else self._builtin_metrics,
        )

    def is_valid_for(self, dataset: Dataset) -> bool:
        """Return whether `dataset` is unmodified, and no update of the margins has failed."""
        return self._source_info is dataset.info

    def reset_margins(self) -> None:
        """Remove all rounds from the margins, because their trees have changed."""
        core_model = self._model.core_model
        base_margins = self.info.get_base_margins(core_model.output_count)
        self._core_set.reset_margins(core_model, base_margins)
        self.round_count = 0

    def copy_training_margins(self, trainer: _core.Trainer) -> None:
        """Take the margins of `trainer`, which has the same rows, if they are available."""
        if self._core_set.copy_training_margins(trainer):
            self.round_count = trainer.round_count

    def update_margins(self, round_count: int, get_model: Callable[[int], _core.Model]) -> None:
        """Add the missing rounds up to `round_count`.

        `get_model(first_round)` must return a model of the rounds from `first_round` on.
        """
        if self.round_count >= round_count:
            return
        matrix = self.matrix
        if self.round_count and matrix is not None and isinstance(matrix.values, np.ndarray):
            # Each round reads a few entire columns, so repeated updates favor column-major order.
            self.matrix = matrix._replace(values=np.asfortranarray(matrix.values))
        # A failure would update only some rows, so the set is invalid until the loop completes.
        source_info = self._source_info
        self._source_info = None
        new_trees = get_model(self.round_count)
        for batch in self._iter_batches():
            self._core_set.add_trees(new_trees, batch.matrix, first_row=batch.rows.start)
        self.round_count = round_count
        self._source_info = source_info

    def predict(self, output_margin: bool) -> Array:
        """Return the current margins, or the responses if `output_margin` is false."""
        return self._core_set.predict(output_margin=output_margin)

    def evaluate(
        self,
        data: DMatrix,
        name: str,
        custom_metric: MetricFunction | None = None,
        output_margin: bool = False,
    ) -> list[EvalResult]:
        """Score the current margins with the built-in metrics, and then with the custom ones.

        Parameters
        ----------
        data : DMatrix
            The matrix that this set was built from.
        name : str
            The name of the set in the results.
        custom_metric : callable, optional
            An additional metric, with XGBoost's signature.
        output_margin : bool, default=False
            Whether `custom_metric` receives margins instead of predictions.
        """
        scores = zip(
            self._builtin_metrics,
            self._core_set.compute_scores(),
            self._core_set.maximize,
            strict=True,
        )
        results = [EvalResult(name, metric, value, maximize) for metric, value, maximize in scores]
        self._warn_if_undefined(results, name)
        if self._metric_functions or custom_metric is not None:
            custom_scores = self._compute_custom_scores(data, custom_metric, output_margin)
            results += [EvalResult(name, metric, value, None) for metric, value in custom_scores]
        return results

    def _iter_batches(self) -> Iterable[EncodedBatch]:
        if self._training_features is not None:
            return self._training_features.iter_batches()
        assert self.matrix is not None
        return [EncodedBatch(self.matrix, slice(0, self.info.row_count))]

    def _warn_if_undefined(self, results: list[EvalResult], name: str) -> None:
        if self._has_warned:
            return
        if undefined := [result.metric_name for result in results if math.isnan(result.value)]:
            self._has_warned = True
            warn(
                f"{format_items(undefined)} is undefined on {name!r}, whose labels are all one "
                "class, contain a zero, or contain no event"
            )

    def _compute_custom_scores(
        self, data: DMatrix, custom_metric: MetricFunction | None, output_margin: bool
    ) -> list[CustomScore]:
        """Call the custom metrics. In a distributed fit they receive the rows of all workers."""
        gather_rows = data.internal_dataset.all_gather_rows
        gathered_data = all_gather_dmatrix(data)
        labels = gather_rows(self.labels)
        scores = []
        for function in self._metric_functions:
            predictions = gather_rows(self.predict(self._model.has_custom_objective))
            scores.append(
                self._call_metric_function(
                    function, labels, predictions, gathered_data.internal_dataset.info
                )
            )
        if custom_metric is not None:
            predicts_classes = self._model.predicts_classes
            predictions = gather_rows(self.predict(output_margin or predicts_classes))
            if predicts_classes and not output_margin:
                predictions = predict_classes(self._model, predictions)
            scores += call_xgboost_metric(custom_metric, predictions, gathered_data)
        return scores

    def _call_metric_function(
        self, function: SklearnFunction, labels: Array, predictions: Array, info: MetaInfo
    ) -> CustomScore:
        model = self._model
        if model.predicts_classes and not model.has_custom_objective:
            predictions = predictions.argmax(axis=1)
        if info.query_ids is not None and model.objective_info.task == "ranking":
            return call_sklearn_metric_per_query(
                function, labels, predictions, info.weights, info.query_ids
            )
        return call_sklearn_metric(function, labels, predictions, info.weights)


class EvalSetCache:
    """The evaluation sets of one fit, so that each dataset is encoded only once.

    An entry is rebuilt if its dataset is modified, and freed together with its dataset.

    Parameters
    ----------
    training_dataset : Dataset
        The training data.
    training_features : EncodedData
        Its encoded features.
    """

    def __init__(self, training_dataset: Dataset, training_features: EncodedData) -> None:
        self._training_dataset = training_dataset
        self._training_info = training_dataset.info
        self._training_features = training_features
        self._eval_sets: WeakKeyDictionary[Dataset, EvalSet] = WeakKeyDictionary()
        self._prediction_caches: WeakKeyDictionary[Dataset, EvalSet] = WeakKeyDictionary()

    def is_training_data(self, dataset: Dataset) -> bool:
        """Return whether `dataset` is the training data, unmodified since the fit began."""
        return dataset is self._training_dataset and dataset.info is self._training_info

    def get_or_create_eval_set(
        self, model: FittedModel, dataset: Dataset, name: str, metrics: list[Any]
    ) -> EvalSet:
        """Return the set that scores `dataset` with `metrics`. Its margins may be out of date."""
        eval_set = self._eval_sets.get(dataset)
        if eval_set is not None and eval_set.is_valid_for(dataset) and eval_set.metrics == metrics:
            return eval_set
        training_dataset = self._training_dataset
        if training_dataset.info.query_ids is not None and dataset.info.query_ids is None:
            check_no_query_metrics(metrics)
        eval_set = self._create_eval_set(model, dataset, metrics)
        self._eval_sets[dataset] = eval_set
        has_training_rows = dataset is training_dataset or dataset.is_subset
        if eval_set.matrix is not None and not (has_training_rows or training_dataset.is_batched):
            training_matrix = self._training_features.get_matrix()
            warn_if_out_of_range(model.encoder, training_matrix, eval_set.matrix, name)
        return eval_set

    def get_or_create_prediction_cache(self, model: FittedModel, dataset: Dataset) -> EvalSet:
        """Return a set without metrics for `dataset`. Its margins may be out of date."""
        cache = self._prediction_caches.get(dataset)
        if cache is None or not cache.is_valid_for(dataset):
            cache = self._create_eval_set(model, dataset, None)
            self._prediction_caches[dataset] = cache
        return cache

    def _create_eval_set(
        self, model: FittedModel, dataset: Dataset, metrics: list[Any] | None
    ) -> EvalSet:
        training_features = self._training_features if self.is_training_data(dataset) else None
        return EvalSet(model, dataset, metrics, training_features)
