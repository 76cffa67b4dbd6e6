//! Trains one round of a finished model again, and records its intermediate values for `explain`.

use super::dart::DropSet;
use super::init::{FeatureSource, InitModel, TrainingSet};
use super::rng::{draw_pair_seed, restore_rng};
use super::round::FittedTree;
use super::trainer::Trainer;
use crate::data::{ActiveRows, FeatureMatrix, RawTargets, Targets, validate_targets};
use crate::error::{Result, bail};
use crate::grow::NodeReport;
use crate::kernels::gradient::GradientPair;
use crate::objective::Loss;
use crate::params::Params;
use crate::predict::Predictor;
use crate::threads::Executor;

/// A model, and the parameters and data that it was trained with.
pub struct ReplayRequest<'a> {
    pub params: &'a Params,
    pub predictor: &'a Predictor,
    pub matrix: FeatureMatrix<'a>,
    pub targets: RawTargets<'a>,
}

/// The intermediate values of a round, in the units of the rescaled labels.
///
/// Vectors of values are row-major, and include the rows with zero weight.
pub struct RoundReplay {
    /// The unweighted pseudo-residuals before the round, per row and output.
    pub residuals: Vec<f32>,
    pub hessians: Vec<f32>,
    pub residuals_after: Vec<f32>,
    /// The factor that row sampling applied to the weight, per row and tree.
    pub sampling_weights: Vec<f32>,
    /// The sample weights with `scale_pos_weight` applied, per row and output.
    pub weights: Vec<f32>,
    pub trees: Vec<TreeReplay>,
    /// The factor by which the rescaling of the labels scales the residuals.
    pub gradient_scale: f64,
}

#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct TreeReplay {
    pub nodes: Vec<NodeReport>,
    /// One element, or one per output for a multi-output tree.
    pub outputs: Vec<OutputReplay>,
    pub leaf_rule: &'static str,
}

#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct OutputReplay {
    /// The index among the round's trees.
    pub tree_index: usize,
    pub leaves: Vec<LeafReplay>,
    pub multiplier: Option<f32>,
}

#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct LeafReplay {
    pub id: usize,
    /// The output before the learning rate.
    pub weight: f32,
    /// The output after the learning rate.
    pub value: f32,
}

impl OutputReplay {
    fn new(tree_index: usize, fitted: &FittedTree) -> Self {
        let leaves = fitted.tree.iter_leaves().map(|leaf| LeafReplay {
            id: leaf.id,
            weight: leaf.node.base_weight,
            value: leaf.node.value,
        });
        Self { tree_index, leaves: leaves.collect(), multiplier: fitted.multiplier }
    }
}

/// Trains round `round_index` again. Fails if the result differs from the model's trees.
pub fn replay_round(
    executor: &Executor,
    request: &ReplayRequest,
    round_index: usize,
    max_candidates: usize,
) -> Result<RoundReplay> {
    let &ReplayRequest { params, predictor, matrix, targets } = request;
    let ensemble = predictor.ensemble();
    let tree_range = ensemble.get_tree_range(round_index..round_index + 1);
    let Some(expected_trees) = ensemble.trees.get(tree_range) else {
        bail!(
            "round={round_index} is out of range: the model has {} round(s), numbered from 0",
            ensemble.round_count()
        );
    };
    let features = FeatureSource::Matrix {
        matrix: matrix.select_rows(&ActiveRows::All),
        cached_bins: None,
        reference_bins: None,
    };
    let data = TrainingSet { features, category_counts: &ensemble.category_counts, targets };
    let init_model = InitModel { predictor, round_count: round_index };
    let mut trainer = Trainer::new(executor, params, data, Some(init_model))?;
    let row_count = matrix.row_count();
    let input_rows: Vec<_> = trainer.active_rows.iter_input_rows(row_count).collect();

    let tree_count = expected_trees.len();
    let mut trees = vec![];
    let mut sampling_weights = vec![0.0; row_count * tree_count];
    trainer.boost_round(executor, Some(&matrix), None, |event| {
        let mut outputs = vec![];
        for (output_index, fitted) in event.output_group.zip(event.fitted_trees) {
            let tree_index =
                output_index * ensemble.parallel_tree_count + event.parallel_tree_index;
            if !fitted.tree.is_equivalent_to(&expected_trees[tree_index]) {
                bail!(
                    "this data does not reproduce round {round_index} of the model. explain needs \
                     the X, y, sample_weight and base_margin that were passed to fit, unchanged \
                     and in the same order."
                );
            }
            for (row, &input_row) in input_rows.iter().enumerate() {
                sampling_weights[input_row * tree_count + tree_index] =
                    event.row_sample.map_or(1.0, |sample| sample.get_weight(row));
            }
            outputs.push(OutputReplay::new(tree_index, fitted));
        }
        let nodes = event.grower.report_nodes(
            executor,
            event.gradients,
            event.grown_tree,
            max_candidates,
        )?;
        trees.push(TreeReplay { nodes, outputs, leaf_rule: params.leaf_rule().into() });
        Ok(())
    })?;

    let output_count = ensemble.output_count();
    let mut weights = vec![0.0; row_count * output_count];
    for (row, &input_row) in input_rows.iter().enumerate() {
        for output_index in 0..output_count {
            weights[input_row * output_count + output_index] =
                trainer.loss.get_weight(row, output_index);
        }
    }
    let UnweightedDerivatives { residuals, hessians } =
        compute_derivatives(executor, request, round_index)?;
    let residuals_after = compute_derivatives(executor, request, round_index + 1)?.residuals;
    let gradient_scale = params.get_gradient_scale(ensemble.label_transform);
    Ok(RoundReplay {
        residuals,
        hessians,
        residuals_after,
        sampling_weights,
        weights,
        trees,
        gradient_scale,
    })
}

/// Unweighted pseudo-residuals and hessians: row-major, with one value per input row and output.
struct UnweightedDerivatives {
    residuals: Vec<f32>,
    hessians: Vec<f32>,
}

/// Computes the derivatives of the loss at the start of round `round_index`.
///
/// Under a listwise loss, rows with zero weight are excluded and get 0.
fn compute_derivatives(
    executor: &Executor,
    request: &ReplayRequest,
    round_index: usize,
) -> Result<UnweightedDerivatives> {
    let &ReplayRequest { params, predictor, matrix, targets: raw_targets } = request;
    let ensemble = predictor.ensemble();
    let row_count = matrix.row_count();
    let output_count = ensemble.output_count();
    let binary_weights: Option<Vec<_>> = raw_targets
        .weights
        .filter(|_| params.objective.is_listwise())
        .map(|weights| weights.iter().map(|&weight| f64::from(weight as f32 > 0.0)).collect());
    let unweighted = RawTargets { weights: binary_weights.as_deref(), ..raw_targets };
    let params = &Params { scale_pos_weight: 1.0, ..params.clone() };
    let validated = validate_targets(params, unweighted, row_count)?;
    let mut targets = Targets::new(params, validated, Some(ensemble.label_transform))?;
    let loss = Loss::new(params, &mut targets)?;

    let active_rows = &targets.active_rows;
    let model = InitModel { predictor, round_count: round_index };
    let margins =
        model.predict_margins(executor, &matrix, raw_targets.base_margins, active_rows)?;
    let mut gradients: Vec<Vec<GradientPair>> =
        vec![bytemuck::zeroed_vec(margins[0].len()); output_count];
    let preceding_rounds = ensemble.slice_rounds(0..round_index);
    let mut rng = restore_rng(executor, params, &preceding_rounds)?;
    // Dropout precedes the pairs in the generator's sequence.
    DropSet::sample(params, &preceding_rounds, &mut rng);
    let scale_weights: Option<Vec<_>> = raw_targets.weights.map(|weights| {
        active_rows.iter_input_rows(row_count).map(|row| weights[row] as f32).collect()
    });
    loss.compute_gradients_with_scale_weights(
        executor,
        draw_pair_seed(params, &mut rng),
        &margins,
        scale_weights.as_deref(),
        &mut gradients,
    )?;

    let mut residuals = vec![0.0; row_count * output_count];
    let mut hessians = vec![0.0; row_count * output_count];
    for (output_index, pairs) in gradients.iter().enumerate() {
        for (row, pair) in pairs.iter().enumerate() {
            let index = active_rows.to_input_row(row) * output_count + output_index;
            // Unlike `-g`, this does not turn a zero gradient into -0.0.
            residuals[index] = 0.0 - pair.g;
            hessians[index] = pair.h;
        }
    }
    Ok(UnweightedDerivatives { residuals, hessians })
}
