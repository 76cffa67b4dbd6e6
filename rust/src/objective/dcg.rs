//! Discounted cumulative gain (DCG), shared by the `rank:ndcg` objective and the `ndcg` metric.
//!
//! ```text
//! DCG@k = Σ gain(yᵣ) / log₂(r + 2)   over the ranks 0 ≤ r < k
//! gain(y) = 2ʸ - 1, or y if ndcg_exp_gain is false
//! ```

use crate::data::QueryGroups;
use crate::params::RankParams;

/// The terms of DCG that do not depend on the predictions.
pub(crate) struct DcgCache {
    /// The gain of each row.
    pub gains: Vec<f64>,
    /// The discount `1 / log₂(r + 2)` of each rank `r`.
    pub discounts: Vec<f64>,
    /// The DCG of each query with its rows sorted by relevance.
    pub ideal_dcgs: Vec<f64>,
    truncation_level: usize,
}

impl DcgCache {
    /// Precomputes the tables. `truncation_level` is `k`, or `None` to include all ranks.
    pub fn new(
        params: RankParams,
        queries: &QueryGroups,
        labels: &[f32],
        truncation_level: Option<usize>,
    ) -> Self {
        let compute_gain = |&label: &f32| {
            let relevance = f64::from(label);
            if params.ndcg_exp_gain { relevance.exp2() - 1.0 } else { relevance }
        };
        let max_query_size = queries.iter().map(<[u32]>::len).max().unwrap_or(0);
        let mut cache = Self {
            gains: labels.iter().map(compute_gain).collect(),
            discounts: (0..max_query_size).map(|rank| 1.0 / (rank as f64 + 2.0).log2()).collect(),
            ideal_dcgs: vec![],
            truncation_level: truncation_level.unwrap_or(max_query_size),
        };
        let mut ranked_rows = vec![];
        for query_index in 0..queries.query_count() {
            queries.sort_rows_by_score(query_index, labels, &mut ranked_rows);
            cache.ideal_dcgs.push(cache.compute_dcg(&ranked_rows));
        }
        cache
    }

    /// Computes the DCG of one query whose rows are in the order of `ranked_rows`.
    pub fn compute_dcg(&self, ranked_rows: &[u32]) -> f64 {
        let top_rows = ranked_rows.iter().zip(&self.discounts).take(self.truncation_level);
        top_rows.map(|(&row, discount)| self.gains[row as usize] * discount).sum()
    }
}
