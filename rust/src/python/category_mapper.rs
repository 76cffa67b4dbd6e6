//! Binding for mapping the category labels in a numeric array to codes.

use std::collections::BTreeMap;

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;

use super::matrix::{PyMatrix, PyMatrixStorage};
use super::params::PyParams;
use super::runtime::run_detached;
use crate::data::CategoryCodeMapper;

#[pyclass(name = "CategoryCodeMapper", module = "gbrs._core", frozen)]
pub(super) struct PyCategoryCodeMapper {
    mapper: CategoryCodeMapper,
    n_jobs: Option<usize>,
}

#[pymethods]
impl PyCategoryCodeMapper {
    #[new]
    #[pyo3(signature = (params, *, feature_count, lookup_tables))]
    fn new(
        params: &PyParams,
        feature_count: usize,
        lookup_tables: BTreeMap<usize, Vec<f32>>,
    ) -> Self {
        let mapper = CategoryCodeMapper::new(feature_count, lookup_tables);
        Self { mapper, n_jobs: params.0.n_jobs }
    }

    fn encode<'py>(
        &self,
        py: Python<'py>,
        values: PyMatrixStorage,
        missing: f32,
    ) -> PyResult<Option<Bound<'py, PyArray2<f32>>>> {
        let matrix = PyMatrix { values, missing };
        let matrix = matrix.as_core()?;
        let codes = run_detached(py, self.n_jobs, matrix.stored_count(), |executor| {
            self.mapper.encode_matrix(executor, &matrix)
        })?;
        Ok(codes.map(|codes| {
            let array = Array2::from_shape_vec((matrix.row_count(), matrix.feature_count()), codes);
            array.expect("the length matches the shape").into_pyarray(py)
        }))
    }
}
