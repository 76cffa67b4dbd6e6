"""Errors for operations that the preset, or a model that it trained, does not support."""

from gbrs._messages import format_items
from gbrs.data.dataset import Dataset
from gbrs.model.fitted_model import FittedModel
from gbrs.params import UserParams


def check_can_tune(
    params: UserParams, dataset: Dataset, has_custom_objective: bool, has_trees: bool
) -> None:
    """Raise `ValueError` if the preset cannot choose the parameters of this fit."""
    if has_trees:
        reason = (
            "chooses the parameters of a new model, but this model already has trees. Omit preset, "
            "and pass the number of rounds to add. A model that the preset trained continues with "
            "its chosen_params_, unless it has encoded_features_."
        )
    elif dataset.is_batched:
        location = "distributed over Dask workers" if dataset.is_distributed else "in batches"
        reason = (
            f"requires all rows in memory for its folds and encodings, but the data is {location}. "
            "Fit the preset on a sample, and start from that model's chosen_params_."
        )
    elif has_custom_objective:
        reason = "compares parameters by their loss, which a custom objective does not provide."
    elif params.core_params.uses_dropout:
        reason = (
            "assumes that a lower learning rate is offset by more rounds, which does not hold when "
            "DART rescales earlier trees."
        )
    else:
        return
    raise ValueError(f'preset="auto" {reason}')


def check_can_step(params: UserParams) -> None:
    """Raise `ValueError` if `params` has a preset, which cannot train one round at a time."""
    if params.core_params.preset is not None:
        raise ValueError(
            'preset="auto" chooses the number of rounds, so it cannot train one round at a time, '
            "as update, boost and cv do. Use fit or train, or scikit-learn's cross_validate."
        )


def check_can_continue(model: FittedModel) -> None:
    """Raise `ValueError` if target encoding prevents continued training of `model`."""
    _check_no_target_encoding(
        model,
        "The splits on those features leak the training labels, so further trees would fit "
        "residuals that are too small.",
    )


def check_can_replay(model: FittedModel) -> None:
    """Raise `ValueError` if target encoding prevents replaying the rounds of `model`."""
    _check_no_target_encoding(
        model, "The rounds cannot be replayed, but explain_prediction and pred_contribs work."
    )


def _check_no_target_encoding(model: FittedModel, consequence: str) -> None:
    if names := model.encoded_feature_names:
        raise ValueError(
            f'preset="auto" trained this model on out-of-fold target means of {format_items(names)}'
            f", which the model does not store. {consequence} To use native categorical splits "
            "only, fit again with max_cat_threshold=64."
        )
