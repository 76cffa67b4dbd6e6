//! The bin index of every row for one feature.

use super::values::MISSING;
use crate::data::CategorySet;
use crate::kernels::BinIndex;
use crate::kernels::binary_search::ThresholdIndex;
use crate::kernels::partition::split_mask::{
    RowSelection, ThresholdRule, mask_by_category, mask_by_threshold,
};

/// The histogram bins of a feature: `bin_count` value bins, then the missing bin if `has_missing`.
#[derive(Clone, Copy)]
pub(crate) struct BinLayout {
    pub bin_count: usize,
    pub has_missing: bool,
}

impl BinLayout {
    pub(super) fn from_categories(category_count: usize, values: &[f32]) -> Self {
        let has_missing = values.iter().any(|&value| !is_valid_category(value, category_count));
        Self { bin_count: count_category_bins(category_count, values), has_missing }
    }

    /// Returns the number of bins, including the missing bin.
    pub fn total_bin_count(self) -> usize {
        self.bin_count + usize::from(self.has_missing)
    }

    /// Builds the index that maps a value to its bin. Bin `i` starts at `lower_bounds[i]`.
    pub(super) fn build_threshold_index(self, lower_bounds: &[f32]) -> ThresholdIndex {
        let missing_bound = self.has_missing.then_some(MISSING);
        let bounds = lower_bounds[..self.bin_count].iter().copied().chain(missing_bound);
        ThresholdIndex::new(&bounds.skip(1).collect::<Vec<_>>())
    }

    /// Returns the category code as the bin, or the missing bin if `value` is out of range.
    #[inline(always)]
    pub(super) fn get_category_bin(self, value: f32) -> u32 {
        if is_valid_category(value, self.bin_count) { value as u32 } else { self.bin_count as u32 }
    }
}

/// Returns the number of value bins of a categorical feature with the codes `values`.
///
/// As in XGBoost, the categories after the largest code that occurs get no bin.
pub(super) fn count_category_bins(category_count: usize, values: &[f32]) -> usize {
    let get_code =
        |&value: &f32| if is_valid_category(value, category_count) { value as u32 } else { 0 };
    let max_code = values.iter().map(get_code).fold(0, u32::max);
    category_count.min(max_code as usize + 1)
}

/// Returns whether `value` is in the range of category codes. Any other value counts as missing.
#[inline(always)]
pub(super) fn is_valid_category(value: f32, category_count: usize) -> bool {
    (0.0..category_count as f32).contains(&value)
}

/// A split condition on bin indices.
#[derive(Clone, Copy)]
pub(crate) struct BinSplit<'a> {
    /// The first bin that goes right. Ignored if `categories` is `Some`.
    pub boundary: u32,
    /// The categories that go right.
    pub categories: Option<&'a CategorySet>,
    pub default_left: bool,
}

impl BinSplit<'_> {
    #[inline(always)]
    pub fn goes_left(self, bin: u32, layout: BinLayout) -> bool {
        let value_goes_left = self.categories.map_or(bin < self.boundary, |set| !set.contains(bin));
        if bin as usize == layout.bin_count { self.default_left } else { value_goes_left }
    }
}

/// One bin index per row, in the narrowest integer type that fits.
pub(crate) enum BinIndices {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
}

/// Evaluates `$body` with `$bins` bound to the vector in `$indices`, for any element type.
macro_rules! with_bins {
    ($indices:expr, $bins:ident => $body:expr) => {
        match $indices {
            BinIndices::U8($bins) => $body,
            BinIndices::U16($bins) => $body,
            BinIndices::U32($bins) => $body,
        }
    };
}

pub(crate) struct BinnedColumn {
    pub indices: BinIndices,
    pub layout: BinLayout,
}

impl BinnedColumn {
    pub(super) fn zeroed(layout: BinLayout, row_count: usize) -> Self {
        let indices = match layout.total_bin_count() {
            ..=0x100 => BinIndices::U8(vec![0; row_count]),
            0x101..=0x1_0000 => BinIndices::U16(vec![0; row_count]),
            _ => BinIndices::U32(vec![0; row_count]),
        };
        Self { indices, layout }
    }

    /// Bins numeric `values`. Bin `i` starts at `lower_bounds[i]`.
    pub(super) fn from_numbers(lower_bounds: &[f32], has_missing: bool, values: &[f32]) -> Self {
        let layout = BinLayout { bin_count: lower_bounds.len(), has_missing };
        let mut column = Self::zeroed(layout, values.len());
        column.fill_rows(0, Some(lower_bounds), values);
        column
    }

    pub(super) fn from_categories(category_count: usize, values: &[f32]) -> Self {
        let layout = BinLayout::from_categories(category_count, values);
        let mut column = Self::zeroed(layout, values.len());
        column.fill_rows(0, None, values);
        column
    }

    /// Creates a column from `(row, bin)` entries. All other rows get `default_bin`.
    pub(super) fn from_entries(
        layout: BinLayout,
        row_count: usize,
        default_bin: u32,
        entries: impl Iterator<Item = (u32, u32)>,
    ) -> Self {
        let mut column = Self::zeroed(layout, row_count);
        with_bins!(&mut column.indices, bins => {
            bins.fill(BinIndex::truncate(default_bin));
            entries.for_each(|(row, bin)| bins[row as usize] = BinIndex::truncate(bin));
        });
        column
    }

    /// Bins `values` into the rows from `start_row`. `lower_bounds` is `None` for categories.
    pub(super) fn fill_rows(
        &mut self,
        start_row: usize,
        lower_bounds: Option<&[f32]>,
        values: &[f32],
    ) {
        let layout = self.layout;
        let rows = start_row..start_row + values.len();
        with_bins!(&mut self.indices, bins => match lower_bounds {
            Some(lower_bounds) => {
                layout.build_threshold_index(lower_bounds).search_batch(values, &mut bins[rows]);
            }
            None => {
                for (bin, &value) in bins[rows].iter_mut().zip(values) {
                    *bin = BinIndex::truncate(layout.get_category_bin(value));
                }
            }
        });
    }

    #[inline]
    pub fn get_bin(&self, row: u32) -> u32 {
        with_bins!(&self.indices, bins => bins[row as usize].to_u32())
    }

    pub fn byte_count(&self) -> usize {
        with_bins!(&self.indices, bins => size_of_val(&bins[..]))
    }

    /// Writes to `mask` a bit for each of `rows`, which is set if `split` sends the row right.
    pub fn compute_split_mask(&self, split: BinSplit, rows: RowSelection, mask: &mut [u64]) {
        let BinSplit { boundary, categories, default_left } = split;
        let missing_bin = self.layout.bin_count as u32;
        let Some(categories) = categories else {
            let rule = ThresholdRule { boundary, missing_bin, default_left };
            return with_bins!(&self.indices, bins => mask_by_threshold(bins, rule, rows, mask));
        };
        // No bin equals `u32::MAX`, so the predicate needs no branch on `default_left`.
        let right_missing_bin = if default_left { u32::MAX } else { missing_bin };
        let goes_left = move |bin| !(categories.contains(bin) | (bin == right_missing_bin));
        let total_bin_count = self.layout.total_bin_count();
        with_bins!(&self.indices, bins => {
            mask_by_category(bins, total_bin_count, goes_left, rows, mask)
        });
    }
}
