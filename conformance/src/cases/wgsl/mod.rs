//! Standard WGSL. These cases run once for each code path on which the device runs it.

pub(super) mod bindings;
pub(super) mod features;
pub(super) mod groups;
pub(super) mod numbers;
pub(super) mod safety;

use anyhow::Result;
use hal_core::{Args, Grid, KernelHandle, ModuleSource};

use crate::support::Context;

/// The entry point `main` of a module.
fn main_of(cx: &Context, source: &ModuleSource) -> hal_core::Result<KernelHandle> {
    cx.device.load(source)?.kernel("main")
}

/// The entry point `main` of a shader.
fn kernel(cx: &Context, text: &str) -> Result<KernelHandle> {
    Ok(main_of(cx, &cx.shader(text)?)?)
}

/// Launches so many groups, and waits for them.
fn run(kernel: &KernelHandle, groups: usize, args: impl Args) -> hal_core::Result<()> {
    let stream = kernel.module().device().stream()?;
    stream.launch(kernel, Grid::groups(groups), args)?;
    stream.synchronize()
}
