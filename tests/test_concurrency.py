"""Tests process-level behavior: threads, SIMD levels, imports, forks and signals."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gbrs
from gbrs import _core
from support.data import make_numeric_data

posix_only = pytest.mark.skipif(os.name != "posix", reason="requires fork and SIGINT")

SCRIPT_PREAMBLE = f"""
import os, sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
import gbrs
from support.data import make_numeric_data
"""


def run_script(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize("tree_method", ["exact", "hist"])
def test_model_is_independent_of_thread_count(tree_method):
    """`n_jobs` is capped at the CPU count. The Rust tests cover larger thread counts."""
    X, y = make_numeric_data(40_000, feature_count=40, class_count=3, missing_fraction=0.05)
    weights = np.random.default_rng(0).random(len(y))
    params = {"objective": "multi:softprob", "tree_method": tree_method, "n_estimators": 4}
    sequential = gbrs.Booster(params, n_jobs=1).fit(X, y, sample_weight=weights)
    for n_jobs in (2, 7, -1):
        parallel = gbrs.Booster(params, n_jobs=n_jobs).fit(X, y, sample_weight=weights)
        assert parallel.get_dump(with_stats=True) == sequential.get_dump(with_stats=True)
        np.testing.assert_array_equal(parallel.predict(X), sequential.predict(X))


def test_model_is_independent_of_simd_level():
    script = """
import hashlib
from support import losses

digest = hashlib.sha256()
for tree_method, objective, class_count in [("hist", None, 2), ("exact", "multi:softprob", 3)]:
    X, y = make_numeric_data(12_000, 11, class_count, missing_fraction=0.1)
    model = gbrs.Booster(tree_method=tree_method, objective=objective, n_estimators=15).fit(X, y)
    digest.update(repr(model.get_dump(with_stats=True)).encode() + model.predict(X).tobytes())

objectives = losses.POINTWISE_OBJECTIVES + losses.SURVIVAL_OBJECTIVES + losses.RANKING_OBJECTIVES
for objective in objectives:
    labels = losses.make_default_labels(objective)
    data = gbrs.DMatrix(losses.X, labels, qid=losses.make_query_ids(objective))
    model = gbrs.train({"objective": objective}, data, 5)
    digest.update(repr([model.get_dump(with_stats=True), model.eval(data)]).encode())
print(gbrs._core.SIMD_LEVEL, digest.hexdigest())
"""
    outputs = [
        run_script(SCRIPT_PREAMBLE + script, GBRS_SIMD=simd_level).stdout.split()
        for simd_level in _core.SIMD_LEVELS
    ]
    _, expected_digest = outputs[0]
    assert outputs == [[simd_level, expected_digest] for simd_level in _core.SIMD_LEVELS]


def test_import_rejects_unknown_simd_level():
    process = run_script("import gbrs", GBRS_SIMD="avx3")
    assert 'GBRS_SIMD is "avx3", but this CPU supports only' in process.stderr


def test_fit_and_predict_import_no_optional_package():
    script = """
import sys, gbrs
assert "numpy.ma" not in sys.modules
gbrs.Booster(min_child_weight=0).fit([[1], [2]], [0, 1]).predict([[1]])
print({"xgboost", "lightgbm", "sklearn", "scipy", "pandas", "narwhals"} & set(sys.modules))
"""
    assert run_script(script).stdout == "set()\n"


def test_fit_and_predict_are_thread_safe():
    X, y = make_numeric_data(20_000)
    shared_model = gbrs.Booster(n_estimators=20).fit(X, y)

    def run_task(task_index):
        model = shared_model if task_index % 4 else gbrs.Booster(n_estimators=20).fit(X, y)
        return model.predict(X)

    with ThreadPoolExecutor(6) as executor:
        for predictions in executor.map(run_task, range(24)):
            np.testing.assert_array_equal(predictions, shared_model.predict(X))


@pytest.mark.parametrize(
    ("method", "core_caller"), [("fit", "boost_rounds"), ("predict", "predict_output")]
)
def test_core_releases_gil(method, core_caller):
    """`core_caller` is the function that calls the core, and so the frame that must be sampled."""
    X, y = make_numeric_data(200_000)
    model = gbrs.Booster(n_estimators=30, n_jobs=1).fit(X, y)
    main_thread_id = threading.get_ident()
    stop_event = threading.Event()
    sampled_functions = []

    def sample_frames():
        while not stop_event.wait(0.0005):
            sampled_functions.append(sys._current_frames()[main_thread_id].f_code.co_name)

    sampler = threading.Thread(target=sample_frames)
    original_interval = sys.getswitchinterval()
    # Without preemptive switches, the sampler runs only while this thread has released the GIL.
    sys.setswitchinterval(1000)
    try:
        sampler.start()
        if method == "fit":
            model.fit(X, y)
        else:
            model.predict(X, pred_leaf=True)
    finally:
        stop_event.set()
        sys.setswitchinterval(original_interval)
        sampler.join()
    assert core_caller in sampled_functions


@posix_only
def test_forked_child_can_fit_and_predict():
    script = """
import signal
X, y = make_numeric_data(30_000)
parent_model = gbrs.Booster(n_estimators=20).fit(X, y)
expected = parent_model.predict(X)
if os.fork() == 0:
    signal.alarm(60)
    child_model = gbrs.Booster(n_estimators=20).fit(X, y)
    os._exit(any((model.predict(X) != expected).any() for model in (child_model, parent_model)))
_, exit_status = os.wait()
print(exit_status, (parent_model.predict(X) == expected).all())
"""
    assert run_script(SCRIPT_PREAMBLE + script).stdout == "0 True\n"


@posix_only
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_sigint_interrupts_round_and_preserves_previous_model(n_jobs):
    script = f"""
import threading
X, _ = make_numeric_data(200_000, 20)
# Alternating labels give a first tree of depth 200,000, which would take many minutes to grow.
X[:, 0] = range(len(X))
X[:, 1:] = 0
y = [0, 1] * (len(X) // 2)
model = gbrs.Booster(max_depth=0, min_child_weight=0, tree_method="exact", n_jobs={n_jobs})
model.fit([[0], [1]], [0, 1])
threading.Timer(0.5, os.kill, (os.getpid(), {int(signal.SIGINT)})).start()
try:
    model.fit(X, y)
except KeyboardInterrupt:
    next_model = gbrs.Booster(n_estimators=2).fit(X, y)
    print("interrupted", model.n_features_in_, len(next_model.get_dump()))
"""
    assert run_script(SCRIPT_PREAMBLE + script).stdout == "interrupted 1 2\n"
