//! Passes the sketches of all columns from process to process, in the order of the rows.
//!
//! A sketch depends on the row order, so only the process that has the next rows can continue it.
//! Every handover is a collective operation, in which the other processes send nothing.

use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable};

use super::sketch::QuantileSketch;
use crate::distributed::{Communicator, Shard};
use crate::error::Result;

/// A maximal range of consecutive rows that one process has.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RowRun {
    global_start: usize,
    rank: usize,
}

pub(super) struct SketchRelay {
    communicator: Communicator,
    /// The process that has the current state of the sketches.
    owner_rank: usize,
    /// The runs that the sketches have not reached, in row order.
    pending_runs: VecDeque<RowRun>,
}

impl SketchRelay {
    /// This is a collective operation.
    pub fn new(shard: &Shard) -> Result<Self> {
        let communicator = shard.communicator().clone();
        let rank = communicator.rank();
        let local_runs: Vec<_> = (shard.partitions().iter())
            .filter(|partition| !partition.local_rows.is_empty())
            .map(|partition| RowRun { global_start: partition.global_start, rank })
            .collect();
        let mut runs = communicator.all_gather(&local_runs)?;
        runs.sort_unstable_by_key(|run| run.global_start);
        runs.dedup_by_key(|run| run.rank);
        let mut pending_runs = VecDeque::from(runs);
        let owner_rank = pending_runs.pop_front().map_or(rank, |run| run.rank);
        Ok(Self { communicator, owner_rank, pending_runs })
    }

    /// Returns whether this process has the current state of the sketches.
    pub fn is_owner(&self) -> bool {
        self.owner_rank == self.communicator.rank()
    }

    /// Takes part in every handover up to the one to the process that has `global_row`.
    pub fn advance_to(
        &mut self,
        global_row: usize,
        sketches: &mut [&mut QuantileSketch],
    ) -> Result<()> {
        while let Some(run) = self.pending_runs.pop_front_if(|run| run.global_start <= global_row) {
            let mut messages = vec![vec![]; self.communicator.world_size()];
            if self.is_owner() {
                sketches.iter_mut().for_each(|sketch| sketch.export_state(&mut messages[run.rank]));
            }
            let received = self.communicator.all_to_all(&messages)?;
            let mut state = &received[self.owner_rank][..];
            self.owner_rank = run.rank;
            if self.is_owner() {
                sketches.iter_mut().for_each(|sketch| sketch.import_state(&mut state));
            }
        }
        Ok(())
    }
}
