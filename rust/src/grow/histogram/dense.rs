//! Histograms of dense bins: one array of prefix sums over the features of a group.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;

use super::builder::{BuildCost, BuildRequest, HistogramBuilder, HistogramLayout};
use super::prefix_sums::{FeaturePrefixSums, PrefixHistogramBuilder, PrefixHistograms};
use crate::bins::{Cuts, DenseBins, FeatureGroups, GroupFeature};
use crate::distributed::Communicator;
use crate::error::Result;
use crate::grow::context::GrowContext;
use crate::grow::feature_sampler::FeatureSet;
use crate::grow::node::OpenNode;
use crate::kernels::gradient::BinStats;
use crate::kernels::histogram::dense::{
    GatherBuffer, HistogramInput, NextTask, prefix_sum, zip_in_place,
};
use crate::kernels::split::gain_filter::PrefixSums;
use crate::threads::{Executor, PerThread};

/// A histogram is cached only if its node has at least this many rows for each bin of a feature.
const MIN_CACHED_ROWS_PER_BIN: usize = 2;
/// The typical fraction of a node's rows that go to the smaller child. If nodes sample a smaller
/// fraction of the tree's features, building both children takes fewer additions than subtraction.
const SMALLER_CHILD_FRACTION: f32 = 0.3;

/// `N` is the per-feature data of the tree method; see [`DenseBins`].
pub(crate) struct DenseHistogramBuilder<N, T> {
    bins: Arc<DenseBins<N>>,
    /// Released histograms, whose memory is reused.
    buffer_pools: PerThread<Vec<Vec<T>>>,
    gather_buffers: PerThread<GatherBuffer<T>>,
}

impl<N, T: BinStats> DenseHistogramBuilder<N, T> {
    pub fn new(executor: &Executor, bins: Arc<DenseBins<N>>) -> Self {
        Self {
            bins,
            buffer_pools: PerThread::new(executor),
            gather_buffers: PerThread::new(executor),
        }
    }

    fn feature_groups(&self) -> &FeatureGroups {
        &self.bins.feature_groups
    }

    /// Returns a zeroed histogram, reusing a buffer from any thread's pool.
    fn acquire_histogram(&self, bin_count: usize) -> Vec<T> {
        let mut histogram =
            self.buffer_pools.lock_each().find_map(|mut pool| pool.pop()).unwrap_or_default();
        histogram.resize(bin_count, Zeroable::zeroed());
        bytemuck::fill_zeroes(&mut histogram);
        histogram
    }
}

fn count_additions(layout: HistogramLayout, row_count: usize) -> usize {
    row_count * layout.feature_mask.count_ones() as usize
}

impl<N: Send + Sync + 'static, T: BinStats> HistogramBuilder for DenseHistogramBuilder<N, T> {
    type Stats = T;
    type Histogram = Vec<T>;
    type View<'a> = DenseHistogramView<'a, T>;

    fn group_count(&self) -> usize {
        self.feature_groups().groups.len()
    }

    fn get_layout(&self, group_index: usize, features: &FeatureSet) -> HistogramLayout {
        let group = &self.feature_groups().groups[group_index];
        let feature_mask = group.build_mask(|feature| features.contains(feature));
        HistogramLayout {
            group_index,
            feature_mask,
            bin_count: group.get_histogram_len(feature_mask),
        }
    }

    fn is_worth_caching(
        &self,
        context: GrowContext,
        layout: HistogramLayout,
        node: &OpenNode,
    ) -> bool {
        count_additions(layout, node.row_count) >= MIN_CACHED_ROWS_PER_BIN * layout.bin_count
            && context.feature_sampler.get_node_fraction() >= SMALLER_CHILD_FRACTION
    }

    fn estimate_cost(
        &self,
        layout: HistogramLayout,
        row_count: usize,
        _parent: Option<&Vec<T>>,
    ) -> BuildCost {
        let addition_count = count_additions(layout, row_count);
        BuildCost { addition_count, lookup_cost: 0, cost_ns: addition_count / 2 + layout.bin_count }
    }

    fn build_partial(
        &self,
        context: GrowContext,
        BuildRequest { node_id, layout, prefetch }: BuildRequest,
        blocks: Range<usize>,
    ) -> Vec<T> {
        let groups = &self.feature_groups().groups;
        let partition = context.partition;
        let mut histogram = self.acquire_histogram(layout.bin_count);
        let is_last_part = blocks.end == partition.block_count();
        let next_task = prefetch.filter(|_| is_last_part).and_then(|next| {
            let bins = groups[next.group_index].as_strided_rows()?;
            let row_slices = partition.iter_row_slices_in(next.node_id, 0..partition.block_count());
            Some(NextTask { bins, row_slices })
        });
        let input = HistogramInput {
            row_slices: partition.iter_row_slices_in(node_id, blocks),
            gradients: context.gradients,
            quantizer: context.evaluator.quantizer,
            next_task,
        };
        let buffer = &mut self.gather_buffers.lock_local();
        groups[layout.group_index].accumulate(layout.feature_mask, input, buffer, &mut histogram);
        histogram
    }

    fn merge_partials(&self, mut first: Vec<T>, second: Vec<T>) -> Vec<T> {
        zip_in_place(&mut first, &second, i64::wrapping_add);
        self.release_histogram(second);
        first
    }

    fn all_reduce_partials(
        communicator: &Communicator,
        partials: &mut [Vec<T>],
        buffer: &mut Vec<T>,
    ) -> Result<()> {
        buffer.clear();
        partials.iter().for_each(|partial| buffer.extend_from_slice(partial));
        communicator.all_reduce_sum(buffer)?;
        let mut remaining = &buffer[..];
        for partial in partials {
            let sums = remaining.split_off(..partial.len()).expect("the buffer has every partial");
            partial.copy_from_slice(sums);
        }
        Ok(())
    }

    fn finish_histogram(histogram: &mut Vec<T>) {
        prefix_sum(histogram);
    }

    fn subtract_child(parent: &mut Vec<T>, child: &Vec<T>) {
        zip_in_place(parent, child, i64::wrapping_sub);
    }

    fn create_view<'a>(
        &'a self,
        layout: HistogramLayout,
        histogram: &'a Vec<T>,
        _node: &OpenNode,
        features: &'a FeatureSet,
    ) -> DenseHistogramView<'a, T> {
        let features = self.feature_groups().groups[layout.group_index]
            .iter_features(layout.feature_mask)
            .filter(|member| features.contains(member.feature))
            .collect();
        DenseHistogramView { features, histogram }
    }

    fn release_histogram(&self, histogram: Vec<T>) {
        self.buffer_pools.lock_local().push(histogram);
    }
}

impl<T: BinStats> PrefixHistogramBuilder for DenseHistogramBuilder<Cuts, T> {
    fn copy_prefix_sums(view: DenseHistogramView<'_, T>) -> PrefixHistograms<T> {
        let mut histograms = PrefixHistograms::new();
        for FeaturePrefixSums { feature, non_missing, missing } in view.iter_features() {
            let prefix_sums = non_missing.stats[..non_missing.boundary_count].iter();
            histograms.push(feature, prefix_sums.map(|&stats| stats - non_missing.offset), missing);
        }
        histograms
    }

    fn get_cuts(&self, feature: usize) -> Option<&[f32]> {
        self.bins.numeric[feature].as_ref().map(Cuts::as_slice)
    }

    fn count_total_bins(&self) -> usize {
        self.bins.columns.iter().map(|column| column.layout.total_bin_count()).sum()
    }
}

/// A node's histogram over the features that it sampled from one group.
pub(crate) struct DenseHistogramView<'a, T> {
    features: Vec<GroupFeature>,
    histogram: &'a [T],
}

impl<'a, T: BinStats> DenseHistogramView<'a, T> {
    pub fn iter_features(&self) -> impl Iterator<Item = FeaturePrefixSums<'a, T>> + Clone {
        self.features.iter().map(|&GroupFeature { feature, offset, layout }| {
            let stats = &self.histogram[offset..];
            FeaturePrefixSums {
                feature,
                non_missing: PrefixSums {
                    stats,
                    boundary_count: layout.bin_count + 1,
                    offset: stats[0],
                },
                missing: stats[layout.total_bin_count()] - stats[layout.bin_count],
            }
        })
    }
}
