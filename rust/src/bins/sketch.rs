//! XGBoost's weighted quantile sketch (`WQuantileSketch`), which summarizes a column in one pass.
//!
//! ```text
//! for each chunk of 2 * capacity items, in row order:    (consecutive equal values are one item)
//!     summary = the exact summary of the sorted chunk
//!     for level in levels:
//!         summary = merge(prune(summary, capacity), take(level))
//!         if summary has at most capacity entries: store it in level, and stop
//! ```
//!
//! The result depends on the order of the rows, but not on how they are divided between calls.

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};

use super::chunk::{Chunk, ChunkSummarizer, MAX_EXACT_COUNT};
use super::values::MISSING;
use crate::kernels::sketch::summary::{QuantileSummary, SummaryEntry};

/// The number of rows that are copied together if each of them is a new item.
const BLOCK_ROWS: usize = 64;

#[derive(Clone)]
pub(super) struct QuantileSketch {
    max_bin: usize,
    /// The maximum number of entries in a level.
    capacity: usize,
    /// The number of values that have been added.
    value_count: usize,
    /// The items that no level covers yet.
    chunk: Chunk,
    levels: Vec<Option<QuantileSummary>>,
}

/// Scratch memory, which any number of sketches can share.
#[derive(Default)]
pub(super) struct SketchBuffers {
    summarizer: ChunkSummarizer,
    /// The summary that is being carried through the levels.
    carry: QuantileSummary,
    scratch: QuantileSummary,
}

impl SketchBuffers {
    fn merge_into_carry(&mut self, summary: &QuantileSummary) {
        self.scratch.assign_merged(&self.carry, summary);
        std::mem::swap(&mut self.carry, &mut self.scratch);
    }

    fn prune_carry(&mut self, max_len: usize) {
        if self.carry.len() > max_len {
            self.scratch.assign_pruned(&self.carry, max_len);
            std::mem::swap(&mut self.carry, &mut self.scratch);
        }
    }
}

impl QuantileSketch {
    /// Creates a sketch for a column of `non_missing_count` values, which must be positive.
    ///
    /// As in XGBoost, the count includes the rows with zero weight, which are never added.
    pub fn new(non_missing_count: usize, max_bin: usize) -> Self {
        let capacity = compute_capacity(non_missing_count, max_bin);
        Self { max_bin, capacity, value_count: 0, chunk: Chunk::default(), levels: vec![] }
    }

    /// Estimates the memory of a sketch of `row_count` values, if half of its levels are full.
    pub fn estimate_bytes(row_count: usize, max_bin: usize) -> usize {
        let capacity = compute_capacity(row_count.max(1), max_bin);
        let level_count = (row_count / capacity).max(1).ilog2() as usize;
        (1 + level_count / 2) * capacity * size_of::<SummaryEntry>()
    }

    /// Adds the next rows of the column, and skips the missing values.
    pub fn add_values(
        &mut self,
        buffers: &mut SketchBuffers,
        values: &[f32],
        weights: Option<&[f32]>,
    ) {
        for (block_index, values) in values.chunks(BLOCK_ROWS).enumerate() {
            let weights = weights
                .map_or(&[1.0; BLOCK_ROWS][..], |weights| &weights[block_index * BLOCK_ROWS..]);
            if let Some(values) = values.as_array().filter(|values| self.can_append_block(values)) {
                self.chunk.values.extend_from_slice(values);
                self.chunk.weights.extend_from_slice(&weights[..BLOCK_ROWS]);
                self.value_count += BLOCK_ROWS;
            } else {
                for (&value, &weight) in values.iter().zip(weights) {
                    self.add_value(buffers, value, weight);
                }
            }
        }
    }

    /// Returns whether each of `values` is a new item, and all of them fit in the chunk.
    fn can_append_block(&self, values: &[f32; BLOCK_ROWS]) -> bool {
        let is_skipped = |value: f32, previous: f32| (value == MISSING) | (value == previous);
        let pairs = values[1..].iter().zip(values);
        self.chunk.values.len() + BLOCK_ROWS <= 2 * self.capacity
            && !is_skipped(values[0], self.chunk.values.last().copied().unwrap_or(MISSING))
            && pairs.map(|(&value, &previous)| u32::from(is_skipped(value, previous))).sum::<u32>()
                == 0
    }

    /// Adds the next `row_count` rows, which all have `value`.
    pub fn add_repeated_value(
        &mut self,
        buffers: &mut SketchBuffers,
        value: f32,
        row_count: usize,
        weights: Option<&[f32]>,
    ) {
        if row_count == 0 || value == MISSING {
            return;
        }
        self.add_value(buffers, value, 0.0);
        self.value_count += row_count - 1;
        let item_weight = self.chunk.weights.last_mut().expect("a value was just added");
        *item_weight = match weights {
            Some(weights) => weights.iter().fold(*item_weight, |sum, weight| sum + weight),
            None => (*item_weight + row_count as f32).min(MAX_EXACT_COUNT),
        };
    }

    #[inline(always)]
    pub fn add_value(&mut self, buffers: &mut SketchBuffers, value: f32, weight: f32) {
        if value == MISSING {
            return;
        }
        self.value_count += 1;
        let item_count = self.chunk.values.len();
        if self.chunk.values.last() == Some(&value) {
            self.chunk.weights[item_count - 1] += weight;
            return;
        }
        if item_count == 2 * self.capacity {
            self.flush_chunk(buffers);
        }
        self.chunk.values.push(value);
        self.chunk.weights.push(weight);
    }

    /// Moves the items of the chunk to the levels.
    #[inline(never)]
    fn flush_chunk(&mut self, buffers: &mut SketchBuffers) {
        buffers.summarizer.drain_chunk(&mut self.chunk, &mut buffers.carry);
        for level in &mut self.levels {
            buffers.prune_carry(self.capacity);
            if let Some(summary) = level.take() {
                buffers.merge_into_carry(&summary);
            }
            if buffers.carry.len() <= self.capacity {
                *level = Some(buffers.carry.to_compact());
                return;
            }
        }
        buffers.prune_carry(self.capacity);
        self.levels.push(Some(buffers.carry.to_compact()));
    }

    /// Returns the summary of all added values. There must be at least one.
    pub fn into_summary(mut self, buffers: &mut SketchBuffers) -> Vec<SummaryEntry> {
        self.flush_chunk(buffers);
        let mut summaries = self.levels.into_iter().flatten();
        buffers.carry = summaries.next().expect("a chunk was just added");
        for summary in summaries {
            buffers.merge_into_carry(&summary);
            buffers.prune_carry(self.capacity);
        }
        buffers.prune_carry(compute_capacity(self.value_count, self.max_bin));
        buffers.carry.iter().collect()
    }

    /// Appends the added values to `message`, and resets the sketch.
    pub fn export_state(&mut self, message: &mut Vec<u32>) {
        message.push(std::mem::take(&mut self.value_count) as u32);
        let Chunk { values, weights } = std::mem::take(&mut self.chunk);
        write_items(message, &values);
        write_items(message, &weights);
        message.push(self.levels.len() as u32);
        for level in self.levels.drain(..) {
            write_items(message, &Vec::from_iter(level.unwrap_or_default().iter()));
        }
    }

    /// Restores what [`Self::export_state`] wrote, and removes it from the start of `message`.
    pub fn import_state(&mut self, message: &mut &[u32]) {
        self.value_count = read_count(message);
        self.chunk = Chunk { values: read_items(message), weights: read_items(message) };
        for _ in 0..read_count(message) {
            let entries = read_items(message);
            let mut summary = QuantileSummary::default();
            summary.assign(entries.len(), entries);
            self.levels.push((summary.len() > 0).then_some(summary));
        }
    }
}

/// Returns the level size that bounds the rank error by half a bin (XGBoost's `LimitSizeLevel`).
fn compute_capacity(value_count: usize, max_bin: usize) -> usize {
    // For some `max_bin`, the rounding of the two divisions adds 1 to the capacity.
    let max_error = 0.5 / max_bin.min(value_count) as f64;
    let mut level_count = 1;
    loop {
        let capacity = value_count.min((f64::from(level_count) / max_error).ceil() as usize + 1);
        if capacity << level_count >= value_count {
            return capacity;
        }
        level_count += 1;
    }
}

fn write_items<T: Pod>(message: &mut Vec<u32>, items: &[T]) {
    let words = cast_slice(items);
    message.push(words.len() as u32);
    message.extend_from_slice(words);
}

fn read_count(message: &mut &[u32]) -> usize {
    *message.split_off_first().expect("the message is complete") as usize
}

fn read_items<T: Pod>(message: &mut &[u32]) -> Vec<T> {
    let word_count = read_count(message);
    pod_collect_to_vec(message.split_off(..word_count).expect("the message is complete"))
}
