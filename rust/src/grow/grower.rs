//! The expansion loop: find the best splits of a batch of nodes, apply them, and repeat.

use super::context::GrowContext;
use super::evaluator::SplitEvaluator;
use super::feature_sampler::FeatureSampler;
use super::gradients::OutputGradients;
use super::grown_tree::GrownTree;
use super::monotone::WeightBounds;
use super::node::OpenNode;
use super::partition::RowPartition;
use super::queue::{Expansion, ExpansionQueue};
use super::report::{self, NodeReport};
use super::split::candidate::SplitCandidate;
use super::split::factory::create_split_finder;
use super::split::finder::{SplitFinder, SplitInfo};
use crate::bins::{BinStorage, BinnedMatrix};
use crate::distributed::{Communicator, Shard};
use crate::error::Result;
use crate::kernels::gradient::GradientSum;
use crate::model::NodeSplit;
use crate::params::{TreeMethod, TreeParams};
use crate::threads::Executor;

pub(crate) struct TreeGrower {
    pub params: TreeParams,
    finder: Box<dyn SplitFinder>,
    rows: TrainingRows,
    /// The number of rows in all shards, by node id. See [`Self::record_child_row_counts`].
    row_counts: Vec<i64>,
}

/// The part of the grower that a [`GrowContext`] borrows while the finder is borrowed mutably.
struct TrainingRows {
    storage: BinStorage,
    is_exact: bool,
    communicator: Communicator,
    partition: RowPartition,
}

impl TrainingRows {
    fn create_context<'a>(
        &'a self,
        executor: &'a Executor,
        outputs: &'a [OutputGradients<'a>],
        evaluator: &'a SplitEvaluator,
        feature_sampler: &'a FeatureSampler,
    ) -> GrowContext<'a> {
        GrowContext {
            executor,
            communicator: &self.communicator,
            storage: &self.storage,
            is_exact: self.is_exact,
            partition: &self.partition,
            outputs,
            gradients: outputs[0].gradients,
            evaluator,
            feature_sampler,
        }
    }
}

impl TreeGrower {
    /// Creates a grower for the `bins` of `shard`, for trees whose splits are shared by
    /// `output_count` outputs.
    pub fn new(
        executor: &Executor,
        params: TreeParams,
        bins: &BinnedMatrix,
        output_count: usize,
        shard: &Shard,
    ) -> Self {
        let finder = create_split_finder(executor, bins.storage.clone(), &params, output_count);
        let rows = TrainingRows {
            storage: bins.storage.clone(),
            is_exact: bins.tree_method == TreeMethod::Exact,
            communicator: shard.communicator().clone(),
            partition: RowPartition::new(executor, shard.row_count()),
        };
        Self { params, finder, rows, row_counts: vec![] }
    }

    /// Grows a tree whose leaf weights are Newton steps. Its rows stay in [`Self::partition`]
    /// until the next call.
    ///
    /// With several `outputs`, only the splits of the tree are meaningful. `out_of_bag` has a
    /// nonzero flag for each row that is excluded from the tree's sample.
    pub fn grow_tree(
        &mut self,
        executor: &Executor,
        outputs: &[OutputGradients],
        out_of_bag: Option<&[u8]>,
        feature_sampler: FeatureSampler,
    ) -> Result<GrownTree> {
        self.rows.partition.reset(executor, out_of_bag)?;
        let evaluator = self.create_evaluator(outputs);
        let mut queue = ExpansionQueue::new(&self.params, !feature_sampler.samples_by_node());
        let mut grown = GrownTree::new(feature_sampler);
        let mut open_nodes = vec![self.add_root(executor, outputs, &evaluator, &mut grown)?];
        let mut needs_search = queue.count_remaining_splits() > 0;
        loop {
            if needs_search && !open_nodes.is_empty() {
                let context =
                    self.rows.create_context(executor, outputs, &evaluator, &grown.feature_sampler);
                let splits = self.finder.find_best_splits(context, &open_nodes)?;
                for (&node, split) in open_nodes.iter().zip(splits) {
                    if let Some(split) = split {
                        queue.push(Expansion { node, split });
                    }
                }
            }
            let batch = queue.pop_batch(&grown.tree);
            if batch.is_empty() {
                break;
            }
            // If this batch reaches `max_leaves`, its children need no search.
            needs_search = batch.len() < queue.count_remaining_splits();
            self.partition_rows(executor, &batch)?;
            self.record_child_row_counts(&batch)?;

            open_nodes.clear();
            for Expansion { node, split } in batch {
                let children = self.apply_split(&mut grown, &evaluator, &node, split);
                if node.children_can_split {
                    open_nodes.extend(children);
                }
            }
        }

        let (tree, speculative_ids) = queue.into_final_tree(&grown.tree);
        grown.tree = tree;
        grown.feature_sampler.renumber_nodes(&speculative_ids);
        self.rows.partition.renumber_nodes(speculative_ids);
        if self.rows.is_exact {
            grown.pruned_splits = grown.tree.prune(self.params.gamma);
        }
        Ok(grown)
    }

    /// Returns whether the last tree had no in-bag row in any shard.
    pub fn is_sample_empty(&self) -> bool {
        self.row_counts[0] == 0
    }

    pub fn partition(&self) -> &RowPartition {
        &self.rows.partition
    }

    /// Reports up to `max_candidates` candidate splits for each node of `grown`, which must be the
    /// last tree.
    pub fn report_nodes(
        &self,
        executor: &Executor,
        outputs: &[OutputGradients],
        grown: &GrownTree,
        max_candidates: usize,
    ) -> Result<Vec<NodeReport>> {
        let evaluator = self.create_evaluator(outputs);
        let context =
            self.rows.create_context(executor, outputs, &evaluator, &grown.feature_sampler);
        report::report_nodes(context, grown, max_candidates)
    }

    fn create_evaluator(&self, outputs: &[OutputGradients]) -> SplitEvaluator {
        SplitEvaluator::from_gradients(self.params, outputs).with_exact_rounding(self.rows.is_exact)
    }

    /// Sums the gradients and counts the rows over all shards, and adds the root to `grown`.
    fn add_root(
        &mut self,
        executor: &Executor,
        outputs: &[OutputGradients],
        evaluator: &SplitEvaluator,
        grown: &mut GrownTree,
    ) -> Result<OpenNode> {
        let context =
            self.rows.create_context(executor, outputs, evaluator, &grown.feature_sampler);
        let local_sums = context.iter_outputs().map(|context| context.compute_local_root_sum());
        let local_sum: GradientSum = local_sums.sum::<Result<_>>()?;
        let mut totals = [local_sum.g, local_sum.h, self.rows.partition.count_rows(0) as i64];
        self.rows.communicator.all_reduce_sum(&mut totals)?;
        let [g, h, row_count] = totals;
        self.row_counts = vec![row_count];

        let constraints = &grown.feature_sampler.constraints;
        let bounds = WeightBounds::for_root(constraints).filter(|_| outputs.len() == 1);
        Ok(self.add_node(grown, evaluator, None, GradientSum { g, h }, bounds))
    }

    /// Sets the split of `parent`, and adds and returns its two children.
    fn apply_split(
        &self,
        grown: &mut GrownTree,
        evaluator: &SplitEvaluator,
        parent: &OpenNode,
        split: SplitInfo,
    ) -> [OpenNode; 2] {
        let SplitCandidate { location, left_sum, gain, .. } = split.candidate;
        let feature = location.feature as u32;
        let left_child = grown.tree.nodes.len() as u32;
        grown.tree.nodes[parent.id].split = Some(NodeSplit {
            feature,
            condition: split.condition,
            default_left: location.default_left,
            left_child,
            gain,
        });
        let child_sums = [left_sum, parent.sum - left_sum];
        let has_splittable_child =
            child_sums.iter().any(|&sum| evaluator.has_hessian_for_two_children(sum));
        grown.feature_sampler.record_split(parent.id, feature, has_splittable_child);

        let monotone_sign = grown.feature_sampler.constraints.get_monotone_sign(location.feature);
        let child_bounds =
            evaluator.with_bounds(parent.bounds).compute_child_bounds(monotone_sign, child_sums);
        [0, 1].map(|side| {
            self.add_node(grown, evaluator, Some(parent), child_sums[side], child_bounds[side])
        })
    }

    fn add_node(
        &self,
        grown: &mut GrownTree,
        evaluator: &SplitEvaluator,
        parent: Option<&OpenNode>,
        sum: GradientSum,
        bounds: Option<WeightBounds>,
    ) -> OpenNode {
        let id = grown.tree.nodes.len();
        let depth = parent.map_or(0, |parent| parent.depth + 1);
        grown.tree.nodes.push(evaluator.with_bounds(bounds).create_leaf(sum));
        let row_count = self.row_counts[id] as usize;
        OpenNode {
            id,
            parent_id: parent.map(|parent| parent.id),
            depth,
            row_count,
            sum,
            bounds,
            can_split: evaluator.meets_min_samples_leaf(row_count / 2)
                && evaluator.has_hessian_for_two_children(sum),
            children_can_split: self.params.max_depth.is_none_or(|max_depth| depth + 1 < max_depth),
        }
    }

    fn partition_rows(&mut self, executor: &Executor, batch: &[Expansion]) -> Result<()> {
        let nodes: Vec<_> = batch.iter().map(|expansion| &expansion.node).collect();
        self.rows.partition.split_nodes(executor, &nodes, |node_index, rows, mask| {
            batch[node_index].split.compute_mask(&self.rows.storage, rows, mask)
        })
    }

    /// Appends the row counts of the children of `batch` to `row_counts`.
    ///
    /// Unless `min_samples_leaf` needs them, the counts affect only scheduling. Distributed
    /// training then estimates them from the hessian sums, which saves an all-reduce. An estimate
    /// is at least 2, so that it never prevents a split.
    fn record_child_row_counts(&mut self, batch: &[Expansion]) -> Result<()> {
        let TrainingRows { communicator, partition, .. } = &self.rows;
        if communicator.is_local() || self.params.needs_row_counts() {
            let child_ids = self.row_counts.len()..self.row_counts.len() + 2 * batch.len();
            self.row_counts.extend(child_ids.clone().map(|id| partition.count_rows(id) as i64));
            return communicator.all_reduce_sum(&mut self.row_counts[child_ids]);
        }
        for Expansion { node, split } in batch {
            let left_fraction = split.candidate.left_sum.h as f64 / node.sum.h as f64;
            let estimate_row_count = |fraction: f64| 2 + (fraction * node.row_count as f64) as i64;
            self.row_counts.extend([left_fraction, 1.0 - left_fraction].map(estimate_row_count));
        }
        Ok(())
    }
}
