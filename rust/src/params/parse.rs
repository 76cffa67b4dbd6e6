//! Builds [`Params`] from raw parameters: resolves aliases, and rejects typos and conflicts.

use super::config::Params;
use super::enums::LeafMethod;
use super::objective::{ConfigBlock, Property};
use super::param_spec::DefaultValue;
use super::table::{PARAM_TABLE, find_param};
use super::unsupported;
use super::value::RawParam;
use crate::error::{Result, bail};

/// The Sørensen-Dice similarity at which an error suggests a parameter name.
const MIN_SUGGESTION_SIMILARITY: f64 = 0.4;

impl Params {
    /// Validates `raw_params` and applies them to the defaults.
    pub fn new(raw_params: &[RawParam], has_custom_objective: bool) -> Result<Self> {
        let mut params = Self { has_custom_objective, ..Self::default() };
        let mut canonical_names = Vec::with_capacity(raw_params.len());
        for raw in raw_params {
            unsupported::validate_backend(raw)?;
            let spec = find_param(&raw.name);
            match spec {
                Some(spec) if raw.is_set() => spec.apply(&mut params, raw)?,
                Some(_) => {}
                None if unsupported::iter_names().any(|name| name == raw.name) => {
                    unsupported::validate_value(raw)?;
                }
                None => bail!("unknown parameter {:?}.{}", raw.name, format_suggestion(&raw.name)),
            }
            let canonical_name = spec.map_or(raw.name.as_str(), |spec| spec.name);
            for (earlier, &earlier_name) in raw_params.iter().zip(&canonical_names) {
                if earlier_name == canonical_name && earlier.conflicts_with(raw) {
                    bail!("{earlier} and {raw} set the same parameter. Pass only one of them.");
                }
            }
            canonical_names.push(canonical_name);
        }
        params.validate_leaf_method()?;
        Ok(params)
    }

    fn validate_leaf_method(&self) -> Result<()> {
        if self.leaf_method == LeafMethod::Newton {
            return Ok(());
        }
        if self.has_custom_objective {
            bail!(
                "a line search needs the loss function, but a custom objective provides only its \
                 derivatives. Leave leaf_method unset."
            );
        }
        if !self.objective.has_property(Property::LineSearch) {
            bail!(
                "gbrs has no line search for objective {:?}. Leave leaf_method unset.",
                self.objective.name()
            );
        }
        Ok(())
    }
}

impl ConfigBlock {
    /// Iterates over the block's parameters, with the defaults that a model file uses.
    pub fn iter_defaults(self) -> impl Iterator<Item = (&'static str, DefaultValue)> {
        self.params.iter().map(move |&name| {
            let default = match self.default_overrides.iter().find(|(key, _)| *key == name) {
                Some(&(_, number)) => DefaultValue::Number(number),
                None => find_param(name).expect("config blocks list known parameters").default,
            };
            (name, default)
        })
    }
}

/// Returns a sentence that names the most similar parameter, or an empty string.
fn format_suggestion(unknown_name: &str) -> String {
    let names = PARAM_TABLE.iter().map(|spec| spec.name);
    let aliases = PARAM_TABLE.iter().filter_map(|spec| spec.alias);
    let unknown_name = unknown_name.to_lowercase();
    let compute_similarity = |name: &str| strsim::sorensen_dice(&unknown_name, name);
    names
        .chain(aliases)
        .chain(unsupported::iter_names())
        .max_by(|a, b| compute_similarity(a).total_cmp(&compute_similarity(b)))
        .filter(|name| compute_similarity(name) >= MIN_SUGGESTION_SIMILARITY)
        .map_or_else(String::new, |name| format!(" Did you mean {name:?}?"))
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::params::{Objective, ParamValue, Scope, Task};

    fn parse_single(name: &str, value: ParamValue) -> Result<Params> {
        Params::new(&[RawParam { name: name.to_owned(), value }], false)
    }

    #[test]
    fn documented_defaults_equal_struct_defaults() {
        let expected = format!("{:?}", Params::default());
        for spec in PARAM_TABLE {
            let params = parse_single(spec.name, spec.default.into()).unwrap();
            assert_eq!(format!("{params:?}"), expected, "{}", spec.name);
        }
    }

    #[test]
    fn every_param_is_documented() {
        for spec in PARAM_TABLE {
            assert!(!spec.type_doc.is_empty() && spec.description.ends_with('.'), "{}", spec.name);
        }
    }

    #[test]
    fn documented_options_equal_accepted_options() {
        let enum_specs = PARAM_TABLE.iter().filter(|spec| spec.type_doc.starts_with('{'));
        for spec in enum_specs.filter(|spec| !spec.is_python_only()) {
            let error = parse_single(spec.name, ParamValue::Number(0.0)).unwrap_err().to_string();
            let sort_quoted_words = |text: &str| {
                let mut words: Vec<_> = text.split('"').skip(1).step_by(2).collect();
                words.sort_unstable();
                words.join(" ")
            };
            assert_eq!(sort_quoted_words(spec.type_doc), sort_quoted_words(&error));
        }
    }

    #[test]
    fn config_blocks_cover_loss_params() {
        let block_params: Vec<_> = Objective::VARIANTS
            .iter()
            .filter_map(|objective| objective.spec().config_block)
            .flat_map(|block| block.iter_defaults().map(|(name, _)| name))
            .collect();
        for spec in PARAM_TABLE.iter().filter(|spec| spec.scopes.contains(&Scope::Loss)) {
            assert!(block_params.contains(&spec.name), "{}", spec.name);
        }
    }

    #[test]
    fn default_objective_has_requested_task() {
        for &task in Task::VARIANTS {
            assert_eq!(task.get_default_objective().task(), task);
        }
    }
}
