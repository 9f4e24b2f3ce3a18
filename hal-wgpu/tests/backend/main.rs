//! What is particular to wgpu. The conformance suite covers what all backends share.

mod accounts;
mod bounds;
mod bytes;
#[cfg(target_os = "linux")]
mod disguised;
mod graphs;
mod indirect;
mod kernels;
mod lifecycle;
mod native;
mod process;
mod release_hook;
mod sources;
mod standard;

use hal_core::{Backend, DeviceHandle, ErrorKind};
use hal_wgpu::Wgpu;

/// A new device, or `None` if there is no adapter and `HAL_REQUIRE` does not list `wgpu`.
fn open() -> Option<DeviceHandle> {
    match Wgpu.open(0) {
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            hal_conformance::skip_without("wgpu", error);
            None
        }
        opened => Some(DeviceHandle::new(opened.unwrap()).unwrap()),
    }
}

/// Whether the driver is the lavapipe of Debian 12, whose habits are known best.
fn is_mesa_22(device: &DeviceHandle) -> bool {
    device.info().driver.as_ref().is_some_and(|driver| driver.contains("llvmpipe Mesa 22."))
}
