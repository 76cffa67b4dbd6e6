//! The trained model: an ensemble of trees whose splits store feature values, never bin indices.

mod ensemble;
mod importance;
mod target_encoding;
mod tree;

pub use ensemble::Ensemble;
pub use importance::Importance;
pub use target_encoding::{EncodedColumn, SplitRewriter};
pub use tree::{Node, NodeRef, NodeSplit, SplitCondition, Tree};
