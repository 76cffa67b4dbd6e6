"""The rules that choose parameters from the results of trials. docs/preset.md describes them.

The total shrinkage of a fit is its learning rate times its number of rounds.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gbrs.params import UserParams
from gbrs.preset.data import FOLD_COUNT, TuningData
from gbrs.preset.trials import TrialResult, TrialRunner

type ParamValues = dict[str, Any]


class _SizeDefaults(NamedTuple):
    """The starting point of the search for one class of dataset size."""

    params: ParamValues
    depths: range
    """The candidates for `max_depth`. The search starts at the second."""
    feature_multiplier: float
    """A node samples `feature_multiplier * sqrt(feature_count)` features."""


class _RowHessians(NamedTuple):
    """The hessian of a typical row, which converts a row count to the unit of a parameter."""

    reg_lambda: float
    min_child_weight: float


# Small datasets need more randomization, and thresholds midway between adjacent values.
_SMALL_DATA = _SizeDefaults({"tree_method": "exact", "subsample": 0.5}, range(2, 9, 2), 1.2)
_LARGE_DATA = _SizeDefaults(
    {"subsample": 0.4, "sampling_method": "gradient_based"}, range(4, 11, 2), 1.6
)
_MIN_LARGE_ROW_COUNT = 2000
# The default is one-hot splits for every feature, which need deeper trees than partitions.
_MAX_CAT_TO_ONEHOT = 4

# The regularization at a noise level of 1, in rows. The noise level is the fraction of the initial
# loss that remains after the pilot trial.
_REG_LAMBDA_ROW_COUNT = 20
_MIN_CHILD_ROW_COUNT = 8
_DEFAULT_NOISE_LEVEL = 0.5
_MIN_NOISE_LEVEL = 0.02
# A softmax hessian is the absolute gradient, so it vanishes quickly for well-classified rows.
_SOFTMAX_MIN_CHILD_FACTOR = 0.25
# A softmax leaf weight is at most 1, so `reg_lambda` would keep a class with less than this hessian
# sum, in rows, from converging. It is scaled down if such a class is also rare.
_SMALL_CLASS_HESSIAN_ROW_COUNT = 40
_RARE_CLASS_HESSIAN_FRACTION = 0.02
_RARE_CLASS_LAMBDA_FACTOR = 0.2

_COLSAMPLE_GROWTH_FACTOR = 1.7
# With fewer rows, the differences between trials are sampling noise.
_MIN_DEPTH_SEARCH_ROW_COUNT = 300
# The fraction by which a change must reduce the loss, in a full trial and in a pilot trial.
_MIN_RELATIVE_IMPROVEMENT = 0.005
_MIN_PILOT_IMPROVEMENT = 0.02

_TRIAL_LEARNING_RATE = 0.3
# The hessian of the smoothed quantile loss overstates its curvature, so Newton steps are short.
_QUANTILE_TRIAL_LEARNING_RATE = 0.6
_TRIAL_ROUND_COUNT = 120
_PILOT_ROUND_COUNT = 30
# A pilot trial whose best round count is below this indicates a weak signal.
_WEAK_SIGNAL_ROUND_COUNT = 12
_HOLDOUT_ROW_COUNT = 2000
_WEAK_SIGNAL_HOLDOUT_ROW_COUNT = 20_000

# The final fit has a lower learning rate and all rows, so its total shrinkage can exceed that of
# the longest trial by this fraction.
_MAX_EXTRA_SHRINKAGE = 0.25
_TARGET_ROUND_COUNT = 800
_MIN_LEARNING_RATE = 0.01
# This applies if no trial can be scored.
_DEFAULT_TOTAL_SHRINKAGE = 3.0


class ParamSearch:
    """Chooses the preset's parameters, except for those that the user has set."""

    def __init__(self, user_params: UserParams, data: TuningData, runner: TrialRunner) -> None:
        self.runner = runner
        self._user_params = user_params
        self._data = data
        self._row_count = len(data.active_rows)
        self._defaults = _SMALL_DATA if self._row_count < _MIN_LARGE_ROW_COUNT else _LARGE_DATA
        self._chosen = self._get_initial_params() | self._get_regularization(_DEFAULT_NOISE_LEVEL)
        self._default_trial_rate = _get_default_trial_rate(user_params, data)
        self._learning_rate = max(self._default_trial_rate, user_params["learning_rate"] or 0)
        self._fold_count = self._choose_fold_count(_HOLDOUT_ROW_COUNT)

    @cached_property
    def pilot_trial(self) -> TrialResult:
        """The result of a short trial of the initial parameters."""
        return self._run_trial({}, _PILOT_ROUND_COUNT)

    def has_better_pilot_than(self, other: ParamSearch) -> bool:
        """Return whether the pilot trial's loss is clearly lower than that of `other`."""
        return _is_improvement(self.pilot_trial, other.pilot_trial, _MIN_PILOT_IMPROVEMENT)

    def choose_params(self, has_early_stopping: bool) -> ParamValues:
        """Run the search. `has_early_stopping` states whether the user has configured it."""
        total_shrinkage = _DEFAULT_TOTAL_SHRINKAGE
        if math.isfinite(self.pilot_trial.initial_loss):
            self._adapt_to_pilot_trial()
            round_count = self._search_tree_params().round_count
            extra_shrinkage = _MAX_EXTRA_SHRINKAGE * round_count / _TRIAL_ROUND_COUNT
            total_shrinkage = round_count * self._learning_rate * (1 + extra_shrinkage)
        params = self._chosen | self._choose_schedule(total_shrinkage, has_early_stopping)
        return {name: value for name, value in params.items() if self._user_params[name] is None}

    def _choose_fold_count(self, holdout_row_count: int) -> int:
        """Return the fewest folds that hold out `holdout_row_count` rows in total, or all folds."""
        # Three folds are skipped, because one or an even number keeps two threads busy.
        for fold_count in (1, 2):
            if fold_count * self._row_count >= holdout_row_count * FOLD_COUNT:
                return fold_count
        return FOLD_COUNT

    def _get_initial_params(self) -> ParamValues:
        user_params = self._user_params
        params = self._defaults.params | {"max_depth": self._defaults.depths[1]}
        histogram_params = ("max_bin", "grow_policy", "multi_strategy")
        if any(user_params[name] is not None for name in histogram_params):
            params.pop("tree_method", None)
        if user_params["subsample"] is not None:
            params.pop("sampling_method", None)
        if self.runner.target_encoder.training_data.schema.categories:
            params["max_cat_to_onehot"] = _MAX_CAT_TO_ONEHOT
        if not any(name.startswith("colsample") for name in user_params.values):
            feature_count = self.runner.feature_count
            sample_size = round(self._defaults.feature_multiplier * math.sqrt(feature_count))
            params["colsample_bynode"] = _to_colsample_fraction(sample_size, feature_count)
        return params

    def _get_regularization(self, noise_level: float) -> ParamValues:
        """Return penalties that are measured in rows, and so scale with the sample weights."""
        hessians = self._compute_row_hessians()
        child_row_count = min(_MIN_CHILD_ROW_COUNT * noise_level, self._row_count / 20)
        return {
            "reg_lambda": _round_param(_REG_LAMBDA_ROW_COUNT * noise_level * hessians.reg_lambda),
            "min_child_weight": _round_param(child_row_count * hessians.min_child_weight),
        }

    def _compute_row_hessians(self) -> _RowHessians:
        info = self._data.info
        active_rows = self._data.active_rows
        mean_weight = 1.0 if info.weights is None else float(info.weights[active_rows].mean())
        if self._data.core_params.objective_info.uses_log_residuals:
            assert info.labels is not None
            # The initial hessians are far above 1 / (1 + label)^2, to which they converge.
            hessian = mean_weight / (1 + float(np.quantile(info.labels[active_rows], 0.9))) ** 2
            return _RowHessians(reg_lambda=hessian, min_child_weight=hessian)
        mean_hessians = self._data.gradient_pairs[..., 1].mean(axis=1, dtype=float)
        # A rare class has small hessians. `min_child_weight` must be low enough for it to get
        # leaves, but its leaf weights still need regularization.
        lambda_hessian = max(mean_hessians.mean(), mean_weight / 4)
        min_hessian = mean_hessians.min()
        if self._data.core_params.objective_info.task != "multiclass":
            return _RowHessians(reg_lambda=lambda_hessian, min_child_weight=min_hessian)
        is_small = min_hessian * self._row_count < _SMALL_CLASS_HESSIAN_ROW_COUNT * mean_weight
        is_rare = min_hessian < _RARE_CLASS_HESSIAN_FRACTION * mean_weight
        if is_small and is_rare:
            lambda_hessian *= _RARE_CLASS_LAMBDA_FACTOR
        return _RowHessians(
            reg_lambda=lambda_hessian, min_child_weight=_SOFTMAX_MIN_CHILD_FACTOR * min_hessian
        )

    def _adapt_to_pilot_trial(self) -> None:
        pilot = self.pilot_trial
        default_metric = self._data.core_params.default_metric
        has_zero_minimum = default_metric in ("logloss", "mlogloss", "rmse")
        if has_zero_minimum and pilot.initial_loss > 0:
            noise_level = min(max(pilot.loss / pilot.initial_loss, _MIN_NOISE_LEVEL), 1)
            self._chosen |= self._get_regularization(noise_level)
        if pilot.round_count < _WEAK_SIGNAL_ROUND_COUNT:
            # Detecting a weak signal takes smaller steps and more rows. Its trials are short.
            user_rate = self._user_params["learning_rate"] or 0
            self._learning_rate = max(self._default_trial_rate / 3, user_rate)
            self._fold_count = self._choose_fold_count(_WEAK_SIGNAL_HOLDOUT_ROW_COUNT)

    def _search_tree_params(self) -> TrialResult:
        """Optimize `max_depth` and then `colsample_bynode`, and return the best trial."""
        baseline = self._run_trial({})
        best = baseline
        can_search_depth = self._row_count >= _MIN_DEPTH_SEARCH_ROW_COUNT
        if can_search_depth and self._user_params["max_depth"] is None:
            directions = [self._defaults.depths[:1], self._defaults.depths[2:]]
            if baseline.round_count > _TRIAL_ROUND_COUNT // 2:
                # A long trial indicates a strong signal, which tends to favor deeper trees.
                directions.reverse()
            for depths in directions:
                best = self._advance_while_improving(baseline, "max_depth", depths)
                if best is not baseline:
                    break

        fraction = self._chosen.get("colsample_bynode", 1)
        if self._defaults is _LARGE_DATA and fraction < 1:
            feature_count = self.runner.feature_count
            sample_size = int(_COLSAMPLE_GROWTH_FACTOR * fraction * feature_count)
            candidate = _to_colsample_fraction(sample_size, feature_count)
            best = self._advance_while_improving(best, "colsample_bynode", [candidate])
        return best

    def _advance_while_improving(
        self, best: TrialResult, name: str, values: Iterable[float]
    ) -> TrialResult:
        """Set the parameter `name` to each of `values` in order, until one is no improvement."""
        for value in values:
            result = self._run_trial({name: value})
            if not _is_improvement(result, best, _MIN_RELATIVE_IMPROVEMENT):
                break
            best = result
            self._chosen[name] = value
        return best

    def _run_trial(
        self, changes: ParamValues, max_round_count: int = _TRIAL_ROUND_COUNT
    ) -> TrialResult:
        values = self._chosen | changes | self._user_params.values
        params = UserParams(values | {"learning_rate": self._learning_rate})
        return self.runner.run_trial(params, self._fold_count, max_round_count)

    def _choose_schedule(self, total_shrinkage: float, has_early_stopping: bool) -> ParamValues:
        """Choose a learning rate and rounds for `total_shrinkage`, and any early stopping."""
        learning_rate = self._user_params["learning_rate"]
        user_round_count = self._user_params["n_estimators"]
        has_fixed_rounds = user_round_count is not None and not has_early_stopping
        if not learning_rate:
            # This is the lowest rate that reaches `total_shrinkage` within the user's rounds.
            rate = 0 if user_round_count is None else total_shrinkage / max(user_round_count, 1)
            if not has_fixed_rounds:
                rate = max(rate, total_shrinkage / _TARGET_ROUND_COUNT, _MIN_LEARNING_RATE)
            learning_rate = _round_param(min(rate, self._default_trial_rate))
        round_count = math.ceil(total_shrinkage / learning_rate)

        disables_stopping = has_fixed_rounds or self._user_params["early_stopping_rounds"] == 0
        can_stop_early = has_early_stopping or not disables_stopping
        if self.runner.validation is None or not can_stop_early:
            return {"learning_rate": learning_rate, "n_estimators": round_count}
        schedule = {"learning_rate": learning_rate, "n_estimators": 100 + 3 * round_count}
        if not has_early_stopping:
            schedule["early_stopping_rounds"] = 20 + round_count // 5
        return schedule


def _get_default_trial_rate(user_params: UserParams, data: TuningData) -> float:
    has_quantiles = data.core_params.objective_info.level_param == "quantile_alpha"
    # Classic boosting sets each leaf by a line search instead of a Newton step.
    if has_quantiles and user_params["split_criterion"] != "squared_error":
        return _QUANTILE_TRIAL_LEARNING_RATE
    return _TRIAL_LEARNING_RATE


def _is_improvement(result: TrialResult, best: TrialResult, min_fraction: float) -> bool:
    return result.loss < best.loss - min_fraction * abs(best.loss)


def _to_colsample_fraction(sample_size: int, feature_count: int) -> float:
    """Return a fraction that samples `sample_size` features, given that sampling rounds down."""
    return min(1.0, round((sample_size + 0.5) / feature_count, len(str(feature_count)) + 1))


def _round_param(value: float) -> float:
    """Round `value` to two significant digits."""
    return float(f"{value:.2g}")
