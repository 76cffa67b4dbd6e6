"""Benchmarks gbrs and its peers on the same data and thread count. Run it on an idle machine."""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import accuracy
import chart
import distributed_training
import external_memory
import scaling
import serving
import training
from gbrs import _core
from isolation import run_in_subprocess
from peers import FIT_FACTORIES, GBRS_AVX2, get_version
from workloads import WORKLOADS

# Each function takes the thread count.
_SCALING_BENCHMARKS: dict[str, Callable[[int], None]] = {
    "by interface": scaling.compare_interfaces,
    "by threads": scaling.compare_thread_counts,
    "concurrent fits": scaling.compare_concurrent_fits,
    "by size": scaling.compare_problem_sizes,
    "import time": lambda thread_count: scaling.time_import(),
    "dask cluster": distributed_training.compare_on_cluster,
    "external memory": external_memory.train_under_memory_limit,
}


def parse_arguments() -> argparse.Namespace:
    """Parse the command line."""
    peers = [library for library in FIT_FACTORIES | serving.MODEL_LOADERS if library != "gbrs"]
    if _core.SIMD_LEVEL != "avx512":
        peers.remove(GBRS_AVX2)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="run only the benchmarks whose name contains one of these strings"
    )
    parser.add_argument(
        "--peers", nargs="*", choices=peers, default=peers, help="the libraries to compare with"
    )
    parser.add_argument("--threads", type=int, default=2, help="the thread count of each library")
    parser.add_argument(
        "--repeats", type=int, default=2, help="the maximum number of processes per library"
    )
    parser.add_argument("--chart", type=Path, help="save the README's chart to this file")
    parser.add_argument("--bonsai-python", help="the path of an interpreter with bonsai installed")
    return parser.parse_args()


def select_interpreters(peers: list[str], bonsai_interpreter: str | None) -> dict[str, str]:
    """Return the path of the Python interpreter for gbrs and for each peer that can run."""
    interpreters = dict.fromkeys(["gbrs", *peers], sys.executable)
    if "bonsai" in interpreters:
        if bonsai_interpreter:
            interpreters["bonsai"] = bonsai_interpreter
        else:
            del interpreters["bonsai"]
            print(
                "bonsai is skipped: it has no wheel for this Python, and --bonsai-python is not set"
            )
    return interpreters


def print_versions(interpreters: dict[str, str]) -> None:
    """Print the version of each library in its interpreter."""
    versions = [
        f"{library} {run_in_subprocess(partial(get_version, library), interpreter)}"
        for library, interpreter in interpreters.items()
        if library != GBRS_AVX2
    ]
    print(", ".join(versions))


def main() -> None:
    """Run the benchmarks that the command line selects."""
    arguments = parse_arguments()
    thread_count = arguments.threads
    repeat_count = arguments.repeats

    def is_selected(benchmark_name: str) -> bool:
        return not arguments.names or any(name in benchmark_name for name in arguments.names)

    # Some peers predict on a global thread pool, whose size only these variables control.
    os.environ["OMP_NUM_THREADS"] = str(thread_count)
    os.environ["RAYON_NUM_THREADS"] = str(thread_count)
    interpreters = select_interpreters(arguments.peers, arguments.bonsai_python)
    print_versions(interpreters)
    print(f"{thread_count} threads, {_core.SIMD_LEVEL}, best of {repeat_count}")

    fit_seconds: dict[str, dict[str, float]] = {}
    for workload in WORKLOADS:
        if is_selected(f"training {workload.name}"):
            seconds = training.compare_libraries(workload, interpreters, thread_count, repeat_count)
            if seconds is not None:
                fit_seconds[workload.name] = seconds
    if arguments.chart:
        chart.save_chart(fit_seconds, arguments.chart)

    for case in serving.CASES:
        if is_selected(f"serving {case.name}"):
            serving.compare_libraries(case, arguments.peers, thread_count, repeat_count)
    if is_selected("serving one dict"):
        serving.time_dict_prediction()

    for name, run_benchmark in _SCALING_BENCHMARKS.items():
        if is_selected(f"scaling {name}"):
            print(f"\nscaling {name}")
            run_benchmark(thread_count)

    accuracy.compare_libraries(lambda name: is_selected(f"accuracy {name}"), thread_count)


if __name__ == "__main__":
    main()
