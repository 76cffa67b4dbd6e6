"""Converts parameters and training phases to and from JSON values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gbrs import _core
from gbrs.model.fitted_model import TrainingPhase
from gbrs.params import UserParams
from gbrs.serialization.errors import check_valid

# Each phase copies the parameters, so this bounds the memory that a small file can demand.
_MAX_PARAM_COUNT = 100
_MAPPING_PARAMS = [name for name, info in _core.PARAMS.items() if info.accepts_mapping]


def serialize_params(params: UserParams) -> dict[str, Any]:
    """Return `params` as JSON values. Callbacks and functions are omitted: files hold no code."""
    json_values = {
        name: _to_json_value(value) for name, value in params.values.items() if name != "callbacks"
    }
    return {name: value for name, value in json_values.items() if value not in (None, [])}


def parse_params(json_values: dict[str, Any]) -> UserParams:
    """Validate and return the parameters that `serialize_params` wrote."""
    return UserParams().with_updates(_restore_mappings(json_values))


def serialize_phases(phases: Sequence[TrainingPhase], params: UserParams) -> list[dict[str, Any]]:
    """Return each phase as its difference from the previous one, and the first from `params`."""
    entries = []
    previous_values = serialize_params(params)
    for phase in phases:
        values = serialize_params(phase.params)
        # Comparing with `repr` makes NaN equal to itself.
        changes = {
            name: values.get(name)
            for name in previous_values | values
            if repr(values.get(name)) != repr(previous_values.get(name))
        }
        entry: dict[str, Any] = {"start": phase.start_round, "changes": changes}
        if phase.has_custom_objective:
            entry["custom_objective"] = True
        entries.append(entry)
        previous_values = values
    return entries


def parse_phases(entries: list[dict[str, Any]], params: UserParams) -> tuple[TrainingPhase, ...]:
    """Return the phases that `serialize_phases` wrote.

    Only the last phase is validated here, because validating all of them would take time
    proportional to their number times their size. The others are validated on first use.
    """
    phases = []
    values = params.values
    for entry in entries:
        merged_values = values | _restore_mappings(entry["changes"])
        values = {name: value for name, value in merged_values.items() if value is not None}
        check_valid(len(values) <= _MAX_PARAM_COUNT, "there are too many parameters")
        phases.append(
            TrainingPhase(
                start_round=int(entry["start"]),
                params=UserParams(values),
                has_custom_objective="custom_objective" in entry,
            )
        )
    last_phase = phases[-1]._replace(params=UserParams().with_updates(values))
    return (*phases[:-1], last_phase)


def _to_json_value(value: Any) -> Any:
    """Convert `value` recursively. A dict becomes pairs, because JSON keys can only be strings."""
    if isinstance(value, (np.generic, np.ndarray)):
        value = value.tolist()
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Iterable):
        items = value.items() if isinstance(value, Mapping) else value
        return [_to_json_value(item) for item in items if not callable(item)]
    return float(value) if hasattr(value, "__float__") else None


def _restore_mappings(json_values: dict[str, Any]) -> dict[str, Any]:
    """Convert lists of pairs back to dicts, for the parameters that accept a dict."""
    mappings = {
        name: dict(json_values[name])
        for name in _MAPPING_PARAMS
        if _is_list_of_lists(json_values.get(name))
    }
    return json_values | mappings


def _is_list_of_lists(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, list) for item in value)
