//! The interface between the histogram scheduler and a histogram representation.

use std::ops::Range;

use crate::distributed::Communicator;
use crate::error::Result;
use crate::grow::context::GrowContext;
use crate::grow::feature_sampler::FeatureSet;
use crate::grow::node::OpenNode;
use crate::kernels::gradient::BinStats;

/// The operations that the scheduler needs from a histogram representation.
pub(crate) trait HistogramBuilder: Send + Sync + 'static {
    type Stats: BinStats;
    /// The histogram of one node over one feature group.
    type Histogram: Send + Sync;
    /// A finished histogram, restricted to its node's sampled features.
    type View<'a>;

    fn group_count(&self) -> usize;

    /// Returns the layout of a histogram that has at least those `features` that are in the group.
    fn get_layout(&self, group_index: usize, features: &FeatureSet) -> HistogramLayout;

    /// Returns whether subtracting from the histogram of `node` is expected to cost less than
    /// building both of its children.
    fn is_worth_caching(
        &self,
        context: GrowContext,
        layout: HistogramLayout,
        node: &OpenNode,
    ) -> bool;

    /// Estimates the cost of a task that builds a histogram from `row_count` rows, and subtracts it
    /// from `parent` if there is one.
    fn estimate_cost(
        &self,
        layout: HistogramLayout,
        row_count: usize,
        parent: Option<&Self::Histogram>,
    ) -> BuildCost;

    /// Builds a partial histogram from the rows that the requested node has in `blocks`.
    fn build_partial(
        &self,
        context: GrowContext,
        request: BuildRequest,
        blocks: Range<usize>,
    ) -> Self::Histogram;

    /// Adds two partial histograms.
    fn merge_partials(&self, first: Self::Histogram, second: Self::Histogram) -> Self::Histogram;

    /// Sums each of `partials` over all shards. `buffer` is scratch space.
    fn all_reduce_partials(
        communicator: &Communicator,
        partials: &mut [Self::Histogram],
        buffer: &mut Vec<Self::Stats>,
    ) -> Result<()>;

    /// Converts the sum of all partial histograms to the form that is scanned and subtracted.
    fn finish_histogram(histogram: &mut Self::Histogram);

    /// Subtracts `child` from `parent`, which becomes the histogram of the other child.
    fn subtract_child(parent: &mut Self::Histogram, child: &Self::Histogram);

    fn create_view<'a>(
        &'a self,
        layout: HistogramLayout,
        histogram: &'a Self::Histogram,
        node: &OpenNode,
        features: &'a FeatureSet,
    ) -> Self::View<'a>;

    /// Takes back a histogram that is no longer needed.
    fn release_histogram(&self, histogram: Self::Histogram);
}

/// The features that a histogram holds.
#[derive(Clone, Copy)]
pub(crate) struct HistogramLayout {
    pub(super) group_index: usize,
    /// The builder's selection among the group's features. It is 0 if there are none.
    pub(super) feature_mask: u32,
    pub(super) bin_count: usize,
}

/// The estimated cost of one task.
#[derive(Clone, Copy)]
pub(crate) struct BuildCost {
    /// The number of additions to bins. Only these justify dividing a task.
    pub(super) addition_count: usize,
    /// The cost of locating the rows' bins, in units of one addition.
    pub(super) lookup_cost: usize,
    pub(super) cost_ns: usize,
}

/// A histogram to build from rows.
#[derive(Clone, Copy)]
pub(crate) struct BuildRequest {
    pub(super) node_id: usize,
    pub(super) layout: HistogramLayout,
    /// The histogram that this thread is likely to build next.
    pub(super) prefetch: Option<HistogramKey>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct HistogramKey {
    pub(super) node_id: usize,
    pub(super) group_index: usize,
}
