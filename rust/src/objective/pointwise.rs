//! Gradients of the losses that depend on one margin and one label.
//!
//! A `compute_*_gradient` function maps `(margin, label)` to the unweighted gradient pair. A
//! `make_*_gradient` function returns such a function for a loss that has a parameter. A function
//! with a third argument applies that weight itself, because XGBoost does so before its last
//! operation.
//!
//! For the pseudo-Huber, gamma, Tweedie and Poisson losses, XGBoost replaces the hessian by a
//! curvature under which a Newton step cannot diverge.

use crate::kernels::gradient::GradientPair;
use crate::kernels::math::elementary::{hypot, ln_1p};
use crate::kernels::math::exp::exp;
use crate::kernels::run_vectorized;

/// The lower bound on the hessian of the logistic and softmax losses.
pub(super) const MIN_HESSIAN: f32 = 1e-16;

/// Differentiates `L = (m - y)² / 2`.
#[inline(always)]
pub(super) fn compute_squared_error_gradient(margin: f32, label: f32) -> GradientPair {
    GradientPair { g: margin - label, h: 1.0 }
}

/// Differentiates `L = (ln(1 + m) - ln(1 + y))² / 2`, where `log_label` is `ln(1 + y)`.
#[inline(always)]
pub(super) fn compute_squared_log_error_gradient(margin: f32, log_label: f32) -> GradientPair {
    // XGBoost's lower bound is -0.999999. The hessian there is 1e13, which would round all other
    // hessians to zero in the fixed-point sums.
    let margin = margin.max(-0.999);
    let error = ln_1p(margin) - log_label;
    let h = (1.0 - error) / ((margin + 1.0) * (margin + 1.0));
    GradientPair { g: error / (margin + 1.0), h: h.max(1e-6) }
}

/// Differentiates `L = δ²·(√(1 + ((m - y) / δ)²) - 1)`, where `δ` is `slope`, with
/// `h = g / (m - y)`.
pub(super) fn make_pseudo_huber_gradient(slope: f32) -> impl Fn(f32, f32) -> GradientPair {
    #[inline(always)]
    move |margin, label| {
        let residual = margin - label;
        let h = slope / hypot(slope, residual);
        GradientPair { g: residual * h, h }
    }
}

/// Differentiates `L = y·exp(-m) + m`, with `h = (2y·exp(-m) + 1) / 3`.
#[inline(always)]
pub(super) fn compute_gamma_gradient(margin: f32, label: f32) -> GradientPair {
    let ratio = label / exp(margin);
    GradientPair { g: 1.0 - ratio, h: (2.0 * ratio + 1.0) / 3.0 }
}

/// Differentiates `L = -a / (1 - ρ) + b / (2 - ρ)`, with `h = (ρ·a + (3 - ρ)·b) / 3`. `ρ` is the
/// variance `power`, `a = y·exp((1 - ρ)·m)` and `b = exp((2 - ρ)·m)`.
pub(super) fn make_tweedie_gradient(power: f32) -> impl Fn(f32, f32, f32) -> GradientPair {
    #[inline(always)]
    move |margin, label, weight| {
        let label_term = label * exp((1.0 - power) * margin);
        let mean_term = exp((2.0 - power) * margin);
        let h = (power * label_term + (3.0 - power) * mean_term) * weight / 3.0;
        GradientPair { g: (mean_term - label_term) * weight, h }
    }
}

/// Differentiates `L = exp(m) - y·m`, with `h = (2·exp(m) + y) / 3`.
#[inline(always)]
pub(super) fn compute_poisson_gradient(margin: f32, label: f32, weight: f32) -> GradientPair {
    let mean = exp(margin);
    GradientPair { g: (mean - label) * weight, h: (2.0 * mean + label) * weight / 3.0 }
}

/// Differentiates `L = max(0, 1 - (2y - 1)·m)`.
///
/// The hessian is 1 for a row with a positive loss, and 0 for any other row. XGBoost has the
/// smallest normal f32 there, which its sums absorb. A fixed-point sum would round it up, and
/// thereby break ties between gains differently.
#[inline(always)]
pub(super) fn compute_hinge_gradient(margin: f32, label: f32) -> GradientPair {
    let sign = 2.0 * label - 1.0;
    if margin * sign < 1.0 {
        GradientPair { g: -sign, h: 1.0 }
    } else {
        GradientPair { g: 0.0, h: 0.0 }
    }
}

/// Differentiates `L = |m - y|`. The loss has no curvature, so the hessian is set to 1.
#[inline(always)]
pub(super) fn compute_absolute_error_gradient(margin: f32, label: f32) -> GradientPair {
    GradientPair { g: f32::from(margin > label) - f32::from(margin < label), h: 1.0 }
}

/// Differentiates `L = max(α·(y - m), (α - 1)·(y - m))`. The loss has no curvature, so the hessian
/// is set to 1.
pub(super) fn make_pinball_gradient(alpha: f32) -> impl Fn(f32, f32) -> GradientPair {
    move |margin, label| {
        let g = if margin >= label { 1.0 - alpha } else { -alpha };
        GradientPair { g, h: 1.0 }
    }
}

/// Differentiates `L = -y·ln(p) - (1 - y)·ln(1 - p)`, where `p = sigmoid(m)`.
#[inline(always)]
pub(super) fn compute_logistic_gradient(margin: f32, label: f32) -> GradientPair {
    let p = sigmoid(margin);
    GradientPair { g: p - label, h: (p * (1.0 - p)).max(MIN_HESSIAN) }
}

/// Computes `1 / (1 + exp(-m))`. The exponent is capped so that `exp` does not overflow f32.
#[inline(always)]
pub(crate) fn sigmoid(margin: f32) -> f32 {
    1.0 / (exp((-margin).min(88.7)) + 1.0)
}

/// A block of rows of one output. All slices begin at the same row.
pub(super) struct GradientBatch<'a> {
    pub margins: &'a [f32],
    pub labels: &'a [f32],
    pub weights: Option<&'a [f32]>,
    pub gradients: &'a mut [GradientPair],
}

impl GradientBatch<'_> {
    /// Sets the gradient pair of each row to `weight · compute_gradient(margin, label)`.
    pub fn fill_with(self, compute_gradient: impl Fn(f32, f32) -> GradientPair) {
        let Self { margins, labels, weights, gradients } = self;
        run_vectorized(
            #[inline(always)]
            || {
                for ((pair, &margin), &label) in gradients.iter_mut().zip(margins).zip(labels) {
                    *pair = compute_gradient(margin, label);
                }
            },
        );
        apply_weights(gradients, weights);
    }

    /// Sets the gradient pair of each row to `compute_gradient(margin, label, weight)`.
    pub fn fill_with_weighted(self, compute_gradient: impl Fn(f32, f32, f32) -> GradientPair) {
        let Self { margins, labels, weights, gradients } = self;
        let rows = gradients.iter_mut().zip(margins).zip(labels);
        run_vectorized(
            #[inline(always)]
            || match weights {
                Some(weights) => {
                    for (((pair, &margin), &label), &weight) in rows.zip(weights) {
                        *pair = compute_gradient(margin, label, weight);
                    }
                }
                None => {
                    for ((pair, &margin), &label) in rows {
                        *pair = compute_gradient(margin, label, 1.0);
                    }
                }
            },
        );
    }
}

/// A block of rows of a loss whose outputs depend on each other. `margins` and `gradients` are
/// indexed by `[output][row]`, and all slices have the same rows.
pub(super) struct MultiOutputBatch<'a, 'b> {
    pub margins: &'a [&'a [f32]],
    pub labels: &'a [f32],
    pub weights: &'a [f32],
    pub gradients: &'a mut [&'b mut [GradientPair]],
}

/// Multiplies each gradient pair by the weight of its row, if there are weights.
pub(super) fn apply_weights(gradients: &mut [GradientPair], weights: Option<&[f32]>) {
    run_vectorized(
        #[inline(always)]
        || {
            for (pair, weight) in gradients.iter_mut().zip(weights.unwrap_or_default()) {
                *pair = GradientPair { g: pair.g * weight, h: pair.h * weight };
            }
        },
    );
}
