//! Native libraries that queue work on our streams or allocate from our memory.

mod foreign;
mod host_callbacks;
mod lender;
mod renewal;

pub use foreign::ForeignWork;
pub(crate) use foreign::foreign;
pub use host_callbacks::{HostAllocateFn, HostCallbacks, HostFreeFn};
pub(crate) use lender::{lender, set_stream_allocator};
pub(crate) use renewal::renew;
