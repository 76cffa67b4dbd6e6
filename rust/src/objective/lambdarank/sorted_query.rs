//! Pair generation and gradient accumulation within one query.
//!
//! A row sums the gradients of its pairs in f32 and in XGBoost's order. The pairs are therefore
//! computed with SIMD, and only the final additions are sequential.

use crate::error::Result;
use crate::kernels::gradient::GradientPair;
use crate::kernels::run_vectorized;
use crate::objective::dcg::DcgCache;
use crate::objective::pointwise::sigmoid;
use crate::params::RankParams;
use crate::random::MinstdRand;
use crate::threads::Executor;

const LANE_COUNT: usize = 16;

/// The definition of `Δ`, the change in the metric when two rows swap ranks.
pub(super) enum SwapDelta {
    /// `rank:pairwise`: `Δ = 1`.
    Constant,
    /// `rank:ndcg`: `Δ = (gainᵢ - gainⱼ)·(discountᵢ - discountⱼ) / ideal DCG`.
    Ndcg(DcgCache),
    /// `rank:map`: `Δ` is the change in average precision.
    AveragePrecision,
}

/// The rows of one query in descending order of score, as columns indexed by rank.
///
/// Each column except `rows` ends in `LANE_COUNT` padding entries. Their labels are NaN, so a pair
/// with one of them has a zero gradient and hessian.
#[derive(Default)]
pub(super) struct SortedQuery {
    pub rows: Vec<u32>,
    scores: Vec<f32>,
    labels: Vec<f32>,
    /// The factors of `Δ`. For ranks `i < j`, `Δ` is the product over `k` of
    /// `upper_factors[k][i] - lower_factors[k][j]`.
    upper_factors: [Vec<f64>; 2],
    lower_factors: [Vec<f64>; 2],
    /// Whether `Δ` is divided by the score difference of the pair.
    normalizes_scores: bool,
    gradient_sums: Vec<f32>,
    hessian_sums: Vec<f32>,
}

/// One row of a pair. The "upper" row has the higher score, and the "lower" row is the other.
#[derive(Clone, Copy)]
struct RankedItem {
    score: f32,
    label: f32,
    delta_factors: [f64; 2],
}

/// Computes the gradient pair of `upper`. That of `lower` is the same, with `g` negated.
#[inline(always)]
fn compute_lambda(upper: RankedItem, lower: RankedItem, normalizes_scores: bool) -> GradientPair {
    let sign = f32::from(upper.label > lower.label) - f32::from(upper.label < lower.label);
    let score_difference = upper.score - lower.score;
    let delta = (upper.delta_factors[0] - lower.delta_factors[0])
        * (upper.delta_factors[1] - lower.delta_factors[1]);
    let divisor = if normalizes_scores { f64::from(score_difference.abs()) + 0.01 } else { 1.0 };
    let pair_weight = (delta * f64::from(sign)).abs() / divisor;
    let probability = f64::from(sigmoid(score_difference * sign));
    GradientPair {
        g: ((probability - 1.0) * pair_weight) as f32 * sign,
        h: ((probability * (1.0 - probability)).max(1e-16) * pair_weight * 2.0) as f32,
    }
}

/// Replaces the contents of `column` with `values` and `LANE_COUNT` copies of `padding`.
fn fill_column<T: Clone>(column: &mut Vec<T>, values: impl IntoIterator<Item = T>, padding: T) {
    column.clear();
    column.extend(values);
    column.resize(column.len() + LANE_COUNT, padding);
}

#[inline(always)]
fn load_lanes<T: Copy>(column: &[T], start: usize) -> [T; LANE_COUNT] {
    *column[start..].first_chunk().expect("the column is padded")
}

impl SortedQuery {
    /// Gathers the scores and labels of `self.rows`, and resets the sums to zero.
    pub fn load_rows(&mut self, margins: &[f32], labels: &[f32], params: RankParams) {
        let iter_rows = || self.rows.iter().map(|&row| row as usize);
        fill_column(&mut self.scores, iter_rows().map(|row| margins[row]), 0.0);
        fill_column(&mut self.labels, iter_rows().map(|row| labels[row]), f32::NAN);
        fill_column(&mut self.gradient_sums, iter_rows().map(|_| 0.0), 0.0);
        fill_column(&mut self.hessian_sums, iter_rows().map(|_| 0.0), 0.0);
        self.normalizes_scores =
            params.score_normalization && self.scores[0] != self.scores[self.rows.len() - 1];
    }

    /// Fills `upper_factors` and `lower_factors` for the loaded rows.
    pub fn compute_delta_factors(&mut self, swap_delta: &SwapDelta, query_index: usize) {
        let Self { rows, labels, upper_factors, lower_factors, .. } = self;
        // A factor that the metric does not use is `1 - 0`.
        for (upper_column, lower_column) in upper_factors.iter_mut().zip(&mut *lower_factors) {
            fill_column(upper_column, rows.iter().map(|_| 1.0), 0.0);
            fill_column(lower_column, rows.iter().map(|_| 0.0), 0.0);
        }
        match swap_delta {
            SwapDelta::Constant => {}
            SwapDelta::Ndcg(DcgCache { gains, discounts, ideal_dcgs, .. }) => {
                let ideal_dcg = ideal_dcgs[query_index];
                let normalizer = if ideal_dcg > 0.0 { 1.0 / ideal_dcg } else { 0.0 };
                let normalized_gains = rows.iter().map(|&row| gains[row as usize] * normalizer);
                fill_column(&mut upper_factors[0], normalized_gains, 0.0);
                upper_factors[1][..rows.len()].copy_from_slice(&discounts[..rows.len()]);
                lower_factors.clone_from(upper_factors);
            }
            // After a swap, the relevant row has the precision of the other rank, and each
            // relevant row between the two has one more or one fewer relevant row above it.
            SwapDelta::AveragePrecision => {
                let labels = labels[..rows.len()].iter().copied().map(f64::from);
                let normalizer = 1.0 / labels.clone().sum::<f64>().max(1.0);
                let mut relevant_count = 0.0;
                let mut reciprocal_rank_sum = 0.0;
                for (rank, label) in labels.enumerate() {
                    let reciprocal_rank = 1.0 / (rank + 1) as f64;
                    let precision = (relevant_count + label) * reciprocal_rank;
                    lower_factors[0][rank] = (precision - reciprocal_rank_sum) * normalizer;
                    reciprocal_rank_sum += label * reciprocal_rank;
                    let precision_if_relevant = (relevant_count + 1.0) * reciprocal_rank;
                    upper_factors[0][rank] =
                        (precision_if_relevant - reciprocal_rank_sum) * normalizer;
                    relevant_count += label;
                }
            }
        }
    }

    /// Iterates over the rows and their accumulated gradient pairs.
    pub fn iter_gradients(&self) -> impl Iterator<Item = (u32, GradientPair)> {
        let sums = self.gradient_sums.iter().zip(&self.hessian_sums);
        self.rows.iter().zip(sums).map(|(&row, (&g, &h))| (row, GradientPair { g, h }))
    }

    #[inline(always)]
    fn get_item(&self, rank: usize, factors: &[Vec<f64>; 2]) -> RankedItem {
        let delta_factors = [factors[0][rank], factors[1][rank]];
        RankedItem { score: self.scores[rank], label: self.labels[rank], delta_factors }
    }

    /// Pairs each of the first `top_count` ranks with every rank below it. Returns the sum of
    /// `|g|` over both rows of all pairs.
    pub fn accumulate_top_pairs(&mut self, executor: &Executor, top_count: usize) -> Result<f64> {
        let row_count = self.rows.len();
        let mut lambda_sums = [0.0; LANE_COUNT];
        run_vectorized(
            #[inline(always)]
            || {
                for rank in 0..top_count.min(row_count) {
                    executor.check_cancelled()?;
                    let upper = self.get_item(rank, &self.upper_factors);
                    let mut upper_g = self.gradient_sums[rank];
                    let mut upper_h = self.hessian_sums[rank];
                    for start in (rank + 1..row_count).step_by(LANE_COUNT) {
                        let (g, h) = self.compute_lambda_lanes(upper, start);
                        let lower_g = &mut self.gradient_sums[start..][..LANE_COUNT];
                        lower_g.iter_mut().zip(g).for_each(|(sum, g)| *sum -= g);
                        let lower_h = &mut self.hessian_sums[start..][..LANE_COUNT];
                        lower_h.iter_mut().zip(h).for_each(|(sum, h)| *sum += h);
                        lambda_sums
                            .iter_mut()
                            .zip(g)
                            .for_each(|(sum, g)| *sum += f64::from(g.abs()));
                        upper_g = g.iter().fold(upper_g, |sum, g| sum + g);
                        upper_h = h.iter().fold(upper_h, |sum, h| sum + h);
                    }
                    self.gradient_sums[rank] = upper_g;
                    self.hessian_sums[rank] = upper_h;
                }
                Ok(2.0 * lambda_sums.iter().sum::<f64>())
            },
        )
    }

    /// Computes `(g, h)` of `upper` for its pairs with the `LANE_COUNT` ranks from `start`.
    #[inline(always)]
    fn compute_lambda_lanes(
        &self,
        upper: RankedItem,
        start: usize,
    ) -> ([f32; LANE_COUNT], [f32; LANE_COUNT]) {
        let scores = load_lanes(&self.scores, start);
        let labels = load_lanes(&self.labels, start);
        let factors =
            [load_lanes(&self.lower_factors[0], start), load_lanes(&self.lower_factors[1], start)];
        let mut g = [0.0; LANE_COUNT];
        let mut h = [0.0; LANE_COUNT];
        for lane in 0..LANE_COUNT {
            let delta_factors = [factors[0][lane], factors[1][lane]];
            let lower = RankedItem { score: scores[lane], label: labels[lane], delta_factors };
            let lambda = compute_lambda(upper, lower, self.normalizes_scores);
            g[lane] = lambda.g;
            h[lane] = lambda.h;
        }
        (g, h)
    }

    /// Pairs each row with `partner_count` rows, sampled with replacement from those that have a
    /// different label. As in XGBoost, the rows take their samples in descending order of label.
    pub fn accumulate_sampled_pairs(
        &mut self,
        executor: &Executor,
        partner_count: usize,
        mut rng: MinstdRand,
    ) -> Result<()> {
        let row_count = self.rows.len();
        let mut ranks_by_label: Vec<_> = self.labels.iter().copied().zip(0..row_count).collect();
        ranks_by_label.sort_by(|(label_a, _), (label_b, _)| label_b.total_cmp(label_a));
        let mut group_start = 0;
        for group in ranks_by_label.chunk_by(|(label_a, _), (label_b, _)| label_a == label_b) {
            let candidate_count = row_count - group.len();
            if candidate_count == 0 {
                // All rows have the same label, so the query has no pairs.
                break;
            }
            for _ in 0..partner_count {
                executor.check_cancelled()?;
                for &(_, rank) in group {
                    // `candidate` indexes the rows outside `group`.
                    let candidate = rng.sample_index(candidate_count as u32) as usize;
                    let index =
                        if candidate < group_start { candidate } else { candidate + group.len() };
                    let (_, partner_rank) = ranks_by_label[index];
                    self.accumulate_pair(rank.min(partner_rank), rank.max(partner_rank));
                }
            }
            group_start += group.len();
        }
        Ok(())
    }

    fn accumulate_pair(&mut self, upper_rank: usize, lower_rank: usize) {
        let upper = self.get_item(upper_rank, &self.upper_factors);
        let lower = self.get_item(lower_rank, &self.lower_factors);
        let GradientPair { g, h } = compute_lambda(upper, lower, self.normalizes_scores);
        self.gradient_sums[upper_rank] += g;
        self.hessian_sums[upper_rank] += h;
        self.gradient_sums[lower_rank] -= g;
        self.hessian_sums[lower_rank] += h;
    }
}
