//! Accumulates the feature contributions to a block of rows, one tree at a time.

use super::block::ShapBlock;
use super::quadrature::QuadratureRules;
use super::request::ShapMethod;
use super::tree::{QuadratureSize, ShapTree};
use crate::error::Result;
use crate::kernels::partition::bitset::iter_set_bits;
use crate::kernels::shap::tree_shap::{
    Contributions, LANE_COUNT, Lanes, PathStack, add_contributions, get_pair_index,
};
use crate::threads::Executor;

/// One thread's block of rows, their contributions, and scratch buffers.
#[derive(Default)]
pub(super) struct ShapAccumulator {
    pub block: ShapBlock,
    contributions: Contributions,
    stack: PathStack,
    /// For each split, the rows that satisfy its condition, whether or not they reach it.
    right_masks: Vec<u64>,
    /// For each slot, the rows that reach its node. Used only by the approximate method.
    node_row_masks: Vec<u64>,
}

impl ShapAccumulator {
    /// Estimates the size in bytes of the buffers that can be larger than the model.
    pub fn estimate_bytes(
        method: ShapMethod,
        column_count: usize,
        max_depth: usize,
        group_count: usize,
    ) -> u128 {
        let sum_count = column_count + count_pairs(method, column_count);
        let contribution_bytes = sum_count * group_count * size_of::<Lanes>();
        let stack_bytes = match method {
            ShapMethod::Approximate => 0,
            _ => PathStack::estimate_bytes(max_depth, group_count),
        };
        contribution_bytes as u128 + stack_bytes as u128
    }

    /// Zeroes the contributions to the block's rows, and resizes the buffers for trees of depth up
    /// to `max_depth`.
    pub fn reset(&mut self, method: ShapMethod, column_count: usize, max_depth: usize) {
        self.contributions.row_count = self.block.row_mask.count_ones() as usize;
        let group_count = self.contributions.group_count();
        let reset_sums = |sums: &mut Vec<Lanes>, sum_count: usize| {
            sums.clear();
            sums.resize(sum_count * group_count, Lanes::default());
        };
        reset_sums(&mut self.contributions.shap_values, column_count);
        reset_sums(&mut self.contributions.interactions, count_pairs(method, column_count));
        match method {
            ShapMethod::Approximate => self.node_row_masks.resize(2 * max_depth + 1, 0),
            _ => self.stack.resize(max_depth, group_count),
        }
    }

    /// Adds the SHAP values of `tree`, and its interaction values if they are requested.
    pub fn add_exact_contributions(
        &mut self,
        executor: &Executor,
        tree: &ShapTree,
        quadrature_rules: &QuadratureRules,
    ) -> Result<()> {
        let block = &self.block;
        let splits = tree.splits.iter().zip(&tree.split_infos);
        self.right_masks.clear();
        self.right_masks.extend(
            splits
                .map(|(split, info)| block.compute_right_mask(block.row_mask, split.column, info)),
        );
        let QuadratureSize { point_count, points_per_pass } = tree.get_quadrature_size();
        for points in quadrature_rules[&point_count].chunks(points_per_pass) {
            executor.check_cancelled()?;
            add_contributions(
                &tree.splits,
                &self.right_masks,
                points,
                &mut self.stack,
                &mut self.contributions,
            );
        }
        Ok(())
    }

    /// Adds the Saabas contributions of `tree`, skipping the subtrees that no row reaches.
    pub fn add_approximate_contributions(
        &mut self,
        executor: &Executor,
        tree: &ShapTree,
    ) -> Result<()> {
        executor.check_cancelled()?;
        self.node_row_masks[0] = self.block.row_mask;
        let group_count = self.contributions.group_count();
        let mut split_index = 0;
        while let Some((split, info)) =
            tree.splits.get(split_index).zip(tree.split_infos.get(split_index))
        {
            let row_mask = self.node_row_masks[split.slot as usize];
            if row_mask == 0 {
                split_index += info.subtree_split_count as usize;
                continue;
            }
            let right_mask = self.block.compute_right_mask(row_mask, split.column, info);
            self.node_row_masks[split.left_slot()..][..2]
                .copy_from_slice(&[row_mask ^ right_mask, right_mask]);
            let sums = &mut self.contributions.shap_values[split.column as usize * group_count..];
            for row in iter_set_bits(row_mask) {
                let side = (right_mask >> row & 1) as usize;
                sums[row / LANE_COUNT].0[row % LANE_COUNT] += info.expected_value_deltas[side];
            }
            split_index += 1;
        }
        Ok(())
    }

    /// Returns the contribution of `column` to `row` of the block.
    #[inline]
    pub fn get_shap_value(&self, column: usize, row: usize) -> f64 {
        let offset = column * self.contributions.group_count();
        self.contributions.shap_values[offset + row / LANE_COUNT].0[row % LANE_COUNT]
    }

    /// Returns the total interaction of two distinct columns for `row` of the block.
    #[inline]
    pub fn get_interaction(&self, column: usize, other_column: usize, row: usize) -> f64 {
        let offset = get_pair_index(column, other_column) * self.contributions.group_count();
        self.contributions.interactions[offset + row / LANE_COUNT].0[row % LANE_COUNT]
    }
}

/// Returns the number of column pairs that `method` computes an interaction for.
fn count_pairs(method: ShapMethod, column_count: usize) -> usize {
    match method {
        ShapMethod::Interactions => column_count * column_count.saturating_sub(1) / 2,
        _ => 0,
    }
}
