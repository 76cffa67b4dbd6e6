//! Trains several folds in parallel and evaluates each round, for hyperparameter search.

use super::eval_set::EvalSet;
use super::trainer::Trainer;
use crate::data::FeatureMatrix;
use crate::error::Result;
use crate::predict::Predictor;
use crate::threads::Executor;

/// A trainer and its validation rows.
pub struct Fold<'a> {
    pub trainer: &'a mut Trainer,
    pub eval_set: &'a mut EvalSet,
}

/// Adds `round_count` rounds to each fold, and returns its first metric after each round.
///
/// A fold is evaluated on the rows of `matrix`, or else on its trainer's holdout rows. Folds run
/// as parallel tasks, so they must not be distributed.
pub fn train_folds(
    executor: &Executor,
    folds: Vec<Fold>,
    matrix: Option<&FeatureMatrix>,
    round_count: usize,
) -> Result<Vec<Vec<f64>>> {
    // With enough folds for all threads, running each fold sequentially avoids synchronization.
    let sequential = Executor::sequential();
    let fold_executor = if folds.len() >= executor.thread_count() { &sequential } else { executor };
    let round_cost_ns = folds.iter().map(|fold| fold.trainer.estimate_round_cost_ns()).max();
    let cost_ns = round_cost_ns.unwrap_or(0).saturating_mul(round_count);
    executor.map(cost_ns, folds, |Fold { trainer, eval_set }| {
        let train_and_evaluate = |_| {
            executor.check_cancelled()?;
            trainer.boost_round(fold_executor, None, None, |_| Ok(()))?;
            match matrix {
                Some(matrix) => {
                    let ensemble = &trainer.ensemble;
                    let last_round = ensemble.slice_rounds([ensemble.round_count() - 1]);
                    let predictor = Predictor::new(last_round.into());
                    eval_set.add_trees(fold_executor, &predictor, matrix, 0)?;
                }
                None => eval_set.copy_holdout_margins(trainer),
            }
            Ok(eval_set.compute_scores(fold_executor)?[0])
        };
        (0..round_count).map(train_and_evaluate).collect()
    })
}
