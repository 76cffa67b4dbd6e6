//! Row-major groups of binned features, laid out for building histograms.

use std::borrow::Cow;
use std::ops::Range;

use super::column::{BinIndices, BinLayout, BinnedColumn};
use super::packing::{marginalize_highest_digit, pack_features, plan_packing};
use crate::error::{Result, check_available_memory};
use crate::kernels::BinIndex;
use crate::kernels::gradient::{BinStats, GradientSum};
use crate::kernels::histogram::dense::{GatherBuffer, HistogramInput, PADDING};
use crate::kernels::histogram::tile::{
    MAX_TILE_FEATURES, StridedRows, Tile, TileColumn, TileView, filter_by_mask,
};
use crate::threads::Executor;

/// The groups of all splittable features, which are those with at least two bins.
pub(crate) struct FeatureGroups {
    pub groups: Vec<FeatureGroup>,
}

/// Features whose histograms are built together.
///
/// A `mask` has one bit per feature of the group. A histogram contains only the selected features.
pub(crate) struct FeatureGroup {
    bins: GroupBins,
    features: Vec<FeatureLayout>,
    /// The range of `features` in each lane of a `u8` tile. Lanes with several features come last.
    lanes: Vec<Range<usize>>,
}

enum GroupBins {
    U8(Tile<u8>),
    U16(Tile<u16>),
    /// A single feature with too many categories for a tile.
    U32(Vec<u32>),
}

#[derive(Clone, Copy)]
struct FeatureLayout {
    feature: usize,
    layout: BinLayout,
}

/// The location of a feature in the histogram of its group.
#[derive(Clone, Copy)]
pub(crate) struct GroupFeature {
    pub feature: usize,
    /// The histogram index just before the first bin of the feature.
    pub offset: usize,
    pub layout: BinLayout,
}

/// A binned column whose index type is known.
#[derive(Clone, Copy)]
struct ColumnRef<'a, Bin> {
    feature: usize,
    layout: BinLayout,
    bins: &'a [Bin],
}

impl FeatureGroups {
    /// Groups `columns`. `total_row_count` counts the rows of all shards, so that every shard
    /// chooses the same histogram layout.
    pub fn new(
        executor: &Executor,
        columns: &[BinnedColumn],
        total_row_count: usize,
    ) -> Result<Self> {
        // The groups copy the bins, and the root and its two children each have a histogram.
        let estimate_bytes = |column: &BinnedColumn| {
            let histogram_bytes = column.layout.total_bin_count() * size_of::<GradientSum>();
            (column.byte_count() + 3 * histogram_bytes) as u128
        };
        check_available_memory("training", columns.iter().map(estimate_bytes).sum())?;

        let mut u8_columns = vec![];
        let mut u16_columns = vec![];
        let mut groups = vec![];
        for (feature, &BinnedColumn { ref indices, layout }) in columns.iter().enumerate() {
            match indices {
                _ if layout.total_bin_count() < 2 => {}
                BinIndices::U8(bins) => u8_columns.push(ColumnRef { feature, layout, bins }),
                BinIndices::U16(bins) => u16_columns.push(ColumnRef { feature, layout, bins }),
                BinIndices::U32(bins) => groups.push(FeatureGroup {
                    bins: GroupBins::U32(bins.clone()),
                    features: vec![FeatureLayout { feature, layout }],
                    lanes: vec![],
                }),
            }
        }
        groups.extend(build_groups(executor, &u8_columns, |columns| {
            FeatureGroup::from_u8_columns(executor, columns, total_row_count)
        })?);
        groups.extend(build_groups(executor, &u16_columns, |columns| {
            FeatureGroup::from_u16_columns(executor, columns)
        })?);
        Ok(Self { groups })
    }
}

impl FeatureGroup {
    fn from_u16_columns(executor: &Executor, columns: &[ColumnRef<u16>]) -> Result<Self> {
        let bins = GroupBins::U16(Tile::new(executor, &to_tile_columns(columns))?);
        Ok(Self { bins, features: to_feature_layouts(columns), lanes: vec![] })
    }

    fn from_u8_columns(
        executor: &Executor,
        columns: &[ColumnRef<u8>],
        total_row_count: usize,
    ) -> Result<Self> {
        let bin_counts: Vec<_> =
            columns.iter().map(|column| column.layout.total_bin_count()).collect();
        let mut ordered_columns = vec![];
        let mut lanes = vec![];
        for pack in plan_packing(&bin_counts, total_row_count) {
            lanes.push(ordered_columns.len()..ordered_columns.len() + pack.len());
            ordered_columns.extend(pack.into_iter().map(|index| columns[index]));
        }

        let row_count = columns[0].bins.len();
        let cost_ns = row_count * (columns.len() - lanes.len()) / 8;
        let packed_lanes = executor.map(cost_ns, &lanes, |lane| {
            let lane_columns = to_tile_columns(&ordered_columns[lane.clone()]);
            let bins = match lane_columns[..] {
                [column] => Cow::Borrowed(column.bins),
                _ => Cow::Owned(pack_features(&lane_columns)),
            };
            Ok((bins, lane_columns.iter().map(|column| column.bin_count).product()))
        })?;
        let tile_columns: Vec<_> = packed_lanes
            .iter()
            .map(|&(ref bins, bin_count)| TileColumn { bins, bin_count })
            .collect();
        let bins = GroupBins::U8(Tile::new(executor, &tile_columns)?);
        Ok(Self { bins, features: to_feature_layouts(&ordered_columns), lanes })
    }

    /// Returns the mask of the features for which `is_selected(feature)` is true.
    pub fn build_mask(&self, is_selected: impl Fn(usize) -> bool) -> u32 {
        collect_bitmask(self.features.iter().map(|member| is_selected(member.feature)))
    }

    pub fn get_histogram_len(&self, mask: u32) -> usize {
        let bin_count: usize = filter_by_mask(mask, &self.features)
            .map(|member| member.layout.total_bin_count())
            .sum();
        1 + bin_count + PADDING
    }

    pub fn iter_features(&self, mask: u32) -> impl Iterator<Item = GroupFeature> {
        filter_by_mask(mask, &self.features).scan(0, |next_offset, member| {
            let offset = *next_offset;
            *next_offset += member.layout.total_bin_count();
            Some(GroupFeature { feature: member.feature, offset, layout: member.layout })
        })
    }

    /// Returns the memory of the tile, or `None` if the group has no tile.
    pub fn as_strided_rows(&self) -> Option<StridedRows<'_>> {
        match &self.bins {
            GroupBins::U8(tile) => Some(tile.as_strided_rows()),
            GroupBins::U16(tile) => Some(tile.as_strided_rows()),
            GroupBins::U32(_) => None,
        }
    }

    /// Adds the gradient pair of each row of `input` to its bin in each feature of `mask`.
    ///
    /// `histogram` must be zeroed.
    pub fn accumulate<'a, T: BinStats>(
        &self,
        mask: u32,
        input: HistogramInput<impl Iterator<Item = &'a [u32]>>,
        buffer: &mut GatherBuffer<T>,
        histogram: &mut Vec<T>,
    ) {
        match &self.bins {
            GroupBins::U8(tile) if self.lanes.len() < self.features.len() => {
                self.accumulate_packed(tile, mask, histogram, |view, histogram| {
                    view.accumulate(input, buffer, histogram)
                });
            }
            GroupBins::U8(tile) => tile.select_features(mask).accumulate(input, buffer, histogram),
            GroupBins::U16(tile) => tile.select_features(mask).accumulate(input, buffer, histogram),
            GroupBins::U32(bins) => input.row_slices.flatten().for_each(|&row| {
                let stats = &mut histogram[1 + bins[row as usize] as usize];
                let gradient = input.quantizer.quantize(input.gradients[row as usize]);
                *stats = *stats + T::from_row(gradient);
            }),
        }
    }

    /// Builds the histogram of each lane with `accumulate_lanes`, then marginalizes packed lanes.
    ///
    /// `histogram` temporarily has the layout `[unpacked features | joint bins | packed features]`.
    fn accumulate_packed<T: BinStats>(
        &self,
        tile: &Tile<u8>,
        mask: u32,
        histogram: &mut Vec<T>,
        accumulate_lanes: impl FnOnce(&TileView<u8>, &mut [T]),
    ) {
        let is_selected = |index: usize| mask >> index & 1 == 1;
        let lane_mask =
            collect_bitmask(self.lanes.iter().map(|lane| lane.clone().any(is_selected)));
        let iter_lanes = || filter_by_mask(lane_mask, &self.lanes);
        let view = tile.select_features(lane_mask);
        let unpacked_count = iter_lanes().filter(|lane| lane.len() == 1).count();
        let joint_offsets = &view.bin_offsets()[unpacked_count..];
        let joint_start = joint_offsets[0];
        let joint_end = joint_offsets[joint_offsets.len() - 1];
        histogram.resize(histogram.len() + joint_end - joint_start, T::zeroed());
        accumulate_lanes(&view, histogram);

        let (lane_histograms, mut marginals) = histogram.split_at_mut(joint_end);
        for (lane, bounds) in iter_lanes().skip(unpacked_count).zip(joint_offsets.windows(2)) {
            let mut joint_histogram = &mut lane_histograms[bounds[0]..bounds[1]];
            for index in lane.clone() {
                let bin_count = self.features[index].layout.total_bin_count();
                let marginal =
                    if is_selected(index) { marginals.split_off_mut(..bin_count) } else { None };
                joint_histogram = marginalize_highest_digit(joint_histogram, bin_count, marginal);
            }
        }
        histogram.drain(joint_start..joint_end);
    }
}

/// Packs `bits` into an integer, least significant bit first.
fn collect_bitmask(bits: impl DoubleEndedIterator<Item = bool>) -> u32 {
    bits.rev().fold(0, |mask, bit| mask << 1 | u32::from(bit))
}

/// Builds one group per [`MAX_TILE_FEATURES`] columns, in parallel.
fn build_groups<Bin: BinIndex>(
    executor: &Executor,
    columns: &[ColumnRef<Bin>],
    build_group: impl Fn(&[ColumnRef<Bin>]) -> Result<FeatureGroup> + Sync,
) -> Result<Vec<FeatureGroup>> {
    let cost_ns = columns.iter().map(|column| column.bins.len()).sum();
    executor.map(cost_ns, columns.chunks(MAX_TILE_FEATURES), build_group)
}

fn to_tile_columns<'a, Bin>(columns: &[ColumnRef<'a, Bin>]) -> Vec<TileColumn<'a, Bin>> {
    let to_tile_column = |column: &ColumnRef<'a, Bin>| TileColumn {
        bins: column.bins,
        bin_count: column.layout.total_bin_count(),
    };
    columns.iter().map(to_tile_column).collect()
}

fn to_feature_layouts<Bin>(columns: &[ColumnRef<Bin>]) -> Vec<FeatureLayout> {
    let columns = columns.iter();
    columns.map(|&ColumnRef { feature, layout, .. }| FeatureLayout { feature, layout }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::gradient::{ExtendedSum, GradientPair, GradientQuantizer};

    fn generate_column(rng: &mut fastrand::Rng, row_count: usize) -> BinnedColumn {
        let category_count = rng.choice([2, 2, 3, 7, 16, 100, 256]).unwrap();
        let values: Vec<_> = (0..row_count).map(|_| rng.usize(..category_count) as f32).collect();
        BinnedColumn::from_categories(category_count, &values)
    }

    #[test]
    fn packed_histograms_match_reference() {
        let mut rng = fastrand::Rng::with_seed(8);
        let mut saved_lane_count = 0;
        for row_count in [100, 3000, 40_000].repeat(10) {
            let feature_count = rng.usize(1..40);
            let columns: Vec<_> =
                (0..feature_count).map(|_| generate_column(&mut rng, row_count)).collect();
            let gradients: Vec<_> =
                (0..row_count).map(|_| GradientPair { g: rng.f32() - 0.5, h: rng.f32() }).collect();
            let rows: Vec<_> = (0..row_count as u32).filter(|_| rng.u8(..10) == 0).collect();
            let quantizer = GradientQuantizer::new(row_count, GradientPair { g: 1.0, h: 1.0 });
            let feature_groups =
                FeatureGroups::new(&Executor::sequential(), &columns, row_count).unwrap();

            for group in feature_groups.groups {
                saved_lane_count += group.features.len() - group.lanes.len();
                let mask = if rng.bool() { u32::MAX } else { rng.u32(..) | 1 };
                let mut expected = vec![ExtendedSum::default(); group.get_histogram_len(mask)];
                let mut actual = expected.clone();
                for GroupFeature { feature, offset, .. } in group.iter_features(mask) {
                    for &row in &rows {
                        let index = offset + 1 + columns[feature].get_bin(row) as usize;
                        let gradient = quantizer.quantize(gradients[row as usize]);
                        expected[index] = expected[index] + ExtendedSum::from_row(gradient);
                    }
                }
                let input = HistogramInput {
                    row_slices: [&rows[..]].into_iter(),
                    gradients: &gradients,
                    quantizer,
                    next_task: None,
                };
                group.accumulate(mask, input, &mut GatherBuffer::default(), &mut actual);
                assert_eq!(actual, expected);
            }
        }
        assert!(saved_lane_count > 50);
    }
}
