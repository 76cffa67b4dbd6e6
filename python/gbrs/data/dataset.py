"""The internal representation of a dataset, which caches its encoded features and bins."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from gbrs import _core
from gbrs._messages import warn
from gbrs.data.arrays import Array, ArrayLike, TableLike
from gbrs.data.core_matrix import CoreMatrix, EncodedBatch
from gbrs.data.encoded import BatchedData, EncodedData, InMemoryData
from gbrs.data.encoding.batch_inference import infer_batched_schema
from gbrs.data.encoding.encoder import FeatureEncoder, HandleUnknown
from gbrs.data.encoding.inference import (
    InferenceOptions,
    infer_schema_and_encode,
    parse_categorical_features,
)
from gbrs.data.encoding.raw_codes import RawCodeEncoding
from gbrs.data.meta_info import MetaInfo
from gbrs.data.tables.base import Table
from gbrs.data.tables.batch_source import is_batch_source
from gbrs.data.tables.batched import BatchedTable
from gbrs.data.tables.dispatch import as_table
from gbrs.data.transport import all_gather
from gbrs.data.weights import get_positive_weight_mask
from gbrs.params import UserParams


class _CacheEntry(NamedTuple):
    data: EncodedData
    options_key: str | None
    """The `repr` of the inference options, or `None` if a model supplied the schema."""


class Dataset:
    """A table of features with its per-row data. A `DMatrix` is the public facade of one.

    Every change that affects training replaces `info`, so code that caches a result detects a
    change by testing the identity of `info`.

    Attributes
    ----------
    table : Table
        The unencoded features.
    pandas_index : DataFrame or None
        A zero-column frame with the index of a pandas input, for `check_row_order`.
    missing : float or None
        A missing-value sentinel that overrides the model's.
    feature_types : list of str or None
        Overrides the parameter of that name.
    feature_weights : array-like, dict or None
        Overrides the parameter of that name.
    max_bin : int or None
        The `max_bin` that a `QuantileDMatrix` fixes.
    reference : Dataset or None
        The dataset whose schema and cuts a `QuantileDMatrix` uses.
    is_subset : bool
        Whether the rows are a fold or a holdout set of the training data. Such rows are expected
        to contain categories that the model has not seen.
    weight_read_count : int
        The number of calls to `DMatrix.get_weight`, which shows whether a custom objective applies
        the weights itself.
    """

    def __init__(self, X: TableLike, *, copy_features: bool) -> None:
        if is_batch_source(X):
            raise TypeError("X is a source of batches. Pass it to QuantileDMatrix.")
        table = as_table(X)
        _core.validate_shape(*table.shape)
        self.table = table.take(None) if copy_features else table
        self.pandas_index = X.iloc[:, :0] if hasattr(X, "iloc") else None
        self.missing: float | None = None
        self.feature_types: list[str] | None = None
        self.feature_weights: Any = None
        self.max_bin: int | None = None
        self.reference: Dataset | None = None
        self.is_subset = False
        self.weight_read_count = 0
        self._info = MetaInfo(table.shape[0])
        self._cache: _CacheEntry | None = None

    def __copy__(self) -> Self:
        # Unlike the default implementation, this does not call `__getstate__` and keeps the cache.
        clone = type(self).__new__(type(self))
        clone.__dict__.update(self.__dict__)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cache": None}

    @property
    def row_count(self) -> int:
        """The number of local rows."""
        return self.table.shape[0]

    @property
    def feature_count(self) -> int:
        """The number of columns."""
        return self.table.shape[1]

    @property
    def feature_names(self) -> list[str] | None:
        """The column names, if there are any."""
        return None if self.table.names is None else list(self.table.names)

    @property
    def info(self) -> MetaInfo:
        """The per-row data."""
        return self._info

    @info.setter
    def info(self, info: MetaInfo) -> None:
        # The schema and the bins depend on the weights, but on no other per-row data.
        if info.weights is not self._info.weights:
            self._cache = None
        self._info = info

    # Changes to the features

    def set_feature_names(self, names: Sequence[str] | None) -> None:
        """Rename the columns."""
        self.table = self.table.with_names(names)
        self._invalidate_features()

    def set_feature_types(self, feature_types: Sequence[str] | str | None) -> None:
        """Validate and set the feature types. A single string applies to every feature."""
        parse_categorical_features(feature_types, self.feature_count)
        if isinstance(feature_types, str):
            feature_types = [feature_types] * self.feature_count
        self.feature_types = None if feature_types is None else list(feature_types)
        self._invalidate_features()

    def set_feature_weights(self, feature_weights: ArrayLike) -> None:
        """Set the feature weights, which do not affect the encoding or the bins."""
        self.feature_weights = copy.copy(feature_weights)
        self._signal_change()

    def set_missing(self, missing: float) -> None:
        """Validate and set the missing-value sentinel."""
        self.missing = UserParams({"missing": missing}).core_params.missing
        self._invalidate_features()

    def select_features(self, names: tuple[str, ...]) -> None:
        """Keep only the named columns."""
        self.table = self.table.select_columns(names)
        self._invalidate_features()

    def replace_rows(self, table: Table, info: MetaInfo) -> None:
        """Replace all rows, and keep the per-feature settings."""
        self.table = table
        self.pandas_index = None
        self._info = info
        self._cache = None

    def resolve_row_indices(self, selection: ArrayLike) -> Array:
        """Validate a boolean mask or an array of row indices, and return the indices."""
        rows = np.asarray(selection)
        if rows.dtype == bool and rows.shape == (self.row_count,):
            rows = np.flatnonzero(rows)
        is_valid = rows.ndim == 1 and (
            rows.size == 0
            or (rows.dtype.kind in "iu" and 0 <= rows.min() <= rows.max() < self.row_count)
        )
        if not is_valid:
            raise ValueError(
                f"the rows must be a mask of {self.row_count} booleans, or indices from 0 to "
                f"{self.row_count - 1}"
            )
        return rows.astype(np.intp)

    def _invalidate_features(self) -> None:
        self._cache = None
        self._signal_change()

    def _signal_change(self) -> None:
        """Replace `info` by an equal instance, which invalidates the caches of other objects."""
        self._info = replace(self._info)

    # Batches and workers. The collective operations also work on in-memory data.

    @property
    def is_batched(self) -> bool:
        """Whether the features are read in batches. This includes all distributed data."""
        return isinstance(self.table, BatchedTable)

    @property
    def is_distributed(self) -> bool:
        """Whether other workers may hold more rows."""
        return self.table.transport is not None

    @property
    def is_rank_zero(self) -> bool:
        """Whether this process is the only worker or the first."""
        return self.table.transport is None or self.table.transport.worker_rank == 0

    @property
    def shard(self) -> _core.Shard:
        """The location of the local rows among the rows of all workers."""
        return self.table.get_shard()

    def all_gather[Value](self, value: Value) -> list[Value]:
        """Return every worker's `value`, by rank."""
        return all_gather(self.table.transport, value)

    def all_gather_rows(self, values: Array) -> Array:
        """Concatenate every worker's per-row `values` in global row order."""
        return self.table.all_gather_rows(values)

    # Encoding

    def transform(self, encoder: FeatureEncoder) -> CoreMatrix:
        """Return all local rows in the encoding of a model."""
        # Training silently ignores unknown categories in rows with zero weight, whereas `encoder`
        # must report them. The cached matrix is therefore only valid without weights.
        if (
            self._cache is not None
            and self._cache.data.schema is encoder.schema
            and self.info.weights is None
            and not self.is_batched
        ):
            return self._cache.data.get_matrix()
        return self._adapt_encoder(encoder).transform(self.table)

    def iter_batches(self, encoder: FeatureEncoder) -> Iterator[EncodedBatch]:
        """Yield the result of `transform` in at least one batch, encoding one batch at a time."""
        if isinstance(self.table, BatchedTable) and self.row_count > 0:
            encoder = self._adapt_encoder(encoder)
            for batch in self.table.iter_batches():
                yield EncodedBatch(encoder.transform(batch.table), batch.rows)
        else:
            yield EncodedBatch(self.transform(encoder), slice(0, self.row_count))

    def extend_raw_codes(self, encoder: FeatureEncoder) -> dict[int, RawCodeEncoding]:
        """Return each raw-code encoding of a model, extended by the codes in this dataset."""
        encodings = {
            feature: encoding
            for feature, encoding in encoder.schema.categories.items()
            if isinstance(encoding, RawCodeEncoding)
        }
        if not encodings:
            return {}
        table = encoder.align_columns(self.table)
        missing = encoder.schema.missing if self.missing is None else self.missing
        return {
            feature: encoding.with_codes_from(
                table.get_column(feature), missing, table.describe_column(feature)
            )
            for feature, encoding in encodings.items()
        }

    def encode(
        self, params: UserParams, encoder: FeatureEncoder | None, weights: Array | None
    ) -> EncodedData:
        """Encode the features for training, or return the cached result.

        Parameters
        ----------
        params : UserParams
            The training parameters.
        encoder : FeatureEncoder or None
            The encoder of the model to continue training, or `None` to infer a schema.
        weights : ndarray or None
            The effective weights. The cache is used only if this is `info.weights` itself.
        """
        uses_cache = weights is self.info.weights
        cache = self._cache if uses_cache else None
        if encoder is not None:
            if cache is not None and cache.data.schema is encoder.schema:
                return cache.data
            entry = _CacheEntry(self._apply_encoder(encoder), options_key=None)
        else:
            options = self._get_inference_options(params)
            # Comparing the text makes a NaN sentinel equal to itself.
            options_key = repr(options)
            if cache is not None and cache.options_key == options_key:
                return cache.data
            entry = _CacheEntry(self._infer_and_encode(params, options, weights), options_key)
        if uses_cache:
            self._cache = entry
        return entry.data

    def _get_inference_options(self, params: UserParams) -> InferenceOptions:
        core_params = params.core_params
        types = params["feature_types"] if self.feature_types is None else self.feature_types
        return InferenceOptions(
            missing=core_params.missing if self.missing is None else self.missing,
            absent_is_missing=core_params.sparse_absent == "missing",
            categorical_features=parse_categorical_features(types, self.feature_count),
        )

    def _infer_and_encode(
        self, params: UserParams, options: InferenceOptions, weights: Array | None
    ) -> EncodedData:
        if self.reference is not None:
            schema = self.reference.encode(params, None, self.reference.info.weights).schema
            if self.missing is not None:
                schema = replace(schema, missing=self.missing)
            return self._apply_encoder(FeatureEncoder(schema, "warn"))
        active_mask = get_positive_weight_mask(weights, self.row_count)
        if isinstance(self.table, BatchedTable):
            schema = infer_batched_schema(self.table, options, active_mask)
            return self._apply_encoder(FeatureEncoder(schema, "ignore"))
        return InMemoryData(*infer_schema_and_encode(self.table, options, active_mask))

    def _apply_encoder(self, encoder: FeatureEncoder) -> EncodedData:
        encoder = self._adapt_encoder(encoder)
        if isinstance(self.table, BatchedTable):
            return BatchedData(encoder, self.table)
        matrix = encoder.transform(self.table)
        if encoder.skipped_columns:
            warn(
                f"{', '.join(encoder.skipped_columns)} had only missing values in the first fit, "
                "so continued training can only use numeric values there"
            )
        return InMemoryData(encoder.schema, matrix)

    def _adapt_encoder(self, encoder: FeatureEncoder) -> FeatureEncoder:
        """Return a new encoder with this dataset's sentinel and handling of unknown categories."""
        handle_unknown: HandleUnknown = "ignore" if self.is_subset else encoder.handle_unknown
        return FeatureEncoder(encoder.schema, handle_unknown, self.missing)

    # Bins

    def get_cached_bins(self) -> _core.BinnedMatrix | None:
        """Return the bins of the latest fit, if they are still valid."""
        return None if self._cache is None else self._cache.data.bins

    def compute_bins(self, params: UserParams) -> _core.BinnedMatrix:
        """Return the bins that a fit with `params` would use. They do not depend on the labels."""
        binning_params = UserParams().with_updates(
            max_bin=params["max_bin"], tree_method=params["tree_method"], n_jobs=params["n_jobs"]
        )
        info = replace(self.info, labels=np.zeros(self.row_count), base_margins=None)
        encoded = self.encode(params, None, info.weights)
        reference_bins = self.compute_reference_bins(params)
        return encoded.create_trainer(binning_params.core_params, info, reference_bins).bins

    def compute_reference_bins(self, params: UserParams) -> _core.BinnedMatrix | None:
        """Return the bins of `reference`, if it is set."""
        return None if self.reference is None else self.reference.compute_bins(params)
