//! The per-tree state that histogram builders, split finders and reports read.

use super::evaluator::SplitEvaluator;
use super::feature_sampler::FeatureSampler;
use super::gradients::OutputGradients;
use super::partition::RowPartition;
use crate::bins::BinStorage;
use crate::distributed::Communicator;
use crate::error::Result;
use crate::kernels::as_contiguous_range;
use crate::kernels::gradient::{GradientPair, GradientSum};
use crate::threads::Executor;

#[derive(Clone, Copy)]
pub(crate) struct GrowContext<'a> {
    pub executor: &'a Executor,
    pub communicator: &'a Communicator,
    pub storage: &'a BinStorage,
    /// Whether `tree_method="exact"`.
    pub is_exact: bool,
    pub partition: &'a RowPartition,
    /// All outputs that have this tree's splits.
    pub outputs: &'a [OutputGradients<'a>],
    /// The gradients of the current output. See [`Self::iter_outputs`].
    pub gradients: &'a [GradientPair],
    pub evaluator: &'a SplitEvaluator,
    pub feature_sampler: &'a FeatureSampler,
}

impl GrowContext<'_> {
    /// Yields one context for each output, with that output's `gradients`.
    pub fn iter_outputs(self) -> impl Iterator<Item = Self> {
        self.outputs.iter().map(move |output| Self { gradients: output.gradients, ..self })
    }

    /// Returns the minimum gain of a split during growth, for a node with `parent_score`.
    ///
    /// The exact method applies `gamma` by pruning the finished tree instead.
    pub fn compute_min_gain(&self, parent_score: f64) -> f32 {
        let gamma = if self.is_exact { 0.0 } else { self.evaluator.params.gamma };
        gamma.max(self.evaluator.compute_min_significant_gain(parent_score))
    }

    /// Sums the current output's quantized gradients over the in-bag rows of the local shard.
    pub fn compute_local_root_sum(&self) -> Result<GradientSum> {
        let gradients = self.gradients;
        let quantizer = self.evaluator.quantizer;
        let sum_rows = |rows: &[u32]| match as_contiguous_range(rows) {
            Some(range) => quantizer.sum_quantized(gradients[range].iter().copied()),
            None => quantizer.sum_quantized(rows.iter().map(|&row| gradients[row as usize])),
        };
        let cost_ns = gradients.len() / 4;
        let block_sums = self.executor.map(cost_ns, 0..self.partition.block_count(), |block| {
            let row_slices = self.partition.iter_row_slices_in(0, block..block + 1);
            Ok(row_slices.map(sum_rows).sum::<GradientSum>())
        })?;
        Ok(block_sums.into_iter().sum())
    }
}
