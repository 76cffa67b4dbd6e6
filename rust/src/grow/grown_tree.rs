//! A tree together with the state that is needed to explain how it was grown.

use std::collections::HashMap;

use super::feature_sampler::FeatureSampler;
use crate::model::{NodeSplit, Tree};

pub(crate) struct GrownTree {
    pub tree: Tree,
    /// The splits that `gamma` pruned, by node id.
    pub(super) pruned_splits: HashMap<usize, NodeSplit>,
    pub feature_sampler: FeatureSampler,
}

impl GrownTree {
    /// Creates a tree without nodes.
    pub(super) fn new(feature_sampler: FeatureSampler) -> Self {
        Self { tree: Tree::new(vec![]), pruned_splits: HashMap::new(), feature_sampler }
    }

    /// Returns the split that a node had before pruning.
    pub(super) fn get_unpruned_split(&self, node_id: usize) -> Option<&NodeSplit> {
        self.tree.nodes[node_id].split.as_ref().or(self.pruned_splits.get(&node_id))
    }
}
