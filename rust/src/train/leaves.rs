//! Recomputes the leaf weights of a grown tree when the leaf rule differs from the grower's.

use std::collections::BTreeSet;

use super::row_sampler::RowSample;
use crate::distributed::Communicator;
use crate::error::Result;
use crate::grow::{OutputGradients, RowPartition, SplitEvaluator, WeightBounds};
use crate::kernels::gradient::{GradientSum, max_abs};
use crate::model::{Ensemble, Node, NodeRef, NodeSplit, Tree};
use crate::objective::{LineSearchRow, Loss, Regularization};
use crate::params::{LeafRule, Params, SplitCriterion};
use crate::threads::Executor;

/// Fits the leaves of one output's tree.
pub(super) struct LeafFitter<'a> {
    pub executor: &'a Executor,
    pub params: &'a Params,
    pub ensemble: &'a Ensemble,
    pub loss: &'a Loss,
    pub communicator: &'a Communicator,
    pub partition: &'a RowPartition,
    pub row_sample: Option<&'a RowSample>,
    pub output_index: usize,
    /// Whether other outputs have the same splits.
    pub is_multi_output: bool,
    /// The output's margins. For a multiclass line search, its one-versus-rest log-odds.
    pub margins: &'a [f32],
}

impl LeafFitter<'_> {
    /// Sets the leaves of `tree`. `gradients` has the true hessians under any split criterion.
    ///
    /// Returns the multiplier if the rule is [`LeafRule::TreeLineSearch`].
    pub fn fit_leaves(&self, tree: &mut Tree, gradients: OutputGradients) -> Result<Option<f32>> {
        let params = self.params.tree.rescale(self.ensemble.label_transform.scale);
        let max_delta_step = params.max_delta_step.unwrap_or(f32::INFINITY);
        let collect_rows = |node_id| self.collect_line_search_rows(node_id, 1.0);
        match self.params.leaf_rule() {
            LeafRule::Newton => self.fit_newton_weights(tree, gradients)?,
            LeafRule::Quantile => self.fit_weights(tree, collect_rows, |rows| {
                Ok(self.loss.compute_quantile_leaf(self.output_index, rows))
            })?,
            LeafRule::LineSearch => {
                let regularization = Regularization {
                    lambda: params.reg_lambda.into(),
                    alpha: params.reg_alpha.into(),
                };
                self.fit_weights(tree, collect_rows, |rows| {
                    let weight = self.find_optimal_step(rows, regularization)?;
                    Ok(weight.clamp(-max_delta_step, max_delta_step))
                })?;
            }
            LeafRule::TreeLineSearch => {
                self.fit_newton_weights(tree, gradients)?;
                let multiplier = self.find_tree_multiplier(tree, max_delta_step)?;
                self.map_leaf_weights(tree, |_, weight| weight * multiplier);
                return Ok(Some(multiplier));
            }
        }
        Ok(None)
    }

    fn find_optimal_step(
        &self,
        rows: &[LineSearchRow],
        regularization: Regularization,
    ) -> Result<f32> {
        self.loss.find_optimal_step(self.executor, self.output_index, rows, regularization)
    }

    /// Finds the factor for all leaf weights of `tree` that minimizes the loss.
    fn find_tree_multiplier(&self, tree: &Tree, max_delta_step: f32) -> Result<f32> {
        let rows_by_leaf =
            self.executor.map(self.estimate_cost_ns(), tree.iter_leaves(), |leaf| {
                Ok(self.collect_line_search_rows(leaf.id, leaf.node.base_weight))
            })?;
        let optimum = self.communicator.gather_and_reduce(
            || rows_by_leaf.concat(),
            // The Newton steps already include the regularization.
            |rows| self.find_optimal_step(rows, Regularization::default()),
        )?;
        let max_weight = max_abs(tree.iter_leaves().map(|leaf| leaf.node.base_weight));
        let upper_bound = max_delta_step / max_weight;
        // A negative multiplier would reverse a monotone constraint.
        let is_monotone = self.params.constraints.has_monotone_constraints();
        let lower_bound = if is_monotone { 0.0 } else { -upper_bound };
        Ok(optimum.min(upper_bound).max(lower_bound))
    }

    fn fit_newton_weights(&self, tree: &mut Tree, gradients: OutputGradients) -> Result<()> {
        let is_newton_criterion = self.params.split_criterion == SplitCriterion::Newton;
        if is_newton_criterion && !self.is_multi_output {
            // The grower has already computed these weights.
            return Ok(());
        }
        let gradient_scale = self.params.get_gradient_scale(self.ensemble.label_transform);
        let params = self.params.tree.rescale(gradient_scale);
        let evaluator = SplitEvaluator::from_gradients(params, &[gradients]);
        let node_sums = self.sum_nodes(tree, &evaluator, gradients)?;
        let bounds = evaluator.compute_tree_bounds(&self.params.constraints, &node_sums, |id| {
            tree.nodes[id].split.as_ref()
        });
        self.map_leaf_weights(tree, |leaf_id, _| {
            evaluator.with_bounds(bounds[leaf_id]).compute_weight(node_sums[leaf_id])
        });
        Ok(())
    }

    /// Sums `gradients` over the rows of each node on all workers. A pruned node gets 0.
    fn sum_nodes(
        &self,
        tree: &Tree,
        evaluator: &SplitEvaluator,
        gradients: OutputGradients,
    ) -> Result<Vec<GradientSum>> {
        let leaf_sums = self.executor.map(self.estimate_cost_ns(), tree.iter_leaves(), |leaf| {
            let rows = self.partition.iter_rows(leaf.id);
            let pairs = rows.map(|row| gradients.gradients[row as usize]);
            Ok((leaf.id, evaluator.quantizer.sum_quantized(pairs)))
        })?;
        let mut node_sums = vec![GradientSum::default(); tree.nodes.len()];
        for (leaf_id, sum) in leaf_sums {
            node_sums[leaf_id] = sum;
        }
        self.communicator.all_reduce_sum(&mut node_sums)?;
        for (id, node) in tree.nodes.iter().enumerate().rev().filter(|(_, node)| !node.is_leaf()) {
            node_sums[id] = node.iter_children().map(|child_id| node_sums[child_id]).sum();
        }
        Ok(node_sums)
    }

    /// Collects a node's rows for a line search in which each margin moves by `direction` per unit.
    fn collect_line_search_rows(&self, node_id: usize, direction: f32) -> Vec<LineSearchRow> {
        let mut search_rows = Vec::with_capacity(self.partition.count_rows(node_id));
        for rows in self.partition.iter_row_slices(node_id) {
            search_rows.extend(rows.iter().map(|&row| {
                let margin = self.margins[row as usize];
                self.loss.make_line_search_row(row, self.output_index, margin, direction)
            }));
        }
        if let Some(row_sample) = self.row_sample {
            search_rows.iter_mut().zip(self.partition.iter_rows(node_id)).for_each(
                |(search_row, row)| search_row.weight *= row_sample.get_weight(row as usize),
            );
        }
        search_rows
    }

    /// Sets each leaf's weight to `compute_weight` of the items that `collect_items` returns for it
    /// in all shards, clamped to satisfy any monotone constraints.
    fn fit_weights<T: bytemuck::Pod + Send + Sync>(
        &self,
        tree: &mut Tree,
        collect_items: impl Fn(usize) -> Vec<T> + Sync,
        compute_weight: impl Fn(&[T]) -> Result<f32> + Sync,
    ) -> Result<()> {
        // The bounds below a constrained split depend on the weights of its two children.
        let leaf_ids = tree.iter_leaves().map(|leaf| leaf.id);
        let constrained_splits =
            tree.iter_splits().filter(|split| self.get_monotone_sign(split) != 0);
        let node_ids: BTreeSet<_> =
            leaf_ids.chain(constrained_splits.flat_map(NodeSplit::children)).collect();
        let node_ids = Vec::from_iter(node_ids);
        let fitted_weights = self.communicator.map_reduce_by_key(
            self.executor,
            self.estimate_cost_ns(),
            node_ids.len(),
            |index| collect_items(node_ids[index]),
            compute_weight,
        )?;
        let mut weights = vec![0.0; tree.nodes.len()];
        for (node_id, weight) in node_ids.into_iter().zip(fitted_weights) {
            weights[node_id] = weight;
        }

        if self.params.constraints.has_monotone_constraints() {
            let bounds = self.compute_weight_bounds(tree, &weights);
            self.map_leaf_weights(tree, |leaf_id, _| bounds[leaf_id].clamp(weights[leaf_id]));
        } else {
            self.map_leaf_weights(tree, |leaf_id, _| weights[leaf_id]);
        }
        Ok(())
    }

    /// Computes each node's monotone bounds for `weights`. The bounds from tree growth are valid
    /// only for the Newton steps.
    fn compute_weight_bounds(&self, tree: &Tree, weights: &[f32]) -> Vec<WeightBounds> {
        let mut bounds = vec![WeightBounds::UNBOUNDED; weights.len()];
        for NodeRef { id, node, .. } in tree.iter_preorder() {
            let Some(split) = &node.split else { continue };
            let [left, right] = split.children();
            let sign = self.get_monotone_sign(split);
            [bounds[left], bounds[right]] =
                bounds[id].get_child_bounds(sign, [weights[left], weights[right]]);
        }
        bounds
    }

    fn get_monotone_sign(&self, split: &NodeSplit) -> i8 {
        self.params.constraints.get_monotone_sign(split.feature as usize)
    }

    /// Replaces each leaf's weight by `transform(leaf_id, weight)`, and updates its value.
    fn map_leaf_weights(&self, tree: &mut Tree, transform: impl Fn(usize, f32) -> f32) {
        let learning_rate = self.params.get_tree_params().learning_rate;
        let leaf_ids: Vec<_> = tree.iter_leaves().map(|leaf| leaf.id).collect();
        for leaf_id in leaf_ids {
            let Node { base_weight, cover, .. } = tree.nodes[leaf_id];
            let weight = transform(leaf_id, base_weight);
            tree.nodes[leaf_id] = Node::new_leaf(weight, learning_rate, cover);
        }
    }

    fn estimate_cost_ns(&self) -> usize {
        2 * self.margins.len()
    }
}
