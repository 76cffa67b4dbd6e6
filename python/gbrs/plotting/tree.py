"""Selects and labels the nodes of one tree for a diagram."""

# Without this, `inspect.signature` would evaluate the types of an optional library.
from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from gbrs import _core
from gbrs._messages import check_integer, format_items, warn
from gbrs.data.encoding.schema import Schema
from gbrs.model.fitted_model import FittedModel
from gbrs.plotting import common

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gbrs.plotting.diagram import Box

# Without `max_depth`, these limits keep the plot legible. A complete tree of depth 6 has 127 nodes.
_DEFAULT_MAX_NODES = 127
_DEFAULT_MAX_DEPTH = 12
_MAX_NODES = 2047
_MAX_LISTED_CATEGORIES = 5
_COLLAPSED_FILL_COLOR = "#eeeeee"


class _Palette(NamedTuple):
    split_fill: str
    leaf_fill: str
    yes_edge: str
    no_edge: str


class _Edge(NamedTuple):
    label: str
    color: str


def plot_tree(
    booster: Any,
    *,
    tree_idx: int = 0,
    max_depth: int | None = None,
    rankdir: str | None = None,
    with_stats: bool = False,
    ax: Axes | None = None,
    num_trees: int | None = None,
    fmap: Any = "",
    yes_color: str = "#2166ac",
    no_color: str = "#c0392b",
    condition_node_params: Mapping[str, Any] | None = None,
    leaf_node_params: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Axes:
    """Plot one tree like `xgboost.plot_tree`, but with matplotlib instead of Graphviz.

    Parameters
    ----------
    booster : Booster or estimator
        A fitted model.
    tree_idx : int, default=0
        The tree's index in `Booster.get_dump`. A negative index counts from the end.
    max_depth : int, optional
        The depth of the deepest nodes to plot, where the root has depth 0. By default, as many
        levels as fit in 127 nodes, down to depth 12.
    rankdir : {"TB", "LR", "BT", "RL"}, optional
        The direction from the root to the leaves. By default "TB" (top to bottom), or "LR" (left
        to right) if the tree is too wide.
    with_stats : bool, default=False
        Whether to show each node's gain and cover.
    ax : matplotlib.axes.Axes, optional
        The axes into which the tree is scaled. By default, a new figure of the tree's size.
    num_trees : int, optional
        XGBoost's older name for `tree_idx`.
    fmap : str, default=""
        Unsupported, and must be empty. Set the booster's `feature_names` instead.
    yes_color : str, default="#2166ac"
        The color of the edges on which a split's condition is true.
    no_color : str, default="#c0392b"
        The color of the edges on which a split's condition is false.
    condition_node_params, leaf_node_params : dict, optional
        Graphviz attributes of the split nodes and of the leaves. Only "fillcolor" is used.
    **kwargs
        Other Graphviz attributes, which have no effect and cause a warning.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    ValueError
        If `tree_idx` is out of range, or `max_depth` selects more than 2,047 nodes.
    """
    common.import_optional("matplotlib")
    from gbrs.plotting.diagram import draw_diagram

    common.reject_fmap(fmap)
    if num_trees is not None and tree_idx not in (0, num_trees):
        raise ValueError(f"tree_idx is {tree_idx}, but its older name num_trees is {num_trees}")
    if rankdir not in (None, "TB", "LR", "BT", "RL"):
        raise ValueError(f'rankdir is {rankdir!r}, but must be "TB", "LR", "BT" or "RL"')
    split_attributes = dict(condition_node_params or {})
    leaf_attributes = dict(leaf_node_params or {})
    palette = _Palette(
        split_fill=split_attributes.pop("fillcolor", "#e3edf7"),
        leaf_fill=leaf_attributes.pop("fillcolor", "#fdf0d5"),
        yes_edge=yes_color,
        no_edge=no_color,
    )
    if unused := list(kwargs | split_attributes | leaf_attributes):
        warn(f"plot_tree does not use Graphviz, and {format_items(unused)} will have no effect")

    model = common.as_booster(booster).internal_state.get_or_init_model()
    tree_index = _resolve_tree_index(model, tree_idx if num_trees is None else num_trees)
    nodes = model.core_model.get_nodes(tree_index)
    max_depth = _resolve_max_depth(nodes, max_depth)
    boxes = _build_boxes(model.schema, nodes, max_depth, palette, with_stats)
    ax = draw_diagram(boxes, rankdir, ax)
    tree_depth = max(node["depth"] for node in nodes)
    ax.set_title(_format_title(model, tree_index, max_depth, tree_depth), **common.LITERAL_TEXT)
    return ax


def _resolve_tree_index(model: FittedModel, tree_idx: int) -> int:
    tree_count = len(model.core_model.tree_outputs)
    if tree_count == 0:
        raise ValueError("the model has no trees to plot")
    check_integer("tree_idx", tree_idx, -tree_count, tree_count - 1)
    return int(tree_idx) % tree_count


def _resolve_max_depth(nodes: list[_core.NodeRecord], max_depth: int | None) -> int:
    node_count_by_depth = Counter(node["depth"] for node in nodes)

    def count_nodes(depth_limit: int) -> int:
        return sum(count for depth, count in node_count_by_depth.items() if depth <= depth_limit)

    if max_depth is None:
        depths = range(_DEFAULT_MAX_DEPTH + 1)
        return max(depth for depth in depths if count_nodes(depth) <= _DEFAULT_MAX_NODES)
    check_integer("max_depth", max_depth, 0)
    if count_nodes(max_depth) > _MAX_NODES:
        raise ValueError(
            f"the tree has {count_nodes(max_depth)} nodes down to max_depth={max_depth}, but "
            f"plot_tree draws at most {_MAX_NODES}. Reduce max_depth, or use get_dump."
        )
    return max_depth


def _build_boxes(
    schema: Schema,
    nodes: list[_core.NodeRecord],
    max_depth: int,
    palette: _Palette,
    with_stats: bool,
) -> dict[int, Box]:
    """Return a box for each node down to `max_depth`, where subtrees are collapsed."""
    from gbrs.plotting.diagram import Box

    leaf_counts = _count_leaves(nodes)
    incoming_edges = {nodes[0]["id"]: _Edge(label="", color="none")}
    boxes = {}
    for node in nodes:
        if node["depth"] > max_depth:
            continue
        split = node["split"]
        outgoing_edges = {}
        if split is None:
            assert node["leaf_value"] is not None
            lines = [_format_statistic("leaf", node["leaf_value"])]
        else:
            condition, is_left_true = _format_condition(schema, split)
            lines = [condition]
            if with_stats:
                lines.append(_format_statistic("gain", split["gain"]))
            if node["depth"] < max_depth:
                outgoing_edges = _build_edges(split, is_left_true, palette)
        if with_stats:
            lines.append(_format_statistic("cover", node["cover"]))

        fill_color = palette.leaf_fill if split is None else palette.split_fill
        if split is not None and node["depth"] == max_depth:
            lines.append(f"… {leaf_counts[node['id']]:,} leaves")
            fill_color = _COLLAPSED_FILL_COLOR
        edge = incoming_edges[node["id"]]
        boxes[node["id"]] = Box(
            text="\n".join(lines),
            fill_color=fill_color,
            depth=node["depth"],
            children=tuple(outgoing_edges),
            edge_label=edge.label,
            edge_color=edge.color,
        )
        incoming_edges |= outgoing_edges
    return boxes


def _build_edges(split: _core.NodeSplit, is_left_true: bool, palette: _Palette) -> dict[int, _Edge]:
    """Return the "yes" edge and then the "no" edge, by child id."""
    left_id = split["left_child"]
    right_id = left_id + 1
    yes_id = left_id if is_left_true else right_id
    no_id = right_id if is_left_true else left_id
    if is_left_true == split["default_left"]:
        return {
            yes_id: _Edge("yes, missing", palette.yes_edge),
            no_id: _Edge("no", palette.no_edge),
        }
    return {yes_id: _Edge("yes", palette.yes_edge), no_id: _Edge("no, missing", palette.no_edge)}


def _count_leaves(nodes: list[_core.NodeRecord]) -> dict[int, int]:
    """Return the number of leaves in each node's subtree. `nodes` must be in preorder."""
    leaf_counts: dict[int, int] = {}
    for node in reversed(nodes):
        if node["split"] is None:
            leaf_counts[node["id"]] = 1
        else:
            left_id = node["split"]["left_child"]
            leaf_counts[node["id"]] = leaf_counts[left_id] + leaf_counts[left_id + 1]
    return leaf_counts


def _format_statistic(name: str, value: float) -> str:
    return f"{name} = {common.format_compact_number(value)}"


def _format_condition(schema: Schema, split: _core.NodeSplit) -> tuple[str, bool]:
    """Return a split's condition as wrapped text, and whether it is true for the left child."""
    feature = split["feature"]
    name = schema.get_feature_name(feature)

    def format_predicate(goes_left: bool, max_categories: int) -> str:
        text = schema.format_condition(feature, split["condition"], goes_left, max_categories)
        return text.removeprefix(f"{name} ")

    # The side with "in" is shown, because "no" to "not in" would be a double negative.
    is_left_true = not format_predicate(goes_left=True, max_categories=1).startswith("not in")
    for max_categories in range(_MAX_LISTED_CATEGORIES, 0, -1):
        predicate = format_predicate(is_left_true, max_categories)
        if len(predicate) <= common.MAX_LABEL_LENGTH:
            break
    text = common.wrap_label(f"{name} {predicate}")
    if "\n" in text:
        operator, _, operand = predicate.partition(" ")
        text = f"{common.wrap_label(name)} {operator}\n{common.wrap_label(operand)}"
    return text, is_left_true


def _format_title(model: FittedModel, tree_index: int, max_depth: int, tree_depth: int) -> str:
    title = f"Tree {tree_index}"
    if model.core_model.output_count > 1:
        label = model.output_labels[model.core_model.tree_outputs[tree_index]]
        title += f", {'class' if model.is_multiclass else 'output'} {common.wrap_label(str(label))}"
    if max_depth < tree_depth:
        title += f", to depth {max_depth} of {tree_depth}"
    return title
