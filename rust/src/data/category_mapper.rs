//! Maps small integer category labels in a dense matrix to category codes, by table lookup.

use std::collections::BTreeMap;

use super::matrix::{ColumnSpec, FeatureMatrix};
use crate::error::Result;
use crate::kernels::memory::allocate_zeroed_huge;
use crate::threads::Executor;

const VALUES_PER_TASK: usize = 1 << 17;

pub struct CategoryCodeMapper {
    columns: Vec<ColumnSpec>,
    lookup_tables: Vec<CodeTable>,
}

struct CodeTable {
    feature: usize,
    codes: Vec<f32>,
}

impl CategoryCodeMapper {
    /// Creates a mapper from the `codes` of each categorical feature.
    ///
    /// `codes[label + 1]` is the code of `label`, or NaN if the label is unknown.
    pub fn new(feature_count: usize, codes_by_feature: BTreeMap<usize, Vec<f32>>) -> Self {
        let columns = (0..feature_count)
            .map(|feature| ColumnSpec { feature, missing_replacement: f32::NAN })
            .collect();
        let lookup_tables = codes_by_feature
            .into_iter()
            .map(|(feature, codes)| CodeTable { feature, codes })
            .collect();
        Self { columns, lookup_tables }
    }

    /// Returns a row-major copy of `matrix` with codes for labels and NaN for missing values.
    ///
    /// Returns `None` if a label is unknown or `matrix` has a different number of features.
    pub fn encode_matrix(
        &self,
        executor: &Executor,
        matrix: &FeatureMatrix,
    ) -> Result<Option<Vec<f32>>> {
        let feature_count = self.columns.len();
        if matrix.feature_count() != feature_count {
            return Ok(None);
        }
        let mut encoded = allocate_zeroed_huge(matrix.row_count() * feature_count);
        let rows_per_task = VALUES_PER_TASK.div_ceil(feature_count);
        let first_rows = (0..).step_by(rows_per_task);
        let tasks = encoded.chunks_mut(rows_per_task * feature_count).zip(first_rows);
        let encode_block = |(block, first_row): (&mut [f32], usize)| {
            Ok(block.chunks_mut(feature_count).zip(first_row..).all(|(values, row)| {
                matrix.read_row(row, &self.columns, values);
                let mut lookup_tables = self.lookup_tables.iter();
                lookup_tables.all(|table| encode_label(&mut values[table.feature], &table.codes))
            }))
        };
        let task_successes = executor.map(matrix.stored_count(), tasks, encode_block)?;
        Ok((!task_successes.contains(&false)).then_some(encoded))
    }
}

/// Replaces the label in `value` by its code, and returns whether the label is valid.
///
/// NaN is valid. So is -1, which can denote a missing value, even if it has no code.
fn encode_label(value: &mut f32, codes: &[f32]) -> bool {
    let label = *value;
    if label.is_nan() {
        return true;
    }
    let index = (label as i32).saturating_add(1);
    *value = codes.get(index as usize).copied().unwrap_or(f32::NAN);
    let is_integer = (index - 1) as f32 == label;
    is_integer && (index == 0 || !value.is_nan())
}
