"""scikit-learn estimators with the constructor and `fit` of XGBoost's estimators."""

from gbrs.sklearn.base import GBRSModel
from gbrs.sklearn.classifier import GBRSClassifier
from gbrs.sklearn.random_forest import GBRSRFClassifier, GBRSRFRegressor
from gbrs.sklearn.ranker import GBRSRanker
from gbrs.sklearn.regressor import GBRSRegressor

XGBClassifier = GBRSClassifier
XGBModel = GBRSModel
XGBRFClassifier = GBRSRFClassifier
XGBRFRegressor = GBRSRFRegressor
XGBRanker = GBRSRanker
XGBRegressor = GBRSRegressor

__all__ = [
    "GBRSClassifier",
    "GBRSModel",
    "GBRSRFClassifier",
    "GBRSRFRegressor",
    "GBRSRanker",
    "GBRSRegressor",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
]
