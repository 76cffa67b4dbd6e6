"""`train` on a cluster: each worker runs `gbrs.train` on its shard."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict

from gbrs import _train
from gbrs.booster import Booster
from gbrs.callback import TrainingCallback
from gbrs.dask.client import Client, resolve_client
from gbrs.dask.coordinator import run_on_workers
from gbrs.dask.data import DaskDMatrix
from gbrs.data.dmatrix import DMatrix
from gbrs.params import ParamsLike, UserParams
from gbrs.training.custom import MetricFunction, ObjectiveFunction


class TrainResult(TypedDict):
    """The result of `train`."""

    booster: Booster
    history: dict[str, dict[str, list[Any]]]


def train(
    client: Client | None,
    params: ParamsLike,
    dtrain: DaskDMatrix,
    num_boost_round: int | None = None,
    *,
    evals: Sequence[tuple[DaskDMatrix, str]] | None = None,
    obj: ObjectiveFunction | None = None,
    custom_metric: MetricFunction | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Iterable[TrainingCallback] | None = None,
) -> TrainResult:
    """Train on a cluster. The model equals that of `gbrs.train` on the same rows in the same order.

    Parameters
    ----------
    client : distributed.Client or None
        A synchronous client. `None` selects the default client.
    params : dict or sequence of (name, value) pairs
        The training parameters. See `gbrs.Booster`.
    dtrain : DaskDMatrix
        The training data.
    num_boost_round : int, optional
        The number of rounds. The default is `n_estimators` in `params`, or else 10.
    evals : sequence of (DaskDMatrix, str), optional
        Named evaluation sets, which are scored after each round.
    obj : callable, optional
        A custom objective, as for `gbrs.train`. Each worker calls it on its local rows.
    custom_metric : callable, optional
        A custom metric, as for `gbrs.train`. It receives the predictions and labels of all rows.
    maximize : bool, optional
        Whether higher values of the monitored metric are better. A custom metric requires this for
        early stopping.
    early_stopping_rounds : int, optional
        Stop when the last metric on the last evaluation set has not improved for this many rounds.
    verbose_eval : bool or int, default=True
        Print the scores every `verbose_eval` rounds.
    xgb_model : Booster, estimator, result of `train`, path or bytes, optional
        The model to continue training. The client reads a file.
    callbacks : iterable of TrainingCallback, optional
        Each worker runs its own copy of these.

    Returns
    -------
    dict
        The model under "booster", and its `evals_result()` under "history".

    Raises
    ------
    WorkerLostError
        A worker left or stopped responding.
    """
    user_params = _train.resolve_train_params(params, num_boost_round, early_stopping_rounds)
    eval_matrices = [matrix for matrix, _ in evals or ()]
    eval_names = [name for _, name in evals or ()]
    init_model = load_init_model(xgb_model)
    callback_list = list(callbacks or ())

    def train_shard(shard: DMatrix, eval_shards: list[DMatrix]) -> Booster:
        return _train.train(
            user_params.values,
            shard,
            user_params["n_estimators"],
            evals=list(zip(eval_shards, eval_names, strict=True)),
            obj=obj,
            custom_metric=custom_metric,
            maximize=maximize,
            early_stopping_rounds=user_params["early_stopping_rounds"],
            verbose_eval=verbose_eval,
            xgb_model=init_model,
            callbacks=callback_list,
        )

    booster = train_on_shards(client, dtrain, eval_matrices, train_shard)
    return {"booster": booster, "history": booster.evals_result()}


def train_on_shards(
    client: Client | None,
    dtrain: DaskDMatrix,
    eval_matrices: Sequence[DaskDMatrix],
    train_shard: Callable[[DMatrix, list[DMatrix]], Booster],
) -> Booster:
    """Call `train_shard` on each worker with its shards of `dtrain` and `eval_matrices`.

    A matrix that occurs several times becomes a single shard.
    """
    all_matrices = [dtrain, *eval_matrices]
    for matrix in all_matrices:
        if not isinstance(matrix, DaskDMatrix):
            raise TypeError(f"the data has type {type(matrix).__name__}, but must be a DaskDMatrix")
    matrices = list(dict.fromkeys(all_matrices))
    # The closure is sent to the workers, so it must not reference the matrices' futures.
    eval_indices = [matrices.index(matrix) for matrix in eval_matrices]

    def train_function(shards: list[DMatrix]) -> Booster:
        return train_shard(shards[0], [shards[index] for index in eval_indices])

    return run_on_workers(resolve_client(client), matrices, train_function).get_booster()


def load_init_model(xgb_model: Any) -> Booster | None:
    """Convert `xgb_model` to a booster on the client, because workers may not see its file."""
    if isinstance(xgb_model, dict):
        xgb_model = xgb_model["booster"]
    return None if xgb_model is None else _train.create_initial_booster(xgb_model, UserParams())
