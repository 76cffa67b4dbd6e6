"""Selects an estimator's built-in objective."""

from gbrs import _core
from gbrs.params import Interface, UserParams, get_default_objective

# For each link that a custom objective can declare, the built-in objective with that link.
_OBJECTIVE_BY_LINK = {
    "identity": _core.ObjectiveInfo.get_default("regression").name,
    "logit": _core.ObjectiveInfo.get_default("binary").name,
    "softmax": _core.ObjectiveInfo.get_default("multiclass").name,
}


def resolve_objective(params: UserParams, objective: object, interface: Interface) -> UserParams:
    """Return `params` with a built-in objective.

    If the estimator's `objective` is a function with a `link` attribute, that link selects it.
    Otherwise it is the objective of `params`, or else the default of `interface`.
    """
    link = getattr(objective, "link", None) if callable(objective) else None
    if link is None:
        return params.with_updates(
            objective=params["objective"] or get_default_objective(interface)
        )
    if link not in _OBJECTIVE_BY_LINK:
        raise ValueError(
            f"the objective's link is {link!r}, but must be one of {tuple(_OBJECTIVE_BY_LINK)}"
        )
    return params.with_updates(objective=_OBJECTIVE_BY_LINK[link])
