//! The sets of label values that objectives and metrics accept.

use std::fmt::{self, Display};

use super::loss::RankParams;

/// A set of valid labels. Every label must also be finite as `f32`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LabelDomain {
    Finite,
    AboveMinusOne,
    NonNegative,
    Positive,
    NonZero,
    Probabilities,
    ZeroOrOne,
    /// Relevance labels for which `2^relevance - 1` is exact.
    ExpGainRelevance,
    /// Class indices below this class count.
    Classes(usize),
}

impl LabelDomain {
    /// Returns the domain of relevance labels for NDCG.
    pub fn from_rank_params(params: RankParams) -> Self {
        if params.ndcg_exp_gain { Self::ExpGainRelevance } else { Self::NonNegative }
    }

    #[inline]
    pub fn contains(self, label: f64) -> bool {
        let rounded = label as f32;
        rounded.is_finite()
            && match self {
                Self::Finite => true,
                Self::AboveMinusOne => rounded > -1.0,
                Self::NonNegative => label >= 0.0,
                Self::Positive => rounded > 0.0,
                Self::NonZero => rounded != 0.0,
                Self::Probabilities => (0.0..=1.0).contains(&label),
                Self::ZeroOrOne => label == 0.0 || label == 1.0,
                Self::ExpGainRelevance => (0.0..=31.0).contains(&label),
                Self::Classes(class_count) => {
                    label.fract() == 0.0 && (0.0..class_count as f64).contains(&label)
                }
            }
    }
}

impl Display for LabelDomain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finite => write!(f, "labels within the float32 range"),
            Self::AboveMinusOne => write!(f, "labels > -1 within the float32 range"),
            Self::NonNegative => write!(f, "labels >= 0 within the float32 range"),
            Self::Positive => write!(f, "labels > 0 within the float32 range"),
            Self::NonZero => write!(f, "nonzero labels within the float32 range"),
            Self::Probabilities => write!(f, "labels in [0, 1]"),
            Self::ZeroOrOne => write!(f, "labels of 0 or 1"),
            Self::ExpGainRelevance => {
                write!(f, "labels in [0, 31], or any labels >= 0 with ndcg_exp_gain=False")
            }
            Self::Classes(class_count) => {
                write!(f, "integer labels in [0, {}] for num_class={class_count}", class_count - 1)
            }
        }
    }
}
