//! The interface between the grower and the split finders.

use super::candidate::{SplitCandidate, SplitLocation};
use crate::bins::{BinStorage, SortedColumn};
use crate::error::Result;
use crate::grow::context::GrowContext;
use crate::grow::node::OpenNode;
use crate::kernels::partition::split_mask::{RowSelection, ThresholdRule, mask_by_threshold};
use crate::model::SplitCondition;

pub(crate) trait SplitFinder: Send + Sync {
    /// Finds the best valid split of each of `nodes`, which are either the root alone or
    /// consecutive pairs of siblings.
    fn find_best_splits(
        &mut self,
        context: GrowContext,
        nodes: &[OpenNode],
    ) -> Result<Vec<Option<SplitInfo>>>;
}

/// A selected split, both in terms of bins and in terms of feature values.
pub(crate) struct SplitInfo {
    pub candidate: SplitCandidate,
    pub condition: SplitCondition,
}

impl SplitInfo {
    /// Completes `candidate`. `get_threshold` is called only if its feature is numeric.
    pub(super) fn new(
        candidate: SplitCandidate,
        get_threshold: impl FnOnce(SplitLocation) -> f32,
    ) -> Self {
        let condition = match &candidate.right_categories {
            Some(categories) => SplitCondition::Categories(categories.clone()),
            None => SplitCondition::Threshold(get_threshold(candidate.location)),
        };
        Self { candidate, condition }
    }

    /// Sets the bit in `mask` of each of `rows` that goes right, and clears the others.
    pub fn compute_mask(&self, storage: &BinStorage, rows: RowSelection, mask: &mut [u64]) {
        let SplitLocation { feature, default_left, .. } = self.candidate.location;
        let bin_split = self.candidate.as_bin_split();
        match (storage, &self.condition) {
            (BinStorage::Hist(bins), _) => {
                bins.columns[feature].compute_split_mask(bin_split, rows, mask)
            }
            (BinStorage::Exact(bins), SplitCondition::Categories(_)) => {
                bins.columns[feature].compute_split_mask(bin_split, rows, mask)
            }
            (BinStorage::Exact(bins), SplitCondition::Threshold(threshold)) => {
                // The boundary is recomputed from the threshold, because out-of-bag rows can lie
                // between the two in-bag values that it separates.
                let column = bins.get_numeric(feature);
                let boundary = column.values.partition_point(|value| value < threshold) as u32;
                let rule =
                    ThresholdRule { boundary, missing_bin: SortedColumn::NO_RANK, default_left };
                mask_by_threshold(&column.ranks, rule, rows, mask);
            }
            (BinStorage::Sparse(bins), _) => {
                let feature = bins.find_feature(feature).expect("a split feature has bins");
                feature.compute_split_mask(bin_split, rows, mask);
            }
        }
    }
}

/// Computes the exact method's threshold from the largest non-missing value that goes left and the
/// smallest that goes right. If a side has none, the split separates non-missing from missing
/// values.
pub(crate) fn compute_exact_threshold(left_max: Option<f32>, right_min: Option<f32>) -> f32 {
    let get_gap = |value: f32| value.abs() + 1e-6;
    match (left_max, right_min) {
        (Some(left_max), Some(right_min)) => {
            let sum = left_max + right_min;
            let midpoint = if sum.is_finite() { sum * 0.5 } else { left_max.midpoint(right_min) };
            // The midpoint of adjacent floats can round down, and would then separate nothing.
            if midpoint > left_max { midpoint } else { right_min }
        }
        (Some(left_max), None) => left_max + get_gap(left_max),
        (None, Some(right_min)) => right_min - get_gap(right_min),
        (None, None) => {
            unreachable!("the child without the missing values has a non-missing value")
        }
    }
}
