//! Encodes labels, weights, base margins and query ids for training.

use super::active_rows::ActiveRows;
use super::queries::QueryGroups;
use super::raw_targets::{ValidatedTargets, check_length, check_values};
use super::scaling::AffineTransform;
use crate::distributed::Shard;
use crate::error::Result;
use crate::params::Params;

/// The encoded targets of the active rows, which are those with positive weight.
///
/// Zero-weight rows are dropped here, so they affect neither the bins nor the trees.
pub(crate) struct Targets {
    /// Indexed by label column, then by active row.
    pub labels: Vec<Vec<f32>>,
    pub weights: Option<Vec<f32>>,
    pub base_margins: Option<Vec<f32>>,
    pub queries: Option<QueryGroups>,
    pub active_rows: ActiveRows,
    /// The transform that was applied to `labels` and `base_margins`.
    pub label_transform: AffineTransform,
    pub shard: Shard,
}

impl Targets {
    /// Encodes `targets`. If `label_transform` is `None`, fits one to the labels.
    pub fn new(
        params: &Params,
        targets: ValidatedTargets,
        label_transform: Option<AffineTransform>,
    ) -> Result<Self> {
        let ValidatedTargets { raw, row_count, active_rows } = targets;
        let shard =
            raw.get_shard(row_count).select_rows(|rows| active_rows.to_active_range(rows).len())?;
        let output_count = params.output_count()?;
        let column_count = params.label_column_count();
        let iter_rows = || active_rows.iter_input_rows(row_count);
        let label_columns = (0..column_count)
            .map(|column| iter_rows().map(move |row| raw.labels[row * column_count + column]));

        let label_transform = match label_transform {
            Some(transform) => transform,
            None => AffineTransform::fit_to_labels(&shard, label_columns.clone())?,
        };
        let all_margins = raw
            .base_margins
            .map(|margins| encode_base_margins(margins, row_count, output_count, label_transform))
            .transpose()?;
        let labels = label_columns
            .map(|labels| labels.map(|label| label_transform.encode(label)).collect())
            .collect();
        let weights =
            raw.weights.map(|weights| iter_rows().map(|row| weights[row] as f32).collect());
        let base_margins = all_margins.map(|margins| {
            let get_row_margins = |row| &margins[row * output_count..][..output_count];
            iter_rows().flat_map(get_row_margins).copied().collect()
        });
        let queries = raw.query_ids.map(|ids| QueryGroups::new(iter_rows().map(|row| ids[row])));
        Ok(Self { labels, weights, base_margins, queries, active_rows, label_transform, shard })
    }
}

/// Validates the row-major `margins` and applies `label_transform` to them.
pub(crate) fn encode_base_margins(
    margins: &[f64],
    row_count: usize,
    output_count: usize,
    label_transform: AffineTransform,
) -> Result<Vec<f32>> {
    check_length("base_margin", margins, row_count, output_count)?;
    let is_finite = |margin| label_transform.encode(margin).is_finite();
    check_values("base_margin", margins, output_count, "missing or infinite", is_finite)?;
    Ok(margins.iter().map(|&margin| label_transform.encode(margin)).collect())
}
