"""The estimators' parameters. As scikit-learn requires, they are validated only in `fit`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator

from gbrs import _core
from gbrs.callback import TrainingCallback
from gbrs.params import PER_FIT_PARAMS, UserParams


class BaseParams(BaseEstimator):  # type: ignore[misc]
    """The constructor and the parameter accessors of all estimators.

    A subclass changes a default by wrapping `__init__` in `functools.partialmethod`, which keeps
    the full signature that scikit-learn inspects. Static tools cannot evaluate that wrapper, so it
    is hidden from them by `if not TYPE_CHECKING`.
    """

    def __init__(
        self,
        *,
        objective: str | Callable[..., Any] | None = None,
        preset: str | None = None,
        n_estimators: int | None = None,
        learning_rate: float | None = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        tree_method: str | None = None,
        split_criterion: str | None = None,
        leaf_method: str | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        min_samples_leaf: int | None = None,
        max_delta_step: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        monotone_constraints: Mapping[Any, int] | Sequence[int] | str | None = None,
        interaction_constraints: Sequence[Sequence[Any]] | str | None = None,
        feature_weights: Any = None,
        num_parallel_tree: int | None = None,
        multi_strategy: str | None = None,
        booster: str | None = None,
        rate_drop: float | None = None,
        skip_drop: float | None = None,
        one_drop: bool | None = None,
        sample_type: str | None = None,
        normalize_type: str | None = None,
        base_score: float | Sequence[float] | None = None,
        quantile_alpha: float | Sequence[float] | None = None,
        expectile_alpha: float | Sequence[float] | None = None,
        huber_slope: float | None = None,
        tweedie_variance_power: float | None = None,
        aft_loss_distribution: str | None = None,
        aft_loss_distribution_scale: float | None = None,
        lambdarank_pair_method: str | None = None,
        lambdarank_num_pair_per_sample: int | None = None,
        lambdarank_normalization: bool | None = None,
        lambdarank_score_normalization: bool | None = None,
        ndcg_exp_gain: bool | None = None,
        scale_pos_weight: float | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        missing: float | None = None,
        feature_types: Sequence[str] | None = None,
        unknown_category: str | None = None,
        sparse_absent: str | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        validation_fraction: float | None = None,
        maximize: bool | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
        importance_type: str | None = None,
        random_state: Any = None,
        seed_per_iteration: bool | None = None,
        n_jobs: int | None = None,
        verbosity: int | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = dict(locals())
        for name in self._get_param_names():
            setattr(self, name, arguments[name])
        if kwargs:
            self.kwargs = kwargs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return all parameters, including those that were passed through `**kwargs`.

        Parameters
        ----------
        deep : bool, default=True
            Ignored, because no parameter is an estimator.

        Returns
        -------
        dict
            The values by name. An unset parameter is `None`.
        """
        # An estimator from an older pickle lacks the parameters that were added since.
        declared = {name: getattr(self, name, None) for name in self._get_param_names()}
        return declared | self._get_kwargs()

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Names are validated immediately, and values in `fit`.

        Parameters
        ----------
        **params
            The new values, by name or alias.

        Returns
        -------
        self
            This estimator.

        Raises
        ------
        ValueError
            If a name is unknown.
        """
        declared_names = self._get_param_names()
        # scikit-learn's checks treat the constructor's `**kwargs` as a parameter named "kwargs".
        _core.Params((name, None) for name in params if name not in (*declared_names, "kwargs"))
        for name, value in params.items():
            if name in declared_names:
                setattr(self, name, value)
            else:
                self.kwargs = self._get_kwargs() | {name: value}
        return self

    def get_xgb_params(self) -> dict[str, Any]:
        """Return the parameters that are set, in the form of the `params` of `gbrs.train`.

        Returns
        -------
        dict
            The values by canonical name, except those that `train` takes as separate arguments.
        """
        return dict(self._build_user_params().with_updates(dict.fromkeys(PER_FIT_PARAMS)).values)

    def get_num_boosting_rounds(self) -> int:
        """Return the number of boosting rounds that the parameters specify.

        Returns
        -------
        int
            `n_estimators` or its default. For a random forest, 1.
        """
        return self._build_user_params().core_params.n_estimators

    def _get_kwargs(self) -> dict[str, Any]:
        """Return the parameters that are not in the constructor's signature."""
        return dict(vars(self).get("kwargs", {}))

    def _get_effective_params(self) -> dict[str, Any]:
        """Return the estimator parameters that training uses."""
        return self.get_params()

    def _build_user_params(self) -> UserParams:
        """Convert the estimator parameters to booster parameters, without a custom objective."""
        params = self._get_effective_params()
        if callable(params["objective"]):
            params["objective"] = None
        return UserParams().with_updates(params)

    def _convert_to_estimator_params(self, params: UserParams) -> dict[str, Any]:
        """Invert `_build_user_params`."""
        return params.values
