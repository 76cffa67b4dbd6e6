//! Lehmer generators: each output multiplies the state by a constant, modulo another.

/// XGBoost's generator for row sampling, which multiplies by 16807 modulo 2⁶³.
///
/// Output `i` is `seed · 16807^(i + 1)`, so threads, SIMD lanes and workers jump to their rows.
#[derive(Clone, Copy)]
pub(crate) struct Lehmer63 {
    /// Only the low 63 bits are significant.
    state: u64,
}

impl Lehmer63 {
    /// The number of outputs that [`Self::iter_outputs`] and [`Self::get_output`] can reach.
    pub const LOOKAHEAD: usize = 4096;
    /// Each output is less than this.
    pub const MODULUS: u64 = 1 << 63;
    const MULTIPLIER: u64 = 16_807;

    pub fn new(seed: u32) -> Self {
        Self { state: u64::from(seed.max(1)) }
    }

    /// Returns the generator after `count` outputs.
    pub fn jump_ahead(self, count: u32) -> Self {
        Self { state: self.state.wrapping_mul(Self::MULTIPLIER.wrapping_pow(count)) }
    }

    /// Returns the output at `index`, which must be less than [`Self::LOOKAHEAD`].
    #[inline(always)]
    pub fn get_output(self, index: usize) -> u64 {
        self.multiply(MULTIPLIER_POWERS[index])
    }

    /// Yields the next [`Self::LOOKAHEAD`] outputs.
    #[inline(always)]
    pub fn iter_outputs(self) -> impl Iterator<Item = u64> {
        MULTIPLIER_POWERS.iter().map(move |&power| self.multiply(power))
    }

    /// Returns the output for the state `self.state * power`. States start at 1, and outputs at 0.
    #[inline(always)]
    fn multiply(self, power: u64) -> u64 {
        self.state.wrapping_mul(power).wrapping_sub(1) % Self::MODULUS
    }
}

/// Element `i` is `MULTIPLIER^(i + 1)`.
static MULTIPLIER_POWERS: [u64; Lehmer63::LOOKAHEAD] = {
    let mut powers = [Lehmer63::MULTIPLIER; Lehmer63::LOOKAHEAD];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1].wrapping_mul(Lehmer63::MULTIPLIER);
        index += 1;
    }
    powers
};

/// C++'s `std::minstd_rand`, which XGBoost samples ranking pairs with.
pub(crate) struct MinstdRand {
    state: u32,
}

impl MinstdRand {
    const MODULUS: u32 = (1 << 31) - 1;
    const MULTIPLIER: u64 = 48_271;

    pub fn new(seed: u32) -> Self {
        Self { state: (seed % Self::MODULUS).max(1) }
    }

    /// Samples uniformly from `0..limit`, by rejection. `limit` must be less than 2³¹ - 2.
    pub fn sample_index(&mut self, limit: u32) -> u32 {
        let outputs_per_index = (Self::MODULUS - 2) / limit;
        loop {
            let product = u64::from(self.state) * Self::MULTIPLIER;
            self.state = (product % u64::from(Self::MODULUS)) as u32;
            let index = (self.state - 1) / outputs_per_index;
            if index < limit {
                return index;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jump_ahead_matches_sequential_multiplication() {
        let rng = Lehmer63::new(12_345);
        let mut state: u128 = 12_345;
        for index in 0..20_000 {
            state = state * 16_807 % (1 << 63);
            let offset = index % 3000;
            let output = rng.jump_ahead(index - offset).get_output(offset as usize);
            assert_eq!(u128::from(output), state - 1);
        }
    }
}
