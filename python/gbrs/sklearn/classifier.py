"""The scikit-learn classifier."""

from collections.abc import Iterator
from functools import partialmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import ClassifierMixin

from gbrs import _core
from gbrs.booster import Booster
from gbrs.data.arrays import Array, ArrayLike, TableLike, count_columns
from gbrs.data.dataset import Dataset
from gbrs.data.labels import EncodedLabels, LabelEncoder
from gbrs.model.prediction import convert_to_probabilities, predict_stages
from gbrs.params import UserParams, get_default_objective
from gbrs.sklearn.base import ConstructorLookupMixin, GBRSModel, TaskConfig
from gbrs.sklearn.docstrings import document_estimator
from gbrs.sklearn.objectives import resolve_objective


@document_estimator
class GBRSClassifier(ConstructorLookupMixin, ClassifierMixin, GBRSModel):  # type: ignore[misc]
    """Gradient-boosted trees for binary, multiclass and multi-label classification.

    Class labels can be integers, booleans or strings. If `y` has several columns of 0 and 1, each
    column is a separate binary label.

    Parameters
    ----------
    objective : str or callable, default="binary:logistic"
        The name of a built-in binary or multiclass loss, or a function
        `objective(labels, margins)` that returns the gradients and hessians. With more than two
        classes, "binary:logistic" is replaced by "multi:softprob".
    {estimator_params}

    Attributes
    ----------
    classes_ : ndarray of shape (class_count,)
        The class labels.
    n_classes_ : int
        The number of classes.
    {estimator_attributes}

    Examples
    --------
    >>> from gbrs import GBRSClassifier
    >>> model = GBRSClassifier().fit([[0], [1]] * 10, ["no", "yes"] * 10)
    >>> model.predict([[1]]).tolist()
    ['yes']
    """

    __module__ = "gbrs.sklearn"

    if not TYPE_CHECKING:
        __init__ = partialmethod(GBRSModel.__init__, objective=get_default_objective("classifier"))

    def predict(
        self,
        X: TableLike,
        *,
        output_margin: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        base_margin: ArrayLike | None = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> Array:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : table of shape (row_count, feature_count)
            The features.
        output_margin : bool, default=False
            Return the margins instead of classes.
        pred_contribs, approx_contribs, pred_interactions : bool, default=False
            Return SHAP values or their interactions. See `Booster.predict`.
        validate_features : bool, default=True
            Accepted for compatibility with XGBoost. Features are always validated.
        base_margin : array-like of shape (row_count,) or (row_count, output_count), optional
            The initial margin of each row, which replaces the base score.
        iteration_range : (int, int), optional
            The half-open range of rounds to use. By default, the rounds up to `best_iteration`.

        Returns
        -------
        ndarray of shape (row_count,) or (row_count, label_count)
            The class labels, unless a flag selects another output.
        """
        if output_margin or pred_contribs or approx_contribs or pred_interactions:
            return super().predict(
                X,
                output_margin=output_margin,
                pred_contribs=pred_contribs,
                approx_contribs=approx_contribs,
                pred_interactions=pred_interactions,
                base_margin=base_margin,
                iteration_range=iteration_range,
            )
        responses = self.get_booster().internal_state.predict(
            X, "response", iteration_range, base_margin
        )
        return self._decode_classes(responses)

    def predict_proba(
        self,
        X: TableLike,
        validate_features: bool = True,
        base_margin: ArrayLike | None = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        X, validate_features, base_margin, iteration_range
            See `predict`.

        Returns
        -------
        ndarray of shape (row_count, class_count)
            The probabilities, in the order of `classes_`.
        """
        return self.get_booster().predict_proba(
            X, base_margin=base_margin, iteration_range=iteration_range
        )

    def staged_predict(
        self, X: TableLike, *, base_margin: ArrayLike | None = None
    ) -> Iterator[Array]:
        """Return an iterator of the results of `predict` after each round.

        Parameters
        ----------
        X, base_margin
            See `predict`.
        """
        model = self.get_booster().internal_state.get_or_init_prediction_model()
        return map(self._decode_classes, predict_stages(model, X, "response", base_margin))

    def staged_predict_proba(
        self, X: TableLike, *, base_margin: ArrayLike | None = None
    ) -> Iterator[Array]:
        """Return an iterator of the results of `predict_proba` after each round.

        Parameters
        ----------
        X, base_margin
            See `predict`.
        """
        return self.get_booster().staged_predict_proba(X, base_margin=base_margin)

    @property
    def classes_(self) -> Array:
        """The class labels, or for multi-label data the column indices, as scorers expect."""
        booster = self.get_booster()
        model = booster.internal_state.get_or_init_metadata()
        output_count = model.core_model.output_count
        is_multi_label = output_count > 1 and not model.is_multiclass
        return np.arange(output_count) if is_multi_label else booster.classes_

    @property
    def n_classes_(self) -> int:
        """The length of `classes_`."""
        return len(self.classes_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _decode_classes(self, responses: Array) -> Array:
        booster = self.get_booster()
        model = booster.internal_state.get_or_init_metadata()
        probabilities = convert_to_probabilities(model, responses)
        class_indices = probabilities.argmax(axis=1) if model.is_multiclass else probabilities > 0.5
        return booster.classes_.take(class_indices)

    def _configure_task(
        self, params: UserParams, dataset: Dataset, init_booster: Booster
    ) -> TaskConfig:
        params = resolve_objective(params, self.objective, "classifier")
        if params.core_params.objective_info.task not in ("binary", "multiclass"):
            raise ValueError(
                f"objective {params['objective']!r} does not predict probabilities. Use "
                "GBRSRegressor."
            )
        if init_booster.num_boosted_rounds():
            class_count = len(init_booster.classes_)
            classes = None
        else:
            labels = _encode_labels(dataset, params.core_params)
            assert labels.classes is not None
            class_count = len(labels.classes)
            # Without the classes, training reports the row of a missing or out-of-range label.
            is_valid = ((labels.values >= 0) & (labels.values < class_count)).all()
            classes = labels.classes if is_valid else None
        if _supports_any_class_count(params.core_params):
            params = params.with_updates(objective=get_default_objective("classifier", class_count))
        return TaskConfig(params, classes)


def _supports_any_class_count(core_params: _core.Params) -> bool:
    """Return whether the objective becomes multiclass if there are more than two classes.

    As in XGBoost, the default binary objective does, unless `num_class=1` requests one output.
    """
    objective = core_params.objective_info
    return objective.task == "binary" and objective.is_default and core_params.num_class != 1


def _encode_labels(dataset: Dataset, core_params: _core.Params) -> EncodedLabels:
    objective = core_params.objective_info
    labels = dataset.info.labels
    if labels is not None and count_columns(labels) > 1:
        _check_indicator_matrix(labels)
    elif labels is not None:
        _check_discrete_labels(labels)
        if _supports_any_class_count(core_params):
            objective = _core.ObjectiveInfo.get_default("multiclass")
    return LabelEncoder.fit_transform(dataset, objective, class_count=core_params.num_class)


def _check_indicator_matrix(labels: Array) -> None:
    if not np.isin(labels, (0, 1)).all():
        raise ValueError(
            f"y has {labels.shape[1]} columns, so each must contain only 0 and 1. For regression, "
            "use GBRSRegressor."
        )


def _check_discrete_labels(labels: Array) -> None:
    """Reject fractional labels, which the label encoder would accept as probabilities."""
    if labels.dtype == object:
        labels = np.array([label for label in labels.flat if isinstance(label, float)])
    if labels.dtype.kind != "f":
        return
    # The comparison is false for NaN and infinity, which denote missing labels.
    fractions = labels[np.floor(labels) < labels]
    if fractions.size:
        raise ValueError(
            f"Unknown label type: y is continuous, with values such as {fractions.min()}, but a "
            "classifier requires class labels. Use GBRSRegressor."
        )
