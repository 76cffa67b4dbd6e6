//! Vectorized lookup of 16 floats at a time in a small table.
//!
//! The table is divided into pages of 32 entries, which is what one two-register byte permute can
//! address. A lookup permutes every page, and each lane selects the page that contains its index:
//!
//! ```text
//! for page in pages:
//!     entries = permute(page, indices % 32)
//!     values = select(indices >= page.start, entries, values)
//! ```
//!
//! Invariant: after a page, `values` is final in each lane whose index is below that page's end.

use fearless_simd::{f32x16, prelude::*, u8x64, u32x16};

/// The number of indices in one vector.
pub(super) const LANE_COUNT: usize = 16;

/// The number of entries that one two-register permute can address.
const PAGE_LEN: usize = 2 * LANE_COUNT;
/// With more pages than this, scalar loads are faster than permuting every page.
const MAX_PERMUTED_PAGES: usize = 8;

/// A table of floats, zero-padded to a multiple of the page length.
#[derive(Clone, Debug)]
pub(super) struct LookupTable {
    pages: Vec<Page>,
}

/// [`PAGE_LEN`] entries, as two aligned vectors.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Page([[f32; LANE_COUNT]; 2]);

impl LookupTable {
    pub fn new(values: impl ExactSizeIterator<Item = f32>) -> Self {
        let mut pages: Vec<Page> = bytemuck::zeroed_vec(values.len().div_ceil(PAGE_LEN));
        for (entry, value) in bytemuck::cast_slice_mut(&mut pages).iter_mut().zip(values) {
            *entry = value;
        }
        Self { pages }
    }

    /// Returns all entries, including the padding.
    pub fn values(&self) -> &[f32] {
        bytemuck::cast_slice(&self.pages)
    }

    /// Returns whether [`Self::permute_lookup`] is faster than scalar loads. That requires 512-bit
    /// registers and a short table.
    #[inline(always)]
    pub fn is_permute_fast<S: Simd>(&self) -> bool {
        S::f32s::LEN == LANE_COUNT && self.pages.len() <= MAX_PERMUTED_PAGES
    }

    /// Returns the entries at `indices`, for `N` vectors at once.
    #[inline(always)]
    pub fn permute_lookup<S: Simd, const N: usize>(
        &self,
        simd: S,
        indices: [u32x16<S>; N],
    ) -> [f32x16<S>; N] {
        // Entry i of a page occupies bytes 4i to 4i + 3.
        let mut byte_indices = [u8x64::splat(simd, 0); N];
        for (bytes, indices) in byte_indices.iter_mut().zip(indices) {
            *bytes = ((indices & (PAGE_LEN as u32 - 1)) * 0x0404_0404 + 0x0302_0100).bitcast();
        }
        let mut values = [f32x16::splat(simd, 0.0); N];
        for (page_index, Page([low, high])) in self.pages.iter().enumerate() {
            let low = f32x16::load_array_ref(simd, low);
            let high = f32x16::load_array_ref(simd, high);
            for vector_index in 0..N {
                let entries = low.concat_swizzle_dyn(high, byte_indices[vector_index]);
                values[vector_index] = match page_index {
                    0 => entries,
                    _ => indices[vector_index]
                        .simd_ge((page_index * PAGE_LEN) as u32)
                        .select(entries, values[vector_index]),
                };
            }
        }
        values
    }
}
