//! Negative log likelihood of a normal distribution. The outputs are its mean `μ` and its log
//! variance `s`.
//!
//! ```text
//! L = (s + z) / 2          z = ((μ - y)² + ε)·exp(-s)
//! μ:  g = (μ - y)·exp(-s)  h = exp(-s)
//! s:  g = (1 - z) / 2      h = (1 + 2z) / 6
//! ```
//!
//! The exact hessian for `s` is `z / 2`. XGBoost's replacement bounds a step to `(-3, 1.5)`.

use super::pointwise::MultiOutputBatch;
use crate::kernels::gradient::GradientPair;
use crate::kernels::math::special::exp64;
use crate::kernels::run_vectorized;

/// `ε`, which keeps the optimal log variance finite when a residual is zero.
pub(super) const MIN_VARIANCE: f64 = f32::EPSILON as f64;
/// `ln(f32::MAX)`, the bound on the magnitude of `s` inside the exponential.
const MAX_LOG_VARIANCE: f64 = 88.722_839_052_068_35;

/// Rounds a pair to `f32`. If its square would overflow, scales it down, which preserves `g / h`.
#[inline(always)]
fn round_pair(g: f64, h: f64) -> GradientPair {
    let max_magnitude = f64::from(f32::MAX).sqrt() / 2.0;
    let scale = (max_magnitude / g.abs().max(h)).min(1.0);
    GradientPair { g: (g * scale) as f32, h: (h * scale) as f32 }
}

/// Computes the weighted gradients of a block of rows.
pub(super) fn compute_gradients(batch: MultiOutputBatch) {
    let MultiOutputBatch { margins, labels, weights, gradients } = batch;
    let [mean_pairs, variance_pairs] = gradients else { unreachable!("there are two outputs") };
    let pairs = mean_pairs.iter_mut().zip(variance_pairs.iter_mut());
    let rows = margins[0].iter().zip(margins[1]).zip(labels.iter().zip(weights));
    run_vectorized(
        #[inline(always)]
        || {
            for ((mean_pair, variance_pair), row) in pairs.zip(rows) {
                let ((&mean, &log_variance), (&label, &weight)) = row;
                let weight = f64::from(weight);
                let residual = f64::from(mean) - f64::from(label);
                let precision =
                    exp64(-f64::from(log_variance).clamp(-MAX_LOG_VARIANCE, MAX_LOG_VARIANCE));
                let z = (residual * residual + MIN_VARIANCE) * precision;
                *mean_pair = round_pair(weight * residual * precision, weight * precision);
                *variance_pair =
                    round_pair(weight * (0.5 * (1.0 - z)), weight * ((1.0 + 2.0 * z) / 6.0));
            }
        },
    );
}
