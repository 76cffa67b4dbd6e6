//! Binned storage of a dense matrix.

use super::column::BinnedColumn;
use super::feature_groups::FeatureGroups;
use super::values::MISSING;
use crate::data::{CategoryCounts, ColumnSpec, FeatureMatrix};
use crate::error::Result;
use crate::threads::{Executor, PerThread};

/// A task copies up to this many adjacent columns together, because they share cache lines.
const MAX_TASK_COLUMNS: usize = 16;
/// Bounds the buffer of a task that copies several columns.
const MAX_TASK_VALUES: usize = 4 << 20;
/// The number of rows that a task copies between cancellation checks.
const ROWS_PER_BLOCK: usize = 4096;

/// `Numeric` is what the tree method stores per numeric feature: its cuts or its sorted values.
pub(crate) struct DenseBins<Numeric> {
    /// Indexed by feature. `None` for a categorical feature.
    pub numeric: Vec<Option<Numeric>>,
    /// Column-major bins, for partitioning rows.
    pub columns: Vec<BinnedColumn>,
    /// Row-major bins, for building histograms.
    pub feature_groups: FeatureGroups,
}

impl<Numeric: Send> DenseBins<Numeric> {
    /// Bins `matrix`, calling `bin_numeric(feature, values)` for each numeric feature.
    ///
    /// Also returns the first feature that contains an infinite value.
    pub(super) fn new(
        executor: &Executor,
        matrix: &FeatureMatrix,
        category_counts: &CategoryCounts,
        bin_numeric: impl Fn(usize, &[f32]) -> Result<(Numeric, BinnedColumn)> + Sync,
    ) -> Result<(Self, Option<usize>)> {
        let bin_column = |feature, _: &mut (), values: &[f32]| {
            if let Some(&category_count) = category_counts.get(&feature) {
                return Ok((None, BinnedColumn::from_categories(category_count, values)));
            }
            let (numeric, column) = bin_numeric(feature, values)?;
            Ok((Some(numeric), column))
        };
        let states = &mut vec![(); matrix.feature_count()];
        let (features, infinite_feature) = map_columns(executor, matrix, states, bin_column)?;
        let (numeric, columns): (_, Vec<_>) = features.into_iter().unzip();
        let feature_groups = FeatureGroups::new(executor, &columns, matrix.row_count())?;
        Ok((Self { numeric, columns, feature_groups }, infinite_feature))
    }

    pub fn get_numeric(&self, feature: usize) -> &Numeric {
        self.numeric[feature].as_ref().expect("the feature is numeric")
    }
}

/// Calls `process_column(feature, &mut states[feature], values)` for each column, in parallel.
///
/// Returns the results by feature, and the first feature that contains an infinite value.
pub(super) fn map_columns<State: Send, Output: Send>(
    executor: &Executor,
    matrix: &FeatureMatrix,
    states: &mut [State],
    process_column: impl Fn(usize, &mut State, &[f32]) -> Result<Output> + Sync,
) -> Result<(Vec<Output>, Option<usize>)> {
    let row_count = matrix.row_count();
    let feature_count = matrix.feature_count();
    let columns_per_task = (MAX_TASK_VALUES / row_count)
        .min(feature_count / (4 * executor.thread_count()))
        .clamp(1, MAX_TASK_COLUMNS);

    let columns: Vec<_> = (0..feature_count)
        .map(|feature| ColumnSpec { feature, missing_replacement: MISSING })
        .collect();
    let buffers = PerThread::<Vec<f32>>::new(executor);
    let tasks = columns.chunks(columns_per_task).zip(states.chunks_mut(columns_per_task));
    let task_results =
        executor.map(10 * row_count * feature_count, tasks, |(columns, states)| {
            let mut buffer = std::mem::take(&mut *buffers.lock_local());
            buffer.resize(row_count * columns.len(), 0.0);
            let mut infinite_features = vec![];
            for start_row in (0..row_count).step_by(ROWS_PER_BLOCK) {
                executor.check_cancelled()?;
                let rows = start_row..row_count.min(start_row + ROWS_PER_BLOCK);
                let output = &mut buffer[start_row..];
                infinite_features.extend(matrix.read_columns(rows, columns, output, row_count));
            }
            let outputs: Result<Vec<Output>> = columns
                .iter()
                .zip(states)
                .zip(buffer.chunks(row_count))
                .map(|((column, state), values)| process_column(column.feature, state, values))
                .collect();
            *buffers.lock_local() = buffer;
            Ok((outputs?, infinite_features.into_iter().min()))
        })?;
    let infinite_feature = task_results.iter().find_map(|(_, feature)| *feature);
    let outputs = task_results.into_iter().flat_map(|(outputs, _)| outputs).collect();
    Ok((outputs, infinite_feature))
}
