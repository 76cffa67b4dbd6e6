//! A block of rows that is read once and then evaluated on any trees of an ensemble.
//!
//! A block evaluates a tree's top subtree by predication, for all rows at once, and then traverses
//! any remaining levels. A *small* block, of fewer than [`MIN_PREDICATED_ROWS`] rows, skips
//! quantization and predication: each row traverses many trees at once, from their roots.

use std::ops::Range;

use super::compile::{CompiledEnsemble, CompiledTree};
use crate::data::{FeatureMatrix, SparseRows};
use crate::kernels::predict::predicated::{ByteColumn, ROWS_PER_BLOCK, ROWS_PER_VECTOR};
use crate::kernels::predict::traversal::MAX_LANES;

/// With fewer rows than this, traversal is faster than predication.
const MIN_PREDICATED_ROWS: usize = 24;
/// The number of columns that are read together, and quantized while they are still in cache.
const COLUMNS_PER_GROUP: usize = 128;
/// The number of trees whose leaf ids are written together, which fills a cache line per row.
const TREES_PER_CACHE_LINE: usize = 16;

#[derive(Default)]
pub(super) struct PredictBlock {
    row_count: usize,
    /// The feature values, which are converted to keys in place if traversal needs them.
    ///
    /// Row-major in a small block. Otherwise column-major with a stride of [`ROWS_PER_BLOCK`]; if
    /// no tree needs traversal, this is only a buffer for one group of columns.
    values: Vec<f32>,
    /// The output of each quantizer. Unused in a small block.
    byte_columns: Vec<ByteColumn>,
}

impl PredictBlock {
    /// Replaces the block's contents with `rows` of `matrix`, at most [`ROWS_PER_BLOCK`] of them.
    pub fn read_rows(
        &mut self,
        compiled: &CompiledEnsemble,
        matrix: &FeatureMatrix,
        rows: Range<usize>,
    ) {
        self.row_count = rows.len();
        // A leaf reads column 0, so that column must exist even in an ensemble without splits.
        let column_count = compiled.columns.len().max(1);
        if self.is_small() {
            self.values.resize(self.row_count * column_count, 0.0);
            for (row, values) in rows.zip(self.values.chunks_mut(column_count)) {
                matrix.read_row(row, &compiled.columns, values);
                compiled.convert_to_keys(values, 1);
            }
            return;
        }
        self.byte_columns.resize(compiled.quantizers.len(), ByteColumn::ZERO);
        let buffered_column_count = match (compiled.needs_traversal, matrix.as_sparse()) {
            (true, _) => column_count,
            (false, None) => column_count.min(COLUMNS_PER_GROUP),
            (false, Some(_)) => 0,
        };
        self.values.resize(buffered_column_count * ROWS_PER_BLOCK, 0.0);
        match matrix.as_sparse() {
            Some(sparse) => self.read_sparse_rows(compiled, sparse, rows),
            None => self.read_dense_rows(compiled, matrix, rows),
        }
        if compiled.needs_traversal {
            compiled.convert_to_keys(&mut self.values, ROWS_PER_BLOCK);
        }
    }

    /// Reads and quantizes one group of columns at a time.
    fn read_dense_rows(
        &mut self,
        compiled: &CompiledEnsemble,
        matrix: &FeatureMatrix,
        rows: Range<usize>,
    ) {
        let groups = compiled.columns.chunks(COLUMNS_PER_GROUP);
        let padded_row_count = self.padded_row_count();
        for (columns, first_column) in groups.zip((0..).step_by(COLUMNS_PER_GROUP)) {
            let offset = if compiled.needs_traversal { first_column * ROWS_PER_BLOCK } else { 0 };
            let group_values = &mut self.values[offset..][..columns.len() * ROWS_PER_BLOCK];
            matrix.read_columns(rows.clone(), columns, group_values, ROWS_PER_BLOCK);
            for (values, column) in group_values.chunks(ROWS_PER_BLOCK).zip(first_column..) {
                let values = &values[..padded_row_count];
                compiled.quantize_column(column, values, &mut self.byte_columns);
            }
        }
    }

    /// Initializes each column with its fill value, and then quantizes only the stored values.
    fn read_sparse_rows(
        &mut self,
        compiled: &CompiledEnsemble,
        sparse: SparseRows,
        rows: Range<usize>,
    ) {
        let get_fill_value = |column: usize| sparse.get_fill_value(compiled.columns[column]);
        for (quantizer, ByteColumn(bytes)) in compiled.quantizers.iter().zip(&mut self.byte_columns)
        {
            bytes.fill(compiled.quantize_value(quantizer, get_fill_value(quantizer.column)));
        }
        let columns = self.values.chunks_mut(ROWS_PER_BLOCK).take(compiled.columns.len());
        columns.enumerate().for_each(|(column, values)| values.fill(get_fill_value(column)));
        for (block_row, (features, values)) in rows.map(|row| sparse.get_row(row)).enumerate() {
            for (&feature, &value) in features.iter().zip(values) {
                for column in compiled.get_column_range(feature as usize) {
                    let value =
                        sparse.normalize_value(value, compiled.columns[column].missing_replacement);
                    // `self.values` is empty unless a tree needs traversal.
                    if let Some(element) = self.values.get_mut(column * ROWS_PER_BLOCK + block_row)
                    {
                        *element = value;
                    }
                    for quantizer_index in compiled.get_quantizer_range(column) {
                        self.byte_columns[quantizer_index].0[block_row] =
                            compiled.quantize_value(&compiled.quantizers[quantizer_index], value);
                    }
                }
            }
        }
    }

    fn is_small(&self) -> bool {
        self.row_count < MIN_PREDICATED_ROWS
    }

    /// Returns the row count rounded up to full vectors. Results for the padding are ignored.
    fn padded_row_count(&self) -> usize {
        self.row_count.next_multiple_of(ROWS_PER_VECTOR)
    }

    fn keys(&self) -> &[u32] {
        bytemuck::cast_slice(&self.values)
    }

    /// Frees `values` if every tree is evaluated from `byte_columns` alone.
    pub fn free_unused_values(&mut self, compiled: &CompiledEnsemble) {
        if !self.is_small() && !compiled.needs_traversal {
            self.values = vec![];
        }
    }

    /// Adds each row's leaf values in `trees` to its element of `sums`, in tree order.
    fn add_leaf_values<'a>(
        &self,
        compiled: &CompiledEnsemble,
        trees: impl Iterator<Item = &'a CompiledTree>,
        sums: &mut [f32; ROWS_PER_BLOCK],
    ) {
        let get_value = |node_id: &u32| compiled.node_values[*node_id as usize];
        if self.is_small() {
            return self.traverse_trees(compiled, trees, |row, _, node_ids| {
                sums[row] =
                    node_ids.iter().map(get_value).fold(sums[row], |sum, value| sum + value);
            });
        }
        for tree in trees {
            if tree.remaining_depth == 0 {
                tree.top_subtree
                    .add_leaf_values(&self.byte_columns, &mut sums[..self.padded_row_count()]);
            } else {
                let node_ids = self.find_leaves(compiled, tree);
                sums.iter_mut()
                    .zip(&node_ids[..self.row_count])
                    .for_each(|(sum, node_id)| *sum += get_value(node_id));
            }
        }
    }

    /// Writes the id of each row's leaf in each tree to `leaf_ids`, which has shape (rows, trees).
    pub fn write_leaf_ids(
        &self,
        compiled: &CompiledEnsemble,
        trees: &[CompiledTree],
        leaf_ids: &mut [f32],
    ) {
        let mut write_row = |row: usize, first_tree: usize, node_ids: &[u32]| {
            let leaf_ids = &mut leaf_ids[row * trees.len() + first_tree..];
            for ((leaf_id, node_id), tree) in
                leaf_ids.iter_mut().zip(node_ids).zip(&trees[first_tree..])
            {
                *leaf_id = (node_id - tree.root_id) as f32;
            }
        };
        if self.is_small() {
            return self.traverse_trees(compiled, trees.iter(), write_row);
        }
        for (group, first_tree) in
            trees.chunks(TREES_PER_CACHE_LINE).zip((0..).step_by(TREES_PER_CACHE_LINE))
        {
            let mut ids_by_tree = [[0; ROWS_PER_BLOCK]; TREES_PER_CACHE_LINE];
            ids_by_tree
                .iter_mut()
                .zip(group)
                .for_each(|(node_ids, tree)| *node_ids = self.find_leaves(compiled, tree));
            (0..self.row_count).for_each(|row| {
                write_row(row, first_tree, &ids_by_tree.each_ref().map(|node_ids| node_ids[row]))
            });
        }
    }

    /// Returns the flat node id of each row's leaf in `tree`. The block must not be small.
    fn find_leaves(
        &self,
        compiled: &CompiledEnsemble,
        tree: &CompiledTree,
    ) -> [u32; ROWS_PER_BLOCK] {
        let frontier_indices =
            tree.top_subtree.find_leaves(&self.byte_columns, self.padded_row_count());
        let mut node_ids = [0; ROWS_PER_BLOCK];
        let row_count = self.row_count;
        node_ids[..row_count]
            .iter_mut()
            .zip(frontier_indices.0)
            .for_each(|(node_id, index)| *node_id = tree.frontier_nodes[usize::from(index)]);
        if tree.remaining_depth > 0 {
            compiled.flat_ensemble.traverse_rows(
                tree.remaining_depth,
                self.keys(),
                &mut node_ids[..row_count],
            );
        }
        node_ids
    }

    /// Traverses `trees` in groups of [`MAX_LANES`]. The block must be small.
    ///
    /// Calls `on_leaves(row, first_tree, node_ids)` for each group and row, with the index of the
    /// group's first tree and the flat node ids of the row's leaves in the group.
    #[inline]
    fn traverse_trees<'a>(
        &self,
        compiled: &CompiledEnsemble,
        mut trees: impl Iterator<Item = &'a CompiledTree>,
        mut on_leaves: impl FnMut(usize, usize, &[u32]),
    ) {
        for first_tree in (0..).step_by(MAX_LANES) {
            let mut root_ids = [0; MAX_LANES];
            let mut tree_count = 0;
            let mut max_depth = 0;
            for (root_id, tree) in root_ids.iter_mut().zip(&mut trees) {
                *root_id = tree.root_id;
                tree_count += 1;
                max_depth = max_depth.max(tree.depth);
            }
            if tree_count == 0 {
                return;
            }
            for (row, keys) in self.keys().chunks_exact(compiled.columns.len().max(1)).enumerate() {
                let mut node_ids = root_ids;
                compiled.flat_ensemble.traverse_trees(max_depth, keys, &mut node_ids[..tree_count]);
                on_leaves(row, first_tree, &node_ids[..tree_count]);
            }
        }
    }
}

/// Adds the leaf values of `trees`, which must be complete rounds, to `margins`, which has shape
/// (rows of `blocks`, outputs).
///
/// If trees need traversal, each is applied to all blocks before the next, so that its nodes stay
/// in cache.
pub(super) fn add_trees_to_margins(
    compiled: &CompiledEnsemble,
    blocks: &[PredictBlock],
    trees: &[CompiledTree],
    output_count: usize,
    margins: &mut [f32],
) {
    let trees_per_output = trees.len() / output_count;
    let parallel_tree_count = compiled.parallel_tree_count;
    let trees_per_pass =
        if blocks.len() > 1 && compiled.needs_traversal { 1 } else { trees_per_output.max(1) };
    for output_index in 0..output_count {
        // `index` counts only the trees of this output.
        let get_tree = |index: usize| match parallel_tree_count {
            1 => &trees[index * output_count + output_index],
            _ => {
                let round_index = index / parallel_tree_count;
                let offset = (round_index * output_count + output_index) * parallel_tree_count;
                &trees[offset + index % parallel_tree_count]
            }
        };
        for first_tree in (0..trees_per_output).step_by(trees_per_pass) {
            for (block, margins) in
                blocks.iter().zip(margins.chunks_mut(ROWS_PER_BLOCK * output_count))
            {
                let mut sums = [0.0; ROWS_PER_BLOCK];
                copy_strided(&margins[output_index..], output_count, &mut sums, 1);
                let pass_trees = (first_tree..first_tree + trees_per_pass).map(get_tree);
                block.add_leaf_values(compiled, pass_trees, &mut sums);
                copy_strided(&sums, 1, &mut margins[output_index..], output_count);
            }
        }
    }
}

/// Sets `destination[i * destination_stride] = source[i * source_stride]` until either slice ends.
#[inline]
fn copy_strided(
    source: &[f32],
    source_stride: usize,
    destination: &mut [f32],
    destination_stride: usize,
) {
    if source_stride == 1 && destination_stride == 1 {
        let len = source.len().min(destination.len());
        return destination[..len].copy_from_slice(&source[..len]);
    }
    for (destination, source) in
        destination.iter_mut().step_by(destination_stride).zip(source.iter().step_by(source_stride))
    {
        *destination = *source;
    }
}
