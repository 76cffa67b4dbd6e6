//! The scans of a numeric feature: one for each side that its missing values can take.

use crate::bins::{BinLayout, SortedColumn};
use crate::grow::histogram::prefix_sums::FeaturePrefixSums;
use crate::kernels::gradient::BinStats;
use crate::kernels::split::gain_filter::PrefixSums;

/// The splits of one feature that send missing values to the same side.
#[derive(Clone, Copy)]
pub(super) struct FeatureScan<'a, T> {
    pub feature: usize,
    pub default_left: bool,
    /// The left child at each boundary, including the missing values if `default_left`.
    pub left_stats: PrefixSums<'a, T>,
}

/// The sides to which a finder tries sending a feature's missing values.
///
/// The `missing` argument of each constructor describes the node's rows with a missing value.
#[derive(Clone, Copy)]
pub(crate) struct MissingDirections {
    tries_right: bool,
    tries_left: bool,
}

impl MissingDirections {
    /// Left loses ties to right, so it is redundant unless `missing` changes the sums.
    fn new<T: BinStats>(tries_right: bool, missing: T) -> Self {
        Self { tries_right, tries_left: !tries_right || missing != T::zeroed() }
    }

    pub fn for_hist<T: BinStats>(missing: T) -> Self {
        Self::new(true, missing)
    }

    /// XGBoost's exact method tries right only if the whole column, not just the node, has a
    /// missing value and more than one distinct non-missing value.
    fn for_exact<T: BinStats>(has_missing: bool, has_distinct_values: bool, missing: T) -> Self {
        Self::new(has_missing && has_distinct_values, missing)
    }

    pub fn for_sorted_column<T: BinStats>(column: &SortedColumn, missing: T) -> Self {
        let has_distinct_values = column.has_distinct_values(0..column.values.len());
        Self::for_exact(column.has_missing(), has_distinct_values, missing)
    }

    pub fn for_sparse_feature<T: BinStats>(layout: BinLayout, is_exact: bool, missing: T) -> Self {
        if is_exact {
            Self::for_exact(layout.has_missing, layout.bin_count > 1, missing)
        } else {
            Self::for_hist(missing)
        }
    }

    /// Yields the values of `default_left` to try, in XGBoost's order.
    pub fn iter_default_left(self) -> impl Iterator<Item = bool> {
        [self.tries_right.then_some(false), self.tries_left.then_some(true)].into_iter().flatten()
    }

    pub(super) fn iter_scans<T: BinStats>(
        self,
        FeaturePrefixSums { feature, non_missing, missing }: FeaturePrefixSums<'_, T>,
    ) -> impl Iterator<Item = FeatureScan<'_, T>> {
        self.iter_default_left().map(move |default_left| {
            let offset = non_missing.offset - if default_left { missing } else { T::zeroed() };
            FeatureScan { feature, default_left, left_stats: PrefixSums { offset, ..non_missing } }
        })
    }
}
