//! Rewrites splits on target-encoded columns as categorical splits on the original features.
//!
//! An encoded column maps each category to an integer bin, so a threshold on that column is a
//! partition of the categories. The rewritten model needs no encoder at prediction time.

use std::collections::BTreeMap;

use super::ensemble::Ensemble;
use super::tree::{SplitCondition, Tree};
use crate::data::{CategoryCounts, CategorySet};

/// Converts an ensemble that was trained on encoded columns to one that reads the user's features.
pub struct SplitRewriter {
    /// The number of original features.
    feature_count: usize,
    /// The category counts of the original features.
    category_counts: CategoryCounts,
    /// Keyed by column index in the training matrix.
    encoded_columns: BTreeMap<u32, EncodedColumn>,
}

/// A numeric column that replaced a categorical feature during training.
pub struct EncodedColumn {
    /// The original categorical feature.
    feature: u32,
    /// `partitions[bin]` is equivalent to the split that sends `bin` and all higher bins right.
    partitions: Vec<CategoryPartition>,
}

/// The categorical split that is equivalent to one threshold on an encoded column.
struct CategoryPartition {
    right_categories: CategorySet,
    default_left: bool,
    /// Whether `right_categories` went left under the threshold, so the children must be swapped.
    swaps_children: bool,
}

impl EncodedColumn {
    /// Precomputes the partition for every threshold. `bins` has the bin of each category,
    /// followed by the bin of missing values.
    pub fn new(feature: u32, bins: &[u8]) -> Self {
        let max_bin = bins.iter().copied().max().unwrap_or(0);
        let partitions = (0..=max_bin).map(|bin| CategoryPartition::new(bin, bins)).collect();
        Self { feature, partitions }
    }
}

impl CategoryPartition {
    /// Separates the categories whose bin is at least `threshold_bin` from the others.
    fn new(threshold_bin: u8, bins: &[u8]) -> Self {
        let (&missing_bin, category_bins) =
            bins.split_last().expect("the last bin is that of missing values");
        let category_count = category_bins.len();
        let upper_count = category_bins.iter().filter(|&&bin| bin >= threshold_bin).count();
        // A model file lists the categories that go right, so use the smaller side, unless it is
        // empty.
        let swaps_children =
            upper_count == 0 || (2 * upper_count > category_count && upper_count < category_count);
        let goes_right = |bin: u8| (bin >= threshold_bin) != swaps_children;
        let members = (0..)
            .zip(category_bins)
            .filter_map(|(category, &bin)| goes_right(bin).then_some(category));
        Self {
            right_categories: CategorySet::from_members(category_count, members),
            default_left: !goes_right(missing_bin),
            swaps_children,
        }
    }
}

impl SplitRewriter {
    /// Creates a rewriter for `feature_count` original features.
    ///
    /// `encoded_columns` is keyed by column index. Every other column is an original feature.
    pub fn new(
        feature_count: usize,
        category_counts: CategoryCounts,
        encoded_columns: BTreeMap<u32, EncodedColumn>,
    ) -> Self {
        Self { feature_count, category_counts, encoded_columns }
    }

    /// Returns the ensemble that predicts from the original features what `ensemble` predicts from
    /// the encoded columns.
    pub fn rewrite_ensemble(&self, ensemble: &Ensemble) -> Ensemble {
        let mut rewritten = ensemble.clone();
        rewritten.feature_count = self.feature_count;
        rewritten.category_counts = self.category_counts.clone();
        rewritten.trees.iter_mut().for_each(|tree| self.rewrite_tree(tree));
        rewritten
    }

    fn rewrite_tree(&self, tree: &mut Tree) {
        for node_id in 0..tree.nodes.len() {
            if let Some(split) = &mut tree.nodes[node_id].split
                && let Some(column) = self.encoded_columns.get(&split.feature)
                && let Some(threshold) = split.threshold()
            {
                let partition = &column.partitions[threshold.ceil() as usize];
                split.feature = column.feature;
                split.default_left = partition.default_left;
                split.condition = SplitCondition::Categories(partition.right_categories.clone());
                let [left, right] = split.children();
                if partition.swaps_children {
                    tree.nodes.swap(left, right);
                }
            }
        }
    }
}
