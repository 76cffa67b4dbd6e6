//! Sets of categories. The categories of a feature are numbered consecutively from 0.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::kernels::partition::bitset::iter_set_bits;

/// The number of categories of each categorical feature. Numeric features have no entry.
pub type CategoryCounts = BTreeMap<usize, usize>;

/// A bitset over the categories of one feature.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CategorySet {
    words: Arc<[u64]>,
}

impl CategorySet {
    /// Creates the set of `members`, which must be distinct and less than `category_count`.
    pub fn from_members(category_count: usize, members: impl IntoIterator<Item = u32>) -> Self {
        Self::from_toggled_words(vec![0; category_count.div_ceil(64)], members)
    }

    /// Creates the set of all `category_count` categories except the distinct `excluded` ones.
    pub fn from_complement(category_count: usize, excluded: impl IntoIterator<Item = u32>) -> Self {
        let make_full_word = |start: usize| u64::MAX >> (start + 64).saturating_sub(category_count);
        let words = (0..category_count).step_by(64).map(make_full_word).collect();
        Self::from_toggled_words(words, excluded)
    }

    fn from_toggled_words(mut words: Vec<u64>, toggled: impl IntoIterator<Item = u32>) -> Self {
        for category in toggled {
            words[category as usize / 64] ^= 1 << (category % 64);
        }
        Self { words: words.into() }
    }

    #[inline(always)]
    pub fn contains(&self, category: u32) -> bool {
        self.words.get(category as usize / 64).is_some_and(|word| word >> (category % 64) & 1 == 1)
    }

    /// Yields the members in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.words.iter().zip((0..).step_by(64)).flat_map(|(&word, start)| {
            iter_set_bits(word).map(move |bit_index| start + bit_index as u32)
        })
    }
}
