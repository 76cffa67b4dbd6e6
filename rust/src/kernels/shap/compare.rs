//! Compares 64 values with a threshold, and packs the results into a bitmask.
//!
//! Each vector compare yields 16 bits, which are shifted to the position of their values.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use crate::kernels::get_simd_level;

/// Returns a mask in which bit `i` is set if `values[i] >= threshold`. That is false for NaN.
#[inline]
pub(crate) fn compare_ge_mask(values: &[f32; 64], threshold: f32) -> u64 {
    dispatch!(get_simd_level(), simd => compare_vectors(simd, values, threshold))
}

#[simd]
fn compare_vectors<S: Simd>(simd: S, values: &[f32; 64], threshold: f32) -> u64 {
    let threshold = f32x16::splat(simd, threshold);
    let mut mask = 0;
    for (index, values) in values.as_chunks::<16>().0.iter().enumerate() {
        mask |= f32x16::from_slice(simd, values).simd_ge(threshold).to_bitmask() << (16 * index);
    }
    mask
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compare_ge_mask_matches_scalar_comparison() {
        let mut rng = fastrand::Rng::with_seed(3);
        let choices = [f32::MIN, -1.0, 0.0, 0.5, f32::MAX, f32::NAN];
        for threshold in choices {
            let values = [(); 64].map(|()| rng.choice(choices).unwrap());
            let expected = (0..64).map(|i| u64::from(values[i] >= threshold) << i).sum::<u64>();
            assert_eq!(compare_ge_mask(&values, threshold), expected);
        }
    }
}
