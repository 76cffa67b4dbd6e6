//! Kernels for TreeSHAP.

pub(crate) mod compare;
pub(crate) mod tree_shap;
