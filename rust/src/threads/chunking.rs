//! Divides items of unequal size into parallel tasks.

use std::ops::Range;

/// Splits the indices of `sizes` into ranges, each ending once its sum reaches `target_size`.
pub(crate) fn split_by_size(
    sizes: impl ExactSizeIterator<Item = usize>,
    target_size: usize,
) -> Vec<Range<usize>> {
    let item_count = sizes.len();
    let mut ranges = vec![];
    let mut start = 0;
    let mut range_size = 0;
    for (size, end) in sizes.zip(1..) {
        range_size += size;
        if range_size >= target_size || end == item_count {
            ranges.push(start..end);
            start = end;
            range_size = 0;
        }
    }
    ranges
}
