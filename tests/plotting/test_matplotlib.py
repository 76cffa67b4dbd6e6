"""Tests that the matplotlib plots match the model and are legible."""

import itertools
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import gbrs
from gbrs.plotting.diagram import Box, draw_diagram
from support.data import make_numeric_data

plt.switch_backend("agg")

NAMES_WITH_SPECIAL_CHARACTERS = ["$\\oops{$", "_hidden", "a<b>\nc", "\\$5"]
EDGE_LABELS = ("yes", "no", "yes, missing", "no, missing")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def fit_regressor(X, y, n_estimators=1, **params):
    return gbrs.GBRSRegressor(n_estimators=n_estimators, **params).fit(X, y)


def get_strings(texts):
    return [text.get_text() for text in texts]


def get_node_texts(ax):
    return [text for text in ax.texts if text.get_text() not in EDGE_LABELS]


def get_edge_texts(ax):
    return [text for text in ax.texts if text.get_text() in EDGE_LABELS]


def select_branch(condition, value):
    """Return "yes", "no" or "missing" for a feature's `value` and a plotted split `condition`."""
    if pd.isna(value):
        return "missing"
    if " in " in condition:
        return "yes" if repr(value) in condition else "no"
    _, threshold = condition.split(" < ")
    return "yes" if np.float32(value) < np.float32(threshold) else "no"


def test_plot_importance_accepts_xgboost_arguments():
    model = fit_regressor(*make_numeric_data(class_count=0), n_estimators=5)
    scores = model.get_booster().get_score(importance_type="gain")
    top_features = sorted(scores, key=scores.get)[-3:]
    options = {"importance_type": "gain", "max_num_features": 3, "values_format": "{v:.1f}"}
    style = {"height": 0.5, "xlim": (0, 99), "title": None, "xlabel": "x", "color": "r"}
    for source in (model, model.get_booster(), scores):
        _, input_ax = plt.subplots()
        ax = gbrs.plot_importance(source, ax=input_ax, **style, **options)
        assert ax is input_ax
        assert get_strings(ax.get_yticklabels()) == top_features
        assert [bar.get_width() for bar in ax.patches] == [scores[name] for name in top_features]
        assert get_strings(ax.texts) == [f"{scores[name]:.1f}" for name in top_features]
        assert (ax.get_xlim(), ax.get_title(), ax.get_xlabel()) == ((0, 99), "", "x")
        assert (ax.patches[0].get_height(), ax.patches[0].get_facecolor()) == (0.5, (1, 0, 0, 1))


def test_plot_tree_paths_lead_to_predicted_leaves():
    X, y = make_numeric_data(600, 3, class_count=0, missing_fraction=0.2)
    X = pd.DataFrame(X.round(1), columns=["a", "b", "c"])
    X["c"] = X["c"].clip(-2, 2).round().map(dict(zip(range(-2, 3), "qtprs", strict=True)))
    model = fit_regressor(X, y, max_depth=4, base_score=0)
    ax = gbrs.plot_tree(model, rankdir="TB")
    assert any(" in {" in text for text in get_strings(ax.texts))

    # Each edge has three segments: out of the parent, across to the label, and into the child.
    segments = ax.collections[0].get_segments()
    labels = get_strings(get_edge_texts(ax))
    edges_by_position = {}
    for outgoing, incoming, label in zip(segments[::3], segments[2::3], labels, strict=True):
        edges_by_position.setdefault(tuple(outgoing[0]), {})[label] = tuple(incoming[-1])
    text_by_position = {text.get_position(): text.get_text() for text in get_node_texts(ax)}
    # The y axis is inverted, so the root has the smallest y coordinate.
    root_position = min(text_by_position, key=lambda position: position[1])

    for row, expected in zip(X.to_dict("records"), model.predict(X), strict=True):
        position = root_position
        while position in edges_by_position:
            condition = text_by_position[position]
            feature_name = condition[0]
            branch = select_branch(condition, row[feature_name])
            edges = edges_by_position[position]
            (position,) = (child for label, child in edges.items() if branch in label.split(", "))
        leaf_value = float(text_by_position[position].removeprefix("leaf = "))
        assert leaf_value == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("rankdir", "figure_inches"), [(None, None), ("TB", None), ("RL", None), ("BT", 30), (None, 12)]
)
def test_plot_tree_has_no_overlaps_at_default_depth(rankdir, figure_inches):
    X, y = make_numeric_data(2000, 4, class_count=0)
    model = fit_regressor(pd.DataFrame(X, columns=["long_" * 40, "two words " * 5, "c", "d"]), y)
    input_ax = None
    if figure_inches:
        _, input_ax = plt.subplots(figsize=(figure_inches, figure_inches))
    ax = gbrs.plot_tree(model, rankdir=rankdir, ax=input_ax, with_stats=True)
    ax.figure.canvas.draw()

    node_extents = [patch.get_window_extent() for patch in ax.patches]
    assert len(node_extents) == len(model.get_booster().trees_to_dataframe()) > 80
    label_extents = [text.get_window_extent() for text in get_edge_texts(ax)]
    extent_pairs = itertools.combinations(node_extents + label_extents, 2)
    assert not any(first.overlaps(second) for first, second in extent_pairs)
    for extent, text in zip(node_extents, get_node_texts(ax), strict=True):
        text_corners = text.get_window_extent().corners()
        assert all(extent.padded(1).contains(*corner) for corner in text_corners)
        assert all(ax.bbox.contains(*corner) for corner in extent.corners())
    if rankdir is None and figure_inches is None:
        assert get_node_texts(ax)[0].get_fontsize() > 8


def test_plot_tree_truncates_large_tree():
    model = fit_regressor(*make_numeric_data(6000, class_count=0), max_depth=40, reg_lambda=0)
    ax = gbrs.plot_tree(model)
    assert ax.get_title().startswith("Tree 0, to depth 6 of ")
    assert ax.figure.get_size_inches().max() < 41

    leaf_count = (model.get_booster().trees_to_dataframe().Feature == "Leaf").sum()
    (root_text,) = get_strings(gbrs.plot_tree(model, max_depth=0).texts)
    assert root_text.endswith(f"… {leaf_count:,} leaves")
    with pytest.raises(ValueError, match="draws at most 2047"):
        gbrs.plot_tree(model, max_depth=40)


def test_draw_diagram_handles_depth_beyond_recursion_limit():
    boxes = {}
    for depth in range(1100):
        boxes[2 * depth] = Box("a", "w", depth, (2 * depth + 1, 2 * depth + 2), "yes", "k")
        boxes[2 * depth + 1] = Box("b", "w", depth + 1, (), "no", "k")
    boxes[2200] = boxes[2199]
    ax = draw_diagram(boxes, rankdir=None, ax=None)
    assert len(ax.patches) == 2201
    assert ax.figure.get_size_inches().max() < 41


def test_plot_tree_formats_single_leaf_classes_and_dates():
    X, y = make_numeric_data(class_count=3)
    assert get_strings(gbrs.plot_tree(fit_regressor(X, np.ones(300))).texts) == ["leaf = 0"]

    model = gbrs.GBRSClassifier(n_estimators=2, max_depth=1).fit(X, np.array(["a", "b", "c"])[y])
    assert gbrs.plot_tree(model, num_trees=4).get_title() == "Tree 4, class b"
    assert gbrs.plot_tree(model, tree_idx=-1).get_title() == "Tree 5, class c"

    dates = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=20)})
    ax = gbrs.plot_tree(fit_regressor(dates, np.arange(20) // 10))
    assert ax.texts[0].get_text() == "day < 2024-01-11"


@pytest.mark.parametrize(("first_round", "save_best"), [(0, False), (2, False), (2, True)])
def test_plot_learning_curve_marks_best_iteration(first_round, save_best):
    X, y = make_numeric_data(600, class_count=0)
    train_data = gbrs.DMatrix(X[:400], y[:400])
    test_data = gbrs.DMatrix(X[400:], y[400:])
    params = {"eval_metric": ["mae", "rmse"], "eta": 0.2}
    model = gbrs.train(
        params,
        train_data,
        100,
        evals=[(train_data, "train"), (test_data, "test")],
        callbacks=[gbrs.callback.EarlyStopping(rounds=4, save_best=save_best)],
        xgb_model=gbrs.train(params, train_data, first_round) if first_round else None,
        verbose_eval=False,
    )
    history = model.evals_result()

    ax = gbrs.plot_learning_curve(model)
    _, test_line, best_round_line = ax.lines
    rounds, scores = test_line.get_data()
    expected = ("rmse", first_round, history["test"]["rmse"])
    assert (ax.get_ylabel(), rounds[0], list(scores)) == expected
    assert rounds[scores.argmin()] == best_round_line.get_xdata()[0] == model.best_iteration
    legend_labels = get_strings(ax.get_legend().texts)
    assert legend_labels == ["train", "test", f"best round: {model.best_iteration}"]

    lines = gbrs.plot_learning_curve(history, metric="mae").lines
    assert [list(line.get_ydata()) for line in lines] == [history[name]["mae"] for name in history]


@pytest.mark.parametrize("options", [{}, {"as_pandas": False}, {"details": True}])
def test_plot_learning_curve_draws_std_band_for_cv(options):
    # The name ends with "-mean", which is also a suffix of the columns that `cv` returns.
    metric_name = "my-custom-mean"

    def compute_mean_prediction(predictions, data):
        return metric_name, float(predictions.mean())

    data = gbrs.DMatrix(*make_numeric_data(class_count=0))
    result = gbrs.cv({}, data, 5, custom_metric=compute_mean_prediction, **options)
    history = getattr(result, "history", result)
    mean = np.array(history[f"test-{metric_name}-mean"])
    std = np.array(history[f"test-{metric_name}-std"])

    ax = gbrs.plot_learning_curve(result)
    legend_labels = get_strings(ax.get_legend().texts)
    assert (ax.get_ylabel(), legend_labels) == (metric_name, ["train", "test"])
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), mean)
    band_y = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert set(band_y) == {*(mean - std), *(mean + std)}


@pytest.mark.parametrize("name", NAMES_WITH_SPECIAL_CHARACTERS)
def test_plots_render_names_literally(name):
    model = fit_regressor(pd.DataFrame({name: [0.0, 0, 1, 1]}), [0, 0, 1, 1])
    importance_ax = gbrs.plot_importance(model)
    tree_ax = gbrs.plot_tree(model)
    curve_ax = gbrs.plot_learning_curve({name: {name: [2, 1]}})
    for text in [
        *importance_ax.get_yticklabels(),
        tree_ax.texts[0],
        *curve_ax.get_legend().texts,
        curve_ax.yaxis.label,
    ]:
        text.figure.canvas.draw()
        assert text.get_text().startswith(name)
        assert not text.get_parse_math()


def test_plots_validate_arguments():
    model = fit_regressor(*make_numeric_data(class_count=0))
    for plot_function, source, options, message in [
        (gbrs.plot_importance, {}, {}, "no importances"),
        (gbrs.plot_importance, model, {"fmap": "names.txt"}, "feature_names"),
        (gbrs.plot_importance, gbrs.GBRSRegressor(), {}, "Call fit first"),
        (gbrs.plot_tree, model, {"tree_idx": 1}, "tree_idx is 1"),
        (gbrs.plot_tree, model, {"tree_idx": 1, "num_trees": 2}, "older name"),
        (gbrs.plot_tree, model, {"rankdir": "UP"}, "rankdir is 'UP'"),
        (gbrs.plot_learning_curve, model, {}, "no scores"),
        (gbrs.plot_learning_curve, {"a": {"rmse": [1]}}, {"metric": "auc"}, "metrics are 'rmse'"),
        (gbrs.plot_learning_curve, {"rmse": [1]}, {}, "'rmse' is neither"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot_function(source, **options)
    with pytest.raises(TypeError, match="expected a Booster"):
        gbrs.plot_tree("model.json")
    assert not plt.get_fignums()
    with pytest.warns(UserWarning, match="'size', 'shape' will have no effect"):
        gbrs.plot_tree(model, max_depth=1, size="9,9", leaf_node_params={"shape": "box"})


def test_plotting_dependencies_are_imported_lazily(monkeypatch):
    script = "import gbrs, sys; assert not {'matplotlib', 'plotly', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        gbrs.plot_importance({"a": 1})
