//! Finds the best split of each open node.
//!
//! `finder` is the interface to the grower, and `factory` chooses among its implementations:
//! `hist`, `exact`, `sparse` and `multi_output`.

pub(super) mod candidate;
pub(super) mod categorical;
mod exact;
pub(super) mod factory;
pub(super) mod finder;
mod hist;
mod multi_output;
pub(super) mod node_ranks;
pub(super) mod rules;
pub(super) mod scan;
mod selector;
mod sparse;
mod sparse_candidates;
