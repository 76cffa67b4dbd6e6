"""Tests SHAP contributions and interactions in cases that cannot be compared with XGBoost."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gbrs
from gbrs import _core
from support.data import make_numeric_data

EXACT = {"pred_contribs": True}
APPROXIMATE = {"pred_contribs": True, "approx_contribs": True}
INTERACTIONS = {"pred_interactions": True}
SHAP_MODES = [EXACT, APPROXIMATE, INTERACTIONS]

parametrize_mode = pytest.mark.parametrize(
    "mode", SHAP_MODES, ids=["exact", "approximate", "interactions"]
)


def fit_regressor(X, y, **params):
    return gbrs.Booster({"objective": "reg:squarederror", "n_estimators": 5} | params).fit(X, y)


def get_max_depth(model):
    return max(line.count("\t") for tree in model.get_dump() for line in tree.splitlines())


def assert_sums_to_margin(model, X, mode, atol=1e-5, **options):
    margins = model.predict(X, output_margin=True, **options)
    contributions = model.predict(X, **mode, **options)
    row_sums = contributions.reshape(len(contributions), -1).sum(axis=1, dtype=np.float64)
    np.testing.assert_allclose(row_sums, margins, rtol=0, atol=atol)


def run_script(script, **environment):
    """Run `script` in a subprocess that has imported `gbrs` and `make_numeric_data`."""
    environment["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    imports = "import gbrs\nfrom support.data import make_numeric_data\n"
    command = [sys.executable, "-c", imports + script]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=60)


@parametrize_mode
def test_shap_sums_to_margin_at_depth_30(mode):
    X, _ = make_numeric_data(2000, 40, class_count=0, missing_fraction=0.05)
    noise = np.random.default_rng(2).normal(size=len(X))
    model = fit_regressor(X, noise, max_depth=30, reg_lambda=0, n_estimators=3)
    assert get_max_depth(model) == 30
    assert_sums_to_margin(model, X[:40], mode)


@parametrize_mode
def test_shap_sums_to_margin_beyond_depth_2000(mode):
    X = np.arange(3000.0)[:, None]
    y = np.arange(3000) % 2
    model = fit_regressor(X, y, max_depth=0, tree_method="exact", reg_lambda=0, n_estimators=1)
    assert get_max_depth(model) > 2000
    assert_sums_to_margin(model, X[::30], mode)


@parametrize_mode
@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-12), (0, 1e30)])
def test_shap_uses_original_units_for_rescaled_labels(mode, shift, scale):
    X, y = make_numeric_data(class_count=0)
    y = y.astype(np.float64) * scale + shift
    model = fit_regressor(X, y)
    contributions = model.predict(X, **mode)
    assert contributions.dtype == np.float64
    assert_sums_to_margin(model, X, mode, atol=1e-5 * scale)
    assert_sums_to_margin(model, X, mode, atol=1e-5 * scale, base_margin=y)
    assert abs(contributions.reshape(len(X), -1)[:, :-1]).max() < 10 * scale


@parametrize_mode
def test_shap_defaults_to_best_iteration_and_accepts_iteration_range(mode):
    X, y = make_numeric_data(600)
    model = gbrs.Booster(n_estimators=60, early_stopping_rounds=5)
    model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], verbose=False)
    expected = model.predict(X, **mode, iteration_range=(0, model.best_iteration + 1))
    np.testing.assert_array_equal(model.predict(X, **mode), expected)
    for iteration_range in [(0, 0), (2, 5), (3, 3)]:
        assert_sums_to_margin(model, X, mode, iteration_range=iteration_range)


@parametrize_mode
def test_estimator_shap_uses_training_column_order(mode):
    X, y = make_numeric_data(class_count=3)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(e=np.where(X[:, 4] > 0, "up", "down"))
    for estimator in [gbrs.GBRSClassifier(n_estimators=4), gbrs.GBRSRegressor(n_estimators=4)]:
        expected = estimator.fit(frame, y).get_booster().predict(frame, **mode)
        np.testing.assert_array_equal(estimator.predict(frame[list("edcba")], **mode), expected)
        np.testing.assert_array_equal(estimator.predict(dict(frame.iloc[7]), **mode), expected[7:8])


@parametrize_mode
def test_shap_routes_infinities_and_sentinels_like_predict(mode):
    X, y = make_numeric_data(class_count=0, missing_fraction=0.2)
    X = np.nan_to_num(X, nan=-999)
    model = fit_regressor(X, y, missing=-999)
    X[::3, 0] = np.inf
    X[1::3, 1] = -np.inf
    assert_sums_to_margin(model, X, mode)
    assert_sums_to_margin(model, scipy.sparse.csr_matrix(X * (np.abs(X) > 0.5)), mode)


@parametrize_mode
def test_shap_handles_constant_model_and_empty_input(mode):
    X, y = make_numeric_data(class_count=0)
    with pytest.warns(UserWarning, match="no tree has a split"):
        model = fit_regressor(X, y, gamma=1e9)
    contributions = model.predict(X, **mode)
    assert not contributions.reshape(len(X), -1)[:, :-1].any()
    assert_sums_to_margin(model, X, mode)
    assert model.predict(X[:0], **mode).shape == (0, *contributions.shape[1:])


@parametrize_mode
@pytest.mark.parametrize("max_depth", [5, 30])
def test_shap_is_bitwise_identical_across_batches_and_thread_counts(mode, max_depth):
    X, y = make_numeric_data(3000, 30, class_count=0, missing_fraction=0.05)
    # Labels far from zero produce float64 output, which exposes any change in summation order.
    y = y.astype(np.float64) + 1e6
    model = fit_regressor(X, y, max_depth=max_depth, n_estimators=2, n_jobs=1)
    expected = model.predict(X[:200], **mode)
    model.set_param("n_jobs", 2)
    for rows in [slice(200), slice(5, 6), slice(3, 5), slice(30, 47), slice(10, 139)]:
        assert model.predict(X[rows], **mode).tobytes() == expected[rows].tobytes()


def test_shap_is_bitwise_identical_across_simd_levels():
    script = f"""
import hashlib
X, y = make_numeric_data(2000, 30, class_count=0, missing_fraction=0.1)
model = gbrs.Booster(objective="reg:squarederror", max_depth=30, n_estimators=2)
model.fit(X, y.astype(float) + 1e6)
digest = hashlib.sha256()
for mode in {SHAP_MODES}:
    for row_count in (1, 70):
        digest.update(model.predict(X[:row_count], **mode).tobytes())
print(gbrs._core.SIMD_LEVEL, digest.hexdigest())
"""
    outputs = [run_script(script, GBRS_SIMD=level).split() for level in _core.SIMD_LEVELS]
    _, expected_digest = outputs[0]
    assert outputs == [[level, expected_digest] for level in _core.SIMD_LEVELS]


@pytest.mark.skipif(os.name != "posix", reason="requires SIGINT")
def test_sigint_interrupts_long_shap_computation():
    script = f"""
import os, threading, numpy as np
X, y = make_numeric_data(10_000, 20, class_count=0)
model = gbrs.Booster(objective="reg:squarederror", max_depth=30, n_estimators=10, n_jobs=1)
model.fit(X, y)
# Without the interrupt, this input would take many minutes.
X_large = np.broadcast_to(X[0], (4_000_000, 20))
threading.Timer(0.3, os.kill, (os.getpid(), {int(signal.SIGINT)})).start()
try:
    model.predict(X_large, pred_contribs=True)
except KeyboardInterrupt:
    print("interrupted", model.predict(X[:1], pred_contribs=True).shape)
"""
    assert run_script(script) == "interrupted (1, 21)\n"


def test_oversized_shap_output_raises_memory_error():
    X, y = make_numeric_data(class_count=0)
    X = scipy.sparse.csr_matrix(X)
    X.resize(len(y), 1_000_000)
    with pytest.raises(MemoryError, match="the explanation needs"):
        fit_regressor(X, y, n_estimators=1).predict(X, pred_interactions=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (EXACT | INTERACTIONS, "pred_contribs or pred_interactions, not both"),
        (EXACT | {"output_margin": True}, "output_margin or pred_contribs, not both"),
        ({"approx_contribs": True}, "only with pred_contribs"),
        (INTERACTIONS | {"approx_contribs": True}, "only with pred_contribs"),
        (EXACT | {"iteration_range": (0, 9)}, "iteration_range is"),
        (EXACT | {"base_margin": [0.0]}, "base_margin"),
    ],
)
def test_predict_rejects_invalid_shap_options(options, message):
    X, y = make_numeric_data()
    with pytest.raises(ValueError, match=message):
        gbrs.GBRSClassifier(n_estimators=2).fit(X, y).predict(X, **options)
