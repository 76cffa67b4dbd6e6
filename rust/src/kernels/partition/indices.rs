//! Branchless stable partition of a node's row indices between its two children.
//!
//! A branch on the split direction would be mispredicted half of the time. Each row is therefore
//! written to both outputs, and only the correct output advances:
//!
//! ```text
//! for i in 0..rows.len():
//!     rows[i - right_count] = right_rows[right_count] = rows[i]
//!     right_count += goes_right(i)
//! ```
//!
//! The left output overwrites `rows` in place, because its write index never exceeds the read
//! index. The vector form does the same with two compress operations.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::bitset::WORD_BITS;
use crate::kernels::get_simd_level;

/// Partitions `rows` stably into the left child and then the right child, and returns the left
/// child's row count. Bit `i` of `split_mask` is set if `rows[i]` goes right.
pub(crate) fn partition_rows(rows: &mut [u32], split_mask: &[u64], scratch: &mut [u32]) -> usize {
    let right_rows = &mut scratch[..rows.len()];
    let left_count =
        dispatch!(get_simd_level(), simd => compress_rows(simd, rows, split_mask, right_rows));
    let right_count = rows.len() - left_count;
    rows[left_count..].copy_from_slice(&right_rows[..right_count]);
    left_count
}

/// Moves the left child's rows to the front of `rows`, and copies the others to `right_rows`.
/// Returns the left child's row count.
#[simd]
fn compress_rows<S: Simd>(
    simd: S,
    rows: &mut [u32],
    split_mask: &[u64],
    right_rows: &mut [u32],
) -> usize {
    let lane_count = S::u32s::LEN;
    let vector_end = rows.len() - rows.len() % lane_count;
    let mut right_count = 0;
    let get_bits = |start: usize, len: usize| {
        split_mask[start / WORD_BITS] >> (start % WORD_BITS) & ((1 << len) - 1)
    };
    for index in (0..vector_end).step_by(lane_count) {
        let vector = S::u32s::from_slice(simd, &rows[index..][..lane_count]);
        let bits = get_bits(index, lane_count);
        let goes_right = S::mask32s::from_bitmask(simd, bits);
        vector.compress(!goes_right).store_slice(&mut rows[index - right_count..][..lane_count]);
        vector.compress(goes_right).store_slice(&mut right_rows[right_count..][..lane_count]);
        right_count += bits.count_ones() as usize;
    }
    for index in vector_end..rows.len() {
        let row = rows[index];
        rows[index - right_count] = row;
        right_rows[right_count] = row;
        right_count += get_bits(index, 1) as usize;
    }
    rows.len() - right_count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partition_matches_std_partition() {
        let mut rng = fastrand::Rng::with_seed(3);
        for row_count in 0..400 {
            let mut sample_word =
                || rng.choice([0, !0, 5, !5]).unwrap() ^ (rng.u64(..) >> (row_count % 64));
            let split_mask: Vec<u64> = (0..7).map(|_| sample_word()).collect();
            let mut rows = Vec::from_iter(0..row_count);
            let (left, right): (Vec<u32>, Vec<u32>) =
                rows.iter().partition(|&&row| split_mask[row as usize / 64] >> (row % 64) & 1 == 0);
            assert_eq!(partition_rows(&mut rows, &split_mask, &mut [0; 400]), left.len());
            assert_eq!(rows, [left, right].concat());
        }
    }
}
