//! Chooses the split finder and the type of its bin statistics.
//!
//! Bins hold a [`GradientSum`], or the larger [`ExtendedSum`] where rows must be counted.

use super::exact::ExactSplitFinder;
use super::finder::SplitFinder;
use super::hist::HistSplitFinder;
use super::multi_output::MultiOutputSplitFinder;
use super::sparse::SparseSplitFinder;
use crate::bins::BinStorage;
use crate::grow::histogram::dense::DenseHistogramBuilder;
use crate::grow::histogram::sparse::SparseHistogramBuilder;
use crate::kernels::gradient::{BinStats, ExtendedSum, GradientSum};
use crate::params::TreeParams;
use crate::threads::Executor;

/// Creates the finder for `storage`, for trees whose splits are shared by `output_count` outputs.
pub(crate) fn create_split_finder(
    executor: &Executor,
    storage: BinStorage,
    params: &TreeParams,
    output_count: usize,
) -> Box<dyn SplitFinder> {
    if params.needs_row_counts() {
        create_finder_with_stats::<ExtendedSum>(executor, storage, output_count)
    } else {
        create_finder_with_stats::<GradientSum>(executor, storage, output_count)
    }
}

/// Creates a finder whose bins hold `T`, unless its algorithm always needs [`ExtendedSum`].
fn create_finder_with_stats<T: BinStats>(
    executor: &Executor,
    storage: BinStorage,
    output_count: usize,
) -> Box<dyn SplitFinder> {
    match storage {
        BinStorage::Exact(bins) => Box::new(ExactSplitFinder::new(executor, bins)),
        BinStorage::Hist(bins) if output_count > 1 => {
            let create_builder = || DenseHistogramBuilder::<_, T>::new(executor, bins.clone());
            Box::new(MultiOutputSplitFinder::new(output_count, create_builder))
        }
        BinStorage::Sparse(bins) if output_count > 1 => {
            let create_builder =
                || SparseHistogramBuilder::<ExtendedSum>::new(executor, bins.clone());
            Box::new(MultiOutputSplitFinder::new(output_count, create_builder))
        }
        BinStorage::Hist(bins) => Box::new(HistSplitFinder::<T>::new(executor, bins)),
        BinStorage::Sparse(bins) => Box::new(SparseSplitFinder::<T>::new(executor, bins)),
    }
}
