//! The validity and the gain of a split. Every split finder and the report use these definitions.
//!
//! A split must satisfy `min_child_weight` and `min_samples_leaf`. A single-output split must also
//! satisfy `monotone_constraints`. A multi-output split need not: an output whose children would
//! violate the constraint gets the same weight in both.

use crate::grow::evaluator::SplitEvaluator;
use crate::grow::monotone::{WeightBounds, is_monotone};
use crate::kernels::gradient::{BinStats, GradientSum};
use crate::kernels::run_vectorized;

/// A parameter that can forbid a split.
#[derive(Clone, Copy)]
pub(crate) enum Constraint {
    MinChildWeight,
    MinSamplesLeaf,
    Monotone,
}

impl Constraint {
    pub fn get_param_name(self) -> &'static str {
        match self {
            Self::MinChildWeight => "min_child_weight",
            Self::MinSamplesLeaf => "min_samples_leaf",
            Self::Monotone => "monotone_constraints",
        }
    }

    #[inline(always)]
    fn check(self, is_satisfied: bool) -> Result<(), Self> {
        if is_satisfied { Ok(()) } else { Err(self) }
    }
}

/// Checks both children against `min_samples_leaf`. `left_row_count` is `None` if bins do not
/// count rows, which is the case only when the parameter has no effect.
#[inline(always)]
pub(super) fn check_row_counts(
    evaluator: &SplitEvaluator,
    left_row_count: Option<usize>,
    node_row_count: usize,
) -> Result<(), Constraint> {
    Constraint::MinSamplesLeaf.check(left_row_count.is_none_or(|left_row_count| {
        evaluator.meets_min_samples_leaf(left_row_count.min(node_row_count - left_row_count))
    }))
}

/// Checks both children against `min_child_weight`, and then against `min_samples_leaf`. The sums
/// cover all outputs.
#[inline(always)]
fn check_child_sizes(
    evaluator: &SplitEvaluator,
    [left_sum, right_sum]: [GradientSum; 2],
    left_row_count: Option<usize>,
    node_row_count: usize,
) -> Result<(), Constraint> {
    Constraint::MinChildWeight.check(
        evaluator.meets_min_child_weight(left_sum) && evaluator.meets_min_child_weight(right_sum),
    )?;
    check_row_counts(evaluator, left_row_count, node_row_count)
}

/// The rules for the splits of one single-output node. A split is identified by its left child.
#[derive(Clone, Copy)]
pub(crate) struct SplitRules {
    /// The evaluator with the node's monotone bounds.
    pub evaluator: SplitEvaluator,
    node_sum: GradientSum,
    node_row_count: usize,
    pub parent_score: f64,
}

impl SplitRules {
    pub fn new(evaluator: SplitEvaluator, node_sum: GradientSum, node_row_count: usize) -> Self {
        Self {
            evaluator,
            node_sum,
            node_row_count,
            parent_score: evaluator.compute_score(node_sum),
        }
    }

    /// Returns whether the right child meets `min_child_weight`.
    #[inline(always)]
    pub fn is_right_hessian_sufficient(&self, left_sum: GradientSum) -> bool {
        self.evaluator.meets_min_child_weight(self.node_sum - left_sum)
    }

    /// Checks both children against `min_child_weight`, and then against `min_samples_leaf`.
    #[inline(always)]
    pub fn check_child_sizes<T: BinStats>(&self, left: T) -> Result<(), Constraint> {
        let child_sums = [left.sum(), self.node_sum - left.sum()];
        check_child_sizes(&self.evaluator, child_sums, left.row_count(), self.node_row_count)
    }

    /// Checks that the children's weights are ordered as the feature's `monotone_sign` requires,
    /// and that they differ if the evaluator requires it.
    ///
    /// This is separate from [`Self::check_child_sizes`] because it costs two divisions, which a
    /// finder spends only on a candidate whose gain is high enough.
    #[inline]
    pub fn check_monotonicity(
        &self,
        monotone_sign: i8,
        left_sum: GradientSum,
    ) -> Result<(), Constraint> {
        let allows_equal_weights = !self.evaluator.requires_distinct_weights();
        if monotone_sign == 0 && allows_equal_weights {
            return Ok(());
        }
        let left_weight = self.evaluator.compute_weight(left_sum);
        let right_weight = self.evaluator.compute_weight(self.node_sum - left_sum);
        Constraint::Monotone.check(
            is_monotone(monotone_sign, [left_weight, right_weight])
                && (allows_equal_weights || left_weight != right_weight),
        )
    }

    #[inline]
    pub fn compute_gain(&self, left_sum: GradientSum) -> f32 {
        let left_score = self.evaluator.compute_score(left_sum);
        let right_score = self.evaluator.compute_score(self.node_sum - left_sum);
        (self.evaluator.round_score(left_score + right_score) - self.parent_score) as f32
    }
}

/// The state of one output in a node.
#[derive(Clone, Copy)]
pub(crate) struct NodeOutput {
    pub sum: GradientSum,
    /// `None` without monotone constraints.
    pub bounds: Option<WeightBounds>,
}

/// The rules for the splits of one multi-output node. The gain is summed over the outputs in f64.
#[derive(Clone, Copy)]
pub(crate) struct MultiOutputSplitRules<'a> {
    pub evaluator: &'a SplitEvaluator,
    pub outputs: &'a [NodeOutput],
    /// The sum over all outputs.
    node_sum: GradientSum,
    node_row_count: usize,
    pub parent_score: f64,
}

impl<'a> MultiOutputSplitRules<'a> {
    pub fn new(
        evaluator: &'a SplitEvaluator,
        outputs: &'a [NodeOutput],
        node_row_count: usize,
    ) -> Self {
        let node_sum = outputs.iter().map(|output| output.sum).sum();
        let parent_score = compute_node_score(evaluator, outputs);
        Self { evaluator, outputs, node_sum, node_row_count, parent_score }
    }

    /// Checks both children against `min_child_weight`, and then against `min_samples_leaf`.
    /// `left_sum` covers all outputs.
    #[inline(always)]
    pub fn check_child_sizes(
        &self,
        left_sum: GradientSum,
        left_row_count: Option<usize>,
    ) -> Result<(), Constraint> {
        let child_sums = [left_sum, self.node_sum - left_sum];
        check_child_sizes(self.evaluator, child_sums, left_row_count, self.node_row_count)
    }

    /// Computes the gain of one split from its left sum for each output.
    pub fn compute_gain(
        &self,
        monotone_sign: i8,
        left_sums: impl Iterator<Item = GradientSum>,
    ) -> f32 {
        let scores = left_sums.zip(self.outputs).map(|(left_sum, output)| {
            let evaluator = self.evaluator.with_bounds(output.bounds);
            score_children(&evaluator, monotone_sign, [left_sum, output.sum - left_sum])
        });
        self.convert_score_to_gain(scores.sum())
    }

    /// Adds the term of one output to the children's score of many splits. Split `i` has the left
    /// sum `left_stats[i] + common_left_sum`.
    pub fn add_children_scores<T: BinStats>(
        &self,
        output_index: usize,
        monotone_sign: i8,
        left_stats: &[T],
        common_left_sum: GradientSum,
        scores: &mut [f64],
    ) {
        // Local copies cannot alias `scores`, so the loop keeps them in registers.
        let NodeOutput { sum: node_sum, bounds } = self.outputs[output_index];
        let evaluator = self.evaluator.with_bounds(bounds);
        run_vectorized(
            #[inline(always)]
            || {
                let splits = scores.iter_mut().zip(left_stats.iter().map(|left| {
                    let left_sum = left.sum() + common_left_sum;
                    [left_sum, node_sum - left_sum]
                }));
                // The common case has its own loop, without branches, so that it is vectorized.
                if evaluator.has_unclamped_scores() {
                    for (score, [left_sum, right_sum]) in splits {
                        *score += evaluator.compute_unclamped_score(left_sum)
                            + evaluator.compute_unclamped_score(right_sum);
                    }
                } else {
                    for (score, child_sums) in splits {
                        *score += score_children(&evaluator, monotone_sign, child_sums);
                    }
                }
            },
        );
    }

    /// Returns the gain of a split whose children have `children_score` over all outputs.
    #[inline(always)]
    pub fn convert_score_to_gain(&self, children_score: f64) -> f32 {
        (children_score - self.parent_score) as f32
    }
}

/// Computes the score of a node, summed over its `outputs`.
pub(crate) fn compute_node_score(evaluator: &SplitEvaluator, outputs: &[NodeOutput]) -> f64 {
    outputs
        .iter()
        .map(|output| evaluator.with_bounds(output.bounds).compute_score(output.sum))
        .sum()
}

/// Computes one output's term in the score of both children of a multi-output split. `evaluator`
/// has that output's bounds.
#[inline(always)]
fn score_children(
    evaluator: &SplitEvaluator,
    monotone_sign: i8,
    child_sums @ [left_sum, right_sum]: [GradientSum; 2],
) -> f64 {
    if !evaluator.has_bounds() {
        return evaluator.compute_score(left_sum) + evaluator.compute_score(right_sum);
    }
    let [left_weight, right_weight] = evaluator.compute_child_weights(monotone_sign, child_sums);
    evaluator.compute_score_at_weight(left_sum, left_weight)
        + evaluator.compute_score_at_weight(right_sum, right_weight)
}
