//! The supported metrics and their formulas. Every `mean` is weighted by `w`.

use crate::params::RankParams;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    /// A mean over all rows and outputs.
    Pointwise(PointwiseMetric),
    /// `mlogloss`: `mean(-ln p[y])`, where `p[y]` is the probability of the true class.
    MultiLogLoss,
    /// `merror`: `mean(argmax p ≠ y)`. The first class wins a tie.
    MultiError,
    /// `normal-nloglik`: `mean((ln 2π + s + (y - μ)²·exp(-s)) / 2)`, for the predicted mean `μ` and
    /// log variance `s`.
    Normal,
    /// `auc`: the area under the ROC curve, `∫ TPR d(FPR)`. With queries, it is the mean over the
    /// queries of the fraction of correctly ordered pairs.
    Auc,
    /// `aucpr`: the area under the precision-recall curve, `∫ precision d(recall)`. With queries,
    /// it is the mean of their areas.
    AucPr,
    /// `cox-nloglik`: `mean(ln(Σⱼ pⱼ / pᵢ))` over the events `i`, where `j` ranges over the rows
    /// whose time is no earlier than that of `i`.
    Cox,
    /// `aft-nloglik`: `mean(-ln likelihood)`. The likelihood is the density at an uncensored time,
    /// or the probability of a censored interval.
    Aft,
    /// `interval-regression-accuracy`: `mean(lower ≤ p ≤ upper)`.
    IntervalAccuracy,
    /// A mean over the queries.
    Ranking(RankingMetric),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PointwiseMetric {
    /// `rmse`: `√mean((p - y)²)`.
    Rmse,
    /// `rmsle`: `√mean((ln(1 + p) - ln(1 + y))²)`.
    Rmsle,
    /// `mae`: `mean(|p - y|)`.
    Mae,
    /// `mape`: `mean(|(p - y) / y|)`.
    Mape,
    /// `mphe`: `mean(slope²·(√(1 + ((p - y) / slope)²) - 1))`.
    PseudoHuber { slope: f32 },
    /// `quantile`: the pinball loss `mean(max(α·(y - p), (α - 1)·(y - p)))`, where `α` is the
    /// `quantile_alpha` of the output.
    Quantile,
    /// `expectile`: `mean(c·(p - y)²)`, where `c` is `1 - α` if `p ≥ y` and otherwise `α`, the
    /// `expectile_alpha` of the output.
    Expectile,
    /// `logloss`: `mean(-y·ln p - (1 - y)·ln(1 - p))`.
    LogLoss,
    /// `error`: `mean(if p > threshold { 1 - y } else { y })`.
    Error { threshold: f32 },
    /// `poisson-nloglik`: `mean(ln y! + p - y·ln p)`.
    Poisson,
    /// `gamma-deviance`: `mean(2·(y / p - 1 - ln(y / p)))`.
    GammaDeviance,
    /// `gamma-nloglik`: `mean(y / p + ln p)`.
    Gamma,
    /// `tweedie-nloglik`: `mean(p^(2 - ρ) / (2 - ρ) - y·p^(1 - ρ) / (1 - ρ))`, where `ρ` is the
    /// variance `power`. The term is `p - y·ln p` for `ρ = 1`, and `y / p + ln p` for `ρ = 2`.
    Tweedie { power: f32 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RankingMetric {
    pub(super) kind: RankingKind,
    /// The number `k` of top ranks that are scored, or `None` for all ranks.
    pub(super) truncation_level: Option<usize>,
    /// The NDCG or average precision of a query that has no relevant row.
    pub(super) empty_query_score: f64,
}

/// The score of one query. `k` is limited to the size of the query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RankingKind {
    /// `ndcg@k`: `DCG@k / ideal DCG@k`.
    Ndcg(RankParams),
    /// `map@k`: `Σ yᵣ·precision@r / min(k, relevant row count)`, over the ranks `1 ≤ r ≤ k`.
    AveragePrecision,
    /// `pre@k`: `Σ yᵣ / k`, over the ranks `1 ≤ r ≤ k`.
    Precision,
}

impl Metric {
    /// Returns whether a higher value is better.
    pub fn is_maximized(self) -> bool {
        matches!(self, Self::Auc | Self::AucPr | Self::IntervalAccuracy | Self::Ranking(_))
    }

    /// Estimates the evaluation time per prediction, in nanoseconds.
    pub fn estimate_cost_ns(self) -> usize {
        match self {
            Self::Pointwise(_) | Self::MultiLogLoss | Self::MultiError => 3,
            Self::Normal | Self::IntervalAccuracy => 3,
            Self::Cox | Self::Aft | Self::Ranking(_) => 10,
            Self::Auc | Self::AucPr => 25,
        }
    }
}
