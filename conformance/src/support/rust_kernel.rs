//! Kernels that call back into a case.

use anyhow::Result;
use hal_core::{DeviceHandle, KernelHandle, ModuleSource, Signature};
use hal_host::Kernels;

use super::context::Context;
use super::expect::skip;

/// A kernel with one optional output that calls `effect`. Skips the case unless kernels are Rust.
pub(crate) fn rust_kernel(
    cx: &Context,
    device: &DeviceHandle,
    effect: impl Fn() -> hal_core::Result<()> + Send + Sync + 'static,
) -> Result<KernelHandle> {
    if !cx.runs_rust() {
        return skip("only Rust kernels can call the suite");
    }
    let signature = Signature::new("effect").write::<u32>("out").optional();
    let code = Kernels::new().with("effect", move |_| effect());
    Ok(device.load(&ModuleSource::new("effect", [signature]).code(code))?.kernel("effect")?)
}
