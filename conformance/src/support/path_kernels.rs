//! The suite's kernels on each code path that the device has.

use std::sync::OnceLock;

use hal_core::backend::Properties;
use hal_core::{Backend, CodePath, DeviceHandle, ModuleHandle, ModuleSource};
use hal_host::Host;

use super::workload::Workload;
use crate::kernels;
use crate::options::Options;

/// The suite's kernels on one code path.
pub(super) struct PathKernels {
    pub(super) path: CodePath,
    pub(super) source: Option<ModuleSource>,
    pub(super) module: OnceLock<ModuleHandle>,
    /// Those of the fallback host, if that runs them.
    pub(super) host: Option<Properties>,
    pub(super) stall: OnceLock<Workload>,
}

impl PathKernels {
    /// One for each code path that the device has, best first. There is at least one.
    pub(super) fn all(device: &DeviceHandle, options: &Options) -> Vec<Self> {
        let formats = device.formats();
        let has_own = formats.is_empty() || !formats.iter().copied().all(kernels::is_wgsl);
        let has_wgsl = formats.iter().copied().any(kernels::is_wgsl);
        let on_path = |path| Self {
            path,
            source: kernels::source_for(device, options, path, |_| true),
            module: OnceLock::new(),
            host: (path == CodePath::Fallback)
                .then(|| Some(Host.open(0).ok()?.properties().clone()))
                .flatten(),
            stall: OnceLock::new(),
        };
        let on_device = [has_own.then_some(CodePath::Native), has_wgsl.then_some(CodePath::Wgsl)];
        let on_host = Some(on_path(CodePath::Fallback)).filter(|kernels| kernels.source.is_some());
        on_device.into_iter().flatten().map(on_path).chain(on_host).collect()
    }
}
