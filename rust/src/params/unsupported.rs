//! XGBoost parameters that gbrs does not implement.
//!
//! A value that would change XGBoost's model is an error, and is never ignored.

use super::parsers::parse_bool;
use super::value::{ParamValue, RawParam};
use crate::error::{Result, bail};

/// Parameters for speed, logging and reports, which have no effect on the model.
const IGNORED_PARAMS: &[&str] = &[
    "enable_categorical",
    "max_cached_hist_node",
    "silent",
    "use_label_encoder",
    "use_rmm",
    "validate_parameters",
    "verbosity",
];

/// Parameters that must have XGBoost's default, which is formatted like a [`ParamValue`].
const DEFAULT_ONLY_PARAMS: &[(&str, &str)] = &[
    ("device", "\"cpu\""),
    ("lambdarank_bias_norm", "1"),
    ("lambdarank_unbiased", "False"),
    ("multi_projection_ratio", "1"),
    ("process_type", "\"default\""),
    ("refresh_leaf", "1"),
    ("updater", "None"),
];

pub(super) fn iter_names<'a>() -> impl Iterator<Item = &'a str> {
    IGNORED_PARAMS.iter().chain(DEFAULT_ONLY_PARAMS.iter().map(|(name, _)| name)).copied()
}

/// Rejects any value but the default for one of [`DEFAULT_ONLY_PARAMS`].
pub(super) fn validate_value(raw: &RawParam) -> Result<()> {
    let Some(&(name, default)) = DEFAULT_ONLY_PARAMS.iter().find(|(name, _)| *name == raw.name)
    else {
        return Ok(());
    };
    let is_default = raw.value.to_string() == default
        || (default == "False" && matches!(parse_bool(raw), Ok(false)));
    if !is_default && !is_unset(&raw.value) {
        bail!("gbrs does not implement {raw}. Leave {name} unset, or set it to {default}.");
    }
    Ok(())
}

/// Returns whether `value` is `None`, or the text that XGBoost writes for an unset list.
fn is_unset(value: &ParamValue) -> bool {
    match value {
        ParamValue::None => true,
        ParamValue::Text(text) => text.is_empty() || text == "()",
        _ => false,
    }
}

/// Rejects XGBoost's linear booster and GPU devices with a specific message.
pub(super) fn validate_backend(raw: &RawParam) -> Result<()> {
    let ParamValue::Text(text) = &raw.value else { return Ok(()) };
    match (raw.name.as_str(), text.as_str()) {
        ("booster", "gblinear") => bail!(
            "gbrs grows only trees, so {raw} is not supported. Leave booster unset, or use a \
             linear model such as scikit-learn's ElasticNet."
        ),
        ("device", "cpu" | "") => Ok(()),
        ("device", _) | ("tree_method", "gpu_hist") => {
            bail!("gbrs runs only on the CPU, so {raw} is not supported. Leave {} unset.", raw.name)
        }
        _ => Ok(()),
    }
}
