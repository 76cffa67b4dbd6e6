"""A bar chart of feature importances."""

# Without this, `inspect.signature` would evaluate the types of an optional library.
from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gbrs._messages import check_integer
from gbrs.plotting import common

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_importance(
    booster: Any,
    ax: Axes | None = None,
    *,
    height: float = 0.7,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: Any = "",
    importance_type: str = "weight",
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str | None = None,
    **kwargs: Any,
) -> Axes:
    """Plot feature importances as horizontal bars, like `xgboost.plot_importance`.

    The most important feature is at the top.

    Parameters
    ----------
    booster : Booster, estimator or dict of str to float
        A fitted model, or importances by feature name.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure that is tall enough for all bars.
    height : float, default=0.7
        The thickness of a bar. A value of 1 leaves no gap between bars.
    xlim, ylim : tuple of (float, float), optional
        The axis limits.
    title : str or None, default="Feature importance"
        The title, or `None` to omit it.
    xlabel : str or None, default="Importance score"
        The label of the x axis, or `None` to omit it.
    ylabel : str or None, default="Features"
        The label of the y axis, or `None` to omit it.
    fmap : str, default=""
        Unsupported, and must be empty. Set the booster's `feature_names` instead.
    importance_type : {"weight", "gain", "cover", "total_gain", "total_cover"}, default="weight"
        The measure of importance. See `Booster.get_score`.
    max_num_features : int, optional
        The number of most important features to plot. By default, all that have a split.
    grid : bool, default=True
        Whether to draw vertical grid lines.
    show_values : bool, default=True
        Whether to print each importance next to its bar.
    values_format : str, optional
        A format string such as "{v:.2f}". By default, about four significant digits.
    **kwargs
        Passed to `matplotlib.axes.Axes.barh`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    ValueError
        If there are no importances, because the model has no split.
    """
    common.reject_fmap(fmap)
    importances = _get_sorted_importances(booster, importance_type, max_num_features)
    labels = [common.wrap_label(str(name)) for name, _ in importances]
    values = [value for _, value in importances]

    text_style = dict(common.LITERAL_TEXT)
    if ax is None:
        bars_height = len(labels) * (0.26 + 0.16 * max(label.count("\n") for label in labels))
        max_line_length = max(len(line) for label in labels for line in label.split("\n"))
        figure_width = 6 + 0.08 * max_line_length
        figure_height = 1.5 + min(bars_height, common.MAX_FIGURE_INCHES)
        ax = common.create_axes((figure_width, figure_height))
        if bars_height > common.MAX_FIGURE_INCHES:
            text_style["fontsize"] = 12 * common.MAX_FIGURE_INCHES / bars_height
    bars = ax.barh(range(len(values)), values, height=height, **kwargs)
    ax.set_yticks(range(len(labels)), labels, **text_style)
    if show_values:
        value_labels = [_format_value(value, values_format) for value in values]
        ax.bar_label(bars, value_labels, padding=3, **text_style)
        ax.margins(x=0.06 + 0.02 * max(map(len, value_labels)))
    if xlim is not None:
        ax.set_xlim(xlim)
    ax.set_ylim((-0.7, len(values) - 0.3) if ylim is None else ylim)
    titles = {"title": title, "xlabel": xlabel, "ylabel": ylabel}
    ax.set(axisbelow=True, **{name: text for name, text in titles.items() if text is not None})
    ax.grid(False)
    if grid:
        # Horizontal grid lines would strike through the value labels.
        ax.grid(axis="x", alpha=0.4)
    return ax


def _get_sorted_importances(
    source: Any, importance_type: str, max_num_features: int | None
) -> list[tuple[Any, float]]:
    """Return the (name, importance) pairs to plot, in ascending order of importance."""
    if not hasattr(source, "items"):
        booster = common.as_booster(source, "a dict, or a Booster or an estimator")
        source = booster.get_score(importance_type=importance_type)
    importances = sorted(source.items(), key=lambda item: item[1])
    if not importances:
        raise ValueError("there are no importances to plot. A model without a split has none.")
    if max_num_features is None:
        return importances
    check_integer("max_num_features", max_num_features, 1)
    return importances[-max_num_features:]


def _format_value(value: float, values_format: str | None) -> str:
    if values_format is None:
        return common.format_compact_number(value)
    return values_format.format(v=value)
