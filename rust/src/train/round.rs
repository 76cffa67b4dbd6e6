//! One boosting round.
//!
//! All trees of a round are fitted to the same gradients. Outputs that have the same splits form
//! an output group, and each group grows `num_parallel_tree` trees.

use std::ops::Range;
use std::sync::Arc;

use super::dart::DropSet;
use super::leaves::LeafFitter;
use super::row_sampler::{RowSample, RowSampler, reweight_gradients};
use super::trainer::{CustomGradients, Trainer};
use crate::data::{ActiveRows, FeatureMatrix};
use crate::error::{Error, Result};
use crate::grow::{FeatureSampler, GrownTree, OutputGradients, TreeGrower};
use crate::kernels::gradient::{GradientPair, max_abs};
use crate::model::Tree;
use crate::objective::OneVsRestLogOdds;
use crate::params::{LeafMethod, LeafRule, Params, SplitCriterion};
use crate::predict::Predictor;
use crate::threads::Executor;

/// The finished trees of an output group, reported while the grower still has their row partition.
pub(crate) struct TreeEvent<'a> {
    pub grower: &'a TreeGrower,
    pub output_group: Range<usize>,
    pub parallel_tree_index: usize,
    /// The gradients that split finding used.
    pub gradients: &'a [OutputGradients<'a>],
    pub grown_tree: &'a GrownTree,
    pub(super) row_sample: Option<&'a RowSample>,
    /// One for each output in the group.
    pub fitted_trees: &'a [FittedTree],
}

/// One output's tree, with its final leaf values.
pub(crate) struct FittedTree {
    pub tree: Tree,
    /// The factor that `leaf_method="tree_line_search"` applied to the leaves.
    pub multiplier: Option<f32>,
}

/// The state that the trees of a round have in common. Vectors are indexed by output.
struct RoundState {
    index: usize,
    max_abs_gradients: Vec<GradientPair>,
    /// Present for a multiclass line search.
    log_odds: Option<OneVsRestLogOdds>,
    /// The margins that leaves are fitted from, if they differ from the trainer's current ones.
    start_margins: Vec<Option<Vec<f32>>>,
    trees: Vec<Vec<Tree>>,
}

impl Trainer {
    /// Adds one round, and reports each tree to `observer`. Only DART needs the training `matrix`.
    pub(crate) fn boost_round(
        &mut self,
        executor: &Executor,
        matrix: Option<&FeatureMatrix>,
        custom_gradients: Option<CustomGradients>,
        mut observer: impl FnMut(TreeEvent) -> Result<()>,
    ) -> Result<()> {
        self.seek_rng(executor)?;
        let drop_set = DropSet::sample(&self.params, &self.ensemble, &mut self.rng);
        let drops_trees = !drop_set.trees.is_empty();
        if custom_gradients.is_none() && (drops_trees || self.are_margins_stale) {
            let matrix = matrix.expect("DART requires the training matrix");
            self.recompute_margins(executor, matrix, &drop_set)?;
        }
        self.are_margins_stale |= drops_trees;

        let mut max_abs_gradients = match custom_gradients {
            Some(gradients) => self.set_custom_gradients(gradients)?,
            None => self.compute_gradients(executor)?,
        };
        self.shard.communicator().all_reduce_max_abs(&mut max_abs_gradients)?;
        let output_count = self.output_count();
        let needs_log_odds =
            self.params.leaf_method != LeafMethod::Newton && self.params.objective.is_multiclass();
        let mut round = RoundState {
            index: self.ensemble.round_count(),
            max_abs_gradients,
            log_odds: needs_log_odds
                .then(|| OneVsRestLogOdds::new(executor, &self.margins))
                .transpose()?,
            start_margins: vec![None; output_count],
            trees: vec![vec![]; output_count],
        };
        let group_size = self.params.get_outputs_per_tree(output_count)?;
        for first_output in (0..output_count).step_by(group_size) {
            let output_group = first_output..first_output + group_size;
            for index in 0..self.ensemble.parallel_tree_count {
                self.add_tree(executor, &mut round, output_group.clone(), index, &mut observer)?;
            }
            round.start_margins[output_group].fill(None);
        }
        let rng_position = Some(self.rng.position());
        let transform = self.ensemble.label_transform;
        let has_unscaled_gains = self.params.get_gradient_scale(transform) != transform.scale;
        let trees = round.trees.into_iter().flatten();
        let new_trees = trees.map(|tree| Tree { rng_position, has_unscaled_gains, ..tree });
        drop_set.commit_round(&mut self.ensemble, new_trees.collect());
        Ok(())
    }

    /// Recomputes the margins without the dropped trees.
    ///
    /// Summing all trees again makes a resumed fit bitwise identical to an uninterrupted one.
    fn recompute_margins(
        &mut self,
        executor: &Executor,
        matrix: &FeatureMatrix,
        drop_set: &DropSet,
    ) -> Result<()> {
        let mut margins = match &self.base_margins {
            Some(base_margins) => base_margins.clone(),
            None => self.ensemble.compute_base_margins().repeat(self.row_count()),
        };
        let predictor = Predictor::new(Arc::new(drop_set.zero_dropped_trees(&self.ensemble)));
        let matrix = matrix.select_rows(&self.active_rows);
        predictor.add_to_margins(executor, &matrix, &mut margins)?;
        self.margins = ActiveRows::All.transpose_to_outputs(&margins, self.output_count());
        self.are_margins_stale = false;
        Ok(())
    }

    /// Grows one tree structure, fits its leaves for each output, and updates the margins.
    fn add_tree(
        &mut self,
        executor: &Executor,
        round: &mut RoundState,
        output_group: Range<usize>,
        parallel_tree_index: usize,
        observer: &mut impl FnMut(TreeEvent) -> Result<()>,
    ) -> Result<()> {
        let params = &self.params;
        let shard = &self.shard;
        let parallel_tree_count = self.ensemble.parallel_tree_count;

        // Sample the rows, and weight their gradients accordingly.
        let get_output_gradients = |output_index: usize| OutputGradients {
            gradients: &self.gradients[output_index],
            max_abs: round.max_abs_gradients[output_index],
            total_row_count: shard.total_row_count(),
        };
        let mut loss_gradients: Vec<_> = output_group.clone().map(get_output_gradients).collect();
        let row_sampler = RowSampler {
            executor,
            params,
            input_shard: &self.input_shard,
            active_rows: &self.active_rows,
        };
        let row_sample = row_sampler.sample_rows(&mut self.rng, &loss_gradients)?;
        let row_sample = RowSample::exclude_holdout(row_sample, self.holdout_mask.as_deref());
        let row_sample = row_sample.as_ref();
        if let Some(row_sample) = row_sample.filter(|sample| sample.is_weighted()) {
            loss_gradients = reweight_gradients(
                executor,
                shard.communicator(),
                &loss_gradients,
                &mut self.sampled_gradient_buffers,
                |_, first_row, pairs| row_sample.apply_weights(first_row, pairs),
            )?;
        }
        let split_gradients = match params.split_criterion {
            SplitCriterion::Newton => loss_gradients.clone(),
            // With each row's weight as its hessian, the gain is the decrease in squared error.
            SplitCriterion::SquaredError => reweight_gradients(
                executor,
                shard.communicator(),
                &loss_gradients,
                &mut self.criterion_gradient_buffers,
                |index_in_group, first_row, pairs| {
                    for (pair, row) in pairs.iter_mut().zip(first_row..) {
                        pair.h = self.loss.get_weight(row, output_group.start + index_in_group)
                            * row_sample.map_or(1.0, |sample| sample.get_weight(row));
                    }
                },
            )?,
        };
        if !split_gradients.iter().all(has_finite_gain_bound) {
            return Err(make_overflow_error(round.index, params));
        }

        // Find the splits.
        let feature_sampler = FeatureSampler::new(self.ensemble.feature_count, params, &self.rng);
        let out_of_bag = row_sample.map(|sample| &sample.out_of_bag[..]);
        let grown_tree =
            self.grower.grow_tree(executor, &split_gradients, out_of_bag, feature_sampler)?;
        self.rng.discard(grown_tree.feature_sampler.count_draws());

        // Fit each output's leaves, and add them to its margins.
        let mut fitted_trees = vec![];
        for (output_index, &gradients) in output_group.clone().zip(&loss_gradients) {
            if parallel_tree_index == 0 {
                // Parallel trees must all be fitted from the margins at the start of the round.
                let needs_copy = parallel_tree_count > 1 && params.leaf_rule() != LeafRule::Newton;
                round.start_margins[output_index] = match &mut round.log_odds {
                    Some(log_odds) => Some(log_odds.compute_next_class(executor, &self.margins)?),
                    None => needs_copy.then(|| self.margins[output_index].clone()),
                };
            }
            let leaf_fitter = LeafFitter {
                executor,
                params,
                ensemble: &self.ensemble,
                loss: &self.loss,
                communicator: shard.communicator(),
                partition: self.grower.partition(),
                row_sample,
                output_index,
                is_multi_output: output_group.len() > 1,
                margins: round.start_margins[output_index]
                    .as_ref()
                    .unwrap_or(&self.margins[output_index]),
            };
            let mut tree = grown_tree.tree.clone();
            // The row sample of a small dataset can be empty. The single leaf then stays 0.
            let multiplier = if self.grower.is_sample_empty() {
                None
            } else {
                leaf_fitter.fit_leaves(&mut tree, gradients)?
            };
            self.margin_bounds[output_index] +=
                max_abs(tree.iter_leaves().map(|leaf| leaf.node.value));
            if !self.margin_bounds[output_index].is_finite() {
                return Err(make_overflow_error(round.index, params));
            }
            self.grower.partition().add_leaf_values(
                executor,
                &tree,
                &mut self.margins[output_index],
            )?;
            fitted_trees.push(FittedTree { tree, multiplier });
        }

        observer(TreeEvent {
            grower: &self.grower,
            output_group: output_group.clone(),
            parallel_tree_index,
            gradients: &split_gradients,
            grown_tree: &grown_tree,
            row_sample,
            fitted_trees: &fitted_trees,
        })?;
        for (output_index, fitted) in output_group.zip(fitted_trees) {
            round.trees[output_index].push(fitted.tree);
        }
        Ok(())
    }
}

/// Returns whether no gain can overflow. A gain squares a sum of gradients in `f32`.
fn has_finite_gain_bound(gradients: &OutputGradients) -> bool {
    let row_count = gradients.total_row_count as f32;
    let GradientPair { g, h } = gradients.max_abs;
    (g * row_count).powi(2).is_finite() && (h * row_count).is_finite()
}

fn make_overflow_error(round_index: usize, params: &Params) -> Error {
    Error::InvalidInput(format!(
        "the scores overflowed float32 in round {round_index}, with learning_rate={:?}. Decrease \
         learning_rate, increase reg_lambda, or scale down very large weights, labels or base \
         scores.",
        params.tree.learning_rate
    ))
}
