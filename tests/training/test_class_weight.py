"""Tests the `class_weight` parameter."""

import numpy as np
import pandas as pd
import pytest

import gbrs
from support.training import X, y


@pytest.mark.parametrize("class_weight", ["balanced", {"rare": 3.0, "typical": 2 / 3}])
def test_class_weight_multiplies_sample_weight(class_weight):
    labels = pd.Series(np.where(np.arange(900) % 4, "typical", "rare"))
    multipliers = {"rare": 2, "typical": 2 / 3} if class_weight == "balanced" else class_weight
    expected = gbrs.Booster(n_estimators=3)
    expected.fit(X, labels, sample_weight=labels.map(multipliers) * 2)
    actual = gbrs.Booster(n_estimators=3, class_weight=class_weight)
    actual.fit(X, labels, sample_weight=np.full(900, 2))
    assert actual.get_dump() == expected.get_dump()
    assert str(actual.explain(X, labels)) == str(expected.explain(X, labels))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"class_weight": "balanced", "scale_pos_weight": 2}, "Set only one"),
        ({"class_weight": {"1": 2}}, r"key\(s\) '1', but the classes are 0, 1"),
        ({"class_weight": {1: -2}}, "dict of finite weights"),
        ({"class_weight": "auto"}, "balanced"),
        (
            {"class_weight": "balanced", "objective": "reg:squarederror"},
            "requires a classification objective",
        ),
    ],
)
def test_fit_rejects_invalid_class_weight(params, message):
    with pytest.raises(ValueError, match=message):
        gbrs.Booster(params).fit(X, y)
