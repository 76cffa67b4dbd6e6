//! The built-in objectives, and the types of the columns of the objective table.

use strum::{EnumString, IntoStaticStr, VariantArray};

use super::label_domain::LabelDomain;

/// A built-in objective. `objective_spec.rs` defines everything about it except its gradient.
#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Objective {
    SquaredError,
    /// The squared error of `ln(1 + y)`, with the prediction as the margin.
    SquaredLogError,
    /// The same loss, with `ln(1 + prediction)` as the margin.
    SquaredLog1pError,
    AbsoluteError,
    /// The pinball loss.
    QuantileError,
    /// The asymmetric squared error.
    ExpectileError,
    /// The mean and the log variance of a normal distribution.
    Normal,
    PseudoHuber,
    Gamma,
    Tweedie,
    /// The logistic loss, evaluated as a regression.
    LogisticRegression,
    Poisson,
    Logistic,
    /// The logistic loss, predicting the margin.
    LogitRaw,
    Hinge,
    /// The softmax loss, predicting class probabilities.
    Softprob,
    /// The softmax loss, predicting the most probable class.
    Softmax,
    /// Cox proportional hazards.
    Cox,
    /// Accelerated failure time.
    Aft,
    RankNdcg,
    RankMap,
    RankPairwise,
    /// The pinball loss of XGBoost before 3.4, whose predicted quantiles may cross.
    UnsortedQuantiles,
}

/// One row of the objective table.
#[derive(Debug)]
pub struct ObjectiveSpec {
    /// XGBoost's name.
    pub name: &'static str,
    pub task: Task,
    pub link: Link,
    pub labels: LabelRule,
    /// A sentence to append to the error for an invalid label.
    pub label_hint: Option<&'static str>,
    pub default_metric: DefaultMetric,
    pub base_score: BaseScoreRule,
    pub config_block: Option<ConfigBlock>,
    pub properties: &'static [Property],
}

/// What the labels represent.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Task {
    Regression,
    Binary,
    Multiclass,
    /// Survival times, negated if censored.
    CoxSurvival,
    /// A lower and an upper bound on each survival time.
    IntervalSurvival,
    /// Relevance, which is compared within a query.
    Ranking,
}

impl Task {
    pub fn get_default_objective(self) -> Objective {
        match self {
            Self::Regression => Objective::SquaredError,
            Self::Binary => Objective::Logistic,
            Self::Multiclass => Objective::Softprob,
            Self::CoxSurvival => Objective::Cox,
            Self::IntervalSurvival => Objective::Aft,
            Self::Ranking => Objective::RankNdcg,
        }
    }
}

/// The function from margins to predictions, which is the inverse link of a GLM.
#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Link {
    Identity,
    /// Sorts each row's margins in ascending order.
    Sort,
    Exp,
    /// `exp(margin) - 1`.
    Expm1,
    /// Adds the softplus of each margin after the first to the previous prediction.
    CumulativeSoftplus,
    Sigmoid,
    /// 1 for a positive margin, otherwise 0.
    Step,
    Softmax,
}

/// The labels that an objective accepts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LabelRule {
    /// Any labels. The model is equivariant under shifting and scaling, so they may be rescaled.
    Rescalable,
    Within(LabelDomain),
    /// Integers below `num_class`.
    ClassIndices,
    /// Relevance, whose range depends on `ndcg_exp_gain`.
    Relevance,
    /// A lower and an upper bound for each row.
    Intervals,
}

/// The name of an objective's default metric.
#[derive(Clone, Copy, Debug)]
pub enum DefaultMetric {
    Fixed(&'static str),
    /// Followed by `@` and `tweedie_variance_power`.
    AtVariancePower(&'static str),
    /// Followed by `@` and the truncation level, if there is one.
    AtTruncationLevel(&'static str),
}

/// How the base score is estimated from the labels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BaseScoreRule {
    /// 0.5, which XGBoost uses when it estimates no base score.
    Constant,
    /// The prediction for a margin of 0.
    ZeroMargin,
    /// The weighted mean.
    Mean,
    /// The logit of the weighted mean.
    MeanLogit,
    /// `exp(mean) - 1` for the weighted mean of `ln(1 + y)`.
    LogMean,
    /// 1 if most of the weight has label 1, -1 if most has label 0, and 0 for a tie.
    MajoritySign,
    /// The weighted mean, and the logarithm of the weighted variance.
    MeanAndLogVariance,
    /// The quantile of each output, which is the median for the absolute error.
    Quantile,
    /// One Newton step from the weighted mean toward each expectile.
    Expectile,
    /// The centered logarithms of the class frequencies.
    ClassFrequencies,
    /// One Newton step from a margin of 0.
    NewtonStep,
}

/// The JSON object that holds an objective's parameters in an XGBoost model file.
#[derive(Clone, Copy, Debug)]
pub struct ConfigBlock {
    pub name: &'static str,
    /// The parameters, in file order.
    pub params: &'static [&'static str],
    /// Parameters whose default in the file differs from the one in the parameter table.
    pub default_overrides: &'static [(&'static str, f64)],
}

/// A boolean column of the objective table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Property {
    /// The loss is the binary log loss.
    LogLoss,
    /// The loss is piecewise linear, so a quantile minimizes it.
    PiecewiseLinear,
    /// The residual is `ln(1 + margin) - ln(1 + label)`.
    LogResiduals,
    /// `y` may have several columns, each with its own output.
    MultipleTargets,
    /// There is one output for each value of `quantile_alpha`.
    QuantileOutputs,
    /// There is one output for each value of `expectile_alpha`.
    ExpectileOutputs,
    /// The two outputs are the mean and the log variance of one label.
    NormalOutputs,
    /// A base score below 1e-6 is raised to that value.
    BoundedBaseScore,
    /// `scale_pos_weight` multiplies the weight of rows labeled 1.
    ScalePosWeight,
    /// `leaf_method` may be a line search.
    LineSearch,
    /// The prediction is the most probable of several classes.
    PredictsClasses,
    /// The task is binary, but the labels are probabilities and not classes.
    ProbabilityRegression,
    /// Only a loaded model can have this objective. The `objective` parameter cannot select it.
    ModelFileOnly,
}
