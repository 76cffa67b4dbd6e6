//! A borrowed sparse matrix in compressed sparse row (CSR) format.

use std::ops::Range;

use crate::error::{Result, bail};

/// SciPy's CSR layout. The feature indices of each row are strictly ascending and in range.
#[derive(Clone, Copy)]
pub struct Csr<'a> {
    /// SciPy's `indptr`.
    row_offsets: &'a [i64],
    /// SciPy's `indices`.
    features: &'a [i32],
    /// SciPy's `data`.
    values: &'a [f32],
    /// For each feature, the value of the entries that are not stored.
    fill_values: &'a [f32],
}

impl<'a> Csr<'a> {
    pub fn new(
        row_offsets: &'a [i64],
        features: &'a [i32],
        values: &'a [f32],
        fill_values: &'a [f32],
    ) -> Result<Self> {
        let max_offset = features.len().min(values.len()) as i64;
        if row_offsets.first() != Some(&0)
            || !row_offsets.is_sorted()
            || row_offsets[row_offsets.len() - 1] > max_offset
        {
            bail!(
                "X is a corrupt sparse matrix: indptr must start at 0, be non-decreasing and not \
                 exceed {max_offset}, the length of indices and data"
            );
        }
        let csr = Self { row_offsets, features, values, fill_values };
        let is_valid_row = |row: usize| {
            let features = &features[csr.get_entry_range(row)];
            let is_ascending =
                features.windows(2).fold(true, |all, pair| all & (pair[0] < pair[1]));
            let is_in_range = |&feature: &i32| (feature as usize) < csr.feature_count();
            is_ascending && features.first().into_iter().chain(features.last()).all(is_in_range)
        };
        if let Some(row) = (0..csr.row_count()).find(|&row| !is_valid_row(row)) {
            bail!(
                "X is a corrupt sparse matrix: row {row} has a column index that is out of order \
                 or out of range"
            );
        }
        Ok(csr)
    }

    pub fn row_count(&self) -> usize {
        self.row_offsets.len() - 1
    }

    pub fn feature_count(&self) -> usize {
        self.fill_values.len()
    }

    pub fn stored_count(&self) -> usize {
        self.row_offsets[self.row_count()] as usize
    }

    pub(super) fn get_fill_value(&self, feature: usize) -> f32 {
        self.fill_values[feature]
    }

    pub(super) fn get_value(&self, row: usize, feature: usize) -> f32 {
        let (features, values) = self.get_row(row);
        let position = features.binary_search(&(feature as i32));
        position.map_or(self.fill_values[feature], |index| values[index])
    }

    /// Returns the stored features of `row` and their values.
    pub(super) fn get_row(&self, row: usize) -> (&'a [i32], &'a [f32]) {
        let entries = self.get_entry_range(row);
        (&self.features[entries.clone()], &self.values[entries])
    }

    fn get_entry_range(&self, row: usize) -> Range<usize> {
        self.row_offsets[row] as usize..self.row_offsets[row + 1] as usize
    }
}
