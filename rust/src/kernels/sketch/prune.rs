//! Reduces a quantile summary to a maximum size, as XGBoost's `SetPrune` does.
//!
//! The first and the last entry are retained, and so is the entry that is nearest to each of a
//! number of evenly spaced target ranks. [`prune_by_scanning`] finds those entries target by target.
//!
//! [`prune_by_counting`] finds the same entries, 8 at a time. Each entry is nearest to the targets
//! up to some end rank. It is retained if more targets are below its end rank than below that of
//! the previous entry, and dividing by the spacing of the targets gives these counts.

use fearless_simd::{dispatch, f32x8, prelude::*};
use fearless_simd_macros::simd;

use super::LANE_COUNT;
use super::summary::{PADDING, QuantileSummary};
use crate::kernels::get_simd_level;

impl QuantileSummary {
    /// Replaces the entries by at most `max_len` of those of `source`, which has more.
    pub fn assign_pruned(&mut self, source: &Self, max_len: usize) {
        let targets = RankTargets::new(source, max_len);
        if targets.is_invertible() {
            dispatch!(get_simd_level(), simd => prune_by_counting(simd, source, targets, self));
        } else {
            prune_by_scanning(source, targets, self);
        }
    }
}

/// The ranks that divide the range between the first and the last entry into equal intervals.
///
/// Target `i` in `1..interval_count` is `i * span / interval_count + start`.
#[derive(Clone, Copy)]
struct RankTargets {
    start: f32,
    span: f32,
    interval_count: usize,
}

impl RankTargets {
    fn new(summary: &QuantileSummary, max_len: usize) -> Self {
        let start = summary.get_entry(0).rank_max;
        let span = summary.get_entry(summary.len() - 1).rank_min - start;
        Self { start, span, interval_count: max_len - 1 }
    }

    /// Returns whether rounding errors are below a quarter of an interval, and nothing overflows.
    fn is_invertible(self) -> bool {
        let interval = self.span / self.interval_count as f32;
        self.interval_count > 1
            && (1e-20..1e20).contains(&interval)
            && interval > 32.0 * f32::EPSILON * (self.start + self.span)
    }

    /// Counts the targets below half of `twice_rank`. Requires [`Self::is_invertible`].
    #[inline(always)]
    fn count_below<S: Simd>(self, twice_rank: f32x8<S>) -> f32x8<S> {
        let interval_count = self.interval_count as f32;
        let position = (twice_rank * 0.5 - self.start) * (interval_count / self.span);
        // Only the nearest target is close enough for its rounding error to matter.
        let nearest = position.max(1.0).min(interval_count - 1.0).round_ties_even();
        let target = nearest * self.span / interval_count + self.start;
        (target + target).simd_lt(twice_rank).select(nearest, nearest - 1.0)
    }
}

#[simd]
fn prune_by_counting<S: Simd>(
    simd: S,
    source: &QuantileSummary,
    targets: RankTargets,
    output: &mut QuantileSummary,
) {
    let mut writer = output.start_writing(targets.interval_count + 1);
    let fields = source.padded_fields();
    let last_index = source.len() - 1;
    let last_entry = source.get_entry(last_index);
    writer.push(source.get_entry(0));
    let second_value = source.get_entry(1).value;
    let mut previous_counts = f32x8::splat(simd, 0.0);
    for start in (PADDING + 1..PADDING + last_index).step_by(LANE_COUNT) {
        let [entries, next] = fields.load_pair(simd, start);
        let end_rank = entries.twice_boundary_rank(next).min(next.twice_mid_rank());
        // The scan does not leave an entry before its mid-rank, except that it starts at the second.
        let is_second = entries.value.simd_eq(second_value);
        let end_rank = is_second.select(end_rank, end_rank.max(entries.twice_mid_rank()));
        let counts = targets.count_below(end_rank);
        let has_target = counts.simd_gt(previous_counts.slide::<{ LANE_COUNT - 1 }>(counts));
        writer.push_selected(entries, has_target & entries.value.simd_lt(last_entry.value));
        previous_counts = counts;
    }
    writer.push(last_entry);
    writer.finish();
}

fn prune_by_scanning(source: &QuantileSummary, targets: RankTargets, output: &mut QuantileSummary) {
    let RankTargets { start, span, interval_count } = targets;
    let last_index = source.len() - 1;
    let mut selected = vec![0];
    let mut index = 1;
    for target in 1..interval_count {
        let twice_rank = 2.0 * (target as f32 * span / interval_count as f32 + start);
        while index < last_index && twice_rank >= source.get_entry(index + 1).twice_mid_rank() {
            index += 1;
        }
        if index == last_index {
            break;
        }
        let boundary = source.get_entry(index).twice_boundary_rank(source.get_entry(index + 1));
        selected.push(if twice_rank < boundary { index } else { index + 1 });
    }
    selected.push(last_index);
    selected.dedup();
    output.assign(selected.len(), selected.into_iter().map(|index| source.get_entry(index)));
}

#[cfg(test)]
mod tests {
    use super::super::summary::tests::generate_summary;
    use super::*;

    #[test]
    fn counting_matches_scanning() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut actual = QuantileSummary::default();
        let mut expected = QuantileSummary::default();
        for max_len in (2..300).chain([4097; 30]) {
            let len = rng.usize(max_len + 1..=2 * max_len);
            let source = generate_summary(&mut rng, len);
            actual.assign_pruned(&source, max_len);
            prune_by_scanning(&source, RankTargets::new(&source, max_len), &mut expected);
            assert!(actual.iter().eq(expected.iter()), "max_len {max_len}");
        }
    }
}
