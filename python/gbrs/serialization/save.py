"""Serializes a booster to the content of a model file."""

from typing import Any, Literal, NamedTuple

from gbrs import _core
from gbrs.data.encoding.categories import CategoryEncoding
from gbrs.data.encoding.raw_codes import RawCodeEncoding
from gbrs.data.encoding.schema import Schema
from gbrs.model.fitted_model import FittedModel, ObjectiveConfig
from gbrs.params import UserParams
from gbrs.serialization.metadata import METADATA_ATTRIBUTE, serialize_metadata
from gbrs.serialization.objective import serialize_objective_config
from gbrs.serialization.portability import is_representable, requires_gbrs

type FileFormat = Literal["ubj", "json"]


class SavedBooster(NamedTuple):
    """The parts of a booster that a model file stores."""

    model: FittedModel
    params: UserParams
    attributes: dict[str, str]


class CategoryCodes(NamedTuple):
    """The codes that a file's splits use for one categorical feature."""

    codes: list[int]
    allows_unknown: bool
    """Whether the model also accepts codes that are not in `codes`."""


def serialize_booster(booster: SavedBooster, file_format: FileFormat) -> bytes:
    """Return the content of the model file of `booster`."""
    if METADATA_ATTRIBUTE in booster.attributes:
        raise ValueError(
            f"the attribute name {METADATA_ATTRIBUTE!r} is reserved for gbrs. Rename it."
        )
    model = booster.model
    schema = model.schema
    gbrs_metadata = serialize_metadata(model, booster.params)
    metadata: _core.ModelMetadata = {
        "attributes": booster.attributes | {METADATA_ATTRIBUTE: gbrs_metadata},
        "feature_names": list(schema.feature_names or ()),
        "feature_types": _get_feature_types(schema),
        "category_names": {
            feature: names
            for feature, encoding in schema.categories.items()
            if (names := _get_category_names(encoding))
        },
        "objective_params": _get_objective_config(model),
        "requires_gbrs": requires_gbrs(model),
    }
    return model.core_model.serialize(metadata, get_category_codes(schema), file_format=file_format)


def get_category_codes(schema: Schema) -> dict[int, CategoryCodes]:
    """Return the file's codes for each categorical feature.

    Where possible, a numeric category is its own code, so that XGBoost reads an array as gbrs does.
    """
    codes_by_feature = {}
    for feature, encoding in schema.categories.items():
        values: Any = encoding.values
        codes = values if encoding.is_numeric and encoding.fits_float32 else range(len(values))
        codes_by_feature[feature] = CategoryCodes(
            codes=list(codes), allows_unknown=isinstance(encoding, RawCodeEncoding)
        )
    return codes_by_feature


def _get_feature_types(schema: Schema) -> list[str]:
    if schema.feature_names is None and not schema.categories:
        return []
    return [
        "c" if feature in schema.categories else "float" for feature in range(schema.feature_count)
    ]


def _get_category_names(encoding: CategoryEncoding) -> tuple[str, list[int]] | list[bytes] | None:
    """Return the names by which XGBoost encodes a frame's column, or `None` if there are none."""
    if encoding.is_numeric or not encoding.values or not is_representable(encoding):
        return None
    values: Any = encoding.values
    if encoding.kind == "text":
        return [value.encode(errors="surrogatepass") for value in values]
    return encoding.integer_dtype, list(values)


def _get_objective_config(model: FittedModel) -> ObjectiveConfig:
    if model.imported is None:
        return serialize_objective_config(model.core_model, model.params)
    return model.imported.objective_config
