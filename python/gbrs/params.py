"""The parameters that the user set. `_core` defines their names, ranges and defaults."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any, Literal

from gbrs import _core

# XGBoost accepts a dict, or (name, value) pairs in which `eval_metric` may be repeated.
type ParamsLike = Mapping[str, Any] | Iterable[tuple[str, Any]] | None
# The entry points whose default objectives differ. "train" also covers `cv` and `Booster.update`.
type Interface = Literal["train", "fit", "regressor", "classifier", "ranker"]

# These control the length of one fit, and do not carry over to the next.
PER_FIT_PARAMS = tuple(_core.get_param_names("fit"))
# These affect prediction as well as training.
PREDICTION_PARAMS = tuple(_core.get_param_names("predict"))
# This describes the machine and not the model, so loading another model retains it.
MACHINE_PARAM = "n_jobs"
IMPORTANCE_TYPES = ("weight", "gain", "cover", "total_gain", "total_cover")


def get_default_objective(interface: Interface, class_count: int | None = None) -> str:
    """Return the objective that `interface` uses if the user sets none.

    The defaults are XGBoost's, except for `Booster.fit`, which XGBoost does not have.

    Parameters
    ----------
    interface : {"train", "fit", "regressor", "classifier", "ranker"}
        The entry point that starts the training.
    class_count : int, optional
        The number of classes, if known. It selects a multiclass objective for "train" and
        "classifier".
    """
    get_default = _core.ObjectiveInfo.get_default
    class_count = class_count or 1
    match interface:
        case "train" if class_count > 1:
            return get_default("multiclass", predicts_classes=True).name
        case "train" | "regressor":
            return get_default("regression").name
        case "classifier" if class_count > 2:
            return get_default("multiclass").name
        case "classifier" | "fit":
            return get_default("binary").name
        case "ranker":
            return get_default("ranking").name


class UserParams:
    """An immutable set of explicitly set parameters.

    The constructor does not validate `values`. Build a set from user input with
    `UserParams().with_updates(params)`.

    Attributes
    ----------
    values : dict
        The values by canonical name. None of them is `None`.
    """

    def __init__(self, values: dict[str, Any] | None = None) -> None:
        self.values = values or {}

    def __getitem__(self, name: str) -> Any:
        """Return the value of the canonical parameter `name`, or `None` if it is unset."""
        return self.values.get(name)

    def __reduce__(self) -> tuple[Any, ...]:
        # The cached `core_params` cannot be pickled.
        return UserParams, (self.values,)

    @cached_property
    def core_params(self) -> _core.Params:
        """The values as parsed by the core, with its defaults for the unset parameters."""
        return _core.Params(self.values.items())

    @property
    def metrics(self) -> list[Any]:
        """The metrics to report: names of built-in ones, and functions of (labels, predictions)."""
        metrics = _as_list(self["eval_metric"])
        has_builtin_metric = any(isinstance(metric, str) for metric in metrics)
        if not (self["disable_default_eval_metric"] or has_builtin_metric):
            metrics.insert(0, self.core_params.default_metric)
        return list(dict.fromkeys(metrics))

    def to_core(self, has_custom_objective: bool) -> _core.Params:
        """Return the core's parameters for a fit with or without a custom objective."""
        if has_custom_objective:
            return _core.Params(self.values.items(), has_custom_objective=True)
        return self.core_params

    def with_updates(self, params: ParamsLike = None, /, **keywords: Any) -> UserParams:
        """Return a copy with some values replaced. A value of `None` restores the default.

        Raises
        ------
        ValueError
            If a name is unknown, a value is invalid, or the merged parameters conflict.
        TypeError
            If `params` or `eval_metric` has an invalid type.
        """
        updates = _normalize_updates(_as_pairs(params) + list(keywords.items()))
        # Merging would hide an unknown name with the value `None`, and aliases that disagree.
        _core.Params(updates)
        values = dict(self.values)
        # The `None` values go first, so that `eta=0.1` wins over `learning_rate=None`.
        values |= {_core.get_canonical_name(name): None for name, value in updates if value is None}
        for name, value in updates:
            if value is not None:
                values[_core.get_canonical_name(name)] = value
        merged = UserParams({name: value for name, value in values.items() if value is not None})
        _validate_merged_params(merged)
        return merged

    def with_overrides(self, overrides: Mapping[str, Any]) -> UserParams:
        """Return a copy with some values replaced. A value of `None` keeps the current value."""
        return self.with_updates(
            {name: value for name, value in overrides.items() if value is not None}
        )

    def with_default_objective(self, interface: Interface = "train") -> UserParams:
        """Return the parameters with the default objective of `interface`, if none is set."""
        if self["objective"] is not None:
            return self
        objective = get_default_objective(interface, self.core_params.num_class)
        return self.with_updates(objective=objective)


def validate_importance_type(importance_type: object) -> None:
    """Raise `ValueError` unless `importance_type` is one of `IMPORTANCE_TYPES`."""
    if importance_type not in IMPORTANCE_TYPES:
        raise ValueError(
            f"importance_type is {importance_type!r}, but must be one of {IMPORTANCE_TYPES}"
        )


def _validate_merged_params(params: UserParams) -> None:
    # Parsing checks the constraints between parameters. Training reuses the cached result.
    _ = params.core_params
    # The core accepts any value for the remaining parameters.
    for metric in _as_list(params["eval_metric"]):
        if not isinstance(metric, str) and not callable(metric):
            raise TypeError(f"eval_metric must contain names or functions, got {metric!r}")
    if params["importance_type"] is not None:
        validate_importance_type(params["importance_type"])
    if params["class_weight"] is not None:
        _validate_class_weight(params["class_weight"])
        if params["scale_pos_weight"] not in (None, 1):
            raise ValueError(
                "class_weight and scale_pos_weight both weight the classes. Set only one of them."
            )


def _validate_class_weight(class_weight: object) -> None:
    is_balanced = isinstance(class_weight, str) and class_weight == "balanced"
    is_valid_mapping = isinstance(class_weight, Mapping) and all(
        isinstance(weight, Real) and 0 <= float(weight) < math.inf
        for weight in class_weight.values()
    )
    if not (is_balanced or is_valid_mapping):
        raise ValueError(
            f'class_weight is {class_weight!r}, but must be "balanced" or a dict of finite '
            "weights >= 0 by label"
        )


def _as_pairs(params: ParamsLike) -> list[tuple[str, Any]]:
    if params is None:
        return []
    if isinstance(params, Mapping):
        return list(params.items())
    pairs = list(params) if isinstance(params, Iterable) else [params]
    if not all(isinstance(pair, (tuple, list)) and len(pair) == 2 for pair in pairs):
        raise TypeError(
            f"params must be a dict or (name, value) pairs, got {type(params).__name__}"
        )
    return pairs


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, (list, tuple, set)) else [value]


def _normalize_updates(pairs: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Normalize each value, and combine repeated `eval_metric` entries into one list."""
    updates = [(str(name), _normalize_value(str(name), value)) for name, value in pairs]
    metric_entries = [
        value for name, value in updates if name == "eval_metric" and value is not None
    ]
    if len(metric_entries) <= 1:
        return updates
    metrics = [metric for entry in metric_entries for metric in _as_list(entry)]
    other_updates = [(name, value) for name, value in updates if name != "eval_metric"]
    return [*other_updates, ("eval_metric", metrics)]


def _normalize_value(name: str, value: Any) -> Any:
    """Convert a NumPy generator or a pandas Series to a built-in type."""
    type_name = type(value).__name__
    if (
        type_name in ("Generator", "RandomState")
        and _core.get_canonical_name(name) == "random_state"
    ):
        # The seed is drawn once, here, so that repeated fits give the same model.
        draw_integer = value.integers if type_name == "Generator" else value.randint
        return int(draw_integer(2**31 - 1))
    if type_name == "Series" and name in ("monotone_constraints", "feature_weights"):
        # An index of strings names the features, in any order.
        is_named = hasattr(value, "index") and all(isinstance(key, str) for key in value.index)
        return value.to_dict() if is_named else value.to_list()
    return value
