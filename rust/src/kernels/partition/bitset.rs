//! Operations on row bitsets. Row `i` of a block is bit `i % 64` of word `i / 64`.

use fearless_simd::{dispatch, f32x16, mask8x64, prelude::*, u8x64, u32x16};
use fearless_simd_macros::simd;

use crate::kernels::lookup::{LANE_COUNT, LookupTable};
use crate::kernels::{get_simd_level, run_vectorized};

pub(crate) const WORD_BITS: usize = u64::BITS as usize;
/// The maximum number of leaves for [`add_leaf_values`], which gives each a nonzero `u8` code.
pub(crate) const MAX_BITSETS: usize = u8::MAX as usize;

#[inline(always)]
pub(crate) fn get_bit(bitset: &[u64], index: usize) -> bool {
    bitset[index / WORD_BITS] >> (index % WORD_BITS) & 1 == 1
}

#[inline(always)]
pub(crate) fn toggle_bit_if(condition: bool, bitset: &mut [u64], index: usize) {
    bitset[index / WORD_BITS] ^= u64::from(condition) << (index % WORD_BITS);
}

/// Iterates over the indices of the set bits of `word`, in ascending order.
#[inline]
pub(crate) fn iter_set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (word != 0).then_some(word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(index)
    })
}

/// Splits a node's rows in place, and counts the right child's rows that are in `count_mask`.
///
/// On entry, `left` holds the node's rows and `right` holds the split mask. On return, they hold
/// the rows of the two children.
pub(crate) fn split_bitset(left: &mut [u64], right: &mut [u64], count_mask: &[u64]) -> usize {
    run_vectorized(
        #[inline(always)]
        || {
            let mut right_count = 0;
            for ((left, right), count_mask) in left.iter_mut().zip(right).zip(count_mask) {
                let parent = *left;
                let goes_right = *right;
                *left = parent & !goes_right;
                *right = parent & goes_right;
                right_count += (*right & count_mask).count_ones() as usize;
            }
            right_count
        },
    )
}

/// Appends `first_row + i` to `rows` for each set bit `i` of `words`, in ascending order. At most
/// `max_count` bits may be set.
pub(crate) fn append_set_indices(
    words: impl Iterator<Item = u64>,
    first_row: u32,
    max_count: usize,
    rows: &mut Vec<u32>,
) {
    let start = rows.len();
    rows.resize(start + max_count + LANE_COUNT, 0);
    let row_count = dispatch!(get_simd_level(), simd => {
        write_set_indices(simd, words, first_row, &mut rows[start..])
    });
    rows.truncate(start + row_count);
}

/// Writes the row of each set bit to `rows`, and returns the number of set bits.
///
/// Each iteration writes a fixed number of entries, so that few words need a second iteration. The
/// next word overwrites the excess entries, and `rows` needs [`LANE_COUNT`] entries of padding.
#[simd]
fn write_set_indices<S: Simd>(
    simd: S,
    words: impl Iterator<Item = u64>,
    mut first_row: u32,
    rows: &mut [u32],
) -> usize {
    const SCALAR_UNROLL: usize = 4;
    // With 512-bit vectors, one compress operation yields the indices of all set bits of a word.
    let uses_compress = S::u8s::LEN == WORD_BITS;
    let bit_indices = u8x64::from_fn(simd, |lane| lane as u8);
    let mut row_count = 0;
    for mut word in words {
        let mut cursor = row_count;
        let end = row_count + word.count_ones() as usize;
        if uses_compress {
            let set_indices = bit_indices.compress(mask8x64::from_bitmask(simd, word));
            // Copies each of 16 consecutive bytes of `set_indices` into a `u32` lane.
            let mut shuffle_mask = u8x64::from_fn(simd, |byte| (byte / size_of::<u32>()) as u8);
            loop {
                let widened: u32x16<S> = set_indices.swizzle_dyn(shuffle_mask).bitcast();
                ((widened & 0xff) + first_row).store_slice(&mut rows[cursor..][..LANE_COUNT]);
                cursor += LANE_COUNT;
                shuffle_mask += LANE_COUNT as u8;
                if cursor >= end {
                    break;
                }
            }
        } else {
            loop {
                for row in &mut rows[cursor..][..SCALAR_UNROLL] {
                    *row = first_row + word.trailing_zeros();
                    word &= word.wrapping_sub(1);
                }
                cursor += SCALAR_UNROLL;
                if cursor >= end {
                    break;
                }
            }
        }
        row_count = end;
        first_row += WORD_BITS as u32;
    }
    row_count
}

/// The rows of a leaf, and its value.
pub(crate) struct BitsetLeaf<'a> {
    pub bitset: &'a [u64],
    pub value: f32,
}

/// Adds the value of each of `leaves` to the `margins` of its rows. The bitsets must be disjoint.
///
/// Leaf `i` has the code `i + 1`, and a row in no leaf has the code 0. The bitsets are merged into
/// one bit plane for each bit of the code, so a row reads a few planes instead of every bitset:
///
/// ```text
/// planes[b] = union of the bitsets of the leaves whose code has bit b set
/// code      = sum over b of planes[b][row] << b
/// margins[row] += values[code]
/// ```
pub(crate) fn add_leaf_values(leaves: &[BitsetLeaf], margins: &mut [f32]) {
    assert!(leaves.len() <= MAX_BITSETS);
    let get_value = |code: usize| {
        // -0.0 is the additive identity: unlike 0.0, it preserves the sign of a zero margin.
        let Some(leaf_index) = code.checked_sub(1) else { return -0.0 };
        leaves[leaf_index].value
    };
    let value_table = LookupTable::new((0..leaves.len() + 1).map(get_value));
    dispatch!(get_simd_level(), simd => add_values_by_code(simd, leaves, &value_table, margins));
}

#[simd]
fn add_values_by_code<S: Simd>(
    simd: S,
    leaves: &[BitsetLeaf],
    value_table: &LookupTable,
    margins: &mut [f32],
) {
    const STRIP_WORDS: usize = 128;
    let plane_count = (usize::BITS - leaves.len().leading_zeros()) as usize;
    for (strip_index, margins) in margins.chunks_mut(STRIP_WORDS * WORD_BITS).enumerate() {
        let planes = &mut [[0; STRIP_WORDS]; u8::BITS as usize][..plane_count];
        for (BitsetLeaf { bitset, .. }, code) in leaves.iter().zip(1usize..) {
            let mut remaining_bits = code;
            while remaining_bits != 0 {
                planes[remaining_bits.trailing_zeros() as usize]
                    .iter_mut()
                    .zip(&bitset[strip_index * STRIP_WORDS..])
                    .for_each(|(plane_word, leaf_word)| *plane_word |= leaf_word);
                remaining_bits &= remaining_bits - 1;
            }
        }
        for (word_index, margins) in margins.chunks_mut(WORD_BITS).enumerate() {
            let mut codes = u8x64::splat(simd, 0);
            for plane in planes.iter().rev() {
                codes += codes;
                codes = mask8x64::from_bitmask(simd, plane[word_index]).select(codes + 1, codes);
            }
            let codes = codes.to_array();
            if value_table.is_permute_fast::<S>() && margins.len() == WORD_BITS {
                let mut indices = [u32x16::splat(simd, 0); WORD_BITS / LANE_COUNT];
                for (indices, codes) in indices.iter_mut().zip(codes.as_chunks::<LANE_COUNT>().0) {
                    *indices = u32x16::from_fn(simd, |lane| codes[lane].into());
                }
                let values = value_table.permute_lookup(simd, indices);
                for (margins, values) in margins.as_chunks_mut().0.iter_mut().zip(values) {
                    (f32x16::load_array_ref(simd, margins) + values).store_array(margins);
                }
            } else {
                for (margin, &code) in margins.iter_mut().zip(&codes) {
                    *margin += value_table.values()[usize::from(code)];
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_bitset(flags: impl ExactSizeIterator<Item = bool>) -> Vec<u64> {
        let mut bitset = vec![0; flags.len().div_ceil(WORD_BITS)];
        for (row, flag) in flags.enumerate() {
            toggle_bit_if(flag, &mut bitset, row);
        }
        bitset
    }

    #[test]
    fn split_bitset_and_append_set_indices_match_reference() {
        const FIRST_ROW: u32 = 7;
        let mut rng = fastrand::Rng::with_seed(5);
        for density in [0.0, 0.02, 0.3, 0.9, 1.0].repeat(20) {
            // For each row: whether it is in the node, goes right, and is in the count mask.
            let row_flags: Vec<_> =
                (0..rng.usize(..3000)).map(|_| [(); 3].map(|()| rng.f32() < density)).collect();
            let [mut left, mut right, count_mask] =
                [0, 1, 2].map(|index| make_bitset(row_flags.iter().map(|flags| flags[index])));
            let right_count = split_bitset(&mut left, &mut right, &count_mask);
            assert_eq!(right_count, row_flags.iter().filter(|&&flags| flags == [true; 3]).count());
            for (bitset, is_right) in [(left, false), (right, true)] {
                let expected: Vec<_> = (FIRST_ROW..)
                    .zip(&row_flags)
                    .filter(|&(_, &[is_in_node, goes_right, _])| {
                        is_in_node && goes_right == is_right
                    })
                    .map(|(row, _)| row)
                    .collect();
                let mut rows = vec![1];
                append_set_indices(bitset.into_iter(), FIRST_ROW, expected.len(), &mut rows);
                assert_eq!(rows, [vec![1], expected].concat());
            }
        }
    }

    #[test]
    fn add_leaf_values_matches_reference() {
        let mut rng = fastrand::Rng::with_seed(6);
        for leaf_count in [0, 1, 2, 31, 32, 64, 200, MAX_BITSETS] {
            // The index `leaf_count` means that the row is in no leaf.
            let leaf_by_row: Vec<_> =
                (0..rng.usize(..20_000)).map(|_| rng.usize(..=leaf_count)).collect();
            let bitsets: Vec<_> = (0..leaf_count)
                .map(|leaf| make_bitset(leaf_by_row.iter().map(|&row_leaf| row_leaf == leaf)))
                .collect();
            let leaves: Vec<_> =
                bitsets.iter().map(|bitset| BitsetLeaf { bitset, value: rng.f32() }).collect();
            let mut margins = vec![0.5; leaf_by_row.len()];
            add_leaf_values(&leaves, &mut margins);
            let expected: Vec<_> = leaf_by_row
                .iter()
                .map(|&leaf| 0.5 + leaves.get(leaf).map_or(0.0, |leaf| leaf.value))
                .collect();
            assert_eq!(margins, expected);
        }
    }
}
