//! The boosting loop: each round fits trees to the gradients at the current margins.

mod dart;
mod diagnostics;
mod eval_set;
mod folds;
mod init;
mod leaves;
mod norm_threshold;
mod replay;
mod rng;
mod round;
mod row_sampler;
mod trainer;

#[cfg(test)]
mod distributed_tests;

pub use dart::DropSet;
pub use eval_set::EvalSet;
pub use folds::{Fold, train_folds};
pub use init::{FeatureSource, InitModel, TrainingSet};
pub use replay::{ReplayRequest, RoundReplay, TreeReplay, replay_round};
pub use trainer::{CustomGradients, Trainer};
