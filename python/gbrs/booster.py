"""The `Booster` class: the public interface for training, predicting, inspecting and saving."""

# Without this, `inspect.signature` would evaluate the types of an optional library.
from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from gbrs._docstrings import document_params
from gbrs._persistence import load_state, pickle_state, serialize_state, unpickle_state
from gbrs.callback import TrainingCallback
from gbrs.data.arrays import Array, ArrayLike, TableLike
from gbrs.data.dmatrix import DMatrix, as_dmatrix, with_groups, with_missing, wrap_without_copy
from gbrs.explain import PredictionExplanation, RoundExplanation
from gbrs.explain.prediction import trace_prediction
from gbrs.explain.replay import explain_round
from gbrs.model import inspection, prediction
from gbrs.params import ParamsLike, UserParams, validate_importance_type
from gbrs.serialization.files import ModelSource, PathLike, write_atomically
from gbrs.training.custom import MetricFunction, ObjectiveFunction
from gbrs.training.fit import FitOptions, run_fit
from gbrs.training.inputs import LabeledData, TrainingData, build_eval_sets
from gbrs.training.state import BoosterState, NotFittedError, Unfitted

if TYPE_CHECKING:
    import pandas

__all__ = ["Booster", "NotFittedError"]


@document_params
class Booster:
    """Gradient-boosted trees, with XGBoost's parameter names, aliases and defaults.

    Parameters
    ----------
    params : dict or iterable of (str, object), optional
        Training parameters by name, as for `xgboost.train`. See Other Parameters.
    cache : sequence of DMatrix, optional
        As in XGBoost, the first item is the training data. With it, `predict` works before the
        first `update` or `boost`.
    model_file : str, path-like or bytes, optional
        A model to load. See `load_model`.
    **keywords
        More training parameters. `None` selects a parameter's default.

    Other Parameters
    ----------------
    {training_params}

    Raises
    ------
    ValueError
        If a parameter is unknown, out of range, or given twice with different values.

    Notes
    -----
    The default `objective` is `binary:logistic` in `fit`. In `update` and `boost` it is that of
    `gbrs.train`.

    Examples
    --------
    >>> X = [[1], [2], [3], [4]]
    >>> y = [0, 0, 1, 1]
    >>> Booster(min_child_weight=0).fit(X, y).predict(X).round().tolist()
    [0.0, 0.0, 1.0, 1.0]
    """

    def __init__(
        self,
        params: ParamsLike = None,
        cache: Sequence[DMatrix] | None = None,
        model_file: ModelSource | None = None,
        **keywords: Any,
    ) -> None:
        user_params = UserParams().with_updates(params, **keywords)
        training_data = as_dmatrix(cache[0]) if cache else None
        self._state = BoosterState(user_params, Unfitted(training_data))
        if model_file is not None:
            self.load_model(model_file)

    # Training

    def fit(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        base_margin: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        group: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        eval_set: Any = None,
        sample_weight_eval_set: Sequence[ArrayLike] | None = None,
        base_margin_eval_set: Sequence[ArrayLike] | None = None,
        eval_qid: Sequence[ArrayLike] | None = None,
        eval_group: Sequence[ArrayLike] | None = None,
        early_stopping_rounds: int | None = None,
        validation_fraction: float | None = None,
        obj: ObjectiveFunction | None = None,
        custom_metric: MetricFunction | None = None,
        maximize: bool | None = None,
        callbacks: Iterable[TrainingCallback] | None = None,
        verbose: bool | int = False,
    ) -> Self:
        """Train a new model, which replaces the current one unless the fit fails.

        Parameters
        ----------
        X : table of shape (row_count, feature_count)
            An array, a list of rows, a frame, a sparse matrix or a `DMatrix`.
        y : array-like of shape (row_count,) or (row_count, target_count), optional
            The labels, which a `DMatrix` may supply. If `objective` is unset, they must have two
            classes. For `survival:aft`, two columns give the lower and upper bound of each time.
        sample_weight : array-like of shape (row_count,), optional
            The weight of each row, or with queries of each query. Rows of weight 0 are ignored.
        base_margin : array-like of shape (row_count,) or (row_count, output_count), optional
            The initial margin of each row, which replaces the base score.
        qid : array-like of shape (row_count,), optional
            For ranking, the query of each row.
        group : array-like of shape (query_count,), optional
            For ranking, the sizes of consecutive queries. An alternative to `qid`.
        groups : array-like of shape (row_count,), optional
            A group for each row, such as its customer. The preset and `validation_fraction` hold
            out the rows of a group together.
        eval_set : sequence of (X, y) or of DMatrix, optional
            The sets to score after each round, or a single set. See `evals_result`.
        sample_weight_eval_set : sequence of array-like, optional
            The `sample_weight` of each evaluation set.
        base_margin_eval_set : sequence of array-like, optional
            The `base_margin` of each evaluation set.
        eval_qid : sequence of array-like, optional
            The `qid` of each evaluation set.
        eval_group : sequence of array-like, optional
            The `group` of each evaluation set.
        early_stopping_rounds : int, optional
            Overrides the parameter of this name for this fit.
        validation_fraction : float, optional
            Overrides the parameter of this name for this fit.
        obj : callable, optional
            A custom objective, as for `gbrs.train`.
        custom_metric : callable, optional
            A custom metric, as for `gbrs.train`.
        maximize : bool, optional
            Whether a higher value of the monitored metric is better.
        callbacks : iterable of TrainingCallback, optional
            See `gbrs.callback`.
        verbose : bool or int, default=False
            Print the scores after every `verbose` rounds.

        Returns
        -------
        Booster
            This booster.
        """
        overrides = {
            "early_stopping_rounds": early_stopping_rounds,
            "validation_fraction": validation_fraction,
        }
        params = self._state.params.with_overrides(overrides)
        if obj is not None:
            params = params.with_default_objective()
        data = with_groups(wrap_without_copy(X, y, sample_weight, base_margin, qid, group), groups)
        evals = build_eval_sets(
            eval_set,
            sample_weights=sample_weight_eval_set,
            base_margins=base_margin_eval_set,
            qids=eval_qid,
            groups=eval_group,
            training_data=TrainingData(X, y, data),
        )
        options = FitOptions(
            evals=evals,
            objective=obj,
            custom_metric=custom_metric,
            maximize=maximize,
            verbose=verbose,
            callbacks=callbacks,
        )
        trained = run_fit(params, data, options, self._from_state(BoosterState(params)))
        self._state = trained.internal_state.copy(params=self._state.params)
        self._add_user_attributes(_get_user_attributes(trained))
        return self

    def update(
        self, dtrain: LabeledData, iteration: int = 0, fobj: ObjectiveFunction | None = None
    ) -> None:
        """Add one round.

        Parameters
        ----------
        dtrain : DMatrix or tuple
            The training data: a `DMatrix`, which is binned only once, or `(X, y)`.
        iteration : int, default=0
            Accepted for compatibility with XGBoost, and ignored.
        fobj : callable, optional
            A custom objective, `fobj(margins, dtrain) -> (gradients, hessians)`.
        """
        self._state.boost_one_round(as_dmatrix(dtrain), fobj)

    def boost(
        self,
        dtrain: LabeledData,
        iteration: int = 0,
        grad: ArrayLike | None = None,
        hess: ArrayLike | None = None,
    ) -> None:
        """Add one round that fits the given derivatives.

        Parameters
        ----------
        dtrain : DMatrix or tuple
            The training data: a `DMatrix` or `(X, y)`. Its weights are not applied to `grad` and
            `hess`.
        iteration : int, default=0
            Accepted for compatibility with XGBoost, and ignored.
        grad : array-like of shape (row_count,) or (row_count, output_count)
            The gradients.
        hess : array-like of the same shape
            The hessians. They are optional if `split_criterion="squared_error"`.
        """
        self._state.boost_with_gradients(as_dmatrix(dtrain), grad, hess)

    def set_param(self, params: ParamsLike | str, value: Any = None) -> None:
        """Change parameters for further training and prediction.

        Parameters
        ----------
        params : dict, iterable of (str, object), or str
            The new values by name, or the name of one parameter. `None` restores a default.
        value : object, optional
            The new value, if `params` is a name.

        Raises
        ------
        ValueError
            If a value is invalid, or conflicts with another parameter. The booster is then
            unchanged. Change parameters that depend on each other in one call.
        """
        if isinstance(params, str):
            params = {params: value}
        elif not (params is None or hasattr(params, "items")):
            params = list(params)
        self._state.update_params(params)

    def reset(self) -> Self:
        """Free the memory that is retained for further rounds. The model remains.

        Returns
        -------
        Booster
            This booster.
        """
        self._state.end_training()
        return self

    # Evaluation

    def eval(self, data: LabeledData, name: str = "eval", iteration: int = 0) -> str:
        """Score the model on one dataset.

        Parameters
        ----------
        data : DMatrix or tuple
            A `DMatrix` or `(X, y)`.
        name : str, default="eval"
            The name of `data` in the result.
        iteration : int, default=0
            The number that starts the result.

        Returns
        -------
        str
            A line in the format of `eval_set`.
        """
        return self.eval_set([(data, name)], iteration)

    def eval_set(
        self,
        evals: Sequence[tuple[LabeledData, str]],
        iteration: int = 0,
        feval: MetricFunction | None = None,
        output_margin: bool = True,
    ) -> str:
        """Score the model on several datasets.

        Parameters
        ----------
        evals : sequence of (DMatrix or tuple, str)
            The datasets, each with a name.
        iteration : int, default=0
            The number that starts the result.
        feval : callable, optional
            A custom metric, `feval(predictions, data) -> (name, score)`.
        output_margin : bool, default=True
            Whether `feval` receives margins instead of predictions.

        Returns
        -------
        str
            `[iteration]`, followed by a tab and `name-metric:score` for each score.
        """
        named_data = [(as_dmatrix(data), name) for data, name in evals]
        results = self._state.evaluate(named_data, feval, output_margin)
        fields = [f"{result.data_name}-{result.metric_name}:{result.value!r}" for result in results]
        return "\t".join([f"[{iteration}]", *fields])

    def evals_result(self) -> dict[str, dict[str, list[Any]]]:
        """Return the scores of the latest fit.

        Returns
        -------
        dict
            `result[data_name][metric_name]` lists the score of each round.
        """
        return {
            data_name: {metric_name: list(history) for metric_name, history in histories.items()}
            for data_name, histories in self._state.evals_log.items()
        }

    @property
    def best_iteration(self) -> int:
        """The zero-based round that early stopping selected. Predictions use the rounds up to it.

        Reading it raises `AttributeError` unless it was set, or the fit used early stopping.
        """
        return int(self._state.best.get_attribute("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, round_index: int) -> None:
        self.set_attr(best_iteration=round_index)

    @property
    def best_score(self) -> float:
        """The value of the monitored metric at `best_iteration`.

        Reading it raises `AttributeError` unless it was set, or the fit used early stopping.
        """
        return float(self._state.best.get_attribute("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    # Prediction

    def predict(
        self,
        X: TableLike | None = None,
        *,
        data: TableLike | None = None,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        iteration_range: tuple[int, int] | None = None,
        base_margin: ArrayLike | None = None,
        strict_shape: bool = False,
        validate_features: bool = True,
        training: bool = False,
    ) -> Array:
        """Predict, as `xgboost.Booster.predict` does.

        Parameters
        ----------
        X : table of shape (row_count, feature_count)
            Any table that `fit` accepts, a dict, or a list of dicts. Named columns are matched to
            the model's features by name.
        data : table, optional
            XGBoost's name for `X`.
        output_margin : bool, default=False
            Return the margins: the summed scores before the objective's inverse link.
        pred_leaf : bool, default=False
            Return the id of the leaf that each row reaches in each tree.
        pred_contribs : bool, default=False
            Return the SHAP value of each feature, in the order of `fit`, and then the bias. They
            sum to the margin. The shape is (row_count, [output_count,] feature_count + 1).
        approx_contribs : bool, default=False
            With `pred_contribs`, attribute only to the splits on the row's decision path.
        pred_interactions : bool, default=False
            Return SHAP interaction values, which have a second axis of `feature_count + 1`.
        iteration_range : (int, int), optional
            Use only the rounds from `start` to `end - 1`. An `end` of 0 means the last round. By
            default, the rounds up to `best_iteration` if it is set, and otherwise all.
        base_margin : array-like of shape (row_count,) or (row_count, output_count), optional
            The initial margin of each row, which replaces the base score.
        strict_shape : bool, default=False
            Keep the axes of length 1, as XGBoost does.
        validate_features : bool, default=True
            Accepted for compatibility with XGBoost. Features are always validated.
        training : bool, default=False
            Omit the trees that the next round of DART drops, to compute gradients for `boost`.

        Returns
        -------
        ndarray of shape (row_count,) or (row_count, output_count)
            Unless a flag selects another output, the objective's prediction: the value (`reg:*`),
            the probability of `classes_[1]` (`binary:logistic`), the probability of each class
            (`multi:softprob`), the most probable class (`multi:softmax`), and so on. Several
            targets or quantiles have one column each.
        """
        state = self._state
        if X is None:
            X = data
        if training and state.params.core_params.uses_dropout:
            return Booster._from_state(state.without_dropped_trees()).predict(
                X, output_margin=output_margin, base_margin=base_margin, strict_shape=strict_shape
            )
        if output_margin or pred_leaf or pred_contribs or approx_contribs or pred_interactions:
            prediction.validate_output_flags(
                approx_contribs=approx_contribs,
                output_margin=output_margin,
                pred_leaf=pred_leaf,
                pred_contribs=pred_contribs,
                pred_interactions=pred_interactions,
            )
        if pred_contribs or pred_interactions:
            method = prediction.select_contribution_method(approx_contribs, pred_interactions)
            values = state.compute_contributions(X, method, iteration_range, base_margin)
            return values if strict_shape or values.shape[1] > 1 else values[:, 0]

        if pred_leaf:
            result = state.predict(X, "leaf", iteration_range, base_margin)
        elif output_margin:
            result = state.predict(X, "margin", iteration_range, base_margin)
        elif (metadata := state.get_or_init_metadata()).predicts_classes:
            margins = state.predict(X, "margin", iteration_range, base_margin)
            result = prediction.predict_classes(metadata, margins)
        else:
            result = state.predict(X, "response", iteration_range, base_margin)
        if strict_shape:
            return prediction.reshape_to_strict(state.get_or_init_metadata(), result, pred_leaf)
        return result

    def inplace_predict(
        self,
        data: TableLike,
        *,
        predict_type: Literal["value", "margin"] = "value",
        missing: float | None = None,
        **options: Any,
    ) -> Array:
        """Predict, with the signature of `xgboost.Booster.inplace_predict`.

        Parameters
        ----------
        data : table of shape (row_count, feature_count)
            Any table that `predict` accepts.
        predict_type : {"value", "margin"}, default="value"
            "margin" is equivalent to `output_margin=True`.
        missing : float, optional
            The value that marks missing entries in `data`. By default, the model's.
        **options
            Other arguments of `predict`.

        Returns
        -------
        ndarray
            See `predict`.
        """
        if predict_type not in ("value", "margin"):
            raise ValueError(f'predict_type is {predict_type!r}, but must be "value" or "margin"')
        if missing is not None:
            data = with_missing(wrap_without_copy(data), missing)
        return self.predict(data, output_margin=predict_type == "margin", **options)

    def predict_proba(
        self,
        X: TableLike,
        *,
        iteration_range: tuple[int, int] | None = None,
        base_margin: ArrayLike | None = None,
    ) -> Array:
        """Predict class probabilities.

        Parameters
        ----------
        X : table of shape (row_count, feature_count)
            Any table that `predict` accepts.
        iteration_range : (int, int), optional
            See `predict`.
        base_margin : array-like, optional
            See `predict`.

        Returns
        -------
        ndarray of shape (row_count, class_count)
            The probability of each of `classes_`. For a multilabel model, the probability that
            each label is 1.

        Raises
        ------
        ValueError
            If the objective has no classes.
        """
        metadata = self._state.get_or_init_metadata()
        prediction.check_has_classes(metadata)
        responses = self._state.predict(X, "response", iteration_range, base_margin)
        return prediction.convert_to_class_probabilities(metadata, responses)

    def staged_predict(
        self, X: TableLike, *, output_margin: bool = False, base_margin: ArrayLike | None = None
    ) -> Iterator[Array]:
        """Predict after each round up to the best one, in a single pass over the trees.

        Parameters
        ----------
        X : table of shape (row_count, feature_count)
            Any table that `predict` accepts.
        output_margin : bool, default=False
            See `predict`.
        base_margin : array-like, optional
            See `predict`.

        Returns
        -------
        iterator of ndarray
            The result of `predict` after each round.
        """
        model = self._state.get_or_init_prediction_model()
        if output_margin:
            return prediction.predict_stages(model, X, "margin", base_margin)
        if model.predicts_classes:
            stages = prediction.predict_stages(model, X, "margin", base_margin)
            return (prediction.predict_classes(model, margins) for margins in stages)
        return prediction.predict_stages(model, X, "response", base_margin)

    def staged_predict_proba(
        self, X: TableLike, *, base_margin: ArrayLike | None = None
    ) -> Iterator[Array]:
        """Predict class probabilities after each round up to the best one, in a single pass.

        Parameters
        ----------
        X : table of shape (row_count, feature_count)
            Any table that `predict` accepts.
        base_margin : array-like, optional
            See `predict`.

        Returns
        -------
        iterator of ndarray of shape (row_count, class_count)
            The result of `predict_proba` after each round.

        Raises
        ------
        ValueError
            If the objective has no classes.
        """
        model = self._state.get_or_init_prediction_model()
        prediction.check_has_classes(model)
        stages = prediction.predict_stages(model, X, "response", base_margin)
        return (prediction.convert_to_class_probabilities(model, stage) for stage in stages)

    # Explanation

    def explain(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        round: int = 0,
        *,
        sample_weight: ArrayLike | None = None,
        base_margin: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        group: ArrayLike | None = None,
        max_candidates: int | None = None,
    ) -> RoundExplanation:
        """Replay one round of training, and report all of its intermediate values.

        Parameters
        ----------
        X : table of shape (row_count, feature_count)
            The training features, or the training `DMatrix`. They must reproduce the round's trees.
        y : array-like of shape (row_count,) or (row_count, target_count), optional
            The training labels, which a `DMatrix` may supply.
        round : int, default=0
            The zero-based index of the round.
        sample_weight, base_margin, qid, group : array-like, optional
            See `fit`. By default, the values that `fit` received.
        max_candidates : int, optional
            The maximum number of candidate splits to report per node. By default, all of them if
            `X` has at most 100 values, and otherwise 8.

        Returns
        -------
        RoundExplanation
            The rows, candidate splits and leaves of the round. Print it for a report.
        """
        data = wrap_without_copy(X, y, sample_weight, base_margin, qid, group)
        return explain_round(
            self._state.get_or_init_model(), data.internal_dataset, round, max_candidates
        )

    def explain_prediction(
        self, row: Any, threshold: float = 0.5, *, base_margin: ArrayLike | None = None
    ) -> PredictionExplanation:
        """Trace one row through every tree to its prediction.

        Parameters
        ----------
        row : list, dict, pandas.Series or table of shape (1, feature_count)
            The row's values. A dict or Series is matched to the features by name.
        threshold : float, default=0.5
            With two classes, the probability above which the second class is predicted.
        base_margin : float or array-like of shape (output_count,), optional
            The row's initial margin, which replaces the base score.

        Returns
        -------
        PredictionExplanation
            The decision path and contribution of each tree. Print it for a report.
        """
        model = self._state.get_or_init_prediction_model()
        base_margins = None
        if base_margin is not None:
            base_margins = model.encode_base_margin(None, np.reshape(base_margin, (1, -1)))
        return trace_prediction(model, row, threshold, base_margins)

    # Inspection

    def get_dump(
        self, *, with_stats: bool = False, dump_format: Literal["text", "json"] = "text"
    ) -> list[str]:
        """Return every tree in XGBoost's dump format.

        Parameters
        ----------
        with_stats : bool, default=False
            Whether to include the gain and cover of each node.
        dump_format : {"text", "json"}, default="text"
            The format of each tree.

        Returns
        -------
        list of str
            One string per tree.
        """
        if dump_format not in ("text", "json"):
            raise ValueError(f'dump_format is {dump_format!r}, but must be "text" or "json"')
        return inspection.dump_trees(self._state.get_or_init_model(), with_stats, dump_format)

    def dump_model(
        self, fout: Any, *, with_stats: bool = False, dump_format: Literal["text", "json"] = "text"
    ) -> None:
        """Write the result of `get_dump` to a file, as XGBoost does.

        Parameters
        ----------
        fout : str, path-like or text file
            The destination.
        with_stats : bool, default=False
            Whether to include the gain and cover of each node.
        dump_format : {"text", "json"}, default="text"
            The format of the file.
        """
        tree_dumps = self.get_dump(with_stats=with_stats, dump_format=dump_format)
        text = inspection.join_tree_dumps(tree_dumps, dump_format)
        if hasattr(fout, "write"):
            fout.write(text)
        else:
            write_atomically(fout, text.encode())

    def get_score(self, *, importance_type: str = "weight") -> dict[str, float]:
        """Return the feature importances, over the rounds up to the best one.

        Parameters
        ----------
        importance_type : {"weight", "gain", "cover", "total_gain", "total_cover"}, default="weight"
            "weight" is the number of splits on the feature. "total_gain" and "total_cover" are sums
            over those splits, and "gain" and "cover" are means.

        Returns
        -------
        dict of str to float
            The importance of each feature that has a split, by name.
        """
        validate_importance_type(importance_type)
        model = self._state.get_or_init_prediction_model()
        return inspection.compute_importances(model, importance_type)

    def get_fscore(self) -> dict[str, float]:
        """Return the number of splits on each feature.

        Returns
        -------
        dict of str to float
            The result of `get_score(importance_type="weight")`.
        """
        return self.get_score()

    def trees_to_dataframe(self) -> pandas.DataFrame:
        """Return all trees as a frame with XGBoost's columns.

        Returns
        -------
        pandas.DataFrame
            One row per node. The column "Gain" of a leaf contains its value.
        """
        return inspection.build_node_frame(self._state.get_or_init_model())

    def num_boosted_rounds(self) -> int:
        """Return the number of rounds, including any after `best_iteration`.

        Returns
        -------
        int
            0 if the booster is unfitted.
        """
        return self._state.round_count

    def num_features(self) -> int:
        """Return the number of features.

        Returns
        -------
        int
            The number of columns in the training data.
        """
        return self._state.get_or_init_metadata().schema.feature_count

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the training data."""
        return self.num_features()

    @property
    def feature_names(self) -> list[str] | None:
        """The name of each feature, or `None` if they have none. Assign it to rename them."""
        names = self._state.get_or_init_metadata().schema.feature_names
        return None if names is None else list(names)

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._state.rename_features(names)

    @property
    def feature_types(self) -> list[str]:
        """The type of each feature: "c" if it is categorical, and otherwise "q"."""
        schema = self._state.get_or_init_metadata().schema
        features = range(schema.feature_count)
        return ["c" if feature in schema.categories else "q" for feature in features]

    @property
    def categories_(self) -> dict[str, list[Any]]:
        """The categories of each categorical feature, by feature name."""
        schema = self._state.get_or_init_metadata().schema
        return {
            schema.get_feature_name(feature): list(encoding.codes)
            for feature, encoding in schema.categories.items()
        }

    @property
    def classes_(self) -> Array:
        """The class labels, in the order of the columns of `predict_proba`.

        Reading it raises `AttributeError` if the objective has no classes.
        """
        metadata = self._state.get_or_init_metadata()
        if metadata.classes is None:
            raise AttributeError(f'objective "{metadata.core_model.objective}" has no classes')
        return metadata.classes.copy()

    @property
    def intercept_(self) -> Array:
        """The base score: the prediction before the first tree, or one margin per class."""
        return np.array(self._state.get_or_init_model().core_model.base_score)

    @property
    def chosen_params_(self) -> dict[str, Any]:
        """The parameters that `preset="auto"` chose, which exclude those that the user set.

        Reading it raises `AttributeError` if the fit had no preset.
        """
        return inspection.get_chosen_params(self._state.get_or_init_metadata())

    @property
    def encoded_features_(self) -> list[str]:
        """The categorical features that `preset="auto"` encoded as counts and target means.

        Reading it raises `AttributeError` if the fit had no preset.
        """
        return inspection.get_encoded_feature_names(self._state.get_or_init_metadata())

    # Attributes

    def attr(self, key: str) -> str | None:
        """Return one attribute.

        Parameters
        ----------
        key : str
            The name of the attribute.

        Returns
        -------
        str or None
            Its value, or `None` if it is unset.
        """
        return self._state.attributes.get(key)

    def attributes(self) -> dict[str, str]:
        """Return all attributes, which are strings that are saved with the model.

        Returns
        -------
        dict of str to str
            A copy of the attributes.
        """
        return dict(self._state.attributes)

    def set_attr(self, **attributes: Any) -> None:
        """Set or remove attributes.

        Parameters
        ----------
        **attributes
            Each value is stored as `str(value)`. `None` removes the attribute.
        """
        for key, value in attributes.items():
            if value is None:
                self._state.attributes.pop(key, None)
            else:
                self._state.attributes[key] = str(value)

    # Serialization

    def save_model(self, fname: PathLike) -> None:
        """Write the model to a file, atomically.

        Parameters
        ----------
        fname : str or path-like
            The destination. The format is JSON if it ends in `.json`, and otherwise UBJSON.
        """
        is_json = os.fsdecode(fname).lower().endswith(".json")
        write_atomically(fname, bytes(self.save_raw("json" if is_json else "ubj")))

    def save_raw(self, raw_format: Literal["ubj", "json"] = "ubj") -> bytearray:
        """Serialize the model in memory.

        Parameters
        ----------
        raw_format : {"ubj", "json"}, default="ubj"
            UBJSON or JSON.

        Returns
        -------
        bytearray
            The content that `save_model` would write.
        """
        if raw_format not in ("ubj", "json"):
            raise ValueError(f'raw_format is {raw_format!r}, but must be "ubj" or "json"')
        return bytearray(serialize_state(self._state, raw_format))

    def load_model(self, fname: ModelSource) -> None:
        """Replace the model by one that gbrs or XGBoost saved. Loading executes no code.

        The booster takes the file's parameters. If it had no model, the parameters that were set
        on it take precedence. Otherwise only its `n_jobs` does.

        Parameters
        ----------
        fname : str, path-like or bytes
            The model file, or its content.

        Raises
        ------
        ValueError
            If the file is corrupt, or has a component that gbrs cannot evaluate.
        """
        self._state = load_state(fname, self._state)

    def __getstate__(self) -> dict[str, Any]:
        """Return built-in types around the model file, which later releases can read."""
        common = {"evals_result": self.evals_result(), "extras": _get_user_attributes(self)}
        return common | pickle_state(self._state)

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        """Restore the result of `__getstate__`."""
        self._state = unpickle_state(pickled)
        self._state.evals_log.update(pickled["evals_result"])
        self._add_user_attributes(pickled["extras"])

    # Copies and slices

    def copy(self) -> Self:
        """Return an independent copy.

        Returns
        -------
        Booster
            A booster with the same parameters, model, attributes and scores.
        """
        return self.with_internal_state(self._state.copy())

    def __copy__(self) -> Self:
        """Return `copy()`."""
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        """Return `copy()`, which shares only immutable objects with this booster."""
        return self.copy()

    def __getitem__(self, rounds: int | slice) -> Self:
        """Return a booster that has only some of the rounds, and the same base score.

        Parameters
        ----------
        rounds : int or slice
            The zero-based rounds to keep.

        Returns
        -------
        Booster
            A new booster without `best_iteration` and `best_score`.

        Raises
        ------
        IndexError
            If `rounds` extends beyond the last round.
        """
        model = self._state.get_or_init_model()
        all_rounds = range(model.core_model.round_count)
        if not isinstance(rounds, slice):
            if not -len(all_rounds) <= operator.index(rounds) < len(all_rounds):
                raise IndexError(
                    f"the round index is {rounds}, but the model has {len(all_rounds)} rounds"
                )
            round_index = all_rounds[rounds]
            rounds = slice(round_index, round_index + 1)
        if (rounds.stop or 0) > len(all_rounds):
            raise IndexError(
                f"the slice ends at {rounds.stop}, but the model has {len(all_rounds)} rounds"
            )
        sliced_model = model.slice_rounds(all_rounds[rounds])
        state = BoosterState(self._state.params, sliced_model, self._state.attributes)
        state.best.clear()
        return self._from_state(state)

    def __iter__(self) -> Iterator[Self]:
        """Iterate over the rounds, each as a booster of one round."""
        return (self[round_index] for round_index in range(self.num_boosted_rounds()))

    def __repr__(self) -> str:
        """Return the parameters that were set, and a summary of any model."""
        arguments = (f"{name}={value!r}" for name, value in self._state.params.values.items())
        constructor_call = f"Booster({', '.join(arguments)})"
        if (model := self._state.get_model()) is None:
            return constructor_call
        summary = inspection.summarize_model(model)
        if self.attr("best_iteration") is not None and self.attr("best_score") is not None:
            summary += f", best_iteration {self.best_iteration} with score {self.best_score:.5g}"
        return f"<{constructor_call}: {summary}>"

    # Internal interface

    @property
    def internal_state(self) -> BoosterState:
        """The booster's state. Internal to gbrs: it may change in any release."""
        return self._state

    def with_internal_state(self, state: BoosterState) -> Self:
        """Return a booster that wraps `state`. Internal to gbrs: it may change in any release.

        The result has this booster's class, and the Python attributes that the user added to it.

        Parameters
        ----------
        state : BoosterState
            The state of the new booster.
        """
        return self._from_state(state, _get_user_attributes(self))

    @classmethod
    def _from_state(
        cls, state: BoosterState, user_attributes: dict[str, Any] | None = None
    ) -> Self:
        # Like unpickling, this bypasses `__init__`, whose signature a subclass may have changed.
        booster: Self = cls.__new__(cls)
        booster._state = state
        booster._add_user_attributes(user_attributes or {})
        return booster

    def _add_user_attributes(self, user_attributes: dict[str, Any]) -> None:
        self.__dict__.update(user_attributes)


def _get_user_attributes(booster: Booster) -> dict[str, Any]:
    """Return the Python attributes that the user added, which copies and pickles preserve."""
    return {name: value for name, value in vars(booster).items() if not name.startswith("_")}
