//! C++'s `std::mt19937`, with libstdc++'s distributions and shuffle.

use crate::error::Result;
use crate::kernels::run_vectorized;
use crate::threads::Executor;

const STATE_SIZE: usize = 624;
/// The recurrence reads the word that is this far ahead.
const FEEDBACK_OFFSET: usize = 397;
/// The number of outputs that are discarded between two checks for cancellation.
const DISCARD_BATCH_SIZE: u64 = 1 << 20;

/// Identifies a state of the generator in 12 bytes, where the state itself has 2,496.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RngPosition {
    pub seed: u32,
    /// The number of outputs since the generator was seeded.
    pub draw_count: u64,
}

#[derive(Clone)]
pub(crate) struct MersenneTwister {
    state: [u32; STATE_SIZE],
    /// The index in `state` of the next output. At `STATE_SIZE`, the state is exhausted.
    index: usize,
    position: RngPosition,
}

impl MersenneTwister {
    pub fn new(seed: u32) -> Self {
        let mut state = [0; STATE_SIZE];
        let mut word = seed;
        for (slot, next_index) in state.iter_mut().zip(1..) {
            *slot = word;
            word = (word ^ (word >> 30)).wrapping_mul(1_812_433_253).wrapping_add(next_index);
        }
        Self { state, index: STATE_SIZE, position: RngPosition { seed, draw_count: 0 } }
    }

    /// Restores the generator at `position`, in time proportional to its `draw_count`.
    pub fn from_position(executor: &Executor, position: RngPosition) -> Result<Self> {
        let mut rng = Self::new(position.seed);
        while rng.position != position {
            executor.check_cancelled()?;
            let remaining_count = position.draw_count - rng.position.draw_count;
            rng.discard(remaining_count.min(DISCARD_BATCH_SIZE) as usize);
        }
        Ok(rng)
    }

    pub fn position(&self) -> RngPosition {
        self.position
    }

    pub fn next_u32(&mut self) -> u32 {
        temper(self.take_words(1)[0])
    }

    /// Fills `outputs` as repeated calls of [`Self::next_u32`] would.
    pub fn fill(&mut self, mut outputs: &mut [u32]) {
        while !outputs.is_empty() {
            let words = self.take_words(outputs.len());
            let filled = outputs.split_off_mut(..words.len()).expect("the words fit");
            run_vectorized(
                #[inline(always)]
                || filled.iter_mut().zip(words).for_each(|(output, &word)| *output = temper(word)),
            );
        }
    }

    /// Skips `count` outputs.
    pub fn discard(&mut self, mut count: usize) {
        while count > 0 {
            count -= self.take_words(count).len();
        }
    }

    /// Samples uniformly from `[0, 1)`, with one output.
    pub fn sample_f32(&mut self) -> f32 {
        (self.next_u32() as f32 / (1u64 << 32) as f32).min(1.0f32.next_down())
    }

    /// Samples uniformly from `[0, 1)`, with two outputs. The first gives the low bits.
    pub fn sample_f64(&mut self) -> f64 {
        let low_bits = u64::from(self.next_u32());
        let high_bits = u64::from(self.next_u32()) << 32;
        ((high_bits | low_bits) as f64 / (1u128 << 64) as f64).min(1.0f64.next_down())
    }

    /// Samples uniformly from `0..limit`, by Lemire's method.
    pub fn sample_index(&mut self, limit: usize) -> usize {
        let limit = u32::try_from(limit).expect("the limit fits in one output");
        loop {
            let product = u64::from(self.next_u32()) * u64::from(limit);
            // The first comparison usually avoids the division.
            if product as u32 >= limit || product as u32 >= limit.wrapping_neg() % limit {
                return (product >> 32) as usize;
            }
        }
    }

    /// Samples an index into `weights`, with a probability proportional to its weight.
    pub fn sample_weighted_index(&mut self, weights: &[f32]) -> usize {
        let last_index = weights.len() - 1;
        // Without a choice, no output is consumed.
        if last_index == 0 {
            return 0;
        }
        let total_weight: f64 = weights.iter().copied().map(f64::from).sum();
        let variate = self.sample_f64();
        let mut cumulative_probability = 0.0;
        let selected = weights.iter().position(|&weight| {
            cumulative_probability += f64::from(weight) / total_weight;
            cumulative_probability >= variate
        });
        selected.unwrap_or(last_index)
    }

    /// Shuffles `items`, by swapping each with itself or an earlier one.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        let item_count = items.len();
        // If one output has enough bits, it selects the partners of two consecutive items.
        let first_paired_index =
            if item_count <= usize::from(u16::MAX) { 2 - item_count % 2 } else { item_count };
        for index in 1..first_paired_index.min(item_count) {
            items.swap(index, self.sample_index(index + 1));
        }
        for index in (first_paired_index..item_count).step_by(2) {
            let partners = self.sample_index((index + 1) * (index + 2));
            items.swap(index, partners / (index + 2));
            items.swap(index + 1, partners % (index + 2));
        }
    }

    /// Consumes and returns the untempered words of the next 1 to `max_count` outputs.
    #[inline]
    fn take_words(&mut self, max_count: usize) -> &[u32] {
        if self.index == STATE_SIZE {
            run_vectorized(
                #[inline(always)]
                || twist(&mut self.state),
            );
            self.index = 0;
        }
        let start = self.index;
        let count = max_count.min(STATE_SIZE - start);
        self.index += count;
        self.position.draw_count += count as u64;
        &self.state[start..self.index]
    }
}

/// Replaces `state` by the next words of the recurrence. The loops vectorize, since none wraps.
#[inline(always)]
fn twist(state: &mut [u32; STATE_SIZE]) {
    const WRAP_INDEX: usize = STATE_SIZE - FEEDBACK_OFFSET;
    const LAST_INDEX: usize = STATE_SIZE - 1;
    let mix = |word: u32, next_word: u32| {
        let joined = (word & 0x8000_0000) | (next_word & 0x7fff_ffff);
        (joined >> 1) ^ ((joined & 1).wrapping_neg() & 0x9908_b0df)
    };
    for index in 0..WRAP_INDEX {
        state[index] = state[index + FEEDBACK_OFFSET] ^ mix(state[index], state[index + 1]);
    }
    for index in WRAP_INDEX..LAST_INDEX {
        state[index] = state[index - WRAP_INDEX] ^ mix(state[index], state[index + 1]);
    }
    state[LAST_INDEX] = state[LAST_INDEX - WRAP_INDEX] ^ mix(state[LAST_INDEX], state[0]);
}

#[inline(always)]
fn temper(mut word: u32) -> u32 {
    word ^= word >> 11;
    word ^= (word << 7) & 0x9d2c_5680;
    word ^= (word << 15) & 0xefc6_0000;
    word ^ (word >> 18)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_10000_matches_cpp_standard() {
        let position = RngPosition { seed: 5489, draw_count: 9999 };
        let mut rng = MersenneTwister::from_position(&Executor::sequential(), position).unwrap();
        assert_eq!(rng.next_u32(), 4_123_659_995);
    }

    #[test]
    fn fill_matches_single_outputs() {
        let mut bulk_rng = MersenneTwister::new(1);
        let mut single_rng = bulk_rng.clone();
        for count in [0, 1, 623, 624, 2000] {
            let mut outputs = vec![0; count];
            bulk_rng.fill(&mut outputs);
            assert!(outputs.iter().all(|&output| output == single_rng.next_u32()));
            assert_eq!(bulk_rng.position(), single_rng.position());
        }
    }
}
