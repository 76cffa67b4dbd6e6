//! The column-major bins of one feature of a sparse matrix.

use std::ops::Range;

use super::column::{BinLayout, BinSplit, BinnedColumn};
use super::cuts::CutFinder;
use super::values::{ColumnValues, MISSING, find_distinct_values};
use crate::error::Result;
use crate::kernels::gallop;
use crate::kernels::partition::bitset::{WORD_BITS, toggle_bit_if};
use crate::kernels::partition::split_mask::RowSelection;
use crate::threads::Executor;

/// The size of a `(row, bin)` entry. Dense storage typically takes one byte per row.
const ENTRY_BYTES: usize = 8;

pub(crate) struct SparseFeature {
    /// The column index in the input matrix.
    pub index: usize,
    /// The lower bound of each bin. With `tree_method="hist"` these are the cuts, so the upper
    /// bound of the last bin follows. `None` for a categorical feature.
    pub lower_bounds: Option<Vec<f32>>,
    pub layout: BinLayout,
    /// The bin that contains the majority of the rows, or else the bin of the fill value.
    pub default_bin: u32,
    storage: FeatureStorage,
}

enum FeatureStorage {
    /// The rows outside the default bin, in ascending order, and their bins.
    Sparse {
        rows: Vec<u32>,
        bins: Vec<u32>,
    },
    Dense(BinnedColumn),
}

impl SparseFeature {
    /// Bins `column`, which must store at least one value.
    ///
    /// `category_count` is `None` for a numeric feature. Without a `cut_finder`, each distinct
    /// value is a separate bin.
    pub(super) fn new(
        executor: &Executor,
        index: usize,
        column: ColumnValues,
        row_count: usize,
        category_count: Option<usize>,
        cut_finder: Option<&CutFinder>,
    ) -> Result<Self> {
        // The fill value is appended so that it is binned with the stored values. If no row has
        // it, a stored value is appended instead, which adds no bin.
        let mut values = column.stored_values.to_vec();
        values.push(if values.len() < row_count { column.fill_value } else { values[0] });

        let lower_bounds;
        let layout;
        let mut bins = vec![0; values.len()];
        if let Some(category_count) = category_count {
            lower_bounds = None;
            layout = BinLayout::from_categories(category_count, &values);
            for (bin, &value) in bins.iter_mut().zip(&values) {
                *bin = layout.get_category_bin(value);
            }
        } else {
            let bounds = match cut_finder {
                Some(cut_finder) => cut_finder.compute_cuts(executor, index, column)?.into_vec(),
                None => find_distinct_values(&values),
            };
            // The last cut is an upper bound, and starts no bin.
            let bin_count = bounds.len().saturating_sub(usize::from(cut_finder.is_some()));
            layout = BinLayout { bin_count, has_missing: values.contains(&MISSING) };
            layout.build_threshold_index(&bounds).search_batch(&values, &mut bins);
            lower_bounds = Some(bounds);
        }

        let fill_bin = bins.pop().expect("the fill value was appended");
        let default_bin = find_majority_bin(&bins, row_count).unwrap_or(fill_bin);
        let stored_rows = column.stored_rows.unwrap_or_default();
        let stored_entries = stored_rows.iter().copied().zip(bins.iter().copied());
        let is_non_default = |&(_, bin): &(u32, u32)| bin != default_bin;
        let (rows, bins) = if default_bin == fill_bin {
            stored_entries.filter(is_non_default).unzip()
        } else {
            let dense = BinnedColumn::from_entries(layout, row_count, fill_bin, stored_entries);
            let all_entries = (0..row_count as u32).map(|row| (row, dense.get_bin(row)));
            all_entries.filter(is_non_default).unzip()
        };
        let storage = FeatureStorage::Sparse { rows, bins };
        Ok(Self { index, lower_bounds, layout, default_bin, storage })
    }

    /// Returns the rows and bins of sparse storage. Both are empty for dense storage.
    fn get_sparse_entries(&self) -> (&[u32], &[u32]) {
        match &self.storage {
            FeatureStorage::Sparse { rows, bins } => (rows, bins),
            FeatureStorage::Dense(_) => (&[], &[]),
        }
    }

    /// Returns the number of entries in sparse storage.
    pub(super) fn entry_count(&self) -> usize {
        let (rows, _) = self.get_sparse_entries();
        rows.len()
    }

    /// Yields the `(row, bin)` entries of sparse storage that are in `row_range`.
    pub(super) fn iter_entries(
        &self,
        row_range: Range<usize>,
    ) -> impl ExactSizeIterator<Item = (u32, u32)> {
        let (rows, bins) = self.get_sparse_entries();
        let start = rows.partition_point(|&row| (row as usize) < row_range.start);
        let end = rows.partition_point(|&row| (row as usize) < row_range.end);
        rows[start..end].iter().copied().zip(bins[start..end].iter().copied())
    }

    /// Switches to dense storage if one byte per row takes no more memory than the entries.
    pub(super) fn densify_if_smaller(&mut self, row_count: usize) {
        if self.entry_count() * ENTRY_BYTES >= row_count {
            let entries = self.iter_entries(0..row_count);
            let column =
                BinnedColumn::from_entries(self.layout, row_count, self.default_bin, entries);
            self.storage = FeatureStorage::Dense(column);
        }
    }

    /// Calls `visit(position, bin)` for each `rows[position]` outside the default bin.
    ///
    /// `rows` must be in ascending order.
    pub fn for_each_non_default(&self, rows: &[u32], mut visit: impl FnMut(usize, u32)) {
        match &self.storage {
            FeatureStorage::Dense(column) => rows
                .iter()
                .map(|&row| column.get_bin(row))
                .enumerate()
                .filter(|&(_, bin)| bin != self.default_bin)
                .for_each(|(position, bin)| visit(position, bin)),
            FeatureStorage::Sparse { rows: entry_rows, bins } => {
                // Galloping intersection of two sorted lists.
                let mut position = 0;
                let mut entry_index = 0;
                while position < rows.len() && entry_index < entry_rows.len() {
                    entry_index += gallop(&entry_rows[entry_index..], rows[position]);
                    let Some(&row) = entry_rows.get(entry_index) else { break };
                    position += gallop(&rows[position..], row);
                    if rows.get(position) == Some(&row) {
                        visit(position, bins[entry_index]);
                        position += 1;
                        entry_index += 1;
                    }
                }
            }
        }
    }

    /// Writes to `mask` a bit for each of `rows`, which is set if `split` sends the row right.
    pub fn compute_split_mask(&self, split: BinSplit, rows: RowSelection, mask: &mut [u64]) {
        if let FeatureStorage::Dense(column) = &self.storage {
            return column.compute_split_mask(split, rows, mask);
        }
        // All rows start on the side of the default bin, and the few exceptions are toggled.
        let default_bin_goes_left = split.goes_left(self.default_bin, self.layout);
        mask.fill(if default_bin_goes_left { 0 } else { u64::MAX });
        let mut update_bit = |position: usize, bin: u32| {
            let changes_side = split.goes_left(bin, self.layout) != default_bin_goes_left;
            toggle_bit_if(changes_side, mask, position);
        };
        match rows {
            RowSelection::Indices(rows) => self.for_each_non_default(rows, update_bit),
            RowSelection::Bitset { first_row, bitset } => self
                .iter_entries(first_row..first_row + bitset.len() * WORD_BITS)
                .for_each(|(row, bin)| update_bit(row as usize - first_row, bin)),
        }
    }
}

/// Returns the bin that occurs more than `row_count / 2` times in `bins`, if there is one.
fn find_majority_bin(bins: &[u32], row_count: usize) -> Option<u32> {
    if 2 * bins.len() <= row_count {
        return None;
    }
    // A majority element is necessarily the median.
    let mut scratch = bins.to_vec();
    let (_, &mut median, _) = scratch.select_nth_unstable(bins.len() / 2);
    let median_count = bins.iter().filter(|&&bin| bin == median).count();
    (2 * median_count > row_count).then_some(median)
}
