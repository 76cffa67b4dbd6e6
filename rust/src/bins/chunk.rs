//! The rows of a column that a sketch has not summarized yet, and their exact summary.

use crate::kernels::sketch::bitonic_sort::BitonicSorter;
use crate::kernels::sketch::introsort::permute_like_introsort;
use crate::kernels::sketch::radix_sort::{RadixSorter, WeightedKey};
use crate::kernels::sketch::summary::{QuantileSummary, SummaryEntry};
use crate::kernels::{from_sort_key, run_vectorized, to_sort_key};

/// An `f32` represents every integer up to this, and adding 1 to it has no effect.
pub(super) const MAX_EXACT_COUNT: f32 = (1 << f32::MANTISSA_DIGITS) as f32;
/// With at least this many items per repeated value, it is faster to sort copies than weights.
const MIN_ITEMS_PER_REPEAT: usize = 16;

/// Weighted values in row order. Consecutive equal values are one item.
#[derive(Clone, Default)]
pub(super) struct Chunk {
    pub values: Vec<f32>,
    pub weights: Vec<f32>,
}

/// Summarizes chunks, and reuses its buffers.
#[derive(Default)]
pub(super) struct ChunkSummarizer {
    bitonic_sorter: BitonicSorter,
    radix_sorter: RadixSorter,
    items: Vec<WeightedKey>,
    /// Whether the last weighted chunk had three equal values. This predicts the next chunk, which
    /// saves a sort but affects no result.
    had_triple: bool,
}

impl ChunkSummarizer {
    /// Writes the exact summary of `chunk` to `summary`, and clears `chunk`.
    pub fn drain_chunk(&mut self, chunk: &mut Chunk, summary: &mut QuantileSummary) {
        let Chunk { values, weights } = chunk;
        match sum_repeat_counts(weights) {
            Some(value_count) => {
                if value_count > values.len() {
                    for (index, &weight) in weights.iter().enumerate() {
                        if weight > 1.0 {
                            values.resize(values.len() + weight as usize - 1, values[index]);
                        }
                    }
                }
                self.bitonic_sorter.sort(values);
                summary.assign_sorted_values(values);
            }
            None => self.summarize_weighted(values, weights, summary),
        }
        values.clear();
        weights.clear();
    }

    fn summarize_weighted(
        &mut self,
        values: &[f32],
        weights: &[f32],
        summary: &mut QuantileSummary,
    ) {
        let items = values.iter().zip(weights);
        self.items.clear();
        self.items
            .extend(items.map(|(&value, &weight)| WeightedKey { key: to_sort_key(value), weight }));

        // The order of equal values affects their sum only if it rounds and has over two terms.
        let can_round = !has_exact_sums(weights);
        let is_permuted = can_round && self.had_triple;
        if is_permuted {
            permute_like_introsort(&mut self.items);
        }
        let mut sorted = self.radix_sorter.sort(&self.items);
        self.had_triple = sorted.array_windows().any(|[first, _, third]| first.key == third.key);
        if can_round && self.had_triple && !is_permuted {
            permute_like_introsort(&mut self.items);
            sorted = self.radix_sorter.sort(&self.items);
        }

        let mut rank_max = 0.0;
        let entries = sorted.chunk_by(|left, right| left.key == right.key).map(|run| {
            let weight = run[1..].iter().fold(run[0].weight, |sum, item| sum + item.weight);
            let rank_min = rank_max;
            rank_max += weight;
            SummaryEntry { value: from_sort_key(run[0].key), weight, rank_min, rank_max }
        });
        summary.assign(sorted.len(), entries);
    }
}

/// Returns the sum of the positive `weights`, if they are integers and nearly all are 1.
fn sum_repeat_counts(weights: &[f32]) -> Option<usize> {
    let max_total =
        (weights.len() + weights.len() / MIN_ITEMS_PER_REPEAT).min(MAX_EXACT_COUNT as usize / 2);
    // Below this offset, the low bits of the sum are the nearest integer.
    let offset = MAX_EXACT_COUNT / 2.0;
    let total: u64 = run_vectorized(
        #[inline(always)]
        || {
            let to_count = |&weight: &f32| {
                let sum = weight + offset;
                if sum - offset == weight { sum.to_bits() - offset.to_bits() } else { u32::MAX }
            };
            weights.iter().map(to_count).map(u64::from).sum()
        },
    );
    (total <= max_total as u64).then_some(total as usize)
}

/// Returns whether the `f32` sum of any subset of `weights` is exact.
fn has_exact_sums(weights: &[f32]) -> bool {
    let total: f64 = weights.iter().copied().map(f64::from).sum();
    // A weight survives this addition only if it is a multiple of the spacing of floats near it.
    let offset = total.log2().ceil().exp2() as f32;
    weights.iter().all(|&weight| (weight + offset) - offset == weight)
}
