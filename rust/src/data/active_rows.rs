//! The rows that take part in training, which are those with a positive weight.
//!
//! An active row index counts only these rows, and an input row index counts all rows.

use std::ops::Range;

pub(crate) enum ActiveRows {
    All,
    /// The input row of each active row, in ascending order.
    Subset(Vec<u32>),
}

impl ActiveRows {
    /// Selects the rows whose weight is positive as `f32`.
    pub(super) fn from_weights(weights: &[f64]) -> Self {
        let is_active = |&row: &u32| weights[row as usize] as f32 > 0.0;
        let rows: Vec<u32> = (0..weights.len() as u32).filter(is_active).collect();
        if rows.len() < weights.len() { Self::Subset(rows) } else { Self::All }
    }

    /// Counts the active rows of an input that has `input_row_count` rows.
    #[inline]
    pub fn count_rows(&self, input_row_count: usize) -> usize {
        match self {
            Self::All => input_row_count,
            Self::Subset(rows) => rows.len(),
        }
    }

    /// Maps the index of an active row to its row in the input.
    #[inline(always)]
    pub fn to_input_row(&self, row: usize) -> usize {
        match self {
            Self::All => row,
            Self::Subset(rows) => rows[row] as usize,
        }
    }

    /// Yields the input row of each active row, for an input that has `input_row_count` rows.
    pub fn iter_input_rows(&self, input_row_count: usize) -> impl Iterator<Item = usize> + Clone {
        (0..self.count_rows(input_row_count)).map(|row| self.to_input_row(row))
    }

    /// Returns the indices of the active rows that are among `input_rows`.
    pub fn to_active_range(&self, input_rows: Range<usize>) -> Range<usize> {
        let Self::Subset(rows) = self else { return input_rows };
        let count_below = |bound: usize| rows.partition_point(|&row| (row as usize) < bound);
        count_below(input_rows.start)..count_below(input_rows.end)
    }

    /// Returns the active rows of the input that consists of only `input_rows`.
    pub fn slice_input(&self, input_rows: Range<usize>) -> Self {
        let Self::Subset(rows) = self else { return Self::All };
        let first_row = input_rows.start as u32;
        let rows = &rows[self.to_active_range(input_rows)];
        Self::Subset(rows.iter().map(|row| row - first_row).collect())
    }

    /// Converts the row-major `values` of all input rows to one vector of active rows per output.
    pub fn transpose_to_outputs(&self, values: &[f32], output_count: usize) -> Vec<Vec<f32>> {
        let gather_output = |output_index: usize| match self {
            Self::All => values[output_index..].iter().copied().step_by(output_count).collect(),
            Self::Subset(rows) => {
                rows.iter().map(|&row| values[row as usize * output_count + output_index]).collect()
            }
        };
        (0..output_count).map(gather_output).collect()
    }
}
