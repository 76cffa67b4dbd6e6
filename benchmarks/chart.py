"""Plots the README's bar chart of training times."""

from pathlib import Path

from peers import GBRS_AVX2

_PLOTTED_WORKLOADS = ("1,000,000 x 28", "20,000 x 1,000", "flights", "exact, 100,000 x 28")
_GBRS_COLOR = "#d9541e"
_PEER_COLOR = "#a9b2bb"


def save_chart(fit_seconds: dict[str, dict[str, float]], output_path: Path) -> None:
    """Save a chart with one panel for each of `_PLOTTED_WORKLOADS` that was measured.

    Parameters
    ----------
    fit_seconds : dict of str to dict of str to float
        The training times, by workload name and then by library.
    output_path : Path
        The image file to write.
    """
    from matplotlib.figure import Figure

    workload_names = [name for name in _PLOTTED_WORKLOADS if name in fit_seconds]
    figure = Figure(figsize=(3 * len(workload_names), 2.2), layout="constrained")
    panels = figure.subplots(1, len(workload_names), squeeze=False)[0]
    for axes, workload_name in zip(panels, workload_names, strict=True):
        seconds = fit_seconds[workload_name]
        libraries = sorted(seconds.keys() - {GBRS_AVX2}, key=seconds.__getitem__)
        colors = [_GBRS_COLOR if library == "gbrs" else _PEER_COLOR for library in libraries]
        bars = axes.barh(libraries, [seconds[library] for library in libraries], color=colors)
        axes.bar_label(bars, fmt="%.2f s", padding=3)
        axes.set(
            title=workload_name, xticks=[], xlim=(0, 1.35 * max(seconds.values())), ylim=(5.6, -0.6)
        )
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    figure.savefig(output_path, dpi=110)
