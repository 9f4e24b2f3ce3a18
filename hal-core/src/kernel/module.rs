//! Loaded modules and their kernels.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use rustc_hash::FxHashMap;

use super::choice::Choices;
use super::runner::Runner;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::Buffer;
use crate::resource::DeviceHandle;
use crate::source::{CodePath, ModuleSource, Signature};

/// A module on one device. Its variables are its own, and its code is shared with other loads.
#[derive(Clone)]
pub struct ModuleHandle(pub(super) Arc<LoadedModule>);

/// A kernel of a loaded module. Arguments come with each launch, so any threads can use it at once.
#[derive(Clone)]
pub struct KernelHandle {
    pub(super) runner: Arc<Runner>,
    pub(super) module: ModuleHandle,
}

pub(super) struct LoadedModule {
    /// Kept for variants of the kernels. It says whether they are checked.
    source: ModuleSource,
    variables: FxHashMap<String, Buffer<u8>>,
    /// For the kernels that have a code path.
    pub(super) choices: Choices,
    /// For kernels that the device refuses only when they are asked for.
    pub(super) on_host: OnceLock<Choices>,
    device: DeviceHandle,
}

impl ModuleHandle {
    pub(super) fn new(
        device: &DeviceHandle,
        source: ModuleSource,
        choices: Choices,
        variables: FxHashMap<String, Buffer<u8>>,
    ) -> Self {
        let (on_host, device) = (OnceLock::new(), device.clone());
        Self(Arc::new(LoadedModule { source, variables, choices, on_host, device }))
    }

    pub(super) fn source(&self) -> &ModuleSource {
        &self.0.source
    }

    /// The name that its source has.
    pub fn name(&self) -> &str {
        self.source().name()
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &DeviceHandle {
        &self.0.device
    }

    /// A buffer over the variable of that name, for its size and for copies to and from any part.
    pub fn variable<T: Pod>(&self, name: &str) -> Result<Buffer<T>> {
        self.variable_bytes(name)?.cast()
    }

    pub(crate) fn variable_bytes(&self, name: &str) -> Result<&Buffer<u8>> {
        let variables = &self.0.variables;
        let not_found = || self.not_found("variable", name, variables.keys().map(String::as_str));
        variables.get(name).ok_or_else(not_found)
    }

    #[cold]
    pub(super) fn not_found<'a>(
        &self,
        what: &str,
        name: &str,
        mut known: impl ExactSizeIterator<Item = &'a str>,
    ) -> Error {
        /// A generated module may have thousands of names, which would help no reader.
        const LISTED: usize = 32;
        let mut listed: Vec<_> = known.by_ref().take(LISTED).collect();
        listed.sort_unstable();
        let mut message =
            format!("module {:?} has no {what} {name:?}, only {listed:?}", self.source().name());
        if known.len() > 0 {
            message += &format!(" and {} more", known.len());
        }
        Error::new(ErrorKind::NotFound, message)
    }
}

impl KernelHandle {
    /// The kernel's name.
    pub fn name(&self) -> &str {
        self.signature().name()
    }

    /// The kernel's name and parameters.
    #[inline]
    pub fn signature(&self) -> &Signature {
        self.runner.signature()
    }

    /// The loaded module that it belongs to.
    #[inline]
    pub fn module(&self) -> &ModuleHandle {
        &self.module
    }

    /// Whether both are the same kernel of the same load.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.module.0, &other.module.0)
            && self.signature().name() == other.signature().name()
    }

    /// Where its code comes from.
    pub fn code_path(&self) -> CodePath {
        self.runner.path
    }

    /// Whether launching it is `unsafe`: its signature is [marked](Signature::unchecked) so, and
    /// the code that was chosen is not WGSL, or is [trusted](ModuleSource::trusted).
    #[inline]
    pub fn is_unchecked(&self) -> bool {
        self.runner.is_unchecked
    }

    /// The only group size that it works with, if its signature or its code fixes one.
    pub fn fixed_group_size(&self) -> Option<[u32; 3]> {
        self.runner.group_size
    }

    /// The most items in a group of this kernel.
    pub fn max_group_items(&self) -> u32 {
        self.runner.limits.max_group_items
    }

    /// The most shared bytes that a launch of this kernel can ask for.
    pub fn max_shared_bytes(&self) -> usize {
        self.runner.limits.max_shared_bytes
    }

    /// The most items on each axis of this kernel's grid.
    pub fn max_items(&self) -> u64 {
        self.runner.limits.max_items
    }

    /// The most bytes in a view that is bound to this kernel.
    pub fn max_binding(&self) -> usize {
        self.runner.limits.max_binding
    }
}

impl fmt::Debug for ModuleHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({:?} on {})", self.source().name(), self.device().info().id())
    }
}

impl fmt::Debug for KernelHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({} of {:?})", self.signature().name(), self.module)
    }
}
