//! Parameters of tree growth, of row and column sampling, and of DART.

use super::enums::{GrowPolicy, NormalizeType, SampleType, SamplingMethod};

/// The parameters of a single tree. Floats are `f32`, as in XGBoost.
#[derive(Clone, Copy, Debug)]
pub struct TreeParams {
    pub learning_rate: f32,
    pub grow_policy: GrowPolicy,
    pub max_depth: Option<usize>,
    pub max_leaves: Option<usize>,
    pub reg_lambda: f32,
    pub reg_alpha: f32,
    pub gamma: f32,
    pub min_child_weight: f32,
    pub min_samples_leaf: usize,
    pub max_delta_step: Option<f32>,
    /// A feature with fewer categories than this gets one-versus-rest splits.
    pub max_cat_to_onehot: usize,
    /// Any other categorical split sends fewer categories than this to one side.
    pub max_cat_threshold: usize,
}

impl TreeParams {
    /// Returns whether split finding needs the row count of each child.
    pub(crate) fn needs_row_counts(&self) -> bool {
        self.min_samples_leaf > 1
    }

    /// Returns whether each split of a feature with `category_count` categories isolates one.
    pub(crate) fn uses_one_hot_splits(&self, category_count: usize) -> bool {
        category_count < self.max_cat_to_onehot
    }

    /// Returns the equivalent parameters for gradients and leaf weights multiplied by `scale`.
    pub(crate) fn rescale(self, scale: f64) -> Self {
        let apply_scale = |value: f32| f64::from(value) * scale;
        Self {
            reg_alpha: apply_scale(self.reg_alpha) as f32,
            gamma: (apply_scale(self.gamma) * scale) as f32,
            max_delta_step: self.max_delta_step.map(|limit| apply_scale(limit) as f32),
            ..self
        }
    }
}

impl Default for TreeParams {
    fn default() -> Self {
        Self {
            learning_rate: 0.3,
            grow_policy: GrowPolicy::Depthwise,
            max_depth: Some(6),
            max_leaves: None,
            reg_lambda: 1.0,
            reg_alpha: 0.0,
            gamma: 0.0,
            min_child_weight: 1.0,
            min_samples_leaf: 1,
            max_delta_step: None,
            max_cat_to_onehot: u32::MAX as usize,
            max_cat_threshold: 64,
        }
    }
}

/// The fractions of the rows and features that are sampled for a tree.
#[derive(Clone, Copy, Debug)]
pub struct SamplingParams {
    pub subsample: f32,
    pub method: SamplingMethod,
    pub colsample_bytree: f32,
    pub colsample_bylevel: f32,
    pub colsample_bynode: f32,
    pub seed: i64,
    /// Whether each round seeds the generator again, from `seed` and the round index.
    pub seed_per_iteration: bool,
}

impl SamplingParams {
    pub fn samples_rows(&self) -> bool {
        self.subsample < 1.0
    }

    pub fn samples_features(&self) -> bool {
        self.colsample_bytree * self.colsample_bylevel * self.colsample_bynode < 1.0
    }
}

impl Default for SamplingParams {
    fn default() -> Self {
        Self {
            subsample: 1.0,
            method: SamplingMethod::Uniform,
            colsample_bytree: 1.0,
            colsample_bylevel: 1.0,
            colsample_bynode: 1.0,
            seed: 0,
            seed_per_iteration: false,
        }
    }
}

/// How DART drops earlier trees in a round, and how it renormalizes afterward.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DartParams {
    pub rate_drop: f32,
    /// The probability that a round skips dropout.
    pub skip_drop: f32,
    /// Whether a round that does not skip dropout drops at least one tree.
    pub one_drop: bool,
    pub sample_type: SampleType,
    pub normalize_type: NormalizeType,
}
