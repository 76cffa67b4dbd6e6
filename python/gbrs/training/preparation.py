"""Everything that precedes the first round: labels, parameters, weights, holdout and binning."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gbrs import _core
from gbrs._messages import warn
from gbrs.data.arrays import Array, count_columns
from gbrs.data.dataset import Dataset
from gbrs.data.dmatrix import DMatrix
from gbrs.data.encoded import EncodedData
from gbrs.data.encoding.scaling import AffineTransform, loses_float32_precision
from gbrs.data.folds import make_group_holdout_mask, make_holdout_mask
from gbrs.data.labels import EncodedLabels, LabelEncoder
from gbrs.data.meta_info import MetaInfo
from gbrs.data.weights import compute_class_weights, get_positive_weight_mask, multiply_weights
from gbrs.model.constraints import build_core_params
from gbrs.model.fitted_model import FittedModel, TrainingInputs, TrainingPhase
from gbrs.params import PER_FIT_PARAMS, UserParams, get_default_objective
from gbrs.preset.target_encoding import TargetEncoder
from gbrs.training.continuation import has_reordered_features, validate_continuation
from gbrs.training.eval_set import EvalSetCache

# The labels' standard deviation must be at least this many times their float32 rounding error.
_MIN_LABEL_PRECISION_STEPS = 64
# Consecutive expectiles are at least 1e-6 apart, which is 1% of this range.
_MIN_EXPECTILE_LABEL_RANGE = 1e-4


class SessionConfig(NamedTuple):
    """The inputs of a training session, other than the parameters and the initial model."""

    data: DMatrix
    has_custom_objective: bool
    """Whether the caller supplies the gradients."""
    use_holdout: bool = False
    """Whether to give `validation_fraction` of the rows zero weight, for validation."""
    classes: Array | None = None
    """The classes of a new model, if they must not be inferred from the labels."""


@dataclass(frozen=True, kw_only=True)
class PreparedFit:
    """A validated fit that is ready for its first round.

    It holds the encoded labels, which may be a copy. Do not retain it during training.

    Attributes
    ----------
    config : SessionConfig
        The data and the options.
    model : FittedModel
        The model before the first new round. Its `params` are fully resolved.
    trainer : _core.Trainer
        The core's trainer.
    features : EncodedData
        The user's features, encoded by `model.schema`.
    labels : EncodedLabels
        The encoded labels.
    info : MetaInfo
        The encoded labels, the effective weights, and the other per-row data.
    weight_multipliers : ndarray or None
        The factors that `class_weight` and the holdout applied to the user's weights.
    holdout : DMatrix or None
        The validation rows, if `config.use_holdout` is set.
    eval_sets : EvalSetCache
        The evaluation sets that have been encoded so far.
    target_encoder : TargetEncoder or None
        The preset's encoder, if `trainer` uses its columns instead of `features`.
    """

    config: SessionConfig
    model: FittedModel
    trainer: _core.Trainer
    features: EncodedData
    labels: EncodedLabels
    info: MetaInfo
    weight_multipliers: Array | None
    holdout: DMatrix | None
    eval_sets: EvalSetCache
    target_encoder: TargetEncoder | None = None


def prepare_training(
    params: UserParams, config: SessionConfig, init_model: FittedModel | None
) -> PreparedFit:
    """Validate a fit, resolve its parameters, and encode and bin its data.

    Parameters
    ----------
    params : UserParams
        The user's parameters. `objective`, `num_class` and `max_bin` are inferred if unset.
    config : SessionConfig
        The data and the options.
    init_model : FittedModel or None
        The model to continue training, or `None` to start from the base score.
    """
    dataset = config.data.internal_dataset
    if init_model is None:
        labels = encode_training_labels(params, dataset, config.classes)
    else:
        validate_continuation(params, dataset, init_model, config.has_custom_objective)
        init_model = init_model.with_extended_categories(dataset)
        label_encoder = init_model.label_encoder
        labels = EncodedLabels(label_encoder.transform(dataset), label_encoder)
    params = _resolve_params(params, dataset, init_model, labels)

    weight_multipliers, holdout = _compute_weight_multipliers(params, config, labels)
    info = replace(
        dataset.info.with_encoded_labels(labels.values, params.core_params.output_count),
        weights=multiply_weights(dataset.info.weights, weight_multipliers),
    )
    feature_encoder = None if init_model is None else init_model.encoder
    features = dataset.encode(params, feature_encoder, info.weights)
    core_params = build_core_params(params, features.schema, config.has_custom_objective)
    trainer = features.create_trainer(
        core_params,
        info,
        reference_bins=dataset.compute_reference_bins(params),
        init_model=None if init_model is None else init_model.core_model,
    )
    if init_model is not None:
        _check_label_precision(dataset, labels, init_model.label_transform)
    elif not core_params.rescales_labels:
        _check_label_precision(dataset, labels, AffineTransform())
    core_model = trainer.get_model()
    if core_model.link == "cumulative_softplus" and core_model.output_count > 1:
        _check_expectile_label_range(dataset, labels)
    if (feature := trainer.bins.infinite_feature) is not None:
        warn(
            f"column {features.schema.get_feature_name(feature)!r} has values that are infinite in "
            "float32. They are ordered beyond every finite value. Use NaN if they are missing."
        )

    phase = TrainingPhase(trainer.round_count, params, config.has_custom_objective)
    model = FittedModel(
        core_model=core_model,
        schema=features.schema,
        label_encoder=labels.encoder,
        phases=(phase,) if init_model is None else init_model.with_phase(phase).phases,
        training_inputs=TrainingInputs(dataset.info.without_labels(), weight_multipliers),
        preset_result=None if init_model is None else init_model.preset_result,
    )
    return PreparedFit(
        config=config,
        model=model,
        trainer=trainer,
        features=features,
        labels=labels,
        info=info,
        weight_multipliers=weight_multipliers,
        holdout=holdout,
        eval_sets=EvalSetCache(dataset, features),
    )


def encode_training_labels(
    params: UserParams, dataset: Dataset, classes: Array | None = None
) -> EncodedLabels:
    """Encode the labels for a new model. If `objective` is unset, they must have two classes."""
    core_params = params.core_params
    objective = None if params["objective"] is None else core_params.objective_info
    return LabelEncoder.fit_transform(
        dataset, objective, class_count=core_params.num_class, classes=classes
    )


def get_strata(params: UserParams, labels: EncodedLabels) -> Array:
    """Return the stratum of each row for stratified sampling: its class, or its event indicator."""
    values = labels.values
    match params.core_params.objective_info.task:
        case "cox_survival":
            return np.asarray(values > 0)
        case "interval_survival":
            return np.asarray(values[:, 0] == values[:, 1])
        case _:
            has_one_class_per_row = labels.classes is not None and values.ndim == 1
            return values.round() if has_one_class_per_row else np.zeros(len(values))


def _resolve_params(
    params: UserParams, dataset: Dataset, init_model: FittedModel | None, labels: EncodedLabels
) -> UserParams:
    """Add the parameters that the data and `init_model` determine."""
    if dataset.max_bin is not None and params["max_bin"] not in (None, dataset.max_bin):
        raise ValueError(
            f"max_bin is {params['max_bin']}, but the QuantileDMatrix has {dataset.max_bin}"
        )
    if dataset.feature_weights is not None:
        # The dataset's feature weights take precedence over the parameter.
        params = params.with_updates(feature_weights=None)
    defaults = UserParams().with_updates(_infer_defaults(dataset, init_model))
    params = defaults.with_updates(params.values)

    task = params.core_params.objective_info.task
    if labels.classes is not None and task == "multiclass":
        return params.with_updates(num_class=len(labels.classes))
    target_count = 1 if task == "interval_survival" else count_columns(labels.values)
    if params["num_target"] not in (None, target_count):
        raise ValueError(
            f"num_target is {params['num_target']}, but y has {target_count} target(s)"
        )
    return params.with_updates(num_target=target_count) if target_count > 1 else params


def _infer_defaults(dataset: Dataset, init_model: FittedModel | None) -> dict[str, Any]:
    """Return values for the parameters that the user leaves unset. Model files keep their order."""
    defaults = {
        "objective": get_default_objective("fit"),
        "max_bin": dataset.max_bin,
        "feature_weights": _align_feature_weights(dataset, init_model),
    }
    if init_model is None:
        return defaults
    defaults["objective"] = init_model.core_model.objective
    if init_model.preset_result is not None:
        chosen_params = init_model.preset_result.params
        defaults |= {
            name: value for name, value in chosen_params.items() if name not in PER_FIT_PARAMS
        }
    if init_model.core_model.num_parallel_tree > 1:
        defaults["num_parallel_tree"] = init_model.core_model.num_parallel_tree
    return defaults


def _align_feature_weights(dataset: Dataset, init_model: FittedModel | None) -> Any:
    """Return the dataset's feature weights, by name if its column order is not the model's."""
    weights = UserParams().with_updates(feature_weights=dataset.feature_weights)["feature_weights"]
    if init_model is None or not has_reordered_features(dataset, init_model.schema):
        return weights
    names = dataset.feature_names or ()
    if np.shape(weights) != (len(names),):
        return weights
    model_names = init_model.schema.feature_names or ()
    return {
        name: weight for name, weight in zip(names, weights, strict=True) if name in model_names
    }


def _compute_weight_multipliers(
    params: UserParams, config: SessionConfig, labels: EncodedLabels
) -> tuple[Array | None, DMatrix | None]:
    """Return a factor for each row's weight, and the holdout rows, whose factor is zero."""
    class_weight = params["class_weight"]
    if class_weight is None and not config.use_holdout:
        return None, None
    dataset = config.data.internal_dataset
    info = replace(dataset.info, labels=labels.values, base_margins=None)
    _core.validate_targets(params.core_params, info.to_core(dataset.shard))
    multipliers = None
    if class_weight is not None:
        multipliers = compute_class_weights(
            class_weight, labels.values, labels.classes, info.weights, dataset.shard
        )
    if not config.use_holdout:
        return multipliers, None

    weights = multiply_weights(info.weights, multipliers)
    holdout_mask = _sample_holdout_rows(params, dataset, labels, weights)
    holdout = config.data.slice(holdout_mask)
    holdout.internal_dataset.is_subset = True
    holdout_weights = None if weights is None else weights[holdout_mask]
    holdout.internal_dataset.info = replace(holdout.internal_dataset.info, weights=holdout_weights)
    return multiply_weights(multipliers, (~holdout_mask).astype(float)), holdout


def _sample_holdout_rows(
    params: UserParams, dataset: Dataset, labels: EncodedLabels, weights: Array | None
) -> Array:
    """Return a mask of `validation_fraction` of the rows, by stratum or as entire groups."""
    fraction = params["validation_fraction"]
    seed = params.core_params.random_state
    active_mask = get_positive_weight_mask(weights, dataset.row_count)
    group_ids = dataset.info.holdout_groups
    if group_ids is None:
        return make_holdout_mask(get_strata(params, labels), active_mask, fraction, seed)
    unit_name = "queries" if dataset.info.group_ids is None else "groups"
    return make_group_holdout_mask(group_ids, active_mask, fraction, seed, unit_name)


def _check_label_precision(
    dataset: Dataset, labels: EncodedLabels, transform: AffineTransform
) -> None:
    """Reject labels that lose precision in float32 under a `transform` that cannot be changed."""
    if labels.classes is not None:
        return
    for column in np.atleast_2d(labels.values.T):
        values = transform.apply(column[np.isfinite(column)])
        if loses_float32_precision(values, _MIN_LABEL_PRECISION_STEPS, dataset.all_gather):
            raise ValueError(
                "y varies too little relative to its magnitude for float32 precision, and gbrs "
                "cannot shift it under this objective, under a custom objective, or when training "
                "continues. Subtract a typical value from y."
            )


def _check_expectile_label_range(dataset: Dataset, labels: EncodedLabels) -> None:
    """Reject labels whose expectiles are closer together than the link can place them."""
    minimum = min(dataset.all_gather(labels.values.min(initial=np.inf)))
    maximum = max(dataset.all_gather(labels.values.max(initial=-np.inf)))
    if 0 < maximum - minimum < _MIN_EXPECTILE_LABEL_RANGE:
        raise ValueError(
            f"y has a range of {maximum - minimum:.3g}, but multiple expectiles require at least "
            f"{_MIN_EXPECTILE_LABEL_RANGE}, because they are at least 1e-6 apart. Scale y up."
        )
