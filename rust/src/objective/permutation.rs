//! Restores row order for objectives that compute their gradients in another order.

use crate::error::Result;
use crate::kernels::gradient::GradientPair;
use crate::threads::Executor;

const ROWS_PER_BLOCK: usize = 4096;

/// The position of each row in a permuted order.
pub(super) struct InversePermutation {
    positions: Vec<u32>,
}

impl InversePermutation {
    /// Inverts `permuted_rows`. A row that it omits gets position 0, so the gathered gradient of
    /// that row must never be read.
    pub fn new(permuted_rows: impl Iterator<Item = u32>, row_count: usize) -> Self {
        let mut positions = vec![0; row_count];
        for (row, position) in permuted_rows.zip(0..) {
            positions[row as usize] = position;
        }
        Self { positions }
    }

    pub fn get_position(&self, row: u32) -> usize {
        self.positions[row as usize] as usize
    }

    /// Copies `permuted_gradients` to `gradients` in row order, and returns the maximum `|g|` and
    /// `|h|`.
    pub fn gather_gradients(
        &self,
        executor: &Executor,
        permuted_gradients: &[GradientPair],
        gradients: &mut [GradientPair],
    ) -> Result<GradientPair> {
        let cost_ns = 2 * permuted_gradients.len();
        let blocks =
            gradients.chunks_mut(ROWS_PER_BLOCK).zip(self.positions.chunks(ROWS_PER_BLOCK));
        let block_maxima = executor.map(cost_ns, blocks, |(gradients, positions)| {
            for (pair, &position) in gradients.iter_mut().zip(positions) {
                *pair = permuted_gradients[position as usize];
            }
            Ok(GradientPair::max_abs(gradients))
        })?;
        Ok(GradientPair::max_abs(&block_maxima))
    }
}
