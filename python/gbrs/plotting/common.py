"""Argument handling, optional imports and label formatting for all plots."""

# Without this, `inspect.signature` would evaluate the types of an optional library.
from __future__ import annotations

import re
import textwrap
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from gbrs.booster import Booster

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# These text properties stop matplotlib from parsing a name as a formula.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_FIGURE_INCHES = 40
MAX_LABEL_LENGTH = 90
_WRAPPER = textwrap.TextWrapper(width=34, break_long_words=False, break_on_hyphens=False)


def import_optional(module_name: str) -> ModuleType:
    """Import a module of an optional package, or raise `ImportError` with the install command."""
    try:
        return import_module(module_name)
    except ImportError as error:
        package = module_name.partition(".")[0]
        raise ImportError(
            f"this plot requires {package}. Install it with: pip install {package}"
        ) from error


def create_axes(figsize: tuple[float, float] | None = None) -> Axes:
    """Return the axes of a new figure, whose width and height are in inches."""
    figure = import_optional("matplotlib.pyplot").figure(figsize=figsize, layout="tight")
    ax: Axes = figure.subplots()
    return ax


def as_booster(model: Any, expected_types: str = "a Booster or an estimator") -> Booster:
    """Return `model` or its booster, or raise a `TypeError` that lists `expected_types`."""
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if not isinstance(booster, Booster):
        type_name = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"expected {expected_types} from gbrs, got {type_name}")
    return booster


def reject_fmap(fmap: object) -> None:
    """Raise `ValueError` if XGBoost's `fmap` argument is set."""
    if fmap:
        raise ValueError("fmap is not supported. Set the booster's feature_names instead.")


def wrap_label(text: str) -> str:
    """Wrap `text` into short lines, after truncating it to `MAX_LABEL_LENGTH`."""
    if len(text) > MAX_LABEL_LENGTH:
        # The middle is elided, because names tend to differ in a prefix or a suffix.
        half_length = MAX_LABEL_LENGTH // 2
        text = f"{text[:half_length]}…{text[1 - half_length :]}"
    # A word may exceed the line width. It is broken after 45 characters if at least 8 remain.
    lines = re.sub(r"(\S{45})(?=\S{8})", "\\1\n", text).splitlines()
    return "\n".join(map(_WRAPPER.fill, lines))


def format_compact_number(value: float) -> str:
    """Format `value` with four significant digits, or as an integer if it has more."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:z.4g}"
