//! The exact method on dense columns: considers a split between every two adjacent values.
//!
//! The result equals that of scanning every sorted column, at close to the cost of the hist method:
//!
//! 1. Evaluate the splits at the bin boundaries, from histograms.
//! 2. Compute an upper bound on the gain inside each bin. Few bins can exceed the best boundary.
//! 3. Scan the rows of only those candidate bins.

use std::iter::successors;
use std::ops::Range;
use std::sync::Arc;

use super::candidate::SplitLocation;
use super::finder::{SplitFinder, SplitInfo, compute_exact_threshold};
use super::node_ranks::NodeRanks;
use super::rules::check_row_counts;
use super::scan::MissingDirections;
use super::selector::{SharedBestGains, SplitSelector};
use crate::bins::{DenseBins, SortedColumn};
use crate::error::Result;
use crate::grow::context::GrowContext;
use crate::grow::histogram::dense::{DenseHistogramBuilder, DenseHistogramView};
use crate::grow::histogram::prefix_sums::FeaturePrefixSums;
use crate::grow::histogram::scheduler::HistogramScheduler;
use crate::grow::node::OpenNode;
use crate::kernels::gradient::{ExtendedSum, GradientSum};
use crate::kernels::histogram::dense::{PADDING, prefix_sum};
use crate::kernels::split::gain_filter::{GainFilter, PrefixSums};
use crate::threads::Executor;

pub(super) struct ExactSplitFinder {
    bins: Arc<DenseBins<SortedColumn>>,
    scheduler: HistogramScheduler<DenseHistogramBuilder<SortedColumn, ExtendedSum>>,
}

/// The state of one node between steps 2 and 3.
struct NodeSearch<'a> {
    node: &'a OpenNode,
    /// Holds the best split at a bin boundary.
    selector: SplitSelector<'a>,
    candidate_bins: Vec<CandidateBins>,
}

/// The bins of one feature that can contain a node's best split.
struct CandidateBins {
    feature: usize,
    missing: ExtendedSum,
    /// The ranks of each bin, in ascending order.
    rank_ranges: Vec<Range<usize>>,
    /// The node's rows with a non-missing value below each bin.
    preceding_stats: Vec<ExtendedSum>,
}

impl ExactSplitFinder {
    pub fn new(executor: &Executor, bins: Arc<DenseBins<SortedColumn>>) -> Self {
        let builder = DenseHistogramBuilder::new(executor, bins.clone());
        Self { bins, scheduler: HistogramScheduler::new(builder) }
    }

    /// Scans the candidate bins of one node, and returns its best split.
    fn finish_search(&self, context: GrowContext, search: NodeSearch) -> Result<Option<SplitInfo>> {
        let NodeSearch { node, mut selector, candidate_bins } = search;
        let node_ranks = NodeRanks::new(context, node.id);
        let cost_ns = candidate_bins.len() * node.row_count / 4;
        let candidates = context.executor.map(cost_ns, &candidate_bins, |bins| {
            let mut selector = selector.clone();
            let column = self.bins.get_numeric(bins.feature);
            scan_within_bins(context, column, &node_ranks, bins, &mut selector);
            Ok(selector.into_best())
        })?;
        candidates.into_iter().flatten().for_each(|candidate| selector.add_candidate(candidate));

        let get_threshold = |location: SplitLocation| {
            let column = self.bins.get_numeric(location.feature);
            let [left_max, right_min] = node_ranks.find_adjacent_values(column, location.boundary);
            compute_exact_threshold(left_max, right_min)
        };
        Ok(selector.into_best().map(|candidate| SplitInfo::new(candidate, get_threshold)))
    }
}

impl SplitFinder for ExactSplitFinder {
    fn find_best_splits(
        &mut self,
        context: GrowContext,
        nodes: &[OpenNode],
    ) -> Result<Vec<Option<SplitInfo>>> {
        let columns = &self.bins.numeric;
        let best_gains = SharedBestGains::new(context, nodes);
        let group_results =
            self.scheduler.scan_histograms(context, nodes, |node_index, view| {
                let mut selector = best_gains.start_search(node_index);
                let candidate_bins = scan_bin_boundaries(columns, &view, &mut selector);
                (best_gains.finish_search(node_index, selector), candidate_bins)
            })?;

        let create_search = |node| NodeSearch {
            node,
            selector: SplitSelector::new(context, node),
            candidate_bins: vec![],
        };
        let mut searches: Vec<_> = nodes.iter().map(create_search).collect();
        for (node_index, (candidate, candidate_bins)) in group_results {
            let search = &mut searches[node_index];
            if let Some(candidate) = candidate {
                search.selector.add_candidate(candidate);
            }
            search.candidate_bins.extend(candidate_bins);
        }
        let cost_ns = nodes.iter().map(|node| 10 * node.row_count).sum();
        context.executor.map(cost_ns, searches, |search| self.finish_search(context, search))
    }
}

/// Evaluates the splits at the bin boundaries of one feature group, and returns the bins that can
/// contain a better split.
fn scan_bin_boundaries(
    columns: &[Option<SortedColumn>],
    view: &DenseHistogramView<ExtendedSum>,
    selector: &mut SplitSelector,
) -> Vec<CandidateBins> {
    for sums in view.iter_features().filter(|sums| columns[sums.feature].is_none()) {
        selector.scan_categories(&sums);
    }
    let numeric_features =
        view.iter_features().filter_map(|sums| Some((columns[sums.feature].as_ref()?, sums)));
    for (column, sums) in numeric_features.clone() {
        for scan in MissingDirections::for_sorted_column(column, sums.missing).iter_scans(sums) {
            selector.scan_feature(&scan, |index| column.bin_starts[index]);
        }
    }
    numeric_features
        .filter(|(column, _)| column.has_multi_value_bins)
        .filter_map(|(column, sums)| find_candidate_bins(column, sums, selector.filter()))
        .collect()
}

fn find_candidate_bins(
    column: &SortedColumn,
    sums: FeaturePrefixSums<ExtendedSum>,
    filter: &GainFilter,
) -> Option<CandidateBins> {
    let mut bins = vec![];
    for scan in MissingDirections::for_sorted_column(column, sums.missing).iter_scans(sums) {
        let find_from = |start| filter.find_next_bins(&scan.left_stats, start);
        bins.extend(successors(find_from(0), |matches| find_from(matches.next_start)).flatten());
    }
    bins.sort_unstable();
    bins.dedup();
    bins.retain(|&bin| column.has_distinct_values(column.get_bin_ranks(bin)));
    (!bins.is_empty()).then(|| CandidateBins {
        feature: sums.feature,
        missing: sums.missing,
        rank_ranges: bins.iter().map(|&bin| column.get_bin_ranks(bin)).collect(),
        preceding_stats: bins.iter().map(|&bin| sums.non_missing.get_left_stats(bin)).collect(),
    })
}

/// Evaluates every split inside `bins`.
fn scan_within_bins(
    context: GrowContext,
    column: &SortedColumn,
    node_ranks: &NodeRanks,
    bins: &CandidateBins,
    selector: &mut SplitSelector,
) {
    let ranks = node_ranks.find_ranks_in(column, &bins.rank_ranges);
    // A separate gather loop keeps many of these random reads in flight at once.
    let get_gradient = |&rank: &u32| context.gradients[column.rows[rank as usize] as usize];
    let gradients: Vec<_> = ranks.iter().map(get_gradient).collect();
    let mut left_sums = bytemuck::zeroed_vec(gradients.len() + PADDING);
    context.evaluator.quantizer.quantize_slice(&gradients, &mut left_sums);

    // The rows of candidate bin `i` are `ranks[offsets[i]..offsets[i + 1]]`.
    let offsets: Vec<_> = (bins.rank_ranges.iter())
        .map(|range| ranks.partition_point(|&rank| (rank as usize) < range.start))
        .chain([ranks.len()])
        .collect();
    // `left_sums[i]` becomes the sum of the node's rows up to and including `ranks[i]`.
    for (&[start, end], preceding) in offsets.array_windows().zip(&bins.preceding_stats) {
        left_sums[start] = left_sums[start] + preceding.sum;
        prefix_sum(&mut left_sums[start..end]);
    }

    let &CandidateBins { feature, missing, .. } = bins;
    let non_missing = PrefixSums {
        stats: &left_sums,
        boundary_count: ranks.len(),
        offset: GradientSum::default(),
    };
    let sums = FeaturePrefixSums { feature, non_missing, missing: missing.sum };
    for scan in MissingDirections::for_sorted_column(column, missing).iter_scans(sums) {
        let default_left = scan.default_left;
        let missing_left_count = if default_left { missing.row_count } else { 0 };
        selector.scan_boundaries(&scan.left_stats, |index| {
            let bin_index = offsets.partition_point(|&offset| offset <= index) - 1;
            let boundary = *ranks[..offsets[bin_index + 1]].get(index + 1)?;
            // `left_sums` has no row counts, so they are derived from the position in the bin.
            let outside_count = bins.preceding_stats[bin_index].row_count + missing_left_count;
            let left_row_count = outside_count as usize + index + 1 - offsets[bin_index];
            check_row_counts(context.evaluator, Some(left_row_count), node_ranks.row_count).ok()?;
            let separates_values =
                column.has_distinct_values(ranks[index] as usize..boundary as usize + 1);
            separates_values.then_some(SplitLocation { feature, default_left, boundary })
        });
    }
}
