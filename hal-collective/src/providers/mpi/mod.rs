//! Ranks in the processes of an MPI job.
//!
//! MPI only moves bytes here, and the arithmetic is ours. MPI has no 16-bit floats, does not promise
//! the same bits on all ranks, and cannot cancel a collective.
//!
//! After the set-up no call blocks in MPI. The thread that runs a stream's host task posts requests
//! and polls them itself, which saves a hand-over to another thread and lets every wait end.

mod outbox;
mod provider;
mod runtime;

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::time::Duration;

use hal_core::{Error, ErrorKind, Result};
use mpi::environment::Universe;
use mpi::{Threading, ffi};

pub use provider::MpiProvider;
use runtime::{Request, SHORT_SPIN, poll};

/// MPI, for a program that does not start it by itself.
///
/// Dropping it does not finalise MPI, since that would wait for ranks that may be waiting for this
/// one. So a rank that exits early with an error makes `mpirun` end the job.
///
/// ```no_run
/// use hal_collective::{Communicator, Mpi, Reduction};
///
/// let mpi = Mpi::init()?;
/// let world = mpi.world()?;
/// let device = hal_runtime::open(&format!("gpu:{}", world.local_rank()))?;
/// let (rank, stream) = (Communicator::new(&device, world)?, device.stream()?);
/// let x = stream.upload(&[1u32])?;
/// rank.all_reduce(&stream, &x, &x, Reduction::Sum)?;
/// assert_eq!(stream.download(&x)?, [rank.size() as u32]);
/// mpi.finalize(std::time::Duration::from_secs(60))?;
/// # Ok::<(), hal_runtime::Error>(())
/// ```
#[must_use = "call `finalize` at the end"]
pub struct Mpi {
    universe: ManuallyDrop<Universe>,
    /// MPI must be finalised by the thread that initialised it.
    thread: PhantomData<*const ()>,
}

impl Mpi {
    /// Initialises MPI for use from any thread. A process can do that only once.
    pub fn init() -> Result<Self> {
        let (universe, _) =
            mpi::initialize_with_threading(Threading::Multiple).ok_or_else(|| {
                Error::invalid(
                    "MPI has been initialised already, so adopt one of its communicators",
                )
            })?;
        Ok(Self { universe: ManuallyDrop::new(universe), thread: PhantomData })
    }

    /// A provider for all ranks of the job. It waits until each of them makes this call.
    pub fn world(&self) -> Result<MpiProvider> {
        MpiProvider::adopt(&self.universe.world())
    }

    /// Waits for this process's queued collectives and then for every rank to make this call, each
    /// for at most `timeout`, and ends MPI. After a [`Timeout`](ErrorKind::Timeout), exit the
    /// process, and `mpirun` ends the job.
    pub fn finalize(self, timeout: Duration) -> Result<()> {
        runtime::wait_for_calls(timeout)?;
        // SAFETY: a barrier touches no memory.
        let barrier = |request| unsafe { ffi::MPI_Ibarrier(ffi::RSMPI_COMM_WORLD, request) };
        let mut barrier = Request::start(&runtime::enter()?, "MPI_Ibarrier", barrier)?;
        let has_ended = || Ok(barrier.has_ended(&runtime::enter()?)?.then_some(()));
        if poll(timeout, SHORT_SPIN, has_ended)?.is_none() {
            let message = format!("some rank did not finalise MPI within {timeout:?}");
            return Err(Error::new(ErrorKind::Timeout, message));
        }
        drop(ManuallyDrop::into_inner(self.universe));
        Ok(())
    }
}

impl fmt::Debug for Mpi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mpi")
    }
}
