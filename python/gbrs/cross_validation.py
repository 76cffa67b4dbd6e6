"""XGBoost's `cv`: one booster per fold, all trained in lockstep."""

from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from gbrs._messages import check_integer, warn
from gbrs._train import resolve_train_params
from gbrs.booster import Booster
from gbrs.callback import EvalsLog, TrainingCallback
from gbrs.data.arrays import Array, ArrayLike
from gbrs.data.dataset import Dataset
from gbrs.data.dmatrix import DMatrix, as_dmatrix, with_groups
from gbrs.data.folds import FoldIndices, make_folds, make_query_folds
from gbrs.data.meta_info import MetaInfo
from gbrs.params import ParamsLike, UserParams
from gbrs.training.custom import MetricFunction, ObjectiveFunction
from gbrs.training.eval_set import EvalResult
from gbrs.training.inputs import LabeledData
from gbrs.training.loop import LoopHooks, collect_callbacks, run_training_loop
from gbrs.training.preparation import SessionConfig, encode_training_labels
from gbrs.training.state import BoosterState

type Preprocessor = Callable[
    [DMatrix, DMatrix, dict[str, Any]], tuple[DMatrix, DMatrix, ParamsLike]
]


class CrossValidation(NamedTuple):
    """The result of `cv` with `details=True`.

    Attributes
    ----------
    history : pandas.DataFrame or dict
        The result of `cv` without `details`.
    models : list of Booster
        The model of each fold.
    predictions : ndarray of shape (row_count,) or (row_count, output_count)
        The out-of-fold values or probabilities. A row that is in several test sets has their mean,
        and a row that is in none has NaN.
    folds : list of (ndarray, ndarray)
        The indices of each fold's training rows and test rows.
    """

    history: Any
    models: list[Booster]
    predictions: Array
    folds: list[FoldIndices]


class CVPack(NamedTuple):
    """One fold, with XGBoost's attribute names.

    Attributes
    ----------
    bst : Booster
        The fold's booster.
    dtrain, dtest : DMatrix
        Its training data and test data.
    """

    bst: Booster
    dtrain: DMatrix
    dtest: DMatrix


class PackedState(NamedTuple):
    """The early-stopping methods of `BoosterState`, applied to every fold."""

    states: list[BoosterState]

    def record_best(self, round_index: int, score: float) -> None:
        """See `BoosterState.record_best`."""
        for state in self.states:
            state.record_best(round_index, score)

    def restore_best(self) -> None:
        """See `BoosterState.restore_best`."""
        for state in self.states:
            state.restore_best()


class PackedBooster:
    """The model that callbacks receive in `cv`, with XGBoost's attribute names.

    Besides its own methods, it has `Booster`'s `attr`, `best_iteration`, `best_score` and
    `num_boosted_rounds`, which are the same in all folds.

    Attributes
    ----------
    cvfolds : list of CVPack
        The booster and data of each fold.
    """

    def __init__(self, cvfolds: list[CVPack]) -> None:
        self.cvfolds = cvfolds

    @property
    def internal_state(self) -> PackedState:
        """The states of all folds. Internal to gbrs."""
        return PackedState([fold.bst.internal_state for fold in self.cvfolds])

    def set_attr(self, **attributes: Any) -> None:
        """Call `Booster.set_attr` on every fold."""
        for fold in self.cvfolds:
            fold.bst.set_attr(**attributes)

    def set_param(self, params: ParamsLike | str, value: Any = None) -> None:
        """Call `Booster.set_param` on every fold."""
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def __getitem__(self, rounds: slice) -> PackedBooster:
        """Slice the booster of every fold."""
        return PackedBooster([fold._replace(bst=fold.bst[rounds]) for fold in self.cvfolds])

    def __getattr__(self, name: str) -> Any:
        """Forward the members that are the same in all folds to the first one."""
        if name not in ("attr", "best_iteration", "best_score", "num_boosted_rounds"):
            raise AttributeError(
                f"the model in cv has no {name}. Each fold's booster is cvfolds[i].bst."
            )
        return getattr(self.cvfolds[0].bst, name)


def cv(
    params: ParamsLike,
    dtrain: LabeledData,
    num_boost_round: int | None = None,
    nfold: int = 3,
    *,
    stratified: bool = False,
    groups: ArrayLike | None = None,
    folds: Any = None,
    shuffle: bool = True,
    seed: int = 0,
    metrics: str | Sequence[str] = (),
    obj: ObjectiveFunction | None = None,
    custom_metric: MetricFunction | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Preprocessor | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    callbacks: Iterable[TrainingCallback] | None = None,
    details: bool = False,
) -> Any:
    """Cross-validate, as `xgboost.cv` does.

    Parameters
    ----------
    params : dict or iterable of (str, object)
        The parameters, as for `train`.
    dtrain : DMatrix or tuple
        The data: a `DMatrix`, `(X, y)` or `(X, y, weights)`.
    num_boost_round : int, optional
        The number of rounds. By default `n_estimators` in `params`, or else 10.
    nfold : int, default=3
        The number of folds.
    stratified : bool, default=False
        Whether every fold gets the same proportion of each class.
    groups : array-like of shape (row_count,), optional
        The group of each row. No group is split between training and test rows. By default, the
        groups are the queries of `dtrain`, if it has any.
    folds : scikit-learn splitter or iterable of (array-like, array-like), optional
        The training rows and test rows of each fold. Replaces `nfold`, `stratified`, `shuffle`
        and `seed`.
    shuffle : bool, default=True
        Whether to shuffle the rows before they are assigned to folds.
    seed : int, default=0
        The seed of the shuffle.
    metrics : str or sequence of str, default=()
        If not empty, replaces the parameter `eval_metric`.
    obj : callable, optional
        A custom objective, as for `train`.
    custom_metric : callable, optional
        A custom metric, as for `train`.
    maximize : bool, optional
        Whether a higher value of the monitored metric is better.
    early_stopping_rounds : int, optional
        Stop when the mean test score of the last metric has not improved for this many rounds.
    fpreproc : callable, optional
        Preprocesses each fold: `fpreproc(dtrain, dtest, params) -> (dtrain, dtest, params)`.
    as_pandas : bool, default=True
        Whether to return the history as a frame, if pandas is installed.
    verbose_eval : bool or int, optional
        Print the scores after every `verbose_eval` rounds.
    show_stdv : bool, default=True
        Whether printed scores include the standard deviation.
    callbacks : iterable of TrainingCallback, optional
        See `gbrs.callback`.
    details : bool, default=False
        Whether to also return the models, the out-of-fold predictions and the folds.

    Returns
    -------
    pandas.DataFrame, dict or CrossValidation
        The mean and standard deviation of each score in each round, in columns such as
        `test-rmse-mean`. After early stopping, they end at the best round. With `details`, a
        `CrossValidation`.
    """
    user_params = resolve_train_params(params, num_boost_round, early_stopping_rounds)
    data = as_dmatrix(dtrain)
    user_params = user_params.with_default_objective().with_updates(
        eval_metric=metrics or user_params["eval_metric"]
    )
    if user_params["validation_fraction"] is not None:
        warn("validation_fraction has no effect in cv, which evaluates each fold's test rows")
    labels = encode_training_labels(user_params, data.internal_dataset)
    info = with_groups(data, groups).internal_dataset.info
    if folds is None:
        shuffle_seed = (seed or 0) if shuffle else None
        fold_indices = _generate_folds(labels.values, info, nfold, stratified, shuffle_seed)
    else:
        group_ids = info.holdout_groups
        fold_indices = _validate_folds(folds, data.internal_dataset, labels.values, group_ids)
    if (query_ids := data.internal_dataset.info.query_ids) is not None:
        _check_disjoint(fold_indices, query_ids, "query group")

    all_callbacks = collect_callbacks(user_params, callbacks, verbose_eval, maximize, show_stdv)
    packed = PackedBooster(
        [_create_fold(data, indices, user_params, fpreproc) for indices in fold_indices]
    )
    hooks = _create_hooks(obj, custom_metric, labels.classes)
    evals_log = EvalsLog()
    trained = run_training_loop(packed, hooks, user_params, all_callbacks, evals_log)
    _emit_warnings(packed)

    has_best_round = evals_log.stopped_early and trained.attr("best_iteration")
    round_count = trained.best_iteration + 1 if has_best_round else None
    history = _tabulate_history(evals_log, round_count, as_pandas)
    if not details:
        return history
    models = [fold.bst.reset() for fold in trained.cvfolds]
    predictions = _predict_out_of_fold(trained, fold_indices, data.num_row())
    return CrossValidation(history, models, predictions, fold_indices)


def _generate_folds(
    labels: Array, info: MetaInfo, nfold: int, stratified: bool, seed: int | None
) -> list[FoldIndices]:
    check_integer("nfold", nfold, 2)
    if stratified and labels.ndim > 1:
        raise ValueError("stratified=True needs one class for each row, but y has several columns")
    if stratified and (labels % 1).any():
        raise ValueError(
            "stratified=True needs classes, but the labels contain fractions or missing values"
        )
    if info.query_ids is not None and info.group_ids is None and not stratified:
        return make_query_folds(info.query_ids, nfold, seed)
    return make_folds(len(labels), nfold, seed, labels if stratified else None, info.holdout_groups)


def _validate_folds(
    folds: Any, dataset: Dataset, labels: Array, group_ids: Array | None
) -> list[FoldIndices]:
    """Convert the user's splitter or pairs of rows to disjoint index arrays."""
    if hasattr(folds, "split"):
        placeholder = np.empty((dataset.row_count, 0))
        if group_ids is None:
            folds = folds.split(placeholder, labels)
        else:
            folds = folds.split(placeholder, labels, group_ids)
    fold_indices = [
        (dataset.resolve_row_indices(train_rows), dataset.resolve_row_indices(test_rows))
        for train_rows, test_rows in folds
    ]
    if not fold_indices:
        raise ValueError("folds is empty. A generator of folds can be used only once.")
    if group_ids is None:
        _check_disjoint(fold_indices, np.arange(dataset.row_count), "row")
    else:
        _check_disjoint(fold_indices, group_ids, "group")
    return fold_indices


def _check_disjoint(fold_indices: list[FoldIndices], ids: Array, id_kind: str) -> None:
    """Reject a fold whose training rows and test rows have a value of `ids` in common."""
    for index, (train_rows, test_rows) in enumerate(fold_indices):
        if overlap_count := np.intersect1d(ids[train_rows], ids[test_rows]).size:
            raise ValueError(
                f"fold {index} has {overlap_count} {id_kind}(s) in both training and test"
            )


def _create_fold(
    data: DMatrix, indices: FoldIndices, params: UserParams, fpreproc: Preprocessor | None
) -> CVPack:
    train_rows, test_rows = indices
    dtrain = data.slice(train_rows)
    dtest = data.slice(test_rows)
    if fpreproc is not None:
        dtrain, dtest, fold_params = fpreproc(dtrain, dtest, dict(params.values))
        params = UserParams().with_updates(fold_params).with_default_objective()
    dtrain.internal_dataset.is_subset = True
    dtest.internal_dataset.is_subset = True
    booster = Booster().with_internal_state(BoosterState(params, is_training=True))
    return CVPack(booster, dtrain, dtest)


def _create_hooks(
    objective: ObjectiveFunction | None, custom_metric: MetricFunction | None, classes: Array | None
) -> LoopHooks[PackedBooster]:
    """Return the loop's operations. All folds use `classes`, because a fold may lack some."""
    has_custom_objective = objective is not None

    def boost_one_round(packed: PackedBooster, max_round_count: int) -> int:
        for fold in packed.cvfolds:
            config = SessionConfig(fold.dtrain, has_custom_objective, classes=classes)
            fold.bst.internal_state.boost_rounds(config, objective, max_round_count=1)
        return 1

    def evaluate(packed: PackedBooster) -> list[EvalResult]:
        results_by_fold = [
            fold.bst.internal_state.evaluate(
                [(fold.dtrain, "train"), (fold.dtest, "test")], custom_metric, has_custom_objective
            )
            for fold in packed.cvfolds
        ]
        return _aggregate_results(results_by_fold)

    return LoopHooks(boost_rounds=boost_one_round, evaluate=evaluate, get_progress_scores=evaluate)


def _aggregate_results(results_by_fold: list[list[EvalResult]]) -> list[EvalResult]:
    """Return the mean and standard deviation of each score over the folds."""
    values = np.array([[result.value for result in results] for results in results_by_fold])
    means = values.mean(axis=0).tolist()
    stds = values.std(axis=0).tolist()
    return [
        result._replace(value=mean, std=std)
        for result, mean, std in zip(results_by_fold[0], means, stds, strict=True)
    ]


def _emit_warnings(packed: PackedBooster) -> None:
    """Emit each distinct warning of the folds' trainers once."""
    messages = []
    for fold in packed.cvfolds:
        if (session := fold.bst.internal_state.session) is not None:
            messages += session.trainer.get_warnings()
    for message in dict.fromkeys(messages):
        warn(message)


def _tabulate_history(evals_log: EvalsLog, round_count: int | None, as_pandas: bool) -> Any:
    """Return the scores of the first `round_count` rounds, with the built-in metrics first."""
    builtin_columns: dict[str, list[float]] = {}
    custom_columns: dict[str, list[float]] = {}
    for data_name, histories in evals_log.items():
        for metric_name, history in histories.items():
            is_custom = evals_log.maximize_by_metric[metric_name] is None
            columns = custom_columns if is_custom else builtin_columns
            scores = history[:round_count]
            columns[f"{data_name}-{metric_name}-mean"] = [mean for mean, _ in scores]
            columns[f"{data_name}-{metric_name}-std"] = [std for _, std in scores]
    columns = builtin_columns | custom_columns
    if not as_pandas or find_spec("pandas") is None:
        return columns
    import pandas

    return pandas.DataFrame(columns)


def _predict_out_of_fold(
    packed: PackedBooster, fold_indices: list[FoldIndices], row_count: int
) -> Array:
    predictions_by_fold = [
        fold.bst.internal_state.predict(fold.dtest, "response") for fold in packed.cvfolds
    ]
    template = predictions_by_fold[0]
    sums = np.zeros((row_count, *template.shape[1:]))
    counts = np.zeros(row_count)
    for (_, test_rows), predictions in zip(fold_indices, predictions_by_fold, strict=True):
        np.add.at(sums, test_rows, predictions)
        np.add.at(counts, test_rows, 1)
    means = (sums.T / np.where(counts > 0, counts, np.nan)).T
    return np.asarray(means, template.dtype)
