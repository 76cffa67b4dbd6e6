//! Metrics that score the ranking of each query, and take the weighted mean over the queries.

use super::auc::{self, AucInput};
use super::definition::{RankingKind, RankingMetric};
use super::targets::EvalTargets;
use crate::data::QueryGroups;
use crate::error::Result;
use crate::kernels::math::exact_sum::ExactSum;
use crate::kernels::run_vectorized;
use crate::objective::DcgCache;
use crate::threads::Executor;

/// A metric that is computed for each query.
#[derive(Clone, Copy)]
pub(super) enum QueryMetric {
    Ranking(RankingMetric),
    Auc,
    AucPr,
}

pub(super) struct RankingEvaluator {
    metric: QueryMetric,
    query_weights: Vec<f32>,
    /// Present if and only if the metric is NDCG.
    dcg_cache: Option<DcgCache>,
    /// One query with all of the rows. Present if and only if the targets have no queries.
    single_query: Option<QueryGroups>,
}

impl RankingEvaluator {
    pub fn new(metric: QueryMetric, targets: &EvalTargets) -> Result<Self> {
        let make_single_query = || QueryGroups::new(targets.labels.iter().map(|_| 0));
        let single_query = targets.queries.is_none().then(make_single_query);
        let queries = select_queries(targets, single_query.as_ref());
        let dcg_cache = match metric {
            QueryMetric::Ranking(RankingMetric {
                kind: RankingKind::Ndcg(params),
                truncation_level,
                ..
            }) => Some(DcgCache::new(params, queries, &targets.labels, truncation_level)),
            _ => None,
        };
        let query_weights = queries.compute_query_weights(targets.weights.as_deref())?;
        Ok(Self { metric, query_weights, dcg_cache, single_query })
    }

    /// Computes `Σ w·score / Σ w` over the queries of all shards. Skips a query whose score is
    /// undefined because it has no pair of rows with different labels.
    pub fn compute_mean_score(
        &self,
        executor: &Executor,
        targets: &EvalTargets,
        predictions: &[f32],
    ) -> Result<f64> {
        let queries = select_queries(targets, self.single_query.as_ref());
        let labels = &targets.labels;
        let batches = queries.split_into_batches();
        let batch_sums = executor.map(10 * predictions.len(), batches, |query_range| {
            let mut ranked_rows = vec![];
            let mut score_sum = ExactSum::default();
            let mut weight_sum = ExactSum::default();
            for query_index in query_range {
                queries.sort_rows_by_score(query_index, predictions, &mut ranked_rows);
                let score =
                    self.score_query(executor, query_index, &ranked_rows, predictions, labels)?;
                if !score.is_nan() {
                    let weight = f64::from(self.query_weights[query_index]);
                    score_sum.add(score * weight);
                    weight_sum.add(weight);
                }
            }
            Ok((score_sum, weight_sum))
        })?;
        let (score_sums, weight_sums): (Vec<_>, Vec<_>) = batch_sums.into_iter().unzip();
        let local_sums = [score_sums.into_iter().sum(), weight_sums.into_iter().sum()];
        let global_sums = targets.shard.communicator().all_reduce_exact_sums(&local_sums)?;
        let total_score = global_sums[0];
        let total_weight = global_sums[1];
        Ok(total_score / total_weight)
    }

    /// Scores one query, or returns NaN if its score is undefined. `ranked_rows` has its rows in
    /// descending order of prediction.
    fn score_query(
        &self,
        executor: &Executor,
        query_index: usize,
        ranked_rows: &[u32],
        predictions: &[f32],
        labels: &[f32],
    ) -> Result<f64> {
        let gather_ranked = |values: &[f32]| -> Vec<f32> {
            ranked_rows.iter().map(|&row| values[row as usize]).collect()
        };
        match (self.metric, &self.dcg_cache) {
            (QueryMetric::Ranking(metric), Some(dcg_cache)) => {
                let ideal_dcg = dcg_cache.ideal_dcgs[query_index];
                if ideal_dcg == 0.0 {
                    Ok(metric.empty_query_score)
                } else {
                    Ok(dcg_cache.compute_dcg(ranked_rows) / ideal_dcg)
                }
            }
            (QueryMetric::Ranking(metric), None) => {
                Ok(compute_precision_metric(metric, &gather_ranked(labels)))
            }
            (QueryMetric::Auc, _) => {
                compute_concordance(executor, &gather_ranked(predictions), &gather_ranked(labels))
            }
            (QueryMetric::AucPr, _) => {
                let input = AucInput {
                    predictions: &gather_ranked(predictions),
                    output_count: 1,
                    labels: &gather_ranked(labels),
                    weights: None,
                };
                auc::compute_pr_auc(&Executor::sequential(), input)
            }
        }
    }
}

fn select_queries<'a>(
    targets: &'a EvalTargets,
    single_query: Option<&'a QueryGroups>,
) -> &'a QueryGroups {
    targets.queries.as_ref().or(single_query).expect("single_query is set if there are no queries")
}

/// Computes `pre@k` or `map@k` of one query, as defined at [`RankingKind`].
fn compute_precision_metric(metric: RankingMetric, ranked_labels: &[f32]) -> f64 {
    let top_count = metric.truncation_level.unwrap_or(usize::MAX).min(ranked_labels.len());
    let mut hit_count = 0.0;
    let mut precision_sum = 0.0;
    for (&label, rank) in ranked_labels[..top_count].iter().zip(1u32..) {
        hit_count += f64::from(label);
        precision_sum += f64::from(label) * hit_count / f64::from(rank);
    }
    if metric.kind == RankingKind::Precision {
        return hit_count / top_count as f64;
    }
    match ranked_labels.iter().filter(|&&label| label > 0.0).count() {
        0 => metric.empty_query_score,
        relevant_count => precision_sum / relevant_count.min(top_count) as f64,
    }
}

/// Computes `(concordant pairs + tied pairs / 2) / pairs`, over the pairs of rows with different
/// labels. A pair is concordant if the row with the higher label has the higher score.
fn compute_concordance(executor: &Executor, scores: &[f32], labels: &[f32]) -> Result<f64> {
    run_vectorized(
        #[inline(always)]
        || {
            let mut pair_count = 0;
            // The numerator is doubled, so that it is an integer.
            let mut doubled_numerator = 0;
            for (&score, &label) in scores.iter().zip(labels) {
                executor.check_cancelled()?;
                let mut row_pair_count = 0;
                let mut row_numerator = 0;
                for (&other_score, &other_label) in scores.iter().zip(labels) {
                    let is_less_relevant = u32::from(other_label < label);
                    row_pair_count += is_less_relevant;
                    row_numerator += is_less_relevant
                        * (u32::from(other_score < score) + u32::from(other_score <= score));
                }
                pair_count += u64::from(row_pair_count);
                doubled_numerator += u64::from(row_numerator);
            }
            Ok(doubled_numerator as f64 / (2 * pair_count) as f64)
        },
    )
}
