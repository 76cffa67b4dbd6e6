//! Prediction with a trained ensemble.
//!
//! [`Predictor`] compiles the ensemble once (`compile`, `top_subtree`). It then reads the input in
//! blocks of rows and evaluates the trees on each block (`block`).
//!
//! A margin starts at the base margin and accumulates the leaf values in tree order, in f32, so the
//! result is bitwise identical to XGBoost's.

mod block;
mod compile;
mod predictor;
mod request;
mod staged;
mod top_subtree;

pub use predictor::Predictor;
pub use request::{OutputKind, PredictRequest};
pub use staged::StagedPredictor;
