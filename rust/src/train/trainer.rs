//! The state of a fit in progress.

use super::diagnostics::diagnose_constant_model;
use super::rng::{draw_pair_seed, get_next_position};
use crate::bins::BinnedMatrix;
use crate::data::ActiveRows;
use crate::distributed::Shard;
use crate::error::{Result, bail};
use crate::grow::TreeGrower;
use crate::kernels::gradient::GradientPair;
use crate::model::Ensemble;
use crate::objective::Loss;
use crate::params::{Params, SplitCriterion, TreeParams};
use crate::random::MersenneTwister;
use crate::threads::Executor;

/// A fit in progress. Per-row vectors cover only the active rows, which have a positive weight.
///
/// If a round fails, `ensemble` still holds only complete rounds, but training cannot continue.
pub struct Trainer {
    pub params: Params,
    pub ensemble: Ensemble,
    pub bins: BinnedMatrix,
    /// The number of rounds that came from the initial model.
    pub(super) init_round_count: usize,
    /// The location of the active rows in the table, and the communicator between its shards.
    pub(super) shard: Shard,
    /// Like `shard`, but including the rows of zero weight.
    pub(super) input_shard: Shard,
    /// The generator as the last round left it.
    pub(super) rng: MersenneTwister,
    pub(super) loss: Loss,
    pub(super) grower: TreeGrower,
    /// Indexed by output, then by row.
    pub(super) margins: Vec<Vec<f32>>,
    /// Indexed by output, then by row.
    pub(super) gradients: Vec<Vec<GradientPair>>,
    /// Buffers for one tree's gradients after inverse-probability weighting.
    pub(super) sampled_gradient_buffers: Vec<Vec<GradientPair>>,
    /// Buffers for one tree's gradients under `split_criterion="squared_error"`.
    pub(super) criterion_gradient_buffers: Vec<Vec<GradientPair>>,
    /// Whether DART has rescaled trees since `margins` was computed.
    pub(super) are_margins_stale: bool,
    /// The user's row-major base margins, which only DART needs after initialization.
    pub(super) base_margins: Option<Vec<f32>>,
    /// For each output, an upper bound on the magnitude of the margins.
    pub(super) margin_bounds: Vec<f32>,
    pub(super) active_rows: ActiveRows,
    /// 1 for each row that is excluded from tree growth. Its margins are still updated.
    pub(super) holdout_mask: Option<Vec<u8>>,
    /// The number of values that the feature matrix stores.
    pub(super) stored_value_count: usize,
}

/// The weighted output of a custom objective: row-major, with one value per input row and output.
#[derive(Clone, Copy)]
pub struct CustomGradients<'a> {
    pub gradients: &'a [f32],
    pub hessians: &'a [f32],
}

impl Trainer {
    pub(super) fn output_count(&self) -> usize {
        self.margins.len()
    }

    /// Returns the number of local active rows.
    pub(super) fn row_count(&self) -> usize {
        self.margins[0].len()
    }

    /// Estimates the time of one round on one thread.
    pub fn estimate_round_cost_ns(&self) -> usize {
        const NS_PER_VALUE: usize = 2;
        const NS_PER_ROW: usize = 20;
        const NS_PER_FEATURE: usize = 5000;
        let tree_cost_ns = NS_PER_VALUE * self.stored_value_count
            + NS_PER_ROW * self.row_count()
            + NS_PER_FEATURE * self.ensemble.feature_count;
        self.ensemble.get_tree_range(0..1).len() * tree_cost_ns
    }

    /// Switches to `params`, or returns false if they need different bins, histograms or gradients.
    pub fn try_update_params(&mut self, params: &Params) -> bool {
        if !self.bins.is_compatible_with(params) || !self.params.has_same_trainer_setup(params) {
            return false;
        }
        self.params = params.clone();
        self.grower.params = get_split_params(params, &self.ensemble);
        true
    }

    /// Excludes rows from tree growth. `holdout_mask` has one flag per active row.
    pub fn set_holdout_mask(&mut self, holdout_mask: Vec<u8>) {
        assert_eq!(holdout_mask.len(), self.row_count());
        self.holdout_mask = Some(holdout_mask);
    }

    /// Computes the gradients that the next round would fit, indexed by output and active row.
    #[cfg(feature = "python")]
    pub(crate) fn compute_next_gradients(
        &mut self,
        executor: &Executor,
    ) -> Result<&[Vec<GradientPair>]> {
        self.seek_rng(executor)?;
        self.compute_gradients(executor)?;
        Ok(&self.gradients)
    }

    /// Returns warnings about unused parameters and about a constant model.
    pub fn get_warnings(&self) -> Vec<String> {
        let mut warnings = self.params.find_unused_params();
        if self.init_round_count == 0 && self.loss.has_distinct_labels() {
            let row_count = self.shard.total_row_count();
            warnings.extend(diagnose_constant_model(&self.params, &self.ensemble, row_count));
        }
        warnings
    }

    /// Moves `rng` to its position at the start of the next round, unless it is there already.
    pub(super) fn seek_rng(&mut self, executor: &Executor) -> Result<()> {
        let position = get_next_position(&self.params, &self.ensemble);
        if self.rng.position() != position {
            self.rng = MersenneTwister::from_position(executor, position)?;
        }
        Ok(())
    }

    /// Stores the gradients of the built-in loss, and returns each output's maximum magnitudes.
    pub(super) fn compute_gradients(&mut self, executor: &Executor) -> Result<Vec<GradientPair>> {
        let pair_seed = draw_pair_seed(&self.params, &mut self.rng);
        self.loss.compute_gradients(executor, pair_seed, &self.margins, &mut self.gradients)
    }

    /// Stores a custom objective's gradients, and returns each output's maximum magnitudes.
    pub(super) fn set_custom_gradients(
        &mut self,
        CustomGradients { gradients, hessians }: CustomGradients,
    ) -> Result<Vec<GradientPair>> {
        let output_count = self.output_count();
        let active_rows = &self.active_rows;
        let value_count = gradients.len().min(hessians.len());
        let min_count = (active_rows.to_input_row(self.row_count() - 1) + 1) * output_count;
        if value_count < min_count {
            bail!(
                "the custom objective returned {value_count} values, but at least {min_count} are \
                 required"
            );
        }
        for (output_index, pairs) in self.gradients.iter_mut().enumerate() {
            for (row, pair) in pairs.iter_mut().enumerate() {
                let index = active_rows.to_input_row(row) * output_count + output_index;
                *pair = GradientPair { g: gradients[index], h: hessians[index].max(0.0) };
            }
        }
        Ok(self.gradients.iter().map(|pairs| GradientPair::max_abs(pairs)).collect())
    }
}

/// Returns the parameters for split finding.
///
/// The squared error criterion is unregularized: the penalties then apply only to the leaves.
pub(super) fn get_split_params(params: &Params, ensemble: &Ensemble) -> TreeParams {
    let gradient_scale = params.get_gradient_scale(ensemble.label_transform);
    let tree_params = params.get_tree_params().rescale(gradient_scale);
    match params.split_criterion {
        SplitCriterion::Newton => tree_params,
        SplitCriterion::SquaredError => {
            TreeParams { reg_lambda: 0.0, reg_alpha: 0.0, max_delta_step: None, ..tree_params }
        }
    }
}
