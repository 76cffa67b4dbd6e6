//! DART: each round computes its gradients without a random subset of the earlier trees.
//!
//! The new trees then duplicate the contribution of the dropped ones, so both are scaled down.
//! Each factor is multiplied into the leaves immediately, so prediction needs no tree weights.

use super::rng::restore_rng;
use crate::error::Result;
use crate::model::{Ensemble, Tree};
use crate::params::{DartParams, MultiStrategy, NormalizeType, Params, SampleType};
use crate::random::MersenneTwister;
use crate::threads::Executor;

/// The trees that a round drops. The field names are public in Python's `explain` results.
#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct DropSet {
    /// The indices of the dropped trees.
    pub trees: Vec<usize>,
    /// The factor for the dropped trees.
    pub old_factor: f32,
    /// The factor for the round's new trees.
    pub new_factor: f32,
}

impl DropSet {
    /// Samples the trees that the next round of `ensemble` drops.
    pub(super) fn sample(params: &Params, ensemble: &Ensemble, rng: &mut MersenneTwister) -> Self {
        let dart = params.dart;
        let no_dropout = Self { trees: vec![], old_factor: 1.0, new_factor: 1.0 };
        // As in XGBoost, any nonzero parameter consumes random numbers, even if it drops no tree.
        if dart.rate_drop == 0.0 && dart.skip_drop == 0.0 && !dart.one_drop {
            return no_dropout;
        }
        // Trees that share their splits are one tree in XGBoost, so they are dropped together.
        let group_size = match params.multi_strategy {
            MultiStrategy::OneOutputPerTree => 1,
            MultiStrategy::MultiOutputTree => ensemble.output_count(),
        };
        let first_trees: Vec<_> = (0..ensemble.trees.len())
            .filter(|&index| ensemble.get_output_index(index).is_multiple_of(group_size))
            .collect();
        let weights: Vec<_> =
            first_trees.iter().map(|&index| ensemble.trees[index].weight).collect();
        let groups = sample_dropped_indices(dart, &weights, rng);
        if groups.is_empty() {
            return no_dropout;
        }
        let iter_group_trees = |&group: &usize| {
            (first_trees[group]..).step_by(ensemble.parallel_tree_count).take(group_size)
        };
        let mut trees: Vec<_> = groups.iter().flat_map(iter_group_trees).collect();
        trees.sort_unstable();

        let learning_rate = params.tree.learning_rate;
        let (dropped_weight, total_weight) = match dart.normalize_type {
            NormalizeType::Tree => {
                (groups.len() as f64, f64::from(groups.len() as f32 + learning_rate))
            }
            NormalizeType::Forest => (1.0, 1.0 + f64::from(learning_rate)),
        };
        let old_factor = (dropped_weight / total_weight) as f32;
        Self { trees, old_factor, new_factor: (1.0 / total_weight) as f32 }
    }

    /// Performs only the dropout of the next round of `ensemble`.
    ///
    /// In the returned copy, the dropped trees contribute zero, and the generator has sampled them.
    /// A round without dropout that continues from it therefore grows the same trees.
    pub fn apply_next_dropout(
        executor: &Executor,
        params: &Params,
        ensemble: &Ensemble,
    ) -> Result<(Self, Ensemble)> {
        let mut rng = restore_rng(executor, params, ensemble)?;
        let drop_set = Self::sample(params, ensemble, &mut rng);
        let mut ensemble = drop_set.zero_dropped_trees(ensemble);
        if let Some(last_tree) = ensemble.trees.last_mut() {
            last_tree.rng_position = Some(rng.position());
        }
        Ok((drop_set, ensemble))
    }

    /// Returns a copy of `ensemble` in which the dropped trees contribute zero.
    pub(super) fn zero_dropped_trees(&self, ensemble: &Ensemble) -> Ensemble {
        let mut ensemble = ensemble.clone();
        for &tree_index in &self.trees {
            ensemble.trees[tree_index].scale_leaves(0.0);
        }
        ensemble
    }

    /// Appends `new_trees` to `ensemble`, and scales them and the dropped trees.
    pub(super) fn commit_round(&self, ensemble: &mut Ensemble, mut new_trees: Vec<Tree>) {
        if !self.trees.is_empty() {
            for &tree_index in &self.trees {
                ensemble.trees[tree_index].scale_leaves(self.old_factor);
            }
            for tree in &mut new_trees {
                tree.scale_leaves(self.new_factor);
            }
        }
        ensemble.trees.extend(new_trees);
    }
}

/// Samples the trees to drop, and returns their indices into `weights`.
fn sample_dropped_indices(
    dart: DartParams,
    weights: &[f32],
    rng: &mut MersenneTwister,
) -> Vec<usize> {
    let tree_count = weights.len();
    if tree_count == 0 || (dart.skip_drop > 0.0 && rng.sample_f64() < f64::from(dart.skip_drop)) {
        return vec![];
    }
    let total_weight: f32 = weights.iter().sum();
    let get_probability = |weight: f32| match dart.sample_type {
        SampleType::Uniform => dart.rate_drop,
        SampleType::Weighted => dart.rate_drop * tree_count as f32 * weight / total_weight,
    };
    let mut dropped: Vec<_> = (0..tree_count)
        .filter(|&index| rng.sample_f64() < f64::from(get_probability(weights[index])))
        .collect();
    if dropped.is_empty() && dart.one_drop {
        dropped.push(match dart.sample_type {
            SampleType::Uniform => rng.sample_index(tree_count),
            SampleType::Weighted => rng.sample_weighted_index(weights),
        });
    }
    dropped
}
