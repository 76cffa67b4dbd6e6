//! Determines the state of a model's generator at the start of its next round.
//!
//! A round draws from the generator in XGBoost's order: DART's dropped trees, the seed for ranking
//! pairs, and then each tree's rows and features. The number of outputs that this consumes can
//! depend on the shapes of the trees. Each tree therefore records the generator's position at the
//! end of its round, from which continued training and `explain` resume.

use crate::error::Result;
use crate::model::Ensemble;
use crate::params::{PairMethod, Params, Task};
use crate::random::{MersenneTwister, RngPosition};
use crate::threads::Executor;

/// Under `seed_per_iteration`, XGBoost multiplies the seed by this and adds the round index.
const ROUND_SEED_MULTIPLIER: u32 = 127;

/// Returns the generator's position at the start of the next round of `ensemble`.
///
/// As in XGBoost, the generator restarts if the seed has changed or the model has no position.
pub(super) fn get_next_position(params: &Params, ensemble: &Ensemble) -> RngPosition {
    let mut seed = params.sampling.seed as u32;
    if params.sampling.seed_per_iteration {
        seed = seed.wrapping_mul(ROUND_SEED_MULTIPLIER).wrapping_add(ensemble.round_count() as u32);
    }
    let last_position = ensemble.trees.last().and_then(|tree| tree.rng_position);
    last_position
        .filter(|position| position.seed == seed)
        .unwrap_or(RngPosition { seed, draw_count: 0 })
}

/// Creates the generator at the start of the next round of `ensemble`.
pub(super) fn restore_rng(
    executor: &Executor,
    params: &Params,
    ensemble: &Ensemble,
) -> Result<MersenneTwister> {
    MersenneTwister::from_position(executor, get_next_position(params, ensemble))
}

/// Draws the seed for a round's ranking pairs. Returns 0 if the objective samples none.
pub(super) fn draw_pair_seed(params: &Params, rng: &mut MersenneTwister) -> u32 {
    let samples_pairs = params.objective.task() == Task::Ranking
        && params.loss.ranking.pair_method == PairMethod::Mean;
    if samples_pairs { rng.next_u32() } else { 0 }
}
