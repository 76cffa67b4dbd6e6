//! Multiclass cross-entropy loss, with one margin `mₖ` for each class `k`.
//!
//! ```text
//! L  = -ln(p[y])                 pₖ = exp(mₖ) / Σⱼ exp(mⱼ)
//! gₖ = pₖ - [y = k]
//! hₖ = |gₖ|                      XGBoost's curvature, which bounds a Newton step by 1
//! hₖ = 2·pₖ·(1 - pₖ)             in classic boosting: a diagonal upper bound on the hessian
//! ```

use super::pointwise::{MIN_HESSIAN, MultiOutputBatch};
use crate::distributed::{Communicator, Shard};
use crate::error::Result;
use crate::kernels::gradient::GradientPair;
use crate::kernels::math::exact_sum::ExactSum;
use crate::kernels::math::exp::exp;
use crate::kernels::run_vectorized;

/// The largest row count for which the class weights reproduce XGBoost's f32 sums. Longer f32 sums
/// are too inaccurate.
const MAX_F32_SUM_ROW_COUNT: usize = 1 << 20;

/// Computes the exact total weight of each class over all shards. `rows` yields `(class, weight)`
/// for the local rows.
pub(crate) fn sum_class_weights(
    communicator: &Communicator,
    rows: impl Iterator<Item = (usize, f64)>,
    class_count: usize,
) -> Result<Vec<f64>> {
    let mut sums = vec![ExactSum::default(); class_count];
    rows.for_each(|(class, weight)| sums[class].add(weight));
    communicator.all_reduce_exact_sums(&sums)
}

/// Computes the total weight of each class with XGBoost's rounding. That depends on the order of
/// the rows, so the rows of all shards are gathered and sorted first.
fn sum_class_weights_in_row_order(
    shard: &Shard,
    rows: impl Iterator<Item = (f32, f32)>,
    class_count: usize,
) -> Result<Vec<f64>> {
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct LabeledRow {
        global_row: u32,
        class: u32,
        weight: f32,
    }

    let local_rows = rows.enumerate().map(|(row, (label, weight))| LabeledRow {
        global_row: shard.to_global_row(row),
        class: label as u32,
        weight,
    });
    let mut all_rows = shard.communicator().all_gather(&local_rows.collect::<Vec<_>>())?;
    all_rows.sort_by_key(|row| row.global_row);
    let mut sums = vec![0.0f32; class_count];
    for row in &all_rows {
        sums[row.class as usize] += row.weight;
    }
    Ok(sums.into_iter().map(f64::from).collect())
}

/// Computes the base margins `ln(priorₖ + 1e-6)`, centered to a mean of zero. `priorₖ` is the
/// fraction of the total weight in class `k`. `rows` yields `(label, weight)` for the local rows.
pub(super) fn compute_base_margins(
    shard: &Shard,
    rows: impl Iterator<Item = (f32, f32)> + Clone,
    class_count: usize,
) -> Result<Vec<f32>> {
    let total_weight =
        shard.communicator().compute_global_sum(rows.clone().map(|(_, weight)| weight.into()))?;
    let class_weights = if shard.total_row_count() > MAX_F32_SUM_ROW_COUNT {
        let rows = rows.map(|(label, weight)| (label as usize, weight.into()));
        sum_class_weights(shard.communicator(), rows, class_count)?
    } else {
        sum_class_weights_in_row_order(shard, rows, class_count)?
    };
    let compute_log_prior = |class_weight: f64| {
        let prior = (class_weight / total_weight) as f32;
        f64::from(prior + 1e-6).ln() as f32
    };
    let log_priors: Vec<_> = class_weights.into_iter().map(compute_log_prior).collect();
    let mean: f32 = log_priors.iter().map(|log_prior| log_prior / class_count as f32).sum();
    Ok(log_priors.iter().map(|log_prior| log_prior - mean).collect())
}

/// Computes the weighted gradients of a block of rows.
pub(super) fn compute_gradients(batch: MultiOutputBatch, is_classic: bool) {
    let MultiOutputBatch { margins, labels, weights, gradients } = batch;
    let row_count = labels.len();
    let mut shifts = vec![f32::MIN; row_count];
    let mut exp_sums = vec![0.0; row_count];
    run_vectorized(
        #[inline(always)]
        || {
            for class_margins in margins {
                for (shift, &margin) in shifts.iter_mut().zip(*class_margins) {
                    *shift = shift.max(margin);
                }
            }
            // `g` holds the exponential until the last loop.
            for (class_margins, pairs) in margins.iter().zip(&mut *gradients) {
                let rows =
                    pairs.iter_mut().zip(*class_margins).zip(shifts.iter().zip(&mut exp_sums));
                for ((pair, margin), (shift, exp_sum)) in rows {
                    *pair = GradientPair { g: exp(margin - shift), h: 0.0 };
                    *exp_sum += f64::from(pair.g);
                }
            }
            for (class, pairs) in gradients.iter_mut().enumerate() {
                let rows = pairs.iter_mut().zip(&exp_sums).zip(labels.iter().zip(weights));
                for ((pair, &exp_sum), (&label, weight)) in rows {
                    let p = pair.g / exp_sum as f32;
                    let g = if label == class as f32 { p - 1.0 } else { p };
                    let h = if is_classic { 2.0 * p * (1.0 - p) } else { g.abs() };
                    *pair = GradientPair { g: g * weight, h: (h * weight).max(MIN_HESSIAN) };
                }
            }
        },
    );
}

/// Converts margins to probabilities in place. `values` is row-major, with `class_count` values
/// per row.
pub(super) fn apply_softmax(values: &mut [f32], class_count: usize) {
    for row_values in values.chunks_exact_mut(class_count) {
        let max_margin = row_values.iter().copied().fold(f32::MIN, f32::max);
        row_values.iter_mut().for_each(|value| *value -= max_margin);
    }
    run_vectorized(
        #[inline(always)]
        || {
            for value in &mut *values {
                *value = exp(*value);
            }
        },
    );
    for row_values in values.chunks_exact_mut(class_count) {
        let exp_sum = row_values.iter().copied().map(f64::from).sum::<f64>() as f32;
        row_values.iter_mut().for_each(|value| *value /= exp_sum);
    }
}
