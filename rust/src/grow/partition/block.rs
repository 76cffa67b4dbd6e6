//! Maps each node to its rows within one block of consecutive rows.
//!
//! A node with a large fraction of the block's rows is stored as a bitset over the block. A vector
//! comparison then splits 64 rows at a time. Row indices are extracted only on demand, which is
//! usually only for the smaller child.
//!
//! A smaller node is stored as a range of one index array, which a split reorders:
//!
//! ```text
//! node 0          0 1 2 3 4 5
//! nodes 1 | 2     1 4 | 0 2 3 5
//! ```
//!
//! Out-of-bag rows follow every split, so that their margins are updated, but are excluded from
//! everything else.

use std::ops::Range;
use std::sync::OnceLock;

use crate::kernels::partition::bitset::{
    BitsetLeaf, MAX_BITSETS, WORD_BITS, add_leaf_values, append_set_indices, split_bitset,
    toggle_bit_if,
};
use crate::kernels::partition::indices::partition_rows;
use crate::kernels::partition::split_mask::{RowSelection, ThresholdRule, mask_by_threshold};

/// A node is split as a bitset if it has at least one in this many of the block's in-bag rows.
const MAX_BITSET_SPARSITY: usize = 32;
/// Limits the memory of the bitsets to 16 bytes for each row.
const MAX_BITSET_LEAVES: usize = 128;
const _: () = assert!(MAX_BITSET_LEAVES <= MAX_BITSETS);

pub(super) struct RowBlock {
    /// The block's rows in ascending order.
    all_rows: Vec<u32>,
    /// The bitset of the rows in the tree's sample.
    in_bag: Vec<u64>,
    /// Whether any row can be out of bag.
    is_sampled: bool,
    /// The representation of each node, by node id.
    nodes: Vec<NodeRows>,
    /// The nodes that were created as bitsets, starting with the root.
    bitset_nodes: Vec<BitsetNode>,
    /// The index array that [`IndexRanges`] refer to.
    indices: Vec<u32>,
    /// Bitsets that are available for reuse.
    bitset_pool: Vec<Vec<u64>>,
}

#[derive(Clone)]
enum NodeRows {
    /// An index into `RowBlock::bitset_nodes`.
    Bitset(u32),
    Indices(IndexRanges),
}

/// The rows of a node as ranges of `RowBlock::indices`.
#[derive(Clone)]
struct IndexRanges {
    in_bag: Range<u32>,
    out_of_bag: Range<u32>,
}

#[derive(Default)]
struct BitsetNode {
    /// The node's rows, in-bag or not. A split moves this buffer to the left child.
    bitset: Vec<u64>,
    left_child: Option<usize>,
    in_bag_count: usize,
    /// The in-bag rows, extracted on first use.
    cached_rows: OnceLock<Vec<u32>>,
}

/// One thread's buffers for splitting index ranges.
#[derive(Default)]
pub(super) struct Scratch {
    mask: Vec<u64>,
    rows: Vec<u32>,
}

fn intersect_bitsets(first: &[u64], second: &[u64]) -> impl Iterator<Item = u64> {
    first.iter().zip(second).map(|(first_word, second_word)| first_word & second_word)
}

fn to_usize_range(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl RowBlock {
    pub fn new(rows: Range<usize>) -> Self {
        let mut block = Self {
            all_rows: (rows.start as u32..rows.end as u32).collect(),
            in_bag: vec![0; rows.len().div_ceil(WORD_BITS)],
            is_sampled: false,
            nodes: vec![],
            bitset_nodes: vec![],
            indices: vec![],
            bitset_pool: vec![],
        };
        block.reset(None);
        block
    }

    fn get_first_row(&self) -> usize {
        self.all_rows[0] as usize
    }

    /// Moves all rows to the root. `out_of_bag` has a flag for each row of the whole shard.
    pub fn reset(&mut self, out_of_bag: Option<&[u8]>) {
        let used_bitsets = self.bitset_nodes.drain(..).map(|node| node.bitset);
        self.bitset_pool.extend(used_bitsets.filter(|bitset| !bitset.is_empty()));
        self.nodes.clear();
        self.indices.clear();
        self.is_sampled = out_of_bag.is_some();

        let word_count = self.in_bag.len();
        let mut root_bitset = self.acquire_bitset();
        root_bitset.fill(u64::MAX);
        root_bitset[word_count - 1] >>= word_count * WORD_BITS - self.all_rows.len();
        self.in_bag.copy_from_slice(&root_bitset);
        let mut in_bag_count = self.all_rows.len();
        if let Some(flags) = out_of_bag {
            // The flags are split like a binned column: nonzero flags go right.
            let rule = ThresholdRule { boundary: 1, missing_bin: 1, default_left: false };
            let rows =
                RowSelection::Bitset { first_row: self.get_first_row(), bitset: &root_bitset };
            let mut excluded = self.acquire_bitset();
            mask_by_threshold(flags, rule, rows, &mut excluded);
            in_bag_count -= split_bitset(&mut self.in_bag, &mut excluded, &root_bitset);
            self.bitset_pool.push(excluded);
        }
        self.add_bitset_node(root_bitset, in_bag_count);
    }

    /// Returns a bitset with arbitrary contents.
    fn acquire_bitset(&mut self) -> Vec<u64> {
        self.bitset_pool.pop().unwrap_or_else(|| vec![0; self.in_bag.len()])
    }

    fn add_bitset_node(&mut self, bitset: Vec<u64>, in_bag_count: usize) {
        self.nodes.push(NodeRows::Bitset(self.bitset_nodes.len() as u32));
        self.bitset_nodes.push(BitsetNode { bitset, in_bag_count, ..BitsetNode::default() });
    }

    /// Counts the in-bag rows of a node.
    pub fn count_rows(&self, node_id: usize) -> usize {
        match &self.nodes[node_id] {
            NodeRows::Bitset(index) => self.bitset_nodes[*index as usize].in_bag_count,
            NodeRows::Indices(ranges) => ranges.in_bag.len(),
        }
    }

    /// Returns the in-bag rows of a node. They are sorted until the node is split, even
    /// speculatively, and in arbitrary order afterward.
    pub fn get_rows(&self, node_id: usize) -> &[u32] {
        let node = match &self.nodes[node_id] {
            NodeRows::Bitset(index) => &self.bitset_nodes[*index as usize],
            NodeRows::Indices(ranges) => return &self.indices[to_usize_range(&ranges.in_bag)],
        };
        if node.in_bag_count == self.all_rows.len() {
            return &self.all_rows;
        }
        // The rows are extracted outside `get_or_init`: duplicate work in two threads costs less
        // than blocking one of them.
        node.cached_rows.get().unwrap_or_else(|| {
            let rows = self.extract_rows(node);
            node.cached_rows.get_or_init(|| rows)
        })
    }

    fn extract_rows(&self, node: &BitsetNode) -> Vec<u32> {
        if let Some(left_child) = node.left_child {
            return [self.get_rows(left_child), self.get_rows(left_child + 1)].concat();
        }
        let mut rows = vec![];
        let words = intersect_bitsets(&node.bitset, &self.in_bag);
        append_set_indices(words, self.all_rows[0], node.in_bag_count, &mut rows);
        rows
    }

    /// Appends to `output` a bitset over the block, in which the in-bag rows of a node are set.
    pub fn append_bitset(&self, node_id: usize, output: &mut Vec<u64>) {
        if let NodeRows::Bitset(index) = self.nodes[node_id]
            && let BitsetNode { bitset, left_child: None, .. } = &self.bitset_nodes[index as usize]
        {
            return output.extend(intersect_bitsets(bitset, &self.in_bag));
        }
        let start = output.len();
        output.resize(start + self.in_bag.len(), 0);
        for &row in self.get_rows(node_id) {
            toggle_bit_if(true, &mut output[start..], row as usize - self.get_first_row());
        }
    }

    /// Splits a node into children with the next two ids. `is_last_split` says that the children
    /// will remain leaves.
    pub fn split_node(
        &mut self,
        node_id: usize,
        is_last_split: bool,
        compute_mask: impl Fn(RowSelection, &mut [u64]),
        scratch: &mut Scratch,
    ) {
        let ranges = match self.nodes[node_id].clone() {
            NodeRows::Indices(ranges) => ranges,
            NodeRows::Bitset(index) if self.should_split_as_bitset(node_id, is_last_split) => {
                return self.split_bitset_node(index as usize, compute_mask);
            }
            NodeRows::Bitset(index) => self.convert_to_indices(index as usize),
        };
        self.nodes[node_id] = NodeRows::Indices(ranges.clone());
        scratch.mask.resize(scratch.mask.len().max(self.in_bag.len()), 0);
        scratch.rows.resize(scratch.rows.len().max(self.all_rows.len()), 0);
        let split_range = |range: Range<u32>| {
            let rows = &mut self.indices[to_usize_range(&range)];
            let mut right_start = range.start;
            if !rows.is_empty() {
                let mask = &mut scratch.mask[..rows.len().div_ceil(WORD_BITS)];
                compute_mask(RowSelection::Indices(rows), mask);
                right_start += partition_rows(rows, mask, &mut scratch.rows) as u32;
            }
            [range.start..right_start, right_start..range.end]
        };
        let [in_bag_ranges, out_of_bag_ranges] =
            [ranges.in_bag, ranges.out_of_bag].map(split_range);
        for (in_bag, out_of_bag) in in_bag_ranges.into_iter().zip(out_of_bag_ranges) {
            self.nodes.push(NodeRows::Indices(IndexRanges { in_bag, out_of_bag }));
        }
    }

    /// Chooses the representation for a split. Converting a node to indices costs more than one
    /// bitset split, but less than many.
    fn should_split_as_bitset(&self, node_id: usize, is_last_split: bool) -> bool {
        let is_large = self.count_rows(node_id) * MAX_BITSET_SPARSITY >= self.count_rows(0);
        let bitset_leaf_count = self.bitset_nodes.len().div_ceil(2);
        (is_last_split || is_large) && bitset_leaf_count < MAX_BITSET_LEAVES
    }

    fn split_bitset_node(&mut self, index: usize, compute_mask: impl Fn(RowSelection, &mut [u64])) {
        let in_bag_count = self.bitset_nodes[index].in_bag_count;
        let left_child = Some(self.nodes.len());
        let parent = BitsetNode { left_child, in_bag_count, ..BitsetNode::default() };
        let mut left = std::mem::replace(&mut self.bitset_nodes[index], parent).bitset;
        let mut right = self.acquire_bitset();
        let rows = RowSelection::Bitset { first_row: self.get_first_row(), bitset: &left };
        compute_mask(rows, &mut right);
        let right_count = split_bitset(&mut left, &mut right, &self.in_bag);
        self.add_bitset_node(left, in_bag_count - right_count);
        self.add_bitset_node(right, right_count);
    }

    /// Appends the rows of the leaf `bitset_nodes[index]` to the index array.
    fn convert_to_indices(&mut self, index: usize) -> IndexRanges {
        let node = &mut self.bitset_nodes[index];
        let first_row = self.all_rows[0];
        let in_bag_start = self.indices.len() as u32;
        if let Some(rows) = node.cached_rows.take() {
            self.indices.extend(rows);
        } else {
            let words = intersect_bitsets(&node.bitset, &self.in_bag);
            append_set_indices(words, first_row, node.in_bag_count, &mut self.indices);
        }
        let in_bag_end = self.indices.len() as u32;
        if self.is_sampled {
            let words = node.bitset.iter().zip(&self.in_bag).map(|(word, in_bag)| word & !in_bag);
            let out_of_bag_count = words.clone().map(|word| word.count_ones() as usize).sum();
            append_set_indices(words, first_row, out_of_bag_count, &mut self.indices);
        }
        IndexRanges {
            in_bag: in_bag_start..in_bag_end,
            out_of_bag: in_bag_end..self.indices.len() as u32,
        }
    }

    /// Adds each `(node_id, value)` to the margins of the node's rows. `margins` covers this block.
    pub fn add_node_values(&self, node_values: &[(usize, f32)], margins: &mut [f32]) {
        let first_row = self.get_first_row();
        let mut bitset_leaves = vec![];
        let mut pending = node_values.to_vec();
        while let Some((node_id, value)) = pending.pop() {
            match &self.nodes[node_id] {
                NodeRows::Bitset(index) => {
                    let node = &self.bitset_nodes[*index as usize];
                    match node.left_child {
                        // The split was pruned or speculative, so the children have the bitsets.
                        Some(left) => pending.extend([(left, value), (left + 1, value)]),
                        None => bitset_leaves.push(BitsetLeaf { bitset: &node.bitset, value }),
                    }
                }
                NodeRows::Indices(IndexRanges { in_bag, out_of_bag }) => {
                    for range in [in_bag, out_of_bag] {
                        for &row in &self.indices[to_usize_range(range)] {
                            margins[row as usize - first_row] += value;
                        }
                    }
                }
            }
        }
        if !bitset_leaves.is_empty() {
            add_leaf_values(&bitset_leaves, margins);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: Range<usize> = 128..1501;

    #[test]
    fn row_block_matches_reference_partition_in_both_representations() {
        let mut rng = fastrand::Rng::with_seed(9);
        let mut block = RowBlock::new(ROWS);
        for split_count in [0, 1, 20, 100, 400].repeat(4) {
            let is_sampled = rng.bool();
            let out_of_bag: Vec<_> =
                (0..ROWS.end).map(|_| u8::from(is_sampled && rng.bool())).collect();
            block.reset(is_sampled.then_some(&out_of_bag));
            let mut rows_by_node = vec![Vec::from_iter(ROWS.start as u32..ROWS.end as u32)];
            let mut leaf_ids = vec![0];
            for _ in 0..split_count {
                let node_id = leaf_ids.swap_remove(rng.usize(..leaf_ids.len()));
                let column: Vec<_> = (0..ROWS.end).map(|_| rng.u8(..9)).collect();
                let boundary = rng.u32(1..9);
                let rule = ThresholdRule { boundary, missing_bin: 9, default_left: false };
                if rng.bool() {
                    // Fills `cached_rows`.
                    block.get_rows(node_id);
                }
                let compute_mask = |rows: RowSelection, mask: &mut [u64]| {
                    mask_by_threshold(&column, rule, rows, mask)
                };
                block.split_node(node_id, rng.u8(..10) > 0, compute_mask, &mut Scratch::default());
                let goes_left = |row: &&u32| u32::from(column[**row as usize]) < boundary;
                let (left_rows, right_rows) = rows_by_node[node_id].iter().partition(goes_left);
                leaf_ids.extend([rows_by_node.len(), rows_by_node.len() + 1]);
                rows_by_node.extend([left_rows, right_rows]);
            }

            for (node_id, rows) in rows_by_node.iter().enumerate() {
                assert!(block.get_rows(node_id).is_sorted() || !leaf_ids.contains(&node_id));
                let in_bag_rows: Vec<_> =
                    rows.iter().copied().filter(|&row| out_of_bag[row as usize] == 0).collect();
                assert_in_bag_rows(&block, node_id, &in_bag_rows);
                assert_value_reaches_rows(&block, node_id, rows);
            }
        }
    }

    fn assert_in_bag_rows(block: &RowBlock, node_id: usize, expected_rows: &[u32]) {
        assert_eq!(block.count_rows(node_id), expected_rows.len());

        let mut rows = block.get_rows(node_id).to_vec();
        rows.sort_unstable();
        assert_eq!(rows, expected_rows);

        let mut bitset = vec![];
        block.append_bitset(node_id, &mut bitset);
        let mut bitset_rows = vec![];
        append_set_indices(bitset.into_iter(), ROWS.start as u32, ROWS.end, &mut bitset_rows);
        assert_eq!(bitset_rows, expected_rows);
    }

    fn assert_value_reaches_rows(block: &RowBlock, node_id: usize, rows: &[u32]) {
        let mut margins = vec![0.0; ROWS.len()];
        block.add_node_values(&[(node_id, 1.0)], &mut margins);
        let mut expected = vec![0.0; ROWS.len()];
        rows.iter().for_each(|&row| expected[row as usize - ROWS.start] = 1.0);
        assert_eq!(margins, expected);
    }
}
