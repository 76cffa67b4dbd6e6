//! The row ranges of a distributed table that belong to one process.
//!
//! Every process runs the same code on its [`Shard`]. A local row index counts the rows of the
//! shard, and a global row index counts the rows of the entire table.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::communicator::{Communicator, Transport};
use crate::error::{Result, bail};

#[derive(Clone)]
pub struct Shard {
    communicator: Communicator,
    /// Sorted by `id`. Their `local_rows` are contiguous.
    partitions: Arc<[Partition]>,
    total_row_count: usize,
}

/// A run of rows that are consecutive in the entire table.
#[derive(Clone)]
pub struct Partition {
    /// Index among the partitions of all processes.
    id: usize,
    pub local_rows: Range<usize>,
    /// Global index of the first row.
    pub global_start: usize,
}

/// The number of rows in the partition with the index `id`. Sizes are ordered by `id`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct PartitionSize {
    pub id: usize,
    pub row_count: usize,
}

impl Shard {
    /// Creates the shard of a table that is not distributed.
    pub fn local(row_count: usize) -> Self {
        Self {
            communicator: Communicator::new(None),
            partitions: [Partition { id: 0, local_rows: 0..row_count, global_start: 0 }].into(),
            total_row_count: row_count,
        }
    }

    /// Creates a shard from the size of each local partition, sorted by id.
    ///
    /// This is a collective operation.
    pub fn new(
        transport: Option<Arc<dyn Transport>>,
        local_sizes: &[PartitionSize],
    ) -> Result<Self> {
        Self::from_partition_sizes(Communicator::new(transport), local_sizes)
    }

    fn from_partition_sizes(
        communicator: Communicator,
        local_sizes: &[PartitionSize],
    ) -> Result<Self> {
        let mut all_sizes = communicator.all_gather(local_sizes)?;
        all_sizes.sort_unstable();
        let mut partitions = vec![];
        let mut local_row_count = 0;
        let mut total_row_count = 0;
        for PartitionSize { id, row_count } in all_sizes {
            if local_sizes.get(partitions.len()).is_some_and(|size| size.id == id) {
                let local_rows = local_row_count..local_row_count + row_count;
                partitions.push(Partition { id, local_rows, global_start: total_row_count });
                local_row_count += row_count;
            }
            total_row_count += row_count;
        }
        if total_row_count > u32::MAX as usize {
            bail!("the workers have {total_row_count} rows, but the limit is {}", u32::MAX);
        }
        Ok(Self { communicator, partitions: partitions.into(), total_row_count })
    }

    /// Returns the shard of a table that has a subset of the rows. `count_selected` returns the
    /// number of selected rows in a range of local rows.
    ///
    /// This is a collective operation.
    pub(crate) fn select_rows(
        &self,
        count_selected: impl Fn(Range<usize>) -> usize,
    ) -> Result<Self> {
        let get_size = |partition: &Partition| PartitionSize {
            id: partition.id,
            row_count: count_selected(partition.local_rows.clone()),
        };
        let local_sizes: Vec<_> = self.partitions.iter().map(get_size).collect();
        Self::from_partition_sizes(self.communicator.clone(), &local_sizes)
    }

    pub(crate) fn communicator(&self) -> &Communicator {
        &self.communicator
    }

    /// Returns whether the table is not distributed.
    pub fn is_local(&self) -> bool {
        self.communicator.is_local()
    }

    /// Returns the number of rows in this shard.
    pub fn row_count(&self) -> usize {
        self.partitions.last().map_or(0, |partition| partition.local_rows.end)
    }

    /// Returns the number of rows in all shards.
    pub fn total_row_count(&self) -> usize {
        self.total_row_count
    }

    /// Returns the local partitions, in the order of their rows.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    #[inline]
    pub(crate) fn to_global_row(&self, local_row: usize) -> u32 {
        let index =
            self.partitions.partition_point(|partition| partition.local_rows.end <= local_row);
        let partition = &self.partitions[index];
        (partition.global_start + local_row - partition.local_rows.start) as u32
    }
}
