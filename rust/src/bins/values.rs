//! The raw values of one feature, as the binning code receives them.

use crate::data::{ColumnSpec, FeatureMatrix, SparseRows};
use crate::error::Result;
use crate::kernels::{from_sort_key, run_vectorized, to_sort_key};
use crate::threads::Executor;

/// Replaces a missing value. Infinite input values are clamped first, so it is unambiguous.
pub(super) const MISSING: f32 = f32::INFINITY;

/// The shape of the blocks in which a dense matrix is counted. A block fits in the L2 cache.
const BLOCK_ROWS: usize = 1040;
const BLOCK_COLUMNS: usize = 32;
/// A hash table this sparse rarely has a collision, which would be a mispredicted branch.
const HASH_SLOTS_PER_VALUE: usize = 8;
/// `2³²` divided by the golden ratio.
const HASH_MULTIPLIER: u32 = 0x9e37_79b9;

/// A dense or sparse column.
#[derive(Clone, Copy)]
pub(super) struct ColumnValues<'a> {
    pub stored_values: &'a [f32],
    /// The row of each stored value. `None` for a dense column.
    pub stored_rows: Option<&'a [u32]>,
    /// The value of the rows that are not stored.
    pub fill_value: f32,
}

impl<'a> ColumnValues<'a> {
    pub fn from_dense(values: &'a [f32]) -> Self {
        Self { stored_values: values, stored_rows: None, fill_value: MISSING }
    }
}

pub(super) fn count_non_missing(values: &[f32]) -> usize {
    let count: u32 = run_vectorized(
        #[inline(always)]
        || values.iter().map(|&value| u32::from(value != MISSING)).sum(),
    );
    count as usize
}

pub(super) fn count_non_missing_by_feature(
    executor: &Executor,
    matrix: &FeatureMatrix,
) -> Result<Vec<usize>> {
    if let Some(sparse_rows) = matrix.as_sparse() {
        return Ok(count_sparse_non_missing(sparse_rows));
    }
    let row_count = matrix.row_count();
    let columns: Vec<_> = (0..matrix.feature_count())
        .map(|feature| ColumnSpec { feature, missing_replacement: MISSING })
        .collect();
    let tasks = columns.chunks(columns.len().div_ceil(executor.thread_count()).min(BLOCK_COLUMNS));
    let counts_by_task = executor.map(matrix.stored_count(), tasks, |columns| {
        let mut counts = vec![0; columns.len()];
        let mut buffer = vec![0.0; BLOCK_ROWS * columns.len()];
        for start_row in (0..row_count).step_by(BLOCK_ROWS) {
            executor.check_cancelled()?;
            let rows = start_row..row_count.min(start_row + BLOCK_ROWS);
            matrix.read_columns(rows.clone(), columns, &mut buffer, BLOCK_ROWS);
            for (count, values) in counts.iter_mut().zip(buffer.chunks(BLOCK_ROWS)) {
                *count += count_non_missing(&values[..rows.len()]);
            }
        }
        Ok(counts)
    })?;
    Ok(counts_by_task.concat())
}

fn count_sparse_non_missing(matrix: SparseRows) -> Vec<usize> {
    let has_fill_value = |feature| {
        matrix.get_fill_value(ColumnSpec { feature, missing_replacement: MISSING }) != MISSING
    };
    let mut counts: Vec<_> = (0..matrix.feature_count())
        .map(|feature| if has_fill_value(feature) { matrix.row_count() } else { 0 })
        .collect();
    for row in 0..matrix.row_count() {
        let (features, values) = matrix.get_row(row);
        for (&feature, &value) in features.iter().zip(values) {
            let count = &mut counts[feature as usize];
            *count += usize::from(matrix.normalize_value(value, MISSING) != MISSING);
            *count -= usize::from(has_fill_value(feature as usize));
        }
    }
    counts
}

/// Returns the largest non-missing value, or `-inf` if there is none.
pub(super) fn find_max_value(values: &[f32]) -> f32 {
    let get_key =
        |&value: &f32| to_sort_key(if value == MISSING { f32::NEG_INFINITY } else { value });
    let max_key = run_vectorized(
        #[inline(always)]
        || values.iter().map(get_key).fold(get_key(&MISSING), u32::max),
    );
    from_sort_key(max_key)
}

/// Returns the first `max_count` distinct non-missing values of `slices`, in ascending order.
pub(super) fn find_first_distinct_values(slices: &[&[f32]], max_count: usize) -> Vec<f32> {
    let value_count: usize = slices.iter().map(|values| values.len()).sum();
    let slot_count = (HASH_SLOTS_PER_VALUE * max_count.min(value_count)).next_power_of_two();
    // A hash set with linear probing. Every slot starts with `MISSING`, which is thus a member.
    let mut slots = vec![MISSING.to_bits(); slot_count];
    let mut distinct_values = vec![];
    'scan: for &values in slices {
        for &value in values {
            let hash = value.to_bits().wrapping_mul(HASH_MULTIPLIER);
            let mut index = ((u64::from(hash) * slot_count as u64) >> u32::BITS) as usize;
            while slots[index] != value.to_bits() {
                if slots[index] != MISSING.to_bits() {
                    index = (index + 1) & (slot_count - 1);
                    continue;
                }
                slots[index] = value.to_bits();
                distinct_values.push(value);
                if distinct_values.len() == max_count {
                    break 'scan;
                }
            }
        }
    }
    distinct_values.sort_unstable_by(f32::total_cmp);
    distinct_values
}

/// Returns the distinct non-missing values in ascending order.
pub(super) fn find_distinct_values(values: &[f32]) -> Vec<f32> {
    let non_missing = values.iter().filter(|&&value| value != MISSING);
    let mut keys: Vec<_> = non_missing.map(|&value| to_sort_key(value)).collect();
    keys.sort_unstable();
    keys.dedup();
    keys.into_iter().map(from_sort_key).collect()
}

/// Yields the non-missing `(value, row)` pairs, sorted by value and then by row.
pub(super) fn sort_non_missing(
    values: &[f32],
) -> impl ExactSizeIterator<Item = (f32, u32)> + use<> {
    let non_missing = values.iter().zip(0u32..).filter(|(value, _)| **value != MISSING);
    let mut keys = Vec::with_capacity(values.len());
    keys.extend(
        non_missing.map(|(&value, row)| u64::from(to_sort_key(value)) << 32 | u64::from(row)),
    );
    keys.sort_unstable();
    keys.into_iter().map(|key| (from_sort_key((key >> 32) as u32), key as u32))
}
