"""Training and prediction on a Dask cluster, with `xgboost.dask`'s names and arguments."""

from typing import TYPE_CHECKING, Any

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        'gbrs.dask requires Dask. Install the extra: pip install ".[dask]"'
    ) from error

from gbrs.dask.data import DaskDMatrix, DaskQuantileDMatrix
from gbrs.dask.prediction import inplace_predict, predict
from gbrs.dask.training import train
from gbrs.dask.transport import WorkerLostError

__all__ = [
    "DaskDMatrix",
    "DaskQuantileDMatrix",
    "WorkerLostError",
    "inplace_predict",
    "predict",
    "train",
]

if TYPE_CHECKING:
    from gbrs.dask.estimators import DaskGBRSClassifier as DaskGBRSClassifier
    from gbrs.dask.estimators import DaskGBRSRanker as DaskGBRSRanker
    from gbrs.dask.estimators import DaskGBRSRegressor as DaskGBRSRegressor

    DaskXGBClassifier = DaskGBRSClassifier
    DaskXGBRanker = DaskGBRSRanker
    DaskXGBRegressor = DaskGBRSRegressor
else:

    def __getattr__(name: str) -> Any:
        """Import the estimators on first use, because they import scikit-learn."""
        if name.startswith(("DaskGBRS", "DaskXGB")):
            from gbrs.dask import estimators

            if estimator_class := getattr(estimators, name.replace("XGB", "GBRS"), None):
                return estimator_class
        raise AttributeError(f"module 'gbrs.dask' has no attribute {name!r}")
