"""Measures the run time and the peak memory of a function."""

import math
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

_STATUS_PATH = Path("/proc/self/status")
# Writing this value to /proc/self/clear_refs resets VmHWM, the peak resident set size.
_RESET_PEAK_COMMAND = "5"
_MIN_INTERLEAVED_SECONDS = 3


def time_call(function: Callable[[], object]) -> float:
    """Return the duration of one call of `function`, in seconds."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_repeatedly(function: Callable[[], object], min_total_seconds: float = 1) -> float:
    """Call `function` until `min_total_seconds` have elapsed, and return the minimum duration."""
    durations: list[float] = []
    while sum(durations) < min_total_seconds:
        durations.append(time_call(function))
    return min(durations)


def time_interleaved(
    functions: Mapping[str, Callable[[], object]], min_repeat_count: int = 3
) -> dict[str, float]:
    """Time `functions` in round-robin order, so that a temporary slowdown affects all of them.

    Parameters
    ----------
    functions : mapping of str to callable
        The functions to compare, by name.
    min_repeat_count : int, default=3
        The minimum number of calls of each function. Calls continue for at least
        `_MIN_INTERLEAVED_SECONDS` in total.

    Returns
    -------
    dict of str to float
        The minimum duration of each function, in seconds.
    """
    min_seconds = dict.fromkeys(functions, math.inf)
    min_end_time = time.perf_counter() + _MIN_INTERLEAVED_SECONDS
    repeat_count = 0
    while repeat_count < min_repeat_count or time.perf_counter() < min_end_time:
        for name, function in functions.items():
            min_seconds[name] = min(min_seconds[name], time_call(function))
        repeat_count += 1
    return min_seconds


def print_timings(title: str, seconds_by_name: Mapping[str, float]) -> None:
    """Print each duration and its ratio to the first one, on one line."""
    baseline_seconds = next(iter(seconds_by_name.values()))
    columns = [
        f"{name} {seconds:.3f} s ({seconds / baseline_seconds:.2f})"
        for name, seconds in seconds_by_name.items()
    ]
    print(f"  {title:<22}{', '.join(columns)}", flush=True)


def measure_peak_memory[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    """Call `function`, and measure the memory that it adds to this process.

    Returns
    -------
    result : object
        The return value of `function`.
    peak_megabytes : float
        The peak resident set size minus its value before the call. It is NaN except on Linux.
    """
    if _STATUS_PATH.exists():
        _STATUS_PATH.with_name("clear_refs").write_text(_RESET_PEAK_COMMAND)
    initial_megabytes = read_memory_megabytes("VmRSS")
    result = function()
    return result, read_memory_megabytes("VmHWM") - initial_megabytes


def read_memory_megabytes(field_name: str) -> float:
    """Read a field of /proc/self/status, such as "VmRSS". Return NaN except on Linux."""
    status = _STATUS_PATH.read_text() if _STATUS_PATH.exists() else ""
    match = re.search(rf"{field_name}:\s*(\d+) kB", status)
    return int(match[1]) * 1024 / 1e6 if match else math.nan
