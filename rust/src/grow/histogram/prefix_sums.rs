//! Per-feature prefix sums: the form in which split finders read a histogram.

use super::builder::HistogramBuilder;
use crate::kernels::gradient::BinStats;
use crate::kernels::split::gain_filter::PrefixSums;

/// The statistics of a node on one feature, borrowed from a histogram.
#[derive(Clone, Copy)]
pub(crate) struct FeaturePrefixSums<'a, T> {
    pub feature: usize,
    /// The rows with a non-missing value, at each bin boundary.
    pub non_missing: PrefixSums<'a, T>,
    /// The rows with a missing value.
    pub missing: T,
}

/// A builder whose histograms can be copied out, to be combined with those of other outputs.
///
/// The features and lengths of the copies must depend only on the rows, not on the gradients, so
/// that they correspond between outputs.
pub(crate) trait PrefixHistogramBuilder: HistogramBuilder {
    fn copy_prefix_sums(view: Self::View<'_>) -> PrefixHistograms<Self::Stats>;

    /// Returns the threshold of each bin boundary, or `None` if `feature` is categorical.
    fn get_cuts(&self, feature: usize) -> Option<&[f32]>;

    /// Counts the bins of all features.
    fn count_total_bins(&self) -> usize;
}

/// An owned copy of a node's prefix sums on the features of one group.
pub(crate) struct PrefixHistograms<T> {
    segments: Vec<Segment>,
    /// For each feature: the prefix sums at its bin boundaries, from 0, then its missing values.
    stats: Vec<T>,
}

struct Segment {
    feature: usize,
    /// The end of the feature's range in `stats`.
    end: usize,
}

/// One feature of a [`PrefixHistograms`].
#[derive(Clone, Copy)]
pub(crate) struct PrefixHistogram<'a, T> {
    pub non_missing: &'a [T],
    pub missing: T,
}

impl<T: BinStats> PrefixHistograms<T> {
    pub fn new() -> Self {
        Self { segments: vec![], stats: vec![] }
    }

    pub fn push(&mut self, feature: usize, non_missing: impl Iterator<Item = T>, missing: T) {
        self.stats.extend(non_missing);
        self.stats.push(missing);
        self.segments.push(Segment { feature, end: self.stats.len() });
    }

    pub fn iter_features(&self) -> impl Iterator<Item = usize> {
        self.segments.iter().map(|segment| segment.feature)
    }

    /// Returns the histogram of the feature at `index` in [`Self::iter_features`].
    pub fn get(&self, index: usize) -> PrefixHistogram<'_, T> {
        let start = index.checked_sub(1).map_or(0, |previous| self.segments[previous].end);
        let missing_index = self.segments[index].end - 1;
        PrefixHistogram {
            non_missing: &self.stats[start..missing_index],
            missing: self.stats[missing_index],
        }
    }
}

impl<T: BinStats> PrefixHistogram<'_, T> {
    /// Returns the number of bins of non-missing values.
    pub fn bin_count(&self) -> usize {
        self.non_missing.len() - 1
    }

    pub fn get_bin_stats(&self, bin: usize) -> T {
        self.non_missing[bin + 1] - self.non_missing[bin]
    }
}
