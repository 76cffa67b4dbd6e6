//! A leaf of the growing tree that has not been expanded yet.

use super::monotone::WeightBounds;
use crate::kernels::gradient::GradientSum;

#[derive(Clone, Copy, Debug)]
pub(crate) struct OpenNode {
    pub id: usize,
    /// `None` for the root.
    pub parent_id: Option<usize>,
    pub depth: usize,
    /// The number of in-bag rows in all shards. In distributed training this is an estimate,
    /// unless `min_samples_leaf` needs the exact count.
    pub row_count: usize,
    /// The sum over the node's rows and over all outputs of the tree.
    pub sum: GradientSum,
    /// `None` without monotone constraints. In a multi-output tree, the split finder keeps the
    /// bounds of each output instead.
    pub bounds: Option<WeightBounds>,
    /// Whether the node has the rows and the hessian sum for two children.
    pub can_split: bool,
    /// Whether `max_depth` allows the node's children to be split.
    pub children_can_split: bool,
}

impl OpenNode {
    pub fn is_root(&self) -> bool {
        self.parent_id.is_none()
    }
}
