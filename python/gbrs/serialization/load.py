"""Parses a model file that gbrs or XGBoost wrote."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gbrs import _core
from gbrs._messages import format_items, warn
from gbrs.data.encoding.categories import CategoryEncoding
from gbrs.data.encoding.raw_codes import RawCodeEncoding
from gbrs.data.encoding.schema import Encoding, Schema
from gbrs.data.labels import LabelEncoder
from gbrs.model.fitted_model import FittedModel, ImportedMetadata, ObjectiveConfig, TrainingPhase
from gbrs.params import UserParams
from gbrs.serialization.errors import check_valid, wrap_parse_errors
from gbrs.serialization.metadata import (
    METADATA_ATTRIBUTE,
    METADATA_SECTION,
    GbrsMetadata,
    parse_metadata,
)
from gbrs.serialization.objective import parse_objective_config
from gbrs.serialization.portability import has_gbrs_transforms, requires_gbrs
from gbrs.serialization.rng import expand_rng_runs
from gbrs.serialization.save import SavedBooster, get_category_codes


class _LoadedTrees(NamedTuple):
    core_model: _core.Model
    schema: Schema
    is_retrained: bool
    """Whether XGBoost has trained the model further since gbrs wrote its metadata."""


def parse_booster(content: bytes) -> SavedBooster:
    """Parse the content of a model file.

    Raises
    ------
    ValueError
        If the file is corrupt, or has a component that gbrs cannot evaluate.
    """
    file = _core.ModelFile(content)
    file_metadata = file.metadata
    attributes = file_metadata["attributes"]
    names = file_metadata["feature_names"]
    with wrap_parse_errors("its feature names"):
        check_valid(len(set(names)) == len(names), "one is repeated")
    feature_names = tuple(names) or None

    if METADATA_ATTRIBUTE in attributes:
        metadata_text = attributes.pop(METADATA_ATTRIBUTE)
        metadata = parse_metadata(metadata_text, file.feature_count, feature_names)
        model, params = _restore_gbrs_model(file, file_metadata, metadata)
    else:
        model, params = _import_xgboost_model(file, file_metadata, feature_names)

    # A file of format 1 has the booster name "gbrs_only" only if the model has transforms.
    is_gbrs_only = file_metadata["requires_gbrs"]
    with wrap_parse_errors(METADATA_SECTION):
        check_valid(
            requires_gbrs(model) if is_gbrs_only else not has_gbrs_transforms(model),
            "the feature and label transforms do not match the trees",
        )
    # XGBoost stores any attribute. Its version 1.7 writes -1 for a model without rounds.
    best_iteration = attributes.get("best_iteration")
    if best_iteration is not None and not _is_round_index(best_iteration, model.core_model):
        with wrap_parse_errors("its attributes"):
            check_valid(model.imported is not None, f"there is no round {best_iteration}")
        del attributes["best_iteration"]
        model = model.with_best_iteration_enabled()
    core_model = model.core_model.with_n_jobs(model.params.core_params)
    return SavedBooster(replace(model, core_model=core_model), params, attributes)


def _is_round_index(text: str, core_model: _core.Model) -> bool:
    try:
        return 0 <= int(text) < core_model.round_count
    except ValueError:
        return False


def _restore_gbrs_model(
    file: _core.ModelFile, file_metadata: _core.ModelMetadata, metadata: GbrsMetadata
) -> tuple[FittedModel, UserParams]:
    """Return the model and the booster's parameters from a file that has gbrs's metadata."""
    core_model, schema, is_retrained = _load_trees(file, metadata)
    if metadata.sorts_quantiles:
        core_model = core_model.with_sorted_quantiles()
    if metadata.tree_weights and not is_retrained:
        core_model = core_model.with_tree_weights(metadata.tree_weights)
    if metadata.rng_runs and not is_retrained:
        core_model = core_model.with_rng_positions(expand_rng_runs(metadata.rng_runs))
    if tree_indices := _find_trees_with_unscaled_gains(core_model, metadata):
        with wrap_parse_errors(METADATA_SECTION):
            core_model = core_model.with_unscaled_gains(tree_indices)

    objective_config = file_metadata["objective_params"]
    params = metadata.params
    phases = metadata.phases
    imported = None
    if metadata.is_imported:
        xgboost_params = _parse_xgboost_params(core_model, objective_config)
        inferred_params = _with_output_count(xgboost_params, core_model)
        last_params = inferred_params.with_updates(phases[-1].params.values)
        phases = (*phases[:-1], phases[-1]._replace(params=last_params))
        imported = ImportedMetadata(objective_config, metadata.ignored_best_iteration)
    if is_retrained:
        xgboost_params = _parse_xgboost_params(core_model, objective_config)
        last_params = phases[-1].params.with_updates(xgboost_params.values)
        phases = (TrainingPhase(core_model.round_count, last_params, has_custom_objective=False),)
        try:
            params = params.with_updates(objective=None).with_updates(xgboost_params.values)
        except ValueError:
            # A parameter that was set after gbrs's last round conflicts with XGBoost's objective.
            params = last_params
        imported = _get_imported_metadata(file_metadata)

    model = FittedModel(
        core_model=core_model,
        schema=schema,
        label_encoder=LabelEncoder.from_params(phases[-1].params.core_params, metadata.classes),
        phases=phases,
        imported=imported,
        preset_result=metadata.preset_result,
    )
    return model, params


def _find_trees_with_unscaled_gains(
    core_model: _core.Model, metadata: GbrsMetadata
) -> frozenset[int]:
    if metadata.trees_with_unscaled_gains is not None:
        return metadata.trees_with_unscaled_gains
    # In format 1, absolute and quantile error were never smoothed.
    if core_model.objective_info.is_quantile and metadata.label_transform.scale != 1:
        return frozenset(range(len(core_model.tree_weights)))
    return frozenset()


def _load_trees(file: _core.ModelFile, metadata: GbrsMetadata) -> _LoadedTrees:
    """Load the trees of a file that has gbrs's metadata, and check that the two agree."""

    def load_with_schema(schema: Schema) -> _core.LoadedModel:
        return file.load_model(
            get_category_codes(schema),
            label_shift=metadata.label_transform.shift,
            label_scale=metadata.label_transform.scale,
        )

    schema = metadata.schema
    load_error = None
    try:
        loaded = load_with_schema(schema)
        is_retrained = loaded["model"].round_count != metadata.round_count
    except ValueError as error:
        # Trees that XGBoost added may split on codes that gbrs never saw.
        load_error = error
        is_retrained = True
    if is_retrained:
        schema = _with_xgboost_input_rules(schema)
        loaded = load_with_schema(schema)
        if load_error is not None and loaded["model"].round_count == metadata.round_count:
            raise load_error

    core_model = loaded["model"]
    with wrap_parse_errors(METADATA_SECTION):
        check_valid(
            loaded["category_codes"].keys() == schema.categories.keys(),
            "a feature's categories are missing",
        )
        expected_count = _count_classes(core_model)
        class_count = 0 if metadata.classes is None else len(metadata.classes)
        check_valid(
            class_count == expected_count, f"expected {expected_count} classes, got {class_count}"
        )
    return _LoadedTrees(core_model, _with_raw_codes(schema, loaded["category_codes"]), is_retrained)


def _import_xgboost_model(
    file: _core.ModelFile, file_metadata: _core.ModelMetadata, feature_names: tuple[str, ...] | None
) -> tuple[FittedModel, UserParams]:
    """Return the model and the booster's parameters from a file that XGBoost wrote."""
    schema = _build_xgboost_schema(file, file_metadata, feature_names)
    loaded = file.load_model(get_category_codes(schema))
    if loaded["had_vector_leaves"]:
        warn(
            'the model has vector leaves (multi_strategy="multi_output_tree"), which gbrs converts '
            "to one tree per output. Predictions are the same, but pred_leaf, dumps and "
            "importances count those trees."
        )
    core_model = loaded["model"]
    class_count = _count_classes(core_model)
    classes = np.arange(class_count) if class_count else None
    params = _parse_xgboost_params(
        core_model, file_metadata["objective_params"], sparse_absent="missing"
    )
    phase_params = _with_output_count(params, core_model)
    model = FittedModel(
        core_model=core_model,
        schema=_with_raw_codes(schema, loaded["category_codes"]),
        label_encoder=LabelEncoder.from_params(phase_params.core_params, classes),
        phases=(TrainingPhase(core_model.round_count, phase_params, has_custom_objective=False),),
        imported=_get_imported_metadata(file_metadata),
    )
    return model, params


def _build_xgboost_schema(
    file: _core.ModelFile, file_metadata: _core.ModelMetadata, feature_names: tuple[str, ...] | None
) -> Schema:
    """Return a schema that interprets input as XGBoost does."""
    named_encodings = _parse_category_names(file_metadata["category_names"], file.version)
    if named_encodings and feature_names is None:
        # To XGBoost an array contains codes, not categories. Only a schema with feature names
        # rejects such an array.
        feature_names = tuple(map(str, range(file.feature_count)))
    encodings: dict[int, Encoding] = {
        feature: RawCodeEncoding((0,), is_numeric=True)
        for feature, feature_type in enumerate(file_metadata["feature_types"])
        if feature_type == "c"
    }
    encodings |= named_encodings
    return Schema(file.feature_count, feature_names, encodings, math.nan, absent_is_missing=True)


def _parse_category_names(
    names_by_feature: dict[int, Any], xgboost_version: list[int]
) -> dict[int, CategoryEncoding]:
    """Return an encoding for each feature whose category names XGBoost stored correctly."""
    encodings = {
        feature: encoding
        for feature, names in names_by_feature.items()
        if (encoding := _parse_column_names(names, xgboost_version)) is not None
    }
    if skipped_features := sorted(names_by_feature.keys() - encodings.keys()):
        warn(
            f"the categories of feature(s) {format_items(skipped_features)} are repeated, are not "
            "UTF-8, or are not all ASCII in a file of XGBoost before 3.4, which corrupts such "
            "names. Pass those features as the codes that XGBoost was trained on."
        )
    return encodings


def _parse_column_names(
    names: tuple[str, list[int]] | list[bytes], xgboost_version: list[int]
) -> CategoryEncoding | None:
    """Return the encoding of one feature, or `None` if its names do not identify its codes."""
    if isinstance(names, tuple):
        dtype_name, integers = names
        encoding = CategoryEncoding(tuple(integers), is_numeric=False, integer_dtype=dtype_name)
    else:
        text_encoding = "ascii" if xgboost_version < [3, 4] else "utf-8"
        try:
            values = tuple(name.decode(text_encoding) for name in names)
        except UnicodeDecodeError:
            return None
        encoding = CategoryEncoding(values, is_numeric=False)
    return encoding if len(encoding.codes) == len(encoding.values) else None


def _with_xgboost_input_rules(schema: Schema) -> Schema:
    """Return `schema` as XGBoost applied it when it trained the model further."""
    raw_encodings = {
        feature: RawCodeEncoding(encoding.values, is_numeric=True)
        for feature, encoding in schema.categories.items()
        if encoding.is_numeric and encoding.fits_float32
    }
    return replace(
        schema,
        encodings=schema.encodings | raw_encodings,
        absent_is_missing=schema.absent_is_missing or not schema.was_sparse,
    )


def _with_raw_codes(schema: Schema, codes_by_feature: dict[int, list[int]]) -> Schema:
    """Return `schema` with every code that the splits use, for each raw-code feature.

    A feature that is not in `codes_by_feature` has only thresholds, so it becomes numeric.
    """
    raw_encodings = {
        feature: RawCodeEncoding(tuple(codes), is_numeric=True)
        for feature, codes in codes_by_feature.items()
        if feature not in schema.categories
        or isinstance(schema.categories[feature], RawCodeEncoding)
    }
    other_encodings = {
        feature: encoding
        for feature, encoding in schema.encodings.items()
        if not isinstance(encoding, RawCodeEncoding)
    }
    return replace(schema, encodings=dict(sorted((other_encodings | raw_encodings).items())))


def _get_imported_metadata(file_metadata: _core.ModelMetadata) -> ImportedMetadata:
    return ImportedMetadata(
        objective_config=file_metadata["objective_params"],
        ignored_best_iteration=file_metadata["attributes"].get("best_iteration"),
    )


def _count_classes(core_model: _core.Model) -> int:
    match core_model.objective_info.task:
        case "multiclass":
            return core_model.output_count
        case "binary":
            return 2
        case _:
            return 0


def _parse_xgboost_params(
    core_model: _core.Model, objective_config: ObjectiveConfig, sparse_absent: str | None = None
) -> UserParams:
    """Return the few parameters that XGBoost saves, together with `sparse_absent`."""
    num_parallel_tree = core_model.num_parallel_tree
    with wrap_parse_errors("its objective"):
        return UserParams().with_updates(
            _drop_unsupported_values(parse_objective_config(core_model, objective_config)),
            sparse_absent=sparse_absent,
            num_parallel_tree=num_parallel_tree if num_parallel_tree > 1 else None,
        )


def _drop_unsupported_values(objective_params: dict[str, Any]) -> dict[str, Any]:
    """Omit the values that only XGBoost accepts. They affect training, but not prediction."""
    supported_params = {}
    for name, value in objective_params.items():
        try:
            _core.Params([(name, value)])
        except ValueError as error:
            warn(f"continued training will ignore a parameter of the model file: {error}")
        else:
            supported_params[name] = value
    return supported_params


def _with_output_count(params: UserParams, core_model: _core.Model) -> UserParams:
    """Add the `num_class` or `num_target` that a fit would have inferred from the labels."""
    info = core_model.objective_info
    if info.task == "multiclass":
        return params.with_updates(num_class=core_model.output_count)
    if core_model.output_count > 1 and info.supports_multiple_targets:
        return params.with_updates(num_target=core_model.output_count)
    return params
