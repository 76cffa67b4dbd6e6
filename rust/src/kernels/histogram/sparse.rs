//! Accumulates sparse rows into a histogram that stores only its non-empty bins.
//!
//! Bin indices are global here: the bins of all features are numbered consecutively.
//!
//! ```text
//! for row in rows:
//!     for bin in row_bins[row]:
//!         dense[bin] += quantize(gradients[row])
//!         touched[bin] = true
//! for bin in touched:
//!     move dense[bin] to the result
//! ```
//!
//! The last loop restores the invariant that `dense` and `touched` are zero between calls. If there
//! are enough additions to touch many of the bins, `touched` is skipped and all bins are scanned.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::kernels::gradient::{BinStats, GradientPair, GradientQuantizer};
use crate::kernels::memory::{CACHE_LINE_BYTES, allocate_zeroed_huge, prefetch};
use crate::kernels::{gallop, get_simd_level};
use crate::threads::{ALWAYS_PARALLEL, Executor};

/// The number of rows that are looked up and quantized before any of them is accumulated.
const ROWS_PER_CHUNK: usize = 256;
/// The number of rows by which the prefetch of a row's bin indices precedes their use.
const PREFETCH_DISTANCE: usize = 12;
/// Tracking the touched bins is faster than a full scan above this ratio of bins to additions.
const MIN_BINS_PER_TRACKED_ADDITION: usize = 2;
/// Each row is padded to a multiple of this many bin indices. With fewer distinct row lengths, the
/// end of a row is mispredicted less often.
const UNROLL: usize = 4;

/// The bin indices of one iteration of the unrolled loop.
type BinGroup = [u32; UNROLL];

/// The global bin indices of each row, in CSR format.
pub(crate) struct RowBinIndex {
    /// Row `i` has the groups `row_offsets[i]..row_offsets[i + 1]`.
    row_offsets: Vec<usize>,
    /// Every index is `< total_bin_count + UNROLL`. Indices `>= total_bin_count` are padding.
    groups: Vec<BinGroup>,
    total_bin_count: usize,
}

impl RowBinIndex {
    /// Builds the index of `row_count` rows, in parallel blocks of `block_size` rows.
    ///
    /// `iter_entries` yields the `(row, bin index)` entries of a range of rows. It is called twice
    /// for each block, to count and to fill, and must yield the same entries both times.
    pub fn new<I: Iterator<Item = (u32, u32)>>(
        executor: &Executor,
        row_count: usize,
        block_size: usize,
        total_bin_count: usize,
        iter_entries: impl Fn(Range<usize>) -> I + Sync,
    ) -> Result<Self> {
        let blocks = (0..row_count)
            .step_by(block_size)
            .map(|start| start..row_count.min(start + block_size));
        let entry_counts = executor.map(ALWAYS_PARALLEL, blocks.clone(), |block| {
            let mut entry_counts = vec![0usize; block.len()];
            let first_row = block.start;
            iter_entries(block).for_each(|(row, _)| entry_counts[row as usize - first_row] += 1);
            Ok(entry_counts)
        })?;
        let mut row_offsets = vec![0; row_count + 1];
        for (row, entry_count) in entry_counts.into_iter().flatten().enumerate() {
            row_offsets[row + 1] = row_offsets[row] + entry_count.div_ceil(UNROLL);
        }

        let padding: BinGroup = std::array::from_fn(|lane| {
            u32::try_from(total_bin_count + lane).expect("bin indices fit in u32")
        });
        let mut groups = allocate_zeroed_huge(row_offsets[row_count]);
        let mut remaining = &mut groups[..];
        let tasks = blocks.map(|block| {
            let group_count = row_offsets[block.end] - row_offsets[block.start];
            (block, remaining.split_off_mut(..group_count).expect("groups covers every row"))
        });
        executor.map(ALWAYS_PARALLEL, tasks, |(block, groups)| {
            groups.fill(padding);
            let bin_indices = groups.as_flattened_mut();
            let first_row = block.start;
            let mut cursors: Vec<_> = row_offsets[block.clone()]
                .iter()
                .map(|offset| (offset - row_offsets[first_row]) * UNROLL)
                .collect();
            iter_entries(block).for_each(|(row, bin)| {
                assert!((bin as usize) < total_bin_count, "bin index must be < total_bin_count");
                let cursor = &mut cursors[row as usize - first_row];
                bin_indices[*cursor] = bin;
                *cursor += 1;
            });
            Ok(())
        })?;
        Ok(Self { row_offsets, groups, total_bin_count })
    }

    pub fn total_bin_count(&self) -> usize {
        self.total_bin_count
    }

    #[inline(always)]
    fn get_row(&self, row: u32) -> &[BinGroup] {
        &self.groups[self.row_offsets[row as usize]..self.row_offsets[row as usize + 1]]
    }

    /// Estimates the number of histogram additions for `row_count` rows of average length.
    pub fn estimate_addition_count(&self, row_count: usize) -> usize {
        let total_entry_count = UNROLL * self.groups.len();
        let total_row_count = self.row_offsets.len() - 1;
        (row_count as f64 * total_entry_count as f64 / total_row_count as f64) as usize
    }
}

/// The bins that a set of rows touches. After a subtraction, some of them may be empty.
pub(crate) struct SparseHistogram<T> {
    /// Global bin indices, in ascending order.
    pub bin_indices: Vec<u32>,
    /// The statistics of each of `bin_indices`.
    pub stats: Vec<T>,
    /// The number of entries that subtraction has emptied since the last compaction.
    empty_count: usize,
}

impl<T: BinStats> SparseHistogram<T> {
    fn with_capacity(capacity: usize) -> Self {
        Self {
            bin_indices: Vec::with_capacity(capacity),
            stats: Vec::with_capacity(capacity),
            empty_count: 0,
        }
    }

    /// Appends an entry, unless `stats` is empty.
    #[inline(always)]
    fn push(&mut self, bin: u32, stats: T) {
        if !stats.is_empty() {
            self.bin_indices.push(bin);
            self.stats.push(stats);
        }
    }

    fn iter(&self) -> impl Iterator<Item = (u32, T)> {
        self.bin_indices.iter().copied().zip(self.stats.iter().copied())
    }

    /// Returns the sum of the histograms `self` and `other`.
    pub fn merge(&self, other: &Self) -> Self {
        let mut merged = Self::with_capacity(self.bin_indices.len().max(other.bin_indices.len()));
        let mut other_entries = other.iter().peekable();
        for (bin, stats) in self.iter() {
            while let Some((other_bin, other_stats)) =
                other_entries.next_if(|(other_bin, _)| *other_bin < bin)
            {
                merged.push(other_bin, other_stats);
            }
            let matching_entry = other_entries.next_if(|(other_bin, _)| *other_bin == bin);
            merged.push(bin, matching_entry.map_or(stats, |(_, other_stats)| stats + other_stats));
        }
        other_entries.for_each(|(bin, stats)| merged.push(bin, stats));
        merged
    }

    /// Subtracts the histogram of a `subset` of the rows, at a cost that scales with the length of
    /// `subset`. Empty entries are removed only when they exceed a quarter of the histogram.
    pub fn subtract(&mut self, subset: &Self) {
        let mut index = 0;
        for (bin, stats) in subset.iter() {
            if self.bin_indices.get(index) != Some(&bin) {
                index += gallop(&self.bin_indices[index..], bin);
            }
            if self.bin_indices.get(index) != Some(&bin) {
                // The bin was dropped as empty: its rows have zero hessians, and their gradients
                // cancel.
                self.bin_indices.insert(index, bin);
                self.stats.insert(index, T::zeroed());
            }
            self.stats[index] = self.stats[index] - stats;
            self.empty_count += usize::from(self.stats[index].is_empty());
            index += 1;
        }
        if 4 * self.empty_count > self.stats.len() {
            let mut compacted =
                Self::with_capacity(self.stats.len().saturating_sub(self.empty_count));
            self.iter().for_each(|(bin, stats)| compacted.push(bin, stats));
            *self = compacted;
        }
    }
}

/// A thread's scratch space for building sparse histograms. It is all zeros between calls.
pub(crate) struct SparseAccumulator<T> {
    dense_histogram: Vec<T>,
    /// A bitset over the entries of `dense_histogram`.
    touched: Vec<u64>,
}

impl<T> Default for SparseAccumulator<T> {
    fn default() -> Self {
        Self { dense_histogram: vec![], touched: vec![] }
    }
}

impl<T: BinStats> SparseAccumulator<T> {
    /// Builds the histogram of the rows in `row_slices`. The cost scales with the number of entries
    /// in those rows, not with the number of bins.
    pub fn build_histogram(
        &mut self,
        row_bins: &RowBinIndex,
        row_slices: &[&[u32]],
        gradients: &[GradientPair],
        quantizer: GradientQuantizer,
    ) -> SparseHistogram<T> {
        let bin_count = row_bins.total_bin_count;
        let padded_len = bin_count + UNROLL;
        if self.dense_histogram.len() < padded_len {
            self.dense_histogram = allocate_zeroed_huge(padded_len);
            self.touched = vec![0; padded_len.div_ceil(64)];
        }
        let row_count = row_slices.iter().map(|rows| rows.len()).sum();
        let addition_count = row_bins.estimate_addition_count(row_count);
        let tracks_touched = addition_count * MIN_BINS_PER_TRACKED_ADDITION < bin_count;
        for rows in row_slices {
            dispatch!(get_simd_level(), simd => match tracks_touched {
                true => add_rows::<_, T, true>(simd, self, row_bins, rows, gradients, quantizer),
                false => add_rows::<_, T, false>(simd, self, row_bins, rows, gradients, quantizer),
            });
        }

        // Discard the additions to the padding bins.
        self.dense_histogram[bin_count..padded_len].fill(T::zeroed());
        let mut histogram = SparseHistogram::with_capacity(addition_count.min(bin_count));
        let mut move_bin = |bin: usize| {
            let stats = std::mem::replace(&mut self.dense_histogram[bin], T::zeroed());
            histogram.push(bin as u32, stats);
        };
        if tracks_touched {
            let words = &mut self.touched[..padded_len.div_ceil(64)];
            for (word_index, word) in words.iter_mut().enumerate() {
                while *word != 0 {
                    move_bin(word_index * 64 + word.trailing_zeros() as usize);
                    *word &= *word - 1;
                }
            }
        } else {
            (0..bin_count).for_each(move_bin);
        }
        histogram
    }
}

/// Adds the gradient pair of each of `rows` to the row's bins in `accumulator`.
#[simd]
fn add_rows<S: Simd, T: BinStats, const TRACKS_TOUCHED: bool>(
    simd: S,
    accumulator: &mut SparseAccumulator<T>,
    row_bins: &RowBinIndex,
    rows: &[u32],
    gradients: &[GradientPair],
    quantizer: GradientQuantizer,
) {
    let histogram = &mut accumulator.dense_histogram[..];
    let touched = &mut accumulator.touched[..];
    assert!(row_bins.total_bin_count + UNROLL <= histogram.len());
    for rows in rows.chunks(ROWS_PER_CHUNK) {
        let mut chunk_bins = [&[][..]; ROWS_PER_CHUNK];
        let mut chunk_gradients = [GradientPair { g: 0.0, h: 0.0 }; ROWS_PER_CHUNK];
        for ((groups, pair), &row) in chunk_bins.iter_mut().zip(&mut chunk_gradients).zip(rows) {
            *groups = row_bins.get_row(row);
            *pair = gradients[row as usize];
        }
        let prefetch_row = |groups: &&[BinGroup]| {
            let group_per_line = groups.iter().step_by(CACHE_LINE_BYTES / size_of::<BinGroup>());
            group_per_line.chain(groups.last()).for_each(|group| prefetch(group));
        };
        chunk_bins[..PREFETCH_DISTANCE].iter().for_each(prefetch_row);
        let mut row_stats = [T::zeroed(); ROWS_PER_CHUNK];
        for (stats, &pair) in row_stats.iter_mut().zip(&chunk_gradients[..rows.len()]) {
            *stats = T::from_row(quantizer.quantize(pair));
        }
        for (index, (groups, &stats)) in chunk_bins[..rows.len()].iter().zip(&row_stats).enumerate()
        {
            chunk_bins.get(index + PREFETCH_DISTANCE).into_iter().for_each(prefetch_row);
            for &group in *groups {
                for bin in group {
                    // SAFETY: `RowBinIndex::new` checks that `bin < total_bin_count + UNROLL`, and
                    // the assertion above checks that `histogram` has at least that length.
                    let entry = unsafe { histogram.get_unchecked_mut(bin as usize) };
                    *entry = entry.add_simd(simd, stats);
                    if TRACKS_TOUCHED {
                        touched[bin as usize / 64] |= 1 << (bin % 64);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::kernels::gradient::ExtendedSum;

    #[test]
    fn build_merge_and_subtract_match_reference() {
        let mut rng = fastrand::Rng::with_seed(10);
        let mut accumulator = SparseAccumulator::<ExtendedSum>::default();
        for bin_count in [1, 70, 20_000, 500] {
            let entries: Vec<_> =
                (0..900).map(|_| (rng.u32(..300), rng.u32(..bin_count as u32))).collect();
            let iter_entries = |rows: Range<usize>| {
                entries.iter().copied().filter(move |&(row, _)| rows.contains(&(row as usize)))
            };
            let executor = Executor::sequential();
            let row_bins = RowBinIndex::new(&executor, 300, 70, bin_count, iter_entries).unwrap();
            let gradients: Vec<_> =
                (0..300).map(|_| GradientPair { g: rng.f32() - 0.5, h: 1.0 }).collect();
            let quantizer = GradientQuantizer::new(2000, GradientPair { g: 1.0, h: 1.0 });
            let build_reference = |rows: &[u32]| {
                let mut histogram = BTreeMap::<u32, ExtendedSum>::new();
                for &(row, bin) in entries.iter().filter(|(row, _)| rows.contains(row)) {
                    let pair = quantizer.quantize(gradients[row as usize]);
                    let stats = histogram.entry(bin).or_default();
                    *stats = *stats + ExtendedSum::from_row(pair);
                }
                histogram
            };
            let mut build_histogram = |row_slices: &[&[u32]]| {
                accumulator.build_histogram(&row_bins, row_slices, &gradients, quantizer)
            };

            let all_rows: Vec<u32> = (0..300).collect();
            let (small_rows, large_rows): (Vec<_>, Vec<_>) =
                all_rows.iter().partition(|_| rng.u8(..9) == 0);
            let small = build_histogram(&[&small_rows]);
            let large = build_histogram(&[&large_rows]);
            let mut parent = build_histogram(&[&small_rows, &large_rows]);
            assert!(small.iter().eq(build_reference(&small_rows)));
            assert!(parent.iter().eq(build_reference(&all_rows)));
            assert!(small.merge(&large).iter().eq(build_reference(&all_rows)));
            for (subset, remaining_rows) in [(small, &large_rows[..]), (large, &[])] {
                parent.subtract(&subset);
                let non_empty_entries = parent.iter().filter(|(_, stats)| !stats.is_empty());
                assert!(non_empty_entries.eq(build_reference(remaining_rows)));
            }
        }
    }
}
