"""Plots of a model. matplotlib and plotly are imported only when a plot is drawn."""

from gbrs.plotting.importance import plot_importance
from gbrs.plotting.learning_curve import plot_learning_curve
from gbrs.plotting.stages import plot_stages
from gbrs.plotting.tree import plot_tree

__all__ = ["plot_importance", "plot_learning_curve", "plot_stages", "plot_tree"]
