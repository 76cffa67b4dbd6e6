//! Rounding to the nearest integer by addition. Unlike a cast, it vectorizes on every instruction
//! set.

/// `1.5 · 2⁵²`. For `|x| < 2⁵¹`, the sum `x + ROUNDING_SHIFT` has a ULP of 1, so the addition
/// rounds `x` to the nearest integer and stores that integer in the low bits of the significand.
pub(super) const ROUNDING_SHIFT: f64 = (3u64 << 51) as f64;

/// Rounds `value` to the nearest integer, with ties to even. Requires `|value| < 2⁵¹`.
#[inline(always)]
pub(crate) fn round_to_i64(value: f64) -> i64 {
    (value + ROUNDING_SHIFT).to_bits().wrapping_sub(ROUNDING_SHIFT.to_bits()) as i64
}
