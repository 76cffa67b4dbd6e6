//! Buffers the numeric splits of many sparse features, so that they are filtered together.

use super::candidate::SplitLocation;
use super::scan::MissingDirections;
use super::selector::SplitSelector;
use crate::grow::histogram::sparse::SparseFeatureHistogram;
use crate::kernels::gradient::BinStats;
use crate::kernels::histogram::dense::PADDING;
use crate::kernels::split::gain_filter::PrefixSums;

/// The buffer is flushed once it has this many splits.
const FLUSH_SPLIT_COUNT: usize = 512;

pub(super) struct CandidateBuffer<'a, T> {
    /// The left child of each split.
    left_stats: Vec<T>,
    scans: Vec<BufferedScan<'a, T>>,
}

/// The consecutive splits of one feature that send missing values to the same side.
struct BufferedScan<'a, T> {
    /// The index of the first split in `left_stats`.
    start: usize,
    default_left: bool,
    histogram: SparseFeatureHistogram<'a, T>,
}

impl<'a, T: BinStats> CandidateBuffer<'a, T> {
    pub fn new() -> Self {
        Self {
            left_stats: Vec::with_capacity(2 * FLUSH_SPLIT_COUNT),
            scans: Vec::with_capacity(FLUSH_SPLIT_COUNT / 4),
        }
    }

    pub fn is_full(&self) -> bool {
        self.left_stats.len() >= FLUSH_SPLIT_COUNT
    }

    /// Adds a split after each entry of `histogram` for missing values right, and before each entry
    /// for missing values left. Among the boundaries that empty bins make equivalent, these are the
    /// ones that win the tie.
    #[inline]
    pub fn push_feature(
        &mut self,
        histogram: SparseFeatureHistogram<'a, T>,
        directions: MissingDirections,
    ) {
        for default_left in directions.iter_default_left() {
            self.scans.push(BufferedScan { start: self.left_stats.len(), default_left, histogram });
            let mut left = if default_left { histogram.missing } else { T::zeroed() };
            self.left_stats.extend(default_left.then_some(left));
            for entries in histogram.get_entry_slices() {
                // The closure owns its running sum, which keeps the sum in a register.
                let mut running_sum = left;
                self.left_stats.extend(entries.iter().map(move |&stats| {
                    running_sum = running_sum + stats;
                    running_sum
                }));
                if !entries.is_empty() {
                    left = self.left_stats[self.left_stats.len() - 1];
                }
            }
            self.left_stats.truncate(self.left_stats.len() - usize::from(default_left));
        }
    }

    /// Passes the buffered splits to `selector`, and empties the buffer.
    pub fn flush(&mut self, selector: &mut SplitSelector) {
        let boundary_count = self.left_stats.len();
        self.left_stats.extend([T::zeroed(); PADDING]);
        let left_stats =
            PrefixSums { stats: &self.left_stats, boundary_count, offset: T::zeroed() };
        selector.scan_boundaries(&left_stats, |index| Some(self.get_location(index)));
        self.left_stats.clear();
        self.scans.clear();
    }

    fn get_location(&self, split_index: usize) -> SplitLocation {
        let scan = &self.scans[self.scans.partition_point(|scan| scan.start <= split_index) - 1];
        let bin = scan.histogram.get_entry_bin(split_index - scan.start);
        SplitLocation {
            feature: scan.histogram.feature.index,
            default_left: scan.default_left,
            boundary: bin + u32::from(!scan.default_left),
        }
    }
}
