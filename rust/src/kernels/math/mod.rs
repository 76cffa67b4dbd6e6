//! Floating-point functions with bitwise identical results on every platform.

pub(crate) mod elementary;
pub(crate) mod exact_sum;
pub(crate) mod exp;
pub(super) mod rounding;
pub(super) mod sort_key;
pub(crate) mod special;
