"""Decides whether XGBoost would reproduce a model's predictions from its file.

If it would not, the file gets a booster name that other libraries reject.
"""

import math

from gbrs.data.encoding.categories import CategoryEncoding, parse_number
from gbrs.data.encoding.scaling import AffineTransform
from gbrs.data.encoding.schema import Schema
from gbrs.model.fitted_model import FittedModel


def requires_gbrs(model: FittedModel) -> bool:
    """Return whether XGBoost would silently predict other values for the training input."""
    return (
        has_gbrs_transforms(model)
        or model.core_model.has_incompatible_link
        or _is_input_misread(model.schema)
    )


def has_gbrs_transforms(model: FittedModel) -> bool:
    """Return whether the trees' input or output needs a transform that only gbrs implements."""
    return model.label_transform != AffineTransform() or not all(
        isinstance(encoding, CategoryEncoding) and is_representable(encoding)
        for encoding in model.schema.encodings.values()
    )


def is_representable(encoding: CategoryEncoding) -> bool:
    """Return whether XGBoost's schema can represent these categories."""
    if encoding.is_numeric:
        return encoding.fits_float32
    return all(isinstance(value, str) or -(2**63) <= value < 2**63 for value in encoding.values)


def _is_input_misread(schema: Schema) -> bool:
    """Return whether XGBoost accepts the training input, but reads other values from it."""
    # XGBoost's schema has no sentinel, and an absent entry is always a missing value.
    if not math.isnan(schema.missing) or (schema.was_sparse and not schema.absent_is_missing):
        return True
    is_array = schema.feature_names is None
    return any(
        encoding.has_negative_values or (is_array and _is_numeric_text(encoding))
        for encoding in schema.categories.values()
    )


def _is_numeric_text(encoding: CategoryEncoding) -> bool:
    """Return whether XGBoost would convert an object array of these categories to codes."""
    return encoding.kind == "text" and all(
        parse_number(value) is not None for value in encoding.values
    )
