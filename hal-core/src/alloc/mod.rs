//! Allocators, the blocks that they hand out, and the statistics of both.

mod allocator;
mod block;
mod driver;
mod heap;
mod key_set;
mod live;
mod options;
mod pool;
mod recorder;
mod returns;
#[cfg(all(test, not(hal_shuttle)))]
pub(crate) mod testing;
mod waiting;

pub use allocator::{AddressSpace, Allocator, Bandwidth, PagePolicy, Request, Reservation};
pub use block::Block;
pub(crate) use driver::{DriverAllocator, ReservedBytes, ReservedStats};
pub use heap::HeapAllocator;
pub use live::{LiveBuffer, MemoryScope, Recording, ScopeReport};
pub(crate) use live::{LiveKey, LiveStats};
pub use options::AllocOptions;
pub use pool::Pool;
pub(crate) use pool::{ReclaimableCache, size_hash};
pub(crate) use recorder::trace_path_from_env;
