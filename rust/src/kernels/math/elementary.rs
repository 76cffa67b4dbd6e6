//! `exp_m1`, `ln_1p`, `tanh` and `hypot` for `f32`, bitwise identical on every platform to the
//! functions that XGBoost calls in glibc 2.40 and earlier on x86-64.
//!
//! The first three use the methods of fdlibm, whose results are not correctly rounded, so the order
//! of the operations matters. Every case is computed and one is selected, so that loops vectorize.

use std::f32::consts::LOG2_E;

/// `ln 2 = LN_2_HIGH + LN_2_LOW`. The product of the first term and an exponent is exact.
const LN_2_HIGH: f32 = f32::from_bits(0x3f31_7180);
const LN_2_LOW: f32 = f32::from_bits(0x3717_f7d1);
const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// Evaluates `x·(c₁ + x·(c₂ + …))`. `coefficient_bits` has the bit patterns of `c₁, c₂, …`.
#[inline(always)]
fn evaluate_series<const N: usize>(coefficient_bits: [u32; N], x: f32) -> f32 {
    let mut sum = x * f32::from_bits(coefficient_bits[N - 1]);
    for index in (0..N - 1).rev() {
        sum = x * (f32::from_bits(coefficient_bits[index]) + sum);
    }
    sum
}

/// Multiplies a normal `value` by `2^exponent`. The result must be normal.
#[inline(always)]
fn scale_by_power_of_two(value: f32, exponent: i32) -> f32 {
    f32::from_bits(value.to_bits().wrapping_add_signed(exponent << MANTISSA_BITS))
}

/// Computes `eˣ - 1`.
///
/// With `k = round(x / ln 2)` and `r = x - k·ln 2`, the result is `2ᵏ·(1 + r - e) - 1`, where the
/// correction `e = r - (eʳ - 1)` is a rational function of `r`.
#[inline(always)]
pub(crate) fn exp_m1(x: f32) -> f32 {
    const SERIES: [u32; 5] = [0xbd08_8889, 0x3ad0_0d01, 0xb8a6_70cd, 0x3686_7e54, 0xb457_edbb];
    const HALF_LN_2: f32 = f32::from_bits(0x3eb1_7218);
    const THREE_HALVES_LN_2: f32 = f32::from_bits(0x3f85_1592);
    /// The smallest argument whose result overflows.
    const OVERFLOW_THRESHOLD: f32 = f32::from_bits(0x42b1_7218);
    /// `1.5 · 2²³`. Adding it stores a small integer in the low bits of the significand.
    const INTEGER_SHIFT: f32 = 12_582_912.0;

    // Below -20, the result rounds to -1.
    let clamped = x.clamp(-20.0, OVERFLOW_THRESHOLD);
    let magnitude = clamped.abs();
    let nearest = (LOG2_E * magnitude + 0.5).trunc();
    let nonzero = if magnitude < THREE_HALVES_LN_2 { 1.0 } else { nearest };
    let k = if magnitude > HALF_LN_2 { nonzero.copysign(x) } else { 0.0 };
    let exponent = (k + INTEGER_SHIFT).to_bits().wrapping_sub(INTEGER_SHIFT.to_bits()) as i32;
    let high = clamped - k * LN_2_HIGH;
    let low = k * LN_2_LOW;
    let r = high - low;
    let rounding_error = (high - r) - low;

    let half_r = 0.5 * r;
    let half_square = r * half_r;
    let series = 1.0 + evaluate_series(SERIES, half_square);
    let t = 3.0 - series * half_r;
    let quotient = half_square * ((series - t) / (6.0 - r * t));
    let e = (r * (quotient - rounding_error) - rounding_error) - half_square;

    // Each range of `k` subtracts the 1 at the step where that loses the least precision.
    let inverse_power = scale_by_power_of_two(1.0, exponent.wrapping_neg());
    let for_one = if r < -0.25 { -2.0 * (e - (r + 0.5)) } else { 1.0 + 2.0 * (r - e) };
    let for_small = scale_by_power_of_two((1.0 - inverse_power) - (e - r), exponent);
    let for_medium = scale_by_power_of_two((r - (e + inverse_power)) + 1.0, exponent);
    let mut result = scale_by_power_of_two(1.0 - (e - r), exponent) - 1.0;
    result = if (2..23).contains(&exponent) { for_small } else { result };
    result = if (23..=56).contains(&exponent) { for_medium } else { result };
    result = if exponent == 1 { for_one } else { result };
    result = if exponent == -1 { 0.5 * (r - e) - 0.5 } else { result };
    result = if exponent == 0 { r - e } else { result };
    // The product is infinity for a large `x`, and NaN for NaN.
    if x < OVERFLOW_THRESHOLD { result.copysign(x) } else { x * f32::MAX }
}

/// Computes `ln(1 + x)`.
///
/// With `1 + x = 2ᵏ·(1 + f)` and `1 + f` between `√½` and `√2`, the result is
/// `k·ln 2 + 2·atanh(f / (2 + f))`, plus a correction for the rounding of `1 + x`.
#[inline(always)]
pub(crate) fn ln_1p(x: f32) -> f32 {
    const SERIES: [u32; 7] =
        [0x3f2a_aaab, 0x3ecc_cccd, 0x3e92_4925, 0x3e63_8e29, 0x3e3a_3325, 0x3e1c_d04f, 0x3e17_8897];
    /// From `√½ - 1` to `√2 - 1`, `f` is `x` itself.
    const MIN_UNREDUCED: f32 = f32::from_bits(0xbe95_f61f);
    const MAX_UNREDUCED: f32 = f32::from_bits(0x3ed4_13d6);
    const SQRT_HALF_BITS: i32 = 0x3f35_04f7;
    /// From this argument on, the rounding of `1 + x` is not corrected.
    const MIN_UNCORRECTED: f32 = (1u64 << 53) as f32;

    let is_unreduced = (MIN_UNREDUCED..=MAX_UNREDUCED).contains(&x);
    let sum = 1.0 + x;
    let sum_exponent = sum.to_bits().cast_signed().wrapping_sub(SQRT_HALF_BITS) >> MANTISSA_BITS;
    let exponent = if is_unreduced { 0 } else { sum_exponent };
    let f = if is_unreduced { x } else { scale_by_power_of_two(sum, -exponent) - 1.0 };
    let rounding_error = if sum >= 2.0 { 1.0 - (sum - x) } else { x - (sum - 1.0) };
    let correction = if exponent != 0 && x < MIN_UNCORRECTED { rounding_error / sum } else { 0.0 };
    let k = exponent as f32;
    let low = k * LN_2_LOW + correction;

    let half_square = 0.5 * f * f;
    let s = f / (2.0 + f);
    let series_tail = half_square - (s * (half_square + evaluate_series(SERIES, s * s)) + low);
    // Within three ULPs below a power of two, fdlibm uses a cubic polynomial instead.
    let cubic_tail = half_square * (1.0 - 2.0 / 3.0 * f) - low;
    let uses_cubic = !is_unreduced && (-1.5 * f32::EPSILON..=0.0).contains(&f);
    let result = k * LN_2_HIGH - (if uses_cubic { cubic_tail } else { series_tail } - f);

    let non_finite_result = if x >= -1.0 { x * f32::INFINITY } else { f32::NAN };
    if x > -1.0 && x < f32::INFINITY { result.copysign(x) } else { non_finite_result }
}

/// Computes `tanh x` from `e²ˣ - 1`.
#[inline(always)]
pub(crate) fn tanh(x: f32) -> f32 {
    // Above 22, the result rounds to 1.
    let magnitude = x.abs().clamp(0.0, 22.0);
    // The argument is negative if `magnitude < 1`. With a branch here, the compiler would emit
    // `exp_m1` twice.
    let t = exp_m1((2.0 * magnitude).copysign(magnitude - 1.0));
    let is_large = t > 0.0;
    let quotient = if is_large { 2.0 } else { -t } / (t + 2.0);
    if is_large { 1.0 - quotient } else { quotient }.copysign(x)
}

/// Computes `√(x² + y²)` in `f64`, where the squares cannot overflow or underflow.
#[inline(always)]
pub(crate) fn hypot(x: f32, y: f32) -> f32 {
    let x = f64::from(x);
    let y = f64::from(y);
    (x * x + y * y).sqrt() as f32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::run_vectorized;

    /// Returns whether the platform's math library is one that this module reproduces. From 2.41
    /// on, glibc rounds these functions correctly.
    fn has_reference_libm() -> bool {
        #[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
        {
            // SAFETY: glibc returns a pointer to a static, null-terminated string.
            let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) };
            version.to_bytes() < b"2.41".as_slice()
        }
        #[cfg(not(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64")))]
        false
    }

    /// Compares `function`, in a vectorized loop, with `platform_function`. The inputs are every
    /// 257th `f32`, and the values near each power of two and near 1 below it.
    fn assert_matches_platform(function: impl Fn(f32) -> f32, platform_function: fn(f32) -> f32) {
        let near_powers = (0..512u32)
            .flat_map(|high_bits| {
                (-8..8).map(move |ulps| (high_bits << 23).wrapping_add_signed(ulps))
            })
            .map(f32::from_bits)
            .flat_map(|x| [x, x - 1.0]);
        let inputs: Vec<_> =
            (0..=u32::MAX).step_by(257).map(f32::from_bits).chain(near_powers).collect();
        let mut outputs = inputs.clone();
        run_vectorized(
            #[inline(always)]
            || outputs.iter_mut().for_each(|x| *x = function(*x)),
        );
        let max_ulp_error = if has_reference_libm() { 0 } else { 3 };
        for (x, actual) in inputs.into_iter().zip(outputs) {
            let expected = platform_function(x);
            let ulp_error = actual.to_bits().abs_diff(expected.to_bits());
            let are_both_nan = actual.is_nan() && expected.is_nan();
            assert!(are_both_nan || ulp_error <= max_ulp_error, "{x:e}: {actual:e}, {expected:e}");
        }
    }

    #[test]
    fn exp_m1_matches_platform() {
        assert_matches_platform(exp_m1, f32::exp_m1);
    }

    #[test]
    fn ln_1p_matches_platform() {
        assert_matches_platform(ln_1p, f32::ln_1p);
    }

    #[test]
    fn tanh_matches_platform() {
        assert_matches_platform(tanh, f32::tanh);
    }

    #[test]
    fn hypot_matches_platform() {
        assert_matches_platform(|x| hypot(x, 0.7), |x| x.hypot(0.7));
        assert_matches_platform(|x| hypot(x, 0.3 * x), |x| x.hypot(0.3 * x));
    }
}
