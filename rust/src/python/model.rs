//! Binding for an immutable trained model.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::num::NonZero;
use std::sync::{Arc, OnceLock};

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use super::arrays::{F64Array, as_optional_slice};
use super::inspection::{DecisionPath, NodeRecord, PyFeatureLabel};
use super::matrix::{PyMatrix, PyMatrixStorage};
use super::objective_info::PyObjectiveInfo;
use super::params::PyParams;
use super::prediction::{PyStageIterator, run_prediction, run_shap};
use super::replay::PyRoundReplay;
use super::runtime::{parse_variant, run_detached};
use super::targets::PyTargets;
use crate::data::CategoryCounts;
use crate::format::{CategoryCodesByFeature, ModelMetadata, TreeFormatter, serialize_model};
use crate::model::{Ensemble, Importance, Tree};
use crate::params::Objective;
use crate::predict::{PredictRequest, Predictor};
use crate::random::RngPosition;
use crate::shap::{Explainer, ShapRequest};
use crate::threads::ALWAYS_PARALLEL;
use crate::train::{self, DropSet};

const DUMP_NS_PER_NODE: usize = 1000;

/// XGBoost's `iteration_range`. `i128` lets an out-of-range value reach the validation in Rust.
type IterationRange = (i128, i128);

#[pyclass(name = "Model", module = "gbrs._core", frozen)]
pub(super) struct PyModel {
    pub ensemble: Arc<Ensemble>,
    n_jobs: Option<usize>,
    /// Built on first use with the GIL held, so that a fork cannot copy a partial initialization.
    predictor: OnceLock<Arc<Predictor>>,
    explainer: OnceLock<Explainer>,
}

impl PyModel {
    pub fn new(ensemble: impl Into<Arc<Ensemble>>, n_jobs: Option<usize>) -> Self {
        let ensemble = ensemble.into();
        Self { ensemble, n_jobs, predictor: OnceLock::new(), explainer: OnceLock::new() }
    }

    /// Returns a model of `ensemble` with this model's thread limit.
    pub fn with_ensemble(&self, ensemble: Ensemble) -> Self {
        Self::new(ensemble, self.n_jobs)
    }

    pub fn get_predictor(&self) -> &Arc<Predictor> {
        self.predictor.get_or_init(|| Arc::new(Predictor::new(self.ensemble.clone())))
    }

    fn get_explainer(&self) -> PyResult<&Explainer> {
        if let Some(explainer) = self.explainer.get() {
            return Ok(explainer);
        }
        let explainer = Explainer::new(self.ensemble.clone())?;
        Ok(self.explainer.get_or_init(|| explainer))
    }

    fn get_tree(&self, tree_index: usize) -> PyResult<&Tree> {
        let trees = &self.ensemble.trees;
        trees.get(tree_index).ok_or_else(|| make_index_error("tree", tree_index, trees.len()))
    }

    fn make_predict_request<'a>(
        &self,
        matrix: &'a PyMatrix,
        output: &str,
        iteration_range: Option<IterationRange>,
        base_margins: &'a Option<F64Array>,
    ) -> PyResult<PredictRequest<'a>> {
        Ok(PredictRequest {
            matrix: matrix.as_core()?,
            output_kind: parse_variant("output", output)?,
            rounds: self.ensemble.resolve_iteration_range(iteration_range.unwrap_or_default())?,
            base_margins: as_optional_slice(base_margins)?,
        })
    }
}

fn make_index_error(item: &str, index: usize, count: usize) -> PyErr {
    PyIndexError::new_err(format!("{item} index {index} is out of range for {count} {item}(s)"))
}

#[pymethods]
impl PyModel {
    #[getter]
    fn objective(&self) -> &'static str {
        self.ensemble.objective.name()
    }

    #[getter]
    fn objective_info(&self) -> PyObjectiveInfo {
        PyObjectiveInfo(self.ensemble.objective)
    }

    #[getter]
    fn link(&self) -> &'static str {
        self.ensemble.objective.link(self.ensemble.output_count()).into()
    }

    #[getter]
    fn has_incompatible_link(&self) -> bool {
        self.ensemble.has_incompatible_link()
    }

    #[getter]
    fn round_count(&self) -> usize {
        self.ensemble.round_count()
    }

    #[getter]
    fn output_count(&self) -> usize {
        self.ensemble.output_count()
    }

    #[getter]
    fn num_parallel_tree(&self) -> usize {
        self.ensemble.parallel_tree_count
    }

    #[getter]
    fn trees_with_unscaled_gains(&self) -> Vec<usize> {
        let trees = &self.ensemble.trees;
        (0..trees.len()).filter(|&index| trees[index].has_unscaled_gains).collect()
    }

    #[getter]
    fn tree_weights(&self) -> Vec<f32> {
        self.ensemble.trees.iter().map(|tree| tree.weight).collect()
    }

    #[getter]
    fn rng_positions(&self) -> Vec<Option<(u32, u64)>> {
        let first_trees = self.ensemble.trees.iter().step_by(self.ensemble.trees_per_round());
        let to_tuple = |RngPosition { seed, draw_count }| (seed, draw_count);
        first_trees.map(|tree| tree.rng_position.map(to_tuple)).collect()
    }

    #[getter]
    fn tree_outputs(&self) -> Vec<usize> {
        let tree_indices = 0..self.ensemble.trees.len();
        tree_indices.map(|tree_index| self.ensemble.get_output_index(tree_index)).collect()
    }

    #[getter]
    fn base_score(&self) -> Vec<f64> {
        let label_transform = self.ensemble.label_transform;
        self.ensemble.base_score.iter().map(|&score| label_transform.decode(score)).collect()
    }

    #[getter]
    fn label_shift(&self) -> f64 {
        self.ensemble.label_transform.shift
    }

    #[getter]
    fn label_scale(&self) -> f64 {
        self.ensemble.label_transform.scale
    }

    #[pyo3(signature = (values, missing, output, iteration_range = None, base_margins = None))]
    fn predict<'py>(
        &self,
        py: Python<'py>,
        values: PyMatrixStorage,
        missing: f32,
        output: &str,
        iteration_range: Option<IterationRange>,
        base_margins: Option<F64Array>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let matrix = PyMatrix { values, missing };
        let request = self.make_predict_request(&matrix, output, iteration_range, &base_margins)?;
        run_prediction(py, self.n_jobs, self.get_predictor(), &request)
    }

    #[pyo3(signature = (matrix, output, *, base_margins = None))]
    fn predict_stages(
        &self,
        py: Python,
        matrix: PyMatrix,
        output: &str,
        base_margins: Option<F64Array>,
    ) -> PyResult<PyStageIterator> {
        let request = self.make_predict_request(&matrix, output, None, &base_margins)?;
        PyStageIterator::new(py, self.n_jobs, self.get_predictor().clone(), &request)
    }

    #[pyo3(signature = (matrix, method, *, iteration_range = None, base_margins = None))]
    fn compute_contributions<'py>(
        &self,
        py: Python<'py>,
        matrix: PyMatrix,
        method: &str,
        iteration_range: Option<IterationRange>,
        base_margins: Option<F64Array>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let request = ShapRequest {
            matrix: matrix.as_core()?,
            method: parse_variant("method", method)?,
            rounds: self.ensemble.resolve_iteration_range(iteration_range.unwrap_or_default())?,
            base_margins: as_optional_slice(&base_margins)?,
        };
        let has_rescaled_labels = !self.ensemble.label_transform.is_identity();
        run_shap(py, self.n_jobs, self.get_explainer()?, &request, has_rescaled_labels)
    }

    fn compute_importances(&self) -> BTreeMap<u32, Importance> {
        self.ensemble.compute_importances()
    }

    fn get_nodes(&self, tree_index: usize) -> PyResult<Vec<NodeRecord>> {
        let tree = self.get_tree(tree_index)?;
        Ok(tree.iter_preorder().map(|node| NodeRecord::new(&self.ensemble, tree, node)).collect())
    }

    fn get_decision_path(&self, tree_index: usize, leaf_id: usize) -> PyResult<DecisionPath> {
        let tree = self.get_tree(tree_index)?;
        if leaf_id >= tree.nodes.len() {
            return Err(make_index_error("node", leaf_id, tree.nodes.len()));
        }
        Ok(DecisionPath::new(&self.ensemble, tree, leaf_id))
    }

    fn get_thresholds(&self, feature: u32) -> Vec<f32> {
        let splits = self.ensemble.trees.iter().flat_map(|tree| tree.iter_splits());
        splits
            .filter(|split| split.feature == feature)
            .filter_map(|split| split.threshold())
            .collect()
    }

    #[pyo3(signature = (feature_labels, *, with_stats, dump_format))]
    fn dump_trees(
        &self,
        py: Python,
        feature_labels: HashMap<u32, PyFeatureLabel>,
        with_stats: bool,
        dump_format: &str,
    ) -> PyResult<Vec<String>> {
        let format = parse_variant("dump_format", dump_format)?;
        let feature_labels =
            &feature_labels.into_iter().map(|(feature, label)| (feature, label.into())).collect();
        let formatter =
            TreeFormatter { format, with_stats, feature_labels, ensemble: &self.ensemble };
        let trees = &self.ensemble.trees;
        let cost_ns = trees.iter().map(|tree| DUMP_NS_PER_NODE * tree.nodes.len()).sum();
        run_detached(py, self.n_jobs, cost_ns, |executor| {
            executor.map(cost_ns, trees, |tree| Ok(formatter.format_tree(tree)))
        })
    }

    #[pyo3(signature = (metadata, category_codes, *, file_format))]
    fn serialize(
        &self,
        py: Python,
        metadata: ModelMetadata,
        category_codes: CategoryCodesByFeature,
        file_format: &str,
    ) -> PyResult<Vec<u8>> {
        let format = parse_variant("file_format", file_format)?;
        Ok(py.detach(|| serialize_model(&self.ensemble, &metadata, &category_codes, format)))
    }

    #[pyo3(signature = (params, matrix, targets, *, round_index, max_candidates))]
    fn replay_round<'py>(
        &self,
        py: Python<'py>,
        params: &PyParams,
        matrix: PyMatrix,
        targets: PyTargets,
        round_index: usize,
        max_candidates: NonZero<usize>,
    ) -> PyResult<PyRoundReplay<'py>> {
        let request = train::ReplayRequest {
            params: &params.0,
            predictor: self.get_predictor(),
            matrix: matrix.as_core()?,
            targets: targets.as_core()?,
        };
        let replay = run_detached(py, params.0.n_jobs, ALWAYS_PARALLEL, |executor| {
            train::replay_round(executor, &request, round_index, max_candidates.get())
        })?;
        Ok(PyRoundReplay::new(py, replay))
    }

    fn apply_next_dropout(&self, py: Python, params: &PyParams) -> PyResult<(DropSet, Self)> {
        let (drop_set, ensemble) = run_detached(py, self.n_jobs, 0, |executor| {
            DropSet::apply_next_dropout(executor, &params.0, &self.ensemble)
        })?;
        Ok((drop_set, self.with_ensemble(ensemble)))
    }

    fn slice_rounds(&self, round_indices: Vec<usize>) -> PyResult<Self> {
        let round_count = self.ensemble.round_count();
        if let Some(&index) = round_indices.iter().find(|&&index| index >= round_count) {
            return Err(make_index_error("round", index, round_count));
        }
        Ok(self.with_ensemble(self.ensemble.slice_rounds(round_indices)))
    }

    fn with_n_jobs(&self, params: &PyParams) -> Self {
        Self::new(self.ensemble.clone(), params.0.n_jobs)
    }

    fn with_category_counts(&self, category_counts: CategoryCounts) -> Self {
        let mut ensemble = Ensemble::clone(&self.ensemble);
        for (feature, count) in &mut ensemble.category_counts {
            if let Some(&min_count) = category_counts.get(feature) {
                *count = min_count.max(*count);
            }
        }
        self.with_ensemble(ensemble)
    }

    fn with_unscaled_gains(&self, tree_indices: BTreeSet<usize>) -> Self {
        let mut ensemble = Ensemble::clone(&self.ensemble);
        for (index, tree) in ensemble.trees.iter_mut().enumerate() {
            tree.has_unscaled_gains = tree_indices.contains(&index);
        }
        self.with_ensemble(ensemble)
    }

    fn with_tree_weights(&self, tree_weights: Vec<f32>) -> Self {
        let mut ensemble = Ensemble::clone(&self.ensemble);
        for (tree, weight) in ensemble.trees.iter_mut().zip(tree_weights) {
            tree.weight = weight;
        }
        self.with_ensemble(ensemble)
    }

    fn with_rng_positions(&self, positions: Vec<Option<(u32, u64)>>) -> Self {
        let mut ensemble = Ensemble::clone(&self.ensemble);
        let rounds = ensemble.trees.chunks_mut(self.ensemble.trees_per_round());
        for (trees, position) in rounds.zip(positions) {
            let position = position.map(|(seed, draw_count)| RngPosition { seed, draw_count });
            trees.iter_mut().for_each(|tree| tree.rng_position = position);
        }
        self.with_ensemble(ensemble)
    }

    fn with_sorted_quantiles(&self) -> Self {
        let mut ensemble = Ensemble::clone(&self.ensemble);
        if ensemble.objective == Objective::UnsortedQuantiles {
            ensemble.objective = Objective::QuantileError;
        }
        self.with_ensemble(ensemble)
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Bound<PyAny>) -> Py<Self> {
        this
    }
}
