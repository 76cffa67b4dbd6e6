//! Bindings for the parameter table.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use super::runtime::parse_variant;
use crate::params::{self, PARAM_TABLE, ParamSpec, ParamValue, Scope};

#[pyclass(name = "ParamInfo", module = "gbrs._core", frozen)]
pub(super) struct PyParamInfo(&'static ParamSpec);

#[pymethods]
impl PyParamInfo {
    #[getter]
    fn name(&self) -> &'static str {
        self.0.name
    }

    #[getter]
    fn alias(&self) -> Option<&'static str> {
        self.0.alias
    }

    #[getter]
    fn scopes(&self) -> Vec<&'static str> {
        self.0.scopes.iter().map(Into::into).collect()
    }

    #[getter]
    fn is_python_only(&self) -> bool {
        self.0.is_python_only()
    }

    #[getter]
    fn accepts_mapping(&self) -> bool {
        self.0.accepts_mapping
    }

    #[getter]
    fn type_doc(&self) -> &'static str {
        self.0.type_doc
    }

    #[getter]
    fn default_doc(&self) -> String {
        ParamValue::from(self.0.default).to_string()
    }

    #[getter]
    fn description(&self) -> &'static str {
        self.0.description
    }
}

/// Returns the parameter table as a dict from canonical name to row.
pub(super) fn export_param_table(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    PARAM_TABLE.iter().map(|spec| (spec.name, PyParamInfo(spec))).into_py_dict(py)
}

#[pyfunction]
pub(super) fn get_param_names(scope: &str) -> PyResult<Vec<&'static str>> {
    let scope: Scope = parse_variant("scope", scope)?;
    let specs = PARAM_TABLE.iter().filter(|spec| spec.scopes.contains(&scope));
    Ok(specs.map(|spec| spec.name).collect())
}

#[pyfunction]
pub(super) fn get_canonical_name(name: &str) -> &str {
    params::get_canonical_name(name)
}
