//! Stable least-significant-digit radix sort of a few thousand weighted keys.
//!
//! ```text
//! count the items with each value of each digit, in one pass
//! for digit in low, middle, high:
//!     move each item to the next free index of its digit's bucket
//! ```

use bytemuck::{Pod, Zeroable};

const DIGIT_BITS: usize = 11;
const DIGIT_COUNT: usize = 3;
const BUCKET_COUNT: usize = 1 << DIGIT_BITS;
/// The number of items that are loaded before any store, which could otherwise delay the loads.
const GROUP_SIZE: usize = 4;
/// With fewer items, initializing the buckets takes longer than a comparison sort.
const MIN_ITEM_COUNT: usize = 400;

/// The sort key of a value, and its sample weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(8))]
pub(crate) struct WeightedKey {
    pub key: u32,
    pub weight: f32,
}

/// Owns the buffers of the sort, so that consecutive sorts do not allocate.
#[derive(Default)]
pub(crate) struct RadixSorter {
    sorted: Vec<WeightedKey>,
    scratch: Vec<WeightedKey>,
}

/// For each bucket, one index per digit. They are padded, so that a bucket is one vector.
type BucketOffsets = [[u32; DIGIT_COUNT + 1]; BUCKET_COUNT];

impl RadixSorter {
    /// Returns `items` in ascending order of key. Items with equal keys keep their order.
    pub fn sort(&mut self, items: &[WeightedKey]) -> &[WeightedKey] {
        self.sorted.resize(items.len(), WeightedKey::default());
        if items.len() < MIN_ITEM_COUNT {
            self.sorted.copy_from_slice(items);
            self.sorted.sort_by_key(|item| item.key);
            return &self.sorted;
        }
        self.scratch.resize(items.len(), WeightedKey::default());

        let mut offsets: BucketOffsets = [[0; _]; _];
        for &item in items {
            for digit in 0..DIGIT_COUNT {
                offsets[get_bucket(item, digit)][digit] += 1;
            }
        }
        let mut totals = [0; _];
        for counts in &mut offsets {
            let next_totals = std::array::from_fn(|digit| totals[digit] + counts[digit]);
            *counts = std::mem::replace(&mut totals, next_totals);
        }
        scatter_by_digit(items, &mut self.sorted, &mut offsets, 0);
        scatter_by_digit(&self.sorted, &mut self.scratch, &mut offsets, 1);
        scatter_by_digit(&self.scratch, &mut self.sorted, &mut offsets, 2);
        &self.sorted
    }
}

#[inline(always)]
fn get_bucket(item: WeightedKey, digit: usize) -> usize {
    (item.key as usize >> (digit * DIGIT_BITS)) % BUCKET_COUNT
}

#[inline(always)]
fn scatter_by_digit(
    source: &[WeightedKey],
    target: &mut [WeightedKey],
    offsets: &mut BucketOffsets,
    digit: usize,
) {
    let mut take_index = |item| {
        let offset = &mut offsets[get_bucket(item, digit)][digit];
        std::mem::replace(offset, *offset + 1) as usize
    };
    let (groups, remainder) = source.as_chunks::<GROUP_SIZE>();
    for &group in groups {
        for (index, item) in group.map(&mut take_index).into_iter().zip(group) {
            target[index] = item;
        }
    }
    remainder.iter().for_each(|&item| target[take_index(item)] = item);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sort_matches_stable_sort() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut sorter = RadixSorter::default();
        for len in [0, 1, MIN_ITEM_COUNT - 1, MIN_ITEM_COUNT, 8194, 1023] {
            let generate_item =
                |_| WeightedKey { key: rng.u32(..) & 0xc030_0c01, weight: rng.f32() };
            let items: Vec<_> = (0..len).map(generate_item).collect();
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.key);
            assert_eq!(sorter.sort(&items), expected);
        }
    }
}
