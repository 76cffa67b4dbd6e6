//! Evaluation metrics, with XGBoost's definitions.
//!
//! Formulas use `p` for the prediction, `y` for the label and `w` for the sample weight.

mod auc;
mod definition;
mod evaluate;
mod parse;
mod pointwise;
mod ranking;
mod targets;
mod validate;

pub use definition::{Metric, PointwiseMetric, RankingMetric};
pub(crate) use evaluate::{Predictions, PreparedMetric};
pub(crate) use targets::EvalTargets;
