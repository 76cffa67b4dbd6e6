//! Runs jobs without the GIL, keeps Ctrl-C working, and converts errors to exceptions.

use std::cell::Cell;
use std::num::NonZero;
use std::str::FromStr;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::threads::{Executor, resolve_thread_count};

/// A job up to this cost finishes sooner on the calling thread than by waking a thread pool.
const MAX_SEQUENTIAL_COST_NS: usize = 300_000;

thread_local! {
    static DEFAULT_THREAD_LIMIT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Limits the current thread's calls that have no `n_jobs`, for callers such as a Dask worker.
#[pyfunction]
pub(super) fn set_default_thread_limit(thread_limit: Option<NonZero<usize>>) {
    DEFAULT_THREAD_LIMIT.set(thread_limit.map(usize::from));
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::InvalidInput(_) => PyValueError::new_err(message),
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Error::ThreadPool(_) => PyRuntimeError::new_err(message),
            Error::Transport(cause) => {
                cause.downcast().map_or(PyRuntimeError::new_err(message), |cause| *cause)
            }
            Error::Cancelled => PyKeyboardInterrupt::new_err(message),
        }
    }
}

/// Returns the error for a string argument that is not one of the values in the type stub.
pub(super) fn make_unknown_value_error(argument: &str, value: &str) -> PyErr {
    PyValueError::new_err(format!("unknown {argument} {value:?}"))
}

/// Parses the `value` of the string argument named `argument` as a variant of `T`.
pub(super) fn parse_variant<T: FromStr>(argument: &str, value: &str) -> PyResult<T> {
    value.parse().map_err(|_| make_unknown_value_error(argument, value))
}

/// Runs `job` without the GIL on at most `n_jobs` threads. `cost_ns` estimates its sequential time.
pub(super) fn run_detached<R: Send>(
    py: Python,
    n_jobs: Option<usize>,
    cost_ns: usize,
    job: impl FnOnce(&Executor) -> Result<R> + Send,
) -> PyResult<R> {
    py.detach(|| {
        if cost_ns <= MAX_SEQUENTIAL_COST_NS {
            return Ok(job(&Executor::sequential())?);
        }
        let mut signal_result = Ok(());
        let is_interrupted = || {
            // An interpreter that is shutting down cannot be attached to, and has no signals.
            signal_result = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
            signal_result.is_err()
        };
        let thread_count = resolve_thread_count(n_jobs.or(DEFAULT_THREAD_LIMIT.get()));
        let result = Executor::run(thread_count, is_interrupted, job);
        signal_result.and(result.map_err(PyErr::from))
    })
}
