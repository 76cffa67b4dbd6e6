//! The steps of the quantile sketch: sorting a chunk, and merging and pruning summaries.

pub(crate) mod bitonic_sort;
pub(crate) mod introsort;
mod merge;
mod prune;
pub(crate) mod radix_sort;
pub(crate) mod summary;

/// The number of 32-bit values in one vector.
const LANE_COUNT: usize = 8;
