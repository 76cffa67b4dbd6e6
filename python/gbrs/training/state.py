"""The state of a booster, and its transitions between unfitted, training and fitted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from gbrs.callback import EvalsLog
from gbrs.data.arrays import Array, ArrayLike, TableLike
from gbrs.data.dmatrix import DMatrix
from gbrs.model.best_iteration import BestIteration
from gbrs.model.fitted_model import FittedModel, OutputKind
from gbrs.model.prediction import (
    ContributionMethod,
    IterationRange,
    compute_contributions,
    predict_output,
    validate_iteration_range,
)
from gbrs.params import PREDICTION_PARAMS, ParamsLike, UserParams
from gbrs.preset.checks import check_can_step
from gbrs.training.custom import CustomObjective, MetricFunction
from gbrs.training.eval_checks import name_eval_set_in_errors
from gbrs.training.eval_set import EvalResult, EvalSet, NamedData
from gbrs.training.preparation import SessionConfig, prepare_training
from gbrs.training.progress import REFRESH_SECONDS
from gbrs.training.session import TrainingSession

# With row or column sampling, the first few trees may have no split by chance.
_ROUNDS_BEFORE_WARNINGS_IF_SAMPLED = 10


class NotFittedError(ValueError, AttributeError):
    """Raised when a method or attribute needs a model, but the booster has not been trained."""


@dataclass(frozen=True)
class Unfitted:
    """The state of a booster that has no model."""

    training_data: DMatrix | None = None
    """The first item of the booster's `cache`, from which it can build a model without trees."""


type ModelState = Unfitted | TrainingSession | FittedModel


class BoosterState:
    """The parameters, model, attributes and evaluation history of a `Booster`.

    The model is in exactly one state. Adding a round starts a `TrainingSession`. Closing the
    session frees its buffers, and leaves a `FittedModel`.

    Parameters
    ----------
    params : UserParams
        The parameters that the user set.
    model_state : Unfitted, TrainingSession or FittedModel, optional
        By default, `Unfitted()`.
    attributes : dict of str to str, optional
        The attributes that are saved with the model.
    evals_log : EvalsLog, optional
        The scores of the latest fit.
    is_training : bool, default=False
        Whether a training loop is running. See `BestIteration`.
    """

    def __init__(
        self,
        params: UserParams,
        model_state: ModelState | None = None,
        attributes: dict[str, str] | None = None,
        evals_log: EvalsLog | None = None,
        *,
        is_training: bool = False,
    ) -> None:
        self._params = params
        self._model_state = Unfitted() if model_state is None else model_state
        self.attributes = dict(attributes or {})
        self.evals_log = EvalsLog() if evals_log is None else evals_log
        self.best = BestIteration(self.attributes, is_training)

    @property
    def params(self) -> UserParams:
        """The parameters for further training."""
        return self._params

    @property
    def has_model(self) -> bool:
        """Whether there is a model, even one without trees."""
        return not isinstance(self._model_state, Unfitted)

    @property
    def session(self) -> TrainingSession | None:
        """The open training session, if any."""
        return self._model_state if isinstance(self._model_state, TrainingSession) else None

    @property
    def round_count(self) -> int:
        """The number of boosted rounds, regardless of the best iteration."""
        match self._model_state:
            case TrainingSession() as session:
                return session.round_count
            case FittedModel() as model:
                return model.core_model.round_count
            case Unfitted():
                return 0

    def copy(self, params: UserParams | None = None) -> BoosterState:
        """Return an independent state without a session, and with `params` if they are given."""
        params = self._params if params is None else params
        return BoosterState(params, self.get_model(), self.attributes, self.evals_log)

    # Models

    def get_model(self) -> FittedModel | None:
        """Return the model with all of its rounds, or `None` if there is none."""
        match self._model_state:
            case TrainingSession() as session:
                return session.get_model()
            case FittedModel() as model:
                return model
            case Unfitted():
                return None

    def get_model_to_continue(self) -> FittedModel | None:
        """Return the model if it has any round. Training replaces a model that has none."""
        return self.get_model() if self.round_count else None

    def get_or_init_model(self) -> FittedModel:
        """Return the model with all of its rounds.

        An unfitted booster that has a `cache` starts a session on it, which initializes the base
        score.

        Raises
        ------
        NotFittedError
            If there is neither a model nor a `cache`.
        """
        model_state = self._model_state
        if isinstance(model_state, FittedModel):
            return model_state
        if isinstance(model_state, TrainingSession):
            return model_state.get_model()
        if model_state.training_data is None:
            raise NotFittedError("this Booster has no model yet. Call fit first.")
        # The caller needs predictions before the first round, so it computes its own gradients.
        config = SessionConfig(model_state.training_data, has_custom_objective=True)
        return self._start_session(config).get_model()

    def get_or_init_metadata(self) -> FittedModel:
        """Return `get_or_init_model()`, possibly without a session's latest trees."""
        model_state = self._model_state
        if isinstance(model_state, FittedModel):
            return model_state
        if isinstance(model_state, TrainingSession):
            return model_state.metadata
        return self.get_or_init_model()

    def get_or_init_prediction_model(self) -> FittedModel:
        """Return `get_or_init_model()`, truncated to the best iteration once training has ended."""
        model_state = self._model_state
        if not self.attributes and isinstance(model_state, FittedModel):
            # This fast path matters for one-row predictions.
            return model_state
        return self.best.truncate_model(self.get_or_init_model())

    # Parameters

    def update_params(self, updates: ParamsLike) -> None:
        """Apply `updates`, which may be iterated twice. If they are rejected, nothing changes."""
        params = self._params.with_updates(updates)
        session = self.session
        is_applied = session is not None and session.try_update_params(updates)
        if not is_applied and (model := self.get_model()) is not None:
            prediction_updates = {
                name: params[name]
                for name in PREDICTION_PARAMS
                if params[name] is not self._params[name]
            }
            # This closes any session, so the next round starts one with the new parameters.
            self._model_state = model.with_prediction_params(prediction_updates)
        self._params = params

    def get_training_params(self) -> UserParams:
        """Return `params`, with `train`'s default objective unless a model supplies one."""
        return self._params if self.round_count else self._params.with_default_objective()

    # Prediction and evaluation

    def predict(
        self,
        X: TableLike,
        output: OutputKind,
        iteration_range: IterationRange | None = None,
        base_margin: ArrayLike | None = None,
    ) -> Array:
        """Return the margins, responses or leaf ids of a table or `DMatrix`."""
        if iteration_range is not None:
            model = self.get_or_init_model()
            iteration_range = validate_iteration_range(iteration_range)
            return predict_output(model, X, output, iteration_range, base_margin)
        model_state = self._model_state
        if (
            isinstance(model_state, TrainingSession)
            and isinstance(X, DMatrix)
            and X.num_row()
            and output != "leaf"
            and base_margin is None
            and not self.best.limits_predictions
        ):
            return model_state.predict(X.internal_dataset, output_margin=output == "margin")
        return predict_output(self.get_or_init_prediction_model(), X, output, None, base_margin)

    def compute_contributions(
        self,
        X: TableLike,
        method: ContributionMethod,
        iteration_range: IterationRange | None,
        base_margin: ArrayLike | None,
    ) -> Array:
        """Return SHAP values, with an axis for the outputs."""
        if iteration_range is None:
            model = self.get_or_init_prediction_model()
        else:
            model = self.get_or_init_model()
            iteration_range = validate_iteration_range(iteration_range)
        return compute_contributions(model, X, method, iteration_range, base_margin)

    def evaluate(
        self,
        evals: Sequence[NamedData],
        custom_metric: MetricFunction | None = None,
        output_margin: bool = False,
    ) -> list[EvalResult]:
        """Score each named set. With `output_margin`, `custom_metric` receives margins."""
        results = []
        for data, name in evals:
            eval_set = self.get_eval_set(data, name)
            results += eval_set.evaluate(data, name, custom_metric, output_margin)
        return results

    def get_eval_set(self, data: DMatrix, name: str) -> EvalSet:
        """Return `data` with the margins of the prediction model. A session caches the result."""
        with name_eval_set_in_errors(name):
            if (session := self.session) is not None and not self.best.limits_predictions:
                return session.get_eval_set(data.internal_dataset, name)
            model = self.get_or_init_prediction_model()
            metrics = model.params.with_updates(eval_metric=self._params["eval_metric"]).metrics
            eval_set = EvalSet(model, data.internal_dataset, metrics)
            eval_set.update_margins(model.core_model.round_count, lambda _: model.core_model)
            return eval_set

    def without_dropped_trees(self) -> BoosterState:
        """Return a state whose model omits the trees that the next round of DART drops."""
        model = self.get_or_init_model()
        _, core_model = model.core_model.apply_next_dropout(self._params.core_params)
        return BoosterState(self._params, replace(model, core_model=core_model))

    # Training

    def boost_rounds(
        self, config: SessionConfig, objective: CustomObjective | None, max_round_count: int
    ) -> int:
        """Add 1 to `max_round_count` rounds, and return their number."""
        session = self._get_or_start_session(config)
        gradients = None if objective is None else session.compute_gradients(objective)
        previous_count = session.round_count
        with self._adding_rounds(session):
            if gradients is None:
                # Returning periodically lets the caller redraw the progress bar.
                session.boost_rounds(max_round_count, timeout_seconds=REFRESH_SECONDS)
            else:
                session.boost_with_gradients(gradients)
        return session.round_count - previous_count

    def boost_one_round(self, data: DMatrix, objective: CustomObjective | None) -> None:
        """Add a round for a caller that runs its own loop, and warn early in the session."""
        config = SessionConfig(data, has_custom_objective=objective is not None)
        self.boost_rounds(config, objective, max_round_count=1)
        session = self.session
        assert session is not None
        is_sampled = self._params.core_params.uses_sampling
        rounds_before_warnings = _ROUNDS_BEFORE_WARNINGS_IF_SAMPLED if is_sampled else 1
        if session.round_count - session.first_round == rounds_before_warnings:
            session.emit_warnings()

    def boost_with_gradients(
        self, data: DMatrix, gradients: ArrayLike, hessians: ArrayLike | None
    ) -> None:
        """Add a round that fits these derivatives."""
        session = self._get_or_start_session(SessionConfig(data, has_custom_objective=True))
        validated_gradients = session.convert_gradients(gradients, hessians)
        with self._adding_rounds(session):
            session.boost_with_gradients(validated_gradients)

    def close_session(self) -> None:
        """Free the session's buffers, if there is one. The model remains."""
        if (session := self.session) is not None:
            self._model_state = session.get_model()

    def end_training(self) -> None:
        """Release all training data, and let predictions stop at the best iteration."""
        self.close_session()
        if not self.has_model:
            self._model_state = Unfitted()
        self.best.is_training = False

    def finish_fit(self, params: UserParams, evals_log: EvalsLog) -> None:
        """End training with the fit's log and its original `params`.

        Changes that callbacks made to the parameters, such as a schedule, end with the fit.
        """
        self.end_training()
        self._params = params
        self.evals_log = evals_log

    def rename_features(self, names: Sequence[str] | None) -> None:
        """Replace the model's feature names. This closes the session, which uses the old ones."""
        self._model_state = self.get_or_init_model().with_feature_names(names)

    # Early stopping

    def record_best(self, round_index: int, score: float) -> None:
        """Record the latest round, `round_index`, as the best one so far."""
        uses_dropout = self._params.core_params.uses_dropout
        self.best.record(round_index, score, self.get_or_init_model() if uses_dropout else None)

    def restore_best(self) -> None:
        """Under DART, revert to the model of the best round. Other models contain it already."""
        if (snapshot := self.best.pop_dart_snapshot()) is not None:
            self._model_state = snapshot

    def _get_or_start_session(self, config: SessionConfig) -> TrainingSession:
        if self.session is not None and self.session.matches(config):
            return self.session
        if not self.round_count:
            check_can_step(self._params)
        return self._start_session(config)

    def _start_session(self, config: SessionConfig) -> TrainingSession:
        params = self.get_training_params()
        # Closing first keeps the buffers of only one trainer in memory.
        self.close_session()
        session = TrainingSession(prepare_training(params, config, self.get_model_to_continue()))
        self._model_state = session
        return session

    @contextmanager
    def _adding_rounds(self, session: TrainingSession) -> Iterator[None]:
        """Close `session` if a round fails, which leaves its model valid but not its trainer."""
        is_first_round = session.round_count == session.first_round
        try:
            yield
        except BaseException:
            self.close_session()
            raise
        if is_first_round and not self.best.is_training:
            self.best.clear()
