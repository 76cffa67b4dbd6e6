//! The document model shared by JSON and UBJSON, with validating accessors.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum JsonValue {
    /// A boolean is read as 0 or 1.
    Integer(i64),
    /// `null` is read as NaN.
    Float(f32),
    String(String),
    Array(Vec<JsonValue>),
    IntegerArray(IntegerType, Vec<i64>),
    FloatArray(Vec<f32>),
    Object(BTreeMap<String, JsonValue>),
}

/// The element type of an integer array, with its UBJSON type marker as the discriminant.
///
/// XGBoost requires a specific type for each array.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub(super) enum IntegerType {
    I8 = b'i',
    U8 = b'U',
    I16 = b'I',
    I32 = b'l',
    I64 = b'L',
}

impl JsonValue {
    pub fn from_entries<Key: ToString>(entries: impl IntoIterator<Item = (Key, Self)>) -> Self {
        Self::Object(entries.into_iter().map(|(key, value)| (key.to_string(), value)).collect())
    }

    /// Creates a string. XGBoost stores all parameters as strings, including numeric ones.
    pub fn from_display(value: impl Display) -> Self {
        Self::String(value.to_string())
    }

    /// Creates an object of parameters, each stored as a string.
    pub fn from_params(params: impl IntoIterator<Item = (impl ToString, impl Display)>) -> Self {
        Self::from_entries(params.into_iter().map(|(key, value)| (key, Self::from_display(value))))
    }

    /// Creates an untyped array of integers.
    pub fn from_integers(integers: impl IntoIterator<Item = usize>) -> Self {
        Self::Array(integers.into_iter().map(|integer| Self::Integer(integer as i64)).collect())
    }
}

pub(super) fn make_corrupt_error(problem: impl Display) -> Error {
    Error::InvalidInput(format!("the model file is corrupt: {problem}"))
}

pub(super) fn make_truncated_error() -> Error {
    Error::InvalidInput("the model file is truncated: unexpected end of input".into())
}

/// A value and its path in the document, for error messages.
#[derive(Clone)]
pub(super) struct Field<'a> {
    pub value: &'a JsonValue,
    pub path: String,
}

impl<'a> Field<'a> {
    /// Returns the entry `key`, or `None` if it is absent or this field is not an object.
    pub fn find(&self, key: &str) -> Option<Self> {
        let JsonValue::Object(entries) = self.value else { return None };
        Some(Self { value: entries.get(key)?, path: format!("{}.{key}", self.path) })
    }

    /// Returns the required entry `key`.
    pub fn get(&self, key: &str) -> Result<Self> {
        self.find(key).ok_or_else(|| self.make_error(format_args!("has no key {key:?}")))
    }

    /// Creates the error "`path` `problem`".
    pub fn make_error(&self, problem: impl Display) -> Error {
        make_corrupt_error(format_args!("{} {problem}", self.path))
    }

    pub fn as_str(&self) -> Result<&'a str> {
        match self.value {
            JsonValue::String(string) => Ok(string),
            _ => Err(self.make_error("is not a string")),
        }
    }

    /// Parses a number that is stored as a string.
    pub fn parse<T: FromStr>(&self) -> Result<T> {
        let string = self.as_str()?;
        string
            .parse()
            .map_err(|_| self.make_error(format_args!("has the invalid value {string:?}")))
    }

    /// Parses the entry `key` as [`Self::parse`] does, or returns `default` if it is absent.
    pub fn parse_entry_or<T: FromStr>(&self, key: &str, default: T) -> Result<T> {
        self.find(key).map_or(Ok(default), |field| field.parse())
    }

    pub fn iter_entries(&self) -> Result<impl Iterator<Item = (&'a str, Self)>> {
        let JsonValue::Object(entries) = self.value else {
            return Err(self.make_error("is not an object"));
        };
        Ok(entries.iter().map(|(key, value)| {
            (key.as_str(), Self { value, path: format!("{}.{key:.64}", self.path) })
        }))
    }

    pub fn iter_items(&self) -> Result<impl ExactSizeIterator<Item = Self>> {
        let JsonValue::Array(items) = self.value else {
            return Err(self.make_error("is not an array"));
        };
        let make_field = |(index, value)| Self { value, path: format!("{}[{index}]", self.path) };
        Ok(items.iter().enumerate().map(make_field))
    }

    /// Yields the items of an array that must be empty or have one item per feature.
    pub fn iter_feature_items(&self, feature_count: usize) -> Result<impl Iterator<Item = Self>> {
        let items = self.iter_items()?;
        if items.len() != 0 {
            self.check_length(items.len(), feature_count)?;
        }
        Ok(items)
    }

    pub fn to_integers(&self) -> Result<Vec<i64>> {
        let to_integer = |item: &JsonValue| match *item {
            JsonValue::Integer(integer) => Some(integer),
            _ => None,
        };
        let integers = match self.value {
            JsonValue::IntegerArray(_, integers) => Some(integers.clone()),
            JsonValue::Array(items) => items.iter().map(to_integer).collect(),
            _ => None,
        };
        integers.ok_or_else(|| self.make_error("is not an array of integers"))
    }

    pub fn to_floats(&self) -> Result<Vec<f32>> {
        let to_float = |item: &JsonValue| match *item {
            JsonValue::Float(float) => Some(float),
            JsonValue::Integer(integer) => Some(integer as f32),
            _ => None,
        };
        let floats = match self.value {
            JsonValue::FloatArray(floats) => Some(floats.clone()),
            JsonValue::Array(items) => items.iter().map(to_float).collect(),
            _ => None,
        };
        floats.ok_or_else(|| self.make_error("is not an array of numbers"))
    }

    /// Reads the entry `key` as an array of exactly `expected_len` integers.
    pub fn read_integers(&self, key: &str, expected_len: usize) -> Result<Vec<i64>> {
        let field = self.get(key)?;
        let integers = field.to_integers()?;
        field.check_length(integers.len(), expected_len)?;
        Ok(integers)
    }

    /// Reads the entry `key` as an array of exactly `expected_len` numbers.
    pub fn read_floats(&self, key: &str, expected_len: usize) -> Result<Vec<f32>> {
        let field = self.get(key)?;
        let floats = field.to_floats()?;
        field.check_length(floats.len(), expected_len)?;
        Ok(floats)
    }

    fn check_length(&self, len: usize, expected_len: usize) -> Result<()> {
        if len != expected_len {
            return Err(self.make_error(format_args!("has {len} items, expected {expected_len}")));
        }
        Ok(())
    }
}
