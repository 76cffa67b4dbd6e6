//! Binding for validated parameters, and the conversion of their values from Python.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyString};

use super::objective_info::PyObjectiveInfo;
use crate::params::{FeatureConstraints, ParamValue, Params, RawParam};

#[pyclass(name = "Params", module = "gbrs._core", frozen)]
pub(super) struct PyParams(pub Params);

#[pymethods]
impl PyParams {
    #[new]
    #[pyo3(signature = (items, *, has_custom_objective = false))]
    fn new(items: &Bound<PyAny>, has_custom_objective: bool) -> PyResult<Self> {
        let mut raw_params = vec![];
        for item in items.try_iter()? {
            let (name, value): (String, Bound<PyAny>) = item?.extract()?;
            raw_params.push(RawParam { name, value: extract_param_value(&value)? });
        }
        Ok(Self(Params::new(&raw_params, has_custom_objective)?))
    }

    #[pyo3(signature = (*, monotone, interaction_sets, feature_weights))]
    fn with_constraints(
        &self,
        monotone: Vec<i8>,
        interaction_sets: Vec<Vec<u32>>,
        feature_weights: Vec<f64>,
    ) -> Self {
        let constraints = FeatureConstraints { monotone, interaction_sets, feature_weights }.into();
        Self(Params { constraints, ..self.0.clone() })
    }

    #[getter]
    fn objective_info(&self) -> PyObjectiveInfo {
        PyObjectiveInfo(self.0.objective)
    }

    #[getter]
    fn default_metric(&self) -> String {
        self.0.get_default_metric()
    }

    #[getter]
    fn output_count(&self) -> PyResult<usize> {
        Ok(self.0.output_count()?)
    }

    #[getter]
    fn label_column_count(&self) -> usize {
        self.0.label_column_count()
    }

    #[getter]
    fn rescales_labels(&self) -> bool {
        self.0.rescales_labels()
    }

    #[getter]
    fn applies_scale_pos_weight(&self) -> bool {
        self.0.applies_scale_pos_weight()
    }

    #[getter]
    fn uses_sampling(&self) -> bool {
        self.0.sampling.samples_rows() || self.0.sampling.samples_features()
    }

    #[getter]
    fn uses_dropout(&self) -> bool {
        self.0.uses_dropout()
    }

    #[getter]
    fn preset(&self) -> Option<&'static str> {
        self.0.frontend.preset.map(Into::into)
    }

    #[getter]
    fn n_estimators(&self) -> usize {
        self.0.n_estimators
    }

    #[getter]
    fn num_class(&self) -> Option<usize> {
        self.0.num_class
    }

    #[getter]
    fn random_state(&self) -> i64 {
        self.0.sampling.seed
    }

    #[getter]
    fn early_stopping_rounds(&self) -> Option<usize> {
        self.0.frontend.early_stopping_rounds
    }

    #[getter]
    fn missing(&self) -> f64 {
        self.0.frontend.missing
    }

    #[getter]
    fn unknown_category(&self) -> &'static str {
        self.0.frontend.unknown_category.into()
    }

    #[getter]
    fn sparse_absent(&self) -> &'static str {
        self.0.frontend.sparse_absent.into()
    }
}

fn extract_param_value(value: &Bound<PyAny>) -> PyResult<ParamValue> {
    if value.is_none() {
        return Ok(ParamValue::None);
    }
    if let Ok(text) = value.cast::<PyString>() {
        return Ok(ParamValue::Text(text.to_string()));
    }
    // Built-in numbers skip the attempts below, which raise an exception when they fail.
    if !value.is_exact_instance_of::<PyFloat>() && !value.is_exact_instance_of::<PyInt>() {
        if let Ok(flag) = value.extract() {
            return Ok(ParamValue::Bool(flag));
        }
        // Iterating over `bytes` yields integers, but it is not a list of numbers.
        if !value.is_instance_of::<PyBytes>()
            && let Ok(items) = value.try_iter()
            && let Ok(numbers) = items.map(|item| item?.extract()).collect()
        {
            return Ok(ParamValue::Numbers(numbers));
        }
    }
    match value.extract() {
        Ok(number) => Ok(ParamValue::Number(number)),
        Err(_) => Ok(ParamValue::Other(value.repr()?.to_string())),
    }
}
