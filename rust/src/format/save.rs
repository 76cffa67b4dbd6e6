//! Writes an ensemble in XGBoost's schema, in the form that the most readers parse correctly.

use super::categories::{CategoryCodesByFeature, write_category_names};
use super::document::JsonValue;
use super::metadata::{GBRS_ONLY_BOOSTER, ModelMetadata};
use super::trees::write_tree;
use super::{json, ubjson};
use crate::model::Ensemble;

/// The XGBoost version whose schema the files follow.
const XGBOOST_VERSION: [usize; 3] = [3, 5, 0];
/// The version that marks a model with the link of an older XGBoost, so that loading restores it.
const LEGACY_XGBOOST_VERSION: [usize; 3] = [3, 1, 0];

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum FileFormat {
    Json,
    #[strum(serialize = "ubj")]
    Ubjson,
}

/// Serializes `ensemble`. `category_codes` must have a code for every category in a split's set.
pub fn serialize_model(
    ensemble: &Ensemble,
    metadata: &ModelMetadata,
    category_codes: &CategoryCodesByFeature,
    format: FileFormat,
) -> Vec<u8> {
    let booster_name = if metadata.requires_gbrs { GBRS_ONLY_BOOSTER } else { "gbtree" };
    let booster = JsonValue::from_entries([
        ("name", JsonValue::from_display(booster_name)),
        ("model", write_booster_model(ensemble, metadata, category_codes)),
    ]);
    let learner = JsonValue::from_entries([
        ("attributes", JsonValue::from_params(&metadata.attributes)),
        ("feature_names", write_strings(&metadata.feature_names)),
        ("feature_types", write_strings(&metadata.feature_types)),
        ("gradient_booster", booster),
        ("learner_model_param", write_learner_params(ensemble)),
        ("objective", write_objective(ensemble, metadata)),
    ]);
    let is_legacy = ensemble.has_legacy_link || ensemble.has_incompatible_link();
    let version = if is_legacy { LEGACY_XGBOOST_VERSION } else { XGBOOST_VERSION };
    let document = JsonValue::from_entries([
        ("learner", learner),
        ("version", JsonValue::from_integers(version)),
    ]);
    match format {
        FileFormat::Json => json::encode(&document),
        FileFormat::Ubjson => ubjson::encode(&document),
    }
}

fn write_strings(strings: &[String]) -> JsonValue {
    JsonValue::Array(strings.iter().map(JsonValue::from_display).collect())
}

fn write_objective(ensemble: &Ensemble, metadata: &ModelMetadata) -> JsonValue {
    let blocks = metadata.objective_params.iter();
    let entries = blocks.map(|(key, params)| (key.as_str(), JsonValue::from_params(params)));
    let name = JsonValue::from_display(ensemble.objective.name());
    JsonValue::from_entries(entries.chain([("name", name)]))
}

fn write_learner_params(ensemble: &Ensemble) -> JsonValue {
    let scores = &ensemble.base_score;
    // XGBoost before 3.1 silently reads an array as 0.5, so a scalar is written when possible.
    let base_score = if scores.iter().all(|score| score.to_bits() == scores[0].to_bits()) {
        JsonValue::Float(scores[0])
    } else {
        JsonValue::FloatArray(scores.clone())
    };
    let is_multiclass = ensemble.objective.is_multiclass();
    let class_count = if is_multiclass { ensemble.output_count() } else { 0 };
    let target_count = if is_multiclass { 1 } else { ensemble.output_count() };
    JsonValue::from_entries([
        ("base_score", JsonValue::from_display(base_score)),
        ("boost_from_average", JsonValue::from_display(0)),
        ("num_class", JsonValue::from_display(class_count)),
        ("num_feature", JsonValue::from_display(ensemble.feature_count)),
        ("num_target", JsonValue::from_display(target_count)),
    ])
}

fn write_booster_model(
    ensemble: &Ensemble,
    metadata: &ModelMetadata,
    category_codes: &CategoryCodesByFeature,
) -> JsonValue {
    let feature_count = ensemble.feature_count;
    let tree_count = ensemble.trees.len();
    let params = [("num_trees", tree_count), ("num_parallel_tree", ensemble.parallel_tree_count)];
    let round_offsets =
        (0..=ensemble.round_count()).map(|round_index| ensemble.get_tree_range(0..round_index).end);
    let output_indices = (0..tree_count).map(|tree_index| ensemble.get_output_index(tree_index));
    let trees = ensemble
        .trees
        .iter()
        .enumerate()
        .map(|(tree_index, tree)| write_tree(tree_index, tree, feature_count, category_codes));
    JsonValue::from_entries([
        ("cats", write_category_names(&metadata.category_names, feature_count)),
        ("gbtree_model_param", JsonValue::from_params(params)),
        ("iteration_indptr", JsonValue::from_integers(round_offsets)),
        ("tree_info", JsonValue::from_integers(output_indices)),
        ("trees", JsonValue::Array(trees.collect())),
    ])
}
