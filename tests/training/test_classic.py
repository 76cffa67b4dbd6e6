"""Tests classic gradient boosting: squared-error splits, line searches and quantile leaves."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_expit, log_softmax

import gbrs
from support.data import make_numeric_data
from support.worked_examples import BASE_PARAMS, POPCORN

CLASSIC_PARAMS = BASE_PARAMS | {"split_criterion": "squared_error"}
QUANTILE_ALPHA = 0.8
# Maps the name of a loss to its parameters and its class count, which is 0 for regression.
LOSS_CASES = {
    "squared": ({"objective": "reg:squarederror"}, 0),
    "absolute": ({"objective": "reg:absoluteerror"}, 0),
    "quantile": ({"objective": "reg:quantileerror", "quantile_alpha": QUANTILE_ALPHA}, 0),
    "logistic": ({"objective": "binary:logistic"}, 2),
    "softmax": ({"objective": "multi:softprob"}, 3),
}

parametrize_tree_method = pytest.mark.parametrize("tree_method", ["exact", "hist"])
parametrize_line_search = pytest.mark.parametrize(
    "leaf_method", ["line_search", "tree_line_search"]
)


def compute_losses(loss_name, y, margins):
    """Return the loss of each row."""
    if loss_name == "softmax":
        return -log_softmax(margins, axis=1)[np.arange(len(y)), y]
    if loss_name == "logistic":
        return -log_expit(np.where(y, margins, -margins))
    residuals = y - margins
    if loss_name == "squared":
        return residuals**2 / 2
    if loss_name == "absolute":
        return abs(residuals)
    return residuals * (QUANTILE_ALPHA - (residuals < 0))


def assert_is_minimizer(loss, actual):
    """Assert that the scalar function `loss` attains its minimum at `actual`."""
    minimum = minimize_scalar(loss, bounds=(-40, 40), method="bounded", options={"xatol": 1e-9}).fun
    assert loss(actual) <= minimum + 1e-6 * (1 + abs(minimum))


@parametrize_tree_method
def test_squared_error_criterion_matches_popcorn_example(tree_method):
    X, y, _ = POPCORN
    params = CLASSIC_PARAMS | {"max_leaves": 3, "grow_policy": "lossguide", "learning_rate": 0.8}
    model = gbrs.Booster(params, tree_method=tree_method).fit(X, y)
    explanation = model.explain(X, y)
    assert explanation.baseline_score == pytest.approx(0.6931, abs=5e-5)
    leaf_outputs = sorted(leaf.output for leaf in explanation.trees[0].leaves)
    assert leaf_outputs == pytest.approx([-3, -0.75, 1.5])
    assert np.unique(model.predict(X)) == pytest.approx([0.1536, 0.5233, 0.8691], abs=5e-5)


@parametrize_tree_method
def test_squared_error_criterion_matches_eight_students_example(tree_method):
    X = [[6.8, 118], [7.4, 121], [8.9, 115], [5.1, 104], [5.6, 92], [7.9, 97], [7.9, 97], [7.9, 97]]
    y = [1, 1, 1, 0, 0, 1, 0, 1]
    params = CLASSIC_PARAMS | {"max_leaves": 3, "grow_policy": "lossguide"}
    explanation = gbrs.Booster(params, tree_method=tree_method).fit(X, y).explain(X, y)
    assert explanation.baseline_score == pytest.approx(0.511, abs=5e-4)
    leaf_outputs = sorted(leaf.output for leaf in explanation.trees[0].leaves)
    assert leaf_outputs == pytest.approx([-2.667, 0.178, 1.6], abs=5e-4)


def test_squared_error_criterion_applies_reg_lambda_only_to_leaves():
    X, y = make_numeric_data()
    unregularized = gbrs.Booster(CLASSIC_PARAMS | {"reg_lambda": 0}, max_depth=3).fit(X, y)
    regularized = gbrs.Booster(CLASSIC_PARAMS | {"reg_lambda": 9}, max_depth=3).fit(X, y)
    leaf_ids = unregularized.predict(X, pred_leaf=True)
    np.testing.assert_array_equal(regularized.predict(X, pred_leaf=True), leaf_ids)

    leaf_masks = [leaf_ids == leaf_id for leaf_id in leaf_ids]
    newton_steps = [(y - 0.5)[mask].sum() / (0.25 * mask.sum() + 9) for mask in leaf_masks]
    margins = regularized.predict(X, output_margin=True)
    np.testing.assert_allclose(margins, 0.3 * np.array(newton_steps), rtol=1e-5)


@parametrize_tree_method
@pytest.mark.parametrize("split_criterion", ["newton", "squared_error"])
def test_min_samples_leaf_counts_rows_not_weight(tree_method, split_criterion):
    X, y = make_numeric_data(3000, missing_fraction=0.2)
    params = {
        "tree_method": tree_method,
        "split_criterion": split_criterion,
        "max_depth": 12,
        "n_estimators": 20,
    }
    weights = np.random.default_rng(0).uniform(1, 50, len(y))
    model = gbrs.Booster(params, min_samples_leaf=17).fit(X, y, sample_weight=weights)
    leaf_ids_by_tree = model.predict(X, pred_leaf=True).T
    assert min(np.unique_counts(leaf_ids).counts.min() for leaf_ids in leaf_ids_by_tree) == 17


@parametrize_tree_method
@pytest.mark.parametrize("is_weighted", [False, True])
@parametrize_line_search
@pytest.mark.parametrize("loss_name", LOSS_CASES)
def test_line_search_minimizes_loss(loss_name, leaf_method, is_weighted, tree_method):
    params, class_count = LOSS_CASES[loss_name]
    X, y = make_numeric_data(400, class_count=class_count)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y)) if is_weighted else np.ones(len(y))
    reg_lambda = 2
    params = params | {"n_estimators": 3, "max_depth": 2, "reg_lambda": reg_lambda}
    model = gbrs.Booster(params, tree_method=tree_method, leaf_method=leaf_method)
    model.fit(X, y, sample_weight=weights if is_weighted else None)
    explanation = model.explain(X, y, round=2)
    margins = explanation.rows.score.astype(float)
    margins_after = explanation.rows.score_after.reshape(len(y), -1)

    def make_line_objective(output_index, direction, penalty=0):
        """Return the loss as a function of the step size along `direction` in one output."""
        unit_vector = np.eye(len(explanation.trees))[output_index]
        update = np.outer(direction, unit_vector).reshape(margins.shape)

        def compute_objective(step_size):
            losses = compute_losses(loss_name, y, margins + step_size * update)
            return weights @ losses + penalty * step_size**2 / 2

        return compute_objective

    for output_index, tree in enumerate(explanation.trees):
        leaf_ids = explanation.rows.leaf.reshape(len(y), -1)[:, output_index]
        if leaf_method == "line_search":
            penalty = reg_lambda if class_count else 0
            for leaf in tree.leaves:
                objective = make_line_objective(output_index, leaf_ids == leaf.id, penalty)
                assert_is_minimizer(objective, leaf.output)
        else:
            newton_steps = {
                leaf.id: leaf.residual_sum / (leaf.hessian_sum + reg_lambda) for leaf in tree.leaves
            }
            direction = [newton_steps[leaf_id] for leaf_id in leaf_ids]
            assert_is_minimizer(make_line_objective(output_index, direction), tree.multiplier)
            for leaf in tree.leaves:
                expected = tree.multiplier * newton_steps[leaf.id]
                assert leaf.output == pytest.approx(expected, rel=1e-5)
        # The line search of the next class starts from margins that include this class's tree.
        margins.reshape(len(y), -1)[:, output_index] = margins_after[:, output_index]


@parametrize_line_search
@pytest.mark.parametrize("class_count", [2, 3])
def test_multiclass_line_search_never_increases_loss(class_count, leaf_method):
    X, y = make_numeric_data(1000, class_count=class_count)
    params = {"objective": "multi:softprob", "leaf_method": leaf_method, "learning_rate": 1}
    model = gbrs.Booster(params, max_depth=1, n_estimators=30).fit(X > 0, y)
    loss_history = [
        compute_losses("softmax", y, margins.astype(float)).mean()
        for margins in model.staged_predict(X > 0, output_margin=True)
    ]
    assert np.diff(loss_history).max() < 1e-7


def test_constant_model_warning_diagnoses_tied_labels():
    X = np.arange(100.0)[:, None]
    y = np.where(X[:, 0] < 75, 0, X[:, 0])
    params = {"split_criterion": "squared_error"}
    model = gbrs.Booster(params, objective="reg:quantileerror", quantile_alpha=0.5)
    with pytest.warns(UserWarning, match="no label is above the base score"):
        model.fit(X, -y)
    model = gbrs.Booster(params, objective="reg:absoluteerror")
    with pytest.warns(UserWarning, match="every leaf is 0"):
        model.fit(X % 2, np.where(X[:, 0] % 6 == 0, 9, 0))


@pytest.mark.parametrize("loss_name", ["squared", "absolute", "quantile", "logistic"])
def test_line_search_base_score_minimizes_loss(loss_name):
    params, class_count = LOSS_CASES[loss_name]
    X, y = make_numeric_data(13, class_count=class_count)
    if class_count:
        params = params | {"scale_pos_weight": 5}
    model = gbrs.Booster(params, leaf_method="line_search", n_estimators=0).fit(X, y)
    weights = np.where(y == 1, 5, 1)
    base_margin = float(model.predict(X, output_margin=True)[0])
    assert_is_minimizer(
        lambda margin: weights @ compute_losses(loss_name, y, np.full(len(y), margin)), base_margin
    )


def test_weighted_median_uses_midpoint_of_tie():
    model = gbrs.Booster(objective="reg:absoluteerror", leaf_method="line_search", n_estimators=0)
    for weights, expected in [(None, 3), ([3, 1, 2, 2], 3), ([5, 1, 2, 1], 1)]:
        assert model.fit(np.eye(4), [1, 2, 4, 9], sample_weight=weights).intercept_ == expected


@parametrize_line_search
@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softprob"])
def test_line_search_is_finite_on_pure_leaf(objective, leaf_method):
    X = [[1], [2], [3], [4]]
    y = [0, 0, 1, 1]
    params = BASE_PARAMS | {"objective": objective, "leaf_method": leaf_method}
    model = gbrs.Booster(params | {"n_estimators": 200, "learning_rate": 1}).fit(X, y)
    assert 10 < abs(model.predict(X, output_margin=True)).max() < 40
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], y, atol=1e-6)


@parametrize_line_search
def test_max_delta_step_clips_line_search(leaf_method):
    X, y = make_numeric_data()
    model = gbrs.Booster(BASE_PARAMS, leaf_method=leaf_method, max_delta_step=0.5).fit(X, y)
    leaves = model.explain(X, y).trees[0].leaves
    assert max(abs(leaf.output) for leaf in leaves) == pytest.approx(0.5)


@pytest.mark.parametrize(("loss_name", "alpha"), [("absolute", 0.5), ("quantile", QUANTILE_ALPHA)])
def test_squared_error_criterion_refits_leaves_to_residual_quantile(loss_name, alpha):
    params, _ = LOSS_CASES[loss_name]
    X, y = make_numeric_data(class_count=0)
    model = gbrs.Booster(params | CLASSIC_PARAMS, max_depth=2, tree_method="exact").fit(X, y)
    explanation = model.explain(X, y)
    for leaf in explanation.trees[0].leaves:
        residuals = (y - explanation.baseline_score)[explanation.rows.leaf == leaf.id]
        expected = np.quantile(residuals, alpha, method="weibull")
        assert leaf.output == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("loss_name", ["absolute", "quantile"])
@pytest.mark.parametrize(("scale", "shift"), [(2.0**-30, 0), (2.0**90, 0), (1, 1e9)])
def test_quantile_objectives_fit_labels_of_any_magnitude(loss_name, scale, shift):
    params, _ = LOSS_CASES[loss_name]
    X, y = make_numeric_data(2000, class_count=0)
    model = gbrs.Booster(params, split_criterion="squared_error", gamma=0.5, n_estimators=20)
    expected = compute_losses(loss_name, y, model.fit(X, y).predict(X)).mean()
    model.fit(X, y.astype(float) * scale + shift)
    actual = compute_losses(loss_name, y, (model.predict(X) - shift) / scale).mean()
    assert actual == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("loss_name", ["absolute", "quantile"])
@pytest.mark.parametrize("scale", [2.0**-30, 2.0**60])
def test_smoothed_objectives_are_equivariant_under_label_scaling(loss_name, scale):
    params, _ = LOSS_CASES[loss_name]
    X, y = make_numeric_data(2000, class_count=0)
    expected = gbrs.Booster(params, gamma=2, reg_alpha=1, n_estimators=5).fit(X, y)
    actual = gbrs.Booster(params, gamma=2 * scale**2, reg_alpha=scale, n_estimators=5)
    actual.fit(X, y.astype(float) * scale)
    np.testing.assert_allclose(actual.predict(X) / scale, expected.predict(X), atol=1e-4)
    expected_gains = list(expected.get_score(importance_type="gain").values())
    actual_gains = np.array(list(actual.get_score(importance_type="gain").values()))
    np.testing.assert_allclose(actual_gains / scale**2, expected_gains, rtol=1e-4)


def test_quantile_objective_requires_quantile_alpha():
    with pytest.raises(ValueError, match="needs quantile_alpha"):
        gbrs.Booster(objective="reg:quantileerror").fit(*make_numeric_data(class_count=0))


@pytest.mark.parametrize("leaf_method", ["newton", "line_search", "tree_line_search"])
@pytest.mark.parametrize("loss_name", LOSS_CASES)
def test_leaf_values_are_independent_of_thread_count(loss_name, leaf_method):
    params, class_count = LOSS_CASES[loss_name]
    X, y = make_numeric_data(30_000, class_count=class_count)
    params = params | {"split_criterion": "squared_error", "leaf_method": leaf_method}
    # After pruning, the order of a leaf's rows depends on the row blocks.
    params |= {"tree_method": "exact", "gamma": 8, "n_estimators": 3}
    weights = np.random.default_rng(0).random(len(y))
    sequential_model = gbrs.Booster(params, n_jobs=1).fit(X, y, sample_weight=weights)
    parallel_model = gbrs.Booster(params, n_jobs=2).fit(X, y, sample_weight=weights)
    assert sequential_model.get_dump() == parallel_model.get_dump()
