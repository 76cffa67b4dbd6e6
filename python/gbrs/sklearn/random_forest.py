"""Random forests: a single round of many trees, each grown on a different sample."""

from functools import partialmethod
from typing import TYPE_CHECKING, Any

from gbrs import _core
from gbrs.params import UserParams, get_default_objective
from gbrs.sklearn.base import GBRSModel
from gbrs.sklearn.classifier import GBRSClassifier
from gbrs.sklearn.docstrings import document_estimator
from gbrs.sklearn.regressor import GBRSRegressor

_FOREST_DEFAULTS = {
    "learning_rate": 1.0,
    "subsample": 0.8,
    "colsample_bynode": 0.8,
    "reg_lambda": 1e-5,
}
_UNSUPPORTED_PARAMS = ("early_stopping_rounds", "num_parallel_tree", "preset")


class RandomForestMixin(GBRSModel):
    """Makes `n_estimators` the number of parallel trees in a single round."""

    def _get_effective_params(self) -> dict[str, Any]:
        """Unset each forest default whose alias was passed, so that the two do not conflict."""
        params = self.get_params()
        aliased_names = {
            _core.get_canonical_name(name) for name in params if name not in _FOREST_DEFAULTS
        }
        for name, default in _FOREST_DEFAULTS.items():
            if name in aliased_names and params[name] == default:
                params[name] = None
        return params

    def _build_user_params(self) -> UserParams:
        params = super()._build_user_params()
        for name in _UNSUPPORTED_PARAMS:
            if params[name] is not None:
                raise ValueError(
                    f"{type(self).__name__} grows one round of n_estimators trees, so it does not "
                    f"support {name}. To boost forests, set num_parallel_tree on a boosting "
                    "estimator."
                )
        return params.with_updates(
            n_estimators=1, num_parallel_tree=params.core_params.n_estimators
        )

    def _convert_to_estimator_params(self, params: UserParams) -> dict[str, Any]:
        values = dict(params.values)
        values["n_estimators"] = values.pop("num_parallel_tree", 1)
        return values


def _document_forest[Forest: type](cls: Forest) -> Forest:
    """Apply `document_estimator`, after adding the entries in which both forests differ."""
    entries = [
        "n_estimators : int, default=100\n    The number of trees for each output.",
        *(f"{name} : None\n    Not supported by a random forest." for name in _UNSUPPORTED_PARAMS),
        "{estimator_params}",
    ]
    if cls.__doc__ is not None:
        cls.__doc__ = cls.__doc__.replace("{estimator_params}", "\n".join(entries))
    return document_estimator(cls)


@_document_forest
class GBRSRFRegressor(RandomForestMixin, GBRSRegressor):
    """A random forest for regression, with the defaults of XGBoost's `XGBRFRegressor`.

    Parameters
    ----------
    objective : str or callable, default="reg:squarederror"
        The loss, as for `GBRSRegressor`.
    {estimator_params}

    Attributes
    ----------
    {estimator_attributes}
    """

    __module__ = "gbrs.sklearn"

    if not TYPE_CHECKING:
        __init__ = partialmethod(
            GBRSModel.__init__, objective=get_default_objective("regressor"), **_FOREST_DEFAULTS
        )


@_document_forest
class GBRSRFClassifier(RandomForestMixin, GBRSClassifier):
    """A random forest for classification, with the defaults of XGBoost's `XGBRFClassifier`.

    Parameters
    ----------
    objective : str or callable, default="binary:logistic"
        The loss, as for `GBRSClassifier`.
    {estimator_params}

    Attributes
    ----------
    classes_ : ndarray of shape (class_count,)
        The class labels.
    n_classes_ : int
        The number of classes.
    {estimator_attributes}
    """

    __module__ = "gbrs.sklearn"

    if not TYPE_CHECKING:
        __init__ = partialmethod(
            GBRSModel.__init__, objective=get_default_objective("classifier"), **_FOREST_DEFAULTS
        )
