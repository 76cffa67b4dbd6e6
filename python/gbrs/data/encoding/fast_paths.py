"""Fast encoders for the most common serving inputs. Each returns `None` for any other input."""

import math
from typing import Any

import numpy as np

from gbrs import _core
from gbrs.data.arrays import Array
from gbrs.data.encoding.categories import CategoryEncoding
from gbrs.data.encoding.schema import Schema

# By feature name: the code of each category, or `None` for a numeric feature.
type RowEncoding = dict[str, dict[Any, int] | None]

_MAX_LOOKUP_CATEGORY = 10_000


def build_code_mapper(
    schema: Schema, missing: float, core_params: _core.Params
) -> _core.CategoryCodeMapper | None:
    """Return a mapper for arrays, if all encoded features have small integer categories."""
    lookup_tables = {}
    for feature, encoding in schema.encodings.items():
        if not (isinstance(encoding, CategoryEncoding) and encoding.is_numeric and encoding.values):
            return None
        max_category = int(max(encoding.values))
        if max_category > _MAX_LOOKUP_CATEGORY:
            return None
        # An XGBoost model lists only the categories that it splits on, so larger ones are common.
        categories = np.arange(-1, 2 * max_category + 64)
        encoded = encoding.encode(categories, missing, schema.get_feature_name(feature))
        lookup_tables[feature] = encoded.codes.tolist()
    return _core.CategoryCodeMapper(
        core_params, feature_count=schema.feature_count, lookup_tables=lookup_tables
    )


def build_row_encoding(schema: Schema) -> RowEncoding:
    """Return an empty dict unless every feature is named, and is categorical or has no encoding."""
    categories = schema.categories
    if schema.feature_names is None or len(categories) != len(schema.encodings):
        return {}
    return {
        name: categories[feature].codes if feature in categories else None
        for feature, name in enumerate(schema.feature_names)
    }


def encode_dict_row(row_encoding: RowEncoding, row: dict[Any, Any]) -> Array | None:
    """Encode a row of known categories and built-in numbers, without creating columns."""
    values = []
    for name, codes in row_encoding.items():
        # An absent key gives `row` itself, which fails the type checks below.
        value = row.get(name, row)
        if value is None:
            value = math.nan
        elif codes is not None:
            if type(value) not in (str, int) or value not in codes:
                return None
            value = codes[value]
        elif type(value) is not float and not (type(value) in (int, bool) and abs(value) < 2**53):
            return None
        values.append(value)
    return np.array([values], float) if values else None
