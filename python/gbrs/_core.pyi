"""Type stub of the Rust extension module, which `rust/src/python/` defines.

Records cross the boundary by name. A `Protocol` describes an argument whose attributes Rust
reads, such as a `NamedTuple`. A `TypedDict` describes a dict. Neither exists at run time.

"Core units" are the labels' units after rescaling: `(y - label_shift) * label_scale`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, Self, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "MAX_CLASS_COUNT",
    "PARAMS",
    "SIMD_LEVEL",
    "SIMD_LEVELS",
    "BinnedMatrix",
    "CategoryCodeMapper",
    "EvalSet",
    "Model",
    "ModelFile",
    "ObjectiveInfo",
    "ParamInfo",
    "Params",
    "Shard",
    "SplitRewriter",
    "StageIterator",
    "StreamingBinner",
    "Trainer",
    "__version__",
    "get_canonical_name",
    "get_param_names",
    "set_default_thread_limit",
    "train_folds",
    "validate_shape",
    "validate_targets",
]

type _Float32Array = NDArray[np.float32]
type _Float64Array = NDArray[np.float64]
# The dtype is float32 or float64.
type _FloatArray = NDArray[np.floating[Any]]
# A threshold (values >= it go right), or the codes of the categories that go right.
type _SplitCondition = float | list[int]
type _OutputKind = Literal["margin", "response", "leaf"]
type _Scope = Literal["training", "loss", "data", "fit", "predict", "report"]
type _Task = Literal[
    "regression", "binary", "multiclass", "cox_survival", "interval_survival", "ranking"
]

__version__: str
MAX_CLASS_COUNT: int
"""The upper limit of `num_class` and `num_target`."""
PARAMS: dict[str, ParamInfo]
"""The parameter table, by canonical name, in the order of the documentation."""
SIMD_LEVEL: str
"""The instruction set that the kernels use."""
SIMD_LEVELS: list[str]
"""The instruction sets that this CPU supports."""

# Parameters and objectives

@final
class ParamInfo:
    """One row of the parameter table."""

    @property
    def name(self) -> str:
        """The canonical name."""
    @property
    def alias(self) -> str | None:
        """XGBoost's alternative name."""
    @property
    def scopes(self) -> list[_Scope]:
        """The stages that read the parameter. See `get_param_names`."""
    @property
    def is_python_only(self) -> bool:
        """Whether `Params` accepts any value, which leaves validation to Python."""
    @property
    def accepts_mapping(self) -> bool:
        """Whether the value may be a dict."""
    @property
    def type_doc(self) -> str:
        """The type in numpydoc's notation, such as `int` or `{"depthwise", "lossguide"}`."""
    @property
    def default_doc(self) -> str:
        """The default as a Python literal. If it is `None`, `description` explains its effect."""
    @property
    def description(self) -> str:
        """One or two sentences, on one line."""

def get_param_names(scope: _Scope) -> list[str]:
    """Return the canonical names of the parameters in `scope`, in table order.

    - `"training"`: controls how trees are grown.
    - `"loss"`: belongs to one family of objectives.
    - `"data"`: is read once, when the training data is prepared. A change needs a new session.
    - `"fit"`: controls the length of one fit, and does not carry over to the next.
    - `"predict"`: also affects prediction.
    - `"report"`: selects the metrics or importances to report.
    """

def get_canonical_name(name: str) -> str:
    """Resolve an alias such as `eta`. Any other `name` is returned unchanged."""

@final
class ObjectiveInfo:
    """One row of the objective table. It can be pickled and copied.

    The constructor takes a name or alias, and raises `ValueError` for an unknown one.
    """

    def __new__(cls, name: str) -> Self: ...
    def __getnewargs__(self) -> tuple[str]: ...
    @staticmethod
    def get_default(task: _Task, *, predicts_classes: bool = False) -> ObjectiveInfo:
        """Return the default objective of `task`.

        With `predicts_classes`, return the objective of `task` that predicts class indices, which
        only `"multiclass"` has.
        """
    @property
    def name(self) -> str:
        """XGBoost's name."""
    @property
    def task(self) -> _Task:
        """What the labels represent."""
    @property
    def is_default(self) -> bool:
        """Whether this is `get_default(task)`."""
    @property
    def predicts_classes(self) -> bool:
        """Whether `predict` returns the most probable of several classes, not probabilities."""
    @property
    def is_quantile(self) -> bool:
        """Whether the loss is piecewise linear, so that a quantile minimizes it."""
    @property
    def is_probability_regression(self) -> bool:
        """Whether the task is binary but the labels are probabilities, not classes to encode."""
    @property
    def supports_multiple_targets(self) -> bool:
        """Whether `y` may have several columns. If not, all outputs describe one label."""
    @property
    def level_param(self) -> str | None:
        """The parameter that has one level for each output, such as `quantile_alpha`."""
    @property
    def uses_log_residuals(self) -> bool:
        """Whether the residual is `log1p(margin) - log1p(label)`."""
    @property
    def config_block(self) -> str | None:
        """The key of the objective's parameters in an XGBoost model file."""
    @property
    def config_defaults(self) -> dict[str, bool | float | str]:
        """The parameters of `config_block` in file order, with XGBoost's defaults.

        `num_class` and `level_param` have no default, and are omitted.
        """

@final
class Params:
    """Validated parameters, from `(name, value)` pairs such as `dict.items()`.

    A value of `None` selects the default. An unknown name, an invalid value or two conflicting
    values raise `ValueError`. With `has_custom_objective`, `objective` only selects the link.
    """

    def __new__(
        cls, items: Iterable[tuple[str, object]], *, has_custom_objective: bool = False
    ) -> Self: ...
    def with_constraints(
        self,
        *,
        monotone: Sequence[int],
        interaction_sets: Sequence[Sequence[int]],
        feature_weights: Sequence[float],
    ) -> Params:
        """Return a copy with per-feature constraints, by feature index. Each may be empty."""
    @property
    def objective_info(self) -> ObjectiveInfo:
        """The objective, which is the default for regression if `objective` is unset."""
    @property
    def default_metric(self) -> str:
        """The objective's metric, with any suffix such as `@32`."""
    @property
    def output_count(self) -> int:
        """The number of margins per row. Raises `ValueError` if the parameters conflict."""
    @property
    def label_column_count(self) -> int:
        """The number of label values per row."""
    @property
    def rescales_labels(self) -> bool:
        """Whether labels that would lose precision in float32 are shifted and scaled."""
    @property
    def applies_scale_pos_weight(self) -> bool:
        """Whether `scale_pos_weight` changes any weight."""
    @property
    def uses_sampling(self) -> bool:
        """Whether trees sample their rows or their features."""
    @property
    def uses_dropout(self) -> bool:
        """Whether DART may rescale earlier trees."""
    @property
    def preset(self) -> Literal["auto"] | None:
        """The value of `preset`."""
    @property
    def n_estimators(self) -> int:
        """The value of `n_estimators`, or its default."""
    @property
    def num_class(self) -> int | None:
        """The value of `num_class`."""
    @property
    def random_state(self) -> int:
        """The value of `random_state`, or its default."""
    @property
    def early_stopping_rounds(self) -> int | None:
        """The value of `early_stopping_rounds`, or `None` if it is unset or 0."""
    @property
    def missing(self) -> float:
        """The value of `missing`, or its default."""
    @property
    def unknown_category(self) -> Literal["missing", "error"]:
        """The value of `unknown_category`, or its default."""
    @property
    def sparse_absent(self) -> Literal["zero", "missing"]:
        """The value of `sparse_absent`, or its default."""

# Data

@type_check_only
class CsrArrays(Protocol):
    """A CSR matrix in contiguous arrays, with ascending and unique indices in each row."""

    @property
    def indptr(self) -> NDArray[np.int64]: ...
    @property
    def indices(self) -> NDArray[np.int32]: ...
    @property
    def data(self) -> _Float32Array: ...
    @property
    def fill_values(self) -> _Float32Array:
        """For each feature, the value of an entry that is not stored."""

@type_check_only
class FeatureMatrix(Protocol):
    """Encoded features, which Rust borrows without a copy."""

    @property
    def values(self) -> _FloatArray | CsrArrays:
        """An aligned array of shape (row_count, feature_count) in any layout, or a CSR matrix."""
    @property
    def missing(self) -> float:
        """A value that marks missing entries, in addition to NaN."""

@type_check_only
class Targets(Protocol):
    """Per-row training data other than features, in flat, contiguous, row-major arrays."""

    @property
    def labels(self) -> _Float64Array: ...
    @property
    def weights(self) -> _Float64Array | None: ...
    @property
    def base_margins(self) -> _Float64Array | None: ...
    @property
    def query_ids(self) -> NDArray[np.uint32] | None: ...
    @property
    def shard(self) -> Shard | None:
        """The position of these rows in a batched or distributed dataset."""

@type_check_only
class Transport(Protocol):
    """Exchanges bytes between the workers of a distributed fit."""

    @property
    def worker_rank(self) -> int: ...
    @property
    def world_size(self) -> int: ...
    def send(self, messages: list[bytes], /) -> None:
        """Send `messages[rank]` to each other worker."""
    def receive(self) -> Sequence[NDArray[np.uint8] | None]:
        """Wait for one message from each other worker. The local rank's entry is `None`."""

def validate_shape(row_count: int, feature_count: int) -> None:
    """Raise `ValueError` if a matrix of this shape exceeds the size limits."""

def validate_targets(params: Params, targets: Targets) -> None:
    """Raise `ValueError` for labels or weights that training would reject."""

@final
class Shard:
    """This worker's batches of a dataset. With a `transport`, all workers must construct one.

    `batch_row_counts` maps the global index of each local batch to its row count. The local rows
    are in ascending order of batch index.
    """

    def __new__(
        cls, batch_row_counts: dict[int, int], *, transport: Transport | None = None
    ) -> Self: ...
    @property
    def total_row_count(self) -> int:
        """The number of rows on all workers."""
    @property
    def batch_offsets(self) -> list[int]:
        """The global index of each local batch's first row."""
    def sum_class_weights(
        self, labels: _Float64Array, weights: _Float64Array, class_count: int
    ) -> list[float]:
        """Return the total weight of each class on all workers."""

@final
class CategoryCodeMapper:
    """Replaces small integer category labels in a dense array by their codes.

    `lookup_tables[feature][label + 1]` is the code of `label`, or NaN if it has none.
    """

    def __new__(
        cls, params: Params, *, feature_count: int, lookup_tables: Mapping[int, Sequence[float]]
    ) -> Self: ...
    def encode(self, values: _FloatArray, missing: float) -> _Float32Array | None:
        """Return a copy with codes, and NaN for `missing`; or `None` if a label has no code."""

@final
class BinnedMatrix:
    """A training matrix after binning."""

    @property
    def infinite_feature(self) -> int | None:
        """A feature that has an infinite value, if any does."""
    def is_compatible_with(self, params: Params) -> bool:
        """Return whether `params` would give the same bins."""
    def get_cuts(self, feature: int) -> list[float]:
        """Return the cut points of `feature`."""

@final
class StreamingBinner:
    """Bins a dataset in several passes over its batches, with the cuts of any `reference_bins`."""

    def __new__(
        cls,
        params: Params,
        shard: Shard,
        *,
        feature_count: int,
        category_counts: Mapping[int, int],
        weights: _Float64Array | None = None,
        reference_bins: BinnedMatrix | None = None,
    ) -> Self: ...
    def add_batch(self, matrix: FeatureMatrix) -> None:
        """Read the next rows of the current pass."""
    def finish_pass(self) -> BinnedMatrix | None:
        """Return the bins, or `None` if another pass is needed."""

# Models

@type_check_only
class NodeSplit(TypedDict):
    """An internal node's split. `condition` applies to encoded features."""

    feature: int
    condition: _SplitCondition
    left_child: int
    """The right child's id is `left_child + 1`."""
    default_left: bool
    gain: float

@type_check_only
class NodeRecord(TypedDict):
    """A node, in the labels' original units. One of `split` and `leaf_value` is `None`."""

    id: int
    depth: int
    cover: float
    split: NodeSplit | None
    leaf_value: float | None

@type_check_only
class PathStep(TypedDict):
    """One split on the path from the root to a leaf."""

    node_id: int
    feature: int
    condition: _SplitCondition
    goes_left: bool

@type_check_only
class DecisionPath(TypedDict):
    """The splits from the root to a leaf, and the leaf's value in the labels' original units."""

    steps: list[PathStep]
    leaf_value: float

@type_check_only
class Importance(TypedDict):
    """Totals over the splits on one feature. The keys are values of `importance_type`."""

    weight: float
    total_gain: float
    total_cover: float

@type_check_only
class DropSet(TypedDict):
    """The trees that a DART round drops, and the factors for those and for the new trees."""

    trees: list[int]
    old_factor: float
    new_factor: float

@type_check_only
class FeatureLabel(Protocol):
    """How a dump prints a feature. A threshold `t` is printed as `t / scale + shift`."""

    @property
    def name(self) -> str: ...
    @property
    def shift(self) -> float: ...
    @property
    def scale(self) -> float: ...
    @property
    def categories(self) -> Sequence[str]:
        """The category names, by code."""

@final
class Model:
    """An immutable tree ensemble. Every derived model keeps its thread limit."""

    @property
    def objective(self) -> str:
        """The objective's name."""
    @property
    def objective_info(self) -> ObjectiveInfo:
        """The objective's row of the objective table."""
    @property
    def link(
        self,
    ) -> Literal[
        "identity", "sort", "exp", "expm1", "cumulative_softplus", "sigmoid", "step", "softmax"
    ]:
        """The function from margins to predictions."""
    @property
    def has_incompatible_link(self) -> bool:
        """Whether the model keeps a link from an older XGBoost, with which 3.5 disagrees."""
    @property
    def round_count(self) -> int:
        """The number of boosting rounds."""
    @property
    def output_count(self) -> int:
        """The number of margins per row."""
    @property
    def num_parallel_tree(self) -> int:
        """The number of trees per output and round."""
    @property
    def tree_weights(self) -> list[float]:
        """The factor that DART has applied to each tree."""
    @property
    def trees_with_unscaled_gains(self) -> list[int]:
        """The indices of the trees whose stored gains the label transform has not scaled."""
    @property
    def rng_positions(self) -> list[tuple[int, int] | None]:
        """The generator's seed and number of outputs after each round, if they are known."""
    @property
    def tree_outputs(self) -> list[int]:
        """The index of the output that each tree adds to."""
    @property
    def base_score(self) -> list[float]:
        """The base score of each output, in the labels' original units."""
    @property
    def label_shift(self) -> float:
        """The value that was subtracted from the labels."""
    @property
    def label_scale(self) -> float:
        """The factor that was applied to the shifted labels, and therefore to leaf values."""
    def predict(
        self,
        values: _FloatArray | CsrArrays,
        missing: float,
        output: _OutputKind,
        iteration_range: tuple[int, int] | None = None,
        base_margins: _Float64Array | None = None,
    ) -> NDArray[Any]:
        """Predict for the fields of a `FeatureMatrix`, which spares a one-row call that object.

        The shape is (row_count, column_count), or (row_count,) for one column. The dtype is
        float64 if the labels were rescaled, and otherwise float32.
        """
    def predict_stages(
        self,
        matrix: FeatureMatrix,
        output: _OutputKind,
        *,
        base_margins: _Float64Array | None = None,
    ) -> StageIterator:
        """Return an iterator of the predictions after each round."""
    def compute_contributions(
        self,
        matrix: FeatureMatrix,
        method: Literal["exact", "approximate", "interactions"],
        *,
        iteration_range: tuple[int, int] | None = None,
        base_margins: _Float64Array | None = None,
    ) -> NDArray[Any]:
        """Return SHAP values of shape (row_count, output_count, feature_count + 1).

        The last column is the bias. `"interactions"` repeats the last axis.
        """
    def compute_importances(self) -> dict[int, Importance]:
        """Return the totals of each feature that has a split."""
    def get_nodes(self, tree_index: int) -> list[NodeRecord]:
        """Return a tree's nodes in preorder."""
    def get_decision_path(self, tree_index: int, leaf_id: int) -> DecisionPath:
        """Return the path from a tree's root to a leaf."""
    def get_thresholds(self, feature: int) -> list[float]:
        """Return the threshold of every numeric split on `feature`, including duplicates."""
    def dump_trees(
        self,
        feature_labels: Mapping[int, FeatureLabel],
        *,
        with_stats: bool,
        dump_format: Literal["text", "json"],
    ) -> list[str]:
        """Return one string per tree. `feature_labels` needs every feature that has a split."""
    def serialize(
        self,
        metadata: ModelMetadata,
        category_codes: Mapping[int, CategoryCodes],
        *,
        file_format: Literal["json", "ubj"],
    ) -> bytes:
        """Return the content of a model file."""
    def replay_round(
        self,
        params: Params,
        matrix: FeatureMatrix,
        targets: Targets,
        *,
        round_index: int,
        max_candidates: int,
    ) -> RoundReplay:
        """Train one round again. Raises `ValueError` if the data gives different trees."""
    def apply_next_dropout(self, params: Params) -> tuple[DropSet, Model]:
        """Return the trees that the next round drops, and a copy in which they contribute zero."""
    def slice_rounds(self, round_indices: Sequence[int]) -> Model:
        """Return a model of these rounds only."""
    def with_n_jobs(self, params: Params) -> Model:
        """Return the same trees with the thread limit of `params`."""
    def with_category_counts(self, category_counts: Mapping[int, int]) -> Model:
        """Return a copy whose categorical features have at least these numbers of categories."""
    def with_tree_weights(self, tree_weights: Sequence[float]) -> Model:
        """Return a copy that records the DART factors already applied to its first trees."""
    def with_unscaled_gains(self, tree_indices: frozenset[int]) -> Model:
        """Return a copy that has these `trees_with_unscaled_gains`."""
    def with_rng_positions(self, positions: Sequence[tuple[int, int] | None]) -> Model:
        """Return a copy that has these `rng_positions`."""
    def with_sorted_quantiles(self) -> Model:
        """Return a copy that sorts its quantile outputs. Other objectives are unaffected."""
    def __deepcopy__(self, _memo: object) -> Self: ...

@final
class StageIterator:
    """Yields the predictions after each round."""

    def __iter__(self) -> Self: ...
    def __next__(self) -> NDArray[Any]: ...

@type_check_only
class EncodedColumn(Protocol):
    """A numeric column that replaced a categorical feature during training."""

    @property
    def feature(self) -> int: ...
    @property
    def category_bins(self) -> NDArray[np.uint8]:
        """The column's value for each category, followed by its value for missing entries."""

@final
class SplitRewriter:
    """Rewrites splits on target-encoded columns as splits on the original categories.

    `feature_count` and `category_counts` describe the original features. `encoded_columns` is
    keyed by column index in the training matrix.
    """

    def __new__(
        cls,
        *,
        feature_count: int,
        category_counts: Mapping[int, int],
        encoded_columns: Mapping[int, EncodedColumn],
    ) -> Self: ...
    def rewrite_splits(self, model: Model) -> Model:
        """Return the equivalent model on the original features."""

# Model files

@type_check_only
class ModelMetadata(TypedDict):
    """The content of a model file other than the ensemble."""

    attributes: dict[str, str]
    feature_names: list[str]
    """Empty, or one per feature. The same holds for `feature_types`."""
    feature_types: list[str]
    category_names: dict[int, tuple[str, list[int]] | list[bytes]]
    """By feature, then by code. Integers are paired with the name of their NumPy dtype."""
    objective_params: dict[str, dict[str, str]]
    """By `ObjectiveInfo.config_block`, then by parameter name."""
    requires_gbrs: bool
    """Whether only gbrs evaluates the trees correctly, so that XGBoost must reject the file."""

@type_check_only
class CategoryCodes(Protocol):
    """The codes that a model file uses for one categorical feature."""

    @property
    def codes(self) -> Sequence[int]:
        """The file's code for each category."""
    @property
    def allows_unknown(self) -> bool:
        """Whether the model also accepts codes that are not in `codes`."""

@type_check_only
class LoadedModel(TypedDict):
    """The result of `ModelFile.load_model`."""

    model: Model
    category_codes: dict[int, list[int]]
    """By feature, including the codes that were found only in splits."""
    had_vector_leaves: bool

@final
class ModelFile:
    """A parsed JSON or UBJSON model file."""

    def __new__(cls, content: bytes) -> Self: ...
    @property
    def metadata(self) -> ModelMetadata:
        """A new copy of the file's metadata."""
    @property
    def feature_count(self) -> int:
        """The number of features."""
    @property
    def version(self) -> list[int]:
        """The XGBoost version that the file declares."""
    def load_model(
        self,
        category_codes: Mapping[int, CategoryCodes],
        *,
        label_shift: float = 0.0,
        label_scale: float = 1.0,
    ) -> LoadedModel:
        """Validate the trees and build a model with no thread limit."""

# Training

@final
class Trainer:
    """A fit in progress, which continues from `init_model` if one is given.

    `cached_bins` come from an earlier fit on the same features and weights, and are reused if they
    are compatible with `params`. `reference_bins` supply the cuts of another dataset.
    """

    def __new__(
        cls,
        params: Params,
        matrix: FeatureMatrix,
        targets: Targets,
        *,
        category_counts: Mapping[int, int],
        cached_bins: BinnedMatrix | None = None,
        reference_bins: BinnedMatrix | None = None,
        init_model: Model | None = None,
    ) -> Self: ...
    @staticmethod
    def from_bins(
        params: Params,
        bins: BinnedMatrix,
        targets: Targets,
        *,
        row_count: int,
        feature_count: int,
        category_counts: Mapping[int, int],
        init_model: Model | None = None,
        init_margins: _Float32Array | None = None,
    ) -> Trainer:
        """Start without raw features. `init_model` needs its raw margins as `init_margins`."""
    @property
    def bins(self) -> BinnedMatrix:
        """The binned training matrix."""
    @property
    def round_count(self) -> int:
        """The number of rounds so far, including those of `init_model`."""
    def boost_rounds(
        self, max_round_count: int, *, timeout_seconds: float, matrix: FeatureMatrix | None = None
    ) -> None:
        """Add up to `max_round_count` rounds. Only DART needs the training `matrix`.

        No round but the first starts after `timeout_seconds`.
        """
    def boost_with_gradients(self, gradients: _Float32Array, hessians: _Float32Array) -> None:
        """Add one round from a custom objective's weighted, flat, row-major output."""
    def compute_next_gradients(self) -> _Float32Array:
        """Return (gradient, hessian) pairs of shape (output_count, active_row_count, 2).

        Active rows are those with a positive weight.
        """
    def set_holdout_mask(self, holdout_mask: NDArray[np.bool_]) -> None:
        """Exclude the flagged active rows from tree growth. Their margins are still updated."""
    def try_update_params(self, params: Params) -> bool:
        """Switch to `params`, or return False if they need a new trainer."""
    def get_model(self, first_round: int = 0) -> Model:
        """Return a model of the rounds from `first_round` to the latest."""
    def get_warnings(self) -> list[str]:
        """Return warnings about unused parameters and about a constant model."""

@final
class EvalSet:
    """Rows whose margins are updated as a model grows. They start at `model`'s base score.

    If `metric_names` is `None`, only `base_margins` and `shard` are read from `targets`.
    """

    def __new__(
        cls,
        params: Params,
        model: Model,
        targets: Targets,
        *,
        row_count: int,
        metric_names: Sequence[str] | None,
    ) -> Self: ...
    @property
    def maximize(self) -> list[bool]:
        """For each metric, whether higher values are better."""
    def add_trees(self, model: Model, matrix: FeatureMatrix, *, first_row: int = 0) -> None:
        """Add all of `model`'s trees to the margins of the rows that start at `first_row`."""
    def reset_margins(self, model: Model, base_margins: _Float64Array | None) -> None:
        """Reset the margins to `base_margins`, or else to `model`'s base score."""
    def copy_training_margins(self, trainer: Trainer) -> bool:
        """Copy the margins of a trainer on the same rows. Return False if they are unavailable."""
    def get_raw_margins(self) -> _Float32Array:
        """Return the margins in core units, flat and row-major."""
    def predict(self, *, output_margin: bool) -> NDArray[Any]:
        """Return the current predictions, with the shape and dtype of `Model.predict`."""
    def compute_scores(self) -> list[float]:
        """Return the current value of each metric."""

def train_folds(
    trainers: Sequence[Trainer],
    eval_sets: Sequence[EvalSet],
    *,
    round_count: int,
    matrix: FeatureMatrix | None = None,
) -> list[list[float]]:
    """Add `round_count` rounds to each trainer, and return its first metric after each round.

    Each eval set holds the rows of `matrix`, or else its trainer's holdout rows.
    """

def set_default_thread_limit(thread_limit: int | None) -> None:
    """Limit the threads of calls from the current thread that have no `n_jobs`."""

# Replay of a round. All values are in core units.

@type_check_only
class NodeStats(TypedDict):
    """Sums over the rows of a node, for one output."""

    row_count: int
    residual_sum: float
    cover: float
    similarity: float

@type_check_only
class CandidateReport(TypedDict):
    """A candidate split."""

    feature: int
    condition: _SplitCondition
    index: int
    """The index among the feature's candidates."""
    default_left: bool
    has_missing: bool
    left: list[NodeStats]
    """One per output. The same holds for `right`."""
    right: list[NodeStats]
    gain: float
    blocked_by: str | None
    """The parameter that forbids this split."""
    is_best: bool

@type_check_only
class NodeReport(TypedDict):
    """A node, including a pruned one, with its best candidate splits."""

    id: int
    depth: int
    stats: list[NodeStats]
    """One per output."""
    outcome: str
    children: list[int] | None
    candidate_count: int
    candidates: list[CandidateReport]

@type_check_only
class LeafReplay(TypedDict):
    """A leaf, with its output before (`weight`) and after (`value`) the learning rate."""

    id: int
    weight: float
    value: float

@type_check_only
class OutputReplay(TypedDict):
    """The leaves of one output."""

    tree_index: int
    """The index among the round's trees."""
    leaves: list[LeafReplay]
    multiplier: float | None
    """The result of `leaf_method="tree_line_search"`."""

@type_check_only
class TreeReplay(TypedDict):
    """One tree structure. A multi-output tree has several `outputs`."""

    nodes: list[NodeReport]
    outputs: list[OutputReplay]
    leaf_rule: Literal["newton", "quantile", "line_search", "tree_line_search"]

@type_check_only
class RoundReplay(TypedDict):
    """The intermediate values of a round. Arrays are flat and row-major, and cover every row."""

    residuals: _Float32Array
    """Unweighted, one per row and output. The same holds for `hessians` and `residuals_after`."""
    hessians: _Float32Array
    residuals_after: _Float32Array
    sampling_weights: _Float32Array
    """The factor that row sampling applied to the weight, one per row and tree."""
    weights: _Float32Array
    """One per row and output, with `scale_pos_weight` applied."""
    trees: list[TreeReplay]
    gradient_scale: float
    """The factor by which the rescaling of the labels scales the residuals."""
