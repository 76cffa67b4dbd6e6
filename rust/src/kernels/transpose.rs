//! Transposes a strip of rows into columns, in blocks of 8 x 8 values.
//!
//! ```text
//! for each requested feature:
//!     if the current blocks do not contain the feature:
//!         load 8 consecutive features of each row, and transpose them in registers
//!     store the feature's column
//! ```

use fearless_simd::{dispatch, f32x8, prelude::*};
use fearless_simd_macros::simd;

use super::get_simd_level;

/// The number of rows and of columns in a block.
pub(crate) const BLOCK_SIZE: usize = 8;
/// The number of rows that are transposed together. They fill one cache line of each column.
pub(crate) const ROWS_PER_STRIP: usize = 2 * BLOCK_SIZE;

/// Writes the column of the `i`-th of `features`, converted by `cast`, to `output[i * stride..]`.
///
/// Each row of `strip` must have at least [`BLOCK_SIZE`] values. Ascending `features` are fastest.
pub(crate) fn transpose<T: Copy>(
    strip: &[&[T]; ROWS_PER_STRIP],
    cast: impl Fn(T) -> f32,
    features: impl Iterator<Item = usize>,
    output: &mut [f32],
    stride: usize,
) {
    dispatch!(get_simd_level(), simd => {
        transpose_strip(simd, strip, cast, features, output, stride)
    });
}

#[simd]
fn transpose_strip<S: Simd, T: Copy>(
    simd: S,
    strip: &[&[T]; ROWS_PER_STRIP],
    cast: impl Fn(T) -> f32,
    features: impl Iterator<Item = usize>,
    output: &mut [f32],
    stride: usize,
) {
    let max_start = strip[0].len() - BLOCK_SIZE;
    let mut block_features = 0..0;
    let mut blocks = [[f32x8::splat(simd, 0.0); BLOCK_SIZE]; 2];
    for (feature, column) in features.zip(output.chunks_mut(stride)) {
        if !block_features.contains(&feature) {
            let start = feature.min(max_start);
            block_features = start..start + BLOCK_SIZE;
            for (block, rows) in blocks.iter_mut().zip(strip.as_chunks::<BLOCK_SIZE>().0) {
                let mut vectors = *block;
                for (vector, row) in vectors.iter_mut().zip(rows) {
                    let values = &row[start..][..BLOCK_SIZE];
                    *vector = f32x8::from_fn(simd, |lane| cast(values[lane]));
                }
                *block = shuffle_block(shuffle_block(shuffle_block(vectors)));
            }
        }
        for (chunk, block) in column[..ROWS_PER_STRIP].as_chunks_mut().0.iter_mut().zip(&blocks) {
            block[feature - block_features.start].store_array(chunk);
        }
    }
}

/// Applies a perfect shuffle to the 64 values, which rotates each value's 6-bit index by one bit.
/// Three shuffles therefore swap the row index and the column index.
#[inline(always)]
fn shuffle_block<S: Simd>(vectors: [f32x8<S>; BLOCK_SIZE]) -> [f32x8<S>; BLOCK_SIZE] {
    let mut shuffled = vectors;
    for i in 0..BLOCK_SIZE / 2 {
        (shuffled[2 * i], shuffled[2 * i + 1]) = vectors[i].interleave(vectors[i + BLOCK_SIZE / 2]);
    }
    shuffled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transpose_matches_elementwise_copy() {
        let mut rng = fastrand::Rng::with_seed(9);
        for feature_count in BLOCK_SIZE..40 {
            let rows: [Vec<f64>; ROWS_PER_STRIP] =
                std::array::from_fn(|_| (0..feature_count).map(|_| rng.f64()).collect());
            let features: Vec<_> = (0..feature_count).map(|_| rng.usize(..feature_count)).collect();
            let strip = rows.each_ref().map(Vec::as_slice);
            let stride = ROWS_PER_STRIP + 3;
            let mut output = vec![0.0; stride * feature_count];
            transpose(&strip, |value| value as f32, features.iter().copied(), &mut output, stride);
            for (column, &feature) in output.chunks(stride).zip(&features) {
                assert_eq!(column[..ROWS_PER_STRIP], strip.map(|row| row[feature] as f32));
            }
        }
    }
}
