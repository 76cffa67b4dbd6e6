//! Packs several low-cardinality features into one byte, so that one addition updates them all.
//!
//! The byte is a mixed-radix number with one digit per feature, so its histogram is the joint
//! histogram of the features. Summing over the other digits gives the histogram of each feature.

use std::cmp::Reverse;

use crate::kernels::gradient::BinStats;
use crate::kernels::histogram::tile::TileColumn;

/// Every node processes every joint bin, so packing requires this many rows per joint bin.
const MIN_ROWS_PER_JOINT_BIN: usize = 128;

/// Assigns features to packs by first-fit decreasing. Each pack lists indices into `bin_counts`.
///
/// Packs of a single feature come first.
pub(super) fn plan_packing(bin_counts: &[usize], row_count: usize) -> Vec<Vec<usize>> {
    let max_joint_bin_count = (row_count / MIN_ROWS_PER_JOINT_BIN).min(0x100);
    let mut features = Vec::from_iter(0..bin_counts.len());
    features.sort_by_key(|&feature| Reverse(bin_counts[feature]));
    let mut packs = Vec::<Vec<usize>>::new();
    for feature in features {
        let has_capacity = |pack: &&mut Vec<usize>| {
            let joint_bin_count: usize = pack.iter().map(|&member| bin_counts[member]).product();
            joint_bin_count * bin_counts[feature] <= max_joint_bin_count
        };
        match packs.iter_mut().find(has_capacity) {
            Some(pack) => pack.push(feature),
            None => packs.push(vec![feature]),
        }
    }
    packs.sort_by_key(|pack| (pack.len() > 1, pack[0]));
    packs
}

/// Packs `columns` into one byte per row. The first is the highest digit.
///
/// Every column has at least 2 bins, so no `bin_count` exceeds 128 and the cast to `u8` is exact.
pub(super) fn pack_features(columns: &[TileColumn<u8>]) -> Vec<u8> {
    let mut packed = columns[0].bins.to_vec();
    for &TileColumn { bins, bin_count } in &columns[1..] {
        packed.iter_mut().zip(bins).for_each(|(byte, bin)| *byte = *byte * bin_count as u8 + bin);
    }
    packed
}

/// Sums out the highest digit of `joint_histogram` in place, and returns the joint histogram of
/// the remaining digits.
///
/// The digit has `bin_count` bins. Its histogram is written to `marginal` if that is `Some`.
pub(super) fn marginalize_highest_digit<'a, T: BinStats>(
    joint_histogram: &'a mut [T],
    bin_count: usize,
    marginal: Option<&mut [T]>,
) -> &'a mut [T] {
    let stride = joint_histogram.len() / bin_count;
    for (bin, block) in marginal.into_iter().flatten().zip(joint_histogram.chunks_exact(stride)) {
        *bin = block.iter().fold(T::zeroed(), |sum, &stats| sum + stats);
    }
    let (first_block, other_blocks) = joint_histogram.split_at_mut(stride);
    for block in other_blocks.chunks_exact(stride) {
        first_block.iter_mut().zip(block).for_each(|(sum, &stats)| *sum = *sum + stats);
    }
    first_block
}
