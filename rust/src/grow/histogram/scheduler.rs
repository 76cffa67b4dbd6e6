//! Schedules the histograms of a batch of nodes, for dense and sparse bins alike.
//!
//! A task covers one feature group and one node, or one pair of siblings. Of two siblings, only
//! the one with fewer rows is built from its rows; the other is the parent's cached histogram
//! minus that. The task then scans each histogram while it is still in the CPU cache.
//!
//! A cached histogram has all of the tree's features, because the node's children can sample any
//! of them. Any other histogram needs only its own node's features.

use std::collections::HashMap;
use std::ops::Range;

use super::builder::{BuildCost, BuildRequest, HistogramBuilder, HistogramKey, HistogramLayout};
use crate::error::Result;
use crate::grow::context::GrowContext;
use crate::grow::feature_sampler::FeatureSet;
use crate::grow::node::OpenNode;
use crate::threads::{ALWAYS_PARALLEL, Executor};

const TASKS_PER_THREAD: usize = 4;
/// Limits the duration of a task, so that cancellation is detected promptly.
const MAX_ADDITIONS_PER_TASK: usize = 1 << 26;
/// The minimum number of additions for each bin that justifies a separate partial histogram.
const MIN_ADDITIONS_PER_BIN: usize = 16;
/// Limits the memory of the histograms in one all-reduce.
const MAX_BINS_PER_ALL_REDUCE: usize = 1 << 21;

struct BuildTask<H> {
    /// The index in the batch of the node that is built from its rows.
    node_index: usize,
    request: BuildRequest,
    /// Whether the layout has all of the tree's features, which caching requires.
    has_tree_layout: bool,
    subtraction: Option<Subtraction<H>>,
    cost: BuildCost,
}

/// The larger sibling of a task's node, whose histogram is derived from the parent's.
struct Subtraction<H> {
    sibling_index: usize,
    parent_histogram: H,
}

struct ScanOutput<H, R> {
    node_index: usize,
    result: R,
    cache_entry: Option<(HistogramKey, H)>,
}

/// Indices into a batch of nodes.
#[derive(Clone, Copy)]
struct Siblings {
    /// The root, or the sibling with fewer rows.
    smaller: usize,
    larger: Option<usize>,
}

pub(crate) struct HistogramScheduler<B: HistogramBuilder> {
    builder: B,
    parent_cache: HashMap<HistogramKey, B::Histogram>,
    all_reduce_buffer: Vec<B::Stats>,
}

impl<B: HistogramBuilder> HistogramScheduler<B> {
    pub fn new(builder: B) -> Self {
        Self { builder, parent_cache: HashMap::new(), all_reduce_buffer: vec![] }
    }

    pub fn builder(&self) -> &B {
        &self.builder
    }

    /// Calls `scan(node_index, view)` for each feature group of each node that can be split, and
    /// returns the results with their node indices.
    ///
    /// `nodes` is either the root alone or consecutive pairs of siblings.
    pub fn scan_histograms<R: Send>(
        &mut self,
        context: GrowContext,
        nodes: &[OpenNode],
        scan: impl Fn(usize, B::View<'_>) -> R + Sync,
    ) -> Result<Vec<(usize, R)>> {
        if nodes[0].is_root() {
            let stale_histograms = self.parent_cache.drain().map(|(_, histogram)| histogram);
            stale_histograms.for_each(|histogram| self.builder.release_histogram(histogram));
        }
        let node_features: Vec<_> = nodes
            .iter()
            .map(|node| context.feature_sampler.sample_node_features(node.id))
            .collect();
        let batch = NodeBatch { builder: &self.builder, context, nodes, node_features };
        let tasks = batch.plan_tasks(&mut self.parent_cache);
        let additions_per_task = get_additions_per_task(context.executor, &tasks);

        let build = |task: &BuildTask<_>| batch.build_histogram(task, additions_per_task);
        let finish = |task, histogram| batch.finish_task(task, histogram, &scan);
        let outputs = if context.communicator.is_local() {
            let cost_ns = tasks.iter().map(|task| task.cost.cost_ns).sum();
            context.executor.map(cost_ns, tasks, |task| {
                let histogram = build(&task)?;
                Ok(finish(task, histogram))
            })?
        } else {
            run_distributed::<B, _>(context, tasks, &mut self.all_reduce_buffer, build, finish)?
        };

        let results = outputs.into_iter().flatten().flatten().map(|output| {
            self.parent_cache.extend(output.cache_entry);
            (output.node_index, output.result)
        });
        Ok(results.collect())
    }
}

/// The read-only state of one call to [`HistogramScheduler::scan_histograms`].
struct NodeBatch<'a, B> {
    builder: &'a B,
    context: GrowContext<'a>,
    nodes: &'a [OpenNode],
    /// The sampled features of each of `nodes`.
    node_features: Vec<FeatureSet>,
}

impl<B: HistogramBuilder> NodeBatch<'_, B> {
    fn can_split(&self, node_index: usize) -> bool {
        self.nodes[node_index].can_split
    }

    fn should_cache(&self, tree_layout: HistogramLayout, node: &OpenNode) -> bool {
        node.children_can_split && self.builder.is_worth_caching(self.context, tree_layout, node)
    }

    /// Creates the tasks, ordered by feature group so that adjacent tasks read the same bins.
    fn plan_tasks(
        &self,
        parent_cache: &mut HashMap<HistogramKey, B::Histogram>,
    ) -> Vec<BuildTask<B::Histogram>> {
        let tree_features = &self.context.feature_sampler.tree_features;
        let mut tasks = vec![];
        for group_index in 0..self.builder.group_count() {
            let tree_layout = self.builder.get_layout(group_index, tree_features);
            for Siblings { smaller, larger } in pair_siblings(self.nodes) {
                let parent_histogram = self.nodes[smaller].parent_id.and_then(|node_id| {
                    parent_cache.remove(&HistogramKey { node_id, group_index })
                });
                match (larger.filter(|&index| self.can_split(index)), parent_histogram) {
                    (Some(sibling_index), Some(parent_histogram)) => {
                        let subtraction = Subtraction { sibling_index, parent_histogram };
                        tasks.push(self.create_task(smaller, tree_layout, Some(subtraction)));
                    }
                    (larger, unused_histogram) => {
                        if let Some(histogram) = unused_histogram {
                            self.builder.release_histogram(histogram);
                        }
                        let smaller = self.can_split(smaller).then_some(smaller);
                        for node_index in [smaller, larger].into_iter().flatten() {
                            tasks.extend(self.create_direct_task(node_index, tree_layout));
                        }
                    }
                }
            }
        }
        // A thread usually runs adjacent tasks.
        for index in 1..tasks.len() {
            let BuildRequest { node_id, layout, .. } = tasks[index].request;
            tasks[index - 1].request.prefetch =
                Some(HistogramKey { node_id, group_index: layout.group_index });
        }
        tasks
    }

    /// Creates a task without a subtraction, unless the node has no feature in the group.
    fn create_direct_task(
        &self,
        node_index: usize,
        tree_layout: HistogramLayout,
    ) -> Option<BuildTask<B::Histogram>> {
        let has_tree_layout = self.context.feature_sampler.get_node_fraction() == 1.0
            || self.should_cache(tree_layout, &self.nodes[node_index]);
        let layout = if has_tree_layout {
            tree_layout
        } else {
            self.builder.get_layout(tree_layout.group_index, &self.node_features[node_index])
        };
        (layout.feature_mask != 0)
            .then(|| BuildTask { has_tree_layout, ..self.create_task(node_index, layout, None) })
    }

    fn create_task(
        &self,
        node_index: usize,
        layout: HistogramLayout,
        subtraction: Option<Subtraction<B::Histogram>>,
    ) -> BuildTask<B::Histogram> {
        let node = &self.nodes[node_index];
        let parent = subtraction.as_ref().map(|subtraction| &subtraction.parent_histogram);
        let cost = self.builder.estimate_cost(layout, node.row_count, parent);
        let request = BuildRequest { node_id: node.id, layout, prefetch: None };
        BuildTask { node_index, request, has_tree_layout: true, subtraction, cost }
    }

    /// Builds the histogram of a task's node from the rows of the local shard.
    fn build_histogram(
        &self,
        task: &BuildTask<B::Histogram>,
        additions_per_task: usize,
    ) -> Result<B::Histogram> {
        let min_addition_count = MIN_ADDITIONS_PER_BIN * task.request.layout.bin_count;
        let part_count = task.cost.addition_count / additions_per_task.max(min_addition_count);
        self.build_in_parts(task.request, 0..self.context.partition.block_count(), part_count)
    }

    /// Halves `blocks` recursively into about `part_count` parallel parts, and merges the results.
    fn build_in_parts(
        &self,
        request: BuildRequest,
        blocks: Range<usize>,
        part_count: usize,
    ) -> Result<B::Histogram> {
        if part_count < 2 || blocks.len() < 2 {
            return Ok(self.builder.build_partial(self.context, request, blocks));
        }
        let middle = blocks.start.midpoint(blocks.end);
        let halves = [blocks.start..middle, middle..blocks.end];
        let build_half = |half| self.build_in_parts(request, half, part_count.div_ceil(2));
        let partials = self.context.executor.map(ALWAYS_PARALLEL, halves, build_half)?;
        let merge = |first, second| self.builder.merge_partials(first, second);
        Ok(partials.into_iter().reduce(merge).expect("each half yields a partial histogram"))
    }

    /// Derives the sibling's histogram from `histogram`, if the task has a sibling, and scans both.
    fn finish_task<R>(
        &self,
        task: BuildTask<B::Histogram>,
        mut histogram: B::Histogram,
        scan: &impl Fn(usize, B::View<'_>) -> R,
    ) -> [Option<ScanOutput<B::Histogram, R>>; 2] {
        let layout = task.request.layout;
        let scan_and_cache = |node_index: usize, histogram: B::Histogram| {
            if !self.can_split(node_index) {
                self.builder.release_histogram(histogram);
                return None;
            }
            let node = &self.nodes[node_index];
            let features = &self.node_features[node_index];
            let view = self.builder.create_view(layout, &histogram, node, features);
            let result = scan(node_index, view);
            let cache_entry = if task.has_tree_layout && self.should_cache(layout, node) {
                Some((
                    HistogramKey { node_id: node.id, group_index: layout.group_index },
                    histogram,
                ))
            } else {
                self.builder.release_histogram(histogram);
                None
            };
            Some(ScanOutput { node_index, result, cache_entry })
        };

        B::finish_histogram(&mut histogram);
        let sibling_output = task.subtraction.and_then(|subtraction| {
            let mut sibling_histogram = subtraction.parent_histogram;
            B::subtract_child(&mut sibling_histogram, &histogram);
            scan_and_cache(subtraction.sibling_index, sibling_histogram)
        });
        [sibling_output, scan_and_cache(task.node_index, histogram)]
    }
}

fn pair_siblings(nodes: &[OpenNode]) -> impl Iterator<Item = Siblings> {
    (0..nodes.len()).step_by(2).map(|left| {
        let right = left + 1;
        match nodes.get(right) {
            None => Siblings { smaller: left, larger: None },
            Some(node) if nodes[left].row_count <= node.row_count => {
                Siblings { smaller: left, larger: Some(right) }
            }
            Some(_) => Siblings { smaller: right, larger: Some(left) },
        }
    })
}

/// Returns the number of additions above which a task is divided, to balance the threads' load.
fn get_additions_per_task<H>(executor: &Executor, tasks: &[BuildTask<H>]) -> usize {
    if executor.thread_count() == 1 {
        return MAX_ADDITIONS_PER_TASK;
    }
    let total: usize =
        tasks.iter().map(|task| task.cost.addition_count + task.cost.lookup_cost).sum();
    total.div_ceil(TASKS_PER_THREAD * executor.thread_count()).min(MAX_ADDITIONS_PER_TASK)
}

/// Runs `tasks` in chunks: builds a chunk's histograms locally, sums them over all shards with one
/// all-reduce, and then finishes its tasks.
fn run_distributed<B: HistogramBuilder, R: Send>(
    context: GrowContext,
    tasks: Vec<BuildTask<B::Histogram>>,
    buffer: &mut Vec<B::Stats>,
    build: impl Fn(&BuildTask<B::Histogram>) -> Result<B::Histogram> + Sync,
    finish: impl Fn(BuildTask<B::Histogram>, B::Histogram) -> R + Sync,
) -> Result<Vec<R>> {
    let mut tasks = tasks.into_iter();
    let mut outputs = vec![];
    while tasks.len() > 0 {
        let mut chunk = vec![];
        let mut bin_count = 0;
        while bin_count < MAX_BINS_PER_ALL_REDUCE
            && let Some(task) = tasks.next()
        {
            bin_count += task.request.layout.bin_count;
            chunk.push(task);
        }
        let mut histograms = context.executor.map(ALWAYS_PARALLEL, &chunk, &build)?;
        B::all_reduce_partials(context.communicator, &mut histograms, buffer)?;
        let built_tasks = chunk.into_iter().zip(histograms);
        let finish_task = |(task, histogram)| Ok(finish(task, histogram));
        outputs.extend(context.executor.map(bin_count, built_tasks, finish_task)?);
    }
    Ok(outputs)
}
