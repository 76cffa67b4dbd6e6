//! The validated parameter set, and the quantities that derive from it.

use std::sync::Arc;

use super::constraints::FeatureConstraints;
use super::enums::{
    LeafMethod, LeafRule, MultiStrategy, Preset, SparseAbsent, SplitCriterion, TreeMethod,
    UnknownCategory,
};
use super::label_domain::LabelDomain;
use super::loss::LossParams;
use super::objective::{DefaultMetric, LabelRule, Objective, Property, Task};
use super::tree::{DartParams, SamplingParams, TreeParams};
use crate::data::AffineTransform;
use crate::error::{Result, bail};

pub const MAX_CLASS_COUNT: usize = 100_000;

/// Validated parameters. `table.rs` documents those that have a user-facing name.
#[derive(Clone, Debug)]
pub struct Params {
    pub objective: Objective,
    /// Whether the caller supplies the gradients, so that `objective` only selects the link.
    pub has_custom_objective: bool,
    pub num_class: Option<usize>,
    pub num_target: usize,
    /// One value, or one per output. If absent, it is estimated from the labels.
    pub base_score: Option<Vec<f64>>,
    pub scale_pos_weight: f32,
    pub loss: LossParams,
    pub n_estimators: usize,
    pub tree_method: TreeMethod,
    pub max_bin: usize,
    pub split_criterion: SplitCriterion,
    pub leaf_method: LeafMethod,
    pub tree: TreeParams,
    pub sampling: SamplingParams,
    pub constraints: Arc<FeatureConstraints>,
    pub num_parallel_tree: usize,
    pub multi_strategy: MultiStrategy,
    pub dart: DartParams,
    /// The thread limit, or `None` for all available threads.
    pub n_jobs: Option<usize>,
    pub frontend: FrontendParams,
}

/// Parameters that Rust validates and only Python reads.
#[derive(Clone, Copy, Debug)]
pub struct FrontendParams {
    pub preset: Option<Preset>,
    pub early_stopping_rounds: Option<usize>,
    pub unknown_category: UnknownCategory,
    pub sparse_absent: SparseAbsent,
    pub missing: f64,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            objective: Objective::SquaredError,
            has_custom_objective: false,
            num_class: None,
            num_target: 1,
            base_score: None,
            scale_pos_weight: 1.0,
            loss: LossParams::default(),
            n_estimators: 100,
            tree_method: TreeMethod::Hist,
            max_bin: 256,
            split_criterion: SplitCriterion::Newton,
            leaf_method: LeafMethod::Newton,
            tree: TreeParams::default(),
            sampling: SamplingParams::default(),
            constraints: Arc::default(),
            num_parallel_tree: 1,
            multi_strategy: MultiStrategy::OneOutputPerTree,
            dart: DartParams::default(),
            n_jobs: None,
            frontend: FrontendParams {
                preset: None,
                early_stopping_rounds: None,
                unknown_category: UnknownCategory::Missing,
                sparse_absent: SparseAbsent::Zero,
                missing: f64::NAN,
            },
        }
    }
}

impl Params {
    /// Returns the number of margins per row.
    pub fn output_count(&self) -> Result<usize> {
        let objective = self.objective;
        if self.num_target > 1 && !objective.has_property(Property::MultipleTargets) {
            bail!(
                "y has {} columns, but objective {:?} supports only one. Fit a separate model for \
                 each column.",
                self.num_target,
                objective.name()
            );
        }
        if let Some((_, levels)) = self.get_output_levels() {
            return Ok(levels.len().max(1));
        }
        if objective.has_property(Property::NormalOutputs) {
            return Ok(2);
        }
        if !objective.is_multiclass() {
            return Ok(self.num_target);
        }
        match self.num_class {
            Some(class_count @ 2..) => Ok(class_count),
            _ => bail!("objective {:?} requires num_class >= 2", objective.name()),
        }
    }

    /// Returns the name and the values of the parameter that has one level for each output.
    pub(crate) fn get_output_levels(&self) -> Option<(&'static str, &[f32])> {
        let name = self.objective.get_level_param()?;
        let has_quantiles = self.objective.has_property(Property::QuantileOutputs);
        Some((
            name,
            if has_quantiles { &self.loss.quantile_alpha } else { &self.loss.expectile_alpha },
        ))
    }

    /// Returns the number of label values per row.
    pub fn label_column_count(&self) -> usize {
        if self.objective.task() == Task::IntervalSurvival { 2 } else { self.num_target }
    }

    /// Returns the domain of each label, or `None` if labels are rescaled or are interval bounds.
    pub fn get_label_domain(&self) -> Result<Option<LabelDomain>> {
        Ok(match self.objective.spec().labels {
            LabelRule::Rescalable | LabelRule::Intervals => None,
            LabelRule::Within(domain) => Some(domain),
            LabelRule::ClassIndices => Some(LabelDomain::Classes(self.output_count()?)),
            LabelRule::Relevance => Some(LabelDomain::from_rank_params(self.loss.ranking)),
        })
    }

    /// Returns the name of the objective's default metric, with any `@` suffix.
    pub fn get_default_metric(&self) -> String {
        match self.objective.spec().default_metric {
            DefaultMetric::Fixed(name) => name.to_owned(),
            DefaultMetric::AtVariancePower(name) => {
                format!("{name}@{}", self.loss.tweedie_variance_power)
            }
            DefaultMetric::AtTruncationLevel(name) => match self.loss.ranking.truncation_level() {
                Some(level) => format!("{name}@{level}"),
                None => name.to_owned(),
            },
        }
    }

    /// Returns a noun phrase that identifies the objective in messages.
    pub(crate) fn describe_objective(&self) -> String {
        if self.has_custom_objective {
            "a custom objective".to_owned()
        } else {
            format!("objective {:?}", self.objective.name())
        }
    }

    /// Returns whether labels that would lose precision in float32 are shifted and scaled.
    pub fn rescales_labels(&self) -> bool {
        self.objective.is_rescalable() && !self.has_custom_objective
    }

    pub fn supports_scale_pos_weight(&self) -> bool {
        self.objective.has_property(Property::ScalePosWeight) && !self.has_custom_objective
    }

    /// Returns whether `scale_pos_weight` changes any weight.
    pub(crate) fn applies_scale_pos_weight(&self) -> bool {
        self.scale_pos_weight != 1.0 && self.supports_scale_pos_weight()
    }

    /// Returns whether a round may rescale the trees of earlier rounds.
    pub fn uses_dropout(&self) -> bool {
        let DartParams { rate_drop, skip_drop, one_drop, .. } = self.dart;
        skip_drop < 1.0 && (rate_drop > 0.0 || one_drop)
    }

    /// Returns the parameters of one tree. Parallel trees divide the learning rate between them.
    pub(crate) fn get_tree_params(&self) -> TreeParams {
        let learning_rate = self.tree.learning_rate / self.num_parallel_tree as f32;
        TreeParams { learning_rate, ..self.tree }
    }

    /// Returns the number of outputs that have the same splits: 1 or `output_count`.
    pub(crate) fn get_outputs_per_tree(&self, output_count: usize) -> Result<usize> {
        if self.multi_strategy == MultiStrategy::OneOutputPerTree || output_count == 1 {
            return Ok(1);
        }
        if self.tree_method == TreeMethod::Exact {
            bail!(
                "multi_strategy=\"multi_output_tree\" does not work with tree_method=\"exact\". \
                 Remove one of the two."
            );
        }
        Ok(output_count)
    }

    /// Returns whether the trees follow Friedman's algorithm instead of XGBoost's. The absolute,
    /// pinball and softmax losses then use their classic derivatives.
    pub(crate) fn is_classic(&self) -> bool {
        self.split_criterion != SplitCriterion::Newton || self.leaf_method != LeafMethod::Newton
    }

    /// Returns whether the gradients are those of a piecewise linear loss, without smoothing.
    fn has_piecewise_constant_gradients(&self) -> bool {
        self.objective.is_quantile() && self.is_classic() && !self.has_custom_objective
    }

    /// Returns the factor by which `label_transform` scales the gradients.
    pub fn get_gradient_scale(&self, label_transform: AffineTransform) -> f64 {
        if self.has_piecewise_constant_gradients() { 1.0 } else { label_transform.scale }
    }

    /// Returns how leaf weights are computed.
    pub fn leaf_rule(&self) -> LeafRule {
        match self.leaf_method {
            LeafMethod::Newton if self.has_piecewise_constant_gradients() => LeafRule::Quantile,
            LeafMethod::Newton => LeafRule::Newton,
            LeafMethod::LineSearch => LeafRule::LineSearch,
            LeafMethod::TreeLineSearch => LeafRule::TreeLineSearch,
        }
    }

    /// Returns whether a trainer built for `self` has the right loss, split finder and per-thread
    /// buffers for `other`.
    pub(crate) fn has_same_trainer_setup(&self, other: &Self) -> bool {
        // The pattern has no `..`, so a new field does not compile until it is classified here.
        let Self {
            objective,
            has_custom_objective,
            num_class,
            num_target,
            scale_pos_weight,
            loss,
            num_parallel_tree,
            multi_strategy,
            n_jobs,
            tree,
            // `uses_dropout` covers this.
            dart: _,
            // `BinnedMatrix::is_compatible_with` covers these.
            tree_method: _,
            max_bin: _,
            // These are read again in every round, except by the loss, which `is_classic` covers.
            split_criterion: _,
            leaf_method: _,
            sampling: _,
            constraints: _,
            // These are not read once training has started.
            base_score: _,
            n_estimators: _,
            frontend: _,
        } = self;
        *objective == other.objective
            && *has_custom_objective == other.has_custom_objective
            && *num_class == other.num_class
            && *num_target == other.num_target
            && *scale_pos_weight == other.scale_pos_weight
            && *loss == other.loss
            && *num_parallel_tree == other.num_parallel_tree
            && *multi_strategy == other.multi_strategy
            && *n_jobs == other.n_jobs
            && self.is_classic() == other.is_classic()
            && self.uses_dropout() == other.uses_dropout()
            && tree.needs_row_counts() == other.tree.needs_row_counts()
    }
}
