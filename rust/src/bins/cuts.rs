//! Computes the cut points (bin boundaries) of a feature for `tree_method="hist"`.
//!
//! The cuts are bitwise identical to those of XGBoost. They come from a
//! [`sketch`](super::sketch), unless the column has so few distinct values that each gets a bin.

use super::column::BinnedColumn;
use super::sketch::{QuantileSketch, SketchBuffers};
use super::values::{
    ColumnValues, MISSING, count_non_missing, count_non_missing_by_feature,
    find_first_distinct_values, find_max_value,
};
use crate::data::{ActiveRows, FeatureMatrix};
use crate::error::Result;
use crate::kernels::sketch::summary::SummaryEntry;
use crate::threads::{Executor, PerThread};

/// The number of rows that are sketched between cancellation checks.
const BLOCK_ROWS: usize = 1 << 20;

/// `[-inf, inner cuts..., upper_bound]`. Bin `i` covers `cuts[i] <= value < cuts[i + 1]`.
/// Empty if all values of the feature are missing.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Cuts(Vec<f32>);

impl Cuts {
    fn new(inner_cuts: &[f32], upper_bound: f32) -> Self {
        Self([&[f32::NEG_INFINITY], inner_cuts, &[upper_bound]].concat())
    }

    /// Gives each of the ascending `distinct_values` its own bin.
    pub(super) fn from_distinct_values(distinct_values: &[f32]) -> Self {
        let Some(&max_value) = distinct_values.last() else { return Self::default() };
        Self::new(&distinct_values[1..], compute_upper_bound(max_value))
    }

    /// Reuses the cuts of another matrix, which must not be empty.
    ///
    /// Unlike in XGBoost, the upper bound grows to exceed `max_value`. Otherwise a split at that
    /// bound would send a larger value left in training, but right in prediction.
    pub(super) fn from_reference(reference_cuts: &[f32], max_value: f32) -> Self {
        let last_index = reference_cuts.len() - 1;
        let upper_bound = reference_cuts[last_index];
        let upper_bound =
            if max_value < upper_bound { upper_bound } else { compute_upper_bound(max_value) };
        Self::new(&reference_cuts[1..last_index], upper_bound)
    }

    /// Selects the values of `summary` that are nearest to `max_bin - 1` evenly spaced ranks.
    pub(super) fn from_summary(summary: &[SummaryEntry], max_bin: usize) -> Self {
        let get_value = |entry: &SummaryEntry| entry.value;
        if summary.len() <= max_bin {
            return Self::from_distinct_values(&summary.iter().map(get_value).collect::<Vec<_>>());
        }
        let last_index = summary.len() - 1;
        let total_weight = f64::from(summary[last_index].rank_max);
        let mut inner_cuts = vec![];
        let mut lower_index = 0;
        let mut cut_index = 0;
        for bin in 1..max_bin {
            let twice_rank = 2.0 * (bin as f64 * total_weight / max_bin as f64);
            while lower_index + 1 < last_index
                && twice_rank >= f64::from(summary[lower_index + 1].twice_mid_rank())
            {
                lower_index += 1;
            }
            let boundary = summary[lower_index].twice_boundary_rank(summary[lower_index + 1]);
            let nearest_index = lower_index + usize::from(twice_rank >= f64::from(boundary));
            // If one value answers several ranks, the surplus cuts go to the following values.
            cut_index = nearest_index.max(cut_index + 1);
            inner_cuts.extend(summary.get(cut_index).map(get_value));
        }
        Self::new(&inner_cuts, compute_upper_bound(summary[last_index].value))
    }

    /// Restores the result of [`Self::as_slice`].
    pub(super) fn from_slice(cuts: &[f32]) -> Self {
        Self(cuts.to_vec())
    }

    #[inline]
    pub fn as_slice(&self) -> &[f32] {
        &self.0
    }

    pub(super) fn into_vec(self) -> Vec<f32> {
        self.0
    }

    /// Returns the lower bound of each bin.
    pub(super) fn lower_bounds(&self) -> &[f32] {
        let cuts = self.as_slice();
        &cuts[..cuts.len().saturating_sub(1)]
    }
}

fn compute_upper_bound(max_value: f32) -> f32 {
    max_value + (max_value.abs() + 1e-5)
}

/// Returns the cuts of a feature in the reference matrix. They are empty without a reference.
type ReferenceCutLookup<'a> = dyn Fn(usize) -> &'a [f32] + Sync + 'a;

/// Computes the cuts of the columns of an in-memory table.
pub(super) struct CutFinder<'a> {
    row_count: usize,
    weights: Option<&'a [f32]>,
    /// By feature, including the rows with zero weight. `None` if there are no such rows.
    input_non_missing_counts: Option<Vec<usize>>,
    max_bin: usize,
    get_reference_cuts: &'a ReferenceCutLookup<'a>,
    buffers: PerThread<SketchBuffers>,
}

impl<'a> CutFinder<'a> {
    /// Creates a finder for the active rows of `matrix`, which have the `weights`.
    pub fn new(
        executor: &Executor,
        matrix: &FeatureMatrix,
        weights: Option<&'a [f32]>,
        max_bin: usize,
        get_reference_cuts: &'a ReferenceCutLookup<'a>,
    ) -> Result<Self> {
        let input_matrix = matrix.select_rows(&ActiveRows::All);
        let input_non_missing_counts = (input_matrix.row_count() > matrix.row_count())
            .then(|| count_non_missing_by_feature(executor, &input_matrix))
            .transpose()?;
        Ok(Self {
            row_count: matrix.row_count(),
            // Without weights, the implicit rows of a sparse column need not be visited.
            weights: weights.filter(|weights| weights.iter().any(|&weight| weight != 1.0)),
            input_non_missing_counts,
            max_bin,
            get_reference_cuts,
            buffers: PerThread::new(executor),
        })
    }

    /// Computes the cuts of a dense column and the bin of each row.
    pub fn bin_column(
        &self,
        executor: &Executor,
        feature: usize,
        values: &[f32],
    ) -> Result<(Cuts, BinnedColumn)> {
        let cuts = self.compute_cuts(executor, feature, ColumnValues::from_dense(values))?;
        let has_missing = count_non_missing(values) < values.len();
        let column = BinnedColumn::from_numbers(cuts.lower_bounds(), has_missing, values);
        Ok((cuts, column))
    }

    pub fn compute_cuts(
        &self,
        executor: &Executor,
        feature: usize,
        column: ColumnValues,
    ) -> Result<Cuts> {
        let ColumnValues { stored_values, fill_value, .. } = column;
        let implicit_count =
            if fill_value == MISSING { 0 } else { self.row_count - stored_values.len() };
        let implicit_value = (implicit_count > 0).then_some(fill_value);
        let non_missing_count = implicit_count + count_non_missing(stored_values);

        let reference_cuts = (self.get_reference_cuts)(feature);
        if non_missing_count > 0 && !reference_cuts.is_empty() {
            let max_value =
                implicit_value.into_iter().fold(find_max_value(stored_values), f32::max);
            return Ok(Cuts::from_reference(reference_cuts, max_value));
        }

        let values = [stored_values, implicit_value.as_slice()];
        let distinct_values = find_first_distinct_values(&values, self.max_bin + 1);
        if distinct_values.len() <= self.max_bin {
            return Ok(Cuts::from_distinct_values(&distinct_values));
        }

        let input_counts = self.input_non_missing_counts.as_ref();
        let input_count = input_counts.map_or(non_missing_count, |counts| counts[feature]);
        let sketch = QuantileSketch::new(input_count, self.max_bin);
        Ok(Cuts::from_summary(&self.summarize_column(executor, sketch, column)?, self.max_bin))
    }

    /// Adds all rows of `column` to the empty `sketch`, and returns its summary.
    fn summarize_column(
        &self,
        executor: &Executor,
        mut sketch: QuantileSketch,
        column: ColumnValues,
    ) -> Result<Vec<SummaryEntry>> {
        let ColumnValues { stored_values, stored_rows, fill_value } = column;
        let buffers = &mut *self.buffers.lock_local();
        let get_weights = |start: usize, end: usize| Some(&self.weights?[start..end]);
        let mut next_row = 0;
        if let Some(stored_rows) = stored_rows {
            for (&row, &value) in stored_rows.iter().zip(stored_values) {
                executor.check_cancelled()?;
                let row = row as usize;
                let gap_weights = get_weights(next_row, row);
                sketch.add_repeated_value(buffers, fill_value, row - next_row, gap_weights);
                sketch.add_value(buffers, value, self.weights.map_or(1.0, |weights| weights[row]));
                next_row = row + 1;
            }
            let gap_weights = get_weights(next_row, self.row_count);
            sketch.add_repeated_value(buffers, fill_value, self.row_count - next_row, gap_weights);
        } else {
            for values in stored_values.chunks(BLOCK_ROWS) {
                executor.check_cancelled()?;
                sketch.add_values(buffers, values, get_weights(next_row, next_row + values.len()));
                next_row += values.len();
            }
        }
        Ok(sketch.into_summary(buffers))
    }
}
