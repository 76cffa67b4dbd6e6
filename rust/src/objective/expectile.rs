//! Expectile loss, with one output `k` for each level `αₖ` of `expectile_alpha`.
//!
//! The first margin is the lowest expectile. Each later margin encodes a positive gap, so the
//! predictions cannot cross. The hessian is the diagonal of the Gauss-Newton matrix.
//!
//! ```text
//! p₀ = m₀                                pₖ = pₖ₋₁ + 1e-6 + softplus(mₖ)
//! L  = Σₖ cₖ·(pₖ - y)² / 2               cₖ = 1 - αₖ if pₖ ≥ y, otherwise αₖ
//! gⱼ = sⱼ·Σ cₖ·(pₖ - y) over k ≥ j       s₀ = 1, sⱼ = sigmoid(mⱼ)
//! hⱼ = sⱼ²·Σ cₖ over k ≥ j
//! ```

use super::pointwise::{MultiOutputBatch, sigmoid};
use crate::kernels::gradient::GradientPair;
use crate::kernels::math::elementary::{exp_m1, ln_1p};
use crate::kernels::math::exp::exp;
use crate::kernels::run_vectorized;

/// XGBoost's lower bound on the gap between two consecutive expectiles.
const MIN_GAP: f32 = 1e-6;

/// Computes `1e-6 + ln(1 + exp(m))`, without overflow.
#[inline(always)]
fn compute_gap(margin: f32) -> f32 {
    MIN_GAP + (margin.max(0.0) + ln_1p(exp(-margin.abs())))
}

/// Computes the factor `c` of a squared `residual`, which is the prediction minus the label.
#[inline(always)]
pub(crate) fn compute_asymmetric_weight(residual: f32, alpha: f32) -> f32 {
    if residual >= 0.0 { 1.0 - alpha } else { alpha }
}

/// Differentiates one weighted term of `L` with respect to its prediction.
#[inline(always)]
pub(super) fn compute_term_gradient(residual: f32, alpha: f32, weight: f32) -> GradientPair {
    let factor = compute_asymmetric_weight(residual, alpha);
    GradientPair { g: factor * residual * weight, h: factor * weight }
}

/// Computes the weighted gradients of a block of rows.
pub(super) fn compute_gradients(batch: MultiOutputBatch, alphas: &[f32]) {
    let MultiOutputBatch { margins, labels, weights, gradients } = batch;
    let mut predictions = margins[0].to_vec();
    let mut terms = vec![GradientPair { g: 0.0, h: 0.0 }; predictions.len()];
    gradients.iter_mut().for_each(|pairs| pairs.copy_from_slice(&terms));
    run_vectorized(
        #[inline(always)]
        || {
            for (output_index, &alpha) in alphas.iter().enumerate() {
                if output_index > 0 {
                    for (prediction, &margin) in predictions.iter_mut().zip(margins[output_index]) {
                        *prediction += compute_gap(margin);
                    }
                }
                let rows = predictions.iter().zip(labels).zip(weights);
                for (term, ((prediction, label), &weight)) in terms.iter_mut().zip(rows) {
                    *term = compute_term_gradient(prediction - label, alpha, weight);
                }
                // A suffix sum would be linear in the outputs, but XGBoost adds in ascending order.
                for pairs in &mut gradients[..=output_index] {
                    for (pair, term) in pairs.iter_mut().zip(&terms) {
                        *pair = GradientPair { g: pair.g + term.g, h: pair.h + term.h };
                    }
                }
            }
            for (pairs, output_margins) in gradients.iter_mut().zip(margins).skip(1) {
                for (pair, &margin) in pairs.iter_mut().zip(*output_margins) {
                    let slope = sigmoid(margin);
                    *pair = GradientPair { g: slope * pair.g, h: slope * slope * pair.h };
                }
            }
        },
    );
}

/// Converts margins to expectiles in place. `values` is row-major, with `output_count` values per
/// row.
pub(super) fn accumulate_gaps(values: &mut [f32], output_count: usize) {
    for row_values in values.chunks_exact_mut(output_count) {
        for output_index in 1..output_count {
            row_values[output_index] =
                row_values[output_index - 1] + compute_gap(row_values[output_index]);
        }
    }
}

/// Inverts [`accumulate_gaps`] for one row. A gap that is too small becomes `2e-6`.
pub(super) fn encode_gaps(expectiles: &[f32]) -> Vec<f32> {
    let gap_margins = expectiles.array_windows().map(|[lower, upper]| {
        let softplus = (upper - lower - MIN_GAP).max(MIN_GAP);
        softplus + (-exp_m1(-softplus)).ln()
    });
    expectiles[..1].iter().copied().chain(gap_margins).collect()
}
