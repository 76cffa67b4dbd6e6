//! Training on a table whose rows are distributed over several processes.

mod communicator;
mod reductions;
mod shard;

pub(crate) use communicator::Communicator;
pub use communicator::Transport;

pub use shard::{Partition, PartitionSize, Shard};
