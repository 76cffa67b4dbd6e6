//! Binding for a parsed model file.

use std::collections::BTreeMap;

use pyo3::prelude::*;

use super::model::PyModel;
use crate::data::AffineTransform;
use crate::format::{CategoryCodesByFeature, LoadedModel, ModelFile, ModelMetadata};

#[pyclass(name = "ModelFile", module = "gbrs._core", frozen)]
pub(super) struct PyModelFile(ModelFile);

#[derive(IntoPyObject)]
struct PyLoadedModel {
    model: PyModel,
    category_codes: BTreeMap<usize, Vec<u32>>,
    had_vector_leaves: bool,
}

#[pymethods]
impl PyModelFile {
    #[new]
    fn new(py: Python, content: &[u8]) -> PyResult<Self> {
        Ok(Self(py.detach(|| ModelFile::new(content))?))
    }

    #[getter]
    fn metadata(&self) -> ModelMetadata {
        self.0.metadata.clone()
    }

    #[getter]
    fn feature_count(&self) -> usize {
        self.0.feature_count
    }

    #[getter]
    fn version(&self) -> Vec<i64> {
        self.0.version.clone()
    }

    #[pyo3(signature = (category_codes, *, label_shift = 0.0, label_scale = 1.0))]
    fn load_model(
        &self,
        py: Python,
        category_codes: CategoryCodesByFeature,
        label_shift: f64,
        label_scale: f64,
    ) -> PyResult<PyLoadedModel> {
        let label_transform = AffineTransform { shift: label_shift, scale: label_scale };
        let LoadedModel { ensemble, category_codes, had_vector_leaves } =
            py.detach(|| self.0.load(category_codes, label_transform))?;
        Ok(PyLoadedModel {
            model: PyModel::new(ensemble, None),
            category_codes: category_codes
                .into_iter()
                .map(|(feature, entry)| (feature, entry.codes))
                .collect(),
            had_vector_leaves,
        })
    }
}
