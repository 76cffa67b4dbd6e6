"""Tests the lifecycle of a `Booster`, and its limits."""

import copy
import inspect

import numpy as np
import pytest

import gbrs
from support.data import make_numeric_data

X, y = make_numeric_data()


def test_unfitted_booster_raises_not_fitted_error():
    model = gbrs.Booster(max_depth=3)
    assert repr(model) == "Booster(max_depth=3)"
    assert not hasattr(model, "classes_")
    for call in (lambda: model.predict(X), lambda: model.predict_proba(X), model.get_dump):
        with pytest.raises(gbrs.NotFittedError, match="Call fit"):
            call()


def test_fit_discards_previous_model():
    X_other, y_other = make_numeric_data(feature_count=3, class_count=3)
    model = gbrs.Booster(objective="multi:softprob", n_estimators=3)
    expected = model.fit(X, y).get_dump()
    assert model.fit(X_other, y_other).predict(X_other).shape == (300, 3)
    assert model.fit(X, y).get_dump() == expected


def test_failed_fit_preserves_previous_model():
    model = gbrs.Booster(n_estimators=3).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X[:, :2], y + 5, sample_weight=-np.ones(len(y)))
    np.testing.assert_array_equal(model.predict(X), expected)
    assert model.classes_.tolist() == [0, 1]


def test_copy_is_equal_and_independent():
    model = gbrs.Booster(n_estimators=3).fit(X, y)
    for model_copy in (copy.deepcopy(model), copy.copy(model), model.copy()):
        np.testing.assert_array_equal(model_copy.predict(X), model.predict(X))
        model_copy.update((X, y))
        model_copy.set_attr(note="copy")
        assert (model.num_boosted_rounds(), model.attributes()) == (3, {})


def test_model_without_trees_predicts_intercept():
    model = gbrs.Booster(n_estimators=0).fit(X[:100], np.arange(100) < 25)
    assert model.get_dump() == []
    assert model.intercept_.tolist() == [0.25]
    np.testing.assert_allclose(model.predict(X), 0.25, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "error_type"),
    [
        ({"iteration_range": (0, 4)}, ValueError),
        ({"iteration_range": (2, 1)}, ValueError),
        ({"iteration_range": (-1, 2)}, ValueError),
        ({"iteration_range": 2}, TypeError),
        ({"iteration_range": (0, 1.5)}, TypeError),
        ({"output_margin": True, "pred_leaf": True}, ValueError),
        ({"base_margin": np.zeros(7)}, ValueError),
    ],
)
def test_predict_error_names_invalid_option(options, error_type):
    option_name = next(iter(options))
    with pytest.raises(error_type, match=option_name):
        gbrs.Booster(n_estimators=3).fit(X, y).predict(X, **options)


def test_predict_proba_rejects_regression_model():
    with pytest.raises(ValueError, match="no classes"):
        gbrs.Booster(objective="reg:squarederror").fit(X, y).predict_proba(X)


def test_predict_and_dump_support_very_deep_tree():
    row_count = 3000
    column = np.arange(row_count)[:, None]
    labels = np.arange(row_count) % 2
    params = {"max_depth": 0, "n_estimators": 1, "learning_rate": 1, "reg_lambda": 0}
    model = gbrs.Booster(params, objective="reg:squarederror", tree_method="exact")
    np.testing.assert_allclose(model.fit(column, labels).predict(column), labels, atol=1e-6)
    assert "\t" * 2000 in model.get_dump()[0]
    assert model.get_dump(dump_format="json")[0].count("leaf") == row_count


def test_memory_error_reports_required_size():
    X_oversized = np.broadcast_to(np.float32(1), (1_000_000, 10_000_000))
    with pytest.raises(MemoryError, match=r"needs 20000\.0 GB"):
        gbrs.Booster().fit(X_oversized, np.arange(len(X_oversized)) % 2)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("shape", [(2**31, 1), (2, 2**24 + 1)])
def test_fit_rejects_shape_above_limit(shape, dtype):
    with pytest.raises(ValueError, match="the limit is"):
        gbrs.Booster().fit(np.broadcast_to(np.ones(1, dtype), shape), [0, 1])


def test_public_signatures_can_be_inspected():
    """`inspect.signature` must not evaluate an annotation that names an optional library."""
    exports = [getattr(gbrs, name) for name in dir(gbrs) if not name.startswith("_")]
    members = [member for export in exports for _, member in inspect.getmembers(export)]
    signatures = {
        function.__name__: inspect.signature(function)
        for function in filter(inspect.isfunction, exports + members)
        if "gbrs" in function.__module__
    }
    assert "ax" in signatures["plot_tree"].parameters
    assert "trees_to_dataframe" in signatures
