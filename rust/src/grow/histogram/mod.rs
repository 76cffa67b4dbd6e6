//! Histograms of the gradients of a node's rows.
//!
//! `scheduler` decides which histograms are built, subtracted and cached. `builder` is its
//! interface to the two representations, `dense` and `sparse`.

mod builder;
pub(super) mod dense;
pub(super) mod prefix_sums;
pub(super) mod scheduler;
pub(super) mod sparse;
