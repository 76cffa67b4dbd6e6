//! Checks that a metric is defined for the labels of an evaluation set.

use super::definition::{Metric, PointwiseMetric, RankingKind, RankingMetric};
use super::targets::EvalTargets;
use crate::error::{Result, bail};
use crate::params::LabelDomain;

/// Checks that `metric`, which the user requested as `name`, can be evaluated on `targets`.
pub(super) fn validate_metric(name: &str, metric: Metric, targets: &EvalTargets) -> Result<()> {
    if let Some(domain) = get_label_domain(metric, targets) {
        let mut labels = targets.labels.iter().map(|&label| targets.label_transform.decode(label));
        if let Some(label) = labels.find(|&label| !domain.contains(label)) {
            bail!("eval_metric {name:?} needs {domain}, but one is {}", label as f32);
        }
    }
    let has_rescaled_labels = !targets.label_transform.is_identity();
    if has_rescaled_labels && !supports_rescaled_labels(metric, targets) {
        bail!(
            "eval_metric {name:?} does not support labels that gbrs has rescaled. Use \"rmse\" \
             or \"mae\", or standardize the labels."
        );
    }
    let sorts_all_rows = match metric {
        Metric::Cox => true,
        Metric::Ranking(_) => targets.queries.is_none(),
        _ => false,
    };
    if sorts_all_rows && !targets.shard.is_local() {
        bail!("eval_metric {name:?} sorts all of the rows, so it cannot work across workers");
    }
    Ok(())
}

/// Returns the labels for which `metric` is defined, or `None` if it adds no restriction.
fn get_label_domain(metric: Metric, targets: &EvalTargets) -> Option<LabelDomain> {
    use PointwiseMetric::*;
    if targets.params.objective.is_multiclass() {
        return Some(LabelDomain::Classes(targets.output_count));
    }
    match metric {
        Metric::Auc if targets.uses_per_query_auc() => None,
        Metric::Pointwise(LogLoss | Error { .. }) | Metric::Auc | Metric::AucPr => {
            Some(LabelDomain::Probabilities)
        }
        Metric::Pointwise(Rmsle) => Some(LabelDomain::AboveMinusOne),
        Metric::Pointwise(Poisson | Tweedie { .. } | Gamma | GammaDeviance) => {
            Some(LabelDomain::NonNegative)
        }
        Metric::Ranking(RankingMetric { kind: RankingKind::Ndcg(params), .. }) => {
            Some(LabelDomain::from_rank_params(params))
        }
        Metric::Ranking(_) => Some(LabelDomain::ZeroOrOne),
        Metric::Pointwise(Rmse | Mae | Mape | PseudoHuber { .. } | Quantile | Expectile)
        | Metric::MultiLogLoss
        | Metric::MultiError
        | Metric::Normal
        | Metric::Cox
        | Metric::Aft
        | Metric::IntervalAccuracy => None,
    }
}

/// Returns whether `metric` undoes `label_transform`, or is invariant to it.
fn supports_rescaled_labels(metric: Metric, targets: &EvalTargets) -> bool {
    use PointwiseMetric::*;
    match metric {
        Metric::Pointwise(Rmse | Mae | Mape | PseudoHuber { .. } | Quantile | Expectile) => true,
        Metric::Auc => targets.uses_per_query_auc(),
        _ => false,
    }
}
