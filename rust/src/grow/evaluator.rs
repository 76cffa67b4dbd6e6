//! Formulas for the weight and the score of a node.
//!
//! A node with gradient sum G and hessian sum H has the weight (Newton step) `-G / (H + λ)` and
//! the score `G² / (H + λ)`, where G is first soft-thresholded by α. The gain of a split is
//! `score(left) + score(right) - score(parent)`; see `split::rules`.
//!
//! A weight that `max_delta_step` or a monotone bound may have clamped has the score
//! `-(2·G·w + (H + λ)·w² + 2·α·|w|)`, which at the Newton step equals the formula above.
//!
//! Values are rounded to f32 at the same points as in XGBoost, whose hist and exact methods differ
//! in this. Tied gains are common, and ties break identically only if the gains are bitwise
//! identical. `test_random_cases_match_xgboost` pins the rounding.

use super::gradients::OutputGradients;
use super::monotone::{WeightBounds, is_monotone};
use crate::kernels::gradient::{GradientPair, GradientQuantizer, GradientSum};
use crate::kernels::split::gain_filter::GainFilter;
use crate::model::{Node, NodeSplit};
use crate::params::{FeatureConstraints, TreeParams};

/// Evaluates the formulas on the fixed-point sums of one tree.
#[derive(Clone, Copy)]
pub(crate) struct SplitEvaluator {
    pub params: TreeParams,
    pub quantizer: GradientQuantizer,
    /// The reciprocal of `quantizer.gradient_scale`.
    gradient_unit: f64,
    /// The reciprocal of `quantizer.hessian_scale`.
    hessian_unit: f64,
    /// The minimum hessian sum of a child over all outputs, in fixed point. `min_child_weight`
    /// applies to the mean over the outputs. The value is at least 1, so that no child is empty.
    min_hessian: i64,
    /// The number of outputs that have the tree's splits.
    output_count: usize,
    /// Whether scores and gains are rounded as under `tree_method="exact"`.
    is_exact: bool,
    /// The bounds of the node being evaluated, if there are monotone constraints.
    bounds: Option<WeightBounds>,
}

impl SplitEvaluator {
    /// Creates an evaluator that rounds as the hist method does.
    pub fn new(params: TreeParams, quantizer: GradientQuantizer, output_count: usize) -> Self {
        let min_child_weight = f64::from(params.min_child_weight) * output_count as f64;
        let min_hessian = (min_child_weight * quantizer.hessian_scale).ceil();
        Self {
            params,
            quantizer,
            gradient_unit: 1.0 / quantizer.gradient_scale,
            hessian_unit: 1.0 / quantizer.hessian_scale,
            min_hessian: (min_hessian as i64).max(1),
            output_count,
            is_exact: false,
            bounds: None,
        }
    }

    /// Creates an evaluator whose quantizer can sum all pairs of all `outputs` without overflow.
    pub fn from_gradients(params: TreeParams, outputs: &[OutputGradients]) -> Self {
        let output_maxima: Vec<_> = outputs.iter().map(|output| output.max_abs).collect();
        let pair_count = outputs.len() * outputs[0].total_row_count;
        let quantizer = GradientQuantizer::new(pair_count, GradientPair::max_abs(&output_maxima));
        Self::new(params, quantizer, outputs.len())
    }

    pub fn with_exact_rounding(&self, is_exact: bool) -> Self {
        Self { is_exact, ..*self }
    }

    pub fn with_bounds(&self, bounds: Option<WeightBounds>) -> Self {
        Self { bounds, ..*self }
    }

    #[inline(always)]
    pub fn has_bounds(&self) -> bool {
        self.bounds.is_some()
    }

    /// Returns whether the hist method's rule applies that a split under monotone constraints, on
    /// any feature, must give its children different weights.
    #[inline(always)]
    pub fn requires_distinct_weights(&self) -> bool {
        self.bounds.is_some() && !self.is_exact
    }

    /// Returns G.
    #[inline(always)]
    fn dequantize_gradient(&self, sum: GradientSum) -> f64 {
        sum.g as f64 * self.gradient_unit
    }

    /// Returns H + λ.
    #[inline(always)]
    fn compute_regularized_hessian(&self, sum: GradientSum) -> f64 {
        sum.h as f64 * self.hessian_unit + f64::from(self.params.reg_lambda)
    }

    /// Returns G, moved toward 0 by α.
    #[inline(always)]
    fn soft_threshold_gradient(&self, sum: GradientSum) -> f64 {
        let gradient = self.dequantize_gradient(sum);
        let alpha = f64::from(self.params.reg_alpha);
        if gradient.abs() > alpha { gradient - alpha.copysign(gradient) } else { 0.0 }
    }

    /// Returns the sum of the pseudo-residuals, which is -G.
    #[inline(always)]
    pub fn compute_residual_sum(&self, sum: GradientSum) -> f64 {
        -sum.g as f64 * self.gradient_unit
    }

    /// Returns H.
    pub fn compute_cover(&self, sum: GradientSum) -> f32 {
        (sum.h as f64 * self.hessian_unit) as f32
    }

    /// Checks `sum`, which covers all outputs, against `min_child_weight`.
    #[inline(always)]
    pub fn meets_min_child_weight(&self, sum: GradientSum) -> bool {
        sum.h >= self.min_hessian
    }

    pub fn meets_min_samples_leaf(&self, row_count: usize) -> bool {
        row_count >= self.params.min_samples_leaf
    }

    /// Returns whether `sum` can be divided into two sums that meet `min_child_weight`.
    pub fn has_hessian_for_two_children(&self, sum: GradientSum) -> bool {
        sum.h / 2 >= self.min_hessian
    }

    /// Computes the Newton step, limited by `max_delta_step`. It is 0 if H is 0.
    #[inline(always)]
    fn compute_unrounded_weight(&self, sum: GradientSum) -> f64 {
        let limit = self.params.max_delta_step.map_or(f64::INFINITY, f64::from);
        let weight = -self.soft_threshold_gradient(sum) / self.compute_regularized_hessian(sum);
        let weight = if weight.abs() > limit { limit.copysign(weight) } else { weight };
        if sum.h > 0 { weight } else { 0.0 }
    }

    /// Computes the Newton step, limited by `max_delta_step` and by the monotone bounds.
    #[inline(always)]
    pub fn compute_weight(&self, sum: GradientSum) -> f32 {
        let weight = self.compute_unrounded_weight(sum) as f32;
        self.bounds.map_or(weight, |bounds| bounds.clamp(weight))
    }

    /// Computes the weight that is optimal for two siblings together. Each has its own penalties.
    fn compute_pooled_weight(&self, parent_sum: GradientSum) -> f32 {
        let reg_lambda = 2.0 * self.params.reg_lambda;
        let reg_alpha = 2.0 * self.params.reg_alpha;
        let params = TreeParams { reg_lambda, reg_alpha, ..self.params };
        Self { params, ..*self }.compute_weight(parent_sum)
    }

    /// Computes the weights of the left and the right child. If their order would violate
    /// `monotone_sign`, both get the pooled weight.
    #[inline(always)]
    pub fn compute_child_weights(
        &self,
        monotone_sign: i8,
        [left_sum, right_sum]: [GradientSum; 2],
    ) -> [f32; 2] {
        let weights = [self.compute_weight(left_sum), self.compute_weight(right_sum)];
        if is_monotone(monotone_sign, weights) {
            weights
        } else {
            [self.compute_pooled_weight(left_sum + right_sum); 2]
        }
    }

    /// Computes the monotone bounds of the left and the right child.
    pub fn compute_child_bounds(
        &self,
        monotone_sign: i8,
        child_sums: [GradientSum; 2],
    ) -> [Option<WeightBounds>; 2] {
        self.bounds.map_or([None; 2], |bounds| {
            let child_weights = self.compute_child_weights(monotone_sign, child_sums);
            bounds.get_child_bounds(monotone_sign, child_weights).map(Some)
        })
    }

    /// Computes one output's monotone bounds for each node of a finished tree. `node_sums` and the
    /// argument of `get_split` are indexed by node id.
    pub fn compute_tree_bounds<'a>(
        &self,
        constraints: &FeatureConstraints,
        node_sums: &[GradientSum],
        get_split: impl Fn(usize) -> Option<&'a NodeSplit>,
    ) -> Vec<Option<WeightBounds>> {
        let mut bounds = vec![WeightBounds::for_root(constraints); node_sums.len()];
        for id in 0..node_sums.len() {
            let Some(split) = get_split(id) else { continue };
            let [left, right] = split.children();
            let monotone_sign = constraints.get_monotone_sign(split.feature as usize);
            [bounds[left], bounds[right]] = self
                .with_bounds(bounds[id])
                .compute_child_bounds(monotone_sign, [node_sums[left], node_sums[right]]);
        }
        bounds
    }

    /// Computes `-G / H`, by which categories are sorted. It is 0 if H is 0.
    #[inline(always)]
    pub fn compute_unregularized_weight(&self, sum: GradientSum) -> f32 {
        let weight = self.compute_residual_sum(sum) / (sum.h as f64 * self.hessian_unit);
        if sum.h > 0 { weight as f32 } else { 0.0 }
    }

    pub fn create_leaf(&self, sum: GradientSum) -> Node {
        Node::new_leaf(self.compute_weight(sum), self.params.learning_rate, self.compute_cover(sum))
    }

    /// Returns whether [`Self::compute_score`] equals [`Self::compute_unclamped_score`].
    #[inline(always)]
    pub fn has_unclamped_scores(&self) -> bool {
        !self.is_exact && self.bounds.is_none() && self.params.max_delta_step.is_none()
    }

    /// Computes `G² / (H + λ)`. It is 0 if H is 0.
    #[inline(always)]
    pub fn compute_unclamped_score(&self, sum: GradientSum) -> f64 {
        let gradient = self.soft_threshold_gradient(sum);
        let score = gradient * gradient / self.compute_regularized_hessian(sum);
        if sum.h > 0 { score } else { 0.0 }
    }

    /// Evaluates the score of a clamped weight. The caller chooses how `squared_weight` is rounded.
    #[inline(always)]
    fn evaluate_score_polynomial(&self, sum: GradientSum, weight: f64, squared_weight: f64) -> f64 {
        -(2.0 * self.dequantize_gradient(sum) * weight
            + self.compute_regularized_hessian(sum) * squared_weight
            + 2.0 * f64::from(self.params.reg_alpha) * weight.abs())
    }

    /// Computes the score of a node that has the given `weight`. XGBoost squares it in f32.
    #[inline(always)]
    pub fn compute_score_at_weight(&self, sum: GradientSum, weight: f32) -> f64 {
        self.evaluate_score_polynomial(sum, weight.into(), (weight * weight).into())
    }

    #[inline(always)]
    pub fn compute_score(&self, sum: GradientSum) -> f64 {
        if self.has_unclamped_scores() {
            self.compute_unclamped_score(sum)
        } else if self.is_exact || self.bounds.is_some() {
            self.round_score(self.compute_score_at_weight(sum, self.compute_weight(sum)))
        } else {
            let weight = self.compute_unrounded_weight(sum);
            self.evaluate_score_polynomial(sum, weight, weight * weight)
        }
    }

    /// Rounds a score, or a sum of scores, to the method's precision: f32 for exact, f64 for hist.
    #[inline(always)]
    pub fn round_score(&self, score: f64) -> f64 {
        if self.is_exact { f64::from(score as f32) } else { score }
    }

    /// Computes the lowest gain that XGBoost distinguishes from the rounding error of the scores.
    /// It is positive.
    pub fn compute_min_significant_gain(&self, parent_score: f64) -> f32 {
        let epsilon = if self.is_exact {
            f32::EPSILON.into()
        } else {
            f64::EPSILON * self.output_count as f64
        };
        let tolerance = epsilon * parent_score.abs();
        let rounded = tolerance as f32;
        if f64::from(rounded) > tolerance { rounded } else { rounded.next_up() }
    }

    /// Creates the filter for the splits of a node whose gradient sum is `total`.
    pub fn create_gain_filter(&self, total: GradientSum) -> GainFilter {
        // The unclamped score is the maximum over all weights, so it bounds a clamped weight's.
        let alpha = f64::from(self.params.reg_alpha);
        let lambda = f64::from(self.params.reg_lambda);
        GainFilter::new(
            total,
            lambda * self.quantizer.hessian_scale,
            alpha * self.quantizer.gradient_scale,
            self.min_hessian,
        )
    }

    /// Computes the filter's threshold, in fixed-point units, such that every split passes whose
    /// gain can reach `min_gain`.
    pub fn compute_score_threshold(&self, parent_score: f64, min_gain: f32) -> f64 {
        // Several times the f32 rounding error of a gain, relative to the scores in it.
        const RELATIVE_TOLERANCE: f64 = 1.0 / (1 << 20) as f64;
        let min_gain = f64::from(min_gain);
        let tolerance = RELATIVE_TOLERANCE * (parent_score.abs() + min_gain);
        let gradient_scale = self.quantizer.gradient_scale;
        (parent_score + min_gain - tolerance)
            * (gradient_scale * gradient_scale * self.hessian_unit)
    }
}
