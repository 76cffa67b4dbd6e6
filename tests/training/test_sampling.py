"""Tests row and feature sampling."""

import numpy as np
import pytest

import gbrs
from support.data import make_numeric_data
from support.parity import fit_gbrs

SAMPLING_PARAMS = {
    "subsample": 0.6,
    "colsample_bytree": 0.8,
    "colsample_bylevel": 0.8,
    "colsample_bynode": 0.7,
}

parametrize_tree_method = pytest.mark.parametrize("tree_method", ["exact", "hist"])
parametrize_sampling_method = pytest.mark.parametrize(
    "sampling_method", ["uniform", "gradient_based"]
)


def get_candidate_features(nodes):
    """Return the set of features that have a split candidate in any of `nodes`."""
    return {candidate.feature for node in nodes for candidate in node.candidates}


@parametrize_tree_method
@parametrize_sampling_method
def test_sampling_depends_only_on_seed(tree_method, sampling_method):
    X, y = make_numeric_data(40_000, 12, class_count=3, missing_fraction=0.1)
    params = SAMPLING_PARAMS | {"objective": "multi:softprob", "n_estimators": 3}
    params |= {"tree_method": tree_method, "sampling_method": sampling_method}

    def fit_and_dump(**overrides):
        return gbrs.Booster(params, **overrides).fit(X, y).get_dump(with_stats=True)

    assert fit_and_dump(n_jobs=1) == fit_and_dump(n_jobs=2, seed=0) != fit_and_dump(random_state=1)


@pytest.mark.parametrize("make_rng", [np.random.RandomState, np.random.default_rng])
def test_random_state_accepts_numpy_generator(make_rng):
    X, y = make_numeric_data()

    def fit_and_dump(seed):
        return gbrs.Booster(subsample=0.5, random_state=make_rng(seed)).fit(X, y).get_dump()

    assert fit_and_dump(1) == fit_and_dump(1) != fit_and_dump(2)


@pytest.mark.parametrize("leaf_method", ["newton", "line_search", "tree_line_search"])
@pytest.mark.parametrize("split_criterion", ["newton", "squared_error"])
@parametrize_sampling_method
@pytest.mark.parametrize("objective", ["binary:logistic", "reg:squarederror"])
def test_subsampled_tree_equals_tree_fit_on_weighted_sample(
    objective, sampling_method, split_criterion, leaf_method
):
    X, y = make_numeric_data(2000, class_count=2 if objective == "binary:logistic" else 0)
    params = {
        "objective": objective,
        "split_criterion": split_criterion,
        "leaf_method": leaf_method,
        "tree_method": "exact",
        "max_depth": 3,
    }
    model = gbrs.Booster(params, n_estimators=4, subsample=0.4, sampling_method=sampling_method)
    # Replaying round 3 also checks that earlier rounds updated the margins of out-of-bag rows.
    rows = model.fit(X, y).explain(X, y, round=3).rows
    assert np.mean(rows.sampled > 0) == pytest.approx(0.4, abs=0.04)

    single_tree = gbrs.Booster(params, n_estimators=1)
    single_tree.fit(X, y, sample_weight=rows.sampled, base_margin=rows.score)
    margins = single_tree.predict(X, output_margin=True, base_margin=rows.score)
    np.testing.assert_allclose(margins, rows.score_after, atol=1e-5)


def test_gradient_based_sampling_favors_large_residuals_without_bias():
    X, y = make_numeric_data(50_000, class_count=0)
    params = {
        "objective": "reg:squarederror",
        "subsample": 0.2,
        "sampling_method": "gradient_based",
    }
    rows = gbrs.Booster(params, n_estimators=1).fit(X, y).explain(X, y).rows
    magnitudes = abs(rows.residual)
    assert magnitudes[rows.sampled > 0].mean() > 1.3 * magnitudes.mean()
    assert (magnitudes * rows.sampled).mean() == pytest.approx(magnitudes.mean(), rel=0.03)
    assert rows.sampled.mean() == pytest.approx(1, abs=0.04)


def test_gradient_based_sampling_keeps_sample_fraction_with_outlier_gradients():
    X, y = make_numeric_data(5000)
    # Only the first 10 rows are misclassified, so all other gradients are almost 0.
    margins = np.where(y, 12.0, -12.0) * np.where(np.arange(5000) < 10, -1, 1)
    model = gbrs.Booster(subsample=0.3, sampling_method="gradient_based", n_estimators=1)
    with pytest.warns(UserWarning, match="no tree has a split"):
        rows = model.fit(X, y, base_margin=margins).explain(X, y).rows
    assert rows.sampled[:10].tolist() == [1] * 10
    assert np.mean(rows.sampled > 0) == pytest.approx(0.3, abs=0.03)


def test_row_samples_are_independent_across_trees():
    X, y = make_numeric_data(5000, class_count=3)
    model = gbrs.Booster(objective="multi:softprob", subsample=0.5, n_estimators=2).fit(X, y)
    samples = np.hstack([model.explain(X, y, round_index).rows.sampled for round_index in (0, 1)])
    np.testing.assert_allclose(np.corrcoef(samples.T), np.eye(6), atol=0.06)


@parametrize_tree_method
def test_feature_samples_are_nested_and_uniform(tree_method):
    X, y = make_numeric_data(400, 40, class_count=0)
    fractions = {"colsample_bytree": 0.5, "colsample_bylevel": 0.5, "colsample_bynode": 0.55}
    params = {"objective": "reg:squarederror", "max_depth": 4, "min_child_weight": 15}
    model = gbrs.Booster(params | fractions, tree_method=tree_method, n_estimators=80).fit(X, y)

    root_features = []
    for round_index in range(80):
        tree = model.explain(X, y, round_index, max_candidates=40).trees[0]
        nodes = [node for node in tree.nodes if node.candidates]
        assert {len(get_candidate_features([node])) for node in nodes} == {5}
        assert len(get_candidate_features(nodes)) <= 20
        for depth in range(4):
            assert len(get_candidate_features(node for node in nodes if node.depth == depth)) <= 10
        root_features += get_candidate_features(nodes[:1])

    sample_counts = np.unique_counts(root_features).counts
    assert len(sample_counts) == 40
    assert sample_counts.max() < 25


@parametrize_tree_method
@parametrize_sampling_method
@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror"])
def test_empty_sample_produces_zero_leaf(objective, sampling_method, tree_method):
    X, y = make_numeric_data(5, class_count=0)
    params = {
        "objective": objective,
        "tree_method": tree_method,
        "reg_lambda": 0,
        "subsample": 1e-30,
        "sampling_method": sampling_method,
        "colsample_bytree": 1e-6,
    }
    model = fit_gbrs(params, X, y)
    assert set(model.get_dump()) == {"0:leaf=0\n"}
    assert "0 rows" in str(model.explain(X, y))
