"""Replays a round in the core, and converts its records to the user's names and units."""

from dataclasses import asdict, replace
from typing import Literal

import numpy as np

from gbrs import _core
from gbrs._messages import check_integer
from gbrs.data.arrays import Array
from gbrs.data.core_matrix import CoreMatrix
from gbrs.data.dataset import Dataset
from gbrs.data.meta_info import MetaInfo
from gbrs.data.weights import multiply_weights
from gbrs.explain.dart import reconstruct_round
from gbrs.explain.round import RoundExplanation, Rows, get_column
from gbrs.explain.tree import Candidate, CandidateStatus, Leaf, Node, NodeStats, Tree
from gbrs.model.constraints import build_core_params
from gbrs.model.fitted_model import FittedModel
from gbrs.model.prediction import convert_to_probabilities, predict_after_rounds, predict_base_score
from gbrs.params import UserParams
from gbrs.preset.checks import check_can_replay

# By default, every candidate is reported for a table with at most this many values.
_MAX_EXHAUSTIVE_CELLS = 100
_DEFAULT_MAX_CANDIDATES = 8


def explain_round(
    model: FittedModel, dataset: Dataset, round_index: int, max_candidates: int | None
) -> RoundExplanation:
    """Train one round again on the training data, and return its intermediate values."""
    check_can_replay(model)
    matrix = dataset.transform(model.encoder)
    check_integer("round", round_index, 0, model.core_model.round_count - 1)
    if max_candidates is None:
        max_candidates = _get_default_max_candidates(dataset)
    check_integer("max_candidates", max_candidates, 1)
    info = _restore_training_info(model, dataset)
    params = _get_round_params(model, round_index)

    model, params, dropout = reconstruct_round(model, matrix, info, round_index, params)
    replay = model.core_model.replay_round(
        build_core_params(params, model.schema),
        matrix,
        info.to_core(),
        round_index=round_index,
        max_candidates=max_candidates,
    )
    rows = _build_rows(model, matrix, info, round_index, replay)
    baseline_probability = None
    if _has_probabilities(model):
        probabilities = convert_to_probabilities(model, predict_base_score(model, "response"))
        baseline_probability = probabilities.squeeze().tolist()
    return RoundExplanation(
        round=round_index,
        objective=model.core_model.objective,
        baseline_score=predict_base_score(model, "margin").squeeze().tolist(),
        baseline_probability=baseline_probability,
        has_base_margins=info.base_margins is not None,
        rows=rows,
        trees=_build_trees(model, rows, replay),
        dropout=dropout,
    )


def _get_default_max_candidates(dataset: Dataset) -> int:
    if dataset.row_count * dataset.feature_count > _MAX_EXHAUSTIVE_CELLS:
        return _DEFAULT_MAX_CANDIDATES
    # A value yields at most two candidates: one for each direction of the missing values.
    return 2 * _MAX_EXHAUSTIVE_CELLS


def _restore_training_info(model: FittedModel, dataset: Dataset) -> MetaInfo:
    """Encode the labels, and fill in the weights, base margins and queries that `model` stores."""
    if not model.label_encoder.has_labels(dataset):
        raise ValueError("explain requires y, the labels that were passed to fit")
    labels = model.label_encoder.transform(dataset)
    info = dataset.info.with_encoded_labels(labels, model.core_model.output_count)
    if model.training_inputs is None:
        return info
    stored = model.training_inputs.info
    if info.row_count != stored.row_count:
        raise ValueError(
            f"X has {info.row_count} rows, but the model was fitted on {stored.row_count}. explain "
            "requires the training data. To explain a new row, use explain_prediction."
        )
    weights = stored.weights if info.weights is None else info.weights
    return replace(
        info,
        weights=multiply_weights(weights, model.training_inputs.weight_multipliers),
        base_margins=stored.base_margins if info.base_margins is None else info.base_margins,
        query_ids=stored.query_ids if info.query_ids is None else info.query_ids,
    )


def _get_round_params(model: FittedModel, round_index: int) -> UserParams:
    phases = [phase for phase in model.phases if phase.start_round <= round_index]
    if not phases:
        raise ValueError(
            f"cannot replay round {round_index}: the model does not record how it was trained"
        )
    if phases[-1].has_custom_objective:
        raise ValueError(
            f"cannot replay round {round_index}: the model does not store its custom objective"
        )
    if model.core_model.rng_positions[round_index] is None:
        raise ValueError(
            f"cannot replay round {round_index}: it was trained by an earlier release of gbrs, "
            "which sampled and grew trees differently. Train the model again."
        )
    return phases[-1].params


def _has_probabilities(model: FittedModel) -> bool:
    return model.classes is not None and model.core_model.link != "step"


def _build_rows(
    model: FittedModel,
    matrix: CoreMatrix,
    info: MetaInfo,
    round_index: int,
    replay: _core.RoundReplay,
) -> Rows:
    core_model = model.core_model
    base_margins = info.get_base_margins(core_model.output_count)

    def predict_scores(round_count: int) -> Array:
        return predict_after_rounds(model, round_count, matrix, "margin", base_margins)

    def predict_probabilities(round_count: int) -> Array | None:
        if not _has_probabilities(model):
            return None
        responses = predict_after_rounds(model, round_count, matrix, "response", base_margins)
        return convert_to_probabilities(model, responses)

    scores = predict_scores(round_index)
    iteration_range = (round_index, round_index + 1)
    leaf_ids = core_model.predict(matrix.values, matrix.missing, "leaf", iteration_range)
    # A row's weight differs by output only if `scale_pos_weight` applies to several labels.
    weights = replay["weights"].reshape(len(scores), -1)
    has_one_weight_per_row = (weights == weights[:, :1]).all()
    # Unlike a Python float, a NumPy float64 promotes the float32 residuals.
    gradient_scale = np.float64(replay["gradient_scale"])
    assert info.labels is not None
    return Rows(
        label=_decode_labels(info.labels, model.classes),
        weight=weights[:, 0] if has_one_weight_per_row else weights,
        sampled=replay["sampling_weights"].reshape(leaf_ids.shape),
        score=scores,
        probability=predict_probabilities(round_index),
        residual=replay["residuals"].reshape(scores.shape) / gradient_scale,
        hessian=replay["hessians"].reshape(scores.shape),
        leaf=leaf_ids.astype(int),
        score_after=predict_scores(round_index + 1),
        probability_after=predict_probabilities(round_index + 1),
        residual_after=replay["residuals_after"].reshape(scores.shape) / gradient_scale,
    )


def _decode_labels(labels: Array, classes: Array | None) -> Array:
    """Return the user's class labels, or a copy of `labels` if they are not class indices."""
    if classes is not None and (labels % 1 == 0).all():
        return np.asarray(classes[labels.astype(int)])
    return labels.copy()


def _build_trees(model: FittedModel, rows: Rows, round_replay: _core.RoundReplay) -> list[Tree]:
    """Return one tree for each output of each replayed tree, in the model's order."""
    gradient_scale = round_replay["gradient_scale"]
    tree_by_index = {
        output["tree_index"]: _build_tree(model, rows, replay, local_output_index, gradient_scale)
        for replay in round_replay["trees"]
        for local_output_index, output in enumerate(replay["outputs"])
    }
    return [tree_by_index[tree_index] for tree_index in range(len(tree_by_index))]


def _build_tree(
    model: FittedModel,
    rows: Rows,
    replay: _core.TreeReplay,
    local_output_index: int,
    gradient_scale: float,
) -> Tree:
    """Convert one output of a tree. `local_output_index` is an index into `replay["outputs"]`."""
    removed_ids = {
        child_id
        for report in replay["nodes"]
        if report["outcome"] == "pruned"
        for child_id in report["children"] or ()
    }
    nodes = [
        _build_node(
            model,
            report,
            local_output_index,
            gradient_scale,
            is_removed=report["id"] in removed_ids,
        )
        for report in replay["nodes"]
    ]

    output = replay["outputs"][local_output_index]
    tree_index = output["tree_index"]
    output_index = tree_index // model.core_model.num_parallel_tree
    weights = get_column(rows.sampled, tree_index) * get_column(rows.weight, output_index)
    hessians = get_column(rows.hessian, output_index) * weights
    hessian_sums = np.bincount(get_column(rows.leaf, tree_index), hessians, len(nodes)).tolist()
    label_scale = model.core_model.label_scale
    leaves = [
        Leaf(
            id=leaf["id"],
            rows=nodes[leaf["id"]].rows,
            residual_sum=nodes[leaf["id"]].residual_sum,
            hessian_sum=hessian_sums[leaf["id"]],
            # Adding 0 converts -0.0 to 0.0.
            output=leaf["weight"] / label_scale + 0,
            value=leaf["value"] / label_scale + 0,
        )
        for leaf in output["leaves"]
    ]
    return Tree(
        label=model.output_labels[output_index],
        nodes=nodes,
        leaves=leaves,
        leaf_rule=replay["leaf_rule"],
        multiplier=output["multiplier"],
        output=output_index,
        is_shared=len(replay["outputs"]) > 1,
    )


def _build_node(
    model: FittedModel,
    report: _core.NodeReport,
    local_output_index: int,
    gradient_scale: float,
    is_removed: bool,
) -> Node:
    children = None
    # If the node was not split, its outcome is what blocked its best candidate.
    stop_reason: str | None = report["outcome"]
    if report["children"] is not None:
        left_id, right_id = report["children"]
        children = (left_id, right_id)
        stop_reason = None
    return Node(
        **asdict(_build_node_stats(report["stats"][local_output_index], gradient_scale)),
        id=report["id"],
        depth=report["depth"],
        outcome=report["outcome"],
        children=children,
        removed=is_removed,
        candidate_count=report["candidate_count"],
        candidates=[
            _build_candidate(model, candidate, local_output_index, gradient_scale, stop_reason)
            for candidate in report["candidates"]
        ],
    )


def _build_candidate(
    model: FittedModel,
    report: _core.CandidateReport,
    local_output_index: int,
    gradient_scale: float,
    stop_reason: str | None,
) -> Candidate:
    blocked_by = stop_reason if report["is_best"] else report["blocked_by"]
    status: CandidateStatus = "chosen" if report["is_best"] else "beaten"
    if blocked_by:
        status = "blocked"
    default_side: Literal["left", "right"] = "left" if report["default_left"] else "right"
    schema = model.schema
    feature = report["feature"]
    condition = report["condition"]
    return Candidate(
        feature=schema.get_feature_name(feature),
        threshold=schema.decode_threshold(feature, condition),
        categories=schema.decode_categories(feature, condition),
        condition=schema.format_condition(feature, condition),
        missing=default_side if report["has_missing"] else None,
        left=_build_node_stats(report["left"][local_output_index], gradient_scale),
        right=_build_node_stats(report["right"][local_output_index], gradient_scale),
        gain=report["gain"] / gradient_scale / gradient_scale,
        status=status,
        blocked_by=blocked_by,
    )


def _build_node_stats(stats: _core.NodeStats, gradient_scale: float) -> NodeStats:
    return NodeStats(
        rows=stats["row_count"],
        residual_sum=stats["residual_sum"] / gradient_scale,
        cover=stats["cover"],
        similarity=stats["similarity"] / gradient_scale / gradient_scale,
    )
