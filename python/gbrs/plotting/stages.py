"""An interactive plotly figure of the staged predictions over one or two features."""

# Without this, `inspect.signature` would evaluate the types of an optional library.
from __future__ import annotations

import html
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gbrs._messages import check_integer
from gbrs.data.alignment import check_row_order
from gbrs.data.arrays import Array, ArrayLike, TableLike, as_array
from gbrs.data.columns import NANOSECONDS_PER_UNIT
from gbrs.data.core_matrix import CoreMatrix
from gbrs.data.encoding.categories import CategoryEncoding
from gbrs.data.encoding.schema import Schema
from gbrs.data.encoding.temporal import TemporalEncoding
from gbrs.data.labels import LabelEncoder
from gbrs.model.fitted_model import FittedModel
from gbrs.model.prediction import convert_to_class_probabilities, predict_after_rounds
from gbrs.plotting import common

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# These three limit a saved figure to a few megabytes, excluding plotly's script.
_SURFACE_RESOLUTION = 60
_MAX_LINE_POINTS = 1000
_MAX_SCATTER_POINTS = 3000
# More tick labels do not fit on an axis.
_MAX_CATEGORIES = 60
_COLOR_SCALE = [[0, "#2166ac"], [0.5, "#b9b2c4"], [1, "#d6402b"]]
_LINE_COLOR = "#333"
_SCENE_STYLE = {
    "aspectratio": {"x": 1.2, "y": 1.2, "z": 0.7},
    "camera": {"eye": {"x": -1.25, "y": 1.45, "z": 1.0}, "center": {"z": -0.17}},
}
_FIGURE_STYLE = {
    "showlegend": False,
    "template": "plotly_white",
    "margin": {"t": 10, "l": 30, "r": 30},
}


def plot_stages(
    booster: Any, X: TableLike, y: ArrayLike, *, label: Any = None, max_stages: int = 100
) -> Figure:
    """Plot the prediction after each boosting round, with a slider from stage 0 to the best round.

    The prediction is a surface for two features, and a step function for one.

    Parameters
    ----------
    booster : Booster or estimator
        A fitted model with one or two features of any type, and either one output or classes.
    X : table of shape (row_count, feature_count)
        The features of the data points to plot. Rows with a missing or infinite value are
        omitted, and at most 3,000 rows are sampled.
    y : array-like of shape (row_count,)
        The labels of the data points. For a classifier, a point has height 1 if its class is
        `label`, and 0 otherwise.
    label : object, optional
        The class whose probability is plotted. By default, the last of `classes_`.
    max_stages : int, default=100
        The maximum number of slider positions after stage 0. If the model has more rounds, the
        positions are evenly spaced.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. `figure.write_html(path)` saves it as one self-contained file.

    Raises
    ------
    ValueError
        If the model has more than two features or several targets, or if a feature has more than
        60 categories.
    """
    go = common.import_optional("plotly.graph_objects")
    model = common.as_booster(booster).internal_state.get_or_init_prediction_model()
    schema = model.schema
    if schema.feature_count > 2:
        raise ValueError(
            f"plot_stages supports one or two features, but the model has {schema.feature_count}"
        )
    check_integer("max_stages", max_stages, 1)
    class_index = _resolve_class_index(model, label)
    points, heights = _select_points(model, X, y, class_index)
    grid_axes = [
        _build_grid_axis(model, feature, values) for feature, values in enumerate(points.T)
    ]
    stages = _predict_grid_stages(model, grid_axes, class_index, max_stages)

    low, high = _compute_range([heights, *stages.values()]) if model.classes is None else (0, 1)
    colors = {"colorscale": _COLOR_SCALE, "cmin": low, "cmax": high}
    # Rounding keeps the file small.
    decimals = 3 - math.floor(math.log10(high - low))
    frames = {stage: values.round(decimals).tolist() for stage, values in stages.items()}
    marker = {"color": heights, "line": {"width": 1, "color": _LINE_COLOR}} | colors
    x_axis = _build_axis_layout(schema, 0, points[:, 0])
    height_title = _escape_markup(_format_height_title(model, class_index), schema)
    height_axis = {"title": height_title, "range": _pad_range(low, high)}

    if schema.feature_count == 2:
        height_key = "z"
        model_trace = go.Surface(
            x=grid_axes[0], y=grid_axes[1], z=frames[0], opacity=0.8, showscale=False, **colors
        )
        data_trace = go.Scatter3d(
            x=points[:, 0], y=points[:, 1], z=heights, marker=marker | {"size": 3}
        )
        y_axis = _build_axis_layout(schema, 1, points[:, 1])
        layout = {"scene": {"xaxis": x_axis, "yaxis": y_axis, "zaxis": height_axis} | _SCENE_STYLE}
    else:
        height_key = "y"
        model_trace = go.Scatter(
            x=grid_axes[0], y=frames[0], mode="lines", line={"shape": "hv", "color": _LINE_COLOR}
        )
        data_trace = go.Scatter(x=points[:, 0], y=heights, marker=marker | {"size": 8})
        layout = {"xaxis": x_axis, "yaxis": height_axis}

    encodings = schema.encodings.values()
    if any(isinstance(encoding, (CategoryEncoding, TemporalEncoding)) for encoding in encodings):
        # The numeric encodings of categories and times are meaningless to the user.
        model_trace.hoverinfo = height_key
        data_trace.hoverinfo = height_key
    return go.Figure(
        [model_trace.update(name="model"), data_trace.update(name="data", mode="markers")],
        layout | {"sliders": [_build_slider(frames, height_key)]} | _FIGURE_STYLE,
    )


def _resolve_class_index(model: FittedModel, label: Any) -> int | None:
    """Return the index of the class to plot, or `None` if the model has no classes."""
    output_count = model.core_model.output_count
    if output_count > 1 and not model.is_multiclass:
        raise ValueError(f"plot_stages supports one output, but the model has {output_count}")
    if model.classes is None:
        if label is not None:
            raise ValueError(
                f'label selects a class, but objective "{model.core_model.objective}" has none'
            )
        return None
    classes: list[Any] = model.classes.tolist()
    if label is None:
        return len(classes) - 1
    if label not in classes:
        raise ValueError(f"label is {label!r}, but must be one of classes_")
    return classes.index(label)


def _select_points(
    model: FittedModel, X: TableLike, y: ArrayLike, class_index: int | None
) -> tuple[Array, Array]:
    """Return the rows to plot, in the user's units, and their heights."""
    check_row_order(X, y=y)
    points = model.encoder.inverse_transform(model.encoder.transform(X))
    # The model's encoder is not used, because it may require two bounds per row.
    heights = LabelEncoder(model.classes).encode(as_array(y, "y"))
    if len(heights) != len(points):
        raise ValueError(f"y has {len(heights)} rows, but X has {len(points)}")
    if class_index is not None:
        # This is 1 for the class and 0 for any other. It also handles probabilities and NaN.
        heights = np.maximum(1 - abs(heights - class_index), 0)

    rows = np.flatnonzero(np.isfinite(points).all(axis=1) & np.isfinite(heights))
    if len(rows) == 0:
        raise ValueError("every row has a missing or infinite value, so there is nothing to plot")
    if len(rows) > _MAX_SCATTER_POINTS:
        rows = np.random.default_rng(0).choice(rows, _MAX_SCATTER_POINTS, replace=False)
    return points[rows], heights[rows]


def _build_grid_axis(model: FittedModel, feature: int, values: Array) -> Array:
    """Return the coordinates of `feature` at which to evaluate the model."""
    schema = model.schema
    if feature in schema.categories:
        category_count = len(schema.categories[feature].values)
        if category_count > _MAX_CATEGORIES:
            raise ValueError(
                f"{schema.get_feature_name(feature)!r} has {category_count} categories, "
                f"but plot_stages supports at most {_MAX_CATEGORIES}"
            )
        # Each category gets a flat segment, because a slope would imply intermediate values.
        return np.add.outer(np.arange(category_count), [-0.499, 0.499]).ravel()
    low, high = _pad_range(*_compute_range([values]))
    if schema.feature_count == 2:
        return np.linspace(low, high, _SURFACE_RESOLUTION)
    # A step function is exact if it is evaluated at the model's thresholds.
    encoded_thresholds = np.unique(model.core_model.get_thresholds(feature))
    thresholds = schema.get_transform(feature).decode(encoded_thresholds)
    thresholds = thresholds[(low < thresholds) & (thresholds < high)]
    if len(thresholds) > _MAX_LINE_POINTS:
        return np.linspace(low, high, _MAX_LINE_POINTS)
    return np.concatenate([[low], thresholds, [high]])


def _predict_grid_stages(
    model: FittedModel, grid_axes: list[Array], class_index: int | None, max_stages: int
) -> dict[int, Array]:
    """Return the heights over the grid, keyed by the number of rounds."""
    schema = model.schema
    encoded_axes = [
        axis.round()
        if feature in schema.categories
        else schema.get_transform(feature).encode(axis, math.nan)
        for feature, axis in enumerate(grid_axes)
    ]
    grid = np.stack(np.meshgrid(*encoded_axes), axis=-1).astype(np.float32)
    # A grid point that equals the model's missing-value sentinel is not missing.
    matrix = CoreMatrix(grid.reshape(-1, len(grid_axes)), missing=math.nan)

    def convert_to_heights(responses: Array) -> Array:
        if class_index is not None:
            responses = convert_to_class_probabilities(model, responses)[:, class_index]
        return responses.astype(float).reshape(grid.shape[:-1])

    round_count = model.core_model.round_count
    stage_count = min(max_stages, round_count) + 1
    selected_stages = set(np.linspace(0, round_count, stage_count).round().tolist())
    heights = {0: convert_to_heights(predict_after_rounds(model, 0, matrix, "response"))}
    for stage, responses in enumerate(model.core_model.predict_stages(matrix, "response"), start=1):
        if stage in selected_stages:
            heights[stage] = convert_to_heights(responses)
    return heights


def _build_slider(frames: dict[int, list[Any]], height_key: str) -> dict[str, Any]:
    """Return a slider that replaces the heights of the first trace."""
    steps = [
        {"label": str(stage), "method": "restyle", "args": [{height_key: [frame]}, [0]]}
        for stage, frame in frames.items()
    ]
    return {
        "steps": steps,
        "currentvalue": {"prefix": "Stage "},
        "pad": {"t": 40},
        "minorticklen": 0,
    }


def _build_axis_layout(schema: Schema, feature: int, values: Array) -> dict[str, Any]:
    """Return a feature's axis title, with tick labels for categories and times."""
    layout = {"title": _escape_markup(schema.get_feature_name(feature), schema)}
    encoding = schema.encodings.get(feature)
    ticks: dict[float, str]
    if isinstance(encoding, CategoryEncoding):
        ticks = dict(enumerate(_escape_markup(str(value), schema) for value in encoding.values))
    elif isinstance(encoding, TemporalEncoding):
        ticks = _compute_temporal_ticks(encoding, values)
    else:
        return layout
    return layout | {"tickvals": list(ticks), "ticktext": list(ticks.values()), "zeroline": False}


def _compute_temporal_ticks(encoding: TemporalEncoding, values: Array) -> dict[float, str]:
    """Return tick labels by position, at multiples of the largest unit that fits three times."""
    unit_lengths = [
        nanoseconds / NANOSECONDS_PER_UNIT[encoding.unit]
        for nanoseconds in NANOSECONDS_PER_UNIT.values()
    ]
    span = np.ptp(values)
    step = next((length for length in unit_lengths if length >= 1 and 3 * length <= span), 1)
    positions = np.linspace(values.min() / step, values.max() / step, 4).round() * step
    return {position: encoding.format_value(position) for position in positions.tolist()}


def _format_height_title(model: FittedModel, class_index: int | None) -> str:
    if model.classes is None:
        return "prediction"
    return f"probability of class {model.classes.tolist()[class_index]}"


def _escape_markup(text: str, schema: Schema) -> str:
    """Escape `text`, because plotly parses tags as markup and dollar signs as formulas."""
    if schema.feature_count == 2:
        # A 3-D scene has no formulas and does not decode entities. A zero-width space breaks a tag.
        return text.replace("<", "<\u200b").replace("\n", "<br>")
    return html.escape(text, quote=False).replace("$", "&#36;").replace("\n", "<br>")


def _compute_range(arrays: list[Array]) -> tuple[float, float]:
    """Return the minimum and maximum of all arrays, widened if they are equal."""
    low = min(float(values.min()) for values in arrays)
    high = max(float(values.max()) for values in arrays)
    padding = max(abs(low), 1) / 2 if low == high else 0
    return low - padding, high + padding


def _pad_range(low: float, high: float) -> tuple[float, float]:
    padding = (high - low) / 25
    return low - padding, high + padding
