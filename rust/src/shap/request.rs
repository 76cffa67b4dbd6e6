//! The arguments of a SHAP computation.

use std::ops::Range;

use crate::data::FeatureMatrix;

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum ShapMethod {
    /// The SHAP value of each feature, followed by the bias.
    Exact,
    /// The Saabas method: each split on the row's decision path attributes the change in the
    /// expected value to its feature.
    Approximate,
    /// A symmetric matrix of interaction values, whose rows sum to the [`Self::Exact`] values.
    Interactions,
}

pub struct ShapRequest<'a> {
    pub matrix: FeatureMatrix<'a>,
    pub method: ShapMethod,
    /// The boosting rounds to use, as [`crate::model::Ensemble::resolve_iteration_range`] returns.
    pub rounds: Range<usize>,
    /// Overrides the ensemble's base margins. Row-major, with shape (rows, outputs).
    pub base_margins: Option<&'a [f64]>,
}
