//! Labels, weights, base margins and query ids that are borrowed from Python.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::arrays::{F64Array, as_optional_slice};
use super::distributed::PyShard;
use super::params::PyParams;
use crate::data::{self, RawTargets};

#[derive(FromPyObject)]
pub(super) struct PyTargets<'py> {
    labels: F64Array<'py>,
    weights: Option<F64Array<'py>>,
    base_margins: Option<F64Array<'py>>,
    query_ids: Option<PyReadonlyArray1<'py, u32>>,
    shard: Option<PyRef<'py, PyShard>>,
}

impl PyTargets<'_> {
    pub fn as_core(&self) -> PyResult<RawTargets<'_>> {
        Ok(RawTargets {
            labels: self.labels.as_slice()?,
            weights: as_optional_slice(&self.weights)?,
            base_margins: as_optional_slice(&self.base_margins)?,
            query_ids: as_optional_slice(&self.query_ids)?,
            shard: self.shard.as_ref().map(|shard| &shard.0),
        })
    }
}

/// Rejects the labels and weights that training would reject, before anything derives from them.
#[pyfunction]
pub(super) fn validate_targets(params: &PyParams, targets: PyTargets) -> PyResult<()> {
    let targets = targets.as_core()?;
    let row_count = targets.labels.len() / params.0.label_column_count();
    data::validate_targets(&params.0, targets, row_count)?;
    Ok(())
}
