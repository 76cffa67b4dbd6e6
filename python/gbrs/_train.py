"""XGBoost's `train`, and the handling of its `xgb_model` argument."""

from collections.abc import Iterable, Sequence
from typing import Any

from gbrs.booster import Booster
from gbrs.callback import TrainingCallback
from gbrs.data.dmatrix import DMatrix, as_dmatrix
from gbrs.params import PER_FIT_PARAMS, ParamsLike, UserParams
from gbrs.serialization.files import ModelSource, is_model_source, read_model_source
from gbrs.serialization.load import parse_booster
from gbrs.training.custom import MetricFunction, ObjectiveFunction
from gbrs.training.eval_set import NamedData
from gbrs.training.fit import FitOptions, run_fit
from gbrs.training.inputs import LabeledData
from gbrs.training.state import BoosterState

_DEFAULT_ROUND_COUNT = 10


def train(
    params: ParamsLike,
    dtrain: LabeledData,
    num_boost_round: int | None = None,
    evals: Sequence[tuple[LabeledData, str]] | None = None,
    obj: ObjectiveFunction | None = None,
    *,
    custom_metric: MetricFunction | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: dict[str, Any] | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Iterable[TrainingCallback] | None = None,
) -> Booster:
    """Train a booster, as `xgboost.train` does.

    Parameters
    ----------
    params : dict or iterable of (str, object)
        The parameters, which `Booster` describes. The default objective is `reg:squarederror`, or
        `multi:softmax` if `num_class` is greater than 1.
    dtrain : DMatrix or tuple
        The training data: a `DMatrix`, `(X, y)` or `(X, y, weights)`.
    num_boost_round : int, optional
        The number of rounds. By default `n_estimators` in `params`, or else the preset's choice,
        or else 10.
    evals : sequence of (DMatrix or tuple, str), optional
        The sets to score after each round, each with a name.
    obj : callable, optional
        A custom objective, `obj(margins, dtrain) -> (gradients, hessians)`. The `objective`
        parameter then only selects the link function.
    custom_metric : callable, optional
        A custom metric, `custom_metric(predictions, data) -> (name, score)`. It may return a list
        of such pairs. If `obj` is given, it receives margins.
    maximize : bool, optional
        Whether a higher value of the monitored metric is better. Early stopping on a custom metric
        requires it.
    early_stopping_rounds : int, optional
        Stop when the last metric on the last set has not improved for this many rounds.
    evals_result : dict, optional
        A dict whose content is replaced by the scores, as `Booster.evals_result` returns them.
    verbose_eval : bool or int, default=True
        Print the scores after every `verbose_eval` rounds.
    xgb_model : Booster, estimator, path or bytes, optional
        A model whose training continues from its last round. It is not modified.
    callbacks : iterable of TrainingCallback, optional
        See `gbrs.callback`.

    Returns
    -------
    Booster
        The trained booster.

    Examples
    --------
    >>> data = DMatrix([[1], [2], [3], [4]], label=[0.0, 0.0, 1.0, 1.0])
    >>> train({"max_depth": 1}, data, num_boost_round=5).num_boosted_rounds()
    5
    """
    user_params = resolve_train_params(params, num_boost_round, early_stopping_rounds)
    init_model = create_initial_booster(xgb_model, user_params)
    training_params = init_model.internal_state.get_training_params()
    data = as_dmatrix(dtrain)
    options = FitOptions(
        evals=[_as_named_data(entry, dtrain, data) for entry in evals or ()],
        objective=obj,
        custom_metric=custom_metric,
        maximize=maximize,
        verbose=verbose_eval,
        callbacks=callbacks,
    )
    booster = run_fit(training_params, data, options, init_model)
    if evals_result is not None:
        evals_result.clear()
        evals_result.update(booster.evals_result())
    return booster


def resolve_train_params(
    params: ParamsLike, num_boost_round: int | None, early_stopping_rounds: int | None
) -> UserParams:
    """Merge the arguments of `train` or `cv` into `params`, and apply the default round count.

    Raises
    ------
    ValueError
        If an argument and `params` give different values for the same parameter.
    """
    user_params = UserParams().with_updates(
        params, num_boost_round=num_boost_round, early_stopping_rounds=early_stopping_rounds
    )
    if user_params["n_estimators"] is None and user_params.core_params.preset is None:
        return user_params.with_updates(n_estimators=_DEFAULT_ROUND_COUNT)
    return user_params


def create_initial_booster(xgb_model: Any, params: UserParams) -> Booster:
    """Return an unfitted booster with `params`, or a copy of `xgb_model` updated by `params`.

    The copy does not inherit `preset` or the parameters that control the length of a fit.
    """
    if xgb_model is None:
        return Booster().with_internal_state(BoosterState(params))
    if is_model_source(xgb_model):
        source = load_booster(xgb_model)
    elif hasattr(xgb_model, "get_booster"):
        source = xgb_model.get_booster()
    else:
        source = xgb_model
    if not isinstance(source, Booster):
        raise TypeError(
            f"xgb_model has type {type(xgb_model).__name__}, but must be a gbrs Booster or "
            "estimator, or a model file or its bytes, such as XGBoost's save_raw() returns"
        )
    booster = source.copy()
    booster.set_param(dict.fromkeys((*PER_FIT_PARAMS, "preset")) | params.values)
    return booster


def load_booster(source: ModelSource) -> Booster:
    """Load a booster whose predictions stop at `best_iteration`, even if XGBoost wrote the file."""
    saved = parse_booster(read_model_source(source))
    model = saved.model.with_best_iteration_enabled()
    return Booster().with_internal_state(BoosterState(saved.params, model, saved.attributes))


def _as_named_data(entry: object, dtrain: LabeledData, training_data: DMatrix) -> NamedData:
    """Convert an item of `evals`. If its data is `dtrain`, it reuses `training_data`."""
    if isinstance(entry, (tuple, list)) and len(entry) == 2:
        data, name = entry
        if isinstance(name, str):
            return training_data if data is dtrain else as_dmatrix(data), name
    raise TypeError(
        "each item of evals must be (data, name), where data is a DMatrix or a pair (X, y)"
    )
