//! The labels, weights, base margins and query ids that the caller supplies, and their validation.

use super::active_rows::ActiveRows;
use crate::distributed::Shard;
use crate::error::{Result, bail};
use crate::params::{LabelDomain, LabelRule, Params, Task};

/// The targets as the caller supplied them, not yet validated.
#[derive(Clone, Copy)]
pub struct RawTargets<'a> {
    /// Row-major, with [`Params::label_column_count`] values per row.
    pub labels: &'a [f64],
    pub weights: Option<&'a [f64]>,
    /// Row-major, with one margin per output.
    pub base_margins: Option<&'a [f64]>,
    /// The query id of each row.
    pub query_ids: Option<&'a [u32]>,
    /// The location of these rows in a table that may be distributed.
    pub shard: Option<&'a Shard>,
}

impl RawTargets<'_> {
    /// Returns `shard`, or a local shard of `row_count` rows if there is none.
    pub(crate) fn get_shard(&self, row_count: usize) -> Shard {
        self.shard.cloned().unwrap_or_else(|| Shard::local(row_count))
    }
}

/// Targets that [`validate_targets`] has accepted.
pub(crate) struct ValidatedTargets<'a> {
    pub raw: RawTargets<'a>,
    pub row_count: usize,
    pub active_rows: ActiveRows,
}

/// Validates the labels, query ids and weights of `row_count` rows, for the objective of `params`.
///
/// Base margins are validated when they are encoded, because that depends on the label transform.
pub(crate) fn validate_targets<'a>(
    params: &Params,
    raw: RawTargets<'a>,
    row_count: usize,
) -> Result<ValidatedTargets<'a>> {
    let column_count = params.label_column_count();
    check_length("y", raw.labels, row_count, column_count)?;
    if params.objective.task() == Task::IntervalSurvival {
        check_values("y", raw.labels, column_count, "missing", |bound| !bound.is_nan())?;
    } else {
        check_values("y", raw.labels, column_count, "missing or infinite", f64::is_finite)?;
    }
    if let Some(query_ids) = raw.query_ids {
        check_length("qid", query_ids, row_count, 1)?;
    }
    // One shard of a distributed table may have no active rows.
    let requires_active_row = raw.shard.is_none_or(Shard::is_local);
    let active_rows = find_active_rows(raw.weights, row_count, requires_active_row)?;
    check_labels(params, raw)?;
    Ok(ValidatedTargets { raw, row_count, active_rows })
}

/// Validates `weights`. Returns the rows with positive weight.
pub(crate) fn find_active_rows(
    weights: Option<&[f64]>,
    row_count: usize,
    requires_active_row: bool,
) -> Result<ActiveRows> {
    let Some(weights) = weights else { return Ok(ActiveRows::All) };
    check_length("sample_weight", weights, row_count, 1)?;
    let is_valid = |weight: f64| weight >= 0.0 && (weight as f32).is_finite();
    check_values("sample_weight", weights, 1, "negative, missing or infinite", is_valid)?;
    let active_rows = ActiveRows::from_weights(weights);
    if requires_active_row && active_rows.count_rows(row_count) == 0 {
        bail!(
            "all {row_count} values of sample_weight are zero as float32. At least one row must \
             have a positive weight."
        );
    }
    Ok(active_rows)
}

/// Checks that `targets` are valid for the objective. A custom objective accepts any labels,
/// except that interval bounds are always checked.
fn check_labels(params: &Params, targets: RawTargets) -> Result<()> {
    let spec = params.objective.spec();
    let name = spec.name;
    let labels = targets.labels;
    if spec.labels == LabelRule::Intervals {
        return check_interval_bounds(name, labels);
    }
    if params.has_custom_objective {
        return Ok(());
    }
    if spec.task == Task::Ranking && targets.query_ids.is_none() {
        bail!(
            "objective {name:?} ranks rows within queries, so it needs qid or group (eval_qid \
             or eval_group for an eval_set). The scikit-learn estimator for it is GBRSRanker."
        );
    }
    let Some(domain) = params.get_label_domain()? else { return Ok(()) };
    let Some(index) = labels.iter().position(|&label| !domain.contains(label)) else {
        return Ok(());
    };
    let subscript = match params.label_column_count() {
        1 => index.to_string(),
        column_count => format!("{}, {}", index / column_count, index % column_count),
    };
    let hint = spec.label_hint.map(|hint| format!(" {hint}")).unwrap_or_default();
    bail!("y[{subscript}] is {}, but objective {name:?} needs {domain}.{hint}", labels[index])
}

/// Checks the `[lower, upper]` time bounds of each row. `bounds` is row-major.
fn check_interval_bounds(objective_name: &str, bounds: &[f64]) -> Result<()> {
    let (intervals, _) = bounds.as_chunks();
    for (row, &[lower, upper]) in intervals.iter().enumerate() {
        if !(LabelDomain::NonNegative.contains(lower) && lower <= upper && upper as f32 > 0.0) {
            bail!(
                "row {row} has the bounds {lower} and {upper}, but objective {objective_name:?} \
                 needs 0 <= lower <= upper, with lower finite and upper > 0. Use inf for a time \
                 that has no upper bound."
            );
        }
    }
    Ok(())
}

pub(super) fn check_length<T>(
    name: &str,
    values: &[T],
    row_count: usize,
    column_count: usize,
) -> Result<()> {
    if values.len() != row_count * column_count {
        bail!("{name} has {} rows, but X has {row_count}", values.len() / column_count);
    }
    Ok(())
}

/// Checks each of the row-major `values`. `problem` describes those that fail `is_valid`.
pub(super) fn check_values(
    name: &str,
    values: &[f64],
    column_count: usize,
    problem: &str,
    is_valid: impl Fn(f64) -> bool,
) -> Result<()> {
    let mut invalid_values = values.iter().enumerate().filter(|(_, value)| !is_valid(**value));
    let Some((index, value)) = invalid_values.next() else { return Ok(()) };
    let invalid_count = 1 + invalid_values.count();
    let row = index / column_count;
    bail!(
        "{name} has {invalid_count} {problem} value(s); the first is {value:?}, in row {row}. \
         Correct or drop those rows."
    )
}
