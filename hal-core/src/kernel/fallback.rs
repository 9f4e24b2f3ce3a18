//! Running a kernel on the host in a device's place.
//!
//! The launch goes to the stream's helper on the [fallback host](crate::resource::Fallback). The
//! helper waits for the stream, and the stream then waits for the helper, as for an event. So the
//! caller waits for nothing, the kernel runs in the stream's order, and a failure on either side
//! fails both. The stream itself copies device memory to pinned memory before, and back after.

use super::binding::{Binding, outputs};
use super::runner::Runner;
use super::staging;
use crate::backend::Backend;
use crate::error::Result;
use crate::native::Command;
use crate::ops::Encoder;
use crate::resource::{DeviceHandle, Fallback};
use crate::source::{ByIdentity, ModuleSource};
use crate::trace::SlowPath;

impl ModuleSource {
    /// Lets the first device of `host` run the kernels that a device has no code for, with their
    /// arguments copied there and back. `hal_runtime::wgsl` asks for this by itself.
    ///
    /// ```
    /// # let source = hal_core::ModuleSource::new("empty", []);
    /// let source = source.fallback(hal_host::Host);
    /// ```
    pub fn fallback(mut self, host: impl Backend + 'static) -> Self {
        self.choices.fallback = Some(ByIdentity::new(Fallback::new(host)));
        self
    }
}

/// The host on which `source` lets `device` fall back, if it names one.
pub(super) fn host(device: &DeviceHandle, source: &ModuleSource) -> Option<Result<DeviceHandle>> {
    let fallback = source.choices.fallback.as_ref()?.get::<Fallback>()?;
    let opened = device.0.fallback_hosts.get(device, fallback);
    Some(opened.map_err(|error| error.context("its fallback host")))
}

/// Has `run` queue the launch on `encoder`'s helper, with views that the host can reach.
pub(super) fn around<E: Encoder>(
    encoder: &E,
    runner: &Runner,
    command: &mut Command,
    bindings: &[Binding],
    run: impl FnOnce(&E, &mut Command, &[Binding]) -> Result<()>,
) -> Result<()> {
    let (device, kernel) = (encoder.device(), runner.signature().name());
    let what = format_args!("kernel `{kernel}` runs on the host, not on {}", device.info().id());
    device.0.slow_paths.report(SlowPath::Fallback, &what)?;
    let helper = encoder.peer(&runner.device, "kernels")?;
    staging::for_host(encoder, runner, command, bindings, |command, staged| {
        helper.add_wait(&encoder.tail(), None)?;
        let queued = run(&helper, command, staged);
        // Also after a refusal, since a part of the launch may be queued.
        let followed = encoder.add_wait(&helper.tail(), None);
        queued?;
        followed.map_err(|refusal| encoder.poison(outputs(bindings), refusal))
    })
}
