//! Tests [`Explainer`] against the definition of Shapley values, which enumerates all coalitions.

use std::sync::Arc;

use fastrand::Rng;
use ndarray::Array2;

use super::explainer::Explainer;
use super::request::{ShapMethod, ShapRequest};
use crate::data::{AffineTransform, CategorySet, FeatureMatrix, MatrixStorage};
use crate::error::Result;
use crate::model::{Ensemble, Node, NodeSplit, SplitCondition, Tree};
use crate::params::Objective;
use crate::threads::Executor;

/// Every feature takes values in `0..VALUE_COUNT`. Feature 0 is categorical, the others numeric.
const VALUE_COUNT: u32 = 4;

/// Grows a tree with one split per item of `features`. Each split replaces one of the
/// `candidate_count` newest leaves.
fn make_random_tree(
    rng: &mut Rng,
    features: impl Iterator<Item = u32>,
    candidate_count: usize,
) -> Tree {
    let mut nodes = vec![Node::new_leaf(rng.f32(), 1.0, 1.0)];
    let mut leaf_ids = vec![0];
    for feature in features {
        let candidates = leaf_ids.len().saturating_sub(candidate_count)..leaf_ids.len();
        let node_id = leaf_ids.remove(rng.usize(candidates));
        let condition = if feature == 0 {
            let members = (0..VALUE_COUNT).filter(|_| rng.bool());
            SplitCondition::Categories(CategorySet::from_members(VALUE_COUNT as usize, members))
        } else {
            SplitCondition::Threshold(rng.u32(..VALUE_COUNT) as f32)
        };
        let default_left = rng.bool();
        let left_child = nodes.len() as u32;
        nodes[node_id].split =
            Some(NodeSplit { feature, condition, default_left, left_child, gain: 1.0 });
        // One child may have a cover of 0.
        let mut covers = [rng.u8(..6), rng.u8(1..6)];
        rng.shuffle(&mut covers);
        leaf_ids.extend([nodes.len(), nodes.len() + 1]);
        nodes.extend(covers.map(|cover| Node::new_leaf(rng.f32() - 0.5, 1.0, cover.into())));
    }
    Tree::new(nodes)
}

fn make_random_rows(rng: &mut Rng, row_count: usize, feature_count: usize) -> Array2<f32> {
    Array2::from_shape_simple_fn((row_count, feature_count), || match rng.u32(..=VALUE_COUNT) {
        VALUE_COUNT => f32::NAN,
        value => value as f32,
    })
}

fn make_ensemble(
    feature_count: usize,
    output_count: usize,
    parallel_tree_count: usize,
    trees: Vec<Tree>,
) -> Ensemble {
    Ensemble {
        objective: Objective::SquaredError,
        feature_count,
        category_counts: [(0, VALUE_COUNT as usize)].into(),
        base_score: (0..output_count).map(|output_index| output_index as f32).collect(),
        has_legacy_link: false,
        label_transform: AffineTransform::IDENTITY,
        parallel_tree_count,
        trees,
    }
}

/// Builds one tree that is a chain of `depth` splits, cycling through features `1..=feature_count`.
/// A row of zeros goes right at every split, to the only leaf with value 1.
fn make_chain_ensemble(depth: u32, feature_count: u32) -> Ensemble {
    let mut nodes = vec![Node::new_leaf(1.0, 1.0, 1.0)];
    for split_depth in 0..depth {
        let split = NodeSplit {
            feature: 1 + split_depth % feature_count,
            condition: SplitCondition::Threshold(0.0),
            default_left: true,
            left_child: nodes.len() as u32,
            gain: 1.0,
        };
        nodes.last_mut().unwrap().split = Some(split);
        nodes.extend([Node::new_leaf(0.0, 1.0, 1.0), Node::new_leaf(1.0, 1.0, 3.0)]);
    }
    make_ensemble(1 + feature_count as usize, 1, 1, vec![Tree::new(nodes)])
}

fn explain_rows(ensemble: &Ensemble, rows: &Array2<f32>, method: ShapMethod) -> Result<Vec<f64>> {
    let matrix = FeatureMatrix::new(MatrixStorage::F32(rows.view()), f32::NAN)?;
    let request =
        ShapRequest { matrix, method, rounds: 0..ensemble.round_count(), base_margins: None };
    let explainer = Explainer::new(Arc::new(ensemble.clone()))?;
    explainer.explain(&Executor::sequential(), &request, |value| value)
}

fn explain_zero_row(ensemble: &Ensemble) -> Vec<f64> {
    explain_rows(ensemble, &Array2::zeros((1, ensemble.feature_count)), ShapMethod::Exact).unwrap()
}

/// Returns the id of the child that `row` goes to.
fn get_child_id(split: &NodeSplit, row: &[f32]) -> usize {
    let value = row[split.feature as usize];
    let goes_right = match &split.condition {
        _ if value.is_nan() => !split.default_left,
        SplitCondition::Threshold(threshold) => value >= *threshold,
        SplitCondition::Categories(set) => set.contains(value as u32),
    };
    split.children()[usize::from(goes_right)]
}

/// Computes the expected leaf value below `node_id`, conditional on the values of `row` for the
/// features in the bitmask `coalition`.
fn compute_expected_value(tree: &Tree, node_id: usize, row: &[f32], coalition: usize) -> f64 {
    let node = &tree.nodes[node_id];
    let Some(split) = &node.split else { return node.value.into() };
    if coalition >> split.feature & 1 == 1 {
        return compute_expected_value(tree, get_child_id(split, row), row, coalition);
    }
    let [left_cover, right_cover] =
        split.children().map(|child| f64::from(tree.nodes[child].cover));
    let [left_value, right_value] =
        split.children().map(|child| compute_expected_value(tree, child, row, coalition));
    (left_cover * left_value + right_cover * right_value) / (left_cover + right_cover)
}

/// Computes the Shapley value of one feature, or the interaction index of two. `payoffs` is the
/// value function, indexed by coalition bitmask.
fn compute_shapley_value(payoffs: &[f64], features: &[usize]) -> f64 {
    let factorial = |n: u32| (1..=n).map(f64::from).product::<f64>();
    let other_count = payoffs.len().ilog2() - features.len() as u32;
    let feature_bits: Vec<usize> = features.iter().map(|feature| 1 << feature).collect();
    let compute_term = |coalition: usize| {
        let payoff_with = |bits: usize| payoffs[coalition | bits];
        let marginal_contribution = match feature_bits[..] {
            [a] => payoff_with(a) - payoff_with(0),
            [a, b] => payoff_with(a | b) - payoff_with(a) - payoff_with(b) + payoff_with(0),
            _ => unreachable!(),
        };
        let size = coalition.count_ones();
        marginal_contribution * factorial(size) * factorial(other_count - size)
            / factorial(other_count + 1)
    };
    (0..payoffs.len())
        .filter(|coalition| feature_bits.iter().all(|bit| coalition & bit == 0))
        .map(compute_term)
        .sum()
}

fn compute_saabas_values(trees: &[&Tree], row: &[f32]) -> Vec<f64> {
    let mut values = vec![0.0; row.len()];
    for tree in trees {
        let mut node_id = 0;
        while let Some(split) = &tree.nodes[node_id].split {
            let child_id = get_child_id(split, row);
            values[split.feature as usize] += compute_expected_value(tree, child_id, row, 0)
                - compute_expected_value(tree, node_id, row, 0);
            node_id = child_id;
        }
    }
    values
}

/// Computes the flattened interaction matrix without its last element, which is the bias.
fn compute_interaction_values(payoffs: &[f64], feature_count: usize) -> Vec<f64> {
    let mut matrix = vec![0.0; (feature_count + 1).pow(2) - 1];
    for (feature, values) in matrix.chunks_mut(feature_count + 1).enumerate().take(feature_count) {
        for other_feature in (0..feature_count).filter(|&other| other != feature) {
            values[other_feature] = compute_shapley_value(payoffs, &[feature, other_feature]) / 2.0;
        }
        values[feature] = compute_shapley_value(payoffs, &[feature]) - values.iter().sum::<f64>();
    }
    matrix
}

/// Computes the result of `method` for one row and one output.
fn compute_reference_values(
    ensemble: &Ensemble,
    output_index: usize,
    row: &[f32],
    method: ShapMethod,
) -> Vec<f64> {
    let feature_count = ensemble.feature_count;
    let trees: Vec<_> = (0..ensemble.trees.len())
        .filter(|&tree_index| ensemble.get_output_index(tree_index) == output_index)
        .map(|tree_index| &ensemble.trees[tree_index])
        .collect();
    let compute_payoff =
        |coalition| trees.iter().map(|tree| compute_expected_value(tree, 0, row, coalition)).sum();
    let payoffs: Vec<f64> = (0..1 << feature_count).map(compute_payoff).collect();
    let mut values = match method {
        ShapMethod::Exact => {
            (0..feature_count).map(|feature| compute_shapley_value(&payoffs, &[feature])).collect()
        }
        ShapMethod::Approximate => compute_saabas_values(&trees, row),
        ShapMethod::Interactions => compute_interaction_values(&payoffs, feature_count),
    };
    values.push(f64::from(ensemble.base_score[output_index]) + payoffs[0]);
    values
}

fn assert_matches_reference(ensemble: &Ensemble, rows: &Array2<f32>, method: ShapMethod) {
    let mut actual_values = explain_rows(ensemble, rows, method).unwrap().into_iter();
    for row in rows.rows() {
        let row = row.as_slice().unwrap();
        for output_index in 0..ensemble.output_count() {
            for expected in compute_reference_values(ensemble, output_index, row, method) {
                let actual = actual_values.next().unwrap();
                assert!((actual - expected).abs() < 1e-11, "expected {expected}, got {actual}");
            }
        }
    }
    assert_eq!(actual_values.next(), None);
}

#[test]
fn all_methods_match_reference_on_random_ensembles() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let feature_count = rng.u32(1..8);
        let output_count = rng.usize(1..3);
        let parallel_tree_count = rng.usize(1..3);
        let make_tree = |_| {
            let split_count = rng.u32(..30);
            let features: Vec<_> = (0..split_count).map(|_| rng.u32(..feature_count)).collect();
            let candidate_count = rng.usize(2..12);
            make_random_tree(rng, features.into_iter(), candidate_count)
        };
        let trees = (0..2 * output_count * parallel_tree_count).map(make_tree).collect();
        let ensemble =
            make_ensemble(feature_count as usize, output_count, parallel_tree_count, trees);
        let row_count = [1, 7, 8, 9, 64, 81][seed as usize % 6];
        let rows = make_random_rows(rng, row_count, feature_count as usize);
        for method in [ShapMethod::Exact, ShapMethod::Approximate, ShapMethod::Interactions] {
            assert_matches_reference(&ensemble, &rows, method);
        }
    }
}

/// Paths of 1 to 16 features cover every point count of one pass. A path of 17 needs two passes.
#[test]
fn chains_match_reference_for_each_point_count_and_two_passes() {
    for feature_count in 1..=17 {
        let rng = &mut Rng::with_seed(feature_count.into());
        let features = (0..feature_count).chain(0..2.min(feature_count));
        let tree = make_random_tree(rng, features, 2);
        let ensemble = make_ensemble(feature_count as usize, 1, 1, vec![tree]);
        let rows = make_random_rows(rng, 2, feature_count as usize);
        assert_matches_reference(&ensemble, &rows, ShapMethod::Exact);
        assert_matches_reference(&ensemble, &rows, ShapMethod::Interactions);
    }
}

#[test]
fn symmetric_features_have_equal_values_in_deep_trees() {
    for (depth, feature_count) in [(100_000, 2), (3000, 30), (2048, 2048)] {
        let ensemble = make_chain_ensemble(depth, feature_count);
        let values = explain_zero_row(&ensemble);
        for value in &values[1..ensemble.feature_count] {
            let relative_error = (value * f64::from(feature_count) - 1.0).abs();
            assert!(relative_error < 1e-9, "depth={depth}, value={value}");
        }
    }
}

/// With zero cover along the path, the integrand is a pure power of `t`, which is the most
/// sensitive to a rule with too few points.
#[test]
fn quadrature_rules_have_enough_points() {
    for feature_count in 1..=20 {
        let mut ensemble = make_chain_ensemble(feature_count, feature_count);
        ensemble.trees[0].nodes.iter_mut().step_by(2).for_each(|node| node.cover = 0.0);
        let values = explain_zero_row(&ensemble);
        let relative_error = (values[1] * f64::from(feature_count) - 1.0).abs();
        assert!(relative_error < 1e-13, "feature_count={feature_count}");
    }
}

#[test]
fn explainer_rejects_long_paths_and_invalid_covers() {
    let get_error_message =
        |ensemble: Ensemble| Explainer::new(Arc::new(ensemble)).err().unwrap().to_string();
    assert!(get_error_message(make_chain_ensemble(2049, 2049)).contains("2048 distinct features"));
    for [left_cover, right_cover] in
        [[0.0, 0.0], [-1.0, 2.0], [f32::NAN, 1.0], [1.0, f32::INFINITY]]
    {
        let mut ensemble = make_chain_ensemble(3, 2);
        ensemble.trees[0].nodes[3].cover = left_cover;
        ensemble.trees[0].nodes[4].cover = right_cover;
        assert!(get_error_message(ensemble).contains("node 2 in tree 0"));
    }
}
