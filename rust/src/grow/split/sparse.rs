//! The hist and exact methods on sparse bins. Under the exact method, each distinct value is a bin.

use std::sync::Arc;

use super::candidate::SplitCandidate;
use super::finder::{SplitFinder, SplitInfo, compute_exact_threshold};
use super::scan::MissingDirections;
use super::selector::{SplitSelector, reduce_best_splits};
use super::sparse_candidates::CandidateBuffer;
use crate::bins::{SparseBins, SparseFeature};
use crate::error::Result;
use crate::grow::context::GrowContext;
use crate::grow::histogram::prefix_sums::FeaturePrefixSums;
use crate::grow::histogram::scheduler::HistogramScheduler;
use crate::grow::histogram::sparse::{
    SparseFeatureHistogram, SparseHistogramBuilder, SparseHistogramView,
};
use crate::grow::node::OpenNode;
use crate::kernels::gradient::BinStats;
use crate::kernels::histogram::dense::PADDING;
use crate::kernels::split::gain_filter::PrefixSums;
use crate::threads::Executor;

pub(super) struct SparseSplitFinder<T: BinStats> {
    bins: Arc<SparseBins>,
    scheduler: HistogramScheduler<SparseHistogramBuilder<T>>,
}

impl<T: BinStats> SparseSplitFinder<T> {
    pub fn new(executor: &Executor, bins: Arc<SparseBins>) -> Self {
        let builder = SparseHistogramBuilder::new(executor, bins.clone());
        Self { bins, scheduler: HistogramScheduler::new(builder) }
    }

    /// Computes the threshold of `candidate`. Under the exact method, it lies between two values
    /// of the node's rows.
    fn create_split_info(
        &self,
        context: GrowContext,
        node: &OpenNode,
        mut candidate: SplitCandidate,
    ) -> SplitInfo {
        let location = &mut candidate.location;
        let feature = self.bins.find_feature(location.feature).expect("a split feature has bins");
        let lower_bounds = feature.lower_bounds.as_deref().unwrap_or_default();
        if !context.is_exact || lower_bounds.is_empty() {
            return SplitInfo::new(candidate, |location| lower_bounds[location.boundary as usize]);
        }
        // The bin of missing values has no lower bound, so it gives `None`.
        let [left_max, right_min] = find_adjacent_bins(context, node, feature, location.boundary)
            .map(|bin| lower_bounds.get(bin? as usize).copied());
        let threshold = compute_exact_threshold(left_max, right_min);
        // The boundary is recomputed from the threshold, because out-of-bag rows can lie between
        // the two in-bag values that it separates.
        location.boundary = lower_bounds.partition_point(|&value| value < threshold) as u32;
        SplitInfo::new(candidate, |_| threshold)
    }
}

impl<T: BinStats> SplitFinder for SparseSplitFinder<T> {
    fn find_best_splits(
        &mut self,
        context: GrowContext,
        nodes: &[OpenNode],
    ) -> Result<Vec<Option<SplitInfo>>> {
        let group_results =
            self.scheduler.scan_histograms(context, nodes, |node_index, view| {
                search_feature_group(context, &nodes[node_index], view)
            })?;
        let candidates = nodes.iter().zip(reduce_best_splits(context, nodes, group_results));
        let cost_ns =
            if context.is_exact { nodes.iter().map(|node| node.row_count).sum() } else { 0 };
        context.executor.map(cost_ns, candidates, |(node, candidate)| {
            Ok(candidate.map(|candidate| self.create_split_info(context, node, candidate)))
        })
    }
}

fn search_feature_group<T: BinStats>(
    context: GrowContext,
    node: &OpenNode,
    view: SparseHistogramView<T>,
) -> Option<SplitCandidate> {
    let mut selector = SplitSelector::new(context, node);
    let mut buffer = CandidateBuffer::new();
    for histogram in view {
        let SparseFeatureHistogram { feature, missing, .. } = histogram;
        if feature.lower_bounds.is_some() {
            let directions =
                MissingDirections::for_sparse_feature(feature.layout, context.is_exact, missing);
            buffer.push_feature(histogram, directions);
        } else {
            scan_categorical_feature(&histogram, &mut selector);
        }
        if buffer.is_full() {
            buffer.flush(&mut selector);
        }
    }
    buffer.flush(&mut selector);
    selector.into_best()
}

fn scan_categorical_feature<T: BinStats>(
    histogram: &SparseFeatureHistogram<T>,
    selector: &mut SplitSelector,
) {
    let mut stats = histogram.compute_prefix_sums();
    let boundary_count = stats.len();
    stats.extend([T::zeroed(); PADDING]);
    selector.scan_categories(&FeaturePrefixSums {
        feature: histogram.feature.index,
        non_missing: PrefixSums { stats: &stats, boundary_count, offset: T::zeroed() },
        missing: histogram.missing,
    });
}

/// Finds the node's last nonempty bin before `boundary`, and its first at or after it.
fn find_adjacent_bins(
    context: GrowContext,
    node: &OpenNode,
    feature: &SparseFeature,
    boundary: u32,
) -> [Option<u32>; 2] {
    let mut left_bin = None;
    let mut right_bin = u32::MAX;
    let mut record_bin = |bin: u32| {
        if bin < boundary {
            left_bin = left_bin.max(Some(bin));
        } else {
            right_bin = right_bin.min(bin);
        }
    };
    let mut non_default_count = 0;
    for rows in context.partition.iter_row_slices(node.id) {
        feature.for_each_non_default(rows, |_, bin| {
            non_default_count += 1;
            record_bin(bin);
        });
    }
    if non_default_count < node.row_count {
        record_bin(feature.default_bin);
    }
    [left_bin, (right_bin != u32::MAX).then_some(right_bin)]
}
