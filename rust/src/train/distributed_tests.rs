//! Distributed training on in-process shards must produce the results of a single process.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ndarray::{Array2, s};

use super::eval_set::EvalSet;
use super::init::{FeatureSource, TrainingSet};
use super::trainer::Trainer;
use crate::bins::{BinnedMatrix, StreamingBinner};
use crate::data::{CategoryCounts, FeatureMatrix, MatrixStorage, RawTargets};
use crate::distributed::{PartitionSize, Shard, Transport};
use crate::error::{Error, Result};
use crate::model::Ensemble;
use crate::params::ParamValue::{Number, Text};
use crate::params::{ParamValue, Params, RawParam};
use crate::threads::{ALWAYS_PARALLEL, Executor};

const ROW_COUNT: usize = 3000;
const FEATURE_COUNT: usize = 6;
const CLASS_COUNT: usize = 4;
const ROWS_PER_QUERY: usize = 10;
const ROUND_COUNT: usize = 4;
const THREADS_PER_PROCESS: usize = 3;
const RECEIVE_TIMEOUT: Duration = Duration::from_secs(60);

#[test]
fn multi_output_trees_match_single_process() {
    assert_matches_single_process(
        "mlogloss",
        [
            ("objective", Text("multi:softprob".into())),
            ("num_class", Number(CLASS_COUNT as f64)),
            ("multi_strategy", Text("multi_output_tree".into())),
        ],
    );
}

#[test]
fn line_search_with_gradient_based_sampling_matches_single_process() {
    assert_matches_single_process(
        "auc",
        [
            ("objective", Text("multi:softprob".into())),
            ("num_class", Number(CLASS_COUNT as f64)),
            ("leaf_method", Text("tree_line_search".into())),
            ("split_criterion", Text("squared_error".into())),
            ("sampling_method", Text("gradient_based".into())),
            ("subsample", Number(0.7)),
        ],
    );
}

#[test]
fn quantile_leaves_match_single_process() {
    assert_matches_single_process(
        "mae",
        [("objective", Text("reg:absoluteerror".into())), ("min_samples_leaf", Number(5.0))],
    );
}

#[test]
fn ranking_matches_single_process() {
    assert_matches_single_process("ndcg", [("objective", Text("rank:ndcg".into()))]);
}

#[test]
#[should_panic(expected = "must not be called from a task")]
fn collective_in_task_panics() {
    let transport = ChannelTransport::connect_ranks(1).remove(0);
    let shard = Shard::new(Some(Arc::new(transport)), &[]).unwrap();
    let sum_ranks = |_| shard.communicator().compute_global_sum([1.0]);
    let _ = Executor::sequential().map(ALWAYS_PARALLEL, 0..1, sum_ranks);
}

fn assert_matches_single_process<const N: usize>(
    metric_name: &str,
    items: [(&str, ParamValue); N],
) {
    let raw_params = items.map(|(name, value)| RawParam { name: name.to_owned(), value });
    let case = &TrainingCase::generate(Params::new(&raw_params, false).unwrap(), metric_name);
    let expected = case.train_shard(&Executor::sequential(), None).unwrap();
    assert!(expected.ensemble.trees.iter().all(|tree| tree.nodes.len() > 1));

    // With 3 ranks, `all_reduce` uses a reduce-scatter.
    for world_size in [2, 3] {
        std::thread::scope(|scope| {
            for transport in ChannelTransport::connect_ranks(world_size) {
                let expected = &expected;
                scope.spawn(move || {
                    let job = |executor: &Executor| case.train_shard(executor, Some(transport));
                    let actual = Executor::run(THREADS_PER_PROCESS, || false, job).unwrap();
                    assert!(actual.ensemble == expected.ensemble, "world_size={world_size}");
                    assert_eq!(actual.scores, expected.scores, "world_size={world_size}");
                });
            }
        });
    }
}

/// Connects threads, each of which acts as one process, with a channel for each ordered pair.
struct ChannelTransport {
    rank: usize,
    /// Indexed by receiver rank.
    senders: Vec<Sender<Vec<u8>>>,
    /// Indexed by sender rank.
    receivers: Vec<Mutex<Receiver<Vec<u8>>>>,
}

impl ChannelTransport {
    /// Creates the transport of each rank.
    fn connect_ranks(world_size: usize) -> Vec<Self> {
        let mut transports: Vec<_> =
            (0..world_size).map(|rank| Self { rank, senders: vec![], receivers: vec![] }).collect();
        for sender_rank in 0..world_size {
            for receiver_rank in 0..world_size {
                let (sender, receiver) = channel();
                transports[sender_rank].senders.push(sender);
                transports[receiver_rank].receivers.push(Mutex::new(receiver));
            }
        }
        transports
    }

    fn iter_remote_ranks(&self) -> impl Iterator<Item = usize> {
        (0..self.world_size()).filter(|&rank| rank != self.rank)
    }
}

impl Transport for ChannelTransport {
    fn rank(&self) -> usize {
        self.rank
    }

    fn world_size(&self) -> usize {
        self.senders.len()
    }

    fn send(&self, messages: &[&[u8]]) -> Result<()> {
        for rank in self.iter_remote_ranks() {
            let result = self.senders[rank].send(messages[rank].to_vec());
            result.map_err(|error| Error::Transport(error.into()))?;
        }
        Ok(())
    }

    fn receive(&self, on_message: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
        for rank in self.iter_remote_ranks() {
            let result = self.receivers[rank].lock().unwrap().recv_timeout(RECEIVE_TIMEOUT);
            on_message(rank, &result.map_err(|error| Error::Transport(error.into()))?);
        }
        Ok(())
    }
}

struct TrainingCase {
    params: Params,
    metric_name: String,
    features: Array2<f32>,
    /// Integers below [`CLASS_COUNT`], which are valid for every tested objective.
    labels: Vec<f64>,
    query_ids: Vec<u32>,
}

struct TrainingResult {
    ensemble: Ensemble,
    /// The metric on the training rows of all shards.
    scores: Vec<f64>,
}

impl TrainingCase {
    fn generate(params: Params, metric_name: &str) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let features = Array2::from_shape_simple_fn((ROW_COUNT, FEATURE_COUNT), || rng.f32());
        let generate_label = |row: usize| {
            let mean = (features[[row, 0]] + features[[row, 1]] + rng.f32()) / 3.0;
            (f64::from(mean) * CLASS_COUNT as f64).floor()
        };
        let labels = (0..ROW_COUNT).map(generate_label).collect();
        let query_ids = (0..ROW_COUNT).map(|row| (row / ROWS_PER_QUERY) as u32).collect();
        Self { params, metric_name: metric_name.to_owned(), features, labels, query_ids }
    }

    /// Trains on the rows of the rank of `transport`, or on all rows if there is no transport.
    fn train_shard(
        &self,
        executor: &Executor,
        transport: Option<ChannelTransport>,
    ) -> Result<TrainingResult> {
        let rank = transport.as_ref().map_or(0, Transport::rank);
        let row_count = ROW_COUNT / transport.as_ref().map_or(1, Transport::world_size);
        let rows = rank * row_count..(rank + 1) * row_count;
        let transport = transport.map(|transport| Arc::new(transport) as Arc<dyn Transport>);
        let shard = Shard::new(transport, &[PartitionSize { id: rank, row_count }])?;

        let storage = MatrixStorage::F32(self.features.slice(s![rows.clone(), ..]));
        let bins = &self.bin_shard(executor, &shard, &FeatureMatrix::new(storage, f32::NAN)?)?;
        let features = FeatureSource::Binned {
            row_count,
            feature_count: FEATURE_COUNT,
            bins,
            init_margins: None,
        };
        let targets = RawTargets {
            labels: &self.labels[rows.clone()],
            weights: None,
            base_margins: None,
            query_ids: Some(&self.query_ids[rows]),
            shard: Some(&shard),
        };
        let data = TrainingSet { features, category_counts: &CategoryCounts::new(), targets };
        let mut trainer = Trainer::new(executor, &self.params, data, None)?;
        for _ in 0..ROUND_COUNT {
            trainer.boost_round(executor, None, None, |_| Ok(()))?;
        }

        let metric_names = Some(std::slice::from_ref(&self.metric_name));
        let mut eval_set =
            EvalSet::new(&self.params, &trainer.ensemble, row_count, targets, metric_names)?;
        assert!(eval_set.copy_training_margins(&trainer));
        Ok(TrainingResult {
            scores: eval_set.compute_scores(executor)?,
            ensemble: trainer.ensemble,
        })
    }

    fn bin_shard(
        &self,
        executor: &Executor,
        shard: &Shard,
        matrix: &FeatureMatrix,
    ) -> Result<BinnedMatrix> {
        let category_counts = CategoryCounts::new();
        let mut binner =
            StreamingBinner::new(&self.params, shard, FEATURE_COUNT, &category_counts, None, None)?;
        loop {
            binner.add_batch(executor, matrix)?;
            if let Some(bins) = binner.finish_pass(executor)? {
                return Ok(bins);
            }
        }
    }
}
