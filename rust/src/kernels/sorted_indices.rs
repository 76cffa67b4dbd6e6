//! Queries on slices of indices in ascending order.

use std::ops::Range;

/// Returns `indices` as a range if they are non-empty and consecutive. They must be distinct.
#[inline(always)]
pub(crate) fn as_contiguous_range(indices: &[u32]) -> Option<Range<usize>> {
    debug_assert!(indices.is_sorted());
    let range = *indices.first()? as usize..*indices.last()? as usize + 1;
    (range.len() == indices.len()).then_some(range)
}

/// Counts the `indices` that are less than `target` by galloping search, in `O(log count)` time.
#[inline]
pub(crate) fn gallop(indices: &[u32], target: u32) -> usize {
    if let Some(count) = indices.iter().take(3).position(|&index| index >= target) {
        return count;
    }
    let mut end = 1;
    while end < indices.len() && indices[end - 1] < target {
        end *= 4;
    }
    let start = end / 4;
    start + indices[start..end.min(indices.len())].partition_point(|&index| index < target)
}
