//! The parameter table: one row for each parameter that gbrs implements.
//!
//! Python derives its docstrings and its lists of parameters from these rows. The order of the
//! `Fit` and `Predict` rows determines the order of those parameters in saved models.

use super::config::MAX_CLASS_COUNT;
use super::enums::BoosterKind;
use super::objective::Objective;
use super::param_spec::DefaultValue::{Bool, Number, Text, Unset};
use super::param_spec::Parser::{self, PythonOnly, Validate};
use super::param_spec::Scope::{Data, Fit, Loss, Predict, Report, Training};
use super::param_spec::{ParamSpec, field};
use super::parsers::*;

const MAX_BIN_COUNT: usize = u16::MAX as usize;

/// Returns the row whose canonical name or alias is `name`.
pub fn find_param(name: &str) -> Option<&'static ParamSpec> {
    PARAM_TABLE.iter().find(|spec| spec.name == name || spec.alias == Some(name))
}

/// Resolves an alias. Any other `name` is returned unchanged.
pub fn get_canonical_name(name: &str) -> &str {
    find_param(name).map_or(name, |spec| spec.name)
}

pub static PARAM_TABLE: &[ParamSpec] = &[
    // Boosting
    ParamSpec::new("preset", &[Training], field!(frontend.preset, |raw| parse_enum(raw).map(Some)))
        .with_type(r#"{"auto"}"#, Unset)
        .with_description(
            "With \"auto\", the parameters that are not set are chosen from the data.",
        ),
    ParamSpec::new("n_estimators", &[Fit], field!(n_estimators, parse_count))
        .with_alias("num_boost_round")
        .with_type("int", Number(100.0))
        .with_description("The number of boosting rounds. Each round grows one tree per output."),
    ParamSpec::new("learning_rate", &[Training], field!(tree.learning_rate, parse_non_negative))
        .with_alias("eta")
        .with_type("float", Number(0.3))
        .with_description("The factor applied to every leaf value."),
    ParamSpec::new(
        "base_score",
        &[Data],
        field!(base_score, |raw| parse_finite_numbers(raw).map(Some)),
    )
    .with_type("float or list of float", Unset)
    .with_description(
        "The prediction before the first tree: one value or one per output, given as margins \
         for a multiclass objective. By default it is estimated from the labels.",
    ),
    ParamSpec::new("n_jobs", &[Training, Predict], field!(n_jobs, parse_thread_limit))
        .with_alias("nthread")
        .with_type("int", Number(-1.0))
        .with_description(
            "The maximum number of threads. 0 and -1 use all CPUs that quotas and affinity \
             allow.",
        ),
    ParamSpec::new("random_state", &[Training], field!(sampling.seed, parse_seed))
        .with_alias("seed")
        .with_type("int or NumPy generator", Number(0.0))
        .with_description(
            "The seed for sampling, below 2**53 in magnitude. A generator supplies one seed when \
             the parameter is set.",
        ),
    ParamSpec::new(
        "seed_per_iteration",
        &[Training],
        field!(sampling.seed_per_iteration, parse_bool),
    )
    .with_type("bool", Bool(false))
    .with_description(
        "Whether each round derives its own seed from `random_state` and the round index.",
    ),
    // Trees
    ParamSpec::new("tree_method", &[Training], field!(tree_method, parse_enum))
        .with_type(r#"{"hist", "exact", "auto", "approx"}"#, Text("hist"))
        .with_description(
            "\"hist\" evaluates splits at quantiles, and \"exact\" between all adjacent values. \
             \"auto\" and \"approx\" are aliases of \"hist\".",
        ),
    ParamSpec::new("split_criterion", &[Training], field!(split_criterion, parse_enum))
        .with_type(r#"{"newton", "squared_error"}"#, Text("newton"))
        .with_description(
            "\"newton\" uses XGBoost's second-order gain. \"squared_error\" fits a least-squares \
             tree to the pseudo-residuals, as in classic gradient boosting.",
        ),
    ParamSpec::new("leaf_method", &[Training], field!(leaf_method, parse_enum))
        .with_type(r#"{"newton", "line_search", "tree_line_search"}"#, Text("newton"))
        .with_description(
            "How leaf values are computed: by one Newton step, by minimizing the loss in each \
             leaf, or by multiplying the tree's Newton steps by the factor that minimizes the \
             loss.",
        ),
    ParamSpec::new(
        "max_bin",
        &[Training],
        field!(max_bin, |raw| parse_usize(raw, 2..=MAX_BIN_COUNT)),
    )
    .with_type("int", Number(256.0))
    .with_description("The maximum number of bins per feature for tree_method=\"hist\"."),
    ParamSpec::new("max_depth", &[Training], field!(tree.max_depth, parse_count_limit))
        .with_type("int", Number(6.0))
        .with_description("The maximum depth of a tree. 0 means no limit."),
    ParamSpec::new("max_leaves", &[Training], field!(tree.max_leaves, parse_count_limit))
        .with_type("int", Number(0.0))
        .with_description("The maximum number of leaves in a tree. 0 means no limit."),
    ParamSpec::new("grow_policy", &[Training], field!(tree.grow_policy, parse_enum))
        .with_type(r#"{"depthwise", "lossguide"}"#, Text("depthwise"))
        .with_description(
            "\"depthwise\" splits level by level. \"lossguide\" splits the leaf with the highest \
             gain first.",
        ),
    ParamSpec::new("reg_lambda", &[Training], field!(tree.reg_lambda, parse_non_negative))
        .with_alias("lambda")
        .with_type("float", Number(1.0))
        .with_description("The L2 penalty on leaf values."),
    ParamSpec::new("reg_alpha", &[Training], field!(tree.reg_alpha, parse_non_negative))
        .with_alias("alpha")
        .with_type("float", Number(0.0))
        .with_description("The L1 penalty on leaf values."),
    ParamSpec::new("gamma", &[Training], field!(tree.gamma, parse_non_negative))
        .with_alias("min_split_loss")
        .with_type("float", Number(0.0))
        .with_description(
            "The minimum gain of a split. \"hist\" stops splitting below it, while \"exact\" \
             grows the tree and then prunes it from the bottom.",
        ),
    ParamSpec::new(
        "min_child_weight",
        &[Training],
        field!(tree.min_child_weight, parse_non_negative),
    )
    .with_type("float", Number(1.0))
    .with_description("The minimum sum of hessians in each child of a split."),
    ParamSpec::new(
        "min_samples_leaf",
        &[Training],
        field!(tree.min_samples_leaf, parse_positive_count),
    )
    .with_type("int", Number(1.0))
    .with_description(
        "The minimum number of rows with a positive weight in each child of a split.",
    ),
    ParamSpec::new("max_delta_step", &[Training], field!(tree.max_delta_step, parse_float_limit))
        .with_type("float", Number(0.0))
        .with_description(
            "The maximum magnitude of a leaf value before the learning rate, where 0 means no \
             limit.",
        ),
    ParamSpec::new(
        "max_cat_to_onehot",
        &[Training],
        field!(tree.max_cat_to_onehot, parse_positive_u32),
    )
    .with_type("int", Number(u32::MAX as f64))
    .with_description("A feature with fewer categories than this gets one-versus-rest splits."),
    ParamSpec::new(
        "max_cat_threshold",
        &[Training],
        field!(tree.max_cat_threshold, parse_positive_count),
    )
    .with_type("int", Number(64.0))
    .with_description(
        "A categorical split that is not one-versus-rest sends fewer categories than this to \
         one side.",
    ),
    ParamSpec::new("monotone_constraints", &[Training], PythonOnly)
        .with_mapping()
        .with_type("dict, sequence of int or str", Unset)
        .with_description(
            "For each feature, 1 if the prediction must not decrease with it, -1 if it must not \
             increase, and 0 for no constraint.",
        ),
    ParamSpec::new("interaction_constraints", &[Training], PythonOnly)
        .with_type("sequence of sequences or str", Unset)
        .with_description(
            "The sets of features that may occur together on a path from the root to a leaf.",
        ),
    ParamSpec::new("multi_strategy", &[Training], field!(multi_strategy, parse_enum))
        .with_type(r#"{"one_output_per_tree", "multi_output_tree"}"#, Text("one_output_per_tree"))
        .with_description(
            "With \"multi_output_tree\", the trees of all outputs in a round have the same \
             splits.",
        ),
    // Sampling, random forests and DART
    ParamSpec::new("subsample", &[Training], field!(sampling.subsample, parse_fraction))
        .with_type("float", Number(1.0))
        .with_description("The fraction of the rows sampled for each tree."),
    ParamSpec::new("sampling_method", &[Training], field!(sampling.method, parse_enum))
        .with_type(r#"{"uniform", "gradient_based"}"#, Text("uniform"))
        .with_description(
            "How rows are sampled. \"gradient_based\" prefers rows with large gradients, and \
             weights them by their inverse probability.",
        ),
    ParamSpec::new(
        "colsample_bytree",
        &[Training],
        field!(sampling.colsample_bytree, parse_fraction),
    )
    .with_type("float", Number(1.0))
    .with_description("The fraction of the features sampled for each tree."),
    ParamSpec::new(
        "colsample_bylevel",
        &[Training],
        field!(sampling.colsample_bylevel, parse_fraction),
    )
    .with_type("float", Number(1.0))
    .with_description("The fraction of the tree's features sampled for each depth."),
    ParamSpec::new(
        "colsample_bynode",
        &[Training],
        field!(sampling.colsample_bynode, parse_fraction),
    )
    .with_type("float", Number(1.0))
    .with_description("The fraction of the depth's features sampled for each node."),
    ParamSpec::new("feature_weights", &[Training], PythonOnly)
        .with_mapping()
        .with_type("array-like or dict", Unset)
        .with_description(
            "The relative probability of each feature in column sampling. Features that are not \
             listed have weight 1.",
        ),
    ParamSpec::new(
        "num_parallel_tree",
        &[Training],
        field!(num_parallel_tree, parse_positive_count),
    )
    .with_type("int", Number(1.0))
    .with_description("The number of trees per output in each round."),
    ParamSpec::new(
        "booster",
        &[Training],
        Validate(|raw| parse_enum::<BoosterKind>(raw).map(drop)),
    )
    .with_type(r#"{"gbtree", "dart"}"#, Text("gbtree"))
    .with_description(
        "The two values are equivalent. rate_drop or one_drop enables DART, in which each \
             round computes its gradients without a random subset of the earlier trees.",
    ),
    ParamSpec::new("rate_drop", &[Training], field!(dart.rate_drop, parse_probability))
        .with_type("float", Number(0.0))
        .with_description("The probability that DART drops each earlier tree in a round."),
    ParamSpec::new("skip_drop", &[Training], field!(dart.skip_drop, parse_probability))
        .with_type("float", Number(0.0))
        .with_description("The probability that DART skips dropout in a round."),
    ParamSpec::new("one_drop", &[Training], field!(dart.one_drop, parse_bool))
        .with_type("bool", Bool(false))
        .with_description(
            "Whether DART drops at least one tree in every round that does not skip dropout.",
        ),
    ParamSpec::new("sample_type", &[Training], field!(dart.sample_type, parse_enum))
        .with_type(r#"{"uniform", "weighted"}"#, Text("uniform"))
        .with_description(
            "With \"weighted\", DART drops each tree with a probability proportional to its \
             weight.",
        ),
    ParamSpec::new("normalize_type", &[Training], field!(dart.normalize_type, parse_enum))
        .with_type(r#"{"tree", "forest"}"#, Text("tree"))
        .with_description(
            "DART weights a new tree like each dropped tree (\"tree\"), or like all of them \
             together (\"forest\").",
        ),
    // Loss
    ParamSpec::new(
        "objective",
        &[Training],
        field!(objective, |raw| parse_option(raw, Objective::iter_options())),
    )
    .with_type("str", Unset)
    .with_description(
        "The loss to minimize, such as \"reg:squarederror\", \"binary:logistic\" or \
         \"multi:softprob\". The default depends on the interface.",
    ),
    ParamSpec::new(
        "num_class",
        &[Training],
        field!(num_class, |raw| parse_usize(raw, 1..=MAX_CLASS_COUNT).map(Some)),
    )
    .with_type("int", Unset)
    .with_description(
        "The number of classes. It is inferred from the labels, and is needed only if some \
         classes do not occur in y.",
    ),
    ParamSpec::new(
        "num_target",
        &[Training],
        field!(num_target, |raw| parse_usize(raw, 1..=MAX_CLASS_COUNT)),
    )
    .with_type("int", Unset)
    .with_description("The number of columns of y. By default it is inferred from the labels."),
    ParamSpec::new("scale_pos_weight", &[Training], field!(scale_pos_weight, parse_positive))
        .with_type("float", Number(1.0))
        .with_description(
            "The factor applied to the weight of rows labeled 1, or classes_[1], under the \
             logistic losses.",
        ),
    ParamSpec::new("class_weight", &[Data], PythonOnly)
        .with_mapping()
        .with_type(r#"dict or "balanced""#, Unset)
        .with_description(
            "The factors applied to the sample weights, by class label. It cannot be combined \
             with scale_pos_weight.",
        ),
    ParamSpec::new("quantile_alpha", &[Loss], field!(loss.quantile_alpha, parse_levels))
        .with_type("float or list of float", Unset)
        .with_description(
            "The quantile in [0, 1] for \"reg:quantileerror\", or an ascending list of \
             quantiles.",
        ),
    ParamSpec::new("expectile_alpha", &[Loss], field!(loss.expectile_alpha, parse_levels))
        .with_type("float or list of float", Unset)
        .with_description(
            "The expectile in [0, 1] for \"reg:expectileerror\", or an ascending list of \
             expectiles.",
        ),
    ParamSpec::new("huber_slope", &[Loss], field!(loss.huber_slope, parse_positive))
        .with_type("float", Number(1.0))
        .with_description(
            "The residual at which the pseudo-Huber loss changes from quadratic to linear.",
        ),
    ParamSpec::new(
        "tweedie_variance_power",
        &[Loss],
        field!(loss.tweedie_variance_power, |raw| parse_in_range(raw, 1.0..=2.0)),
    )
    .with_type("float", Number(1.5))
    .with_description("The variance power of the Tweedie loss, from 1 (Poisson) to 2 (gamma)."),
    ParamSpec::new("aft_loss_distribution", &[Loss], field!(loss.aft.distribution, parse_enum))
        .with_type(r#"{"normal", "logistic", "extreme"}"#, Text("normal"))
        .with_description("The distribution of the noise in ln(time) for \"survival:aft\"."),
    ParamSpec::new("aft_loss_distribution_scale", &[Loss], field!(loss.aft.scale, parse_positive))
        .with_type("float", Number(1.0))
        .with_description("The scale of aft_loss_distribution."),
    ParamSpec::new("lambdarank_pair_method", &[Loss], field!(loss.ranking.pair_method, parse_enum))
        .with_type(r#"{"topk", "mean"}"#, Text("topk"))
        .with_description(
            "\"topk\" pairs each top-ranked row with all rows below it. \"mean\" pairs each row \
             with rows of a different relevance, sampled with random_state.",
        ),
    ParamSpec::new(
        "lambdarank_num_pair_per_sample",
        &[Loss],
        field!(loss.ranking.num_pair_per_sample, |raw| parse_positive_count(raw).map(Some)),
    )
    .with_type("int", Unset)
    .with_description(
        "The number of top-ranked rows for \"topk\" (32 by default), or of sampled pairs per \
         row for \"mean\" (1 by default).",
    ),
    ParamSpec::new(
        "lambdarank_normalization",
        &[Loss],
        field!(loss.ranking.normalization, parse_bool),
    )
    .with_type("bool", Bool(true))
    .with_description(
        "Whether to normalize the gradients of a query by their sum, or for \"mean\" by the \
         number of pairs per row.",
    ),
    ParamSpec::new(
        "lambdarank_score_normalization",
        &[Loss],
        field!(loss.ranking.score_normalization, parse_bool),
    )
    .with_type("bool", Bool(true))
    .with_description(
        "Whether to divide the weight of a pair by the difference between its scores plus \
         0.01.",
    ),
    ParamSpec::new("ndcg_exp_gain", &[Loss], field!(loss.ranking.ndcg_exp_gain, parse_bool))
        .with_type("bool", Bool(true))
        .with_description(
            "Whether the NDCG gain is 2**relevance - 1. If False, the gain is the relevance \
             itself, which may then exceed 31.",
        ),
    // Input
    ParamSpec::new("feature_types", &[Data], PythonOnly)
        .with_type("sequence of str", Unset)
        .with_description(
            "\"c\" for each feature whose numbers are categories, and \"q\" for the others. By \
             default the types are inferred from the columns.",
        ),
    ParamSpec::new("unknown_category", &[Predict], field!(frontend.unknown_category, parse_enum))
        .with_type(r#"{"missing", "error"}"#, Text("missing"))
        .with_description(
            "Whether a category that did not occur in training is treated as missing or raises \
             an error.",
        ),
    ParamSpec::new("missing", &[Data, Predict], field!(frontend.missing, parse_number))
        .with_type("float", Unset)
        .with_description("A feature value that marks missing entries. NaN is always missing."),
    ParamSpec::new("sparse_absent", &[Data, Predict], field!(frontend.sparse_absent, parse_enum))
        .with_type(r#"{"zero", "missing"}"#, Text("zero"))
        .with_description("The value of an entry that a sparse matrix does not store."),
    // Evaluation
    ParamSpec::new("eval_metric", &[Report], PythonOnly)
        .with_type("str, callable or list of these", Unset)
        .with_description(
            "The metrics to compute on each evaluation set. The default is the metric of the \
             objective.",
        ),
    ParamSpec::new("disable_default_eval_metric", &[Report], PythonOnly)
        .with_type("bool", Bool(false))
        .with_description("Whether to compute only the metrics that are passed explicitly."),
    ParamSpec::new(
        "early_stopping_rounds",
        &[Fit],
        field!(frontend.early_stopping_rounds, parse_count_limit),
    )
    .with_type("int", Unset)
    .with_description("Training stops when the last metric has not improved for this many rounds."),
    ParamSpec::new(
        "validation_fraction",
        &[Data, Fit],
        Validate(|raw| parse_open_fraction(raw).map(drop)),
    )
    .with_type("float", Unset)
    .with_description(
        "The fraction of the rows to hold out for early stopping, instead of an eval_set.",
    ),
    ParamSpec::new("maximize", &[Fit], PythonOnly).with_type("bool", Unset).with_description(
        "Whether higher values of the metric are better. Built-in metrics define this, but \
         early stopping on a custom metric requires it.",
    ),
    ParamSpec::new("callbacks", &[Fit], PythonOnly)
        .with_type("list of gbrs.callback.TrainingCallback", Unset)
        .with_description("The callbacks to run during training."),
    ParamSpec::new("importance_type", &[Report], PythonOnly)
        .with_type(r#"{"gain", "weight", "cover", "total_gain", "total_cover"}"#, Text("gain"))
        .with_description("The statistic that the feature_importances_ of an estimator report."),
];
