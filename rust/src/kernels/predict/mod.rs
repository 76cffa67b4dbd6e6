//! Kernels that find the leaf that each row reaches in a tree.
//!
//! - [`predicated`] applies every split of a small tree to a block of rows.
//! - [`traversal`] follows child indices, for large trees and for small numbers of rows.
//! - [`category_table`] evaluates categorical splits for both.

pub(crate) mod category_table;
pub(crate) mod predicated;
pub(crate) mod traversal;
