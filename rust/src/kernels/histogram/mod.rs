//! Histogram accumulation.

pub(crate) mod dense;
pub(crate) mod sparse;
pub(crate) mod tile;
