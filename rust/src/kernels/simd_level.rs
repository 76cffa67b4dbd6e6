//! Run-time selection of the SIMD instruction set.

use std::sync::LazyLock;

use fearless_simd::{Level, dispatch};

use crate::error::{Result, bail};

/// The environment variable that overrides the instruction set.
const SIMD_ENV_VAR: &str = "GBRS_SIMD";

/// An instruction set.
#[derive(Clone, Copy)]
pub struct SimdLevel {
    /// The value of `GBRS_SIMD` that selects it.
    pub name: &'static str,
    level: Level,
}

/// Returns the instruction sets that this CPU supports, fastest first.
pub fn get_supported_simd_levels() -> Vec<SimdLevel> {
    let detected = Level::new();
    let levels = [
        #[cfg(target_arch = "x86_64")]
        ("avx512", detected.as_avx512().map(Level::Avx512)),
        #[cfg(target_arch = "x86_64")]
        ("avx2", detected.as_avx2().map(Level::Avx2)),
        #[cfg(target_arch = "x86_64")]
        ("sse4.2", detected.as_sse4_2().map(Level::Sse4_2)),
        #[cfg(target_arch = "aarch64")]
        ("neon", detected.as_neon().map(Level::Neon)),
        ("scalar", Some(Level::fallback())),
    ];
    levels.into_iter().filter_map(|(name, level)| Some(SimdLevel { name, level: level? })).collect()
}

/// Returns the instruction set that `GBRS_SIMD` names, or the fastest if it is unset or empty.
pub fn get_requested_simd_level() -> Result<SimdLevel> {
    let supported = get_supported_simd_levels();
    let requested = std::env::var(SIMD_ENV_VAR).unwrap_or_default();
    match supported.iter().find(|level| requested.is_empty() || level.name == requested) {
        Some(&level) => Ok(level),
        None => {
            let names: Vec<_> = supported.iter().map(|level| level.name).collect();
            bail!(
                "{SIMD_ENV_VAR} is {requested:?}, but this CPU supports only {}. Set it to one of \
                 these values, or unset it.",
                names.join(", ")
            )
        }
    }
}

/// Returns the instruction set to dispatch to. It is resolved once per process.
#[inline]
pub(super) fn get_simd_level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(|| {
        get_requested_simd_level().map_or(Level::new(), |requested| requested.level)
    });
    *LEVEL
}

/// Runs `kernel` with the selected instruction set enabled, so that its loops can auto-vectorize.
///
/// Mark the closure `#[inline(always)]`: only inlined code is compiled for each instruction set.
#[inline(always)]
pub(crate) fn run_vectorized<R>(kernel: impl FnOnce() -> R) -> R {
    dispatch!(get_simd_level(), _ => kernel())
}
