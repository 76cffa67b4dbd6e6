//! Aggregates the rows of a node by the bins or values of one feature, for a report.

use crate::bins::{BinStorage, BinnedColumn, SortedColumn, SparseFeature};
use crate::grow::context::GrowContext;
use crate::grow::split::finder::compute_exact_threshold;
use crate::grow::split::node_ranks::NodeRanks;
use crate::grow::split::scan::MissingDirections;
use crate::kernels::gradient::{BinStats, ExtendedSum};

/// The statistics from which all of a node's splits on one feature can be enumerated.
pub(super) struct FeatureStats {
    pub non_missing: NonMissingStats,
    pub missing: ExtendedSum,
}

pub(super) enum NonMissingStats {
    Numeric {
        /// The nonempty ranges, in ascending order.
        ranges: Vec<ValueRange>,
        directions: MissingDirections,
    },
    /// The statistics of each category.
    Categorical(Vec<ExtendedSum>),
}

/// Rows that no split on the feature can separate: those of one bin, or of one value.
pub(super) struct ValueRange {
    pub stats: ExtendedSum,
    /// The threshold just below the rows.
    pub lower_threshold: f32,
    /// The threshold just above the rows.
    pub upper_threshold: f32,
}

/// The statistics of the rows that have one feature value.
struct ValueStats {
    value: f32,
    stats: ExtendedSum,
}

impl FeatureStats {
    /// Computes the statistics of the current output of `context`. `node_total` covers all rows of
    /// the node.
    pub fn compute(
        context: GrowContext,
        node_id: usize,
        node_total: ExtendedSum,
        feature: usize,
    ) -> Self {
        match context.storage {
            BinStorage::Hist(bins) => {
                let histogram = build_dense_histogram(context, node_id, &bins.columns[feature]);
                match &bins.numeric[feature] {
                    Some(cuts) => Self::from_bins(cuts.as_slice(), histogram),
                    None => Self::from_categories(histogram),
                }
            }
            BinStorage::Exact(bins) => match &bins.numeric[feature] {
                Some(column) => Self::from_sorted_column(context, node_id, column),
                None => {
                    let histogram = build_dense_histogram(context, node_id, &bins.columns[feature]);
                    Self::from_categories(histogram)
                }
            },
            BinStorage::Sparse(bins) => match bins.find_feature(feature) {
                Some(feature) => Self::from_sparse_feature(context, node_id, node_total, feature),
                // A constant feature has no bins, and therefore no splits.
                None => {
                    Self::from_bins(&[], Histogram { non_missing: vec![], missing: node_total })
                }
            },
        }
    }

    fn from_categories(Histogram { non_missing, missing }: Histogram) -> Self {
        Self { non_missing: NonMissingStats::Categorical(non_missing), missing }
    }

    fn from_bins(cuts: &[f32], Histogram { non_missing, missing }: Histogram) -> Self {
        let ranges = (non_missing.into_iter().zip(cuts.array_windows()))
            .filter(|(stats, _)| stats.row_count > 0)
            .map(|(stats, &[lower_threshold, upper_threshold])| ValueRange {
                stats,
                lower_threshold,
                upper_threshold,
            })
            .collect();
        let directions = MissingDirections::for_hist(missing);
        Self { non_missing: NonMissingStats::Numeric { ranges, directions }, missing }
    }

    /// Computes the exact method's thresholds around the node's distinct, ascending `values`.
    fn from_values(
        values: &[ValueStats],
        missing: ExtendedSum,
        directions: MissingDirections,
    ) -> Self {
        let get_value = |index: usize| values.get(index).map(|entry| entry.value);
        let create_range = |index: usize| {
            let previous_value = index.checked_sub(1).and_then(get_value);
            ValueRange {
                stats: values[index].stats,
                lower_threshold: compute_exact_threshold(previous_value, get_value(index)),
                upper_threshold: compute_exact_threshold(get_value(index), get_value(index + 1)),
            }
        };
        let ranges = (0..values.len()).map(create_range).collect();
        Self { non_missing: NonMissingStats::Numeric { ranges, directions }, missing }
    }

    fn from_sorted_column(context: GrowContext, node_id: usize, column: &SortedColumn) -> Self {
        let all_ranks = 0..column.values.len();
        let ranks = NodeRanks::new(context, node_id).find_ranks_in(column, &[all_ranks]);
        let get_value = |rank: u32| column.values[rank as usize];
        let values: Vec<_> = ranks
            .chunk_by(|&rank, &next_rank| get_value(rank) == get_value(next_rank))
            .map(|tied_ranks| {
                let rows = tied_ranks.iter().map(|&rank| column.rows[rank as usize]);
                ValueStats { value: get_value(tied_ranks[0]), stats: sum_rows(context, rows) }
            })
            .collect();
        let is_missing = |&row: &u32| column.ranks[row as usize] == SortedColumn::NO_RANK;
        let missing = sum_rows(context, context.partition.iter_rows(node_id).filter(is_missing));
        Self::from_values(&values, missing, MissingDirections::for_sorted_column(column, missing))
    }

    fn from_sparse_feature(
        context: GrowContext,
        node_id: usize,
        node_total: ExtendedSum,
        feature: &SparseFeature,
    ) -> Self {
        let histogram = build_sparse_histogram(context, node_id, node_total, feature);
        match &feature.lower_bounds {
            None => Self::from_categories(histogram),
            Some(bin_values) if context.is_exact => {
                let Histogram { non_missing, missing } = histogram;
                let values: Vec<_> = (bin_values.iter().zip(non_missing))
                    .map(|(&value, stats)| ValueStats { value, stats })
                    .filter(|entry| entry.stats.row_count > 0)
                    .collect();
                let directions =
                    MissingDirections::for_sparse_feature(feature.layout, true, missing);
                Self::from_values(&values, missing, directions)
            }
            Some(cuts) => Self::from_bins(cuts, histogram),
        }
    }
}

/// The statistics of a node in each bin of one feature.
struct Histogram {
    non_missing: Vec<ExtendedSum>,
    missing: ExtendedSum,
}

impl Histogram {
    /// Splits off the last of `bins`, which is the bin of missing values.
    fn from_all_bins(mut bins: Vec<ExtendedSum>) -> Self {
        let missing = bins.pop().expect("the bin of missing values is always allocated");
        Self { non_missing: bins, missing }
    }
}

fn build_dense_histogram(context: GrowContext, node_id: usize, column: &BinnedColumn) -> Histogram {
    let mut bins = vec![ExtendedSum::default(); column.layout.bin_count + 1];
    for row in context.partition.iter_rows(node_id) {
        let stats = &mut bins[column.get_bin(row) as usize];
        *stats = *stats + get_row_stats(context, row);
    }
    Histogram::from_all_bins(bins)
}

fn build_sparse_histogram(
    context: GrowContext,
    node_id: usize,
    node_total: ExtendedSum,
    feature: &SparseFeature,
) -> Histogram {
    let mut bins = vec![ExtendedSum::default(); feature.layout.bin_count + 1];
    let mut default_stats = node_total;
    // The lookup needs sorted rows, but an internal node's are sorted only within each leaf.
    let row_slices = context.partition.iter_row_slices(node_id);
    for rows in row_slices.flat_map(|rows| rows.chunk_by(|row, next_row| row < next_row)) {
        feature.for_each_non_default(rows, |index, bin| {
            let row_stats = get_row_stats(context, rows[index]);
            bins[bin as usize] = bins[bin as usize] + row_stats;
            default_stats = default_stats - row_stats;
        });
    }
    bins[feature.default_bin as usize] = default_stats;
    Histogram::from_all_bins(bins)
}

fn get_row_stats(context: GrowContext, row: u32) -> ExtendedSum {
    ExtendedSum::from_row(context.evaluator.quantizer.quantize(context.gradients[row as usize]))
}

/// Sums the current output of `context` over `rows`.
pub(super) fn sum_rows(context: GrowContext, rows: impl Iterator<Item = u32>) -> ExtendedSum {
    rows.fold(ExtendedSum::default(), |total, row| total + get_row_stats(context, row))
}
