//! Parallel sample sort.
//!
//! 1. Sort a sample of the items, and take its quantiles as splitters: one bucket per thread.
//! 2. In parallel over the input chunks, distribute the items to the buckets.
//! 3. In parallel over the buckets, copy the items to the bucket's output slice and sort it.
//!
//! Every item of a bucket is less than every item of the next bucket, so no merge is needed.

use bytemuck::Pod;

use super::Executor;
use crate::error::Result;

/// The minimum number of items that justifies an additional thread.
const MIN_ITEMS_PER_BUCKET: usize = 4096;
const SAMPLES_PER_BUCKET: usize = 256;

impl Executor {
    /// Returns the items of all `chunks` in ascending order.
    pub(crate) fn concat_and_sort<T: Ord + Pod + Send + Sync>(
        &self,
        chunks: Vec<Vec<T>>,
    ) -> Result<Vec<T>> {
        let item_count: usize = chunks.iter().map(Vec::len).sum();
        let bucket_count = self.thread_count().min(item_count / MIN_ITEMS_PER_BUCKET);
        if bucket_count < 2 {
            let mut items = chunks.concat();
            items.sort_unstable();
            return Ok(items);
        }

        let sample_stride = item_count / (bucket_count * SAMPLES_PER_BUCKET);
        let mut sample: Vec<_> =
            chunks.iter().flat_map(|chunk| chunk.iter().step_by(sample_stride)).collect();
        sample.sort_unstable();
        let splitters: Vec<T> = (1..bucket_count)
            .map(|bucket_index| *sample[bucket_index * sample.len() / bucket_count])
            .collect();

        let buckets_by_chunk = self.map(item_count, chunks, |chunk| {
            let capacity = chunk.len() / bucket_count * 5 / 4;
            let mut buckets: Vec<_> =
                (0..bucket_count).map(|_| Vec::with_capacity(capacity)).collect();
            for item in chunk {
                buckets[splitters.partition_point(|splitter| *splitter <= item)].push(item);
            }
            Ok(buckets)
        })?;

        let iter_bucket_parts = |bucket_index: usize| {
            buckets_by_chunk.iter().map(move |buckets| &buckets[bucket_index])
        };
        let mut items = bytemuck::zeroed_vec(item_count);
        let mut remaining = &mut items[..];
        let outputs = (0..bucket_count).map(|bucket_index| {
            let bucket_len = iter_bucket_parts(bucket_index).map(Vec::len).sum();
            let output = remaining.split_off_mut(..bucket_len);
            (bucket_index, output.expect("each item is in exactly one bucket"))
        });
        self.map(item_count, outputs, |(bucket_index, output)| {
            let bucket_items = iter_bucket_parts(bucket_index).flatten();
            output.iter_mut().zip(bucket_items).for_each(|(slot, item)| *slot = *item);
            output.sort_unstable();
            Ok(())
        })?;
        Ok(items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parallel_sort_matches_sequential_sort() {
        let mut rng = fastrand::Rng::with_seed(2);
        for thread_count in [2, 3, 7, 16] {
            for distinct_count in [1, 3, u16::MAX] {
                let mut items: Vec<_> = (0..150_001).map(|_| rng.u16(..distinct_count)).collect();
                let chunks = items.chunks(7001).map(Vec::from).collect();
                items.sort_unstable();
                let job = |executor: &Executor| executor.concat_and_sort(chunks);
                assert_eq!(Executor::run(thread_count, || false, job).unwrap(), items);
            }
        }
    }
}
