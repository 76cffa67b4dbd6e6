//! Input data: feature matrices and targets, validated once on construction.

mod active_rows;
mod categories;
mod category_mapper;
mod matrix;
mod queries;
mod raw_targets;
mod scaling;
mod sparse;
mod targets;

pub(crate) use active_rows::ActiveRows;
pub use categories::{CategoryCounts, CategorySet};
pub use category_mapper::CategoryCodeMapper;
pub(crate) use matrix::{ColumnSpec, MAX_FEATURES, SparseRows};
pub use matrix::{FeatureMatrix, MatrixStorage};
pub(crate) use queries::QueryGroups;
pub use raw_targets::RawTargets;
pub(crate) use raw_targets::{ValidatedTargets, find_active_rows, validate_targets};
pub use scaling::AffineTransform;
pub use sparse::Csr;
pub(crate) use targets::{Targets, encode_base_margins};
