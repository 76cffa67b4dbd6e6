//! Accumulates the gradient pairs of a node's rows into a dense histogram.
//!
//! ```text
//! for row in rows:
//!     for feature in tile:
//!         histogram[bin_offsets[feature] + bins[row][feature]] += quantize(gradients[row])
//! ```
//!
//! A node's rows are scattered in memory, and a tile's histogram is larger than the L1 cache. The
//! kernel therefore processes the rows in chunks:
//!
//! 1. Gather the chunk's bin indices and gradient pairs into a [`GatherBuffer`]. Consecutive rows
//!    are read in place.
//! 2. Make one pass over the chunk for each range of up to eight features, whose part of the
//!    histogram does fit in L1.
//! 3. During the passes, prefetch the next chunk, which may belong to the next task, so that memory
//!    latency overlaps with the additions.

use std::borrow::Cow;

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::tile::{GradientGather, StridedRows, TileView};
use crate::kernels::gradient::{BinStats, GradientPair, GradientQuantizer};
use crate::kernels::memory::{CACHE_LINE_BYTES, prefetch};
use crate::kernels::{BinIndex, as_contiguous_range, get_simd_level, run_vectorized};

/// The number of entries after a histogram's last bin, so that a vector load can start at any bin.
pub(crate) const PADDING: usize = 16;

const ROWS_PER_CHUNK: usize = 1024;
/// The number of rows that a pass accumulates between two batches of prefetches.
const ROWS_PER_STRIP: usize = 32;

/// The rows to accumulate, and their gradients.
pub(crate) struct HistogramInput<'a, I> {
    /// Slices of row indices, in ascending order.
    pub row_slices: I,
    /// The gradient pairs, indexed by row.
    pub gradients: &'a [GradientPair],
    pub quantizer: GradientQuantizer,
    pub next_task: Option<NextTask<'a, I>>,
}

/// The rows that this thread is likely to accumulate next, which are prefetched.
pub(crate) struct NextTask<'a, I> {
    pub bins: StridedRows<'a>,
    pub row_slices: I,
}

/// The gradient pairs of all rows, and the quantizer to apply to them.
#[derive(Clone, Copy)]
struct GradientSource<'a> {
    gradients: &'a [GradientPair],
    quantizer: GradientQuantizer,
}

/// The rows to prefetch while the current chunk is accumulated.
struct NextChunk<'a> {
    bins: StridedRows<'a>,
    rows: &'a [u32],
}

impl<B: BinIndex> TileView<'_, B> {
    /// Adds the gradient pair of each row of `input` to the row's bin of every feature.
    pub fn accumulate<'a, T: BinStats>(
        &self,
        input: HistogramInput<impl Iterator<Item = &'a [u32]>>,
        buffer: &mut GatherBuffer<T>,
        histogram: &mut [T],
    ) {
        let HistogramInput { row_slices, gradients, quantizer, mut next_task } = input;
        let source = GradientSource { gradients, quantizer };
        let mut chunks = rechunk_rows(row_slices).peekable();
        while let Some(rows) = chunks.next() {
            // The last chunk prefetches the first chunk of the next task.
            let next_task_chunk = next_task
                .take_if(|_| chunks.peek().is_none())
                .and_then(|task| Some((task.bins, rechunk_rows(task.row_slices).next()?)));
            let next_chunk = match &next_task_chunk {
                Some((bins, rows)) => NextChunk { bins: *bins, rows },
                None => NextChunk {
                    bins: self.storage(),
                    rows: chunks.peek().map_or(&[][..], |rows| rows),
                },
            };
            dispatch!(get_simd_level(), simd => {
                accumulate_chunk(simd, self, &rows, source, next_chunk, buffer, histogram)
            });
        }
    }
}

/// Regroups `row_slices` into non-empty chunks of at most [`ROWS_PER_CHUNK`] rows. Long slices are
/// split evenly, and short slices are concatenated.
fn rechunk_rows<'a>(
    row_slices: impl Iterator<Item = &'a [u32]>,
) -> impl Iterator<Item = Cow<'a, [u32]>> {
    let split_evenly = |rows: &'a [u32]| {
        let chunk_count = rows.len().div_ceil(ROWS_PER_CHUNK);
        rows.chunks(rows.len().div_ceil(chunk_count))
    };
    let mut slices = row_slices.filter(|rows| !rows.is_empty()).flat_map(split_evenly).peekable();
    std::iter::from_fn(move || {
        let first = slices.next()?;
        let mut merged = vec![];
        while let Some(slice) =
            slices.next_if(|slice| first.len().max(merged.len()) + slice.len() <= ROWS_PER_CHUNK)
        {
            if merged.is_empty() {
                merged.reserve(ROWS_PER_CHUNK);
                merged.extend_from_slice(first);
            }
            merged.extend_from_slice(slice);
        }
        Some(if merged.is_empty() { first.into() } else { merged.into() })
    })
}

/// A thread's reusable buffers for the rows of one chunk.
pub(crate) struct GatherBuffer<T> {
    bin_words: Vec<u64>,
    gradients: Vec<GradientPair>,
    row_stats: Vec<T>,
}

impl<T> Default for GatherBuffer<T> {
    fn default() -> Self {
        Self { bin_words: vec![], gradients: vec![], row_stats: vec![] }
    }
}

/// Grows `buffer` to at least `len` elements, and returns the first `len`.
#[inline(always)]
fn ensure_len<T: bytemuck::Pod>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        buffer.resize(len, T::zeroed());
    }
    &mut buffer[..len]
}

#[simd]
fn accumulate_chunk<S: Simd, B: BinIndex, T: BinStats>(
    simd: S,
    view: &TileView<B>,
    rows: &[u32],
    GradientSource { gradients, quantizer }: GradientSource,
    NextChunk { bins: next_bins, rows: next_rows }: NextChunk,
    buffer: &mut GatherBuffer<T>,
    histogram: &mut [T],
) {
    let borrowed = as_contiguous_range(rows)
        .and_then(|range| Some((view.borrow_rows(range.clone())?, &gradients[range])));
    let (bins, chunk_gradients) = match borrowed {
        Some(slices) => slices,
        None => {
            let words = ensure_len(&mut buffer.bin_words, rows.len() * view.get_words_per_row());
            let chunk_gradients = ensure_len(&mut buffer.gradients, rows.len());
            let gather = GradientGather { source: gradients, destination: chunk_gradients };
            let bins = view.gather_rows(simd, rows, gather, words);
            (bins, &*chunk_gradients)
        }
    };
    let row_stats = ensure_len(&mut buffer.row_stats, rows.len());
    for (stats, &pair) in row_stats.iter_mut().zip(chunk_gradients) {
        *stats = T::from_row(quantizer.quantize(pair));
    }

    // The prefetches are distributed evenly over the strips of all passes.
    let strip_count = rows.len().div_ceil(ROWS_PER_STRIP) * view.iter_passes().len();
    let mut prefetch_batches = next_rows.chunks(next_rows.len().div_ceil(strip_count).max(1));
    let mut pass = AccumulatePass {
        row_len: bins.len() / rows.len(),
        row_stats,
        histogram,
        after_strip: || {
            prefetch_rows(prefetch_batches.next().unwrap_or_default(), next_bins, gradients)
        },
    };
    for features in view.iter_passes() {
        let bins = &bins[features.start..];
        let bin_offsets = &view.bin_offsets()[features.start..=features.end];
        match features.len() {
            1 => pass.add_features::<S, B, 1>(simd, bins, bin_offsets),
            2 => pass.add_features::<S, B, 2>(simd, bins, bin_offsets),
            3 => pass.add_features::<S, B, 3>(simd, bins, bin_offsets),
            4 => pass.add_features::<S, B, 4>(simd, bins, bin_offsets),
            5 => pass.add_features::<S, B, 5>(simd, bins, bin_offsets),
            6 => pass.add_features::<S, B, 6>(simd, bins, bin_offsets),
            7 => pass.add_features::<S, B, 7>(simd, bins, bin_offsets),
            _ => pass.add_features::<S, B, 8>(simd, bins, bin_offsets),
        }
    }
}

/// Prefetches the bin indices and the gradient pairs of `rows`. Nearby rows share cache lines, so
/// it prefetches either each line of the rows' range or each row, whichever takes fewer prefetches.
#[inline(always)]
fn prefetch_rows(rows: &[u32], bins: StridedRows, gradients: &[GradientPair]) {
    let Some(&first_row) = rows.first() else { return };
    let last_row = rows[rows.len() - 1];
    let gradients =
        StridedRows { bytes: bytemuck::cast_slice(gradients), stride: size_of::<GradientPair>() };
    for array in [bins, gradients] {
        let line_count =
            last_row.wrapping_sub(first_row) as usize * array.stride / CACHE_LINE_BYTES + 1;
        if line_count < rows.len() {
            (0..line_count).for_each(|line| {
                prefetch(array.get_row_address(first_row).wrapping_add(line * CACHE_LINE_BYTES))
            });
        } else {
            rows.iter().for_each(|&row| prefetch(array.get_row_address(row)));
        }
    }
}

/// The state that is common to all passes over one chunk.
struct AccumulatePass<'a, T, F> {
    /// The number of bin indices per row, including padding.
    row_len: usize,
    /// The quantized gradient pair of each row of the chunk.
    row_stats: &'a [T],
    histogram: &'a mut [T],
    /// Runs after every [`ROWS_PER_STRIP`] rows.
    after_strip: F,
}

impl<T: BinStats, F: FnMut()> AccumulatePass<'_, T, F> {
    /// Accumulates the chunk for `FEATURE_COUNT` consecutive features. `bins` and `bin_offsets`
    /// both start at the first of those features.
    ///
    /// Two rows can have the same bin, so a vector holds the statistics of one row, not of several.
    #[simd]
    #[inline(never)]
    fn add_features<S: Simd, B: BinIndex, const FEATURE_COUNT: usize>(
        &mut self,
        simd: S,
        bins: &[B],
        bin_offsets: &[usize],
    ) {
        assert!(bin_offsets[FEATURE_COUNT] <= self.histogram.len());
        assert!((self.row_stats.len() - 1) * self.row_len + FEATURE_COUNT <= bins.len());
        let histogram = self.histogram.as_mut_ptr();
        let row_len = self.row_len;
        let mut row_bins = bins.as_ptr();
        let feature_starts: [_; FEATURE_COUNT] =
            std::array::from_fn(|feature| histogram.wrapping_add(bin_offsets[feature]));
        for strip in self.row_stats.chunks(ROWS_PER_STRIP) {
            for &stats in strip {
                for (feature, start) in feature_starts.iter().enumerate() {
                    // SAFETY: the second assertion covers the read of the bin index. `bins` and
                    // `bin_offsets` come from the same features of one `TileView`, so `Tile::new`
                    // checked that it is below `bin_offsets[feature + 1] - bin_offsets[feature]`.
                    // By the first assertion, that entry is within the histogram.
                    let entry =
                        unsafe { &mut *start.add((*row_bins.add(feature)).to_u32() as usize) };
                    *entry = entry.add_simd(simd, stats);
                }
                row_bins = row_bins.wrapping_add(row_len);
            }
            (self.after_strip)();
        }
    }
}

/// Replaces `histogram` with its inclusive prefix sums.
pub(crate) fn prefix_sum<T: BinStats>(histogram: &mut [T]) {
    dispatch!(get_simd_level(), simd => {
        let mut sum = T::zeroed();
        for entry in histogram {
            sum = sum.add_simd(simd, *entry);
            *entry = sum;
        }
    });
}

/// Sets each `i64` field of `histogram` to `operation(field, corresponding field of other)`.
pub(crate) fn zip_in_place<T: BinStats>(
    histogram: &mut [T],
    other: &[T],
    operation: impl Fn(i64, i64) -> i64,
) {
    let fields: &mut [i64] = bytemuck::cast_slice_mut(histogram);
    run_vectorized(
        #[inline(always)]
        || {
            for (field, &other_field) in fields.iter_mut().zip(bytemuck::cast_slice(other)) {
                *field = operation(*field, other_field);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::gradient::{ExtendedSum, GradientSum};
    use crate::kernels::histogram::tile::{MAX_TILE_FEATURES, Tile, TileColumn};
    use crate::threads::Executor;

    fn check_against_reference<B: BinIndex>(seed: u64, feature_count: usize, max_bin_count: u32) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let row_count = rng.usize(1..5 * ROWS_PER_CHUNK);
        let columns: Vec<(Vec<B>, usize)> = (0..feature_count)
            .map(|_| {
                let bin_count = rng.u32(1..=max_bin_count);
                let bins = (0..row_count).map(|_| B::truncate(rng.u32(..bin_count))).collect();
                (bins, bin_count as usize)
            })
            .collect();
        let gradients: Vec<_> =
            (0..row_count).map(|_| GradientPair { g: rng.f32() - 0.5, h: rng.f32() }).collect();
        let row_fraction = rng.choice([0.1, 0.8, 1.0]).unwrap();
        let rows: Vec<u32> = (0..row_count as u32).filter(|_| rng.f32() < row_fraction).collect();
        let quantizer = GradientQuantizer::new(row_count, GradientPair { g: 1.0, h: 1.0 });
        let tile_columns: Vec<_> =
            columns.iter().map(|&(ref bins, bin_count)| TileColumn { bins, bin_count }).collect();
        let tile = Tile::new(&Executor::sequential(), &tile_columns).unwrap();
        let mask =
            if rng.bool() { u32::MAX } else { rng.u32(..) | 1 << rng.usize(..feature_count) };
        let view = tile.select_features(mask);
        let selected_columns = (0..feature_count)
            .filter(|feature| mask >> feature & 1 == 1)
            .map(|feature| &columns[feature]);
        let histogram_len = view.bin_offsets().last().unwrap() + PADDING;

        let mut expected = vec![ExtendedSum::default(); histogram_len];
        for ((bins, _), bin_offset) in selected_columns.zip(view.bin_offsets()) {
            for &row in &rows {
                let entry = &mut expected[bin_offset + bins[row as usize].into() as usize];
                let pair = quantizer.quantize(gradients[row as usize]);
                entry.sum = entry.sum + pair;
                entry.positive_g += pair.g.max(0);
                entry.row_count += 1;
            }
        }

        let row_slices = rows.chunks(rng.usize(1..2000));
        let make_input = || HistogramInput {
            row_slices: row_slices.clone(),
            gradients: &gradients,
            quantizer,
            next_task: Some(NextTask { bins: view.storage(), row_slices: row_slices.clone() }),
        };
        let mut actual = vec![ExtendedSum::default(); histogram_len];
        view.accumulate(make_input(), &mut GatherBuffer::default(), &mut actual);
        assert_eq!(actual, expected);

        let mut prefix_sums = vec![GradientSum::default(); histogram_len];
        view.accumulate(make_input(), &mut GatherBuffer::default(), &mut prefix_sums);
        prefix_sum(&mut prefix_sums);
        let mut expected_sum = GradientSum::default();
        for (actual_sum, entry) in prefix_sums.iter().zip(&expected) {
            expected_sum = expected_sum + entry.sum;
            assert_eq!(*actual_sum, expected_sum);
        }
    }

    #[test]
    fn histogram_matches_reference_for_every_feature_count() {
        for (feature_count, seed) in (1..=MAX_TILE_FEATURES).cycle().zip(0..128) {
            check_against_reference::<u8>(seed, feature_count, 256);
            check_against_reference::<u16>(1000 + seed, feature_count, 700);
        }
    }

    #[test]
    #[should_panic(expected = "bin index must be < bin_count")]
    fn tile_rejects_out_of_range_bin_index() {
        let _ = Tile::new(&Executor::sequential(), &[TileColumn { bins: &[0u8, 3], bin_count: 3 }]);
    }
}
