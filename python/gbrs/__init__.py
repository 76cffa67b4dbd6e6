"""Gradient-boosted trees: XGBoost's trees from a fast Rust core."""

from typing import TYPE_CHECKING, Any

from gbrs import callback
from gbrs._core import __version__
from gbrs._train import train
from gbrs.booster import Booster, NotFittedError
from gbrs.config import config_context, get_config, set_config
from gbrs.cross_validation import CrossValidation, cv
from gbrs.data.dmatrix import DMatrix, QuantileDMatrix
from gbrs.data.tables.batch_source import DataIter
from gbrs.plotting import plot_importance, plot_learning_curve, plot_stages, plot_tree

__all__ = [
    "Booster",
    "CrossValidation",
    "DMatrix",
    "DataIter",
    "NotFittedError",
    "QuantileDMatrix",
    "__version__",
    "callback",
    "config_context",
    "cv",
    "get_config",
    "plot_importance",
    "plot_learning_curve",
    "plot_stages",
    "plot_tree",
    "set_config",
    "train",
]

if TYPE_CHECKING:
    from gbrs.sklearn import GBRSClassifier as GBRSClassifier
    from gbrs.sklearn import GBRSModel as GBRSModel
    from gbrs.sklearn import GBRSRanker as GBRSRanker
    from gbrs.sklearn import GBRSRegressor as GBRSRegressor
    from gbrs.sklearn import GBRSRFClassifier as GBRSRFClassifier
    from gbrs.sklearn import GBRSRFRegressor as GBRSRFRegressor
    from gbrs.sklearn import XGBClassifier as XGBClassifier
    from gbrs.sklearn import XGBModel as XGBModel
    from gbrs.sklearn import XGBRanker as XGBRanker
    from gbrs.sklearn import XGBRegressor as XGBRegressor
    from gbrs.sklearn import XGBRFClassifier as XGBRFClassifier
    from gbrs.sklearn import XGBRFRegressor as XGBRFRegressor
else:

    def __getattr__(name: str) -> Any:
        """Load the estimators on first use, because they import scikit-learn."""
        if name.startswith(("GBRS", "XGB")):
            from gbrs import sklearn

            if name in sklearn.__all__:
                return getattr(sklearn, name)
        raise AttributeError(f"module 'gbrs' has no attribute {name!r}")
