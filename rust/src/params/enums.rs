//! Values of the string-valued parameters. Users write a variant's name in snake case.

use strum::{EnumMessage, IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Preset {
    /// Chooses the unset parameters from the data.
    Auto,
}

/// The value of `booster`.
#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum BoosterKind {
    Gbtree,
    Dart,
}

#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum TreeMethod {
    /// Evaluates a split between every two adjacent values.
    Exact,
    /// Evaluates a split at each of at most `max_bin` quantiles.
    #[strum(serialize = "hist", serialize = "auto", serialize = "approx")]
    Hist,
}

#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum GrowPolicy {
    /// Splits the shallowest leaves first.
    Depthwise,
    /// Splits the leaf with the highest gain first.
    Lossguide,
}

#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum MultiStrategy {
    OneOutputPerTree,
    /// The trees of all outputs have the same splits.
    MultiOutputTree,
}

#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum SplitCriterion {
    /// XGBoost's gain, which weights each row by its hessian.
    Newton,
    /// A least-squares regression tree on the pseudo-residuals, with the sample weights.
    SquaredError,
}

#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum LeafMethod {
    /// One Newton step.
    Newton,
    /// The constant that minimizes the loss of the leaf's rows.
    LineSearch,
    /// The Newton steps, times the single multiplier that minimizes the loss of all rows.
    TreeLineSearch,
}

/// A [`LeafMethod`] resolved for one objective.
#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum LeafRule {
    Newton,
    /// A quantile of the leaf's residuals, for a loss that is not smoothed and has no curvature.
    Quantile,
    LineSearch,
    TreeLineSearch,
}

#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum SamplingMethod {
    Uniform,
    /// Prefers rows with large gradients, and weights sampled rows by their inverse probability.
    GradientBased,
}

/// How DART selects the trees to drop.
#[derive(Clone, Copy, Debug, Default, PartialEq, EnumMessage, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum SampleType {
    #[default]
    Uniform,
    /// A tree's probability is proportional to its weight.
    Weighted,
}

/// How DART weights a new tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, EnumMessage, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum NormalizeType {
    /// Like each dropped tree.
    #[default]
    Tree,
    /// Like all dropped trees together.
    Forest,
}

/// How to handle a category that did not occur in training.
#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum UnknownCategory {
    Missing,
    Error,
}

/// The value of an entry that a sparse matrix does not store.
#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum SparseAbsent {
    Zero,
    Missing,
}
