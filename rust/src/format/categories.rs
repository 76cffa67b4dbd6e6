//! Category codes and category names in a model file.

use std::collections::BTreeMap;

use super::document::{Field, IntegerType, JsonValue};
use crate::error::Result;

/// Category codes are below this limit, because XGBoost reads them from `f32` feature values.
pub(super) const CATEGORY_CODE_LIMIT: i64 = 1 << 24;

/// The dtypes of integer category names, and the UBJSON element type that stores each. XGBoost
/// numbers them consecutively from `FIRST_INTEGER_TYPE_ID`.
const INTEGER_DTYPES: [(&str, IntegerType); 8] = [
    ("int8", IntegerType::I8),
    ("uint8", IntegerType::U8),
    ("int16", IntegerType::I16),
    ("uint16", IntegerType::I16),
    ("int32", IntegerType::I32),
    ("uint32", IntegerType::I32),
    ("int64", IntegerType::I64),
    ("uint64", IntegerType::I64),
];
const FIRST_INTEGER_TYPE_ID: i64 = 9;

/// Maps the consecutively numbered categories of one feature to their codes in the file.
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
#[derive(Clone, Debug)]
pub struct CategoryCodes {
    /// The code of each category.
    pub codes: Vec<u32>,
    /// Whether other codes can occur. Loading then appends the codes that splits use, and one
    /// final category, which is in no split's set, represents all remaining codes.
    pub allows_unknown: bool,
}

impl CategoryCodes {
    pub(super) fn category_count(&self) -> usize {
        self.codes.len() + usize::from(self.allows_unknown)
    }
}

pub type CategoryCodesByFeature = BTreeMap<usize, CategoryCodes>;

/// The name of each category of one feature, indexed by code.
#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject, pyo3::FromPyObject))]
#[derive(Clone, Debug, PartialEq)]
pub enum CategoryNames {
    /// The NumPy name of a dtype, and the values. XGBoost rejects input that has another dtype.
    Integers(String, Vec<i64>),
    /// Nominally UTF-8, but XGBoost before 3.4 writes incorrect offsets for non-ASCII names.
    Bytes(Vec<Vec<u8>>),
}

/// Reads XGBoost's `cats` object, and returns the names by feature.
pub(super) fn read_category_names(
    model: &Field,
    feature_count: usize,
) -> Result<BTreeMap<usize, CategoryNames>> {
    let mut names_by_feature = BTreeMap::new();
    let Some(cats) = model.find("cats") else { return Ok(names_by_feature) };
    let columns = cats.get("enc")?;
    for (feature, column) in columns.iter_feature_items(feature_count)?.enumerate() {
        if let Some(names) = read_column_names(&column)? {
            names_by_feature.insert(feature, names);
        }
    }
    Ok(names_by_feature)
}

/// Reads the names of one feature. Returns `None` for a numeric feature, which has none.
fn read_column_names(column: &Field) -> Result<Option<CategoryNames>> {
    if let Some(type_field) = column.find("type") {
        return read_integer_names(column, &type_field);
    }
    // Before XGBoost 3.5, the key is `values`.
    let bytes =
        column.find("utf8_bytes").map_or_else(|| column.get("values"), Ok)?.to_integers()?;
    let offsets = column.get("offsets")?.to_integers()?;
    let valid_offsets = 0..=bytes.len() as i64;
    if !(offsets.is_sorted() && offsets.iter().all(|offset| valid_offsets.contains(offset))) {
        return Err(column.make_error("has offsets that are unsorted or out of range"));
    }
    let get_name = |&[start, end]: &[i64; 2]| {
        bytes[start as usize..end as usize].iter().map(|&byte| byte as u8).collect()
    };
    let names: Vec<_> = offsets.array_windows().map(get_name).collect();
    Ok((!names.is_empty()).then_some(CategoryNames::Bytes(names)))
}

/// Reads integer names. Returns `None` if there are none, or if one exceeds `i64::MAX`.
fn read_integer_names(column: &Field, type_field: &Field) -> Result<Option<CategoryNames>> {
    let mut dtypes = INTEGER_DTYPES.into_iter().zip(FIRST_INTEGER_TYPE_ID..);
    let Some(((dtype, element_type), _)) =
        dtypes.find(|&(_, type_id)| *type_field.value == JsonValue::Integer(type_id))
    else {
        return Err(type_field.make_error("is not an integer type id"));
    };
    let mut names = column.get("values")?.to_integers()?;
    if dtype.starts_with('u') {
        // An unsigned value may be stored as the signed type of the same width.
        let mask = (u64::MAX >> (64 - 8 * element_type.byte_count())) as i64;
        names.iter_mut().for_each(|name| *name &= mask);
        if names.iter().any(|&name| name < 0) {
            return Ok(None);
        }
    }
    Ok((!names.is_empty()).then(|| CategoryNames::Integers(dtype.into(), names)))
}

/// Builds XGBoost's `cats` object.
pub(super) fn write_category_names(
    names_by_feature: &BTreeMap<usize, CategoryNames>,
    feature_count: usize,
) -> JsonValue {
    let mut columns = vec![];
    let mut feature_offsets = vec![];
    let mut sorted_indices = vec![];
    if !names_by_feature.is_empty() {
        feature_offsets.push(0);
        for feature in 0..feature_count {
            columns.push(match names_by_feature.get(&feature) {
                None => write_string_names(&[]),
                Some(CategoryNames::Bytes(names)) => {
                    sorted_indices.extend(argsort(names));
                    write_string_names(names)
                }
                Some(CategoryNames::Integers(dtype, names)) => {
                    sorted_indices.extend(argsort(names));
                    write_integer_names(dtype, names)
                }
            });
            feature_offsets.push(sorted_indices.len() as i64);
        }
    }
    JsonValue::from_entries([
        ("enc", JsonValue::Array(columns)),
        ("feature_segments", JsonValue::IntegerArray(IntegerType::I32, feature_offsets)),
        ("sorted_idx", JsonValue::IntegerArray(IntegerType::I32, sorted_indices)),
    ])
}

/// Writes `names` as concatenated bytes and their offsets. Both are empty if there are no names.
fn write_string_names(names: &[Vec<u8>]) -> JsonValue {
    let mut offsets = if names.is_empty() { vec![] } else { vec![0] };
    let mut bytes = vec![];
    for name in names {
        bytes.extend(name.iter().map(|&byte| i64::from(byte)));
        offsets.push(bytes.len() as i64);
    }
    let mut entries = vec![("offsets", JsonValue::IntegerArray(IntegerType::I32, offsets))];
    // XGBoost before 3.5 requires `values`. It orders names by signed bytes, so it would misread
    // `sorted_idx` unless they are ASCII.
    if names.iter().all(|name| name.is_ascii()) {
        entries.push(("values", JsonValue::IntegerArray(IntegerType::I8, bytes.clone())));
    }
    entries.push(("utf8_bytes", JsonValue::IntegerArray(IntegerType::U8, bytes)));
    JsonValue::from_entries(entries)
}

fn write_integer_names(dtype: &str, names: &[i64]) -> JsonValue {
    let mut dtypes = INTEGER_DTYPES.into_iter().zip(FIRST_INTEGER_TYPE_ID..);
    let ((_, element_type), type_id) =
        dtypes.find(|((name, _), _)| *name == dtype).expect("the dtype is an integer dtype");
    JsonValue::from_entries([
        ("type", JsonValue::Integer(type_id)),
        ("values", JsonValue::IntegerArray(element_type, names.to_vec())),
    ])
}

fn argsort<T: Ord>(items: &[T]) -> Vec<i64> {
    let mut indices: Vec<_> = (0..items.len() as i64).collect();
    indices.sort_by_key(|&index| &items[index as usize]);
    indices
}
