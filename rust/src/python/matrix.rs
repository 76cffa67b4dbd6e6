//! Feature matrices that are borrowed from Python without a copy.

use numpy::{PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::F32Array;
use crate::data::{Csr, FeatureMatrix, MatrixStorage};

#[derive(FromPyObject)]
pub(super) struct PyMatrix<'py> {
    pub values: PyMatrixStorage<'py>,
    /// A value that marks missing entries, in addition to NaN.
    pub missing: f32,
}

pub(super) enum PyMatrixStorage<'py> {
    F32(PyReadonlyArray2<'py, f32>),
    F64(PyReadonlyArray2<'py, f64>),
    Sparse(CsrArrays<'py>),
}

#[derive(FromPyObject)]
pub(super) struct CsrArrays<'py> {
    indptr: PyReadonlyArray1<'py, i64>,
    indices: PyReadonlyArray1<'py, i32>,
    data: F32Array<'py>,
    fill_values: F32Array<'py>,
}

// A derived implementation would build an exception for each variant that does not match, and
// would not check alignment.
impl<'py> FromPyObject<'_, 'py> for PyMatrixStorage<'py> {
    type Error = PyErr;

    fn extract(values: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(array) = values.cast::<PyArray2<f32>>()
            && array.is_aligned()
        {
            Ok(Self::F32(array.try_readonly()?))
        } else if let Ok(array) = values.cast::<PyArray2<f64>>()
            && array.is_aligned()
        {
            Ok(Self::F64(array.try_readonly()?))
        } else {
            Ok(Self::Sparse(values.extract()?))
        }
    }
}

impl PyMatrix<'_> {
    pub fn as_core(&self) -> PyResult<FeatureMatrix<'_>> {
        let storage = match &self.values {
            PyMatrixStorage::F32(array) => MatrixStorage::F32(array.as_array()),
            PyMatrixStorage::F64(array) => MatrixStorage::F64(array.as_array()),
            PyMatrixStorage::Sparse(csr) => MatrixStorage::Sparse(Csr::new(
                csr.indptr.as_slice()?,
                csr.indices.as_slice()?,
                csr.data.as_slice()?,
                csr.fill_values.as_slice()?,
            )?),
        };
        Ok(FeatureMatrix::new(storage, self.missing)?)
    }
}

/// Rejects a matrix that exceeds the size limits, before any of it is read.
#[pyfunction]
pub(super) fn validate_shape(row_count: usize, feature_count: usize) -> PyResult<()> {
    Ok(FeatureMatrix::validate_shape(row_count, feature_count)?)
}
