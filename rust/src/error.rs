//! The crate's error type.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An invalid parameter or input. The message names the argument and the remedy.
    #[error("{0}")]
    InvalidInput(String),

    /// `operation` needs an allocation of `byte_count` bytes, which the allocator denied.
    #[error(
        "{operation} needs {:.1} GB of memory, which is more than is available",
        *byte_count as f64 / 1e9
    )]
    OutOfMemory { operation: &'static str, byte_count: u128 },

    #[error("could not start threads: {0}")]
    ThreadPool(#[from] rayon::ThreadPoolBuildError),

    /// A communication failure in distributed training. It wraps the transport's error.
    #[error("{0}")]
    Transport(Box<dyn std::error::Error + Send + Sync>),

    #[error("interrupted")]
    Cancelled,
}

/// Returns early with an [`Error::InvalidInput`]. Takes the arguments of `format!`.
macro_rules! bail {
    ($($message:tt)+) => {
        return Err($crate::error::Error::InvalidInput(format!($($message)+)))
    };
}
pub(crate) use bail;

/// Checks that `byte_count` bytes can be allocated, by reserving and freeing them without a write.
///
/// A failed allocation aborts the process, so a memory-intensive `operation` calls this first.
pub(crate) fn check_available_memory(operation: &'static str, byte_count: u128) -> Result<()> {
    let mut probe = Vec::<u8>::new();
    let is_available =
        usize::try_from(byte_count).is_ok_and(|size| probe.try_reserve_exact(size).is_ok());
    // The compiler may remove an allocation that is never observed.
    std::hint::black_box(&probe);
    if is_available { Ok(()) } else { Err(Error::OutOfMemory { operation, byte_count }) }
}
