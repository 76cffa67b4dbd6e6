//! Line search: finds the step `t` that minimizes `Σ w·L(m + t·direction, y)` for a smooth `L`.
//!
//! To fit one leaf, every direction is 1. To scale a tree, a row's direction is its leaf value.

use super::pointwise::compute_squared_error_gradient;
use crate::error::Result;
use crate::kernels::gradient::{GradientPair, GradientQuantizer, GradientSum, max_abs};
use crate::kernels::math::exp::exp;
use crate::threads::Executor;

/// The margin magnitude above which a probability is within one f32 ULP of 0 or 1.
const SATURATION_MARGIN: f32 = 16.0;
const MAX_ITERATION_COUNT: usize = 100;
/// The convergence tolerance of the distance.
const TOLERANCE: f64 = 1e-6;
const ROWS_PER_BLOCK: usize = 8192;

/// The inputs that one row contributes to a line search or a quantile.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct LineSearchRow {
    /// The index of the row among the rows of all shards.
    pub global_row: u32,
    pub margin: f32,
    pub label: f32,
    pub weight: f32,
    pub direction: f32,
}

/// The penalty `lambda·t²/2 + alpha·|t|` that is added to the loss.
#[derive(Clone, Copy, Default)]
pub(crate) struct Regularization {
    pub lambda: f64,
    pub alpha: f64,
}

/// The loss as a function of `distance = t · max_direction`, the largest change in any margin.
///
/// That normalization keeps all products from overflowing. The sums are fixed-point, so they do
/// not depend on the order of the rows.
struct LineObjective<'a, F> {
    executor: &'a Executor,
    rows: &'a [LineSearchRow],
    compute_gradient: F,
    /// The maximum of `|direction|`.
    max_direction: f32,
    quantizer: GradientQuantizer,
}

/// The first and second derivatives of the loss with respect to the distance.
struct LineDerivatives {
    slope: f64,
    curvature: f64,
}

impl<'a, F: Fn(f32, f32) -> GradientPair + Sync> LineObjective<'a, F> {
    /// Creates the objective. `compute_gradient(margin, label)` must satisfy `|g| ≤ max_gradient`
    /// and `h ≤ 1`.
    fn new(
        executor: &'a Executor,
        rows: &'a [LineSearchRow],
        compute_gradient: F,
        max_gradient: f32,
    ) -> Self {
        let max_direction = max_abs(rows.iter().map(|row| row.direction)).max(f32::MIN_POSITIVE);
        let max_weight = max_abs(rows.iter().map(|row| row.weight));
        let gradient_bound = GradientPair { g: max_weight * max_gradient, h: max_weight };
        let quantizer = GradientQuantizer::new(rows.len(), gradient_bound);
        Self { executor, rows, compute_gradient, max_direction, quantizer }
    }

    fn compute_derivatives(&self, distance: f64) -> Result<LineDerivatives> {
        let blocks = self.rows.chunks(ROWS_PER_BLOCK);
        let block_sums = self.executor.map(2 * self.rows.len(), blocks, |rows| {
            Ok(self.quantizer.sum_quantized(rows.iter().map(
                #[inline(always)]
                |row| {
                    let direction = row.direction / self.max_direction;
                    let margin = row.margin + distance as f32 * direction;
                    let GradientPair { g, h } = (self.compute_gradient)(margin, row.label);
                    GradientPair {
                        g: g * row.weight * direction,
                        h: h * row.weight * direction * direction,
                    }
                },
            )))
        })?;
        let sum: GradientSum = block_sums.into_iter().sum();
        Ok(LineDerivatives {
            slope: sum.g as f64 / self.quantizer.gradient_scale,
            curvature: sum.h as f64 / self.quantizer.hessian_scale,
        })
    }
}

/// Finds the step that minimizes the squared error. One Newton step is exact, and for a leaf it
/// equals the weighted mean residual.
pub(super) fn minimize_squared_error(executor: &Executor, rows: &[LineSearchRow]) -> Result<f32> {
    let max_residual = max_abs(rows.iter().map(|row| row.margin - row.label));
    let line = LineObjective::new(executor, rows, compute_squared_error_gradient, max_residual);
    let LineDerivatives { slope, curvature } = line.compute_derivatives(0.0)?;
    if curvature > 0.0 {
        Ok((-slope / curvature / f64::from(line.max_direction)) as f32)
    } else {
        Ok(0.0)
    }
}

/// Computes the logistic gradient as `g = p·(1 - y) - q·y` and `h = p·q`, with `q = sigmoid(-m)`.
///
/// `q` is not computed as `1 - p`, which rounds to zero at a much smaller `|m|` than `p` does and
/// would bias every confident leaf downward.
#[inline(always)]
fn compute_symmetric_logistic_gradient(margin: f32, label: f32) -> GradientPair {
    let odds = exp(-margin.abs());
    let min_probability = odds / (1.0 + odds);
    let max_probability = 1.0 / (1.0 + odds);
    let p = if margin < 0.0 { min_probability } else { max_probability };
    let q = if margin < 0.0 { max_probability } else { min_probability };
    GradientPair { g: p * (1.0 - label) - q * label, h: p * q }
}

/// Finds the step that minimizes the regularized logistic loss, by Newton's method with a fallback
/// to bisection when an iterate leaves the bracket.
///
/// Without regularization, the loss of rows that all have the same label has no finite minimizer.
/// The search therefore stops at the distance that saturates the probability of every row.
pub(super) fn minimize_logistic_loss(
    executor: &Executor,
    rows: &[LineSearchRow],
    regularization: Regularization,
) -> Result<f32> {
    let line = LineObjective::new(executor, rows, compute_symmetric_logistic_gradient, 1.0);
    let max_direction = f64::from(line.max_direction);
    let lambda = regularization.lambda / (max_direction * max_direction);
    let alpha = regularization.alpha / max_direction;
    let mut derivatives = line.compute_derivatives(0.0)?;
    if derivatives.slope.abs() <= alpha {
        return Ok(0.0);
    }

    // Below, distances and slopes are measured in the descent direction.
    let descent_sign = -derivatives.slope.signum();
    let compute_saturation_distance = |row: &LineSearchRow| {
        SATURATION_MARGIN - row.margin * row.direction.signum() * descent_sign as f32
    };
    let max_distance = f64::from(rows.iter().map(compute_saturation_distance).fold(0.0, f32::max));
    let mut distance = 0.0;
    let mut lower_bound = 0.0;
    let mut upper_bound = f64::INFINITY;
    for _ in 0..MAX_ITERATION_COUNT {
        let slope = derivatives.slope * descent_sign + lambda * distance + alpha;
        if slope < 0.0 {
            lower_bound = distance;
        } else {
            upper_bound = distance;
        }
        let curvature = derivatives.curvature + lambda;
        let newton_distance = (distance - slope / curvature).min(max_distance);
        let has_converged = (newton_distance - distance).abs() <= TOLERANCE * distance.max(1.0);
        let is_in_bracket = lower_bound < newton_distance && newton_distance < upper_bound;
        distance = if has_converged || is_in_bracket {
            newton_distance
        } else {
            (lower_bound + upper_bound) / 2.0
        };
        if has_converged || upper_bound - lower_bound <= TOLERANCE {
            break;
        }
        derivatives = line.compute_derivatives(distance * descent_sign)?;
    }
    Ok((distance * descent_sign / max_direction) as f32)
}
