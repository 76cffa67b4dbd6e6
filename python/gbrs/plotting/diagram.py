"""Lays out and draws a binary tree of boxes. Importing this module imports matplotlib.

One data unit is one typographic point at full size. Text scales with the boxes, so nothing
overlaps at any axes size or zoom level.

The depth axis is the one along which the levels follow each other: 0 for x, or 1 for y. The
breadth axis is the other one.
"""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from gbrs.data.arrays import Array
from gbrs.plotting import common

_POINTS_PER_INCH = 72
# These four are in points.
_NODE_FONT_SIZE = 9
_EDGE_FONT_SIZE = 8
_PADDING = 4
_GAP = 5
# By default, a wider tree is drawn from left to right.
_MAX_VERTICAL_WIDTH_INCHES = 14
_MIN_DIAGRAM_INCHES = (3, 1)
# The width and height that a new figure adds for its margins and title.
_MARGIN_INCHES = np.array([0.3, 0.6])
_MAX_MAGNIFICATION = 1.5
_LINE_COLOR = "#888888"


class Box(NamedTuple):
    """A node of the diagram, with the edge from its parent."""

    text: str
    fill_color: str
    depth: int
    children: tuple[int, ...]
    edge_label: str
    edge_color: str


class _Layout(NamedTuple):
    depth_axis: int
    centers: dict[int, Array]
    """The (x, y) of each box, by id."""
    branch_positions: list[float]
    """For each depth, the coordinate on the depth axis at which the edges to the children fork."""
    size: Array
    """The diagram's width and height."""


class _ScaledText(Text):
    """Centered text whose font size is in data units."""

    def __init__(self, center: Array, text: str, font_size: float, **style: Any) -> None:
        style |= common.LITERAL_TEXT | {"ha": "center", "va": "center", "clip_on": True}
        x, y = center
        super().__init__(x, y, text, fontsize=font_size, in_layout=False, **style)
        self._unscaled_font_size = font_size

    def draw(self, renderer: RendererBase) -> None:
        """Draw the text at the current scale of the axes."""
        unit_segment = self.get_transform().transform([(0, 0), (1, 0)])
        pixels_per_unit = abs(np.diff(unit_segment[:, 0]).item())
        font_size = self._unscaled_font_size * pixels_per_unit / renderer.points_to_pixels(1)
        # matplotlib would round a smaller size up to 1.
        if font_size >= 1:
            self.get_fontproperties().set_size(font_size)
            super().draw(renderer)


def draw_diagram(boxes: dict[int, Box], rankdir: str | None, ax: Axes | None) -> Axes:
    """Draw `boxes`, which are keyed by id and list each parent before its children."""
    box_sizes = {
        node_id: _measure_text(box.text, _NODE_FONT_SIZE) + 2 * _PADDING
        for node_id, box in boxes.items()
    }
    edge_labels = {box.edge_label for box in boxes.values()}
    label_size = np.max([_measure_text(label, _EDGE_FONT_SIZE) for label in edge_labels], axis=0)
    horizontal = _compute_layout(boxes, box_sizes, label_size, depth_axis=0)
    vertical = _compute_layout(boxes, box_sizes, label_size, depth_axis=1)

    if rankdir:
        is_vertical = rankdir in ("TB", "BT")
    elif ax is None:
        vertical_width, _ = vertical.size
        is_vertical = vertical_width <= _MAX_VERTICAL_WIDTH_INCHES * _POINTS_PER_INCH
    else:
        is_vertical = _compute_scale(vertical, ax) >= 0.8 * _compute_scale(horizontal, ax)
    layout = vertical if is_vertical else horizontal

    if ax is None:
        figsize = _compute_figsize(layout)
        figure_width, figure_height = figsize
        ax = common.create_axes((figure_width, figure_height))
        available_size = (figsize - _MARGIN_INCHES) * _POINTS_PER_INCH
    else:
        available_size = _measure_axes(ax)
    _draw_tree(ax, boxes, box_sizes, layout)

    margin = np.maximum(available_size / _MAX_MAGNIFICATION - layout.size, 0) / 2
    left, top = -margin
    right, bottom = layout.size + margin
    ax.set_xlim((right, left) if rankdir == "RL" else (left, right))
    ax.set_ylim((top, bottom) if rankdir == "BT" else (bottom, top))
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def _measure_axes(ax: Axes) -> Array:
    """Return the width and height of `ax` in points."""
    return np.asarray(np.array(ax.bbox.size) * _POINTS_PER_INCH / ax.figure.dpi)


def _measure_text(text: str, font_size: float) -> Array:
    """Return the width and height, with a margin because small text is rounded to pixels."""
    font = FontProperties(size=font_size)
    lines = text.split("\n")
    width = max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    return np.array([1.06 * width, 1.22 * font_size * len(lines)])


def _compute_scale(layout: _Layout, ax: Axes) -> float:
    """Return the factor, at most 1, that makes `layout` fit into `ax`."""
    return float(min(1, *(_measure_axes(ax) / layout.size)))


def _compute_figsize(layout: _Layout) -> Array:
    inches = layout.size / _POINTS_PER_INCH
    scale = min(1, common.MAX_FIGURE_INCHES / inches.max())
    return np.asarray(np.maximum(inches * scale, _MIN_DIAGRAM_INCHES) + _MARGIN_INCHES)


def _draw_tree(
    ax: Axes, boxes: dict[int, Box], box_sizes: dict[int, Array], layout: _Layout
) -> None:
    depth_axis = layout.depth_axis
    direction = np.eye(2)[depth_axis]
    segments = []
    colors = []
    for node_id, box in boxes.items():
        center = layout.centers[node_id]
        _draw_box(ax, box, center, box_sizes[node_id])
        for child_id in box.children:
            child = boxes[child_id]
            child_center = layout.centers[child_id]
            branch_point = np.where(direction, layout.branch_positions[box.depth], center)
            corner = np.where(direction, layout.branch_positions[box.depth], child_center)
            # The edge has a gap for its label, which therefore needs no background.
            label_length = _measure_text(child.edge_label, _EDGE_FONT_SIZE)[depth_axis]
            gap_end = child_center - direction * (box_sizes[child_id][depth_axis] / 2 + _GAP)
            gap_start = gap_end - direction * (label_length + 2)
            segments += [
                [center, branch_point],
                [branch_point, corner, gap_start],
                [gap_end, child_center],
            ]
            colors += [_LINE_COLOR, child.edge_color, child.edge_color]
            label_center = (gap_end + gap_start) / 2
            ax.add_artist(
                _ScaledText(label_center, child.edge_label, _EDGE_FONT_SIZE, color=child.edge_color)
            )
    ax.add_collection(LineCollection(segments, colors=colors, linewidths=0.8, zorder=1))


def _draw_box(ax: Axes, box: Box, center: Array, size: Array) -> None:
    x, y = center - size / 2
    width, height = size
    patch = FancyBboxPatch(
        (x, y),
        width,
        height,
        boxstyle="round,pad=0,rounding_size=3",
        facecolor=box.fill_color,
        edgecolor=_LINE_COLOR,
        linewidth=0.6,
        zorder=2,
    )
    ax.add_artist(patch).set_in_layout(False)
    ax.add_artist(_ScaledText(center, box.text, _NODE_FONT_SIZE, color="black"))


def _compute_layout(
    boxes: dict[int, Box], box_sizes: dict[int, Array], label_size: Array, depth_axis: int
) -> _Layout:
    """Center each parent between its children, which are as close as their subtrees allow.

    This is the Reingold-Tilford algorithm. A subtree's contour has one row per level, with the
    minimum and maximum coordinate on the breadth axis, relative to the subtree's root.
    """
    breadth_axis = 1 - depth_axis
    contours: dict[int, Array] = {}
    offsets_from_parent: dict[int, float] = {}
    for node_id, box in reversed(boxes.items()):
        half_breadth = (max(box_sizes[node_id][breadth_axis], label_size[breadth_axis]) + _GAP) / 2
        contour = np.array([[-half_breadth, half_breadth]])
        if box.children:
            left_id, right_id = box.children
            child_contour, offset = _merge_contours(contours.pop(left_id), contours.pop(right_id))
            offsets_from_parent[left_id] = -offset
            offsets_from_parent[right_id] = offset
            contour = np.vstack([contour, child_contour])
        contours[node_id] = contour
    ((root_id, root_contour),) = contours.items()

    level_lengths = np.zeros(len(root_contour))
    for node_id, box in boxes.items():
        level_lengths[box.depth] = max(level_lengths[box.depth], box_sizes[node_id][depth_axis])
    level_gap = label_size[depth_axis] + 4 * _GAP
    level_ends = _GAP + np.cumsum(level_lengths + level_gap) - level_gap
    level_starts = level_ends - level_lengths

    breadth_positions = {root_id: -root_contour.min()}
    centers = {}
    for node_id, box in boxes.items():
        for child_id in box.children:
            breadth_positions[child_id] = breadth_positions[node_id] + offsets_from_parent[child_id]
        depth_position = level_starts[box.depth] + box_sizes[node_id][depth_axis] / 2
        # Rolling by `depth_axis` converts (depth, breadth) to (x, y).
        centers[node_id] = np.roll([depth_position, breadth_positions[node_id]], depth_axis)
    return _Layout(
        depth_axis=depth_axis,
        centers=centers,
        branch_positions=(level_ends + 1.4 * _GAP).tolist(),
        size=np.roll([level_ends[-1] + _GAP, np.ptp(root_contour)], depth_axis),
    )


def _merge_contours(left: Array, right: Array) -> tuple[Array, float]:
    """Return the joint contour of two adjacent siblings, and their distance from its center."""
    common_depth = min(len(left), len(right))
    offset = (left[:common_depth, 1] - right[:common_depth, 0]).max() / 2
    left = left - offset
    right = right + offset
    common_levels = np.column_stack([left[:common_depth, 0], right[:common_depth, 1]])
    return np.vstack([common_levels, left[common_depth:], right[common_depth:]]), offset
