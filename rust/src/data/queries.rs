//! Groups rows by query id, for ranking objectives and metrics.

use std::ops::Range;

use crate::error::{Result, bail};
use crate::kernels::{run_vectorized, to_sort_key};
use crate::threads::split_by_size;

/// A parallel task processes entire queries, with about this many rows in total.
const ROWS_PER_BATCH: usize = 2048;
/// Up to this query size, computing each rank by counting smaller keys is faster than sorting.
const MAX_RANK_SORT_ROWS: usize = 128;

/// The rows of each query, in input order. The rows of a query need not be adjacent in the input.
pub(crate) struct QueryGroups {
    /// The rows of all queries, concatenated.
    rows: Vec<u32>,
    /// The start of each query in `rows`, followed by the number of rows.
    offsets: Vec<usize>,
    /// The id of each query, in ascending order.
    pub query_ids: Vec<u32>,
}

impl QueryGroups {
    /// Groups the rows by `row_query_ids`, which yields the query id of each row.
    pub fn new(row_query_ids: impl Iterator<Item = u32>) -> Self {
        let mut sorted: Vec<(u32, u32)> = row_query_ids.zip(0..).collect();
        sorted.sort_unstable();
        let mut offsets = vec![0];
        let mut query_ids = vec![];
        for query in sorted.chunk_by(|(left_id, _), (right_id, _)| left_id == right_id) {
            let (query_id, _) = query[0];
            query_ids.push(query_id);
            offsets.push(offsets[offsets.len() - 1] + query.len());
        }
        Self { rows: sorted.into_iter().map(|(_, row)| row).collect(), offsets, query_ids }
    }

    pub fn query_count(&self) -> usize {
        self.query_ids.len()
    }

    pub fn get_rows(&self, query_index: usize) -> &[u32] {
        &self.rows[self.offsets[query_index]..self.offsets[query_index + 1]]
    }

    /// Yields the rows of each query.
    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.query_count()).map(|query_index| self.get_rows(query_index))
    }

    /// Splits the queries into one range per parallel task, independently of the thread count.
    pub fn split_into_batches(&self) -> Vec<Range<usize>> {
        let query_sizes = self.offsets.array_windows().map(|[start, end]| end - start);
        split_by_size(query_sizes, ROWS_PER_BATCH)
    }

    /// Returns the weight of each query. All rows of a query must have the same weight.
    pub fn compute_query_weights(&self, row_weights: Option<&[f32]>) -> Result<Vec<f32>> {
        let Some(row_weights) = row_weights else { return Ok(vec![1.0; self.query_count()]) };
        let get_query_weight = |rows: &[u32]| {
            let first_weight = row_weights[rows[0] as usize];
            let mut weights = rows.iter().map(|&row| row_weights[row as usize]);
            if let Some(other_weight) = weights.find(|&weight| weight != first_weight) {
                bail!(
                    "sample_weight has the values {first_weight} and {other_weight} within one \
                     query, but ranking weights apply to entire queries. Use the same weight for \
                     all rows with the same qid."
                );
            }
            Ok(first_weight)
        };
        self.iter().map(get_query_weight).collect()
    }

    /// Fills `sorted_rows` with the rows of a query by descending score. The sort is stable.
    pub fn sort_rows_by_score(
        &self,
        query_index: usize,
        scores: &[f32],
        sorted_rows: &mut Vec<u32>,
    ) {
        let rows = self.get_rows(query_index);
        // Adding zero converts -0.0 to 0.0. The row in the low bits makes each key unique.
        let make_key =
            |&row: &u32| u64::from(!to_sort_key(scores[row as usize] + 0.0)) << 32 | u64::from(row);
        sorted_rows.clear();
        if rows.len() > MAX_RANK_SORT_ROWS {
            let mut keys: Vec<_> = rows.iter().map(make_key).collect();
            keys.sort_unstable();
            sorted_rows.extend(keys.into_iter().map(|key| key as u32));
            return;
        }

        let mut keys = [0; MAX_RANK_SORT_ROWS];
        keys.iter_mut().zip(rows).for_each(|(key, row)| *key = make_key(row));
        sorted_rows.resize(rows.len(), 0);
        run_vectorized(
            #[inline(always)]
            || {
                const LANE_COUNT: usize = 16;
                let (key_chunks, _) = keys.as_chunks::<LANE_COUNT>();
                for (key_chunk, row_chunk) in key_chunks.iter().zip(rows.chunks(LANE_COUNT)) {
                    let mut ranks = [0u64; LANE_COUNT];
                    for other_key in &keys[..sorted_rows.len()] {
                        for (rank, key) in ranks.iter_mut().zip(key_chunk) {
                            *rank += u64::from(other_key < key);
                        }
                    }
                    for (rank, &row) in ranks.into_iter().zip(row_chunk) {
                        sorted_rows[rank as usize] = row;
                    }
                }
            },
        );
    }
}
