"""scikit-learn estimators on a cluster. Each worker fits the local estimator on its shard."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import dask

from gbrs.booster import Booster
from gbrs.dask.client import Client, resolve_client
from gbrs.dask.data import DaskDMatrix
from gbrs.dask.partitions import DaskCollection
from gbrs.dask.prediction import map_partitions
from gbrs.dask.training import load_init_model, train_on_shards
from gbrs.data.arrays import Array, ArrayLike, TableLike
from gbrs.data.dmatrix import DMatrix, wrap_without_copy
from gbrs.sklearn import GBRSClassifier, GBRSModel, GBRSRanker, GBRSRegressor
from gbrs.sklearn.docstrings import document_estimator
from gbrs.training.inputs import zip_eval_sets


class DaskEstimatorMixin(GBRSModel):
    """Overrides an estimator's methods to accept Dask collections.

    Attributes
    ----------
    client : distributed.Client or None
        The client that `fit` uses. `None` selects the default client. It is not pickled.
    """

    _local_class: ClassVar[Any]
    client: Client | None = None

    def fit(
        self,
        X: DaskCollection,
        y: DaskCollection,
        *,
        qid: DaskCollection | None = None,
        sample_weight: DaskCollection | None = None,
        base_margin: DaskCollection | None = None,
        groups: Any = None,
        eval_set: Any = None,
        eval_qid: Sequence[DaskCollection] | None = None,
        sample_weight_eval_set: Sequence[DaskCollection] | None = None,
        base_margin_eval_set: Sequence[DaskCollection] | None = None,
        early_stopping_rounds: int | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        feature_weights: ArrayLike | None = None,
    ) -> Self:
        """Train on the cluster. All per-row arguments must be partitioned like `X`.

        Parameters
        ----------
        X : Dask array or dataframe of shape (n_rows, n_features)
            The features. For a ranker, a column "qid" can replace the `qid` argument.
        y : Dask collection of shape (n_rows,) or (n_rows, n_targets)
            The labels.
        qid : Dask collection of shape (n_rows,), optional
            For ranking, each row's query id. The rows of a query must be in one partition.
        sample_weight : Dask collection of shape (n_rows,), optional
            The sample weights.
        base_margin : Dask collection of shape (n_rows,) or (n_rows, n_outputs), optional
            Each row's initial margin, which replaces the base score.
        groups : None
            Not supported. Hold out rows with `eval_set`.
        eval_set : list of (X, y), optional
            Pairs of Dask collections, which are scored after each round.
        eval_qid, sample_weight_eval_set, base_margin_eval_set : list of Dask collections, optional
            One entry for each entry of `eval_set`.
        early_stopping_rounds : int, optional
            Overrides the parameter of that name for this fit.
        verbose : bool or int, default=True
            Print the scores every `verbose` rounds.
        xgb_model : Booster, estimator, path or bytes, optional
            The model to continue training.
        feature_weights : array-like of shape (n_features,) or dict, optional
            Overrides the parameter of that name for this fit.

        Returns
        -------
        self
        """
        if groups is not None:
            raise TypeError("groups requires all rows in one process. Hold out rows with eval_set.")
        if "client" in self.get_params():
            raise TypeError(
                "client is not a parameter. Set it after construction: model.client = client"
            )
        client = resolve_client(self.client)
        eval_args = zip_eval_sets(
            eval_set,
            sample_weights=sample_weight_eval_set,
            base_margins=base_margin_eval_set,
            qids=eval_qid,
        )
        # An evaluation set with the same collections as another set shares its matrix.
        matrix_by_ids: dict[tuple[int, ...], DaskDMatrix] = {}

        def get_or_create_matrix(*collections: DaskCollection | None) -> DaskDMatrix:
            ids = tuple(map(id, collections))
            if ids not in matrix_by_ids:
                matrix_by_ids[ids] = self._create_matrix(client, *collections)
            return matrix_by_ids[ids]

        dtrain = get_or_create_matrix(X, y, qid, sample_weight, base_margin)
        eval_matrices = [
            get_or_create_matrix(*args.data, args.qid, args.weight, args.base_margin)
            for args in eval_args
        ]
        local_estimator = self._local_class(**self.get_params())
        init_model = load_init_model(xgb_model)
        (feature_weights,) = dask.compute(feature_weights)

        def train_shard(shard: DMatrix, eval_shards: list[DMatrix]) -> Booster:
            local_estimator.fit(
                shard,
                None,
                eval_set=eval_shards,
                early_stopping_rounds=early_stopping_rounds,
                verbose=verbose,
                xgb_model=init_model,
                feature_weights=feature_weights,
            )
            booster: Booster = local_estimator.get_booster()
            return booster

        self._booster = train_on_shards(client, dtrain, eval_matrices, train_shard)
        return self

    def to_local(self) -> Any:
        """Return the corresponding single-process estimator, with the same parameters and model."""
        return self._copy_as(self._local_class)

    def predict(
        self,
        X: DaskCollection | TableLike,
        *,
        base_margin: DaskCollection | ArrayLike | None = None,
        **options: Any,
    ) -> Any:
        """Apply the local estimator's `predict` to each partition.

        Parameters
        ----------
        X : Dask collection or in-memory table of shape (n_rows, n_features)
            The features.
        base_margin : Dask collection or array-like, optional
            Each row's initial margin, of shape (n_rows,) or (n_rows, n_outputs).
        **options
            The other arguments of the local estimator's `predict`.

        Returns
        -------
        Dask collection or ndarray
            A lazy collection if `X` is a Dask collection, and otherwise an array.
        """
        return _map_method(self.to_local().predict, X, base_margin, **options)

    def apply(
        self, X: DaskCollection | TableLike, iteration_range: tuple[int, int] | None = None
    ) -> Any:
        """Return the id of the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : Dask collection or in-memory table of shape (n_rows, n_features)
            The features.
        iteration_range : tuple of (int, int), optional
            The half-open range of rounds to use. The default ends after `best_iteration`.

        Returns
        -------
        Dask collection or ndarray of shape (n_rows, n_trees)
            A lazy collection if `X` is a Dask collection, and otherwise an array.
        """
        return _map_method(self.to_local().apply, X, None, iteration_range=iteration_range)

    def score(
        self, X: DaskCollection | TableLike, y: DaskCollection | ArrayLike, **options: Any
    ) -> float:
        """Return the local estimator's score. All arguments are collected in this process.

        Parameters
        ----------
        X : Dask collection or in-memory table of shape (n_rows, n_features)
            The features.
        y : Dask collection or array-like of shape (n_rows,) or (n_rows, n_targets)
            The labels.
        **options
            The other arguments of the local estimator's `score`.
        """
        X, y, options = dask.compute(X, y, options)
        return float(self.to_local().score(X, y, **options))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "client"}

    def _create_matrix(
        self,
        client: Client,
        X: DaskCollection,
        y: DaskCollection,
        qid: DaskCollection | None,
        weight: DaskCollection | None,
        base_margin: DaskCollection | None,
    ) -> DaskDMatrix:
        if self._local_class is GBRSRanker and "qid" in getattr(X, "columns", ()):
            if qid is not None:
                raise ValueError('X has a column "qid", so omit the argument qid')
            qid = X["qid"]
            X = X.drop(columns="qid")
        return DaskDMatrix(client, X, y, qid=qid, weight=weight, base_margin=base_margin)


@document_estimator
class DaskGBRSRegressor(DaskEstimatorMixin, GBRSRegressor):  # type: ignore[misc]
    """`GBRSRegressor` on a Dask cluster.

    Parameters
    ----------
    {estimator_params}

    Attributes
    ----------
    client : distributed.Client or None
        The client that `fit` uses. `None`, the default, selects the default client.
    {estimator_attributes}
    """

    _local_class = GBRSRegressor


@document_estimator
class DaskGBRSClassifier(DaskEstimatorMixin, GBRSClassifier):
    """`GBRSClassifier` on a Dask cluster.

    Parameters
    ----------
    {estimator_params}

    Attributes
    ----------
    client : distributed.Client or None
        The client that `fit` uses. `None`, the default, selects the default client.
    {estimator_attributes}
    """

    _local_class = GBRSClassifier

    def predict_proba(  # type: ignore[override]
        self,
        X: DaskCollection | TableLike,
        *,
        base_margin: DaskCollection | ArrayLike | None = None,
        **options: Any,
    ) -> Any:
        """Return the probability of each of `classes_`.

        Parameters
        ----------
        X, base_margin
            See `predict`.
        **options
            The other arguments of `GBRSClassifier.predict_proba`.

        Returns
        -------
        Dask collection or ndarray of shape (n_rows, n_classes)
            A lazy collection if `X` is a Dask collection, and otherwise an array.
        """
        return _map_method(self.to_local().predict_proba, X, base_margin, **options)


@document_estimator
class DaskGBRSRanker(DaskEstimatorMixin, GBRSRanker):  # type: ignore[misc]
    """`GBRSRanker` on a Dask cluster.

    The rows of each query must be in one partition.

    Parameters
    ----------
    {estimator_params}

    Attributes
    ----------
    client : distributed.Client or None
        The client that `fit` uses. `None`, the default, selects the default client.
    {estimator_attributes}
    """

    _local_class = GBRSRanker


def _map_method(
    method: Callable[..., Array],
    X: DaskCollection | TableLike,
    base_margin: DaskCollection | ArrayLike | None,
    /,
    **options: Any,
) -> Any:
    """Call a local estimator's `method` on each partition of `X`, or on `X` if it is in memory."""
    if not dask.is_dask_collection(X):
        return method(wrap_without_copy(X, base_margin=base_margin), **options)
    return map_partitions(lambda partition: method(partition, **options), X, base_margin)
