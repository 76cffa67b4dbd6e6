//! A parameter as the user passed it, before validation.

use std::fmt::{self, Display};

#[derive(Clone, Debug, PartialEq)]
pub enum ParamValue {
    /// Selects the default.
    None,
    Bool(bool),
    Number(f64),
    Numbers(Vec<f64>),
    Text(String),
    /// The `repr` of a value of any other type.
    Other(String),
}

#[derive(Clone, Debug)]
pub struct RawParam {
    /// The canonical name or an alias.
    pub name: String,
    pub value: ParamValue,
}

/// Formats the value in Python's syntax.
impl Display for ParamValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => write!(f, "None"),
            Self::Bool(true) => write!(f, "True"),
            Self::Bool(false) => write!(f, "False"),
            Self::Number(number) => write!(f, "{}", format!("{number:?}").trim_end_matches(".0")),
            Self::Numbers(numbers) => write!(f, "{numbers:?}"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Other(repr) => write!(f, "{repr}"),
        }
    }
}

impl Display for RawParam {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.value)
    }
}

impl RawParam {
    pub(super) fn is_set(&self) -> bool {
        self.value != ParamValue::None
    }

    /// Returns whether both parameters are set, to different values.
    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        // Comparing the formatted values makes NaN equal to itself.
        self.is_set() && other.is_set() && self.value.to_string() != other.value.to_string()
    }
}
