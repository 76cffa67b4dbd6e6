//! `Loss`: an objective bound to the labels and weights of the training rows.

use super::aft::AftLoss;
use super::cox::CoxLoss;
use super::lambdarank::LambdaRankLoss;
use super::line_search::{self, LineSearchRow, Regularization};
use super::quantile;
use crate::data::Targets;
use crate::distributed::Shard;
use crate::error::{Result, bail};
use crate::kernels::gradient::GradientPair;
use crate::kernels::math::elementary::ln_1p;
use crate::params::{LossParams, Objective, Params, Property};
use crate::threads::Executor;

pub(crate) struct Loss {
    pub(super) objective: Objective,
    pub(super) params: LossParams,
    /// The result of [`Params::is_classic`].
    pub(super) is_classic: bool,
    /// One column shared by all outputs, or one column per output.
    labels: Vec<Vec<f32>>,
    /// One shared column, one column per output, or none if the rows are unweighted. The weights
    /// include `scale_pos_weight`.
    weights: Vec<Vec<f32>>,
    pub(super) state: LossState,
    pub(super) shard: Shard,
}

/// The data that a loss precomputes from the labels, once for all rounds.
pub(super) enum LossState {
    Stateless,
    /// `ln(1 + y)` for each label column.
    LogLabels(Vec<Vec<f32>>),
    Aft(AftLoss),
    Cox(CoxLoss),
    LambdaRank(LambdaRankLoss),
}

impl LossState {
    /// Precomputes the state of the objective. Moves the queries out of `targets`.
    fn new(params: &Params, targets: &mut Targets) -> Result<Self> {
        use Objective::*;
        let queries = targets.queries.take();
        if params.has_custom_objective {
            return Ok(Self::Stateless);
        }
        let Targets { labels, weights, shard, .. } = &*targets;
        Ok(match params.objective {
            SquaredLogError | SquaredLog1pError => {
                let compute_logs = |column: &Vec<f32>| column.iter().copied().map(ln_1p).collect();
                Self::LogLabels(labels.iter().map(compute_logs).collect())
            }
            Aft => {
                let bounds = labels[0].iter().zip(&labels[1]);
                let bounds = bounds.map(|(&lower, &upper)| [lower, upper]);
                Self::Aft(AftLoss::new(params.loss.aft, bounds))
            }
            Cox if !shard.is_local() => bail!(
                "objective \"survival:cox\" compares each row with all rows that have a later \
                 time, so it cannot work across workers. Use \"survival:aft\"."
            ),
            Cox => Self::Cox(CoxLoss::new(&labels[0], None)),
            RankNdcg | RankMap | RankPairwise => {
                let queries = queries.expect("validate_targets requires queries for ranking");
                let weights = weights.as_deref();
                let communicator = shard.communicator();
                let loss = LambdaRankLoss::new(params, communicator, queries, &labels[0], weights)?;
                Self::LambdaRank(loss)
            }
            SquaredError | AbsoluteError | QuantileError | PseudoHuber | Gamma | Tweedie
            | Poisson | Logistic | LogisticRegression | LogitRaw | Hinge | Softprob | Softmax
            | UnsortedQuantiles | ExpectileError | Normal => Self::Stateless,
        })
    }
}

/// Computes the value of [`Loss::weights`]. `scale_pos_weight` multiplies the weight of each row
/// whose label is 1.
fn compute_weight_columns(params: &Params, targets: &Targets) -> Vec<Vec<f32>> {
    if !params.applies_scale_pos_weight() {
        return targets.weights.iter().cloned().collect();
    }
    let positive_label = targets.label_transform.encode(1.0);
    let compute_weight = |(row, &label): (usize, &f32)| {
        let weight = targets.weights.as_ref().map_or(1.0, |weights| weights[row]);
        if label == positive_label { weight * params.scale_pos_weight } else { weight }
    };
    let columns = targets.labels.iter();
    columns.map(|labels| labels.iter().enumerate().map(compute_weight).collect()).collect()
}

impl Loss {
    /// Creates the loss. Moves the labels and the queries out of `targets`.
    pub fn new(params: &Params, targets: &mut Targets) -> Result<Self> {
        let objective = params.objective;
        if let Some((name, [])) = params.get_output_levels() {
            bail!("objective {:?} needs {name}, such as 0.9", objective.name());
        }
        let mut weights = compute_weight_columns(params, targets);
        let state = LossState::new(params, targets)?;
        if let LossState::LambdaRank(lambdarank) = &state {
            weights.iter_mut().flatten().for_each(|weight| *weight *= lambdarank.weight_scale);
        }
        Ok(Self {
            objective,
            params: params.loss.clone(),
            is_classic: params.is_classic(),
            labels: std::mem::take(&mut targets.labels),
            weights,
            state,
            shard: targets.shard.clone(),
        })
    }

    pub(super) fn get_labels(&self, output_index: usize) -> &[f32] {
        &self.labels[output_index.min(self.labels.len() - 1)]
    }

    /// Returns the labels in the units of the residuals: `ln(1 + y)` for a squared log error.
    pub(super) fn get_residual_labels(&self, output_index: usize) -> &[f32] {
        match &self.state {
            LossState::LogLabels(log_labels) => &log_labels[output_index],
            _ => self.get_labels(output_index),
        }
    }

    pub(super) fn get_weights(&self, output_index: usize) -> Option<&[f32]> {
        self.weights.get(output_index).or(self.weights.first()).map(Vec::as_slice)
    }

    pub fn get_weight(&self, row: usize, output_index: usize) -> f32 {
        self.get_weights(output_index).map_or(1.0, |weights| weights[row])
    }

    /// Returns whether any label column has two different values in the local rows.
    pub fn has_distinct_labels(&self) -> bool {
        self.labels.iter().any(|column| column.iter().any(|&label| label != column[0]))
    }

    /// Returns the quantile level of `output_index`: its `quantile_alpha` under the pinball loss,
    /// and otherwise 0.5 for the median.
    pub(super) fn get_quantile_alpha(&self, output_index: usize) -> f32 {
        if self.objective.has_property(Property::QuantileOutputs) {
            self.params.quantile_alpha[output_index]
        } else {
            0.5
        }
    }

    /// Computes the gradients of all rows, and returns the maximum `|g|` and `|h|` of each output.
    /// `margins` and `gradients` are indexed by `[output][row]`. Only ranking reads `pair_seed`.
    pub fn compute_gradients(
        &self,
        executor: &Executor,
        pair_seed: u32,
        margins: &[Vec<f32>],
        gradients: &mut [Vec<GradientPair>],
    ) -> Result<Vec<GradientPair>> {
        self.compute_gradients_with_scale_weights(
            executor,
            pair_seed,
            margins,
            self.get_weights(0),
            gradients,
        )
    }

    /// Like [`Self::compute_gradients`], but a smoothed loss averages its residual scale with
    /// `scale_weights`. An unweighted loss can thereby reproduce the smoothing of a weighted one.
    pub fn compute_gradients_with_scale_weights(
        &self,
        executor: &Executor,
        pair_seed: u32,
        margins: &[Vec<f32>],
        scale_weights: Option<&[f32]>,
        gradients: &mut [Vec<GradientPair>],
    ) -> Result<Vec<GradientPair>> {
        let max_gradient = match &self.state {
            LossState::Cox(cox) => {
                let weights = self.get_weights(0);
                cox.compute_gradients(executor, &margins[0], weights, &mut gradients[0])?
            }
            LossState::LambdaRank(loss) => {
                let labels = self.get_labels(0);
                loss.compute_gradients(executor, pair_seed, &margins[0], labels, &mut gradients[0])?
            }
            LossState::Stateless | LossState::LogLabels(_) | LossState::Aft(_) => {
                return self.compute_rowwise_gradients(executor, margins, scale_weights, gradients);
            }
        };
        Ok(vec![max_gradient])
    }

    /// Builds the line search input of the local `row` for `output_index`. For a multiclass
    /// objective, `margin` must be the one-vs-rest log-odds, and the label becomes a class
    /// indicator.
    pub fn make_line_search_row(
        &self,
        row: u32,
        output_index: usize,
        margin: f32,
        direction: f32,
    ) -> LineSearchRow {
        let row = row as usize;
        let label = self.get_labels(output_index)[row];
        let label = if self.objective.is_multiclass() {
            f32::from(label == output_index as f32)
        } else {
            label
        };
        let weight = self.get_weight(row, output_index);
        let global_row = self.shard.to_global_row(row);
        LineSearchRow { global_row, margin, label, weight, direction }
    }

    /// Finds the step along the directions of `rows` that minimizes their loss. `regularization`
    /// applies only to classification losses, whose minimum can be at infinity.
    pub fn find_optimal_step(
        &self,
        executor: &Executor,
        output_index: usize,
        rows: &[LineSearchRow],
        regularization: Regularization,
    ) -> Result<f32> {
        match self.objective {
            Objective::SquaredError => line_search::minimize_squared_error(executor, rows),
            objective if objective.is_quantile() => {
                Ok(quantile::minimize_pinball_loss(rows, self.get_quantile_alpha(output_index)))
            }
            objective if objective.is_logistic() || objective.is_multiclass() => {
                line_search::minimize_logistic_loss(executor, rows, regularization)
            }
            objective => unreachable!("validation rejects a line search for {objective:?}"),
        }
    }

    /// Computes a quantile of the residuals of `rows`, which classic boosting uses in place of a
    /// Newton step for the absolute and pinball losses.
    pub fn compute_quantile_leaf(&self, output_index: usize, rows: &[LineSearchRow]) -> f32 {
        let alpha = self.get_quantile_alpha(output_index);
        if self.weights.is_empty() && rows.iter().all(|row| row.weight == 1.0) {
            quantile::compute_interpolated_quantile(rows, alpha)
        } else {
            quantile::compute_weighted_quantile(rows, alpha)
        }
    }
}
