//! LambdaMART: a pairwise logistic loss within each query, weighted by a ranking metric.
//!
//! For a pair of rows `i` and `j` of one query, where `i` is the more relevant:
//!
//! ```text
//! L  = |Δ|·ln(1 + exp(-(mᵢ - mⱼ)))
//! gᵢ = -gⱼ = (p - 1)·|Δ|                 p = sigmoid(mᵢ - mⱼ)
//! hᵢ =  hⱼ = 2·p·(1 - p)·|Δ|
//! ```
//!
//! `Δ` is the change in the metric if `i` and `j` swap ranks. It is treated as a constant, and
//! `lambdarank_score_normalization` divides it by `|mᵢ - mⱼ| + 0.01`. The factor 2 is XGBoost's.

mod sorted_query;

use std::sync::Mutex;

use self::sorted_query::{SortedQuery, SwapDelta};
use super::dcg::DcgCache;
use super::permutation::InversePermutation;
use crate::data::QueryGroups;
use crate::distributed::Communicator;
use crate::error::Result;
use crate::kernels::gradient::GradientPair;
use crate::params::{Objective, PairMethod, Params, RankParams};
use crate::random::MinstdRand;
use crate::threads::Executor;

pub(super) struct LambdaRankLoss {
    params: RankParams,
    swap_delta: SwapDelta,
    queries: QueryGroups,
    /// The position of each row when the rows are grouped by query.
    positions: InversePermutation,
    /// Indexed by position. Reused across rounds, to avoid the page faults of a new allocation.
    grouped_gradients: Mutex<Vec<GradientPair>>,
    query_weights: Vec<f32>,
    /// The factor that makes the mean query weight 1, over all shards.
    pub weight_scale: f32,
}

impl LambdaRankLoss {
    pub fn new(
        params: &Params,
        communicator: &Communicator,
        queries: QueryGroups,
        labels: &[f32],
        row_weights: Option<&[f32]>,
    ) -> Result<Self> {
        let rank_params = params.loss.ranking;
        let query_weights = queries.compute_query_weights(row_weights)?;
        let total_weight =
            communicator.compute_global_sum(query_weights.iter().copied().map(f64::from))?;
        let swap_delta = match params.objective {
            Objective::RankNdcg => {
                let truncation_level = rank_params.truncation_level();
                SwapDelta::Ndcg(DcgCache::new(rank_params, &queries, labels, truncation_level))
            }
            Objective::RankMap => SwapDelta::AveragePrecision,
            Objective::RankPairwise => SwapDelta::Constant,
            objective => unreachable!("{objective:?} is not a LambdaMART objective"),
        };
        let total_query_count = communicator.compute_global_sum([queries.query_count() as f64])?;
        Ok(Self {
            params: rank_params,
            swap_delta,
            positions: InversePermutation::new(queries.iter().flatten().copied(), labels.len()),
            grouped_gradients: Mutex::new(bytemuck::zeroed_vec(labels.len())),
            queries,
            query_weights,
            weight_scale: (total_query_count / total_weight) as f32,
        })
    }

    /// Computes the gradients of all rows, and returns the maximum `|g|` and `|h|`.
    pub fn compute_gradients(
        &self,
        executor: &Executor,
        pair_seed: u32,
        margins: &[f32],
        labels: &[f32],
        gradients: &mut [GradientPair],
    ) -> Result<GradientPair> {
        let mut grouped_gradients =
            self.grouped_gradients.lock().expect("the gradient mutex is not poisoned");
        let mut remaining_gradients = &mut grouped_gradients[..];
        let batches = self.queries.split_into_batches().into_iter().map(|query_range| {
            let row_count =
                query_range.clone().map(|index| self.queries.get_rows(index).len()).sum();
            let batch_gradients = remaining_gradients
                .split_off_mut(..row_count)
                .expect("the buffer has an entry for each row");
            (query_range, batch_gradients)
        });
        executor.map(50 * margins.len(), batches, |(query_range, batch_gradients)| {
            let first_row = self.queries.get_rows(query_range.start)[0];
            let batch_start = self.positions.get_position(first_row);
            let mut query = SortedQuery::default();
            for query_index in query_range {
                self.queries.sort_rows_by_score(query_index, margins, &mut query.rows);
                query.load_rows(margins, labels, self.params);
                query.compute_delta_factors(&self.swap_delta, query_index);
                let query_seed = pair_seed.wrapping_add(self.queries.query_ids[query_index]);
                let normalizer = self.accumulate_pairs(executor, &mut query, query_seed)?;
                let query_weight = self.query_weights[query_index];
                let scale_sum = |sum: f32| sum * normalizer * query_weight * self.weight_scale;
                for (row, GradientPair { g, h }) in query.iter_gradients() {
                    batch_gradients[self.positions.get_position(row) - batch_start] =
                        GradientPair { g: scale_sum(g), h: scale_sum(h) };
                }
            }
            Ok(())
        })?;
        self.positions.gather_gradients(executor, &grouped_gradients, gradients)
    }

    /// Accumulates the gradients of the query's pairs, and returns the factor by which
    /// `lambdarank_normalization` multiplies them.
    ///
    /// The factor is `log₂(1 + S) / S` for the `topk` method, where `S` is the sum of `|g|` over
    /// both rows of all pairs. It is `1 / lambdarank_num_pair_per_sample` for the `mean` method.
    fn accumulate_pairs(
        &self,
        executor: &Executor,
        query: &mut SortedQuery,
        seed: u32,
    ) -> Result<f32> {
        let pair_count = self.params.pair_count();
        let normalizer = match self.params.pair_method {
            PairMethod::TopK => {
                let lambda_sum = query.accumulate_top_pairs(executor, pair_count)?;
                if lambda_sum == 0.0 { 1.0 } else { (1.0 + lambda_sum).log2() / lambda_sum }
            }
            PairMethod::Mean => {
                query.accumulate_sampled_pairs(executor, pair_count, MinstdRand::new(seed))?;
                1.0 / pair_count as f64
            }
        };
        Ok(if self.params.normalization { normalizer as f32 } else { 1.0 })
    }
}
