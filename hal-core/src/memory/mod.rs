//! Buffers and what is done to them without queueing work: allocating, viewing, reading from the
//! host and counting.

pub(crate) mod allocate;
pub(crate) mod allocators;
mod buffer;
mod guard;
pub(crate) mod staging;
pub(crate) mod stats;
mod storage;
mod workspace;

pub(crate) use buffer::check_same_size;
pub use buffer::{Buffer, BufferUse};
pub use guard::{ReadGuard, WriteGuard};
pub use stats::PointerInfo;
pub(crate) use storage::register;
pub use storage::{External, Pinning, Place, Refused, Registered, Storage};
pub use workspace::Workspace;
