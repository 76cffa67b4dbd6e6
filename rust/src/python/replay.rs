//! The Python form of a replayed round.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::train::{RoundReplay, TreeReplay};

/// A [`RoundReplay`] with NumPy arrays in place of vectors, which would become lists.
#[derive(IntoPyObject)]
pub(super) struct PyRoundReplay<'py> {
    residuals: Bound<'py, PyArray1<f32>>,
    hessians: Bound<'py, PyArray1<f32>>,
    residuals_after: Bound<'py, PyArray1<f32>>,
    sampling_weights: Bound<'py, PyArray1<f32>>,
    weights: Bound<'py, PyArray1<f32>>,
    trees: Vec<TreeReplay>,
    gradient_scale: f64,
}

impl<'py> PyRoundReplay<'py> {
    pub fn new(py: Python<'py>, replay: RoundReplay) -> Self {
        Self {
            residuals: replay.residuals.into_pyarray(py),
            hessians: replay.hessians.into_pyarray(py),
            residuals_after: replay.residuals_after.into_pyarray(py),
            sampling_weights: replay.sampling_weights.into_pyarray(py),
            weights: replay.weights.into_pyarray(py),
            trees: replay.trees,
            gradient_scale: replay.gradient_scale,
        }
    }
}
