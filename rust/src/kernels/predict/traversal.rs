//! Interleaved, branchless traversal of the flattened trees of an ensemble.
//!
//! A feature value is converted to an order-preserving 32-bit key. A node's `packed_child` has the
//! index of the left child in its high half, and `2³² - threshold_key` in its low half. Adding a
//! key at or above the threshold carries into the high half, which selects the right child:
//!
//! ```text
//! repeat depth times:
//!     for lane in lanes:
//!         node = nodes[node_ids[lane]]
//!         node_ids[lane] = (node.packed_child + key(lane, node.column)) >> 32
//! ```
//!
//! Invariant: a leaf is its own left child and has a low half of 0, so a lane that has reached a
//! leaf stays there, and the loop needs no exit test.
//!
//! Each step has two dependent loads. Up to [`MAX_LANES`] independent traversals advance together
//! so that those latencies overlap. The lanes are many rows in one tree, or one row in many trees.

use super::category_table::{CategorySetRef, CategoryTables};
use super::predicated::ROWS_PER_BLOCK;
use crate::kernels::{run_vectorized, to_sort_key};

/// The maximum number of interleaved traversals.
pub(crate) const MAX_LANES: usize = ROWS_PER_BLOCK;
/// All lanes take this many steps. Beyond it, dropping the finished lanes saves more than it costs.
const UNCHECKED_DEPTH: usize = 7;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct FlatNode {
    /// `left_child << 32 | threshold_complement`.
    packed_child: u64,
    column: u32,
}

/// The nodes of all trees, in one array.
///
/// Invariant: every child index is a valid index of `nodes`, and every node's `column` is below
/// `column_count`.
#[derive(Default)]
pub(crate) struct FlatEnsemble {
    nodes: Vec<FlatNode>,
    column_count: usize,
    /// For each node, the categories that go right. Empty if no tree has a categorical split.
    category_sets: Vec<CategorySetRef>,
    pub category_tables: CategoryTables,
}

/// The condition under which a value goes right.
pub(crate) enum FlatCondition {
    /// The value is at least the threshold.
    Threshold(f32),
    /// The value is a member of the set.
    Categories(CategorySetRef),
}

/// Converts a numeric value to its key. NaN maps to 0, which is below every threshold.
///
/// The key of a categorical value is its entry index in a category table.
#[inline(always)]
pub(crate) fn to_numeric_key(value: f32) -> u32 {
    if value.is_nan() { 0 } else { to_sort_key(value) }
}

impl FlatEnsemble {
    /// Appends `leaf_count` leaves, and returns the id of the first.
    pub fn add_leaves(&mut self, leaf_count: usize) -> u32 {
        let node_ids = self.nodes.len()..self.nodes.len() + leaf_count;
        assert!(node_ids.end <= u32::MAX as usize, "an ensemble must have fewer than 2³² nodes");
        let make_leaf = |node_id| FlatNode { packed_child: (node_id as u64) << 32, column: 0 };
        self.nodes.extend(node_ids.clone().map(make_leaf));
        let set_count = if self.category_tables.is_empty() { 0 } else { node_ids.end };
        self.category_sets.resize(set_count, CategorySetRef::EMPTY);
        self.column_count = self.column_count.max(1);
        node_ids.start as u32
    }

    /// Turns leaf `node_id` into a split on `column`. Values that satisfy `condition` go to
    /// `left_child + 1`, and all others to `left_child`.
    pub fn set_split(
        &mut self,
        node_id: u32,
        column: usize,
        condition: FlatCondition,
        left_child: u32,
    ) {
        assert!((left_child as usize) + 1 < self.nodes.len());
        let threshold_complement = match condition {
            FlatCondition::Threshold(threshold) => to_sort_key(threshold).max(1).wrapping_neg(),
            FlatCondition::Categories(set) => {
                self.category_sets[node_id as usize] = set;
                0
            }
        };
        self.nodes[node_id as usize] = FlatNode {
            packed_child: u64::from(left_child) << 32 | u64::from(threshold_complement),
            column: column as u32,
        };
        self.column_count = self.column_count.max(column + 1);
    }

    /// Advances each row of a block from its node in `node_ids` to a leaf, which must be at most
    /// `depth` levels below. `keys` is column-major, with [`ROWS_PER_BLOCK`] keys per column.
    pub fn traverse_rows(&self, depth: usize, keys: &[u32], node_ids: &mut [u32]) {
        match self.category_sets.is_empty() {
            true => self.traverse_lanes::<false, 1, ROWS_PER_BLOCK>(depth, keys, node_ids),
            false => self.traverse_lanes::<true, 1, ROWS_PER_BLOCK>(depth, keys, node_ids),
        }
    }

    /// Advances one row from each node in `node_ids` to a leaf, which must be at most `depth`
    /// levels below. `keys` has one key per column.
    pub fn traverse_trees(&self, depth: usize, keys: &[u32], node_ids: &mut [u32]) {
        match self.category_sets.is_empty() {
            true => self.traverse_lanes::<false, 0, 1>(depth, keys, node_ids),
            false => self.traverse_lanes::<true, 0, 1>(depth, keys, node_ids),
        }
    }

    /// Advances each lane of `node_ids` by `depth` levels. A lane's key for a column is
    /// `keys[lane * LANE_STRIDE + column * COLUMN_STRIDE]`.
    #[inline(never)]
    fn traverse_lanes<
        const HAS_CATEGORIES: bool,
        const LANE_STRIDE: usize,
        const COLUMN_STRIDE: usize,
    >(
        &self,
        depth: usize,
        keys: &[u32],
        node_ids: &mut [u32],
    ) {
        let max_node_id = run_vectorized(
            #[inline(always)]
            || node_ids.iter().fold(0, |max_id, &node_id| max_id.max(node_id)),
        );
        assert!(
            (max_node_id as usize) < self.nodes.len() && (1..=MAX_LANES).contains(&node_ids.len())
        );
        assert!(
            (node_ids.len() - 1) * LANE_STRIDE + (self.column_count - 1) * COLUMN_STRIDE
                < keys.len()
        );
        let nodes = &self.nodes[..];
        let category_sets = &self.category_sets[..];
        let get_child = |lane: usize, node_id: u32| {
            // SAFETY: the first assertion checks the initial node ids, and `set_split` checks the
            // ids of their descendants.
            let FlatNode { packed_child, column } =
                unsafe { *nodes.get_unchecked(node_id as usize) };
            // SAFETY: `lane < node_ids.len()` and `column < self.column_count`, so the index is at
            // most the one that the second assertion checks.
            let key = unsafe {
                *keys.get_unchecked(lane * LANE_STRIDE + column as usize * COLUMN_STRIDE)
            };
            // A node has a threshold or a set, never both, so at most one of them adds 1.
            let is_member = HAS_CATEGORIES
                && self.category_tables.contains(category_sets[node_id as usize], key);
            ((packed_child + u64::from(key)) >> 32) as u32 + u32::from(is_member)
        };

        // Advance all lanes, unrolled by four.
        for _ in 0..depth.min(UNCHECKED_DEPTH) {
            let (chunks, remainder) = node_ids.as_chunks_mut::<4>();
            for (chunk, chunk_index) in chunks.iter_mut().zip(0..) {
                (0..4).for_each(|i| chunk[i] = get_child(4 * chunk_index + i, chunk[i]));
            }
            remainder
                .iter_mut()
                .zip(4 * chunks.len()..)
                .for_each(|(node_id, lane)| *node_id = get_child(lane, *node_id));
        }
        if depth <= UNCHECKED_DEPTH {
            return;
        }

        // Advance only the lanes that moved in the previous step, compacting them without a branch.
        let mut lane_buffers = [std::array::from_fn::<_, MAX_LANES, _>(|lane| lane as u8); 2];
        let [active_lanes, next_active_lanes] = &mut lane_buffers.each_mut();
        let mut active_count = node_ids.len();
        for _ in UNCHECKED_DEPTH..depth {
            let mut next_active_count = 0;
            for &lane in &active_lanes[..active_count] {
                let node_id = node_ids[usize::from(lane)];
                let child_id = get_child(lane.into(), node_id);
                node_ids[usize::from(lane)] = child_id;
                next_active_lanes[next_active_count % MAX_LANES] = lane;
                next_active_count += usize::from(child_id != node_id);
            }
            std::mem::swap(active_lanes, next_active_lanes);
            active_count = next_active_count;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_traversal_matches_reference() {
        const SPLIT_COUNT: u32 = 60;
        const NODE_COUNT: u32 = SPLIT_COUNT + 2;
        const COLUMN_COUNT: usize = 5;
        let mut rng = fastrand::Rng::with_seed(6);
        let special_values = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 0.0];
        let mut sample_value = |allows_nan: bool| match rng.usize(usize::from(!allows_nan)..20) {
            index @ ..5 => special_values[index],
            _ => rng.i8(-9..9) as f32 / 4.0,
        };
        let thresholds: Vec<_> = (0..SPLIT_COUNT).map(|_| sample_value(false)).collect();
        let values: Vec<_> =
            (0..COLUMN_COUNT * ROWS_PER_BLOCK).map(|_| sample_value(true)).collect();

        // The children of a node are the next two nodes, so path lengths vary widely.
        let mut ensemble = FlatEnsemble::default();
        ensemble.add_leaves(NODE_COUNT as usize);
        for node_id in 0..SPLIT_COUNT {
            let condition = FlatCondition::Threshold(thresholds[node_id as usize]);
            ensemble.set_split(node_id, node_id as usize % COLUMN_COUNT, condition, node_id + 1);
        }
        let find_leaf_reference = |row: usize, mut node_id: u32| {
            while node_id < SPLIT_COUNT {
                let value = values[node_id as usize % COLUMN_COUNT * ROWS_PER_BLOCK + row];
                node_id += 1 + u32::from(value >= thresholds[node_id as usize]);
            }
            node_id
        };

        let keys: Vec<_> = values.iter().copied().map(to_numeric_key).collect();
        let start_ids = [(); ROWS_PER_BLOCK].map(|()| rng.u32(..NODE_COUNT));
        let mut leaves_by_row = start_ids;
        ensemble.traverse_rows(SPLIT_COUNT as usize, &keys, &mut leaves_by_row);
        for row in 0..ROWS_PER_BLOCK {
            assert_eq!(leaves_by_row[row], find_leaf_reference(row, start_ids[row]));

            let row_keys: Vec<u32> = keys[row..].iter().copied().step_by(ROWS_PER_BLOCK).collect();
            let root_ids = [(); 11].map(|()| rng.u32(..NODE_COUNT));
            let mut leaves_by_tree = root_ids;
            ensemble.traverse_trees(SPLIT_COUNT as usize, &row_keys, &mut leaves_by_tree);
            assert_eq!(leaves_by_tree, root_ids.map(|root_id| find_leaf_reference(row, root_id)));
        }
    }
}
