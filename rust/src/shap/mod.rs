//! SHAP values: attributes each row's margin to its features, as XGBoost's path-dependent TreeSHAP.
//!
//! At a split on a feature outside the coalition, a row goes to both children in proportion to
//! their covers. Each row's sums are f64, in an order that depends only on the trees, so the result
//! is independent of the other rows, the thread count and the instruction set.

mod accumulator;
mod block;
mod explainer;
mod quadrature;
#[cfg(test)]
mod reference;
mod request;
mod tree;

pub use explainer::Explainer;
pub use request::{ShapMethod, ShapRequest};
