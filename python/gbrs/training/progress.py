"""A progress bar for long fits in interactive sessions."""

import math
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from gbrs.training.eval_set import EvalResult

# A fit that ends within this time shows no bar.
DELAY_SECONDS = 2.0
REFRESH_SECONDS = 0.25


class ProgressBar:
    """A tqdm bar that appears after `DELAY_SECONDS`, and shows the latest score."""

    def __init__(self, round_count: int, is_enabled: bool) -> None:
        self._round_count = round_count
        self._bar: Any = None
        is_visible = is_enabled and _is_interactive()
        self._next_refresh = time.monotonic() + DELAY_SECONDS if is_visible else math.inf

    def update(self, completed_count: int, get_results: Callable[[], list[EvalResult]]) -> None:
        """Redraw the bar if a refresh is due. Only then is `get_results` called."""
        if time.monotonic() < self._next_refresh:
            return
        if self._bar is None and completed_count == self._round_count:
            return
        postfix = ""
        if results := get_results():
            last = results[-1]
            postfix = f"{last.data_name}-{last.metric_name} {last.value:.5g}"
        if self._bar is None:
            self._bar = self._create_bar(completed_count, postfix)
        else:
            self._bar.n = completed_count
            self._bar.set_postfix_str(postfix)
        self._next_refresh = time.monotonic() + REFRESH_SECONDS

    def close(self) -> None:
        """Remove the bar, if it was drawn."""
        if self._bar is not None:
            self._bar.close()

    def _create_bar(self, completed_count: int, postfix: str) -> Any:
        from tqdm import tqdm

        # tqdm's monitor thread would outlive the fit.
        bar_type = type("Bar", (tqdm,), {"monitor_interval": 0})
        return bar_type(
            total=self._round_count,
            initial=completed_count,
            unit="round",
            leave=False,
            postfix=postfix,
        )


def _is_interactive() -> bool:
    """Return whether this is the main thread, and standard error is a terminal or a notebook.

    The workers of a hyperparameter search share one terminal, so they show no bar.
    """
    if threading.current_thread() is not threading.main_thread():
        return False
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        return False
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return is_notebook or (sys.stderr is not None and sys.stderr.isatty())
