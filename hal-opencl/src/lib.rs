//! The OpenCL backend, for version 1.2 and later.
//!
//! The driver is loaded at run time, so a program starts without one. [`OpenCl`] lists and opens
//! devices. [`enqueue_native`] and [`NativeDevice`] connect other OpenCL code to them.
//! `docs/native-kernels.md` has the calling convention for kernels.

mod clock;
mod context;
mod device;
mod discovery;
mod driver;
mod event;
mod fault;
mod hardware;
mod interop;
mod memory;
mod module;
mod queue;
mod stream;
mod workers;

pub use device::OpenCl;
pub use interop::{
    BufferObject, NativeBuffer, NativeDevice, NativeWork, SvmAllocateFn, SvmCallbacks, SvmFreeFn,
    adopt_device, enqueue_native,
};

cfg_if::cfg_if! {
    if #[cfg(feature = "ocl-0_19")] {
        pub use ocl;
    }
}
