//! Shifts and scales values that would otherwise lose precision in `f32`.

use crate::distributed::Shard;
use crate::error::{Result, bail};

/// Labels with a lower standard deviation are scaled, which keeps their `f32` gains from underflowing.
const MIN_STD_DEV: f64 = 1e-3;
/// Above this sum of label magnitudes, the square of a gradient sum approaches `f32::MAX`.
const MAX_MAGNITUDE_SUM: f64 = (1u64 << 56) as f64;
/// Above this ratio of label magnitude to standard deviation, one `f32` ULP exceeds about 1/4000
/// of the standard deviation.
const SHIFT_THRESHOLD_RATIO: f64 = 2048.0;
/// Up to this ratio, the standard deviation spans at least 256 `f32` ULPs.
const MAX_REPRESENTABLE_RATIO: f64 = 32_768.0;

/// The core operates on `(value - shift) * scale`. `scale` is a power of two, so scaling is exact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AffineTransform {
    pub shift: f64,
    pub scale: f64,
}

impl AffineTransform {
    pub const IDENTITY: Self = Self { shift: 0.0, scale: 1.0 };

    /// Chooses a transform under which `f32` arithmetic is accurate for these regression labels.
    ///
    /// Typical labels get the identity, and therefore the same arithmetic as in XGBoost. A model
    /// has a single transform, so it is an error if the columns require different ones.
    pub(super) fn fit_to_labels<Labels: Iterator<Item = f64> + Clone>(
        shard: &Shard,
        columns: impl Iterator<Item = Labels>,
    ) -> Result<Self> {
        let column_stats: Vec<_> =
            columns.map(|labels| LabelStats::from_labels(shard, labels)).collect::<Result<_>>()?;
        if let [stats] = column_stats[..] {
            return Ok(stats.choose_transform());
        }
        let find_unrepresentable =
            |transform| column_stats.iter().position(|stats| !stats.is_representable(transform));
        let Some(column_index) = find_unrepresentable(Self::IDENTITY) else {
            return Ok(Self::IDENTITY);
        };

        let std_devs = column_stats.iter().map(|stats| stats.std_dev);
        let min_std_dev = std_devs.filter(|&std_dev| std_dev > 0.0).min_by(f64::total_cmp);
        let scale = min_std_dev.map_or(1.0, compute_normalizing_scale);
        let LabelStats { mean, std_dev, .. } = column_stats[column_index];
        for shift in [0.0, mean] {
            let transform = Self { shift, scale };
            if find_unrepresentable(transform).is_none() {
                return Ok(transform);
            }
        }
        bail!(
            "column {column_index} of y, with mean {mean:.3e} and standard deviation \
             {std_dev:.3e}, loses precision in float32 under any shift and scale that preserve \
             the other columns. Standardize each column, or fit one model per column."
        )
    }

    pub fn is_identity(self) -> bool {
        self == Self::IDENTITY
    }

    pub(crate) fn encode(self, value: f64) -> f32 {
        ((value - self.shift) * self.scale) as f32
    }

    pub fn decode(self, value: f32) -> f64 {
        f64::from(value) / self.scale + self.shift
    }
}

/// Statistics of one label column over all shards.
#[derive(Clone, Copy)]
struct LabelStats {
    row_count: f64,
    min: f64,
    max: f64,
    mean: f64,
    std_dev: f64,
}

impl LabelStats {
    fn from_labels(shard: &Shard, labels: impl Iterator<Item = f64> + Clone) -> Result<Self> {
        let communicator = shard.communicator();
        // Negating the maximum lets one reduction compute both extremes.
        let mut extremes = labels.clone().fold([f64::MAX; 2], |[min, negated_max], label| {
            [min.min(label), negated_max.min(-label)]
        });
        communicator.all_reduce(&mut extremes, f64::min)?;
        let [min, negated_max] = extremes;
        let max = -negated_max;
        let row_count = shard.total_row_count() as f64;

        // Normalizing prevents the sums from overflowing. Subtracting the minimum gives constant
        // labels a standard deviation of exactly zero.
        let scale = compute_normalizing_scale(max.max(-min).max(f64::MIN_POSITIVE));
        let offsets = labels.map(|label| label * scale - min * scale);
        let mean_offset = communicator.compute_global_sum(offsets.clone())? / row_count;
        let squared_deviations = offsets.map(|offset| (offset - mean_offset).powi(2));
        let variance = communicator.compute_global_sum(squared_deviations)? / row_count;
        let mean = (min * scale + mean_offset) / scale;
        Ok(Self { row_count, min, max, mean, std_dev: variance.sqrt() / scale })
    }

    /// Returns the maximum of `|label - shift|`.
    fn compute_max_abs(self, shift: f64) -> f64 {
        (self.max - shift).max(shift - self.min)
    }

    /// Chooses the best transform for this column alone.
    fn choose_transform(self) -> AffineTransform {
        let Self { mean, std_dev, .. } = self;
        let max_abs = self.compute_max_abs(0.0);
        let needs_shift = max_abs > std_dev * SHIFT_THRESHOLD_RATIO;
        let may_overflow = max_abs * self.row_count > MAX_MAGNITUDE_SUM;
        let has_variance = std_dev > 0.0;
        if has_variance && (std_dev < MIN_STD_DEV || needs_shift || may_overflow) {
            let shift = if needs_shift { mean } else { 0.0 };
            AffineTransform { shift, scale: compute_normalizing_scale(std_dev) }
        } else if may_overflow {
            AffineTransform { shift: mean, scale: 1.0 }
        } else {
            AffineTransform::IDENTITY
        }
    }

    /// Returns whether `f32` has enough precision and range for the labels under `transform`.
    fn is_representable(self, transform: AffineTransform) -> bool {
        let max_abs = self.compute_max_abs(transform.shift);
        let has_enough_precision = if self.std_dev > 0.0 {
            self.std_dev * transform.scale >= MIN_STD_DEV
                && max_abs <= self.std_dev * MAX_REPRESENTABLE_RATIO
        } else {
            max_abs <= self.mean.abs()
        };
        has_enough_precision && max_abs * transform.scale * self.row_count <= MAX_MAGNITUDE_SUM
    }
}

/// Returns the power of two that scales `magnitude` into `[1, 2)`, limited to `2^-1000..=2^1000`.
fn compute_normalizing_scale(magnitude: f64) -> f64 {
    let exponent = (magnitude.to_bits() >> 52) as i32 - 1023;
    2f64.powi(-exponent.clamp(-1000, 1000))
}
