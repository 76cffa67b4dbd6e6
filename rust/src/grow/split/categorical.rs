//! Enumerates the splits of a categorical feature as XGBoost does. Every finder uses this order.
//!
//! With fewer than `max_cat_to_onehot` categories, each category goes right alone. Otherwise the
//! categories are sorted by `-G / H`; the lowest 1, 2, ... go right, and then the highest 1, 2, ...
//! go left. Missing values go to the side of the remaining categories. With several outputs, the
//! sort key is the dot product of the category's ratios and the node's.

use super::candidate::SplitCandidate;
use super::rules::NodeOutput;
use crate::data::CategorySet;
use crate::grow::evaluator::SplitEvaluator;
use crate::kernels::gradient::{BinStats, GradientSum};
use crate::kernels::to_sort_key;

/// One split of a [`CategoryOrder`].
#[derive(Clone, Copy)]
pub(crate) struct CategorySplit {
    pub default_left: bool,
    /// For a one-hot split, the category that goes right. For a partition, the number of lowest
    /// categories that go right if `default_left`, and otherwise of highest ones that go left.
    selector: u32,
}

/// The categories of a node in the order in which splits select them.
pub(crate) struct CategoryOrder {
    category_count: usize,
    enumeration: Enumeration,
}

enum Enumeration {
    OneHot {
        /// The categories that give distinct splits, in ascending order.
        categories: Vec<u32>,
        has_missing: bool,
    },
    Partition(ExtremeCategories),
}

struct ExtremeCategories {
    /// In ascending order of sort key.
    lowest: Vec<u32>,
    /// In descending order of sort key.
    highest: Vec<u32>,
}

impl CategoryOrder {
    /// Orders the categories of a node with any number of `outputs`. `get_stats` takes an output
    /// and a category.
    pub fn new<T: BinStats>(
        evaluator: &SplitEvaluator,
        category_count: usize,
        outputs: &[NodeOutput],
        has_missing: bool,
        get_stats: impl Fn(usize, usize) -> T,
    ) -> Self {
        let get_sum = |output_index, category| get_stats(output_index, category).sum();
        if evaluator.params.uses_one_hot_splits(category_count) {
            let is_empty = |category| {
                (0..outputs.len()).all(|output_index| get_stats(output_index, category).is_empty())
            };
            Self::for_one_hot(category_count, has_missing, is_empty)
        } else if outputs.len() == 1 {
            Self::for_partitions(evaluator, category_count, |category| get_sum(0, category))
        } else {
            Self::for_multi_output_partitions(evaluator, category_count, outputs, get_sum)
        }
    }

    fn for_one_hot(
        category_count: usize,
        has_missing: bool,
        is_empty: impl Fn(usize) -> bool,
    ) -> Self {
        // Every empty category separates the missing values from the rest, and the first wins.
        let first_empty = (0..category_count).find(|&category| is_empty(category));
        let categories = (0..category_count)
            .filter(|&category| Some(category) == first_empty || !is_empty(category))
            .map(|category| category as u32)
            .collect();
        Self { category_count, enumeration: Enumeration::OneHot { categories, has_missing } }
    }

    /// Orders the categories of a single-output node for partition splits.
    pub fn for_partitions(
        evaluator: &SplitEvaluator,
        category_count: usize,
        get_sum: impl Fn(usize) -> GradientSum,
    ) -> Self {
        let get_weight = |category| evaluator.compute_unregularized_weight(get_sum(category));
        let create_key =
            |weight: f32, category: usize| u64::from(to_sort_key(weight)) << 32 | category as u64;
        Self::from_weights(evaluator, category_count, get_weight, create_key)
    }

    fn for_multi_output_partitions(
        evaluator: &SplitEvaluator,
        category_count: usize,
        outputs: &[NodeOutput],
        get_sum: impl Fn(usize, usize) -> GradientSum,
    ) -> Self {
        let mut dot_products = vec![0.0; category_count];
        for (output_index, node) in outputs.iter().enumerate() {
            let node_weight = evaluator.compute_unregularized_weight(node.sum);
            for (category, dot_product) in dot_products.iter_mut().enumerate() {
                let weight =
                    evaluator.compute_unregularized_weight(get_sum(output_index, category));
                *dot_product += f64::from(node_weight * weight);
            }
        }
        let create_key = |weight: f64, category: usize| {
            let bits = weight.to_bits();
            let sort_key = if weight.is_sign_negative() { !bits } else { bits | 1 << 63 };
            u128::from(sort_key) << 32 | category as u128
        };
        Self::from_weights(evaluator, category_count, |category| dot_products[category], create_key)
    }

    /// Finds the categories at each end of a stable sort by weight, without a full sort.
    ///
    /// `create_key` returns an integer that sorts by weight, with the category in its low 32 bits.
    fn from_weights<Weight: Copy + Default + PartialEq, Key: Copy + Ord + Into<u128>>(
        evaluator: &SplitEvaluator,
        category_count: usize,
        get_weight: impl Fn(usize) -> Weight,
        create_key: impl Fn(Weight, usize) -> Key,
    ) -> Self {
        let limit = category_count.min(evaluator.params.max_cat_threshold).saturating_sub(1);
        let zero = Weight::default();
        let mut keys = Vec::with_capacity(category_count);
        let mut zero_weight_categories = Vec::with_capacity(category_count);
        for category in 0..category_count {
            let weight = get_weight(category);
            if weight == zero {
                zero_weight_categories.push(category);
            } else {
                keys.push(create_key(weight, category));
            }
        }

        // Among thousands of categories, most are empty in a deep node and tie at weight 0. Only
        // the first and the last `limit` of those can be extreme.
        if zero_weight_categories.len() > 2 * limit {
            zero_weight_categories.drain(limit..zero_weight_categories.len() - limit);
        }
        keys.extend(zero_weight_categories.into_iter().map(|category| create_key(zero, category)));

        if limit > 0 && keys.len() > 4 * limit {
            let middle_count = keys.len() - 2 * limit;
            let (_, _, higher_keys) = keys.select_nth_unstable(limit);
            higher_keys.select_nth_unstable(middle_count - 1);
            keys.drain(limit..limit + middle_count);
        }
        keys.sort_unstable();
        let categories = keys.iter().map(|&key| key.into() as u32);
        let extremes = ExtremeCategories {
            lowest: categories.clone().take(limit).collect(),
            highest: categories.rev().take(limit).collect(),
        };
        Self { category_count, enumeration: Enumeration::Partition(extremes) }
    }

    /// Calls `visit` with each split and the statistics of its left child, in XGBoost's order.
    /// `total` covers the whole node, including `missing`.
    pub fn for_each_split<T: BinStats>(
        &self,
        get_stats: impl Fn(usize) -> T,
        total: T,
        missing: T,
        mut visit: impl FnMut(CategorySplit, T),
    ) {
        match &self.enumeration {
            Enumeration::OneHot { categories, has_missing } => {
                for &category in categories {
                    let remaining = total - get_stats(category as usize);
                    visit(CategorySplit { default_left: true, selector: category }, remaining);
                    if *has_missing {
                        let split = CategorySplit { default_left: false, selector: category };
                        visit(split, remaining - missing);
                    }
                }
            }
            Enumeration::Partition(ExtremeCategories { lowest, highest }) => {
                for (categories, default_left) in [(lowest, true), (highest, false)] {
                    let mut selected = T::zeroed();
                    for (&category, count) in categories.iter().zip(1..) {
                        selected = selected + get_stats(category as usize);
                        let left = if default_left { total - selected } else { selected };
                        visit(CategorySplit { default_left, selector: count }, left);
                    }
                }
            }
        }
    }

    pub fn get_right_categories(&self, split: CategorySplit) -> CategorySet {
        let Enumeration::Partition(ExtremeCategories { lowest, highest }) = &self.enumeration
        else {
            return CategorySet::from_members(self.category_count, [split.selector]);
        };
        let count = split.selector as usize;
        if split.default_left {
            CategorySet::from_members(self.category_count, lowest[..count].iter().copied())
        } else {
            CategorySet::from_complement(self.category_count, highest[..count].iter().copied())
        }
    }

    pub fn create_candidate(
        &self,
        feature: usize,
        split: CategorySplit,
        left_sum: GradientSum,
        gain: f32,
    ) -> SplitCandidate {
        let right_categories = self.get_right_categories(split);
        SplitCandidate::from_categories(
            feature,
            split.default_left,
            right_categories,
            left_sum,
            gain,
        )
    }
}
