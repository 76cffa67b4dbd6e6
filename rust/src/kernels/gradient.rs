//! Gradient pairs, and the fixed-point types in which they are summed.
//!
//! Integer addition is associative, so the sums are bitwise identical for any thread count and any
//! vector width. The arithmetic wraps: a prefix sum may overflow, and the difference of two prefix
//! sums is still exact.

use std::iter::Sum;
use std::ops::{Add, Sub};

use bytemuck::{Pod, Zeroable};
use fearless_simd::{i64x2, i64x4, prelude::*};

use super::math::rounding::round_to_i64;
use super::run_vectorized;

/// The gradient and the hessian of one row.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(8))]
pub(crate) struct GradientPair {
    pub g: f32,
    pub h: f32,
}

impl GradientPair {
    /// Returns the maximum absolute gradient and the maximum absolute hessian of `pairs`.
    pub fn max_abs(pairs: &[Self]) -> Self {
        run_vectorized(
            #[inline(always)]
            || Self {
                g: max_abs(pairs.iter().map(|pair| pair.g)),
                h: max_abs(pairs.iter().map(|pair| pair.h)),
            },
        )
    }
}

/// Returns the maximum absolute value of `values`, or NaN if any value is NaN.
#[inline(always)]
pub(crate) fn max_abs(values: impl Iterator<Item = f32>) -> f32 {
    // Non-negative floats have the order of their bit patterns, in which NaN exceeds infinity.
    f32::from_bits(values.fold(0, |max_bits, value| max_bits.max(value.abs().to_bits())))
}

/// Converts one tree's gradient pairs to fixed point. Both scales are powers of two.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GradientQuantizer {
    pub gradient_scale: f64,
    pub hessian_scale: f64,
}

impl GradientQuantizer {
    /// Chooses the largest scales at which a sum of `row_count` pairs, each bounded in magnitude by
    /// `max_abs`, cannot overflow.
    pub fn new(row_count: usize, max_abs: GradientPair) -> Self {
        // `round_to_i64` requires a magnitude below 2⁵¹.
        let bits_per_row = (62 - row_count.next_power_of_two().ilog2() as i32).min(50);
        let compute_scale = |bound: f32| {
            // `bound < 2^exponent`.
            let exponent = (f64::from(bound.max(f32::MIN_POSITIVE)).to_bits() >> 52) as i32 - 1022;
            2f64.powi(bits_per_row - exponent)
        };
        Self { gradient_scale: compute_scale(max_abs.g), hessian_scale: compute_scale(max_abs.h) }
    }

    /// Rounds `pair` to fixed point. A positive hessian becomes at least 1, and a negative one 0.
    #[inline(always)]
    pub fn quantize(self, pair: GradientPair) -> GradientSum {
        let h = round_to_i64(f64::from(pair.h) * self.hessian_scale).max(i64::from(pair.h > 0.0));
        let g = round_to_i64(f64::from(pair.g) * self.gradient_scale);
        GradientSum { g, h }
    }

    /// Quantizes each of `pairs` into `output`.
    pub fn quantize_slice(self, pairs: &[GradientPair], output: &mut [GradientSum]) {
        run_vectorized(
            #[inline(always)]
            || output.iter_mut().zip(pairs).for_each(|(slot, &pair)| *slot = self.quantize(pair)),
        );
    }

    /// Quantizes each of `pairs` and returns their sum.
    #[inline(always)]
    pub fn sum_quantized(self, pairs: impl Iterator<Item = GradientPair>) -> GradientSum {
        run_vectorized(
            #[inline(always)]
            || pairs.fold(GradientSum::default(), |sum, pair| sum + self.quantize(pair)),
        )
    }
}

/// The statistics that a histogram stores for each bin.
pub(crate) trait BinStats:
    Pod + PartialEq + Add<Output = Self> + Sub<Output = Self> + Send + Sync
{
    /// Creates the statistics of one row from its quantized gradient pair.
    fn from_row(pair: GradientSum) -> Self;

    /// Creates the statistics of a node. A field that the arguments do not determine is zero.
    fn from_node(sum: GradientSum, row_count: usize) -> Self;

    fn sum(self) -> GradientSum;

    /// Returns the number of rows, or `None` if this type does not count rows.
    fn row_count(self) -> Option<usize>;

    /// Returns whether the row count is zero or, without a row count, whether both sums are zero.
    #[inline(always)]
    fn is_empty(self) -> bool {
        self.row_count().map_or(self.sum() == GradientSum::default(), |row_count| row_count == 0)
    }

    /// Adds `other` with one wrapping vector addition.
    fn add_simd<S: Simd>(self, simd: S, other: Self) -> Self;

    /// Loads the gradient sums and the hessian sums of the first `S::i64s::LEN` of `stats`.
    fn load_sums<S: Simd>(simd: S, stats: &[Self]) -> (S::i64s, S::i64s);

    /// Loads the high 32 bits of the gradient sums and of the hessian sums of the first
    /// `S::i32s::LEN` of `stats`.
    fn load_high_halves<S: Simd>(simd: S, stats: &[Self]) -> (S::i32s, S::i32s);
}

/// The fixed-point gradient sum and hessian sum of a set of rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(16))]
pub(crate) struct GradientSum {
    pub g: i64,
    pub h: i64,
}

/// Implements an element-wise wrapping operator for a type of `$field_count` `i64` fields.
macro_rules! impl_operator {
    ($stats:ty, $field_count:literal, $operator:ident::$method:ident, $wrapping_method:ident) => {
        impl $operator for $stats {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                let [lhs, rhs]: [[i64; $field_count]; 2] = bytemuck::cast([self, other]);
                bytemuck::cast::<[i64; $field_count], _>(std::array::from_fn(|i| {
                    lhs[i].$wrapping_method(rhs[i])
                }))
            }
        }
    };
}
impl_operator!(GradientSum, 2, Add::add, wrapping_add);
impl_operator!(GradientSum, 2, Sub::sub, wrapping_sub);
impl_operator!(ExtendedSum, 4, Add::add, wrapping_add);
impl_operator!(ExtendedSum, 4, Sub::sub, wrapping_sub);

impl Sum for GradientSum {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}

impl BinStats for GradientSum {
    #[inline(always)]
    fn from_row(pair: GradientSum) -> Self {
        pair
    }

    fn from_node(sum: GradientSum, _row_count: usize) -> Self {
        sum
    }

    #[inline(always)]
    fn sum(self) -> GradientSum {
        self
    }

    #[inline(always)]
    fn row_count(self) -> Option<usize> {
        None
    }

    #[inline(always)]
    fn add_simd<S: Simd>(self, simd: S, other: Self) -> Self {
        let to_vector = |stats| i64x2::load_array(simd, bytemuck::cast(stats));
        bytemuck::cast((to_vector(self) + to_vector(other)).to_array())
    }

    #[inline(always)]
    fn load_sums<S: Simd>(simd: S, stats: &[Self]) -> (S::i64s, S::i64s) {
        let [first, second] = load_vectors(simd, stats);
        first.deinterleave(second)
    }

    #[inline(always)]
    fn load_high_halves<S: Simd>(simd: S, stats: &[Self]) -> (S::i32s, S::i32s) {
        let [a, b] = load_vectors(simd, stats);
        let [c, d] = load_vectors(simd, &stats[S::i64s::LEN..]);
        pack_high_halves::<S>(a, b).deinterleave(pack_high_halves::<S>(c, d))
    }
}

/// A [`GradientSum`] with the additional statistics that bound the sum of any subset of its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(32))]
pub(crate) struct ExtendedSum {
    pub sum: GradientSum,
    /// The sum of the positive gradients.
    pub positive_g: i64,
    pub row_count: i64,
}

impl ExtendedSum {
    /// Loads the first `S::i64s::LEN` of `stats` as the vectors `[g, h, positive_g, row_count]`.
    #[inline(always)]
    pub fn load_fields<S: Simd>(simd: S, stats: &[Self]) -> [S::i64s; 4] {
        let [a, b, c, d] = load_vectors(simd, stats);
        let (even_fields_ab, odd_fields_ab) = a.deinterleave(b);
        let (even_fields_cd, odd_fields_cd) = c.deinterleave(d);
        let (g, positive_g) = even_fields_ab.deinterleave(even_fields_cd);
        let (h, row_count) = odd_fields_ab.deinterleave(odd_fields_cd);
        [g, h, positive_g, row_count]
    }
}

impl BinStats for ExtendedSum {
    #[inline(always)]
    fn from_row(pair: GradientSum) -> Self {
        Self { sum: pair, positive_g: pair.g.max(0), row_count: 1 }
    }

    fn from_node(sum: GradientSum, row_count: usize) -> Self {
        Self { sum, positive_g: 0, row_count: row_count as i64 }
    }

    #[inline(always)]
    fn sum(self) -> GradientSum {
        self.sum
    }

    #[inline(always)]
    fn row_count(self) -> Option<usize> {
        Some(self.row_count as usize)
    }

    #[inline(always)]
    fn add_simd<S: Simd>(self, simd: S, other: Self) -> Self {
        let to_vector = |stats| i64x4::load_array(simd, bytemuck::cast(stats));
        bytemuck::cast((to_vector(self) + to_vector(other)).to_array())
    }

    #[inline(always)]
    fn load_sums<S: Simd>(simd: S, stats: &[Self]) -> (S::i64s, S::i64s) {
        let [g, h, ..] = Self::load_fields(simd, stats);
        (g, h)
    }

    #[inline(always)]
    fn load_high_halves<S: Simd>(simd: S, stats: &[Self]) -> (S::i32s, S::i32s) {
        let (first_g, first_h) = Self::load_sums(simd, stats);
        let (second_g, second_h) = Self::load_sums(simd, &stats[S::i64s::LEN..]);
        (pack_high_halves::<S>(first_g, second_g), pack_high_halves::<S>(first_h, second_h))
    }
}

/// Packs the high 32 bits of each lane of `first` and then of `second` into one vector.
#[inline(always)]
fn pack_high_halves<S: Simd>(first: S::i64s, second: S::i64s) -> S::i32s {
    const { assert!(cfg!(target_endian = "little")) };
    first.bitcast::<S::i32s>().unzip_high(second.bitcast::<S::i32s>())
}

/// Loads the first `S::i64s::LEN` of `stats`, which have `N` fields each, as `N` vectors in memory
/// order.
#[inline(always)]
fn load_vectors<S: Simd, const N: usize>(simd: S, stats: &[impl Pod]) -> [S::i64s; N] {
    let lane_count = S::i64s::LEN;
    let fields: &[i64] = bytemuck::cast_slice(&stats[..lane_count]);
    let mut vectors = [S::i64s::splat(simd, 0); N];
    for (vector, chunk) in vectors.iter_mut().zip(fields.chunks_exact(lane_count)) {
        *vector = S::i64s::from_slice(simd, chunk);
    }
    vectors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantize_rounds_to_nearest_and_sums_do_not_overflow() {
        let mut rng = fastrand::Rng::with_seed(1);
        for row_count in [1, 5, 4096, 1_000_000, 1 << 31] {
            for bound in [1e-30, 0.25, 1.0, 3e18] {
                let quantizer =
                    GradientQuantizer::new(row_count, GradientPair { g: bound, h: bound });
                let extreme = quantizer.quantize(GradientPair { g: -bound, h: bound });
                assert!(i128::from(extreme.h) * row_count as i128 <= 1 << 62);
                assert!(extreme.h >= 1 << 30);
                assert_eq!(extreme.g, -extreme.h);

                let g = (rng.f32() - 0.5) * bound * 1e-6;
                let expected = (f64::from(g) * quantizer.gradient_scale).round_ties_even() as i64;
                let actual = quantizer.quantize(GradientPair { g, h: 0.0 });
                assert_eq!(actual, GradientSum { g: expected, h: 0 });
            }
        }
    }

    #[test]
    fn positive_hessian_never_quantizes_to_zero() {
        let quantizer = GradientQuantizer::new(1_000_000, GradientPair { g: 1.0, h: 0.25 });
        assert_eq!(quantizer.quantize(GradientPair { g: 0.0, h: 1e-30 }).h, 1);
    }
}
