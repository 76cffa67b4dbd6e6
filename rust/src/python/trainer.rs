//! Binding for a fit in progress.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use numpy::{PyArray1, PyArray3, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use super::arrays::{F32Array, as_optional_slice};
use super::bins::PyBinnedMatrix;
use super::matrix::PyMatrix;
use super::model::PyModel;
use super::params::PyParams;
use super::runtime::run_detached;
use super::targets::PyTargets;
use crate::data::CategoryCounts;
use crate::threads::ALWAYS_PARALLEL;
use crate::train::{CustomGradients, FeatureSource, InitModel, Trainer, TrainingSet};

#[pyclass(name = "Trainer", module = "gbrs._core", frozen)]
pub(super) struct PyTrainer(Mutex<Trainer>);

impl PyTrainer {
    fn from_training_set(
        py: Python,
        params: &PyParams,
        data: TrainingSet,
        init_model: Option<&PyModel>,
    ) -> PyResult<Self> {
        let init_model = init_model.map(|model| InitModel {
            predictor: model.get_predictor(),
            round_count: model.ensemble.round_count(),
        });
        let trainer = run_detached(py, params.0.n_jobs, ALWAYS_PARALLEL, |executor| {
            Trainer::new(executor, &params.0, data, init_model)
        })?;
        Ok(Self(Mutex::new(trainer)))
    }

    /// Locks the trainer or fails. Blocking with the GIL held could deadlock with another thread.
    pub fn try_lock(&self) -> PyResult<MutexGuard<'_, Trainer>> {
        self.0
            .try_lock()
            .map_err(|_| PyRuntimeError::new_err("another thread is training this booster"))
    }
}

#[pymethods]
impl PyTrainer {
    #[new]
    #[pyo3(signature = (
        params, matrix, targets, *,
        category_counts, cached_bins = None, reference_bins = None, init_model = None
    ))]
    #[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
    fn new(
        py: Python,
        params: &PyParams,
        matrix: PyMatrix,
        targets: PyTargets,
        category_counts: CategoryCounts,
        cached_bins: Option<&PyBinnedMatrix>,
        reference_bins: Option<&PyBinnedMatrix>,
        init_model: Option<&PyModel>,
    ) -> PyResult<Self> {
        let features = FeatureSource::Matrix {
            matrix: matrix.as_core()?,
            cached_bins: cached_bins.map(|bins| &bins.0),
            reference_bins: reference_bins.map(|bins| &bins.0),
        };
        let data = TrainingSet {
            features,
            category_counts: &category_counts,
            targets: targets.as_core()?,
        };
        Self::from_training_set(py, params, data, init_model)
    }

    #[staticmethod]
    #[pyo3(signature = (
        params, bins, targets, *,
        row_count, feature_count, category_counts, init_model = None, init_margins = None
    ))]
    #[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
    fn from_bins(
        py: Python,
        params: &PyParams,
        bins: &PyBinnedMatrix,
        targets: PyTargets,
        row_count: usize,
        feature_count: usize,
        category_counts: CategoryCounts,
        init_model: Option<&PyModel>,
        init_margins: Option<F32Array>,
    ) -> PyResult<Self> {
        let init_margins = as_optional_slice(&init_margins)?;
        let features =
            FeatureSource::Binned { row_count, feature_count, bins: &bins.0, init_margins };
        let data = TrainingSet {
            features,
            category_counts: &category_counts,
            targets: targets.as_core()?,
        };
        Self::from_training_set(py, params, data, init_model)
    }

    #[getter]
    fn bins(&self) -> PyResult<PyBinnedMatrix> {
        Ok(PyBinnedMatrix(self.try_lock()?.bins.clone()))
    }

    #[getter]
    fn round_count(&self) -> PyResult<usize> {
        Ok(self.try_lock()?.ensemble.round_count())
    }

    #[pyo3(signature = (max_round_count, *, timeout_seconds, matrix = None))]
    fn boost_rounds(
        &self,
        py: Python,
        max_round_count: usize,
        timeout_seconds: f64,
        matrix: Option<PyMatrix>,
    ) -> PyResult<()> {
        let trainer = &mut *self.try_lock()?;
        let matrix = matrix.as_ref().map(PyMatrix::as_core).transpose()?;
        let start_time = Instant::now();
        let timeout = Duration::from_secs_f64(timeout_seconds);
        let cost_ns = trainer.estimate_round_cost_ns().saturating_mul(max_round_count);
        run_detached(py, trainer.params.n_jobs, cost_ns, |executor| {
            for _ in 0..max_round_count {
                trainer.boost_round(executor, matrix.as_ref(), None, |_| Ok(()))?;
                if start_time.elapsed() >= timeout {
                    break;
                }
            }
            Ok(())
        })
    }

    fn boost_with_gradients(
        &self,
        py: Python,
        gradients: F32Array,
        hessians: F32Array,
    ) -> PyResult<()> {
        let trainer = &mut *self.try_lock()?;
        let custom_gradients =
            CustomGradients { gradients: gradients.as_slice()?, hessians: hessians.as_slice()? };
        run_detached(py, trainer.params.n_jobs, trainer.estimate_round_cost_ns(), |executor| {
            trainer.boost_round(executor, None, Some(custom_gradients), |_| Ok(()))
        })
    }

    fn compute_next_gradients<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray3<f32>>> {
        let trainer = &mut *self.try_lock()?;
        let cost_ns = trainer.estimate_round_cost_ns();
        let gradients = run_detached(py, trainer.params.n_jobs, cost_ns, |executor| {
            trainer.compute_next_gradients(executor)
        })?;
        let shape = [gradients.len(), gradients[0].len(), 2];
        PyArray1::from_slice(py, bytemuck::cast_slice(&gradients.concat())).reshape(shape)
    }

    fn set_holdout_mask(&self, holdout_mask: PyReadonlyArray1<bool>) -> PyResult<()> {
        let holdout_mask = holdout_mask.as_slice()?.iter().map(|&flag| u8::from(flag)).collect();
        self.try_lock()?.set_holdout_mask(holdout_mask);
        Ok(())
    }

    fn try_update_params(&self, params: &PyParams) -> PyResult<bool> {
        Ok(self.try_lock()?.try_update_params(&params.0))
    }

    #[pyo3(signature = (first_round = 0))]
    fn get_model(&self, first_round: usize) -> PyResult<PyModel> {
        let trainer = self.try_lock()?;
        let ensemble = trainer.ensemble.slice_rounds(first_round..trainer.ensemble.round_count());
        Ok(PyModel::new(ensemble, trainer.params.n_jobs))
    }

    fn get_warnings(&self) -> PyResult<Vec<String>> {
        Ok(self.try_lock()?.get_warnings())
    }
}
