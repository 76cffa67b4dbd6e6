"""Compares cuts and predictions with XGBoost's bit for bit, and pins the deliberate differences."""

from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse
import xgboost

import gbrs
from support.data import make_numeric_data
from support.parity import assert_parity, fit_xgboost

WEIGHT_KINDS = ["none", "real", "two classes", "integers with zeros", "extreme"]


def make_cut_columns(rng, row_count, max_bin):
    """Return columns with ties, runs, missing values, and orders that are hard for quicksort."""
    rows = np.arange(row_count)
    normal_values = rng.normal(size=row_count)
    columns = [
        normal_values,
        np.sort(normal_values),
        -np.exp(rng.normal(0, 5, row_count)),
        (rng.normal(size=row_count) * 4 * max_bin).round(),
        rng.integers(0, max_bin, row_count),
        rng.integers(0, max_bin + 1, row_count),
        rng.integers(0, 2 * max_bin, row_count),
        np.where(rng.random(row_count) < 0.7, 0, rng.random(row_count)),
        np.where(rng.random(row_count) < 0.98, 0, rng.normal(size=row_count)),
        np.where(rows % 3 == 1, np.nan, rng.random(row_count)),
        rng.normal(size=row_count)[rows // 5],
        # A triangle wave exhausts the recursion depth of `std::sort`, which then uses heapsort.
        abs(rows % (12 * max_bin) - 6 * max_bin),
        np.full(row_count, -3.5),
        np.full(row_count, np.nan),
    ]
    return np.column_stack(columns).astype(np.float32)


def make_weights(rng, row_count, kind):
    weights_by_kind = {
        "real": rng.exponential(size=row_count),
        "two classes": rng.choice([0.55, 5.3], row_count, p=[0.9, 0.1]),
        "integers with zeros": np.where(np.arange(row_count) % 2, 0, rng.integers(1, 4, row_count)),
        "extreme": np.exp(rng.normal(0, 8, row_count)),
    }
    return weights_by_kind.get(kind)


def assert_cuts_equal(actual_data, expected_data):
    arrays = zip(actual_data.get_quantile_cut(), expected_data.get_quantile_cut(), strict=True)
    for actual_array, expected_array in arrays:
        np.testing.assert_array_equal(actual_array, expected_array, strict=True)


# At 49 bins, rounding adds 1 to the capacity of XGBoost's sketch.
@pytest.mark.parametrize("max_bin", [2, 3, 16, 49, 255, 256, 300])
@pytest.mark.parametrize("weight_kind", WEIGHT_KINDS)
def test_cuts_match_xgboost(max_bin, weight_kind):
    rng = np.random.default_rng(max_bin)
    # The capacity changes at these sizes, or the column starts to need a second chunk.
    boundaries = [max_bin, 2 * max_bin, 4 * max_bin + 1, 8 * max_bin + 1, 16 * max_bin + 3]
    boundary_counts = [boundary + offset for boundary in boundaries for offset in range(3)]
    for row_count in [1, *boundary_counts, 32 * max_bin, 40_000]:
        X = make_cut_columns(rng, row_count, max_bin)
        options = {"weight": make_weights(rng, row_count, weight_kind), "max_bin": max_bin}
        assert_cuts_equal(gbrs.QuantileDMatrix(X, **options), xgboost.QuantileDMatrix(X, **options))


@pytest.mark.parametrize("weight_kind", ["none", "real"])
def test_cuts_match_xgboost_on_million_rows(weight_kind):
    rng = np.random.default_rng(0)
    X = make_cut_columns(rng, 1_100_000, 256)[:, [0, 3, 7]]
    weights = make_weights(rng, len(X), weight_kind)
    expected = xgboost.QuantileDMatrix(X, weight=weights)
    assert_cuts_equal(gbrs.QuantileDMatrix(X, weight=weights), expected)


def test_cuts_match_xgboost_when_counts_exceed_float32_precision():
    X = np.zeros((2**24 + 1_000_001, 1), np.float32)
    X[:900_000, 0] = np.random.default_rng(0).normal(size=900_000)
    expected = xgboost.QuantileDMatrix(X)
    assert_cuts_equal(gbrs.QuantileDMatrix(X), expected)
    assert_cuts_equal(gbrs.QuantileDMatrix(scipy.sparse.csr_array(X)), expected)


@pytest.mark.parametrize("weight_kind", WEIGHT_KINDS)
@pytest.mark.parametrize("sparse_absent", ["zero", "missing"])
def test_sparse_cuts_match_xgboost(sparse_absent, weight_kind):
    rng = np.random.default_rng(0)
    X = make_cut_columns(rng, 20_000, 64)
    sparse_matrix = scipy.sparse.csr_array(X)
    options = {"weight": make_weights(rng, len(X), weight_kind), "max_bin": 64}
    data = gbrs.QuantileDMatrix(sparse_matrix, rng.normal(size=len(X)), **options)
    gbrs.train({"sparse_absent": sparse_absent}, data, 1)
    xgboost_input = X if sparse_absent == "zero" else sparse_matrix
    assert_cuts_equal(data, xgboost.QuantileDMatrix(xgboost_input, **options))


@pytest.mark.parametrize("weight_kind", WEIGHT_KINDS)
def test_cuts_of_batches_and_dmatrix_match_xgboost(weight_kind):
    rng = np.random.default_rng(0)
    X = make_cut_columns(rng, 20_000, 256)
    weights = make_weights(rng, len(X), weight_kind)
    expected = xgboost.DMatrix(X, X[:, 0], weight=weights)
    xgboost.train({}, expected, 1)

    def iter_batches():
        for start, end in pairwise([0, 1, 4098, 4100, 13_000, None]):
            batch = {"data": X[start:end]}
            yield batch if weights is None else batch | {"weight": weights[start:end]}

    assert_cuts_equal(gbrs.DMatrix(X, weight=weights), expected)
    assert_cuts_equal(gbrs.QuantileDMatrix(iter_batches), expected)


def test_cuts_of_categories_and_of_reference_match_xgboost():
    X, _ = make_numeric_data(500, 2)
    X[:, 1] = np.arange(500) % 5
    options = {"feature_types": ["q", "c"], "max_bin": 16}
    matrices = []
    for library in (gbrs, xgboost):
        reference = library.QuantileDMatrix(X, **options)
        matrices.append((reference, library.QuantileDMatrix(X * [3, 1], ref=reference, **options)))
    for actual, expected in zip(*matrices, strict=True):
        assert_cuts_equal(actual, expected)


@pytest.mark.parametrize(
    ("objective", "class_count"),
    [("reg:squarederror", 0), ("binary:logistic", 2), ("multi:softprob", 3), ("multi:softmax", 4)],
)
@pytest.mark.parametrize(
    "tree_params",
    [
        {"tree_method": "hist"},
        {"tree_method": "hist", "max_depth": 14, "min_child_weight": 0, "n_estimators": 12},
        {"tree_method": "exact", "n_estimators": 60, "gamma": 0.5},
    ],
    ids=["small trees", "too large for predication", "hundreds of thresholds and pruned nodes"],
)
def test_predictions_equal_xgboost(objective, class_count, tree_params):
    X, y = make_numeric_data(3000, 3, class_count, missing_fraction=0.1)
    params = {"objective": objective, "n_estimators": 20} | tree_params
    model = gbrs.Booster(params).fit(X, y)
    reference = fit_xgboost(params, X, y)
    assert model.get_dump(with_stats=True) == reference.get_dump(with_stats=True)

    for row_count in [1, 2, 31, 32, 257, 9000]:
        X_test, _ = make_numeric_data(row_count, 3, 0, seed=row_count, missing_fraction=0.2)
        for options in [
            {},
            {"output_margin": True},
            {"pred_leaf": True},
            {"pred_leaf": True, "iteration_range": (0, 1)},
            {"iteration_range": (3, 11)},
            {"iteration_range": (5, 0), "output_margin": True},
        ]:
            expected = reference.predict(xgboost.DMatrix(X_test), **options)
            np.testing.assert_array_equal(model.predict(X_test, **options), expected, strict=True)


@pytest.mark.parametrize("max_depth", [5, 16], ids=["small trees", "too large for predication"])
def test_predictions_equal_xgboost_with_hundreds_of_features(max_depth):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 300))
    y = rng.normal(size=1500)
    X[rng.random(X.shape) < 0.1] = np.nan
    params = {"objective": "reg:squarederror", "n_estimators": 20, "max_depth": max_depth}
    model = gbrs.Booster(params).fit(X, y)
    expected = fit_xgboost(params, X, y).predict(xgboost.DMatrix(X))
    assert len(model.get_score()) > 200
    np.testing.assert_array_equal(model.predict(X), expected, strict=True)


def test_per_class_base_score_matches_xgboost():
    X, y = make_numeric_data(class_count=3)
    params = {"objective": "multi:softprob", "base_score": [0.1, -1.0, 2.0], "n_estimators": 5}
    assert assert_parity(params, X, y).identical_dump_count == 15


def test_exact_separates_adjacent_floats_unlike_xgboost():
    X = np.array([[1.0]] * 5 + [[np.nextafter(np.float32(1), 2)]] * 5 + [[np.nan]], np.float32)
    y = np.array([0.0] * 5 + [1.0] * 6)
    params = {"objective": "reg:squarederror", "tree_method": "exact", "max_depth": 1}
    np.testing.assert_allclose(gbrs.Booster(params).fit(X, y).predict(X), y, atol=1e-3)
    assert np.ptp(fit_xgboost(params, X, y).inplace_predict(X)) == 0


@pytest.mark.parametrize(
    "overrides", [{"reg_lambda": 1.01}, {"max_depth": 5}, {"max_bin": 200}, {"gamma": 1}]
)
def test_assert_parity_rejects_slightly_different_model(overrides):
    X, y = make_numeric_data(1000)
    params = {"n_estimators": 5}
    reference = fit_xgboost(params | overrides, X, y)
    with pytest.raises(AssertionError):
        assert_parity(params, X, y, reference=reference)
