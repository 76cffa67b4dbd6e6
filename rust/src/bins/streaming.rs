//! Bins a dense table that arrives in batches and may be sharded. The result equals that of
//! binning the entire table in memory.
//!
//! The caller supplies all rows once per [`Pass`].

use std::ops::Range;
use std::sync::Arc;

use super::column::{BinLayout, BinnedColumn, count_category_bins, is_valid_category};
use super::cuts::Cuts;
use super::dense::{DenseBins, map_columns};
use super::feature_groups::FeatureGroups;
use super::matrix::{BinStorage, BinnedMatrix};
use super::relay::SketchRelay;
use super::sketch::{QuantileSketch, SketchBuffers};
use super::values::{
    count_non_missing, count_non_missing_by_feature, find_first_distinct_values, find_max_value,
};
use crate::data::{ActiveRows, CategoryCounts, FeatureMatrix, find_active_rows};
use crate::distributed::Shard;
use crate::error::{Result, bail, check_available_memory};
use crate::params::{Params, TreeMethod};
use crate::threads::{ALWAYS_PARALLEL, Executor, PerThread};

pub struct StreamingBinner {
    max_bin: usize,
    reference: Option<BinnedMatrix>,
    /// Contains only the active rows.
    shard: Shard,
    active_rows: ActiveRows,
    /// The weight of each active row.
    weights: Option<Vec<f32>>,
    relay: SketchRelay,
    /// The number of input rows per pass, including those with zero weight.
    input_row_count: usize,
    /// The number of input rows that the current pass has read.
    read_row_count: usize,
    pass: Pass,
    columns: Vec<ColumnState>,
    infinite_feature: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// Counts the values of each column, which determines the capacity of its sketch.
    Count,
    /// Sketches the columns that have more than `max_bin` distinct values, if there are any.
    Sketch,
    /// Assigns each row its bins.
    Fill,
}

/// The statistics cover the local rows during [`Pass::Count`], and those of all shards after it.
#[derive(Default)]
struct ColumnState {
    /// `None` for a numeric feature.
    category_count: Option<usize>,
    non_missing_count: usize,
    /// Includes the rows with zero weight.
    input_non_missing_count: usize,
    max_value: f32,
    /// In ascending order. Incomplete if there are more than `max_bin`.
    distinct_values: Vec<f32>,
    sketch: Option<QuantileSketch>,
    cuts: Cuts,
    bins: Option<BinnedColumn>,
}

impl ColumnState {
    fn count_values(&mut self, values: &[f32], max_bin: usize) {
        if let Some(category_count) = self.category_count {
            let is_valid = |&&value: &&f32| is_valid_category(value, category_count);
            self.non_missing_count += values.iter().filter(is_valid).count();
            let max_code = count_category_bins(category_count, values).saturating_sub(1);
            self.max_value = self.max_value.max(max_code as f32);
            return;
        }
        self.non_missing_count += count_non_missing(values);
        self.max_value = self.max_value.max(find_max_value(values));
        self.add_distinct_values(values, max_bin);
    }

    fn add_distinct_values(&mut self, values: &[f32], max_bin: usize) {
        if self.distinct_values.len() <= max_bin {
            self.distinct_values =
                find_first_distinct_values(&[&self.distinct_values, values], max_bin + 1);
        }
    }
}

impl StreamingBinner {
    /// Creates a binner for the rows of `shard`, which have the `weights`.
    pub fn new(
        params: &Params,
        shard: &Shard,
        feature_count: usize,
        category_counts: &CategoryCounts,
        weights: Option<&[f64]>,
        reference: Option<BinnedMatrix>,
    ) -> Result<Self> {
        if params.tree_method == TreeMethod::Exact {
            bail!(
                "tree_method=\"exact\" requires all data in the memory of one process, so it does \
                 not support batched or distributed data. Use tree_method=\"hist\"."
            );
        }
        let input_row_count = shard.row_count();
        let sketch_bytes = QuantileSketch::estimate_bytes(shard.total_row_count(), params.max_bin);
        let bytes_per_feature = input_row_count + sketch_bytes;
        check_available_memory("binning", feature_count as u128 * bytes_per_feature as u128)?;

        let active_rows = find_active_rows(weights, input_row_count, true)?;
        let shard = shard.select_rows(|rows| active_rows.to_active_range(rows).len())?;
        let weights: Option<Vec<f32>> = weights.map(|weights| {
            weights.iter().map(|&weight| weight as f32).filter(|&weight| weight > 0.0).collect()
        });
        let create_column = |feature| ColumnState {
            category_count: category_counts.get(&feature).copied(),
            max_value: f32::NEG_INFINITY,
            ..ColumnState::default()
        };
        Ok(Self {
            max_bin: params.max_bin,
            reference,
            relay: SketchRelay::new(&shard)?,
            shard,
            active_rows,
            weights,
            input_row_count,
            read_row_count: 0,
            pass: Pass::Count,
            columns: (0..feature_count).map(create_column).collect(),
            infinite_feature: None,
        })
    }

    /// Processes the next `batch` of the current pass. Every pass must supply the same rows.
    ///
    /// A batch must not span two partitions. This may wait for the processes with earlier rows.
    pub fn add_batch(&mut self, executor: &Executor, batch: &FeatureMatrix) -> Result<()> {
        let batch_start = self.read_row_count;
        let batch_end = batch_start + batch.row_count();
        assert!(batch_end <= self.input_row_count && batch.feature_count() == self.columns.len());
        self.read_row_count = batch_end;
        if self.pass == Pass::Count {
            let counts = count_non_missing_by_feature(executor, batch)?;
            for (column, count) in self.columns.iter_mut().zip(counts) {
                column.input_non_missing_count += count;
            }
        }
        let rows = self.active_rows.to_active_range(batch_start..batch_end);
        if rows.is_empty() {
            return Ok(());
        }
        if self.pass == Pass::Sketch {
            self.relay_sketches(self.shard.to_global_row(rows.start) as usize)?;
        }

        let active_batch_rows = self.active_rows.slice_input(batch_start..batch_end);
        let batch = batch.select_rows(&active_batch_rows);
        let buffers = PerThread::new(executor);
        let mut columns = std::mem::take(&mut self.columns);
        let (_, infinite_feature) =
            map_columns(executor, &batch, &mut columns, |_, column, values| {
                self.update_column(column, rows.clone(), values, &mut buffers.lock_local());
                Ok(())
            })?;
        self.columns = columns;
        self.infinite_feature = self.infinite_feature.into_iter().chain(infinite_feature).min();
        Ok(())
    }

    /// Adds the `values` of one batch to `column`. `rows` indexes the active rows.
    fn update_column(
        &self,
        column: &mut ColumnState,
        rows: Range<usize>,
        values: &[f32],
        buffers: &mut SketchBuffers,
    ) {
        if self.pass == Pass::Count {
            column.count_values(values, self.max_bin);
        } else if let Some(sketch) = &mut column.sketch {
            sketch.add_values(buffers, values, self.weights.as_ref().map(|weights| &weights[rows]));
        } else if let Some(bins) = &mut column.bins {
            let lower_bounds = column.category_count.is_none().then(|| column.cuts.lower_bounds());
            bins.fill_rows(rows.start, lower_bounds, values);
        }
    }

    /// Finishes the current pass. Returns the binned matrix, or `None` if another pass is required.
    pub fn finish_pass(&mut self, executor: &Executor) -> Result<Option<BinnedMatrix>> {
        assert_eq!(std::mem::take(&mut self.read_row_count), self.input_row_count);
        match self.pass {
            Pass::Count => {
                self.all_reduce_column_stats()?;
                self.start_sketches();
            }
            Pass::Sketch => self.finish_sketches(executor)?,
            Pass::Fill => return self.build_matrix(executor).map(Some),
        }
        if self.columns.iter().any(|column| column.sketch.is_some()) {
            self.pass = Pass::Sketch;
        } else {
            self.allocate_bins();
            self.pass = Pass::Fill;
        }
        Ok(None)
    }

    /// Combines the column statistics and `infinite_feature` of all shards.
    fn all_reduce_column_stats(&mut self) -> Result<()> {
        let communicator = self.shard.communicator();
        let mut counts: Vec<_> = (self.columns.iter())
            .map(|column| [column.non_missing_count as i64, column.input_non_missing_count as i64])
            .collect();
        communicator.all_reduce_sum(&mut counts)?;
        let mut max_values: Vec<_> = self.columns.iter().map(|column| column.max_value).collect();
        communicator.all_reduce(&mut max_values, f32::max)?;
        let distinct_values: Vec<_> =
            self.columns.iter().map(|column| &column.distinct_values[..]).collect();
        let distinct_values = communicator.all_gather_lists(&distinct_values)?;

        for (feature, column) in self.columns.iter_mut().enumerate() {
            [column.non_missing_count, column.input_non_missing_count] =
                counts[feature].map(|count| count as usize);
            column.max_value = max_values[feature];
            column.add_distinct_values(&distinct_values[feature], self.max_bin);
        }
        let infinite_features = communicator.all_gather(self.infinite_feature.as_slice())?;
        self.infinite_feature = infinite_features.into_iter().min();
        Ok(())
    }

    /// Creates the sketch of each numeric column that needs one, and the cuts of the others.
    fn start_sketches(&mut self) {
        for (feature, column) in self.columns.iter_mut().enumerate() {
            let distinct_values = std::mem::take(&mut column.distinct_values);
            let reference = self.reference.as_ref();
            let reference_cuts = reference.map_or_default(|bins| bins.get_cuts(feature));
            if !distinct_values.is_empty() && !reference_cuts.is_empty() {
                column.cuts = Cuts::from_reference(reference_cuts, column.max_value);
            } else if distinct_values.len() <= self.max_bin {
                column.cuts = Cuts::from_distinct_values(&distinct_values);
            } else {
                let sketch = QuantileSketch::new(column.input_non_missing_count, self.max_bin);
                column.sketch = Some(sketch);
            }
        }
    }

    /// Moves the sketches to the process that has `global_row`.
    fn relay_sketches(&mut self, global_row: usize) -> Result<()> {
        let mut sketches: Vec<_> =
            self.columns.iter_mut().filter_map(|column| column.sketch.as_mut()).collect();
        self.relay.advance_to(global_row, &mut sketches)
    }

    /// Replaces the sketches by cuts, which the process that has the last row computes.
    fn finish_sketches(&mut self, executor: &Executor) -> Result<()> {
        self.relay_sketches(self.shard.total_row_count())?;
        let buffers = PerThread::new(executor);
        let sketches = self.columns.iter_mut().map(|column| column.sketch.take());
        let local_cuts = executor.map(ALWAYS_PARALLEL, sketches, |sketch| {
            let sketch = sketch.filter(|_| self.relay.is_owner());
            let summary =
                sketch.map_or_default(|sketch| sketch.into_summary(&mut buffers.lock_local()));
            Ok(Cuts::from_summary(&summary, self.max_bin).into_vec())
        })?;
        let all_cuts = self.shard.communicator().all_gather_lists(&local_cuts)?;
        for (column, cuts) in self.columns.iter_mut().zip(all_cuts) {
            if !cuts.is_empty() {
                column.cuts = Cuts::from_slice(&cuts);
            }
        }
        Ok(())
    }

    fn allocate_bins(&mut self) {
        for column in &mut self.columns {
            let layout = BinLayout {
                bin_count: match column.category_count {
                    Some(count) => count_category_bins(count, &[column.max_value]),
                    None => column.cuts.lower_bounds().len(),
                },
                has_missing: column.non_missing_count < self.shard.total_row_count(),
            };
            column.bins = Some(BinnedColumn::zeroed(layout, self.shard.row_count()));
        }
    }

    fn build_matrix(&mut self, executor: &Executor) -> Result<BinnedMatrix> {
        let filled_columns = self.columns.drain(..).filter_map(|column| {
            Some((column.category_count.is_none().then_some(column.cuts), column.bins?))
        });
        let (numeric, columns): (_, Vec<_>) = filled_columns.unzip();
        let feature_groups = FeatureGroups::new(executor, &columns, self.shard.total_row_count())?;
        Ok(BinnedMatrix {
            storage: BinStorage::Hist(Arc::new(DenseBins { numeric, columns, feature_groups })),
            infinite_feature: self.infinite_feature,
            tree_method: TreeMethod::Hist,
            max_bin: self.max_bin,
        })
    }
}
