//! Binding for a row of the objective table.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use strum::VariantArray;

use super::runtime::{make_unknown_value_error, parse_variant};
use crate::params::{DefaultValue, Objective, Property, Task};

#[pyclass(name = "ObjectiveInfo", module = "gbrs._core", frozen)]
pub(super) struct PyObjectiveInfo(pub Objective);

#[pymethods]
impl PyObjectiveInfo {
    #[new]
    fn new(name: &str) -> PyResult<Self> {
        let objective = Objective::from_model_file_name(name);
        objective.map(Self).ok_or_else(|| make_unknown_value_error("objective", name))
    }

    fn __getnewargs__(&self) -> (&'static str,) {
        (self.0.name(),)
    }

    #[staticmethod]
    #[pyo3(signature = (task, *, predicts_classes = false))]
    fn get_default(task: &str, predicts_classes: bool) -> PyResult<Self> {
        let parsed_task: Task = parse_variant("task", task)?;
        if !predicts_classes {
            return Ok(Self(parsed_task.get_default_objective()));
        }
        Objective::VARIANTS
            .iter()
            .map(|&objective| Self(objective))
            .find(|info| info.0.task() == parsed_task && info.predicts_classes())
            .ok_or_else(|| {
                PyValueError::new_err(format!("no objective of task {task:?} predicts classes"))
            })
    }

    #[getter]
    fn name(&self) -> &'static str {
        self.0.name()
    }

    #[getter]
    fn task(&self) -> &'static str {
        self.0.task().into()
    }

    #[getter]
    fn is_default(&self) -> bool {
        self.0 == self.0.task().get_default_objective()
    }

    #[getter]
    fn predicts_classes(&self) -> bool {
        self.0.has_property(Property::PredictsClasses)
    }

    #[getter]
    fn is_quantile(&self) -> bool {
        self.0.is_quantile()
    }

    #[getter]
    fn is_probability_regression(&self) -> bool {
        self.0.has_property(Property::ProbabilityRegression)
    }

    #[getter]
    fn supports_multiple_targets(&self) -> bool {
        self.0.has_property(Property::MultipleTargets)
    }

    #[getter]
    fn level_param(&self) -> Option<&'static str> {
        self.0.get_level_param()
    }

    #[getter]
    fn uses_log_residuals(&self) -> bool {
        self.0.has_property(Property::LogResiduals)
    }

    #[getter]
    fn config_block(&self) -> Option<&'static str> {
        self.0.spec().config_block.map(|block| block.name)
    }

    #[getter]
    fn config_defaults<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let defaults = PyDict::new(py);
        let block = self.0.spec().config_block;
        for (name, default) in block.into_iter().flat_map(|block| block.iter_defaults()) {
            match default {
                DefaultValue::Unset => {}
                DefaultValue::Bool(value) => defaults.set_item(name, value)?,
                DefaultValue::Number(number) => defaults.set_item(name, number)?,
                DefaultValue::Text(text) => defaults.set_item(name, text)?,
            }
        }
        Ok(defaults)
    }
}
