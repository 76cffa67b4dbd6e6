//! The Python forms of a tree's nodes and paths, and of the feature labels in a dump.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::data::AffineTransform;
use crate::format::FeatureLabel;
use crate::model::{Ensemble, NodeRef, SplitCondition, Tree};

/// Converts a condition to its threshold, or to the list of the categories that go right.
impl<'py> IntoPyObject<'py> for SplitCondition {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self {
            Self::Threshold(threshold) => threshold.into_bound_py_any(py),
            Self::Categories(set) => set.iter().collect::<Vec<_>>().into_bound_py_any(py),
        }
    }
}

/// A node, with its leaf value or gain in the labels' original units.
#[derive(IntoPyObject)]
pub(super) struct NodeRecord {
    id: usize,
    depth: usize,
    cover: f32,
    split: Option<SplitRecord>,
    leaf_value: Option<f64>,
}

#[derive(IntoPyObject)]
struct SplitRecord {
    feature: u32,
    condition: SplitCondition,
    left_child: u32,
    default_left: bool,
    gain: f64,
}

impl NodeRecord {
    pub fn new(ensemble: &Ensemble, tree: &Tree, NodeRef { id, depth, node }: NodeRef) -> Self {
        let split = node.split.as_ref().map(|split| SplitRecord {
            feature: split.feature,
            condition: split.condition.clone(),
            left_child: split.left_child,
            default_left: split.default_left,
            gain: ensemble.unscale_gain(tree, split),
        });
        let leaf_value = split.is_none().then(|| ensemble.unscale_value(node));
        Self { id, depth, cover: node.cover, split, leaf_value }
    }
}

/// The splits from the root to a leaf, and the leaf's value in the labels' original units.
#[derive(IntoPyObject)]
pub(super) struct DecisionPath {
    steps: Vec<PathStep>,
    leaf_value: f64,
}

#[derive(IntoPyObject)]
struct PathStep {
    node_id: usize,
    feature: u32,
    condition: SplitCondition,
    goes_left: bool,
}

impl DecisionPath {
    pub fn new(ensemble: &Ensemble, tree: &Tree, leaf_id: usize) -> Self {
        let make_step = |&[node_id, child_id]: &[usize; 2]| {
            let split = tree.nodes[node_id].split.as_ref()?;
            Some(PathStep {
                node_id,
                feature: split.feature,
                condition: split.condition.clone(),
                goes_left: split.left_child as usize == child_id,
            })
        };
        Self {
            steps: tree.find_path_to(leaf_id).array_windows().filter_map(make_step).collect(),
            leaf_value: ensemble.unscale_value(&tree.nodes[leaf_id]),
        }
    }
}

#[derive(FromPyObject)]
pub(super) struct PyFeatureLabel {
    name: String,
    shift: f64,
    scale: f64,
    categories: Vec<String>,
}

impl From<PyFeatureLabel> for FeatureLabel {
    fn from(PyFeatureLabel { name, shift, scale, categories }: PyFeatureLabel) -> Self {
        Self { name, transform: AffineTransform { shift, scale }, categories }
    }
}
