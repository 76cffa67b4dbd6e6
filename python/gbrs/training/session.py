"""A fit in progress on one training set."""

from dataclasses import replace
from functools import cache
from typing import Any

from gbrs import _core
from gbrs._messages import warn
from gbrs.data.arrays import Array, ArrayLike
from gbrs.data.dataset import Dataset
from gbrs.model.constraints import build_core_params
from gbrs.model.fitted_model import FittedModel, TrainingPhase
from gbrs.params import ParamsLike, UserParams
from gbrs.training.custom import CustomObjective, Gradients, ObjectiveAdapter, ObjectiveOutput
from gbrs.training.eval_set import EvalSet
from gbrs.training.preparation import PreparedFit, SessionConfig

# `prepare_training` reads these once, so a change to one of them needs a new session.
_RESTART_PARAMS = _core.get_param_names("data")


class TrainingSession:
    """Adds rounds to a prepared fit, and keeps its model and evaluation sets up to date.

    Attributes
    ----------
    trainer : _core.Trainer
        The core's trainer.
    metadata : FittedModel
        The model, possibly without its latest trees. `get_model` adds them, which takes time
        proportional to the size of the model.
    first_round : int
        The number of rounds that the model had when the session began.
    target_encoder : TargetEncoder or None
        The preset's encoder, if `trainer` uses its columns instead of the user's features.
    """

    def __init__(self, prepared: PreparedFit) -> None:
        self.trainer = prepared.trainer
        self.metadata = prepared.model
        self.first_round = prepared.trainer.round_count
        self.target_encoder = prepared.target_encoder
        self._config = prepared.config
        self._features = prepared.features
        self._eval_sets = prepared.eval_sets
        self._warn_once = cache(warn)
        # The adapter retains the encoded labels, so it is created only if it is needed.
        self._objective_adapter: ObjectiveAdapter | None = None
        if prepared.config.has_custom_objective:
            self._objective_adapter = ObjectiveAdapter(
                prepared.config.data,
                prepared.labels,
                prepared.info.weights,
                prepared.weight_multipliers,
            )

    @property
    def params(self) -> UserParams:
        """The resolved parameters of the next round."""
        return self.metadata.params

    @property
    def round_count(self) -> int:
        """The number of rounds so far, including those of the initial model."""
        return self.trainer.round_count

    def matches(self, config: SessionConfig) -> bool:
        """Return whether the session can train on the data, and kind of objective, of `config`."""
        return (
            self._eval_sets.is_training_data(config.data.internal_dataset)
            and config.has_custom_objective == self._config.has_custom_objective
        )

    def get_model(self) -> FittedModel:
        """Return the model with all rounds so far."""
        if self.metadata.core_model.round_count != self.round_count:
            self.metadata = replace(self.metadata, core_model=self._get_core_model(first_round=0))
        return self.metadata

    def try_update_params(self, updates: ParamsLike) -> bool:
        """Apply `updates` from the next round on, or return False if they need a new session.

        The session is unchanged unless the result is True.
        """
        previous_params = self.params
        params = previous_params.with_updates(updates)
        if any(params[name] is not previous_params[name] for name in _RESTART_PARAMS):
            return False
        if not self.trainer.try_update_params(self._build_core_params(params)):
            return False
        phase = TrainingPhase(self.round_count, params, self._config.has_custom_objective)
        self.metadata = self.metadata.with_phase(phase)
        return True

    def boost_rounds(self, max_round_count: int, timeout_seconds: float) -> None:
        """Add 1 to `max_round_count` rounds. Only the first may start after `timeout_seconds`."""
        matrix = self._features.get_matrix() if self.params.core_params.uses_dropout else None
        self.trainer.boost_rounds(max_round_count, timeout_seconds=timeout_seconds, matrix=matrix)

    def boost_with_gradients(self, gradients: Gradients) -> None:
        """Add one round that fits `gradients`."""
        self.trainer.boost_with_gradients(gradients.gradients, gradients.hessians)

    def compute_gradients(self, objective: CustomObjective) -> Gradients:
        """Call a custom `objective` for the next round, and validate and weight its output."""
        adapter = self._get_objective_adapter()
        output = adapter.call_objective(objective, self._compute_training_margins())
        return adapter.convert_output(output, self.metadata, self.round_count)

    def convert_gradients(self, gradients: ArrayLike, hessians: ArrayLike | None) -> Gradients:
        """Validate derivatives to which the caller has already applied the dataset's weights."""
        adapter = self._get_objective_adapter()
        output = ObjectiveOutput((gradients, hessians), adapter.weight_multipliers)
        return adapter.convert_output(output, self.metadata, self.round_count)

    def get_eval_set(
        self, dataset: Dataset, name: str, metrics: list[Any] | None = None
    ) -> EvalSet:
        """Return `dataset` as an evaluation set whose margins include every round so far.

        By default, `metrics` are those of the parameters.
        """
        eval_set = self._eval_sets.get_or_create_eval_set(
            self.metadata, dataset, name, metrics or self.params.metrics
        )
        self._update_margins(eval_set, dataset)
        return eval_set

    def predict(self, dataset: Dataset, output_margin: bool) -> Array:
        """Predict with all rounds. A repeated call evaluates only the trees added since then."""
        prediction_cache = self._eval_sets.get_or_create_prediction_cache(self.metadata, dataset)
        self._update_margins(prediction_cache, dataset)
        return prediction_cache.predict(output_margin)

    def emit_warnings(self) -> None:
        """Warn, once each, about unused parameters and about a model that has no split."""
        for message in self.trainer.get_warnings():
            self._warn_once(message)

    def _get_objective_adapter(self) -> ObjectiveAdapter:
        assert self._objective_adapter is not None, "the session has no custom objective"
        return self._objective_adapter

    def _build_core_params(self, params: UserParams) -> _core.Params:
        if self.target_encoder is not None:
            return self.target_encoder.build_core_params(params)
        return build_core_params(params, self.metadata.schema, self._config.has_custom_objective)

    def _get_core_model(self, first_round: int) -> _core.Model:
        """Return the rounds from `first_round` on, as a model of the user's features."""
        core_model = self.trainer.get_model(first_round)
        if self.target_encoder is not None:
            return self.target_encoder.rewrite_model(core_model)
        return core_model

    def _compute_training_margins(self) -> Array:
        """Return the margins at which the next round's gradients are evaluated."""
        dataset = self._config.data.internal_dataset
        core_params = self.params.core_params
        if not core_params.uses_dropout:
            return self.predict(dataset, output_margin=True)
        _, core_model = self.get_model().core_model.apply_next_dropout(core_params)
        matrix = self._features.get_matrix()
        base_margins = dataset.info.get_base_margins(core_model.output_count)
        return core_model.predict(matrix.values, matrix.missing, "margin", None, base_margins)

    def _update_margins(self, eval_set: EvalSet, dataset: Dataset) -> None:
        # Under target encoding, the trainer's out-of-fold margins differ from the model's.
        if self.target_encoder is None and self._eval_sets.is_training_data(dataset):
            eval_set.copy_training_margins(self.trainer)
        if eval_set.round_count < self.round_count and self.params.core_params.uses_dropout:
            # DART may have rescaled the trees that the margins include.
            eval_set.reset_margins()
        eval_set.update_margins(self.round_count, self._get_core_model)
