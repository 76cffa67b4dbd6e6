//! Bindings for the preset: training on folds, and undoing target encoding in a model.

use std::collections::BTreeMap;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::eval_set::PyEvalSet;
use super::matrix::PyMatrix;
use super::model::PyModel;
use super::runtime::run_detached;
use super::trainer::PyTrainer;
use crate::data::CategoryCounts;
use crate::model::{EncodedColumn, SplitRewriter};
use crate::threads::ALWAYS_PARALLEL;
use crate::train::{self, Fold};

/// The arguments of [`EncodedColumn::new`].
#[derive(FromPyObject)]
struct PyEncodedColumn<'py> {
    feature: u32,
    category_bins: PyReadonlyArray1<'py, u8>,
}

#[pyclass(name = "SplitRewriter", module = "gbrs._core", frozen)]
pub(super) struct PySplitRewriter(SplitRewriter);

#[pymethods]
impl PySplitRewriter {
    #[new]
    #[pyo3(signature = (*, feature_count, category_counts, encoded_columns))]
    fn new(
        feature_count: usize,
        category_counts: CategoryCounts,
        encoded_columns: BTreeMap<u32, PyEncodedColumn>,
    ) -> Self {
        let columns = encoded_columns.into_iter().map(|(column_index, column)| {
            let category_bins = column.category_bins.as_array().to_vec();
            (column_index, EncodedColumn::new(column.feature, &category_bins))
        });
        Self(SplitRewriter::new(feature_count, category_counts, columns.collect()))
    }

    fn rewrite_splits(&self, model: &PyModel) -> PyModel {
        model.with_ensemble(self.0.rewrite_ensemble(&model.ensemble))
    }
}

#[pyfunction]
#[pyo3(signature = (trainers, eval_sets, *, round_count, matrix = None))]
pub(super) fn train_folds(
    py: Python,
    trainers: Vec<PyRef<PyTrainer>>,
    mut eval_sets: Vec<PyRefMut<PyEvalSet>>,
    round_count: usize,
    matrix: Option<PyMatrix>,
) -> PyResult<Vec<Vec<f64>>> {
    let mut trainers: Vec<_> =
        trainers.iter().map(|trainer| trainer.try_lock()).collect::<PyResult<_>>()?;
    let matrix = matrix.as_ref().map(PyMatrix::as_core).transpose()?;
    let n_jobs = trainers.first().and_then(|trainer| trainer.params.n_jobs);
    let folds = trainers
        .iter_mut()
        .zip(&mut eval_sets)
        .map(|(trainer, eval_set)| Fold { trainer, eval_set: &mut eval_set.inner })
        .collect();
    run_detached(py, n_jobs, ALWAYS_PARALLEL, |executor| {
        train::train_folds(executor, folds, matrix.as_ref(), round_count)
    })
}
