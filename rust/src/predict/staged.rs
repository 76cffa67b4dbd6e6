//! Staged prediction: the predictions after each round, in a single pass over the trees.

use std::ops::Range;

use super::block::{PredictBlock, add_trees_to_margins};
use super::predictor::Predictor;
use super::request::{OutputKind, PredictRequest};
use crate::error::Result;
use crate::kernels::predict::predicated::ROWS_PER_BLOCK;
use crate::threads::Executor;

const BLOCKS_PER_TASK: usize = 16;

/// The input rows, read once, and their margins after the rounds that have been added.
pub struct StagedPredictor {
    blocks: Vec<PredictBlock>,
    /// Row-major, with shape (rows, outputs).
    margins: Vec<f32>,
    output_kind: OutputKind,
    remaining_rounds: Range<usize>,
}

impl StagedPredictor {
    /// Reads the rows of `request`, whose `output_kind` must be `Margin` or `Response`.
    pub fn new(
        executor: &Executor,
        predictor: &Predictor,
        request: &PredictRequest,
    ) -> Result<Self> {
        let base_margin_request =
            PredictRequest { output_kind: OutputKind::Margin, rounds: 0..0, ..*request };
        let margins = predictor.predict(executor, &base_margin_request)?;
        let row_count = request.matrix.row_count();
        let compiled = predictor.compiled();
        let cost_ns = predictor.estimate_cost_ns(request);
        let blocks = executor.map(cost_ns, (0..row_count).step_by(ROWS_PER_BLOCK), |start| {
            let mut block = PredictBlock::default();
            block.read_rows(
                compiled,
                &request.matrix,
                start..row_count.min(start + ROWS_PER_BLOCK),
            );
            block.free_unused_values(compiled);
            Ok(block)
        })?;
        Ok(Self {
            blocks,
            margins,
            output_kind: request.output_kind,
            remaining_rounds: request.rounds.clone(),
        })
    }

    /// Estimates the single-threaded time of one round, in nanoseconds.
    pub fn estimate_round_cost_ns(&self) -> usize {
        2 * self.margins.len()
    }

    /// Adds the next round to the margins and returns the predictions, or `None` if no round
    /// remains. `predictor` must be the one that was passed to [`Self::new`].
    pub fn predict_next_round(
        &mut self,
        executor: &Executor,
        predictor: &Predictor,
    ) -> Result<Option<Vec<f32>>> {
        let Some(round_index) = self.remaining_rounds.next() else { return Ok(None) };
        let trees = predictor.get_trees(round_index..round_index + 1);
        let output_count = predictor.ensemble().output_count();
        let cost_ns = self.estimate_round_cost_ns();
        let mut result = vec![0.0; self.margins.len()];
        let margins_per_task = BLOCKS_PER_TASK * ROWS_PER_BLOCK * output_count;
        let tasks = self
            .margins
            .chunks_mut(margins_per_task)
            .zip(result.chunks_mut(margins_per_task))
            .zip(self.blocks.chunks(BLOCKS_PER_TASK));
        executor.map(cost_ns, tasks, |((margins, task_result), blocks)| {
            add_trees_to_margins(predictor.compiled(), blocks, trees, output_count, margins);
            task_result.copy_from_slice(margins);
            predictor.transform_margins(self.output_kind, task_result);
            Ok(())
        })?;
        Ok(Some(result))
    }
}
