//! XGBoost's smooth approximations of the absolute and pinball losses.
//!
//! Those losses have no curvature. Each round therefore smooths them over a width proportional to
//! the residual scale `S` of the output, which shrinks as the model improves:
//!
//! ```text
//! S = (Σ w·√|r| / Σ w)²        r = m - y
//! ```
//!
//! The gradients are in the units of the labels, and each hessian is the curvature of a quadratic
//! upper bound on the smoothed loss.

use crate::distributed::Communicator;
use crate::error::Result;
use crate::kernels::gradient::GradientPair;
use crate::kernels::math::elementary::{hypot, tanh};
use crate::kernels::math::exact_sum::ExactSum;
use crate::kernels::run_vectorized;
use crate::threads::Executor;

const ROWS_PER_BLOCK: usize = 4096;
/// The smoothing width of the pinball loss, as a fraction of `S`.
const PINBALL_WIDTH: f32 = 0.04;
/// The lower bound on the pinball hessian, as a fraction of its maximum.
const MIN_RELATIVE_HESSIAN: f32 = 3e-4;

/// Computes `S` for one output, over the rows of all shards.
pub(super) fn compute_residual_scale(
    executor: &Executor,
    communicator: &Communicator,
    margins: &[f32],
    labels: &[f32],
    weights: Option<&[f32]>,
) -> Result<f32> {
    let block_starts = (0..margins.len()).step_by(ROWS_PER_BLOCK);
    let block_sums = executor.map(2 * margins.len(), block_starts, |start| {
        let rows = start..margins.len().min(start + ROWS_PER_BLOCK);
        let mut terms = vec![0.0; rows.len()];
        let block_weights = weights.map_or(&[1.0; ROWS_PER_BLOCK][..], |all| &all[rows.clone()]);
        let inputs = margins[rows.clone()].iter().zip(&labels[rows.clone()]).zip(block_weights);
        run_vectorized(
            #[inline(always)]
            || {
                for (term, ((margin, label), weight)) in terms.iter_mut().zip(inputs) {
                    *term = f64::from(weight * (margin - label).abs().sqrt());
                }
            },
        );
        let mut root_sum = ExactSum::default();
        root_sum.add_slice(&mut terms);
        let weight_sum = match weights {
            Some(_) => ExactSum::from_terms(block_weights.iter().copied().map(f64::from)),
            None => ExactSum::from_terms([rows.len() as f64]),
        };
        Ok((root_sum, weight_sum))
    })?;
    let (root_sums, weight_sums): (Vec<_>, Vec<_>) = block_sums.into_iter().unzip();
    let local_sums = [root_sums.into_iter().sum(), weight_sums.into_iter().sum()];
    let global_sums = communicator.all_reduce_exact_sums(&local_sums)?;
    let mean_root = global_sums[0] / global_sums[1];
    Ok((mean_root * mean_root) as f32)
}

/// Differentiates `L = S·√(S² + r²)`, with `h = g / r`. The third argument is the row's weight.
pub(super) fn make_absolute_error_gradient(scale: f32) -> impl Fn(f32, f32, f32) -> GradientPair {
    #[inline(always)]
    move |margin, label, weight| {
        let residual = margin - label;
        let norm = hypot(scale, residual);
        let h = if norm > 0.0 { scale / norm } else { 1.0 };
        GradientPair { g: weight * residual * h, h: weight * h }
    }
}

/// Differentiates `L = S·(c·S·ln cosh x + (1 - 2α)·r) / 2`, where `x = r / (c·S)` and `c` is
/// [`PINBALL_WIDTH`]. The hessian is `tanh(x) / (2c·x)`. Both are 0 if `S` is 0.
pub(super) fn make_pinball_gradient(scale: f32, alpha: f32) -> impl Fn(f32, f32) -> GradientPair {
    #[inline(always)]
    move |margin, label| {
        let x = (margin - label) / (PINBALL_WIDTH * scale);
        let tanh_x = tanh(x);
        let relative_hessian = if x == 0.0 { 1.0 } else { tanh_x / x };
        let g = 0.5 * scale * (tanh_x + 1.0 - 2.0 * alpha);
        let h = 0.5 / PINBALL_WIDTH * relative_hessian.max(MIN_RELATIVE_HESSIAN);
        if scale > 0.0 { GradientPair { g, h } } else { GradientPair { g: 0.0, h: 0.0 } }
    }
}
