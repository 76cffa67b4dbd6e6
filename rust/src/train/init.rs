//! Validates the training data and constructs a [`Trainer`].

use super::rng::restore_rng;
use super::trainer::{Trainer, get_split_params};
use crate::bins::BinnedMatrix;
use crate::data::{
    ActiveRows, AffineTransform, CategoryCounts, FeatureMatrix, RawTargets, Targets,
    validate_targets,
};
use crate::error::{Result, bail, check_available_memory};
use crate::grow::TreeGrower;
use crate::kernels::gradient::max_abs;
use crate::kernels::memory::allocate_zeroed_huge;
use crate::model::Ensemble;
use crate::objective::Loss;
use crate::params::{Params, TreeMethod};
use crate::predict::{OutputKind, PredictRequest, Predictor};
use crate::threads::Executor;

#[derive(Clone, Copy)]
pub struct TrainingSet<'a> {
    pub features: FeatureSource<'a>,
    pub category_counts: &'a CategoryCounts,
    pub targets: RawTargets<'a>,
}

#[derive(Clone, Copy)]
pub enum FeatureSource<'a> {
    Matrix {
        matrix: FeatureMatrix<'a>,
        /// The bins from an earlier fit on the same features and weights.
        cached_bins: Option<&'a BinnedMatrix>,
        /// The bins of another dataset, whose cuts are reused.
        reference_bins: Option<&'a BinnedMatrix>,
    },
    /// Features whose raw values are not in memory.
    Binned {
        row_count: usize,
        feature_count: usize,
        bins: &'a BinnedMatrix,
        /// The row-major margins of the initial model, which are required if there is one.
        init_margins: Option<&'a [f32]>,
    },
}

/// The first `round_count` rounds of a model, from which training continues.
#[derive(Clone, Copy)]
pub struct InitModel<'a> {
    pub predictor: &'a Predictor,
    pub round_count: usize,
}

impl Trainer {
    pub fn new(
        executor: &Executor,
        params: &Params,
        data: TrainingSet,
        init_model: Option<InitModel>,
    ) -> Result<Self> {
        let output_count = params.output_count()?;
        data.features.check_not_empty()?;
        check_available_memory(
            "training",
            estimate_min_memory(params, data.features, output_count),
        )?;
        let init_ensemble = init_model.map(|model| model.prepare_ensemble(params)).transpose()?;
        let fixed_transform = match &init_ensemble {
            Some(ensemble) => Some(ensemble.label_transform),
            None if params.rescales_labels() => None,
            None => Some(AffineTransform::IDENTITY),
        };
        let validated = validate_targets(params, data.targets, data.features.row_count())?;
        let mut targets = Targets::new(params, validated, fixed_transform)?;
        let loss = Loss::new(params, &mut targets)?;
        let ensemble = match init_ensemble {
            Some(ensemble) => ensemble,
            None => Ensemble {
                objective: params.objective,
                feature_count: data.features.feature_count(),
                category_counts: data.category_counts.clone(),
                base_score: loss.compute_base_score(executor, params, targets.label_transform)?,
                has_legacy_link: false,
                label_transform: targets.label_transform,
                parallel_tree_count: params.num_parallel_tree,
                trees: vec![],
            },
        };

        let bins = data.get_or_build_bins(executor, params, &targets)?;
        let row_count = targets.shard.row_count();
        let margins = match (init_model, &targets.base_margins) {
            (Some(model), _) => data.predict_init_margins(executor, model, &targets)?,
            (None, Some(base_margins)) => {
                ActiveRows::All.transpose_to_outputs(base_margins, output_count)
            }
            (None, None) => {
                let base_margins = ensemble.compute_base_margins();
                base_margins.into_iter().map(|margin| vec![margin; row_count]).collect()
            }
        };
        let outputs_per_tree = params.get_outputs_per_tree(output_count)?;

        let split_params = get_split_params(params, &ensemble);
        Ok(Self {
            params: params.clone(),
            loss,
            grower: TreeGrower::new(
                executor,
                split_params,
                &bins,
                outputs_per_tree,
                &targets.shard,
            ),
            shard: targets.shard,
            input_shard: data.targets.get_shard(data.features.row_count()),
            rng: restore_rng(executor, params, &ensemble)?,
            init_round_count: ensemble.round_count(),
            ensemble,
            margin_bounds: margins.iter().map(|margins| max_abs(margins.iter().copied())).collect(),
            margins,
            gradients: (0..output_count).map(|_| allocate_zeroed_huge(row_count)).collect(),
            sampled_gradient_buffers: vec![],
            criterion_gradient_buffers: vec![],
            are_margins_stale: false,
            base_margins: targets.base_margins.filter(|_| params.uses_dropout()),
            active_rows: targets.active_rows,
            holdout_mask: None,
            stored_value_count: data.features.stored_count(),
            bins,
        })
    }
}

impl FeatureSource<'_> {
    fn row_count(&self) -> usize {
        match self {
            Self::Matrix { matrix, .. } => matrix.row_count(),
            Self::Binned { row_count, .. } => *row_count,
        }
    }

    fn feature_count(&self) -> usize {
        match self {
            Self::Matrix { matrix, .. } => matrix.feature_count(),
            Self::Binned { feature_count, .. } => *feature_count,
        }
    }

    fn stored_count(&self) -> usize {
        match self {
            Self::Matrix { matrix, .. } => matrix.stored_count(),
            Self::Binned { row_count, feature_count, .. } => row_count * feature_count,
        }
    }

    /// Rejects an empty matrix, with the wording that scikit-learn's estimator checks match.
    fn check_not_empty(&self) -> Result<()> {
        let row_count = self.row_count();
        let feature_count = self.feature_count();
        if row_count == 0 || feature_count == 0 {
            let empty_axis = if feature_count == 0 { "feature(s)" } else { "row(s)" };
            bail!(
                "X has 0 {empty_axis} (shape=({row_count}, {feature_count})) while a minimum of 1 \
                 is required."
            );
        }
        Ok(())
    }
}

impl TrainingSet<'_> {
    fn get_or_build_bins(
        &self,
        executor: &Executor,
        params: &Params,
        targets: &Targets,
    ) -> Result<BinnedMatrix> {
        match self.features {
            FeatureSource::Binned { bins, .. } => Ok(bins.clone()),
            FeatureSource::Matrix { cached_bins: Some(bins), .. }
                if bins.is_compatible_with(params) =>
            {
                Ok(bins.clone())
            }
            FeatureSource::Matrix { matrix, reference_bins, .. } => BinnedMatrix::new(
                executor,
                params,
                &matrix.select_rows(&targets.active_rows),
                self.category_counts,
                targets.weights.as_deref(),
                reference_bins,
            ),
        }
    }

    /// Returns the margins that `init_model` gives the active rows, with one vector per output.
    fn predict_init_margins(
        &self,
        executor: &Executor,
        init_model: InitModel,
        targets: &Targets,
    ) -> Result<Vec<Vec<f32>>> {
        let active_rows = &targets.active_rows;
        match self.features {
            FeatureSource::Matrix { matrix, .. } => init_model.predict_margins(
                executor,
                &matrix,
                self.targets.base_margins,
                active_rows,
            ),
            FeatureSource::Binned { init_margins, .. } => {
                let margins = init_margins.expect("init_model requires init_margins");
                let output_count = init_model.predictor.ensemble().output_count();
                Ok(active_rows.transpose_to_outputs(margins, output_count))
            }
        }
    }
}

impl InitModel<'_> {
    /// Returns the margins of `active_rows`, with one vector per output.
    pub(super) fn predict_margins(
        self,
        executor: &Executor,
        matrix: &FeatureMatrix,
        base_margins: Option<&[f64]>,
        active_rows: &ActiveRows,
    ) -> Result<Vec<Vec<f32>>> {
        let request = PredictRequest {
            matrix: matrix.select_rows(&ActiveRows::All),
            output_kind: OutputKind::Margin,
            rounds: 0..self.round_count,
            base_margins,
        };
        let margins = self.predictor.predict(executor, &request)?;
        Ok(active_rows.transpose_to_outputs(&margins, self.predictor.ensemble().output_count()))
    }

    /// Copies the rounds to continue from, if their margins have the same meaning under `params`.
    fn prepare_ensemble(self, params: &Params) -> Result<Ensemble> {
        let ensemble = self.predictor.ensemble();
        let old = ensemble.objective;
        let new = params.objective;
        let output_count = ensemble.output_count();
        if !old.has_same_margins(new, output_count) || output_count != params.output_count()? {
            bail!(
                "cannot continue training: the existing model has objective={:?} and {} output(s), \
                 but the parameters give objective={:?} and {} output(s). The task, the link \
                 function and the number of outputs must match.",
                old.name(),
                ensemble.output_count(),
                new.name(),
                params.output_count()?
            );
        }
        if ensemble.parallel_tree_count != params.num_parallel_tree {
            bail!(
                "cannot continue training: the existing model has num_parallel_tree={}, but the \
                 parameters give num_parallel_tree={}. The two must match.",
                ensemble.parallel_tree_count,
                params.num_parallel_tree
            );
        }
        if !ensemble.label_transform.is_identity() && !params.rescales_labels() {
            bail!(
                "cannot continue training: the labels of the existing model were rescaled, which \
                 {} does not support",
                params.describe_objective()
            );
        }
        Ok(Ensemble { objective: new, ..ensemble.slice_rounds(0..self.round_count) })
    }
}

/// Returns a lower bound on the bytes that training allocates.
fn estimate_min_memory(params: &Params, features: FeatureSource, output_count: usize) -> u128 {
    let bytes_per_value = match (features, params.tree_method) {
        (FeatureSource::Binned { .. }, _) => 0,
        (FeatureSource::Matrix { matrix, .. }, _) if matrix.as_sparse().is_some() => 4,
        (FeatureSource::Matrix { .. }, TreeMethod::Exact) => 14,
        (FeatureSource::Matrix { .. }, TreeMethod::Hist) => 2,
    };
    let bytes_per_row = 12 * output_count as u128 + 8;
    let bytes_per_round = 64 * output_count as u128 * params.num_parallel_tree as u128;
    bytes_per_value * features.stored_count() as u128
        + bytes_per_row * features.row_count() as u128
        + bytes_per_round * params.n_estimators as u128
}
