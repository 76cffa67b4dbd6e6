//! Special functions in `f64`.
//!
//! They are branchless, so that loops over them vectorize. They do not call the system's math
//! library, so their results are bitwise identical on every platform.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, TAU};

use super::rounding::ROUNDING_SHIFT;

/// Evaluates a polynomial at `x` by Horner's method. `coefficients` start at the highest degree.
#[inline(always)]
fn evaluate_polynomial<const N: usize>(coefficients: [f64; N], x: f64) -> f64 {
    coefficients[1..].iter().fold(coefficients[0], |sum, coefficient| sum * x + coefficient)
}

/// Computes `eˣ` to within 2 ULP. Returns 0 for `x < -708`, and saturates at `x = 709`.
///
/// With `k = round(x / ln 2)`, `eˣ = 2ᵏ · exp(x - k ln 2)`. The second factor is a Taylor series.
#[inline(always)]
pub(crate) fn exp64(x: f64) -> f64 {
    // ln 2 = LN_2_HIGH + LN_2_LOW. The first term has 20 bits, so `k * LN_2_HIGH` is exact.
    const LN_2_HIGH: f64 = 726_817.0 / 1_048_576.0;
    const LN_2_LOW: f64 = 4.749_325_039_031_672_6e-7;
    const TAYLOR_COEFFICIENTS: [f64; 14] = {
        let mut coefficients = [1.0; 14];
        let mut degree = 1;
        while degree < 14 {
            coefficients[13 - degree] = coefficients[14 - degree] / degree as f64;
            degree += 1;
        }
        coefficients
    };
    let clamped = x.clamp(-708.0, 709.0);
    let shifted = clamped * LOG2_E + ROUNDING_SHIFT;
    let k = shifted - ROUNDING_SHIFT;
    let remainder = clamped - k * LN_2_HIGH - k * LN_2_LOW;
    let power = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    evaluate_polynomial(TAYLOR_COEFFICIENTS, remainder) * if x < -708.0 { 0.0 } else { power }
}

/// Computes `ln x` for a positive, normal `x`, with a relative error of about 1e-10.
///
/// With `x = m · 2ᵉ` and `m` near 1, the series of `ln m = 2 atanh((m - 1) / (m + 1))` converges
/// in a few terms.
#[inline(always)]
pub(crate) fn ln(x: f64) -> f64 {
    const ATANH_SERIES: [f64; 6] = [2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0];
    let exponent = (x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) >> 32) as i32 >> 20;
    let m = f64::from_bits(x.to_bits().wrapping_sub((exponent as u64) << 52));
    let ratio = (m - 1.0) / (m + 1.0);
    ratio * evaluate_polynomial(ATANH_SERIES, ratio * ratio) + f64::from(exponent) * LN_2
}

/// Computes `ln x!` for a real `x >= 0`, with an error of about 1e-9.
///
/// It evaluates Stirling's series for `(x + 6)!`, and divides out the six additional factors.
#[inline(always)]
pub(crate) fn ln_factorial(x: f64) -> f64 {
    const STIRLING_SERIES: [f64; 4] = [-1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0];
    let n = x + 6.0;
    let product = (x + 1.0) * (x + 2.0) * (x + 3.0) * (x + 4.0) * (x + 5.0) * n;
    let series = evaluate_polynomial(STIRLING_SERIES, 1.0 / (n * n));
    (n + 0.5) * ln(n) - n + series / n + ln(TAU.sqrt() / product)
}

/// Returns the PDF and the CDF of the standard normal distribution at `z`.
///
/// The CDF is `(1 + erf) / 2`, with `erf` rounded first as in XGBoost. Its error bound of 1e-16 is
/// therefore absolute, not relative.
#[inline(always)]
pub(crate) fn normal_pdf_cdf(z: f64) -> (f64, f64) {
    // Interpolates `erfc(x) · exp(x²)` for x in [0, 6], at Chebyshev nodes of (x - 3) / (x + 3).
    #[rustfmt::skip]
    const ERFCX_COEFFICIENTS: [f64; 19] = [
        -1.1194382877771012e-08, -1.1020487050346526e-07, -3.986771661697101e-07,
        -3.930144730300112e-07, 1.2424066961151949e-06, 2.146772173006056e-06,
        -7.962426888254932e-06, -1.285998407416855e-05, 6.405418474854186e-05,
        4.525468578951527e-05, -0.0005970618259925815, 0.0007077465012785561,
        0.004269136332174619, -0.024392499321270803, 0.07166583719787115,
        -0.15011593650073177, 0.24560380171233284, -0.32623356004303744, 0.17900115118138996,
    ];
    let gaussian = exp64(-z * z / 2.0);
    let x = (z.abs() * FRAC_1_SQRT_2).min(6.0);
    let erf = 1.0 - gaussian * evaluate_polynomial(ERFCX_COEFFICIENTS, (x - 3.0) / (x + 3.0));
    let pdf = gaussian * TAU.sqrt().recip();
    let cdf = 0.5 * (1.0 + erf.copysign(z));
    (pdf, cdf)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp64_matches_std() {
        for x in (-70_000..70_000).map(|index| f64::from(index) / 99.0) {
            assert!(exp64(x).to_bits().abs_diff(x.exp().to_bits()) <= 2, "{x}");
        }
        assert_eq!(exp64(0.0), 1.0);
        assert_eq!(exp64(f64::NEG_INFINITY), 0.0);
    }

    #[test]
    fn ln_matches_std() {
        for x in (-70_000..70_000).map(|index| (f64::from(index) / 99.0).exp()) {
            assert!((ln(x) - x.ln()).abs() <= 1e-10 * x.ln().abs(), "{x}");
        }
    }

    #[test]
    fn ln_factorial_matches_sum_of_logarithms() {
        let mut expected = 0.0;
        for x in (0..1000).map(f64::from) {
            expected += x.max(1.0).ln();
            assert!((ln_factorial(x) - expected).abs() <= 1e-9 * expected.max(1.0), "{x}");
        }
    }

    #[test]
    fn normal_cdf_matches_integral_of_pdf() {
        let step_size = 1.0 / 1024.0;
        let mut integral = 0.0;
        for z in (-10_240..10_240).map(|index| f64::from(index) * step_size) {
            let (_, cdf) = normal_pdf_cdf(z);
            assert!((cdf - integral).abs() < 1e-13, "{z}");
            // Simpson's rule on [z, z + step_size].
            let [(start, _), (middle, _), (end, _)] =
                [0.0, 0.5, 1.0].map(|fraction| normal_pdf_cdf(z + fraction * step_size));
            integral += (start + 4.0 * middle + end) * step_size / 6.0;
        }
    }
}
