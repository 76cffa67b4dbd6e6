//! Finds the gradient norm at which gradient-based sampling's probability reaches 1.
//!
//! XGBoost sorts the norms, accumulates them in `f32`, and searches the prefix sums. Their rounding
//! error changes which rows are sampled, so it is reproduced here, but without a full sort:
//!
//! 1. The norms are distributed to buckets by their leading bits.
//! 2. While a sum keeps its exponent, each addend is rounded to the same precision. The order of a
//!    bucket's norms then matters only if one is a rounding tie, which is rare.
//! 3. A bucket is sorted only if its order matters, or if the search reads an element of it.

use std::cell::OnceCell;

use crate::error::Result;
use crate::kernels::run_vectorized;
use crate::threads::Executor;

const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;
const MANTISSA_MASK: u32 = (1 << MANTISSA_BITS) - 1;
/// The buckets cover this many powers of two below the largest norm. The first has the rest.
const EXPONENT_COUNT: u32 = 32;
const MAX_BUCKET_MANTISSA_BITS: u32 = 7;
/// The number of norms that justifies one bucket for each power of two.
const NORMS_PER_SUBDIVISION: usize = 2048;
const NORMS_PER_CHUNK: usize = 32_768;
const NS_PER_NORM: usize = 3;

/// Returns the threshold for which `min(1, norm / threshold)` sums to `sample_size`.
///
/// The population consists of the nonnegative `norms` and of `zero_count` more norms that are 0.
pub(super) fn find_norm_threshold(
    executor: &Executor,
    norms: &[f32],
    zero_count: usize,
    sample_size: usize,
) -> Result<f32> {
    let sorted_norms = LazilySortedNorms::new(executor, norms)?;
    let row_count = zero_count + norms.len();
    let get_entry = |index: usize| match index.checked_sub(zero_count) {
        Some(index) => sorted_norms.get_entry(index),
        None => Entry::default(),
    };

    // Rounding can make several indices valid, so this probes the same ones as XGBoost.
    let mut start = 0;
    let mut end = row_count;
    while start < end {
        let index = start + (end - 1 - start) / 2;
        // The rows after `index` are always sampled, and the others share the rest of the sample.
        let remaining_size = sample_size as f32 - (row_count - index - 1) as f32;
        if remaining_size > 0.0 {
            let Entry { norm, prefix_sum } = get_entry(index);
            let threshold = prefix_sum / remaining_size;
            if threshold <= norm {
                end = index;
                continue;
            }
            if index + 1 == row_count || threshold <= get_entry(index + 1).norm {
                return Ok(threshold);
            }
        }
        start = index + 1;
    }
    Ok(sorted_norms.total / sample_size as f32)
}

/// An element of the sorted norms.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Entry {
    norm: f32,
    /// The `f32` sum of the norms up to and including this one, in ascending order.
    prefix_sum: f32,
}

struct LazilySortedNorms {
    chunks: Vec<BucketedChunk>,
    /// The nonempty buckets, in ascending order.
    buckets: Vec<Bucket>,
    /// The last prefix sum.
    total: f32,
}

struct Bucket {
    key: usize,
    /// The number of norms in the preceding buckets.
    start: usize,
    /// The last prefix sum of the preceding buckets.
    initial_sum: f32,
    entries: OnceCell<Vec<Entry>>,
}

/// Consecutive norms of the input, ordered by bucket.
struct BucketedChunk {
    norms: Vec<f32>,
    /// The start of each bucket in `norms`, followed by the number of norms.
    offsets: Vec<u32>,
}

impl LazilySortedNorms {
    fn new(executor: &Executor, norms: &[f32]) -> Result<Self> {
        let subdivision_count = (norms.len() / NORMS_PER_SUBDIVISION).max(1);
        let bucket_mantissa_bits = subdivision_count.ilog2().min(MAX_BUCKET_MANTISSA_BITS);
        let shift = MANTISSA_BITS - bucket_mantissa_bits;
        let key_count = EXPONENT_COUNT << bucket_mantissa_bits;
        // Nonnegative floats are ordered as their bits.
        let max_bits = run_vectorized(
            #[inline(always)]
            || norms.iter().fold(0, |max_bits, norm| norm.to_bits().max(max_bits)),
        );
        let key_offset = (max_bits >> shift).saturating_sub(key_count - 1);
        let get_key = |norm: f32| (norm.to_bits() >> shift).saturating_sub(key_offset) as usize;
        let chunks =
            executor.map(NS_PER_NORM * norms.len(), norms.chunks(NORMS_PER_CHUNK), |chunk| {
                Ok(BucketedChunk::new(chunk, key_count as usize, get_key))
            })?;

        let mut buckets = vec![];
        let mut start = 0;
        let mut total = 0.0;
        for key in 0..key_count as usize {
            let parts = chunks.iter().map(|chunk| chunk.get_bucket(key));
            let norm_count: usize = parts.clone().map(<[f32]>::len).sum();
            if norm_count == 0 {
                continue;
            }
            let bucket = Bucket { key, start, initial_sum: total, entries: OnceCell::new() };
            total = add_in_any_order(total, parts)
                .unwrap_or_else(|| bucket.get_entries(&chunks)[norm_count - 1].prefix_sum);
            start += norm_count;
            buckets.push(bucket);
        }
        Ok(Self { chunks, buckets, total })
    }

    fn get_entry(&self, index: usize) -> Entry {
        let bucket = &self.buckets[self.buckets.partition_point(|next| next.start <= index) - 1];
        bucket.get_entries(&self.chunks)[index - bucket.start]
    }
}

impl Bucket {
    /// Returns the bucket's entries, which the first call sorts.
    fn get_entries(&self, chunks: &[BucketedChunk]) -> &[Entry] {
        self.entries.get_or_init(|| {
            let norms = chunks.iter().flat_map(|chunk| chunk.get_bucket(self.key));
            let mut entries: Vec<_> = norms.map(|&norm| Entry { norm, prefix_sum: 0.0 }).collect();
            entries.sort_unstable_by_key(|entry| entry.norm.to_bits());
            let mut sum = self.initial_sum;
            for entry in &mut entries {
                sum += entry.norm;
                entry.prefix_sum = sum;
            }
            entries
        })
    }
}

impl BucketedChunk {
    /// Orders `input` by key, with a counting sort.
    fn new(input: &[f32], key_count: usize, get_key: impl Fn(f32) -> usize) -> Self {
        let mut offsets = vec![0; key_count + 1];
        for &norm in input {
            offsets[get_key(norm)] += 1;
        }
        for key in 1..=key_count {
            offsets[key] += offsets[key - 1];
        }
        // Each offset moves from the end of its bucket to the start.
        let mut norms = vec![0.0; input.len()];
        for &norm in input {
            let offset = &mut offsets[get_key(norm)];
            *offset -= 1;
            norms[*offset as usize] = norm;
        }
        Self { norms, offsets }
    }

    #[inline(always)]
    fn get_bucket(&self, key: usize) -> &[f32] {
        &self.norms[self.offsets[key] as usize..self.offsets[key + 1] as usize]
    }
}

/// Adds the norms of `parts` to `sum` in `f32`. Returns `None` if their order may matter.
fn add_in_any_order<'a>(sum: f32, parts: impl Iterator<Item = &'a [f32]>) -> Option<f32> {
    // This power of two has the same precision as `sum`, so adding it rounds a norm identically.
    let base = f32::from_bits(sum.to_bits() & !MANTISSA_MASK);
    let half_ulp = base * (f32::EPSILON / 2.0);
    run_vectorized(
        #[inline(always)]
        || {
            let mut mantissa = u64::from(sum.to_bits() & MANTISSA_MASK);
            let mut tie_count: u32 = 0;
            for part in parts {
                for &norm in part {
                    let rounded = base + norm;
                    mantissa += u64::from(rounded.to_bits().wrapping_sub(base.to_bits()));
                    tie_count += u32::from((rounded - base - norm).abs() == half_ulp);
                }
            }
            let keeps_exponent = mantissa <= u64::from(MANTISSA_MASK);
            (keeps_exponent && tie_count == 0)
                .then(|| f32::from_bits(base.to_bits() | mantissa as u32))
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_match_full_sort() {
        let distributions: [fn(f32) -> f32; 5] = [
            |variate| variate,
            |variate| (variate * 10.0).floor() * 0.375,
            |variate| (-100.0 * variate).exp(),
            |variate| (variate * 4096.0).floor() / 4096.0,
            |_| 0.0,
        ];
        let mut rng = fastrand::Rng::with_seed(0);
        for transform in distributions {
            for norm_count in [1, 2, 1000, 300_000] {
                let mut norms: Vec<_> = (0..norm_count).map(|_| transform(rng.f32())).collect();
                let actual = LazilySortedNorms::new(&Executor::sequential(), &norms).unwrap();
                norms.sort_unstable_by(f32::total_cmp);
                let mut prefix_sum = 0.0;
                for (index, norm) in norms.into_iter().enumerate() {
                    prefix_sum += norm;
                    assert_eq!(actual.get_entry(index), Entry { norm, prefix_sum });
                }
                assert_eq!(actual.total, prefix_sum);
            }
        }
    }
}
