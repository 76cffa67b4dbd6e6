//! Metrics that are a weighted mean of independent terms. [`PointwiseMetric`] has the formulas.

use std::f64::consts::TAU;

use super::definition::PointwiseMetric;
use super::targets::EvalTargets;
use crate::error::Result;
use crate::kernels::math::exact_sum::ExactSum;
use crate::kernels::math::special::{exp64, ln, ln_factorial};
use crate::kernels::run_vectorized;
use crate::objective::{compute_asymmetric_weight, sigmoid};
use crate::threads::Executor;

const TERMS_PER_BLOCK: usize = 4096;
/// XGBoost's lower bound on a probability or a Poisson mean inside a logarithm.
const MIN_PROBABILITY: f64 = 1e-16;
/// XGBoost's lower bound on the other arguments of a logarithm.
const MIN_LOG_ARGUMENT: f64 = 1e-6;

/// Computes `Σ w·term / Σ w` over all shards. The local shard has `term_count` terms, and
/// `fill_terms(start, terms)` writes the block of them that begins at index `start`.
pub(super) fn compute_weighted_mean(
    executor: &Executor,
    targets: &EvalTargets,
    term_count: usize,
    fill_terms: impl Fn(usize, &mut [f64]) + Sync,
) -> Result<f64> {
    let block_starts = (0..term_count).step_by(TERMS_PER_BLOCK);
    let block_sums = executor.map(3 * term_count, block_starts, |start| {
        let mut terms = vec![0.0; TERMS_PER_BLOCK.min(term_count - start)];
        fill_terms(start, &mut terms);
        let weights = targets.weights.as_ref().map_or(&[][..], |weights| &weights[start..]);
        run_vectorized(
            #[inline(always)]
            || {
                for (term, &weight) in terms.iter_mut().zip(weights) {
                    // A term with zero weight is ignored, even if it is infinite.
                    *term = if weight > 0.0 { *term * f64::from(weight) } else { 0.0 };
                }
            },
        );
        let mut sum = ExactSum::default();
        sum.add_slice(&mut terms);
        Ok(sum)
    })?;
    let global_sums =
        targets.shard.communicator().all_reduce_exact_sums(&[block_sums.into_iter().sum()])?;
    Ok(global_sums[0] / targets.total_weight)
}

/// Computes the weighted mean of `compute_term(prediction, label)`.
fn compute_mean_term(
    executor: &Executor,
    targets: &EvalTargets,
    predictions: &[f32],
    compute_term: impl Fn(f64, f64) -> f64 + Sync,
) -> Result<f64> {
    compute_weighted_mean(executor, targets, predictions.len(), |start, terms| {
        let inputs = predictions[start..].iter().zip(&targets.labels[start..]);
        run_vectorized(
            #[inline(always)]
            || {
                for (term, (&prediction, &label)) in terms.iter_mut().zip(inputs) {
                    *term = compute_term(prediction.into(), label.into());
                }
            },
        )
    })
}

/// Evaluates `metric` in the original units of the labels.
pub(super) fn evaluate_metric(
    executor: &Executor,
    targets: &EvalTargets,
    metric: PointwiseMetric,
    predictions: &[f32],
) -> Result<f64> {
    use PointwiseMetric::*;
    // The macro marks each closure `#[inline(always)]`, which vectorization requires.
    macro_rules! mean {
        (|$p:ident, $y:ident| $term:expr) => {
            compute_mean_term(
                executor,
                targets,
                predictions,
                #[inline(always)]
                move |$p, $y| $term,
            )?
        };
    }
    let shift = targets.label_transform.shift;
    let scale = targets.label_transform.scale;
    Ok(match metric {
        Rmse => mean!(|p, y| (p - y).powi(2)).sqrt() / scale,
        Rmsle => mean!(|p, y| ln((1.0 + p).max(MIN_LOG_ARGUMENT) / (1.0 + y)).powi(2)).sqrt(),
        Mae => mean!(|p, y| (p - y).abs()) / scale,
        Mape => mean!(|p, y| ((p - y) / scale / (y / scale + shift)).abs()),
        PseudoHuber { slope } => {
            mean!(|p, y| compute_pseudo_huber_loss((p - y) / scale, slope.into()))
        }
        Quantile => {
            let alphas = &targets.params.loss.quantile_alpha;
            compute_mean_level_term(executor, targets, predictions, alphas, compute_pinball_loss)?
                / scale
        }
        Expectile => {
            let alphas = &targets.params.loss.expectile_alpha;
            compute_mean_level_term(executor, targets, predictions, alphas, compute_expectile_loss)?
                / scale
                / scale
        }
        LogLoss => mean!(|p, y| compute_log_loss(p, y)),
        Error { threshold } => mean!(|p, y| if p > threshold.into() { 1.0 - y } else { y }),
        Poisson => mean!(|p, y| ln_factorial(y) + compute_poisson_loss(p, y)),
        Tweedie { power: 1.0 } => mean!(|p, y| compute_poisson_loss(p, y)),
        Gamma | Tweedie { power: 2.0 } => mean!(|p, y| compute_gamma_loss(p, y)),
        Tweedie { power } => mean!(|p, y| compute_tweedie_loss(p, y, power.into())),
        GammaDeviance => mean!(|p, y| compute_gamma_deviance(p, y)),
    })
}

/// Computes `slope²·(√(1 + (error / slope)²) - 1)`, in a form that avoids cancellation.
#[inline(always)]
fn compute_pseudo_huber_loss(error: f64, slope: f64) -> f64 {
    error * error / ((1.0 + (error / slope).powi(2)).sqrt() + 1.0)
}

#[inline(always)]
fn compute_log_loss(p: f64, y: f64) -> f64 {
    -y * ln(p.max(MIN_PROBABILITY)) - (1.0 - y) * ln((1.0 - p).max(MIN_PROBABILITY))
}

/// Computes the Poisson negative log likelihood without its constant term `ln y!`.
#[inline(always)]
fn compute_poisson_loss(p: f64, y: f64) -> f64 {
    let p = p.max(MIN_PROBABILITY);
    p - y * ln(p)
}

#[inline(always)]
fn compute_gamma_loss(p: f64, y: f64) -> f64 {
    let p = p.max(MIN_LOG_ARGUMENT);
    y / p + ln(p)
}

#[inline(always)]
fn compute_tweedie_loss(p: f64, y: f64, power: f64) -> f64 {
    let p = p.max(f32::MIN_POSITIVE.into());
    exp64((1.0 - power) * ln(p)) * (p * (2.0 - power).recip() - y * (1.0 - power).recip())
}

#[inline(always)]
fn compute_gamma_deviance(p: f64, y: f64) -> f64 {
    let ratio = (y + MIN_LOG_ARGUMENT) / (p.max(0.0) + MIN_LOG_ARGUMENT);
    2.0 * (ratio - 1.0 - ln(ratio))
}

fn compute_pinball_loss(residual: f32, alpha: f32) -> f64 {
    f64::from(compute_asymmetric_weight(residual, alpha) * residual.abs())
}

fn compute_expectile_loss(residual: f32, alpha: f32) -> f64 {
    f64::from(compute_asymmetric_weight(residual, alpha)) * f64::from(residual).powi(2)
}

/// Computes the weighted mean of `compute_term(prediction - label, alpha)`. `alphas` has one level
/// for all outputs, or one for each.
fn compute_mean_level_term(
    executor: &Executor,
    targets: &EvalTargets,
    predictions: &[f32],
    alphas: &[f32],
    compute_term: impl Fn(f32, f32) -> f64 + Sync,
) -> Result<f64> {
    // The predictions are row-major, so the alphas repeat. A block can begin at any output.
    let tiled_alphas = alphas.repeat(TERMS_PER_BLOCK / alphas.len() + 2);
    compute_weighted_mean(executor, targets, predictions.len(), |start, terms| {
        let block_alphas = &tiled_alphas[start % alphas.len()..];
        let residuals =
            predictions[start..].iter().zip(&targets.labels[start..]).map(|(p, y)| p - y);
        for ((term, residual), &alpha) in terms.iter_mut().zip(residuals).zip(block_alphas) {
            *term = compute_term(residual, alpha);
        }
    })
}

/// Evaluates `normal-nloglik`. `predictions` has a mean and a log variance for each row.
pub(super) fn evaluate_normal_loss(
    executor: &Executor,
    targets: &EvalTargets,
    predictions: &[f32],
) -> Result<f64> {
    let (distributions, _) = predictions.as_chunks();
    let log_two_pi = ln(TAU);
    compute_weighted_mean(executor, targets, distributions.len(), |start, terms| {
        let rows = distributions[start..].iter().zip(&targets.labels[start..]);
        run_vectorized(
            #[inline(always)]
            || {
                for (term, (&[mean, log_variance], &label)) in terms.iter_mut().zip(rows) {
                    let log_variance = f64::from(log_variance);
                    let squared_error = (f64::from(label) - f64::from(mean)).powi(2);
                    *term =
                        (log_two_pi + log_variance + squared_error * exp64(-log_variance)) / 2.0;
                }
            },
        )
    })
}

/// Evaluates the log loss of `p = sigmoid(margin)`.
pub(super) fn evaluate_log_loss_from_margins(
    executor: &Executor,
    targets: &EvalTargets,
    margins: &[f32],
) -> Result<f64> {
    compute_mean_term(
        executor,
        targets,
        margins,
        #[inline(always)]
        |margin, y| compute_log_loss(sigmoid(margin as f32).into(), y),
    )
}

/// Iterates over the class probabilities and the true class of each row, from `start_row`.
fn iter_multiclass_rows<'a>(
    targets: &'a EvalTargets,
    probabilities: &'a [f32],
    start_row: usize,
) -> impl Iterator<Item = (&'a [f32], usize)> {
    let class_count = targets.output_count;
    let true_classes = targets.labels[start_row..].iter().map(|&label| label as usize);
    probabilities[start_row * class_count..].chunks_exact(class_count).zip(true_classes)
}

/// Evaluates `mean(-ln p[y])`.
pub(super) fn evaluate_multi_log_loss(
    executor: &Executor,
    targets: &EvalTargets,
    probabilities: &[f32],
) -> Result<f64> {
    compute_weighted_mean(executor, targets, targets.labels.len(), |start_row, terms| {
        let rows = iter_multiclass_rows(targets, probabilities, start_row);
        for (term, (row_probabilities, true_class)) in terms.iter_mut().zip(rows) {
            *term = row_probabilities[true_class].into();
        }
        run_vectorized(
            #[inline(always)]
            || {
                for term in terms {
                    *term = -ln(term.max(MIN_PROBABILITY));
                }
            },
        );
    })
}

/// Evaluates `mean(argmax p ≠ y)`.
pub(super) fn evaluate_multi_error(
    executor: &Executor,
    targets: &EvalTargets,
    probabilities: &[f32],
) -> Result<f64> {
    compute_weighted_mean(executor, targets, targets.labels.len(), |start_row, terms| {
        let rows = iter_multiclass_rows(targets, probabilities, start_row);
        for (term, (row_probabilities, true_class)) in terms.iter_mut().zip(rows) {
            let max_probability = row_probabilities.iter().copied().fold(f32::MIN, f32::max);
            let predicted_class = row_probabilities.iter().position(|&p| p == max_probability);
            *term = f64::from(predicted_class != Some(true_class));
        }
    })
}
