//! The arguments of a prediction.

use std::ops::Range;

use crate::data::FeatureMatrix;

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum OutputKind {
    /// The base margin plus the sum of the leaf values.
    Margin,
    /// The margin transformed by the objective's inverse link: a mean or a probability.
    Response,
    /// The node id of the row's leaf in each tree.
    Leaf,
}

pub struct PredictRequest<'a> {
    pub matrix: FeatureMatrix<'a>,
    pub output_kind: OutputKind,
    /// The boosting rounds to use, as [`crate::model::Ensemble::resolve_iteration_range`] returns.
    pub rounds: Range<usize>,
    /// Overrides the ensemble's base margins. Row-major, with shape (rows, outputs).
    pub base_margins: Option<&'a [f64]>,
}
