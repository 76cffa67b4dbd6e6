//! Parses metric names, and checks that a metric applies to the model.

use super::definition::{Metric, PointwiseMetric, RankingKind, RankingMetric};
use crate::error::{Result, bail};
use crate::params::{Params, Property, Task};

/// The names that take an argument, as listed in the error for an unknown name.
const PARAMETERIZED_NAMES: &str =
    "error@threshold, tweedie-nloglik@power, or ndcg, map or pre with an optional @k";

impl Metric {
    /// Parses an `eval_metric` name. Returns an error if the name is unknown, or if the metric
    /// does not apply to the objective and the outputs of `params`.
    pub fn from_name(name: &str, params: &Params) -> Result<Self> {
        let named_metrics = list_named_metrics(params);
        let metric = named_metrics
            .iter()
            .find_map(|&(metric_name, metric)| (metric_name == name).then_some(metric))
            .or_else(|| parse_parameterized_metric(name))
            .or_else(|| parse_ranking_metric(name, params));
        let Some(metric) = metric else {
            let names = named_metrics.map(|(name, _)| name).join(", ");
            bail!("eval_metric is {name:?}, but must be one of {names}, {PARAMETERIZED_NAMES}")
        };
        check_compatibility(name, metric, params)?;
        Ok(metric)
    }
}

/// Lists the metrics whose names have no argument. Their parameters come from `params`.
fn list_named_metrics(params: &Params) -> [(&'static str, Metric); 21] {
    use PointwiseMetric::*;
    let slope = params.loss.huber_slope;
    let power = params.loss.tweedie_variance_power;
    [
        ("rmse", Metric::Pointwise(Rmse)),
        ("rmsle", Metric::Pointwise(Rmsle)),
        ("mae", Metric::Pointwise(Mae)),
        ("mape", Metric::Pointwise(Mape)),
        ("mphe", Metric::Pointwise(PseudoHuber { slope })),
        ("quantile", Metric::Pointwise(Quantile)),
        ("expectile", Metric::Pointwise(Expectile)),
        ("normal-nloglik", Metric::Normal),
        ("logloss", Metric::Pointwise(LogLoss)),
        ("error", Metric::Pointwise(Error { threshold: 0.5 })),
        ("auc", Metric::Auc),
        ("aucpr", Metric::AucPr),
        ("mlogloss", Metric::MultiLogLoss),
        ("merror", Metric::MultiError),
        ("poisson-nloglik", Metric::Pointwise(Poisson)),
        ("gamma-deviance", Metric::Pointwise(GammaDeviance)),
        ("gamma-nloglik", Metric::Pointwise(Gamma)),
        ("tweedie-nloglik", Metric::Pointwise(Tweedie { power })),
        ("cox-nloglik", Metric::Cox),
        ("aft-nloglik", Metric::Aft),
        ("interval-regression-accuracy", Metric::IntervalAccuracy),
    ]
}

/// Parses `error@threshold` or `tweedie-nloglik@power`.
fn parse_parameterized_metric(name: &str) -> Option<Metric> {
    let (base_name, argument) = name.split_once('@')?;
    let metric = match (base_name, argument.parse::<f32>().ok()?) {
        ("error", threshold) if threshold.is_finite() => PointwiseMetric::Error { threshold },
        ("tweedie-nloglik", power @ 1.0..=2.0) => PointwiseMetric::Tweedie { power },
        _ => return None,
    };
    Some(Metric::Pointwise(metric))
}

/// Parses a name such as `ndcg`, `map@5` or `ndcg@10-`. With a trailing `-`, a query that has no
/// relevant row scores 0 instead of 1.
fn parse_ranking_metric(name: &str, params: &Params) -> Option<Metric> {
    let empty_query_score = if name.ends_with('-') { 0.0 } else { 1.0 };
    let name = name.strip_suffix('-').unwrap_or(name);
    let base_name = name.split_once('@').map_or(name, |(base_name, _)| base_name);
    let truncation_level = match name.split_once('@') {
        Some((_, argument)) => Some(argument.parse().ok().filter(|&level| level > 0)?),
        None => None,
    };
    let kind = match base_name {
        "ndcg" => RankingKind::Ndcg(params.loss.ranking),
        "map" => RankingKind::AveragePrecision,
        "pre" => RankingKind::Precision,
        _ => return None,
    };
    Some(Metric::Ranking(RankingMetric { kind, truncation_level, empty_query_score }))
}

/// Checks that `metric` applies to the task and the number of outputs of `params`.
fn check_compatibility(name: &str, metric: Metric, params: &Params) -> Result<()> {
    use Metric::*;
    let output_count = params.output_count()?;
    let has_normal_outputs = params.objective.has_property(Property::NormalOutputs);
    let has_level_for_each_output = |levels: &[f32]| [1, output_count].contains(&levels.len());
    let requirement = match (metric, params.objective.task()) {
        (Aft | IntervalAccuracy, Task::IntervalSurvival)
        | (Cox, Task::CoxSurvival)
        | (MultiLogLoss | MultiError | Auc | AucPr, Task::Multiclass) => return Ok(()),
        (Normal, _) if has_normal_outputs => return Ok(()),
        (Normal, _) => "objective \"reg:normal\"".to_owned(),
        (Aft | IntervalAccuracy, _) => "objective \"survival:aft\"".to_owned(),
        (Cox, _) => "objective \"survival:cox\"".to_owned(),
        (MultiLogLoss | MultiError, _) => {
            let binary_name = name.trim_start_matches('m');
            format!("a multiclass objective. For two classes, use {binary_name:?}")
        }
        (_, Task::CoxSurvival | Task::IntervalSurvival) => {
            format!("labels that are not censored. Use {:?}", params.get_default_metric())
        }
        (_, Task::Multiclass) => format!(
            "one prediction for each row, but the model has {output_count}. Use \"mlogloss\", \
             \"merror\", \"auc\" or \"aucpr\""
        ),
        _ if has_normal_outputs => {
            "one prediction for each label, but the model has a mean and a log variance. Use \
             \"normal-nloglik\""
                .to_owned()
        }
        (Ranking(_), _) if output_count > 1 => {
            format!("one prediction for each row, but the model has {output_count}")
        }
        (Pointwise(PointwiseMetric::Quantile), _)
            if !has_level_for_each_output(&params.loss.quantile_alpha) =>
        {
            "quantile_alpha, such as 0.9, or one for each output".to_owned()
        }
        (Pointwise(PointwiseMetric::Expectile), _)
            if !has_level_for_each_output(&params.loss.expectile_alpha) =>
        {
            "expectile_alpha, such as 0.9, or one for each output".to_owned()
        }
        _ => return Ok(()),
    };
    bail!("eval_metric {name:?} needs {requirement}.")
}
