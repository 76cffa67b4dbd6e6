//! A vectorized test that rejects the splits that cannot improve on the best split so far.
//!
//! Let `HL` and `HR` be the children's hessian sums, each including λ. The children's score is
//! `GL² / HL + GR² / HR`, which exceeds the threshold if and only if
//!
//! ```text
//! GL² · HR + GR² · HL > score_threshold · HL · HR
//! ```
//!
//! This form needs no division. The filter only rejects splits: few of them pass, and the caller
//! computes the exact gain of each one that does.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::prefilter::GainPrefilter;
use crate::kernels::get_simd_level;
use crate::kernels::gradient::{BinStats, ExtendedSum, GradientSum};

/// The parameters of the test for one node, in fixed-point units.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GainFilter {
    /// The sums of the node.
    pub total: GradientSum,
    lambda: f64,
    alpha: f64,
    /// The minimum hessian sum of a child.
    min_hessian: i64,
    /// The score that the children of a split must exceed.
    score_threshold: f64,
    prefilter: GainPrefilter,
}

/// An iterator over the indices that passed the filter in one vector.
#[derive(Debug)]
pub(crate) struct Matches {
    /// The index that corresponds to bit 0 of `mask`.
    start: usize,
    mask: u64,
    /// The index at which to resume the search.
    pub next_start: usize,
}

impl Matches {
    /// Collects the true lanes of `mask` whose index `start + lane` is less than `end`, if any.
    #[inline(always)]
    fn from_mask<S: Simd>(mask: S::mask64s, start: usize, end: usize) -> Option<Self> {
        if !mask.any_true() {
            return None;
        }
        let next_start = end.min(start + S::i64s::LEN);
        let mask = mask.to_bitmask() & ((1 << (next_start - start)) - 1);
        (mask != 0).then_some(Self { start, mask, next_start })
    }
}

impl Iterator for Matches {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let lane = (self.mask != 0).then(|| self.mask.trailing_zeros() as usize)?;
        self.mask &= self.mask - 1;
        Some(self.start + lane)
    }
}

/// The prefix sums of one feature's histogram. Bin `i` is between boundaries `i` and `i + 1`.
#[derive(Clone, Copy)]
pub(crate) struct PrefixSums<'a, T> {
    /// One entry for each boundary, followed by padding for vector loads.
    pub stats: &'a [T],
    pub boundary_count: usize,
    /// The value to subtract from an entry of `stats` to get the statistics of the left child.
    pub offset: T,
}

impl<T: BinStats> PrefixSums<'_, T> {
    /// Returns the statistics of the left child of a split at `boundary`.
    pub fn get_left_stats(&self, boundary: usize) -> T {
        self.stats[boundary] - self.offset
    }

    pub fn bin_count(&self) -> usize {
        self.boundary_count - 1
    }

    pub fn get_bin_stats(&self, bin: usize) -> T {
        self.stats[bin + 1] - self.stats[bin]
    }
}

impl GainFilter {
    /// Creates the filter of a node with the sums `total`. Call [`Self::set_score_threshold`]
    /// before searching.
    pub fn new(total: GradientSum, lambda: f64, alpha: f64, min_hessian: i64) -> Self {
        let prefilter = GainPrefilter::new(total, lambda, min_hessian);
        Self { total, lambda, alpha, min_hessian, score_threshold: f64::NEG_INFINITY, prefilter }
    }

    pub fn set_score_threshold(&mut self, score_threshold: f64) {
        self.score_threshold = score_threshold;
        self.prefilter.set_score_threshold(score_threshold);
    }

    /// Finds the next boundaries `>= start` at which a split may exceed the score threshold.
    #[inline]
    pub fn find_next_boundaries<T: BinStats>(
        &self,
        prefix_sums: &PrefixSums<T>,
        start: usize,
    ) -> Option<Matches> {
        dispatch!(get_simd_level(), simd => find_next_boundaries(simd, self, prefix_sums, start))
    }

    /// Finds the next bins `>= start` within which a split may exceed the score threshold.
    ///
    /// Such a split sends a subset of the bin's rows to the left. `GL` is lowest for the rows with
    /// negative gradients and highest for those with positive gradients, and `HL` is between its
    /// values at the bin's two boundaries. The score is convex in `(GL, HL)`, so its maximum over
    /// that box is at a corner.
    #[inline]
    pub fn find_next_bins(
        &self,
        prefix_sums: &PrefixSums<ExtendedSum>,
        start: usize,
    ) -> Option<Matches> {
        dispatch!(get_simd_level(), simd => find_next_bins(simd, self, prefix_sums, start))
    }

    /// Finds the next bins `>= start` for which a split may exceed the score threshold if one child
    /// consists of that bin and of `common_sum`.
    #[inline]
    pub fn find_next_isolated_bins<T: BinStats>(
        &self,
        prefix_sums: &PrefixSums<T>,
        common_sum: GradientSum,
        start: usize,
    ) -> Option<Matches> {
        dispatch!(get_simd_level(), simd => {
            find_next_isolated_bins(simd, self, prefix_sums, common_sum, start)
        })
    }

    /// Returns whether any partition of `groups` into two children may exceed the score threshold.
    ///
    /// A child's score is at most the sum of its groups' scores, if λ is divided among the groups.
    pub fn may_pass_any_partition(
        &self,
        groups: impl ExactSizeIterator<Item = GradientSum>,
    ) -> bool {
        // With λ = 0, the score of an empty group would be 0 / 0.
        let lambda = (self.lambda / groups.len() as f64).max(1e-30);
        let mut score_bound = 0.0;
        groups.into_iter().any(|GradientSum { g, h }| {
            score_bound += (g as f64).powi(2) / (h as f64 + lambda);
            score_bound > self.score_threshold
        })
    }

    /// Tests `score > score_threshold`, given the `[left, right]` terms of the score's fractions.
    #[inline(always)]
    fn exceeds_threshold<S: Simd>(
        &self,
        [left_numerator, right_numerator]: [S::f64s; 2],
        [left_denominator, right_denominator]: [S::f64s; 2],
    ) -> S::mask64s {
        left_numerator
            .mul_add(right_denominator, right_numerator * left_denominator)
            .simd_gt(left_denominator * right_denominator * self.score_threshold)
    }

    /// Computes `G²` for one child, after soft-thresholding `g` by α.
    #[inline(always)]
    fn compute_numerator<S: Simd>(&self, g: S::i64s) -> S::f64s {
        let mut g: S::f64s = g.to_float();
        if self.alpha > 0.0 {
            g = (g.abs() - self.alpha).max(0.0);
        }
        g * g
    }

    /// Computes `[GL², GR²]` from the left child's gradient sum.
    #[inline(always)]
    fn compute_numerators<S: Simd>(&self, left_g: S::i64s) -> [S::f64s; 2] {
        [self.compute_numerator::<S>(left_g), self.compute_numerator::<S>(left_g - self.total.g)]
    }

    /// Computes `[HL, HR]`, including λ, from the left child's hessian sum.
    #[inline(always)]
    fn compute_denominators<S: Simd>(&self, left_h: S::i64s) -> [S::f64s; 2] {
        let right_h = S::i64s::splat(left_h.token(), self.total.h) - left_h;
        [left_h.to_float::<S::f64s>() + self.lambda, right_h.to_float::<S::f64s>() + self.lambda]
    }
}

#[simd]
fn find_next_boundaries<S: Simd, T: BinStats>(
    simd: S,
    filter: &GainFilter,
    prefix_sums: &PrefixSums<T>,
    mut start: usize,
) -> Option<Matches> {
    let offset = prefix_sums.offset.sum();
    let min_left_h = filter.min_hessian;
    let max_left_h = filter.total.h - filter.min_hessian;
    // One prefilter vector covers two iterations, so the prefilter runs in every second iteration.
    let mut prefiltered_end = start;
    loop {
        if start == prefiltered_end {
            start = filter.prefilter.skip_rejected(
                simd,
                prefix_sums.stats,
                prefix_sums.boundary_count,
                offset,
                start,
            );
            prefiltered_end = start + S::i32s::LEN;
        }
        if start >= prefix_sums.boundary_count {
            return None;
        }
        let (g, h) = T::load_sums(simd, &prefix_sums.stats[start..]);
        let left_g = g - offset.g;
        let left_h = h - offset.h;
        let meets_min_hessian = left_h.simd_ge(min_left_h) & left_h.simd_le(max_left_h);
        let exceeds_threshold = filter.exceeds_threshold::<S>(
            filter.compute_numerators::<S>(left_g),
            filter.compute_denominators::<S>(left_h),
        );
        let passes = meets_min_hessian & exceeds_threshold;
        if let Some(matches) = Matches::from_mask::<S>(passes, start, prefix_sums.boundary_count) {
            return Some(matches);
        }
        start += S::i64s::LEN;
    }
}

#[simd]
fn find_next_bins<S: Simd>(
    simd: S,
    filter: &GainFilter,
    prefix_sums: &PrefixSums<ExtendedSum>,
    mut start: usize,
) -> Option<Matches> {
    let offset = prefix_sums.offset.sum();
    let min_left_h = filter.min_hessian;
    let max_left_h = filter.total.h - filter.min_hessian;
    let bin_count = prefix_sums.bin_count();
    while start < bin_count {
        // The prefix sums at the lower and the upper boundary of each bin.
        let [lower_g, lower_h, lower_positive_g, lower_row_count] =
            ExtendedSum::load_fields(simd, &prefix_sums.stats[start..]);
        let [upper_g, upper_h, upper_positive_g, upper_row_count] =
            ExtendedSum::load_fields(simd, &prefix_sums.stats[start + 1..]);

        // The bounding box of the left child's sums.
        let bin_positive_g = upper_positive_g - lower_positive_g;
        let min_g = upper_g - bin_positive_g - offset.g;
        let max_g = lower_g + bin_positive_g - offset.g;
        let min_h = (lower_h - offset.h).max(min_left_h);
        let max_h = (upper_h - offset.h).min(max_left_h);
        let can_split = (upper_row_count - lower_row_count).simd_gt(1) & min_h.simd_le(max_h);

        let min_g_numerators = filter.compute_numerators::<S>(min_g);
        let max_g_numerators = filter.compute_numerators::<S>(max_g);
        let min_h_denominators = filter.compute_denominators::<S>(min_h);
        let max_h_denominators = filter.compute_denominators::<S>(max_h);
        let corner_passes = filter.exceeds_threshold::<S>(min_g_numerators, min_h_denominators)
            | filter.exceeds_threshold::<S>(min_g_numerators, max_h_denominators)
            | filter.exceeds_threshold::<S>(max_g_numerators, min_h_denominators)
            | filter.exceeds_threshold::<S>(max_g_numerators, max_h_denominators);
        if let Some(matches) = Matches::from_mask::<S>(can_split & corner_passes, start, bin_count)
        {
            return Some(matches);
        }
        start += S::i64s::LEN;
    }
    None
}

#[simd]
fn find_next_isolated_bins<S: Simd, T: BinStats>(
    simd: S,
    filter: &GainFilter,
    prefix_sums: &PrefixSums<T>,
    common_sum: GradientSum,
    mut start: usize,
) -> Option<Matches> {
    let min_h = filter.min_hessian;
    let max_h = filter.total.h - filter.min_hessian;
    let bin_count = prefix_sums.bin_count();
    while start < bin_count {
        let (lower_g, lower_h) = T::load_sums(simd, &prefix_sums.stats[start..]);
        let (upper_g, upper_h) = T::load_sums(simd, &prefix_sums.stats[start + 1..]);
        let g = upper_g - lower_g + common_sum.g;
        let h = upper_h - lower_h + common_sum.h;
        // The score is symmetric in the children, so the isolated one is treated as the left.
        let exceeds_threshold = filter.exceeds_threshold::<S>(
            filter.compute_numerators::<S>(g),
            filter.compute_denominators::<S>(h),
        );
        let passes = h.simd_ge(min_h) & h.simd_le(max_h) & exceeds_threshold;
        if let Some(matches) = Matches::from_mask::<S>(passes, start, bin_count) {
            return Some(matches);
        }
        start += S::i64s::LEN;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::histogram::dense::{PADDING, prefix_sum};

    const ROWS_PER_BIN: usize = 4;

    fn compute_reference_score(filter: &GainFilter, left: GradientSum) -> f64 {
        let score_child = |child: GradientSum| {
            let g = (child.g.abs() as f64 - filter.alpha).max(0.0);
            g.powi(2) / (child.h as f64 + filter.lambda)
        };
        score_child(left) + score_child(filter.total - left)
    }

    fn passes_reference_filter(filter: &GainFilter, left: GradientSum) -> bool {
        left.h.min(filter.total.h - left.h) >= filter.min_hessian
            && compute_reference_score(filter, left) > filter.score_threshold
    }

    fn collect_matches(find_next: impl Fn(usize) -> Option<Matches>) -> Vec<usize> {
        std::iter::successors(find_next(0), |matches| find_next(matches.next_start))
            .flatten()
            .collect()
    }

    #[test]
    fn partition_bound_is_conservative_and_selective() {
        let mut rng = fastrand::Rng::with_seed(5);
        let mut rejected_count = 0;
        for _ in 0..500 {
            let groups: [GradientSum; 5] = std::array::from_fn(|_| GradientSum {
                g: rng.i64(-1000..1000),
                h: rng.i64(0..3) * 400,
            });
            let lambda = rng.choice([1e-3, 500.0]).unwrap();
            let mut filter = GainFilter::new(groups.into_iter().sum(), lambda, 0.0, 1);
            let sum_subset =
                |mask: u32| (0..5).filter(|i| mask >> i & 1 == 1).map(|i| groups[i]).sum();
            let best_score = (0..32)
                .map(|mask| compute_reference_score(&filter, sum_subset(mask)))
                .fold(0.0, f64::max);
            filter.set_score_threshold(best_score * (1.0 - 1e-9));
            assert!(filter.may_pass_any_partition(groups.into_iter()));
            filter.set_score_threshold(best_score * 3.0);
            rejected_count += usize::from(!filter.may_pass_any_partition(groups.into_iter()));
        }
        assert!(rejected_count > 100, "rejected_count={rejected_count}");
    }

    #[test]
    fn boundaries_match_reference_and_rejected_bins_contain_no_passing_split() {
        let mut rng = fastrand::Rng::with_seed(4);
        let mut passed_count = 0;
        let mut rejected_count = 0;
        for _ in 0..3000 {
            let bin_count = rng.usize(1..40);
            let row_count = bin_count * ROWS_PER_BIN;
            // The sums range from below the prefilter's resolution to near `i64::MAX`.
            let max_g = 1000i64 << rng.choice([0, 20, 24, 28, 44]).unwrap();
            let max_h = 1000i64 << rng.choice([0, 20, 24, 28, 44]).unwrap();
            let mean_g = rng.choice([0, 0, max_g / 2, max_g - 2]).unwrap();
            let mut sample_pair = || GradientSum {
                g: mean_g + rng.i64(mean_g - max_g..max_g - mean_g),
                h: rng.i64(1..max_h),
            };
            let mut row_prefix_sums = vec![ExtendedSum::default()];
            row_prefix_sums.extend((0..row_count).map(|_| ExtendedSum::from_row(sample_pair())));
            prefix_sum(&mut row_prefix_sums);
            // The missing values go to the left child.
            let missing = sample_pair();
            let get_left_sum =
                |left_row_count: usize| row_prefix_sums[left_row_count].sum + missing;

            let lambda = rng.f64() * max_h as f64;
            let alpha = if rng.bool() { 0.3 * max_g as f64 } else { 0.0 };
            let min_hessian = rng.i64(1..3 * max_h);
            let mut filter = GainFilter::new(get_left_sum(row_count), lambda, alpha, min_hessian);
            // One split exceeds the threshold by a very small amount.
            let borderline = get_left_sum(rng.usize(..=bin_count) * ROWS_PER_BIN);
            filter.set_score_threshold(compute_reference_score(&filter, borderline) * (1.0 - 1e-9));
            let mut stats: Vec<_> = row_prefix_sums.iter().copied().step_by(ROWS_PER_BIN).collect();
            stats.extend([ExtendedSum::from_row(missing); PADDING]);
            let prefix_sums = PrefixSums {
                stats: &stats,
                boundary_count: bin_count + 1,
                offset: ExtendedSum::default() - ExtendedSum::from_row(missing),
            };

            let passes_at_row = |row: usize| passes_reference_filter(&filter, get_left_sum(row));
            let expected: Vec<_> =
                (0..=bin_count).filter(|boundary| passes_at_row(boundary * ROWS_PER_BIN)).collect();
            let actual = collect_matches(|start| filter.find_next_boundaries(&prefix_sums, start));
            assert_eq!(actual, expected);

            let isolate_bin = |bin: usize| prefix_sums.get_bin_stats(bin).sum + missing;
            let mut bin_filter = filter;
            let borderline_score =
                compute_reference_score(&filter, isolate_bin(rng.usize(..bin_count)));
            bin_filter.set_score_threshold(borderline_score * (1.0 - 1e-9));
            let expected_bins: Vec<_> = (0..bin_count)
                .filter(|&bin| passes_reference_filter(&bin_filter, isolate_bin(bin)))
                .collect();
            let actual_bins = collect_matches(|start| {
                bin_filter.find_next_isolated_bins(&prefix_sums, missing, start)
            });
            assert_eq!(actual_bins, expected_bins);

            let candidate_bins =
                collect_matches(|start| filter.find_next_bins(&prefix_sums, start));
            for bin in (0..bin_count).filter(|bin| !candidate_bins.contains(bin)) {
                assert!(!(1..ROWS_PER_BIN).any(|row| passes_at_row(bin * ROWS_PER_BIN + row)));
                rejected_count += 1;
            }
            passed_count += expected.len();
        }
        assert!(passed_count > 500, "passed_count={passed_count}");
        assert!(rejected_count > 500, "rejected_count={rejected_count}");
    }
}
