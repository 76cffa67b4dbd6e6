"""Tests the behavior common to DART, random forests and multi-output trees, and their options."""

import numpy as np
import pytest

import gbrs
from gbrs import Booster
from support.ensembles import (
    DART,
    FOREST,
    MULTI_OUTPUT_TREE,
    MULTICLASS,
    compute_log_loss,
    make_multiclass_data,
)

SAMPLED_FOREST = FOREST | {"colsample_bynode": 0.5, "min_samples_leaf": 5}
LINE_SEARCH = {"split_criterion": "squared_error", "leaf_method": "line_search"}
VARIANTS = {
    "dart": DART,
    "forest": FOREST,
    "multi-output": MULTI_OUTPUT_TREE,
    "dart forest": DART | FOREST,
    "multi-output forest": MULTI_OUTPUT_TREE | SAMPLED_FOREST,
    "multi-output line search": MULTI_OUTPUT_TREE | LINE_SEARCH,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_training_resumed_from_saved_model_matches_single_run(variant):
    params = MULTICLASS | VARIANTS[variant]
    data = gbrs.DMatrix(*make_multiclass_data())
    expected = gbrs.train(params, data, 10)
    checkpoint = gbrs.train(params | {"n_jobs": 1}, data, 4).save_raw()
    resumed = gbrs.train({}, data, 6, xgb_model=checkpoint)
    assert resumed.get_dump(with_stats=True) == expected.get_dump(with_stats=True)


@pytest.mark.parametrize("variant", VARIANTS)
def test_eval_history_matches_model_at_each_round(variant):
    X, y = make_multiclass_data()
    params = MULTICLASS | VARIANTS[variant]
    eval_sets = [(X, y), (X[:200], y[:200])]
    history = Booster(params, n_estimators=6).fit(X, y, eval_set=eval_sets).evals_result()
    for round_count in (2, 6):
        model = Booster(params, n_estimators=round_count).fit(X, y)
        for (X_eval, y_eval), scores in zip(eval_sets, history.values(), strict=True):
            expected = compute_log_loss(y_eval, model.predict(X_eval))
            assert scores["mlogloss"][round_count - 1] == pytest.approx(expected, rel=1e-5)
    train_losses = history["validation_0"]["mlogloss"]
    assert train_losses[-1] < 0.95 * train_losses[0]


@pytest.mark.parametrize("variant", VARIANTS)
def test_explanations_sum_to_margins(variant):
    X, y = make_multiclass_data()
    model = Booster(MULTICLASS | VARIANTS[variant], n_estimators=6).fit(X, y)
    margins = model.predict(X, output_margin=True)
    np.testing.assert_allclose(model.predict(X, pred_contribs=True).sum(axis=2), margins, atol=1e-5)
    np.testing.assert_allclose(model.explain_prediction(X[:1]).score, margins[0])

    explanation = model.explain(X, y, round=4)
    rows = explanation.rows
    margin_updates = np.zeros(margins.shape)
    for tree_index, tree in enumerate(explanation.trees):
        value_by_leaf = {leaf.id: leaf.value for leaf in tree.leaves}
        leaf_ids = rows.leaf[:, tree_index]
        margin_updates[:, tree.output] += [value_by_leaf[leaf_id] for leaf_id in leaf_ids]
        root = tree.nodes[0]
        assert [candidate.status for candidate in root.candidates].count("chosen") == 1
        assert root.rows == np.count_nonzero(rows.sampled[:, tree_index])
    np.testing.assert_allclose(rows.score + margin_updates, rows.score_after, atol=1e-5)
    assert ("DART drops tree(s)" in str(explanation)) == ("dart" in variant)
    assert ("All outputs share" in str(explanation)) == ("multi-output" in variant)
    with pytest.raises(ValueError, match="does not reproduce round 4"):
        model.explain(X, y[::-1], round=4)


def test_approx_tree_method_equals_hist():
    X, y = make_multiclass_data()
    approx_model = Booster(MULTICLASS, tree_method="approx").fit(X, y)
    hist_model = Booster(MULTICLASS, tree_method="hist").fit(X, y)
    assert approx_model.get_dump() == hist_model.get_dump()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"booster": "gblinear"}, "grows only trees"),
        ({"device": "cuda:0"}, "runs only on the CPU"),
        ({"tree_method": "gpu_hist"}, "runs only on the CPU"),
        (MULTI_OUTPUT_TREE | {"tree_method": "exact"}, 'does not work with tree_method="exact"'),
    ],
)
def test_fit_rejects_unsupported_params(params, message):
    X, y = make_multiclass_data()
    with pytest.raises(ValueError, match=message):
        Booster(MULTICLASS | params).fit(X, y)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"sample_type": "weighted"}, "no effect unless rate_drop"),
        ({"num_parallel_tree": 2}, "copies"),
    ],
)
def test_fit_warns_about_ineffective_params(params, message):
    X, y = make_multiclass_data()
    with pytest.warns(UserWarning, match=message):
        Booster(MULTICLASS | params, n_estimators=2).fit(X, y)
