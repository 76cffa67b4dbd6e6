//! Reductions over the rows of all shards.
//!
//! Every method is a collective operation, with the calling rules of
//! [`communicator`](super::communicator). No result depends on how the rows are distributed.

use bytemuck::{Pod, cast_slice_mut};

use super::communicator::Communicator;
use crate::error::Result;
use crate::kernels::gradient::GradientPair;
use crate::kernels::math::exact_sum::ExactSum;
use crate::threads::Executor;

impl Communicator {
    /// Sums `items` in place across all shards. `T` must consist of `i64` fields.
    pub fn all_reduce_sum<T: Pod>(&self, items: &mut [T]) -> Result<()> {
        self.all_reduce(cast_slice_mut(items), i64::wrapping_add)
    }

    /// Replaces each of `magnitudes` by its component-wise maximum across all shards.
    pub fn all_reduce_max_abs(&self, magnitudes: &mut [GradientPair]) -> Result<()> {
        let merge = |local, remote| GradientPair::max_abs(&[local, remote]);
        self.all_reduce(magnitudes, merge)
    }

    /// Adds each of `local_sums` across all shards, and rounds the results to `f64`.
    pub fn all_reduce_exact_sums(&self, local_sums: &[ExactSum]) -> Result<Vec<f64>> {
        let mut sums: Vec<_> = local_sums.iter().map(|sum| sum.normalize()).collect();
        self.all_reduce_sum(&mut sums)?;
        Ok(sums.into_iter().map(ExactSum::to_f64).collect())
    }

    /// Sums the `terms` of all shards exactly, and rounds the result to `f64`.
    pub fn compute_global_sum(&self, terms: impl IntoIterator<Item = f64>) -> Result<f64> {
        Ok(self.all_reduce_exact_sums(&[ExactSum::from_terms(terms)])?[0])
    }

    /// Applies `reduce` to the items of all shards. Every process receives the result.
    ///
    /// `reduce` must not depend on the order of the items.
    pub fn gather_and_reduce<T: Pod + Send + Sync>(
        &self,
        collect_local_items: impl Fn() -> Vec<T> + Sync,
        reduce: impl Fn(&[T]) -> Result<f32> + Sync,
    ) -> Result<f32> {
        let map = |_key| collect_local_items();
        Ok(self.map_reduce_by_key(&Executor::sequential(), 0, 1, map, reduce)?[0])
    }

    /// For each key in `0..key_count`, applies `reduce` to the `map(key)` items of all shards.
    ///
    /// `reduce` must not depend on the order of the items. Each process reduces one block of the
    /// keys, and every process receives all results. `cost_ns` is as in [`Executor::map`].
    pub fn map_reduce_by_key<T: Pod + Send + Sync>(
        &self,
        executor: &Executor,
        cost_ns: usize,
        key_count: usize,
        map: impl Fn(usize) -> Vec<T> + Sync,
        reduce: impl Fn(&[T]) -> Result<f32> + Sync,
    ) -> Result<Vec<f32>> {
        if self.is_local() {
            return executor.map(cost_ns, 0..key_count, |key| reduce(&map(key)));
        }
        let get_keys = |rank| self.get_block_range(key_count, rank);
        let key_blocks = (0..self.world_size()).map(get_keys);

        let local_items = executor.map(cost_ns, 0..key_count, |key| Ok(map(key)))?;
        let local_counts: Vec<_> = local_items.iter().map(Vec::len).collect();
        let send_counts: Vec<_> = key_blocks.clone().map(|keys| &local_counts[keys]).collect();
        let counts_by_sender = self.all_to_all(&send_counts)?;
        let send_items: Vec<_> = key_blocks.map(|keys| local_items[keys].concat()).collect();
        let items_by_sender = self.all_to_all(&send_items)?;

        let mut items_by_key = vec![vec![]; get_keys(self.rank()).len()];
        for (counts, items) in counts_by_sender.iter().zip(&items_by_sender) {
            let mut remaining: &[T] = items;
            for (key_items, &count) in items_by_key.iter_mut().zip(counts) {
                let items = remaining.split_off(..count).expect("the counts sum to the length");
                key_items.extend_from_slice(items);
            }
        }
        let results = executor.map(cost_ns, items_by_key, |items| reduce(&items))?;
        self.all_gather(&results)
    }
}
