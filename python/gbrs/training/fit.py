"""A complete fit: from parameters, data and options, through the loop, to a trained booster."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

from gbrs._messages import warn
from gbrs.callback import CHECKPOINT_ATTRIBUTE, EarlyStopping, EvalsLog, TrainingCallback
from gbrs.data.arrays import Array
from gbrs.data.dataset import Dataset
from gbrs.data.dmatrix import DMatrix
from gbrs.data.queries import check_queries_within_groups
from gbrs.params import UserParams
from gbrs.preset.checks import check_can_tune
from gbrs.serialization.errors import wrap_parse_errors
from gbrs.training.custom import CustomObjective, MetricFunction
from gbrs.training.eval_set import EvalResult, NamedData
from gbrs.training.loop import LoopHooks, collect_callbacks, run_training_loop
from gbrs.training.preparation import SessionConfig, prepare_training
from gbrs.training.session import TrainingSession
from gbrs.training.state import BoosterState
from gbrs.training.tuning import apply_preset


class BoosterLike(Protocol):
    """The internal interface of `Booster`, which this module cannot import."""

    @property
    def internal_state(self) -> BoosterState:
        """See `Booster.internal_state`."""

    def with_internal_state(self, state: BoosterState) -> Self:
        """See `Booster.with_internal_state`."""


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The arguments of a fit other than its parameters and its training data.

    Attributes
    ----------
    evals : sequence of (DMatrix, str)
        The sets to score after each round, with their names.
    objective : callable or SklearnObjective, optional
        A custom objective.
    custom_metric, maximize, callbacks
        See `gbrs.train`.
    verbose : bool or int
        The number of rounds between two printed lines of scores.
    classes : ndarray, optional
        The classes of a new model, if they must not be inferred from the labels.
    """

    evals: Sequence[NamedData] = ()
    objective: CustomObjective | None = None
    custom_metric: MetricFunction | None = None
    maximize: bool | None = None
    verbose: bool | int | None = False
    callbacks: Iterable[TrainingCallback] | None = None
    classes: Array | None = None


class _StartedFit(NamedTuple):
    """A session, with the evaluation sets and callbacks that the holdout and the preset imply."""

    session: TrainingSession
    evals: Sequence[NamedData]
    callbacks: list[TrainingCallback]


def run_fit[Booster: BoosterLike](
    params: UserParams, data: DMatrix, options: FitOptions, init_model: Booster
) -> Booster:
    """Train on `data`, and return a new booster that has `params`.

    Parameters
    ----------
    params : UserParams
        The parameters of the fit. Those of `init_model` are not read.
    data : DMatrix
        The training data.
    options : FitOptions
        The other arguments.
    init_model : Booster
        The booster whose rounds and attributes the result starts with. It may be unfitted, and is
        not modified.
    """
    dataset = data.internal_dataset
    has_custom_objective = options.objective is not None
    if has_custom_objective and not callable(options.objective):
        raise TypeError(
            f"obj is {options.objective!r}, but must be a function. To select a built-in "
            "objective, set objective in params."
        )
    # `verbose=True` is the default of `train`, so without `evals` it must not add a monitor.
    verbose = False if options.verbose is True and not options.evals else options.verbose
    callbacks = collect_callbacks(params, options.callbacks, verbose, options.maximize)
    if params.core_params.preset is not None:
        check_can_tune(
            params, dataset, has_custom_objective, init_model.internal_state.round_count > 0
        )
    use_holdout = _should_use_holdout(params, options, callbacks)
    _check_groups(params, dataset, use_holdout)
    config = SessionConfig(data, has_custom_objective, use_holdout, options.classes)
    session, evals, callbacks = _start_fit(
        params, config, options, callbacks, init_model.internal_state
    )

    # The callbacks receive this booster, which has the resolved parameters.
    evals_log = EvalsLog()
    evals_log.is_rank_zero = dataset.is_rank_zero
    state = BoosterState(
        session.params, session, init_model.internal_state.attributes, evals_log, is_training=True
    )
    booster = init_model.with_internal_state(state)
    for eval_data, name in evals:
        # This reports an invalid set before the first round.
        state.get_eval_set(eval_data, name)
    hooks: LoopHooks[Booster] = _create_hooks(config, options, evals)
    first_epoch = _resume_from_checkpoint(booster, hooks, callbacks)
    trained = run_training_loop(booster, hooks, session.params, callbacks, evals_log, first_epoch)
    (state.session or session).emit_warnings()

    trained.internal_state.finish_fit(params, evals_log)
    return trained


def _start_fit(
    params: UserParams,
    config: SessionConfig,
    options: FitOptions,
    callbacks: list[TrainingCallback],
    init_state: BoosterState,
) -> _StartedFit:
    """Prepare the fit, tune it if there is a preset, and start its session."""
    prepared = prepare_training(params, config, init_state.get_model_to_continue())
    evals = options.evals if prepared.holdout is None else [(prepared.holdout, "validation")]
    if params.core_params.preset is not None:
        prepared, early_stopping = apply_preset(
            prepared, evals, _find_early_stopping(callbacks), options.maximize
        )
        if early_stopping is not None:
            callbacks = [early_stopping, *callbacks]
    return _StartedFit(TrainingSession(prepared), evals, callbacks)


def _create_hooks[Booster: BoosterLike](
    config: SessionConfig, options: FitOptions, evals: Sequence[NamedData]
) -> LoopHooks[Booster]:
    data = config.data

    def boost_rounds(booster: Booster, max_round_count: int) -> int:
        return booster.internal_state.boost_rounds(config, options.objective, max_round_count)

    def evaluate(booster: Booster) -> list[EvalResult]:
        return booster.internal_state.evaluate(
            evals, options.custom_metric, config.has_custom_objective
        )

    def score_training_data(booster: Booster) -> list[EvalResult]:
        session = booster.internal_state.session
        if session is None or config.has_custom_objective:
            return []
        metrics = [session.params.core_params.default_metric]
        try:
            eval_set = session.get_eval_set(data.internal_dataset, "train", metrics)
        except ValueError:
            # Pairwise ranking accepts labels that its default metric rejects.
            return []
        return eval_set.evaluate(data, "train")

    def sync_stop(stop_requested: bool) -> bool:
        return any(data.internal_dataset.all_gather(stop_requested))

    return LoopHooks(
        boost_rounds=boost_rounds,
        evaluate=evaluate if evals else None,
        get_progress_scores=score_training_data,
        sync_stop=sync_stop,
    )


def _resume_from_checkpoint[Booster: BoosterLike](
    booster: Booster, hooks: LoopHooks[Booster], callbacks: list[TrainingCallback]
) -> int:
    """Return the first epoch, and discard the booster's best round unless it is still valid.

    Only a checkpoint keeps its best round, and only if it reproduces its recorded scores. Under
    DART it never does, because the model of that round no longer exists.
    """
    state = booster.internal_state
    checkpoint_text = state.attributes.pop(CHECKPOINT_ATTRIBUTE, None)
    if checkpoint_text is None:
        state.best.clear()
        return 0
    with wrap_parse_errors(f"its {CHECKPOINT_ATTRIBUTE} attribute"):
        checkpoint = json.loads(checkpoint_text)
        last_epoch = int(checkpoint["epoch"])
        recorded_scores = checkpoint["scores"]
    is_best_valid = False
    if (
        hooks.evaluate is not None
        and _find_early_stopping(callbacks) is not None
        and not state.params.core_params.uses_dropout
    ):
        results = hooks.evaluate(booster)
        scores = [[result.data_name, result.metric_name, result.value] for result in results]
        is_best_valid = scores == recorded_scores
    if not is_best_valid:
        state.best.clear()
    return last_epoch + 1


def _find_early_stopping(callbacks: list[TrainingCallback]) -> EarlyStopping | None:
    return next((callback for callback in callbacks if isinstance(callback, EarlyStopping)), None)


def _should_use_holdout(
    params: UserParams, options: FitOptions, callbacks: list[TrainingCallback]
) -> bool:
    """Return whether `validation_fraction` applies. Warn if it is set but has no effect."""
    has_early_stopping = _find_early_stopping(callbacks) is not None
    if params["validation_fraction"] is None:
        if has_early_stopping and not options.evals:
            raise ValueError(
                "early stopping needs validation data. Pass eval_set (evals in train), or set "
                "validation_fraction to hold out some rows."
            )
        return False
    if options.evals:
        warn("validation_fraction has no effect when an evaluation set is given")
        return False
    if not has_early_stopping and params.core_params.preset is None:
        warn("validation_fraction has no effect without early stopping")
        return False
    return True


def _check_groups(params: UserParams, dataset: Dataset, use_holdout: bool) -> None:
    """Warn if `groups` has no effect, and otherwise check that no query spans two groups."""
    info = dataset.info
    if info.group_ids is None:
        return
    if not use_holdout and params.core_params.preset is None:
        warn("groups has no effect without preset or validation_fraction. To rank, use qid.")
    elif info.query_ids is not None:
        check_queries_within_groups(info.query_ids, info.group_ids)
