"""Tests that sparse input gives the model of its dense equivalent, without being densified."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gbrs

parametrize_tree_method = pytest.mark.parametrize("tree_method", ["exact", "hist"])


def make_data_with_zeros(row_count=500, seed=0):
    """Return a dense `X` with both signs, NaNs and column densities from 0 to 1, and its labels."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 8)).astype(np.float32)
    X[:, 1] = X[:, 1].round()
    labels = X[:, :6].sum(axis=1) > 0
    column_densities = [0.5, 0.3, 0.1, 0.05, 0.9, 1, 0.01, 0]
    X[rng.random(X.shape) > column_densities] = 0
    X[::17, 0] = np.nan
    return X, labels


X_DENSE, y = make_data_with_zeros()


def fit_booster(X, labels=y, weights=None, **params):
    return gbrs.Booster({"n_estimators": 5} | params).fit(X, labels, sample_weight=weights)


@pytest.mark.parametrize(
    "class_name",
    ["csr_matrix", "csr_array", "csc_array", "coo_array", "lil_array", "dok_array", "bsr_array"],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sparse_format_matches_dense(class_name, dtype):
    X_sparse = getattr(scipy.sparse, class_name)(X_DENSE.astype(dtype))
    dense_model = fit_booster(X_DENSE)
    assert fit_booster(X_sparse).get_dump(with_stats=True) == dense_model.get_dump(with_stats=True)
    np.testing.assert_array_equal(dense_model.predict(X_sparse), dense_model.predict(X_DENSE))


@parametrize_tree_method
@pytest.mark.parametrize("row_count", [3000, 30_000])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_depth": 12, "min_child_weight": 0.1},
        {"subsample": 0.6, "colsample_bynode": 0.5, "min_samples_leaf": 9},
        {"grow_policy": "lossguide", "max_leaves": 40, "max_depth": 0, "gamma": 0.5},
        {"sparse_absent": "missing"},
        {"missing": 0},
        {"missing": 1},
    ],
)
def test_sparse_trees_match_dense(params, row_count, tree_method):
    X_dense, labels = make_data_with_zeros(row_count)
    X_sparse = scipy.sparse.csr_array(X_dense)
    if "sparse_absent" in params:
        X_dense = np.where(X_dense == 0, np.nan, X_dense)
    weights = np.random.default_rng(1).random(row_count).round(2) if "max_depth" in params else None

    sparse_model = fit_booster(X_sparse, labels, weights, tree_method=tree_method, **params)
    dense_model = fit_booster(X_dense, labels, weights, tree_method=tree_method, **params)
    assert sparse_model.get_dump(with_stats=True) == dense_model.get_dump(with_stats=True)
    for rows in (slice(None), slice(7)):
        for options in ({}, {"pred_leaf": True}):
            np.testing.assert_array_equal(
                sparse_model.predict(X_sparse[rows], **options),
                dense_model.predict(X_dense[rows], **options),
            )


@parametrize_tree_method
def test_sparse_explanations_and_staged_predictions_match_dense(tree_method):
    X_sparse = scipy.sparse.csr_array(X_DENSE)
    model = fit_booster(X_DENSE, tree_method=tree_method)
    assert str(model.explain(X_sparse, y, 2)) == str(model.explain(X_DENSE, y, 2))
    assert str(model.explain_prediction(X_sparse[[3]])) == str(model.explain_prediction(X_DENSE[3]))
    np.testing.assert_array_equal(
        list(model.staged_predict(X_sparse)), list(model.staged_predict(X_DENSE))
    )


@pytest.mark.parametrize(
    "values", [1_700_000_000_000 + np.arange(500) % 40, 51.5 + np.arange(500) % 40 * 1e-9]
)
@pytest.mark.parametrize("density", [1, 0.6])
def test_sparse_shifted_and_categorical_columns_match_dense(values, density):
    labels = (np.arange(500) % 40 < 15) ^ (X_DENSE[:, 1] == 1)
    is_stored = np.arange(500) < 500 * density
    categories = abs(X_DENSE[:, 1]).astype(values.dtype)
    X_dense = np.column_stack([values * is_stored, categories])
    X_sparse = scipy.sparse.csr_array(X_dense)

    dense_model = fit_booster(X_dense, labels, feature_types=["q", "c"])
    sparse_model = fit_booster(X_sparse, labels, feature_types=["q", "c"])
    assert dense_model.internal_state.get_model().schema.get_transform(0).shift
    assert sparse_model.get_dump() == dense_model.get_dump()
    np.testing.assert_array_equal(dense_model.predict(X_sparse), dense_model.predict(X_dense))


def test_sparse_booleans_integers_and_pandas_columns_match_dense():
    is_positive = X_DENSE > 0
    expected = fit_booster(is_positive).predict(is_positive)
    for X in (
        scipy.sparse.csr_array(is_positive),
        scipy.sparse.csc_array(is_positive.astype("i8")),
        pd.DataFrame(is_positive * 1).astype(pd.SparseDtype(int, 0)),
    ):
        np.testing.assert_array_equal(fit_booster(X).predict(X), expected)


def test_fit_sums_duplicate_unsorted_entries_without_modifying_input():
    canonical = scipy.sparse.csr_array(X_DENSE)
    entries_by_row = np.split(np.arange(canonical.nnz), canonical.indptr[1:-1])
    # Each entry is stored twice with half its value: in descending, then ascending column order.
    order = np.concatenate([np.r_[entries[::-1], entries] for entries in entries_by_row])
    duplicated = scipy.sparse.csr_array(
        (canonical.data[order] / 2, canonical.indices[order], 2 * canonical.indptr), canonical.shape
    )
    assert fit_booster(duplicated).get_dump() == fit_booster(X_DENSE).get_dump()
    np.testing.assert_array_equal(duplicated.indices, canonical.indices[order])


@pytest.mark.parametrize("class_name", ["csr_array", "csc_array"])
@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("indices", 900, "entry at index 900"),
        ("indices", -1, "entry at index -1"),
        ("indptr", 10**6, "indptr"),
    ],
)
def test_fit_rejects_corrupt_sparse_matrix(class_name, attribute, value, message):
    X_corrupt = getattr(scipy.sparse, class_name)(X_DENSE)
    getattr(X_corrupt, attribute)[3] = value
    with pytest.raises(ValueError, match=message):
        fit_booster(X_corrupt)


def test_predict_warns_on_dense_zeros_if_absent_entries_were_missing():
    X_sparse = scipy.sparse.csr_array(X_DENSE)
    model = fit_booster(X_sparse, sparse_absent="missing")
    with pytest.warns(UserWarning, match="dense and contains zeros"):
        model.predict(X_DENSE)
    X_with_nan = np.where(X_DENSE == 0, np.nan, X_DENSE)
    np.testing.assert_array_equal(model.predict(X_with_nan), model.predict(X_sparse))


def test_fit_warns_on_sparse_infinities():
    X = X_DENSE.copy()
    X[:, 2] = np.where(X[:, 2] > 0, np.inf, 0)
    with pytest.warns(UserWarning, match="'f2' has values that are infinite"):
        fit_booster(scipy.sparse.csr_array(X))


def test_fit_and_predict_accept_sparse_matrix_without_entries():
    with pytest.warns(UserWarning, match="no tree has a split"):
        model = fit_booster(scipy.sparse.csr_array((500, 8)))
    assert model.predict(scipy.sparse.csr_array((0, 8))).shape == (0,)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@parametrize_tree_method
def test_peak_memory_scales_with_stored_entry_count(tree_method):
    """A dense 200,000 x 1,000,000 matrix would need 25 GB at one bit per element."""
    script = f"""
import re, numpy as np, scipy.sparse, gbrs
rng = np.random.default_rng(0)
columns = np.sort(rng.integers(0, 200_000, (200_000, 5)) + 200_000 * np.arange(5))
columns[::2, 0] = 0
X = scipy.sparse.csr_array((rng.random(10**6), columns.ravel(), np.arange(200_001) * 5))
y = np.arange(200_000) % 2
model = gbrs.Booster(n_estimators=3, tree_method={tree_method!r}).fit(X, y)
print(((model.predict(X) > 0.5) == y).mean())
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    accuracy, peak_kilobytes = subprocess.check_output([sys.executable, "-c", script]).split()
    assert float(accuracy) > 0.99
    assert int(peak_kilobytes) < 600_000
