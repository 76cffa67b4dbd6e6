"""gbrs and XGBoost reproduce the numbers of the worked examples exactly."""

from itertools import product

import numpy as np
import pytest

from support.parity import fit_gbrs, fit_xgboost
from support.worked_examples import BASE_PARAMS, DOSAGES, POPCORN, STUDENTS

parametrize_tree_method = pytest.mark.parametrize("tree_method", ["exact", "hist"])


def fit_example(example, tree_method, **overrides):
    """Fit and return the gbrs model, after asserting that its four dumps equal XGBoost's."""
    params = BASE_PARAMS | example.params | {"tree_method": tree_method} | overrides
    model = fit_gbrs(params, example.X, example.y)
    reference = fit_xgboost(params, np.array(example.X, float), example.y)
    for with_stats, dump_format in product((False, True), ("text", "json")):
        options = {"with_stats": with_stats, "dump_format": dump_format}
        assert model.get_dump(**options) == reference.get_dump(**options)
    return model


def assert_float32_equal(actual, expected):
    np.testing.assert_array_equal(actual, np.array(expected, np.float32), strict=True)


@pytest.mark.parametrize(
    ("tree_method", "split"),
    [
        ("exact", "[f0<7.625] yes=1,no=2,missing=1"),
        ("hist", "[f0<8.14999962] yes=1,no=2,missing=2"),
    ],
)
def test_students_example_reproduces_tree_and_predictions(tree_method, split):
    model = fit_example(STUDENTS, tree_method)
    assert model.get_dump(with_stats=True) == [
        f"0:{split},gain=2.22222233,cover=1.19999993\n"
        "\t1:leaf=-0.333333403,cover=0.719999969\n"
        "\t2:leaf=0.5,cover=0.479999989\n"
    ]
    margins = model.predict(STUDENTS.X, output_margin=True)
    assert_float32_equal(margins, [0.07213175] * 3 + [0.9054651] * 2)
    assert_float32_equal(model.predict_proba(STUDENTS.X)[:, 1], [0.51802516] * 3 + [0.7120713] * 2)


@parametrize_tree_method
def test_students_example_has_no_split_with_default_min_child_weight(tree_method):
    model = fit_example(STUDENTS, tree_method, min_child_weight=None)
    assert model.get_dump() == ["0:leaf=-2.98023259e-08\n"]


@parametrize_tree_method
def test_root_below_min_child_weight_has_newton_leaf(tree_method):
    model = fit_example(STUDENTS, tree_method, min_child_weight=10, base_score=0.5)
    assert model.get_dump() == ["0:leaf=0.120000005\n"]


@pytest.mark.parametrize(
    ("tree_method", "root_threshold", "child_threshold", "root_gain"),
    [("exact", 15, 5, "1.33333325"), ("hist", 8, 18, "1.33333337")],
)
def test_dosages_example_reproduces_trees_and_predictions(
    tree_method, root_threshold, child_threshold, root_gain
):
    model = fit_example(DOSAGES, tree_method, n_estimators=2)
    first_dump, second_dump = model.get_dump(with_stats=True)
    assert first_dump.startswith(f"0:[f0<{root_threshold}]")
    assert f"[f0<{child_threshold}]" in first_dump
    assert f"gain={root_gain}" in first_dump
    assert "gain=2.66666675" in first_dump
    assert "leaf=0.464643508" in second_dump
    first_round_predictions = model.predict(DOSAGES.X, iteration_range=(0, 1))
    assert_float32_equal(first_round_predictions, [0.3543437, 0.6456563, 0.6456563, 0.3543437])
    assert_float32_equal(model.predict(DOSAGES.X), [0.2564231, 0.74357694, 0.74357694, 0.2564231])


def test_dosages_example_keeps_root_split_at_gamma_2_only_with_exact():
    """The root's gain is below 2, but exact prunes bottom-up and the child's gain is above 2."""
    unpruned_dump = fit_example(DOSAGES, "exact").get_dump()
    assert fit_example(DOSAGES, "exact", gamma=2).get_dump() == unpruned_dump
    assert fit_example(DOSAGES, "hist", gamma=2).get_dump() == ["0:leaf=-0\n"]


@parametrize_tree_method
def test_dosages_example_has_no_split_at_gamma_3(tree_method):
    assert fit_example(DOSAGES, tree_method, gamma=3).get_dump() == ["0:leaf=-0\n"]


@pytest.mark.parametrize(
    ("tree_method", "red_threshold", "age_threshold", "age_gain"),
    [("exact", 0.5, 38, "1.35000014"), ("hist", 1, 44, "1.35000002")],
)
def test_popcorn_example_reproduces_tree_and_predictions(
    tree_method, red_threshold, age_threshold, age_gain
):
    model = fit_example(POPCORN, tree_method)
    (dump,) = model.get_dump(with_stats=True)
    assert dump.startswith(f"0:[f4<{red_threshold}]")
    assert f"1:[f1<{age_threshold}]" in dump
    assert "gain=2.4000001" in dump
    assert f"gain={age_gain}" in dump
    young = 0.869114
    old = 0.52326995
    likes_red = 0.15357232
    assert_float32_equal(model.predict(POPCORN.X), [young, old, old, likes_red, young, young])
