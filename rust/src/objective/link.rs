//! Link functions: conversion of a base score to a margin, and of margins to predictions.

use super::expectile;
use super::pointwise::sigmoid;
use super::softmax::apply_softmax;
use crate::kernels::math::elementary::{exp_m1, ln_1p};
use crate::kernels::math::exp::exp;
use crate::kernels::math::special::exp64;
use crate::kernels::run_vectorized;
use crate::params::{Link, Objective, Property};

/// XGBoost's lower bound on a probability, and on a score under [`Property::BoundedBaseScore`].
const MIN_BASE_SCORE: f32 = 1e-6;

impl Objective {
    /// Clamps `base_score` to the range in which XGBoost applies the objective's link.
    pub(crate) fn clamp_base_score(self, base_score: f32) -> f32 {
        if self.has_property(Property::BoundedBaseScore) {
            base_score.max(MIN_BASE_SCORE)
        } else if self.link(1) == Link::Sigmoid {
            clamp_probability(base_score)
        } else {
            base_score
        }
    }

    /// Converts the base score of each output to a margin by applying the link function.
    pub(crate) fn compute_base_margins(self, base_scores: &[f32]) -> Vec<f32> {
        let map_scores = |link: fn(f32) -> f32| base_scores.iter().copied().map(link).collect();
        match self.link(base_scores.len()) {
            Link::Exp => map_scores(f32::ln),
            Link::Expm1 => map_scores(ln_1p),
            Link::Sigmoid => map_scores(logit),
            Link::CumulativeSoftplus => expectile::encode_gaps(base_scores),
            Link::Identity | Link::Sort | Link::Step | Link::Softmax => base_scores.to_vec(),
        }
    }

    /// Converts `margins` to predictions in place. `margins` is row-major, with `output_count`
    /// values per row. `is_legacy` selects the arithmetic of XGBoost before 3.5.
    pub(crate) fn apply_inverse_link(
        self,
        margins: &mut [f32],
        output_count: usize,
        is_legacy: bool,
    ) {
        match self.link(output_count) {
            Link::Identity => {}
            Link::Sort => {
                for row_margins in margins.chunks_mut(output_count) {
                    row_margins.sort_unstable_by(f32::total_cmp);
                }
            }
            Link::Exp if is_legacy && self == Self::Aft => map_in_place(
                margins,
                #[inline(always)]
                |margin| exp64(margin.into()) as f32,
            ),
            // Training bounds only the margins of its own rows. XGBoost predicts infinity here.
            Link::Exp if self == Self::Cox => map_in_place(
                margins,
                #[inline(always)]
                |margin| exp(margin).clamp(0.0, f32::MAX),
            ),
            Link::Exp => map_in_place(margins, exp),
            // The bounds keep `ln(1 + prediction)` finite.
            Link::Expm1 => map_in_place(
                margins,
                #[inline(always)]
                |margin| exp_m1(margin).clamp((-1.0f32).next_up(), f32::MAX),
            ),
            Link::CumulativeSoftplus => expectile::accumulate_gaps(margins, output_count),
            Link::Sigmoid => map_in_place(margins, sigmoid),
            Link::Step => map_in_place(margins, |margin| f32::from(margin > 0.0)),
            Link::Softmax => apply_softmax(margins, output_count),
        }
    }
}

pub(super) fn clamp_probability(probability: f32) -> f32 {
    probability.clamp(MIN_BASE_SCORE, 1.0 - MIN_BASE_SCORE)
}

/// Computes `ln(p / (1 - p))`.
pub(super) fn logit(probability: f32) -> f32 {
    -(1.0 / probability - 1.0).ln()
}

fn map_in_place(margins: &mut [f32], inverse_link: impl Fn(f32) -> f32) {
    run_vectorized(
        #[inline(always)]
        || {
            for margin in margins {
                *margin = inverse_link(*margin);
            }
        },
    );
}
