//! Merges two quantile summaries, as XGBoost's `SetCombine` does, 8 entries at a time.
//!
//! A merged entry is the sum of one term from each summary: its entry for that value, or else the
//! bounds on the weight of its smaller values.
//!
//! Let `left` and `right` be the values that are not merged yet. With ties going to `left`,
//! `left[k]` is among the next `p` outputs exactly if `left[k] <= right[p - 1 - k]`. Summing these
//! comparisons over `k` gives lane `p` its index into `left`, and `p` minus that indexes `right`.

use fearless_simd::{dispatch, f32x8, i32x8, mask32x8, prelude::*};
use fearless_simd_macros::simd;

use super::LANE_COUNT;
use super::summary::{PADDING, QuantileSummary, SummaryEntry, load_vector};
use crate::kernels::get_simd_level;

impl QuantileSummary {
    /// Replaces the entries by the summary of the values of `left` and `right`, neither empty.
    pub fn assign_merged(&mut self, left: &Self, right: &Self) {
        dispatch!(get_simd_level(), simd => merge_summaries(simd, left, right, self));
    }
}

#[simd]
fn merge_summaries<S: Simd>(
    simd: S,
    left: &QuantileSummary,
    right: &QuantileSummary,
    output: &mut QuantileSummary,
) {
    let total_len = left.len() + right.len();
    let mut writer = output.start_writing(total_len);
    let left = left.padded_fields();
    let right = right.padded_fields();
    let lanes = i32x8::from_fn(simd, |lane| lane as i32);
    let mut left_start = PADDING;
    let mut right_start = PADDING;
    let mut previous_value = f32x8::splat(simd, f32::NEG_INFINITY);
    for _ in 0..total_len.div_ceil(LANE_COUNT) {
        let left_values = &left.value[left_start..][..LANE_COUNT];
        let right_values = &right.value[right_start - LANE_COUNT..][..2 * LANE_COUNT];
        // For `k >= p`, the right value is a sentinel or already merged, so it is smaller.
        let mut left_offsets = i32x8::splat(simd, 0);
        for (k, &left_value) in left_values[..LANE_COUNT - 1].iter().enumerate() {
            let bounds = load_vector(simd, right_values, LANE_COUNT - 1 - k);
            left_offsets -= bounds.simd_ge(left_value).to_vector();
        }
        let right_offsets = lanes - left_offsets;

        let left_value = permute(simd, load_vector(simd, left_values, 0), left_offsets);
        let right_vector = load_vector(simd, right_values, LANE_COUNT);
        let right_value = permute(simd, right_vector, right_offsets);
        let value = left_value.min(right_value);
        let left_term = load_term(simd, left, left_start, left_offsets, left_value.simd_eq(value));
        let right_term =
            load_term(simd, right, right_start, right_offsets, right_value.simd_eq(value));
        let merged = SummaryEntry {
            value,
            weight: left_term.weight + right_term.weight,
            rank_min: left_term.rank_min + right_term.rank_min,
            rank_max: left_term.rank_max + right_term.rank_max,
        };
        // A value of both summaries occupies two lanes, of which the first has both terms.
        let is_new = value.simd_gt(previous_value.slide::<{ LANE_COUNT - 1 }>(value));
        writer.push_selected(merged, is_new & value.simd_lt(f32::INFINITY));
        previous_value = value;

        let is_left_merged = load_vector(simd, left_values, 0).simd_le(right_vector.reverse());
        let left_count = is_left_merged.to_bitmask().count_ones() as usize;
        left_start += left_count;
        right_start += LANE_COUNT - left_count;
    }

    // Rounding can violate the invariants of the ranks, which XGBoost's `FixError` restores.
    let SummaryEntry { weight, rank_min, rank_max, .. } = writer.fields_mut();
    accumulate_max(rank_min);
    for ((rank_max, rank_min), weight) in rank_max.iter_mut().zip(&*rank_min).zip(&*weight) {
        let lower_bound = rank_min + weight;
        *rank_max = if *rank_max < lower_bound { lower_bound } else { *rank_max };
    }
    accumulate_max(rank_max);
    writer.finish();
}

/// Returns the term of each lane: the entry at `start + offset` if `has_value`, or else the
/// bounds for a value just below that entry.
#[inline(always)]
fn load_term<S: Simd>(
    simd: S,
    fields: SummaryEntry<&[f32]>,
    start: usize,
    offsets: i32x8<S>,
    has_value: mask32x8<S>,
) -> SummaryEntry<f32x8<S>> {
    let [previous, entries] = fields.load_pair(simd, start - 1);
    let weight = permute(simd, entries.weight, offsets);
    let rank_min = permute(simd, entries.rank_min, offsets);
    let rank_max = permute(simd, entries.rank_max, offsets);
    let gap_rank_min = permute(simd, previous.rank_min + previous.weight, offsets);
    SummaryEntry {
        value: entries.value,
        weight: has_value.select(weight, f32x8::splat(simd, 0.0)),
        rank_min: has_value.select(rank_min, gap_rank_min),
        rank_max: has_value.select(rank_max, rank_max - weight),
    }
}

/// Returns `values[indices[lane]]` in each lane.
#[inline(always)]
fn permute<S: Simd>(simd: S, values: f32x8<S>, indices: i32x8<S>) -> f32x8<S> {
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx2().is_some() {
        use std::arch::x86_64::_mm256_permutevar8x32_ps;
        // SAFETY: `as_avx2` returns `Some` only if the CPU supports AVX2.
        return unsafe { _mm256_permutevar8x32_ps(values.into(), indices.into()) }.simd_into(simd);
    }
    // Element i occupies bytes 4i to 4i + 3.
    values.swizzle_dyn((indices * 0x0404_0404 + i32x8::splat(simd, 0x0302_0100)).to_bytes())
}

/// Replaces each of `values` by the maximum of the values up to it.
#[inline(always)]
fn accumulate_max(values: &mut [f32]) {
    let pairs = values.iter().zip(&values[1..]);
    // Unlike `is_sorted`, a count has no early exit and is therefore vectorized.
    if pairs.map(|(value, next)| u32::from(next < value)).sum::<u32>() == 0 {
        return;
    }
    let mut maximum = values[0];
    for value in values {
        maximum = if *value < maximum { maximum } else { *value };
        *value = maximum;
    }
}

#[cfg(test)]
mod tests {
    use super::super::summary::tests::generate_summary;
    use super::*;

    fn compute_term(summary: &QuantileSummary, value: f32) -> SummaryEntry {
        let below = summary.iter().filter(|entry| entry.value < value).last().unwrap_or_default();
        let rank_max = match summary.iter().find(|entry| entry.value >= value) {
            Some(entry) if entry.value == value => return entry,
            Some(above) => above.rank_max - above.weight,
            None => below.rank_max,
        };
        SummaryEntry { value, weight: 0.0, rank_min: below.rank_min + below.weight, rank_max }
    }

    #[test]
    fn merge_matches_reference() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut merged = QuantileSummary::default();
        for _ in 0..500 {
            let [left, right] =
                [rng.usize(1..60), rng.usize(1..60)].map(|len| generate_summary(&mut rng, len));
            let mut values: Vec<_> =
                left.iter().chain(right.iter()).map(|entry| entry.value).collect();
            values.sort_by(f32::total_cmp);
            values.dedup();
            let mut previous = SummaryEntry::default();
            let expected = values.into_iter().map(|value| {
                let left = compute_term(&left, value);
                let right = compute_term(&right, value);
                let weight = left.weight + right.weight;
                let rank_min = (left.rank_min + right.rank_min).max(previous.rank_min);
                let rank_max =
                    (left.rank_max + right.rank_max).max(previous.rank_max).max(rank_min + weight);
                previous = SummaryEntry { value, weight, rank_min, rank_max };
                previous
            });
            merged.assign_merged(&left, &right);
            assert_eq!(Vec::from_iter(merged.iter()), Vec::from_iter(expected));
        }
    }
}
