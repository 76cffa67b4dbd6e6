//! Predicated evaluation of a small tree: every split is applied to every row of a block.
//!
//! Feature values are quantized to bytes, so one vector compare handles 64 rows, and no row follows
//! a pointer. With the leaves indexed from left to right:
//!
//! ```text
//! leaf[row] = 0
//! for split in splits, parents first:
//!     if leaf[row] == split.first_leaf and (byte[row] & split.mask) > split.threshold:
//!         leaf[row] = split.right_leaf
//! ```
//!
//! Invariant: `leaf[row]` is the leftmost leaf below the node that the row has reached. Going left
//! does not change it, and after the last split it is the row's leaf.
//!
//! Each test of `leaf[row]` depends on the previous split. To shorten that dependency chain, a
//! split and its two children form a [`SplitTriple`], which needs only one such test.
//!
//! For a numeric split, the byte is the value's bin among sorted thresholds, and the mask is 0xFF.
//! For a categorical split, the byte has a membership bit for each of eight sets, the mask selects
//! one bit, and the threshold is 0.

use fearless_simd::{dispatch, f32x16, mask8x64, prelude::*, u8x64, u32x16};
use fearless_simd_macros::simd;

use crate::kernels::get_simd_level;
use crate::kernels::lookup::{LANE_COUNT, LookupTable};

/// The maximum number of rows in a block.
pub(crate) const ROWS_PER_BLOCK: usize = 256;
/// The number of rows in one vector of bytes.
pub(crate) const ROWS_PER_VECTOR: usize = 64;
/// The maximum number of leaves, such that a leaf index fits in a byte.
pub(crate) const MAX_LEAVES: usize = 256;

/// One byte per row of a block: quantized feature values, or leaf indices.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(crate) struct ByteColumn(pub [u8; ROWS_PER_BLOCK]);

impl ByteColumn {
    pub const ZERO: Self = Self([0; ROWS_PER_BLOCK]);
}

/// A byte repeated four times. Broadcasting 32 bits to a vector is a single load, whereas
/// broadcasting 8 bits is not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BroadcastByte(u32);

impl BroadcastByte {
    pub const MAX: Self = Self::new(u8::MAX);

    pub const fn new(byte: u8) -> Self {
        Self(u32::from_ne_bytes([byte; 4]))
    }

    fn to_u8(self) -> u8 {
        self.0 as u8
    }

    #[inline(always)]
    fn splat<S: Simd>(self, simd: S) -> u8x64<S> {
        u32x16::splat(simd, self.0).bitcast()
    }
}

/// A split on quantized values. A row goes right if `byte & mask > threshold`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Predicate {
    /// The index of the [`ByteColumn`] that the split reads.
    pub column_index: u32,
    pub mask: BroadcastByte,
    pub threshold: BroadcastByte,
    /// The index of the leftmost leaf below the right child.
    pub right_leaf: BroadcastByte,
}

impl Predicate {
    /// Sends no row right. Used for a child that is a leaf, or the parent in another triple.
    pub const NO_OP: Self = Self {
        column_index: 0,
        mask: BroadcastByte::MAX,
        threshold: BroadcastByte::MAX,
        right_leaf: BroadcastByte::new(0),
    };
}

/// A split and the splits of its two children.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SplitTriple {
    /// The index of the leftmost leaf below the parent.
    pub first_leaf: BroadcastByte,
    /// The predicates of the left child, the parent and the right child.
    pub predicates: [Predicate; 3],
}

/// A tree of at most [`MAX_LEAVES`] leaves, compiled for predicated evaluation.
#[derive(Clone, Debug)]
pub(crate) struct PredicatedTree {
    /// Ordered parents first.
    triples: Vec<SplitTriple>,
    /// Whether any predicate has a mask other than 0xFF. If none has, the kernel skips masking.
    has_masks: bool,
    leaf_values: LookupTable,
}

impl PredicatedTree {
    /// Creates a tree. Panics unless 0 and every `right_leaf` are valid indices of `leaf_values`.
    pub fn new(triples: Vec<SplitTriple>, leaf_values: &[f32]) -> Self {
        let iter_predicates = || triples.iter().flat_map(|triple| triple.predicates);
        let has_valid_leaf =
            |predicate: Predicate| usize::from(predicate.right_leaf.to_u8()) < leaf_values.len();
        assert!(!leaf_values.is_empty() && iter_predicates().all(has_valid_leaf));
        let has_masks = iter_predicates().any(|predicate| predicate.mask != BroadcastByte::MAX);
        Self { triples, has_masks, leaf_values: LookupTable::new(leaf_values.iter().copied()) }
    }

    /// Returns the leaf index of each of the first `row_count` rows.
    pub fn find_leaves(&self, columns: &[ByteColumn], row_count: usize) -> ByteColumn {
        dispatch!(get_simd_level(), simd => find_leaves(simd, self, columns, row_count))
    }

    /// Adds each row's leaf value to its margin. The length of `margins` must be a multiple of
    /// [`ROWS_PER_VECTOR`].
    pub fn add_leaf_values(&self, columns: &[ByteColumn], margins: &mut [f32]) {
        dispatch!(get_simd_level(), simd => add_leaf_values(simd, self, columns, margins));
    }
}

/// Selects the specialization of [`apply_triples`]: masked or not, for a half or a full block.
#[inline(always)]
fn find_leaves<S: Simd>(
    simd: S,
    tree: &PredicatedTree,
    columns: &[ByteColumn],
    row_count: usize,
) -> ByteColumn {
    const FULL_BLOCK: usize = ROWS_PER_BLOCK / ROWS_PER_VECTOR;
    const HALF_BLOCK: usize = FULL_BLOCK / 2;
    match (tree.has_masks, row_count <= ROWS_PER_BLOCK / 2) {
        (true, true) => apply_triples::<S, true, HALF_BLOCK>(simd, &tree.triples, columns),
        (true, false) => apply_triples::<S, true, FULL_BLOCK>(simd, &tree.triples, columns),
        (false, true) => apply_triples::<S, false, HALF_BLOCK>(simd, &tree.triples, columns),
        (false, false) => apply_triples::<S, false, FULL_BLOCK>(simd, &tree.triples, columns),
    }
}

/// Returns the leaf indices of the first `VECTOR_COUNT * ROWS_PER_VECTOR` rows.
#[inline(always)]
fn apply_triples<S: Simd, const HAS_MASKS: bool, const VECTOR_COUNT: usize>(
    simd: S,
    triples: &[SplitTriple],
    columns: &[ByteColumn],
) -> ByteColumn {
    let mut leaf_vectors = [u8x64::splat(simd, 0); VECTOR_COUNT];
    for &SplitTriple { first_leaf, predicates: [left, parent, right] } in triples {
        let left_column = &columns[left.column_index as usize];
        let parent_column = &columns[parent.column_index as usize];
        let right_column = &columns[right.column_index as usize];
        for (vector_index, leaves) in leaf_vectors.iter_mut().enumerate() {
            let splat_right_leaf = |predicate: Predicate| predicate.right_leaf.splat(simd);
            let if_left = evaluate_predicate::<S, HAS_MASKS>(simd, left, left_column, vector_index)
                .select(splat_right_leaf(left), first_leaf.splat(simd));
            let if_right =
                evaluate_predicate::<S, HAS_MASKS>(simd, right, right_column, vector_index)
                    .select(splat_right_leaf(right), splat_right_leaf(parent));
            let next_leaves =
                evaluate_predicate::<S, HAS_MASKS>(simd, parent, parent_column, vector_index)
                    .select(if_right, if_left);
            *leaves = leaves.simd_eq(first_leaf.splat(simd)).select(next_leaves, *leaves);
        }
    }
    let mut leaf_indices = ByteColumn::ZERO;
    for (output, leaves) in leaf_indices.0.as_chunks_mut().0.iter_mut().zip(leaf_vectors) {
        leaves.store_array(output);
    }
    leaf_indices
}

/// Returns the mask of the rows in vector `vector_index` that `predicate` sends right.
#[inline(always)]
fn evaluate_predicate<S: Simd, const HAS_MASKS: bool>(
    simd: S,
    predicate: Predicate,
    column: &ByteColumn,
    vector_index: usize,
) -> mask8x64<S> {
    let bytes = u8x64::load_array_ref(simd, &column.0.as_chunks().0[vector_index]);
    let masked = if HAS_MASKS { bytes & predicate.mask.splat(simd) } else { bytes };
    masked.simd_gt(predicate.threshold.splat(simd))
}

#[simd]
fn add_leaf_values<S: Simd>(
    simd: S,
    tree: &PredicatedTree,
    columns: &[ByteColumn],
    margins: &mut [f32],
) {
    let leaf_indices = find_leaves(simd, tree, columns, margins.len());
    if tree.leaf_values.is_permute_fast::<S>() {
        let leaf_vectors = leaf_indices.0.as_chunks::<LANE_COUNT>().0;
        for (margins, leaves) in margins.as_chunks_mut().0.iter_mut().zip(leaf_vectors) {
            let indices = u32x16::from_fn(simd, |lane| leaves[lane].into());
            let [values] = tree.leaf_values.permute_lookup(simd, [indices]);
            (f32x16::load_array_ref(simd, margins) + values).store_array(margins);
        }
    } else {
        let values = tree.leaf_values.values();
        for (margin, leaf_index) in margins.iter_mut().zip(leaf_indices.0) {
            // SAFETY: a leaf index is 0 or a predicate's `right_leaf`. `PredicatedTree::new`
            // asserts that those are in bounds.
            *margin += unsafe { values.get_unchecked(usize::from(leaf_index)) };
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const COLUMN_COUNT: usize = 3;

    /// Samples a predicate. An odd `leaf_count` gives only numeric ones, for the unmasked kernel.
    fn sample_predicate(rng: &mut Rng, leaf_count: usize) -> Predicate {
        let is_categorical = leaf_count.is_multiple_of(2) && rng.bool();
        let mask = if is_categorical { 1 << rng.u8(..8) } else { u8::MAX };
        let threshold = if is_categorical { 0 } else { rng.u8(..160) };
        Predicate {
            mask: BroadcastByte::new(mask),
            threshold: BroadcastByte::new(threshold),
            right_leaf: BroadcastByte::new(rng.usize(..leaf_count) as u8),
            column_index: rng.u32(..COLUMN_COUNT as u32),
        }
    }

    /// Applies `triples` to one row with scalar code, and returns the row's leaf index.
    fn find_leaf_reference(triples: &[SplitTriple], columns: &[ByteColumn], row: usize) -> usize {
        let goes_right = |predicate: Predicate| {
            let byte = columns[predicate.column_index as usize].0[row];
            byte & predicate.mask.to_u8() > predicate.threshold.to_u8()
        };
        let mut leaf = BroadcastByte::new(0);
        for &SplitTriple { first_leaf, predicates: [left, parent, right] } in triples {
            if leaf != first_leaf {
                continue;
            }
            if goes_right(parent) {
                leaf = if goes_right(right) { right.right_leaf } else { parent.right_leaf };
            } else if goes_right(left) {
                leaf = left.right_leaf;
            }
        }
        usize::from(leaf.to_u8())
    }

    #[test]
    fn add_leaf_values_matches_reference() {
        let mut rng = Rng::with_seed(5);
        for leaf_count in [1, 2, 31, 33, 64, 200, MAX_LEAVES] {
            let columns =
                [(); COLUMN_COUNT].map(|()| ByteColumn(std::array::from_fn(|_| rng.u8(..))));
            let leaf_values: Vec<_> = (0..leaf_count).map(|_| rng.f32()).collect();
            let sample_triple = |index: usize| SplitTriple {
                first_leaf: BroadcastByte::new((index / 3) as u8),
                predicates: [(); 3].map(|()| sample_predicate(&mut rng, leaf_count)),
            };
            let triples: Vec<_> = (1..leaf_count).map(sample_triple).collect();

            let mut margins = vec![1.0; ROWS_PER_VECTOR * rng.usize(1..=4)];
            let tree = PredicatedTree::new(triples.clone(), &leaf_values);
            tree.add_leaf_values(&columns, &mut margins);
            for (row, margin) in margins.into_iter().enumerate() {
                assert_eq!(margin, 1.0 + leaf_values[find_leaf_reference(&triples, &columns, row)]);
            }
        }
    }
}
