//! Parameters that have one entry per feature.

/// Per-feature constraints, by feature index. A list is empty if its parameter is unset.
#[derive(Debug, Default)]
pub struct FeatureConstraints {
    /// 1 if the margin must not decrease with the feature, -1 if it must not increase, otherwise 0.
    pub monotone: Vec<i8>,
    /// The sets of features that may occur together on a path from the root to a leaf.
    pub interaction_sets: Vec<Vec<u32>>,
    /// Relative probabilities for column sampling.
    pub feature_weights: Vec<f64>,
}

impl FeatureConstraints {
    pub fn get_monotone_sign(&self, feature: usize) -> i8 {
        self.monotone.get(feature).copied().unwrap_or(0)
    }

    pub fn has_monotone_constraints(&self) -> bool {
        self.monotone.iter().any(|&sign| sign != 0)
    }
}
