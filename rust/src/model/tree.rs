//! A decision tree, with the same node ids as in XGBoost.

use std::collections::HashMap;

use crate::data::CategorySet;
use crate::random::RngPosition;

/// A binary tree in an array. Node 0 is the root, and children come after their parent.
///
/// Pruned nodes remain in `nodes`, unreachable, so that the ids of the other nodes do not change.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pub nodes: Vec<Node>,
    /// The product of the factors by which DART has scaled the leaf values.
    pub weight: f32,
    /// The position of the model's generator at the end of the tree's round, if it is known.
    pub rng_position: Option<RngPosition>,
    /// Whether the label transform left the gains unscaled. The gradients of an unsmoothed quantile
    /// loss do not depend on the scale of the labels.
    pub has_unscaled_gains: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// `None` for a leaf.
    pub split: Option<NodeSplit>,
    /// The leaf weight before the learning rate is applied.
    pub base_weight: f32,
    /// The amount that the node adds to the margin if it is a leaf.
    pub value: f32,
    /// The hessian sum of the node's training rows, or their weight sum, by split criterion.
    pub cover: f32,
}

/// The split of an internal node. The right child's id is `left_child + 1`.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeSplit {
    pub feature: u32,
    pub condition: SplitCondition,
    /// Whether missing values go left.
    pub default_left: bool,
    pub left_child: u32,
    pub gain: f32,
}

/// The condition under which a non-missing value goes right.
#[derive(Clone, Debug, PartialEq)]
pub enum SplitCondition {
    /// The value is at least the threshold.
    Threshold(f32),
    /// The value is a member of the set.
    Categories(CategorySet),
}

/// A node with its position in the tree.
#[derive(Clone, Copy)]
pub struct NodeRef<'a> {
    pub id: usize,
    /// 0 for the root.
    pub depth: usize,
    pub node: &'a Node,
}

impl Node {
    pub(crate) fn new_leaf(base_weight: f32, learning_rate: f32, cover: f32) -> Self {
        Self { split: None, base_weight, value: base_weight * learning_rate, cover }
    }

    pub(crate) fn is_leaf(&self) -> bool {
        self.split.is_none()
    }

    /// Iterates over the ids of the left and the right child. A leaf has none.
    pub(crate) fn iter_children(&self) -> impl Iterator<Item = usize> {
        self.split.iter().flat_map(NodeSplit::children)
    }
}

impl NodeSplit {
    /// Returns the ids of the left and the right child.
    pub fn children(&self) -> [usize; 2] {
        [self.left_child as usize, self.left_child as usize + 1]
    }

    /// Returns the threshold, or `None` if the split is categorical.
    pub fn threshold(&self) -> Option<f32> {
        match self.condition {
            SplitCondition::Threshold(threshold) => Some(threshold),
            SplitCondition::Categories(_) => None,
        }
    }
}

impl Tree {
    pub fn new(nodes: Vec<Node>) -> Self {
        Self { nodes, weight: 1.0, rng_position: None, has_unscaled_gains: false }
    }

    /// Multiplies the leaf values and `weight` by `factor`.
    pub(crate) fn scale_leaves(&mut self, factor: f32) {
        self.weight *= factor;
        self.nodes.iter_mut().for_each(|node| node.value *= factor);
    }

    /// Iterates over the reachable nodes depth first, left child first.
    ///
    /// The stack is explicit, because a tree can be thousands of levels deep.
    pub fn iter_preorder(&self) -> impl Iterator<Item = NodeRef<'_>> {
        let mut stack = vec![(0, 0)];
        std::iter::from_fn(move || {
            let (id, depth) = stack.pop()?;
            let node = &self.nodes[id];
            if let Some([left, right]) = node.split.as_ref().map(NodeSplit::children) {
                stack.extend([(right, depth + 1), (left, depth + 1)]);
            }
            Some(NodeRef { id, depth, node })
        })
    }

    /// Iterates over the reachable leaves from left to right.
    pub fn iter_leaves(&self) -> impl Iterator<Item = NodeRef<'_>> {
        self.iter_preorder().filter(|node_ref| node_ref.node.is_leaf())
    }

    /// Iterates over the reachable splits in preorder.
    pub fn iter_splits(&self) -> impl Iterator<Item = &NodeSplit> {
        self.iter_preorder().filter_map(|node_ref| node_ref.node.split.as_ref())
    }

    /// Returns whether the reachable nodes of both trees are equal in the fields that a model file
    /// preserves: the id, the cover, and the split or the leaf value.
    pub fn is_equivalent_to(&self, other: &Self) -> bool {
        fn get_comparable_fields(node_ref: NodeRef<'_>) -> impl PartialEq {
            let NodeRef { id, node, .. } = node_ref;
            let leaf_value = node.is_leaf().then_some(node.value);
            (id, node.cover, &node.split, leaf_value)
        }
        let other_fields = other.iter_preorder().map(get_comparable_fields);
        self.iter_preorder().map(get_comparable_fields).eq(other_fields)
    }

    /// Returns the ids of the nodes from the root to `node_id`, inclusive.
    pub fn find_path_to(&self, node_id: usize) -> Vec<usize> {
        let mut path = vec![node_id];
        for (parent_id, node) in self.nodes[..node_id].iter().enumerate().rev() {
            let child_id = path[path.len() - 1];
            if node.iter_children().any(|id| id == child_id) {
                path.push(parent_id);
            }
        }
        path.reverse();
        path
    }

    /// Removes, bottom-up, each split whose children are leaves and whose gain is below `gamma`.
    /// Returns the removed splits by node id.
    pub(crate) fn prune(&mut self, gamma: f32) -> HashMap<usize, NodeSplit> {
        let mut pruned_splits = HashMap::new();
        for node_id in (0..self.nodes.len()).rev() {
            let is_leaf = |child_id: &usize| self.nodes[*child_id].is_leaf();
            let is_prunable =
                |split: &NodeSplit| split.gain < gamma && split.children().iter().all(is_leaf);
            if self.nodes[node_id].split.as_ref().is_some_and(is_prunable) {
                let split = self.nodes[node_id].split.take();
                pruned_splits.extend(split.map(|split| (node_id, split)));
            }
        }
        pruned_splits
    }
}
