//! Branchless binary search of many values in a short list of sorted thresholds. It bins the
//! training data, and quantizes rows to bytes for prediction.
//!
//! The result for a value is its bin index: the number of thresholds that are `<=` the value.
//! Level `d` of the search tree has `2ᵈ` thresholds, which are stored in a table of their own:
//!
//! ```text
//! bin = 0
//! for level in levels:
//!     bin = 2 * bin + (value >= level[bin])
//! ```
//!
//! After `d` levels, `bin` holds the `d` most significant bits of the result. Each level is applied
//! to a batch of values before the next level.
//!
//! If the tables fit in SIMD registers, a lookup is a permute. Otherwise it is a scalar load, so
//! the top levels are replaced by a linear scan of their thresholds, which gives the same `bin`.

use fearless_simd::{dispatch, f32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::lookup::{LANE_COUNT, LookupTable};
use super::{BinIndex, get_simd_level};

/// The number of vectors that are searched together, to overlap their latencies.
const INTERLEAVE: usize = 4;
/// The number of values that are searched together if the tables do not fit in registers.
const CHUNK_SIZE: usize = 256;
/// The number of top levels that the linear scan replaces. One more level would double the
/// comparisons, which would cost more than the loads of that level.
const SCANNED_LEVEL_COUNT: usize = 5;

/// Sorted thresholds, laid out for binary search.
#[derive(Clone, Debug)]
pub(crate) struct ThresholdIndex {
    /// The thresholds of each level of the search tree, starting at the root.
    levels: Vec<LookupTable>,
    /// The thresholds of the top [`SCANNED_LEVEL_COUNT`] levels, in ascending order.
    scanned_thresholds: Vec<f32>,
}

impl ThresholdIndex {
    /// Builds the index of `thresholds`, which must be in ascending order.
    pub fn new(thresholds: &[f32]) -> Self {
        let level_count = (thresholds.len() + 1).next_power_of_two().ilog2();
        let build_level = |depth: u32| {
            let stride = 1 << (level_count - depth);
            // NaN pads the tree, because `value >= NaN` is false for every value.
            let get_threshold = |index: usize| {
                *thresholds.get(index * stride + stride / 2 - 1).unwrap_or(&f32::NAN)
            };
            LookupTable::new((0..1 << depth).map(get_threshold))
        };
        let stride = 1 << (level_count as usize).saturating_sub(SCANNED_LEVEL_COUNT);
        let scanned_thresholds =
            thresholds.iter().copied().skip(stride - 1).step_by(stride).collect();
        Self { levels: (0..level_count).map(build_level).collect(), scanned_thresholds }
    }

    /// Sets `bins[i]` to [`Self::search`] of `values[i]`.
    pub fn search_batch<B: BinIndex>(&self, values: &[f32], bins: &mut [B]) {
        assert_eq!(values.len(), bins.len());
        dispatch!(get_simd_level(), simd => search_batch(simd, self, values, bins));
    }

    /// Counts the thresholds that are `<= value`. The result for NaN is 0.
    #[inline]
    pub fn search(&self, value: f32) -> usize {
        let descend =
            |bin: usize, level: &LookupTable| 2 * bin + usize::from(value >= level.values()[bin]);
        self.levels.iter().fold(0, descend)
    }
}

#[simd]
fn search_batch<S: Simd, B: BinIndex>(
    simd: S,
    index: &ThresholdIndex,
    values: &[f32],
    output: &mut [B],
) {
    const GROUP_SIZE: usize = INTERLEAVE * LANE_COUNT;
    let ThresholdIndex { levels, scanned_thresholds } = index;

    // Complete groups use permutes, if the largest table fits in registers.
    let uses_permute = levels.last().is_none_or(LookupTable::is_permute_fast::<S>);
    let permuted_count = if uses_permute { values.len() - values.len() % GROUP_SIZE } else { 0 };
    let groups = values[..permuted_count].as_chunks::<GROUP_SIZE>().0;
    for (values, output) in groups.iter().zip(output.as_chunks_mut::<GROUP_SIZE>().0) {
        let mut bins = [u32x16::splat(simd, 0); INTERLEAVE];
        for level in levels {
            let thresholds = level.permute_lookup(simd, bins);
            for (i, values) in values.as_chunks().0.iter().enumerate() {
                let goes_right = f32x16::load_array_ref(simd, values).simd_ge(thresholds[i]);
                let doubled = bins[i] + bins[i];
                bins[i] = goes_right.select(doubled + 1, doubled);
            }
        }
        for (output, bins) in output.as_chunks_mut::<LANE_COUNT>().0.iter_mut().zip(bins) {
            *output = bins.to_array().map(B::truncate);
        }
    }

    // The other values use the linear scan, and then scalar loads.
    let value_chunks = values[permuted_count..].chunks(CHUNK_SIZE);
    for (values, output) in value_chunks.zip(output[permuted_count..].chunks_mut(CHUNK_SIZE)) {
        let mut bins = [0u32; CHUNK_SIZE];
        scan_thresholds(simd, scanned_thresholds, values, &mut bins);
        for thresholds in levels.iter().skip(SCANNED_LEVEL_COUNT).map(LookupTable::values) {
            for (bin, &value) in bins.iter_mut().zip(values) {
                // SAFETY: `ThresholdIndex::new` gives level `d` a table of `2ᵈ` thresholds, and
                // `bin < 2ᵈ`: the scan counts fewer than `2^SCANNED_LEVEL_COUNT` thresholds, and
                // each subsequent level appends one bit.
                let threshold = unsafe { *thresholds.get_unchecked(*bin as usize) };
                *bin = 2 * *bin + u32::from(value >= threshold);
            }
        }
        for (slot, bin) in output.iter_mut().zip(bins) {
            *slot = B::truncate(bin);
        }
    }
}

/// Sets `output[i]` to the number of `thresholds` that are `<= values[i]`.
#[inline(always)]
fn scan_thresholds<S: Simd>(
    simd: S,
    thresholds: &[f32],
    values: &[f32],
    output: &mut [u32; CHUNK_SIZE],
) {
    const GROUP_SIZE: usize = 2 * LANE_COUNT;
    let (groups, remainder) = values.as_chunks::<GROUP_SIZE>();
    for (values, output) in groups.iter().zip(output.as_chunks_mut::<GROUP_SIZE>().0) {
        let vectors =
            [0, LANE_COUNT].map(|start| f32x16::from_slice(simd, &values[start..][..LANE_COUNT]));
        let mut counts = [u32x16::splat(simd, 0); 2];
        for &threshold in thresholds {
            for (count, vector) in counts.iter_mut().zip(vectors) {
                *count = vector.simd_ge(threshold).select(*count + 1, *count);
            }
        }
        for (output, count) in output.as_chunks_mut().0.iter_mut().zip(counts) {
            count.store_array(output);
        }
    }
    for (count, &value) in output[groups.len() * GROUP_SIZE..].iter_mut().zip(remainder) {
        *count = thresholds.partition_point(|&threshold| value >= threshold) as u32;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_matches_linear_count() {
        let mut rng = fastrand::Rng::with_seed(2);
        for threshold_count in [0, 1, 2, 3, 31, 32, 33, 63, 64, 100, 255, 256, 1000, 5000] {
            let mut sample_value = || rng.i16(-300..300) as f32 / 4.0;
            let mut thresholds: Vec<_> = (0..threshold_count).map(|_| sample_value()).collect();
            thresholds.sort_by(f32::total_cmp);
            let mut values = vec![f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0];
            values.extend((0..CHUNK_SIZE + 37).map(|_| sample_value()));

            let mut bins = vec![0u16; values.len()];
            let index = ThresholdIndex::new(&thresholds);
            index.search_batch(&values, &mut bins);
            for (&value, bin) in values.iter().zip(bins) {
                let expected = thresholds.iter().filter(|&&threshold| threshold <= value).count();
                assert_eq!(usize::from(bin), expected);
                assert_eq!(usize::from(bin), index.search(value));
            }
        }
    }
}
