//! Reproduces the order in which libstdc++'s `std::sort` leaves items with equal keys.
//!
//! XGBoost sorts each chunk of a column with `std::sort`, which is unstable, and then adds the
//! `f32` weights of equal values in the resulting order. The rounding of those sums affects the
//! cuts, as `test_cuts_match_xgboost` shows.
//!
//! That sort is a quicksort that stops at short ranges, followed by an insertion sort. Insertion
//! sort is stable, so any stable sort can replace it.

use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::cast_slice;
use fearless_simd::{dispatch, prelude::*, u32x8};
use fearless_simd_macros::simd;

use super::LANE_COUNT;
use super::radix_sort::WeightedKey;
use crate::kernels::get_simd_level;

/// The quicksort does not partition a range of at most this length.
const MAX_UNSORTED_LEN: usize = 16;

/// Permutes `items` so that a stable sort by key then gives the result of `std::sort`.
pub(crate) fn permute_like_introsort(items: &mut Vec<WeightedKey>) {
    let len = items.len();
    // The padding keeps a vector load in bounds at the end of any range.
    items.resize(len + LANE_COUNT, WeightedKey::default());
    dispatch!(get_simd_level(), simd => partition_all(simd, items, len));
    items.truncate(len);
}

#[simd]
fn partition_all<S: Simd>(simd: S, items: &mut [WeightedKey], len: usize) {
    let mut stops = [vec![0; items.len()], vec![0; items.len()]];
    let mut stack = vec![(0..len, 2 * len.max(1).ilog2())];
    while let Some((mut range, mut remaining_depth)) = stack.pop() {
        while range.len() > MAX_UNSORTED_LEN {
            if remaining_depth == 0 {
                sort_by_heap(&mut items[range]);
                break;
            }
            remaining_depth -= 1;
            items.swap(range.start, range.start + find_pivot_index(&items[range.clone()]));
            let upper_start = partition_around_first(simd, items, range.clone(), &mut stops);
            stack.push((upper_start..range.end, remaining_depth));
            range.end = upper_start;
        }
    }
}

/// Returns the index of the median of the second, the middle and the last item.
fn find_pivot_index(items: &[WeightedKey]) -> usize {
    let middle = items.len() / 2;
    let last = items.len() - 1;
    let is_less = |left: usize, right: usize| items[left].key < items[right].key;
    let (low, high) = select_unpredictable(is_less(1, middle), (1, middle), (middle, 1));
    let lower_median = select_unpredictable(is_less(low, last), last, low);
    select_unpredictable(is_less(high, last), high, lower_median)
}

/// Applies Hoare's partition to `range`, whose first item is the pivot. Returns the start of the
/// upper part.
///
/// Hoare's two scans swap the `k`-th item from the left that is at least the pivot with the `k`-th
/// from the right that is at most the pivot. Listing those indices first avoids their branches.
#[inline(always)]
fn partition_around_first<S: Simd>(
    simd: S,
    items: &mut [WeightedKey],
    range: Range<usize>,
    [left_stops, right_stops]: &mut [Vec<u32>; 2],
) -> usize {
    let pivot = items[range.start].key;
    let lanes = u32x8::from_fn(simd, |lane| lane as u32);
    let mut left_count = 0;
    let mut right_count = 0;
    for start in (range.start + 1..range.end).step_by(LANE_COUNT) {
        let (lower, upper) = cast_slice(&items[start..start + LANE_COUNT]).split_at(LANE_COUNT);
        let keys = u32x8::from_slice(simd, lower).unzip_low(u32x8::from_slice(simd, upper));
        let indices = lanes + start as u32;
        let is_in_range = indices.simd_lt(range.end as u32);
        let is_left_stop = keys.simd_ge(pivot) & is_in_range;
        let is_right_stop = keys.simd_le(pivot) & is_in_range;
        indices.compress(is_left_stop).store_slice(&mut left_stops[left_count..][..LANE_COUNT]);
        indices.compress(is_right_stop).store_slice(&mut right_stops[right_count..][..LANE_COUNT]);
        left_count += is_left_stop.to_bitmask().count_ones() as usize;
        right_count += is_right_stop.to_bitmask().count_ones() as usize;
    }

    let mut right_stops = right_stops[..right_count].iter().rev();
    let mut upper_start = range.end;
    for &left in &left_stops[..left_count] {
        let Some(&right) = right_stops.next().filter(|&&right| left < right) else {
            return upper_start.min(left as usize);
        };
        items.swap(left as usize, right as usize);
        upper_start = right as usize;
    }
    upper_start
}

fn sort_by_heap(items: &mut [WeightedKey]) {
    for root in (0..items.len() / 2).rev() {
        sift_down(items, root);
    }
    for end in (1..items.len()).rev() {
        items.swap(0, end);
        sift_down(&mut items[..end], 0);
    }
}

/// Restores the max-heap below `root`. On equal keys, the right child and the lower level win.
fn sift_down(heap: &mut [WeightedKey], root: usize) {
    let mut parent = root;
    loop {
        let mut child = 2 * parent + 1;
        if child + 1 < heap.len() && heap[child + 1].key >= heap[child].key {
            child += 1;
        }
        if child >= heap.len() || heap[child].key < heap[parent].key {
            return;
        }
        heap.swap(parent, child);
        parent = child;
    }
}
