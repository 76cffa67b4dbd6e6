//! Formats a tree exactly as XGBoost's `get_dump` does, except that categories appear as values.

use std::collections::HashMap;

use crate::data::AffineTransform;
use crate::model::{Ensemble, Node, NodeRef, NodeSplit, SplitCondition, Tree};

/// The number of significant digits that round-trips any value of the type.
const F32_DIGITS: usize = 9;
const F64_DIGITS: usize = 17;

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum DumpFormat {
    Text,
    Json,
}

/// The user-facing name and values of a feature.
pub struct FeatureLabel {
    pub name: String,
    pub transform: AffineTransform,
    /// The JSON representation of each category.
    pub categories: Vec<String>,
}

pub struct TreeFormatter<'a> {
    pub format: DumpFormat,
    pub with_stats: bool,
    /// Must contain every feature that the ensemble splits on.
    pub feature_labels: &'a HashMap<u32, FeatureLabel>,
    pub ensemble: &'a Ensemble,
}

/// The formatted parts of a split.
struct SplitDescription {
    /// JSON-escaped, without the enclosing quotes.
    feature_name: String,
    condition: String,
    yes_id: usize,
    no_id: usize,
    missing_id: usize,
}

impl TreeFormatter<'_> {
    pub fn format_tree(&self, tree: &Tree) -> String {
        match self.format {
            DumpFormat::Text => {
                tree.iter_preorder().map(|node| self.format_text_line(tree, node)).collect()
            }
            DumpFormat::Json => self.format_json_tree(tree),
        }
    }

    fn format_text_line(&self, tree: &Tree, NodeRef { id, depth, node }: NodeRef) -> String {
        let body = match &node.split {
            Some(split) => {
                let SplitDescription { feature_name, condition, yes_id, no_id, missing_id } =
                    self.describe_split(split);
                format!("[{feature_name}{condition}] yes={yes_id},no={no_id},missing={missing_id}")
            }
            None => format!("leaf={}", self.format_leaf_value(node)),
        };
        let stats: String =
            self.iter_stats(tree, node).map(|(key, value)| format!(",{key}={value}")).collect();
        format!("{}{id}:{body}{stats}\n", "\t".repeat(depth))
    }

    fn format_json_tree(&self, tree: &Tree) -> String {
        let make_indent = |depth: usize| "  ".repeat(depth + 1);
        let mut json = String::new();
        let mut nodes = tree.iter_preorder().peekable();
        while let Some(NodeRef { id, depth, node }) = nodes.next() {
            let stats: String = self
                .iter_stats(tree, node)
                .map(|(key, value)| format!(", \"{key}\": {value}"))
                .collect();
            json += &format!("{}{{ \"nodeid\": {id}, ", make_indent(depth));
            if let Some(split) = &node.split {
                let SplitDescription { feature_name, condition, yes_id, no_id, missing_id } =
                    self.describe_split(split);
                json += &format!(
                    "\"depth\": {depth}, \"split\": \"{feature_name}\", \
                     \"split_condition\": {condition}, \"yes\": {yes_id}, \"no\": {no_id}, \
                     \"missing\": {missing_id} {stats}, \"children\": [\n"
                );
                continue;
            }
            let padding = if self.with_stats { " " } else { "" };
            json += &format!("\"leaf\": {}{padding}{stats} }}", self.format_leaf_value(node));
            // Close each ancestor whose last descendant is this leaf.
            let next_depth = nodes.peek().map(|next| next.depth);
            for ancestor_depth in (next_depth.unwrap_or(0)..depth).rev() {
                json += &format!("\n{}]}}", make_indent(ancestor_depth));
            }
            if next_depth.is_some() {
                json += ", \n";
            }
        }
        json
    }

    fn describe_split(&self, split: &NodeSplit) -> SplitDescription {
        let label = &self.feature_labels[&split.feature];
        let quoted_name = serde_json::Value::from(label.name.as_str()).to_string();
        let [left_id, right_id] = split.children();
        // "Yes" means less than the threshold, or a member of the category set.
        let yes_is_left = split.threshold().is_some();
        SplitDescription {
            feature_name: quoted_name[1..quoted_name.len() - 1].to_owned(),
            condition: self.format_condition(&split.condition, label),
            yes_id: if yes_is_left { left_id } else { right_id },
            no_id: if yes_is_left { right_id } else { left_id },
            missing_id: if split.default_left { left_id } else { right_id },
        }
    }

    fn format_condition(&self, condition: &SplitCondition, label: &FeatureLabel) -> String {
        match condition {
            SplitCondition::Threshold(threshold) => {
                let is_identity = label.transform == AffineTransform::IDENTITY;
                let digit_count = if is_identity { F32_DIGITS } else { F64_DIGITS };
                let number = match (*threshold, self.format) {
                    (f32::NEG_INFINITY, DumpFormat::Text) => "-inf".into(),
                    (f32::NEG_INFINITY, DumpFormat::Json) => "-Infinity".into(),
                    // An infinite feature value is clamped to the same bound.
                    _ => format_float(label.transform.decode(threshold.min(f32::MAX)), digit_count),
                };
                match self.format {
                    DumpFormat::Text => format!("<{number}"),
                    DumpFormat::Json => number,
                }
            }
            SplitCondition::Categories(set) => {
                let values: Vec<_> =
                    set.iter().map(|category| &*label.categories[category as usize]).collect();
                match self.format {
                    DumpFormat::Text => format!(":{{{}}}", values.join(",")),
                    DumpFormat::Json => format!("[{}]", values.join(", ")),
                }
            }
        }
    }

    fn format_leaf_value(&self, leaf: &Node) -> String {
        format_float(self.ensemble.unscale_value(leaf), F32_DIGITS)
    }

    /// Yields the name and formatted value of each statistic of `node`, if `with_stats` is set.
    fn iter_stats(&self, tree: &Tree, node: &Node) -> impl Iterator<Item = (&'static str, String)> {
        let gain =
            node.split.as_ref().map(|split| ("gain", self.ensemble.unscale_gain(tree, split)));
        gain.into_iter()
            .chain([("cover", f64::from(node.cover))])
            .filter(|_| self.with_stats)
            .map(|(key, value)| (key, format_float(value, F32_DIGITS)))
    }
}

/// Formats `value` as C's `%.{digit_count}g` does. Infinities print as the largest finite values.
fn format_float(value: f64, digit_count: usize) -> String {
    let value = value.clamp(f64::MIN, f64::MAX);
    let scientific = format!("{value:.*e}", digit_count - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("a finite number has an exponent");
    let exponent: i32 = exponent.parse().expect("an exponent is an integer");
    if (-4..digit_count as i32).contains(&exponent) {
        let decimal_count = (digit_count as i32 - 1 - exponent) as usize;
        trim_trailing_zeros(&format!("{value:.decimal_count$}")).to_owned()
    } else {
        format!("{}e{exponent:+03}", trim_trailing_zeros(mantissa))
    }
}

fn trim_trailing_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_float_matches_printf() {
        let cases: &[(f32, &str)] = &[
            (0.0, "0"),
            (-0.0, "-0"),
            (100.0, "100"),
            (0.6, "0.600000024"),
            (1e-4, "9.99999975e-05"),
            (0.00025, "0.000250000012"),
            (123_456_792.0, "123456792"),
            (1e9, "1e+09"),
        ];
        for &(value, expected) in cases {
            assert_eq!(format_float(value.into(), F32_DIGITS), expected);
        }
    }
}
