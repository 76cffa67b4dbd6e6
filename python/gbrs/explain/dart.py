"""Reconstructs the model of a DART round by retraining, because later rounds rescale its trees."""

from dataclasses import replace
from typing import NamedTuple

from gbrs import _core
from gbrs.data.core_matrix import CoreMatrix
from gbrs.data.encoded import InMemoryData
from gbrs.data.meta_info import MetaInfo
from gbrs.explain.round import Dropout
from gbrs.model.constraints import build_core_params
from gbrs.model.fitted_model import FittedModel
from gbrs.params import UserParams

_BOOST_TIMEOUT_SECONDS = 60


class ReconstructedRound(NamedTuple):
    """The model that a round was trained on, with that round's trees, and its dropout."""

    model: FittedModel
    params: UserParams
    """The parameters that train the round from the earlier rounds of `model`."""
    dropout: Dropout | None


def reconstruct_round(
    model: FittedModel, matrix: CoreMatrix, info: MetaInfo, round_index: int, params: UserParams
) -> ReconstructedRound:
    """Return the model as it was during round `round_index`, which was trained with `params`.

    In that model, the dropped trees contribute zero and the new trees are not yet scaled. If DART
    has rescaled no tree up to that round, it is `model` itself.

    Raises
    ------
    ValueError
        If the model has no record of the earlier rounds, or the data gives different trees.
    """
    core_model = model.core_model
    tree_count = (round_index + 1) * core_model.output_count * core_model.num_parallel_tree
    if all(weight == 1 for weight in core_model.tree_weights[:tree_count]):
        return ReconstructedRound(model, params, dropout=None)
    phases = [phase for phase in model.phases if phase.start_round <= round_index]
    has_history = None not in core_model.rng_positions[:round_index] and phases[0].start_round == 0
    if not has_history or any(phase.has_custom_objective for phase in phases):
        raise ValueError(
            f"cannot replay round {round_index}: DART has rescaled the earlier trees, and the "
            "model does not record how they were trained"
        )
    encoded = InMemoryData(model.schema, matrix)

    def train_until(
        end_round: int, phase_params: UserParams, init_model: _core.Model | None
    ) -> _core.Model:
        core_params = build_core_params(phase_params, model.schema)
        trainer = encoded.create_trainer(core_params, info, init_model=init_model)
        while (remaining_rounds := end_round - trainer.round_count) > 0:
            trainer.boost_rounds(
                remaining_rounds, timeout_seconds=_BOOST_TIMEOUT_SECONDS, matrix=matrix
            )
        return trainer.get_model()

    retrained = None
    end_rounds = [*(phase.start_round for phase in phases[1:]), round_index]
    for phase, end_round in zip(phases, end_rounds, strict=True):
        retrained = train_until(end_round, phase.params, retrained)
    assert retrained is not None

    drop_set, retrained = retrained.apply_next_dropout(params.core_params)
    params = _disable_dropout(params)
    retrained = train_until(round_index + 1, params, retrained)
    if not all(_has_same_splits(retrained, core_model, index) for index in range(tree_count)):
        raise ValueError(
            f"this data does not reproduce round {round_index} of the model. explain needs the "
            "X, y, sample_weight and base_margin that were passed to fit, unchanged and in the "
            "same order."
        )
    dropout = Dropout(**drop_set) if drop_set["trees"] else None
    return ReconstructedRound(replace(model, core_model=retrained), params, dropout)


def _disable_dropout(params: UserParams) -> UserParams:
    """Return `params` with the settings under which no tree is dropped."""
    return params.with_updates(
        rate_drop=None, one_drop=None, skip_drop=None, sample_type=None, normalize_type=None
    )


def _has_same_splits(first: _core.Model, second: _core.Model, tree_index: int) -> bool:
    """Compare a tree's splits and covers, but not its leaf values, which DART rescales."""

    def get_splits(model: _core.Model) -> list[object]:
        return [(node["cover"], node["split"]) for node in model.get_nodes(tree_index)]

    return get_splits(first) == get_splits(second)
