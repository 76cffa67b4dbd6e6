"""Callbacks for the training loop, with XGBoost's interface."""

import json
import math
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from gbrs._messages import check_integer, format_items, warn
from gbrs.serialization.files import PathLike, write_atomically

__all__ = [
    "EarlyStopping",
    "EvalsLog",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "TrainingCallback",
    "TrainingCheckPoint",
]

# The model attribute in which a checkpoint stores its epoch and its latest scores, as JSON.
CHECKPOINT_ATTRIBUTE = "gbrs_checkpoint"

# A metric's value, or in `cv` its mean and standard deviation over the folds.
type Score = float | tuple[float, float]


class EvalsLog(dict[str, dict[str, list[Any]]]):
    """The evaluation history: `log[data_name][metric_name]` lists the score of each round.

    A score is a float, or in `cv` a pair (mean, standard deviation).

    Attributes
    ----------
    maximize_by_metric : dict of str to bool or None
        Whether a higher value of each metric is better. `None` for a custom metric.
    stopped_early : bool
        Whether a callback stopped the training.
    is_rank_zero : bool
        False on every Dask worker except the first, which is the only one that prints and saves.
    """

    def __init__(self) -> None:
        super().__init__()
        self.maximize_by_metric: dict[str, bool | None] = {}
        self.stopped_early = False
        self.is_rank_zero = True


# Inside `TrainingCallback`, the class attribute `EvalsLog` shadows the class.
_EvalsLog = EvalsLog


class TrainingCallback:
    """Base class of callbacks. A subclass overrides any of the four methods.

    Their `model` argument is a `Booster`, or in `cv` an object whose `cvfolds[i].bst` is the
    booster of fold `i`.
    """

    EvalsLog: ClassVar[type[_EvalsLog]] = _EvalsLog

    def before_training(self, model: Any) -> Any:
        """Run before the first round.

        Parameters
        ----------
        model : Booster
            The model that is about to be trained.

        Returns
        -------
        Booster
            The model to train.
        """
        return model

    def after_training(self, model: Any) -> Any:
        """Run after the last round.

        Parameters
        ----------
        model : Booster
            The trained model.

        Returns
        -------
        Booster
            The model to return to the caller.
        """
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: _EvalsLog) -> bool:
        """Run before each round.

        Parameters
        ----------
        model : Booster
            The model being trained.
        epoch : int
            The zero-based index of the round within this training call.
        evals_log : EvalsLog
            The scores of the earlier rounds.

        Returns
        -------
        bool
            True to stop the training.
        """
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: _EvalsLog) -> bool:
        """Run after each round.

        Parameters
        ----------
        model : Booster
            The model being trained.
        epoch : int
            The zero-based index of the round within this training call.
        evals_log : EvalsLog
            The scores up to and including this round.

        Returns
        -------
        bool
            True to stop the training.
        """
        return False


class EarlyStopping(TrainingCallback):
    """Stop the training when a metric stops improving, and record the best round.

    Parameters
    ----------
    rounds : int
        The number of consecutive rounds without improvement after which training stops.
    metric_name : str, optional
        The metric to monitor. By default, the last one.
    data_name : str, optional
        The evaluation set to monitor. By default, the last one.
    maximize : bool, optional
        Whether a higher value is better. Required for a custom metric.
    save_best : bool, default=False
        Whether to remove the rounds after the best one. Predictions ignore them either way.
    min_delta : float, default=0.0
        The change that a score must exceed to count as an improvement.
    """

    def __init__(
        self,
        *,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool | None = False,
        min_delta: float = 0.0,
    ) -> None:
        check_integer("early stopping's rounds", rounds, 1)
        if not 0 <= min_delta < math.inf:
            raise ValueError(f"min_delta must be a finite number >= 0, got {min_delta!r}")
        self.rounds = rounds
        self.metric_name = metric_name
        self.data_name = data_name
        self.maximize = maximize
        self.save_best = save_best
        self.min_delta = min_delta

    def after_iteration(self, model: Any, epoch: int, evals_log: _EvalsLog) -> bool:
        """Record an improvement, or stop. See `TrainingCallback.after_iteration`."""
        # The best score is stored on the model, so that concurrent fits can share one callback.
        metric_name, history = self._get_monitored_history(evals_log)
        score = _get_mean(history[-1])
        round_index = model.num_boosted_rounds() - 1
        sign = 1 if self._should_maximize(metric_name, history, evals_log) else -1
        has_best_score = model.attr("best_score") is not None
        if not has_best_score and math.isnan(score):
            raise ValueError(f"early stopping monitors {metric_name!r}, but its value is NaN")
        if not has_best_score or sign * score - self.min_delta > sign * model.best_score:
            model.internal_state.record_best(round_index, score)
        return bool(round_index - model.best_iteration >= self.rounds)

    def after_training(self, model: Any) -> Any:
        """Apply `save_best`. See `TrainingCallback.after_training`."""
        model.internal_state.restore_best()
        if not self.save_best or model.attr("best_score") is None:
            return model
        best_model = model[: model.best_iteration + 1]
        best_model.set_attr(best_iteration=model.best_iteration, best_score=model.best_score)
        return best_model

    def _get_monitored_history(self, evals_log: _EvalsLog) -> tuple[str, list[Score]]:
        """Return the name of the monitored metric, and its score in each round."""
        if not evals_log:
            raise ValueError("early stopping has no metric to monitor. Set eval_metric.")
        histories = evals_log[_select_name("data_name", self.data_name, list(evals_log))]
        metric_name = _select_name("metric_name", self.metric_name, list(histories))
        return metric_name, histories[metric_name]

    def _should_maximize(
        self, metric_name: str, history: list[Score], evals_log: _EvalsLog
    ) -> bool:
        default = evals_log.maximize_by_metric.get(metric_name)
        if self.maximize is None:
            if default is None:
                raise ValueError(
                    f"early stopping monitors the custom metric {metric_name!r}, so it needs "
                    "maximize=True or maximize=False"
                )
            return default
        is_first_round = len(history) == 1
        if is_first_round and default is not None and default != self.maximize:
            warn(f"maximize={self.maximize} makes early stopping select the worst {metric_name}")
        return bool(self.maximize)


class LearningRateScheduler(TrainingCallback):
    """Set the learning rate before each round. It replaces the parameter `learning_rate`.

    Parameters
    ----------
    learning_rates : sequence of float or callable
        One rate per round, or a function from the round index to the rate.
    """

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        if not callable(learning_rates) and not hasattr(learning_rates, "__len__"):
            raise TypeError(
                f"learning_rates must be a sequence or a function, got {learning_rates!r}"
            )
        self.learning_rates = learning_rates

    def before_iteration(self, model: Any, epoch: int, evals_log: _EvalsLog) -> bool:
        """Set this round's learning rate. See `TrainingCallback.before_iteration`."""
        rates = self.learning_rates
        if not callable(rates) and epoch >= len(rates):
            raise ValueError(f"learning_rates has {len(rates)} rates, but there are more rounds")
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


class EvaluationMonitor(TrainingCallback):
    """Print the scores periodically, and after the last round.

    Parameters
    ----------
    rank : int, default=0
        Accepted for compatibility with XGBoost. On Dask, the first worker prints.
    period : int, default=1
        The number of rounds between two lines.
    show_stdv : bool, default=False
        Whether to print the standard deviation over the folds in `cv`.
    logger : callable, optional
        A function that receives each line. By default, lines go to standard output.
    """

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], object] | None = None,
    ) -> None:
        check_integer("period", period, 1)
        self.period = period
        self.show_stdv = show_stdv
        self.logger = logger
        # The latest line, if it has not been printed. Pickles contain this attribute name.
        self._unprinted = ""

    def before_training(self, model: Any) -> Any:
        """Discard any line of an earlier fit. See `TrainingCallback.before_training`."""
        self._unprinted = ""
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: _EvalsLog) -> bool:
        """Print the scores every `period` rounds. See `TrainingCallback.after_iteration`."""
        fields = "".join(
            f"\t{data_name}-{metric_name}:{self._format_score(history[-1])}"
            for data_name, histories in evals_log.items()
            for metric_name, history in histories.items()
        )
        self._unprinted = f"[{epoch}]{fields}\n" if fields and evals_log.is_rank_zero else ""
        if epoch % self.period == 0:
            self._flush_line()
        return False

    def after_training(self, model: Any) -> Any:
        """Print the scores of the last round. See `TrainingCallback.after_training`."""
        self._flush_line()
        return model

    def _format_score(self, score: Score) -> str:
        if self.show_stdv and isinstance(score, tuple):
            mean, std = score
            return f"{mean:.5f}+{std:.5f}"
        return f"{_get_mean(score):.5f}"

    def _flush_line(self) -> None:
        line = self._unprinted
        self._unprinted = ""
        if not line:
            return
        if self.logger is None:
            print(line, end="", flush=True)
        else:
            self.logger(line)


class TrainingCheckPoint(TrainingCallback):
    """Save the model atomically at regular intervals.

    Pass a checkpoint file, or the unpickled model, as `xgb_model` to resume. The result equals
    that of an uninterrupted run.

    Parameters
    ----------
    directory : str or path-like
        The output directory. It is created if necessary.
    name : str, default="model"
        The prefix of the file names, which are `{name}_{round}.ubj`.
    as_pickle : bool, default=False
        Whether to write pickles, named `{name}_{round}.pkl`, instead of model files.
    interval : int, default=100
        A checkpoint is saved after each round whose zero-based index is a positive multiple of
        `interval`.
    """

    def __init__(
        self, directory: PathLike, name: str = "model", as_pickle: bool = False, interval: int = 100
    ) -> None:
        check_integer("interval", interval, 1)
        self.directory = directory
        self.name = name
        self.as_pickle = as_pickle
        self.interval = interval

    def before_training(self, model: Any) -> Any:
        """Create `directory`. See `TrainingCallback.before_training`."""
        if not hasattr(model, "save_model"):
            raise ValueError("TrainingCheckPoint saves one model, but cv has one for each fold")
        Path(self.directory).expanduser().mkdir(parents=True, exist_ok=True)
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: _EvalsLog) -> bool:
        """Save a checkpoint every `interval` rounds. See `TrainingCallback.after_iteration`."""
        round_index = model.num_boosted_rounds() - 1
        if round_index > 0 and round_index % self.interval == 0 and evals_log.is_rank_zero:
            latest_scores = [
                [data_name, metric_name, history[-1]]
                for data_name, histories in evals_log.items()
                for metric_name, history in histories.items()
            ]
            progress = json.dumps({"epoch": epoch, "scores": latest_scores})
            checkpoint = model.copy()
            checkpoint.set_attr(**{CHECKPOINT_ATTRIBUTE: progress})
            stem = Path(self.directory, f"{self.name}_{round_index}")
            if self.as_pickle:
                write_atomically(f"{stem}.pkl", pickle.dumps(checkpoint))
            else:
                checkpoint.save_model(f"{stem}.ubj")
        return False


def _get_mean(score: Score) -> float:
    if isinstance(score, tuple):
        mean, _ = score
        return float(mean)
    return float(score)


def _select_name(argument_name: str, requested: str | None, available: list[str]) -> str:
    """Return `requested`, or by default the last of `available`."""
    if requested is not None and requested not in available:
        raise ValueError(
            f"early stopping's {argument_name} is {requested!r}, but must be one of "
            f"{format_items(available)}"
        )
    return requested or available[-1]
