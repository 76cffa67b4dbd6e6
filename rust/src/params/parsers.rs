//! Conversions of a raw parameter to a typed value, each with its range check.

use std::fmt::Display;
use std::ops::RangeInclusive;

use strum::{EnumMessage, VariantArray};

use super::value::{ParamValue, RawParam};
use crate::error::{Error, Result};

const MAX_COUNT: usize = i32::MAX as usize;
/// Values arrive as `f64`, which cannot distinguish larger integers.
const MAX_SEED: i64 = (1 << 53) - 1;

fn make_range_error(raw: &RawParam, expected: impl Display) -> Error {
    Error::InvalidInput(format!("{} must be {expected}, got {}", raw.name, raw.value))
}

fn parse_number_if(
    raw: &RawParam,
    expected: impl Display,
    is_valid: impl Fn(f64) -> bool,
) -> Result<f64> {
    match raw.value {
        ParamValue::Number(number) if is_valid(number) => Ok(number),
        _ => Err(make_range_error(raw, expected)),
    }
}

pub(super) fn parse_number(raw: &RawParam) -> Result<f64> {
    parse_number_if(raw, "a number", |_| true)
}

pub(super) fn parse_non_negative(raw: &RawParam) -> Result<f32> {
    let is_valid = |number| number >= 0.0 && (number as f32).is_finite();
    Ok(parse_number_if(raw, "a number in [0, 3.4e38]", is_valid)? as f32)
}

pub(super) fn parse_positive(raw: &RawParam) -> Result<f32> {
    let is_valid = |number| number as f32 > 0.0 && (number as f32).is_finite();
    Ok(parse_number_if(raw, "a number in (0, 3.4e38]", is_valid)? as f32)
}

pub(super) fn parse_fraction(raw: &RawParam) -> Result<f32> {
    let is_valid = |number| number as f32 > 0.0 && number <= 1.0;
    Ok(parse_number_if(raw, "a number in (0, 1]", is_valid)? as f32)
}

pub(super) fn parse_open_fraction(raw: &RawParam) -> Result<f32> {
    let is_valid = |number| number as f32 > 0.0 && (number as f32) < 1.0;
    Ok(parse_number_if(raw, "a number in (0, 1)", is_valid)? as f32)
}

pub(super) fn parse_in_range(raw: &RawParam, range: RangeInclusive<f64>) -> Result<f32> {
    let expected = format_args!("a number in [{}, {}]", range.start(), range.end());
    Ok(parse_number_if(raw, expected, |number| range.contains(&number))? as f32)
}

pub(super) fn parse_probability(raw: &RawParam) -> Result<f32> {
    parse_in_range(raw, 0.0..=1.0)
}

/// Parses a non-negative limit, where 0 means no limit, as in XGBoost.
pub(super) fn parse_float_limit(raw: &RawParam) -> Result<Option<f32>> {
    let limit = parse_non_negative(raw)?;
    Ok((limit != 0.0).then_some(limit))
}

/// Parses one finite number or a list of them.
pub(super) fn parse_finite_numbers(raw: &RawParam) -> Result<Vec<f64>> {
    match &raw.value {
        ParamValue::Number(number) if number.is_finite() => Ok(vec![*number]),
        ParamValue::Numbers(numbers) if numbers.iter().all(|number| number.is_finite()) => {
            Ok(numbers.clone())
        }
        _ => Err(make_range_error(raw, "a finite number or a list of finite numbers")),
    }
}

/// Parses the level of one quantile or expectile, or a strictly ascending list of levels.
pub(super) fn parse_levels(raw: &RawParam) -> Result<Vec<f32>> {
    let numbers = parse_finite_numbers(raw).unwrap_or_default();
    let levels: Vec<_> = numbers.iter().map(|&number| number as f32).collect();
    let is_in_range = numbers.iter().all(|number| (0.0..=1.0).contains(number));
    if levels.is_empty() || !is_in_range || !levels.is_sorted_by(|a, b| a < b) {
        return Err(make_range_error(raw, "a number in [0, 1] or an ascending list of them"));
    }
    Ok(levels)
}

fn parse_i64(raw: &RawParam, range: RangeInclusive<i64>) -> Result<i64> {
    let expected = format_args!("an integer in [{}, {}]", range.start(), range.end());
    let is_valid = |number: f64| number.fract() == 0.0 && range.contains(&(number as i64));
    Ok(parse_number_if(raw, expected, is_valid)? as i64)
}

pub(super) fn parse_usize(raw: &RawParam, range: RangeInclusive<usize>) -> Result<usize> {
    Ok(parse_i64(raw, *range.start() as i64..=*range.end() as i64)? as usize)
}

pub(super) fn parse_count(raw: &RawParam) -> Result<usize> {
    parse_usize(raw, 0..=MAX_COUNT)
}

pub(super) fn parse_positive_count(raw: &RawParam) -> Result<usize> {
    parse_usize(raw, 1..=MAX_COUNT)
}

pub(super) fn parse_positive_u32(raw: &RawParam) -> Result<usize> {
    parse_usize(raw, 1..=u32::MAX as usize)
}

/// Parses an integer limit, where 0 means no limit, as in XGBoost.
pub(super) fn parse_count_limit(raw: &RawParam) -> Result<Option<usize>> {
    let limit = parse_count(raw)?;
    Ok((limit != 0).then_some(limit))
}

/// Parses a thread limit, where 0 and -1 mean no limit.
pub(super) fn parse_thread_limit(raw: &RawParam) -> Result<Option<usize>> {
    let limit = parse_i64(raw, -1..=MAX_COUNT as i64)?;
    Ok((limit > 0).then_some(limit as usize))
}

pub(super) fn parse_seed(raw: &RawParam) -> Result<i64> {
    parse_i64(raw, -MAX_SEED..=MAX_SEED)
}

/// Parses a boolean. Like XGBoost, it also accepts 0, 1 and their string forms.
pub(super) fn parse_bool(raw: &RawParam) -> Result<bool> {
    match &raw.value {
        ParamValue::Bool(value) => Ok(*value),
        ParamValue::Number(1.0) => Ok(true),
        ParamValue::Number(number) if *number == 0.0 && number.is_sign_positive() => Ok(false),
        ParamValue::Text(text) if text == "1" || text.eq_ignore_ascii_case("true") => Ok(true),
        ParamValue::Text(text) if text == "0" || text.eq_ignore_ascii_case("false") => Ok(false),
        _ => Err(make_range_error(raw, "True or False")),
    }
}

/// Parses any of the names that `strum` derives for the variants of `T`.
pub(super) fn parse_enum<T: Copy + EnumMessage + VariantArray>(raw: &RawParam) -> Result<T> {
    let options = T::VARIANTS
        .iter()
        .flat_map(|&variant| variant.get_serializations().iter().map(move |&name| (name, variant)));
    parse_option(raw, options)
}

/// Parses a string that must be one of the names in `options`.
pub(super) fn parse_option<T>(
    raw: &RawParam,
    options: impl Iterator<Item = (&'static str, T)> + Clone,
) -> Result<T> {
    if let ParamValue::Text(text) = &raw.value
        && let Some((_, option)) = options.clone().find(|(name, _)| name == text)
    {
        return Ok(option);
    }
    let names: Vec<_> = options.map(|(name, _)| format!("{name:?}")).collect();
    Err(make_range_error(raw, format_args!("one of {}", names.join(", "))))
}
