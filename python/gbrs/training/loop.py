"""The boosting loop that `Booster.fit`, `train`, `cv` and the estimators share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from gbrs.callback import (
    EarlyStopping,
    EvalsLog,
    EvaluationMonitor,
    TrainingCallback,
    TrainingCheckPoint,
)
from gbrs.config import get_config
from gbrs.params import UserParams
from gbrs.training.eval_set import EvalResult
from gbrs.training.progress import ProgressBar


@dataclass(frozen=True, kw_only=True)
class LoopHooks[Model]:
    """The operations that the loop performs on a model: one booster, or the folds of `cv`.

    Attributes
    ----------
    boost_rounds : callable
        `boost_rounds(model, max_rounds)` adds 1 to `max_rounds` rounds, and returns their number.
    evaluate : callable or None
        Scores the evaluation sets. `None` if there are none.
    get_progress_scores : callable
        Returns scores for the progress bar, if `evaluate` gives none.
    sync_stop : callable
        Combines the stop requests of all workers, because each must stop when any does.
    """

    boost_rounds: Callable[[Model, int], int]
    evaluate: Callable[[Model], list[EvalResult]] | None
    get_progress_scores: Callable[[Model], list[EvalResult]]
    sync_stop: Callable[[bool], bool] = bool


def collect_callbacks(
    params: UserParams,
    user_callbacks: Iterable[TrainingCallback] | None,
    verbose: bool | int | None,
    maximize: bool | None,
    show_stdv: bool = False,
) -> list[TrainingCallback]:
    """Return the user's callbacks, plus those that `verbose` and `early_stopping_rounds` imply."""
    callbacks = _validate_callbacks(params["callbacks"]) + _validate_callbacks(user_callbacks)
    if verbose:
        callbacks.append(EvaluationMonitor(period=int(verbose), show_stdv=show_stdv))
    if (rounds := params.core_params.early_stopping_rounds) is not None:
        maximize = params["maximize"] if maximize is None else maximize
        callbacks.append(EarlyStopping(rounds=rounds, maximize=maximize))
    # Duplicates are found by identity, because a callback can be unhashable.
    callbacks = list({id(callback): callback for callback in callbacks}.values())
    if sum(isinstance(callback, EarlyStopping) for callback in callbacks) > 1:
        raise ValueError(
            "early stopping is requested twice. Pass either early_stopping_rounds or one "
            "EarlyStopping callback."
        )
    # Checkpoints run last, so that they include the other callbacks' changes to the model.
    return sorted(callbacks, key=lambda callback: isinstance(callback, TrainingCheckPoint))


def run_training_loop[Model](
    model: Model,
    hooks: LoopHooks[Model],
    params: UserParams,
    callbacks: list[TrainingCallback],
    evals_log: EvalsLog,
    first_epoch: int = 0,
) -> Model:
    """Add up to `n_estimators` rounds to `model`, and return the model that the callbacks return.

    The scores are appended to `evals_log`. The callbacks' `epoch` starts at `first_epoch`.
    """
    round_count = params.core_params.n_estimators
    has_evals = hooks.evaluate is not None
    # With nothing to do between rounds, the core runs many rounds in one call.
    needs_per_round_control = has_evals or any(
        type(callback) is not EvaluationMonitor for callback in callbacks
    )
    sync_stop = hooks.sync_stop if needs_per_round_control else bool
    shows_progress = _should_show_progress(params, callbacks, has_evals)
    completed_count = 0
    results: list[EvalResult] = []

    def get_progress_scores() -> list[EvalResult]:
        return results or hooks.get_progress_scores(model)

    for callback in callbacks:
        model = _check_returned_model(callback.before_training(model), model, "before_training")
    progress_bar = ProgressBar(round_count, shows_progress)
    try:
        while completed_count < round_count:
            epoch = first_epoch + completed_count
            stop_requested = any(
                callback.before_iteration(model, epoch, evals_log) for callback in callbacks
            )
            if sync_stop(stop_requested):
                break

            max_rounds = 1 if needs_per_round_control else round_count - completed_count
            completed_count += hooks.boost_rounds(model, max_rounds)
            if hooks.evaluate is not None:
                results = hooks.evaluate(model)
                _append_results(evals_log, results)

            # Every callback sees the round, even if an earlier one has requested a stop.
            epoch = first_epoch + completed_count - 1
            stop_requests = [
                callback.after_iteration(model, epoch, evals_log) for callback in callbacks
            ]
            if sync_stop(any(stop_requests)):
                evals_log.stopped_early = True
                break
            progress_bar.update(completed_count, get_progress_scores)
    finally:
        progress_bar.close()
    for callback in callbacks:
        model = _check_returned_model(callback.after_training(model), model, "after_training")
    return model


def _validate_callbacks(value: object) -> list[TrainingCallback]:
    """Convert `None`, one callback or an iterable of callbacks to a list."""
    if value is None:
        return []
    callbacks: list[Any] = list(value) if isinstance(value, Iterable) else [value]
    for callback in callbacks:
        if not isinstance(callback, TrainingCallback):
            raise TypeError(
                f"each item of callbacks must be a gbrs.callback.TrainingCallback, got {callback!r}"
            )
    return callbacks


def _should_show_progress(
    params: UserParams, callbacks: list[TrainingCallback], has_evals: bool
) -> bool:
    prints_scores = has_evals and any(
        isinstance(callback, EvaluationMonitor) for callback in callbacks
    )
    is_silent = 0 in (params["verbosity"], get_config()["verbosity"])
    return not (prints_scores or is_silent)


def _append_results(evals_log: EvalsLog, results: list[EvalResult]) -> None:
    keys = [(result.data_name, result.metric_name) for result in results]
    if len(set(keys)) < len(keys):
        raise ValueError(f"the evaluation sets and the metrics need distinct names, got {keys}")
    for result in results:
        history = evals_log.setdefault(result.data_name, {}).setdefault(result.metric_name, [])
        history.append(result.value if result.std is None else (result.value, result.std))
        evals_log.maximize_by_metric[result.metric_name] = result.maximize


def _check_returned_model[Model](returned: object, model: Model, method_name: str) -> Model:
    if not isinstance(returned, type(model)):
        raise TypeError(f"a callback's {method_name} must return the model, got {returned!r}")
    return returned
