//! Selects the top subtree of a tree, and compiles it for predicated evaluation.
//!
//! Predication costs one predicate per split, whereas traversal costs one step per level. A large
//! tree is therefore cut at a height: the splits above the cut are predicated, and the rows
//! traverse the remaining levels. The top subtree of a small tree is the entire tree.

use std::borrow::Cow;

use crate::kernels::predict::predicated::{
    BroadcastByte, MAX_LEAVES, Predicate, PredicatedTree, SplitTriple,
};
use crate::model::{NodeRef, NodeSplit, Tree};

/// The approximate cost of one traversal step, in predicates.
const STEP_COST: usize = 100;
/// The approximate cost of switching a row from predication to traversal, in predicates.
const TRAVERSAL_SETUP_COST: usize = 2 * STEP_COST;

/// Returns the height of each node: the length of its longest path to a leaf. The height of an
/// unreachable node is 0.
pub(super) fn compute_heights(tree: &Tree) -> Vec<usize> {
    let mut heights = vec![0; tree.nodes.len()];
    let preorder: Vec<_> = tree.iter_preorder().collect();
    for NodeRef { id, node, .. } in preorder.into_iter().rev() {
        heights[id] = node.iter_children().map(|child| heights[child] + 1).max().unwrap_or(0);
    }
    heights
}

/// Returns `tree` with the same node ids, but only the splits above the cheapest cut height.
pub(super) fn select_top_subtree(tree: &Tree) -> Cow<'_, Tree> {
    let heights = compute_heights(tree);
    let cut_height = find_cut_height(&heights);
    if cut_height == 0 {
        return Cow::Borrowed(tree);
    }
    let mut top_subtree = tree.clone();
    for (node, height) in top_subtree.nodes.iter_mut().zip(heights) {
        if height <= cut_height {
            node.split = None;
        }
    }
    Cow::Owned(top_subtree)
}

/// Returns the cut height that minimizes the cost per row, subject to [`MAX_LEAVES`].
fn find_cut_height(heights: &[usize]) -> usize {
    let root_height = heights[0];
    // `split_counts[cut_height]` is the number of nodes whose height exceeds `cut_height`.
    let mut split_counts = vec![0; root_height + 1];
    for &height in heights.iter().filter(|&&height| height > 0) {
        split_counts[height - 1] += 1;
    }
    for height in (1..=root_height).rev() {
        split_counts[height - 1] += split_counts[height];
    }
    let estimate_cost = |&cut_height: &usize| {
        let setup_cost = if cut_height > 0 { TRAVERSAL_SETUP_COST } else { 0 };
        split_counts[cut_height] + setup_cost + STEP_COST * cut_height
    };
    (0..=root_height)
        .filter(|&cut_height| split_counts[cut_height] < MAX_LEAVES)
        .min_by_key(estimate_cost)
        .expect("a cut at the height of the root leaves no splits")
}

/// Groups the splits of `tree` into the minimum number of [`SplitTriple`]s.
///
/// `compile_predicate` receives a split and the index of the leftmost leaf below its right child.
pub(super) fn build_predicated_tree(
    tree: &Tree,
    compile_predicate: impl Fn(&NodeSplit, u8) -> Predicate,
) -> PredicatedTree {
    let node_count = tree.nodes.len();
    let preorder: Vec<_> = tree.iter_preorder().collect();
    let mut leaf_values = vec![];
    let mut leftmost_leaves = vec![0; node_count];
    for &NodeRef { id, node, .. } in &preorder {
        leftmost_leaves[id] = leaf_values.len() as u8;
        if node.is_leaf() {
            leaf_values.push(node.value);
        }
    }

    // The number of triples in a node's subtree if the node starts a triple, and if it is merged
    // into its parent's triple. Both are 0 for a leaf.
    let mut cost_as_root = vec![0; node_count];
    let mut cost_if_merged = vec![0; node_count];
    for &NodeRef { id, node, .. } in preorder.iter().rev() {
        if !node.is_leaf() {
            let get_min_cost = |child: usize| cost_as_root[child].min(cost_if_merged[child]);
            cost_as_root[id] = 1 + node.iter_children().map(get_min_cost).sum::<usize>();
            cost_if_merged[id] = node.iter_children().map(|child| cost_as_root[child]).sum();
        }
    }

    let make_predicate = |split: &NodeSplit| {
        let [_, right_child] = split.children();
        compile_predicate(split, leftmost_leaves[right_child])
    };
    let mut triples = vec![];
    let mut is_merged = vec![false; node_count];
    for &NodeRef { id, node, .. } in &preorder {
        let Some(split) = &node.split else { continue };
        if is_merged[id] {
            continue;
        }
        let [left, right] = split.children().map(|child| {
            is_merged[child] = cost_if_merged[child] < cost_as_root[child];
            match &tree.nodes[child].split {
                Some(child_split) if is_merged[child] => make_predicate(child_split),
                _ => Predicate::NO_OP,
            }
        });
        triples.push(SplitTriple {
            first_leaf: BroadcastByte::new(leftmost_leaves[id]),
            predicates: [left, make_predicate(split), right],
        });
    }
    PredicatedTree::new(triples, &leaf_values)
}
