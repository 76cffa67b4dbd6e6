//! Validates a SHAP request, distributes its rows over threads, and lays out the result.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::accumulator::ShapAccumulator;
use super::block::ROWS_PER_BLOCK;
use super::quadrature::{QuadratureRules, compute_gauss_legendre_rule};
use super::request::{ShapMethod, ShapRequest};
use super::tree::ShapTree;
use crate::data::{ColumnSpec, encode_base_margins};
use crate::error::{Result, check_available_memory};
use crate::kernels::shap::tree_shap::LANE_COUNT;
use crate::model::{Ensemble, Tree};
use crate::threads::{Executor, PerThread};

/// An ensemble, preprocessed for computing SHAP values.
pub struct Explainer {
    ensemble: Arc<Ensemble>,
    /// One column per feature that any split uses, sorted by feature.
    columns: Vec<ColumnSpec>,
    /// In the order of the ensemble's trees.
    trees: Vec<ShapTree>,
    /// The rules that `trees` need.
    quadrature_rules: QuadratureRules,
}

impl Explainer {
    /// Preprocesses `ensemble`. Fails if a tree has invalid covers, or too many features on a path.
    pub fn new(ensemble: Arc<Ensemble>) -> Result<Self> {
        let used_features = find_used_features(&ensemble);
        let mut trees = vec![];
        let mut quadrature_rules = BTreeMap::new();
        for (tree_index, tree) in ensemble.trees.iter().enumerate() {
            let tree = ShapTree::new(tree, tree_index, &used_features)?;
            quadrature_rules
                .entry(tree.get_quadrature_size().point_count)
                .or_insert_with_key(|&point_count| compute_gauss_legendre_rule(point_count));
            trees.push(tree);
        }
        let columns = used_features
            .iter()
            .map(|&feature| ColumnSpec { feature: feature as usize, missing_replacement: f32::NAN })
            .collect();
        Ok(Self { ensemble, columns, trees, quadrature_rules })
    }

    /// Returns (rows, outputs, features + 1), with the last axis repeated for interactions.
    pub fn get_result_shape(&self, request: &ShapRequest) -> Vec<usize> {
        let axis_len = self.feature_axis_len();
        let mut shape = vec![request.matrix.row_count(), self.ensemble.output_count(), axis_len];
        if request.method == ShapMethod::Interactions {
            shape.push(axis_len);
        }
        shape
    }

    /// Estimates the single-threaded time of `request`, in nanoseconds.
    pub fn estimate_cost_ns(&self, request: &ShapRequest) -> usize {
        let estimate_tree_cost_ns = |tree: &ShapTree| match request.method {
            ShapMethod::Exact => tree.splits.len() * (8 + tree.path_feature_count),
            ShapMethod::Approximate => tree.depth * 4 * LANE_COUNT,
            ShapMethod::Interactions => tree.splits.len() * (8 + tree.path_feature_count.pow(2)),
        };
        let trees = &self.trees[self.ensemble.get_tree_range(request.rounds.clone())];
        let group_cost_ns = trees.iter().map(estimate_tree_cost_ns).sum();
        let group_count = request.matrix.row_count().div_ceil(LANE_COUNT);
        let result_len = self.get_result_shape(request).into_iter().fold(1, usize::saturating_mul);
        group_count.saturating_mul(group_cost_ns).saturating_add(result_len)
    }

    /// Returns the contributions on the scale of the user's labels, each converted by `cast`, in
    /// row-major order with the shape from [`Self::get_result_shape`].
    pub fn explain<T: bytemuck::Zeroable + Send>(
        &self,
        executor: &Executor,
        request: &ShapRequest,
        cast: impl Fn(f64) -> T + Sync,
    ) -> Result<Vec<T>> {
        let ShapRequest { matrix, method, .. } = request;
        let ensemble = &self.ensemble;
        let row_count = matrix.row_count();
        let output_count = ensemble.output_count();
        let transform = ensemble.label_transform;
        ensemble.check_feature_count(matrix.feature_count())?;
        // The shape is (rows, outputs) or (outputs,), so indices are taken modulo the length.
        let base_margins = match request.base_margins {
            Some(margins) => encode_base_margins(margins, row_count, output_count, transform)?,
            None => ensemble.compute_base_margins(),
        };
        if row_count == 0 {
            return Ok(vec![]);
        }
        let mut trees_by_output = vec![vec![]; output_count];
        for tree_index in ensemble.get_tree_range(request.rounds.clone()) {
            trees_by_output[ensemble.get_output_index(tree_index)].push(&self.trees[tree_index]);
        }
        let max_depth = trees_by_output.iter().flatten().map(|tree| tree.depth).max().unwrap_or(0);
        let column_count = self.columns.len();
        let rows_per_block = row_count
            .div_ceil(executor.thread_count())
            .next_multiple_of(LANE_COUNT)
            .min(ROWS_PER_BLOCK);
        let active_thread_count = executor.thread_count().min(row_count.div_ceil(rows_per_block));

        let result_len: u128 =
            self.get_result_shape(request).into_iter().map(|len| len as u128).product();
        let group_count = rows_per_block / LANE_COUNT;
        let bytes_per_thread =
            ShapAccumulator::estimate_bytes(*method, column_count, max_depth, group_count);
        let byte_count =
            result_len * size_of::<T>() as u128 + bytes_per_thread * active_thread_count as u128;
        check_available_memory("the explanation", byte_count)?;
        let mut result = bytemuck::zeroed_vec(result_len as usize);

        let row_len = result.len() / row_count;
        let output_len = row_len / output_count;
        let accumulators = PerThread::<ShapAccumulator>::new(executor);
        let tasks = result.chunks_mut(rows_per_block * row_len).zip((0..).step_by(rows_per_block));
        executor.map(self.estimate_cost_ns(request), tasks, |(block_result, first_row)| {
            let accumulator = &mut *accumulators.lock_local();
            let rows = first_row..first_row + block_result.len() / row_len;
            accumulator.block.read_rows(matrix, rows, &self.columns);
            for (output_index, trees) in trees_by_output.iter().enumerate() {
                accumulator.reset(*method, column_count, max_depth);
                for tree in trees {
                    match method {
                        ShapMethod::Approximate => {
                            accumulator.add_approximate_contributions(executor, tree)?
                        }
                        _ => accumulator.add_exact_contributions(
                            executor,
                            tree,
                            &self.quadrature_rules,
                        )?,
                    }
                }
                let expected_value: f64 = trees.iter().map(|tree| tree.expected_value).sum();
                for (row, row_result) in block_result.chunks_mut(row_len).enumerate() {
                    let output = &mut row_result[output_index * output_len..][..output_len];
                    self.write_row(accumulator, *method, row, |index, value| {
                        output[index] = cast(value / transform.scale);
                    });
                    let margin_index = (first_row + row) * output_count + output_index;
                    let base_margin = base_margins[margin_index % base_margins.len()];
                    let bias = transform.decode(base_margin) + expected_value / transform.scale;
                    output[output.len() - 1] = cast(bias);
                }
            }
            Ok(())
        })?;
        Ok(result)
    }

    /// Returns the length of a feature axis of the result: the features, followed by the bias.
    fn feature_axis_len(&self) -> usize {
        self.ensemble.feature_count + 1
    }

    /// Calls `write_value(index, value)` for each contribution of the used features to `row` of the
    /// block. `index` is relative to the result for that row and the current output.
    #[inline]
    fn write_row(
        &self,
        accumulator: &ShapAccumulator,
        method: ShapMethod,
        row: usize,
        mut write_value: impl FnMut(usize, f64),
    ) {
        let iter_features = || self.columns.iter().map(|column| column.feature).enumerate();
        for (column, feature) in iter_features() {
            let mut value = accumulator.get_shap_value(column, row);
            let mut offset = 0;
            if method == ShapMethod::Interactions {
                offset = feature * self.feature_axis_len();
                // Each feature of a pair gets half of the interaction. The diagonal is the main
                // effect: the SHAP value minus those halves.
                for (other_column, other_feature) in
                    iter_features().filter(|&(other_column, _)| other_column != column)
                {
                    let half = accumulator.get_interaction(column, other_column, row) / 2.0;
                    write_value(offset + other_feature, half);
                    value -= half;
                }
            }
            write_value(offset + feature, value);
        }
    }
}

/// Returns the features that any split uses, in ascending order.
fn find_used_features(ensemble: &Ensemble) -> Vec<u32> {
    let mut is_used = vec![false; ensemble.feature_count];
    for split in ensemble.trees.iter().flat_map(Tree::iter_splits) {
        is_used[split.feature as usize] = true;
    }
    (0..is_used.len() as u32).filter(|&feature| is_used[feature as usize]).collect()
}
