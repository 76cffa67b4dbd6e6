//! Gradient-boosted decision trees that reproduce XGBoost's splits.
//!
//! The modules are declared in dependency order: each imports only from the modules above it.
//! `docs/architecture.md` describes the data flow between them.

pub mod error;

pub mod threads;

pub mod kernels;

pub mod random;

pub mod distributed;

pub mod params;

pub mod data;

pub mod bins;

pub mod objective;

pub mod metric;

pub mod model;

pub mod predict;

pub mod shap;

pub mod format;

mod grow;

pub mod train;

#[cfg(feature = "python")]
mod python;
