//! The providers that come with the crate.

#[cfg(feature = "hccl")]
pub(crate) mod hccl;
pub(crate) mod local;
#[cfg(feature = "mpi")]
pub(crate) mod mpi;

use hal_core::{Error, Result};

/// Fails unless `rank` is one of `size` ranks.
pub(crate) fn check_rank(rank: usize, size: usize) -> Result<()> {
    if rank >= size {
        return Err(Error::invalid(format!("there is no rank {rank} among {size}")));
    }
    Ok(())
}
