//! The ways in which the device runs kernels, and the code that a case gets in each.
//!
//! A case that asks for a kernel here is run once for each way. It need not know which one it is
//! in: whatever source it gets already forces that way.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use hal_core::{Capabilities, Format, KernelHandle, Limits, ModuleSource, Way};

use super::context::{Context, once};
use super::expect::skip;
use super::way_kernels::WayKernels;
use crate::generated::Dialect;
use crate::kernels::{self, forcing};

impl Context {
    /// The ways in which the device can run a kernel, best first.
    pub(crate) fn ways(&self) -> Vec<Way> {
        self.kernels.iter().map(|kernels| kernels.way).collect()
    }

    /// Prepares for a run of a case in one of [`Self::ways`].
    pub(crate) fn enter(&mut self, way: Way, is_repeat: bool) {
        self.position = self.ways().iter().position(|&known| known == way).unwrap_or(0);
        self.is_repeat = is_repeat;
        self.has_asked.store(false, Relaxed);
    }

    /// Whether the case has asked for anything that depends on the way.
    pub(crate) fn depends_on_way(&self) -> bool {
        self.has_asked.load(Relaxed)
    }

    pub(super) fn way_kernels(&self) -> &WayKernels {
        self.has_asked.store(true, Relaxed);
        &self.kernels[self.position]
    }

    /// Whether a case can give the device a closure as a kernel.
    pub(crate) fn runs_rust(&self) -> bool {
        Dialect::of(&self.device, &self.options, Way::Native) == Some(Dialect::Rust)
    }

    /// The format to generate kernels in. Skips the case if the suite can write none for the device.
    pub(crate) fn dialect(&self) -> Result<Dialect> {
        let dialect = Dialect::of(&self.device, &self.options, self.way_kernels().way);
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
        match (&self.way_kernels().source, self.device.formats().first()) {
            (Some(source), _) => Ok(source),
            (None, Some(format)) => {
                skip(format_args!("needs the kernels as {format}: see --binary"))
            }
            (None, None) => skip("the device runs no kernels"),
        }
    }

    /// The same for a case that builds the module anew, and launches only `names`. Each kernel in
    /// WGSL takes time to build, so there the others are left out.
    pub(crate) fn source_with(&self, names: &[&str]) -> Result<ModuleSource> {
        let (whole, way, wanted) = (self.source()?, self.way(), |name: &str| names.contains(&name));
        let part = || kernels::source_for(&self.device, &self.options, way, wanted);
        Ok((way != Way::Native).then(part).flatten().unwrap_or_else(|| whole.clone()))
    }

    /// One of the suite's kernels on the shared device. Skips the case if there are none.
    pub(crate) fn kernel(&self, name: &str) -> Result<KernelHandle> {
        let module = once(&self.way_kernels().module, || Ok(self.device.load(self.source()?)?))?;
        Ok(module.kernel(name)?)
    }

    /// A case's own module of WGSL, made to run in the case's way. Skips the case if it cannot.
    pub(crate) fn in_this_way(&self, source: ModuleSource) -> Result<ModuleSource> {
        let way = self.way_kernels().way;
        let lacks =
            |format| source.code_in(format).is_some() && !self.device.formats().contains(&format);
        match [Format::STANDARD_WGSL, Format::WGSL].into_iter().find(|&format| lacks(format)) {
            Some(format) if way != Way::Host => {
                skip(format_args!("the device does not compile {format}"))
            }
            _ => Ok(forcing(source, way)),
        }
    }

    /// The same for a standard shader, whose file is called `case.wgsl`.
    pub(crate) fn shader(&self, text: &str) -> Result<ModuleSource> {
        self.in_this_way(hal_wgsl::module("case.wgsl", text)?)
    }

    /// The limits of the device that runs the kernels.
    pub(crate) fn kernel_limits(&self) -> &Limits {
        self.way_kernels().host.as_ref().map_or(self.device.limits(), |host| &host.limits)
    }

    /// Its capabilities.
    pub(crate) fn kernel_capabilities(&self) -> &Capabilities {
        let host = self.way_kernels().host.as_ref();
        host.map_or(self.device.capabilities(), |host| &host.capabilities)
    }
}
