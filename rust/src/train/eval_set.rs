//! An evaluation set, whose margins are updated incrementally as the ensemble grows.

use super::trainer::Trainer;
use crate::data::{
    AffineTransform, FeatureMatrix, RawTargets, encode_base_margins, validate_targets,
};
use crate::error::{Result, bail};
use crate::metric::{EvalTargets, Metric, Predictions, PreparedMetric};
use crate::model::Ensemble;
use crate::params::{Objective, Params};
use crate::predict::Predictor;
use crate::threads::Executor;

const ROWS_PER_BLOCK: usize = 8192;

pub struct EvalSet {
    objective: Objective,
    has_legacy_link: bool,
    pub output_count: usize,
    pub label_transform: AffineTransform,
    /// `None` if the set only caches margins and has no metrics.
    targets: Option<EvalTargets>,
    metrics: Vec<PreparedMetric>,
    /// Row-major, with one value per row and output.
    pub margins: Vec<f32>,
}

impl EvalSet {
    /// Creates a set whose margins include no trees yet. Rows with zero weight are retained.
    ///
    /// If `metric_names` is `None`, the labels and weights of `raw_targets` are not read.
    pub fn new(
        params: &Params,
        ensemble: &Ensemble,
        row_count: usize,
        raw_targets: RawTargets,
        metric_names: Option<&[String]>,
    ) -> Result<Self> {
        let Ensemble { objective, has_legacy_link, label_transform, .. } = *ensemble;
        let output_count = ensemble.output_count();
        if raw_targets.get_shard(row_count).total_row_count() == 0 {
            bail!("X has no rows, so there is nothing to evaluate");
        }
        if output_count != params.output_count()? {
            bail!(
                "gbrs cannot evaluate a model with {output_count} outputs and objective {:?}",
                objective.name()
            );
        }
        let mut targets = None;
        let mut metrics = vec![];
        if let Some(names) = metric_names {
            let validated = validate_targets(params, raw_targets, row_count)?;
            let targets = targets.insert(EvalTargets::new(params, validated, label_transform)?);
            metrics = names
                .iter()
                .map(|name| PreparedMetric::new(name, targets))
                .collect::<Result<_>>()?;
        }
        let margins = compute_initial_margins(ensemble, row_count, raw_targets.base_margins)?;
        Ok(Self {
            objective,
            has_legacy_link,
            output_count,
            label_transform,
            targets,
            metrics,
            margins,
        })
    }

    /// Adds all trees of `predictor` to the margins of the rows of `matrix`, from `first_row` on.
    pub fn add_trees(
        &mut self,
        executor: &Executor,
        predictor: &Predictor,
        matrix: &FeatureMatrix,
        first_row: usize,
    ) -> Result<()> {
        let margins = &mut self.margins[first_row * self.output_count..];
        let margins = &mut margins[..matrix.row_count() * self.output_count];
        predictor.add_to_margins(executor, matrix, margins)
    }

    /// Removes all trees from the margins, which is necessary after DART has rescaled some.
    pub fn reset_margins(
        &mut self,
        ensemble: &Ensemble,
        base_margins: Option<&[f64]>,
    ) -> Result<()> {
        let row_count = self.margins.len() / self.output_count;
        self.margins = compute_initial_margins(ensemble, row_count, base_margins)?;
        Ok(())
    }

    /// Copies the margins of a trainer on the same rows.
    ///
    /// Returns false if those margins are stale, or if the trainer dropped rows with zero weight.
    pub fn copy_training_margins(&mut self, trainer: &Trainer) -> bool {
        let has_all_rows = trainer.output_count() * trainer.row_count() == self.margins.len();
        if trainer.are_margins_stale || !has_all_rows {
            return false;
        }
        for (output_index, source) in trainer.margins.iter().enumerate() {
            let destination = self.margins[output_index..].iter_mut().step_by(self.output_count);
            destination.zip(source).for_each(|(margin, source)| *margin = *source);
        }
        true
    }

    /// Copies the margins of a trainer whose holdout rows are the rows of this set.
    pub(super) fn copy_holdout_margins(&mut self, trainer: &Trainer) {
        let flags = trainer.holdout_mask.iter().flatten().enumerate();
        let holdout_rows = flags.filter_map(|(row, &flag)| (flag != 0).then_some(row));
        for (row_margins, row) in self.margins.chunks_exact_mut(self.output_count).zip(holdout_rows)
        {
            for (margin, source) in row_margins.iter_mut().zip(&trainer.margins) {
                *margin = source[row];
            }
        }
    }

    /// Applies the inverse link to a copy of the margins.
    pub fn compute_predictions(&self, executor: &Executor) -> Result<Vec<f32>> {
        let mut predictions = vec![0.0; self.margins.len()];
        let block_len = ROWS_PER_BLOCK * self.output_count;
        let blocks = predictions.chunks_mut(block_len).zip(self.margins.chunks(block_len));
        executor.map(self.margins.len(), blocks, |(block, margins)| {
            block.copy_from_slice(margins);
            self.objective.apply_inverse_link(block, self.output_count, self.has_legacy_link);
            Ok(())
        })?;
        Ok(predictions)
    }

    pub fn iter_metrics(&self) -> impl Iterator<Item = Metric> {
        self.metrics.iter().map(PreparedMetric::metric)
    }

    /// Returns the current value of each metric.
    pub fn compute_scores(&self, executor: &Executor) -> Result<Vec<f64>> {
        let Some(targets) = &self.targets else { return Ok(vec![]) };
        let transformed = &self.compute_predictions(executor)?;
        let predictions = Predictions { margins: &self.margins, transformed };
        self.metrics.iter().map(|metric| metric.evaluate(executor, targets, predictions)).collect()
    }
}

/// Returns the row-major margins before the first tree: `base_margins`, or else the base score.
fn compute_initial_margins(
    ensemble: &Ensemble,
    row_count: usize,
    base_margins: Option<&[f64]>,
) -> Result<Vec<f32>> {
    match base_margins {
        Some(margins) => encode_base_margins(
            margins,
            row_count,
            ensemble.output_count(),
            ensemble.label_transform,
        ),
        None => Ok(ensemble.compute_base_margins().repeat(row_count)),
    }
}
