//! Grows one tree from the gradient pairs of the training rows.
//!
//! Each layer imports only the layers below it:
//!
//! 1. `grower` runs the expansion loop, in the order that `queue` decides.
//! 2. `report` scores every candidate split of a finished tree, for `explain`.
//! 3. `split` finds the best split of each open node: hist, exact, sparse or multi-output.
//! 4. `histogram` builds, subtracts and caches the histograms that the split finders scan.
//! 5. `context` bundles the per-tree state: `partition`, `evaluator` and `feature_sampler`.

mod context;
mod evaluator;
mod feature_sampler;
mod gradients;
mod grower;
mod grown_tree;
mod histogram;
mod monotone;
mod node;
mod partition;
mod queue;
mod report;
mod split;

#[cfg(test)]
mod reference;
#[cfg(test)]
mod tests;

pub(crate) use evaluator::SplitEvaluator;
pub(crate) use feature_sampler::FeatureSampler;
pub(crate) use gradients::OutputGradients;
pub(crate) use grower::TreeGrower;
pub(crate) use grown_tree::GrownTree;
pub(crate) use monotone::WeightBounds;
pub(crate) use partition::RowPartition;
pub use report::NodeReport;
