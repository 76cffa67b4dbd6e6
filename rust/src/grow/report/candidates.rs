//! Scores every split of a node on one feature, for a report.

use super::feature_stats::{FeatureStats, NonMissingStats, ValueRange};
use crate::grow::evaluator::SplitEvaluator;
use crate::grow::split::categorical::{CategoryOrder, CategorySplit};
use crate::grow::split::rules::{Constraint, MultiOutputSplitRules, NodeOutput, SplitRules};
use crate::kernels::gradient::{BinStats, ExtendedSum};
use crate::model::SplitCondition;

/// The statistics of a set of rows for one output. The field names are Python dict keys.
#[derive(Clone, Copy)]
#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct NodeStats {
    pub row_count: usize,
    pub residual_sum: f64,
    pub cover: f32,
    /// The node score.
    pub similarity: f32,
}

/// One candidate split. The field names are Python dict keys.
#[derive(Clone)]
#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct CandidateReport {
    pub feature: usize,
    pub condition: SplitCondition,
    /// The index in the enumeration order of the feature's candidates.
    pub index: usize,
    pub default_left: bool,
    /// Whether any row of the node has a missing value in the feature.
    pub has_missing: bool,
    /// The left child, for each output.
    pub left: Vec<NodeStats>,
    /// The right child, for each output.
    pub right: Vec<NodeStats>,
    pub gain: f32,
    /// The name of the parameter that forbids this split.
    pub blocked_by: Option<&'static str>,
    /// Whether this is the node's best valid split.
    pub is_best: bool,
}

#[derive(Default)]
pub(super) struct FeatureCandidates {
    pub candidate_count: usize,
    /// The candidates with the highest gains, valid or not, in descending order of gain.
    pub top_candidates: Vec<CandidateReport>,
    pub best_valid: Option<CandidateReport>,
}

impl FeatureCandidates {
    fn sort_and_truncate(&mut self, max_candidates: usize) {
        self.top_candidates.sort_by(|first, second| second.gain.total_cmp(&first.gain));
        self.top_candidates.truncate(max_candidates);
    }
}

/// An unscored split, with the left child of one output.
struct RawCandidate {
    left: ExtendedSum,
    default_left: bool,
    condition: CandidateCondition,
}

#[derive(Clone, Copy)]
enum CandidateCondition {
    Threshold(f32),
    Categories(CategorySplit),
}

enum NodeRules<'a> {
    SingleOutput(SplitRules),
    MultiOutput(MultiOutputSplitRules<'a>),
}

impl<'a> NodeRules<'a> {
    fn new(evaluator: &'a SplitEvaluator, outputs: &'a [NodeOutput], row_count: usize) -> Self {
        match *outputs {
            [NodeOutput { sum, bounds }] => {
                Self::SingleOutput(SplitRules::new(evaluator.with_bounds(bounds), sum, row_count))
            }
            _ => Self::MultiOutput(MultiOutputSplitRules::new(evaluator, outputs, row_count)),
        }
    }

    /// Computes the gain of a split from its `left` child for each output.
    fn compute_gain(&self, monotone_sign: i8, left: &[ExtendedSum]) -> f32 {
        match self {
            Self::SingleOutput(rules) => rules.compute_gain(left[0].sum),
            Self::MultiOutput(rules) => {
                rules.compute_gain(monotone_sign, left.iter().map(|stats| stats.sum))
            }
        }
    }

    fn check_split(&self, monotone_sign: i8, left: &[ExtendedSum]) -> Result<(), Constraint> {
        match self {
            Self::SingleOutput(rules) => {
                rules.check_child_sizes(left[0])?;
                rules.check_monotonicity(monotone_sign, left[0].sum)
            }
            Self::MultiOutput(rules) => {
                let left_sum = left.iter().map(|stats| stats.sum).sum();
                rules.check_child_sizes(left_sum, left[0].row_count())
            }
        }
    }
}

/// Enumerates and scores the candidate splits of one node.
pub(super) struct CandidateEnumerator {
    pub evaluator: SplitEvaluator,
    /// The node's sum and monotone bounds for each output.
    pub node_outputs: Vec<NodeOutput>,
    /// The node's statistics for each output.
    pub node_totals: Vec<ExtendedSum>,
    pub max_candidates: usize,
}

impl CandidateEnumerator {
    /// Converts the fixed-point statistics of each output to their reported form.
    pub fn describe_outputs(&self, outputs: &[ExtendedSum]) -> Vec<NodeStats> {
        let describe_output = |(stats, node): (&ExtendedSum, &NodeOutput)| {
            let evaluator = self.evaluator.with_bounds(node.bounds);
            NodeStats {
                row_count: stats.row_count as usize,
                residual_sum: evaluator.compute_residual_sum(stats.sum),
                cover: evaluator.compute_cover(stats.sum),
                // Adding 0.0 turns -0.0 into 0.0.
                similarity: evaluator.compute_score(stats.sum) as f32 + 0.0,
            }
        };
        outputs.iter().zip(&self.node_outputs).map(describe_output).collect()
    }

    /// Scores the splits on `feature`, given its statistics for each output.
    ///
    /// The order is that of the split finders, so the first of equal gains is the one they select.
    pub fn score_feature(
        &self,
        feature: usize,
        monotone_sign: i8,
        outputs: &[FeatureStats],
    ) -> FeatureCandidates {
        let row_count = self.node_totals[0].row_count;
        let rules = NodeRules::new(&self.evaluator, &self.node_outputs, row_count as usize);
        let order = self.order_categories(outputs);
        let candidates_by_output: Vec<_> = (outputs.iter().zip(&self.node_totals))
            .map(|(stats, &total)| enumerate_candidates(stats, total, &order))
            .collect();

        let mut result = FeatureCandidates::default();
        let mut min_top_gain = f32::NEG_INFINITY;
        let mut left = vec![];
        for (index, candidate) in candidates_by_output[0].iter().enumerate() {
            let next_left = candidates_by_output.iter().map(|candidates| candidates[index].left);
            // An empty category only repeats the previous split.
            let is_categorical = matches!(candidate.condition, CandidateCondition::Categories(_));
            if is_categorical && next_left.clone().eq(left.iter().copied()) {
                continue;
            }
            left.clear();
            left.extend(next_left);
            let gain = rules.compute_gain(monotone_sign, &left);
            // The split finders also skip an empty child and a non-finite gain.
            if !(1..row_count).contains(&left[0].row_count) || !gain.is_finite() {
                continue;
            }
            let violation = rules.check_split(monotone_sign, &left).err();
            let create_report = || CandidateReport {
                feature,
                condition: match candidate.condition {
                    CandidateCondition::Threshold(threshold) => {
                        SplitCondition::Threshold(threshold)
                    }
                    CandidateCondition::Categories(split) => {
                        SplitCondition::Categories(order.get_right_categories(split))
                    }
                },
                index,
                default_left: candidate.default_left,
                has_missing: outputs[0].missing.row_count > 0,
                left: self.describe_outputs(&left),
                right: self.describe_outputs(&self.compute_right_child(&left)),
                gain,
                blocked_by: violation.map(Constraint::get_param_name),
                is_best: false,
            };

            result.candidate_count += 1;
            if violation.is_none() && result.best_valid.as_ref().is_none_or(|best| gain > best.gain)
            {
                result.best_valid = Some(create_report());
            }
            if gain > min_top_gain {
                result.top_candidates.push(create_report());
                if result.top_candidates.len() / 2 >= self.max_candidates {
                    result.sort_and_truncate(self.max_candidates);
                    min_top_gain = result.top_candidates[self.max_candidates - 1].gain;
                }
            }
        }
        result.sort_and_truncate(self.max_candidates);
        result
    }

    fn compute_right_child(&self, left: &[ExtendedSum]) -> Vec<ExtendedSum> {
        self.node_totals.iter().zip(left).map(|(&total, &left)| total - left).collect()
    }

    /// Orders the categories of a feature. The order is empty for a numeric feature.
    fn order_categories(&self, outputs: &[FeatureStats]) -> CategoryOrder {
        let get_categories = |output_index: usize| match &outputs[output_index].non_missing {
            NonMissingStats::Categorical(categories) => &categories[..],
            NonMissingStats::Numeric { .. } => &[],
        };
        CategoryOrder::new(
            &self.evaluator,
            get_categories(0).len(),
            &self.node_outputs,
            !outputs[0].missing.is_empty(),
            |output_index, category| get_categories(output_index)[category],
        )
    }
}

/// Enumerates the splits of one output in XGBoost's order.
fn enumerate_candidates(
    stats: &FeatureStats,
    node_total: ExtendedSum,
    order: &CategoryOrder,
) -> Vec<RawCandidate> {
    let mut candidates = vec![];
    match &stats.non_missing {
        NonMissingStats::Numeric { ranges, directions } => {
            for default_left in directions.iter_default_left() {
                append_numeric_candidates(ranges, node_total, default_left, &mut candidates);
            }
        }
        NonMissingStats::Categorical(categories) => {
            let get_stats = |category: usize| categories[category];
            order.for_each_split(get_stats, node_total, stats.missing, |split, left| {
                let condition = CandidateCondition::Categories(split);
                candidates.push(RawCandidate { left, default_left: split.default_left, condition });
            });
        }
    }
    candidates
}

/// Appends the splits that move `ranges` one by one to the side without the missing values.
fn append_numeric_candidates(
    ranges: &[ValueRange],
    node_total: ExtendedSum,
    default_left: bool,
    candidates: &mut Vec<RawCandidate>,
) {
    let mut push_candidate = |left, threshold| {
        let condition = CandidateCondition::Threshold(threshold);
        candidates.push(RawCandidate { left, default_left, condition });
    };
    if default_left {
        let mut left = node_total;
        for range in ranges.iter().rev() {
            left = left - range.stats;
            push_candidate(left, range.lower_threshold);
        }
    } else {
        let mut left = ExtendedSum::default();
        for range in ranges {
            left = left + range.stats;
            push_candidate(left, range.upper_threshold);
        }
    }
}
