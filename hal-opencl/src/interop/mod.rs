//! Working beside other OpenCL code: raw handles, adoption, foreign work and C callbacks.

mod buffer_object;
mod callbacks;
mod handles;
mod work;

cfg_if::cfg_if! {
    if #[cfg(feature = "ocl-0_19")] {
        mod ocl_0_19;
    }
}

pub use buffer_object::BufferObject;
pub use callbacks::{SvmAllocateFn, SvmCallbacks, SvmFreeFn};
pub use handles::{NativeDevice, adopt_device};
pub use work::{NativeBuffer, NativeWork, enqueue_native};
