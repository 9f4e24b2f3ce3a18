//! The wgpu backend: WGSL kernels on Vulkan, Metal and Direct3D 12.
//!
//! [`Wgpu`] lists and opens the devices. `docs/wgpu.md` in the repository describes
//! them, and `docs/wgsl.md` their kernels. The feature `wgpu-31` adds the module `native`, with
//! wgpu's own types.

mod adapter;
mod backend;
mod budget;
mod context;
mod device;
mod discovery;
mod event;
mod gate;
mod hardware;
#[cfg(feature = "wgpu-31")]
mod interop;
mod kernel;
mod lavapipe;
mod listing;
mod memory;
mod module;
mod pacing;
mod pipeline;
mod properties;
mod queue;
mod ring;
mod staging;
mod status;
mod stream;
mod toolkit;
mod warm_up;
mod wgsl;

pub use backend::Wgpu;

/// The wgpu objects behind the layer, for libraries and applications that use wgpu themselves.
///
/// ```
/// use hal_core::{Access, Buffer, Result, StreamHandle};
/// use hal_wgpu::native;
///
/// fn clear(stream: &StreamHandle, data: &Buffer<u32>) -> Result<()> {
///     // SAFETY: the work writes the declared buffer and nothing else.
///     unsafe {
///         stream.foreign(&[data.used_as(Access::Write)], |work| {
///             let range = native::range(work, 0)?;
///             native::encode(work, |encoder| {
///                 encoder.clear_buffer(&range.buffer, range.offset, Some(range.size));
///             })
///         })
///     }
/// }
/// ```
#[cfg(feature = "wgpu-31")]
pub mod native {
    pub use wgpu;

    pub use crate::interop::{BufferRange, adopt, device, encode, external, queue, range, wrap};
}
