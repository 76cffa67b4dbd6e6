//! Bounds on leaf weights that enforce `monotone_constraints`.
//!
//! A split on a constrained feature sets a bound at the midpoint of its children's weights. That
//! bound separates every leaf below the left child from every leaf below the right child.

use crate::params::FeatureConstraints;

/// Returns whether the weights of a left and a right child are ordered as `monotone_sign` requires.
#[inline(always)]
pub(super) fn is_monotone(monotone_sign: i8, [left_weight, right_weight]: [f32; 2]) -> bool {
    match monotone_sign {
        0 => true,
        1.. => left_weight <= right_weight,
        _ => left_weight >= right_weight,
    }
}

/// The interval of weights that a node and its descendants may have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WeightBounds {
    lower: f32,
    upper: f32,
}

impl WeightBounds {
    pub const UNBOUNDED: Self = Self { lower: f32::MIN, upper: f32::MAX };

    /// Returns the bounds of a root, or `None` if no feature has a monotone constraint.
    pub fn for_root(constraints: &FeatureConstraints) -> Option<Self> {
        constraints.has_monotone_constraints().then_some(Self::UNBOUNDED)
    }

    #[inline]
    pub fn clamp(self, weight: f32) -> f32 {
        weight.clamp(self.lower, self.upper)
    }

    /// Returns the bounds of the left and right child, given their unclamped `child_weights` and
    /// the `monotone_sign` of the split feature.
    pub fn get_child_bounds(self, monotone_sign: i8, child_weights: [f32; 2]) -> [Self; 2] {
        let [left_weight, right_weight] = child_weights.map(|weight| self.clamp(weight));
        let midpoint = left_weight + 0.5 * (right_weight - left_weight);
        let midpoint = midpoint.max(self.lower).min(self.upper);
        let below_midpoint = Self { upper: midpoint, ..self };
        let above_midpoint = Self { lower: midpoint, ..self };
        match monotone_sign {
            0 => [self, self],
            1.. => [below_midpoint, above_midpoint],
            _ => [above_midpoint, below_midpoint],
        }
    }
}
