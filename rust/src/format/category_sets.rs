//! Converts the category codes in the splits of loaded trees to [`CategorySet`]s.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::categories::{CategoryCodes, CategoryCodesByFeature};
use super::document::make_corrupt_error;
use super::trees::{CategoricalSplit, StoredTree, make_node_error};
use crate::data::{CategoryCounts, CategorySet};
use crate::error::{Result, bail};
use crate::model::SplitCondition;

/// A set has one bit per category of its feature, however few codes the file lists for it. To
/// bound memory, all sets together may take `BASE_SET_BYTES + MAX_EXPANSION_RATIO * file_size`.
const BASE_SET_BYTES: usize = 1 << 28;
const MAX_EXPANSION_RATIO: usize = 256;

/// The category of each code, by feature.
type CategoryLookup = HashMap<usize, HashMap<u32, u32>>;

/// Completes `category_codes` from the splits, and sets the condition of each categorical split.
///
/// Returns the number of categories of each categorical feature.
pub(super) fn resolve_category_sets(
    trees: &mut [StoredTree],
    category_codes: &mut CategoryCodesByFeature,
    feature_count: usize,
    file_size: usize,
) -> Result<CategoryCounts> {
    let byte_limit = BASE_SET_BYTES + MAX_EXPANSION_RATIO * file_size;
    resolve_thresholds_on_codes(trees, category_codes, byte_limit)?;
    let lookup = register_split_codes(trees, category_codes);
    let category_counts: CategoryCounts =
        category_codes.iter().map(|(&feature, codes)| (feature, codes.category_count())).collect();
    if let Some(feature) = category_counts.keys().find(|&&feature| feature >= feature_count) {
        return Err(make_corrupt_error(format_args!(
            "feature {feature} has categories, but the model has {feature_count} features"
        )));
    }
    let set_bytes: usize =
        iter_categorical_splits(trees).map(|split| category_counts[&split.feature] / 8).sum();
    check_byte_limit(set_bytes, byte_limit)?;
    assign_category_sets(trees, &lookup, &category_counts)?;
    Ok(category_counts)
}

fn check_byte_limit(byte_count: usize, byte_limit: usize) -> Result<()> {
    if byte_count > byte_limit {
        bail!(
            "the model's categorical splits require {byte_count} bytes, but the limit is \
             {MAX_EXPANSION_RATIO} times the size of its file"
        );
    }
    Ok(())
}

/// Handles the thresholds that XGBoost puts on categorical features, with the exact method before
/// version 2.1 and with vector leaves before 3.2.
///
/// A feature that allows any code becomes numeric. In a tree with vector leaves, a threshold on
/// named categories becomes a categorical split.
fn resolve_thresholds_on_codes(
    trees: &mut [StoredTree],
    category_codes: &mut CategoryCodesByFeature,
    byte_limit: usize,
) -> Result<()> {
    let mut byte_count = 0;
    for tree in trees {
        let categorical_ids: HashSet<_> =
            tree.categorical_splits.iter().map(|split| split.node_id).collect();
        for (node_id, node) in tree.structure.nodes.iter().enumerate() {
            let Some(split) = &node.split else { continue };
            let feature = split.feature as usize;
            let Some(entry) = category_codes.get(&feature) else { continue };
            if categorical_ids.contains(&node_id) {
                continue;
            }
            if entry.allows_unknown {
                category_codes.remove(&feature);
            } else if tree.leaf_size > 1
                && let Some(threshold) = split.threshold()
            {
                byte_count += size_of_val(&entry.codes[..]);
                check_byte_limit(byte_count, byte_limit)?;
                let codes = entry.codes.iter().copied();
                let right_codes = codes.filter(|&code| code as f32 >= threshold).collect();
                tree.categorical_splits.push(CategoricalSplit { node_id, feature, right_codes });
            }
        }
    }
    Ok(())
}

fn iter_categorical_splits(trees: &[StoredTree]) -> impl Iterator<Item = &CategoricalSplit> {
    trees.iter().flat_map(|tree| &tree.categorical_splits)
}

/// Appends the codes that splits use, in ascending order, to each entry of `category_codes` that
/// has `allows_unknown`. A feature without an entry gets one with `allows_unknown`.
fn register_split_codes(
    trees: &[StoredTree],
    category_codes: &mut CategoryCodesByFeature,
) -> CategoryLookup {
    let mut split_codes = BTreeMap::<usize, BTreeSet<u32>>::new();
    for split in iter_categorical_splits(trees) {
        split_codes.entry(split.feature).or_default().extend(&split.right_codes);
    }
    let mut lookup = CategoryLookup::new();
    for (feature, mut new_codes) in split_codes {
        let CategoryCodes { codes, allows_unknown } = category_codes
            .entry(feature)
            .or_insert_with(|| CategoryCodes { codes: vec![0], allows_unknown: true });
        if *allows_unknown {
            for code in codes.iter() {
                new_codes.remove(code);
            }
            codes.extend(new_codes);
        }
        lookup.insert(feature, codes.iter().copied().zip(0..).collect());
    }
    lookup
}

/// Sets the condition of each categorical split, and rejects thresholds on categorical features.
fn assign_category_sets(
    trees: &mut [StoredTree],
    lookup: &CategoryLookup,
    category_counts: &CategoryCounts,
) -> Result<()> {
    // Splits with the same feature and codes share one set.
    let mut set_cache = HashMap::new();
    for (tree_index, tree) in trees.iter_mut().enumerate() {
        for &CategoricalSplit { node_id, feature, ref right_codes } in &tree.categorical_splits {
            let get_category = |code| {
                lookup[&feature].get(code).copied().ok_or_else(|| {
                    let problem = format!("lists the unknown category {code}");
                    make_node_error(tree_index, node_id, problem)
                })
            };
            let set = match set_cache.entry((feature, right_codes)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let members: BTreeSet<_> =
                        right_codes.iter().map(get_category).collect::<Result<_>>()?;
                    entry.insert(CategorySet::from_members(category_counts[&feature], members))
                }
            };
            if let Some(split) = &mut tree.structure.nodes[node_id].split {
                split.condition = SplitCondition::Categories(set.clone());
            }
        }
        for (node_id, node) in tree.structure.nodes.iter().enumerate() {
            if let Some(split) = &node.split
                && split.threshold().is_some()
                && category_counts.contains_key(&(split.feature as usize))
            {
                bail!(
                    "tree {tree_index}, node {node_id} has a threshold on a categorical feature, \
                     which gbrs does not support"
                );
            }
        }
    }
    Ok(())
}
