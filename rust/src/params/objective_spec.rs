//! The objective table, and lookups in it.

use strum::VariantArray;

use super::label_domain::LabelDomain;
use super::objective::{
    BaseScoreRule, ConfigBlock, DefaultMetric, LabelRule, Link, Objective, ObjectiveSpec, Property,
    Task,
};

/// XGBoost's deprecated names.
const ALIASES: [(&str, Objective); 1] = [("reg:linear", Objective::SquaredError)];

const MULTICLASS_HINT: &str = "For more than two classes, use \"multi:softprob\".";

/// The value that XGBoost writes for an unset `lambdarank_num_pair_per_sample`.
const UNSET_PAIR_COUNT: f64 = u32::MAX as f64;

/// XGBoost 3.5 reads this block only for the logistic losses. Earlier versions also require it for
/// the squared error and gamma losses.
const REG_LOSS_BLOCK: ConfigBlock =
    ConfigBlock { name: "reg_loss_param", params: &["scale_pos_weight"], default_overrides: &[] };
const QUANTILE_BLOCK: ConfigBlock = ConfigBlock {
    name: "quantile_loss_param",
    params: &["quantile_alpha"],
    default_overrides: &[],
};
const EXPECTILE_BLOCK: ConfigBlock = ConfigBlock {
    name: "expectile_loss_param",
    params: &["expectile_alpha"],
    default_overrides: &[],
};
const PSEUDO_HUBER_BLOCK: ConfigBlock =
    ConfigBlock { name: "pseudo_huber_param", params: &["huber_slope"], default_overrides: &[] };
const TWEEDIE_BLOCK: ConfigBlock = ConfigBlock {
    name: "tweedie_regression_param",
    params: &["tweedie_variance_power"],
    default_overrides: &[],
};
/// XGBoost 3.5 ignores this block. Earlier versions require it, and have this default.
const POISSON_BLOCK: ConfigBlock = ConfigBlock {
    name: "poisson_regression_param",
    params: &["max_delta_step"],
    default_overrides: &[("max_delta_step", 0.7)],
};
const SOFTMAX_BLOCK: ConfigBlock = ConfigBlock {
    name: "softmax_multiclass_param",
    params: &["num_class"],
    default_overrides: &[],
};
const AFT_BLOCK: ConfigBlock = ConfigBlock {
    name: "aft_loss_param",
    params: &["aft_loss_distribution", "aft_loss_distribution_scale"],
    default_overrides: &[],
};
const LAMBDARANK_BLOCK: ConfigBlock = ConfigBlock {
    name: "lambdarank_param",
    params: &[
        "lambdarank_pair_method",
        "lambdarank_num_pair_per_sample",
        "lambdarank_normalization",
        "lambdarank_score_normalization",
        "ndcg_exp_gain",
    ],
    default_overrides: &[("lambdarank_num_pair_per_sample", UNSET_PAIR_COUNT)],
};

impl Objective {
    /// Returns the objective's row. No arm or field has a default, so a new objective must fill in
    /// every column.
    #[inline]
    pub const fn spec(self) -> &'static ObjectiveSpec {
        use Property::*;
        match self {
            Self::SquaredError => &ObjectiveSpec {
                name: "reg:squarederror",
                task: Task::Regression,
                link: Link::Identity,
                labels: LabelRule::Rescalable,
                label_hint: None,
                default_metric: DefaultMetric::Fixed("rmse"),
                base_score: BaseScoreRule::Mean,
                config_block: Some(REG_LOSS_BLOCK),
                properties: &[MultipleTargets, LineSearch],
            },
            Self::SquaredLogError => &ObjectiveSpec {
                name: "reg:squaredlogerror",
                task: Task::Regression,
                link: Link::Identity,
                labels: LabelRule::Within(LabelDomain::AboveMinusOne),
                label_hint: None,
                default_metric: DefaultMetric::Fixed("rmsle"),
                base_score: BaseScoreRule::LogMean,
                config_block: None,
                properties: &[LogResiduals, MultipleTargets],
            },
            Self::SquaredLog1pError => &ObjectiveSpec {
                name: "reg:squaredlog1perror",
                task: Task::Regression,
                link: Link::Expm1,
                labels: LabelRule::Within(LabelDomain::AboveMinusOne),
                label_hint: None,
                default_metric: DefaultMetric::Fixed("rmsle"),
                base_score: BaseScoreRule::LogMean,
                config_block: None,
                properties: &[MultipleTargets],
            },
            Self::AbsoluteError => &ObjectiveSpec {
                name: "reg:absoluteerror",
                task: Task::Regression,
                link: Link::Identity,
                labels: LabelRule::Rescalable,
                label_hint: None,
                default_metric: DefaultMetric::Fixed("mae"),
                base_score: BaseScoreRule::Quantile,
                config_block: None,
                properties: &[PiecewiseLinear, MultipleTargets, LineSearch],
            },
            Self::QuantileError => &ObjectiveSpec {
                name: "reg:quantileerror",
                task: Task::Regression,
                link: Link::Sort,
                labels: LabelRule::Rescalable,
                label_hint: None,
                default_metric: DefaultMetric::Fixed("quantile"),
                base_score: BaseScoreRule::Quantile,
                config_block: Some(QUANTILE_BLOCK),
                properties: &[PiecewiseLinear, QuantileOutputs, LineSearch],
            },
            Self::ExpectileError => &ObjectiveSpec {
                name: "reg:expectileerror",
                task: Task::Regression,
                link: Link::CumulativeSoftplus,
                labels: LabelRule::Within(LabelDomain::Finite),
                label_hint: None,
                default_metric: DefaultMetric::Fixed("expectile"),
                base_score: BaseScoreRule::Expectile,
                config_block: Some(EXPECTILE_BLOCK),
                properties: &[ExpectileOutputs],
            },
            Self::Normal => &ObjectiveSpec {
                name: "reg:normal",
                task: Task::Regression,
                link: Link::Identity,
                labels: LabelRule::Within(LabelDomain::Finite),
                label_hint: None,
                default_metric: DefaultMetric::Fixed("normal-nloglik"),
                base_score: BaseScoreRule::MeanAndLogVariance,
                config_block: None,
                properties: &[NormalOutputs],
            },
            Self::PseudoHuber => &ObjectiveSpec {
                name: "reg:pseudohubererror",
                task: Task::Regression,
                link: Link::Identity,
                labels: LabelRule::Within(LabelDomain::Finite),
                label_hint: None,
                default_metric: DefaultMetric::Fixed("mphe"),
                base_score: BaseScoreRule::NewtonStep,
                config_block: Some(PSEUDO_HUBER_BLOCK),
                properties: &[MultipleTargets],
            },
            Self::Gamma => &ObjectiveSpec {
                name: "reg:gamma",
                task: Task::Regression,
                link: Link::Exp,
                labels: LabelRule::Within(LabelDomain::Positive),
                label_hint: Some("For labels that may be 0, use \"reg:tweedie\"."),
                default_metric: DefaultMetric::Fixed("gamma-deviance"),
                base_score: BaseScoreRule::Mean,
                config_block: Some(REG_LOSS_BLOCK),
                properties: &[MultipleTargets],
            },
            Self::Tweedie => &ObjectiveSpec {
                name: "reg:tweedie",
                task: Task::Regression,
                link: Link::Exp,
                labels: LabelRule::Within(LabelDomain::NonNegative),
                label_hint: None,
                default_metric: DefaultMetric::AtVariancePower("tweedie-nloglik"),
                base_score: BaseScoreRule::Mean,
                config_block: Some(TWEEDIE_BLOCK),
                properties: &[MultipleTargets, BoundedBaseScore],
            },
            Self::LogisticRegression => &ObjectiveSpec {
                name: "reg:logistic",
                task: Task::Binary,
                link: Link::Sigmoid,
                labels: LabelRule::Within(LabelDomain::Probabilities),
                label_hint: None,
                default_metric: DefaultMetric::Fixed("rmse"),
                base_score: BaseScoreRule::Mean,
                config_block: Some(REG_LOSS_BLOCK),
                properties: &[
                    LogLoss,
                    MultipleTargets,
                    ScalePosWeight,
                    LineSearch,
                    ProbabilityRegression,
                ],
            },
            Self::Poisson => &ObjectiveSpec {
                name: "count:poisson",
                task: Task::Regression,
                link: Link::Exp,
                labels: LabelRule::Within(LabelDomain::NonNegative),
                label_hint: None,
                default_metric: DefaultMetric::Fixed("poisson-nloglik"),
                base_score: BaseScoreRule::Mean,
                config_block: Some(POISSON_BLOCK),
                properties: &[MultipleTargets, BoundedBaseScore],
            },
            Self::Logistic => &ObjectiveSpec {
                name: "binary:logistic",
                task: Task::Binary,
                link: Link::Sigmoid,
                labels: LabelRule::Within(LabelDomain::Probabilities),
                label_hint: Some(MULTICLASS_HINT),
                default_metric: DefaultMetric::Fixed("logloss"),
                base_score: BaseScoreRule::Mean,
                config_block: Some(REG_LOSS_BLOCK),
                properties: &[LogLoss, MultipleTargets, ScalePosWeight, LineSearch],
            },
            Self::LogitRaw => &ObjectiveSpec {
                name: "binary:logitraw",
                task: Task::Binary,
                link: Link::Identity,
                labels: LabelRule::Within(LabelDomain::Probabilities),
                label_hint: Some(MULTICLASS_HINT),
                default_metric: DefaultMetric::Fixed("logloss"),
                base_score: BaseScoreRule::MeanLogit,
                config_block: Some(REG_LOSS_BLOCK),
                properties: &[LogLoss, MultipleTargets, ScalePosWeight, LineSearch],
            },
            Self::Hinge => &ObjectiveSpec {
                name: "binary:hinge",
                task: Task::Binary,
                link: Link::Step,
                labels: LabelRule::Within(LabelDomain::ZeroOrOne),
                label_hint: Some(MULTICLASS_HINT),
                default_metric: DefaultMetric::Fixed("error"),
                base_score: BaseScoreRule::MajoritySign,
                config_block: None,
                properties: &[MultipleTargets],
            },
            Self::Softprob => &ObjectiveSpec {
                name: "multi:softprob",
                task: Task::Multiclass,
                link: Link::Softmax,
                labels: LabelRule::ClassIndices,
                label_hint: None,
                default_metric: DefaultMetric::Fixed("mlogloss"),
                base_score: BaseScoreRule::ClassFrequencies,
                config_block: Some(SOFTMAX_BLOCK),
                properties: &[LineSearch],
            },
            Self::Softmax => &ObjectiveSpec {
                name: "multi:softmax",
                task: Task::Multiclass,
                link: Link::Softmax,
                labels: LabelRule::ClassIndices,
                label_hint: None,
                default_metric: DefaultMetric::Fixed("mlogloss"),
                base_score: BaseScoreRule::ClassFrequencies,
                config_block: Some(SOFTMAX_BLOCK),
                properties: &[LineSearch, PredictsClasses],
            },
            Self::Cox => &ObjectiveSpec {
                name: "survival:cox",
                task: Task::CoxSurvival,
                link: Link::Exp,
                labels: LabelRule::Within(LabelDomain::NonZero),
                label_hint: Some("A label is a positive time, negated if it is censored."),
                default_metric: DefaultMetric::Fixed("cox-nloglik"),
                base_score: BaseScoreRule::ZeroMargin,
                config_block: None,
                properties: &[BoundedBaseScore],
            },
            Self::Aft => &ObjectiveSpec {
                name: "survival:aft",
                task: Task::IntervalSurvival,
                link: Link::Exp,
                labels: LabelRule::Intervals,
                label_hint: None,
                default_metric: DefaultMetric::Fixed("aft-nloglik"),
                base_score: BaseScoreRule::Constant,
                config_block: Some(AFT_BLOCK),
                properties: &[],
            },
            Self::RankNdcg => &ObjectiveSpec {
                name: "rank:ndcg",
                task: Task::Ranking,
                link: Link::Identity,
                labels: LabelRule::Relevance,
                label_hint: None,
                default_metric: DefaultMetric::AtTruncationLevel("ndcg"),
                base_score: BaseScoreRule::ZeroMargin,
                config_block: Some(LAMBDARANK_BLOCK),
                properties: &[],
            },
            Self::RankMap => &ObjectiveSpec {
                name: "rank:map",
                task: Task::Ranking,
                link: Link::Identity,
                labels: LabelRule::Within(LabelDomain::ZeroOrOne),
                label_hint: Some("For graded relevance, use \"rank:ndcg\"."),
                default_metric: DefaultMetric::AtTruncationLevel("map"),
                base_score: BaseScoreRule::ZeroMargin,
                config_block: Some(LAMBDARANK_BLOCK),
                properties: &[],
            },
            Self::RankPairwise => &ObjectiveSpec {
                name: "rank:pairwise",
                task: Task::Ranking,
                link: Link::Identity,
                labels: LabelRule::Within(LabelDomain::Finite),
                label_hint: None,
                default_metric: DefaultMetric::AtTruncationLevel("ndcg"),
                base_score: BaseScoreRule::ZeroMargin,
                config_block: Some(LAMBDARANK_BLOCK),
                properties: &[],
            },
            Self::UnsortedQuantiles => &ObjectiveSpec {
                name: "reg:quantileerror",
                task: Task::Regression,
                link: Link::Identity,
                labels: LabelRule::Rescalable,
                label_hint: None,
                default_metric: DefaultMetric::Fixed("quantile"),
                base_score: BaseScoreRule::Quantile,
                config_block: Some(QUANTILE_BLOCK),
                properties: &[PiecewiseLinear, QuantileOutputs, ModelFileOnly],
            },
        }
    }

    /// Iterates over the valid values of the `objective` parameter, including aliases.
    pub(super) fn iter_options() -> impl Iterator<Item = (&'static str, Self)> + Clone {
        let selectable = Self::VARIANTS
            .iter()
            .filter(|objective| !objective.has_property(Property::ModelFileOnly));
        selectable.map(|&objective| (objective.name(), objective)).chain(ALIASES)
    }

    /// Looks up any name that a model file may contain. Of two rows with one name, the first wins.
    pub(crate) fn from_model_file_name(name: &str) -> Option<Self> {
        let canonical = Self::VARIANTS.iter().map(|&objective| (objective.name(), objective));
        canonical
            .chain(ALIASES)
            .find_map(|(candidate, objective)| (candidate == name).then_some(objective))
    }

    pub fn name(self) -> &'static str {
        self.spec().name
    }

    #[inline]
    pub fn task(self) -> Task {
        self.spec().task
    }

    pub fn link(self, output_count: usize) -> Link {
        match self.spec().link {
            Link::Sort | Link::CumulativeSoftplus if output_count <= 1 => Link::Identity,
            link => link,
        }
    }

    /// Returns whether `output_count` margins have the same meaning under `self` and `other`.
    pub fn has_same_margins(self, other: Self, output_count: usize) -> bool {
        let describe_margins = |objective: Self| {
            // Sorting changes the order of the predictions, but not their meaning.
            let link = match objective.link(output_count) {
                Link::Sort => Link::Identity,
                link => link,
            };
            (objective.task(), link, objective.has_property(Property::NormalOutputs))
        };
        describe_margins(self) == describe_margins(other)
    }

    #[inline]
    pub fn has_property(self, property: Property) -> bool {
        self.spec().properties.contains(&property)
    }

    #[inline]
    pub fn is_multiclass(self) -> bool {
        self.task() == Task::Multiclass
    }

    #[inline]
    pub fn is_logistic(self) -> bool {
        self.has_property(Property::LogLoss)
    }

    /// Returns whether the labels may be shifted and scaled without changing the predictions.
    pub fn is_rescalable(self) -> bool {
        self.spec().labels == LabelRule::Rescalable
    }

    /// Returns whether a quantile minimizes the loss.
    pub fn is_quantile(self) -> bool {
        self.has_property(Property::PiecewiseLinear)
    }

    /// Returns the name of the parameter that has one level for each output, if there is one.
    pub fn get_level_param(self) -> Option<&'static str> {
        if self.has_property(Property::QuantileOutputs) {
            Some("quantile_alpha")
        } else {
            self.has_property(Property::ExpectileOutputs).then_some("expectile_alpha")
        }
    }

    /// Returns whether a row's gradient depends on other rows.
    pub fn is_listwise(self) -> bool {
        matches!(self.task(), Task::CoxSurvival | Task::Ranking)
    }

    /// Returns whether the objective's config block contains the parameter `name`.
    pub(super) fn has_param(self, name: &str) -> bool {
        self.spec().config_block.is_some_and(|block| block.params.contains(&name))
    }
}
