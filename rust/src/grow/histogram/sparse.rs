//! Histograms of sparse bins, which list only the bins that a node's stored entries fall in.
//!
//! The cost of a tree level is therefore proportional to the number of stored entries. The default
//! bin of a feature is never listed: it is the node's total minus the feature's other bins.

use std::ops::Range;
use std::sync::Arc;

use super::builder::{BuildCost, BuildRequest, HistogramBuilder, HistogramLayout};
use super::prefix_sums::{PrefixHistogramBuilder, PrefixHistograms};
use crate::bins::{SparseBins, SparseFeature, SparseGroup};
use crate::distributed::Communicator;
use crate::error::{Result, bail};
use crate::grow::context::GrowContext;
use crate::grow::feature_sampler::FeatureSet;
use crate::grow::node::OpenNode;
use crate::kernels::gallop;
use crate::kernels::gradient::{BinStats, ExtendedSum};
use crate::kernels::histogram::dense::prefix_sum;
use crate::kernels::histogram::sparse::{SparseAccumulator, SparseHistogram};
use crate::threads::{Executor, PerThread};

/// The approximate cost of subtracting from and scanning one listed bin of a parent.
const COST_NS_PER_PARENT_BIN: usize = 10;

pub(crate) struct SparseHistogramBuilder<T> {
    bins: Arc<SparseBins>,
    accumulators: PerThread<SparseAccumulator<T>>,
}

impl<T> SparseHistogramBuilder<T> {
    pub fn new(executor: &Executor, bins: Arc<SparseBins>) -> Self {
        Self { bins, accumulators: PerThread::new(executor) }
    }

    fn get_group(&self, layout: HistogramLayout) -> &SparseGroup {
        &self.bins.groups[layout.group_index]
    }
}

impl<T: BinStats> HistogramBuilder for SparseHistogramBuilder<T> {
    type Stats = T;
    type Histogram = SparseHistogram<T>;
    type View<'a> = SparseHistogramView<'a, T>;

    fn group_count(&self) -> usize {
        self.bins.groups.len()
    }

    /// Selects all features, because a row's entries in a group are stored together.
    fn get_layout(&self, group_index: usize, _features: &FeatureSet) -> HistogramLayout {
        let bin_count = self.bins.groups[group_index].row_bins.total_bin_count();
        HistogramLayout { group_index, feature_mask: u32::MAX, bin_count }
    }

    /// Returns true, because a histogram is never larger than the entries that it was built from.
    fn is_worth_caching(&self, _: GrowContext, _: HistogramLayout, _: &OpenNode) -> bool {
        true
    }

    fn estimate_cost(
        &self,
        layout: HistogramLayout,
        row_count: usize,
        parent: Option<&SparseHistogram<T>>,
    ) -> BuildCost {
        let row_bins = &self.get_group(layout).row_bins;
        let addition_count = row_bins.estimate_addition_count(row_count);
        let parent_bin_count = parent.map_or(0, |parent| parent.bin_indices.len());
        let cost_ns = row_count + addition_count + COST_NS_PER_PARENT_BIN * parent_bin_count;
        BuildCost { addition_count, lookup_cost: row_count, cost_ns }
    }

    fn build_partial(
        &self,
        context: GrowContext,
        request: BuildRequest,
        blocks: Range<usize>,
    ) -> SparseHistogram<T> {
        let row_slices: Vec<_> =
            context.partition.iter_row_slices_in(request.node_id, blocks).collect();
        self.accumulators.lock_local().build_histogram(
            &self.get_group(request.layout).row_bins,
            &row_slices,
            context.gradients,
            context.evaluator.quantizer,
        )
    }

    fn merge_partials(
        &self,
        first: SparseHistogram<T>,
        second: SparseHistogram<T>,
    ) -> SparseHistogram<T> {
        first.merge(&second)
    }

    /// Fails, because shards list different bins. Distributed input is always binned densely.
    fn all_reduce_partials(
        _: &Communicator,
        _: &mut [SparseHistogram<T>],
        _: &mut Vec<T>,
    ) -> Result<()> {
        bail!("distributed training does not support sparse input. Convert X to a dense array.")
    }

    /// Does nothing: prefix sums are computed for each feature during the scan.
    fn finish_histogram(_: &mut SparseHistogram<T>) {}

    fn subtract_child(parent: &mut SparseHistogram<T>, child: &SparseHistogram<T>) {
        parent.subtract(child);
    }

    fn create_view<'a>(
        &'a self,
        layout: HistogramLayout,
        histogram: &'a SparseHistogram<T>,
        node: &OpenNode,
        features: &'a FeatureSet,
    ) -> SparseHistogramView<'a, T> {
        let group = self.get_group(layout);
        SparseHistogramView {
            features: &self.bins.features[group.first_feature..],
            bin_offsets: &group.bin_offsets,
            bin_indices: &histogram.bin_indices,
            stats: &histogram.stats,
            node_total: T::from_node(node.sum, node.row_count),
            sampled_features: features,
        }
    }

    fn release_histogram(&self, histogram: SparseHistogram<T>) {
        drop(histogram);
    }
}

/// Requires row counts: a bin is then dropped only with its last row, so all outputs list the
/// same bins.
impl PrefixHistogramBuilder for SparseHistogramBuilder<ExtendedSum> {
    fn copy_prefix_sums(view: Self::View<'_>) -> PrefixHistograms<ExtendedSum> {
        let mut histograms = PrefixHistograms::new();
        for histogram in view {
            let prefix_sums = histogram.compute_prefix_sums().into_iter();
            histograms.push(histogram.feature.index, prefix_sums, histogram.missing);
        }
        histograms
    }

    fn get_cuts(&self, feature: usize) -> Option<&[f32]> {
        self.bins.find_feature(feature)?.lower_bounds.as_deref()
    }

    fn count_total_bins(&self) -> usize {
        self.bins.groups.iter().map(|group| group.row_bins.total_bin_count()).sum()
    }
}

/// Iterates over the sampled features of one group that have a listed bin in a node's histogram.
///
/// The four slices are consumed from the front.
pub(crate) struct SparseHistogramView<'a, T> {
    features: &'a [SparseFeature],
    bin_offsets: &'a [u32],
    bin_indices: &'a [u32],
    stats: &'a [T],
    node_total: T,
    sampled_features: &'a FeatureSet,
}

impl<'a, T: BinStats> Iterator for SparseHistogramView<'a, T> {
    type Item = SparseFeatureHistogram<'a, T>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let skipped_count = gallop(&self.bin_offsets[1..], self.bin_indices.first()? + 1);
            self.features = &self.features[skipped_count..];
            self.bin_offsets = &self.bin_offsets[skipped_count..];
            let feature_range = ..gallop(self.bin_indices, self.bin_offsets[1]);
            let bin_indices = self.bin_indices.split_off(feature_range)?;
            let stats = self.stats.split_off(feature_range)?;
            let feature = &self.features[0];
            if self.sampled_features.contains(feature.index) {
                return Some(SparseFeatureHistogram::new(
                    feature,
                    self.bin_offsets[0],
                    bin_indices,
                    stats,
                    self.node_total,
                ));
            }
        }
    }
}

/// A node's histogram on one feature. Its *entries* are the listed bins of non-missing values and
/// the default bin, in bin order.
#[derive(Clone, Copy)]
pub(crate) struct SparseFeatureHistogram<'a, T> {
    pub feature: &'a SparseFeature,
    /// The index within the group of the feature's bin 0.
    bin_offset: u32,
    /// The indices within the group of the listed bins of non-missing values.
    bin_indices: &'a [u32],
    stats: &'a [T],
    /// `None` if the default bin is the bin of missing values.
    default_entry: Option<DefaultEntry<T>>,
    pub missing: T,
}

#[derive(Clone, Copy)]
struct DefaultEntry<T> {
    /// The index among the entries.
    index: usize,
    stats: T,
}

impl<'a, T: BinStats> SparseFeatureHistogram<'a, T> {
    fn new(
        feature: &'a SparseFeature,
        bin_offset: u32,
        bin_indices: &'a [u32],
        stats: &'a [T],
        node_total: T,
    ) -> Self {
        let default_stats = stats.iter().fold(node_total, |remainder, &listed| remainder - listed);
        let missing_bin = feature.layout.bin_count as u32;
        if feature.default_bin == missing_bin {
            let missing = default_stats;
            return Self { feature, bin_offset, bin_indices, stats, default_entry: None, missing };
        }
        let lists_missing_bin = bin_indices.last() == Some(&(bin_offset + missing_bin));
        let non_missing_count = bin_indices.len() - usize::from(lists_missing_bin);
        let default_index = gallop(bin_indices, bin_offset + feature.default_bin);
        Self {
            feature,
            bin_offset,
            bin_indices: &bin_indices[..non_missing_count],
            stats: &stats[..non_missing_count],
            default_entry: Some(DefaultEntry { index: default_index, stats: default_stats }),
            missing: stats.get(non_missing_count).copied().unwrap_or(T::zeroed()),
        }
    }

    /// Returns the feature's bin for the entry at `entry_index`.
    pub fn get_entry_bin(&self, entry_index: usize) -> u32 {
        match self.default_entry {
            Some(default) if entry_index == default.index => self.feature.default_bin,
            Some(default) if entry_index > default.index => {
                self.bin_indices[entry_index - 1] - self.bin_offset
            }
            _ => self.bin_indices[entry_index] - self.bin_offset,
        }
    }

    /// Returns the statistics of the entries before, at and after the default bin.
    pub fn get_entry_slices(&self) -> [&[T]; 3] {
        match &self.default_entry {
            Some(DefaultEntry { index, stats }) => {
                [&self.stats[..*index], std::slice::from_ref(stats), &self.stats[*index..]]
            }
            None => [self.stats, &[], &[]],
        }
    }

    /// Computes the prefix sums at every bin boundary of the feature, including empty bins.
    pub fn compute_prefix_sums(&self) -> Vec<T> {
        let mut prefix_sums = vec![T::zeroed(); self.feature.layout.bin_count + 1];
        for (entry_index, &stats) in self.get_entry_slices().into_iter().flatten().enumerate() {
            prefix_sums[self.get_entry_bin(entry_index) as usize + 1] = stats;
        }
        prefix_sum(&mut prefix_sums);
        prefix_sums
    }
}
