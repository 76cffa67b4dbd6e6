//! Conversions between flat Rust buffers and NumPy arrays.

use ndarray::Array2;
use numpy::{Element, IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::data::AffineTransform;

pub(super) type F32Array<'py> = PyReadonlyArray1<'py, f32>;
pub(super) type F64Array<'py> = PyReadonlyArray1<'py, f64>;

pub(super) fn as_optional_slice<'a, T: Element>(
    array: &'a Option<PyReadonlyArray1<T>>,
) -> PyResult<Option<&'a [T]>> {
    Ok(array.as_ref().map(|array| array.as_slice()).transpose()?)
}

/// Converts row-major predictions to an array, which is 1-dimensional if `column_count` is 1.
///
/// Undoing a `label_transform` other than the identity gives float64.
pub(super) fn to_prediction_array(
    py: Python<'_>,
    values: Vec<f32>,
    row_count: usize,
    column_count: usize,
    label_transform: AffineTransform,
) -> Bound<'_, PyAny> {
    if label_transform.is_identity() {
        return to_array(py, values, row_count, column_count);
    }
    let decoded = values.into_iter().map(|value| label_transform.decode(value)).collect();
    to_array::<f64>(py, decoded, row_count, column_count)
}

fn to_array<T: Element>(
    py: Python<'_>,
    values: Vec<T>,
    row_count: usize,
    column_count: usize,
) -> Bound<'_, PyAny> {
    if column_count == 1 {
        return values.into_pyarray(py).into_any();
    }
    let array = Array2::from_shape_vec((row_count, column_count), values);
    array.expect("the length matches the shape").into_pyarray(py).into_any()
}
