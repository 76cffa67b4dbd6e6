"""Descriptions of a fitted model: tree dumps, node tables, importances and a summary."""

# Without this, `inspect.signature` would evaluate the types of an optional library.
from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from gbrs import _core
from gbrs.data.encoding.schema import Schema
from gbrs.model.fitted_model import FittedModel

if TYPE_CHECKING:
    import pandas

type DumpFormat = Literal["text", "json"]

_NO_PRESET_MESSAGE = 'the model was not fitted with preset="auto"'
# The columns of XGBoost's `trees_to_dataframe`, and their types.
_NODE_COLUMNS = {
    "Tree": "Int64",
    "Target": "Int64",
    "Node": "Int64",
    "ID": "string",
    "Feature": "string",
    "Split": "Float64",
    "Yes": "string",
    "No": "string",
    "Missing": "string",
    "Gain": "Float64",
    "Cover": "Float64",
    "Category": "object",
}


class _FeatureLabel(NamedTuple):
    """Implements `_core.FeatureLabel`."""

    name: str
    shift: float
    scale: float
    categories: list[str]


def dump_trees(model: FittedModel, with_stats: bool, dump_format: DumpFormat) -> list[str]:
    """Return each tree in XGBoost's dump format, with the user's feature names and units."""
    used_features = model.core_model.compute_importances()
    labels = {feature: _make_feature_label(model.schema, feature) for feature in used_features}
    return model.core_model.dump_trees(labels, with_stats=bool(with_stats), dump_format=dump_format)


def join_tree_dumps(tree_dumps: list[str], dump_format: DumpFormat) -> str:
    """Return the content of XGBoost's dump file for these trees."""
    if dump_format == "json":
        return "[\n" + ",\n".join(tree_dumps) + "\n]"
    return "".join(f"booster[{index}]:\n{dump}" for index, dump in enumerate(tree_dumps))


def compute_importances(model: FittedModel, importance_type: str) -> dict[str, float]:
    """Return the importance of each feature that has a split, by name."""
    importances = {}
    for feature, totals in model.core_model.compute_importances().items():
        split_count = totals["weight"]
        importance_by_type = {
            "weight": split_count,
            "total_gain": totals["total_gain"],
            "total_cover": totals["total_cover"],
            "gain": totals["total_gain"] / split_count,
            "cover": totals["total_cover"] / split_count,
        }
        importances[model.schema.get_feature_name(feature)] = importance_by_type[importance_type]
    return importances


def build_node_frame(model: FittedModel) -> pandas.DataFrame:
    """Return a frame with one row per node, ordered by tree and node id."""
    import pandas

    rows = [
        _describe_node(model.schema, tree_index, node) | {"Target": output_index}
        for tree_index, output_index in enumerate(model.core_model.tree_outputs)
        for node in sorted(model.core_model.get_nodes(tree_index), key=lambda node: node["id"])
    ]
    return pandas.DataFrame(rows, columns=list(_NODE_COLUMNS)).astype(_NODE_COLUMNS)


def get_chosen_params(model: FittedModel) -> dict[str, Any]:
    """Return the parameters that the preset chose, or raise `AttributeError` without a preset."""
    if model.preset_result is None:
        raise AttributeError(_NO_PRESET_MESSAGE)
    return dict(model.preset_result.params)


def get_encoded_feature_names(model: FittedModel) -> list[str]:
    """Return the features that the preset encoded, or raise `AttributeError` without a preset."""
    if model.preset_result is None:
        raise AttributeError(_NO_PRESET_MESSAGE)
    return model.encoded_feature_names


def summarize_model(model: FittedModel) -> str:
    """Return the objective and the size of `model`, for a booster's `repr`."""
    schema = model.schema
    summary = (
        f"{model.core_model.objective}, {model.core_model.round_count} rounds, "
        f"{schema.feature_count} features"
    )
    if schema.categories:
        summary += f" ({len(schema.categories)} categorical)"
    if model.classes is not None:
        summary += f", {len(model.classes)} classes"
    return summary


def _make_feature_label(schema: Schema, feature: int) -> _FeatureLabel:
    categories = schema.categories[feature].values if feature in schema.categories else ()
    transform = schema.get_transform(feature)
    return _FeatureLabel(
        name=schema.get_feature_name(feature),
        shift=transform.shift,
        scale=transform.scale,
        categories=[_format_category(category) for category in categories],
    )


def _format_category(category: str | int) -> str:
    """Return `category` as JSON. Non-ASCII text is escaped only if it is not printable."""
    needs_escaping = isinstance(category, str) and not category.isprintable()
    return json.dumps(category, ensure_ascii=needs_escaping)


def _describe_node(schema: Schema, tree_index: int, node: _core.NodeRecord) -> dict[str, Any]:
    row: dict[str, Any] = {
        "Tree": tree_index,
        "Node": node["id"],
        "ID": f"{tree_index}-{node['id']}",
        "Cover": node["cover"],
    }
    split = node["split"]
    if split is None:
        return row | {"Feature": "Leaf", "Gain": node["leaf_value"]}
    feature = split["feature"]
    condition = split["condition"]
    left_id = f"{tree_index}-{split['left_child']}"
    right_id = f"{tree_index}-{split['left_child'] + 1}"
    # The listed categories go right, whereas values below a threshold go left.
    is_categorical = isinstance(condition, list)
    return row | {
        "Feature": schema.get_feature_name(feature),
        "Split": schema.decode_threshold(feature, condition),
        "Category": schema.decode_categories(feature, condition),
        "Yes": right_id if is_categorical else left_id,
        "No": left_id if is_categorical else right_id,
        "Missing": left_id if split["default_left"] else right_id,
        "Gain": split["gain"],
    }
