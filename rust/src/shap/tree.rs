//! Precomputes the row-independent data that SHAP values need from a tree.

use crate::error::{Result, bail};
use crate::kernels::shap::tree_shap::{MAX_POINTS_PER_PASS, ShapSplit};
use crate::model::{NodeRef, SplitCondition, Tree};

/// The limit on distinct features in a root-to-leaf path. The cost is quadratic in their number.
const MAX_PATH_FEATURES: usize = 2048;

pub(super) struct ShapTree {
    /// In preorder, left child first.
    pub splits: Vec<ShapSplit>,
    /// Parallel to `splits`.
    pub split_infos: Vec<ShapSplitInfo>,
    pub depth: usize,
    /// The maximum number of distinct features on a root-to-leaf path.
    pub path_feature_count: usize,
    /// The cover-weighted mean of the leaf values.
    pub expected_value: f64,
}

/// The fields of a split that the quadrature kernel does not read.
pub(super) struct ShapSplitInfo {
    pub condition: SplitCondition,
    pub default_left: bool,
    /// The number of splits in the subtree, including this one.
    pub subtree_split_count: u32,
    /// Each child's expected value minus that of this node.
    pub expected_value_deltas: [f64; 2],
}

/// The size of a quadrature rule. `point_count` is a multiple of `points_per_pass`.
pub(super) struct QuadratureSize {
    pub point_count: usize,
    pub points_per_pass: usize,
}

#[derive(Clone, Copy, Default)]
struct SubtreeStats {
    /// Each child's fraction of the cover.
    cover_fractions: [f64; 2],
    expected_value: f64,
    split_count: u32,
}

/// An ancestor of the current node in the preorder traversal.
struct Ancestor {
    split_index: usize,
    /// The slot of the ancestor's child on the current path.
    child_slot: u32,
}

/// A distinct column among the ancestors' splits.
struct PathColumn {
    column: u32,
    /// The depth of the deepest ancestor that splits on `column`.
    last_depth: usize,
}

impl ShapTree {
    /// Preprocesses `tree`. `tree_index` identifies it in error messages.
    ///
    /// `used_features` must be sorted and include the tree's features. The column of a feature is
    /// its index in `used_features`.
    pub fn new(tree: &Tree, tree_index: usize, used_features: &[u32]) -> Result<Self> {
        let preorder: Vec<_> = tree.iter_preorder().collect();
        let subtree_stats = compute_subtree_stats(tree, tree_index, &preorder)?;
        let root_stats = subtree_stats[0];
        let mut shap_tree = Self {
            splits: Vec::with_capacity(root_stats.split_count as usize),
            split_infos: Vec::with_capacity(root_stats.split_count as usize),
            depth: 0,
            path_feature_count: 0,
            expected_value: root_stats.expected_value,
        };
        let mut ancestors = Vec::<Ancestor>::new();
        let mut path_columns = Vec::<PathColumn>::new();
        for NodeRef { id, depth, node } in preorder {
            // Backtrack to the parent, undoing each finished split's update of `path_columns`.
            for finished in ancestors.drain(depth..).rev() {
                match shap_tree.splits[finished.split_index] {
                    ShapSplit { previous_slot: 0, .. } => drop(path_columns.pop()),
                    ShapSplit { previous_slot, column_position, .. } => {
                        let previous_depth = (previous_slot as usize - 1) / 2;
                        path_columns[column_position as usize - 1].last_depth = previous_depth;
                    }
                }
            }
            // `child_slot` starts one below the left child's slot, and advances for each child.
            let slot = ancestors.last_mut().map_or(0, |parent| {
                parent.child_slot += 1;
                parent.child_slot
            });
            let Some(split) = &node.split else { continue };

            let column = used_features.partition_point(|&feature| feature < split.feature) as u32;
            let ancestor_column_count = path_columns.len();
            let path_index = path_columns
                .iter()
                .position(|path_column| path_column.column == column)
                .unwrap_or(ancestor_column_count);
            let mut previous_slot = 0;
            if let Some(path_column) = path_columns.get_mut(path_index) {
                previous_slot = ancestors[path_column.last_depth].child_slot;
                path_column.last_depth = depth;
            } else {
                path_columns.push(PathColumn { column, last_depth: depth });
            }
            if path_columns.len() > MAX_PATH_FEATURES {
                bail!(
                    "feature contributions support at most {MAX_PATH_FEATURES} distinct features \
                     on a root-to-leaf path, but tree {tree_index} has more. Set max_depth to \
                     limit the depth of the trees."
                );
            }
            let split_index = shap_tree.splits.len();
            ancestors.push(Ancestor { split_index, child_slot: 2 * depth as u32 });

            let stats = subtree_stats[id];
            let child_values = split.children().map(|child_id| {
                let child = &tree.nodes[child_id];
                if child.is_leaf() { child.value } else { 1.0 }
            });
            shap_tree.splits.push(ShapSplit {
                column,
                slot,
                previous_slot,
                ancestor_column_count: ancestor_column_count as u32,
                column_position: path_index as u32 + 1,
                cover_fractions: stats.cover_fractions,
                child_values,
            });
            shap_tree.split_infos.push(ShapSplitInfo {
                condition: split.condition.clone(),
                default_left: split.default_left,
                subtree_split_count: stats.split_count,
                expected_value_deltas: split
                    .children()
                    .map(|child_id| subtree_stats[child_id].expected_value - stats.expected_value),
            });
            shap_tree.depth = shap_tree.depth.max(depth + 1);
            shap_tree.path_feature_count = shap_tree.path_feature_count.max(path_columns.len());
        }
        Ok(shap_tree)
    }

    /// Returns the size of a rule that is exact for this tree and divides into equal kernel passes.
    pub fn get_quadrature_size(&self) -> QuadratureSize {
        let min_point_count = self.path_feature_count.div_ceil(2).max(1);
        let pass_count = min_point_count.div_ceil(MAX_POINTS_PER_PASS);
        let points_per_pass = min_point_count.div_ceil(pass_count);
        QuadratureSize { point_count: pass_count * points_per_pass, points_per_pass }
    }
}

/// Computes the statistics of each node's subtree, indexed by node id.
///
/// Cover fractions are relative to the sum of the children's covers, not to the parent's cover, so
/// they sum to 1 even if a model file is inconsistent.
fn compute_subtree_stats(
    tree: &Tree,
    tree_index: usize,
    preorder: &[NodeRef],
) -> Result<Vec<SubtreeStats>> {
    let mut stats = vec![SubtreeStats::default(); tree.nodes.len()];
    for &NodeRef { id, node, .. } in preorder.iter().rev() {
        let Some(split) = &node.split else {
            stats[id].expected_value = node.value.into();
            continue;
        };
        let [left_cover, right_cover] = split.children().map(|child| tree.nodes[child].cover);
        let cover_sum = f64::from(left_cover) + f64::from(right_cover);
        if !(left_cover >= 0.0 && right_cover >= 0.0 && cover_sum > 0.0 && cover_sum.is_finite()) {
            bail!(
                "cannot compute feature contributions: the children of node {id} in tree \
                 {tree_index} have covers {left_cover} and {right_cover}. Covers weight the \
                 children, so they must be finite, non-negative and not both 0."
            );
        }
        let left_fraction = f64::from(left_cover) / cover_sum;
        let right_fraction = f64::from(right_cover) / cover_sum;
        let [left, right] = split.children().map(|child| stats[child]);
        stats[id] = SubtreeStats {
            cover_fractions: [left_fraction, right_fraction],
            expected_value: left_fraction * left.expected_value
                + right_fraction * right.expected_value,
            split_count: 1 + left.split_count + right.split_count,
        };
    }
    Ok(stats)
}
