//! Diagnoses why a fit produced a constant model.

use crate::model::Ensemble;
use crate::params::{Params, Property, TreeParams};

/// Returns a warning with the likely cause if `ensemble` predicts one value for every row.
pub(super) fn diagnose_constant_model(
    params: &Params,
    ensemble: &Ensemble,
    row_count: usize,
) -> Option<String> {
    let mut roots = ensemble.trees.iter().map(|tree| &tree.nodes[0]);
    // The cover of a multi-output tree is the sum over its outputs, and `min_child_weight` applies
    // to the mean.
    let outputs_per_tree = params.get_outputs_per_tree(ensemble.output_count()).ok()?;
    let max_cover =
        roots.clone().map(|root| root.cover).reduce(f32::max)? / outputs_per_tree as f32;
    if roots.all(|root| root.is_leaf()) {
        let cause = explain_missing_splits(params, row_count, max_cover);
        return Some(format!(
            "no tree has a split, so every row gets the same prediction. Likely cause: {cause}."
        ));
    }
    let mut leaves = ensemble.trees.iter().flat_map(|tree| tree.iter_leaves());
    leaves.all(|leaf| leaf.node.base_weight == 0.0).then(|| {
        "every leaf is 0, so every row gets the same prediction. Likely cause: most labels equal \
         the base score. Try deeper trees with leaf_method=\"line_search\"."
            .to_owned()
    })
}

/// Returns the most likely reason that no root was split. `max_cover` is the largest root cover.
fn explain_missing_splits(params: &Params, row_count: usize, max_cover: f32) -> String {
    let TreeParams { min_child_weight, min_samples_leaf, gamma, reg_alpha, max_leaves, .. } =
        params.tree;
    let subsample = params.sampling.subsample;
    let sampled_rows = if subsample < 1.0 {
        format!("the rows sampled with subsample={subsample:?}")
    } else {
        "all rows".to_owned()
    };
    if max_leaves == Some(1) {
        "max_leaves is 1".to_owned()
    } else if row_count as f32 * subsample < 2.0 * min_samples_leaf as f32 {
        format!("min_samples_leaf={min_samples_leaf} is more than half of {sampled_rows}")
    } else if max_cover < 2.0 * min_child_weight {
        format!(
            "min_child_weight={min_child_weight:?} is required in each child, but the weighted \
             hessians of {sampled_rows} sum to only {max_cover:?}"
        )
    } else if gamma > 0.0 || reg_alpha > 0.0 {
        format!("gamma={gamma:?} or reg_alpha={reg_alpha:?} exceeds the gain of every split")
    } else if params.is_classic() && params.objective.has_property(Property::QuantileOutputs) {
        "no label is above the base score, so all rows have the same gradient (set a lower \
         base_score); or the features are constant"
            .to_owned()
    } else {
        format!(
            "the features are constant, or no split that satisfies min_child_weight=\
             {min_child_weight:?} has a positive gain"
        )
    }
}
