//! Reads a model file written by gbrs or XGBoost.
//!
//! The file is untrusted. The loaded ensemble satisfies every invariant of a trained one, and its
//! memory is proportional to the file size.

use super::categories::CategoryCodesByFeature;
use super::category_sets::resolve_category_sets;
use super::document::{Field, JsonValue, make_corrupt_error, make_truncated_error};
use super::metadata::{GBRS_ONLY_BOOSTER, ModelMetadata};
use super::rounds::arrange_trees_by_round;
use super::trees::StoredTree;
use super::{json, ubjson};
use crate::data::{AffineTransform, MAX_FEATURES};
use crate::error::{Result, bail};
use crate::model::Ensemble;
use crate::params::{Link, MAX_CLASS_COUNT, Objective};

/// A parsed file whose trees are not yet loaded, because its metadata may define category codes.
pub struct ModelFile {
    document: JsonValue,
    file_size: usize,
    pub metadata: ModelMetadata,
    pub feature_count: usize,
    /// The XGBoost version recorded in the file.
    pub version: Vec<i64>,
}

pub struct LoadedModel {
    pub ensemble: Ensemble,
    /// Has an entry for every categorical feature.
    pub category_codes: CategoryCodesByFeature,
    /// Whether trees with vector leaves were converted to one tree per output.
    pub had_vector_leaves: bool,
}

impl ModelFile {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let document = decode_document(bytes)?;
        let Sections { learner, model, .. } = Sections::from_document(&document)?;
        let feature_count = learner.get("learner_model_param")?.get("num_feature")?.parse()?;
        if !(1..=MAX_FEATURES).contains(&feature_count) {
            bail!("the model has num_feature={feature_count}, expected 1 to {MAX_FEATURES}");
        }
        let root = Field { value: &document, path: "file".into() };
        let version = root.find("version").map_or(Ok(vec![]), |version| version.to_integers())?;
        let metadata = ModelMetadata::read(&learner, &model, feature_count)?;
        Ok(Self { document, file_size: bytes.len(), metadata, feature_count, version })
    }

    /// Loads the ensemble. A categorical feature that is not in `category_codes` allows any code.
    pub fn load(
        &self,
        mut category_codes: CategoryCodesByFeature,
        label_transform: AffineTransform,
    ) -> Result<LoadedModel> {
        let sections = Sections::from_document(&self.document)?;
        let (objective, output_count) = self.read_objective(&sections.learner)?;
        let base_score = read_base_score(&sections.learner, output_count)?;
        if !label_transform.is_identity() && !objective.is_rescalable() {
            return Err(make_corrupt_error(format_args!(
                "objective={:?} cannot have rescaled labels",
                objective.name()
            )));
        }

        let booster_params = sections.model.get("gbtree_model_param")?;
        let mut stored_trees = self.read_trees(&sections, &booster_params)?;
        let category_counts = resolve_category_sets(
            &mut stored_trees,
            &mut category_codes,
            self.feature_count,
            self.file_size,
        )?;
        let (trees, parallel_tree_count) =
            arrange_trees_by_round(&stored_trees, output_count, &sections.model)?;
        let ensemble = Ensemble {
            objective,
            feature_count: self.feature_count,
            category_counts,
            has_legacy_link: self.has_legacy_link(objective, &base_score),
            base_score,
            label_transform,
            parallel_tree_count,
            trees,
        };
        if !has_valid_base_score(&ensemble) {
            return Err(make_corrupt_error(format_args!(
                "base_score is invalid for objective={:?}",
                objective.name()
            )));
        }
        let had_vector_leaves = stored_trees.iter().any(|tree| tree.leaf_size > 1);
        Ok(LoadedModel { ensemble, category_codes, had_vector_leaves })
    }

    /// Returns whether the file's XGBoost version would apply a different link than 3.5.
    fn has_legacy_link(&self, objective: Objective, base_score: &[f32]) -> bool {
        let is_clamped = base_score.iter().any(|&score| objective.clamp_base_score(score) != score);
        let changed_version = if objective.link(1) == Link::Sigmoid { [3, 2] } else { [3, 5] };
        (is_clamped || objective == Objective::Aft) && self.version[..] < changed_version[..]
    }

    /// Returns the objective and the number of outputs.
    fn read_objective(&self, learner: &Field) -> Result<(Objective, usize)> {
        let name = learner.get("objective")?.get("name")?.as_str()?;
        let Some(objective) = Objective::from_model_file_name(name) else {
            bail!("the model has the objective {name:?}, which gbrs does not support");
        };
        let params = learner.get("learner_model_param")?;
        let class_count: usize = params.parse_entry_or("num_class", 0)?;
        let target_count: usize = params.parse_entry_or("num_target", 1)?;
        let output_count = if class_count > 1 { class_count } else { target_count };
        let min_output_count = if objective.is_multiclass() { 2 } else { 1 };
        if !(min_output_count..=MAX_CLASS_COUNT).contains(&output_count)
            || (class_count > 1 && target_count > 1)
        {
            bail!(
                "the model has num_class={class_count} and num_target={target_count}, which is \
                 invalid for objective={name:?}. The limit is {MAX_CLASS_COUNT} outputs."
            );
        }
        match objective {
            // XGBoost sorts the quantiles of a row only since version 3.4.
            Objective::QuantileError if output_count > 1 && self.version[..] < [3, 4][..] => {
                Ok((Objective::UnsortedQuantiles, output_count))
            }
            Objective::Normal if output_count != 2 => {
                bail!("the model has {output_count} output(s), but objective={name:?} requires 2")
            }
            _ => Ok((objective, output_count)),
        }
    }

    fn read_trees(&self, sections: &Sections, booster_params: &Field) -> Result<Vec<StoredTree>> {
        let trees = sections.model.get("trees")?;
        let tree_count = trees.iter_items()?.len();
        let declared_count: usize = booster_params.get("num_trees")?.parse()?;
        if declared_count != tree_count {
            return Err(booster_params.make_error(format_args!(
                "has num_trees={declared_count}, but the model has {tree_count} trees"
            )));
        }
        // XGBoost rounds each product of a DART weight and a leaf value to `f32`, so multiplying
        // at load time gives the same predictions.
        let tree_weights = read_tree_weights(sections, tree_count)?;
        let read_tree = |(tree_index, tree): (usize, Field)| {
            let tree = Field { path: format!("tree {tree_index}"), ..tree };
            // XGBoost orders trees by id, so any other id would give a different model there.
            if *tree.get("id")?.value != JsonValue::Integer(tree_index as i64) {
                return Err(tree.make_error("has an id that differs from its index"));
            }
            StoredTree::read(tree_index, &tree, self.feature_count, tree_weights[tree_index])
        };
        trees.iter_items()?.enumerate().map(read_tree).collect()
    }
}

/// Detects the file format from the first bytes, and decodes the document.
fn decode_document(bytes: &[u8]) -> Result<JsonValue> {
    match bytes.trim_ascii_start() {
        [] => bail!("the model file is empty"),
        [b'{'] => Err(make_truncated_error()),
        [b'{', b'L' | b'l' | b'I' | b'U' | b'i', ..] => ubjson::decode(bytes),
        [b'{', ..] => json::decode(bytes),
        [0x80, 2..=5, ..] => {
            bail!("this is a pickle, not a model file. If you trust it, open it with pickle.load.")
        }
        _ => bail!(
            "this is not a model file: it is neither JSON nor UBJSON. If it has XGBoost's legacy \
             binary format, load it in an XGBoost version before 3.1 and save it as .ubj."
        ),
    }
}

/// The main objects of a document. Their paths depend on the booster and the XGBoost version.
struct Sections<'a> {
    learner: Field<'a>,
    /// The object that contains `trees`.
    model: Field<'a>,
    /// The object that contains `weight_drop`, if the trees have DART weights.
    dart_weights_parent: Option<Field<'a>>,
}

impl<'a> Sections<'a> {
    fn from_document(document: &'a JsonValue) -> Result<Self> {
        let root = Field { value: document, path: String::new() };
        let Some(learner) = root.find("learner") else {
            bail!("this is not a model file of gbrs or XGBoost: it has no key \"learner\"");
        };
        let learner = Field { path: "learner".into(), ..learner };
        let booster = learner.get("gradient_booster")?;
        match booster.get("name")?.as_str()? {
            "dart" => {
                let model = booster.get("gbtree")?.get("model")?;
                Ok(Self { learner, model, dart_weights_parent: Some(booster) })
            }
            "gbtree" | GBRS_ONLY_BOOSTER => {
                let model = booster.get("model")?;
                // XGBoost 3.3 stores the weights in the booster, and later versions in the model.
                let dart_weights_parent = [&model, &booster]
                    .into_iter()
                    .find(|parent| parent.find("weight_drop").is_some())
                    .cloned();
                Ok(Self { learner, model, dart_weights_parent })
            }
            name => bail!("the model has the booster {name:?}, which gbrs does not support"),
        }
    }
}

/// Reads the DART weight of each tree. Trees beyond the end of `weight_drop` have weight 1.
fn read_tree_weights(sections: &Sections, tree_count: usize) -> Result<Vec<f32>> {
    let Some(parent) = &sections.dart_weights_parent else { return Ok(vec![1.0; tree_count]) };
    let field = parent.get("weight_drop")?;
    let mut weights = field.to_floats()?;
    if weights.len() > tree_count {
        return Err(field.make_error(format_args!("has more items than the {tree_count} trees")));
    }
    weights.resize(tree_count, 1.0);
    Ok(weights)
}

/// Returns whether each base score and its margin are finite.
///
/// The exception is the margin of an unclamped score of 0, which XGBoost before 3.5 estimates from
/// labels that are all 0.
fn has_valid_base_score(ensemble: &Ensemble) -> bool {
    let is_valid = |(&score, margin): (&f32, f32)| {
        score.is_finite() && (margin.is_finite() || (ensemble.has_legacy_link && score == 0.0))
    };
    ensemble.base_score.iter().zip(ensemble.compute_base_margins()).all(is_valid)
}

/// Reads the base score of each output. The file has either one score per output or one for all.
fn read_base_score(learner: &Field, output_count: usize) -> Result<Vec<f32>> {
    let field = learner.get("learner_model_param")?.get("base_score")?;
    let string = field.as_str()?;
    let list = string.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(string);
    let scores: Option<Vec<f32>> = list.split(',').map(|item| item.trim().parse().ok()).collect();
    match scores {
        Some(scores) if scores.len() == output_count => Ok(scores),
        Some(scores) if scores.len() == 1 => Ok(scores.repeat(output_count)),
        _ => Err(field.make_error(format_args!("must contain 1 or {output_count} numbers"))),
    }
}
