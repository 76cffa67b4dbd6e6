"""A booster's early-stopping state, and the truncated model that it implies."""

from typing import NamedTuple

from gbrs.model.fitted_model import FittedModel


class _Truncation(NamedTuple):
    full_model: FittedModel
    best_iteration: str
    truncated_model: FittedModel


class BestIteration:
    """Tracks the best round of a booster.

    As in XGBoost, the round and its score are the booster's attributes `best_iteration` and
    `best_score`, so they are saved with the model and `set_attr` can change them.

    Parameters
    ----------
    attributes : dict of str to str
        The booster's attributes, which this object reads and modifies.
    is_training : bool
        Whether a training loop is running. The best round is provisional until it ends, so
        callbacks predict with all rounds.
    """

    def __init__(self, attributes: dict[str, str], is_training: bool) -> None:
        self._attributes = attributes
        self.is_training = is_training
        self._cached_truncation: _Truncation | None = None
        self._dart_snapshot: FittedModel | None = None

    @property
    def limits_predictions(self) -> bool:
        """Whether predictions stop at `best_iteration` by default."""
        return "best_iteration" in self._attributes and not self.is_training

    def get_attribute(self, name: str) -> str:
        """Return `best_iteration` or `best_score`, or raise `AttributeError` if it is unset."""
        if name not in self._attributes:
            raise AttributeError(f"{name} is defined only after early stopping")
        return self._attributes[name]

    def record(self, round_index: int, score: float, dart_snapshot: FittedModel | None) -> None:
        """Record a new best round.

        DART rescales earlier trees, so its best model is not a prefix of its final model. Under
        DART, pass the current model as `dart_snapshot`.
        """
        self._attributes["best_iteration"] = str(round_index)
        self._attributes["best_score"] = str(score)
        if dart_snapshot is not None:
            self._dart_snapshot = dart_snapshot

    def pop_dart_snapshot(self) -> FittedModel | None:
        """Remove and return the model that was recorded with the best round, if any."""
        snapshot = self._dart_snapshot
        self._dart_snapshot = None
        return snapshot

    def clear(self) -> None:
        """Discard the best round, which would hide the rounds of any further training."""
        self._attributes.pop("best_iteration", None)
        self._attributes.pop("best_score", None)

    def truncate_model(self, model: FittedModel) -> FittedModel:
        """Return the rounds of `model` that predictions use by default.

        Raises
        ------
        ValueError
            If `best_iteration` is not a round of `model`.
        """
        if not self.limits_predictions:
            return model
        best_iteration = self._attributes["best_iteration"]
        if model.imported is not None and model.imported.ignored_best_iteration == best_iteration:
            return model
        cached = self._cached_truncation
        if cached and cached.full_model is model and cached.best_iteration == best_iteration:
            return cached.truncated_model
        round_count = model.core_model.round_count
        if not (best_iteration.isdecimal() and int(best_iteration) < round_count):
            raise ValueError(
                f"best_iteration is {best_iteration}, but the model has {round_count} rounds"
            )
        truncated_model = model.slice_rounds(range(int(best_iteration) + 1))
        self._cached_truncation = _Truncation(model, best_iteration, truncated_model)
        return truncated_model
