"""Printable dataclasses that explain a boosting round or a single prediction."""

from gbrs.explain.prediction import PathStep, PredictionExplanation, TreeContribution
from gbrs.explain.round import RoundExplanation
from gbrs.explain.tree import Candidate, Leaf, Node, NodeStats, Tree

__all__ = [
    "Candidate",
    "Leaf",
    "Node",
    "NodeStats",
    "PathStep",
    "PredictionExplanation",
    "RoundExplanation",
    "Tree",
    "TreeContribution",
]
