"""Compares the training time, peak memory and test loss of gbrs and its peers."""

import math
import pickle
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datasets import Dataset
from isolation import run_in_subprocess
from losses import compute_loss
from measure import measure_peak_memory, time_repeatedly
from peers import FIT_FACTORIES, GBRS_AVX2
from workloads import Params, Workload

_REPEATED_PEER_COUNT = 2
# A fit that takes this long has little variance, so a peer does not repeat it.
_MAX_REPEATED_FIT_SECONDS = 30
# A shorter fit is timed again within its process.
_MIN_SINGLE_FIT_SECONDS = 1


class Measurement(NamedTuple):
    """The result of one process, which runs one library on one workload."""

    fit_seconds: float
    peak_megabytes: float
    test_loss: float
    predict_seconds: float
    """NaN if the workload does not measure prediction."""


def compare_libraries(
    workload: Workload, interpreters: dict[str, str], thread_count: int, repeat_count: int
) -> dict[str, float] | None:
    """Measure gbrs and its peers on `workload`, and print a table.

    Parameters
    ----------
    workload : Workload
        The dataset and the parameters.
    interpreters : dict of str to str
        The path of the Python interpreter of each selected library.
    thread_count : int
        The number of threads of each fit.
    repeat_count : int
        The number of processes for gbrs and for the fastest peers. The others run once.

    Returns
    -------
    dict of str to float, or None
        The minimum fit time of each library in seconds, or `None` if the dataset is unavailable.
    """
    dataset = workload.load_dataset()
    if dataset is None:
        print(f"\n{workload.name}: skipped because GBRS_DATA is not set")
        return None

    libraries = [name for name in interpreters if name in ("gbrs", GBRS_AVX2, *workload.peers)]
    measurements: dict[str, list[Measurement]] = {}
    with tempfile.TemporaryDirectory() as directory:
        dataset_path = Path(directory, "dataset.pickle")
        dataset_path.write_bytes(pickle.dumps(dataset, pickle.HIGHEST_PROTOCOL))
        for _ in range(repeat_count):
            for library in libraries:
                measurement = run_in_subprocess(
                    partial(
                        _measure_library,
                        library,
                        dataset_path,
                        workload.params,
                        thread_count,
                        workload.measures_prediction,
                    ),
                    interpreter=interpreters[library],
                    extra_environment={"GBRS_SIMD": "avx2"} if library == GBRS_AVX2 else None,
                )
                if measurement is not None:
                    measurements.setdefault(library, []).append(measurement)
            libraries = ["gbrs", *_select_peers_to_repeat(measurements)]

    _print_table(workload, measurements)
    return _get_min_fit_seconds(measurements)


def ignore_unknown_category_warnings() -> None:
    """Silence gbrs's warning about test rows with categories that the training set lacks."""
    warnings.filterwarnings("ignore", ".*which the model was not fitted on")


def _measure_library(
    library: str, dataset_path: Path, params: Params, thread_count: int, measures_prediction: bool
) -> Measurement | None:
    """Measure `library` in this process. Return `None` if it does not support `params`."""
    with dataset_path.open("rb") as file:
        dataset: Dataset = pickle.load(file)
    if dataset.is_dataframe:
        dataset = dataset.convert_strings_to_categories()
    ignore_unknown_category_warnings()
    fit = FIT_FACTORIES[library](params, thread_count)
    if fit is None:
        return None
    fit_training_set = partial(fit, dataset.X_train, dataset.y_train, **dataset.train_info)

    start_time = time.perf_counter()
    predict, peak_megabytes = measure_peak_memory(fit_training_set)
    fit_seconds = time.perf_counter() - start_time
    if fit_seconds < _MIN_SINGLE_FIT_SECONDS:
        fit_seconds = min(fit_seconds, time_repeatedly(fit_training_set))

    predict_seconds = math.nan
    if measures_prediction:
        predict_seconds = time_repeatedly(partial(predict, dataset.X_train))

    predict_keywords = dict(dataset.test_info)
    qid = predict_keywords.pop("qid", None)
    predictions = np.asarray(predict(dataset.X_test, **predict_keywords), float)
    test_loss = compute_loss(params["objective"], predictions, dataset.y_test, qid)
    return Measurement(fit_seconds, peak_megabytes, test_loss, predict_seconds)


def _select_peers_to_repeat(measurements: dict[str, list[Measurement]]) -> list[str]:
    fit_seconds = _get_min_fit_seconds(measurements)
    peers = [
        library
        for library, seconds in fit_seconds.items()
        if library not in ("gbrs", GBRS_AVX2) and seconds < _MAX_REPEATED_FIT_SECONDS
    ]
    return sorted(peers, key=fit_seconds.__getitem__)[:_REPEATED_PEER_COUNT]


def _get_min_fit_seconds(measurements: dict[str, list[Measurement]]) -> dict[str, float]:
    return {
        library: _compute_minimum(repeats).fit_seconds for library, repeats in measurements.items()
    }


def _compute_minimum(repeats: list[Measurement]) -> Measurement:
    """Return the minimum of each field."""
    return Measurement(*np.min(repeats, axis=0))


def _print_table(workload: Workload, measurements: dict[str, list[Measurement]]) -> None:
    """Print each library's minimum, and its ratio to gbrs's over the same number of repeats."""
    header = f"{workload.name:<40}{'fit s':>8}{'ratio':>7}{'peak MB':>9}{'loss':>9}"
    if workload.measures_prediction:
        header += f"{'predict s':>11}{'ratio':>7}"
    print(f"\n{header}")
    for library, repeats in measurements.items():
        minimum = _compute_minimum(repeats)
        baseline = _compute_minimum(measurements["gbrs"][: len(repeats)])
        fit_ratio = minimum.fit_seconds / baseline.fit_seconds
        line = f"  {library:<38}{minimum.fit_seconds:8.3f}{fit_ratio:7.2f}"
        line += f"{minimum.peak_megabytes:9.0f}{minimum.test_loss:9.4f}"
        if workload.measures_prediction:
            predict_ratio = minimum.predict_seconds / baseline.predict_seconds
            line += f"{minimum.predict_seconds:11.4f}{predict_ratio:7.1f}"
        print(line, flush=True)
