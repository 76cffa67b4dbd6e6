//! Runs prediction and SHAP requests, and returns their results as NumPy arrays.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;

use super::arrays::to_prediction_array;
use super::runtime::run_detached;
use crate::data::AffineTransform;
use crate::predict::{OutputKind, PredictRequest, Predictor, StagedPredictor};
use crate::shap::{Explainer, ShapRequest};

pub(super) fn run_prediction<'py>(
    py: Python<'py>,
    n_jobs: Option<usize>,
    predictor: &Predictor,
    request: &PredictRequest,
) -> PyResult<Bound<'py, PyAny>> {
    let cost_ns = predictor.estimate_cost_ns(request);
    let values =
        run_detached(py, n_jobs, cost_ns, |executor| predictor.predict(executor, request))?;
    let transform = match request.output_kind {
        OutputKind::Leaf => AffineTransform::IDENTITY,
        OutputKind::Margin | OutputKind::Response => predictor.ensemble().label_transform,
    };
    let column_count = predictor.get_result_width(request);
    Ok(to_prediction_array(py, values, request.matrix.row_count(), column_count, transform))
}

/// Computes SHAP values. The margins of rescaled labels need float64, and so do their terms.
pub(super) fn run_shap<'py>(
    py: Python<'py>,
    n_jobs: Option<usize>,
    explainer: &Explainer,
    request: &ShapRequest,
    has_rescaled_labels: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let cost_ns = explainer.estimate_cost_ns(request);
    let shape = explainer.get_result_shape(request);
    if has_rescaled_labels {
        let values = run_detached(py, n_jobs, cost_ns, |executor| {
            explainer.explain(executor, request, |value| value)
        })?;
        Ok(values.into_pyarray(py).reshape(shape)?.into_any())
    } else {
        let values = run_detached(py, n_jobs, cost_ns, |executor| {
            explainer.explain(executor, request, |value| value as f32)
        })?;
        Ok(values.into_pyarray(py).reshape(shape)?.into_any())
    }
}

#[pyclass(name = "StageIterator", module = "gbrs._core")]
pub(super) struct PyStageIterator {
    predictor: Arc<Predictor>,
    staged_predictor: StagedPredictor,
    n_jobs: Option<usize>,
}

impl PyStageIterator {
    pub fn new(
        py: Python,
        n_jobs: Option<usize>,
        predictor: Arc<Predictor>,
        request: &PredictRequest,
    ) -> PyResult<Self> {
        let cost_ns = predictor.estimate_cost_ns(request);
        let staged_predictor = run_detached(py, n_jobs, cost_ns, |executor| {
            StagedPredictor::new(executor, &predictor, request)
        })?;
        Ok(Self { predictor, staged_predictor, n_jobs })
    }
}

#[pymethods]
impl PyStageIterator {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let cost_ns = self.staged_predictor.estimate_round_cost_ns();
        let values = run_detached(py, self.n_jobs, cost_ns, |executor| {
            self.staged_predictor.predict_next_round(executor, &self.predictor)
        })?;
        let ensemble = self.predictor.ensemble();
        let output_count = ensemble.output_count();
        Ok(values.map(|values| {
            let row_count = values.len() / output_count;
            to_prediction_array(py, values, row_count, output_count, ensemble.label_transform)
        }))
    }
}
