"""Generates the parameter and attribute sections of the estimators' docstrings."""

import inspect
import re

from gbrs import _core
from gbrs._docstrings import document_params

# The parameters that the core's table lacks. `{training_params}` stands for the table's entries.
_PARAM_ENTRIES = """\
{training_params}
verbosity : int, optional
    A value of 0 hides the progress bar. By default, the value of `gbrs.set_config`.
**kwargs
    Aliases, the remaining parameters of `Booster` such as `num_class`, and XGBoost's other
    parameters. For every parameter, `None` selects the default."""

_ATTRIBUTE_ENTRIES = """\
n_features_in_ : int
    The number of features.
feature_names_in_ : ndarray of shape (feature_count,)
    The feature names. Defined only if `X` had column names.
feature_importances_ : ndarray of shape (feature_count,)
    The normalized importances, measured by `importance_type`.
intercept_ : ndarray of shape (output_count,)
    The base score.
best_iteration : int
    The zero-based round that early stopping selected.
best_score : float
    The value of the monitored metric at `best_iteration`.
evals_result_ : dict
    The score of each round, by evaluation set and metric.
chosen_params_ : dict
    The parameters that `preset="auto"` selected.
encoded_features_ : list of str
    The features that `preset="auto"` target-encoded."""


def document_estimator[Estimator: type](cls: Estimator) -> Estimator:
    """Replace the lines `{estimator_params}` and `{estimator_attributes}` in a class docstring.

    The first becomes an entry for each constructor parameter that the docstring does not describe
    itself. The descriptions are those of `Booster`, and the defaults are the constructor's.
    """
    # `python -OO` removes docstrings.
    if cls.__doc__ is None:
        return cls
    described_names = re.findall(r"^(\w+) : ", cls.__doc__, re.MULTILINE)
    cls.__doc__ = cls.__doc__.replace("{estimator_params}", _PARAM_ENTRIES)
    cls.__doc__ = cls.__doc__.replace("{estimator_attributes}", _ATTRIBUTE_ENTRIES)
    parameters = inspect.signature(cls).parameters
    names = [name for name in parameters if name in _core.PARAMS]
    defaults = {
        name: repr(parameters[name].default).replace("'", '"')
        for name in names
        if parameters[name].default is not None
    }
    return document_params(names=names, defaults=defaults, exclude=described_names)(cls)
