//! A conservative `f32` approximation of the gain filter's test, which runs before that test.
//!
//! Let `HL` and `HR` be the children's hessian sums, each including λ. With `T = HL + HR` and
//! `μ = G / T`, the children's score is
//!
//! ```text
//! G² / T + (GL - μ·HL)² · T / (HL · HR)
//! ```
//!
//! The score therefore exceeds the threshold if and only if
//!
//! ```text
//! (GL - μ·HL)² > c · HL · HR,    where c = (score_threshold - G² / T) / T
//! ```
//!
//! This form has no catastrophic cancellation, so the high 32 bits of the sums and `f32` arithmetic
//! suffice, which doubles the number of lanes. The test has no false negatives: every rounding
//! error is bounded in favor of the split, and omitting α can only increase the score.

use fearless_simd::prelude::*;

use crate::kernels::gradient::{BinStats, GradientSum};

/// The fixed-point value of 1 in the high half of a sum.
const HIGH_HALF_UNIT: f64 = (1u64 << 32) as f64;
/// A multiple of the relative error of one `f32` operation.
const RELATIVE_ERROR: f64 = 1.0 / (1 << 21) as f64;

/// The constants of the test for one node.
///
/// `h` denotes the left child's hessian sum minus `min_hessian`. It, `max_h`, `error_bound` and
/// the hessian bases are in multiples of [`HIGH_HALF_UNIT`]; the other sums are in fixed point.
#[derive(Clone, Copy, Debug)]
pub(super) struct GainPrefilter {
    /// The point on `GL = μ·HL` where `h = 0`. It is subtracted from the left child's sums.
    origin: GradientSum,
    /// The largest `h` for which the right child meets `min_hessian`, rounded up.
    max_h: u32,
    /// `μ`.
    mean: f32,
    /// An upper bound on the absolute error of `GL - μ·HL`.
    error_bound: f32,
    /// `HL >= left_hessian_base + h`.
    left_hessian_base: f32,
    /// `HR >= right_hessian_base - h`.
    right_hessian_base: f32,
    /// `G² / T`.
    base_score: f64,
    /// `T`.
    total_hessian: f64,
    /// `1 / √c`, rounded up. Infinity makes every split pass.
    inverse_sqrt_c: f32,
}

impl GainPrefilter {
    /// Creates the prefilter of a node with the sums `total`. It rejects no split by its score
    /// until [`Self::set_score_threshold`] is called.
    pub fn new(total: GradientSum, lambda: f64, min_hessian: i64) -> Self {
        let total_hessian = total.h as f64 + 2.0 * lambda;
        let mean = total.g as f64 / total_hessian;
        let min_child_hessian = min_hessian as f64 + lambda;
        let hessian_range = total.h.saturating_sub(min_hessian.saturating_mul(2)).max(0);
        let hessian_error = 1.0 + RELATIVE_ERROR * total_hessian / HIGH_HALF_UNIT;
        let max_child_hessian = total_hessian - min_child_hessian;
        Self {
            origin: GradientSum { g: (mean * min_child_hessian) as i64, h: min_hessian },
            max_h: (hessian_range >> 32) as u32 + 1,
            mean: mean as f32,
            error_bound: (2.0 + 2.0 * mean.abs() * hessian_error) as f32,
            left_hessian_base: (min_child_hessian / HIGH_HALF_UNIT - hessian_error) as f32,
            right_hessian_base: (max_child_hessian / HIGH_HALF_UNIT - hessian_error) as f32,
            base_score: mean * total.g as f64,
            total_hessian,
            inverse_sqrt_c: f32::INFINITY,
        }
    }

    /// Sets the score that a split must exceed. The test is disabled if `T` or `c` is outside the
    /// range that `f32` handles.
    pub fn set_score_threshold(&mut self, score_threshold: f64) {
        let is_in_range = (64.0..1e12).contains(&(self.total_hessian / HIGH_HALF_UNIT));
        let inverse_c = self.total_hessian / (score_threshold - self.base_score);
        let inverse_sqrt_c = inverse_c.sqrt() * (1.0 + 2.0 * RELATIVE_ERROR);
        self.inverse_sqrt_c = if is_in_range && inverse_sqrt_c > 1e-30 {
            inverse_sqrt_c as f32
        } else {
            f32::INFINITY
        };
    }

    /// Advances `start` past each vector of `S::i32s::LEN` boundaries in which no split passes, and
    /// returns it. The result is `>= boundary_count` if no remaining split passes.
    ///
    /// The left child of boundary `i` is `prefix_sums[i] - offset`. `prefix_sums` must have padding
    /// after the last boundary.
    #[inline(always)]
    pub fn skip_rejected<S: Simd, T: BinStats>(
        &self,
        simd: S,
        prefix_sums: &[T],
        boundary_count: usize,
        offset: GradientSum,
        mut start: usize,
    ) -> usize {
        let origin = offset + self.origin;
        let origin_g = (origin.g >> 32) as i32;
        let origin_h = (origin.h >> 32) as i32;
        let splat = |value: f32| S::f32s::splat(simd, value);
        while start < boundary_count {
            let (g, h) = T::load_high_halves(simd, &prefix_sums[start..]);
            let g = g - origin_g;
            let h = h - origin_h;
            // The unsigned comparison also rejects a negative `h`.
            let meets_min_hessian = h.bitcast::<S::u32s>().simd_le(self.max_h);
            let g: S::f32s = g.to_float();
            let h: S::f32s = h.to_float();
            let deviation = h.mul_add(splat(-self.mean), g).abs();
            // An upper bound on `|GL - μ·HL| / √c`.
            let scaled = deviation
                .mul_add(splat(self.inverse_sqrt_c), splat(self.error_bound * self.inverse_sqrt_c));
            let is_rejected = (scaled * scaled)
                .simd_le((h + self.left_hessian_base) * (splat(self.right_hessian_base) - h));
            let passes = meets_min_hessian & !is_rejected;
            if passes.any_true()
                && (passes.to_bitmask().trailing_zeros() as usize) < boundary_count - start
            {
                return start;
            }
            start += S::i32s::LEN;
        }
        start
    }
}
