//! The labels, weights and queries of an evaluation set.

use crate::data::{AffineTransform, QueryGroups, ValidatedTargets};
use crate::distributed::Shard;
use crate::error::{Result, bail};
use crate::params::{Params, Property, Task};

/// The validated targets of an evaluation set. Rows with zero weight are retained, so that the
/// targets are aligned with the predictions.
pub(crate) struct EvalTargets {
    pub(super) params: Params,
    pub(super) output_count: usize,
    /// Row-major: one label per row for a multiclass task or a normal distribution, two bounds per
    /// row for interval survival, and otherwise one label per prediction.
    pub(super) labels: Vec<f32>,
    /// One weight per label, or per pair of bounds.
    pub(super) weights: Option<Vec<f32>>,
    pub(super) queries: Option<QueryGroups>,
    /// The transform that has been applied to the labels and the predictions. Metric values are
    /// reported in the original units.
    pub(super) label_transform: AffineTransform,
    pub(super) shard: Shard,
    /// The sum of `weights` over all shards.
    pub(super) total_weight: f64,
}

impl EvalTargets {
    pub fn new(
        params: &Params,
        targets: ValidatedTargets,
        label_transform: AffineTransform,
    ) -> Result<Self> {
        let ValidatedTargets { raw, row_count, .. } = targets;
        let output_count = params.output_count()?;
        let has_one_term_per_row =
            matches!(params.objective.task(), Task::Multiclass | Task::IntervalSurvival)
                || params.objective.has_property(Property::NormalOutputs);
        let label_repeat_count =
            if has_one_term_per_row { 1 } else { output_count / params.label_column_count() };
        let weight_repeat_count = if has_one_term_per_row { 1 } else { output_count };

        let weights = raw.weights.map(|weights| {
            repeat_each(weights.iter().map(|&weight| weight as f32), weight_repeat_count)
        });
        let shard = raw.get_shard(row_count);
        let total_weight = match &weights {
            Some(weights) => {
                shard.communicator().compute_global_sum(weights.iter().copied().map(f64::from))?
            }
            None => (shard.total_row_count() * weight_repeat_count) as f64,
        };
        if total_weight == 0.0 {
            bail!("the total sample weight of the evaluation set is 0, but must be positive");
        }
        let labels = raw.labels.iter().map(|&label| label_transform.encode(label));
        Ok(Self {
            params: params.clone(),
            output_count,
            labels: repeat_each(labels, label_repeat_count),
            weights,
            queries: raw.query_ids.map(|ids| QueryGroups::new(ids.iter().copied())),
            label_transform,
            shard,
            total_weight,
        })
    }

    /// Returns whether `auc` and `aucpr` are computed for each query, instead of over all rows.
    pub(super) fn uses_per_query_auc(&self) -> bool {
        self.queries.is_some() && self.output_count == 1
    }
}

fn repeat_each(values: impl Iterator<Item = f32>, repeat_count: usize) -> Vec<f32> {
    values.flat_map(|value| std::iter::repeat_n(value, repeat_count)).collect()
}
