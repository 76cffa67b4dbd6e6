//! Maps each node to its rows.
//!
//! The rows are divided into fixed [`RowBlock`]s, and each block applies the splits independently.
//! Threads therefore never exchange rows, and a block's data stays in one core's cache.

mod block;

use std::ops::Range;

use super::node::OpenNode;
use crate::error::Result;
use crate::kernels::partition::bitset::WORD_BITS;
use crate::kernels::partition::split_mask::RowSelection;
use crate::model::Tree;
use crate::threads::{Executor, PerThread};
use block::{RowBlock, Scratch};

/// Each thread that is used gets about this many rows or more.
const MIN_ROWS_PER_THREAD: usize = 4096;
const MAX_BLOCK_SIZE: usize = 65_536;
/// Several blocks for each thread balance the load, but add overhead to every node.
const MAX_BLOCKS_PER_THREAD: usize = 4;
/// A thread gets several blocks only if each has at least this many rows.
const MIN_BALANCING_BLOCK_SIZE: usize = 16_384;
/// The approximate throughput of a pass over a bitset.
const BITSET_ROWS_PER_NS: usize = 32;

pub(crate) struct RowPartition {
    /// The number of rows in each block except the last.
    block_size: usize,
    blocks: Vec<RowBlock>,
    /// The id that the blocks use for each node. Empty while both numberings are equal.
    internal_ids: Vec<usize>,
    scratch: PerThread<Scratch>,
}

impl RowPartition {
    /// Creates a partition with all rows in the root.
    pub fn new(executor: &Executor, row_count: usize) -> Self {
        let thread_count = executor.thread_count().min(row_count.div_ceil(MIN_ROWS_PER_THREAD));
        let blocks_per_thread =
            (row_count / thread_count / MIN_BALANCING_BLOCK_SIZE).clamp(1, MAX_BLOCKS_PER_THREAD);
        let block_count =
            (thread_count * blocks_per_thread).max(row_count.div_ceil(MAX_BLOCK_SIZE));
        let block_size = row_count.div_ceil(block_count).next_multiple_of(WORD_BITS);
        let blocks = (0..row_count)
            .step_by(block_size)
            .map(|start| RowBlock::new(start..row_count.min(start + block_size)))
            .collect();
        Self { block_size, blocks, internal_ids: vec![], scratch: PerThread::new(executor) }
    }

    /// Renumbers the nodes of a finished tree so that node `id` is the former node `old_ids[id]`.
    pub fn renumber_nodes(&mut self, old_ids: Vec<usize>) {
        self.internal_ids = old_ids;
    }

    fn get_internal_id(&self, node_id: usize) -> usize {
        if self.internal_ids.is_empty() { node_id } else { self.internal_ids[node_id] }
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// Yields the in-bag rows of a node in each of `blocks`. The rows are sorted during split
    /// finding, but not in a finished tree.
    pub fn iter_row_slices_in(
        &self,
        node_id: usize,
        blocks: Range<usize>,
    ) -> impl Iterator<Item = &[u32]> {
        self.blocks[blocks].iter().map(move |block| block.get_rows(self.get_internal_id(node_id)))
    }

    pub fn iter_row_slices(&self, node_id: usize) -> impl Iterator<Item = &[u32]> {
        self.iter_row_slices_in(node_id, 0..self.blocks.len())
    }

    pub fn iter_rows(&self, node_id: usize) -> impl Iterator<Item = u32> {
        self.iter_row_slices(node_id).flatten().copied()
    }

    /// Builds a bitset over all rows, in which the in-bag rows of a node are set.
    pub fn build_bitset(&self, node_id: usize) -> Vec<u64> {
        let mut bitset = vec![];
        for block in &self.blocks {
            block.append_bitset(self.get_internal_id(node_id), &mut bitset);
        }
        bitset
    }

    /// Counts the in-bag rows of a node in the local shard.
    pub fn count_rows(&self, node_id: usize) -> usize {
        self.blocks.iter().map(|block| block.count_rows(self.get_internal_id(node_id))).sum()
    }

    fn estimate_bitset_cost_ns(&self) -> usize {
        self.blocks.len() * self.block_size / BITSET_ROWS_PER_NS
    }

    /// Moves all rows to the root. `out_of_bag` has a nonzero flag for each row to exclude.
    pub fn reset(&mut self, executor: &Executor, out_of_bag: Option<&[u8]>) -> Result<()> {
        self.internal_ids.clear();
        executor.map(self.estimate_bitset_cost_ns(), &mut self.blocks, |block| {
            block.reset(out_of_bag);
            Ok(())
        })?;
        Ok(())
    }

    /// Splits each of `nodes` into children with the next two ids.
    ///
    /// `compute_mask(node_index, rows, mask)` sets the bits of the rows that go right at
    /// `nodes[node_index]`, and clears the others.
    pub(super) fn split_nodes(
        &mut self,
        executor: &Executor,
        nodes: &[&OpenNode],
        compute_mask: impl Fn(usize, RowSelection, &mut [u64]) + Sync,
    ) -> Result<()> {
        let bitset_cost_ns = self.estimate_bitset_cost_ns();
        let cost_ns = nodes.iter().map(|node| bitset_cost_ns.min(2 * node.row_count)).sum();
        executor.map(cost_ns, &mut self.blocks, |block| {
            let scratch = &mut self.scratch.lock_local();
            for (node_index, node) in nodes.iter().enumerate() {
                let compute_node_mask =
                    |rows: RowSelection, mask: &mut [u64]| compute_mask(node_index, rows, mask);
                block.split_node(node.id, !node.children_can_split, compute_node_mask, scratch);
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Adds the value of each leaf of `tree` to the margins of its rows, in-bag or not.
    pub fn add_leaf_values(
        &self,
        executor: &Executor,
        tree: &Tree,
        margins: &mut [f32],
    ) -> Result<()> {
        let leaf_values: Vec<_> = tree
            .iter_leaves()
            .map(|leaf| (self.get_internal_id(leaf.id), leaf.node.value))
            .collect();
        let cost_ns = margins.len() / 2;
        let tasks = self.blocks.iter().zip(margins.chunks_mut(self.block_size));
        executor.map(cost_ns, tasks, |(block, margins)| {
            block.add_node_values(&leaf_values, margins);
            Ok(())
        })?;
        Ok(())
    }
}
