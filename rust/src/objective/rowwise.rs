//! Computes the gradients of the losses whose rows are independent, in parallel blocks of rows.

use super::loss::{Loss, LossState};
use super::pointwise::{self, MultiOutputBatch};
use super::{expectile, normal, smoothing, softmax};
use crate::error::Result;
use crate::kernels::gradient::GradientPair;
use crate::params::Objective;
use crate::threads::Executor;

/// The approximate number of gradient pairs in a block, chosen so that a block fits in L2 cache.
const GRADIENTS_PER_BLOCK: usize = 16_384;

impl Loss {
    /// Computes the residual scale of each output, which is `None` unless the loss is smoothed.
    fn compute_residual_scales(
        &self,
        executor: &Executor,
        margins: &[Vec<f32>],
        weights: Option<&[f32]>,
    ) -> Result<Vec<Option<f32>>> {
        if self.is_classic || !self.objective.is_quantile() {
            return Ok(vec![None; margins.len()]);
        }
        let communicator = self.shard.communicator();
        let compute_scale = |(output_index, margins): (usize, &Vec<f32>)| {
            let labels = self.get_labels(output_index);
            smoothing::compute_residual_scale(executor, communicator, margins, labels, weights)
                .map(Some)
        };
        margins.iter().enumerate().map(compute_scale).collect()
    }

    /// Implements [`Self::compute_gradients_with_scale_weights`].
    pub(super) fn compute_rowwise_gradients(
        &self,
        executor: &Executor,
        margins: &[Vec<f32>],
        scale_weights: Option<&[f32]>,
        gradients: &mut [Vec<GradientPair>],
    ) -> Result<Vec<GradientPair>> {
        let residual_scales = &self.compute_residual_scales(executor, margins, scale_weights)?;
        let row_count = margins[0].len();
        let output_count = margins.len();
        let gradient_count = row_count * output_count;
        let block_count =
            gradient_count.div_ceil(GRADIENTS_PER_BLOCK).next_multiple_of(executor.thread_count());
        let rows_per_block = row_count.div_ceil(block_count).next_multiple_of(64).max(256);

        // A block has the same range of rows from every output.
        let mut chunks_by_output: Vec<_> =
            gradients.iter_mut().map(|column| column.chunks_mut(rows_per_block)).collect();
        let blocks = (0..row_count).step_by(rows_per_block).map(|start_row| {
            let gradients: Vec<_> = chunks_by_output.iter_mut().flat_map(Iterator::next).collect();
            (start_row, gradients)
        });
        let block_maxima: Vec<Vec<GradientPair>> =
            executor.map(2 * gradient_count, blocks, |(start_row, mut gradients)| {
                self.compute_block_gradients(start_row, margins, residual_scales, &mut gradients);
                Ok(gradients.iter().map(|column| GradientPair::max_abs(column)).collect())
            })?;

        let reduce_maxima = |output_index| {
            let maxima: Vec<_> = block_maxima.iter().map(|block| block[output_index]).collect();
            GradientPair::max_abs(&maxima)
        };
        Ok((0..output_count).map(reduce_maxima).collect())
    }

    /// Computes the gradients of all outputs for a block of rows. `margins` has all rows, and each
    /// slice of `gradients` begins at `start_row`.
    fn compute_block_gradients(
        &self,
        start_row: usize,
        margins: &[Vec<f32>],
        residual_scales: &[Option<f32>],
        gradients: &mut [&mut [GradientPair]],
    ) {
        use Objective::*;
        let rows = start_row..start_row + gradients[0].len();
        let margins: Vec<_> = margins.iter().map(|column| &column[rows.clone()]).collect();
        if !matches!(self.objective, Softprob | Softmax | Normal | ExpectileError) {
            for (output_index, (margins, gradients)) in margins.iter().zip(gradients).enumerate() {
                let scale = residual_scales[output_index];
                self.compute_output_gradients(output_index, start_row, margins, scale, gradients);
            }
            return;
        }
        let labels = &self.get_labels(0)[rows.clone()];
        let weights = match self.get_weights(0) {
            Some(weights) => &weights[rows],
            None => &vec![1.0; rows.len()],
        };
        let batch = MultiOutputBatch { margins: &margins, labels, weights, gradients };
        match self.objective {
            Normal => normal::compute_gradients(batch),
            ExpectileError => expectile::compute_gradients(batch, &self.params.expectile_alpha),
            _ => softmax::compute_gradients(batch, self.is_classic),
        }
    }

    /// Computes the gradients of one output for a block of rows. Both slices begin at `start_row`.
    fn compute_output_gradients(
        &self,
        output_index: usize,
        start_row: usize,
        margins: &[f32],
        residual_scale: Option<f32>,
        gradients: &mut [GradientPair],
    ) {
        use Objective::*;
        use pointwise::*;
        let weights = self.get_weights(output_index).map(|weights| &weights[start_row..]);
        if let LossState::Aft(aft) = &self.state {
            return aft.compute_gradients(start_row, margins, weights, gradients);
        }
        let labels = &self.get_residual_labels(output_index)[start_row..];
        let batch = GradientBatch { margins, labels, weights, gradients };
        let params = &self.params;
        match self.objective {
            SquaredError | SquaredLog1pError => batch.fill_with(compute_squared_error_gradient),
            SquaredLogError => batch.fill_with(compute_squared_log_error_gradient),
            AbsoluteError => match residual_scale {
                Some(scale) => {
                    batch.fill_with_weighted(smoothing::make_absolute_error_gradient(scale))
                }
                None => batch.fill_with(compute_absolute_error_gradient),
            },
            QuantileError => {
                let alpha = self.get_quantile_alpha(output_index);
                match residual_scale {
                    Some(scale) => batch.fill_with(smoothing::make_pinball_gradient(scale, alpha)),
                    None => batch.fill_with(make_pinball_gradient(alpha)),
                }
            }
            PseudoHuber => batch.fill_with(make_pseudo_huber_gradient(params.huber_slope)),
            Gamma => batch.fill_with(compute_gamma_gradient),
            Tweedie => {
                batch.fill_with_weighted(make_tweedie_gradient(params.tweedie_variance_power))
            }
            Poisson => batch.fill_with_weighted(compute_poisson_gradient),
            Logistic | LogisticRegression | LogitRaw => batch.fill_with(compute_logistic_gradient),
            Hinge => batch.fill_with(compute_hinge_gradient),
            Softprob | Softmax | Normal | ExpectileError | Cox | Aft | RankNdcg | RankMap
            | RankPairwise => {
                unreachable!("{:?} is not a pointwise loss", self.objective)
            }
            UnsortedQuantiles => {
                unreachable!("{:?} occurs only in loaded models", self.objective)
            }
        }
    }
}
