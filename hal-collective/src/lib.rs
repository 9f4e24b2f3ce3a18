//! Collectives among devices of any backends, within one process or over MPI and HCCL.
//!
//! A [`Communicator`] is one *rank* of a group, and has one device. Its calls are queued on a stream
//! like any command. A [`Provider`] connects the ranks. `docs/collectives.md` is the manual.
//!
//! ```
//! use hal_collective::{Communicator, Reduction};
//!
//! let devices = [hal_runtime::open("auto")?, hal_runtime::open("host")?];
//! let mut results = Vec::new();
//! for rank in Communicator::local(&devices)? {
//!     let stream = rank.device().stream()?;
//!     let x = stream.upload(&[1.0f32, rank.rank() as f32])?;
//!     rank.all_reduce(&stream, &x, &x, Reduction::Sum)?;
//!     results.push(stream.download_async(&x)?);
//! }
//! for result in results {
//!     assert_eq!(result.wait()?, [2.0, 1.0]);
//! }
//! # Ok::<(), hal_runtime::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `mpi` | `Mpi` and `MpiProvider`. The build needs an MPI library and libclang. |
//! | `hccl` | `HcclProvider`, for Ascend NPUs |
//! | `conformance` | The cases that every provider must pass |

// A call goes from `communicator` through `plan` to `queue`. When its turn has come in `turns`, each
// `round` moves data over the `link`.
mod call;
mod communicator;
#[cfg(feature = "conformance")]
pub mod conformance;
mod link;
mod meeting;
mod note;
mod number;
mod operation;
mod per_device;
mod plan;
mod provider;
mod providers;
mod queue;
mod reduce;
mod round;
mod staging;
mod turns;

pub use communicator::Communicator;
pub use half::{bf16, f16};
#[cfg(feature = "mpi")]
pub use mpi;
pub use number::{DataType, Number};
pub use operation::{Operation, Reduction};
pub use plan::Message;
pub use provider::Provider;
#[cfg(feature = "hccl")]
pub use providers::hccl::HcclProvider;
pub use providers::local::LocalProvider;
#[cfg(feature = "mpi")]
pub use providers::mpi::{Mpi, MpiProvider};

/// The manual's examples run as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../docs/several-devices.md")]
    struct SeveralDevices;
    #[doc = include_str!("../../docs/collectives.md")]
    struct Collectives;
}
