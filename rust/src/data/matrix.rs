//! A borrowed feature matrix in any memory layout, read as `f32` values.

use std::ops::Range;

use ndarray::ArrayView2;

use super::active_rows::ActiveRows;
use super::sparse::Csr;
use crate::error::{Result, bail};
use crate::kernels::run_vectorized;
use crate::kernels::transpose::{BLOCK_SIZE, ROWS_PER_STRIP, transpose};

const MAX_ROWS: usize = i32::MAX as usize;
pub(crate) const MAX_FEATURES: usize = 1 << 24;

#[derive(Clone, Copy)]
pub enum MatrixStorage<'a> {
    F32(ArrayView2<'a, f32>),
    F64(ArrayView2<'a, f64>),
    Sparse(Csr<'a>),
}

#[derive(Clone, Copy)]
pub struct FeatureMatrix<'a> {
    storage: MatrixStorage<'a>,
    input_row_count: usize,
    feature_count: usize,
    /// The value that denotes a missing value, in addition to NaN.
    sentinel: f32,
    /// The rows of `storage` that the matrix has.
    active_rows: &'a ActiveRows,
}

/// A feature to read, and the value that replaces its missing values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ColumnSpec {
    pub feature: usize,
    pub missing_replacement: f32,
}

impl<'a> FeatureMatrix<'a> {
    /// Creates a matrix in which a value is missing if it is NaN or equals `sentinel`.
    pub fn new(storage: MatrixStorage<'a>, sentinel: f32) -> Result<Self> {
        let (input_row_count, feature_count) = match storage {
            MatrixStorage::F32(view) => view.dim(),
            MatrixStorage::F64(view) => view.dim(),
            MatrixStorage::Sparse(csr) => (csr.row_count(), csr.feature_count()),
        };
        Self::validate_shape(input_row_count, feature_count)?;
        Ok(Self {
            storage,
            input_row_count,
            feature_count,
            sentinel,
            active_rows: &ActiveRows::All,
        })
    }

    pub fn validate_shape(row_count: usize, feature_count: usize) -> Result<()> {
        if row_count > MAX_ROWS {
            bail!("X has {row_count} rows, but the limit is {MAX_ROWS}");
        }
        if feature_count > MAX_FEATURES {
            bail!("X has {feature_count} columns, but the limit is {MAX_FEATURES}");
        }
        Ok(())
    }

    pub fn row_count(&self) -> usize {
        self.active_rows.count_rows(self.input_row_count)
    }

    pub fn feature_count(&self) -> usize {
        self.feature_count
    }

    /// Returns the number of explicitly stored values.
    pub fn stored_count(&self) -> usize {
        match self.storage {
            MatrixStorage::Sparse(csr) => csr.stored_count(),
            _ => self.row_count().saturating_mul(self.feature_count),
        }
    }

    pub(crate) fn as_sparse(&self) -> Option<SparseRows<'a>> {
        let MatrixStorage::Sparse(csr) = self.storage else { return None };
        Some(SparseRows { csr, sentinel: self.sentinel, active_rows: self.active_rows })
    }

    /// Returns a view of the storage with only `active_rows`.
    pub(crate) fn select_rows<'b>(&self, active_rows: &'b ActiveRows) -> FeatureMatrix<'b>
    where
        'a: 'b,
    {
        let storage = match self.storage {
            MatrixStorage::F32(view) => MatrixStorage::F32(view.reborrow()),
            MatrixStorage::F64(view) => MatrixStorage::F64(view.reborrow()),
            MatrixStorage::Sparse(csr) => MatrixStorage::Sparse(csr),
        };
        FeatureMatrix {
            storage,
            input_row_count: self.input_row_count,
            feature_count: self.feature_count,
            sentinel: self.sentinel,
            active_rows,
        }
    }

    /// Writes the normalized values of `columns[i]` in `rows` to `output[i * stride..]`.
    ///
    /// Returns the first of these features that has an infinite value. The matrix must be dense.
    pub(crate) fn read_columns(
        &self,
        rows: Range<usize>,
        columns: &[ColumnSpec],
        output: &mut [f32],
        stride: usize,
    ) -> Option<usize> {
        let row_count = rows.len();
        match self.storage {
            MatrixStorage::F32(view) => {
                self.copy_columns(view, |value| value, rows, columns, output, stride)
            }
            MatrixStorage::F64(view) => {
                self.copy_columns(view, |value| value as f32, rows, columns, output, stride)
            }
            MatrixStorage::Sparse(_) => unreachable!("a sparse matrix is read row by row"),
        }
        let sentinel = self.sentinel;
        let mut infinite_feature = None;
        run_vectorized(
            #[inline(always)]
            || {
                for (column, values) in columns.iter().zip(output.chunks_mut(stride)) {
                    let ColumnSpec { feature, missing_replacement } = *column;
                    let mut infinite_count = 0;
                    for value in &mut values[..row_count] {
                        infinite_count += u32::from(is_infinite(*value, sentinel));
                        *value = normalize_value(*value, sentinel, missing_replacement);
                    }
                    infinite_feature = infinite_feature.or((infinite_count > 0).then_some(feature));
                }
            },
        );
        infinite_feature
    }

    /// Writes the normalized value of `columns[i]` in `row` to `output[i]`, for any storage.
    #[inline]
    pub(crate) fn read_row(&self, row: usize, columns: &[ColumnSpec], output: &mut [f32]) {
        fn fill_row(
            output: &mut [f32],
            columns: &[ColumnSpec],
            sentinel: f32,
            get_value: impl Fn(usize) -> f32,
        ) {
            for (value, column) in output.iter_mut().zip(columns) {
                let raw_value = get_value(column.feature);
                *value = normalize_value(raw_value, sentinel, column.missing_replacement);
            }
        }
        let row = self.active_rows.to_input_row(row);
        match self.storage {
            MatrixStorage::F32(view) => {
                fill_row(output, columns, self.sentinel, |feature| view[[row, feature]])
            }
            MatrixStorage::F64(view) => {
                fill_row(output, columns, self.sentinel, |feature| view[[row, feature]] as f32)
            }
            MatrixStorage::Sparse(csr) => {
                fill_row(output, columns, self.sentinel, |feature| csr.get_value(row, feature))
            }
        }
    }

    /// Copies the raw values of `columns[i]` in `rows` to `output[i * stride..]`.
    fn copy_columns<T: Copy>(
        &self,
        view: ArrayView2<T>,
        to_f32: impl Fn(T) -> f32,
        rows: Range<usize>,
        columns: &[ColumnSpec],
        output: &mut [f32],
        stride: usize,
    ) {
        if columns.is_empty() {
            return;
        }
        let is_column_major = view.strides()[0] == 1;
        if is_column_major && rows.len() > 1 {
            for (column, slots) in columns.iter().zip(output.chunks_mut(stride)) {
                let values = view.column(column.feature).to_slice().expect("the stride is 1");
                let slots = slots.iter_mut();
                match self.active_rows {
                    ActiveRows::All => slots
                        .zip(&values[rows.clone()])
                        .for_each(|(slot, &value)| *slot = to_f32(value)),
                    ActiveRows::Subset(active_rows) => slots
                        .zip(&active_rows[rows.clone()])
                        .for_each(|(slot, &row)| *slot = to_f32(values[row as usize])),
                }
            }
            return;
        }

        // A row-major matrix is transposed in strips. All other rows are copied value by value.
        let get_row = |offset| view.row(self.active_rows.to_input_row(rows.start + offset));
        let can_transpose = view.strides()[1] == 1 && self.feature_count >= BLOCK_SIZE;
        let transposed_count =
            if can_transpose { rows.len() - rows.len() % ROWS_PER_STRIP } else { 0 };
        for strip_start in (0..transposed_count).step_by(ROWS_PER_STRIP) {
            let strip = std::array::from_fn(|offset| {
                get_row(strip_start + offset).to_slice().expect("the stride is 1")
            });
            let features = columns.iter().map(|column| column.feature);
            transpose(&strip, &to_f32, features, &mut output[strip_start..], stride);
        }
        for offset in transposed_count..rows.len() {
            let values = get_row(offset);
            for (column_index, column) in columns.iter().enumerate() {
                output[column_index * stride + offset] = to_f32(values[column.feature]);
            }
        }
    }
}

/// The active rows of a sparse [`FeatureMatrix`].
#[derive(Clone, Copy)]
pub(crate) struct SparseRows<'a> {
    csr: Csr<'a>,
    sentinel: f32,
    active_rows: &'a ActiveRows,
}

impl<'a> SparseRows<'a> {
    pub fn row_count(&self) -> usize {
        self.active_rows.count_rows(self.csr.row_count())
    }

    pub fn feature_count(&self) -> usize {
        self.csr.feature_count()
    }

    /// Returns the stored features of `row` in ascending order, and their raw values.
    ///
    /// The caller must pass each value through [`Self::normalize_value`].
    pub fn get_row(&self, row: usize) -> (&'a [i32], &'a [f32]) {
        self.csr.get_row(self.active_rows.to_input_row(row))
    }

    pub fn normalize_value(&self, value: f32, missing_replacement: f32) -> f32 {
        normalize_value(value, self.sentinel, missing_replacement)
    }

    pub fn is_infinite(&self, value: f32) -> bool {
        is_infinite(value, self.sentinel)
    }

    /// Returns the normalized value of `column` in the rows that do not store it.
    pub fn get_fill_value(&self, column: ColumnSpec) -> f32 {
        self.normalize_value(self.csr.get_fill_value(column.feature), column.missing_replacement)
    }
}

/// Replaces a missing value, and clamps an infinite value to the finite range.
///
/// Clamping preserves the order of the values, and reserves `+inf` for a missing value that goes
/// right at every threshold.
#[inline(always)]
fn normalize_value(value: f32, sentinel: f32, missing_replacement: f32) -> f32 {
    // Adding zero converts -0.0 to 0.0, so that equal values have equal bits.
    let finite_value = value.clamp(f32::MIN, f32::MAX) + 0.0;
    if value.is_nan() | (value == sentinel) { missing_replacement } else { finite_value }
}

#[inline(always)]
fn is_infinite(value: f32, sentinel: f32) -> bool {
    value.is_infinite() & (value != sentinel)
}
