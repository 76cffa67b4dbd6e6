"""Resolves the parameters that refer to features: the two constraints and `feature_weights`."""

import ast
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from numbers import Integral, Real
from typing import Any, NamedTuple

from gbrs import _core
from gbrs._messages import format_items, warn
from gbrs.data.encoding.schema import Schema
from gbrs.params import UserParams

type _ParsedValue = list[Any] | Mapping[Any, Any]


class _FeatureConstraints(NamedTuple):
    """Each parameter's value by feature index, or an empty list if it is unset.

    The field names are the parameter names.
    """

    monotone_constraints: list[int]
    interaction_constraints: list[list[int]]
    feature_weights: list[float]

    def map_to_columns(self, source_features: list[int]) -> _FeatureConstraints:
        """Return the constraints of columns that each derive from `source_features[column]`."""

        def select[Value](values: list[Value]) -> list[Value]:
            return [values[feature] for feature in source_features] if values else []

        interaction_sets = [
            [column for column, feature in enumerate(source_features) if feature in features]
            for features in self.interaction_constraints
        ]
        return _FeatureConstraints(
            monotone_constraints=select(self.monotone_constraints),
            interaction_constraints=interaction_sets,
            feature_weights=select(self.feature_weights),
        )


def build_core_params(
    params: UserParams,
    schema: Schema,
    has_custom_objective: bool = False,
    source_features: list[int] | None = None,
) -> _core.Params:
    """Return the core's parameters, with the constraints resolved against `schema`.

    Parameters
    ----------
    params : UserParams
        The parameters of the fit.
    schema : Schema
        The features that the constraints refer to.
    has_custom_objective : bool, default=False
        Whether the caller supplies the gradients.
    source_features : list of int, optional
        If the trainer's columns are derived from the features, the feature of each column. A
        column inherits the constraints of its feature.
    """
    core_params = params.to_core(has_custom_objective)
    if all(params[name] is None for name in _FeatureConstraints._fields):
        return core_params
    constraints = _resolve_constraints(params, schema)
    if source_features is not None:
        constraints = constraints.map_to_columns(source_features)
    return core_params.with_constraints(
        monotone=constraints.monotone_constraints,
        interaction_sets=constraints.interaction_constraints,
        feature_weights=constraints.feature_weights,
    )


def check_changed_constraints(
    params: UserParams, previous_params: UserParams, schema: Schema, is_reordered: bool
) -> None:
    """Check the constraints for continuing a model that was trained with `previous_params`.

    `is_reordered` says whether the new data's columns are in a different order than `schema`'s,
    which makes a feature index ambiguous.
    """
    constraints = _resolve_constraints(params, schema)
    previous_constraints = _resolve_constraints(previous_params, schema)
    if is_reordered:
        for name, value, previous_value in zip(
            constraints._fields, constraints, previous_constraints, strict=True
        ):
            if value != previous_value and _uses_indices(_parse_value(params, name)):
                raise ValueError(
                    f"{name} refers to features by position, but the columns of X are not in the "
                    "model's order. Refer to them by name."
                )
    previous_signs = dict(enumerate(previous_constraints.monotone_constraints))
    newly_constrained = [
        schema.get_feature_name(feature)
        for feature, sign in enumerate(constraints.monotone_constraints)
        if sign not in (0, previous_signs.get(feature))
    ]
    if newly_constrained:
        warn(
            "monotone_constraints applies only to the new trees for "
            f"{format_items(newly_constrained)}, so the model is monotone in those features only "
            "if its earlier trees are."
        )


class _FeatureResolver:
    """Converts references to features, by name or by position, to feature indices."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        features = range(self.schema.feature_count)
        return {self.schema.get_feature_name(feature): feature for feature in features}

    def resolve_feature(self, reference: Any, param_name: str) -> int:
        """Return the index of a feature. An integer is a position, and a string is a name."""
        feature_count = self.schema.feature_count
        if isinstance(reference, Integral) and 0 <= int(reference) < feature_count:
            if self._index_by_name.get(str(reference), reference) != reference:
                raise ValueError(
                    f"{param_name} contains {reference}, which is one column's position and "
                    f"another's name. Pass the name as a string, as in {str(reference)!r}."
                )
            return int(reference)
        if not isinstance(reference, str):
            raise ValueError(
                f"{param_name} contains {reference!r}, but a feature must be a name, or a position "
                f"from 0 to {feature_count - 1}"
            )
        if reference not in self._index_by_name:
            matches = get_close_matches(reference, self._index_by_name, n=1)
            hint = f" Did you mean {matches[0]!r}?" if matches else ""
            raise ValueError(f"{param_name} names {reference!r}, but X has no such column.{hint}")
        return self._index_by_name[reference]

    def expand_per_feature(self, value: _ParsedValue, param_name: str, default: int) -> list[Any]:
        """Return one entry per feature, from a complete list or from a dict of some features."""
        feature_count = self.schema.feature_count
        if not isinstance(value, Mapping):
            if len(value) != feature_count:
                raise ValueError(
                    f"{param_name} has {len(value)} entries, but X has {feature_count} columns. "
                    "Pass one entry per column, or a dict by name."
                )
            return list(value)
        entry_by_feature: dict[int, Any] = {}
        for reference, entry in value.items():
            feature = self.resolve_feature(reference, param_name)
            if entry_by_feature.setdefault(feature, entry) is not entry:
                raise ValueError(
                    f"{param_name} has two entries for {self.schema.get_feature_name(feature)!r}"
                )
        return [entry_by_feature.get(feature, default) for feature in range(feature_count)]


def _resolve_constraints(params: UserParams, schema: Schema) -> _FeatureConstraints:
    resolver = _FeatureResolver(schema)
    return _FeatureConstraints(
        monotone_constraints=_resolve_monotone_signs(params, resolver),
        interaction_constraints=_resolve_interaction_sets(params, resolver),
        feature_weights=_resolve_feature_weights(params, resolver),
    )


def _resolve_monotone_signs(params: UserParams, resolver: _FeatureResolver) -> list[int]:
    if not (value := _parse_value(params, "monotone_constraints")):
        return []
    if isinstance(value, list):
        # As in XGBoost, the features after the last entry have no constraint.
        value = value + [0] * (resolver.schema.feature_count - len(value))
    signs = resolver.expand_per_feature(value, "monotone_constraints", default=0)
    for feature, sign in enumerate(signs):
        name = resolver.schema.get_feature_name(feature)
        if not isinstance(sign, Real) or sign not in (-1, 0, 1):
            raise ValueError(
                f"monotone_constraints is {sign!r} for {name!r}, but must be 1, -1 or 0"
            )
        if sign and feature in resolver.schema.categories:
            raise ValueError(
                f"monotone_constraints constrains {name!r}, but categories have no order. Pass "
                "that column as numbers."
            )
    return [int(sign) for sign in signs]


def _resolve_interaction_sets(params: UserParams, resolver: _FeatureResolver) -> list[list[int]]:
    value = _parse_value(params, "interaction_constraints")
    if any(isinstance(entry, str) or not isinstance(entry, Iterable) for entry in value):
        raise TypeError(
            f"interaction_constraints is {value!r}, but must be a list of lists of features"
        )
    return [
        [resolver.resolve_feature(reference, "interaction_constraints") for reference in entry]
        for entry in value
    ]


def _resolve_feature_weights(params: UserParams, resolver: _FeatureResolver) -> list[float]:
    if not (value := _parse_value(params, "feature_weights")):
        return []
    weights = resolver.expand_per_feature(value, "feature_weights", default=1)
    for feature, weight in enumerate(weights):
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise ValueError(
                f"feature_weights is {weight!r} for {resolver.schema.get_feature_name(feature)!r}, "
                "but must be a finite number >= 0"
            )
    if weights and not any(weights):
        raise ValueError("feature_weights is 0 for every feature, so none can be sampled")
    # `abs` turns -0.0 into 0.0.
    return [abs(float(weight)) for weight in weights]


def _parse_value(params: UserParams, param_name: str) -> _ParsedValue:
    """Return a parameter as a list or a mapping. As in XGBoost, it may be a string literal."""
    value = params[param_name]
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(value.strip() or "()")
        if isinstance(value, int):
            value = [value]
    if value is None:
        return []
    if isinstance(value, Mapping):
        return value
    if isinstance(value, (str, set)) or not isinstance(value, Iterable):
        raise TypeError(f"{param_name} is {value!r}, but must be a list or a dict")
    return list(value)


def _uses_indices(value: object) -> bool:
    """Return whether `value` contains any number, ignoring the values of a dict."""
    if isinstance(value, str):
        return False
    return any(map(_uses_indices, value)) if isinstance(value, Iterable) else True
