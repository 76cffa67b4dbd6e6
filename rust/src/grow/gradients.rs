//! The gradients that a tree is fitted to.

use crate::kernels::gradient::GradientPair;

/// The gradient pairs of one output, with the bounds that quantization needs.
#[derive(Clone, Copy)]
pub(crate) struct OutputGradients<'a> {
    /// One pair for each row of the local shard.
    pub gradients: &'a [GradientPair],
    /// An upper bound on the absolute gradient and hessian, over all shards.
    pub max_abs: GradientPair,
    /// The number of rows in all shards.
    pub total_row_count: usize,
}
