//! The hist method on dense bins: evaluates a split at each cut of each feature.

use std::sync::Arc;

use super::candidate::SplitLocation;
use super::finder::{SplitFinder, SplitInfo};
use super::scan::MissingDirections;
use super::selector::{SharedBestGains, reduce_best_splits};
use crate::bins::{Cuts, DenseBins};
use crate::error::Result;
use crate::grow::context::GrowContext;
use crate::grow::histogram::dense::DenseHistogramBuilder;
use crate::grow::histogram::scheduler::HistogramScheduler;
use crate::grow::node::OpenNode;
use crate::kernels::gradient::BinStats;
use crate::threads::Executor;

pub(super) struct HistSplitFinder<T: BinStats> {
    bins: Arc<DenseBins<Cuts>>,
    scheduler: HistogramScheduler<DenseHistogramBuilder<Cuts, T>>,
}

impl<T: BinStats> HistSplitFinder<T> {
    pub fn new(executor: &Executor, bins: Arc<DenseBins<Cuts>>) -> Self {
        let builder = DenseHistogramBuilder::new(executor, bins.clone());
        Self { bins, scheduler: HistogramScheduler::new(builder) }
    }
}

impl<T: BinStats> SplitFinder for HistSplitFinder<T> {
    fn find_best_splits(
        &mut self,
        context: GrowContext,
        nodes: &[OpenNode],
    ) -> Result<Vec<Option<SplitInfo>>> {
        let bins = &*self.bins;
        let best_gains = SharedBestGains::new(context, nodes);
        let group_results =
            self.scheduler.scan_histograms(context, nodes, |node_index, view| {
                let mut selector = best_gains.start_search(node_index);
                for sums in view.iter_features() {
                    if bins.numeric[sums.feature].is_none() {
                        selector.scan_categories(&sums);
                        continue;
                    }
                    for scan in MissingDirections::for_hist(sums.missing).iter_scans(sums) {
                        selector.scan_feature(&scan, |index| index as u32);
                    }
                }
                best_gains.finish_search(node_index, selector)
            })?;

        let get_threshold = |location: SplitLocation| {
            let cuts = bins.get_numeric(location.feature).as_slice();
            cuts[location.boundary as usize]
        };
        let candidates = reduce_best_splits(context, nodes, group_results).into_iter();
        Ok(candidates.map(|candidate| Some(SplitInfo::new(candidate?, get_threshold))).collect())
    }
}
