"""Compares gbrs with itself across interfaces, thread counts and problem sizes."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import gbrs
from datasets import Array, Dataset, Table, make_dense
from isolation import run_in_subprocess
from measure import measure_peak_memory, print_timings, time_interleaved
from workloads import WORKLOADS, Params, Workload, is_regression


class _ProblemSize(NamedTuple):
    row_count: int = 100_000
    feature_count: int = 28
    round_count: int = 10
    class_count: int = 3


class _FitCost(NamedTuple):
    seconds: float
    peak_megabytes: float


def compare_interfaces(thread_count: int) -> None:
    """Time `Booster.fit`, `train` and an estimator, and also `Booster.fit` on string columns."""
    for workload, dataset in _load_workloads(
        "2,000 x 20", "200,000 x 100", "adult", "flights", "traffic_injuries", "diamonds"
    ):
        fits = _make_fit_by_interface(workload.params, dataset, thread_count)
        print_timings(workload.name, time_interleaved(fits))


def compare_thread_counts(thread_count: int) -> None:
    """Time a fit on `thread_count` threads and on one thread."""
    for workload, dataset in _load_workloads(
        "1,000,000 x 28",
        "200,000 x 100",
        "20,000 x 1,000",
        "2,000 x 20",
        "exact, 100,000 x 28",
        "protein",
        "agaricus, sparse",
    ):
        fit = partial(_fit_booster, workload.params, dataset.X_train, dataset.y_train)
        fits = {f"{count} thread(s)": partial(fit, count) for count in (thread_count, 1)}
        print_timings(workload.name, time_interleaved(fits))


def compare_concurrent_fits(thread_count: int) -> None:
    """Time one fit and two concurrent fits.

    Each fit requests `thread_count` threads, so fair scheduling gives a ratio of 2.
    """
    for workload, dataset in _load_workloads("200,000 x 100", "2,000 x 20", "protein"):
        fit = partial(_fit_booster, workload.params, dataset.X_train, dataset.y_train, thread_count)
        fits = {"one": fit, "two": partial(_call_twice_concurrently, fit)}
        print_timings(workload.name, time_interleaved(fits))


def compare_problem_sizes(thread_count: int) -> None:
    """Print the growth in time and peak memory when one dimension of the problem is 10x larger."""
    base_size = _ProblemSize()
    scaled_sizes = {
        "rows": _ProblemSize(row_count=10 * base_size.row_count),
        "features": _ProblemSize(feature_count=10 * base_size.feature_count),
        "rounds": _ProblemSize(round_count=10 * base_size.round_count),
        "classes": _ProblemSize(class_count=10 * base_size.class_count),
    }
    base_cost = run_in_subprocess(partial(_measure_fit_cost, base_size, thread_count))
    for dimension, size in scaled_sizes.items():
        cost = run_in_subprocess(partial(_measure_fit_cost, size, thread_count))
        time_ratio = cost.seconds / base_cost.seconds
        memory_ratio = cost.peak_megabytes / base_cost.peak_megabytes
        print(f"  10 x the {dimension:<13}{time_ratio:5.1f} x time{memory_ratio:6.1f} x memory")


def time_import() -> None:
    """Print the duration of `import gbrs` in an interpreter that has imported only NumPy."""
    # `run_in_subprocess` would import some of gbrs's dependencies before the timer starts.
    script = (
        "import numpy, time; start = time.perf_counter(); import gbrs; "
        "print(time.perf_counter() - start)"
    )
    seconds = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(10))
    print(f"  {1000 * seconds:.0f} ms, excluding the import of NumPy")


def _load_workloads(*names: str) -> Iterator[tuple[Workload, Dataset]]:
    """Yield each named workload with its dataset, unless the dataset is unavailable."""
    for workload in WORKLOADS:
        if workload.name in names and (dataset := workload.load_dataset()) is not None:
            yield workload, dataset


def _fit_booster(params: Params, X: Table, y: Array, thread_count: int) -> None:
    gbrs.Booster(params, n_jobs=thread_count).fit(X, y)


def _make_fit_by_interface(
    params: Params, dataset: Dataset, thread_count: int
) -> dict[str, Callable[[], object]]:
    X = dataset.convert_strings_to_categories().X_train if dataset.is_dataframe else dataset.X_train
    y = dataset.y_train
    estimator_class = gbrs.GBRSRegressor if is_regression(params) else gbrs.GBRSClassifier
    fits: dict[str, Callable[[], object]] = {
        "Booster": partial(_fit_booster, params, X, y, thread_count),
        "train": lambda: gbrs.train(params | {"nthread": thread_count}, gbrs.DMatrix(X, y)),
        "estimator": lambda: estimator_class(**params, n_jobs=thread_count).fit(X, y),
    }
    if dataset.is_dataframe:
        fits["strings"] = partial(_fit_booster, params, dataset.X_train, y, thread_count)
    return fits


def _call_twice_concurrently(function: Callable[[], object]) -> None:
    with ThreadPoolExecutor(2) as executor:
        for future in [executor.submit(function), executor.submit(function)]:
            future.result()


def _measure_fit_cost(size: _ProblemSize, thread_count: int) -> _FitCost:
    X = make_dense(size.row_count, size.feature_count).X_train
    scores = X[:, :8].sum(axis=1) + abs(X[:, 8])
    y = scores.argsort().argsort() * size.class_count // size.row_count
    params = {"objective": "multi:softprob", "learning_rate": 0.1, "n_estimators": size.round_count}
    fit = partial(_fit_booster, params, X, y, thread_count)
    _, peak_megabytes = measure_peak_memory(fit)
    return _FitCost(time_interleaved({"fit": fit})["fit"], peak_megabytes)
