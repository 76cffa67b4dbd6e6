//! Reads and writes one tree in XGBoost's schema, which has one array per node property.

use std::collections::HashMap;
use std::fmt::Display;

use super::categories::{CATEGORY_CODE_LIMIT, CategoryCodesByFeature};
use super::document::{Field, IntegerType, JsonValue, make_corrupt_error};
use crate::error::{Error, Result, bail};
use crate::model::{Node, NodeRef, NodeSplit, SplitCondition, Tree};

/// The parent of the root, and the split feature of a pruned node.
const INVALID_INDEX: i64 = i32::MAX as i64;
/// The child id of a leaf.
const NO_CHILD: i64 = -1;
/// The threshold that XGBoost writes for a categorical split.
const PLACEHOLDER_THRESHOLD: f32 = 1e-45;

/// The values of `split_type`.
const NUMERIC_SPLIT: i64 = 0;
const CATEGORICAL_SPLIT: i64 = 1;

/// The arrays that have one item per node, named as in the file.
struct NodeArrays {
    left_children: Vec<i64>,
    right_children: Vec<i64>,
    split_indices: Vec<i64>,
    default_left: Vec<i64>,
    /// The threshold of a split, or the value of a scalar leaf.
    split_conditions: Vec<f32>,
    /// Has `size_leaf_vector` items per node, or fewer if the splits used projected gradients.
    base_weights: Vec<f32>,
    loss_changes: Vec<f32>,
    sum_hessian: Vec<f32>,
    split_type: Vec<i64>,
}

impl NodeArrays {
    /// Creates the arrays of `node_count` pruned nodes.
    fn new_pruned(node_count: usize) -> Self {
        Self {
            left_children: vec![NO_CHILD; node_count],
            right_children: vec![NO_CHILD; node_count],
            split_indices: vec![INVALID_INDEX; node_count],
            default_left: vec![1; node_count],
            split_conditions: vec![0.0; node_count],
            base_weights: vec![0.0; node_count],
            loss_changes: vec![0.0; node_count],
            sum_hessian: vec![0.0; node_count],
            split_type: vec![NUMERIC_SPLIT; node_count],
        }
    }

    fn read(tree: &Field, node_count: usize, leaf_size: usize) -> Result<Self> {
        // Early XGBoost versions write no statistics for trees with vector leaves.
        let read_statistic = |key| match tree.find(key) {
            None if leaf_size > 1 => Ok(vec![0.0; node_count]),
            _ => tree.read_floats(key, node_count),
        };
        // `left_children` is read first, so `node_count` is checked before any allocation uses it.
        Ok(Self {
            left_children: tree.read_integers("left_children", node_count)?,
            right_children: tree.read_integers("right_children", node_count)?,
            split_indices: tree.read_integers("split_indices", node_count)?,
            default_left: tree.read_integers("default_left", node_count)?,
            split_conditions: tree.read_floats("split_conditions", node_count)?,
            base_weights: tree.get("base_weights")?.to_floats()?,
            loss_changes: read_statistic("loss_changes")?,
            sum_hessian: read_statistic("sum_hessian")?,
            split_type: match tree.find("split_type") {
                Some(_) => tree.read_integers("split_type", node_count)?,
                None => vec![NUMERIC_SPLIT; node_count],
            },
        })
    }

    fn set_node(&mut self, node_id: usize, node: &Node) {
        self.sum_hessian[node_id] = node.cover;
        self.base_weights[node_id] = node.base_weight;
        let Some(split) = &node.split else {
            self.split_indices[node_id] = 0;
            self.default_left[node_id] = 0;
            self.split_conditions[node_id] = node.value;
            return;
        };
        let [left_id, right_id] = split.children();
        self.left_children[node_id] = left_id as i64;
        self.right_children[node_id] = right_id as i64;
        self.split_indices[node_id] = split.feature.into();
        self.default_left[node_id] = split.default_left.into();
        self.split_conditions[node_id] = split.threshold().unwrap_or(PLACEHOLDER_THRESHOLD);
        self.loss_changes[node_id] = split.gain;
        self.split_type[node_id] = match split.condition {
            SplitCondition::Threshold(_) => NUMERIC_SPLIT,
            SplitCondition::Categories(_) => CATEGORICAL_SPLIT,
        };
    }
}

pub(super) fn write_tree(
    tree_index: usize,
    tree: &Tree,
    feature_count: usize,
    category_codes: &CategoryCodesByFeature,
) -> JsonValue {
    let node_count = tree.nodes.len();
    let mut reachable_nodes: Vec<_> = tree.iter_preorder().collect();
    reachable_nodes.sort_unstable_by_key(|node| node.id);

    let mut arrays = NodeArrays::new_pruned(node_count);
    let mut parents = vec![0; node_count];
    parents[0] = INVALID_INDEX;
    // Each categorical split has one segment of `codes`.
    let mut codes = vec![];
    let mut segment_nodes = vec![];
    let mut segment_starts = vec![];
    let mut segment_sizes = vec![];
    for &NodeRef { id: node_id, node, .. } in &reachable_nodes {
        arrays.set_node(node_id, node);
        let Some(split) = &node.split else { continue };
        for child_id in split.children() {
            parents[child_id] = node_id as i64;
        }
        if let SplitCondition::Categories(set) = &split.condition {
            let feature_codes = &category_codes[&(split.feature as usize)].codes;
            let start = codes.len();
            codes.extend(set.iter().map(|category| i64::from(feature_codes[category as usize])));
            codes[start..].sort_unstable();
            segment_nodes.push(node_id as i64);
            segment_starts.push(start as i64);
            segment_sizes.push((codes.len() - start) as i64);
        }
    }

    let params = [
        ("num_nodes", node_count),
        ("num_deleted", node_count - reachable_nodes.len()),
        ("num_feature", feature_count),
        ("size_leaf_vector", 1),
    ];
    JsonValue::from_entries([
        ("id", JsonValue::Integer(tree_index as i64)),
        ("tree_param", JsonValue::from_params(params)),
        ("left_children", JsonValue::IntegerArray(IntegerType::I32, arrays.left_children)),
        ("right_children", JsonValue::IntegerArray(IntegerType::I32, arrays.right_children)),
        ("parents", JsonValue::IntegerArray(IntegerType::I32, parents)),
        ("split_indices", JsonValue::IntegerArray(IntegerType::I32, arrays.split_indices)),
        ("default_left", JsonValue::IntegerArray(IntegerType::U8, arrays.default_left)),
        ("split_type", JsonValue::IntegerArray(IntegerType::U8, arrays.split_type)),
        ("split_conditions", JsonValue::FloatArray(arrays.split_conditions)),
        ("base_weights", JsonValue::FloatArray(arrays.base_weights)),
        ("loss_changes", JsonValue::FloatArray(arrays.loss_changes)),
        ("sum_hessian", JsonValue::FloatArray(arrays.sum_hessian)),
        ("categories", JsonValue::IntegerArray(IntegerType::I32, codes)),
        ("categories_nodes", JsonValue::IntegerArray(IntegerType::I32, segment_nodes)),
        ("categories_segments", JsonValue::IntegerArray(IntegerType::I64, segment_starts)),
        ("categories_sizes", JsonValue::IntegerArray(IntegerType::I64, segment_sizes)),
    ])
}

/// A validated tree whose category codes are not yet converted to sets.
pub(super) struct StoredTree {
    /// Has zero values and base weights, and placeholder conditions in its categorical splits.
    pub structure: Tree,
    pub categorical_splits: Vec<CategoricalSplit>,
    /// The number of outputs per leaf.
    pub leaf_size: usize,
    /// Has `leaf_size` values per node.
    leaf_values: Vec<f32>,
    /// Has `leaf_size` values per node.
    base_weights: Vec<f32>,
}

pub(super) struct CategoricalSplit {
    pub node_id: usize,
    pub feature: usize,
    /// The codes of the categories that go right.
    pub right_codes: Vec<u32>,
}

pub(super) fn make_node_error(tree_index: usize, node_id: usize, problem: impl Display) -> Error {
    make_corrupt_error(format_args!("tree {tree_index}, node {node_id} {problem}"))
}

/// The outcome of validating one node. The error describes the problem, without the location.
type NodeResult<T> = std::result::Result<T, String>;

impl StoredTree {
    /// Reads and validates `tree`, and multiplies its leaf values by `tree_weight`.
    pub fn read(
        tree_index: usize,
        tree: &Field,
        feature_count: usize,
        tree_weight: f32,
    ) -> Result<Self> {
        let mut reader = NodeReader::new(tree, feature_count, tree_weight)?;
        let node_count = reader.node_count;
        let value_count = node_count * reader.leaf_size;
        let stored_weights = &reader.arrays.base_weights;
        let has_output_weights = stored_weights.len() == value_count;
        let mut stored_tree = Self {
            structure: Tree {
                nodes: vec![Node::new_leaf(0.0, 0.0, 0.0); node_count],
                weight: tree_weight,
                rng_position: None,
                has_unscaled_gains: false,
            },
            categorical_splits: vec![],
            leaf_size: reader.leaf_size,
            leaf_values: vec![0.0; value_count],
            base_weights: if has_output_weights {
                stored_weights.clone()
            } else {
                vec![0.0; value_count]
            },
        };
        for node_id in 0..node_count {
            if reader.is_reachable[node_id] {
                reader
                    .read_node(node_id, &mut stored_tree)
                    .map_err(|problem| make_node_error(tree_index, node_id, problem))?;
            }
        }
        // XGBoost saves such values if its training diverged, so the file is not corrupt.
        if let Some(index) = stored_tree.leaf_values.iter().position(|value| !value.is_finite()) {
            bail!(
                "tree {tree_index}, node {} has the leaf value {}, but gbrs supports only finite \
                 leaf values",
                index / stored_tree.leaf_size,
                stored_tree.leaf_values[index]
            );
        }
        Ok(stored_tree)
    }

    /// Returns a tree whose leaves have the value at index `component` of each leaf vector.
    pub fn to_scalar_tree(&self, component: usize) -> Tree {
        let make_node = |(node, index): (&Node, usize)| Node {
            value: self.leaf_values[index],
            base_weight: self.base_weights[index],
            ..node.clone()
        };
        let indices = (component..).step_by(self.leaf_size);
        let nodes = self.structure.nodes.iter().zip(indices).map(make_node).collect();
        Tree { nodes, ..self.structure }
    }
}

/// Validates the nodes of one tree, in ascending order of id.
struct NodeReader {
    arrays: NodeArrays,
    codes_by_node: HashMap<i64, Vec<i64>>,
    /// The vector leaves, if the file stores them separately. `right_children` indexes them.
    leaf_weights: Option<Vec<f32>>,
    /// Whether each node is the root or a child of a node that has been read.
    is_reachable: Vec<bool>,
    node_count: usize,
    leaf_size: usize,
    feature_count: usize,
    tree_weight: f32,
}

impl NodeReader {
    fn new(tree: &Field, feature_count: usize, tree_weight: f32) -> Result<Self> {
        let params = tree.get("tree_param")?;
        let node_count: usize = params.get("num_nodes")?.parse()?;
        let leaf_size = params.parse_entry_or("size_leaf_vector", 1usize)?.max(1);
        if !(1..INVALID_INDEX as usize).contains(&node_count) {
            return Err(tree.make_error(format_args!("has the invalid num_nodes={node_count}")));
        }
        let arrays = NodeArrays::read(tree, node_count, leaf_size)?;
        let codes_by_node = read_category_segments(tree)?;
        let leaf_weights = tree.find("leaf_weights").map(|field| field.to_floats()).transpose()?;
        // This check bounds `leaf_values` by the file size. About half of the nodes are leaves.
        let leaf_weight_count = leaf_weights.as_ref().map_or(0, Vec::len);
        let max_value_count = arrays.base_weights.len().max(2 * leaf_weight_count);
        if node_count.saturating_mul(leaf_size) > max_value_count {
            return Err(tree.make_error(format_args!(
                "has too few weights for num_nodes={node_count} and size_leaf_vector={leaf_size}"
            )));
        }
        let mut is_reachable = vec![false; node_count];
        is_reachable[0] = true;
        Ok(Self {
            arrays,
            codes_by_node,
            leaf_weights,
            is_reachable,
            node_count,
            leaf_size,
            feature_count,
            tree_weight,
        })
    }

    fn read_node(&mut self, node_id: usize, tree: &mut StoredTree) -> NodeResult<()> {
        let values_start = node_id * self.leaf_size;
        let node = &mut tree.structure.nodes[node_id];
        node.cover =
            replace_nan_with_zero(self.arrays.sum_hessian[node_id]).clamp(f32::MIN, f32::MAX);
        if self.arrays.left_children[node_id] == NO_CHILD {
            return self.read_leaf_values(node_id, &mut tree.leaf_values[values_start..]);
        }

        let split = self.read_split(node_id)?;
        match self.arrays.split_type[node_id] {
            NUMERIC_SPLIT if self.arrays.split_conditions[node_id].is_nan() => {
                return Err("has the threshold NaN".into());
            }
            NUMERIC_SPLIT => {}
            CATEGORICAL_SPLIT => tree.categorical_splits.push(CategoricalSplit {
                node_id,
                feature: split.feature as usize,
                right_codes: self.take_category_codes(node_id)?,
            }),
            split_type => return Err(format!("has the unknown split type {split_type}")),
        }
        node.split = Some(split);
        Ok(())
    }

    /// Writes the `leaf_size` weighted values of a leaf to the start of `output`.
    fn read_leaf_values(&self, node_id: usize, output: &mut [f32]) -> NodeResult<()> {
        let (table, leaf_index) = match &self.leaf_weights {
            _ if self.leaf_size == 1 => (&self.arrays.split_conditions, node_id),
            Some(leaf_weights) => (leaf_weights, self.arrays.right_children[node_id] as usize),
            None => (&self.arrays.base_weights, node_id),
        };
        let Some(stored_values) = table.chunks_exact(self.leaf_size).nth(leaf_index) else {
            return Err("has no entry in leaf_weights".into());
        };
        for (value, stored_value) in output.iter_mut().zip(stored_values) {
            *value = stored_value * self.tree_weight;
        }
        Ok(())
    }

    /// Reads a split with a threshold condition, and marks its children as reachable.
    fn read_split(&mut self, node_id: usize) -> NodeResult<NodeSplit> {
        let Self { node_count, feature_count, .. } = *self;
        let left_id = self.arrays.left_children[node_id];
        let right_id = self.arrays.right_children[node_id];
        // The two checks on the children exclude cycles, and traversals that exceed `node_count`.
        let valid_left_ids = node_id as i64 + 1..node_count as i64 - 1;
        if !(valid_left_ids.contains(&left_id) && right_id == left_id + 1) {
            return Err(format!(
                "has the children {left_id} and {right_id}, expected consecutive ids greater \
                 than {node_id} and less than num_nodes={node_count}"
            ));
        }
        let children_reachable = &mut self.is_reachable[left_id as usize..=right_id as usize];
        if children_reachable.contains(&true) {
            return Err("shares a child with another node".into());
        }
        children_reachable.fill(true);

        let feature = self.arrays.split_indices[node_id];
        if !(0..feature_count as i64).contains(&feature) {
            return Err(format!(
                "splits on feature {feature}, but the model has {feature_count} features"
            ));
        }
        Ok(NodeSplit {
            feature: feature as u32,
            condition: SplitCondition::Threshold(self.arrays.split_conditions[node_id]),
            default_left: self.arrays.default_left[node_id] != 0,
            left_child: left_id as u32,
            gain: replace_nan_with_zero(self.arrays.loss_changes[node_id]),
        })
    }

    fn take_category_codes(&mut self, node_id: usize) -> NodeResult<Vec<u32>> {
        let Some(codes) = self.codes_by_node.remove(&(node_id as i64)) else {
            return Err("has a categorical split, but is not in categories_nodes".into());
        };
        if let Some(code) = codes.iter().find(|code| !(0..CATEGORY_CODE_LIMIT).contains(code)) {
            return Err(format!(
                "lists the invalid category {code}, expected 0 to {}",
                CATEGORY_CODE_LIMIT - 1
            ));
        }
        Ok(codes.iter().map(|&code| code as u32).collect())
    }
}

/// A gain or a cover can overflow in XGBoost without affecting the predictions.
fn replace_nan_with_zero(statistic: f32) -> f32 {
    if statistic.is_nan() { 0.0 } else { statistic }
}

/// Returns the category codes of each categorical split, keyed by node id.
fn read_category_segments(tree: &Field) -> Result<HashMap<i64, Vec<i64>>> {
    let mut codes_by_node = HashMap::new();
    let Some(node_ids) = tree.find("categories_nodes") else { return Ok(codes_by_node) };
    let node_ids = node_ids.to_integers()?;
    let codes = tree.get("categories")?.to_integers()?;
    let starts = tree.read_integers("categories_segments", node_ids.len())?;
    let sizes = tree.read_integers("categories_sizes", node_ids.len())?;
    let mut previous_end = 0;
    for (node_id, (start, size)) in node_ids.into_iter().zip(starts.into_iter().zip(sizes)) {
        let end = start.saturating_add(size);
        // Overlapping segments could take far more memory than the file.
        let segment = codes.get(start as usize..end as usize).filter(|_| start >= previous_end);
        let Some(segment) = segment else {
            return Err(tree.make_error(format_args!(
                "has an overlapping or out-of-range category segment for node {node_id}"
            )));
        };
        codes_by_node.insert(node_id, segment.to_vec());
        previous_end = end;
    }
    Ok(codes_by_node)
}
