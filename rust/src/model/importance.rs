//! Split-based feature importance.

use std::collections::BTreeMap;

use super::ensemble::Ensemble;
use super::tree::NodeRef;

/// Totals over the splits on one feature. The field names are values of `importance_type`.
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct Importance {
    /// The number of splits.
    pub weight: f64,
    /// The sum of their gains, on the scale of the user's labels.
    pub total_gain: f64,
    /// The sum of their covers.
    pub total_cover: f64,
}

impl Ensemble {
    /// Returns the importances by feature index. Features that no split uses are omitted.
    pub fn compute_importances(&self) -> BTreeMap<u32, Importance> {
        let mut importances = BTreeMap::<_, Importance>::new();
        for tree in &self.trees {
            for NodeRef { node, .. } in tree.iter_preorder() {
                let Some(split) = &node.split else { continue };
                let importance = importances.entry(split.feature).or_default();
                importance.weight += 1.0;
                importance.total_gain += self.unscale_gain(tree, split);
                importance.total_cover += f64::from(node.cover);
            }
        }
        importances
    }
}
