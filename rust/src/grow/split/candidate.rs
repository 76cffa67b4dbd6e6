//! A candidate split in terms of bins, and the total order on candidates.
//!
//! The highest gain is best. Ties go to the candidate that XGBoost enumerates first: the lowest
//! feature; then missing values right, lowest boundary first; then missing values left, highest
//! boundary first. Because the order is total, candidates can be compared in any order and on any
//! thread.

use crate::bins::BinSplit;
use crate::data::CategorySet;
use crate::kernels::gradient::GradientSum;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SplitLocation {
    pub feature: usize,
    /// Whether missing values go left.
    pub default_left: bool,
    /// The first bin that goes right, or the first rank in a sorted column. It is 0 for a
    /// categorical feature.
    pub boundary: u32,
}

impl SplitLocation {
    /// Returns a key that sorts in XGBoost's enumeration order.
    fn get_enumeration_key(self) -> (usize, bool, u32) {
        let boundary_key = if self.default_left { !self.boundary } else { self.boundary };
        (self.feature, self.default_left, boundary_key)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct SplitCandidate {
    pub location: SplitLocation,
    /// `None` for a numeric feature.
    pub right_categories: Option<CategorySet>,
    pub left_sum: GradientSum,
    pub gain: f32,
}

impl SplitCandidate {
    pub fn from_categories(
        feature: usize,
        default_left: bool,
        right_categories: CategorySet,
        left_sum: GradientSum,
        gain: f32,
    ) -> Self {
        let location = SplitLocation { feature, default_left, boundary: 0 };
        Self { location, right_categories: Some(right_categories), left_sum, gain }
    }

    pub fn as_bin_split(&self) -> BinSplit<'_> {
        let SplitLocation { boundary, default_left, .. } = self.location;
        BinSplit { boundary, categories: self.right_categories.as_ref(), default_left }
    }

    pub fn is_better_than(&self, other: &Self) -> bool {
        self.gain > other.gain
            || (self.gain == other.gain
                && self.location.get_enumeration_key() < other.location.get_enumeration_key())
    }
}
