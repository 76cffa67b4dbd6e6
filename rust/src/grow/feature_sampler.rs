//! Selects the features that a node may split on: column sampling and interaction constraints.
//!
//! A tree samples from all features, each level from the tree's sample, and each node from its
//! level's sample. A sample has `max(1, floor(fraction · n))` of `n` features.
//!
//! As in XGBoost, each sample with a fraction below 1 takes its seed from the model's generator
//! when it is first needed. The samples therefore depend on the nodes that XGBoost searches for a
//! split: the root, and then pairs of siblings in the order of their ids. It skips a pair
//!
//! - at `max_depth`;
//! - if neither sibling has twice `min_child_weight`, except under the exact method;
//! - if the batch of splits that created it reached `max_leaves`.
//!
//! Under interaction constraints, a node below the root is further limited to the features on its
//! path from the root, and to those of each interaction set that contains the whole path.

use std::sync::Arc;

use crate::params::{
    FeatureConstraints, GrowPolicy, Params, SamplingParams, TreeMethod, TreeParams,
};
use crate::random::MersenneTwister;

/// Under depthwise growth, XGBoost divides a level's splits into batches of this size.
const SPLITS_PER_BATCH: usize = 256;
/// XGBoost raises each smaller feature weight to this value.
const MIN_FEATURE_WEIGHT: f32 = 1e-6;

#[derive(Clone)]
pub(crate) enum FeatureSet {
    All,
    /// A membership flag for each feature.
    Subset(Vec<bool>),
}

impl FeatureSet {
    fn from_members(feature_count: usize, members: impl IntoIterator<Item = usize>) -> Self {
        let mut flags = vec![false; feature_count];
        members.into_iter().for_each(|feature| flags[feature] = true);
        Self::Subset(flags)
    }

    pub fn contains(&self, feature: usize) -> bool {
        match self {
            Self::All => true,
            Self::Subset(flags) => flags[feature],
        }
    }
}

#[derive(Clone, Default)]
struct NodeState {
    depth: usize,
    /// Whether XGBoost searches the node for a split, if `max_leaves` is disregarded.
    is_searched: bool,
    /// The seed for `colsample_bynode`. A node that is not searched has its parent's.
    seed: u32,
    /// The distinct split features on the path to the node, if there are interaction constraints.
    path_features: Vec<u32>,
}

/// The feature samples of one tree.
pub(crate) struct FeatureSampler {
    feature_count: usize,
    params: SamplingParams,
    tree_params: TreeParams,
    /// Whether siblings are searched regardless of their hessian sums.
    ignores_hessians: bool,
    /// A copy of the model's generator. Speculative growth can advance it too far.
    rng: MersenneTwister,
    pub(super) constraints: Arc<FeatureConstraints>,
    /// The sample of `colsample_bytree`.
    pub(super) tree_features: FeatureSet,
    /// The samples of `colsample_bylevel`, by depth. Empty if the fraction is 1.
    level_features: Vec<FeatureSet>,
    /// Indexed by node id.
    nodes: Vec<NodeState>,
}

impl FeatureSampler {
    /// Creates a sampler that continues from `rng`. See [`Self::count_draws`].
    pub fn new(feature_count: usize, params: &Params, rng: &MersenneTwister) -> Self {
        let mut sampler = Self {
            feature_count,
            params: params.sampling,
            tree_params: params.tree,
            ignores_hessians: params.tree_method == TreeMethod::Exact
                || params.tree.min_child_weight == 0.0,
            rng: rng.clone(),
            constraints: params.constraints.clone(),
            tree_features: FeatureSet::All,
            level_features: vec![],
            nodes: vec![],
        };
        let fraction = params.sampling.colsample_bytree;
        if fraction < 1.0 {
            let seed = sampler.rng.next_u32();
            sampler.tree_features = sampler.sample_subset(&FeatureSet::All, fraction, seed);
        }
        sampler.add_node(NodeState { is_searched: true, ..NodeState::default() });
        sampler
    }

    /// Records that the next two node ids are the children of `parent_id`, split on `feature`.
    ///
    /// `has_splittable_child` is whether either child has twice `min_child_weight`.
    pub fn record_split(&mut self, parent_id: usize, feature: u32, has_splittable_child: bool) {
        let mut child = self.nodes[parent_id].clone();
        child.depth += 1;
        child.is_searched = self.tree_params.max_depth != Some(child.depth)
            && (has_splittable_child || self.ignores_hessians);
        if !self.constraints.interaction_sets.is_empty() && !child.path_features.contains(&feature)
        {
            child.path_features.push(feature);
        }
        self.add_node(child.clone());
        self.add_node(child);
    }

    /// Appends `node`, and draws the seeds that its search needs.
    fn add_node(&mut self, mut node: NodeState) {
        let level_fraction = self.params.colsample_bylevel;
        if node.is_searched && level_fraction < 1.0 && node.depth == self.level_features.len() {
            let seed = self.rng.next_u32();
            self.level_features.push(self.sample_subset(&self.tree_features, level_fraction, seed));
        }
        if node.is_searched && self.samples_by_node() {
            node.seed = self.rng.next_u32();
        }
        self.nodes.push(node);
    }

    /// Renumbers the nodes so that node `id` is the former node `old_ids[id]`.
    pub fn renumber_nodes(&mut self, old_ids: &[usize]) {
        self.nodes = old_ids.iter().map(|&id| std::mem::take(&mut self.nodes[id])).collect();
    }

    /// Returns the number of outputs that the finished tree consumes from the model's generator.
    pub fn count_draws(&self) -> usize {
        let nodes = &self.nodes[..self.nodes.len() - self.count_nodes_at_leaf_limit()];
        let searched_nodes = nodes.iter().filter(|node| node.is_searched);
        let level_count = searched_nodes.clone().map(|node| node.depth + 1).max().unwrap_or(0);
        usize::from(self.params.colsample_bytree < 1.0)
            + usize::from(self.params.colsample_bylevel < 1.0) * level_count
            + usize::from(self.samples_by_node()) * searched_nodes.count()
    }

    /// Counts the nodes that the last batch of splits created, if it reached `max_leaves`.
    fn count_nodes_at_leaf_limit(&self) -> usize {
        let leaf_count = self.nodes.len().div_ceil(2);
        if leaf_count == 1 || self.tree_params.max_leaves != Some(leaf_count) {
            return 0;
        }
        let batch_split_count = match self.tree_params.grow_policy {
            GrowPolicy::Lossguide => 1,
            GrowPolicy::Depthwise => {
                let levels = self.nodes.chunk_by(|first, second| first.depth == second.depth);
                let level_split_count = levels.last().expect("there is a root").len() / 2;
                (level_split_count - 1) % SPLITS_PER_BATCH + 1
            }
        };
        2 * batch_split_count
    }

    /// Returns whether the features of a node depend on the order of the splits.
    pub fn samples_by_node(&self) -> bool {
        self.params.colsample_bynode < 1.0
    }

    /// Returns the fraction of the tree's features that a node samples.
    pub fn get_node_fraction(&self) -> f32 {
        self.params.colsample_bylevel * self.params.colsample_bynode
    }

    /// Returns the features that a node may split on.
    pub fn sample_node_features(&self, node_id: usize) -> FeatureSet {
        let node = &self.nodes[node_id];
        // A level in which no node is searched has no sample of its own.
        let level_features = self.level_features.get(node.depth).or(self.level_features.last());
        let level_features = level_features.unwrap_or(&self.tree_features);
        let node_features = if self.samples_by_node() {
            self.sample_subset(level_features, self.params.colsample_bynode, node.seed)
        } else {
            level_features.clone()
        };
        if node.path_features.is_empty() {
            return node_features;
        }
        self.apply_interaction_constraints(&node_features, &node.path_features)
    }

    fn apply_interaction_constraints(&self, features: &FeatureSet, path: &[u32]) -> FeatureSet {
        let contains_path = |set: &&Vec<u32>| path.iter().all(|feature| set.contains(feature));
        let compatible_sets = self.constraints.interaction_sets.iter().filter(contains_path);
        let allowed_features = compatible_sets
            .flatten()
            .chain(path)
            .map(|&feature| feature as usize)
            .filter(|&feature| features.contains(feature));
        FeatureSet::from_members(self.feature_count, allowed_features)
    }

    /// Samples `fraction` of `features` without replacement.
    fn sample_subset(&self, features: &FeatureSet, fraction: f32, seed: u32) -> FeatureSet {
        let mut rng = MersenneTwister::new(seed);
        let mut population = Vec::with_capacity(self.feature_count);
        population.extend((0..self.feature_count).filter(|&feature| features.contains(feature)));
        let sample_size = ((fraction * population.len() as f32) as usize).max(1);
        if !self.constraints.feature_weights.is_empty() {
            return self.sample_weighted(&population, sample_size, &mut rng);
        }
        rng.shuffle(&mut population);
        FeatureSet::from_members(self.feature_count, population.into_iter().take(sample_size))
    }

    /// Gives each feature an exponential variate whose rate is the feature's weight, and selects
    /// the `sample_size` smallest.
    fn sample_weighted(
        &self,
        population: &[usize],
        sample_size: usize,
        rng: &mut MersenneTwister,
    ) -> FeatureSet {
        let create_key = |&feature: &usize| {
            let weight = (self.constraints.feature_weights[feature] as f32).max(MIN_FEATURE_WEIGHT);
            // Rounding the `f64` logarithm avoids the differences between platforms' `f32` ones.
            let variate = -f64::from(rng.sample_f32()).ln() as f32 / weight;
            // Nonnegative floats are ordered as their bits.
            (variate.to_bits(), feature)
        };
        let mut keys: Vec<_> = population.iter().map(create_key).collect();
        keys.select_nth_unstable(sample_size - 1);
        let sample = keys[..sample_size].iter().map(|&(_, feature)| feature);
        FeatureSet::from_members(self.feature_count, sample)
    }
}
