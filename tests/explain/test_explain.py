"""Tests `explain`, `explain_prediction` and staged prediction."""

import dataclasses
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gbrs
from support.data import make_numeric_data
from support.parity import fit_gbrs
from support.worked_examples import BASE_PARAMS, DOSAGES, STUDENTS

parametrize_objective = pytest.mark.parametrize(
    ("params", "class_count"),
    [
        ({"objective": "reg:squarederror"}, 0),
        ({"objective": "reg:absoluteerror"}, 0),
        ({"objective": "reg:quantileerror", "quantile_alpha": 0.2}, 0),
        ({"objective": "binary:logistic", "scale_pos_weight": 2}, 2),
        ({"objective": "multi:softprob"}, 3),
        ({"objective": "multi:softmax"}, 3),
    ],
)


class ParsedHtml(HTMLParser):
    """The set of tags and the concatenated text of an HTML fragment."""

    def __init__(self, markup):
        super().__init__()
        self.tags = set()
        self.text = ""
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def explain_example(example, **overrides):
    """Fit the worked `example` with the exact method, and explain its only round."""
    params = BASE_PARAMS | example.params | {"tree_method": "exact"} | overrides
    return fit_gbrs(params, example.X, example.y).explain(example.X, example.y)


def approx(expected):
    """Return `pytest.approx` for `expected` values that are rounded to three decimals."""
    return pytest.approx(expected, abs=5e-4)


def get_output_count(class_count):
    return class_count if class_count > 2 else 1


def get_feature_index(feature_name):
    return int(feature_name.removeprefix("f"))


def iter_dumped_nodes(dumped_node):
    """Yield the nodes of a JSON tree dump in preorder."""
    yield dumped_node
    for child in dumped_node.get("children", []):
        yield from iter_dumped_nodes(child)


def test_explain_matches_students_example():
    explanation = explain_example(STUDENTS)
    assert (explanation.baseline_score, explanation.baseline_probability) == approx((0.405, 0.6))
    rows = explanation.rows
    assert rows.residual == approx([-0.6, 0.4, -0.6, 0.4, 0.4])
    assert rows.hessian == approx([0.24] * 5)
    assert rows.leaf.tolist() == [1, 1, 1, 2, 2]
    assert rows.probability_after == approx([0.518] * 3 + [0.712] * 2)
    assert rows.residual_after == approx([-0.518, 0.482, -0.518, 0.288, 0.288])

    (tree,) = explanation.trees
    candidates = tree.nodes[0].candidates
    assert [split.threshold for split in candidates] == approx([5.975, 6.675, 7.625, 8.875])
    assert [split.gain for split in candidates] == approx([1.875, 0.139, 2.222, 0.833])
    assert [split.status for split in candidates] == ["beaten", "beaten", "chosen", "beaten"]
    assert (candidates[2].left.similarity, candidates[2].right.similarity) == approx((0.889, 1.333))
    assert [leaf.output for leaf in tree.leaves] == approx([-1.111, 1.667])
    assert [leaf.value for leaf in tree.leaves] == approx([-0.333, 0.5])


def test_explain_reports_splits_blocked_by_default_min_child_weight():
    explanation = explain_example(STUDENTS, min_child_weight=None)
    (root,) = explanation.trees[0].nodes
    assert root.outcome == "blocked"
    statuses = [(candidate.status, candidate.blocked_by) for candidate in root.candidates]
    assert statuses == [("blocked", "min_child_weight")] * 4
    assert "every candidate is blocked, as a child's cover would be below" in str(explanation)


@pytest.mark.parametrize(
    ("overrides", "outcomes", "removed_count"),
    [
        ({}, ["split", "split", "no_candidates", "max_depth", "max_depth"], 0),
        ({"gamma": 2}, ["kept_for_child", "split", "no_candidates", "max_depth", "max_depth"], 0),
        ({"gamma": 3}, ["pruned", "pruned", "no_candidates", "max_depth", "max_depth"], 4),
        ({"gamma": 2, "tree_method": "hist"}, ["gamma"], 0),
        ({"max_leaves": 2}, ["split", "max_leaves", "no_candidates"], 0),
        ({"min_samples_leaf": 2}, ["no_gain"], 0),
        ({"min_samples_leaf": 3}, ["blocked"], 0),
    ],
)
def test_explain_reports_node_outcomes(overrides, outcomes, removed_count):
    (tree,) = explain_example(DOSAGES, **overrides).trees
    assert [node.outcome for node in tree.nodes] == outcomes
    assert sum(node.removed for node in tree.nodes) == removed_count
    assert str(tree).count("Node ") == sum(outcome != "max_depth" for outcome in outcomes)


@parametrize_objective
@pytest.mark.parametrize("tree_method", ["exact", "hist"])
@pytest.mark.parametrize("split_criterion", ["newton", "squared_error"])
def test_explain_is_consistent_with_model(params, class_count, tree_method, split_criterion):
    X, y = make_numeric_data(600, class_count=class_count, missing_fraction=0.15)
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 4, 600)
    base_margin = rng.normal(0, 0.3, (600, get_output_count(class_count)))
    params = params | {"tree_method": tree_method, "split_criterion": split_criterion}
    model = gbrs.Booster(params, max_depth=3, n_estimators=5)
    model.fit(X, y, sample_weight=weights, base_margin=base_margin)
    explanation = model.explain(X, y, round=3)

    rows = explanation.rows
    for margins, round_count in ((rows.score, 3), (rows.score_after, 4)):
        expected = model.predict(
            X, output_margin=True, iteration_range=(0, round_count), base_margin=base_margin
        )
        np.testing.assert_array_equal(margins, expected)
    np.testing.assert_array_equal(rows.residual_after, model.explain(X, y, round=4).rows.residual)

    is_newton = split_criterion == "newton"
    penalty = 1 if is_newton else 0

    def assert_stats_match(stats, output_index, row_mask):
        residuals = rows.residual.reshape(600, -1)[:, output_index]
        hessians = rows.hessian.reshape(600, -1)[:, output_index] if is_newton else 1
        row_count = (weights[row_mask] > 0).sum()
        residual_sum = (residuals * rows.weight)[row_mask].sum()
        cover = (hessians * rows.weight)[row_mask].sum(dtype=float)
        expected = (row_count, residual_sum, cover, residual_sum**2 / (cover + penalty))
        assert dataclasses.astuple(stats)[:4] == pytest.approx(expected, rel=1e-4, abs=1e-4)

    dumps = model.get_dump(with_stats=True, dump_format="json")
    for output_index, tree in enumerate(explanation.trees):
        leaf_ids = rows.leaf.reshape(600, -1)[:, output_index]
        dumped_root = json.loads(dumps[3 * len(explanation.trees) + output_index])
        mask_by_node = {0: np.ones(600, bool)}
        for dumped_node in iter_dumped_nodes(dumped_root):
            node = tree.nodes[dumped_node["nodeid"]]
            node_mask = mask_by_node[dumped_node["nodeid"]]
            assert_stats_match(node, output_index, node_mask)
            for candidate in node.candidates:
                values = X[:, get_feature_index(candidate.feature)]
                goes_left = np.where(
                    np.isnan(values), candidate.missing == "left", values < candidate.threshold
                )
                left_mask = node_mask & goes_left
                right_mask = node_mask & ~goes_left
                assert_stats_match(candidate.left, output_index, left_mask)
                assert_stats_match(candidate.right, output_index, right_mask)
                if candidate.status == "chosen":
                    assert np.float32(candidate.gain) == np.float32(dumped_node["gain"])
                    valid_gains = [split.gain for split in node.candidates if not split.blocked_by]
                    assert candidate.gain == max(valid_gains)
                    left_id, right_id = node.children
                    mask_by_node |= {left_id: left_mask, right_id: right_mask}
            if "leaf" in dumped_node:
                assert set(leaf_ids[node_mask & (weights > 0)]) == {node.id}


def test_explain_lists_each_one_hot_split_once():
    frame = pd.DataFrame({"color": pd.Categorical(list("aabbccdd"), categories=list("axbycd"))})
    y = [0, 0, 1, 1, 5, 5, 2, 2]
    model = gbrs.Booster(objective="reg:squarederror", n_estimators=1).fit(frame, y)
    candidates = model.explain(frame, y).trees[0].nodes[0].candidates
    assert [candidate.categories for candidate in candidates] == [["a"], ["b"], ["c"], ["d"]]
    assert [split.categories for split in candidates if split.status == "chosen"] == [["c"]]


def test_explain_reports_split_of_missing_values_below_first_bin():
    X = np.array([[1], [2], [np.nan], [np.nan]])
    y = [0, 0, 1, 1]
    model = gbrs.Booster(objective="reg:squarederror", n_estimators=1).fit(X, y)
    explanation = model.explain(X, y)
    candidates = explanation.trees[0].nodes[0].candidates
    assert [split.missing for split in candidates if split.threshold == -np.inf] == ["left"]
    assert "f0 < -inf, missing left" in str(explanation)


def test_max_candidates_keeps_chosen_split_and_covers_all_features():
    X, y = make_numeric_data(50_000, 4)
    model = gbrs.Booster(n_estimators=1, tree_method="exact").fit(X, y)
    explanation = model.explain(X, y, max_candidates=6)
    root = explanation.trees[0].nodes[0]
    assert root.candidate_count == sum(len(np.unique(column)) - 1 for column in X.T)
    assert len(root.candidates) == 6
    assert {candidate.feature for candidate in root.candidates} == {"f0", "f1", "f2", "f3"}
    assert len(str(explanation).splitlines()) < 250
    for node in model.explain(X, y, max_candidates=1).trees[0].nodes:
        statuses = [candidate.status for candidate in node.candidates]
        assert not node.children or statuses == ["chosen"]


def test_explain_uses_original_units_for_rescaled_data():
    X, y = make_numeric_data(60, 2, class_count=0)
    X = (X * 100).round().astype(np.int64)
    y = y.astype(float)
    shift = 10**12
    scale = 2**30
    model = gbrs.Booster(objective="reg:squarederror", n_estimators=1, max_depth=1)
    expected = model.fit(X, y).explain(X, y)
    actual = model.fit(X + shift, y / scale).explain(X + shift, y / scale)
    np.testing.assert_allclose(actual.rows.residual * scale, expected.rows.residual)

    actual_split = actual.trees[0].nodes[0].candidates[0]
    expected_split = expected.trees[0].nodes[0].candidates[0]
    assert actual_split.threshold - shift == expected_split.threshold
    assert actual_split.gain * scale**2 == expected_split.gain
    assert actual.trees[0].leaves[0].output * scale == expected.trees[0].leaves[0].output
    assert f"< {int(actual_split.threshold)} " in str(actual)


def test_explain_rejects_different_data_and_invalid_arguments():
    X, y = make_numeric_data()
    model = gbrs.Booster(n_estimators=3).fit(X, y)
    y_flipped = np.r_[1 - y[0], y[1:]]
    for data, options, message in [
        ((X * 2, y), {}, "does not reproduce round 0"),
        ((X, y_flipped), {"round": 2}, "does not reproduce round 2"),
        ((X, y), {"sample_weight": y + 1}, "does not reproduce"),
        ((X, y), {"base_margin": X[:, 0]}, "does not reproduce"),
        ((X, y + 1), {}, "classes"),
        ((X[:50], y[:50]), {}, "fitted on 300"),
        ((X, y), {"round": 3}, "round is .* from 0 to 2"),
        ((X, y), {"max_candidates": 2.5}, "max_candidates is 2.5"),
        ((X, y), {"round": -1}, "round is .* from 0 to 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.explain(*data, **options)


@pytest.mark.parametrize("class_count", [2, 3])
def test_reports_escape_feature_names_and_labels(class_count):
    feature_name = "<b>a & b</b>"
    class_names = np.array(["<i>no", "<u>yes\x1b[2J", "<s>maybe"])
    X, y = make_numeric_data(60, 2, class_count)
    frame = pd.DataFrame({feature_name: X[:, 0]})
    labels = class_names[y]
    objective = "multi:softprob" if class_count > 2 else None
    model = gbrs.Booster(objective=objective, n_estimators=2).fit(frame, labels)
    for report in (model.explain(frame, labels), model.explain_prediction(frame.iloc[0])):
        html = ParsedHtml(report._repr_html_())
        assert html.tags == {"div", "h4", "p", "table", "thead", "tbody", "tr", "th", "td"}
        assert feature_name in html.text
        assert "<u>yes" in html.text
        assert "\x1b" not in str(report)
        assert isinstance(dataclasses.asdict(report), dict)


@parametrize_objective
def test_explain_prediction_is_consistent_with_predict(params, class_count):
    X, y = make_numeric_data(class_count=class_count, missing_fraction=0.3)
    model = gbrs.Booster(params, n_estimators=6).fit(X, y)
    for row in X[:10]:
        explanation = model.explain_prediction(row)
        assert explanation.score == model.predict([row], output_margin=True)[0].tolist()
        leaf_ids = model.predict([row], pred_leaf=True)[0].tolist()
        assert [step.leaf for step in explanation.steps] == leaf_ids

        margins = np.float32(np.ravel(explanation.baseline))
        for tree_index, step in enumerate(explanation.steps):
            output_index = tree_index % len(margins)
            margins[output_index] += np.float32(step.contribution)
            assert step.score == margins[output_index]
            assert step.path[0].node == 0
            for split in step.path:
                np.testing.assert_equal(split.value, row[get_feature_index(split.feature)])
                assert np.isnan(split.value) or split.goes_left == (split.value < split.threshold)

        expected = model.predict_proba([row]).argmax() if class_count else model.predict([row])[0]
        assert explanation.prediction == expected
        assert "Prediction" in str(explanation)


def test_explain_prediction_accepts_row_formats_and_threshold():
    X, y = make_numeric_data(feature_count=2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = gbrs.Booster(n_estimators=3).fit(frame, np.array(["no", "yes"])[y])
    expected = model.explain_prediction(frame[:1])
    for row in (
        frame.iloc[0, ::-1],
        pl.from_pandas(frame[:1]),
        {"b": X[0, 1], "c": "extra", "a": X[0, 0]},
    ):
        assert model.explain_prediction(row) == expected

    assert model.explain_prediction(frame[:1], expected.probability).prediction == "no"
    assert model.explain_prediction(frame[:1], expected.probability - 1e-6).prediction == "yes"
    assert model.explain_prediction(frame[:1], base_margin=2.0).baseline == 2

    for row, options, message in [
        (frame, {}, "one row"),
        ({"a": 1}, {}, "'b'"),
        (frame[:1], {"threshold": 2}, "threshold"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.explain_prediction(row, **options)


@parametrize_objective
@pytest.mark.parametrize(("row_count", "max_depth"), [(0, 3), (1, 3), (5000, 3), (5000, 13)])
def test_staged_predictions_match_iteration_range(params, class_count, row_count, max_depth):
    X, y = make_numeric_data(5000, class_count=class_count, missing_fraction=0.1)
    model = gbrs.Booster(params, n_estimators=4, max_depth=max_depth, min_child_weight=0).fit(X, y)
    X_test = X[:row_count]
    base_margin = X_test[:, : get_output_count(class_count)].clip(0) > 0
    calls = [("predict", {}), ("predict", {"output_margin": True, "base_margin": base_margin})]
    if class_count:
        calls.append(("predict_proba", {}))

    for method_name, options in calls:
        predict = getattr(model, method_name)
        stages = list(getattr(model, f"staged_{method_name}")(X_test, **options))
        assert len(stages) == 4
        for round_count, actual in enumerate(stages, start=1):
            expected = predict(X_test, iteration_range=(0, round_count), **options)
            np.testing.assert_array_equal(actual, expected, strict=True)
