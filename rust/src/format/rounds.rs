//! Arranges the trees of a model file by round and output.

use super::document::Field;
use super::trees::StoredTree;
use crate::error::{Result, bail};
use crate::model::{Node, Tree};

/// To bound memory, padding may multiply the number of trees by at most this factor.
const MAX_PADDING_RATIO: usize = 256;

/// Returns the trees in the order that [`Ensemble`](crate::model::Ensemble) requires, and the
/// number of trees per output per round.
///
/// A tree with vector leaves becomes one tree per output. If `num_parallel_tree` changed between
/// rounds, the smaller rounds are padded with trees that predict 0.
pub(super) fn arrange_trees_by_round(
    stored_trees: &[StoredTree],
    output_count: usize,
    model: &Field,
) -> Result<(Vec<Tree>, usize)> {
    let declared_count: u32 =
        model.get("gbtree_model_param")?.parse_entry_or("num_parallel_tree", 1)?;
    let declared_count = declared_count.max(1) as usize;
    let round_offsets =
        read_round_offsets(model, stored_trees.len(), output_count * declared_count)?;
    let output_indices = model.read_integers("tree_info", stored_trees.len())?;

    // Each item is a tree's `(round, output)`, and the tree.
    let mut keyed_trees = vec![];
    for (round, &[start, end]) in round_offsets.array_windows().enumerate() {
        for tree_index in start..end {
            let tree = &stored_trees[tree_index];
            let first_output = output_indices[tree_index] as usize;
            let is_valid = match tree.leaf_size {
                1 => first_output < output_count,
                leaf_size => first_output == 0 && leaf_size == output_count,
            };
            if !is_valid {
                return Err(model.make_error(format_args!(
                    "has a tree_info or size_leaf_vector for tree {tree_index} that is invalid for \
                     {output_count} output(s)"
                )));
            }
            keyed_trees.extend((0..tree.leaf_size).map(|component| {
                ((round, first_output + component), tree.to_scalar_tree(component))
            }));
        }
    }
    keyed_trees.sort_by_key(|&(key, _)| key);

    let groups = keyed_trees.chunk_by(|(key, _), (next_key, _)| key == next_key);
    let parallel_tree_count = groups.map(<[_]>::len).max().unwrap_or(declared_count);
    let group_count = (round_offsets.len() - 1) * output_count;
    let padded_count = group_count.saturating_mul(parallel_tree_count);
    if padded_count > MAX_PADDING_RATIO * keyed_trees.len() {
        bail!(
            "the model's rounds have different numbers of trees, and padding them would take more \
             than {MAX_PADDING_RATIO} times as many trees"
        );
    }
    let padding = Tree::new(vec![Node::new_leaf(0.0, 0.0, 1.0)]);
    let mut trees = Vec::with_capacity(padded_count);
    for ((round, output), tree) in keyed_trees {
        let group_start = (round * output_count + output) * parallel_tree_count;
        trees.resize_with(group_start.max(trees.len()), || padding.clone());
        trees.push(tree);
    }
    trees.resize(padded_count, padding);
    Ok((trees, parallel_tree_count))
}

/// Returns the index of each round's first tree, followed by `tree_count`.
///
/// XGBoost before 2.0 stores no offsets. Each of its rounds has `default_round_len` trees.
fn read_round_offsets(
    model: &Field,
    tree_count: usize,
    default_round_len: usize,
) -> Result<Vec<usize>> {
    let Some(field) = model.find("iteration_indptr") else {
        return Ok((0..tree_count).step_by(default_round_len).chain([tree_count]).collect());
    };
    let offsets: Vec<_> = field.to_integers()?.into_iter().map(|offset| offset as usize).collect();
    if !(offsets.first() == Some(&0) && offsets.last() == Some(&tree_count) && offsets.is_sorted())
    {
        return Err(field.make_error(format_args!("does not ascend from 0 to {tree_count}")));
    }
    Ok(offsets)
}
