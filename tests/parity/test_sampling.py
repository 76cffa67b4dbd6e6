"""For the same seed, gbrs samples XGBoost's rows, features, dropped trees and ranking pairs."""

import sys

import numpy as np
import pytest
import xgboost

import gbrs
from support.data import make_numeric_data

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="XGBoost's samples depend on the C++ standard library"
)

SEEDS = [0, 7, -1, 2**40 + 3]
# Small nodes often have tied splits, which rounding decides.
BASE_PARAMS = {"max_depth": 4, "min_child_weight": 12}
GRADIENT_BASED = {"subsample": 0.4, "sampling_method": "gradient_based"}
BY_TREE_AND_LEVEL = {"subsample": 0.7, "colsample_bytree": 0.8, "colsample_bylevel": 0.6}
ALL_FRACTIONS = BY_TREE_AND_LEVEL | {"colsample_bynode": 0.7}
LOSSGUIDE = {"grow_policy": "lossguide", "max_depth": 0}
EXACT = {"tree_method": "exact"}
SOFTPROB = {"objective": "multi:softprob", "num_class": 3, "min_child_weight": 5}


def make_data(row_count=1000, feature_count=9, class_count=0):
    """Return `DMatrix` arguments whose features have fewer distinct values than bins."""
    X, y = make_numeric_data(row_count, feature_count, class_count, missing_fraction=0.05)
    return {"data": (16 * X).round(), "label": y}


def assert_same_model(model, reference, X):
    """Each row must reach the same node id in each tree, and have a close margin."""
    data = xgboost.DMatrix(X)
    leaf_ids = model.predict(X, pred_leaf=True)
    expected_leaf_ids = reference.predict(data, pred_leaf=True)
    # gbrs stores a tree with vector leaves as one tree per output.
    copy_count = leaf_ids.size // expected_leaf_ids.size
    np.testing.assert_array_equal(leaf_ids[:, ::copy_count], expected_leaf_ids)
    expected_margins = reference.predict(data, output_margin=True)
    margins = model.predict(X, output_margin=True)
    np.testing.assert_allclose(margins, expected_margins, rtol=1e-5, atol=1e-5)


def assert_sampling_parity(params, dmatrix_args, round_count=6, seeds=SEEDS):
    """Compare the libraries for each seed. XGBoost alternates between one and two threads."""
    for index, seed in enumerate(seeds):
        seeded_params = BASE_PARAMS | params | {"seed": seed, "nthread": 1 + index % 2}
        model = gbrs.train(seeded_params, gbrs.DMatrix(**dmatrix_args), round_count)
        reference = xgboost.train(seeded_params, xgboost.DMatrix(**dmatrix_args), round_count)
        assert_same_model(model, reference, dmatrix_args["data"])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "params", [{"subsample": 0.3}, {"subsample": 0.99999}, GRADIENT_BASED], ids=str
)
def test_row_samples_match_xgboost(params, is_weighted):
    dmatrix_args = make_data(10_000, 4)
    if is_weighted:
        dmatrix_args["weight"] = np.random.default_rng(0).integers(4, size=10_000) / 2
    assert_sampling_parity(params, dmatrix_args)


@pytest.mark.parametrize("class_count", [0, 2])
def test_gradient_based_samples_match_xgboost_on_many_rows(class_count):
    params = GRADIENT_BASED | ({"objective": "binary:logistic"} if class_count else {})
    assert_sampling_parity(params, make_data(300_000, 3, class_count), 4, seeds=[1])


def test_exact_row_samples_count_rows_of_zero_weight():
    dmatrix_args = make_data(10_000, 4) | {"weight": np.arange(10_000) % 3}
    # With two values for each feature, rows of zero weight cannot move XGBoost's thresholds.
    dmatrix_args["data"] = (dmatrix_args["data"] > 0).astype(np.float32)
    assert_sampling_parity(EXACT | {"subsample": 0.5, "max_depth": 2}, dmatrix_args)


@pytest.mark.parametrize(
    "params",
    [
        {"colsample_bytree": 0.5},
        {"colsample_bylevel": 0.5},
        {"colsample_bynode": 0.5},
        ALL_FRACTIONS,
        ALL_FRACTIONS | {"seed_per_iteration": True},
        ALL_FRACTIONS | {"min_child_weight": 60, "max_depth": 8},
        ALL_FRACTIONS | {"gamma": 15},
        ALL_FRACTIONS | {"max_leaves": 4},
        ALL_FRACTIONS | {"max_leaves": 7},
        ALL_FRACTIONS | {"interaction_constraints": "[[0, 1, 2], [2, 3, 4, 8]]"},
        ALL_FRACTIONS | {"num_parallel_tree": 3},
        ALL_FRACTIONS | LOSSGUIDE | {"max_leaves": 12},
        ALL_FRACTIONS | LOSSGUIDE | {"min_child_weight": 40},
        BY_TREE_AND_LEVEL | LOSSGUIDE | {"max_leaves": 5},
        BY_TREE_AND_LEVEL | LOSSGUIDE | {"max_leaves": 20},
        BY_TREE_AND_LEVEL | EXACT,
        BY_TREE_AND_LEVEL | EXACT | {"min_child_weight": 100, "max_depth": 8},
        BY_TREE_AND_LEVEL | EXACT | {"gamma": 15, "num_parallel_tree": 2},
    ],
    ids=str,
)
def test_feature_samples_match_xgboost(params):
    assert_sampling_parity(params, make_data())


def test_feature_samples_match_xgboost_when_level_has_several_batches():
    # Each of the 11 levels is full, and the limit is reached in the last level's second batch.
    X = np.random.default_rng(0).integers(2, size=(30_000, 24)).astype(np.float32)
    y = X @ np.linspace(1, 2, 24)
    params = {"colsample_bynode": 0.9, "max_depth": 12, "max_leaves": 900, "min_child_weight": 5}
    assert_sampling_parity(params | {"lambda": 0}, {"data": X, "label": y}, 2, seeds=[0])


@pytest.mark.parametrize("feature_count", [2, 3, 100, 65_535, 65_536])
def test_feature_samples_match_xgboost_for_any_feature_count(feature_count):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(60, feature_count)).astype(np.float32)
    params = {"colsample_bytree": min(0.7, 9 / feature_count), "max_depth": 1}
    assert_sampling_parity(params, {"data": X, "label": rng.normal(size=60)}, seeds=[0])


@pytest.mark.parametrize("params", [ALL_FRACTIONS, BY_TREE_AND_LEVEL | EXACT], ids=str)
@pytest.mark.parametrize("weights", [[1, 2, 3, 0.1, 0.5, 9, 1, 1, 4], [1, 0, 3, 0, 0, 0, 0, 0, 4]])
def test_weighted_feature_samples_match_xgboost(params, weights):
    assert_sampling_parity(params, make_data() | {"feature_weights": np.array(weights, float)})


@pytest.mark.parametrize("multi_strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize("params", [{}, GRADIENT_BASED, {"num_parallel_tree": 2}], ids=str)
def test_multiclass_samples_match_xgboost(params, multi_strategy):
    params = SOFTPROB | ALL_FRACTIONS | params | {"multi_strategy": multi_strategy}
    assert_sampling_parity(params, make_data(class_count=3), 4)


@pytest.mark.parametrize("class_count", [0, 3])
@pytest.mark.parametrize(
    "dropout",
    [
        {"rate_drop": 0.3},
        {"rate_drop": 0.3, "skip_drop": 0.4, "normalize_type": "forest"},
        {"rate_drop": 0.3, "sample_type": "weighted", "num_parallel_tree": 2},
        {"one_drop": 1},
        {"one_drop": 1, "sample_type": "weighted"},
        {"skip_drop": 0.5},
    ],
    ids=str,
)
def test_dropped_trees_match_xgboost(dropout, class_count):
    params = {"subsample": 0.8} | dropout | (SOFTPROB if class_count else {})
    assert_sampling_parity(params, make_data(class_count=class_count), 8)


@pytest.mark.parametrize("sample_type", ["uniform", "weighted"])
def test_dropped_multi_output_trees_match_xgboost(sample_type):
    params = SOFTPROB | {"multi_strategy": "multi_output_tree", "num_parallel_tree": 2}
    params |= {"rate_drop": 0.3, "sample_type": sample_type, "subsample": 0.8}
    assert_sampling_parity(params, make_data(class_count=3))


@pytest.mark.parametrize(
    ("objective", "pair_count"), [("rank:ndcg", 1), ("rank:map", 2), ("rank:pairwise", 4)]
)
def test_ranking_pairs_match_xgboost(objective, pair_count):
    dmatrix_args = make_data(class_count=2 if objective == "rank:map" else 4)
    dmatrix_args["qid"] = 3 * np.sort(np.random.default_rng(0).integers(50, size=1000))
    params = {
        "objective": objective,
        "lambdarank_pair_method": "mean",
        "lambdarank_num_pair_per_sample": pair_count,
        "min_child_weight": 0.5,
        "max_depth": 3,
        "subsample": 0.8,
    }
    assert_sampling_parity(params, dmatrix_args)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("estimator_name", ["XGBRegressor", "XGBRFRegressor"])
@pytest.mark.parametrize("make_state", [int, np.random.RandomState, np.random.default_rng])
def test_estimator_samples_match_xgboost(estimator_name, make_state):
    X, y = make_data().values()

    def fit_booster(library):
        params = BASE_PARAMS | {"n_estimators": 5, "subsample": 0.7, "random_state": make_state(3)}
        return getattr(library, estimator_name)(**params).fit(X, y).get_booster()

    assert_same_model(fit_booster(gbrs), fit_booster(xgboost), X)


@pytest.mark.parametrize("second_seed", [1, 2], ids=["same seed", "new seed"])
def test_continued_training_samples_match_xgboost(second_seed):
    dmatrix_args = make_data()
    params = BASE_PARAMS | ALL_FRACTIONS

    def train_twice(library):
        data = library.DMatrix(**dmatrix_args)
        init_model = library.train(params | {"seed": 1}, data, 3)
        return library.train(params | {"seed": second_seed}, data, 3, xgb_model=init_model)

    assert_same_model(train_twice(gbrs), train_twice(xgboost), dmatrix_args["data"])


def test_generator_restarts_when_training_continues_from_xgboost_file():
    dmatrix_args = make_data()
    params = BASE_PARAMS | ALL_FRACTIONS | {"seed": 1}
    content = xgboost.train(params, xgboost.DMatrix(**dmatrix_args), 3).save_raw()
    model = gbrs.train(params, gbrs.DMatrix(**dmatrix_args), 3, xgb_model=content)
    reference = xgboost.train(params, xgboost.DMatrix(**dmatrix_args), 3, xgb_model=content)
    assert_same_model(model, reference, dmatrix_args["data"])
