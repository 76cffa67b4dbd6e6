//! Areas under the ROC and precision-recall curves, with a one-vs-rest curve for each output.
//!
//! `TP` and `FP` are the total weights of the positive and the negative rows whose prediction is
//! above a threshold. `P` and `N` are the total weights of all positive and all negative rows.

use std::ops::Range;

use crate::error::Result;
use crate::kernels::to_sort_key;
use crate::threads::Executor;

const ROWS_PER_BLOCK: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct AucInput<'a> {
    /// Row-major, with `output_count` values per row.
    pub predictions: &'a [f32],
    pub output_count: usize,
    /// One class index per row, or one probability per prediction.
    pub labels: &'a [f32],
    /// One weight per label.
    pub weights: Option<&'a [f32]>,
}

impl AucInput<'_> {
    fn has_class_labels(self) -> bool {
        self.labels.len() < self.predictions.len()
    }
}

/// `TP` and `FP` at one threshold.
#[derive(Clone, Copy, Default)]
struct CurvePoint {
    true_positives: f64,
    false_positives: f64,
}

impl CurvePoint {
    /// Returns the point at which `rows` are above the threshold too.
    fn add_rows(mut self, rows: &[ScoredRow]) -> Self {
        for weight in rows.iter().map(|row| f64::from(row.signed_weight())) {
            self.true_positives += weight.max(0.0);
            self.false_positives -= weight.min(0.0);
        }
        self
    }
}

/// The unnormalized area under the curve of one output, with its `P` and `N`.
struct CurveArea {
    area: f64,
    positive_weight: f64,
    negative_weight: f64,
}

/// Computes the ROC AUC, `∫ TP d(FP) / (P·N)`, by the trapezoidal rule. Classes are averaged with
/// weights `P`, and the outputs of a multi-label model with equal weights.
pub(super) fn compute_roc_auc(executor: &Executor, input: AucInput) -> Result<f64> {
    let integrate_segment = |start: CurvePoint, end: CurvePoint| {
        let width = end.false_positives - start.false_positives;
        width * (start.true_positives + end.true_positives) / 2.0
    };
    let curves = integrate_curves(executor, input, integrate_segment)?;
    let get_weight =
        |curve: &CurveArea| if input.has_class_labels() { curve.positive_weight } else { 1.0 };
    let compute_auc =
        |curve: &CurveArea| curve.area / (curve.positive_weight * curve.negative_weight);
    let weighted_auc_sum = curves.iter().map(|curve| get_weight(curve) * compute_auc(curve)).sum();
    let total_weight = curves.iter().map(get_weight).sum();
    Ok(compute_mean_auc(weighted_auc_sum, total_weight))
}

/// Computes the precision-recall AUC, `∫ TP / (TP + FP) d(TP) / P`. Between two thresholds, `FP`
/// is interpolated linearly in `TP`, and the integral is exact. The outputs have equal weights.
pub(super) fn compute_pr_auc(executor: &Executor, input: AucInput) -> Result<f64> {
    let integrate_segment = |start: CurvePoint, end: CurvePoint| {
        let predicted_positives = start.true_positives + start.false_positives;
        let new_true_positives = end.true_positives - start.true_positives;
        let new_predicted_positives =
            new_true_positives + (end.false_positives - start.false_positives);
        let segment_precision = new_true_positives / new_predicted_positives;
        if new_true_positives > 0.0 && predicted_positives > 0.0 {
            let excess_true_positives =
                start.true_positives - segment_precision * predicted_positives;
            let log_growth = (new_predicted_positives / predicted_positives).ln_1p();
            segment_precision * (new_true_positives + excess_true_positives * log_growth)
        } else if new_true_positives > 0.0 {
            segment_precision * new_true_positives
        } else {
            0.0
        }
    };
    let curves = integrate_curves(executor, input, integrate_segment)?;
    let auc_sum = curves.iter().map(|curve| curve.area / curve.positive_weight).sum();
    Ok(compute_mean_auc(auc_sum, curves.len() as f64))
}

/// Divides and clamps to `[0, 1]`, so that rounding cannot take a perfect score above 1. Returns
/// NaN if there are no curves.
fn compute_mean_auc(auc_sum: f64, total_weight: f64) -> f64 {
    (auc_sum / total_weight).clamp(0.0, 1.0)
}

/// Integrates the curve of each output that has both positive and negative rows.
fn integrate_curves(
    executor: &Executor,
    input: AucInput,
    integrate_segment: impl Fn(CurvePoint, CurvePoint) -> f64 + Sync,
) -> Result<Vec<CurveArea>> {
    let row_count = input.predictions.len() / input.output_count;
    let mut curves =
        executor.map(25 * input.predictions.len(), 0..input.output_count, |output_index| {
            let block_starts = (0..row_count).step_by(ROWS_PER_BLOCK);
            let blocks = executor.map(2 * row_count, block_starts, |start| {
                let end = row_count.min(start + ROWS_PER_BLOCK);
                Ok(collect_scored_rows(input, output_index, start..end))
            })?;
            integrate_curve(executor, &executor.concat_and_sort(blocks)?, &integrate_segment)
        })?;
    curves.retain(|curve| curve.positive_weight > 0.0 && curve.negative_weight > 0.0);
    Ok(curves)
}

/// Sums `integrate_segment` over the segments between consecutive distinct predictions.
///
/// The blocks do not depend on the thread count, so the result is bitwise identical for any.
fn integrate_curve(
    executor: &Executor,
    sorted_rows: &[ScoredRow],
    integrate_segment: impl Fn(CurvePoint, CurvePoint) -> f64 + Sync,
) -> Result<CurveArea> {
    let blocks = split_between_ties(sorted_rows);
    let block_totals = executor
        .map(sorted_rows.len(), &blocks, |block| Ok(CurvePoint::default().add_rows(block)))?;
    let mut total = CurvePoint::default();
    let start_points = block_totals.into_iter().map(|block_total| {
        let start_point = total;
        total.true_positives += block_total.true_positives;
        total.false_positives += block_total.false_positives;
        start_point
    });
    let tasks = blocks.iter().zip(start_points);
    let block_areas = executor.map(2 * sorted_rows.len(), tasks, |(block, mut point)| {
        let mut area = 0.0;
        for tied_rows in block.chunk_by(|a, b| a.is_tied_with(*b)) {
            let next_point = point.add_rows(tied_rows);
            area += integrate_segment(point, next_point);
            point = next_point;
        }
        Ok(area)
    })?;
    Ok(CurveArea {
        area: block_areas.into_iter().sum(),
        positive_weight: total.true_positives,
        negative_weight: total.false_positives,
    })
}

/// Splits `sorted_rows` into blocks of `ROWS_PER_BLOCK` rows, each extended to include all rows
/// that are tied with its last row.
fn split_between_ties(sorted_rows: &[ScoredRow]) -> Vec<&[ScoredRow]> {
    let mut blocks = vec![];
    let mut remaining = sorted_rows;
    while let Some(&last) = remaining[..remaining.len().min(ROWS_PER_BLOCK)].last() {
        let block_size = remaining.partition_point(|&row| row <= last || row.is_tied_with(last));
        blocks.extend(remaining.split_off(..block_size));
    }
    blocks
}

/// A prediction in the high half and a weight in the low half, packed so that the highest
/// prediction sorts first. The weight of a negative row is negated.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
struct ScoredRow(u64);

impl ScoredRow {
    fn new(prediction: f32, signed_weight: f32) -> Self {
        // Adding 0.0 converts -0.0 to 0.0, so that the two are tied.
        let descending_key = !to_sort_key(prediction + 0.0);
        Self(u64::from(descending_key) << 32 | u64::from(signed_weight.to_bits()))
    }

    fn is_tied_with(self, other: Self) -> bool {
        self.0 >> 32 == other.0 >> 32
    }

    fn signed_weight(self) -> f32 {
        f32::from_bits(self.0 as u32)
    }
}

/// Collects the predictions and weights of `rows` for `output_index`. A row with a fractional label
/// `y` becomes a positive row with weight `w·y` and a negative row with weight `w·(1 - y)`.
fn collect_scored_rows(input: AucInput, output_index: usize, rows: Range<usize>) -> Vec<ScoredRow> {
    let has_class_labels = input.has_class_labels();
    let mut scored_rows = Vec::with_capacity(rows.len());
    for row in rows {
        let prediction_index = row * input.output_count + output_index;
        let label_index = if has_class_labels { row } else { prediction_index };
        let label = input.labels[label_index];
        let y = if has_class_labels { f32::from(label == output_index as f32) } else { label };
        let weight = input.weights.map_or(1.0, |weights| weights[label_index]);
        let prediction = input.predictions[prediction_index];
        let make_row = |signed_fraction: f32| ScoredRow::new(prediction, weight * signed_fraction);
        if y * (1.0 - y) > 0.0 {
            scored_rows.extend([make_row(y), make_row(y - 1.0)]);
        } else {
            scored_rows.push(make_row(2.0 * y - 1.0));
        }
    }
    scored_rows
}
