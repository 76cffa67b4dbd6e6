//! Validates a prediction request, and distributes its rows over threads.
//!
//! Rows are grouped at three levels. A *block* is the input of one kernel call, a *batch* is the
//! blocks that are in memory together, and a *task* is the batches that one thread processes.

use std::ops::Range;
use std::sync::Arc;

use super::block::{PredictBlock, add_trees_to_margins};
use super::compile::{CompiledEnsemble, CompiledTree};
use super::request::{OutputKind, PredictRequest};
use crate::data::{FeatureMatrix, encode_base_margins};
use crate::error::{Result, check_available_memory};
use crate::kernels::predict::predicated::ROWS_PER_BLOCK;
use crate::model::Ensemble;
use crate::threads::Executor;

const TASKS_PER_THREAD: usize = 4;
const MAX_BLOCKS_PER_TASK: usize = 32;
/// The number of columns, summed over the blocks of a batch, that fits in the L2 cache.
const COLUMNS_PER_BATCH: usize = 400;
/// Results smaller than this are allocated without checking the available memory.
const MIN_CHECKED_BYTES: u128 = 1 << 26;

/// An ensemble, compiled for prediction.
pub struct Predictor {
    ensemble: Arc<Ensemble>,
    compiled: CompiledEnsemble,
    /// The default initial margin of each output.
    base_margins: Vec<f32>,
}

impl Predictor {
    pub fn new(ensemble: Arc<Ensemble>) -> Self {
        let compiled = CompiledEnsemble::new(&ensemble);
        let base_margins = ensemble.compute_base_margins();
        Self { ensemble, compiled, base_margins }
    }

    pub fn ensemble(&self) -> &Ensemble {
        &self.ensemble
    }

    pub(super) fn compiled(&self) -> &CompiledEnsemble {
        &self.compiled
    }

    /// Returns the number of values per row in the result of `request`.
    pub fn get_result_width(&self, request: &PredictRequest) -> usize {
        match request.output_kind {
            OutputKind::Leaf => self.get_trees(request.rounds.clone()).len(),
            _ => self.ensemble.output_count(),
        }
    }

    /// Estimates the single-threaded time of `request`, in nanoseconds.
    pub fn estimate_cost_ns(&self, request: &PredictRequest) -> usize {
        let cost_factor = if request.output_kind == OutputKind::Leaf { 2 } else { 1 };
        let tree_count = self.get_trees(request.rounds.clone()).len();
        self.estimate_trees_cost_ns(&request.matrix, cost_factor * tree_count)
    }

    /// Estimates the single-threaded time to add `tree_count` trees to the margins of `matrix`, in
    /// nanoseconds.
    pub fn estimate_trees_cost_ns(&self, matrix: &FeatureMatrix, tree_count: usize) -> usize {
        let value_count = if matrix.as_sparse().is_some() {
            matrix.stored_count()
        } else {
            matrix.row_count() * self.compiled.columns.len()
        };
        let tree_cost_ns = if self.compiled.needs_traversal { 4 } else { 1 };
        let row_cost_ns = tree_count * tree_cost_ns + self.compiled.quantizers.len() / 4;
        matrix.row_count().saturating_mul(row_cost_ns).saturating_add(2 * value_count)
    }

    /// Returns the predictions in row-major order, with [`Self::get_result_width`] values per row.
    pub fn predict(&self, executor: &Executor, request: &PredictRequest) -> Result<Vec<f32>> {
        self.validate_request(request)?;
        let PredictRequest { matrix, output_kind, .. } = request;
        let compiled = &self.compiled;
        let row_count = matrix.row_count();
        let output_count = self.ensemble.output_count();
        let result_width = self.get_result_width(request);
        let transform = self.ensemble.label_transform;
        let row_base_margins = request
            .base_margins
            .map(|margins| encode_base_margins(margins, row_count, output_count, transform))
            .transpose()?;
        let trees = self.get_trees(request.rounds.clone());

        let predict_batch = |blocks: &[PredictBlock], first_row: usize, result: &mut [f32]| {
            if *output_kind == OutputKind::Leaf {
                blocks
                    .iter()
                    .zip(result.chunks_mut(ROWS_PER_BLOCK * result_width))
                    .for_each(|(block, leaf_ids)| block.write_leaf_ids(compiled, trees, leaf_ids));
                return;
            }
            match (&row_base_margins, &self.base_margins[..]) {
                (Some(margins), _) => {
                    result.copy_from_slice(&margins[first_row * output_count..][..result.len()])
                }
                (None, &[margin]) => result.fill(margin),
                (None, margins) => {
                    result.chunks_mut(output_count).for_each(|row| row.copy_from_slice(margins))
                }
            }
            add_trees_to_margins(compiled, blocks, trees, output_count, result);
            self.transform_margins(*output_kind, result);
        };
        let mut result = vec![0.0; row_count * result_width];
        let cost_ns = self.estimate_cost_ns(request);
        let reads_features = !trees.is_empty();
        self.for_each_batch(executor, cost_ns, matrix, reads_features, &mut result, predict_batch)?;
        Ok(result)
    }

    /// Adds the leaf values of all trees to `margins`, which has shape (rows of `matrix`, outputs).
    pub fn add_to_margins(
        &self,
        executor: &Executor,
        matrix: &FeatureMatrix,
        margins: &mut [f32],
    ) -> Result<()> {
        let compiled = &self.compiled;
        let output_count = self.ensemble.output_count();
        assert_eq!(margins.len(), matrix.row_count() * output_count);
        assert_eq!(matrix.feature_count(), self.ensemble.feature_count);
        let cost_ns = self.estimate_trees_cost_ns(matrix, self.ensemble.trees.len());
        let reads_features = true;
        self.for_each_batch(
            executor,
            cost_ns,
            matrix,
            reads_features,
            margins,
            |blocks, _, batch| {
                add_trees_to_margins(compiled, blocks, &compiled.trees, output_count, batch);
            },
        )
    }

    /// Calls `process_batch(blocks, first_row, batch_result)` for each batch of rows of `matrix`,
    /// where `batch_result` is the batch's rows of `result`. If `reads_features` is false, the
    /// values of `matrix` are not read and `blocks` is empty.
    #[inline]
    fn for_each_batch(
        &self,
        executor: &Executor,
        cost_ns: usize,
        matrix: &FeatureMatrix,
        reads_features: bool,
        result: &mut [f32],
        process_batch: impl Fn(&[PredictBlock], usize, &mut [f32]) + Sync,
    ) -> Result<()> {
        if result.is_empty() {
            return Ok(());
        }
        let row_count = matrix.row_count();
        let result_width = result.len() / row_count;
        let target_task_count = TASKS_PER_THREAD * executor.thread_count();
        let blocks_per_task =
            (row_count / ROWS_PER_BLOCK / target_task_count).clamp(1, MAX_BLOCKS_PER_TASK);
        let blocks_per_batch = match self.compiled.needs_traversal {
            true => (COLUMNS_PER_BATCH / self.compiled.columns.len()).clamp(1, blocks_per_task),
            false => 1,
        };
        let rows_per_task = blocks_per_task * ROWS_PER_BLOCK;
        let rows_per_batch = blocks_per_batch * ROWS_PER_BLOCK;
        let tasks =
            result.chunks_mut(rows_per_task * result_width).zip((0..).step_by(rows_per_task));
        executor.map(cost_ns, tasks, |(task_result, task_start)| {
            let mut blocks = vec![];
            let batch_starts = (task_start..).step_by(rows_per_batch);
            for (batch_result, batch_start) in
                task_result.chunks_mut(rows_per_batch * result_width).zip(batch_starts)
            {
                executor.check_cancelled()?;
                let read_count = if reads_features { batch_result.len() / result_width } else { 0 };
                let batch_end = batch_start + read_count;
                blocks.resize_with(read_count.div_ceil(ROWS_PER_BLOCK), PredictBlock::default);
                for (block, start) in blocks.iter_mut().zip((batch_start..).step_by(ROWS_PER_BLOCK))
                {
                    let rows = start..batch_end.min(start + ROWS_PER_BLOCK);
                    block.read_rows(&self.compiled, matrix, rows);
                }
                process_batch(&blocks, batch_start, batch_result);
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Checks the number of features, and that the result fits in memory.
    fn validate_request(&self, request: &PredictRequest) -> Result<()> {
        self.ensemble.check_feature_count(request.matrix.feature_count())?;
        let result_len =
            request.matrix.row_count() as u128 * self.get_result_width(request) as u128;
        match result_len * size_of::<f32>() as u128 {
            ..MIN_CHECKED_BYTES => Ok(()),
            byte_count => check_available_memory("the prediction", byte_count),
        }
    }

    /// Returns the compiled trees of `rounds`.
    pub(super) fn get_trees(&self, rounds: Range<usize>) -> &[CompiledTree] {
        &self.compiled.trees[self.ensemble.get_tree_range(rounds)]
    }

    /// Applies the inverse link to `margins` in place if `output_kind` requires it.
    pub(super) fn transform_margins(&self, output_kind: OutputKind, margins: &mut [f32]) {
        if output_kind == OutputKind::Response {
            let Ensemble { objective, has_legacy_link, .. } = *self.ensemble;
            objective.apply_inverse_link(margins, self.ensemble.output_count(), has_legacy_link);
        }
    }
}
