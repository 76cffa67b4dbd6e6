//! Binding for an evaluation set.

use numpy::PyArray1;
use pyo3::prelude::*;

use super::arrays::{F64Array, as_optional_slice, to_prediction_array};
use super::matrix::PyMatrix;
use super::model::PyModel;
use super::params::PyParams;
use super::runtime::run_detached;
use super::targets::PyTargets;
use super::trainer::PyTrainer;
use crate::train::EvalSet;

#[pyclass(name = "EvalSet", module = "gbrs._core")]
pub(super) struct PyEvalSet {
    pub inner: EvalSet,
    n_jobs: Option<usize>,
}

#[pymethods]
impl PyEvalSet {
    #[new]
    #[pyo3(signature = (params, model, targets, *, row_count, metric_names))]
    fn new(
        py: Python,
        params: &PyParams,
        model: &PyModel,
        targets: PyTargets,
        row_count: usize,
        metric_names: Option<Vec<String>>,
    ) -> PyResult<Self> {
        let targets = targets.as_core()?;
        let inner = py.detach(|| {
            EvalSet::new(&params.0, &model.ensemble, row_count, targets, metric_names.as_deref())
        })?;
        Ok(Self { inner, n_jobs: params.0.n_jobs })
    }

    #[getter]
    fn maximize(&self) -> Vec<bool> {
        self.inner.iter_metrics().map(|metric| metric.is_maximized()).collect()
    }

    #[pyo3(signature = (model, matrix, *, first_row = 0))]
    fn add_trees(
        &mut self,
        py: Python,
        model: &PyModel,
        matrix: PyMatrix,
        first_row: usize,
    ) -> PyResult<()> {
        let matrix = matrix.as_core()?;
        let predictor = model.get_predictor();
        let cost_ns = predictor.estimate_trees_cost_ns(&matrix, model.ensemble.trees.len());
        run_detached(py, self.n_jobs, cost_ns, |executor| {
            self.inner.add_trees(executor, predictor, &matrix, first_row)
        })
    }

    fn reset_margins(&mut self, model: &PyModel, base_margins: Option<F64Array>) -> PyResult<()> {
        Ok(self.inner.reset_margins(&model.ensemble, as_optional_slice(&base_margins)?)?)
    }

    fn copy_training_margins(&mut self, trainer: &PyTrainer) -> PyResult<bool> {
        Ok(self.inner.copy_training_margins(&*trainer.try_lock()?))
    }

    fn get_raw_margins<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_slice(py, &self.inner.margins)
    }

    #[pyo3(signature = (*, output_margin))]
    fn predict<'py>(&self, py: Python<'py>, output_margin: bool) -> PyResult<Bound<'py, PyAny>> {
        let EvalSet { margins, output_count, label_transform, .. } = &self.inner;
        let values = if output_margin {
            margins.clone()
        } else {
            run_detached(py, self.n_jobs, margins.len(), |executor| {
                self.inner.compute_predictions(executor)
            })?
        };
        let row_count = margins.len() / output_count;
        Ok(to_prediction_array(py, values, row_count, *output_count, *label_transform))
    }

    fn compute_scores(&self, py: Python) -> PyResult<Vec<f64>> {
        let ns_per_margin: usize =
            self.inner.iter_metrics().map(|metric| metric.estimate_cost_ns()).sum();
        let cost_ns = self.inner.margins.len() * ns_per_margin;
        run_detached(py, self.n_jobs, cost_ns, |executor| self.inner.compute_scores(executor))
    }
}
