//! Bitonic sorting network for a few thousand floats. It has no data-dependent branch or address.
//!
//! ```text
//! sort(keys):   sort both halves, reverse the first, merge(keys)
//! merge(keys):  half = the largest power of two below len(keys)
//!               order keys[i] and keys[i + half] for each i, then merge both parts
//! ```
//!
//! `merge` sorts keys that descend and then ascend. Appending maximal keys preserves that shape
//! and moves no key, so the length need not be a power of two. The recursion ends at a block of
//! 8 vectors, which stays in registers.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use fearless_simd::{dispatch, prelude::*, u32x8};
use fearless_simd_macros::simd;

use super::LANE_COUNT;
use crate::kernels::{from_sort_key, get_simd_level, to_sort_key};

/// An optimal network that sorts 8 inputs.
#[rustfmt::skip]
const SORT_NETWORK: [[usize; 2]; 19] = [
    [0, 2], [1, 3], [4, 6], [5, 7], [0, 4], [1, 5], [2, 6], [3, 7], [0, 1], [2, 3],
    [4, 5], [6, 7], [2, 4], [3, 5], [1, 4], [3, 6], [1, 2], [3, 4], [5, 6],
];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Block([[u32; LANE_COUNT]; LANE_COUNT]);

type Vectors<S> = [u32x8<S>; LANE_COUNT];

/// Owns the buffer of the sort, so that consecutive sorts do not allocate.
#[derive(Default)]
pub(crate) struct BitonicSorter {
    blocks: Vec<Block>,
}

impl BitonicSorter {
    /// Sorts `values` in the order of [`f32::total_cmp`].
    pub fn sort(&mut self, values: &mut [f32]) {
        let block_count = size_of_val(values).div_ceil(size_of::<Block>()).max(1);
        self.blocks.resize(block_count, Block::zeroed());
        dispatch!(get_simd_level(), simd => sort_values(simd, values, &mut self.blocks));
    }
}

#[simd]
fn sort_values<S: Simd>(simd: S, values: &mut [f32], blocks: &mut [Block]) {
    // Integer comparisons have a higher throughput than float comparisons.
    let (keys, padding) = cast_slice_mut(blocks).split_at_mut(values.len());
    for (key, &value) in keys.iter_mut().zip(&*values) {
        *key = to_sort_key(value);
    }
    padding.fill(u32::MAX);
    sort_blocks(simd, blocks);
    for (value, &key) in values.iter_mut().zip(cast_slice(blocks)) {
        *value = from_sort_key(key);
    }
}

#[simd]
fn sort_blocks<S: Simd>(simd: S, blocks: &mut [Block]) {
    if let [block] = blocks {
        return sort_block(simd, block);
    }
    let (lower, upper) = blocks.split_at_mut(blocks.len() / 2);
    sort_blocks(simd, lower);
    sort_blocks(simd, upper);
    cast_slice_mut::<_, u32>(lower).reverse();
    merge_blocks(simd, blocks);
}

#[simd]
fn merge_blocks<S: Simd>(simd: S, blocks: &mut [Block]) {
    if let [block] = blocks {
        let mut vectors = load_block(simd, block);
        merge_vectors::<S, 8>(&mut vectors);
        return store_block(vectors, block);
    }
    let part_len = if blocks.len().is_power_of_two() && blocks.len() >= 4 {
        order_quarters(simd, blocks);
        blocks.len() / 4
    } else {
        let half = blocks.len().next_power_of_two() / 2;
        let (lower, upper) = blocks.split_at_mut(half);
        for (low, high) in as_rows(lower).iter_mut().zip(as_rows(upper)) {
            order_rows(simd, [low, high], &[[0, 1]]);
        }
        half
    };
    for part in blocks.chunks_mut(part_len) {
        merge_blocks(simd, part);
    }
}

/// Applies two levels of the merge in one pass over the memory.
#[inline(always)]
fn order_quarters<S: Simd>(simd: S, blocks: &mut [Block]) {
    let rows = as_rows(blocks);
    let quarter_len = rows.len() / 4;
    let (lower, upper) = rows.split_at_mut(2 * quarter_len);
    let (first, second) = lower.split_at_mut(quarter_len);
    let (third, fourth) = upper.split_at_mut(quarter_len);
    for (((first, second), third), fourth) in first.iter_mut().zip(second).zip(third).zip(fourth) {
        order_rows(simd, [first, second, third, fourth], &[[0, 2], [1, 3], [0, 1], [2, 3]]);
    }
}

/// Applies the comparators of `network` to each lane of `rows`.
#[inline(always)]
fn order_rows<S: Simd, const N: usize>(
    simd: S,
    rows: [&mut [u32; LANE_COUNT]; N],
    network: &[[usize; 2]],
) {
    let mut vectors = [u32x8::splat(simd, 0); N];
    for index in 0..N {
        vectors[index] = u32x8::load_array_ref(simd, rows[index]);
    }
    for &[low, high] in network {
        order_vectors(&mut vectors, low, high);
    }
    for index in 0..N {
        vectors[index].store_array(rows[index]);
    }
}

#[inline(always)]
fn sort_block<S: Simd>(simd: S, block: &mut Block) {
    let mut vectors = load_block(simd, block);
    for [low, high] in SORT_NETWORK {
        order_vectors(&mut vectors, low, high);
    }
    // Each lane is now sorted, and three perfect shuffles transpose the lanes to vectors.
    for _ in 0..3 {
        let source = vectors;
        for index in 0..LANE_COUNT / 2 {
            (vectors[2 * index], vectors[2 * index + 1]) =
                source[index].interleave(source[index + LANE_COUNT / 2]);
        }
    }
    merge_sorted_halves::<S, 2>(&mut vectors);
    merge_sorted_halves::<S, 4>(&mut vectors);
    merge_sorted_halves::<S, 8>(&mut vectors);
    store_block(vectors, block);
}

/// Sorts each group of `N` vectors, whose halves are sorted.
#[inline(always)]
fn merge_sorted_halves<S: Simd, const N: usize>(vectors: &mut Vectors<S>) {
    let source = *vectors;
    for index in 0..LANE_COUNT {
        if index % N < N / 2 {
            vectors[index] = source[index ^ (N / 2 - 1)].reverse();
        }
    }
    merge_vectors::<S, N>(vectors);
}

/// Sorts each group of `N` vectors, whose keys are bitonic.
#[inline(always)]
fn merge_vectors<S: Simd, const N: usize>(vectors: &mut Vectors<S>) {
    for distance in [4, 2, 1] {
        for index in 0..LANE_COUNT {
            if distance < N && index & distance == 0 {
                order_vectors(vectors, index, index + distance);
            }
        }
    }
    // Each shuffle moves the next bit of the lane index to the position that selects the vector of
    // a pair. The last two restore the indices.
    for pair in vectors.as_chunks_mut::<2>().0 {
        swap_halves(pair);
        order_vectors(pair, 0, 1);
        interleave_within_halves(pair);
        order_vectors(pair, 0, 1);
        interleave_within_halves(pair);
        order_vectors(pair, 0, 1);
        interleave_within_halves(pair);
        swap_halves(pair);
    }
}

/// Swaps the upper half of the first vector with the lower half of the second.
#[inline(always)]
fn swap_halves<S: Simd>(pair: &mut [u32x8<S>; 2]) {
    let (first_lower, first_upper) = pair[0].split();
    let (second_lower, second_upper) = pair[1].split();
    *pair = [first_lower.combine(second_lower), first_upper.combine(second_upper)];
}

/// Interleaves each 128-bit half separately. Under AVX2, a full interleave takes twice as long.
#[inline(always)]
fn interleave_within_halves<S: Simd>(pair: &mut [u32x8<S>; 2]) {
    let (first_lower, first_upper) = pair[0].split();
    let (second_lower, second_upper) = pair[1].split();
    let (lower_start, lower_end) = first_lower.interleave(second_lower);
    let (upper_start, upper_end) = first_upper.interleave(second_upper);
    *pair = [lower_start.combine(upper_start), lower_end.combine(upper_end)];
}

#[inline(always)]
fn order_vectors<S: Simd>(vectors: &mut [u32x8<S>], low: usize, high: usize) {
    let minimum = vectors[low].min(vectors[high]);
    vectors[high] = vectors[low].max(vectors[high]);
    vectors[low] = minimum;
}

#[inline(always)]
fn as_rows(blocks: &mut [Block]) -> &mut [[u32; LANE_COUNT]] {
    cast_slice_mut(blocks)
}

#[inline(always)]
fn load_block<S: Simd>(simd: S, Block(rows): &Block) -> Vectors<S> {
    let mut vectors = [u32x8::splat(simd, 0); LANE_COUNT];
    for (vector, row) in vectors.iter_mut().zip(rows) {
        *vector = u32x8::load_array_ref(simd, row);
    }
    vectors
}

#[inline(always)]
fn store_block<S: Simd>(vectors: Vectors<S>, Block(rows): &mut Block) {
    for (vector, row) in vectors.iter().zip(rows) {
        vector.store_array(row);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sort_matches_standard_sort() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut sorter = BitonicSorter::default();
        for len in (0..700).step_by(7).chain([64, 1024, 6146, 8194]) {
            let mut values: Vec<_> = (0..len).map(|_| rng.i16(-900..900) as f32 / 7.0).collect();
            let mut expected = values.clone();
            expected.sort_by(f32::total_cmp);
            sorter.sort(&mut values);
            assert_eq!(values, expected);
        }
    }
}
