//! Bindings for a binned matrix, and for binning a dataset in batches.

use pyo3::prelude::*;

use super::arrays::{F64Array, as_optional_slice};
use super::distributed::PyShard;
use super::matrix::PyMatrix;
use super::params::PyParams;
use super::runtime::run_detached;
use crate::bins::{BinnedMatrix, StreamingBinner};
use crate::data::CategoryCounts;
use crate::threads::ALWAYS_PARALLEL;

const BINNING_NS_PER_VALUE: usize = 5;

#[pyclass(name = "BinnedMatrix", module = "gbrs._core", frozen)]
pub(super) struct PyBinnedMatrix(pub BinnedMatrix);

#[pymethods]
impl PyBinnedMatrix {
    #[getter]
    fn infinite_feature(&self) -> Option<usize> {
        self.0.infinite_feature
    }

    fn is_compatible_with(&self, params: &PyParams) -> bool {
        self.0.is_compatible_with(&params.0)
    }

    fn get_cuts(&self, feature: usize) -> Vec<f32> {
        self.0.export_cuts(feature)
    }
}

#[pyclass(name = "StreamingBinner", module = "gbrs._core")]
pub(super) struct PyStreamingBinner {
    binner: StreamingBinner,
    n_jobs: Option<usize>,
}

#[pymethods]
impl PyStreamingBinner {
    #[new]
    #[pyo3(signature = (
        params, shard, *, feature_count, category_counts, weights = None, reference_bins = None
    ))]
    fn new(
        py: Python,
        params: &PyParams,
        shard: &PyShard,
        feature_count: usize,
        category_counts: CategoryCounts,
        weights: Option<F64Array>,
        reference_bins: Option<&PyBinnedMatrix>,
    ) -> PyResult<Self> {
        let weights = as_optional_slice(&weights)?;
        let reference_bins = reference_bins.map(|bins| bins.0.clone());
        let binner = py.detach(|| {
            StreamingBinner::new(
                &params.0,
                &shard.0,
                feature_count,
                &category_counts,
                weights,
                reference_bins,
            )
        })?;
        Ok(Self { binner, n_jobs: params.0.n_jobs })
    }

    fn add_batch(&mut self, py: Python, matrix: PyMatrix) -> PyResult<()> {
        let matrix = matrix.as_core()?;
        let cost_ns = BINNING_NS_PER_VALUE * matrix.stored_count();
        run_detached(py, self.n_jobs, cost_ns, |executor| self.binner.add_batch(executor, &matrix))
    }

    fn finish_pass(&mut self, py: Python) -> PyResult<Option<PyBinnedMatrix>> {
        let bins = run_detached(py, self.n_jobs, ALWAYS_PARALLEL, |executor| {
            self.binner.finish_pass(executor)
        })?;
        Ok(bins.map(PyBinnedMatrix))
    }
}
