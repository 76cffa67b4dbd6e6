//! Locates the rows of one node in the sorted columns of the exact method.

use std::ops::Range;

use crate::bins::SortedColumn;
use crate::grow::context::GrowContext;
use crate::grow::partition::RowPartition;
use crate::kernels::partition::bitset::get_bit;

/// A node gets a bitset if it has at least one in this many of the training rows.
const MAX_BITSET_SPARSITY: usize = 256;

pub(crate) struct NodeRanks<'a> {
    partition: &'a RowPartition,
    node_id: usize,
    pub row_count: usize,
    /// The node's rows among all training rows. `None` if the node is too small to benefit.
    bitset: Option<Vec<u64>>,
}

impl<'a> NodeRanks<'a> {
    pub fn new(context: GrowContext<'a>, node_id: usize) -> Self {
        let partition = context.partition;
        let row_count = partition.count_rows(node_id);
        let is_large = row_count * MAX_BITSET_SPARSITY >= context.gradients.len();
        let bitset = is_large.then(|| partition.build_bitset(node_id));
        Self { partition, node_id, row_count, bitset }
    }

    fn iter_ranks(&self, column: &'a SortedColumn) -> impl Iterator<Item = u32> {
        self.partition.iter_rows(self.node_id).map(|row| column.ranks[row as usize])
    }

    /// Finds the node's ranks within the ascending `rank_ranges`, in ascending order.
    ///
    /// This iterates over either the rows in the ranges or the node's rows, whichever is cheaper.
    pub fn find_ranks_in(
        &self,
        column: &'a SortedColumn,
        rank_ranges: &[Range<usize>],
    ) -> Vec<u32> {
        let range_row_count: usize = rank_ranges.iter().map(Range::len).sum();
        // Iterating over the node's rows also requires sorting the fraction that is in the ranges.
        let node_scan_cost = self.row_count * (4 + 20 * range_row_count / column.ranks.len());
        match &self.bitset {
            Some(bitset) if range_row_count < node_scan_cost => {
                let mut ranks = vec![0; range_row_count.min(self.row_count) + 1];
                let mut rank_count = 0;
                for range in rank_ranges {
                    for (rank, &row) in range.clone().zip(&column.rows[range.clone()]) {
                        ranks[rank_count] = rank as u32;
                        rank_count += usize::from(get_bit(bitset, row as usize));
                    }
                }
                ranks.truncate(rank_count);
                ranks
            }
            _ => {
                let is_in_ranges = |&rank: &u32| {
                    let index = rank_ranges.partition_point(|range| range.end <= rank as usize);
                    rank_ranges.get(index).is_some_and(|range| range.start <= rank as usize)
                };
                let mut ranks: Vec<_> = self.iter_ranks(column).filter(is_in_ranges).collect();
                ranks.sort_unstable();
                ranks
            }
        }
    }

    /// Finds the node's last value before the rank `boundary`, and its first value at or after it.
    pub fn find_adjacent_values(
        &self,
        column: &'a SortedColumn,
        boundary: u32,
    ) -> [Option<f32>; 2] {
        // `SortedColumn::NO_RANK` is out of range, so a missing value gives `None`.
        let get_value = |rank: usize| column.values.get(rank).copied();
        if let Some(bitset) = &self.bitset {
            let is_in_node = |&row: &u32| get_bit(bitset, row as usize);
            let (left_rows, right_rows) = column.rows.split_at(boundary as usize);
            let left_rank = left_rows.iter().rposition(is_in_node);
            let right_rank =
                right_rows.iter().position(is_in_node).map(|offset| left_rows.len() + offset);
            return [left_rank, right_rank].map(|rank| get_value(rank?));
        }
        // Ranks below the boundary wrap around to the largest offsets.
        let offsets = self.iter_ranks(column).map(|rank| rank.wrapping_sub(boundary));
        let (min_offset, max_offset) =
            offsets.fold((u32::MAX, 0), |(min, max), offset| (min.min(offset), max.max(offset)));
        let left_rank = max_offset.wrapping_add(boundary);
        let right_rank = min_offset.wrapping_add(boundary);
        [
            get_value(left_rank as usize).filter(|_| left_rank < boundary),
            get_value(right_rank as usize).filter(|_| right_rank >= boundary),
        ]
    }
}
