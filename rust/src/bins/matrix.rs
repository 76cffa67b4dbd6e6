//! The binned training matrix, in the storage that its input and tree method require.

use std::sync::Arc;

use super::cuts::{CutFinder, Cuts};
use super::dense::DenseBins;
use super::sorted::SortedColumn;
use super::sparse::SparseBins;
use crate::data::{CategoryCounts, FeatureMatrix};
use crate::error::Result;
use crate::params::{Params, TreeMethod};
use crate::threads::Executor;

/// The binned features of the training rows. Clones share the storage, so fits can reuse it.
#[derive(Clone)]
pub struct BinnedMatrix {
    pub(crate) storage: BinStorage,
    /// The first feature that contains an infinite value.
    pub infinite_feature: Option<usize>,
    pub(crate) tree_method: TreeMethod,
    pub(super) max_bin: usize,
}

#[derive(Clone)]
pub(crate) enum BinStorage {
    Hist(Arc<DenseBins<Cuts>>),
    Exact(Arc<DenseBins<SortedColumn>>),
    Sparse(Arc<SparseBins>),
}

impl BinStorage {
    pub fn feature_count(&self) -> usize {
        match self {
            Self::Hist(bins) => bins.columns.len(),
            Self::Exact(bins) => bins.columns.len(),
            Self::Sparse(bins) => bins.feature_count,
        }
    }
}

impl BinnedMatrix {
    /// Bins `matrix`. With `tree_method="hist"`, reuses the cuts of `reference` if it is `Some`.
    pub(crate) fn new(
        executor: &Executor,
        params: &Params,
        matrix: &FeatureMatrix,
        category_counts: &CategoryCounts,
        weights: Option<&[f32]>,
        reference: Option<&Self>,
    ) -> Result<Self> {
        let &Params { tree_method, max_bin, .. } = params;
        let get_reference_cuts = |feature| reference.map_or_default(|bins| bins.get_cuts(feature));
        let cut_finder = (tree_method == TreeMethod::Hist)
            .then(|| CutFinder::new(executor, matrix, weights, max_bin, &get_reference_cuts))
            .transpose()?;

        let (storage, infinite_feature) = match (matrix.as_sparse(), cut_finder.as_ref()) {
            (Some(sparse_rows), cut_finder) => {
                let (bins, infinite_feature) =
                    SparseBins::new(executor, sparse_rows, category_counts, cut_finder)?;
                (BinStorage::Sparse(Arc::new(bins)), infinite_feature)
            }
            (None, Some(cut_finder)) => {
                let bin_column =
                    |feature, values: &[f32]| cut_finder.bin_column(executor, feature, values);
                let (bins, infinite_feature) =
                    DenseBins::new(executor, matrix, category_counts, bin_column)?;
                (BinStorage::Hist(Arc::new(bins)), infinite_feature)
            }
            (None, None) => {
                let bin_column = |_, values: &[f32]| Ok(SortedColumn::bin_column(values));
                let (bins, infinite_feature) =
                    DenseBins::new(executor, matrix, category_counts, bin_column)?;
                (BinStorage::Exact(Arc::new(bins)), infinite_feature)
            }
        };
        Ok(Self { storage, infinite_feature, tree_method, max_bin })
    }

    /// Returns whether binning with `params` would give the same bins.
    pub(crate) fn is_compatible_with(&self, params: &Params) -> bool {
        self.tree_method == params.tree_method && self.max_bin == params.max_bin
    }

    /// Returns the cuts of `feature`.
    ///
    /// The slice is empty if the tree method is not `hist`, if the feature is categorical, or if
    /// a sparse matrix stores no value for it.
    pub fn get_cuts(&self, feature: usize) -> &[f32] {
        let cuts = match &self.storage {
            BinStorage::Hist(bins) => {
                bins.numeric.get(feature).and_then(Option::as_ref).map(Cuts::as_slice)
            }
            BinStorage::Sparse(bins) if self.tree_method == TreeMethod::Hist => bins
                .find_stored_feature(feature)
                .and_then(|feature| feature.lower_bounds.as_deref()),
            _ => None,
        };
        cuts.unwrap_or_default()
    }

    /// Returns what XGBoost's `get_quantile_cut` reports for `feature`: the cuts of a numeric
    /// feature, or the codes of a categorical one. Empty if the tree method is not `hist`.
    pub fn export_cuts(&self, feature: usize) -> Vec<f32> {
        let category_layout = match &self.storage {
            BinStorage::Hist(bins) => {
                bins.numeric[feature].is_none().then(|| bins.columns[feature].layout)
            }
            BinStorage::Sparse(bins) if self.tree_method == TreeMethod::Hist => bins
                .find_stored_feature(feature)
                .filter(|feature| feature.lower_bounds.is_none())
                .map(|feature| feature.layout),
            _ => return vec![],
        };
        match (category_layout, self.get_cuts(feature)) {
            (Some(layout), _) => (0..layout.bin_count).map(|code| code as f32).collect(),
            // XGBoost gives a feature without values the cuts of a feature of zeros.
            (None, []) => Cuts::from_distinct_values(&[0.0]).into_vec(),
            (None, cuts) => cuts.to_vec(),
        }
    }
}
