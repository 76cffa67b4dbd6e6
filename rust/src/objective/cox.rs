//! Cox proportional hazards loss: the negative log partial likelihood, with Breslow's ties.
//!
//! The risk set of row `i` contains all rows whose time is no earlier than that of `i`. With
//! `δᵢ = 1` for an event and 0 for a censored row:
//!
//! ```text
//! Rᵢ = Σ exp(mⱼ) over the risk set of i
//! L  = Σ δᵢ·ln(Rᵢ / exp(mᵢ))
//! gᵢ = exp(mᵢ)·Aᵢ - δᵢ                  Aᵢ = Σ δₖ / Rₖ  over k ≤ i, in time order
//! hᵢ = exp(mᵢ)·Aᵢ - exp(2mᵢ)·Bᵢ         Bᵢ = Σ δₖ / Rₖ² over k ≤ i, in time order
//! ```
//!
//! As in XGBoost, `Aᵢ` and `Bᵢ` omit the tied events after `i`. The gradients then have a negative
//! sum, so the margins rise in every round until `exp(m)` overflows. gbrs intervenes in two steps,
//! which `test_cox_predictions_stay_finite_with_tied_times` pins:
//!
//! - While a margin exceeds [`MAX_BIASED_MARGIN`], the sums include all tied events.
//! - While one exceeds [`MAX_MARGIN`], each `gᵢ` gains `excess·hᵢ`. The next tree then shifts all
//!   margins down together, which does not change `L`.
//!
//! The rows are sorted by time once, and a "position" is an index into that order. The cumulative
//! sums are computed in blocks of fixed size, each offset by the totals of the other blocks, so
//! the results are bitwise identical for any thread count.

use std::sync::{Mutex, MutexGuard, OnceLock};

use super::permutation::InversePermutation;
use crate::error::Result;
use crate::kernels::gradient::{GradientPair, max_abs};
use crate::kernels::math::exp::exp;
use crate::kernels::math::special::{exp64, ln};
use crate::kernels::run_vectorized;
use crate::threads::Executor;

const ROWS_PER_BLOCK: usize = 4096;
/// The margin above which the gradients are exact for tied times.
const MAX_BIASED_MARGIN: f32 = 50.0;
/// The margin above which the gradients shift the margins down. `exp` overflows f32 at 88.7, and a
/// new row can have a higher margin than any training row.
const MAX_MARGIN: f32 = 60.0;
/// The bound on `|m|` inside the exponential, at which `exp(2m)` and `1 / R²` are still finite.
const MAX_EXPONENT: f32 = 300.0;

/// The Cox loss of a set of rows, shared by the objective and its metric.
pub(crate) struct CoxLoss {
    /// The row at each position. The sort is stable.
    sorted_rows: Vec<u32>,
    /// Whether the row at each position is an event.
    event_mask: Vec<bool>,
    /// For each position, the first position with the same time.
    risk_set_starts: Vec<u32>,
    /// The number of events with each time, at the first position with that time, and 0 elsewhere.
    tied_event_counts: OnceLock<Vec<u32>>,
    positions: InversePermutation,
    /// Reused across rounds, because the page faults of a new allocation cost more than the sums.
    buffers: Mutex<CoxBuffers>,
}

#[derive(Default)]
struct CoxBuffers {
    risk_sums: RiskSums,
    /// Indexed by position.
    sorted_gradients: Vec<GradientPair>,
}

/// The hazards for one set of margins, and their suffix sums.
#[derive(Default)]
struct RiskSums {
    /// `exp(m)` at each position.
    hazards: Vec<f64>,
    /// For each position, the sum of the hazards from there to the end of its block.
    suffix_sums: Vec<f64>,
    /// For each block, the sum of the hazards in all later blocks.
    block_offsets: Vec<f64>,
    /// The error in XGBoost's `R`. XGBoost adds up f32 hazards, and then subtracts f64 hazards.
    rounding_error: f64,
    /// The highest margin, or 0 if all are negative.
    max_margin: f32,
}

/// The sums `A` and `B` of the module documentation.
#[derive(Clone, Copy, Default)]
struct InverseRiskSums {
    sum: f64,
    square_sum: f64,
}

impl InverseRiskSums {
    #[inline]
    fn add_events(self, event_count: f64, inverse_risk: f64) -> Self {
        let term = event_count * inverse_risk;
        Self { sum: self.sum + term, square_sum: self.square_sum + term * inverse_risk }
    }

    fn add_sums(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, square_sum: self.square_sum + other.square_sum }
    }
}

impl CoxLoss {
    /// Sorts the rows by time, and omits those with zero weight. Each label is a time, negated if
    /// the row is censored.
    pub fn new(labels: &[f32], weights: Option<&[f32]>) -> Self {
        let has_weight = |row: &u32| weights.is_none_or(|weights| weights[*row as usize] > 0.0);
        // The time is in the high half of a key, and the row is in the low half.
        let make_sort_key =
            |row: u32| u64::from(labels[row as usize].abs().to_bits()) << 32 | u64::from(row);
        let mut keys: Vec<_> =
            (0..labels.len() as u32).filter(has_weight).map(make_sort_key).collect();
        keys.sort_unstable();

        let sorted_rows: Vec<_> = keys.iter().map(|&key| key as u32).collect();
        let mut risk_set_starts = vec![];
        for tied_keys in keys.chunk_by(|a, b| a >> 32 == b >> 32) {
            let start = risk_set_starts.len();
            risk_set_starts.resize(start + tied_keys.len(), start as u32);
        }
        let positions = InversePermutation::new(sorted_rows.iter().copied(), labels.len());
        let event_mask = sorted_rows.iter().map(|&row| labels[row as usize] > 0.0).collect();
        Self {
            sorted_rows,
            event_mask,
            risk_set_starts,
            tied_event_counts: OnceLock::new(),
            positions,
            buffers: Mutex::default(),
        }
    }

    /// Computes the gradients of all rows, and returns the maximum `|g|` and `|h|`.
    ///
    /// As in XGBoost, a weight multiplies the gradient pair of its row, and does not affect `R`.
    pub fn compute_gradients(
        &self,
        executor: &Executor,
        margins: &[f32],
        weights: Option<&[f32]>,
        gradients: &mut [GradientPair],
    ) -> Result<GradientPair> {
        let CoxBuffers { risk_sums, sorted_gradients } = &mut *self.lock_buffers();
        self.update_risk_sums(executor, margins, risk_sums)?;

        let margin_excess = f64::from((risk_sums.max_margin - MAX_MARGIN).max(0.0));
        let tied_event_counts = (risk_sums.max_margin > MAX_BIASED_MARGIN)
            .then(|| self.tied_event_counts.get_or_init(|| self.count_tied_events()));
        let get_event_count = |position: usize| match tied_event_counts {
            Some(counts) => f64::from(counts[position]),
            None => f64::from(self.event_mask[position]),
        };
        let cost_ns = 3 * self.sorted_rows.len();
        let block_totals = executor.map(cost_ns, self.iter_block_starts(), |start| {
            let mut sums = InverseRiskSums::default();
            for (inverse_risk, position) in
                self.compute_inverse_risks(risk_sums, start).into_iter().zip(start..)
            {
                sums = sums.add_events(get_event_count(position), inverse_risk);
            }
            Ok(sums)
        })?;
        let initial_sums = block_totals.iter().scan(InverseRiskSums::default(), |sums, &total| {
            Some(std::mem::replace(sums, sums.add_sums(total)))
        });

        sorted_gradients.resize(self.sorted_rows.len(), GradientPair { g: 0.0, h: 0.0 });
        let blocks = sorted_gradients.chunks_mut(ROWS_PER_BLOCK).zip(self.iter_block_starts());
        executor.map(cost_ns, blocks.zip(initial_sums), |((block, start), mut sums)| {
            let inverse_risks = self.compute_inverse_risks(risk_sums, start);
            for ((pair, inverse_risk), position) in block.iter_mut().zip(inverse_risks).zip(start..)
            {
                sums = sums.add_events(get_event_count(position), inverse_risk);
                let hazard = risk_sums.hazards[position];
                let weight = self.get_weight(weights, position);
                let h = (hazard * sums.sum - hazard * hazard * sums.square_sum).max(0.0);
                let g =
                    hazard * sums.sum - f64::from(self.event_mask[position]) + margin_excess * h;
                *pair = GradientPair { g: (g * weight) as f32, h: (h * weight) as f32 };
            }
            Ok(())
        })?;
        self.positions.gather_gradients(executor, sorted_gradients, gradients)
    }

    /// Computes the weighted mean loss of the events: `Σ w·δ·ln(R / exp(m)) / Σ w·δ`.
    pub fn compute_mean_loss(
        &self,
        executor: &Executor,
        margins: &[f32],
        weights: Option<&[f32]>,
    ) -> Result<f64> {
        let risk_sums = &mut self.lock_buffers().risk_sums;
        self.update_risk_sums(executor, margins, risk_sums)?;

        let cost_ns = 5 * self.sorted_rows.len();
        let block_sums = executor.map(cost_ns, self.iter_block_starts(), |start| {
            let mut losses = self.compute_risks(risk_sums, start);
            run_vectorized(
                #[inline(always)]
                || {
                    for (loss, hazard) in losses.iter_mut().zip(&risk_sums.hazards[start..]) {
                        let risk = *loss;
                        *loss = ln(risk / hazard);
                    }
                },
            );
            let mut loss_sum = 0.0;
            let mut weight_sum = 0.0;
            for (loss, position) in losses.into_iter().zip(start..) {
                let event_weight =
                    self.get_weight(weights, position) * f64::from(self.event_mask[position]);
                loss_sum += loss * event_weight;
                weight_sum += event_weight;
            }
            Ok((loss_sum, weight_sum))
        })?;
        let (loss_sums, weight_sums): (Vec<f64>, Vec<f64>) = block_sums.into_iter().unzip();
        Ok(loss_sums.iter().sum::<f64>() / weight_sums.iter().sum::<f64>())
    }

    fn count_tied_events(&self) -> Vec<u32> {
        let mut counts = vec![0; self.event_mask.len()];
        for (&start, &is_event) in self.risk_set_starts.iter().zip(&self.event_mask) {
            counts[start as usize] += u32::from(is_event);
        }
        counts
    }

    fn lock_buffers(&self) -> MutexGuard<'_, CoxBuffers> {
        self.buffers.lock().expect("the buffer mutex is not poisoned")
    }

    /// Returns the weight of the row at `position`. `weights` is indexed by row.
    #[inline]
    fn get_weight(&self, weights: Option<&[f32]>, position: usize) -> f64 {
        weights.map_or(1.0, |weights| f64::from(weights[self.sorted_rows[position] as usize]))
    }

    fn iter_block_starts(&self) -> impl Iterator<Item = usize> {
        (0..self.sorted_rows.len()).step_by(ROWS_PER_BLOCK)
    }

    /// Recomputes `risk_sums` from `margins`, which is indexed by row.
    fn update_risk_sums(
        &self,
        executor: &Executor,
        margins: &[f32],
        risk_sums: &mut RiskSums,
    ) -> Result<()> {
        let RiskSums { hazards, suffix_sums, block_offsets, rounding_error, max_margin } =
            risk_sums;
        let row_count = self.sorted_rows.len();
        hazards.resize(row_count, 0.0);
        suffix_sums.resize(row_count, 0.0);
        let blocks = hazards
            .chunks_mut(ROWS_PER_BLOCK)
            .zip(suffix_sums.chunks_mut(ROWS_PER_BLOCK))
            .zip(self.sorted_rows.chunks(ROWS_PER_BLOCK));
        let block_sums =
            executor.map(5 * row_count, blocks, |((hazards, suffix_sums), rows)| {
                let margins: Vec<_> = rows.iter().map(|&row| margins[row as usize]).collect();
                // `suffix_sums` holds each hazard's f32 rounding error until the second loop.
                run_vectorized(
                    #[inline(always)]
                    || {
                        for ((hazard, error), &margin) in
                            hazards.iter_mut().zip(&mut *suffix_sums).zip(&margins)
                        {
                            *hazard = exp64(margin.clamp(-MAX_EXPONENT, MAX_EXPONENT).into());
                            *error = f64::from(exp(margin)) - *hazard;
                        }
                    },
                );
                let mut hazard_sum = 0.0;
                let mut error_sum = 0.0;
                for (suffix_sum, hazard) in suffix_sums.iter_mut().zip(&*hazards).rev() {
                    hazard_sum += hazard;
                    error_sum += *suffix_sum;
                    *suffix_sum = hazard_sum;
                }
                Ok((hazard_sum, error_sum))
            })?;

        let (hazard_sums, error_sums): (Vec<f64>, Vec<f64>) = block_sums.into_iter().unzip();
        *rounding_error = error_sums.iter().sum();
        *max_margin = run_vectorized(
            #[inline(always)]
            || max_abs(margins.iter().map(|margin| margin.max(0.0))),
        );
        *block_offsets = vec![0.0; hazard_sums.len()];
        for block_index in (1..hazard_sums.len()).rev() {
            block_offsets[block_index - 1] = block_offsets[block_index] + hazard_sums[block_index];
        }
        Ok(())
    }

    /// Computes `R` at each position of the block that begins at `start`.
    fn compute_risks(&self, risk_sums: &RiskSums, start: usize) -> Vec<f64> {
        let sum_hazards_from = |&position: &u32| {
            let position = position as usize;
            risk_sums.suffix_sums[position] + risk_sums.block_offsets[position / ROWS_PER_BLOCK]
        };
        self.risk_set_starts[start..].iter().take(ROWS_PER_BLOCK).map(sum_hazards_from).collect()
    }

    /// Computes `1 / R` at each position of the block that begins at `start`.
    fn compute_inverse_risks(&self, risk_sums: &RiskSums, start: usize) -> Vec<f64> {
        let mut values = self.compute_risks(risk_sums, start);
        let rounding_error = risk_sums.rounding_error;
        run_vectorized(
            #[inline(always)]
            || {
                for value in &mut values {
                    let risk = *value;
                    // Reproduce XGBoost's rounding error only where it cannot dominate `R`, which
                    // is small for the last rows.
                    let error =
                        if rounding_error.abs() < 0.5 * risk { rounding_error } else { 0.0 };
                    *value = 1.0 / (risk + error);
                }
            },
        );
        values
    }
}
