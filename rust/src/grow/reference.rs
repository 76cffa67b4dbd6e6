//! A naive tree grower, against which the tests compare the optimized one.
//!
//! It uses no histograms, gain filter, upper bounds or threads: it sorts the rows of a node by each
//! feature and scores every split in XGBoost's order. It shares no code with `split::rules`, and it
//! has its own formulas for weights, scores and the minimum gain.

use ndarray::Array2;

use super::evaluator::SplitEvaluator;
use super::feature_sampler::{FeatureSampler, FeatureSet};
use super::monotone::WeightBounds;
use super::split::finder::compute_exact_threshold;
use crate::data::{CategoryCounts, CategorySet};
use crate::kernels::gradient::{GradientPair, GradientSum};
use crate::model::{NodeSplit, SplitCondition, Tree};
use crate::params::GrowPolicy;

pub(super) struct ReferenceGrower<'a> {
    pub matrix: &'a Array2<f32>,
    pub category_counts: &'a CategoryCounts,
    /// The cuts of each feature, or `None` for the exact method.
    pub cuts: Option<&'a [Vec<f32>]>,
    /// The gradient pairs of each output.
    pub outputs: &'a [Vec<GradientPair>],
    pub out_of_bag: &'a [u8],
    pub evaluator: SplitEvaluator,
    pub feature_sampler: FeatureSampler,
}

struct ReferenceNode {
    depth: usize,
    rows: Vec<usize>,
    /// The monotone bounds of each output.
    bounds: Vec<Option<WeightBounds>>,
}

struct SplittableNode {
    id: usize,
    node: ReferenceNode,
    split: NodeSplit,
}

/// A candidate split, with the left child of one output.
struct ReferenceSplit {
    condition: SplitCondition,
    default_left: bool,
    left_sum: GradientSum,
    left_row_count: usize,
}

impl ReferenceGrower<'_> {
    pub fn grow_tree(&mut self) -> Tree {
        let params = self.evaluator.params;
        let rows = (0..self.matrix.nrows()).filter(|&row| self.out_of_bag[row] == 0).collect();
        let is_constrained = self.feature_sampler.constraints.has_monotone_constraints();
        let bounds = vec![is_constrained.then_some(WeightBounds::UNBOUNDED); self.outputs.len()];
        let mut new_nodes = vec![ReferenceNode { depth: 0, rows, bounds }];
        let mut tree = Tree::new(vec![]);
        let mut splittable_nodes = vec![];
        loop {
            for node in new_nodes {
                let id = tree.nodes.len();
                // Only the splits of a multi-output tree are meaningful.
                let bounds = node.bounds[0].filter(|_| self.outputs.len() == 1);
                let evaluator = self.evaluator.with_bounds(bounds);
                tree.nodes.push(evaluator.create_leaf(self.sum_all_outputs(&node.rows)));
                if params.max_depth.is_none_or(|max_depth| node.depth < max_depth) {
                    let features = self.feature_sampler.sample_node_features(id);
                    let split = self.find_best_split(&node, &features);
                    splittable_nodes.extend(split.map(|split| SplittableNode { id, node, split }));
                }
            }
            let leaf_count = tree.nodes.len().div_ceil(2);
            if splittable_nodes.is_empty() || params.max_leaves == Some(leaf_count) {
                break;
            }
            let get_gain = |index: usize| splittable_nodes[index].split.gain;
            let next_index = match params.grow_policy {
                GrowPolicy::Depthwise => 0,
                // Among equal gains, `min_by` returns the first.
                GrowPolicy::Lossguide => (0..splittable_nodes.len())
                    .min_by(|&first, &second| get_gain(second).total_cmp(&get_gain(first)))
                    .unwrap(),
            };
            let SplittableNode { id, node, split } = splittable_nodes.remove(next_index);
            new_nodes = self.create_children(&node, &split);
            let has_splittable_child = new_nodes.iter().any(|child| {
                self.evaluator.has_hessian_for_two_children(self.sum_all_outputs(&child.rows))
            });
            self.feature_sampler.record_split(id, split.feature, has_splittable_child);
            tree.nodes[id].split = Some(NodeSplit { left_child: tree.nodes.len() as u32, ..split });
        }
        tree.prune(params.gamma);
        tree
    }

    fn create_children(&self, parent: &ReferenceNode, split: &NodeSplit) -> Vec<ReferenceNode> {
        let (left_rows, right_rows): (Vec<_>, Vec<_>) =
            parent.rows.iter().partition(|&&row| goes_left(self.matrix, row, split));
        let monotone_sign =
            self.feature_sampler.constraints.get_monotone_sign(split.feature as usize);
        let split_bounds = |(output_index, &bounds): (usize, &Option<WeightBounds>)| {
            let sums = [&left_rows, &right_rows].map(|rows| self.sum_rows(output_index, rows));
            let weights = self.compute_child_weights(bounds, monotone_sign, sums);
            bounds.map(|bounds| bounds.get_child_bounds(monotone_sign, weights))
        };
        let child_bounds: Vec<_> = parent.bounds.iter().enumerate().map(split_bounds).collect();
        let create_child = |side: usize, rows| ReferenceNode {
            depth: parent.depth + 1,
            rows,
            bounds: child_bounds.iter().map(|bounds| bounds.map(|bounds| bounds[side])).collect(),
        };
        vec![create_child(0, left_rows), create_child(1, right_rows)]
    }

    fn sum_rows(&self, output_index: usize, rows: &[usize]) -> GradientSum {
        rows.iter()
            .map(|&row| self.evaluator.quantizer.quantize(self.outputs[output_index][row]))
            .sum()
    }

    fn sum_all_outputs(&self, rows: &[usize]) -> GradientSum {
        (0..self.outputs.len()).map(|output_index| self.sum_rows(output_index, rows)).sum()
    }

    /// Finds the first valid split with the highest gain.
    fn find_best_split(&self, node: &ReferenceNode, features: &FeatureSet) -> Option<NodeSplit> {
        let params = self.evaluator.params;
        let is_exact = self.cuts.is_none();
        let rows = &node.rows;
        let outputs = 0..self.outputs.len();
        let node_sums: Vec<_> =
            outputs.map(|output_index| self.sum_rows(output_index, rows)).collect();
        let score_output = |(&sum, &bounds)| {
            self.compute_score(sum, bounds, self.compute_weight(sum, bounds, 1.0))
        };
        let node_score: f64 = node_sums.iter().zip(&node.bounds).map(score_output).sum();
        let mut best: Option<NodeSplit> = None;
        for feature in (0..self.matrix.ncols()).filter(|&feature| features.contains(feature)) {
            let splits_by_output = self.enumerate_splits(rows, feature);
            let monotone_sign = self.feature_sampler.constraints.get_monotone_sign(feature);
            for (index, split) in splits_by_output[0].iter().enumerate() {
                let child_sums: Vec<_> = (splits_by_output.iter().zip(&node_sums))
                    .map(|(splits, &sum)| [splits[index].left_sum, sum - splits[index].left_sum])
                    .collect();
                let Some(score) = self.score_children(node, monotone_sign, &child_sums) else {
                    continue;
                };
                let gain = if is_exact {
                    score as f32 - node_score as f32
                } else {
                    (score - node_score) as f32
                };
                let min_row_count = split.left_row_count.min(rows.len() - split.left_row_count);
                if min_row_count >= params.min_samples_leaf
                    && gain > best.as_ref().map_or(0.0, |best| best.gain)
                {
                    best = Some(NodeSplit {
                        feature: feature as u32,
                        condition: split.condition.clone(),
                        default_left: split.default_left,
                        left_child: 0,
                        gain,
                    });
                }
            }
        }
        let epsilon =
            if is_exact { f32::EPSILON.into() } else { f64::EPSILON * node_sums.len() as f64 };
        best.filter(|best| f64::from(best.gain) > epsilon * node_score.abs())
            .filter(|best| is_exact || best.gain >= params.gamma)
    }

    /// Returns the score of both children over all outputs, or `None` if the split violates
    /// `min_child_weight` or `monotone_constraints`.
    fn score_children(
        &self,
        node: &ReferenceNode,
        monotone_sign: i8,
        child_sums: &[[GradientSum; 2]],
    ) -> Option<f64> {
        for side in 0..2 {
            let [_, hessian] = self.dequantize(child_sums.iter().map(|sums| sums[side]).sum());
            let mean_hessian = hessian / child_sums.len() as f64;
            if hessian == 0.0 || mean_hessian < self.evaluator.params.min_child_weight.into() {
                return None;
            }
        }
        if let ([sums], [bounds @ Some(_)]) = (child_sums, &node.bounds[..]) {
            let [left_weight, right_weight] =
                sums.map(|sum| self.compute_weight(sum, *bounds, 1.0));
            let is_reversed = (right_weight - left_weight) * f32::from(monotone_sign) < 0.0;
            if is_reversed || (self.cuts.is_some() && left_weight == right_weight) {
                return None;
            }
        }
        let score_output = |(&sums, &bounds): (&[GradientSum; 2], _)| {
            let weights = self.compute_child_weights(bounds, monotone_sign, sums);
            self.compute_score(sums[0], bounds, weights[0])
                + self.compute_score(sums[1], bounds, weights[1])
        };
        Some(child_sums.iter().zip(&node.bounds).map(score_output).sum())
    }

    /// Returns `[G, H]`.
    fn dequantize(&self, sum: GradientSum) -> [f64; 2] {
        let quantizer = self.evaluator.quantizer;
        [sum.g as f64 / quantizer.gradient_scale, sum.h as f64 / quantizer.hessian_scale]
    }

    /// Returns the numerator and the denominator of the Newton step that `leaf_count` leaves share.
    fn get_newton_fraction(&self, sum: GradientSum, leaf_count: f64) -> [f64; 2] {
        let [gradient, hessian] = self.dequantize(sum);
        let alpha = leaf_count * f64::from(self.evaluator.params.reg_alpha);
        let lambda = leaf_count * f64::from(self.evaluator.params.reg_lambda);
        [-gradient.signum() * (gradient.abs() - alpha).max(0.0), hessian + lambda]
    }

    fn compute_newton_step(&self, sum: GradientSum, leaf_count: f64) -> f64 {
        let [numerator, denominator] = self.get_newton_fraction(sum, leaf_count);
        let limit = f64::from(self.evaluator.params.max_delta_step.unwrap_or(f32::INFINITY));
        if sum.h == 0 { 0.0 } else { (numerator / denominator).clamp(-limit, limit) }
    }

    fn compute_weight(
        &self,
        sum: GradientSum,
        bounds: Option<WeightBounds>,
        leaf_count: f64,
    ) -> f32 {
        let weight = self.compute_newton_step(sum, leaf_count) as f32;
        bounds.map_or(weight, |bounds| bounds.clamp(weight))
    }

    /// Computes the weights of two siblings, which share one weight if they are out of order.
    fn compute_child_weights(
        &self,
        bounds: Option<WeightBounds>,
        monotone_sign: i8,
        sums: [GradientSum; 2],
    ) -> [f32; 2] {
        let weights = sums.map(|sum| self.compute_weight(sum, bounds, 1.0));
        if (weights[1] - weights[0]) * f32::from(monotone_sign) >= 0.0 {
            return weights;
        }
        [self.compute_weight(sums[0] + sums[1], bounds, 2.0); 2]
    }

    /// Computes one output's score. The hist method uses the f32 `weight` only under `bounds`.
    fn compute_score(&self, sum: GradientSum, bounds: Option<WeightBounds>, weight: f32) -> f64 {
        let params = self.evaluator.params;
        let [gradient, _] = self.dequantize(sum);
        let [numerator, denominator] = self.get_newton_fraction(sum, 1.0);
        let score_weight = |weight: f64, square: f64| {
            let l1_penalty = 2.0 * f64::from(params.reg_alpha) * weight.abs();
            -(2.0 * gradient * weight + denominator * square + l1_penalty)
        };
        let rounded_weight_score = score_weight(weight.into(), (weight * weight).into());
        if self.cuts.is_none() {
            f64::from(rounded_weight_score as f32)
        } else if bounds.is_some() {
            rounded_weight_score
        } else if params.max_delta_step.is_some() || sum.h == 0 {
            let step = self.compute_newton_step(sum, 1.0);
            score_weight(step, step * step)
        } else {
            numerator * numerator / denominator
        }
    }

    /// Enumerates the same splits of `feature` for each output.
    fn enumerate_splits(&self, rows: &[usize], feature: usize) -> Vec<Vec<ReferenceSplit>> {
        let outputs = 0..self.outputs.len();
        let Some(&category_count) = self.category_counts.get(&feature) else {
            return outputs
                .map(|output_index| self.enumerate_thresholds(output_index, rows, feature))
                .collect();
        };
        // The last element has the rows with a missing value.
        let mut rows_by_category = vec![vec![]; category_count + 1];
        for &row in rows {
            let value = self.matrix[[row, feature]];
            rows_by_category[if value.is_nan() { category_count } else { value as usize }]
                .push(row);
        }
        let order = self.sort_categories(rows, &rows_by_category[..category_count]);
        outputs
            .map(|output_index| self.enumerate_partitions(output_index, &rows_by_category, &order))
            .collect()
    }

    fn enumerate_thresholds(
        &self,
        output_index: usize,
        rows: &[usize],
        feature: usize,
    ) -> Vec<ReferenceSplit> {
        let column = self.matrix.column(feature);
        let (missing_rows, mut non_missing_rows): (Vec<_>, Vec<_>) =
            rows.iter().partition(|&&row| column[row].is_nan());
        non_missing_rows.sort_by(|&first, &second| column[first].total_cmp(&column[second]));
        let values: Vec<_> = non_missing_rows.iter().map(|&row| column[row]).collect();
        let mut prefix_sums = vec![GradientSum::default()];
        for (index, &row) in non_missing_rows.iter().enumerate() {
            prefix_sums.push(prefix_sums[index] + self.sum_rows(output_index, &[row]));
        }

        let thresholds = match self.cuts {
            Some(cuts) => cuts[feature].clone(),
            None => compute_exact_thresholds(&values),
        };
        let tries_missing_right = self.cuts.is_some() || {
            let min_value = column.fold(f32::NAN, |min, &value| min.min(value));
            let max_value = column.fold(f32::NAN, |max, &value| max.max(value));
            min_value < max_value && column.iter().any(|value| value.is_nan())
        };
        let missing_sum = self.sum_rows(output_index, &missing_rows);
        let create_split = |threshold: f32, default_left: bool| {
            let mut left_row_count = values.partition_point(|&value| value < threshold);
            let mut left_sum = prefix_sums[left_row_count];
            if default_left {
                left_row_count += missing_rows.len();
                left_sum = left_sum + missing_sum;
            }
            let condition = SplitCondition::Threshold(threshold);
            ReferenceSplit { condition, default_left, left_sum, left_row_count }
        };
        let mut splits = vec![];
        if tries_missing_right {
            splits.extend(thresholds.iter().map(|&threshold| create_split(threshold, false)));
        }
        splits.extend(thresholds.iter().rev().map(|&threshold| create_split(threshold, true)));
        splits
    }

    /// Sorts the categories by `-G / H`, or with several outputs by the dot product of those
    /// ratios with the node's.
    fn sort_categories(&self, rows: &[usize], rows_by_category: &[Vec<usize>]) -> Vec<usize> {
        let compute_ratio = |output_index: usize, rows: &[usize]| {
            let [gradient, hessian] = self.dequantize(self.sum_rows(output_index, rows));
            if hessian > 0.0 { (-gradient / hessian) as f32 } else { 0.0 }
        };
        let factors: Vec<_> = match self.outputs.len() {
            1 => vec![1.0],
            output_count => {
                (0..output_count).map(|output_index| compute_ratio(output_index, rows)).collect()
            }
        };
        let compute_dot_product = |rows: &Vec<usize>| {
            let terms = factors.iter().enumerate();
            terms
                .map(|(output_index, factor)| f64::from(factor * compute_ratio(output_index, rows)))
                .sum()
        };
        let weights: Vec<f64> = rows_by_category.iter().map(compute_dot_product).collect();
        let mut order: Vec<_> = (0..weights.len()).collect();
        order.sort_by(|&first, &second| weights[first].partial_cmp(&weights[second]).unwrap());
        order
    }

    fn enumerate_partitions(
        &self,
        output_index: usize,
        rows_by_category: &[Vec<usize>],
        order: &[usize],
    ) -> Vec<ReferenceSplit> {
        let params = self.evaluator.params;
        let category_count = order.len();
        let sums: Vec<_> =
            rows_by_category.iter().map(|rows| self.sum_rows(output_index, rows)).collect();
        let node_sum: GradientSum = sums.iter().copied().sum();
        let row_count: usize = rows_by_category.iter().map(Vec::len).sum();
        let create_split = |right_categories: &[usize], default_left: bool| {
            let right_bins =
                right_categories.iter().chain((!default_left).then_some(&category_count));
            let right_row_count: usize =
                right_bins.clone().map(|&bin| rows_by_category[bin].len()).sum();
            let members = right_categories.iter().map(|&category| category as u32);
            ReferenceSplit {
                condition: SplitCondition::Categories(CategorySet::from_members(
                    category_count,
                    members,
                )),
                default_left,
                left_sum: node_sum - right_bins.map(|&bin| sums[bin]).sum(),
                left_row_count: row_count - right_row_count,
            }
        };
        if category_count < params.max_cat_to_onehot {
            let create_pair =
                |category| [create_split(&[category], true), create_split(&[category], false)];
            return (0..category_count).flat_map(create_pair).collect();
        }
        let counts = 1..category_count.min(params.max_cat_threshold);
        let lowest_right = counts.clone().map(|count| create_split(&order[..count], true));
        let highest_left =
            counts.map(|count| create_split(&order[..category_count - count], false));
        lowest_right.chain(highest_left).collect()
    }
}

/// Computes the thresholds below, between and above the distinct `sorted_values`.
fn compute_exact_thresholds(sorted_values: &[f32]) -> Vec<f32> {
    let mut padded_values = vec![None];
    padded_values.extend(sorted_values.iter().copied().map(Some).chain([None]));
    padded_values.dedup();
    let pairs = padded_values.array_windows();
    pairs.map(|&[left_max, right_min]| compute_exact_threshold(left_max, right_min)).collect()
}

pub(super) fn goes_left(matrix: &Array2<f32>, row: usize, split: &NodeSplit) -> bool {
    let value = matrix[[row, split.feature as usize]];
    match &split.condition {
        _ if value.is_nan() => split.default_left,
        SplitCondition::Threshold(threshold) => value < *threshold,
        SplitCondition::Categories(right_categories) => !right_categories.contains(value as u32),
    }
}
