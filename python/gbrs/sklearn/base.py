"""The base class of the estimators, which adapts a `Booster` to scikit-learn's interface."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import sklearn.exceptions

import gbrs.booster
from gbrs import _core
from gbrs._messages import warn
from gbrs._train import create_initial_booster
from gbrs.booster import Booster
from gbrs.data.arrays import Array, ArrayLike, TableLike
from gbrs.data.dataset import Dataset
from gbrs.data.dmatrix import DMatrix, with_groups, wrap_without_copy
from gbrs.explain import PredictionExplanation, RoundExplanation
from gbrs.params import MACHINE_PARAM, PREDICTION_PARAMS, UserParams
from gbrs.serialization.files import ModelSource, PathLike
from gbrs.sklearn.docstrings import document_estimator
from gbrs.sklearn.model_file import load_estimator_booster, save_estimator_booster
from gbrs.sklearn.parameters import BaseParams
from gbrs.training.custom import SklearnObjective
from gbrs.training.fit import FitOptions, run_fit
from gbrs.training.inputs import TrainingData, build_eval_sets


class NotFittedError(gbrs.booster.NotFittedError, sklearn.exceptions.NotFittedError):  # type: ignore[misc]
    """Raised by an unfitted estimator. It is both gbrs's and scikit-learn's `NotFittedError`."""


class TaskConfig(NamedTuple):
    """The choices that an estimator makes for a fit."""

    params: UserParams
    """The parameters, with a built-in objective."""
    classes: Array | None = None
    """The classes of a new model, or `None` if training infers any that there are."""


@document_estimator
class GBRSModel(BaseParams):
    """The base class of the scikit-learn estimators. It cannot be fitted itself.

    Parameters
    ----------
    objective : str or callable, optional
        The name of a built-in loss, or a function `objective(labels, margins)` that returns the
        gradients and hessians.
    {estimator_params}

    Attributes
    ----------
    {estimator_attributes}
    """

    # Under metadata routing, `fit` receives a splitter's `groups` only on request.
    __metadata_request__fit: ClassVar = {"groups": False}

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        base_margin: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        eval_set: Any = None,
        sample_weight_eval_set: Sequence[ArrayLike] | None = None,
        base_margin_eval_set: Sequence[ArrayLike] | None = None,
        early_stopping_rounds: int | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        feature_weights: ArrayLike | None = None,
    ) -> Self:
        """Train a new model, or continue training `xgb_model`.

        Parameters
        ----------
        X : table of shape (row_count, feature_count)
            The features: any table that `Booster.fit` accepts.
        y : array-like of shape (row_count,) or (row_count, target_count)
            The labels.
        sample_weight : array-like of shape (row_count,), optional
            The weight of each row.
        base_margin : array-like of shape (row_count,) or (row_count, output_count), optional
            The initial margin of each row, which replaces the base score.
        groups : array-like of shape (row_count,), optional
            The group of each row. The preset and `validation_fraction` hold out entire groups.
        eval_set : sequence of (X, y), optional
            The sets to score after each round. See `evals_result`.
        sample_weight_eval_set, base_margin_eval_set : sequence of array-like, optional
            The `sample_weight` and the `base_margin` of each evaluation set.
        early_stopping_rounds : int, optional
            Overrides the parameter of this name for this fit.
        verbose : bool or int, default=True
            Print the scores of `eval_set` after every `verbose` rounds.
        xgb_model : Booster, estimator, path or bytes, optional
            The model to continue training. It is not modified.
        feature_weights : array-like of shape (feature_count,) or dict, optional
            Overrides the parameter of this name for this fit.

        Returns
        -------
        self
            This estimator.
        """
        data = with_groups(wrap_without_copy(X, y, sample_weight, base_margin), groups)
        evals = build_eval_sets(
            eval_set,
            sample_weights=sample_weight_eval_set,
            base_margins=base_margin_eval_set,
            training_data=TrainingData(X, y, data),
        )
        overrides = {
            "early_stopping_rounds": early_stopping_rounds,
            "feature_weights": feature_weights,
        }
        return self._fit_dmatrix(data, evals, overrides, verbose, xgb_model)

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
        """Predict a value for each row.

        Parameters
        ----------
        X : table of shape (row_count, feature_count)
            The features.
        output_margin : bool, default=False
            Return the margins, without the objective's inverse link.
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
        ndarray of shape (row_count,) or (row_count, output_count)
            The predictions, unless a flag selects another output.
        """
        return self.get_booster().predict(
            X,
            output_margin=output_margin,
            pred_contribs=pred_contribs,
            approx_contribs=approx_contribs,
            pred_interactions=pred_interactions,
            base_margin=base_margin,
            iteration_range=iteration_range,
        )

    def apply(self, X: TableLike, iteration_range: tuple[int, int] | None = None) -> Array:
        """Return the id of the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table of shape (row_count, feature_count)
            The features.
        iteration_range : (int, int), optional
            The half-open range of rounds to use. By default, the rounds up to `best_iteration`.

        Returns
        -------
        ndarray of shape (row_count, tree_count)
            The leaf ids.
        """
        return self.get_booster().predict(X, pred_leaf=True, iteration_range=iteration_range)

    def staged_predict(
        self, X: TableLike, *, base_margin: ArrayLike | None = None
    ) -> Iterator[Array]:
        """Return an iterator of the results of `predict` after each round.

        Parameters
        ----------
        X, base_margin
            See `predict`.
        """
        return self.get_booster().staged_predict(X, base_margin=base_margin)

    def explain(
        self, X: TableLike, y: ArrayLike, round: int = 0, **options: Any
    ) -> RoundExplanation:
        """Replay one round, and return its intermediate values as a printable object.

        Parameters
        ----------
        X, y
            The data that was passed to `fit`.
        round : int, default=0
            The zero-based index of the round.
        **options
            Other arguments of `Booster.explain`.
        """
        return self.get_booster().explain(X, y, round, **options)

    def explain_prediction(
        self, row: Any, threshold: float = 0.5, **options: Any
    ) -> PredictionExplanation:
        """Trace one row through every tree, and return the steps as a printable object.

        Parameters
        ----------
        row : list, dict, Series or table of one row
            The row's features.
        threshold : float, default=0.5
            With two classes, the probability above which the second class is predicted.
        **options
            Other arguments of `Booster.explain_prediction`.
        """
        return self.get_booster().explain_prediction(row, threshold, **options)

    def get_booster(self) -> Booster:
        """Return the fitted `Booster`, or raise `NotFittedError` if there is none."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} has no model yet. Call fit first.")
        return self._booster

    def evals_result(self) -> dict[str, dict[str, list[Any]]]:
        """Return the score of each round of the latest fit, by evaluation set and metric."""
        return self.get_booster().evals_result()

    def get_xgb_params(self) -> dict[str, Any]:
        """Return the parameters that are set, in the form of the `params` of `gbrs.train`.

        After `fit`, they include the objective that it selected.
        """
        params = super().get_xgb_params()
        if self.__sklearn_is_fitted__():
            params["objective"] = (
                self._booster.internal_state.get_or_init_model().core_model.objective
            )
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those that affect prediction also apply to an already fitted model.

        Parameters
        ----------
        **params
            The new values, by name or alias. An unknown name raises `ValueError` immediately.

        Returns
        -------
        self
            This estimator.
        """
        super().set_params(**params)
        if self.__sklearn_is_fitted__():
            _apply_prediction_params(self._booster, params)
        return self

    def save_model(self, fname: PathLike) -> None:
        """Save the model like `Booster.save_model`, and record the estimator's type.

        Parameters
        ----------
        fname : str or path-like
            The file to write. Its extension selects the format.
        """
        save_estimator_booster(self.get_booster(), fname, self._estimator_type_name)

    def load_model(self, fname: ModelSource) -> None:
        """Load a model, and take from it every parameter that the user has not set.

        An estimator that is already fitted retains only its `n_jobs`.

        Parameters
        ----------
        fname : str, path-like or bytes
            A gbrs or XGBoost model file, or its content.

        Raises
        ------
        ValueError
            If the file is invalid, or belongs to another type of estimator.
        """
        booster = load_estimator_booster(fname, self._estimator_type_name, type(self).__name__)
        loaded_params = {
            "objective": booster.internal_state.get_or_init_model().core_model.objective
        }
        loaded_params |= self._convert_to_estimator_params(booster.internal_state.params)
        retained_params = self._get_params_to_retain()
        for name in retained_params:
            loaded_params.pop(_core.get_canonical_name(name), None)
        _apply_prediction_params(booster, retained_params)
        self.__dict__.pop("kwargs", None)
        unset_params = dict.fromkeys(self._get_param_names())
        super().set_params(**(unset_params | loaded_params | retained_params))
        self._booster = booster

    @property
    def evals_result_(self) -> dict[str, dict[str, list[Any]]]:
        """The result of `evals_result`."""
        return self.evals_result()

    @property
    def best_iteration(self) -> int:
        """The zero-based round that early stopping selected. Undefined without early stopping."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        """The value of the monitored metric at `best_iteration`."""
        return self.get_booster().best_score

    @property
    def feature_importances_(self) -> Array:
        """The importance of each feature by `importance_type`, whose default is "gain".

        The values sum to 1, unless the model has no split.
        """
        booster = self.get_booster()
        schema = booster.internal_state.get_or_init_model().schema
        scores = booster.get_score(importance_type=self.importance_type or "gain")
        names = map(schema.get_feature_name, range(schema.feature_count))
        importances = np.array([scores.get(name, 0.0) for name in names])
        return np.asarray(importances / (importances.sum() or 1), np.float32)

    @property
    def chosen_params_(self) -> dict[str, Any]:
        """The parameters that `preset="auto"` selected."""
        return self.get_booster().chosen_params_

    @property
    def encoded_features_(self) -> list[str]:
        """The names of the features that `preset="auto"` target-encoded."""
        return self.get_booster().encoded_features_

    @property
    def intercept_(self) -> Array:
        """The base score of each output."""
        return self.get_booster().intercept_

    @property
    def n_features_in_(self) -> int:
        """The number of features that the model was fitted on."""
        return self.get_booster().n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The feature names. Defined only if `X` had column names."""
        schema = self.get_booster().internal_state.get_or_init_model().schema
        if not schema.has_explicit_names:
            raise AttributeError("feature_names_in_ is defined only if X had column names")
        return np.array(schema.feature_names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return "_booster" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    @property
    def _estimator_type_name(self) -> str:
        """The type that model files record: "classifier", "regressor" or "ranker"."""
        return str(self.__sklearn_tags__().estimator_type)

    def _configure_task(
        self, params: UserParams, dataset: Dataset, init_booster: Booster
    ) -> TaskConfig:
        """Select the objective, and check that it matches the type of this estimator."""
        raise TypeError("GBRSModel is only a base class. Use GBRSClassifier or GBRSRegressor.")

    def _fit_dmatrix(
        self,
        data: DMatrix,
        evals: list[tuple[DMatrix, str]],
        overrides: dict[str, Any],
        verbose: bool | int | None,
        xgb_model: Any,
    ) -> Self:
        """Train on `data`. The `overrides` that are not `None` replace parameters in this fit."""
        params = self._build_user_params().with_overrides(overrides)
        labels = data.internal_dataset.info.labels
        if labels is not None and labels.shape[1:] == (1,):
            warn(
                "A column-vector y was passed when a 1d array was expected. It is flattened.",
                sklearn.exceptions.DataConversionWarning,
            )
        init_booster = create_initial_booster(xgb_model, params)
        task = self._configure_task(
            init_booster.internal_state.params, data.internal_dataset, init_booster
        )
        options = FitOptions(
            evals=evals,
            objective=SklearnObjective(self.objective) if callable(self.objective) else None,
            verbose=verbose,
            classes=task.classes,
        )
        self._booster = run_fit(task.params, data, options, init_booster)
        return self

    def _score_by_metric(self, data: DMatrix) -> float:
        """Return the last `eval_metric`, negated if lower is better: a search maximizes scores."""
        result = self.get_booster().internal_state.evaluate([(data, "X")])[-1]
        maximize = self.maximize if result.maximize is None else result.maximize
        return -result.value if maximize is False else result.value

    def _get_params_to_retain(self) -> dict[str, Any]:
        """Return the parameters that take precedence over those of a loaded model."""
        params = {name: value for name, value in self.get_params().items() if value is not None}
        if self.__sklearn_is_fitted__():
            return {
                name: value
                for name, value in params.items()
                if _core.get_canonical_name(name) == MACHINE_PARAM
            }
        if params.get("objective") == type(self)().objective:
            params.pop("objective", None)
        return params

    def _copy_as(self, estimator_class: type[GBRSModel]) -> GBRSModel:
        """Return an `estimator_class` with the same parameters and a copy of the model."""
        estimator: GBRSModel = estimator_class(**self.get_params())
        estimator._booster = self.get_booster().copy()
        return estimator


class ConstructorLookupMixin(GBRSModel):
    """An empty base that must precede a scikit-learn mixin, for editors to complete keywords.

    scikit-learn requires its mixins to precede `BaseEstimator`. Jedi searches the bases
    depth-first instead of in the MRO, so it would find `object.__init__` through such a mixin.
    An alias of `__init__` in the subclass would make mypy treat the constructor as `Any`.
    """


def _apply_prediction_params(booster: Booster, params: dict[str, Any]) -> None:
    for name, value in params.items():
        if _core.get_canonical_name(name) in PREDICTION_PARAMS:
            booster.set_param(name, value)
