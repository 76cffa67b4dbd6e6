//! Quantiles of the residuals `y - m`, which minimize the absolute and pinball losses.
//!
//! `alpha` is the quantile level: 0.5 for the absolute error, and `quantile_alpha` otherwise.

use super::line_search::LineSearchRow;

/// The relative rounding error of `alpha`, which is an f32. A cumulative weight this close to the
/// target weight counts as equal to it.
const ALPHA_TOLERANCE: f64 = f32::EPSILON as f64 / 2.0;

fn compute_residual(row: &LineSearchRow) -> f32 {
    row.label - row.margin
}

/// Selects the residuals of the zero-based ranks `rank` and `rank + 1`. Both are the maximum if
/// `rank` is the last rank.
fn select_adjacent_residuals(rows: &[LineSearchRow], rank: usize) -> (f32, f32) {
    let mut residuals: Vec<_> = rows.iter().map(compute_residual).collect();
    let (_, &mut residual, larger_residuals) =
        residuals.select_nth_unstable_by(rank, f32::total_cmp);
    (residual, larger_residuals.iter().copied().reduce(f32::min).unwrap_or(residual))
}

/// Returns `(key, row)` for the rows with a nonzero direction, sorted by key. Ties are ordered by
/// `global_row`, so that no cumulative sum depends on the order of `rows`.
fn sort_rows_by_key(
    rows: &[LineSearchRow],
    compute_key: impl Fn(&LineSearchRow) -> f32,
) -> Vec<(f32, &LineSearchRow)> {
    let mut sorted_rows: Vec<_> = rows
        .iter()
        .filter(|row| row.direction != 0.0)
        // Adding 0.0 converts -0.0 to 0.0, which `total_cmp` would distinguish.
        .map(|row| (compute_key(row) + 0.0, row))
        .collect();
    sorted_rows.sort_unstable_by(|(key_a, row_a), (key_b, row_b)| {
        key_a.total_cmp(key_b).then_with(|| row_a.global_row.cmp(&row_b.global_row))
    });
    sorted_rows
}

/// Computes the linear interpolation of the `n` sorted residuals at the one-based position
/// `alpha·(n + 1)`.
pub(super) fn compute_interpolated_quantile(rows: &[LineSearchRow], alpha: f32) -> f32 {
    let row_count = rows.len() as f64;
    let position = (f64::from(alpha) * (row_count + 1.0)).clamp(1.0, row_count);
    let (lower, upper) = select_adjacent_residuals(rows, position as usize - 1);
    (f64::from(lower) + position.fract() * f64::from(upper - lower)) as f32
}

/// Finds the smallest residual at which the cumulative weight reaches `alpha` times the total.
pub(super) fn compute_weighted_quantile(rows: &[LineSearchRow], alpha: f32) -> f32 {
    let alpha = f64::from(alpha);
    if rows.iter().all(|row| row.weight == 1.0) {
        let cumulative_count = (alpha * rows.len() as f64).ceil().max(1.0);
        let (residual, _) = select_adjacent_residuals(rows, cumulative_count as usize - 1);
        return residual;
    }
    let sorted_rows = sort_rows_by_key(rows, compute_residual);
    let cumulative_weights: Vec<_> = sorted_rows
        .iter()
        .scan(0.0, |sum, (_, row)| {
            *sum += f64::from(row.weight);
            Some(*sum)
        })
        .collect();
    let target_weight = cumulative_weights[cumulative_weights.len() - 1] * alpha;
    let (residual, _) = sorted_rows[cumulative_weights.partition_point(|&sum| sum < target_weight)];
    residual
}

/// Finds the step `t` that minimizes the pinball loss of `m + t·direction`. If an interval of
/// steps is optimal, returns its midpoint.
///
/// The loss is piecewise linear in `t`. Each row has a breakpoint at `residual / direction`, where
/// the slope increases by `weight·|direction|`.
pub(super) fn minimize_pinball_loss(rows: &[LineSearchRow], alpha: f32) -> f32 {
    let alpha = f64::from(alpha);
    if rows.iter().all(|row| row.direction == 1.0 && row.weight == rows[0].weight) {
        // An unweighted quantile needs only a selection, not a sort.
        let target_count = alpha * rows.len() as f64;
        let cumulative_count = (target_count * (1.0 - ALPHA_TOLERANCE)).ceil().max(1.0);
        let (step, next_step) = select_adjacent_residuals(rows, cumulative_count as usize - 1);
        let has_zero_slope = cumulative_count <= target_count * (1.0 + ALPHA_TOLERANCE);
        return if has_zero_slope { step.midpoint(next_step) } else { step };
    }

    let breakpoints = sort_rows_by_key(rows, |row| compute_residual(row) / row.direction);
    let compute_slope_increase =
        |row: &LineSearchRow| f64::from(row.weight) * f64::from(row.direction.abs());
    let get_level = |row: &LineSearchRow| if row.direction > 0.0 { alpha } else { 1.0 - alpha };
    // The slope is `-target_increase` before the first breakpoint.
    let target_increase: f64 =
        breakpoints.iter().map(|(_, row)| compute_slope_increase(row) * get_level(row)).sum();
    let mut cumulative_increase = 0.0;
    for (index, &(step, row)) in breakpoints.iter().enumerate() {
        cumulative_increase += compute_slope_increase(row);
        if cumulative_increase >= target_increase * (1.0 - ALPHA_TOLERANCE) {
            let next_step = breakpoints.get(index + 1).map_or(step, |&(next_step, _)| next_step);
            let has_zero_slope = cumulative_increase <= target_increase * (1.0 + ALPHA_TOLERANCE);
            return if has_zero_slope { step.midpoint(next_step) } else { step };
        }
    }
    0.0
}
