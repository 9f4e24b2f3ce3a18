//! The operations that queue work. Each validates a call, lowers it to what the device's backend
//! takes, and hands the result to an [`Encoder`].

pub(crate) mod batch;
pub(crate) mod copy;
pub(crate) mod download;
mod encoder;
pub(crate) mod event;
pub(crate) mod fill;
mod future;
pub(crate) mod host_task;
pub(crate) mod host_transfer;
mod parts;
mod profiling;
pub(crate) mod route;
mod stream_encoder;
pub(crate) mod strided_copy;
pub(crate) mod synchronize;
mod wait_any;

pub use download::Download;
pub(crate) use encoder::Encoder;
pub use event::EventHandle;
pub use future::EventFuture;
pub use host_task::HostBuffers;
pub use host_transfer::STAGING_LIMIT;
pub use profiling::Profiler;
pub(crate) use profiling::QueuedRange;
pub use strided_copy::Rows;
