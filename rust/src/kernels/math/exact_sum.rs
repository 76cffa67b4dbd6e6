//! Exact floating-point summation, whose result is independent of the order and the grouping.
//!
//! The accumulator is a fixed-point integer that covers the entire range of `f64` (a
//! superaccumulator). Adding one term to it is scalar code, so a block of terms is first reduced
//! to a few terms with the same exact sum:
//!
//! ```text
//! while any term is nonzero:
//!     round every term to a multiple of one power of two    # the high parts
//!     add the sum of the high parts to the accumulator      # that sum is exact in f64
//!     subtract each high part from its term                 # also exact
//! ```
//!
//! The accumulator plus the remaining terms is invariant. Two or three passes are typical.

use bytemuck::{Pod, Zeroable};

use crate::kernels::run_vectorized;

const DIGIT_BITS: u32 = 32;
/// Enough digits for the range from the smallest subnormal `f64` to any sum of `f64::MAX` terms.
const DIGIT_COUNT: usize = 68;
/// The maximum number of terms that are reduced together.
const BLOCK_SIZE: usize = 4096;
const LANE_COUNT: usize = 16;

/// An exact sum of `f64` terms. Two sums are merged by element-wise `i64` addition.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ExactSum {
    /// The sum in base 2³² and in units of 2⁻¹⁰⁷⁴, least significant digit first. A digit can take
    /// 2³¹ additions before its carry must be propagated.
    digits: [i64; DIGIT_COUNT],
    /// The number of terms that are +∞ or NaN.
    positive_infinity_count: i64,
    /// The number of terms that are -∞ or NaN.
    negative_infinity_count: i64,
}

impl Default for ExactSum {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl std::iter::Sum for ExactSum {
    fn sum<I: Iterator<Item = Self>>(partial_sums: I) -> Self {
        partial_sums.fold(Self::default(), |sum, other| Self {
            digits: std::array::from_fn(|index| sum.digits[index] + other.digits[index]),
            positive_infinity_count: sum.positive_infinity_count + other.positive_infinity_count,
            negative_infinity_count: sum.negative_infinity_count + other.negative_infinity_count,
        })
    }
}

impl ExactSum {
    pub fn from_terms(terms: impl IntoIterator<Item = f64>) -> Self {
        let mut sum = Self::default();
        let mut terms = terms.into_iter();
        let mut block = vec![];
        loop {
            block.clear();
            block.extend(terms.by_ref().take(BLOCK_SIZE));
            sum.add_slice(&mut block);
            if block.len() < BLOCK_SIZE {
                return sum;
            }
        }
    }

    pub fn add(&mut self, term: f64) {
        if !term.is_finite() {
            self.positive_infinity_count += i64::from(term != f64::NEG_INFINITY);
            self.negative_infinity_count += i64::from(term != f64::INFINITY);
            return;
        }
        // |term| = significand · 2^bit_offset, in units of 2⁻¹⁰⁷⁴.
        let bits = term.abs().to_bits();
        let bit_offset = ((bits >> 52) as u32).saturating_sub(1);
        let significand = bits - (u64::from(bit_offset) << 52);
        // The aligned significand spans at most three digits.
        let aligned = u128::from(significand) << (bit_offset % DIGIT_BITS);
        let first_digit_index = (bit_offset / DIGIT_BITS) as usize;
        let sign = if term < 0.0 { -1 } else { 1 };
        for (digit, offset) in self.digits[first_digit_index..].iter_mut().zip(0..3) {
            *digit += sign * i64::from((aligned >> (DIGIT_BITS * offset)) as u32);
        }
    }

    /// Adds all `terms`, and overwrites them with unspecified values.
    pub fn add_slice(&mut self, terms: &mut [f64]) {
        for block in terms.chunks_mut(BLOCK_SIZE) {
            let (vectors, remainder) = block.as_chunks_mut::<LANE_COUNT>();
            remainder.iter().for_each(|&term| self.add(term));
            while let Some(high_sum) = run_vectorized(
                #[inline(always)]
                || extract_high_parts(vectors),
            ) {
                self.add(high_sum);
            }
            // Nonzero terms remain only if they are outside the range of `extract_high_parts`.
            if vectors.as_flattened().iter().fold(false, |any, &term| any | (term != 0.0)) {
                vectors.as_flattened().iter().for_each(|&term| self.add(term));
            }
        }
    }

    /// Propagates the carries. Equal sums then have equal digits, and only the most significant
    /// digit can be negative.
    pub fn normalize(mut self) -> Self {
        for index in 0..DIGIT_COUNT - 1 {
            self.digits[index + 1] += self.digits[index] >> DIGIT_BITS;
            self.digits[index] &= (1 << DIGIT_BITS) - 1;
        }
        self
    }

    /// Converts the sum to `f64`. The error is at most 1 ULP, and zero if the sum is representable.
    pub fn to_f64(self) -> f64 {
        let sum = self.normalize();
        let scale_digit = |(digit, index): (i64, i32)| {
            // The scale 2^(32 · index - 1074) can be out of range, but its square root is not.
            let sqrt_scale = 2f64.powi(16 * index - 537);
            digit as f64 * sqrt_scale * sqrt_scale
        };
        match (sum.positive_infinity_count > 0, sum.negative_infinity_count > 0) {
            (true, true) => f64::NAN,
            (true, false) => f64::INFINITY,
            (false, true) => f64::NEG_INFINITY,
            _ if sum.digits[DIGIT_COUNT - 1] < 0 => {
                -Self { digits: sum.digits.map(|digit| -digit), ..sum }.to_f64()
            }
            _ => sum.digits.into_iter().zip(0..).map(scale_digit).sum(),
        }
    }
}

/// Subtracts the high part from each term of `vectors`, and returns the exact sum of those parts.
///
/// Returns `None` if the largest magnitude is zero, subnormal, close to overflow or not finite.
#[inline(always)]
fn extract_high_parts(vectors: &mut [[f64; LANE_COUNT]]) -> Option<f64> {
    let max_abs_bits =
        vectors.as_flattened().iter().fold(0, |max_bits, term| max_bits.max(term.abs().to_bits()));
    // `shift` needs a ULP below the largest term and a finite magnitude above it.
    let exponent = Some(max_abs_bits >> 52).filter(|exponent| (1..2000).contains(exponent))?;
    // `shift` is 1.5 times a power of two that exceeds any sum of the block. Adding it rounds a
    // term to a multiple of its ULP.
    let shift = f64::from_bits((exponent + 2 + u64::from(BLOCK_SIZE.ilog2())) << 52 | 1 << 51);
    let mut sums = [0.0; LANE_COUNT];
    for vector in vectors {
        for (sum, term) in sums.iter_mut().zip(vector) {
            let high_part = (*term + shift) - shift;
            *sum += high_part;
            *term -= high_part;
        }
    }
    Some(sums.iter().sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sum_matches_integer_sum_in_any_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        for exponent in [-1074, -1000, -60, 0, 900] {
            let unit = 2f64.powi(exponent / 2) * 2f64.powi(exponent / 2);
            let integers: Vec<_> = (0..9001)
                .map(|_| i128::from(rng.i64(-1 << 53..1 << 53)) << rng.u32(..50))
                .collect();
            let expected = integers.iter().sum::<i128>() as f64 * unit;
            let mut terms: Vec<_> = integers.iter().map(|&integer| integer as f64 * unit).collect();
            let actual = ExactSum::from_terms(terms.clone()).to_f64();
            assert!((actual - expected).abs() <= expected.abs() * 2.0 * f64::EPSILON);

            rng.shuffle(&mut terms);
            let mut regrouped = ExactSum::from_terms(terms.split_off(777));
            terms.iter().for_each(|&term| regrouped.add(term));
            assert_eq!(regrouped.to_f64(), actual);
        }
    }

    #[test]
    fn extreme_terms_cancel_and_non_finite_terms_propagate() {
        let sum_with_padding =
            |terms: &[f64]| ExactSum::from_terms(terms.iter().copied().chain([0.5; 40])).to_f64();
        assert_eq!(sum_with_padding(&[f64::MAX, 1e-300, -f64::MAX, -20.0]), 1e-300);
        assert_eq!(sum_with_padding(&[f64::NEG_INFINITY]), f64::NEG_INFINITY);
        assert!(sum_with_padding(&[f64::NAN]).is_nan());
        assert!(sum_with_padding(&[f64::INFINITY, f64::NEG_INFINITY]).is_nan());
    }
}
