//! The metadata of a model file: attributes, feature and category names, and objective parameters.

use std::collections::BTreeMap;

use super::categories::{CategoryNames, read_category_names};
use super::document::Field;
use crate::error::Result;

/// The booster name of a model that requires gbrs. The schema is that of `gbtree`, but other
/// libraries reject the name.
pub(super) const GBRS_ONLY_BOOSTER: &str = "gbrs_only";

type StringMap = BTreeMap<String, String>;

#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject, pyo3::FromPyObject), pyo3(from_item_all))]
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelMetadata {
    pub attributes: StringMap,
    /// Empty, or one name per feature.
    pub feature_names: Vec<String>,
    /// Empty, or one type per feature.
    pub feature_types: Vec<String>,
    /// Keyed by feature. XGBoost uses the names to encode the categories of a data frame.
    pub category_names: BTreeMap<usize, CategoryNames>,
    /// Keyed by parameter block, such as `reg_loss_param`.
    pub objective_params: BTreeMap<String, StringMap>,
    /// Whether other libraries would evaluate the trees incorrectly, and so must reject the file.
    pub requires_gbrs: bool,
}

impl ModelMetadata {
    pub(super) fn read(learner: &Field, model: &Field, feature_count: usize) -> Result<Self> {
        let read_feature_strings = |key: &str| -> Result<Vec<String>> {
            let Some(array) = learner.find(key) else { return Ok(vec![]) };
            let items = array.iter_feature_items(feature_count)?;
            items.map(|item| Ok(item.as_str()?.to_owned())).collect()
        };
        let objective = learner.get("objective")?;
        // Entries that are not parameter blocks, such as `name`, fail to parse and are skipped.
        let read_block =
            |(key, block): (&str, _)| Some((key.to_owned(), read_string_map(&block).ok()?));
        let booster_name = learner.get("gradient_booster")?.get("name")?.as_str()?;
        Ok(Self {
            attributes: read_string_map(&learner.get("attributes")?)?,
            feature_names: read_feature_strings("feature_names")?,
            feature_types: read_feature_strings("feature_types")?,
            category_names: read_category_names(model, feature_count)?,
            objective_params: objective.iter_entries()?.filter_map(read_block).collect(),
            requires_gbrs: booster_name == GBRS_ONLY_BOOSTER,
        })
    }
}

fn read_string_map(object: &Field) -> Result<StringMap> {
    let entries = object.iter_entries()?;
    entries.map(|(key, field)| Ok((key.to_owned(), field.as_str()?.to_owned()))).collect()
}
