//! Estimation of the base score, which is the prediction for every row before the first tree.

use super::line_search::LineSearchRow;
use super::link::{clamp_probability, logit};
use super::loss::Loss;
use super::{expectile, normal, quantile, softmax};
use crate::data::AffineTransform;
use crate::error::{Result, bail};
use crate::kernels::gradient::GradientPair;
use crate::params::{BaseScoreRule, LeafRule, Link, Objective, Params};
use crate::threads::Executor;

/// XGBoost's base score for the objectives for which it does not estimate one.
const DEFAULT_BASE_SCORE: f32 = 0.5;

impl Loss {
    /// Returns the base score of each output, in the units of the transformed labels. It is the
    /// `base_score` parameter if that is set, and otherwise an estimate from the labels.
    pub fn compute_base_score(
        &self,
        executor: &Executor,
        params: &Params,
        label_transform: AffineTransform,
    ) -> Result<Vec<f32>> {
        let objective = self.objective;
        let output_count = params.output_count()?;
        let scores = match &params.base_score {
            Some(scores) => {
                encode_user_base_score(scores, objective, output_count, label_transform)?
            }
            None => self.estimate_base_score(executor, params, output_count)?,
        };
        let clamped: Vec<_> =
            scores.iter().map(|&score| objective.clamp_base_score(score)).collect();
        if !objective.compute_base_margins(&clamped).iter().all(|margin| margin.is_finite()) {
            bail!(
                "objective {:?} has the base score {scores:?}, whose margin is not finite in \
                 float32. Scale down very large labels and weights, or set another base_score.",
                objective.name()
            );
        }
        Ok(scores)
    }

    /// Estimates the base score of each output by the objective's [`BaseScoreRule`].
    fn estimate_base_score(
        &self,
        executor: &Executor,
        params: &Params,
        output_count: usize,
    ) -> Result<Vec<f32>> {
        use BaseScoreRule::*;
        let rule =
            if params.has_custom_objective { Constant } else { self.objective.spec().base_score };
        let outputs = 0..output_count;
        let means =
            outputs.clone().map(|output_index| self.compute_label_mean(params, output_index));
        let map_means = |transform: fn(f32) -> f32| {
            means.clone().map(|mean| mean.map(transform)).collect::<Result<Vec<_>>>()
        };
        match rule {
            Constant => Ok(vec![DEFAULT_BASE_SCORE; output_count]),
            ZeroMargin => {
                let is_exp = self.objective.link(output_count) == Link::Exp;
                Ok(vec![if is_exp { 1.0 } else { 0.0 }; output_count])
            }
            Mean => means.collect(),
            MeanLogit => map_means(|mean| logit(clamp_probability(mean))),
            LogMean => map_means(|mean| (f64::from(mean).exp_m1() as f32).min(f32::MAX)),
            MajoritySign => map_means(|mean| f32::from(mean > 0.5) - f32::from(mean < 0.5)),
            MeanAndLogVariance => self.compute_normal_scores(self.compute_label_mean(params, 0)?),
            Expectile => self.compute_expectile_scores(self.compute_label_mean(params, 0)?),
            Quantile => outputs
                .map(|output_index| self.compute_label_quantile(params, output_index))
                .collect(),
            ClassFrequencies => {
                let rows = self.iter_weighted_labels(0);
                softmax::compute_base_margins(&self.shard, rows, output_count)
            }
            NewtonStep => self.compute_newton_scores(executor, output_count),
        }
    }

    /// Iterates over `(label, weight)` of the local rows, with [`Self::get_residual_labels`].
    fn iter_weighted_labels(
        &self,
        output_index: usize,
    ) -> impl ExactSizeIterator<Item = (f32, f32)> + Clone {
        let labels = self.get_residual_labels(output_index).iter().enumerate();
        labels.map(move |(row, &label)| (label, self.get_weight(row, output_index)))
    }

    /// Computes `Σ w·term(y)` over the rows of all shards.
    fn compute_weighted_sum(&self, output_index: usize, term: impl Fn(f64) -> f64) -> Result<f64> {
        let weighted_terms = self
            .iter_weighted_labels(output_index)
            .map(|(label, weight)| term(label.into()) * f64::from(weight));
        self.shard.communicator().compute_global_sum(weighted_terms)
    }

    /// Computes `Σ w·y / Σ w`.
    fn compute_label_mean(&self, params: &Params, output_index: usize) -> Result<f32> {
        if params.applies_scale_pos_weight() {
            // XGBoost then uses a Newton step on the squared error, which rounds each `w·y` to f32.
            let rows = self.iter_weighted_labels(output_index);
            return self.compute_newton_step(rows.map(|(y, w)| GradientPair { g: -y * w, h: w }));
        }
        let label_sum = self.compute_weighted_sum(output_index, |label| label)?;
        let total_weight = self.compute_weighted_sum(output_index, |_| 1.0)?;
        Ok((label_sum / total_weight) as f32)
    }

    /// Computes the label quantile by the definition that the leaves use, or else by XGBoost's.
    fn compute_label_quantile(&self, params: &Params, output_index: usize) -> Result<f32> {
        let alpha = self.get_quantile_alpha(output_index);
        let row_count = self.get_labels(output_index).len() as u32;
        let collect_local_rows = || {
            (0..row_count)
                .map(|row| self.make_line_search_row(row, output_index, 0.0, 1.0))
                .collect()
        };
        let compute_quantile = |rows: &[LineSearchRow]| {
            Ok(match params.leaf_rule() {
                LeafRule::Newton => quantile::compute_weighted_quantile(rows, alpha),
                LeafRule::Quantile => self.compute_quantile_leaf(output_index, rows),
                LeafRule::LineSearch | LeafRule::TreeLineSearch => {
                    quantile::minimize_pinball_loss(rows, alpha)
                }
            })
        };
        self.shard.communicator().gather_and_reduce(collect_local_rows, compute_quantile)
    }

    /// Returns `mean`, and the logarithm of the variance of the labels around it.
    fn compute_normal_scores(&self, mean: f32) -> Result<Vec<f32>> {
        let square_sum = self.compute_weighted_sum(0, |label| (label - f64::from(mean)).powi(2))?;
        let variance = square_sum / self.compute_weighted_sum(0, |_| 1.0)?;
        Ok(vec![mean, (variance + normal::MIN_VARIANCE).ln() as f32])
    }

    /// Estimates each expectile by one Newton step from `mean`, and makes them non-decreasing.
    fn compute_expectile_scores(&self, mean: f32) -> Result<Vec<f32>> {
        let mut max_score = f32::NEG_INFINITY;
        let compute_score = |&alpha: &f32| {
            let pairs = self.iter_weighted_labels(0).map(|(label, weight)| {
                expectile::compute_term_gradient(mean - label, alpha, weight)
            });
            max_score = max_score.max(mean + self.compute_newton_step(pairs)?);
            Ok(max_score)
        };
        self.params.expectile_alpha.iter().map(compute_score).collect()
    }

    /// Computes each output's margin after one Newton step from 0.
    fn compute_newton_scores(&self, executor: &Executor, output_count: usize) -> Result<Vec<f32>> {
        let row_count = self.get_labels(0).len();
        let mut gradients = vec![bytemuck::zeroed_vec(row_count); output_count];
        let zero_margins = vec![vec![0.0; row_count]; output_count];
        self.compute_gradients(executor, 0, &zero_margins, &mut gradients)?;
        gradients.iter().map(|pairs| self.compute_newton_step(pairs.iter().copied())).collect()
    }

    /// Computes `-Σg / Σh` over the `pairs` of all shards.
    fn compute_newton_step(
        &self,
        pairs: impl Iterator<Item = GradientPair> + Clone,
    ) -> Result<f32> {
        let communicator = self.shard.communicator();
        let g = communicator.compute_global_sum(pairs.clone().map(|pair| pair.g.into()))?;
        let h = communicator.compute_global_sum(pairs.map(|pair| pair.h.into()))?;
        Ok((-g / h.max(1e-6)) as f32)
    }
}

/// Validates the `base_score` parameter, applies `label_transform` to it, and broadcasts a single
/// value to all outputs.
fn encode_user_base_score(
    scores: &[f64],
    objective: Objective,
    output_count: usize,
    label_transform: AffineTransform,
) -> Result<Vec<f32>> {
    if scores.len() != 1 && scores.len() != output_count {
        bail!("base_score has {} values, but the model has {output_count} output(s)", scores.len());
    }
    let name = objective.name();
    let link = objective.link(output_count);
    let encode_score = |&score: &f64| {
        if link == Link::Sigmoid && !(0.0..=1.0).contains(&score) {
            bail!("base_score is {score}, but {name:?} needs a probability in [0, 1]");
        }
        if link == Link::Exp && score as f32 <= 0.0 {
            bail!("base_score is {score}, but {name:?} needs a prediction above 0");
        }
        if link == Link::Expm1 && score as f32 <= -1.0 {
            bail!("base_score is {score}, but {name:?} needs a prediction above -1");
        }
        let encoded_score = label_transform.encode(score);
        if !encoded_score.is_finite() {
            bail!("base_score is {score:?}, which is too far from the labels for float32");
        }
        Ok(encoded_score)
    };
    scores.iter().cycle().take(output_count).map(encode_score).collect()
}
