"""The scikit-learn regressor."""

from functools import partialmethod
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import RegressorMixin

from gbrs.booster import Booster
from gbrs.data.arrays import ArrayLike, TableLike
from gbrs.data.dataset import Dataset
from gbrs.data.dmatrix import wrap_without_copy
from gbrs.params import UserParams, get_default_objective
from gbrs.sklearn.base import ConstructorLookupMixin, GBRSModel, TaskConfig
from gbrs.sklearn.docstrings import document_estimator
from gbrs.sklearn.objectives import resolve_objective


@document_estimator
class GBRSRegressor(ConstructorLookupMixin, RegressorMixin, GBRSModel):  # type: ignore[misc]
    """Gradient-boosted trees for regression on one or more targets.

    Parameters
    ----------
    objective : str or callable, default="reg:squarederror"
        The name of any built-in loss except a multiclass one, or a function
        `objective(labels, margins)` that returns the gradients and hessians. With a logistic
        loss, the labels are probabilities.
    {estimator_params}

    Attributes
    ----------
    {estimator_attributes}

    Examples
    --------
    >>> from gbrs import GBRSRegressor
    >>> model = GBRSRegressor().fit([[0], [1], [2], [3]], [0, 0, 10, 10])
    >>> model.predict([[3]]).round().tolist()
    [10.0]
    """

    __module__ = "gbrs.sklearn"

    if not TYPE_CHECKING:
        __init__ = partialmethod(GBRSModel.__init__, objective=get_default_objective("regressor"))

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the coefficient of determination, R².

        R² is meaningless for censored times and for several outputs per label, such as quantiles.
        In those cases, the score is the last `eval_metric`, negated if lower is better.

        Parameters
        ----------
        X : table of shape (row_count, feature_count)
            The features.
        y : array-like of shape (row_count,) or (row_count, target_count)
            The labels.
        sample_weight : array-like of shape (row_count,), optional
            The weight of each row.

        Returns
        -------
        float
            The score. Higher is better.
        """
        core_params = self.get_booster().internal_state.get_or_init_metadata().params.core_params
        objective = core_params.objective_info
        is_distributional = core_params.output_count > 1 and not objective.supports_multiple_targets
        if is_distributional or objective.task in ("cox_survival", "interval_survival"):
            return self._score_by_metric(wrap_without_copy(X, y, sample_weight))
        return float(super().score(X, y, sample_weight))

    def _configure_task(
        self, params: UserParams, dataset: Dataset, init_booster: Booster
    ) -> TaskConfig:
        params = resolve_objective(params, self.objective, "regressor")
        task = params.core_params.objective_info.task
        if task == "multiclass":
            raise ValueError(
                f"objective {params['objective']!r} predicts classes. Use GBRSClassifier."
            )
        # Fixed classes make a binary objective read the labels as probabilities.
        return TaskConfig(params, classes=np.arange(2) if task == "binary" else None)
