//! Binned storage of a sparse matrix, with memory proportional to the number of stored entries.
//!
//! Each feature has the same bins as it would in a dense matrix. Its default bin, typically the
//! bin of the fill value, is implicit: the sums of a node in that bin are the node totals minus
//! the sums of the other bins.

use std::ops::Range;

use super::cuts::CutFinder;
use super::sparse_feature::SparseFeature;
use super::values::{ColumnValues, MISSING};
use crate::data::{CategoryCounts, ColumnSpec, SparseRows};
use crate::error::Result;
use crate::kernels::histogram::sparse::RowBinIndex;
use crate::threads::{Executor, split_by_size};

/// The histogram of a group with this many bins fits in the L2 cache.
const TARGET_GROUP_BINS: usize = 1 << 15;
/// Each group iterates over every row, so groups grow until a row has this many entries in each.
const MIN_GROUP_ENTRIES_PER_ROW: usize = 12;
const MAX_GROUP_BINS: usize = 1 << 30;
/// Bounds the size of a task, and thus the latency of cancellation.
const MAX_TASK_ENTRIES: usize = 1 << 23;
/// Each row block iterates over every feature, so a feature needs this many entries per block.
const MIN_BLOCK_ENTRIES_PER_FEATURE: usize = 64;
const MIN_BLOCK_ROWS: usize = 4096;

pub(crate) struct SparseBins {
    /// The features that have at least two bins, sorted by index.
    pub features: Vec<SparseFeature>,
    /// The other features that store a value, sorted by index.
    pub(super) constant_features: Vec<SparseFeature>,
    pub groups: Vec<SparseGroup>,
    /// The number of columns of the input matrix.
    pub feature_count: usize,
}

/// Features whose histograms are built together.
pub(crate) struct SparseGroup {
    /// The position of the first feature of the group in [`SparseBins::features`].
    pub first_feature: usize,
    /// The histogram offset of each feature, followed by the total number of bins.
    pub bin_offsets: Vec<u32>,
    pub row_bins: RowBinIndex,
}

impl SparseBins {
    /// Bins `matrix`. Without a `cut_finder`, each distinct value is a separate bin.
    ///
    /// Also returns the first feature that contains an infinite value.
    pub(super) fn new(
        executor: &Executor,
        matrix: SparseRows,
        category_counts: &CategoryCounts,
        cut_finder: Option<&CutFinder>,
    ) -> Result<(Self, Option<usize>)> {
        let row_count = matrix.row_count();
        let entry_counts = count_entries_per_feature(executor, matrix)?;
        let feature_sizes = entry_counts.iter().map(|&count| count as usize);
        let entry_count: usize = feature_sizes.clone().sum();
        let entries_per_task =
            entry_count.div_ceil(2 * executor.thread_count()).min(MAX_TASK_ENTRIES).max(row_count);
        let feature_ranges = split_by_size(feature_sizes, entries_per_task);

        let task_results = executor.map(20 * entry_count, feature_ranges, |feature_range| {
            let columns =
                extract_columns(matrix, feature_range.start, &entry_counts[feature_range.clone()]);
            let mut features = vec![];
            let mut infinite_feature = None;
            for (index, (rows, mut values)) in feature_range.zip(columns) {
                if values.is_empty() {
                    continue;
                }
                if values.iter().any(|&value| matrix.is_infinite(value)) {
                    infinite_feature.get_or_insert(index);
                }
                for value in &mut values {
                    *value = matrix.normalize_value(*value, MISSING);
                }
                let spec = ColumnSpec { feature: index, missing_replacement: MISSING };
                let column = ColumnValues {
                    stored_values: &values,
                    stored_rows: Some(&rows),
                    fill_value: matrix.get_fill_value(spec),
                };
                let category_count = category_counts.get(&index).copied();
                let feature = SparseFeature::new(
                    executor,
                    index,
                    column,
                    row_count,
                    category_count,
                    cut_finder,
                )?;
                features.push(feature);
            }
            Ok((features, infinite_feature))
        })?;

        let infinite_feature = task_results.iter().find_map(|(_, feature)| *feature);
        let (mut features, constant_features): (Vec<_>, Vec<_>) = task_results
            .into_iter()
            .flat_map(|(features, _)| features)
            .partition(|feature| feature.layout.total_bin_count() > 1);
        let groups = build_groups(executor, &mut features, row_count)?;
        let feature_count = matrix.feature_count();
        Ok((Self { features, constant_features, groups, feature_count }, infinite_feature))
    }

    /// Returns the feature with the column `index`, or `None` if it cannot be split.
    pub fn find_feature(&self, index: usize) -> Option<&SparseFeature> {
        search_features(&self.features, index)
    }

    /// Returns the feature with the column `index`, or `None` if it stores no value.
    pub(super) fn find_stored_feature(&self, index: usize) -> Option<&SparseFeature> {
        self.find_feature(index).or_else(|| search_features(&self.constant_features, index))
    }
}

fn search_features(features: &[SparseFeature], index: usize) -> Option<&SparseFeature> {
    let position = features.binary_search_by_key(&index, |feature| feature.index).ok()?;
    Some(&features[position])
}

/// Returns the number of rows per task, for tasks that each iterate over all features.
fn choose_block_size(row_count: usize, feature_count: usize, entry_count: usize) -> usize {
    let block_count = (entry_count / (MIN_BLOCK_ENTRIES_PER_FEATURE * feature_count)).max(1);
    row_count.div_ceil(block_count).max(MIN_BLOCK_ROWS)
}

fn count_entries_per_feature(executor: &Executor, matrix: SparseRows) -> Result<Vec<u32>> {
    let row_count = matrix.row_count();
    let feature_count = matrix.feature_count();
    let get_features = |row| {
        let (features, _) = matrix.get_row(row);
        features
    };
    let entry_count = (0..row_count).map(|row| get_features(row).len()).sum();
    let block_size = choose_block_size(row_count, feature_count, entry_count);
    let block_starts = (0..row_count).step_by(block_size);
    let counts_by_block = executor.map(entry_count, block_starts, |start| {
        let mut counts = vec![0u32; feature_count];
        for &feature in (start..row_count.min(start + block_size)).flat_map(get_features) {
            counts[feature as usize] += 1;
        }
        Ok(counts)
    })?;
    let add_counts = |mut totals: Vec<u32>, counts: Vec<u32>| {
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        totals
    };
    Ok(counts_by_block.into_iter().reduce(add_counts).expect("the matrix has at least one row"))
}

/// Transposes consecutive features by counting sort, and yields the `(rows, values)` of each.
///
/// Feature `first_feature + i` has `entry_counts[i]` stored entries.
fn extract_columns(
    matrix: SparseRows,
    first_feature: usize,
    entry_counts: &[u32],
) -> impl Iterator<Item = (Vec<u32>, Vec<f32>)> {
    let mut entry_count = 0;
    let mut cursors = Vec::with_capacity(entry_counts.len());
    for &count in entry_counts {
        cursors.push(entry_count);
        entry_count += count as usize;
    }
    let mut entries = vec![(0, 0.0); entry_count];
    for row in 0..matrix.row_count() {
        let (features, values) = matrix.get_row(row);
        let start = features.partition_point(|&feature| (feature as usize) < first_feature);
        for (&feature, &value) in features[start..].iter().zip(&values[start..]) {
            let Some(cursor) = cursors.get_mut(feature as usize - first_feature) else { break };
            entries[*cursor] = (row as u32, value);
            *cursor += 1;
        }
    }
    cursors
        .into_iter()
        .zip(entry_counts)
        .map(move |(end, &count)| entries[end - count as usize..end].iter().copied().unzip())
}

fn build_groups(
    executor: &Executor,
    features: &mut [SparseFeature],
    row_count: usize,
) -> Result<Vec<SparseGroup>> {
    let entry_count = count_entries(features);
    let bin_counts = features.iter().map(|feature| feature.layout.total_bin_count());
    let total_bin_count: usize = bin_counts.clone().sum();
    let max_group_count = (entry_count / row_count / MIN_GROUP_ENTRIES_PER_ROW).max(1);
    let bins_per_group =
        total_bin_count.div_ceil(max_group_count).clamp(TARGET_GROUP_BINS, MAX_GROUP_BINS);
    let feature_ranges = split_by_size(bin_counts, bins_per_group);

    let mut remaining = features;
    let tasks = feature_ranges.into_iter().map(|range| {
        let features = remaining.split_off_mut(..range.len()).expect("the ranges cover features");
        (range.start, features)
    });
    executor.map(5 * entry_count, tasks, |(first_feature, features)| {
        let group = SparseGroup::new(executor, first_feature, features, row_count)?;
        features.iter_mut().for_each(|feature| feature.densify_if_smaller(row_count));
        Ok(group)
    })
}

fn count_entries(features: &[SparseFeature]) -> usize {
    features.iter().map(SparseFeature::entry_count).sum()
}

impl SparseGroup {
    /// Builds the row-major index of `features`, which must still have sparse storage.
    fn new(
        executor: &Executor,
        first_feature: usize,
        features: &[SparseFeature],
        row_count: usize,
    ) -> Result<Self> {
        let mut bin_offsets = vec![0];
        let mut total_bin_count = 0;
        for feature in features {
            total_bin_count += feature.layout.total_bin_count();
            bin_offsets.push(total_bin_count as u32);
        }
        let iter_entries = |rows: Range<usize>| {
            features.iter().zip(&bin_offsets).flat_map(move |(feature, &offset)| {
                feature.iter_entries(rows.clone()).map(move |(row, bin)| (row, offset + bin))
            })
        };
        let block_size = choose_block_size(row_count, features.len(), count_entries(features));
        let row_bins =
            RowBinIndex::new(executor, row_count, block_size, total_bin_count, iter_entries)?;
        Ok(Self { first_feature, bin_offsets, row_bins })
    }
}
