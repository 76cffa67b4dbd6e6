//! The performance-critical inner loops. This is the only module that may use `unsafe`.
//!
//! Each kernel is written once, compiled for every instruction set, and dispatched at run time.
//! Results are bitwise identical across instruction sets. Unit tests compare the kernels with
//! naive reference implementations.

#![allow(unsafe_code)]

mod bin_index;
pub(crate) mod binary_search;
pub(crate) mod gradient;
pub(crate) mod histogram;
mod lookup;
pub(crate) mod math;
pub(crate) mod memory;
pub(crate) mod partition;
pub(crate) mod predict;
pub(crate) mod shap;
mod simd_level;
pub(crate) mod sketch;
mod sorted_indices;
pub(crate) mod split;
pub(crate) mod transpose;

pub(crate) use bin_index::BinIndex;
pub(crate) use math::sort_key::{from_sort_key, to_sort_key};
use simd_level::get_simd_level;
pub(crate) use simd_level::run_vectorized;
pub use simd_level::{SimdLevel, get_requested_simd_level, get_supported_simd_levels};
pub(crate) use sorted_indices::{as_contiguous_range, gallop};
