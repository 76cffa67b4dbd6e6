//! Row-major storage of the bin indices of up to 32 features, and views of a subset of them.
//!
//! A row is padded to a power of two of bytes, so that it is read from one cache line. The
//! constructor checks that every bin index is below its feature's bin count, and the unchecked
//! indexing in the dense histogram kernel relies on that invariant.

use std::marker::PhantomData;
use std::ops::Range;

use fearless_simd::{prelude::*, u8x32, u8x64};

use crate::error::Result;
use crate::kernels::gradient::GradientPair;
use crate::kernels::memory::{CACHE_LINE_BYTES, allocate_zeroed_huge};
use crate::kernels::{BinIndex, run_vectorized};
use crate::threads::Executor;

/// The maximum number of features in a [`Tile`], so that a `u32` mask can select any subset.
pub(crate) const MAX_TILE_FEATURES: usize = u32::BITS as usize;

/// The maximum number of features that one pass of the histogram kernel accumulates.
const MAX_PASS_FEATURES: usize = 8;
/// The number of rows that one task of [`Tile::new`] transposes.
const ROWS_PER_TASK: usize = 512;
const WORD_BYTES: usize = size_of::<u64>();

/// The bin indices of a group of features, in row-major order.
pub(crate) struct Tile<B> {
    /// The rows, and then a cache line of padding, so that a vector load can start at any row.
    words: Vec<u64>,
    /// The index in `words` of row 0, which is aligned to a cache line.
    first_word_index: usize,
    /// The number of bytes per row. It is a power of two, so no row crosses a cache line.
    stride: usize,
    /// For each feature, an exclusive upper bound on its bin indices.
    bin_counts: Vec<usize>,
    bin_type: PhantomData<B>,
}

/// The bin index of each row for one feature.
#[derive(Clone, Copy)]
pub(crate) struct TileColumn<'a, B> {
    pub bins: &'a [B],
    /// An exclusive upper bound on `bins`.
    pub bin_count: usize,
}

/// The memory of a row-major array, in which row `i` starts at `bytes[i * stride]`.
#[derive(Clone, Copy)]
pub(crate) struct StridedRows<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) stride: usize,
}

impl StridedRows<'_> {
    /// Returns the address of `row`, without a bounds check.
    #[inline(always)]
    pub(super) fn get_row_address(self, row: u32) -> *const u8 {
        self.bytes.as_ptr().wrapping_add(row as usize * self.stride)
    }
}

/// Yields the `i`-th of `items` for each bit `i` that is set in `mask`.
pub(crate) fn filter_by_mask<T>(
    mask: u32,
    items: impl IntoIterator<Item = T>,
) -> impl Iterator<Item = T> {
    items
        .into_iter()
        .zip(0..u32::BITS)
        .filter(move |(_, bit)| mask >> bit & 1 == 1)
        .map(|(item, _)| item)
}

impl<B: BinIndex> Tile<B> {
    /// Transposes `columns` to row-major order.
    ///
    /// # Panics
    ///
    /// Panics if a bin index is not less than its feature's bin count.
    pub fn new(executor: &Executor, columns: &[TileColumn<B>]) -> Result<Self> {
        assert!(columns.len() <= MAX_TILE_FEATURES);
        let row_count = columns[0].bins.len();
        let stride = (columns.len() * size_of::<B>()).next_power_of_two().max(WORD_BYTES);
        let row_len = stride / size_of::<B>();
        // One additional cache line is for alignment, and one is for padding.
        let mut words: Vec<u64> =
            allocate_zeroed_huge((row_count * stride + 2 * CACHE_LINE_BYTES) / WORD_BYTES);
        let first_word_index = words.as_ptr().align_offset(CACHE_LINE_BYTES);
        let matrix: &mut [B] =
            &mut bytemuck::cast_slice_mut(&mut words[first_word_index..])[..row_count * row_len];
        let blocks = matrix.chunks_mut(ROWS_PER_TASK * row_len).zip((0..).step_by(ROWS_PER_TASK));
        executor.map(row_count * columns.len(), blocks, |(block, first_row)| {
            for (feature, &TileColumn { bins, bin_count }) in columns.iter().enumerate() {
                let bins = &bins[first_row..][..block.len() / row_len];
                let max_bin = run_vectorized(
                    #[inline(always)]
                    || bins.iter().fold(B::zeroed(), |max_bin, &bin| max_bin.max(bin)),
                );
                assert!((max_bin.into() as usize) < bin_count, "bin index must be < bin_count");
                block
                    .chunks_exact_mut(row_len)
                    .zip(bins)
                    .for_each(|(row, &bin)| row[feature] = bin);
            }
            Ok(())
        })?;
        let bin_counts = columns.iter().map(|column| column.bin_count).collect();
        Ok(Self { words, first_word_index, stride, bin_counts, bin_type: PhantomData })
    }

    pub fn as_strided_rows(&self) -> StridedRows<'_> {
        let bytes = bytemuck::cast_slice(&self.words[self.first_word_index..]);
        StridedRows { bytes, stride: self.stride }
    }

    /// Returns a view of the features whose bits are set in `mask`.
    pub fn select_features(&self, mask: u32) -> TileView<'_, B> {
        let mut bin_offsets = [1; MAX_TILE_FEATURES + 1];
        let mut shuffle_mask = [0; CACHE_LINE_BYTES];
        let mut feature_count = 0;
        for (feature, bin_count) in filter_by_mask(mask, self.bin_counts.iter().enumerate()) {
            for byte_index in 0..size_of::<B>() {
                shuffle_mask[feature_count * size_of::<B>() + byte_index] =
                    (feature * size_of::<B>() + byte_index) as u8;
            }
            bin_offsets[feature_count + 1] = bin_offsets[feature_count] + bin_count;
            feature_count += 1;
        }
        TileView {
            storage: self.as_strided_rows(),
            shuffle_mask: (feature_count < self.bin_counts.len()).then_some(shuffle_mask),
            feature_count,
            bin_offsets,
            bin_type: PhantomData,
        }
    }
}

/// A subset of the features of a [`Tile`], renumbered from 0.
///
/// The view's histogram consists of one zero entry, followed by the bins of each feature.
pub(crate) struct TileView<'a, B> {
    storage: StridedRows<'a>,
    /// For each byte of a row of the view, its index in the stored row. `None` is the identity.
    shuffle_mask: Option<[u8; CACHE_LINE_BYTES]>,
    feature_count: usize,
    bin_offsets: [usize; MAX_TILE_FEATURES + 1],
    bin_type: PhantomData<B>,
}

/// The operands of the gather `destination[i] = source[rows[i]]`.
pub(super) struct GradientGather<'a> {
    pub source: &'a [GradientPair],
    pub destination: &'a mut [GradientPair],
}

impl<'a, B: BinIndex> TileView<'a, B> {
    pub(super) fn storage(&self) -> StridedRows<'a> {
        self.storage
    }

    /// Yields the feature range of each pass of the histogram kernel. The ranges are balanced to
    /// minimize the cache footprint of a pass: 28 features take 4 passes of 7.
    pub(super) fn iter_passes(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        let feature_count = self.feature_count;
        let pass_count = feature_count.div_ceil(MAX_PASS_FEATURES);
        (0..pass_count).map(move |pass_index| {
            pass_index * feature_count / pass_count..(pass_index + 1) * feature_count / pass_count
        })
    }

    /// Returns the histogram offset of each feature, followed by the end of the last feature.
    ///
    /// Every bin index of feature `i` is less than `bin_offsets[i + 1] - bin_offsets[i]`.
    pub fn bin_offsets(&self) -> &[usize] {
        &self.bin_offsets[..=self.feature_count]
    }

    /// Borrows the bin indices of `rows`, or returns `None` if the view must shuffle them.
    #[inline(always)]
    pub(super) fn borrow_rows(&self, rows: Range<usize>) -> Option<&'a [B]> {
        let StridedRows { bytes, stride } = self.storage;
        self.shuffle_mask
            .is_none()
            .then(|| bytemuck::cast_slice(&bytes[rows.start * stride..rows.end * stride]))
    }

    /// Returns the number of `u64` words that [`Self::gather_rows`] writes for each row.
    #[inline(always)]
    pub(super) fn get_words_per_row(&self) -> usize {
        match self.shuffle_mask {
            None => self.storage.stride / WORD_BYTES,
            Some(_) => MAX_TILE_FEATURES * size_of::<B>() / WORD_BYTES,
        }
    }

    /// Gathers the gradient pairs of `rows`, and their bin indices into `words`. Returns `words` as
    /// bin indices.
    #[inline(always)]
    pub(super) fn gather_rows<'b, S: Simd>(
        &self,
        simd: S,
        rows: &[u32],
        gradients: GradientGather,
        words: &'b mut [u64],
    ) -> &'b [B] {
        let output = bytemuck::cast_slice_mut(words);
        let shuffle_mask = self.shuffle_mask.map(|mask| u8x64::load_array(simd, mask));
        match (shuffle_mask, self.get_words_per_row()) {
            (None, 1) => self.copy_rows::<8>(rows, gradients, output, |row| row),
            (None, 2) => self.copy_rows::<16>(rows, gradients, output, |row| row),
            (None, 4) => self.copy_rows::<32>(rows, gradients, output, |row| row),
            (None, _) => self.copy_rows::<64>(rows, gradients, output, |row| row),
            (Some(mask), 4) => self.copy_rows(
                rows,
                gradients,
                output,
                #[inline(always)]
                |row| u8x32::load_array(simd, row).swizzle_dyn(mask.split().0).to_array(),
            ),
            (Some(mask), _) => self.copy_rows(
                rows,
                gradients,
                output,
                #[inline(always)]
                |row| u8x64::load_array(simd, row).swizzle_dyn(mask).to_array(),
            ),
        }
        bytemuck::cast_slice(words)
    }

    /// Copies the gradient pair and `ROW_BYTES` bytes of bin indices of each of `rows`. One loop
    /// performs both random reads, so that their cache misses overlap.
    #[inline(always)]
    fn copy_rows<const ROW_BYTES: usize>(
        &self,
        rows: &[u32],
        GradientGather { source, destination }: GradientGather,
        output: &mut [u8],
        shuffle_row: impl Fn([u8; ROW_BYTES]) -> [u8; ROW_BYTES],
    ) {
        let max_row = rows.iter().fold(0, |max_row, &row| max_row.max(row)) as usize;
        assert!(
            max_row < source.len()
                && max_row * self.storage.stride + ROW_BYTES <= self.storage.bytes.len()
        );
        for ((&row, pair), bins) in rows.iter().zip(destination).zip(output.as_chunks_mut().0) {
            // SAFETY: `row <= max_row`, and the assertion checks both reads for `max_row`.
            unsafe {
                *pair = *source.get_unchecked(row as usize);
                *bins = shuffle_row(*self.storage.get_row_address(row).cast());
            }
        }
    }
}
