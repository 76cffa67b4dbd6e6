//! The presorted values of one feature, for `tree_method="exact"`.
//!
//! The sorted values are also divided into bins. The bins do not affect which split is chosen, but
//! they let the split finder exclude most of a column without reading its rows.

use std::ops::Range;

use super::column::BinnedColumn;
use super::values::sort_non_missing;

/// Together with the missing bin, this many bins fit in a `u8` index.
const MAX_BIN_COUNT: usize = 255;

pub(crate) struct SortedColumn {
    /// The non-missing values in ascending order. An index into this vector is a rank.
    pub values: Vec<f32>,
    /// The row at each rank.
    pub rows: Vec<u32>,
    /// The rank of each row, or [`SortedColumn::NO_RANK`] if its value is missing.
    pub ranks: Vec<u32>,
    /// The first rank of each bin, followed by the number of ranks.
    pub bin_starts: Vec<u32>,
    /// Whether any bin contains more than one distinct value.
    pub has_multi_value_bins: bool,
}

impl SortedColumn {
    pub const NO_RANK: u32 = u32::MAX;

    /// Sorts `column` and computes the bin of each row.
    pub fn bin_column(column: &[f32]) -> (Self, BinnedColumn) {
        let (values, rows): (Vec<f32>, Vec<u32>) = sort_non_missing(column).unzip();
        let mut ranks = vec![Self::NO_RANK; column.len()];
        for (&row, rank) in rows.iter().zip(0..) {
            ranks[row as usize] = rank;
        }

        let mut bin_starts = choose_bin_starts(&values);
        let lower_bounds: Vec<_> = bin_starts.iter().map(|&rank| values[rank as usize]).collect();
        bin_starts.push(values.len() as u32);

        let mut sorted = Self { values, rows, ranks, bin_starts, has_multi_value_bins: false };
        sorted.has_multi_value_bins = (0..lower_bounds.len())
            .any(|bin| sorted.has_distinct_values(sorted.get_bin_ranks(bin)));
        let binned = BinnedColumn::from_numbers(&lower_bounds, sorted.has_missing(), column);
        (sorted, binned)
    }

    pub fn has_missing(&self) -> bool {
        self.values.len() < self.ranks.len()
    }

    pub fn get_bin_ranks(&self, bin: usize) -> Range<usize> {
        self.bin_starts[bin] as usize..self.bin_starts[bin + 1] as usize
    }

    /// Returns whether `ranks` contains more than one distinct value.
    pub fn has_distinct_values(&self, ranks: Range<usize>) -> bool {
        !ranks.is_empty() && self.values[ranks.start] != self.values[ranks.end - 1]
    }
}

/// Returns the first rank of each bin of the sorted `values`. Equal values always share a bin.
///
/// The bins are smallest at both ends, where a few rows change the gain most. A long run of one
/// value gets a separate bin, because the split finder never scans within a single-value bin.
fn choose_bin_starts(values: &[f32]) -> Vec<u32> {
    let run_starts =
        (0..values.len()).filter(|&rank| rank == 0 || values[rank] != values[rank - 1]);
    let mut starts: Vec<_> = run_starts.take(MAX_BIN_COUNT + 1).collect();
    if starts.len() > MAX_BIN_COUNT {
        // The square root balances the cost per bin at every node against the cost per row in
        // each bin that must be scanned.
        let bin_count = values.len().isqrt().min(MAX_BIN_COUNT);
        let smoothstep = |t: f64| t * t * (3.0 - 2.0 * t);
        starts = vec![0];
        for bin in 1..bin_count {
            let quantile = smoothstep(bin as f64 / bin_count as f64);
            let pivot = values[(quantile * values.len() as f64) as usize];
            let run_start = values.partition_point(|&value| value < pivot);
            let run_end = values.partition_point(|&value| value <= pivot);
            let previous_start = starts[starts.len() - 1];
            let is_valid_start = |&start: &usize| previous_start < start && start < values.len();
            starts.extend([run_start, run_end].into_iter().find(is_valid_start));
        }
    }
    starts.into_iter().map(|start| start as u32).collect()
}
