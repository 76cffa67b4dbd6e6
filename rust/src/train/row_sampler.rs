//! Row sampling: selects the rows that a tree is grown on, and weights their gradients.
//!
//! As in XGBoost, a row's random number depends on its index among all input rows, including those
//! of zero weight. It does not depend on the threads, batches or workers.

use super::norm_threshold::find_norm_threshold;
use crate::data::ActiveRows;
use crate::distributed::{Communicator, Shard};
use crate::error::Result;
use crate::grow::OutputGradients;
use crate::kernels::gradient::GradientPair;
use crate::kernels::run_vectorized;
use crate::params::{Params, SamplingMethod, TreeMethod};
use crate::random::{Lehmer63, MersenneTwister};
use crate::threads::Executor;

const BLOCK_ROW_COUNT: usize = 8192;
/// The throughput of a pass over the gradient norms.
const NORMS_PER_NS: usize = 4;
/// The factor for the squared hessian in a row's norm.
const HESSIAN_FACTOR: f32 = 0.1;
/// XGBoost raises a smaller norm threshold to this value.
const MIN_NORM_THRESHOLD: f32 = 1e-6;

/// The rows sampled for one tree.
pub(super) struct RowSample {
    /// 1 for each row that is not sampled.
    pub out_of_bag: Vec<u8>,
    /// The probability with which each row was sampled, or `None` under uniform sampling.
    probabilities: Option<Vec<f32>>,
}

pub(super) struct RowSampler<'a> {
    pub executor: &'a Executor,
    pub params: &'a Params,
    /// The location of all input rows in the table.
    pub input_shard: &'a Shard,
    pub active_rows: &'a ActiveRows,
}

impl RowSampler<'_> {
    /// Samples the active rows for a tree, or returns `None` if `subsample` excludes no row.
    pub fn sample_rows(
        &self,
        rng: &mut MersenneTwister,
        gradients: &[OutputGradients],
    ) -> Result<Option<RowSample>> {
        let sampling = self.params.sampling;
        let input_row_count = self.input_shard.total_row_count();
        let sample_size = (input_row_count as f32 * sampling.subsample) as usize;
        if sampling.subsample == 1.0 || sample_size >= input_row_count {
            return Ok(None);
        }
        let probabilities = match sampling.method {
            SamplingMethod::Uniform => None,
            SamplingMethod::GradientBased => {
                Some(self.compute_probabilities(sample_size, gradients)?)
            }
        };
        let out_of_bag = match (&probabilities, self.params.tree_method) {
            (None, TreeMethod::Exact) => self.sample_sequentially(rng),
            _ => self.sample_in_parallel(rng.next_u32(), probabilities.as_deref())?,
        };
        Ok(Some(RowSample { out_of_bag, probabilities }))
    }

    /// Returns the out-of-bag flags of the exact method, whose table is never distributed.
    ///
    /// XGBoost takes two outputs of the model's own generator for each row.
    fn sample_sequentially(&self, rng: &mut MersenneTwister) -> Vec<u8> {
        let limit = (f64::from(self.params.sampling.subsample) * (1u128 << 64) as f64) as u64;
        let input_row_count = self.input_shard.row_count();
        let mut out_of_bag = vec![0; input_row_count];
        let mut buffer = vec![[0; 2]; input_row_count.min(BLOCK_ROW_COUNT)];
        for flags in out_of_bag.chunks_mut(BLOCK_ROW_COUNT) {
            let outputs = &mut buffer[..flags.len()];
            rng.fill(outputs.as_flattened_mut());
            run_vectorized(
                #[inline(always)]
                || {
                    for (flag, &[low, high]) in flags.iter_mut().zip(&*outputs) {
                        *flag = u8::from(u64::from(high) << 32 | u64::from(low) >= limit);
                    }
                },
            );
        }
        match self.active_rows {
            ActiveRows::All => out_of_bag,
            ActiveRows::Subset(rows) => rows.iter().map(|&row| out_of_bag[row as usize]).collect(),
        }
    }

    /// Returns the out-of-bag flags. Each block of rows jumps ahead to its own random numbers.
    fn sample_in_parallel(&self, seed: u32, probabilities: Option<&[f32]>) -> Result<Vec<u8>> {
        let subsample = self.params.sampling.subsample;
        let row_count = self.active_rows.count_rows(self.input_shard.row_count());
        let mut out_of_bag = vec![0; row_count];
        // A block stays within one partition, so its global row indices are consecutive.
        let input_blocks = self.input_shard.partitions().iter().flat_map(|partition| {
            let end = partition.local_rows.end;
            let starts = partition.local_rows.clone().step_by(Lehmer63::LOOKAHEAD);
            starts.map(move |start| start..end.min(start + Lehmer63::LOOKAHEAD))
        });
        let mut remaining = &mut out_of_bag[..];
        let blocks = input_blocks.map(|input_rows| {
            let first_input_row = input_rows.start;
            let rows = self.active_rows.to_active_range(input_rows);
            let flags = remaining.split_off_mut(..rows.len()).expect("partitions cover the rows");
            (first_input_row, rows, flags)
        });
        self.executor.map(row_count, blocks, |(first_input_row, rows, flags)| {
            let rng =
                Lehmer63::new(seed).jump_ahead(self.input_shard.to_global_row(first_input_row));
            let probabilities = probabilities.map(|probabilities| &probabilities[rows.clone()]);
            match self.active_rows {
                ActiveRows::All => {
                    sample_block(rng.iter_outputs(), subsample, probabilities, flags)
                }
                ActiveRows::Subset(input_rows) => {
                    let get_output = |&row: &u32| rng.get_output(row as usize - first_input_row);
                    let outputs = input_rows[rows].iter().map(get_output);
                    sample_block(outputs, subsample, probabilities, flags);
                }
            }
            Ok(())
        })?;
        Ok(out_of_bag)
    }

    /// Computes the probabilities of minimal variance sampling, which sum to `sample_size`.
    fn compute_probabilities(
        &self,
        sample_size: usize,
        gradients: &[OutputGradients],
    ) -> Result<Vec<f32>> {
        let executor = self.executor;
        if sample_size == 0 {
            return Ok(vec![0.0; gradients[0].gradients.len()]);
        }
        let mut values = compute_gradient_norms(executor, gradients)?;
        let gathered_norms;
        let all_norms = if self.input_shard.is_local() {
            &values
        } else {
            gathered_norms = self.input_shard.communicator().all_gather(&values)?;
            &gathered_norms
        };
        let zero_count = self.input_shard.total_row_count() - all_norms.len();
        let threshold = find_norm_threshold(executor, all_norms, zero_count, sample_size)?;
        let threshold = threshold.max(MIN_NORM_THRESHOLD);
        executor.map(values.len() / NORMS_PER_NS, values.chunks_mut(BLOCK_ROW_COUNT), |block| {
            run_vectorized(
                #[inline(always)]
                || block.iter_mut().for_each(|norm| *norm = (*norm / threshold).min(1.0)),
            );
            Ok(())
        })?;
        Ok(values)
    }
}

/// Fills `out_of_bag` from one output of [`Lehmer63`] for each row.
fn sample_block(
    outputs: impl Iterator<Item = u64>,
    subsample: f32,
    probabilities: Option<&[f32]>,
    out_of_bag: &mut [u8],
) {
    const MODULUS: f32 = Lehmer63::MODULUS as f32;
    let rows = out_of_bag.iter_mut().zip(outputs);
    run_vectorized(
        #[inline(always)]
        || match probabilities {
            None => {
                let limit = (subsample * MODULUS) as i64;
                for (flag, output) in rows {
                    *flag = u8::from(output as i64 >= limit);
                }
            }
            Some(probabilities) => {
                for ((flag, output), probability) in rows.zip(probabilities) {
                    *flag = u8::from(output as i64 as f32 > probability * MODULUS);
                }
            }
        },
    );
}

/// Computes `sqrt(sum(g² + 0.1 h²))` over the outputs for each row, in `f32` as XGBoost does.
fn compute_gradient_norms(executor: &Executor, gradients: &[OutputGradients]) -> Result<Vec<f32>> {
    let row_count = gradients[0].gradients.len();
    let mut norms = vec![0.0f32; row_count];
    let blocks = norms.chunks_mut(BLOCK_ROW_COUNT).zip((0..).step_by(BLOCK_ROW_COUNT));
    executor.map(row_count * gradients.len(), blocks, |(norms, first_row)| {
        run_vectorized(
            #[inline(always)]
            || {
                for output in gradients {
                    for (sum, pair) in norms.iter_mut().zip(&output.gradients[first_row..]) {
                        *sum += pair.g * pair.g + HESSIAN_FACTOR * (pair.h * pair.h);
                    }
                }
                norms.iter_mut().for_each(|sum| *sum = sum.sqrt());
            },
        );
        Ok(())
    })?;
    Ok(norms)
}

impl RowSample {
    /// Removes the rows of `holdout_mask` from `sample`, where `None` stands for all rows.
    pub fn exclude_holdout(sample: Option<Self>, holdout_mask: Option<&[u8]>) -> Option<Self> {
        let Some(holdout_mask) = holdout_mask else { return sample };
        let mut sample = sample.unwrap_or_else(|| Self {
            out_of_bag: vec![0; holdout_mask.len()],
            probabilities: None,
        });
        for (flag, holdout_flag) in sample.out_of_bag.iter_mut().zip(holdout_mask) {
            *flag |= holdout_flag;
        }
        Some(sample)
    }

    /// Returns the factor for the weight of `row`, which is 0 if the row is not sampled.
    pub fn get_weight(&self, row: usize) -> f32 {
        let probability = self.probabilities.as_ref().map_or(1.0, |values| values[row]);
        compute_weight(self.out_of_bag[row], probability)
    }

    /// Multiplies `pairs`, which start at `first_row`, by the inverse-probability weights.
    pub fn apply_weights(&self, first_row: usize, pairs: &mut [GradientPair]) {
        let Some(probabilities) = &self.probabilities else { return };
        let row_states = probabilities[first_row..].iter().zip(&self.out_of_bag[first_row..]);
        let rows = pairs.iter_mut().zip(row_states);
        run_vectorized(
            #[inline(always)]
            || {
                for (pair, (&probability, &out_of_bag)) in rows {
                    let weight = compute_weight(out_of_bag, probability);
                    *pair = GradientPair { g: pair.g * weight, h: pair.h * weight };
                }
            },
        );
    }

    /// Returns whether rows were sampled with unequal probabilities.
    pub fn is_weighted(&self) -> bool {
        self.probabilities.is_some()
    }
}

#[inline(always)]
fn compute_weight(out_of_bag: u8, probability: f32) -> f32 {
    if out_of_bag == 0 { 1.0 / probability } else { 0.0 }
}

/// Copies `gradients` to `buffers`, and applies `reweight(index, first_row, pairs)` to each block.
///
/// `index` is the output's index in `gradients`.
pub(super) fn reweight_gradients<'a>(
    executor: &Executor,
    communicator: &Communicator,
    gradients: &[OutputGradients],
    buffers: &'a mut Vec<Vec<GradientPair>>,
    reweight: impl Fn(usize, usize, &mut [GradientPair]) + Sync,
) -> Result<Vec<OutputGradients<'a>>> {
    buffers.resize(gradients.len(), vec![]);
    let mut reweighted = Vec::with_capacity(gradients.len());
    for (index, (source, buffer)) in gradients.iter().zip(buffers).enumerate() {
        let row_count = source.gradients.len();
        buffer.resize(row_count, GradientPair { g: 0.0, h: 0.0 });
        let blocks = buffer.chunks_mut(BLOCK_ROW_COUNT).zip((0..).step_by(BLOCK_ROW_COUNT));
        let block_maxima = executor.map(row_count, blocks, |(pairs, first_row)| {
            pairs.copy_from_slice(&source.gradients[first_row..][..pairs.len()]);
            reweight(index, first_row, pairs);
            Ok(GradientPair::max_abs(pairs))
        })?;
        let mut max_abs = GradientPair::max_abs(&block_maxima);
        communicator.all_reduce_max_abs(std::slice::from_mut(&mut max_abs))?;
        reweighted.push(OutputGradients { gradients: buffer, max_abs, ..*source });
    }
    Ok(reweighted)
}
