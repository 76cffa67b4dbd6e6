//! Prepares a metric for an evaluation set, and dispatches its evaluation.

use super::auc::{self, AucInput};
use super::definition::{Metric, PointwiseMetric};
use super::pointwise;
use super::ranking::{QueryMetric, RankingEvaluator};
use super::targets::EvalTargets;
use super::validate::validate_metric;
use crate::error::Result;
use crate::objective::{AftLoss, CoxLoss};
use crate::params::Link;
use crate::threads::Executor;

/// The predictions for an evaluation set. Both slices are row-major, with one value per output.
#[derive(Clone, Copy)]
pub(crate) struct Predictions<'a> {
    pub margins: &'a [f32],
    /// The margins after the inverse link function.
    pub transformed: &'a [f32],
}

/// A metric that has been validated and prepared for one [`EvalTargets`].
pub(crate) struct PreparedMetric {
    metric: Metric,
    evaluator: MetricEvaluator,
}

/// The implementation of a metric, with the data that it precomputes from the targets.
enum MetricEvaluator {
    Pointwise(PointwiseMetric),
    LogLossFromMargins,
    MultiLogLoss,
    MultiError,
    Normal,
    Auc,
    AucPr,
    Cox(CoxLoss),
    Aft(AftLoss),
    IntervalAccuracy(AftLoss),
    PerQuery(RankingEvaluator),
}

impl PreparedMetric {
    /// Parses the metric `name` and prepares it. Returns an error if it does not apply to
    /// `targets`.
    pub fn new(name: &str, targets: &EvalTargets) -> Result<Self> {
        let metric = Metric::from_name(name, &targets.params)?;
        validate_metric(name, metric, targets)?;
        Ok(Self { metric, evaluator: MetricEvaluator::new(metric, targets)? })
    }

    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// Evaluates the metric over all shards, on the `targets` that it was prepared for.
    ///
    /// Returns NaN if the metric is undefined for the labels, as AUC is for a single class.
    pub fn evaluate(
        &self,
        executor: &Executor,
        targets: &EvalTargets,
        predictions: Predictions,
    ) -> Result<f64> {
        let Predictions { margins, transformed } = predictions;
        match &self.evaluator {
            MetricEvaluator::Pointwise(metric) => {
                pointwise::evaluate_metric(executor, targets, *metric, transformed)
            }
            MetricEvaluator::LogLossFromMargins => {
                pointwise::evaluate_log_loss_from_margins(executor, targets, margins)
            }
            MetricEvaluator::MultiLogLoss => {
                pointwise::evaluate_multi_log_loss(executor, targets, transformed)
            }
            MetricEvaluator::MultiError => {
                pointwise::evaluate_multi_error(executor, targets, transformed)
            }
            MetricEvaluator::Normal => {
                pointwise::evaluate_normal_loss(executor, targets, transformed)
            }
            MetricEvaluator::Auc => {
                evaluate_auc(executor, targets, transformed, auc::compute_roc_auc)
            }
            MetricEvaluator::AucPr => {
                evaluate_auc(executor, targets, transformed, auc::compute_pr_auc)
            }
            MetricEvaluator::Cox(cox) => {
                cox.compute_mean_loss(executor, margins, targets.weights.as_deref())
            }
            MetricEvaluator::Aft(aft) => pointwise::compute_weighted_mean(
                executor,
                targets,
                margins.len(),
                |start, terms| aft.compute_losses(start, &margins[start..], terms),
            ),
            MetricEvaluator::IntervalAccuracy(aft) => pointwise::compute_weighted_mean(
                executor,
                targets,
                margins.len(),
                |start, terms| aft.compute_accuracies(start, &margins[start..], terms),
            ),
            MetricEvaluator::PerQuery(evaluator) => {
                evaluator.compute_mean_score(executor, targets, transformed)
            }
        }
    }
}

impl MetricEvaluator {
    fn new(metric: Metric, targets: &EvalTargets) -> Result<Self> {
        let objective = targets.params.objective;
        let predicts_log_odds = objective.is_logistic() && objective.spec().link == Link::Identity;
        let make_aft_loss = || {
            let (bounds, _) = targets.labels.as_chunks();
            AftLoss::new(targets.params.loss.aft, bounds.iter().copied())
        };
        let make_per_query = |metric| RankingEvaluator::new(metric, targets).map(Self::PerQuery);
        Ok(match metric {
            // XGBoost takes the logarithm of the raw margin here. gbrs applies the sigmoid first.
            Metric::Pointwise(PointwiseMetric::LogLoss) if predicts_log_odds => {
                Self::LogLossFromMargins
            }
            Metric::Pointwise(metric) => Self::Pointwise(metric),
            Metric::MultiLogLoss => Self::MultiLogLoss,
            Metric::MultiError => Self::MultiError,
            Metric::Normal => Self::Normal,
            Metric::Auc if targets.uses_per_query_auc() => make_per_query(QueryMetric::Auc)?,
            Metric::AucPr if targets.uses_per_query_auc() => make_per_query(QueryMetric::AucPr)?,
            Metric::Auc => Self::Auc,
            Metric::AucPr => Self::AucPr,
            Metric::Cox => Self::Cox(CoxLoss::new(&targets.labels, targets.weights.as_deref())),
            Metric::Aft => Self::Aft(make_aft_loss()),
            Metric::IntervalAccuracy => Self::IntervalAccuracy(make_aft_loss()),
            Metric::Ranking(metric) => make_per_query(QueryMetric::Ranking(metric))?,
        })
    }
}

/// Applies `compute_auc` to the rows of all shards. A curve needs every row, in any order.
fn evaluate_auc(
    executor: &Executor,
    targets: &EvalTargets,
    predictions: &[f32],
    compute_auc: impl Fn(&Executor, AucInput) -> Result<f64>,
) -> Result<f64> {
    let output_count = targets.output_count;
    let labels = &targets.labels;
    let weights = targets.weights.as_deref();
    let communicator = targets.shard.communicator();
    if communicator.is_local() {
        return compute_auc(executor, AucInput { predictions, output_count, labels, weights });
    }
    let predictions = &communicator.all_gather(predictions)?;
    let labels = &communicator.all_gather(labels)?;
    let gathered_weights = weights.map(|weights| communicator.all_gather(weights)).transpose()?;
    let weights = gathered_weights.as_deref();
    compute_auc(executor, AucInput { predictions, output_count, labels, weights })
}
