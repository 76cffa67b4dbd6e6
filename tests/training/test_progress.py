"""Tests when `fit` shows a progress bar."""

import io
import sys

import pytest

import gbrs
from gbrs.callback import TrainingCallback
from gbrs.training import progress
from support.training import X, y

EARLY_STOPPING = {"validation_fraction": 0.2, "early_stopping_rounds": 3}


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream_class", "delay_seconds", "params", "expected_text"),
    [
        (FakeTerminal, 0, {}, "train-logloss 0."),
        (FakeTerminal, 0, EARLY_STOPPING, "validation-logloss 0."),
        (FakeTerminal, 0, {"verbosity": 0}, ""),
        (FakeTerminal, 600, {}, ""),
        (io.StringIO, 0, {}, ""),
    ],
)
def test_progress_bar_requires_terminal_and_long_fit(
    monkeypatch, stream_class, delay_seconds, params, expected_text
):
    monkeypatch.setattr(sys, "stderr", stream_class())
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay_seconds)
    gbrs.Booster(params).fit(X, y, callbacks=[TrainingCallback()])
    output = sys.stderr.getvalue()
    assert expected_text in output
    assert bool(output) == bool(expected_text)
