//! Loaded modules and their kernels.

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;
use rustc_hash::FxHashMap;

use crate::error::{Error, ErrorKind, Result};
use crate::memory::Buffer;
use crate::native::CompiledKernel;
use crate::resource::{DeviceHandle, SharedBuild};
use crate::source::Signature;

/// A module on one device. Its variables are its own, and its code is shared with other loads.
#[derive(Clone)]
pub struct ModuleHandle(Arc<LoadedModule>);

/// A kernel of a loaded module. Arguments come with each launch, so any threads can use it at once.
#[derive(Clone)]
pub struct KernelHandle {
    pub(super) compiled: Arc<CompiledKernel>,
    // Declared after `compiled`, so that the backend's module is dropped after its kernel.
    module: ModuleHandle,
    pub(super) max_group_items: u32,
    pub(super) max_shared_bytes: usize,
}

struct LoadedModule {
    name: String,
    variables: FxHashMap<String, Buffer<u8>>,
    built: SharedBuild,
    device: DeviceHandle,
}

impl ModuleHandle {
    pub(super) fn new(
        device: &DeviceHandle,
        name: &str,
        built: SharedBuild,
        variables: FxHashMap<String, Buffer<u8>>,
    ) -> Self {
        let (name, device) = (name.to_owned(), device.clone());
        Self(Arc::new(LoadedModule { name, variables, built, device }))
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &DeviceHandle {
        &self.0.device
    }

    /// The kernel of that name.
    pub fn kernel(&self, name: &str) -> Result<KernelHandle> {
        let (built, limits) = (&self.0.built, self.device().limits());
        let names = built.kernels.iter().map(|kernel| kernel.signature.name());
        let compiled = built.kernel(name).ok_or_else(|| self.not_found("kernel", name, names))?;
        let native = &compiled.native;
        Ok(KernelHandle {
            module: self.clone(),
            compiled: Arc::clone(compiled),
            max_group_items: limits
                .max_group_items
                .min(native.max_group_items().unwrap_or(u32::MAX)),
            max_shared_bytes: limits
                .max_shared_bytes
                .min(native.max_shared_bytes().unwrap_or(usize::MAX)),
        })
    }

    /// A buffer over the variable of that name, for its size and for copies to and from any part.
    pub fn variable<T: Pod>(&self, name: &str) -> Result<Buffer<T>> {
        self.variable_bytes(name)?.cast()
    }

    pub(super) fn variable_bytes(&self, name: &str) -> Result<&Buffer<u8>> {
        let variables = &self.0.variables;
        let not_found = || self.not_found("variable", name, variables.keys().map(String::as_str));
        variables.get(name).ok_or_else(not_found)
    }

    #[cold]
    fn not_found<'a>(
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
            format!("module {:?} has no {what} {name:?}, only {listed:?}", self.0.name);
        if known.len() > 0 {
            message += &format!(" and {} more", known.len());
        }
        Error::new(ErrorKind::NotFound, message)
    }
}

impl KernelHandle {
    /// The kernel's name and parameters.
    #[inline]
    pub fn signature(&self) -> &Signature {
        &self.compiled.signature
    }

    /// The loaded module that it belongs to.
    #[inline]
    pub fn module(&self) -> &ModuleHandle {
        &self.module
    }

    /// The most items in a group of this kernel.
    pub fn max_group_items(&self) -> u32 {
        self.max_group_items
    }

    /// The most shared bytes that a launch of this kernel can ask for.
    pub fn max_shared_bytes(&self) -> usize {
        self.max_shared_bytes
    }
}

impl fmt::Debug for ModuleHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({:?} on {})", self.0.name, self.device().info().id())
    }
}

impl fmt::Debug for KernelHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({} of {:?})", self.signature().name(), self.module)
    }
}
