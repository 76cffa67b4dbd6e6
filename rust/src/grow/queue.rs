//! Priority queue of nodes to expand.
//!
//! `grow_policy="depthwise"` orders nodes by id, so each batch is one level. `"lossguide"` orders
//! them by gain. One node is too little work to parallelize, so the nodes near the head of the
//! queue are expanded speculatively. A split is committed from the speculative tree to the final
//! tree only when its node reaches the head of the queue, so the final tree equals that of
//! sequential best-first growth. The two trees number their nodes independently.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::node::OpenNode;
use super::split::finder::SplitInfo;
use crate::model::{Node, NodeSplit, Tree};
use crate::params::{GrowPolicy, TreeParams};

/// One node is expanded speculatively for this many remaining splits. At this ratio, few
/// speculative splits are discarded.
const SPLITS_PER_SPECULATION: usize = 6;

/// A node and the split to apply to it.
pub(super) struct Expansion {
    pub node: OpenNode,
    pub split: SplitInfo,
}

struct QueueEntry {
    priority: u32,
    /// `None` once the split has been applied to the speculative tree.
    expansion: Option<Expansion>,
}

/// Sorts by descending priority, then by id in the final tree.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueueKey {
    priority: Reverse<u32>,
    final_id: usize,
}

pub(super) struct ExpansionQueue {
    max_leaves: usize,
    policy: GrowPolicy,
    can_speculate: bool,
    /// The entries by speculative id. A node without a valid split has none.
    entries: Vec<Option<QueueEntry>>,
    /// The leaves of the final tree that have an entry.
    keys: BTreeSet<QueueKey>,
    /// The speculative id of each node of the final tree.
    speculative_ids: Vec<usize>,
}

impl ExpansionQueue {
    /// Creates an empty queue. `can_speculate` requires that no split depends on its node's id.
    pub fn new(params: &TreeParams, can_speculate: bool) -> Self {
        Self {
            max_leaves: params.max_leaves.unwrap_or(usize::MAX),
            policy: params.grow_policy,
            can_speculate,
            entries: vec![],
            keys: BTreeSet::new(),
            speculative_ids: vec![],
        }
    }

    /// Returns the number of further splits that `max_leaves` allows in the final tree.
    pub fn count_remaining_splits(&self) -> usize {
        // A binary tree of n nodes has (n + 1) / 2 leaves. The root counts before it is committed.
        let leaf_count = self.speculative_ids.len() / 2 + 1;
        self.max_leaves - leaf_count
    }

    /// Adds a node with its best split. Nodes must be pushed in ascending order of id.
    pub fn push(&mut self, expansion: Expansion) {
        let priority = match self.policy {
            GrowPolicy::Depthwise => 0,
            // Gains are positive, so they are ordered as their bits.
            GrowPolicy::Lossguide => expansion.split.candidate.gain.to_bits(),
        };
        self.entries.resize_with(expansion.node.id, || None);
        self.entries.push(Some(QueueEntry { priority, expansion: Some(expansion) }));
    }

    /// Returns the next splits to apply to `speculative_tree`, or none if the tree is complete.
    pub fn pop_batch(&mut self, speculative_tree: &Tree) -> Vec<Expansion> {
        self.commit_splits(speculative_tree);
        let remaining_split_count = self.count_remaining_splits();
        let lookahead = match self.policy {
            GrowPolicy::Depthwise => remaining_split_count,
            GrowPolicy::Lossguide if self.can_speculate => {
                remaining_split_count.div_ceil(SPLITS_PER_SPECULATION)
            }
            GrowPolicy::Lossguide => remaining_split_count.min(1),
        };
        let take_expansion = |key: &QueueKey| {
            self.entries[self.speculative_ids[key.final_id]].as_mut()?.expansion.take()
        };
        self.keys.iter().take(lookahead).filter_map(take_expansion).collect()
    }

    /// Commits the root, and then each speculative split that reaches the head of the queue.
    fn commit_splits(&mut self, speculative_tree: &Tree) {
        if self.speculative_ids.is_empty() {
            self.commit_node(0);
        }
        while self.count_remaining_splits() > 0
            && let Some(head) = self.keys.first()
            && let Some(split) = &speculative_tree.nodes[self.speculative_ids[head.final_id]].split
        {
            self.keys.pop_first();
            for child_id in split.children() {
                self.commit_node(child_id);
            }
        }
    }

    fn commit_node(&mut self, speculative_id: usize) {
        if let Some(Some(entry)) = self.entries.get(speculative_id) {
            let final_id = self.speculative_ids.len();
            self.keys.insert(QueueKey { priority: Reverse(entry.priority), final_id });
        }
        self.speculative_ids.push(speculative_id);
    }

    /// Returns the final tree, and the id in `speculative_tree` of each of its nodes.
    pub fn into_final_tree(self, speculative_tree: &Tree) -> (Tree, Vec<usize>) {
        let mut final_ids = vec![None; speculative_tree.nodes.len()];
        for (&speculative_id, final_id) in self.speculative_ids.iter().zip(0..) {
            final_ids[speculative_id] = Some(final_id);
        }
        // A split whose children were never committed is discarded.
        let renumber_split = |split: NodeSplit| {
            Some(NodeSplit { left_child: final_ids[split.left_child as usize]?, ..split })
        };
        let nodes = self.speculative_ids.iter().map(|&speculative_id| {
            let node = speculative_tree.nodes[speculative_id].clone();
            Node { split: node.split.and_then(renumber_split), ..node }
        });
        (Tree::new(nodes.collect()), self.speculative_ids)
    }
}
