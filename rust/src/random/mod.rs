//! The random number generators that XGBoost samples with.
//!
//! A model has one [`MersenneTwister`]. Most samples take a single output from it, which seeds a
//! generator of their own. The C++ standard specifies the generators but not the distributions, so
//! those follow libstdc++, which XGBoost's Linux wheels use. `tests/parity/test_sampling.py` pins
//! them.

mod lehmer;
mod mersenne_twister;

pub(crate) use lehmer::{Lehmer63, MinstdRand};
pub(crate) use mersenne_twister::MersenneTwister;
pub use mersenne_twister::RngPosition;
