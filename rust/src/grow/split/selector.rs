//! Selects the best valid split of a single-output node.
//!
//! A vectorized [`GainFilter`] rejects most boundaries. Only those that pass are evaluated exactly.

use std::cmp::Reverse;
use std::iter::once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::candidate::{SplitCandidate, SplitLocation};
use super::categorical::{CategoryOrder, CategorySplit};
use super::rules::SplitRules;
use super::scan::FeatureScan;
use crate::data::CategorySet;
use crate::grow::context::GrowContext;
use crate::grow::histogram::prefix_sums::FeaturePrefixSums;
use crate::grow::node::OpenNode;
use crate::kernels::gradient::{BinStats, GradientSum};
use crate::kernels::split::gain_filter::{GainFilter, PrefixSums};
use crate::params::FeatureConstraints;

/// The number of boundaries that a scan skips at a time while the gain is increasing.
const SKIP_STRIDE: usize = 8;

/// A split that sends one category right.
#[derive(Clone, Copy)]
struct OneHotSplit {
    category: usize,
    default_left: bool,
    left_sum: GradientSum,
    gain: f32,
}

impl OneHotSplit {
    /// Returns a key that is highest for the best split. Ties go to the lowest category, and then
    /// to missing values left.
    fn get_rank_key(self) -> impl PartialOrd {
        (self.gain, Reverse(self.category), self.default_left)
    }
}

#[derive(Clone)]
pub(super) struct SplitSelector<'a> {
    rules: SplitRules,
    constraints: &'a FeatureConstraints,
    /// The gain that a candidate must reach: that of `best`, once there is one.
    min_gain: f32,
    /// Passes every split whose gain can reach `min_gain`.
    filter: GainFilter,
    best: Option<SplitCandidate>,
}

impl<'a> SplitSelector<'a> {
    pub fn new(context: GrowContext<'a>, node: &OpenNode) -> Self {
        Self::with_min_gain(context, node, 0.0)
    }

    /// Creates a selector that also rejects every split whose gain is below `min_gain`.
    fn with_min_gain(context: GrowContext<'a>, node: &OpenNode, min_gain: f32) -> Self {
        let evaluator = context.evaluator.with_bounds(node.bounds);
        let rules = SplitRules::new(evaluator, node.sum, node.row_count);
        let mut selector = Self {
            rules,
            constraints: &context.feature_sampler.constraints,
            min_gain: context.compute_min_gain(rules.parent_score).max(min_gain),
            filter: evaluator.create_gain_filter(node.sum),
            best: None,
        };
        selector.update_filter();
        selector
    }

    pub fn filter(&self) -> &GainFilter {
        &self.filter
    }

    pub fn into_best(self) -> Option<SplitCandidate> {
        self.best
    }

    #[inline]
    fn accepts_gain(&self, gain: f32) -> bool {
        gain >= self.min_gain && gain.is_finite()
    }

    /// Keeps a valid `candidate` if it is the best so far.
    pub fn add_candidate(&mut self, candidate: SplitCandidate) {
        if self.accepts_gain(candidate.gain) && self.replace_if_better(candidate) {
            self.update_filter();
        }
    }

    /// Returns whether `candidate` replaced the best split. The filter is not updated.
    #[inline]
    fn replace_if_better(&mut self, candidate: SplitCandidate) -> bool {
        let is_better = self.best.as_ref().is_none_or(|best| candidate.is_better_than(best));
        if is_better {
            self.min_gain = candidate.gain;
            self.best = Some(candidate);
        }
        is_better
    }

    fn update_filter(&mut self) {
        let SplitRules { evaluator, parent_score, .. } = &self.rules;
        let threshold = evaluator.compute_score_threshold(*parent_score, self.min_gain);
        self.filter.set_score_threshold(threshold);
    }

    /// Computes the gain of the split whose left child is `left`. Returns `None` if a child is too
    /// small or the gain is too low.
    #[inline]
    fn compute_acceptable_gain<T: BinStats>(&self, left: T) -> Option<f32> {
        self.rules.check_child_sizes(left).ok()?;
        let gain = self.rules.compute_gain(left.sum());
        self.accepts_gain(gain).then_some(gain)
    }

    /// Evaluates the split at each boundary of `scan`. `get_boundary` maps the index of a boundary
    /// to [`SplitLocation::boundary`].
    pub fn scan_feature<T: BinStats>(
        &mut self,
        scan: &FeatureScan<T>,
        get_boundary: impl Fn(usize) -> u32,
    ) {
        // The right child only shrinks, and is often below `min_child_weight` long before the last
        // boundary. Boundary 1 follows the first bin, which often holds nearly all rows.
        let count = scan.left_stats.boundary_count;
        let mut boundary_count = count;
        for index in [count * 3 / 4, count / 2, count / 4, (count - 1).min(1)] {
            let left_sum = scan.left_stats.get_left_stats(index).sum();
            if !self.rules.is_right_hessian_sufficient(left_sum) {
                boundary_count = index;
            }
        }
        self.scan_boundaries(&PrefixSums { boundary_count, ..scan.left_stats }, |index| {
            let boundary = get_boundary(index);
            Some(SplitLocation { feature: scan.feature, default_left: scan.default_left, boundary })
        });
    }

    /// Evaluates the split at each index of `left_stats` for which `get_location` returns a
    /// location. The splits can belong to different features.
    pub fn scan_boundaries<T: BinStats>(
        &mut self,
        left_stats: &PrefixSums<T>,
        get_location: impl Fn(usize) -> Option<SplitLocation>,
    ) {
        let mut start = 0;
        while let Some(matches) = self.filter.find_next_boundaries(left_stats, start) {
            start = matches.next_start;
            let last_index = start - 1;
            let previous_min_gain = self.min_gain;
            let mut evaluate = |index: usize| {
                self.evaluate_boundary(left_stats.get_left_stats(index), || get_location(index))
            };
            // The gain often increases over many boundaries. Skipping ahead raises `min_gain`
            // early, so that the filter rejects most of them.
            if matches.filter(|&index| evaluate(index)).last() == Some(last_index) {
                let skipped_indices = last_index + SKIP_STRIDE..left_stats.boundary_count;
                for index in skipped_indices.step_by(SKIP_STRIDE) {
                    if !evaluate(index) {
                        break;
                    }
                }
            }
            if self.min_gain > previous_min_gain {
                self.update_filter();
            }
        }
    }

    /// Returns whether the split whose left child is `left` became the best. The filter is not
    /// updated.
    #[inline]
    fn evaluate_boundary<T: BinStats>(
        &mut self,
        left: T,
        get_location: impl FnOnce() -> Option<SplitLocation>,
    ) -> bool {
        let Some(gain) = self.compute_acceptable_gain(left) else { return false };
        let Some(location) = get_location() else { return false };
        let left_sum = left.sum();
        let monotone_sign = self.constraints.get_monotone_sign(location.feature);
        if self.rules.check_monotonicity(monotone_sign, left_sum).is_err() {
            return false;
        }
        self.replace_if_better(SplitCandidate { location, right_categories: None, left_sum, gain })
    }

    /// Computes the gain of a categorical split. Returns `None` if the split is invalid or the gain
    /// is too low.
    #[inline]
    fn compute_categorical_gain<T: BinStats>(&self, left: T) -> Option<f32> {
        let gain = self.compute_acceptable_gain(left)?;
        self.rules.check_monotonicity(0, left.sum()).is_ok().then_some(gain)
    }

    /// Evaluates the splits of a categorical feature, each of whose bins is a category.
    pub fn scan_categories<T: BinStats>(&mut self, sums: &FeaturePrefixSums<T>) {
        if self.rules.evaluator.params.uses_one_hot_splits(sums.non_missing.bin_count()) {
            self.scan_one_hot_splits(sums);
        } else {
            self.scan_partitions(sums);
        }
    }

    fn scan_one_hot_splits<T: BinStats>(&mut self, sums: &FeaturePrefixSums<T>) {
        let FeaturePrefixSums { feature, non_missing, missing } = *sums;
        let category_count = non_missing.bin_count();
        let total = non_missing.get_left_stats(category_count) + missing;
        let mut best: Option<OneHotSplit> = None;
        // Right loses ties to left, so it is redundant unless `missing` changes the sums.
        for default_left in once(true).chain((!missing.is_empty()).then_some(false)) {
            let missing_right = if default_left { T::zeroed() } else { missing };
            let mut start = 0;
            while let Some(matches) =
                self.filter.find_next_isolated_bins(&non_missing, missing_right.sum(), start)
            {
                start = matches.next_start;
                let previous_min_gain = self.min_gain;
                for category in matches {
                    let left = total - non_missing.get_bin_stats(category) - missing_right;
                    let Some(gain) = self.compute_categorical_gain(left) else { continue };
                    let split = OneHotSplit { category, default_left, left_sum: left.sum(), gain };
                    if best.is_none_or(|best| split.get_rank_key() > best.get_rank_key()) {
                        best = Some(split);
                        self.min_gain = gain;
                    }
                }
                if self.min_gain > previous_min_gain {
                    self.update_filter();
                }
            }
        }
        if let Some(OneHotSplit { category, default_left, left_sum, gain }) = best {
            let categories = CategorySet::from_members(category_count, [category as u32]);
            self.replace_if_better(SplitCandidate::from_categories(
                feature,
                default_left,
                categories,
                left_sum,
                gain,
            ));
        }
    }

    fn scan_partitions<T: BinStats>(&mut self, sums: &FeaturePrefixSums<T>) {
        let category_count = sums.non_missing.bin_count();
        let get_stats = |category: usize| sums.non_missing.get_bin_stats(category);
        let bin_sums = (0..category_count + 1)
            .map(|bin| if bin < category_count { get_stats(bin) } else { sums.missing }.sum());
        if !self.filter.may_pass_any_partition(bin_sums) {
            return;
        }

        let get_sum = |category| get_stats(category).sum();
        let order = CategoryOrder::for_partitions(&self.rules.evaluator, category_count, get_sum);
        let total = sums.non_missing.get_left_stats(category_count) + sums.missing;
        let mut best: Option<(f32, CategorySplit, T)> = None;
        order.for_each_split(get_stats, total, sums.missing, |split, left| {
            if let Some(gain) = self.compute_categorical_gain(left)
                && best.is_none_or(|(best_gain, ..)| gain > best_gain)
            {
                best = Some((gain, split, left));
            }
        });
        if let Some((gain, split, left)) = best {
            self.add_candidate(order.create_candidate(sums.feature, split, left.sum(), gain));
        }
    }
}

/// The highest gain that any thread has found for each node of a batch.
///
/// Starting a feature group from this gain rejects only splits that could not be the node's best,
/// so the result does not depend on timing. Gains are positive, so they are ordered as their bits.
pub(super) struct SharedBestGains<'a> {
    context: GrowContext<'a>,
    nodes: &'a [OpenNode],
    gain_bits: Vec<AtomicU32>,
}

impl<'a> SharedBestGains<'a> {
    pub fn new(context: GrowContext<'a>, nodes: &'a [OpenNode]) -> Self {
        Self { context, nodes, gain_bits: nodes.iter().map(|_| AtomicU32::new(0)).collect() }
    }

    /// Creates a selector for one feature group of a node.
    pub fn start_search(&self, node_index: usize) -> SplitSelector<'a> {
        let best_gain = f32::from_bits(self.gain_bits[node_index].load(Relaxed));
        SplitSelector::with_min_gain(self.context, &self.nodes[node_index], best_gain)
    }

    /// Publishes the best gain of `selector`, and returns its best split.
    pub fn finish_search(
        &self,
        node_index: usize,
        selector: SplitSelector,
    ) -> Option<SplitCandidate> {
        selector.best.inspect(|best| {
            self.gain_bits[node_index].fetch_max(best.gain.to_bits(), Relaxed);
        })
    }
}

/// Reduces the best split of each `(node_index, feature group)` to the best of each of `nodes`.
pub(super) fn reduce_best_splits(
    context: GrowContext,
    nodes: &[OpenNode],
    group_results: Vec<(usize, Option<SplitCandidate>)>,
) -> Vec<Option<SplitCandidate>> {
    let mut selectors: Vec<_> =
        nodes.iter().map(|node| SplitSelector::new(context, node)).collect();
    for (node_index, candidate) in group_results {
        if let Some(candidate) = candidate {
            selectors[node_index].add_candidate(candidate);
        }
    }
    selectors.into_iter().map(SplitSelector::into_best).collect()
}
