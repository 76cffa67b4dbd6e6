"""Converts an objective's parameters to and from their block in an XGBoost model file."""

from typing import Any

import numpy as np

from gbrs import _core
from gbrs.model.fitted_model import ObjectiveConfig
from gbrs.params import UserParams

type _ConfigValue = bool | float | str


def serialize_objective_config(core_model: _core.Model, params: UserParams) -> ObjectiveConfig:
    """Return the block of the model's objective, with XGBoost's defaults for unset parameters."""
    info = core_model.objective_info
    if info.config_block is None:
        return {}
    if info.task == "multiclass":
        block = {"num_class": str(core_model.output_count)}
    elif (level_param := info.level_param) is not None:
        # A custom objective can use this link without setting the levels.
        levels = 0.5 if params[level_param] is None else params[level_param]
        block = {level_param: str([float(level) for level in np.ravel(levels)])}
    else:
        block = {
            name: _format_value(params[name], default)
            for name, default in info.config_defaults.items()
        }
    return {info.config_block: block}


def parse_objective_config(core_model: _core.Model, config: ObjectiveConfig) -> dict[str, Any]:
    """Return `objective`, and those of its parameters that differ from their defaults."""
    info = core_model.objective_info
    text_by_name = {name: text for block in config.values() for name, text in block.items()}
    params: dict[str, Any] = {"objective": core_model.objective}
    for name, default in info.config_defaults.items():
        if name in text_by_name:
            value = _parse_non_default_value(text_by_name[name], default)
            if value is not None:
                params[name] = value
    if params.get("scale_pos_weight") == 0:
        # XGBoost accepts 0, but gbrs requires a positive value.
        del params["scale_pos_weight"]
    if info.level_param in text_by_name:
        levels = [float(level) for level in text_by_name[info.level_param].strip("[]()").split(",")]
        # Older XGBoost versions accept them in any order. Such a model can only predict.
        if levels == sorted(set(levels)):
            params[info.level_param] = levels[0] if len(levels) == 1 else levels
    return params


def _format_value(value: Any, default: _ConfigValue) -> str:
    """Format `value`, or `default` if it is `None`. The type of `default` selects the format."""
    if value is None:
        value = default
    if isinstance(default, bool):
        return "0" if str(value).lower() in ("false", "0", "0.0") else "1"
    if isinstance(default, str):
        text: str = value
        return text
    return repr(float(value)).removesuffix(".0")


def _parse_non_default_value(text: str, default: _ConfigValue) -> _ConfigValue | None:
    """Parse `text` as the type of `default`. Return `None` if it equals `default`."""
    if isinstance(default, str):
        return None if text == default else text
    # XGBoost stores each number as float32.
    if np.isclose(float(text), default, rtol=1e-7, atol=0):
        return None
    return not default if isinstance(default, bool) else float(text)
