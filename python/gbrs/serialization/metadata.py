"""The `gbrs` attribute of a model file: the metadata that XGBoost's schema cannot represent.

It is JSON, and docs/models.md lists its keys. Every later release must read what this one writes,
so a change of meaning needs a new `FORMAT_VERSION` and a sample file in tests/models. Each key and
each stored value is a string literal, so that renaming a field cannot change the format.
"""

import json
import math
import re
from typing import Any, NamedTuple, get_args

import numpy as np

from gbrs import _core
from gbrs.data.arrays import Array
from gbrs.data.columns import NANOSECONDS_PER_UNIT, TimeKind
from gbrs.data.encoding.categories import CategoryEncoding
from gbrs.data.encoding.raw_codes import RawCodeEncoding
from gbrs.data.encoding.scaling import AffineTransform
from gbrs.data.encoding.schema import Encoding, Schema
from gbrs.data.encoding.temporal import TemporalEncoding
from gbrs.model.fitted_model import FittedModel, PresetResult, TrainingPhase
from gbrs.params import UserParams
from gbrs.serialization.errors import check_valid, wrap_parse_errors
from gbrs.serialization.params import parse_params, parse_phases, serialize_params, serialize_phases
from gbrs.serialization.rng import RngRun, parse_rng_runs, serialize_rng_positions

METADATA_ATTRIBUTE = "gbrs"
# How error messages refer to the attribute.
METADATA_SECTION = f"its {METADATA_ATTRIBUTE} attribute"
FORMAT_VERSION = 2

# NumPy pads every class label to the longest one, so a small file could demand a huge array.
_MAX_CLASS_BYTES = 2**28
_MAX_TREE_WEIGHT = 1e30


class GbrsMetadata(NamedTuple):
    """The parsed content of the `gbrs` attribute."""

    params: UserParams
    phases: tuple[TrainingPhase, ...]
    round_count: int
    """As of writing. Another library may have changed the trees and preserved the attribute."""
    schema: Schema
    classes: Array | None
    label_transform: AffineTransform
    sorts_quantiles: bool
    is_imported: bool
    ignored_best_iteration: str | None
    tree_weights: list[float]
    """The factors that DART has applied to the leaves. Empty if all of them are 1."""
    rng_runs: list[RngRun]
    """The generator's position after each round. Empty in format 1."""
    trees_with_unscaled_gains: frozenset[int] | None
    """`None` in format 1, where the objective determines them."""
    preset_result: PresetResult | None


def serialize_metadata(model: FittedModel, params: UserParams) -> str:
    """Return the value of the `gbrs` attribute for a booster with this model and `params`."""
    schema = model.schema
    core_model = model.core_model
    imported = model.imported
    document = {
        "format": FORMAT_VERSION,
        "release": _core.__version__,
        "params": serialize_params(params),
        "phases": serialize_phases(model.phases, params),
        "rounds": core_model.round_count,
        "rng": serialize_rng_positions(core_model.rng_positions),
        "columns": [
            {"feature": feature} | _serialize_encoding(encoding)
            for feature, encoding in schema.encodings.items()
        ],
        "blank": sorted(schema.all_missing_features),
        "missing": schema.missing,
        "absent_is_missing": schema.absent_is_missing,
        "was_sparse": schema.was_sparse,
        "classes": None if model.classes is None else _serialize_classes(model.classes),
        "labels": _serialize_transform(model.label_transform),
        "sorts_quantiles": core_model.link == "sort",
        "imported": None if imported is None else {"ignored_best": imported.ignored_best_iteration},
    }
    if any(weight != 1 for weight in core_model.tree_weights):
        document["tree_weights"] = core_model.tree_weights
    if tree_indices := core_model.trees_with_unscaled_gains:
        document["unscaled_gains"] = tree_indices
    if model.preset_result is not None:
        document["preset"] = {
            "params": model.preset_result.params,
            "encoded": model.preset_result.encoded_features,
        }
    return json.dumps(document, separators=(",", ":"))


def parse_metadata(
    text: str, feature_count: int, feature_names: tuple[str, ...] | None
) -> GbrsMetadata:
    """Parse the `gbrs` attribute of a model that has these features.

    Raises
    ------
    ValueError
        If `text` is invalid, or has a newer format than this release supports.
    """
    with wrap_parse_errors(METADATA_SECTION):
        document = json.loads(text)
        version = int(document["format"])
        release = document.get("release")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"the model file has format {version}, from gbrs {release}, but gbrs "
            f"{_core.__version__} reads formats up to {FORMAT_VERSION}. Upgrade gbrs."
        )
    with wrap_parse_errors(METADATA_SECTION):
        schema = _parse_schema(document, feature_count, feature_names)
        params = parse_params(document["params"])
        imported = document["imported"]
        round_count = int(document["rounds"])
        check_valid(len(document["phases"]) > 0, "there are no phases")
        return GbrsMetadata(
            params=params,
            tree_weights=_parse_tree_weights(document.get("tree_weights", ())),
            phases=parse_phases(document["phases"], params),
            round_count=round_count,
            rng_runs=parse_rng_runs(document["rng"], round_count) if "rng" in document else [],
            trees_with_unscaled_gains=(
                None if version == 1 else frozenset(document.get("unscaled_gains", ()))
            ),
            schema=schema,
            classes=None if document["classes"] is None else _parse_classes(document["classes"]),
            label_transform=_parse_transform(document["labels"]),
            sorts_quantiles=bool(document.get("sorts_quantiles")),
            is_imported=imported is not None,
            ignored_best_iteration=None if imported is None else imported["ignored_best"],
            preset_result=(
                _parse_preset_result(document["preset"], schema) if "preset" in document else None
            ),
        )


def _parse_schema(
    document: dict[str, Any], feature_count: int, feature_names: tuple[str, ...] | None
) -> Schema:
    encodings = {entry["feature"]: _parse_encoding(entry) for entry in document["columns"]}
    for feature in (*encodings, *document["blank"]):
        is_valid = type(feature) is int and 0 <= feature < feature_count
        check_valid(is_valid, f"there is no feature {feature!r}")
    return Schema(
        feature_count=feature_count,
        feature_names=feature_names,
        encodings=encodings,
        missing=float(document["missing"]),
        all_missing_features=frozenset(document["blank"]),
        absent_is_missing=bool(document["absent_is_missing"]),
        was_sparse=bool(document["was_sparse"]),
    )


def _parse_tree_weights(entries: list[Any]) -> list[float]:
    weights = [float(entry) for entry in entries]
    check_valid(
        all(0 <= weight < _MAX_TREE_WEIGHT for weight in weights), "a tree weight is out of range"
    )
    return weights


def _parse_preset_result(entry: dict[str, Any], schema: Schema) -> PresetResult:
    _check_keys(entry, "params", "encoded")
    features = entry["encoded"]
    check_valid(
        all(type(feature) is int and feature in schema.categories for feature in features),
        "a feature that the preset encoded is not categorical",
    )
    return PresetResult(parse_params(entry["params"]).values, tuple(features))


def _serialize_encoding(encoding: Encoding) -> dict[str, Any]:
    if isinstance(encoding, AffineTransform):
        return {"kind": "numbers"} | _serialize_transform(encoding)
    if isinstance(encoding, TemporalEncoding):
        entry = {"kind": encoding.kind, "unit": encoding.unit}
        return entry | _serialize_transform(encoding.transform)
    if isinstance(encoding, RawCodeEncoding):
        return {"kind": "codes", "values": encoding.values}
    if encoding.is_numeric:
        return {
            "kind": "numbered categories",
            "values": encoding.values,
            "unseen": sorted(encoding.unseen_values),
            "has_negative": encoding.has_negative_values,
        }
    return {"kind": "categories", "values": encoding.values, "dtype": encoding.integer_dtype}


def _parse_encoding(entry: dict[str, Any]) -> Encoding:
    kind = entry["kind"]
    if kind == "numbers":
        return _parse_transform(entry)
    if kind in get_args(TimeKind.__value__):
        unit = entry["unit"]
        check_valid(unit in NANOSECONDS_PER_UNIT, f"{unit!r} is not a time unit")
        return TemporalEncoding(kind, unit, _parse_transform(entry))
    check_valid(
        kind in ("categories", "numbered categories", "codes"), f"{kind!r} is not a column kind"
    )
    values = tuple(entry["values"])
    is_numeric = kind != "categories"
    value_types = set(map(type, values))
    check_valid(
        value_types <= {int} or (value_types == {str} and not is_numeric),
        "a category has an invalid type",
    )
    check_valid(len(set(values)) == len(values), "a category is repeated")
    if kind != "codes":
        return _parse_category_encoding(entry, values, is_numeric)
    encoding = RawCodeEncoding(values, is_numeric=True)
    check_valid(bool(values) and encoding.fits_float32, "a code is out of range")
    return encoding


def _parse_category_encoding(
    entry: dict[str, Any], values: tuple[Any, ...], is_numeric: bool
) -> CategoryEncoding:
    """Read the keys that format 2 added. Their defaults give the meaning of format 1."""
    unseen_values = frozenset(entry.get("unseen", ()))
    check_valid(
        unseen_values <= set(values) and set(map(type, unseen_values)) <= {int},
        "an unseen value is not a category",
    )
    dtype_name = entry.get("dtype", "int64")
    is_integer_dtype = re.fullmatch(r"u?int(8|16|32|64)", dtype_name) is not None
    check_valid(is_integer_dtype, f"categories cannot have the dtype {dtype_name!r}")
    return CategoryEncoding(
        values, is_numeric, unseen_values, dtype_name, bool(entry.get("has_negative"))
    )


def _serialize_transform(transform: AffineTransform) -> dict[str, Any]:
    return {"shift": transform.shift, "scale": transform.scale}


def _parse_transform(entry: dict[str, Any]) -> AffineTransform:
    shift = float(entry["shift"])
    scale = float(entry["scale"])
    check_valid(
        math.isfinite(shift) and 0 < scale < math.inf,
        f"shift={shift} must be finite, and scale={scale} finite and positive",
    )
    return AffineTransform(shift, scale)


def _serialize_classes(classes: Array) -> dict[str, Any]:
    values = classes.astype(float) if classes.dtype.kind == "f" else classes
    return {"dtype": classes.dtype.str, "values": values.tolist()}


def _parse_classes(entry: dict[str, Any]) -> Array:
    _check_keys(entry, "dtype", "values")
    dtype_name = entry["dtype"]
    values = entry["values"]
    # NumPy's own parser also accepts structured and subarray types.
    is_scalar_type = re.fullmatch(r"[<>|]([biufU][1-9][0-9]*|O)", dtype_name) is not None
    check_valid(is_scalar_type, f"classes cannot have the dtype {dtype_name!r}")
    dtype = np.dtype(dtype_name)
    check_valid(
        dtype.itemsize * len(values) <= _MAX_CLASS_BYTES, "the classes exceed the size limit"
    )
    check_valid(set(map(type, values)) <= {bool, int, float, str}, "a class has an invalid type")
    check_valid(len(set(values)) == len(values), "a class is repeated")
    with np.errstate(all="ignore"):
        classes = np.array(values, dtype)
    check_valid(classes.tolist() == values, f"the classes do not fit the dtype {dtype_name!r}")
    return classes


def _check_keys(entry: dict[str, Any], *expected_keys: str) -> None:
    check_valid(
        entry.keys() == set(expected_keys), f"expected the keys {expected_keys}, got {tuple(entry)}"
    )
