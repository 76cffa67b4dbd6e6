"""Checks that a fit is compatible with the model whose training it continues."""

import numpy as np

from gbrs._messages import format_items, warn
from gbrs.data.dataset import Dataset
from gbrs.data.encoding.inference import parse_categorical_features
from gbrs.data.encoding.schema import Schema
from gbrs.model.constraints import check_changed_constraints
from gbrs.model.fitted_model import FittedModel
from gbrs.params import UserParams
from gbrs.preset.checks import check_can_continue


def validate_continuation(
    params: UserParams, dataset: Dataset, init_model: FittedModel, has_custom_objective: bool
) -> None:
    """Reject, or warn about, changes to what only a model's first fit can determine."""
    check_can_continue(init_model)
    schema = init_model.schema
    is_reordered = has_reordered_features(dataset, schema)
    check_changed_constraints(params, init_model.params, schema, is_reordered)
    _warn_if_levels_changed(params, init_model.params)
    _check_base_score(params, init_model)
    _check_imported_objective(init_model)
    _check_feature_types(params, dataset, schema)
    if init_model.has_custom_objective and not has_custom_objective:
        objective = params["objective"] or init_model.core_model.objective
        warn(f"the model had a custom objective, but training continues with {objective!r}")


def has_reordered_features(dataset: Dataset, schema: Schema) -> bool:
    """Return whether `dataset` has all the named features of `schema`, at other positions."""
    names = dataset.feature_names
    model_names = schema.feature_names
    if not (names and model_names):
        return False
    return tuple(names) != model_names and set(names) >= set(model_names)


def _warn_if_levels_changed(params: UserParams, previous_params: UserParams) -> None:
    name = previous_params.core_params.objective_info.level_param
    if name is None or params[name] is None or previous_params[name] is None:
        return
    levels = np.ravel(params[name])
    previous_levels = np.ravel(previous_params[name])
    if not np.array_equal(np.float32(levels), np.float32(previous_levels)):
        warn(f"{name} is {levels}, but the model's earlier trees have {previous_levels}")


def _check_base_score(params: UserParams, init_model: FittedModel) -> None:
    base_score = params["base_score"]
    model_base_score = init_model.core_model.base_score
    if base_score is not None and not np.allclose(base_score, model_base_score, rtol=1e-6, atol=0):
        raise ValueError(
            f"cannot continue training: base_score is {base_score}, but the existing model has "
            f"{model_base_score}"
        )


def _check_imported_objective(init_model: FittedModel) -> None:
    if init_model.imported is None:
        return
    blocks = init_model.imported.objective_config
    if blocks.get("lambdarank_param", {}).get("lambdarank_unbiased") == "1":
        raise ValueError(
            "cannot continue training: the model has lambdarank_unbiased, which gbrs does not "
            "implement"
        )


def _check_feature_types(params: UserParams, dataset: Dataset, schema: Schema) -> None:
    """Reject `feature_types` that declare one of the model's numeric features as categorical."""
    declared_by_params = parse_categorical_features(params["feature_types"], schema.feature_count)
    declared_by_data = parse_categorical_features(dataset.feature_types, dataset.feature_count)
    if schema.feature_names and (names := dataset.feature_names):
        declared_by_data = {
            schema.feature_names.index(names[column])
            for column in declared_by_data
            if names[column] in schema.feature_names
        }
    changed_names = [
        schema.get_feature_name(feature)
        for feature in sorted(declared_by_params | declared_by_data)
        if feature < schema.feature_count and feature not in schema.categories
    ]
    if changed_names:
        raise ValueError(
            f"feature_types makes {format_items(changed_names)} categorical, but the existing "
            "model has numeric values there"
        )
