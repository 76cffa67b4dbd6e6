"""Applies `preset="auto"` to a prepared fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gbrs.callback import EarlyStopping
from gbrs.model.fitted_model import TrainingPhase
from gbrs.params import UserParams
from gbrs.preset.data import ValidationSet
from gbrs.preset.overlap import is_subset_of
from gbrs.preset.tuning import tune
from gbrs.training.eval_checks import name_eval_set_in_errors
from gbrs.training.eval_set import EvalSet, NamedData
from gbrs.training.preparation import PreparedFit, get_strata


class TunedFit(NamedTuple):
    """The result of `apply_preset`."""

    prepared: PreparedFit
    early_stopping: EarlyStopping | None
    """The callback to add, if the preset chose `early_stopping_rounds`."""


def apply_preset(
    prepared: PreparedFit,
    evals: Sequence[NamedData],
    user_early_stopping: EarlyStopping | None,
    maximize: bool | None,
) -> TunedFit:
    """Choose the unset parameters, and return the fit with a trainer that uses them.

    Parameters
    ----------
    prepared : PreparedFit
        The fit with the user's parameters. Its trainer has validated the data and cached its bins.
    evals : sequence of (DMatrix, str)
        The evaluation sets. The trials are scored on one of them, or else by cross-validation.
    user_early_stopping : EarlyStopping or None
        The user's early stopping, if any.
    maximize : bool or None
        The `maximize` argument of the fit.
    """
    params = prepared.model.params
    validation, validation_name = _select_validation_set(prepared, evals, user_early_stopping)
    result, target_encoder = tune(
        params,
        prepared.features,
        prepared.info,
        get_strata(params, prepared.labels),
        validation,
        has_early_stopping=user_early_stopping is not None,
    )
    params = params.with_updates(result.params)
    trainer = target_encoder.training_data.create_trainer(
        target_encoder.build_core_params(params), prepared.info
    )
    phase = TrainingPhase(start_round=0, params=params, has_custom_objective=False)
    tuned = replace(
        prepared,
        model=replace(prepared.model, phases=(phase,), preset_result=result),
        trainer=trainer,
        target_encoder=target_encoder if result.encoded_features else None,
    )
    if (rounds := result.params.get("early_stopping_rounds")) is None:
        return TunedFit(tuned, None)
    return TunedFit(tuned, _create_early_stopping(params, rounds, validation_name, maximize))


def _select_validation_set(
    prepared: PreparedFit, evals: Sequence[NamedData], early_stopping: EarlyStopping | None
) -> tuple[ValidationSet | None, str | None]:
    """Return the last evaluation set that has unseen rows, and its name."""
    # Encoding all sets first reports an invalid one before the search.
    eval_sets = [_encode_eval_set(prepared, named_data) for named_data in evals]
    # The trials must be scored on the set that the user's early stopping monitors.
    monitored_name = None
    if early_stopping is not None and evals:
        _, last_name = evals[-1]
        monitored_name = early_stopping.data_name or last_name

    for (data, name), eval_set in reversed(list(zip(evals, eval_sets, strict=True))):
        if eval_set.matrix is None or monitored_name not in (None, name):
            continue
        # Scores on training rows would never trigger early stopping.
        if data is prepared.holdout or not is_subset_of(
            eval_set.matrix, eval_set.labels, prepared.features.get_matrix(), prepared.labels.values
        ):
            return ValidationSet(eval_set.matrix, eval_set.info), name
    return None, None


def _encode_eval_set(prepared: PreparedFit, named_data: NamedData) -> EvalSet:
    data, name = named_data
    model = prepared.model
    with name_eval_set_in_errors(name):
        return prepared.eval_sets.get_or_create_eval_set(
            model, data.internal_dataset, name, model.params.metrics
        )


def _create_early_stopping(
    params: UserParams, rounds: int, data_name: str | None, maximize: bool | None
) -> EarlyStopping:
    if maximize is None:
        maximize = params["maximize"]
    metric_name = None
    if maximize is None:
        # Only a built-in metric defines whether a higher value is better.
        builtin_metrics = [metric for metric in params.metrics if isinstance(metric, str)]
        metric_name = builtin_metrics[-1] if builtin_metrics else None
    return EarlyStopping(
        rounds=rounds, metric_name=metric_name, data_name=data_name, maximize=maximize
    )
