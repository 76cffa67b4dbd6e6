//! Parameters of the losses and metrics.

use strum::{EnumMessage, VariantArray};

#[derive(Clone, Debug, PartialEq)]
pub struct LossParams {
    /// Strictly ascending, or empty if unset.
    pub quantile_alpha: Vec<f32>,
    /// Strictly ascending, or empty if unset.
    pub expectile_alpha: Vec<f32>,
    pub huber_slope: f32,
    pub tweedie_variance_power: f32,
    pub aft: AftParams,
    pub ranking: RankParams,
}

/// The noise that an accelerated failure time model adds to `ln(time)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AftParams {
    pub distribution: Distribution,
    pub scale: f32,
}

/// The value of `aft_loss_distribution`.
#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Distribution {
    Normal,
    Logistic,
    /// The Gumbel distribution of a minimum.
    Extreme,
}

/// The `lambdarank_*` parameters and `ndcg_exp_gain`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RankParams {
    pub pair_method: PairMethod,
    pub num_pair_per_sample: Option<usize>,
    /// Whether a query's gradients are normalized by their sum, or by the pair count for `Mean`.
    pub normalization: bool,
    /// Whether a pair's weight decreases with the difference between its scores.
    pub score_normalization: bool,
    /// Whether the gain is `2^relevance - 1`, not the relevance itself.
    pub ndcg_exp_gain: bool,
}

/// The value of `lambdarank_pair_method`.
#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum PairMethod {
    /// Pairs each top-ranked row with every row below it.
    TopK,
    /// Pairs each row with randomly sampled rows of a different relevance.
    Mean,
}

impl RankParams {
    /// Returns the number of top-ranked rows for `TopK`, or of pairs per row for `Mean`.
    pub fn pair_count(self) -> usize {
        self.num_pair_per_sample.unwrap_or(match self.pair_method {
            PairMethod::TopK => 32,
            PairMethod::Mean => 1,
        })
    }

    /// Returns the rank at which the objective's default metric is truncated.
    pub fn truncation_level(self) -> Option<usize> {
        (self.pair_method == PairMethod::TopK).then(|| self.pair_count())
    }
}

impl Default for LossParams {
    fn default() -> Self {
        Self {
            quantile_alpha: vec![],
            expectile_alpha: vec![],
            huber_slope: 1.0,
            tweedie_variance_power: 1.5,
            aft: AftParams { distribution: Distribution::Normal, scale: 1.0 },
            ranking: RankParams {
                pair_method: PairMethod::TopK,
                num_pair_per_sample: None,
                normalization: true,
                score_normalization: true,
                ndcg_exp_gain: true,
            },
        }
    }
}
