//! Membership tests of a category in the sets of categorical splits, eight sets per lookup.
//!
//! A table has one byte for missing values, followed by one byte per category:
//!
//! ```text
//! bits = table[1 + category]        // A missing value is category -1.
//! is_member = bits & (1 << i) != 0
//! ```
//!
//! Invariant: bit `i` of a category's byte is set if and only if the table's set `i` contains that
//! category. A table of 64 bytes is looked up 64 rows at a time, with one byte permute.

use std::ops::Range;

use fearless_simd::{dispatch, f32x16, prelude::*, u8x64, u32x16};
use fearless_simd_macros::simd;

use super::predicated::{ByteColumn, ROWS_PER_BLOCK};
use crate::kernels::get_simd_level;

pub(crate) const SETS_PER_TABLE: usize = u8::BITS as usize;
/// The category code that represents a missing value.
pub(crate) const MISSING_CATEGORY: f32 = -1.0;

/// The number of entries that one byte permute can address. Shorter tables are padded to it.
const PAGE_LEN: usize = 64;

/// The concatenated tables of an ensemble. A table is identified by its range in `entries`.
#[derive(Default)]
pub(crate) struct CategoryTables {
    entries: Vec<u8>,
}

/// The location of one category set in [`CategoryTables`].
#[derive(Clone, Copy)]
pub(crate) struct CategorySetRef {
    table_start: usize,
    /// `u32::MAX`, or 0 in [`Self::EMPTY`], which must stay inside its table for any entry index.
    index_mask: u32,
    bit_mask: u8,
}

impl CategorySetRef {
    pub const EMPTY: Self = Self { table_start: 0, index_mask: 0, bit_mask: 0 };

    /// Refers to set `bit_index` of `table`.
    pub fn new(table: &Range<usize>, bit_index: usize) -> Self {
        Self { table_start: table.start, index_mask: u32::MAX, bit_mask: 1 << bit_index }
    }

    /// Returns the mask that selects this set's bit in a table entry.
    pub fn bit_mask(self) -> u8 {
        self.bit_mask
    }
}

/// Converts a category code, or [`MISSING_CATEGORY`], to its index in a table.
#[inline(always)]
pub(crate) fn to_entry_index(category: f32) -> u32 {
    (category - MISSING_CATEGORY) as u32
}

impl CategoryTables {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Appends a table of up to [`SETS_PER_TABLE`] sets, and returns its range.
    ///
    /// Each item of `sets` is a set's categories, and whether the set contains missing values.
    pub fn add_table(
        &mut self,
        category_count: usize,
        sets: impl Iterator<Item = (impl Iterator<Item = u32>, bool)>,
    ) -> Range<usize> {
        let start = self.entries.len();
        let table = start..start + PAGE_LEN.max(1 + category_count);
        self.entries.resize(table.end, 0);
        let entries = &mut self.entries[table.clone()];
        for (bit_index, (members, contains_missing)) in sets.enumerate() {
            entries[0] |= u8::from(contains_missing) << bit_index;
            members.for_each(|category| entries[1 + category as usize] |= 1 << bit_index);
        }
        table
    }

    /// Returns whether `set` contains the category whose [`to_entry_index`] is `entry_index`.
    #[inline(always)]
    pub fn contains(&self, set: CategorySetRef, entry_index: u32) -> bool {
        self.entries
            .get(set.table_start + (entry_index & set.index_mask) as usize)
            .is_some_and(|bits| bits & set.bit_mask != 0)
    }

    /// Returns the entry of `category` in `table`.
    pub fn look_up_category(&self, table: &Range<usize>, category: f32) -> u8 {
        self.entries[table.start + (to_entry_index(category) as usize).min(table.len() - 1)]
    }

    /// Looks up a block's `categories` in consecutive tables of equal length, starting with
    /// `first_table`. Writes one column of `output` per table.
    pub fn look_up_block(
        &self,
        first_table: &Range<usize>,
        categories: &[f32],
        output: &mut [ByteColumn],
    ) {
        let mut padded = [0.0; ROWS_PER_BLOCK];
        padded[..categories.len()].copy_from_slice(categories);
        let tables = &self.entries[first_table.start..];
        dispatch!(get_simd_level(), simd => {
            look_up_block(simd, tables, first_table.len(), &padded, output)
        });
    }
}

#[simd]
fn look_up_block<S: Simd>(
    simd: S,
    tables: &[u8],
    table_len: usize,
    categories: &[f32; ROWS_PER_BLOCK],
    output: &mut [ByteColumn],
) {
    let max_index = u32::try_from(table_len - 1).expect("category codes fit in 32 bits");
    let mut indices = [0; ROWS_PER_BLOCK];
    for (indices, categories) in indices.as_chunks_mut().0.iter_mut().zip(categories.as_chunks().0)
    {
        let shifted = f32x16::load_array_ref(simd, categories) - MISSING_CATEGORY;
        shifted.to_int::<u32x16<S>>().min(max_index).store_array(indices);
    }
    let byte_indices = indices.map(|index| index as u8);
    for (table, ByteColumn(column)) in tables.chunks_exact(table_len).zip(output) {
        if table_len == PAGE_LEN && S::u8s::LEN > 16 {
            let table = u8x64::from_slice(simd, table);
            for (entries, indices) in
                column.as_chunks_mut().0.iter_mut().zip(byte_indices.as_chunks().0)
            {
                table.swizzle_dyn(u8x64::load_array_ref(simd, indices)).store_array(entries);
            }
        } else {
            gather_entries(table, &indices, max_index, column);
        }
    }
}

/// Sets `output[i] = table[indices[i]]`. No index may exceed `max_index`.
///
/// Not inlined, so that the compiler cannot use a vector gather, which is slower than scalar loads.
#[inline(never)]
fn gather_entries(
    table: &[u8],
    indices: &[u32; ROWS_PER_BLOCK],
    max_index: u32,
    output: &mut [u8; ROWS_PER_BLOCK],
) {
    assert!((max_index as usize) < table.len());
    for (entries, indices) in output.as_chunks_mut::<8>().0.iter_mut().zip(indices.as_chunks().0) {
        // SAFETY: `look_up_block` clamps each index to `max_index`, which the assertion above
        // checks against the length of `table`.
        *entries = indices.map(|index| unsafe { *table.get_unchecked(index as usize) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookups_match_linear_search() {
        let mut rng = fastrand::Rng::with_seed(9);
        for category_count in [1, 5, 63, 64, 300, 5000] {
            let sample_set = |_| (-1..category_count).filter(|_| rng.bool()).collect();
            let sets: Vec<Vec<i32>> = (0..20).map(sample_set).collect();
            let mut tables = CategoryTables::default();
            let add_table = |sets: &[Vec<i32>]| {
                let iter_members = |set: Vec<i32>| set.into_iter().flat_map(u32::try_from);
                let sets = sets.iter().map(|set| (iter_members(set.clone()), set.contains(&-1)));
                tables.add_table(category_count as usize, sets)
            };
            let table_ranges: Vec<_> = sets.chunks(SETS_PER_TABLE).map(add_table).collect();

            let categories: Vec<_> = (0..201).map(|_| rng.i32(-1..category_count) as f32).collect();
            let mut columns = [ByteColumn::ZERO; 3];
            tables.look_up_block(&table_ranges[0], &categories, &mut columns);
            for (set_index, members) in sets.iter().enumerate() {
                let table = &table_ranges[set_index / SETS_PER_TABLE];
                let ByteColumn(entries) = columns[set_index / SETS_PER_TABLE];
                let set = CategorySetRef::new(table, set_index % SETS_PER_TABLE);
                for (&category, entry) in categories.iter().zip(entries) {
                    let expected = members.contains(&(category as i32));
                    assert_eq!(entry & set.bit_mask() != 0, expected);
                    assert_eq!(tables.contains(set, to_entry_index(category)), expected);
                    assert_eq!(tables.look_up_category(table, category), entry);
                }
            }
        }
    }
}
