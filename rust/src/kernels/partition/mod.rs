//! Partitioning of the rows of a node.

pub(crate) mod bitset;
pub(crate) mod indices;
pub(crate) mod split_mask;
