"""Traces one row from the baseline through every tree to its prediction."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gbrs import _core
from gbrs.data.arrays import Array
from gbrs.data.core_matrix import CoreMatrix
from gbrs.data.encoding.schema import Schema
from gbrs.explain.report import Heading, Report, ReportBlock, ReportTable, format_number
from gbrs.model.fitted_model import FittedModel
from gbrs.model.prediction import convert_to_probabilities, predict_after_rounds

_MAX_PRINTED_STEPS = 100


@dataclass(frozen=True)
class PathStep:
    """One split on a row's path from the root to a leaf.

    Attributes
    ----------
    node : int
        The id of the split node.
    feature : str
        The feature's name.
    value : object
        The row's value as the model reads it: a category, a finite float32, or NaN if missing.
    threshold : float or None
        Values below the threshold go left. `None` if the feature is categorical.
    goes_left : bool
        Whether the row goes to the left child.
    condition : str
        The predicate that the row satisfies, as text.
    """

    node: int
    feature: str
    value: Any
    threshold: float | None
    goes_left: bool
    condition: str

    def __str__(self) -> str:
        return self.condition


@dataclass(frozen=True)
class TreeContribution:
    """The contribution of one tree to a row's score.

    Attributes
    ----------
    round : int
        The zero-based index of the tree's round.
    label : object
        The tree's class or output index. `None` if the model has one output.
    path : list of PathStep
        The splits from the root to the leaf.
    leaf : int
        The id of the leaf that the row reaches.
    contribution : float
        The leaf's value.
    score : float
        The cumulative score of the tree's output, including this tree.
    """

    round: int
    label: Any
    path: list[PathStep]
    leaf: int
    contribution: float
    score: float


@dataclass(frozen=True, repr=False)
class PredictionExplanation(Report):
    """The computation of one row's prediction, as returned by `Booster.explain_prediction`.

    With several outputs, `baseline`, `score` and `probability` are lists with one value per
    output. So is `prediction`, unless the outputs are classes.

    Attributes
    ----------
    baseline : float or list of float
        The margin before the first tree.
    steps : list of TreeContribution
        The contribution of each tree, in the model's order.
    score : float or list of float
        The margin after the last tree.
    link : {"identity", "exp", "expm1", "sort", "cumulative_softplus", "sigmoid", "step", "softmax"}
        The function that maps the score to a probability or a prediction.
    probability : float, list of float or None
        `None` unless `link` is "sigmoid" or "softmax".
    threshold : float or None
        With two classes, the probability above which the second class is predicted.
    classes : list or None
        The class labels, if the model is a classifier.
    prediction : object
        The predicted class, or the predicted value in a regression.
    """

    baseline: Any
    steps: list[TreeContribution]
    score: Any
    link: str
    probability: Any
    threshold: float | None
    classes: list[Any] | None
    prediction: Any

    def _build_blocks(self) -> Iterator[ReportBlock]:
        yield Heading("Trees")
        yield f"Baseline: score {', '.join(map(format_number, np.atleast_1d(self.baseline)))}."
        yield self._build_step_table()
        if len(self.steps) > _MAX_PRINTED_STEPS:
            yield f"... and {len(self.steps) - _MAX_PRINTED_STEPS:,} more trees, in .steps"
        yield Heading("Prediction")
        if np.ndim(self.score) == 0:
            yield from self._describe_single_output()
        elif self.link == "softmax":
            yield from self._describe_classes()
        else:
            yield self._build_output_table()

    def _build_step_table(self) -> ReportTable:
        steps = self.steps[:_MAX_PRINTED_STEPS]
        columns: dict[str, list[object]] = {"round": [step.round for step in steps]}
        if np.ndim(self.score) > 0:
            label_title = "class" if self.link == "softmax" else "output"
            columns[label_title] = [str(step.label) for step in steps]
        columns["leaf"] = [step.leaf for step in steps]
        columns["adds"] = [step.contribution for step in steps]
        columns["score"] = [step.score for step in steps]
        columns["path"] = [", ".join(map(str, step.path)) for step in steps]
        return ReportTable.from_columns(columns)

    def _describe_single_output(self) -> Iterator[ReportBlock]:
        score = format_number(self.score)
        if self.link in ("exp", "expm1"):
            yield f"{self.link}({score}) = {format_number(self.prediction)}, the prediction."
        elif self.classes is None:
            yield f"The score is the prediction: {score}."
        elif self.link == "step":
            relation = "above" if self.score > 0 else "not above"
            yield f"{score} is {relation} 0, so the class is {self.prediction!r}."
        else:
            positive_class = self.classes[1]
            relation = "above" if self.prediction == positive_class else "not above"
            yield (
                f"sigmoid({score}) = {format_number(self.probability)}, "
                f"the probability of class {positive_class!r}."
            )
            yield f"That is {relation} {self.threshold}, so the class is {self.prediction!r}."

    def _describe_classes(self) -> Iterator[ReportBlock]:
        assert self.classes is not None
        columns = {
            "class": [str(label) for label in self.classes],
            "score": self.score,
            "softmax": self.probability,
        }
        yield ReportTable.from_columns(columns, self.classes.index(self.prediction))
        yield f"The most probable class is {self.prediction!r}."

    def _build_output_table(self) -> ReportTable:
        columns = {"output": range(len(self.score)), "score": self.score}
        if self.probability is not None:
            columns[self.link] = self.probability
        columns["prediction"] = self.prediction
        return ReportTable.from_columns(columns)


def trace_prediction(
    model: FittedModel, row: Any, threshold: float, base_margins: Array | None
) -> PredictionExplanation:
    """Return the path of `row` through each tree of `model`, and the resulting prediction."""
    core_model = model.core_model
    classes = None if model.classes is None else model.classes.tolist()
    # A classifier with the identity link outputs log-odds.
    link = "sigmoid" if classes is not None and core_model.link == "identity" else core_model.link
    if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
        raise ValueError(f"threshold is {threshold!r}, but must be a probability from 0 to 1")
    if threshold != 0.5 and link != "sigmoid":
        raise ValueError(
            "threshold applies only to binary classifiers with probabilities, but the objective "
            f'is "{core_model.objective}"'
        )

    matrix = model.encoder.transform_row(row)
    round_count = core_model.round_count
    baseline = predict_after_rounds(model, 0, matrix, "margin", base_margins)[0]
    score = predict_after_rounds(model, round_count, matrix, "margin", base_margins)[0]
    response = predict_after_rounds(model, round_count, matrix, "response", base_margins)[0]
    if link == "sigmoid":
        response = convert_to_probabilities(model, response)

    if classes is None:
        prediction = response.tolist()
    elif link == "softmax":
        prediction = classes[np.argmax(score)]
    else:
        is_positive = np.asarray(response, float).ravel() > threshold
        labels = [classes[class_index] for class_index in is_positive.astype(int)]
        prediction = labels if core_model.output_count > 1 else labels[0]
    has_probability = classes is not None and link in ("sigmoid", "softmax")
    return PredictionExplanation(
        baseline=baseline.tolist(),
        steps=_trace_trees(model, matrix, baseline, base_margins),
        score=score.tolist(),
        link=link,
        probability=response.tolist() if has_probability else None,
        threshold=threshold if has_probability and link == "sigmoid" else None,
        classes=classes,
        prediction=prediction,
    )


def _trace_trees(
    model: FittedModel, matrix: CoreMatrix, baseline: Array, base_margins: Array | None
) -> list[TreeContribution]:
    """Return each tree's contribution to the only row of `matrix`."""
    core_model = model.core_model
    decoded_row = model.encoder.inverse_transform(matrix)[0]
    values = np.clip(decoded_row, -sys.float_info.max, sys.float_info.max).tolist()
    leaf_ids = predict_after_rounds(model, core_model.round_count, matrix, "leaf").ravel()
    stages = core_model.predict_stages(matrix, "margin", base_margins=base_margins)
    scores_by_round_count = [np.ravel(scores) for scores in (baseline, *stages)]
    output_labels = model.output_labels
    trees_per_output = core_model.num_parallel_tree
    trees_per_round = core_model.output_count * trees_per_output

    contributions: list[TreeContribution] = []
    for tree_index, output_index in enumerate(core_model.tree_outputs):
        leaf_id = int(leaf_ids[tree_index])
        path = core_model.get_decision_path(tree_index, leaf_id)
        round_index = tree_index // trees_per_round
        parallel_tree_index = tree_index % trees_per_output
        # The core reports scores only after complete rounds, so the scores between an output's
        # parallel trees are accumulated here.
        if parallel_tree_index == trees_per_output - 1:
            score = float(scores_by_round_count[round_index + 1][output_index])
        elif parallel_tree_index == 0:
            score = float(scores_by_round_count[round_index][output_index]) + path["leaf_value"]
        else:
            score = contributions[-1].score + path["leaf_value"]
        contributions.append(
            TreeContribution(
                round=round_index,
                label=output_labels[output_index],
                path=[_build_path_step(model.schema, step, values) for step in path["steps"]],
                leaf=leaf_id,
                contribution=path["leaf_value"],
                score=score,
            )
        )
    return contributions


def _build_path_step(schema: Schema, step: _core.PathStep, row_values: list[float]) -> PathStep:
    feature = step["feature"]
    name = schema.get_feature_name(feature)
    value: Any = row_values[feature]
    if math.isnan(value):
        condition = f"{name} missing"
    elif feature in schema.categories:
        # An imported model has one additional category, for all codes that no split lists.
        categories = schema.categories[feature].values
        value = categories[int(value)] if value < len(categories) else None
        condition = f"{name} is {'another code' if value is None else repr(value)}"
    else:
        condition = schema.format_condition(feature, step["condition"], step["goes_left"])
    return PathStep(
        node=step["node_id"],
        feature=name,
        value=value,
        threshold=schema.decode_threshold(feature, step["condition"]),
        goes_left=step["goes_left"],
        condition=condition,
    )
