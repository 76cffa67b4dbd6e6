//! Computes the split mask of a node: one bit for each row, which is set if the row goes right.
//!
//! ```text
//! for each word of the mask:
//!     load the bin indices of its 64 rows from the column
//!     compare them with the threshold, or look them up in a table, one vector at a time
//! ```
//!
//! Only the bits of the node's rows are specified. The other bits may have any value.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::bitset::WORD_BITS;
use crate::kernels::{BinIndex, get_simd_level};

/// The rows of a node. The representation determines each row's bit in the split mask.
#[derive(Clone, Copy)]
pub(crate) enum RowSelection<'a> {
    /// Row indices in ascending order. Bit `i` of the mask is for the `i`-th of them.
    Indices(&'a [u32]),
    /// Bit `i`, of both `bitset` and the mask, is for row `first_row + i`.
    Bitset { first_row: usize, bitset: &'a [u64] },
}

/// A split on ordered bins. Bins below `boundary` go left, as does `missing_bin` if `default_left`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThresholdRule {
    pub boundary: u32,
    /// The bin index of missing values. It must be `>= boundary`.
    pub missing_bin: u32,
    pub default_left: bool,
}

/// Writes the `split_mask` of `rows` for a threshold split on the bin indices in `column`.
pub(crate) fn mask_by_threshold<B: BinIndex>(
    column: &[B],
    rule: ThresholdRule,
    rows: RowSelection,
    split_mask: &mut [u64],
) {
    // The vector comparison truncates its operands to `B`, so larger operands are handled here.
    let max_bin = B::truncate(u32::MAX).to_u32();
    let default_left = rule.default_left && rule.missing_bin <= max_bin;
    let rule = ThresholdRule { default_left, ..rule };
    if rule.boundary > max_bin {
        return split_mask.fill(0);
    }
    dispatch!(get_simd_level(), simd => mask_by_comparison(simd, column, rule, rows, split_mask));
}

/// Writes the `split_mask` of `rows` for a categorical split. Every bin index in `column` must be
/// less than `bin_count`.
pub(crate) fn mask_by_category<B: BinIndex>(
    column: &[B],
    bin_count: usize,
    goes_left: impl Fn(u32) -> bool,
    rows: RowSelection,
    split_mask: &mut [u64],
) {
    // Building a lookup table costs more than it saves if there are fewer rows than bins.
    let has_few_rows = matches!(rows, RowSelection::Indices(rows) if rows.len() < bin_count);
    if size_of::<B>() == 1 && !has_few_rows {
        let table = &mut [0; 0x100];
        (0..bin_count).for_each(|bin| table[bin] = u8::from(!goes_left(bin as u32)));
        let column = bytemuck::cast_slice(column);
        return dispatch!(get_simd_level(), simd => {
            mask_by_lookup(simd, column, table, bin_count, rows, split_mask)
        });
    }
    let compute_bit = |row: usize| u64::from(!goes_left(column[row].to_u32()));
    match rows {
        RowSelection::Indices(rows) => {
            for (word, rows) in split_mask.iter_mut().zip(rows.chunks(WORD_BITS)) {
                *word = rows.iter().rfold(0, |word, &row| word << 1 | compute_bit(row as usize));
            }
        }
        RowSelection::Bitset { first_row, bitset } => {
            for ((word, &node_bits), first_row) in
                split_mask.iter_mut().zip(bitset).zip((first_row..).step_by(WORD_BITS))
            {
                let mut remaining_bits = node_bits;
                let mut right_bits = 0;
                while remaining_bits != 0 {
                    let bit_index = remaining_bits.trailing_zeros();
                    right_bits |= compute_bit(first_row + bit_index as usize) << bit_index;
                    remaining_bits &= remaining_bits - 1;
                }
                *word = right_bits;
            }
        }
    }
}

/// Computes the split mask by comparing the bin indices in vectors whose lanes are as wide as `B`.
#[simd]
fn mask_by_comparison<S: Simd, B: BinIndex>(
    simd: S,
    column: &[B],
    rule: ThresholdRule,
    rows: RowSelection,
    split_mask: &mut [u64],
) {
    macro_rules! compare_as {
        ($vector:ident) => {{
            let boundary = S::$vector::splat(simd, rule.boundary as _);
            let missing_bin = S::$vector::splat(simd, rule.missing_bin as _);
            let default_left_mask = if rule.default_left { u64::MAX } else { 0 };
            apply_predicate::<S, S::$vector>(
                simd,
                bytemuck::cast_slice(column),
                rows,
                split_mask,
                #[inline(always)]
                |bins| {
                    bins.simd_ge(boundary).to_bitmask()
                        & !(bins.simd_eq(missing_bin).to_bitmask() & default_left_mask)
                },
            )
        }};
    }
    match size_of::<B>() {
        1 => compare_as!(u8s),
        2 => compare_as!(u16s),
        _ => compare_as!(u32s),
    }
}

/// Computes the split mask from `table`, which is 1 for each of `bin_count` bins that goes right.
///
/// The table is read in pages of one vector. A byte shuffle gives 0 for an index outside its page,
/// so the result is the bitwise OR over the pages.
#[simd]
fn mask_by_lookup<S: Simd>(
    simd: S,
    column: &[u8],
    table: &[u8; 0x100],
    bin_count: usize,
    rows: RowSelection,
    split_mask: &mut [u64],
) {
    let pages = table[..bin_count.next_multiple_of(S::u8s::LEN)].chunks_exact(S::u8s::LEN);
    apply_predicate::<S, S::u8s>(
        simd,
        column,
        rows,
        split_mask,
        #[inline(always)]
        |mut bins| {
            let mut goes_right = S::u8s::splat(simd, 0);
            for page in pages.clone() {
                goes_right |= S::u8s::from_slice(simd, page).swizzle_dyn_precise(bins);
                bins -= S::u8s::LEN as u8;
            }
            goes_right.simd_eq(1).to_bitmask()
        },
    );
}

/// Fills `split_mask` by applying `predicate`, which maps a vector of bin indices to a bitmask.
///
/// The rows of a bitset are dense, so their entire range of `column` is evaluated without a gather.
#[inline(always)]
fn apply_predicate<S: Simd, V: SimdBase<S, Element: BinIndex>>(
    simd: S,
    column: &[V::Element],
    rows: RowSelection,
    split_mask: &mut [u64],
    predicate: impl Fn(V) -> u64,
) {
    let mut buffer = [BinIndex::truncate(0); WORD_BITS];
    match rows {
        RowSelection::Indices(rows) => {
            for (word, rows) in split_mask.iter_mut().zip(rows.chunks(WORD_BITS)) {
                gather_bins(column, rows, &mut buffer[..rows.len()]);
                *word = compute_mask_word(simd, &buffer, &predicate);
            }
        }
        RowSelection::Bitset { first_row, .. } => {
            let (chunks, remainder) = column[first_row..].as_chunks();
            for (word, bins) in split_mask.iter_mut().zip(chunks) {
                *word = compute_mask_word(simd, bins, &predicate);
            }
            if let Some(word) = split_mask.get_mut(chunks.len()) {
                buffer[..remainder.len()].copy_from_slice(remainder);
                *word = compute_mask_word(simd, &buffer, &predicate);
            }
        }
    }
}

#[inline(always)]
fn compute_mask_word<S: Simd, V: SimdBase<S>>(
    simd: S,
    bins: &[V::Element; WORD_BITS],
    predicate: &impl Fn(V) -> u64,
) -> u64 {
    let mut word = 0;
    for (vector_index, bins) in bins.chunks_exact(V::LEN).enumerate() {
        word |= predicate(V::from_slice(simd, bins)) << (vector_index * V::LEN);
    }
    word
}

/// Sets `output[i]` to `column[rows[i]]`.
///
/// The function is out of line and unrolled: with fewer instructions per load, more loads are in
/// flight.
#[inline(never)]
fn gather_bins<B: BinIndex>(column: &[B], rows: &[u32], output: &mut [B]) {
    let get_bin = |row: u32| column[row as usize];
    let (row_groups, row_remainder) = rows.as_chunks::<4>();
    let (output_groups, output_remainder) = output.as_chunks_mut();
    for (bins, rows) in output_groups.iter_mut().zip(row_groups) {
        *bins = rows.map(get_bin);
    }
    for (bin, &row) in output_remainder.iter_mut().zip(row_remainder) {
        *bin = get_bin(row);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::partition::bitset::{get_bit, toggle_bit_if};

    fn check_against_reference<B: BinIndex>(rng: &mut fastrand::Rng, bin_count: u32) {
        let max_row_count = rng.choice([50, 900, 5000]).unwrap();
        let column: Vec<B> =
            (0..rng.usize(1..max_row_count)).map(|_| B::truncate(rng.u32(..bin_count))).collect();
        let first_row = rng.usize(..column.len());
        let density = rng.f32();
        let rows: Vec<_> =
            (first_row as u32..column.len() as u32).filter(|_| rng.f32() < density).collect();
        let mut bitset = vec![0; (column.len() - first_row).div_ceil(WORD_BITS)];
        for &row in &rows {
            toggle_bit_if(true, &mut bitset, row as usize - first_row);
        }
        let check_kernel = |goes_left: &dyn Fn(u32) -> bool,
                            kernel: &dyn Fn(RowSelection, &mut [u64])| {
            let mut indices_mask = vec![!0; rows.len().div_ceil(WORD_BITS)];
            let mut bitset_mask = bitset.clone();
            kernel(RowSelection::Indices(&rows), &mut indices_mask);
            kernel(RowSelection::Bitset { first_row, bitset: &bitset }, &mut bitset_mask);
            for (index, &row) in rows.iter().enumerate() {
                let goes_right = !goes_left(column[row as usize].to_u32());
                assert_eq!(get_bit(&indices_mask, index), goes_right);
                assert_eq!(get_bit(&bitset_mask, row as usize - first_row), goes_right);
            }
        };

        // If the column has no missing values, `missing_bin` can exceed the range of `B`.
        let missing_bin = bin_count - rng.u32(..2);
        let default_left = rng.bool();
        let boundary = if rng.u8(..8) == 0 { missing_bin } else { rng.u32(..=missing_bin) };
        let rule = ThresholdRule { boundary, missing_bin, default_left };
        check_kernel(
            &|bin| if bin == missing_bin { default_left } else { bin < boundary },
            &|rows, split_mask| mask_by_threshold(&column, rule, rows, split_mask),
        );

        let is_left_by_bin: Vec<_> = (0..bin_count).map(|_| rng.bool()).collect();
        let goes_left = |bin: u32| is_left_by_bin[bin as usize];
        check_kernel(&goes_left, &|rows, split_mask| {
            mask_by_category(&column, bin_count as usize, goes_left, rows, split_mask)
        });
    }

    #[test]
    fn split_masks_match_reference() {
        let rng = &mut fastrand::Rng::with_seed(3);
        for bin_count in [2, 10, 32, 64, 65, 256].repeat(40) {
            check_against_reference::<u8>(rng, bin_count);
            check_against_reference::<u16>(rng, bin_count * 256);
            check_against_reference::<u32>(rng, bin_count);
        }
    }
}
