//! Reports the candidate splits of each node of a grown tree, for `explain`.
//!
//! A split finder rejects most splits without computing their gain. A report scores every split,
//! with the same rows, bins and rules, and is computed only on request.

mod candidates;
mod feature_stats;

use super::context::GrowContext;
use super::grown_tree::GrownTree;
use super::split::rules::{NodeOutput, compute_node_score};
use crate::error::Result;
use crate::model::{NodeSplit, SplitCondition};
use crate::threads::ALWAYS_PARALLEL;
use candidates::{CandidateEnumerator, CandidateReport, FeatureCandidates, NodeStats};
use feature_stats::{FeatureStats, sum_rows};

/// One node and its candidate splits. The field names are Python dict keys.
#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct NodeReport {
    pub id: usize,
    pub depth: usize,
    /// The node's statistics for each output.
    pub stats: Vec<NodeStats>,
    /// The reason why the node is or is not split. docs/explain.md lists the values.
    pub outcome: &'static str,
    /// The ids of the children, even if the split was pruned.
    pub children: Option<[usize; 2]>,
    pub candidate_count: usize,
    /// At most `max_candidates` of the candidates. See [`select_candidates`].
    pub candidates: Vec<CandidateReport>,
}

/// Reports every node of `grown` in order of id, including pruned nodes.
pub(super) fn report_nodes(
    context: GrowContext,
    grown: &GrownTree,
    max_candidates: usize,
) -> Result<Vec<NodeReport>> {
    let mut depths = vec![0; grown.tree.nodes.len()];
    for id in 0..depths.len() {
        for child_id in grown.get_unpruned_split(id).into_iter().flat_map(NodeSplit::children) {
            depths[child_id] = depths[id] + 1;
        }
    }
    let enumerators = create_enumerators(context, grown, max_candidates)?;
    context.executor.map(ALWAYS_PARALLEL, enumerators.iter().enumerate(), |(id, enumerator)| {
        report_node(context, grown, id, depths[id], enumerator)
    })
}

/// Creates the enumerator of each node of `grown`, in order of id.
fn create_enumerators(
    context: GrowContext,
    grown: &GrownTree,
    max_candidates: usize,
) -> Result<Vec<CandidateEnumerator>> {
    let evaluator = *context.evaluator;
    let mut enumerators =
        context.executor.map(ALWAYS_PARALLEL, 0..grown.tree.nodes.len(), |id| {
            let sum_node =
                |context: GrowContext| sum_rows(context, context.partition.iter_rows(id));
            let node_totals = context.iter_outputs().map(sum_node).collect();
            Ok(CandidateEnumerator { evaluator, node_outputs: vec![], node_totals, max_candidates })
        })?;
    let constraints = &context.feature_sampler.constraints;
    for output_index in 0..context.outputs.len() {
        let sums: Vec<_> =
            enumerators.iter().map(|node| node.node_totals[output_index].sum).collect();
        let bounds =
            evaluator.compute_tree_bounds(constraints, &sums, |id| grown.get_unpruned_split(id));
        for (id, enumerator) in enumerators.iter_mut().enumerate() {
            enumerator.node_outputs.push(NodeOutput { sum: sums[id], bounds: bounds[id] });
        }
    }
    Ok(enumerators)
}

fn report_node(
    context: GrowContext,
    grown: &GrownTree,
    id: usize,
    depth: usize,
    enumerator: &CandidateEnumerator,
) -> Result<NodeReport> {
    let is_at_max_depth = context.evaluator.params.max_depth == Some(depth);
    let feature_count = if is_at_max_depth { 0 } else { context.storage.feature_count() };
    let node_features = context.feature_sampler.sample_node_features(id);
    let features = (0..feature_count).filter(|&feature| node_features.contains(feature));
    let cost_ns = feature_count * context.partition.count_rows(id);
    let candidates_by_feature = context.executor.map(cost_ns, features, |feature| {
        let outputs: Vec<_> = (context.iter_outputs().zip(&enumerator.node_totals))
            .map(|(context, &total)| FeatureStats::compute(context, id, total, feature))
            .collect();
        let monotone_sign = context.feature_sampler.constraints.get_monotone_sign(feature);
        Ok(enumerator.score_feature(feature, monotone_sign, &outputs))
    })?;
    let candidate_count = candidates_by_feature.iter().map(|feature| feature.candidate_count).sum();
    let candidates = select_candidates(candidates_by_feature, enumerator.max_candidates);

    let params = &context.evaluator.params;
    let best = candidates.iter().find(|candidate| candidate.is_best);
    let node_score = compute_node_score(context.evaluator, &enumerator.node_outputs);
    let min_significant_gain = context.evaluator.compute_min_significant_gain(node_score);
    let outcome = match (&grown.tree.nodes[id].split, best) {
        (Some(split), _) if split.gain < params.gamma => "kept_for_child",
        (Some(_), _) => "split",
        _ if grown.pruned_splits.contains_key(&id) => "pruned",
        _ if is_at_max_depth => "max_depth",
        (_, None) if candidate_count == 0 => "no_candidates",
        (_, None) => "blocked",
        (_, Some(best)) if best.gain < min_significant_gain => "no_gain",
        (_, Some(best)) if best.gain < context.compute_min_gain(node_score) => "gamma",
        _ => {
            debug_assert_eq!(params.max_leaves, Some(grown.tree.nodes.len().div_ceil(2)));
            "max_leaves"
        }
    };
    Ok(NodeReport {
        id,
        depth,
        stats: enumerator.describe_outputs(&enumerator.node_totals),
        outcome,
        children: grown.get_unpruned_split(id).map(NodeSplit::children),
        candidate_count,
        candidates,
    })
}

/// Selects up to `max_candidates` candidates, and sorts them by feature and position.
///
/// The node's best split is selected first, then each feature's best, then each feature's second
/// best, and so on. Other features are more informative than thresholds next to the best one.
fn select_candidates(
    candidates_by_feature: Vec<FeatureCandidates>,
    max_candidates: usize,
) -> Vec<CandidateReport> {
    let get_id = |candidate: &CandidateReport| (candidate.feature, candidate.index);
    let node_best_id = candidates_by_feature
        .iter()
        .filter_map(|feature| feature.best_valid.as_ref())
        .reduce(|best, other| if other.gain > best.gain { other } else { best })
        .map(get_id);

    // Each candidate is paired with its rank within its feature.
    let mut ranked = vec![];
    for FeatureCandidates { top_candidates, best_valid, .. } in candidates_by_feature {
        let feature_best_id = best_valid.as_ref().map(get_id);
        ranked.extend(best_valid.map(|candidate| (0, candidate)));
        let others = top_candidates.into_iter().enumerate();
        ranked.extend(others.filter(|(_, candidate)| feature_best_id != Some(get_id(candidate))));
    }
    for (_, candidate) in &mut ranked {
        candidate.is_best = node_best_id == Some(get_id(candidate));
    }
    ranked.sort_by(|(first_rank, first), (second_rank, second)| {
        (second.is_best.cmp(&first.is_best))
            .then(first_rank.cmp(second_rank))
            .then(second.gain.total_cmp(&first.gain))
    });

    let mut selected: Vec<_> =
        ranked.into_iter().take(max_candidates).map(|(_, candidate)| candidate).collect();
    // With missing values left, the enumeration order is that of descending thresholds.
    selected.sort_by_key(|candidate| match candidate.condition {
        SplitCondition::Threshold(_) if candidate.default_left => {
            (candidate.feature, !candidate.index)
        }
        _ => (candidate.feature, candidate.index),
    });
    selected
}
