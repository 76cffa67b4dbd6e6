//! Objective functions: base scores, gradients, links and line searches.
//!
//! The arithmetic matches XGBoost's in the order and the precision of each operation.
//!
//! Formulas use `m` for the margin, `y` for the label, `w` for the sample weight and `L` for the
//! loss. `g` and `h` are the gradient and the hessian of `L` with respect to `m`.

mod aft;
mod base_score;
mod cox;
mod dcg;
mod expectile;
mod lambdarank;
mod line_search;
mod link;
mod loss;
mod normal;
mod one_vs_rest;
mod permutation;
mod pointwise;
mod quantile;
mod rowwise;
mod smoothing;
mod softmax;

pub(crate) use aft::AftLoss;
pub(crate) use cox::CoxLoss;
pub(crate) use dcg::DcgCache;
pub(crate) use expectile::compute_asymmetric_weight;
pub(crate) use line_search::{LineSearchRow, Regularization};
pub(crate) use loss::Loss;
pub(crate) use one_vs_rest::OneVsRestLogOdds;
pub(crate) use pointwise::sigmoid;
#[cfg(feature = "python")]
pub(crate) use softmax::sum_class_weights;
