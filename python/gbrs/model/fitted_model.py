"""The result of a fit: the trees, their input and label encodings, and the training history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from gbrs import _core
from gbrs.data.alignment import check_row_order
from gbrs.data.arrays import Array, ArrayLike, TableLike, as_flat_float64
from gbrs.data.dataset import Dataset
from gbrs.data.encoding.encoder import FeatureEncoder
from gbrs.data.encoding.scaling import AffineTransform
from gbrs.data.encoding.schema import Schema
from gbrs.data.labels import LabelEncoder
from gbrs.data.meta_info import MetaInfo
from gbrs.data.tables.base import validate_feature_names
from gbrs.params import UserParams

type OutputKind = Literal["margin", "response", "leaf"]
# An objective's parameters in an XGBoost model file: by block name, then by parameter name.
type ObjectiveConfig = dict[str, dict[str, str]]


class TrainingPhase(NamedTuple):
    """How the rounds from `start_round` up to the next phase were trained."""

    start_round: int
    params: UserParams
    """Includes the parameters that training inferred, such as `objective` and `num_class`."""
    has_custom_objective: bool


class TrainingInputs(NamedTuple):
    """The latest fit's inputs other than `X` and `y`, which `explain` needs. Never saved."""

    info: MetaInfo
    """The user's weights, base margins and queries, without the labels."""
    weight_multipliers: Array | None
    """The factors that `class_weight` and `validation_fraction` applied to the weights."""


class ImportedMetadata(NamedTuple):
    """What a model retains from its XGBoost file until it is trained further."""

    objective_config: ObjectiveConfig
    ignored_best_iteration: str | None
    """The file's `best_iteration`, which XGBoost's `Booster` ignores when it predicts."""


class PresetResult(NamedTuple):
    """The decisions of `preset="auto"`."""

    params: dict[str, Any]
    encoded_features: tuple[int, ...]
    """The categorical features that were target-encoded during training."""


@dataclass(frozen=True)
class FittedModel:
    """An immutable model. A booster replaces it as a unit, so a failed fit changes nothing."""

    core_model: _core.Model
    schema: Schema
    label_encoder: LabelEncoder
    phases: tuple[TrainingPhase, ...]
    """The last phase has the current parameters. Rounds before the first have no history."""
    training_inputs: TrainingInputs | None = None
    imported: ImportedMetadata | None = None
    preset_result: PresetResult | None = None

    @property
    def params(self) -> UserParams:
        """The parameters of the last phase."""
        return self.phases[-1].params

    @property
    def has_custom_objective(self) -> bool:
        """Whether the last phase used a custom objective."""
        return self.phases[-1].has_custom_objective

    @property
    def classes(self) -> Array | None:
        """The class labels by class index, or `None` if the objective has no classes."""
        return self.label_encoder.classes

    @property
    def objective_info(self) -> _core.ObjectiveInfo:
        """The objective's row of the objective table."""
        return self.core_model.objective_info

    @cached_property
    def encoder(self) -> FeatureEncoder:
        """The encoder that converts user input to the features that the trees read."""
        core_params = self.params.core_params
        if core_params.unknown_category == "error":
            return FeatureEncoder(self.schema, "error", core_params=core_params)
        return FeatureEncoder(self.schema, "warn", core_params=core_params)

    @property
    def label_transform(self) -> AffineTransform:
        """The shift and scale that training applied to the labels."""
        return AffineTransform(self.core_model.label_shift, self.core_model.label_scale)

    @property
    def encoded_feature_names(self) -> list[str]:
        """The names of the features that the preset target-encoded."""
        if self.preset_result is None:
            return []
        features = self.preset_result.encoded_features
        return [self.schema.get_feature_name(feature) for feature in features]

    @cached_property
    def predicts_classes(self) -> bool:
        """Whether `predict` returns the most probable class instead of probabilities."""
        return self.objective_info.predicts_classes

    @property
    def is_multiclass(self) -> bool:
        """Whether the outputs are classes, as opposed to targets or quantiles."""
        return self.core_model.link == "softmax"

    @property
    def output_labels(self) -> list[Any]:
        """A label for each output: its class, its index, or `None` if it is the only output."""
        if self.is_multiclass:
            return list(np.asarray(self.classes).tolist())
        output_count = self.core_model.output_count
        return list(range(output_count)) if output_count > 1 else [None]

    def encode_base_margin(self, X: TableLike, base_margin: ArrayLike) -> Array:
        """Validate `base_margin` against the rows of `X`, and return it as a flat array."""
        check_row_order(X, base_margin=base_margin)
        return as_flat_float64(base_margin, "base_margin", self.core_model.output_count)

    def with_phase(self, phase: TrainingPhase) -> Self:
        """Return a copy with `phase` appended. It replaces a last phase that has no rounds."""
        is_last_phase_empty = self.phases[-1].start_round >= phase.start_round
        earlier_phases = self.phases[:-1] if is_last_phase_empty else self.phases
        return replace(self, phases=(*earlier_phases, phase))

    def with_best_iteration_enabled(self) -> Self:
        """Return a copy whose predictions stop at `best_iteration`, even if it was imported."""
        if self.imported is None:
            return self
        return replace(self, imported=self.imported._replace(ignored_best_iteration=None))

    def with_feature_names(self, names: Sequence[str] | None) -> Self:
        """Return a copy whose features have these names, or no names if `names` is `None`."""
        feature_names = validate_feature_names(names, self.schema.feature_count)
        return replace(self, schema=replace(self.schema, feature_names=feature_names))

    def with_extended_categories(self, dataset: Dataset) -> Self:
        """Return a copy for continued training, whose raw-code features cover `dataset`'s codes."""
        encodings = dataset.extend_raw_codes(self.encoder)
        if not encodings:
            return self
        # One additional category represents all other codes.
        category_counts = {
            feature: len(encoding.values) + 1 for feature, encoding in encodings.items()
        }
        return replace(
            self,
            core_model=self.core_model.with_category_counts(category_counts),
            schema=replace(self.schema, encodings=self.schema.encodings | encodings),
        )

    def with_prediction_params(self, updates: dict[str, Any]) -> Self:
        """Return a copy with new values for some of `PREDICTION_PARAMS`."""
        if not updates:
            return self
        params = self.params.with_updates(updates)
        core_params = params.core_params
        schema = self.schema
        if "missing" in updates:
            schema = replace(schema, missing=core_params.missing)
        if "sparse_absent" in updates:
            schema = replace(schema, absent_is_missing=core_params.sparse_absent == "missing")
        phase = self.phases[-1]._replace(start_round=self.core_model.round_count, params=params)
        return replace(
            self.with_phase(phase),
            schema=schema,
            core_model=self.core_model.with_n_jobs(core_params),
        )

    def slice_rounds(self, rounds: range) -> Self:
        """Return a model of `rounds` only. They can be replayed only if they are a prefix."""
        round_count = len(rounds)
        *earlier_phases, last_phase = self.phases
        if rounds == range(round_count):
            phases = [phase for phase in earlier_phases if phase.start_round < round_count]
            last_start_round = min(last_phase.start_round, round_count)
        else:
            phases = []
            last_start_round = round_count
        return replace(
            self.with_best_iteration_enabled(),
            core_model=self.core_model.slice_rounds(list(rounds)),
            phases=(*phases, last_phase._replace(start_round=last_start_round)),
        )
