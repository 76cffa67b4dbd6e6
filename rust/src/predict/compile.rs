//! Compiles an ensemble into the data structures that the prediction kernels read.
//!
//! The kernels have no branch for missing values. Instead, a numeric feature is read into up to two
//! *columns*. For the splits with `default_left`, a missing value is read as NaN, which is not
//! `>=` any threshold. For the other splits it is read as `+inf`, which is `>=` every threshold. A
//! categorical feature has one column, in which "missing" is an additional category.
//!
//! Traversal reads a column as 32-bit keys. Predication reads bytes, so a column has one
//! *quantizer* per 255 distinct thresholds, or per 8 distinct category sets, in the top subtrees.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::top_subtree::{build_predicated_tree, compute_heights, select_top_subtree};
use crate::data::{CategorySet, ColumnSpec};
use crate::kernels::binary_search::ThresholdIndex;
use crate::kernels::predict::category_table::{
    CategorySetRef, MISSING_CATEGORY, SETS_PER_TABLE, to_entry_index,
};
use crate::kernels::predict::predicated::{BroadcastByte, ByteColumn, Predicate, PredicatedTree};
use crate::kernels::predict::traversal::{FlatCondition, FlatEnsemble, to_numeric_key};
use crate::kernels::run_vectorized;
use crate::model::{Ensemble, NodeRef, NodeSplit, SplitCondition, Tree};

/// The maximum number of thresholds for which a bin index fits in a byte.
const THRESHOLDS_PER_QUANTIZER: usize = 255;

#[derive(Default)]
pub(super) struct CompiledEnsemble {
    /// Sorted by feature.
    pub columns: Vec<ColumnSpec>,
    /// Sorted by column. Each quantizer fills one [`ByteColumn`] of a block.
    pub quantizers: Vec<ColumnQuantizer>,
    pub trees: Vec<CompiledTree>,
    /// The number of consecutive trees that contribute to the same output.
    pub parallel_tree_count: usize,
    pub flat_ensemble: FlatEnsemble,
    /// The leaf value of each node of `flat_ensemble`.
    pub node_values: Vec<f32>,
    /// Whether any tree extends below its top subtree.
    pub needs_traversal: bool,
    /// The columns of feature `i` are `column_offsets[i]..column_offsets[i + 1]`.
    column_offsets: Vec<u32>,
    /// The quantizers of column `i` are `quantizer_offsets[i]..quantizer_offsets[i + 1]`.
    quantizer_offsets: Vec<usize>,
}

/// A mapping from the values of one column to bytes.
pub(super) struct ColumnQuantizer {
    pub column: usize,
    kind: QuantizerKind,
}

enum QuantizerKind {
    /// Maps a value to its bin among a run of the column's sorted thresholds.
    Thresholds(ThresholdIndex),
    /// Maps a category to its entry in the category table with this range.
    CategoryTable(Range<usize>),
}

pub(super) struct CompiledTree {
    /// The id of the root in `flat_ensemble`, which is the offset of all of the tree's node ids.
    pub root_id: u32,
    pub depth: usize,
    pub top_subtree: PredicatedTree,
    /// The id in `flat_ensemble` of each leaf of `top_subtree`.
    pub frontier_nodes: Vec<u32>,
    /// The maximum height of the frontier nodes. It is 0 if `top_subtree` is the entire tree.
    pub remaining_depth: usize,
}

/// Identifies the column that a split reads. Columns are ordered by this key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ColumnKey {
    feature: u32,
    /// Whether missing values are read as NaN. Always false for a categorical feature.
    is_missing_nan: bool,
}

impl ColumnKey {
    fn from_split(split: &NodeSplit) -> Self {
        let is_missing_nan = split.default_left && split.threshold().is_some();
        Self { feature: split.feature, is_missing_nan }
    }
}

/// The values that go right at a categorical split.
#[derive(PartialEq, Eq, Hash)]
struct CategorySetKey<'a> {
    categories: &'a CategorySet,
    contains_missing: bool,
}

impl<'a> CategorySetKey<'a> {
    fn new(categories: &'a CategorySet, split: &NodeSplit) -> Self {
        Self { categories, contains_missing: !split.default_left }
    }
}

/// The distinct conditions of the splits that read one column, and where they were compiled to.
#[derive(Default)]
struct ColumnSplits<'a> {
    column: usize,
    first_quantizer: usize,
    /// The thresholds of the top subtrees. `add_threshold_quantizers` sorts and deduplicates them.
    thresholds: Vec<f32>,
    /// The index of each distinct category set. The sets of the top subtrees come first.
    set_indices: HashMap<CategorySetKey<'a>, usize>,
    /// The number of distinct category sets in the top subtrees.
    predicated_set_count: usize,
    /// The location of each set in the category tables, by set index.
    set_refs: Vec<CategorySetRef>,
}

type SplitsByColumn<'a> = BTreeMap<ColumnKey, ColumnSplits<'a>>;

impl<'a> ColumnSplits<'a> {
    /// Assigns the next index to the category set of `split`, if it has a set that is new.
    fn register_set(&mut self, split: &'a NodeSplit) {
        if let SplitCondition::Categories(categories) = &split.condition {
            let next_index = self.set_indices.len();
            self.set_indices.entry(CategorySetKey::new(categories, split)).or_insert(next_index);
        }
    }

    fn get_set_index(&self, categories: &CategorySet, split: &NodeSplit) -> usize {
        self.set_indices[&CategorySetKey::new(categories, split)]
    }

    /// Compiles the condition of `split` for traversal.
    fn compile_condition(&self, split: &NodeSplit) -> FlatCondition {
        match &split.condition {
            SplitCondition::Threshold(threshold) => FlatCondition::Threshold(*threshold),
            SplitCondition::Categories(categories) => {
                FlatCondition::Categories(self.set_refs[self.get_set_index(categories, split)])
            }
        }
    }

    /// Compiles `split`, which must be in a top subtree, for predicated evaluation.
    fn compile_predicate(&self, split: &NodeSplit, right_leaf: u8) -> Predicate {
        let right_leaf = BroadcastByte::new(right_leaf);
        match &split.condition {
            SplitCondition::Threshold(threshold) => {
                let index = self.thresholds.partition_point(|other| other < threshold);
                Predicate {
                    column_index: (self.first_quantizer + index / THRESHOLDS_PER_QUANTIZER) as u32,
                    mask: BroadcastByte::MAX,
                    threshold: BroadcastByte::new((index % THRESHOLDS_PER_QUANTIZER) as u8),
                    right_leaf,
                }
            }
            SplitCondition::Categories(categories) => {
                let index = self.get_set_index(categories, split);
                Predicate {
                    column_index: (self.first_quantizer + index / SETS_PER_TABLE) as u32,
                    mask: BroadcastByte::new(self.set_refs[index].bit_mask()),
                    threshold: BroadcastByte::new(0),
                    right_leaf,
                }
            }
        }
    }
}

/// Collects the thresholds of `top_subtrees`, and the category sets of all `trees`, by column.
fn group_splits_by_column<'a>(
    trees: &'a [Tree],
    top_subtrees: impl Iterator<Item = &'a Tree>,
) -> SplitsByColumn<'a> {
    let mut splits_by_column = SplitsByColumn::new();
    for split in top_subtrees.flat_map(Tree::iter_splits) {
        let splits = splits_by_column.entry(ColumnKey::from_split(split)).or_default();
        splits.thresholds.extend(split.threshold());
        splits.register_set(split);
        splits.predicated_set_count = splits.set_indices.len();
    }
    for split in trees.iter().flat_map(Tree::iter_splits) {
        splits_by_column.entry(ColumnKey::from_split(split)).or_default().register_set(split);
    }
    splits_by_column
}

impl CompiledEnsemble {
    pub fn new(ensemble: &Ensemble) -> Self {
        let top_subtrees: Vec<_> = ensemble.trees.iter().map(select_top_subtree).collect();
        let mut splits_by_column =
            group_splits_by_column(&ensemble.trees, top_subtrees.iter().map(AsRef::as_ref));

        let mut compiled =
            Self { parallel_tree_count: ensemble.parallel_tree_count, ..Self::default() };
        for (&key, splits) in &mut splits_by_column {
            let category_count = ensemble.category_counts.get(&(key.feature as usize)).copied();
            compiled.add_column(key, category_count, splits);
        }
        compiled.column_offsets.push(compiled.columns.len() as u32);
        compiled.quantizer_offsets.push(compiled.quantizers.len());

        for (tree, top_subtree) in ensemble.trees.iter().zip(&top_subtrees) {
            compiled.add_tree(tree, top_subtree, &splits_by_column);
        }
        compiled
    }

    /// Appends a column and its quantizers. `category_count` is `None` for a numeric feature.
    fn add_column(
        &mut self,
        key: ColumnKey,
        category_count: Option<usize>,
        splits: &mut ColumnSplits,
    ) {
        let feature = key.feature as usize;
        splits.column = self.columns.len();
        splits.first_quantizer = self.quantizers.len();
        self.column_offsets.resize(feature + 1, splits.column as u32);
        self.quantizer_offsets.push(splits.first_quantizer);
        let missing_replacement = match category_count {
            Some(category_count) => {
                self.add_category_tables(splits, category_count);
                MISSING_CATEGORY
            }
            None => {
                self.add_threshold_quantizers(splits);
                if key.is_missing_nan { f32::NAN } else { f32::INFINITY }
            }
        };
        self.columns.push(ColumnSpec { feature, missing_replacement });
    }

    fn add_threshold_quantizers(&mut self, splits: &mut ColumnSplits) {
        splits.thresholds.sort_unstable_by(f32::total_cmp);
        splits.thresholds.dedup();
        for thresholds in splits.thresholds.chunks(THRESHOLDS_PER_QUANTIZER) {
            let kind = QuantizerKind::Thresholds(ThresholdIndex::new(thresholds));
            self.quantizers.push(ColumnQuantizer { column: splits.column, kind });
        }
    }

    /// Adds tables for all of a column's sets, and quantizers for those that predication reads.
    fn add_category_tables(&mut self, splits: &mut ColumnSplits, category_count: usize) {
        let mut sets: Vec<_> = splits.set_indices.iter().collect();
        sets.sort_unstable_by_key(|(_, set_index)| **set_index);
        for table_sets in sets.chunks(SETS_PER_TABLE) {
            let members =
                table_sets.iter().map(|(set, _)| (set.categories.iter(), set.contains_missing));
            let table = self.flat_ensemble.category_tables.add_table(category_count, members);
            if splits.set_refs.len() < splits.predicated_set_count {
                let kind = QuantizerKind::CategoryTable(table.clone());
                self.quantizers.push(ColumnQuantizer { column: splits.column, kind });
            }
            let make_set_ref = |bit_index| CategorySetRef::new(&table, bit_index);
            splits.set_refs.extend((0..table_sets.len()).map(make_set_ref));
        }
    }

    /// Compiles all of `tree` for traversal, and its `top_subtree` for predicated evaluation.
    fn add_tree(&mut self, tree: &Tree, top_subtree: &Tree, splits_by_column: &SplitsByColumn) {
        let root_id = self.flat_ensemble.add_leaves(tree.nodes.len());
        self.node_values.extend(tree.nodes.iter().map(|node| node.value));
        for NodeRef { id, node, .. } in tree.iter_preorder() {
            let Some(split) = &node.split else { continue };
            let splits = &splits_by_column[&ColumnKey::from_split(split)];
            self.flat_ensemble.set_split(
                root_id + id as u32,
                splits.column,
                splits.compile_condition(split),
                root_id + split.left_child,
            );
        }

        let heights = compute_heights(tree);
        let frontier_nodes =
            top_subtree.iter_leaves().map(|leaf| root_id + leaf.id as u32).collect();
        let remaining_depth =
            top_subtree.iter_leaves().map(|leaf| heights[leaf.id]).max().unwrap_or(0);
        let top_subtree = build_predicated_tree(top_subtree, |split, right_leaf| {
            splits_by_column[&ColumnKey::from_split(split)].compile_predicate(split, right_leaf)
        });
        self.needs_traversal |= remaining_depth > 0;
        self.trees.push(CompiledTree {
            root_id,
            depth: heights[0],
            top_subtree,
            frontier_nodes,
            remaining_depth,
        });
    }

    /// Returns the indices of the columns that read `feature`. Empty if no split uses it.
    #[inline]
    pub fn get_column_range(&self, feature: usize) -> Range<usize> {
        match self.column_offsets.get(feature..feature + 2) {
            Some(&[start, end]) => start as usize..end as usize,
            _ => 0..0,
        }
    }

    /// Returns the indices of the quantizers of `column`.
    #[inline]
    pub fn get_quantizer_range(&self, column: usize) -> Range<usize> {
        self.quantizer_offsets[column]..self.quantizer_offsets[column + 1]
    }

    /// Overwrites `values` with the bits of their traversal keys. `values` is column-major, with
    /// `column_stride` values per column.
    #[inline]
    pub fn convert_to_keys(&self, values: &mut [f32], column_stride: usize) {
        run_vectorized(
            #[inline(always)]
            || {
                for (column, values) in
                    self.columns.iter().zip(values.chunks_exact_mut(column_stride))
                {
                    let is_categorical = column.missing_replacement == MISSING_CATEGORY;
                    for value in values {
                        *value = f32::from_bits(if is_categorical {
                            to_entry_index(*value)
                        } else {
                            to_numeric_key(*value)
                        });
                    }
                }
            },
        );
    }

    /// Applies each quantizer of `column` to `values`. `byte_columns` is indexed by quantizer.
    pub fn quantize_column(&self, column: usize, values: &[f32], byte_columns: &mut [ByteColumn]) {
        let quantizers = &self.quantizers[self.get_quantizer_range(column)];
        let output = &mut byte_columns[self.get_quantizer_range(column)];
        for (index, quantizer) in quantizers.iter().enumerate() {
            match &quantizer.kind {
                QuantizerKind::Thresholds(thresholds) => {
                    thresholds.search_batch(values, &mut output[index].0[..values.len()])
                }
                // The tables of a column are consecutive, so one call looks up all of them.
                QuantizerKind::CategoryTable(first_table) => {
                    let tables = &self.flat_ensemble.category_tables;
                    return tables.look_up_block(first_table, values, output);
                }
            }
        }
    }

    /// Applies `quantizer` to a single value.
    #[inline]
    pub fn quantize_value(&self, quantizer: &ColumnQuantizer, value: f32) -> u8 {
        match &quantizer.kind {
            QuantizerKind::Thresholds(thresholds) => thresholds.search(value) as u8,
            QuantizerKind::CategoryTable(table) => {
                self.flat_ensemble.category_tables.look_up_category(table, value)
            }
        }
    }
}
