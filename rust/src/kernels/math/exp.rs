//! `exp` for `f32`, bitwise identical to glibc's `expf` on every platform.
//!
//! XGBoost calls `expf`, and boosting amplifies a difference of 1 ULP until splits change, so even
//! a correctly rounded `exp` diverges from it. This module uses glibc's method, in `f64` and
//! without branches so that loops over it vectorize:
//!
//! ```text
//! k  = round(32x / ln 2)
//! t  = x / ln 2 - k / 32        |t| <= 1/64
//! eˣ = 2^(k/32) · 2^t           a table lookup times a cubic polynomial
//! ```

use super::rounding::ROUNDING_SHIFT;

/// The bit pattern of `2^(i/32)`, for `i` in `0..32`.
#[rustfmt::skip]
const EXP2_TABLE: [u64; 32] = [
    0x3ff0000000000000, 0x3ff059b0d3158574, 0x3ff0b5586cf9890f, 0x3ff11301d0125b51,
    0x3ff172b83c7d517b, 0x3ff1d4873168b9aa, 0x3ff2387a6e756238, 0x3ff29e9df51fdee1,
    0x3ff306fe0a31b715, 0x3ff371a7373aa9cb, 0x3ff3dea64c123422, 0x3ff44e086061892d,
    0x3ff4bfdad5362a27, 0x3ff5342b569d4f82, 0x3ff5ab07dd485429, 0x3ff6247eb03a5585,
    0x3ff6a09e667f3bcd, 0x3ff71f75e8ec5f74, 0x3ff7a11473eb0187, 0x3ff82589994cce13,
    0x3ff8ace5422aa0db, 0x3ff93737b0cdc5e5, 0x3ff9c49182a3f090, 0x3ffa5503b23e255d,
    0x3ffae89f995ad3ad, 0x3ffb7f76f2fb5e47, 0x3ffc199bdd85529c, 0x3ffcb720dcef9069,
    0x3ffd5818dcfba487, 0x3ffdfc97337b9b5f, 0x3ffea4afa2a490da, 0x3fff50765b6e4540,
];

/// The coefficients of `t³`, `t²` and `t` in the approximation of `2^t`.
const CUBIC: [f64; 3] = [0.05550361559341535, 0.2402284522445722, 0.6931471806916203];

/// Computes `eˣ`.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Outside these bounds, the result underflows to zero or overflows to infinity.
    let scaled = f64::from(x.clamp(-110.0, 90.0)) * (32.0 * std::f64::consts::LOG2_E);
    let shifted = scaled + ROUNDING_SHIFT;
    let k = shifted.to_bits();
    let t = (scaled - (shifted - ROUNDING_SHIFT)) / 32.0;
    let power = f64::from_bits(EXP2_TABLE[k as usize % 32].wrapping_add((k / 32) << 52));
    let polynomial = (CUBIC[0] * t + CUBIC[1]) * (t * t) + (CUBIC[2] * t + 1.0);
    (polynomial * power) as f32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::run_vectorized;

    /// Yields `(x, exp(x))` for every 257th `f32` except NaN, computed in a vectorized loop.
    fn compute_samples() -> impl Iterator<Item = (f32, f32)> {
        let inputs: Vec<_> = (0..=u32::MAX).step_by(257).map(f32::from_bits).collect();
        let mut outputs = inputs.clone();
        run_vectorized(
            #[inline(always)]
            || outputs.iter_mut().for_each(|x| *x = exp(*x)),
        );
        inputs.into_iter().zip(outputs).filter(|(x, _)| !x.is_nan())
    }

    #[test]
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    fn exp_matches_glibc_bitwise() {
        for (x, actual) in compute_samples() {
            assert_eq!(actual.to_bits(), x.exp().to_bits(), "exp({x:e})");
        }
    }

    #[test]
    fn exp_is_accurate_to_one_ulp() {
        for (x, actual) in compute_samples() {
            let expected = f64::from(x).exp() as f32;
            assert!(actual.to_bits().abs_diff(expected.to_bits()) <= 1, "exp({x:e})");
        }
        assert!(exp(f32::NAN).is_nan());
        assert_eq!(exp(f32::NEG_INFINITY), 0.0);
        assert_eq!(exp(f32::INFINITY), f32::INFINITY);
    }
}
