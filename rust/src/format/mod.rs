//! Model serialization in XGBoost's schema (JSON and UBJSON), and text dumps of trees.

mod categories;
mod category_sets;
mod document;
mod dump;
mod json;
mod load;
mod metadata;
mod rounds;
mod save;
mod trees;
mod ubjson;

pub use categories::{CategoryCodes, CategoryCodesByFeature, CategoryNames};
pub use dump::{DumpFormat, FeatureLabel, TreeFormatter};
pub use load::{LoadedModel, ModelFile};
pub use metadata::ModelMetadata;
pub use save::{FileFormat, serialize_model};
