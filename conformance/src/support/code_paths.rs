//! The code paths on which the device runs kernels, and the code that a case gets in each.
//!
//! A case that asks for a kernel here is run once for each code path. It need not know which one it is
//! in: whatever source it gets already forces that code path.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use hal_core::{Capabilities, CodePath, Format, KernelHandle, Limits, ModuleSource};

use super::context::{Context, once};
use super::expect::skip;
use super::path_kernels::PathKernels;
use crate::generated::Dialect;
use crate::kernels::{self, forcing};

impl Context {
    /// The code paths on which the device can run a kernel, best first.
    pub(crate) fn code_paths(&self) -> Vec<CodePath> {
        self.kernels.iter().map(|kernels| kernels.path).collect()
    }

    /// Prepares for a run of a case in one of [`Self::code_paths`].
    pub(crate) fn enter(&mut self, path: CodePath, is_repeat: bool) {
        self.position = self.code_paths().iter().position(|&known| known == path).unwrap_or(0);
        self.is_repeat = is_repeat;
        self.has_asked.store(false, Relaxed);
    }

    /// Whether the case has asked for anything that depends on the code path.
    pub(crate) fn depends_on_path(&self) -> bool {
        self.has_asked.load(Relaxed)
    }

    pub(super) fn path_kernels(&self) -> &PathKernels {
        self.has_asked.store(true, Relaxed);
        &self.kernels[self.position]
    }

    /// Whether a case can give the device a closure as a kernel.
    pub(crate) fn runs_rust(&self) -> bool {
        Dialect::of(&self.device, &self.options, CodePath::Native) == Some(Dialect::Rust)
    }

    /// The format to generate kernels in. Skips the case if the suite can write none for the device.
    pub(crate) fn dialect(&self) -> Result<Dialect> {
        let dialect = Dialect::of(&self.device, &self.options, self.path_kernels().path);
        match (dialect, self.device.formats().first()) {
            (Some(dialect), _) => Ok(dialect),
            (None, Some(format)) => {
                skip(format_args!("the suite cannot generate kernels as {format}"))
            }
            (None, None) => skip("the device runs no kernels"),
        }
    }

    /// The suite's module. Skips the case if there is no code for the device.
    pub(crate) fn source(&self) -> Result<&ModuleSource> {
        match (&self.path_kernels().source, self.device.formats().first()) {
            (Some(source), _) => Ok(source),
            (None, Some(format)) => skip(format_args!(
                "needs the kernels as {format}: see `Options::kernels` or --binary"
            )),
            (None, None) => skip("the device runs no kernels"),
        }
    }

    /// The same for a case that builds the module anew, and launches only `names`. Each kernel in
    /// WGSL takes time to build, so there the others are left out.
    pub(crate) fn source_with(&self, names: &[&str]) -> Result<ModuleSource> {
        let (whole, path, wanted) =
            (self.source()?, self.code_path(), |name: &str| names.contains(&name));
        let part = || kernels::source_for(&self.device, &self.options, path, wanted);
        Ok((path != CodePath::Native).then(part).flatten().unwrap_or_else(|| whole.clone()))
    }

    /// One of the suite's kernels on the shared device. Skips the case if there are none.
    pub(crate) fn kernel(&self, name: &str) -> Result<KernelHandle> {
        let module = once(&self.path_kernels().module, || Ok(self.device.load(self.source()?)?))?;
        Ok(module.kernel(name)?)
    }

    /// A case's own module of WGSL, made to run on the case's code path. Skips the case if it cannot.
    pub(crate) fn on_this_path(&self, source: ModuleSource) -> Result<ModuleSource> {
        let path = self.path_kernels().path;
        let lacks =
            |format| source.code_in(format).is_some() && !self.device.formats().contains(&format);
        match [Format::STANDARD_WGSL, Format::WGSL].into_iter().find(|&format| lacks(format)) {
            Some(format) if path != CodePath::Fallback => {
                skip(format_args!("the device does not compile {format}"))
            }
            _ => Ok(forcing(source, path)),
        }
    }

    /// The same for a standard shader, whose file is called `case.wgsl`.
    pub(crate) fn shader(&self, text: &str) -> Result<ModuleSource> {
        self.on_this_path(hal_wgsl::module("case.wgsl", text)?)
    }

    /// The limits of the device that runs the kernels.
    pub(crate) fn kernel_limits(&self) -> &Limits {
        self.path_kernels().host.as_ref().map_or(self.device.limits(), |host| &host.limits)
    }

    /// Its capabilities.
    pub(crate) fn kernel_capabilities(&self) -> &Capabilities {
        let host = self.path_kernels().host.as_ref();
        host.map_or(self.device.capabilities(), |host| &host.capabilities)
    }
}
