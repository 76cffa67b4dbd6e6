//! Warnings for parameters that have no effect given the other parameters.

use super::config::Params;
use super::enums::{LeafRule, SplitCriterion, TreeMethod};
use super::objective::Objective;
use super::param_spec::Scope;
use super::table::PARAM_TABLE;
use super::tree::{DartParams, TreeParams};

impl Params {
    /// Returns a warning for each parameter that differs from its default but has no effect.
    pub fn find_unused_params(&self) -> Vec<String> {
        let defaults = Self::default();
        let mut warnings = self.find_unused_objective_params(&defaults);
        warnings.extend(self.find_unused_tree_params(&defaults).map(str::to_owned));
        warnings
    }

    fn find_unused_objective_params(&self, defaults: &Self) -> Vec<String> {
        let objective = self.describe_objective();
        let mut warnings = vec![];
        if !self.supports_scale_pos_weight() && self.scale_pos_weight != defaults.scale_pos_weight {
            warnings.push(format!(
                "scale_pos_weight has no effect under {objective}, which has no positive class. \
                 Use sample_weight."
            ));
        }
        if !self.objective.is_multiclass() && self.num_class.is_some_and(|count| count > 1) {
            warnings.push(format!(
                "num_class has no effect under {objective}, which is not multiclass."
            ));
        }
        for name in self.find_unused_loss_params(defaults) {
            let (suggestion, _) = Objective::iter_options()
                .find(|(_, candidate)| candidate.has_param(name))
                .expect("every loss parameter is in a config block");
            warnings.push(format!("{name} has no effect under {objective}. Use {suggestion:?}."));
        }
        if self.ignores_regularization(defaults) {
            warnings.push(format!(
                "the penalties have no effect: split_criterion=\"squared_error\" does not use \
                 them, and under {objective} this leaf_method sets each leaf to an unregularized \
                 mean or quantile."
            ));
        }
        warnings
    }

    /// Iterates over the names of the non-default parameters that belong to other losses.
    fn find_unused_loss_params(&self, defaults: &Self) -> impl Iterator<Item = &'static str> {
        // With a custom objective, any loss parameter may be intended for a metric.
        let is_used = |name| self.has_custom_objective || self.objective.has_param(name);
        PARAM_TABLE
            .iter()
            .filter(|spec| spec.scopes.contains(&Scope::Loss) && spec.differs(self, defaults))
            .map(|spec| spec.name)
            .filter(move |name| !is_used(name))
    }

    /// Returns whether regularization is requested, but neither the splits nor the leaves use it.
    fn ignores_regularization(&self, defaults: &Self) -> bool {
        let TreeParams { reg_lambda, reg_alpha, max_delta_step, .. } = self.tree;
        let has_penalty = reg_alpha > 0.0 || ![0.0, defaults.tree.reg_lambda].contains(&reg_lambda);
        let is_ignored_by_leaves = match self.leaf_rule() {
            LeafRule::Quantile => has_penalty || max_delta_step.is_some(),
            LeafRule::LineSearch => has_penalty && self.objective.is_rescalable(),
            LeafRule::Newton | LeafRule::TreeLineSearch => false,
        };
        is_ignored_by_leaves && self.split_criterion == SplitCriterion::SquaredError
    }

    fn find_unused_tree_params(&self, defaults: &Self) -> impl Iterator<Item = &'static str> {
        let samples_features = self.sampling.samples_features();
        let samples_rows = self.sampling.samples_rows();
        let DartParams { rate_drop, one_drop, sample_type, normalize_type, .. } = self.dart;
        let has_dropout_options = sample_type != defaults.dart.sample_type
            || normalize_type != defaults.dart.normalize_type;
        let checks = [
            (
                self.sampling.method != defaults.sampling.method && !samples_rows,
                "sampling_method has no effect unless subsample is below 1.",
            ),
            (
                self.tree_method == TreeMethod::Exact && self.max_bin != defaults.max_bin,
                "max_bin has no effect under tree_method=\"exact\", which evaluates every split.",
            ),
            (
                has_dropout_options && rate_drop == 0.0 && !one_drop,
                "sample_type and normalize_type have no effect unless rate_drop or one_drop is set.",
            ),
            (
                !self.constraints.feature_weights.is_empty() && !samples_features,
                "feature_weights has no effect unless a colsample_by* parameter is below 1.",
            ),
            (
                self.num_parallel_tree > 1 && !samples_features && !samples_rows,
                "num_parallel_tree grows copies of one tree unless subsample or a colsample_by* \
                 parameter is below 1.",
            ),
        ];
        checks.into_iter().filter_map(|(is_unused, warning)| is_unused.then_some(warning))
    }
}
