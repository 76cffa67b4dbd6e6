//! Converts feature values to bin indices, once, before the first boosting round.
//!
//! Columns arrive as `f32` with `values::MISSING` for a missing value. It sorts after
//! every non-missing value, and its bin is the last bin of the feature.

mod chunk;
mod column;
mod cuts;
mod dense;
mod feature_groups;
mod matrix;
mod packing;
mod relay;
mod sketch;
mod sorted;
mod sparse;
mod sparse_feature;
mod streaming;
mod values;

pub(crate) use column::{BinLayout, BinSplit, BinnedColumn};
pub(crate) use cuts::Cuts;
pub(crate) use dense::DenseBins;
pub(crate) use feature_groups::{FeatureGroups, GroupFeature};
pub(crate) use matrix::BinStorage;
pub use matrix::BinnedMatrix;
pub(crate) use sorted::SortedColumn;
pub(crate) use sparse::{SparseBins, SparseGroup};
pub(crate) use sparse_feature::SparseFeature;
pub use streaming::StreamingBinner;
