//! Universal Binary JSON (UBJSON), as XGBoost writes it.
//!
//! A value is a type marker followed by a big-endian payload. An array may declare its length
//! (`#`), and then also its element type (`$`). A declared length is never trusted beyond the
//! remaining input.

use std::collections::BTreeMap;

use super::document::{IntegerType, JsonValue, make_corrupt_error, make_truncated_error};
use crate::error::{Error, Result};

/// A model has about ten levels.
const MAX_NESTING_DEPTH: usize = 128;

const F32_MARKER: u8 = b'd';
const F64_MARKER: u8 = b'D';

impl IntegerType {
    fn from_marker(marker: u8) -> Result<Self> {
        [Self::I8, Self::U8, Self::I16, Self::I32, Self::I64]
            .into_iter()
            .find(|&integer_type| integer_type as u8 == marker)
            .ok_or_else(|| make_marker_error(marker))
    }

    pub(super) fn byte_count(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 => 2,
            Self::I32 => 4,
            Self::I64 => 8,
        }
    }

    fn decode_integer(self, bytes: &[u8]) -> i64 {
        let high_byte = if self == Self::U8 { bytes[0].into() } else { (bytes[0] as i8).into() };
        bytes[1..].iter().fold(high_byte, |value, &byte| value << 8 | i64::from(byte))
    }
}

pub(super) fn encode(value: &JsonValue) -> Vec<u8> {
    let mut output = vec![];
    write_value(value, &mut output);
    output
}

fn write_value(value: &JsonValue, output: &mut Vec<u8>) {
    match value {
        JsonValue::Integer(integer) => write_integer(*integer, output),
        JsonValue::Float(float) => {
            output.push(F32_MARKER);
            output.extend(float.to_be_bytes());
        }
        JsonValue::String(string) => {
            output.push(b'S');
            write_string(string, output);
        }
        JsonValue::Array(items) => {
            output.extend(b"[#");
            write_integer(items.len() as i64, output);
            items.iter().for_each(|item| write_value(item, output));
        }
        JsonValue::IntegerArray(integer_type, integers) => {
            write_typed_array_header(*integer_type as u8, integers.len(), output);
            for integer in integers {
                output.extend(&integer.to_be_bytes()[8 - integer_type.byte_count()..]);
            }
        }
        JsonValue::FloatArray(floats) => {
            write_typed_array_header(F32_MARKER, floats.len(), output);
            output.extend(floats.iter().flat_map(|float| float.to_be_bytes()));
        }
        JsonValue::Object(entries) => {
            output.push(b'{');
            for (key, value) in entries {
                write_string(key, output);
                write_value(value, output);
            }
            output.push(b'}');
        }
    }
}

fn write_integer(integer: i64, output: &mut Vec<u8>) {
    output.push(IntegerType::I64 as u8);
    output.extend(integer.to_be_bytes());
}

/// Writes the length and the bytes of `string`, without a type marker.
fn write_string(string: &str, output: &mut Vec<u8>) {
    write_integer(string.len() as i64, output);
    output.extend(string.bytes());
}

fn write_typed_array_header(element_marker: u8, len: usize, output: &mut Vec<u8>) {
    output.extend([b'[', b'$', element_marker, b'#']);
    write_integer(len as i64, output);
}

pub(super) fn decode(bytes: &[u8]) -> Result<JsonValue> {
    let mut decoder = UbjsonDecoder { remaining: bytes };
    let value = decoder.read_value(0)?;
    match decoder.remaining.len() {
        0 => Ok(value),
        byte_count => Err(make_corrupt_error(format_args!("{byte_count} bytes follow the model"))),
    }
}

struct UbjsonDecoder<'a> {
    remaining: &'a [u8],
}

impl<'a> UbjsonDecoder<'a> {
    fn read_bytes(&mut self, byte_count: usize) -> Result<&'a [u8]> {
        self.remaining.split_off(..byte_count).ok_or_else(make_truncated_error)
    }

    fn read_marker(&mut self) -> Result<u8> {
        Ok(self.read_bytes(1)?[0])
    }

    /// Consumes `marker` if it is the next byte, and returns whether it was.
    fn consume_marker(&mut self, marker: u8) -> bool {
        let Some(remaining) = self.remaining.strip_prefix(&[marker]) else { return false };
        self.remaining = remaining;
        true
    }

    fn read_integer(&mut self, marker: u8) -> Result<i64> {
        let integer_type = IntegerType::from_marker(marker)?;
        Ok(integer_type.decode_integer(self.read_bytes(integer_type.byte_count())?))
    }

    fn read_length(&mut self) -> Result<usize> {
        let marker = self.read_marker()?;
        let len = self.read_integer(marker)?;
        len.try_into().map_err(|_| make_corrupt_error(format_args!("the length {len} is negative")))
    }

    fn read_string(&mut self) -> Result<String> {
        let len = self.read_length()?;
        str::from_utf8(self.read_bytes(len)?).map(str::to_owned).map_err(make_corrupt_error)
    }

    fn read_floats(&mut self, marker: u8, len: usize) -> Result<Vec<f32>> {
        if marker == F32_MARKER {
            let (items, _) = self.read_bytes(len.saturating_mul(4))?.as_chunks();
            Ok(items.iter().map(|&bytes| f32::from_be_bytes(bytes)).collect())
        } else {
            let (items, _) = self.read_bytes(len.saturating_mul(8))?.as_chunks();
            Ok(items.iter().map(|&bytes| f64::from_be_bytes(bytes) as f32).collect())
        }
    }

    fn read_value(&mut self, depth: usize) -> Result<JsonValue> {
        if depth > MAX_NESTING_DEPTH {
            return Err(make_corrupt_error(format_args!(
                "the nesting depth exceeds the limit of {MAX_NESTING_DEPTH}"
            )));
        }
        Ok(match self.read_marker()? {
            b'Z' => JsonValue::Float(f32::NAN),
            b'T' => JsonValue::Integer(1),
            b'F' => JsonValue::Integer(0),
            marker @ (F32_MARKER | F64_MARKER) => JsonValue::Float(self.read_floats(marker, 1)?[0]),
            b'S' => JsonValue::String(self.read_string()?),
            b'[' if self.consume_marker(b'$') => self.read_typed_array()?,
            b'[' => self.read_array(depth)?,
            b'{' => self.read_object(depth)?,
            marker => JsonValue::Integer(self.read_integer(marker)?),
        })
    }

    fn read_array(&mut self, depth: usize) -> Result<JsonValue> {
        let mut items = vec![];
        if self.consume_marker(b'#') {
            for _ in 0..self.read_length()? {
                items.push(self.read_value(depth + 1)?);
            }
        } else {
            while !self.consume_marker(b']') {
                items.push(self.read_value(depth + 1)?);
            }
        }
        Ok(JsonValue::Array(items))
    }

    fn read_object(&mut self, depth: usize) -> Result<JsonValue> {
        let mut entries = BTreeMap::new();
        while !self.consume_marker(b'}') {
            entries.insert(self.read_string()?, self.read_value(depth + 1)?);
        }
        Ok(JsonValue::Object(entries))
    }

    fn read_typed_array(&mut self) -> Result<JsonValue> {
        let element_marker = self.read_marker()?;
        let length_marker = self.read_marker()?;
        if length_marker != b'#' {
            return Err(make_marker_error(length_marker));
        }
        let len = self.read_length()?;
        if matches!(element_marker, F32_MARKER | F64_MARKER) {
            return Ok(JsonValue::FloatArray(self.read_floats(element_marker, len)?));
        }
        let integer_type = IntegerType::from_marker(element_marker)?;
        let item_size = integer_type.byte_count();
        let items = self.read_bytes(len.saturating_mul(item_size))?.chunks(item_size);
        let integers = items.map(|bytes| integer_type.decode_integer(bytes)).collect();
        Ok(JsonValue::IntegerArray(integer_type, integers))
    }
}

fn make_marker_error(marker: u8) -> Error {
    make_corrupt_error(format_args!("unexpected UBJSON marker '{}'", marker.escape_ascii()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_arrays_round_trip_extreme_values() {
        let value = JsonValue::Array(vec![
            JsonValue::IntegerArray(IntegerType::I8, vec![-128, 127]),
            JsonValue::IntegerArray(IntegerType::U8, vec![0, 255]),
            JsonValue::IntegerArray(IntegerType::I16, vec![-32_768, 32_767]),
            JsonValue::IntegerArray(IntegerType::I32, vec![i32::MIN.into(), i32::MAX.into()]),
            JsonValue::IntegerArray(IntegerType::I64, vec![i64::MIN, i64::MAX]),
        ]);
        assert_eq!(decode(&encode(&value)).unwrap(), value);
    }
}
