//! XGBoost's JSON dialect: standard JSON with `f32` numbers and the literals `NaN` and `Infinity`.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::document::{JsonValue, make_corrupt_error, make_truncated_error};
use crate::error::Result;

/// Parses `bytes`. serde_json limits the nesting depth to 128.
pub(super) fn decode(bytes: &[u8]) -> Result<JsonValue> {
    serde_json::from_slice(&to_standard_json(bytes)).map_err(|error| {
        if error.is_eof() { make_truncated_error() } else { make_corrupt_error(error) }
    })
}

pub(super) fn encode(value: &JsonValue) -> Vec<u8> {
    value.to_string().into_bytes()
}

/// Replaces `NaN` and `Infinity` outside strings by standard JSON that decodes to the same `f32`,
/// and escapes the backslashes that XGBoost leaves unescaped.
fn to_standard_json(bytes: &[u8]) -> Vec<u8> {
    let mut output = Vec::with_capacity(bytes.len());
    let mut remaining = bytes;
    let mut is_in_string = false;
    while let Some(&byte) = remaining.first() {
        let (replacement, consumed_count): (&[u8], _) = match byte {
            b'\\' if is_unescaped_backslash(remaining) => (br"\\", 1),
            b'\\' if remaining.len() > 1 => (&remaining[..2], 2),
            b'N' if !is_in_string && remaining.starts_with(b"NaN") => (b"null", 3),
            b'I' if !is_in_string && remaining.starts_with(b"Infinity") => (b"1.00e+99", 8),
            _ => {
                is_in_string ^= byte == b'"';
                let needs_no_check = |next: &&u8| !b"\"\\NI".contains(next);
                let run_len = 1 + remaining[1..].iter().take_while(needs_no_check).count();
                (&remaining[..run_len], run_len)
            }
        };
        output.extend_from_slice(replacement);
        remaining = &remaining[consumed_count..];
    }
    output
}

/// Returns whether `bytes` starts with a backslash and a `u` that are not a Unicode escape.
///
/// XGBoost escapes no backslash that precedes a `u`, as in the feature name `C:\users`.
fn is_unescaped_backslash(bytes: &[u8]) -> bool {
    bytes
        .strip_prefix(br"\u")
        .is_some_and(|digits| !digits.iter().take(4).all(u8::is_ascii_hexdigit))
}

/// Returns the `f32` nearest to the decimal number that `value` was parsed from.
///
/// A cast would round twice. If `value` is exactly halfway between two `f32` values, as for
/// 7.038531e-26, only the decimal digits determine which is nearer.
fn round_to_f32(value: f64) -> f32 {
    let may_be_tie = value.to_bits().trailing_zeros() >= 28 && f64::from(value as f32) != value;
    if may_be_tie { format!("{value:e}").parse().unwrap_or(f32::NAN) } else { value as f32 }
}

struct ValueVisitor;

type VisitResult<E> = std::result::Result<JsonValue, E>;

impl<'de> Deserialize<'de> for JsonValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> VisitResult<D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = JsonValue;

    fn expecting(&self, formatter: &mut Formatter) -> fmt::Result {
        formatter.write_str("a value")
    }

    fn visit_unit<E>(self) -> VisitResult<E> {
        Ok(JsonValue::Float(f32::NAN))
    }

    fn visit_bool<E>(self, value: bool) -> VisitResult<E> {
        Ok(JsonValue::Integer(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> VisitResult<E> {
        Ok(JsonValue::Integer(value))
    }

    fn visit_u64<E>(self, value: u64) -> VisitResult<E> {
        Ok(value.try_into().map_or(JsonValue::Float(value as f32), JsonValue::Integer))
    }

    fn visit_f64<E>(self, value: f64) -> VisitResult<E> {
        Ok(JsonValue::Float(round_to_f32(value)))
    }

    fn visit_str<E>(self, value: &str) -> VisitResult<E> {
        Ok(JsonValue::String(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> VisitResult<A::Error> {
        let mut items = vec![];
        while let Some(item) = sequence.next_element()? {
            items.push(item);
        }
        Ok(JsonValue::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> VisitResult<A::Error> {
        let mut entries = BTreeMap::new();
        while let Some((key, value)) = map.next_entry()? {
            entries.insert(key, value);
        }
        Ok(JsonValue::Object(entries))
    }
}

/// Formats the value as JSON. serde_json is unsuitable, because it writes an infinity as `null`.
impl Display for JsonValue {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        let quote_string = |string: &str| serde_json::Value::from(string);
        match self {
            Self::Integer(integer) => write!(formatter, "{integer}"),
            Self::Float(float) if float.is_infinite() => {
                formatter.write_str(if *float < 0.0 { "-Infinity" } else { "Infinity" })
            }
            // XGBoost parses a number with no decimal point or exponent as an integer.
            Self::Float(float) => write!(formatter, "{float:E}"),
            Self::String(string) => quote_string(string).fmt(formatter),
            Self::Array(items) => write_list(formatter, ['[', ']'], items),
            Self::IntegerArray(_, integers) => write_list(formatter, ['[', ']'], integers),
            Self::FloatArray(floats) => {
                write_list(formatter, ['[', ']'], floats.iter().copied().map(Self::Float))
            }
            Self::Object(entries) => {
                let entries = entries.iter().map(|(key, value)| {
                    fmt::from_fn(move |output| write!(output, "{}:{value}", quote_string(key)))
                });
                write_list(formatter, ['{', '}'], entries)
            }
        }
    }
}

/// Writes the comma-separated `items` between two brackets.
fn write_list(
    formatter: &mut Formatter,
    [open, close]: [char; 2],
    items: impl IntoIterator<Item: Display>,
) -> fmt::Result {
    write!(formatter, "{open}")?;
    for (index, item) in items.into_iter().enumerate() {
        let separator = if index == 0 { "" } else { "," };
        write!(formatter, "{separator}{item}")?;
    }
    write!(formatter, "{close}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_round_trip_bitwise() {
        let edge_cases = [7.038531e-26, -0.0, 1e-45, f32::MAX, f32::INFINITY, f32::NEG_INFINITY];
        let samples = (0..=u32::MAX).step_by(40_009).map(f32::from_bits);
        for expected in samples.filter(|float| !float.is_nan()).chain(edge_cases) {
            let decoded = decode(&encode(&JsonValue::Float(expected))).unwrap();
            assert!(
                matches!(decoded, JsonValue::Float(float) if float.to_bits() == expected.to_bits()),
                "{expected:e}"
            );
        }
    }

    #[test]
    fn non_finite_literals_in_strings_are_preserved() {
        let value = JsonValue::from_params([("NaN\\", "\"NaN\" -Infinity \\")]);
        assert_eq!(decode(&encode(&value)).unwrap(), value);
    }
}
