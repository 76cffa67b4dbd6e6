//! Weighted quantile summary of one feature, equivalent to XGBoost's `WQSummary`.
//!
//! Every `f32` operation on a rank is that of XGBoost, because its rounding selects the entries.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{dispatch, f32x8, mask32x8, prelude::*};
use fearless_simd_macros::simd;

use super::LANE_COUNT;
use crate::kernels::get_simd_level;

/// The number of sentinel entries at each end of a summary, so that any vector load is in bounds.
pub(super) const PADDING: usize = LANE_COUNT;

/// A value and the interval of cumulative weight that it occupies. `T` is a scalar or a vector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Zeroable)]
#[repr(C)]
pub(crate) struct SummaryEntry<T = f32> {
    pub value: T,
    /// A lower bound on the weight of the equal values.
    pub weight: T,
    /// A lower bound on the weight of the smaller values.
    pub rank_min: T,
    /// An upper bound on the weight of the smaller and equal values.
    pub rank_max: T,
}

// SAFETY: the struct is `repr(C)` and consists of four `f32` fields, so it has no padding.
unsafe impl Pod for SummaryEntry {}

impl<T: Copy + std::ops::Add<Output = T> + std::ops::Sub<Output = T>> SummaryEntry<T> {
    #[inline(always)]
    pub fn twice_mid_rank(self) -> T {
        self.rank_min + self.rank_max
    }

    /// Returns twice the rank from which `next` is a better answer to a query than this entry.
    #[inline(always)]
    pub fn twice_boundary_rank(self, next: Self) -> T {
        (self.rank_min + self.weight) + (next.rank_max - next.weight)
    }
}

/// Entries in ascending order of value, including the minimum and the maximum of the column.
///
/// Each field of the entries is a separate array. The sentinels before the entries have the value
/// `-inf`, those after them have `+inf`, and all have zero weight.
#[derive(Clone, Default)]
pub(crate) struct QuantileSummary {
    len: usize,
    fields: SummaryEntry<Vec<f32>>,
}

impl QuantileSummary {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get_entry(&self, index: usize) -> SummaryEntry {
        self.fields.as_slices().map(|field| field[PADDING + index])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = SummaryEntry> {
        (0..self.len).map(|index| self.get_entry(index))
    }

    /// Replaces the entries by `entries`, of which there are at most `max_len`.
    pub fn assign(&mut self, max_len: usize, entries: impl IntoIterator<Item = SummaryEntry>) {
        let mut writer = self.start_writing(max_len);
        entries.into_iter().for_each(|entry| writer.push(entry));
        writer.finish();
    }

    /// Replaces the entries by the exact summary of the ascending `values`, each of weight 1.
    ///
    /// There must be fewer than 2²⁴ values.
    pub fn assign_sorted_values(&mut self, values: &[f32]) {
        dispatch!(get_simd_level(), simd => summarize_sorted_values(simd, values, self));
    }

    /// Returns a copy that has no spare memory.
    pub fn to_compact(&self) -> Self {
        let copy_field = |field: &[f32]| field[..self.len + 2 * PADDING].to_vec();
        Self { len: self.len, fields: self.fields.as_slices().map(copy_field) }
    }

    /// Returns the arrays of the fields, in which entry `i` has the index `PADDING + i`.
    #[inline(always)]
    pub(super) fn padded_fields(&self) -> SummaryEntry<&[f32]> {
        self.fields.as_slices().map(|field| &field[..self.len + 2 * PADDING])
    }

    /// Discards the entries, and returns a writer for at most `max_len` new ones.
    #[inline(always)]
    pub(super) fn start_writing(&mut self, max_len: usize) -> SummaryWriter<'_> {
        let padded_len = max_len + 2 * PADDING;
        let SummaryEntry { value, weight, rank_min, rank_max } = &mut self.fields;
        let fields = SummaryEntry { value, weight, rank_min, rank_max }.map(|field| {
            field.resize(field.len().max(padded_len), 0.0);
            &mut field[..padded_len]
        });
        SummaryWriter { fields, end: PADDING, len: &mut self.len }
    }
}

impl<T> SummaryEntry<T> {
    #[inline(always)]
    fn map<U>(self, mut convert: impl FnMut(T) -> U) -> SummaryEntry<U> {
        SummaryEntry {
            value: convert(self.value),
            weight: convert(self.weight),
            rank_min: convert(self.rank_min),
            rank_max: convert(self.rank_max),
        }
    }
}

impl SummaryEntry<Vec<f32>> {
    #[inline(always)]
    fn as_slices(&self) -> SummaryEntry<&[f32]> {
        let Self { value, weight, rank_min, rank_max } = self;
        SummaryEntry { value, weight, rank_min, rank_max }
    }
}

impl SummaryEntry<&[f32]> {
    /// Loads the entries from the padded index `start`, and those from `start + 1`.
    #[inline(always)]
    pub(super) fn load_pair<S: Simd>(self, simd: S, start: usize) -> [SummaryEntry<f32x8<S>>; 2] {
        let windows = self.map(|field| &field[start..][..LANE_COUNT + 1]);
        [
            windows.map(
                #[inline(always)]
                |window| load_vector(simd, window, 0),
            ),
            windows.map(
                #[inline(always)]
                |window| load_vector(simd, window, 1),
            ),
        ]
    }
}

#[inline(always)]
pub(super) fn load_vector<S: Simd>(simd: S, values: &[f32], start: usize) -> f32x8<S> {
    f32x8::from_slice(simd, &values[start..start + LANE_COUNT])
}

/// Appends entries to a summary, which is valid again after [`Self::finish`].
pub(super) struct SummaryWriter<'a> {
    fields: SummaryEntry<&'a mut [f32]>,
    /// The padded index of the next entry.
    end: usize,
    len: &'a mut usize,
}

impl SummaryWriter<'_> {
    #[inline(always)]
    pub fn push(&mut self, entry: SummaryEntry) {
        self.fields.value[self.end] = entry.value;
        self.fields.weight[self.end] = entry.weight;
        self.fields.rank_min[self.end] = entry.rank_min;
        self.fields.rank_max[self.end] = entry.rank_max;
        self.end += 1;
    }

    /// Appends the lanes of `entries` that `mask` selects.
    #[inline(always)]
    pub fn push_selected<S: Simd>(&mut self, entries: SummaryEntry<f32x8<S>>, mask: mask32x8<S>) {
        let selected = if mask.all_true() {
            entries
        } else {
            entries.map(
                #[inline(always)]
                |field| field.compress(mask),
            )
        };
        let range = self.end..self.end + LANE_COUNT;
        selected.value.store_slice(&mut self.fields.value[range.clone()]);
        selected.weight.store_slice(&mut self.fields.weight[range.clone()]);
        selected.rank_min.store_slice(&mut self.fields.rank_min[range.clone()]);
        selected.rank_max.store_slice(&mut self.fields.rank_max[range]);
        self.end += mask.to_bitmask().count_ones() as usize;
    }

    /// Returns the fields of the entries that have been written.
    #[inline(always)]
    pub fn fields_mut(&mut self) -> SummaryEntry<&mut [f32]> {
        let SummaryEntry { value, weight, rank_min, rank_max } = &mut self.fields;
        SummaryEntry { value, weight, rank_min, rank_max }
            .map(|field| &mut field[PADDING..self.end])
    }

    /// Writes the sentinels. Their other fields before the entries are zero since allocation.
    #[inline(always)]
    pub fn finish(mut self) {
        *self.len = self.end - PADDING;
        self.fields.value[..PADDING].fill(f32::NEG_INFINITY);
        let total = self.fields.rank_max[self.end - 1];
        for _ in 0..PADDING {
            let value = f32::INFINITY;
            self.push(SummaryEntry { value, weight: 0.0, rank_min: total, rank_max: total });
        }
    }
}

#[simd]
fn summarize_sorted_values<S: Simd>(simd: S, values: &[f32], summary: &mut QuantileSummary) {
    let mut writer = summary.start_writing(values.len());
    let vector_end = values.len().saturating_sub(1) / LANE_COUNT * LANE_COUNT;
    // The last of each run of equal values becomes an entry, whose `rank_max` is its position.
    let mut rank_max = f32x8::from_fn(simd, |lane| (lane + 1) as f32);
    for start in (0..vector_end).step_by(LANE_COUNT) {
        let value = load_vector(simd, values, start);
        let is_run_end = value.simd_lt(load_vector(simd, values, start + 1));
        let range = writer.end..writer.end + LANE_COUNT;
        value.compress(is_run_end).store_slice(&mut writer.fields.value[range.clone()]);
        rank_max.compress(is_run_end).store_slice(&mut writer.fields.rank_max[range]);
        writer.end += is_run_end.to_bitmask().count_ones() as usize;
        rank_max += LANE_COUNT as f32;
    }
    for (index, &value) in values.iter().enumerate().skip(vector_end) {
        if values.get(index + 1) != Some(&value) {
            writer.push(SummaryEntry { value, rank_max: (index + 1) as f32, ..Default::default() });
        }
    }

    let SummaryEntry { weight, rank_min, rank_max, .. } = &mut writer.fields;
    rank_min[PADDING..writer.end].copy_from_slice(&rank_max[PADDING - 1..writer.end - 1]);
    for ((weight, rank_min), rank_max) in
        weight[..writer.end].iter_mut().zip(&**rank_min).zip(&**rank_max)
    {
        *weight = rank_max - rank_min;
    }
    writer.finish();
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Generates a summary with gaps between the ranks, whose weights span many magnitudes.
    pub fn generate_summary(rng: &mut fastrand::Rng, len: usize) -> QuantileSummary {
        let max_exponent = rng.choice([0, 3, 25]).unwrap();
        let mut value = -50.0;
        let mut rank = 0.0;
        let generate_entry = |_| {
            let weight = (1.0 + rng.u8(..3) as f32 / 3.0) * (1 << rng.u32(..=max_exponent)) as f32;
            let rank_min = rank;
            value += rng.u8(1..4) as f32;
            rank += weight + rng.u8(..2) as f32;
            SummaryEntry { value, weight, rank_min, rank_max: rank }
        };
        let mut summary = QuantileSummary::default();
        summary.assign(len, (0..len).map(generate_entry));
        summary
    }

    #[test]
    fn summary_of_sorted_values_counts_runs() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut summary = QuantileSummary::default();
        for len in (1..100).rev() {
            let mut values: Vec<_> = (0..len).map(|_| rng.u8(..40) as f32).collect();
            values.sort_by(f32::total_cmp);
            summary.assign_sorted_values(&values);
            let expected = values.chunk_by(f32::eq).map(|run| {
                let rank_min = values.partition_point(|&value| value < run[0]) as f32;
                let weight = run.len() as f32;
                SummaryEntry { value: run[0], weight, rank_min, rank_max: rank_min + weight }
            });
            assert!(summary.iter().eq(expected));
        }
    }
}
