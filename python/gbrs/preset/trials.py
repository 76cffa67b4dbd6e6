"""Short fits that evaluate parameters on held-out rows."""

import math
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from gbrs import _core
from gbrs.data.encoded import EncodedData
from gbrs.data.meta_info import MetaInfo
from gbrs.data.weights import multiply_weights
from gbrs.params import UserParams
from gbrs.preset.data import FOLD_COUNT, TuningData, ValidationSet
from gbrs.preset.target_encoding import TargetEncoder

_MIN_EARLY_STOPPING_ROUNDS = 8
# Within this relative tolerance, the round with the lowest loss is random, so the last is chosen.
_PLATEAU_TOLERANCE = 0.005


class TrialResult(NamedTuple):
    """The result of one trial. A metric that is maximized is negated to give a loss."""

    loss: float
    """The lowest loss of any round, or infinity if no fold could be scored."""
    round_count: int
    """The best number of rounds."""
    initial_loss: float
    """The loss before the first tree."""


class _Fold(NamedTuple):
    trainer: _core.Trainer
    eval_set: _core.EvalSet


class TrialRunner:
    """Runs trials that are scored on `validation`, or else on folds of the training rows.

    Attributes
    ----------
    target_encoder : TargetEncoder
        The encoder of `encoded_features`, fitted on all training rows.
    validation : ValidationSet or None
        The validation set after target encoding.
    feature_count : int
        The number of columns after target encoding.
    """

    def __init__(
        self,
        data: TuningData,
        source: EncodedData,
        encoded_features: list[int],
        validation: ValidationSet | None,
    ) -> None:
        self.target_encoder = TargetEncoder(source, encoded_features, data, holdout_mask=None)
        self.feature_count = self.target_encoder.training_data.schema.feature_count
        self.validation = None
        if validation is not None:
            matrix = self.target_encoder.transform(validation.matrix)
            self.validation = validation._replace(matrix=matrix)
        self._data = data

        # `target_encoder` would leak the labels of a fold's holdout rows into their scores.
        @cache
        def get_fold_encoder(fold: int) -> TargetEncoder:
            return TargetEncoder(source, encoded_features, data, data.validation_folds == fold)

        self._get_fold_encoder = get_fold_encoder

    def run_trial(self, params: UserParams, fold_count: int, max_round_count: int) -> TrialResult:
        """Train up to `fold_count` folds in lockstep, with early stopping on their mean loss."""
        folds = self._start_scorable_folds(params, fold_count)
        if not folds:
            return TrialResult(loss=math.inf, round_count=0, initial_loss=math.inf)
        trainers = [fold.trainer for fold in folds]
        eval_sets = [fold.eval_set for fold in folds]
        matrix = None if self.validation is None else self.validation.matrix
        sign = -1 if eval_sets[0].maximize[0] else 1
        initial_loss = sign * float(np.mean([_compute_score(fold) for fold in folds]))

        losses = np.empty(0)
        min_loss = initial_loss
        best_round_count = 0
        while True:
            stopping_rounds = best_round_count // 4 + _MIN_EARLY_STOPPING_ROUNDS
            round_count = min(best_round_count + stopping_rounds, max_round_count) - len(losses)
            if round_count <= 0:
                return TrialResult(min_loss, best_round_count, initial_loss)
            scores = _core.train_folds(trainers, eval_sets, round_count=round_count, matrix=matrix)
            losses = np.append(losses, np.nan_to_num(sign * np.mean(scores, axis=0), nan=math.inf))
            min_loss = float(losses.min())
            tolerance = _PLATEAU_TOLERANCE * min(abs(min_loss), abs(initial_loss - min_loss))
            best_round_count = int(np.flatnonzero(losses <= min_loss + tolerance)[-1]) + 1

    def _start_scorable_folds(self, params: UserParams, fold_count: int) -> list[_Fold]:
        """Start up to `fold_count` folds, skipping those where the metric is undefined.

        An example is a fold of survival data that has no event.
        """
        if self.validation is not None:
            available_count = 1
        elif self._data.max_fold_count > 1:
            available_count = min(FOLD_COUNT, self._data.max_fold_count)
        else:
            return []
        folds = (self._start_fold(params, fold) for fold in range(available_count))
        scorable_folds = (fold for fold in folds if math.isfinite(_compute_score(fold)))
        return list(islice(scorable_folds, fold_count))

    def _start_fold(self, params: UserParams, fold: int) -> _Fold:
        data = self._data
        encoder = self._get_fold_encoder(fold) if self.validation is None else self.target_encoder
        seeded_params = params.with_updates(random_state=data.derive_seed(fold))
        core_params = encoder.build_core_params(seeded_params)
        trainer = encoder.training_data.create_trainer(core_params, data.info)
        if self.validation is None:
            holdout_mask = data.validation_folds == fold
            trainer.set_holdout_mask(holdout_mask)
            info = data.info.take(data.active_rows[holdout_mask])
        else:
            info = self.validation.info
        if core_params.applies_scale_pos_weight:
            info = _apply_scale_pos_weight(info, params["scale_pos_weight"])
        eval_set = _core.EvalSet(
            core_params,
            trainer.get_model(),
            info.to_core(),
            row_count=info.row_count,
            metric_names=[_choose_metric(params)],
        )
        return _Fold(trainer, eval_set)


def _compute_score(fold: _Fold) -> float:
    return fold.eval_set.compute_scores()[0]


def _apply_scale_pos_weight(info: MetaInfo, scale_pos_weight: float) -> MetaInfo:
    """Weight the positive rows, so that the metric has the same optimum as the loss."""
    multipliers = np.where(info.labels == 1, scale_pos_weight, 1.0)
    multipliers = multipliers.reshape(info.row_count, -1).mean(axis=1)
    return replace(info, weights=multiply_weights(info.weights, multipliers))


def _choose_metric(params: UserParams) -> str:
    """Return the loss, which has the least variance, or for ranking the user's last metric.

    A ranking loss is only a surrogate for the metric.
    """
    names = [metric for metric in params.metrics if isinstance(metric, str)]
    if names and params.core_params.objective_info.task == "ranking":
        return names[-1]
    return params.core_params.default_metric
