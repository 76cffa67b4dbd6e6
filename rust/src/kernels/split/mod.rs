//! Vectorized filters that reject split candidates.

pub(crate) mod gain_filter;
pub(crate) mod prefilter;
