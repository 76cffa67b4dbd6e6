//! Fork-safe, cancellable parallel execution. All of the crate's parallelism goes through here.
//!
//! Rayon's global pool is never used, because its threads do not survive `fork()`. A job has
//! exclusive use of a pool while it runs, so concurrent jobs never wait for each other's tasks.

mod chunking;
mod sample_sort;

use std::cell::Cell;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

use crate::error::{Error, Result};
pub(crate) use chunking::split_by_size;

/// The estimated cost below which parallel execution is slower than sequential execution.
const MIN_PARALLEL_COST_NS: usize = 6_000;
/// The `cost_ns` that makes [`Executor::map`] run in parallel regardless of the task sizes.
pub(crate) const ALWAYS_PARALLEL: usize = usize::MAX;
/// The interval at which the calling thread checks for an interrupt.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A thread that is idle for this long stops spinning for the remainder of the job.
const SPIN_TIMEOUT: Duration = Duration::from_millis(2);
const MAX_IDLE_POOLS: usize = 4;

/// A job's handle on its threads and its cancellation flag.
pub struct Executor {
    thread_count: usize,
    is_cancelled: AtomicBool,
}

impl Executor {
    /// Creates an executor that runs every task on the calling thread.
    pub fn sequential() -> Self {
        Self { thread_count: 1, is_cancelled: AtomicBool::new(false) }
    }

    /// Runs `job` on a pool of `thread_count` threads and blocks until it returns.
    ///
    /// The calling thread polls `is_interrupted`, and cancels the job once that returns `true`.
    pub fn run<R: Send>(
        thread_count: usize,
        mut is_interrupted: impl FnMut() -> bool,
        job: impl FnOnce(&Executor) -> Result<R> + Send,
    ) -> Result<R> {
        let executor = &Executor { thread_count, ..Self::sequential() };
        let pool = Pool::acquire(thread_count)?;
        let (sender, receiver) = channel();
        // The broadcast closure is `Fn`, so thread 0 takes the `FnOnce` job out of a mutex.
        let job_slot = &Mutex::new(Some((job, sender)));
        let is_done = &AtomicBool::new(false);
        let result = pool.threads.in_place_scope(|scope| {
            scope.spawn_broadcast(move |_, thread| {
                if thread.index() > 0 {
                    return spin_wait(is_done);
                }
                let (job, sender) = job_slot
                    .lock()
                    .ok()
                    .and_then(|mut slot| slot.take())
                    .expect("only thread 0 takes the job");
                let result = job(executor);
                is_done.store(true, Ordering::Relaxed);
                drop(sender.send(result));
            });
            loop {
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Ok(result) => return result,
                    // The job panicked. The scope propagates the panic when this closure returns.
                    Err(RecvTimeoutError::Disconnected) => return Err(Error::Cancelled),
                    Err(RecvTimeoutError::Timeout) => {
                        if executor.check_cancelled().is_ok() && is_interrupted() {
                            executor.is_cancelled.store(true, Ordering::Relaxed);
                        }
                    }
                }
            }
        });
        pool.release();
        result
    }

    pub(crate) fn thread_count(&self) -> usize {
        self.thread_count
    }

    /// Returns [`Error::Cancelled`] if the job has been cancelled.
    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Applies `task` to each of `items` and returns the results in the order of `items`.
    ///
    /// `cost_ns` is the estimated total run time of the tasks, in nanoseconds.
    pub(crate) fn map<T: Send, R: Send>(
        &self,
        cost_ns: usize,
        items: impl IntoIterator<Item = T>,
        task: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let run_task = |item| self.check_cancelled().and_then(|()| task(item));
        if self.thread_count == 1 || cost_ns < MIN_PARALLEL_COST_NS {
            let _scope = TaskScope::enter();
            return items.into_iter().map(run_task).collect();
        }
        let items: Vec<T> = items.into_iter().collect();
        let run_in_scope = |item| {
            let _scope = TaskScope::enter();
            run_task(item)
        };
        let results: Vec<_> = items.into_par_iter().with_max_len(1).map(run_in_scope).collect();
        results.into_iter().collect()
    }
}

thread_local! {
    static IS_IN_TASK: Cell<bool> = const { Cell::new(false) };
}

/// Returns whether the caller is inside a task of [`Executor::map`], even a sequential one.
pub(crate) fn is_in_task() -> bool {
    IS_IN_TASK.get()
}

/// Makes [`is_in_task`] return true on the current thread until it is dropped.
struct TaskScope {
    was_in_task: bool,
}

impl TaskScope {
    #[inline]
    fn enter() -> Self {
        Self { was_in_task: IS_IN_TASK.replace(true) }
    }
}

impl Drop for TaskScope {
    #[inline]
    fn drop(&mut self) {
        IS_IN_TASK.set(self.was_in_task);
    }
}

/// Executes the pool's tasks without sleeping, until `is_done` is set or [`SPIN_TIMEOUT`] passes
/// with no task. On a small dataset, waking a thread takes longer than most tasks.
fn spin_wait(is_done: &AtomicBool) {
    let mut last_task_time = Instant::now();
    while !is_done.load(Ordering::Relaxed) && last_task_time.elapsed() < SPIN_TIMEOUT {
        match rayon::yield_now() {
            Some(Yield::Executed) => last_task_time = Instant::now(),
            // Frees the core for another thread if the CPU is oversubscribed.
            _ => std::thread::yield_now(),
        }
    }
}

/// One value for each thread of a job, so that a scratch buffer stays in one core's cache.
pub(crate) struct PerThread<T> {
    slots: Vec<CachePadded<Mutex<T>>>,
}

/// A value that shares no cache line with another, to prevent false sharing.
#[derive(Default)]
#[repr(align(128))]
struct CachePadded<T> {
    value: T,
}

impl<T: Default> PerThread<T> {
    pub fn new(executor: &Executor) -> Self {
        Self { slots: (0..executor.thread_count).map(|_| CachePadded::default()).collect() }
    }

    /// Locks the current thread's value.
    ///
    /// Drop the guard before calling [`Executor::map`], which may run other tasks on this thread.
    pub fn lock_local(&self) -> MutexGuard<'_, T> {
        self.lock_each().next().expect("an executor has at least one thread")
    }

    /// Locks each thread's value lazily, starting with the current thread's.
    pub fn lock_each(&self) -> impl Iterator<Item = MutexGuard<'_, T>> {
        let local_index = rayon::current_thread_index().unwrap_or(0);
        (local_index..local_index + self.slots.len()).map(|thread_index| {
            let slot = &self.slots[thread_index % self.slots.len()];
            slot.value.lock().expect("no task has panicked")
        })
    }
}

/// Returns the available parallelism, capped at `limit`. Respects CPU quotas and affinity.
pub fn resolve_thread_count(limit: Option<usize>) -> usize {
    let available_count = std::thread::available_parallelism().map_or(1, NonZero::get);
    limit.map_or(available_count, |limit| limit.min(available_count))
}

/// A rayon thread pool and the process that created it.
struct Pool {
    process_id: u32,
    threads: ThreadPool,
}

/// Reusable pools, most recently used first. Always use `try_lock`, because a forked child may
/// inherit the mutex in the locked state.
static IDLE_POOLS: Mutex<Vec<Pool>> = Mutex::new(Vec::new());

impl Pool {
    /// Takes an idle pool of `thread_count` threads, or creates one.
    fn acquire(thread_count: usize) -> Result<Self> {
        let process_id = std::process::id();
        if let Ok(mut idle_pools) = IDLE_POOLS.try_lock() {
            // A pool inherited through `fork()` has no threads to shut down, so it is leaked.
            let inherited_pools = idle_pools.extract_if(.., |pool| pool.process_id != process_id);
            inherited_pools.for_each(std::mem::forget);
            let has_thread_count = |pool: &Pool| pool.threads.current_num_threads() == thread_count;
            if let Some(index) = idle_pools.iter().position(has_thread_count) {
                return Ok(idle_pools.remove(index));
            }
        }
        let threads = ThreadPoolBuilder::new()
            .num_threads(thread_count)
            .thread_name(|thread_index| format!("gbrs-{thread_index}"))
            .build()?;
        Ok(Self { process_id, threads })
    }

    /// Makes the pool available for reuse, and evicts the least recently used pool if necessary.
    fn release(self) {
        if let Ok(mut idle_pools) = IDLE_POOLS.try_lock() {
            idle_pools.insert(0, self);
            idle_pools.truncate(MAX_IDLE_POOLS);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn map_preserves_order() {
        let job = |executor: &Executor| executor.map(ALWAYS_PARALLEL, 0..1000, |i| Ok(i * i));
        let expected: Vec<_> = (0..1000).map(|i| i * i).collect();
        assert_eq!(Executor::run(3, || false, job).unwrap(), expected);
    }

    #[test]
    fn interrupt_cancels_job() {
        let infinite_job = |executor: &Executor| -> Result<()> {
            loop {
                executor.map(ALWAYS_PARALLEL, 0..4, Ok)?;
            }
        };
        assert!(matches!(Executor::run(2, || true, infinite_job), Err(Error::Cancelled)));
    }
}
