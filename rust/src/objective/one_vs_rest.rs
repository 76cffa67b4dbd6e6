//! One-vs-rest log-odds, which reduce a multiclass line search to a logistic one.

use crate::error::Result;
use crate::kernels::math::exp::exp;
use crate::threads::Executor;

const ROWS_PER_BLOCK: usize = 4096;

/// Computes the log-odds `mₖ - ln Σ exp(mⱼ)`, summed over `j ≠ k`, for each class `k` in order.
///
/// With the margins of the other classes fixed, the softmax loss is the logistic loss of these
/// log-odds. They include the trees that earlier classes have added in this round. If all classes
/// started from the same margins, each would correct the same error, and together they would
/// overshoot.
pub(crate) struct OneVsRestLogOdds {
    /// For each row, the log-sum-exp of the margins of the classes before the current class.
    prefix_log_sums: Vec<f32>,
    /// For each remaining class, the log-sum-exp of the margins of the classes after it. This is a
    /// stack, with the next class on top.
    suffix_log_sums: Vec<Vec<f32>>,
}

impl OneVsRestLogOdds {
    /// Starts a round. `margins` is indexed by `[class][row]`.
    pub fn new(executor: &Executor, margins: &[Vec<f32>]) -> Result<Self> {
        let empty_log_sums = vec![f32::NEG_INFINITY; margins[0].len()];
        let mut suffix_log_sums = vec![empty_log_sums.clone()];
        for class_margins in margins[1..].iter().rev() {
            let previous = &suffix_log_sums[suffix_log_sums.len() - 1];
            suffix_log_sums.push(log_add_exp(executor, previous, class_margins)?);
        }
        Ok(Self { prefix_log_sums: empty_log_sums, suffix_log_sums })
    }

    /// Advances to the next class, and returns its log-odds for each row. `margins` must include
    /// the new trees of the previous class.
    pub fn compute_next_class(
        &mut self,
        executor: &Executor,
        margins: &[Vec<f32>],
    ) -> Result<Vec<f32>> {
        let class = margins.len() - self.suffix_log_sums.len();
        if class > 0 {
            self.prefix_log_sums =
                log_add_exp(executor, &self.prefix_log_sums, &margins[class - 1])?;
        }
        let suffix = self.suffix_log_sums.pop().expect("each class is computed once per round");
        let rest_log_sums = log_add_exp(executor, &self.prefix_log_sums, &suffix)?;
        let rows = margins[class].iter().zip(rest_log_sums);
        Ok(rows.map(|(margin, rest_log_sum)| margin - rest_log_sum).collect())
    }
}

/// Computes `ln(exp(left) + exp(right))` elementwise, without overflow.
fn log_add_exp(executor: &Executor, left: &[f32], right: &[f32]) -> Result<Vec<f32>> {
    let add_logs = |(a, b): (&f32, &f32)| a.max(*b) + exp(-(a - b).abs()).ln_1p();
    let blocks = left.chunks(ROWS_PER_BLOCK).zip(right.chunks(ROWS_PER_BLOCK));
    let block_results = executor.map(10 * left.len(), blocks, |(left, right)| {
        Ok(left.iter().zip(right).map(add_logs).collect::<Vec<_>>())
    })?;
    Ok(block_results.concat())
}
