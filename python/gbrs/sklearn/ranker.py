"""The scikit-learn ranker."""

from collections.abc import Sequence
from functools import partialmethod
from typing import TYPE_CHECKING, Any, Self

from gbrs.booster import Booster
from gbrs.data.arrays import ArrayLike, TableLike
from gbrs.data.dataset import Dataset
from gbrs.data.dmatrix import DMatrix, as_dmatrix, with_groups, wrap_without_copy
from gbrs.params import UserParams, get_default_objective
from gbrs.sklearn.base import GBRSModel, TaskConfig
from gbrs.sklearn.docstrings import document_estimator
from gbrs.training.inputs import as_eval_set_list, build_eval_sets


@document_estimator
class GBRSRanker(GBRSModel):
    """Gradient-boosted trees for learning to rank.

    Within a query, a row with a higher prediction ranks higher.

    Parameters
    ----------
    objective : {"rank:ndcg", "rank:map", "rank:pairwise"}, default="rank:ndcg"
        The ranking loss. A custom objective requires `gbrs.train`.
    {estimator_params}

    Attributes
    ----------
    {estimator_attributes}
    """

    __module__ = "gbrs.sklearn"

    if not TYPE_CHECKING:
        __init__ = partialmethod(GBRSModel.__init__, objective=get_default_objective("ranker"))

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        *,
        qid: ArrayLike | None = None,
        group: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        base_margin: ArrayLike | None = None,
        eval_set: Any = None,
        eval_qid: Sequence[ArrayLike] | None = None,
        eval_group: Sequence[ArrayLike] | None = None,
        sample_weight_eval_set: Sequence[ArrayLike] | None = None,
        base_margin_eval_set: Sequence[ArrayLike] | None = None,
        early_stopping_rounds: int | None = None,
        verbose: bool | int | None = False,
        xgb_model: Any = None,
        feature_weights: ArrayLike | None = None,
    ) -> Self:
        """Train a new model, or continue training `xgb_model`.

        Parameters
        ----------
        X : table of shape (row_count, feature_count)
            The features. A column named "qid" replaces the `qid` argument, and is not a feature.
        y : array-like of shape (row_count,)
            The relevance of each row.
        qid : array-like of shape (row_count,), optional
            The query of each row.
        group : array-like of shape (query_count,), optional
            The sizes of consecutive queries. An alternative to `qid`.
        groups : array-like of shape (row_count,), optional
            The group of each row, which must be constant within a query. The preset and
            `validation_fraction` hold out entire groups.
        sample_weight : array-like of shape (query_count,) or (row_count,), optional
            The weight of each query, or that weight repeated for each of its rows.
        base_margin : array-like of shape (row_count,), optional
            The initial margin of each row, which replaces the base score.
        eval_set : sequence of (X, y), optional
            The sets to score after each round. See `evals_result`.
        eval_qid, eval_group : sequence of array-like, optional
            The `qid` or the `group` of each evaluation set. By default, its column "qid".
        sample_weight_eval_set, base_margin_eval_set : sequence of array-like, optional
            The `sample_weight` and the `base_margin` of each evaluation set.
        early_stopping_rounds : int, optional
            Overrides the parameter of this name for this fit.
        verbose : bool or int, default=False
            Print the scores of `eval_set` after every `verbose` rounds.
        xgb_model : Booster, estimator, path or bytes, optional
            The model to continue training. It is not modified.
        feature_weights : array-like of shape (feature_count,) or dict, optional
            Overrides the parameter of this name for this fit.

        Returns
        -------
        self
            This estimator.
        """
        data = with_groups(_make_ranking_data(X, y, qid, group), groups)
        # Weights can be per query, so they are set after the queries.
        data = wrap_without_copy(data, weight=sample_weight, base_margin=base_margin)
        eval_sets = as_eval_set_list(eval_set)
        if eval_qid is None and eval_group is None:
            eval_sets = [_make_ranking_eval_data(entry) for entry in eval_sets]
        evals = build_eval_sets(
            eval_sets,
            sample_weights=sample_weight_eval_set,
            base_margins=base_margin_eval_set,
            qids=eval_qid,
            groups=eval_group,
        )
        overrides = {
            "early_stopping_rounds": early_stopping_rounds,
            "feature_weights": feature_weights,
        }
        return self._fit_dmatrix(data, evals, overrides, verbose, xgb_model)

    def score(
        self,
        X: TableLike,
        y: ArrayLike,
        *,
        qid: ArrayLike | None = None,
        group: ArrayLike | None = None,
    ) -> float:
        """Return the last `eval_metric`, by default NDCG or MAP, negated if lower is better.

        Parameters
        ----------
        X, y, qid, group
            See `fit`. A hyperparameter search does not pass `qid`, so it requires an `X` with a
            column "qid".

        Returns
        -------
        float
            The score. Higher is better.
        """
        return self._score_by_metric(_make_ranking_data(X, y, qid, group))

    @property
    def _estimator_type_name(self) -> str:
        return "ranker"

    def _configure_task(
        self, params: UserParams, dataset: Dataset, init_booster: Booster
    ) -> TaskConfig:
        if callable(self.objective):
            raise ValueError(
                "a ranker's objective must be a name, because a function of labels and margins "
                "has no access to the queries. Use gbrs.train with obj."
            )
        params = params.with_default_objective("ranker")
        if params.core_params.objective_info.task != "ranking":
            raise ValueError(
                f"objective {params['objective']!r} is not a ranking objective. Use "
                '"rank:ndcg", "rank:map" or "rank:pairwise".'
            )
        return TaskConfig(params)


def _make_ranking_data(
    X: TableLike, y: ArrayLike, qid: ArrayLike | None = None, group: ArrayLike | None = None
) -> DMatrix:
    """Wrap `X` and `y`, with the queries from `qid`, `group`, or the column "qid" of `X`."""
    data = wrap_without_copy(X, y, qid=qid, group=group)
    names = data.internal_dataset.feature_names or []
    if isinstance(X, DMatrix) or "qid" not in names:
        return data
    if qid is not None or group is not None:
        raise ValueError('X has a column "qid", so omit the arguments qid and group')
    data.set_info(qid=[row["qid"] for row in X] if isinstance(X, list) else X["qid"])
    data.internal_dataset.select_features(tuple(name for name in names if name != "qid"))
    return data


def _make_ranking_eval_data(entry: Any) -> DMatrix:
    """Convert a `DMatrix`, (X, y) or (X, y, weights), with the queries from the column "qid"."""
    if not (isinstance(entry, (tuple, list)) and len(entry) in (2, 3)):
        return as_dmatrix(entry)
    X, y = entry[:2]
    weight = entry[2] if len(entry) == 3 else None
    return wrap_without_copy(_make_ranking_data(X, y), weight=weight)
