"""Encoded training features with their cached bins, in memory or in batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import override

from gbrs import _core
from gbrs.data.arrays import Array
from gbrs.data.core_matrix import CoreMatrix, EncodedBatch
from gbrs.data.encoding.encoder import FeatureEncoder
from gbrs.data.encoding.schema import Schema
from gbrs.data.meta_info import CoreTargets, MetaInfo
from gbrs.data.tables.batch_source import SOURCE_CHANGED_MESSAGE
from gbrs.data.tables.batched import BatchedTable
from gbrs.data.tables.checksums import compute_checksum

# The binner transposes this many rows at a time, so that they stay in the CPU cache.
_BINNING_BLOCK_ROW_COUNT = 131_072


class EncodedData(ABC):
    """Training features in the encoding of `schema`.

    Attributes
    ----------
    schema : Schema
        The encoding of each feature.
    bins : BinnedMatrix or None
        The bins of the latest trainer. The next trainer reuses them if its parameters allow it, so
        all trainers must have the same weights.
    """

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.bins: _core.BinnedMatrix | None = None

    @abstractmethod
    def get_matrix(self) -> CoreMatrix:
        """Return all local rows as one matrix."""

    @abstractmethod
    def iter_batches(self) -> Iterator[EncodedBatch]:
        """Yield all local rows in batches."""

    @abstractmethod
    def create_trainer(
        self,
        core_params: _core.Params,
        info: MetaInfo,
        reference_bins: _core.BinnedMatrix | None = None,
        init_model: _core.Model | None = None,
    ) -> _core.Trainer:
        """Bin the features if necessary, and start a fit.

        Parameters
        ----------
        core_params : Params
            The training parameters.
        info : MetaInfo
            The encoded labels, the weights, the base margins and the queries.
        reference_bins : BinnedMatrix, optional
            Bins whose cuts to use.
        init_model : Model, optional
            The model to continue training.
        """


class InMemoryData(EncodedData):
    """Features that are stored as one matrix."""

    def __init__(self, schema: Schema, matrix: CoreMatrix) -> None:
        super().__init__(schema)
        self._matrix = matrix

    @override
    def get_matrix(self) -> CoreMatrix:
        return self._matrix

    @override
    def iter_batches(self) -> Iterator[EncodedBatch]:
        yield EncodedBatch(self._matrix, slice(0, self._matrix.row_count))

    @override
    def create_trainer(
        self,
        core_params: _core.Params,
        info: MetaInfo,
        reference_bins: _core.BinnedMatrix | None = None,
        init_model: _core.Model | None = None,
    ) -> _core.Trainer:
        trainer = _core.Trainer(
            core_params,
            self._matrix,
            info.to_core(),
            category_counts=self.schema.category_counts,
            cached_bins=self.bins,
            reference_bins=reference_bins,
            init_model=init_model,
        )
        self.bins = trainer.bins
        return trainer


class BatchedData(EncodedData):
    """Features that are read from their source and encoded on each pass. Only the bins persist."""

    def __init__(self, encoder: FeatureEncoder, table: BatchedTable) -> None:
        super().__init__(encoder.schema)
        self._encoder = encoder
        self._table = table
        self._matrix: CoreMatrix | None = None
        self._checksum_by_first_row: dict[int, int] = {}

    @override
    def get_matrix(self) -> CoreMatrix:
        # Only DART needs the full matrix, and it needs it in every round.
        if self._matrix is None:
            self._matrix = self._encoder.transform(self._table)
        return self._matrix

    @override
    def iter_batches(self) -> Iterator[EncodedBatch]:
        for batch in self._table.iter_batches():
            matrix = self._encoder.transform(batch.table)
            # The binner requires identical values on every pass. The batches of a distributed
            # table are in the worker's memory, so they need no check.
            if self._table.transport is None:
                checksum = compute_checksum(matrix.to_dense())
                if self._checksum_by_first_row.setdefault(batch.rows.start, checksum) != checksum:
                    raise ValueError(SOURCE_CHANGED_MESSAGE)
            yield EncodedBatch(matrix, batch.rows)

    @override
    def create_trainer(
        self,
        core_params: _core.Params,
        info: MetaInfo,
        reference_bins: _core.BinnedMatrix | None = None,
        init_model: _core.Model | None = None,
    ) -> _core.Trainer:
        targets = info.to_core(self._table.get_shard())
        # Report invalid labels before the passes over the source.
        _core.validate_targets(core_params, targets)
        if self.bins is None or not self.bins.is_compatible_with(core_params):
            # Free the old bins before allocating new ones.
            self.bins = None
            self.bins = self._compute_bins(core_params, info.weights, reference_bins)
        init_margins = None
        if init_model is not None:
            init_margins = self._compute_margins(core_params, targets, init_model)
        return _core.Trainer.from_bins(
            core_params,
            self.bins,
            targets,
            row_count=self._table.shape[0],
            feature_count=self._table.shape[1],
            category_counts=self.schema.category_counts,
            init_model=init_model,
            init_margins=init_margins,
        )

    def _compute_bins(
        self,
        core_params: _core.Params,
        weights: Array | None,
        reference_bins: _core.BinnedMatrix | None,
    ) -> _core.BinnedMatrix:
        binner = _core.StreamingBinner(
            core_params,
            self._table.get_shard(),
            feature_count=self.schema.feature_count,
            category_counts=self.schema.category_counts,
            weights=weights,
            reference_bins=reference_bins,
        )
        while True:
            for matrix, _ in self.iter_batches():
                for start in range(0, matrix.row_count, _BINNING_BLOCK_ROW_COUNT):
                    rows = slice(start, start + _BINNING_BLOCK_ROW_COUNT)
                    binner.add_batch(CoreMatrix(matrix.to_dense()[rows], matrix.missing))
            if (bins := binner.finish_pass()) is not None:
                return bins

    def _compute_margins(
        self, core_params: _core.Params, targets: CoreTargets, model: _core.Model
    ) -> Array:
        eval_set = _core.EvalSet(
            core_params, model, targets, row_count=self._table.shape[0], metric_names=None
        )
        for matrix, rows in self.iter_batches():
            eval_set.add_trees(model, matrix, first_row=rows.start)
        return eval_set.get_raw_margins()
