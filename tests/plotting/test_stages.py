"""Tests that the figures of `plot_stages` match the model's staged predictions."""

import numpy as np
import pandas as pd
import pytest

import gbrs
from support.data import make_numeric_data

SHOP_NAMES = np.array(["<$a$>", "b", "c"])


def get_stage_values(figure):
    """Return the predictions that each slider step of `figure` displays, keyed by round count."""
    values_by_stage = {}
    for step in figure.layout.sliders[0].steps:
        trace_update = step.args[0]
        (values,) = next(iter(trace_update.values()))
        values_by_stage[int(step.label)] = np.array(values)
    return values_by_stage


def evaluate_step_function(breakpoints, values, x):
    return values[np.searchsorted(breakpoints, x, side="right") - 1]


def make_shop_date_data():
    """Return a frame with a categorical column and a date column, and labels that use both."""
    rng = np.random.default_rng(0)
    shop_indices = rng.integers(0, 3, 200)
    day_offsets = rng.integers(0, 100, 200)
    dates = np.datetime64("2024-01-01") + day_offsets.astype("timedelta64[D]")
    X = pd.DataFrame({"shop": SHOP_NAMES[shop_indices], "day": dates})
    return X, 5.0 * (shop_indices == 1) + (day_offsets > 50)


@pytest.mark.parametrize(
    ("class_count", "label", "class_index"), [(2, None, 1), (2, 0, 0), (3, 1, 1)]
)
def test_surface_matches_staged_predict_proba(class_count, label, class_index):
    X, y = make_numeric_data(feature_count=2, class_count=class_count)
    objective = "multi:softmax" if class_count > 2 else None
    model = gbrs.Booster(objective=objective, n_estimators=5).fit(X, y)
    figure = gbrs.plot_stages(model, X, y, label=label)
    surface, points = figure.data
    stages = get_stage_values(figure)
    assert list(stages) == [0, 1, 2, 3, 4, 5]
    np.testing.assert_array_equal(points.z, y == class_index)
    np.testing.assert_allclose(surface.z, np.mean(y == class_index), atol=1e-3)
    np.testing.assert_array_equal(surface.z, stages[0])
    grid = [[grid_x, grid_y] for grid_y in surface.y for grid_x in surface.x]
    for stage, expected in enumerate(model.staged_predict_proba(grid), start=1):
        np.testing.assert_allclose(stages[stage].ravel(), expected[:, class_index], atol=1e-3)


def test_step_plot_changes_at_split_thresholds():
    X, y = make_numeric_data(40, 2, class_count=0)
    X = (X[:, :1] * 100).round().astype(np.int64) + 10**12
    model = gbrs.Booster(objective="reg:squarederror", n_estimators=30, tree_method="exact")
    model.fit(X, y)
    figure = gbrs.plot_stages(model, X, y, max_stages=3)
    stages = get_stage_values(figure)
    assert list(stages) == [0, 10, 20, 30]
    actual = evaluate_step_function(figure.data[0].x, stages[30], X[:, 0])
    np.testing.assert_allclose(actual, model.predict(X), atol=1e-3)


def test_saved_figure_is_self_contained_and_escapes_names(tmp_path):
    X, y = make_numeric_data(feature_count=2, missing_fraction=0.1)
    X = pd.DataFrame(X, columns=["<b>bold</b>", "b"])
    figure = gbrs.plot_stages(gbrs.Booster(n_estimators=2).fit(X, y), X, y)
    assert figure.layout.scene.xaxis.title.text == "<\u200bb>bold<\u200b/b>"
    assert len(figure.data[1].x) == len(X.dropna())
    figure.write_html(tmp_path / "stages.html")
    html = (tmp_path / "stages.html").read_text("utf-8")
    assert "Plotly.newPlot" in html
    assert 'src="http' not in html[: html.index("plotly.js v")]


def test_plot_stages_rejects_invalid_arguments():
    X, y = make_numeric_data(feature_count=3)
    with pytest.raises(ValueError, match="one or two features"):
        gbrs.plot_stages(gbrs.Booster().fit(X, y), X, y)
    model = gbrs.Booster().fit(X[:, :2], y)
    for labels, options, message in [
        (y + 1, {}, "the model's classes are 0, 1"),
        (y[:9], {}, "9 rows"),
        (y, {"label": 7}, "label is 7"),
    ]:
        with pytest.raises(ValueError, match=message):
            gbrs.plot_stages(model, X[:, :2], labels, **options)


def test_plot_stages_ends_at_best_iteration_of_estimator():
    X, y = make_numeric_data(feature_count=2, class_count=3)
    y = np.array(["a", "b", "$c$"])[y]
    model = gbrs.GBRSClassifier(early_stopping_rounds=3)
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    figure = gbrs.plot_stages(model, X, y, label="$c$")
    assert max(get_stage_values(figure)) == model.best_iteration + 1
    np.testing.assert_array_equal(figure.data[1].z, y == "$c$")
    assert figure.layout.scene.zaxis.title.text == "probability of class $c$"


@pytest.mark.parametrize("column", ["shop", "day"])
def test_step_plot_supports_categories_and_dates(column):
    X, y = make_shop_date_data()
    model = gbrs.GBRSRegressor(n_estimators=5).fit(X[[column]], y)
    figure = gbrs.plot_stages(model, X[[column]], y)
    line, points = figure.data
    actual = evaluate_step_function(line.x, get_stage_values(figure)[5], points.x)
    np.testing.assert_allclose(actual, model.predict(X[[column]]), atol=1e-3)

    escaped_values = X[column].astype(str).replace("<$a$>", "&lt;&#36;a&#36;&gt;")
    expected_labels = dict(zip(points.x, escaped_values, strict=True))
    axis = figure.layout.xaxis
    ticks = zip(axis.tickvals, axis.ticktext, strict=True)
    actual_labels = {x: text for x, text in ticks if x in expected_labels}
    assert len(actual_labels) >= 2
    assert actual_labels.items() <= expected_labels.items()


def test_surface_is_constant_within_each_category():
    X, y = make_shop_date_data()
    X["day"] = X["day"].dt.day_of_year
    model = gbrs.GBRSRegressor(n_estimators=5).fit(X, y)
    figure = gbrs.plot_stages(model, X, y)
    shops = np.repeat(SHOP_NAMES, 2)
    grid = pd.DataFrame([{"shop": shop, "day": day} for day in figure.data[0].y for shop in shops])
    np.testing.assert_allclose(get_stage_values(figure)[5].ravel(), model.predict(grid), atol=1e-3)


def test_plot_stages_rejects_high_cardinality_feature():
    X = pd.DataFrame({"town": [f"t{row % 70}" for row in range(280)]})
    y = np.arange(280.0)
    with pytest.raises(ValueError, match="'town' has 70 categories"):
        gbrs.plot_stages(gbrs.GBRSRegressor(n_estimators=1).fit(X, y), X, y)
