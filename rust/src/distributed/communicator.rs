//! MPI-style collective operations between the training processes.
//!
//! Every process must call the same collectives in the same order, and never from a task of an
//! executor. A communicator without a transport has a single rank and sends nothing.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_collect_to_vec, pod_read_unaligned};

use crate::error::Result;
use crate::threads::is_in_task;

/// Up to this size, broadcasting the whole buffer is faster than a second exchange.
const MAX_BROADCAST_BYTES: usize = 32_768;

/// Transfers byte messages between the processes.
pub trait Transport: Send + Sync {
    /// Returns the index of this process, in `0..world_size`.
    fn rank(&self) -> usize;

    /// Returns the number of processes.
    fn world_size(&self) -> usize;

    /// Sends `messages[rank]` to every other rank.
    fn send(&self, messages: &[&[u8]]) -> Result<()>;

    /// Waits for the next message of every other rank, and calls `on_message(sender, bytes)`.
    fn receive(&self, on_message: &mut dyn FnMut(usize, &[u8])) -> Result<()>;
}

/// One process's handle on the collective operations.
#[derive(Clone)]
pub(crate) struct Communicator {
    transport: Option<Arc<dyn Transport>>,
    rank: usize,
    world_size: usize,
}

impl Communicator {
    pub fn new(transport: Option<Arc<dyn Transport>>) -> Self {
        let rank = transport.as_ref().map_or(0, |transport| transport.rank());
        let world_size = transport.as_ref().map_or(1, |transport| transport.world_size());
        Self { transport, rank, world_size }
    }

    /// Returns whether training is not distributed.
    pub fn is_local(&self) -> bool {
        self.transport.is_none()
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn world_size(&self) -> usize {
        self.world_size
    }

    /// Returns the block of `0..len` that belongs to `rank` when the range is divided evenly.
    pub fn get_block_range(&self, len: usize, rank: usize) -> Range<usize> {
        len * rank / self.world_size..len * (rank + 1) / self.world_size
    }

    /// Returns the transport for one collective operation.
    ///
    /// # Panics
    ///
    /// Panics inside a task of an executor, because concurrent tasks would interleave their
    /// messages. A sequential task also panics, so that any thread count exposes the mistake.
    fn get_transport(&self) -> Option<&dyn Transport> {
        let transport = self.transport.as_deref()?;
        assert!(!is_in_task(), "a collective must not be called from a task of Executor::map");
        Some(transport)
    }

    /// Sends `buffers[rank]` to each rank. Returns the received buffers, indexed by sender rank.
    pub fn all_to_all<T: Pod>(&self, buffers: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        let mut received = vec![vec![]; buffers.len()];
        if let Some(transport) = self.get_transport() {
            let messages: Vec<&[u8]> =
                buffers.iter().map(|buffer| cast_slice(buffer.as_ref())).collect();
            transport.send(&messages)?;
            transport.receive(&mut |sender, bytes| received[sender] = pod_collect_to_vec(bytes))?;
        }
        received[self.rank] = buffers[self.rank].as_ref().to_vec();
        Ok(received)
    }

    /// Concatenates the `items` of all processes in rank order.
    pub fn all_gather<T: Pod>(&self, items: &[T]) -> Result<Vec<T>> {
        Ok(self.all_to_all(&vec![items; self.world_size])?.concat())
    }

    /// For each index, concatenates the `lists[index]` of all processes in rank order.
    pub fn all_gather_lists<T: Pod>(&self, lists: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        let local_lengths: Vec<_> = lists.iter().map(|list| list.as_ref().len()).collect();
        let local_items: Vec<_> = lists.iter().flat_map(AsRef::as_ref).copied().collect();
        let lengths = self.all_gather(&local_lengths)?;
        let mut items = self.all_gather(&local_items)?.into_iter();
        let mut gathered = vec![vec![]; lists.len()];
        for (index, length) in lengths.into_iter().enumerate() {
            gathered[index % lists.len()].extend(items.by_ref().take(length));
        }
        Ok(gathered)
    }

    /// Reduces `items` in place, element by element, across all processes.
    ///
    /// `merge` must be associative and commutative, because the order of operands is unspecified.
    pub fn all_reduce<T: Pod>(&self, items: &mut [T], merge: impl Fn(T, T) -> T) -> Result<()> {
        let Some(transport) = self.get_transport() else { return Ok(()) };
        // A large buffer takes a reduce-scatter and then an all-gather, so that the traffic of
        // each process does not grow with `world_size`.
        let is_scattered = self.world_size > 2 && size_of_val(items) > MAX_BROADCAST_BYTES;
        let len = items.len();
        let get_block = |rank| if is_scattered { self.get_block_range(len, rank) } else { 0..len };

        let messages: Vec<&[u8]> =
            (0..self.world_size).map(|rank| cast_slice(&items[get_block(rank)])).collect();
        transport.send(&messages)?;
        transport.receive(&mut |_, bytes| {
            let block = &mut items[get_block(self.rank)];
            assert_eq!(size_of_val(block), bytes.len(), "all_reduce sizes differ between ranks");
            for (item, item_bytes) in block.iter_mut().zip(bytes.chunks_exact(size_of::<T>())) {
                *item = merge(*item, pod_read_unaligned(item_bytes));
            }
        })?;

        if is_scattered {
            transport.send(&vec![cast_slice(&items[get_block(self.rank)]); self.world_size])?;
            transport.receive(&mut |sender, bytes| {
                cast_slice_mut(&mut items[get_block(sender)]).copy_from_slice(bytes)
            })?;
        }
        Ok(())
    }
}
