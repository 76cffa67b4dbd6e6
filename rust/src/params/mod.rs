//! Training parameters and objectives: their definitions, defaults and validation.
//!
//! `table.rs` has one row per parameter and `objective_spec.rs` has one per objective. Python reads
//! both tables, so each fact is defined once.

mod config;
mod constraints;
mod enums;
mod label_domain;
mod loss;
mod objective;
mod objective_spec;
mod param_spec;
mod parse;
mod parsers;
mod table;
mod tree;
mod unsupported;
mod unused;
mod value;

pub use config::{FrontendParams, MAX_CLASS_COUNT, Params};
pub use constraints::FeatureConstraints;
pub use enums::{
    GrowPolicy, LeafMethod, LeafRule, MultiStrategy, NormalizeType, Preset, SampleType,
    SamplingMethod, SparseAbsent, SplitCriterion, TreeMethod, UnknownCategory,
};
pub use label_domain::LabelDomain;
pub use loss::{AftParams, Distribution, LossParams, PairMethod, RankParams};
pub use objective::{
    BaseScoreRule, ConfigBlock, DefaultMetric, LabelRule, Link, Objective, ObjectiveSpec, Property,
    Task,
};
pub use param_spec::{DefaultValue, ParamSpec, Scope};
pub use table::{PARAM_TABLE, find_param, get_canonical_name};
pub use tree::{DartParams, SamplingParams, TreeParams};
pub use value::{ParamValue, RawParam};
