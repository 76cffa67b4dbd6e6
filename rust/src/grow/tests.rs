//! Seeded property tests: the optimized grower must produce the trees of the reference grower.

use std::sync::Arc;

use fastrand::Rng;
use ndarray::Array2;

use super::reference::{ReferenceGrower, goes_left};
use super::{FeatureSampler, NodeReport, OutputGradients, SplitEvaluator, TreeGrower};
use crate::bins::BinnedMatrix;
use crate::data::{CategoryCounts, Csr, FeatureMatrix, MatrixStorage};
use crate::distributed::Shard;
use crate::error::Result;
use crate::kernels::gradient::{GradientPair, GradientQuantizer};
use crate::model::Tree;
use crate::params::{
    FeatureConstraints, GrowPolicy, Params, SamplingParams, TreeMethod, TreeParams,
};
use crate::random::MersenneTwister;
use crate::threads::Executor;

const MAX_ABS_GRADIENT: GradientPair = GradientPair { g: 4.0, h: 1.0 };

#[test]
fn hist_matches_reference_for_any_thread_count() {
    let cases = (0..1500).map(|seed| TestCase::generate(seed, TreeMethod::Hist, 1));
    let split_count: usize = cases.map(|case| case.assert_matches_reference()).sum();
    assert!(split_count > 4000);
}

#[test]
fn exact_matches_reference_for_any_thread_count() {
    let cases = (0..1500).map(|seed| TestCase::generate(seed, TreeMethod::Exact, 1));
    let split_count: usize = cases.map(|case| case.assert_matches_reference()).sum();
    assert!(split_count > 4000);
}

#[test]
fn multi_output_hist_matches_reference_for_any_thread_count() {
    let mut dense_split_count = 0;
    let mut sparse_split_count = 0;
    for seed in 0..600 {
        let output_count = 2 + seed as usize % 3;
        let case = TestCase::generate(seed, TreeMethod::Hist, output_count);
        let split_count = case.assert_matches_reference();
        if case.is_sparse {
            sparse_split_count += split_count;
        } else {
            dense_split_count += split_count;
        }
    }
    assert!(dense_split_count > 1000);
    assert!(sparse_split_count > 1000);
}

struct TestCase {
    seed: u64,
    matrix: Array2<f32>,
    category_counts: CategoryCounts,
    /// Whether the optimized grower reads `matrix` in CSR form.
    is_sparse: bool,
    /// The value that the CSR form omits.
    fill_value: f32,
    params: Params,
    /// The gradient pairs of each output.
    outputs: Vec<Vec<GradientPair>>,
    out_of_bag: Vec<u8>,
}

/// What the optimized grower produced.
struct GrowerResult {
    tree: Tree,
    reports: Vec<NodeReport>,
    margins: Vec<f32>,
    /// The cuts of the dense matrix, or `None` for the exact method.
    cuts: Option<Vec<Vec<f32>>>,
}

impl TestCase {
    fn generate(seed: u64, tree_method: TreeMethod, output_count: usize) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let shape = rng.choice([(2, 1), (30, 4), (400, 40), (3000, 6), (13_000, 3)]).unwrap();
        let is_sparse = rng.bool();
        let fill_value = rng.choice([0.0, 0.0, f32::NAN]).unwrap();
        let (matrix, category_counts) = generate_matrix(rng, shape, fill_value);
        let tree = generate_tree_params(rng);
        let max_bin = rng.choice([3, 256, 700]).unwrap();
        let outputs = (0..output_count)
            .map(|output_index| generate_gradients(rng, &matrix, output_index))
            .collect();

        let [colsample_bytree, colsample_bylevel, colsample_bynode, subsample] =
            std::array::from_fn(|_| rng.choice([1.0, 1.0, 1.0, 0.7, 0.4]).unwrap());
        let sampling = SamplingParams {
            colsample_bytree,
            colsample_bylevel,
            colsample_bynode,
            subsample,
            ..Params::default().sampling
        };
        let constraints = Arc::new(generate_constraints(rng, matrix.ncols(), &category_counts));
        let out_of_bag = (0..matrix.nrows()).map(|_| u8::from(rng.f32() >= subsample)).collect();
        let params =
            Params { tree_method, max_bin, tree, sampling, constraints, ..Params::default() };
        Self { seed, matrix, category_counts, is_sparse, fill_value, params, outputs, out_of_bag }
    }

    /// Checks the tree, the reports and the margins, and returns the number of splits.
    fn assert_matches_reference(&self) -> usize {
        let thread_count = 1 + self.seed as usize % 5;
        let result =
            Executor::run(thread_count, || false, |executor| self.run_grower(executor)).unwrap();

        let pair_count = self.outputs.len() * self.matrix.nrows();
        let quantizer = GradientQuantizer::new(pair_count, MAX_ABS_GRADIENT);
        let mut reference = ReferenceGrower {
            matrix: &self.matrix,
            category_counts: &self.category_counts,
            cuts: result.cuts.as_deref(),
            outputs: &self.outputs,
            out_of_bag: &self.out_of_bag,
            evaluator: SplitEvaluator::new(self.params.tree, quantizer, self.outputs.len()),
            feature_sampler: self.create_feature_sampler(1),
        };
        assert_eq!(result.tree, reference.grow_tree(), "seed {}", self.seed);
        self.assert_reports_match_splits(&result);
        self.assert_margins_match_leaves(&result);
        result.tree.iter_splits().count()
    }

    fn assert_reports_match_splits(&self, GrowerResult { tree, reports, .. }: &GrowerResult) {
        for report in reports {
            let Some(split) = &tree.nodes[report.id].split else { continue };
            let best = report.candidates.iter().find(|candidate| candidate.is_best);
            assert_eq!(
                best.map(|best| (
                    best.feature as u32,
                    &best.condition,
                    best.default_left,
                    best.gain
                )),
                Some((split.feature, &split.condition, split.default_left, split.gain)),
                "seed {}",
                self.seed
            );
        }
    }

    fn assert_margins_match_leaves(&self, GrowerResult { tree, margins, .. }: &GrowerResult) {
        for (row, &margin) in margins.iter().enumerate() {
            let mut node = &tree.nodes[0];
            while let Some(split) = &node.split {
                let [left, right] = split.children();
                node = &tree.nodes[if goes_left(&self.matrix, row, split) { left } else { right }];
            }
            assert_eq!(margin, node.value, "seed {}, row {row}", self.seed);
        }
    }

    fn create_feature_sampler(&self, round: u32) -> FeatureSampler {
        let rng = MersenneTwister::new(2 * self.seed as u32 + round);
        FeatureSampler::new(self.matrix.ncols(), &self.params, &rng)
    }

    fn bin_matrix(&self, executor: &Executor, storage: MatrixStorage) -> Result<BinnedMatrix> {
        let matrix = FeatureMatrix::new(storage, f32::NAN)?;
        BinnedMatrix::new(executor, &self.params, &matrix, &self.category_counts, None, None)
    }

    fn run_grower(&self, executor: &Executor) -> Result<GrowerResult> {
        let (row_count, feature_count) = self.matrix.dim();
        let mut bins = self.bin_matrix(executor, MatrixStorage::F32(self.matrix.view()))?;
        let cuts = (self.params.tree_method == TreeMethod::Hist)
            .then(|| (0..feature_count).map(|feature| bins.get_cuts(feature).to_vec()).collect());
        if self.is_sparse {
            let owned_csr = OwnedCsr::from_dense(&self.matrix, self.fill_value);
            let fill_values = vec![self.fill_value; feature_count];
            let csr = Csr::new(
                &owned_csr.row_offsets,
                &owned_csr.features,
                &owned_csr.values,
                &fill_values,
            )?;
            bins = self.bin_matrix(executor, MatrixStorage::Sparse(csr))?;
        }
        let shard = Shard::local(row_count);
        let mut grower =
            TreeGrower::new(executor, self.params.tree, &bins, self.outputs.len(), &shard);
        let out_of_bag = (self.params.sampling.subsample < 1.0).then_some(&self.out_of_bag[..]);

        // A first tree leaves its state in the grower's caches and buffers.
        let mut reversed_gradients = self.outputs.clone();
        reversed_gradients.iter_mut().for_each(|gradients| gradients.reverse());
        let reversed_outputs = as_output_gradients(&reversed_gradients);
        grower.grow_tree(
            executor,
            &reversed_outputs,
            out_of_bag,
            self.create_feature_sampler(0),
        )?;

        let outputs = as_output_gradients(&self.outputs);
        let grown =
            grower.grow_tree(executor, &outputs, out_of_bag, self.create_feature_sampler(1))?;
        let reports = grower.report_nodes(executor, &outputs, &grown, 3)?;
        let mut margins = vec![0.0; row_count];
        grower.partition().add_leaf_values(executor, &grown.tree, &mut margins)?;
        Ok(GrowerResult { tree: grown.tree, reports, margins, cuts })
    }
}

fn as_output_gradients(outputs: &[Vec<GradientPair>]) -> Vec<OutputGradients<'_>> {
    outputs
        .iter()
        .map(|gradients| OutputGradients {
            gradients,
            max_abs: MAX_ABS_GRADIENT,
            total_row_count: gradients.len(),
        })
        .collect()
}

#[derive(Default)]
struct OwnedCsr {
    row_offsets: Vec<i64>,
    features: Vec<i32>,
    values: Vec<f32>,
}

impl OwnedCsr {
    /// Omits the elements that equal `fill_value`, except in every 50th row.
    fn from_dense(matrix: &Array2<f32>, fill_value: f32) -> Self {
        let mut owned_csr = Self { row_offsets: vec![0], ..Self::default() };
        for (row, values) in matrix.rows().into_iter().enumerate() {
            let stores_fill_values = (row + 1) % 50 == 0;
            for (feature, &value) in (0..).zip(values) {
                if stores_fill_values || value.to_bits() != fill_value.to_bits() {
                    owned_csr.features.push(feature);
                    owned_csr.values.push(value);
                }
            }
            owned_csr.row_offsets.push(owned_csr.values.len() as i64);
        }
        owned_csr
    }
}

/// Generates numeric, categorical and duplicate columns, some of which are mostly `fill_value`.
fn generate_matrix(
    rng: &mut Rng,
    shape: (usize, usize),
    fill_value: f32,
) -> (Array2<f32>, CategoryCounts) {
    let mut matrix = Array2::zeros(shape);
    let mut category_counts = CategoryCounts::new();
    for feature in 0..matrix.ncols() {
        let value_count = rng.choice([1, 2, 3, 9, 300, 1 << 20]).unwrap();
        let missing_fraction = rng.choice([0.0, 0.0, 0.3]).unwrap();
        let fill_fraction = rng.choice([0.0, 0.6, 0.95]).unwrap();
        let is_duplicate = feature > 0 && rng.u8(..8) == 0;
        let is_categorical = !is_duplicate && value_count <= 300 && rng.u8(..3) == 0;
        if is_categorical {
            category_counts.insert(feature, value_count as usize);
        }
        for row in 0..matrix.nrows() {
            let is_filled = rng.f32() < fill_fraction;
            matrix[[row, feature]] = if is_duplicate {
                matrix[[row, feature - 1]]
            } else if is_filled {
                fill_value
            } else if rng.f32() < missing_fraction {
                f32::NAN
            } else if is_categorical {
                rng.u32(..value_count) as f32
            } else {
                rng.u32(..value_count) as f32 / value_count as f32 - 0.25
            };
        }
    }
    // The categories after the largest code that occurs have no bin.
    for (&feature, count) in &mut category_counts {
        *count = 1 + matrix.column(feature).fold(0, |max, &code| max.max(code as usize));
    }
    (matrix, category_counts)
}

/// Generates gradients that depend on the last feature, and on one that `output_index` selects.
fn generate_gradients(
    rng: &mut Rng,
    matrix: &Array2<f32>,
    output_index: usize,
) -> Vec<GradientPair> {
    // Coarse gradients make many gains tie exactly.
    let resolution = rng.choice([1.0, 1e6]).unwrap();
    let has_constant_hessian = rng.bool();
    let feature_count = matrix.ncols();
    let generate_pair = |row: usize| {
        let periodic_term = (matrix[[row, output_index % feature_count]] * 9.0).sin().max(-1.0);
        let signal = periodic_term + matrix[[row, feature_count - 1]].min(1.0);
        let g = ((signal + rng.f32() * 2.0 - 1.0) * resolution).round() / resolution;
        let h = if has_constant_hessian { 0.25 } else { rng.f32() + 1e-6 };
        GradientPair { g, h }
    };
    (0..matrix.nrows()).map(generate_pair).collect()
}

fn generate_tree_params(rng: &mut Rng) -> TreeParams {
    TreeParams {
        learning_rate: 0.3,
        grow_policy: rng.choice([GrowPolicy::Depthwise, GrowPolicy::Lossguide]).unwrap(),
        max_depth: rng.choice([Some(2), Some(6), Some(11)]).unwrap(),
        max_leaves: rng.choice([None, None, Some(3), Some(20), Some(50)]).unwrap(),
        reg_lambda: rng.choice([0.0, 1.0, 20.0]).unwrap(),
        reg_alpha: rng.choice([0.0, 0.0, 2.0]).unwrap(),
        gamma: rng.choice([0.0, 0.0, 3.0]).unwrap(),
        min_child_weight: rng.choice([0.0, 1.0, 10.0]).unwrap(),
        min_samples_leaf: rng.choice([1, 1, 7]).unwrap(),
        max_delta_step: rng.choice([None, None, Some(0.4)]).unwrap(),
        max_cat_to_onehot: rng.choice([1, 4, 10, usize::MAX, usize::MAX]).unwrap(),
        max_cat_threshold: rng.choice([1, 5, 64, 64]).unwrap(),
    }
}

fn generate_constraints(
    rng: &mut Rng,
    feature_count: usize,
    category_counts: &CategoryCounts,
) -> FeatureConstraints {
    let mut constraints = FeatureConstraints::default();
    if rng.u8(..4) == 0 {
        let generate_sign =
            |feature| if category_counts.contains_key(&feature) { 0 } else { rng.i8(-1..=1) };
        constraints.monotone = (0..feature_count).map(generate_sign).collect();
    }
    if rng.u8(..4) == 0 {
        let generate_set = |_| (0..feature_count as u32).filter(|_| rng.bool()).collect();
        constraints.interaction_sets = (0..3).map(generate_set).collect();
    }
    constraints
}
