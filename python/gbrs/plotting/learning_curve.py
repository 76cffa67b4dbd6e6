"""A line chart of each evaluation set's score by boosting round."""

# Without this, `inspect.signature` would evaluate the types of an optional library.
from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gbrs._messages import format_items
from gbrs.booster import Booster
from gbrs.cross_validation import CrossValidation
from gbrs.data.arrays import Array, ArrayLike
from gbrs.plotting import common

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# By metric, then by evaluation set. Each array has one row per round, with the score and, for
# `cv`, its standard deviation.
type _Curves = dict[str, dict[str, Array]]

_CV_MEAN_COLUMN = r"(?s)(?P<data_name>.+?)-(?P<metric>.+)-mean"


def plot_learning_curve(source: Any, *, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot each evaluation set's score against the zero-based boosting round.

    Parameters
    ----------
    source : Booster, estimator, dict, DataFrame or CrossValidation
        A model that was trained with evaluation sets, the result of its `evals_result`, or the
        result of `cv`. A model's `best_iteration` is marked. Cross-validation scores get a band
        of one standard deviation.
    metric : str, optional
        The metric to plot. By default the last one, which early stopping monitors.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    ValueError
        If `source` has no scores, or none for `metric`.
    """
    booster = None
    if isinstance(source, CrossValidation):
        booster = source.models[0]
        history = source.history
    elif isinstance(source, Mapping) or hasattr(source, "columns"):
        history = source
    else:
        booster = common.as_booster(source, "scores, or a Booster or an estimator")
        history = booster.evals_result()
    curves = _parse_curves(history)
    if not curves:
        raise ValueError(
            "there are no scores to plot. Pass eval_set to fit, or evals to train. A model that "
            "was loaded from a file has no scores."
        )
    if metric is None:
        metric = list(curves)[-1]
    if metric not in curves:
        raise ValueError(
            f"metric is {metric!r}, but the recorded metrics are {format_items(list(curves))}"
        )
    first_round = 0 if booster is None else _find_first_round(booster, curves)

    if ax is None:
        ax = common.create_axes()
    lines = []
    for data_name, curve in curves[metric].items():
        # A frame may be a slice of the full history, so its index gives the rounds.
        rounds = np.asarray(getattr(history, "index", first_round + np.arange(len(curve))))
        lines.append(_draw_curve(ax, rounds, curve, str(data_name)))
    if booster is not None and booster.attr("best_iteration") is not None:
        best_round = booster.best_iteration
        label = f"best round: {best_round}"
        lines.append(ax.axvline(best_round, color="gray", linestyle="--", label=label))
    _draw_legend(ax, lines)
    ax.set_xlabel("Round")
    ax.set_ylabel(metric, **common.LITERAL_TEXT)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.grid(alpha=0.4)
    return ax


def _parse_curves(history: Any) -> _Curves:
    """Parse the nested dict of `evals_result`, or the columns of `cv`."""
    curves: _Curves = {}

    def add_curve(data_name: str, metric: str, scores: ArrayLike) -> None:
        if len(scores):
            curve = np.array(scores, float).reshape(len(scores), -1)
            curves.setdefault(metric, {})[data_name] = curve

    for key, entry in history.items():
        if isinstance(entry, Mapping):
            for metric, scores in entry.items():
                add_curve(key, metric, scores)
        elif match := re.fullmatch(_CV_MEAN_COLUMN, str(key)):
            stds = history.get(f"{match['data_name']}-{match['metric']}-std")
            scores = entry if stds is None else np.c_[entry, stds]
            add_curve(match["data_name"], match["metric"], scores)
        elif not str(key).endswith("-std"):
            raise ValueError(
                f"{key!r} is neither an evaluation set with its scores by metric, nor a column of "
                'the result of cv, such as "test-rmse-mean"'
            )
    return curves


def _find_first_round(booster: Booster, curves: _Curves) -> int:
    """Return the first round of the latest fit. Earlier rounds have no scores."""
    all_scores = [curve[:, 0] for by_set in curves.values() for curve in by_set.values()]
    if booster.attr("best_iteration") is not None and booster.attr("best_score") is not None:
        # `save_best` removes the last rounds but not their scores, so the best score is the
        # reference point instead of the last round.
        for scores in reversed(all_scores):
            best_indices = np.flatnonzero(scores == booster.best_score)
            if best_indices.size:
                return max(0, booster.best_iteration - int(best_indices[0]))
    return max(0, booster.num_boosted_rounds() - len(all_scores[0]))


def _draw_curve(ax: Axes, rounds: Array, curve: Array, label: str) -> Line2D:
    scores = curve[:, 0]
    (line,) = ax.plot(rounds, scores, marker="o" if len(scores) == 1 else "", label=label)
    if curve.shape[1] == 2:
        stds = curve[:, 1]
        ax.fill_between(
            rounds, scores - stds, scores + stds, color=line.get_color(), alpha=0.2, linewidth=0
        )
    return line


def _draw_legend(ax: Axes, lines: list[Line2D]) -> None:
    # The labels are set afterwards, because `legend` omits those that start with an underscore.
    legend = ax.legend(lines, [""] * len(lines))
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=common.wrap_label(str(line.get_label())), **common.LITERAL_TEXT)
