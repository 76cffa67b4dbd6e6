//! A boosted ensemble: its trees, their arrangement by round and output, and the base score.

use std::ops::Range;

use super::tree::{Node, NodeSplit, Tree};
use crate::data::{AffineTransform, CategoryCounts};
use crate::error::{Result, bail};
use crate::params::Objective;

/// An additive model. An output's margin is its base margin plus one leaf value per tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Ensemble {
    pub objective: Objective,
    pub feature_count: usize,
    /// The number of categories of each categorical feature.
    pub category_counts: CategoryCounts,
    /// The intercept of each output: a prediction, or a margin for multiclass objectives.
    pub base_score: Vec<f32>,
    /// Whether the model comes from the file of an XGBoost version whose link differs from that of
    /// 3.5: it does not clamp this `base_score`, or it computes AFT's exponential in `f64`.
    pub has_legacy_link: bool,
    /// Maps the user's labels to the scale of `base_score` and the leaf values.
    pub label_transform: AffineTransform,
    /// The number of trees per output per round (`num_parallel_tree`).
    pub parallel_tree_count: usize,
    /// Ordered by round, then by output.
    pub trees: Vec<Tree>,
}

impl Ensemble {
    pub fn output_count(&self) -> usize {
        self.base_score.len()
    }

    pub fn round_count(&self) -> usize {
        self.trees.len() / self.trees_per_round()
    }

    pub(crate) fn trees_per_round(&self) -> usize {
        self.output_count() * self.parallel_tree_count
    }

    /// Returns whether XGBoost 3.5's link would change the predictions by more than rounding.
    pub fn has_incompatible_link(&self) -> bool {
        self.objective == Objective::UnsortedQuantiles
            || (self.has_legacy_link && self.objective != Objective::Aft)
    }

    /// Returns an error unless `column_count` equals the model's number of features.
    pub(crate) fn check_feature_count(&self, column_count: usize) -> Result<()> {
        if column_count != self.feature_count {
            bail!(
                "X has {column_count} columns, but the model was fitted on {}",
                self.feature_count
            );
        }
        Ok(())
    }

    /// Returns the indices of the trees that belong to `rounds`.
    pub fn get_tree_range(&self, rounds: Range<usize>) -> Range<usize> {
        let trees_per_round = self.trees_per_round();
        rounds.start * trees_per_round..rounds.end * trees_per_round
    }

    /// Returns the index of the output that tree `tree_index` contributes to.
    pub fn get_output_index(&self, tree_index: usize) -> usize {
        tree_index / self.parallel_tree_count % self.output_count()
    }

    /// Validates XGBoost's `iteration_range` and converts it to a range of rounds. An `end` of 0
    /// means the number of rounds.
    pub fn resolve_iteration_range(&self, (start, end): (i128, i128)) -> Result<Range<usize>> {
        let round_count = self.round_count() as i128;
        let resolved_end = if end == 0 { round_count } else { end };
        if !(0 <= start && start <= resolved_end && resolved_end <= round_count) {
            bail!(
                "iteration_range is ({start}, {end}), but it must satisfy \
                 0 <= start <= end <= {round_count}, the number of boosting rounds"
            );
        }
        Ok(start as usize..resolved_end as usize)
    }

    /// Returns a copy with the same base score and only the trees of `rounds`.
    pub fn slice_rounds(&self, rounds: impl IntoIterator<Item = usize>) -> Self {
        let get_round_trees =
            |round_index: usize| &self.trees[self.get_tree_range(round_index..round_index + 1)];
        Self {
            trees: rounds.into_iter().flat_map(get_round_trees).cloned().collect(),
            category_counts: self.category_counts.clone(),
            base_score: self.base_score.clone(),
            ..*self
        }
    }

    /// Returns the gain of a split of `tree` on the scale of the user's labels.
    pub fn unscale_gain(&self, tree: &Tree, split: &NodeSplit) -> f64 {
        let scale = if tree.has_unscaled_gains { 1.0 } else { self.label_transform.scale };
        f64::from(split.gain) / scale / scale
    }

    /// Returns the value of `leaf` on the scale of the user's labels.
    pub fn unscale_value(&self, leaf: &Node) -> f64 {
        f64::from(leaf.value) / self.label_transform.scale
    }

    /// Converts `base_score` to the initial margin of each output.
    pub fn compute_base_margins(&self) -> Vec<f32> {
        if self.has_legacy_link {
            return self.objective.compute_base_margins(&self.base_score);
        }
        let scores = self.base_score.iter().map(|&score| self.objective.clamp_base_score(score));
        self.objective.compute_base_margins(&scores.collect::<Vec<_>>())
    }
}
