//! Finds the splits of `multi_strategy="multi_output_tree"`, whose gain is summed over the outputs.
//!
//! Each output has its own histogram builder and cache. Their prefix sums are copied out and then
//! scanned together. The grower sees only the sums over all outputs.

use std::collections::HashMap;

use super::candidate::{SplitCandidate, SplitLocation};
use super::categorical::CategoryOrder;
use super::finder::{SplitFinder, SplitInfo};
use super::rules::{MultiOutputSplitRules, NodeOutput, compute_node_score};
use crate::error::Result;
use crate::grow::context::GrowContext;
use crate::grow::histogram::prefix_sums::{
    PrefixHistogram, PrefixHistogramBuilder, PrefixHistograms,
};
use crate::grow::histogram::scheduler::HistogramScheduler;
use crate::grow::monotone::WeightBounds;
use crate::grow::node::OpenNode;
use crate::kernels::gradient::{BinStats, GradientSum};
use crate::params::FeatureConstraints;

/// Nodes are searched in chunks, so that about this many copied bins exist at a time.
const BINS_PER_CHUNK: usize = 1 << 21;

pub(super) struct MultiOutputSplitFinder<B: PrefixHistogramBuilder> {
    /// One scheduler for each output.
    schedulers: Vec<HistogramScheduler<B>>,
    /// The outputs of the left and the right child of the best split of each searched node, by
    /// that node's id.
    child_outputs: HashMap<usize, [Vec<NodeOutput>; 2]>,
}

/// The histograms of one output, each with the index of its node.
type NodeHistograms<T> = Vec<(usize, PrefixHistograms<T>)>;

#[derive(Clone)]
struct MultiOutputCandidate {
    candidate: SplitCandidate,
    /// The sum of the left child for each output.
    left_sums: Vec<GradientSum>,
}

impl<B: PrefixHistogramBuilder> MultiOutputSplitFinder<B> {
    pub fn new(output_count: usize, create_builder: impl Fn() -> B) -> Self {
        let schedulers = (0..output_count).map(|_| HistogramScheduler::new(create_builder()));
        Self { schedulers: schedulers.collect(), child_outputs: HashMap::new() }
    }

    /// Returns a builder for queries about the bins, which are the same for all outputs.
    fn get_builder(&self) -> &B {
        self.schedulers[0].builder()
    }

    fn get_node_outputs(&self, context: GrowContext, node: &OpenNode) -> Result<Vec<NodeOutput>> {
        if let Some(parent_id) = node.parent_id {
            let [left, right] = &self.child_outputs[&parent_id];
            let is_left_child = node.id % 2 == 1;
            return Ok(if is_left_child { left.clone() } else { right.clone() });
        }
        let local_sums = context.iter_outputs().map(|context| context.compute_local_root_sum());
        let mut sums: Vec<_> = local_sums.collect::<Result<_>>()?;
        context.communicator.all_reduce_sum(&mut sums)?;
        let bounds = WeightBounds::for_root(&context.feature_sampler.constraints);
        Ok(sums.into_iter().map(|sum| NodeOutput { sum, bounds }).collect())
    }

    /// Builds, for each output, the histogram of each feature group of each of `nodes`.
    fn build_histograms(
        &mut self,
        context: GrowContext,
        nodes: &[OpenNode],
        outputs_by_node: &[Vec<NodeOutput>],
        cost_ns: usize,
    ) -> Result<Vec<NodeHistograms<B::Stats>>> {
        let build_output =
            |(output_index, (scheduler, context)): (usize, (&mut HistogramScheduler<B>, _))| {
                let output_nodes: Vec<_> = (nodes.iter().zip(outputs_by_node))
                    .map(|(node, outputs)| OpenNode { sum: outputs[output_index].sum, ..*node })
                    .collect();
                scheduler
                    .scan_histograms(context, &output_nodes, |_, view| B::copy_prefix_sums(view))
            };
        let outputs = self.schedulers.iter_mut().zip(context.iter_outputs()).enumerate();
        if context.communicator.is_local() {
            context.executor.map(cost_ns, outputs, build_output)
        } else {
            // Each output all-reduces its histograms, so the outputs must run in order.
            outputs.map(build_output).collect()
        }
    }

    fn search_chunk(
        &mut self,
        context: GrowContext,
        nodes: &[OpenNode],
    ) -> Result<Vec<Option<SplitInfo>>> {
        let outputs_by_node: Vec<_> =
            nodes.iter().map(|node| self.get_node_outputs(context, node)).collect::<Result<_>>()?;
        let row_count: usize = nodes.iter().map(|node| node.row_count).sum();
        let bin_count = nodes.len() * self.get_builder().count_total_bins();
        let cost_ns = context.outputs.len() * (row_count + bin_count);

        let histograms_by_output =
            self.build_histograms(context, nodes, &outputs_by_node, cost_ns)?;

        // A task covers one feature group of one node. Every output lists these in the same order.
        let task_indices = 0..histograms_by_output[0].len();
        let group_results = context.executor.map(cost_ns, task_indices, |task_index| {
            let (node_index, _) = histograms_by_output[0][task_index];
            let histograms: Vec<_> = histograms_by_output
                .iter()
                .map(|results| {
                    let (_, histograms) = &results[task_index];
                    histograms
                })
                .collect();
            let scanner =
                MultiOutputScanner::new(context, &nodes[node_index], &outputs_by_node[node_index]);
            Ok((node_index, self.search_feature_group(scanner, &histograms)))
        })?;
        let mut best_by_node = vec![None; nodes.len()];
        for (node_index, candidate) in group_results {
            replace_if_better(&mut best_by_node[node_index], candidate);
        }

        let results = nodes.iter().zip(outputs_by_node).zip(best_by_node);
        let splits = results
            .map(|((node, outputs), best)| self.accept_split(context, node, &outputs, best?));
        Ok(splits.collect())
    }

    /// Finds the best split in one feature group. `histograms` has an element for each output.
    fn search_feature_group(
        &self,
        mut scanner: MultiOutputScanner,
        histograms: &[&PrefixHistograms<B::Stats>],
    ) -> Option<MultiOutputCandidate> {
        let mut best = None;
        for (index, feature) in histograms[0].iter_features().enumerate() {
            let outputs: Vec<_> = histograms.iter().map(|group| group.get(index)).collect();
            if self.get_builder().get_cuts(feature).is_none() {
                replace_if_better(&mut best, scanner.scan_categories(feature, &outputs));
                continue;
            }
            replace_if_better(&mut best, scanner.scan_numeric(feature, &outputs, false));
            if has_missing(&outputs) {
                replace_if_better(&mut best, scanner.scan_numeric(feature, &outputs, true));
            }
        }
        best
    }

    /// Records the children's outputs and returns the split, unless the gain of `best` is too low.
    fn accept_split(
        &mut self,
        context: GrowContext,
        node: &OpenNode,
        outputs: &[NodeOutput],
        best: MultiOutputCandidate,
    ) -> Option<SplitInfo> {
        let MultiOutputCandidate { candidate, left_sums } = best;
        let evaluator = context.evaluator;
        if candidate.gain < context.compute_min_gain(compute_node_score(evaluator, outputs)) {
            return None;
        }
        let monotone_sign =
            context.feature_sampler.constraints.get_monotone_sign(candidate.location.feature);
        let split_output = |(output, left_sum): (&NodeOutput, GradientSum)| {
            let sums = [left_sum, output.sum - left_sum];
            let bounds =
                evaluator.with_bounds(output.bounds).compute_child_bounds(monotone_sign, sums);
            [0, 1].map(|side| NodeOutput { sum: sums[side], bounds: bounds[side] }).into()
        };
        let children: (Vec<_>, Vec<_>) = outputs.iter().zip(left_sums).map(split_output).unzip();
        self.child_outputs.insert(node.id, children.into());
        let cuts = self.get_builder().get_cuts(candidate.location.feature).unwrap_or_default();
        Some(SplitInfo::new(candidate, |location| cuts[location.boundary as usize]))
    }
}

impl<B: PrefixHistogramBuilder> SplitFinder for MultiOutputSplitFinder<B> {
    fn find_best_splits(
        &mut self,
        context: GrowContext,
        nodes: &[OpenNode],
    ) -> Result<Vec<Option<SplitInfo>>> {
        if nodes[0].is_root() {
            self.child_outputs.clear();
        }
        let bins_per_node = self.schedulers.len() * self.get_builder().count_total_bins().max(1);
        // The chunk size is even, so that siblings stay together.
        let chunk_size = 2 * BINS_PER_CHUNK.div_ceil(2 * bins_per_node);
        let mut splits = vec![];
        for chunk in nodes.chunks(chunk_size) {
            splits.extend(self.search_chunk(context, chunk)?);
        }
        Ok(splits)
    }
}

/// Returns whether the missing values of a feature change the statistics of any output.
fn has_missing<T: BinStats>(outputs: &[PrefixHistogram<T>]) -> bool {
    outputs.iter().any(|histogram| !histogram.missing.is_empty())
}

fn replace_if_better(best: &mut Option<MultiOutputCandidate>, other: Option<MultiOutputCandidate>) {
    if let Some(other) = other
        && best.as_ref().is_none_or(|best| other.candidate.is_better_than(&best.candidate))
    {
        *best = Some(other);
    }
}

/// One output's left children for a list of splits. Split `i` has `stats[i] + common`.
struct LeftChildren<'a, T> {
    stats: &'a [T],
    common: T,
}

/// The best of a list of splits.
struct BestSplit {
    index: usize,
    gain: f32,
    /// The sum of the left child for each output.
    left_sums: Vec<GradientSum>,
}

/// Scans the features of one node. Each scan takes the feature's histogram for each output.
struct MultiOutputScanner<'a> {
    rules: MultiOutputSplitRules<'a>,
    constraints: &'a FeatureConstraints,
    /// Scratch space for the children's score of each split.
    scores: Vec<f64>,
}

impl<'a> MultiOutputScanner<'a> {
    fn new(context: GrowContext<'a>, node: &OpenNode, outputs: &'a [NodeOutput]) -> Self {
        let rules = MultiOutputSplitRules::new(context.evaluator, outputs, node.row_count);
        Self { rules, constraints: &context.feature_sampler.constraints, scores: vec![] }
    }

    fn scan_numeric<T: BinStats>(
        &mut self,
        feature: usize,
        outputs: &[PrefixHistogram<T>],
        default_left: bool,
    ) -> Option<MultiOutputCandidate> {
        let left_children: Vec<_> = outputs
            .iter()
            .map(|histogram| LeftChildren {
                stats: histogram.non_missing,
                common: if default_left { histogram.missing } else { T::zeroed() },
            })
            .collect();
        // With missing values left, XGBoost enumerates the boundaries in descending order.
        let BestSplit { index, gain, left_sums } =
            self.find_best(feature, &left_children, default_left)?;
        let location = SplitLocation { feature, default_left, boundary: index as u32 };
        let left_sum = left_sums.iter().copied().sum();
        let candidate = SplitCandidate { location, right_categories: None, left_sum, gain };
        Some(MultiOutputCandidate { candidate, left_sums })
    }

    fn scan_categories<T: BinStats>(
        &mut self,
        feature: usize,
        outputs: &[PrefixHistogram<T>],
    ) -> Option<MultiOutputCandidate> {
        let category_count = outputs[0].bin_count();
        let order = CategoryOrder::new(
            self.rules.evaluator,
            category_count,
            self.rules.outputs,
            has_missing(outputs),
            |output_index, category| outputs[output_index].get_bin_stats(category),
        );
        let mut splits = vec![];
        let mut left_stats_by_output = vec![vec![]; outputs.len()];
        for (output_index, histogram) in outputs.iter().enumerate() {
            let get_stats = |category| histogram.get_bin_stats(category);
            let total = histogram.non_missing[category_count] + histogram.missing;
            order.for_each_split(get_stats, total, histogram.missing, |split, left| {
                if output_index == 0 {
                    splits.push(split);
                }
                left_stats_by_output[output_index].push(left);
            });
        }
        let left_children: Vec<_> = left_stats_by_output
            .iter()
            .map(|stats| LeftChildren { stats, common: T::zeroed() })
            .collect();
        let BestSplit { index, gain, left_sums } =
            self.find_best(feature, &left_children, false)?;
        let left_sum = left_sums.iter().copied().sum();
        let candidate = order.create_candidate(feature, splits[index], left_sum, gain);
        Some(MultiOutputCandidate { candidate, left_sums })
    }

    /// Finds the valid split with the highest positive gain. Ties go to the lowest index, or to the
    /// highest if `is_descending`.
    fn find_best<T: BinStats>(
        &mut self,
        feature: usize,
        outputs: &[LeftChildren<T>],
        is_descending: bool,
    ) -> Option<BestSplit> {
        let split_count = outputs[0].stats.len();
        let monotone_sign = self.constraints.get_monotone_sign(feature);
        self.scores.clear();
        self.scores.resize(split_count, 0.0);
        for (output_index, LeftChildren { stats, common }) in outputs.iter().enumerate() {
            self.rules.add_children_scores(
                output_index,
                monotone_sign,
                stats,
                common.sum(),
                &mut self.scores,
            );
        }

        let get_left = |output: &LeftChildren<T>, index: usize| output.stats[index] + output.common;
        let iter_left_sums =
            |index| outputs.iter().map(move |output| get_left(output, index).sum());
        let is_valid = |index: usize| {
            let left_row_count = get_left(&outputs[0], index).row_count();
            self.rules.check_child_sizes(iter_left_sums(index).sum(), left_row_count).is_ok()
        };
        let mut best_index = None;
        let mut best_gain = 0.0;
        for position in 0..split_count {
            let index = if is_descending { split_count - 1 - position } else { position };
            let gain = self.rules.convert_score_to_gain(self.scores[index]);
            if gain > best_gain && gain.is_finite() && is_valid(index) {
                best_index = Some(index);
                best_gain = gain;
            }
        }
        let index = best_index?;
        Some(BestSplit { index, gain: best_gain, left_sums: iter_left_sums(index).collect() })
    }
}
