//! Evaluates split conditions on a block of up to 64 rows. A set of rows is a `u64` bitmask.

use std::ops::Range;

use super::tree::ShapSplitInfo;
use crate::data::{ColumnSpec, FeatureMatrix};
use crate::kernels::partition::bitset::iter_set_bits;
use crate::kernels::shap::compare::compare_ge_mask;
use crate::model::SplitCondition;

/// The maximum number of rows in a block.
pub(super) const ROWS_PER_BLOCK: usize = u64::BITS as usize;

#[derive(Default)]
pub(super) struct ShapBlock {
    /// The mask of all rows in the block.
    pub row_mask: u64,
    /// The values of each column. A missing value is NaN.
    values: Vec<[f32; ROWS_PER_BLOCK]>,
    /// For each column, the rows whose value is missing.
    missing_masks: Vec<u64>,
}

impl ShapBlock {
    /// Replaces the block's contents with 1 to [`ROWS_PER_BLOCK`] `rows` of `matrix`. `columns`
    /// must be sorted by feature.
    pub fn read_rows(
        &mut self,
        matrix: &FeatureMatrix,
        rows: Range<usize>,
        columns: &[ColumnSpec],
    ) {
        self.row_mask = u64::MAX >> (ROWS_PER_BLOCK - rows.len());
        self.values.resize(columns.len(), [0.0; ROWS_PER_BLOCK]);
        if let Some(sparse) = matrix.as_sparse() {
            for (values, &column) in self.values.iter_mut().zip(columns) {
                values.fill(sparse.get_fill_value(column));
            }
            for (block_row, (features, values)) in rows.map(|row| sparse.get_row(row)).enumerate() {
                for (&feature, &value) in features.iter().zip(values) {
                    if let Ok(column) =
                        columns.binary_search_by_key(&(feature as usize), |column| column.feature)
                    {
                        self.values[column][block_row] = sparse.normalize_value(value, f32::NAN);
                    }
                }
            }
        } else {
            matrix.read_columns(rows, columns, self.values.as_flattened_mut(), ROWS_PER_BLOCK);
        }
        // Only NaN fails the comparison with `-inf`.
        self.missing_masks.clear();
        self.missing_masks
            .extend(self.values.iter().map(|values| !compare_ge_mask(values, f32::NEG_INFINITY)));
    }

    /// Returns the rows of `row_mask` that go right at `split`, which reads `column`.
    #[inline]
    pub fn compute_right_mask(&self, row_mask: u64, column: u32, split: &ShapSplitInfo) -> u64 {
        let values = &self.values[column as usize];
        let missing_mask = self.missing_masks[column as usize];
        let condition_mask = match &split.condition {
            SplitCondition::Threshold(threshold) => compare_ge_mask(values, *threshold),
            SplitCondition::Categories(set) => iter_set_bits(row_mask & !missing_mask)
                .fold(0, |mask, row| mask | u64::from(set.contains(values[row] as u32)) << row),
        };
        let default_mask = if split.default_left { 0 } else { missing_mask };
        row_mask & (condition_mask | default_mask)
    }
}
