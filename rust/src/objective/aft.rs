//! Accelerated failure time (AFT) loss for censored survival times.
//!
//! The model is `ln t = m + σ·Z`, where `σ` is `aft_loss_distribution_scale` and the noise `Z`
//! has density `f` and distribution function `F`. With `z(t) = (ln t - m) / σ`, the loss of a
//! row whose time is in `[lower, upper]` is:
//!
//! ```text
//! L = -ln(f(z(lower)) / (σ·lower))       if lower = upper (uncensored)
//! L = -ln(F(z(upper)) - F(z(lower)))     otherwise (censored)
//! ```
//!
//! Both cases are computed for every row, so that the loops have no branches and vectorize.

use super::pointwise::apply_weights;
use crate::kernels::gradient::GradientPair;
use crate::kernels::math::special::{exp64, ln, normal_pdf_cdf};
use crate::kernels::run_vectorized;
use crate::params::{AftParams, Distribution};

/// XGBoost's upper bound on the magnitude of the gradient and on the hessian.
const MAX_DERIVATIVE: f64 = 15.0;
/// XGBoost's lower bound on the hessian.
const MIN_HESSIAN: f64 = 1e-16;
/// XGBoost's lower bound on the likelihood.
const MIN_LIKELIHOOD: f64 = 1e-12;
/// The bound on `|z|`. The probability outside it is negligible, and no square overflows inside it.
const MAX_Z_SCORE: f64 = 300.0;

/// The AFT loss of a set of rows, shared by the objective and its metrics.
pub(crate) struct AftLoss {
    params: AftParams,
    log_lower_bounds: Vec<f64>,
    log_upper_bounds: Vec<f64>,
}

/// The noise distribution evaluated at one `z`.
struct DensityTerms {
    /// `f(z)`.
    pdf: f64,
    /// `F(z)`.
    cdf: f64,
    /// `(ln f)'(z)`.
    log_pdf_slope: f64,
    /// `-(ln f)''(z)`.
    log_pdf_curvature: f64,
}

/// A gradient and a hessian before they are clamped and rounded to f32.
struct Derivatives {
    g: f64,
    h: f64,
}

trait AftDistribution {
    fn evaluate_density(z: f64) -> DensityTerms;

    /// Returns XGBoost's derivatives for an interval whose probability has rounded to zero.
    /// `is_underpredicted` is true if the predicted time is below the interval.
    fn get_limit_derivatives(is_underpredicted: bool, scale: f64) -> Derivatives;
}

/// `f(z) = exp(-z²/2) / √(2π)`.
struct Normal;
/// `F(z) = eᶻ / (1 + eᶻ)`.
struct Logistic;
/// The Gumbel distribution of a minimum: `F(z) = 1 - exp(-eᶻ)`.
struct Extreme;

impl AftDistribution for Normal {
    #[inline(always)]
    fn evaluate_density(z: f64) -> DensityTerms {
        let (pdf, cdf) = normal_pdf_cdf(z);
        DensityTerms { pdf, cdf, log_pdf_slope: -z, log_pdf_curvature: 1.0 }
    }

    #[inline(always)]
    fn get_limit_derivatives(is_underpredicted: bool, scale: f64) -> Derivatives {
        let g = if is_underpredicted { -MAX_DERIVATIVE } else { MAX_DERIVATIVE };
        Derivatives { g, h: 1.0 / (scale * scale) }
    }
}

impl AftDistribution for Logistic {
    #[inline(always)]
    fn evaluate_density(z: f64) -> DensityTerms {
        let odds = exp64(z);
        let cdf = odds / (1.0 + odds);
        let survival = 1.0 / (1.0 + odds);
        DensityTerms {
            pdf: cdf * survival,
            cdf,
            log_pdf_slope: survival - cdf,
            log_pdf_curvature: 2.0 * cdf * survival,
        }
    }

    #[inline(always)]
    fn get_limit_derivatives(is_underpredicted: bool, scale: f64) -> Derivatives {
        let g = if is_underpredicted { -1.0 / scale } else { 1.0 / scale };
        Derivatives { g, h: MIN_HESSIAN }
    }
}

impl AftDistribution for Extreme {
    #[inline(always)]
    fn evaluate_density(z: f64) -> DensityTerms {
        let hazard = exp64(z);
        let survival = exp64(-hazard);
        DensityTerms {
            pdf: hazard * survival,
            cdf: 1.0 - survival,
            log_pdf_slope: 1.0 - hazard,
            log_pdf_curvature: hazard,
        }
    }

    #[inline(always)]
    fn get_limit_derivatives(is_underpredicted: bool, scale: f64) -> Derivatives {
        if is_underpredicted {
            Derivatives { g: -MAX_DERIVATIVE, h: MAX_DERIVATIVE }
        } else {
            Derivatives { g: 1.0 / scale, h: MIN_HESSIAN }
        }
    }
}

/// Evaluates the distribution at `z = (log_bound - margin) / scale`. At an infinite bound, the
/// density is 0 and all of the probability is on one side.
#[inline(always)]
fn evaluate_bound<D: AftDistribution>(log_bound: f64, margin: f32, scale: f64) -> DensityTerms {
    let z = (log_bound - f64::from(margin)) * scale.recip();
    let terms = D::evaluate_density(z.clamp(-MAX_Z_SCORE, MAX_Z_SCORE));
    DensityTerms {
        pdf: if log_bound.is_finite() { terms.pdf } else { 0.0 },
        cdf: if log_bound == f64::NEG_INFINITY { 0.0 } else { terms.cdf },
        ..terms
    }
}

/// Computes the gradient pair of one row. `Δ` is the value at the upper bound minus the value at
/// the lower bound:
///
/// ```text
/// uncensored:  g = (ln f)' / σ      h = -(ln f)'' / σ²
/// censored:    g = Δf / (σ·ΔF)      h = g² - Δf' / (σ²·ΔF)
/// ```
#[inline(always)]
fn compute_row_gradient<D: AftDistribution>(
    log_lower: f64,
    log_upper: f64,
    margin: f32,
    scale: f64,
) -> GradientPair {
    let lower = evaluate_bound::<D>(log_lower, margin, scale);
    let upper = evaluate_bound::<D>(log_upper, margin, scale);
    let inverse_scale = scale.recip();
    let inverse_probability = (upper.cdf - lower.cdf).recip();

    let g = (upper.pdf - lower.pdf) * inverse_probability * inverse_scale;
    let pdf_slope_difference = upper.pdf * upper.log_pdf_slope - lower.pdf * lower.log_pdf_slope;
    let h = g * g - pdf_slope_difference * inverse_probability * inverse_scale * inverse_scale;
    let limit = D::get_limit_derivatives(log_lower > f64::from(margin), scale);
    let censored = if h.is_finite() { Derivatives { g, h } } else { limit };
    let uncensored = Derivatives {
        g: lower.log_pdf_slope * inverse_scale,
        h: lower.log_pdf_curvature * inverse_scale * inverse_scale,
    };

    let Derivatives { g, h } = if log_lower == log_upper { uncensored } else { censored };
    GradientPair {
        g: g.clamp(-MAX_DERIVATIVE, MAX_DERIVATIVE) as f32,
        h: h.clamp(MIN_HESSIAN, MAX_DERIVATIVE) as f32,
    }
}

/// Computes the negative log likelihood `L` of one row.
#[inline(always)]
fn compute_row_loss<D: AftDistribution>(
    log_lower: f64,
    log_upper: f64,
    margin: f32,
    scale: f64,
) -> f64 {
    let lower = evaluate_bound::<D>(log_lower, margin, scale);
    let upper = evaluate_bound::<D>(log_upper, margin, scale);
    let time_density = lower.pdf * exp64(-log_lower) * scale.recip();
    let likelihood = if log_lower == log_upper { time_density } else { upper.cdf - lower.cdf };
    -ln(likelihood.max(MIN_LIKELIHOOD))
}

/// Calls [`AftLoss::map_rows`] with `$formula` instantiated for the configured distribution.
/// `$formula` is wrapped in an `#[inline(always)]` closure, because only that guarantees inlining.
macro_rules! dispatch_distribution {
    ($loss:expr, $start_row:expr, $margins:expr, $results:expr, $formula:ident) => {
        dispatch_distribution!(
            $loss, $start_row, $margins, $results, $formula, Normal, Logistic, Extreme
        )
    };
    (
        $loss:expr, $start_row:expr, $margins:expr, $results:expr, $formula:ident,
        $($distribution:ident),+
    ) => {
        match $loss.params.distribution {
            $(Distribution::$distribution => $loss.map_rows(
                $start_row,
                $margins,
                $results,
                #[inline(always)]
                |log_lower, log_upper, margin, scale| {
                    $formula::<$distribution>(log_lower, log_upper, margin, scale)
                },
            ),)+
        }
    };
}

impl AftLoss {
    /// Creates the loss from the `[lower, upper]` time bounds of each row.
    pub fn new(params: AftParams, bounds: impl Iterator<Item = [f32; 2]>) -> Self {
        let (log_lower_bounds, log_upper_bounds) =
            bounds.map(|[lower, upper]| (f64::from(lower).ln(), f64::from(upper).ln())).unzip();
        Self { params, log_lower_bounds, log_upper_bounds }
    }

    /// Computes the weighted gradients of a block of rows. All slices begin at `start_row`.
    pub(super) fn compute_gradients(
        &self,
        start_row: usize,
        margins: &[f32],
        weights: Option<&[f32]>,
        gradients: &mut [GradientPair],
    ) {
        dispatch_distribution!(self, start_row, margins, gradients, compute_row_gradient);
        apply_weights(gradients, weights);
    }

    /// Computes the unweighted losses of a block of rows. Both slices begin at `start_row`.
    pub fn compute_losses(&self, start_row: usize, margins: &[f32], losses: &mut [f64]) {
        dispatch_distribution!(self, start_row, margins, losses, compute_row_loss);
    }

    /// Writes 1 for each row with `lower ≤ eᵐ ≤ upper`, and 0 for the others. Both slices begin at
    /// `start_row`.
    pub fn compute_accuracies(&self, start_row: usize, margins: &[f32], accuracies: &mut [f64]) {
        self.map_rows(start_row, margins, accuracies, |log_lower, log_upper, margin, _| {
            f64::from((log_lower..=log_upper).contains(&f64::from(margin)))
        });
    }

    /// Writes `formula(log_lower, log_upper, margin, scale)` of each row to `results`.
    fn map_rows<T>(
        &self,
        start_row: usize,
        margins: &[f32],
        results: &mut [T],
        formula: impl Fn(f64, f64, f32, f64) -> T,
    ) {
        let scale = f64::from(self.params.scale);
        let log_bounds =
            self.log_lower_bounds[start_row..].iter().zip(&self.log_upper_bounds[start_row..]);
        run_vectorized(
            #[inline(always)]
            || {
                for ((result, &margin), (&log_lower, &log_upper)) in
                    results.iter_mut().zip(margins).zip(log_bounds)
                {
                    *result = formula(log_lower, log_upper, margin, scale);
                }
            },
        );
    }
}
