//! The types of the columns of the parameter table.

use strum::{EnumString, IntoStaticStr};

use super::config::Params;
use super::value::{ParamValue, RawParam};
use crate::error::Result;

/// One row of the parameter table.
pub struct ParamSpec {
    pub name: &'static str,
    /// XGBoost's alternative name.
    pub alias: Option<&'static str>,
    pub scopes: &'static [Scope],
    pub(super) parser: Parser,
    /// Whether the value may be a Python dict.
    pub accepts_mapping: bool,
    /// The type in numpydoc's notation.
    pub type_doc: &'static str,
    pub default: DefaultValue,
    pub description: &'static str,
}

/// A stage that reads a parameter.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    /// Controls how trees are grown.
    Training,
    /// Belongs to the objectives whose config block lists it, and has no effect under others.
    Loss,
    /// Is read once, when the training data is prepared, so a change needs a new session.
    Data,
    /// Controls the length of one fit, and does not carry over to the next.
    Fit,
    /// Affects prediction as well as training.
    Predict,
    /// Selects the metrics or importances to report.
    Report,
}

/// The documented default of a parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DefaultValue {
    /// The description explains what happens if the parameter is unset.
    Unset,
    Bool(bool),
    Number(f64),
    Text(&'static str),
}

impl From<DefaultValue> for ParamValue {
    fn from(default: DefaultValue) -> Self {
        match default {
            DefaultValue::Unset => Self::None,
            DefaultValue::Bool(value) => Self::Bool(value),
            DefaultValue::Number(number) => Self::Number(number),
            DefaultValue::Text(text) => Self::Text(text.to_owned()),
        }
    }
}

/// What Rust does with the value of a parameter.
#[derive(Clone, Copy)]
pub(super) enum Parser {
    /// Nothing: Python validates and reads the value.
    PythonOnly,
    /// Validates the value without storing it.
    Validate(fn(&RawParam) -> Result<()>),
    /// Validates the value and stores it in a field of [`Params`].
    Field { set: fn(&mut Params, &RawParam) -> Result<()>, differs: fn(&Params, &Params) -> bool },
}

/// Builds a [`Parser::Field`] from the path of a field and a function that parses its value.
macro_rules! field {
    ($($path:ident).+, $parse:expr) => {
        Parser::Field {
            set: |params, raw| {
                use $crate::params::value::RawParam;
                let parse: fn(&RawParam) -> $crate::error::Result<_> = $parse;
                params.$($path).+ = parse(raw)?;
                Ok(())
            },
            differs: |a, b| a.$($path).+ != b.$($path).+,
        }
    };
}
pub(super) use field;

impl ParamSpec {
    pub(super) const fn new(name: &'static str, scopes: &'static [Scope], parser: Parser) -> Self {
        Self {
            name,
            alias: None,
            scopes,
            parser,
            accepts_mapping: false,
            type_doc: "",
            default: DefaultValue::Unset,
            description: "",
        }
    }

    pub(super) const fn with_alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    pub(super) const fn with_mapping(self) -> Self {
        Self { accepts_mapping: true, ..self }
    }

    pub(super) const fn with_type(self, type_doc: &'static str, default: DefaultValue) -> Self {
        Self { type_doc, default, ..self }
    }

    pub(super) const fn with_description(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    pub fn is_python_only(&self) -> bool {
        matches!(self.parser, Parser::PythonOnly)
    }

    /// Validates `raw`, and stores it if the parameter has a field.
    pub(super) fn apply(&self, params: &mut Params, raw: &RawParam) -> Result<()> {
        match self.parser {
            Parser::PythonOnly => Ok(()),
            Parser::Validate(validate) => validate(raw),
            Parser::Field { set, .. } => set(params, raw),
        }
    }

    /// Returns whether the parameter has a field whose value differs between `a` and `b`.
    pub(super) fn differs(&self, a: &Params, b: &Params) -> bool {
        matches!(self.parser, Parser::Field { differs, .. } if differs(a, b))
    }
}
