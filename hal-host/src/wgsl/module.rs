//! WGSL as a module.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use hal_core::backend::{AccessSite, Accounts, Kernel, Launch, LaunchShape, Module, ViewShape};
use hal_core::{Capabilities, Code, ModuleSource, Result, Signature, SlowPath};
use hal_wgsl::front::{Entry, Shader, Variant, compiling};

use super::compile::Build;
use super::run::run;
use crate::lock::lock;

/// The builds that a kernel keeps. The oldest makes way for a new one.
const MAX_VARIANTS: usize = 64;
/// WGSL has no empty array.
const MIN_SHARED_BYTES: u32 = 16;

pub(crate) struct WgslModule {
    shader: Shader,
    capabilities: Capabilities,
    accounts: Accounts,
}

impl WgslModule {
    pub(crate) fn new(
        source: &ModuleSource,
        code: &Code,
        capabilities: &Capabilities,
        accounts: Accounts,
    ) -> Result<Self> {
        Ok(Self {
            shader: Shader::new(source, code)?,
            capabilities: capabilities.clone(),
            accounts,
        })
    }
}

// SAFETY: it has no variables of its own.
unsafe impl Module for WgslModule {
    fn kernel(&self, signature: &Signature) -> Result<Box<dyn Kernel>> {
        let entry = self.shader.entry(signature, &self.capabilities)?;
        let group_size = entry.fixed_group_size().or(signature.fixed_group_size());
        let usual = Variant {
            group_size: group_size.unwrap_or([64, 1, 1]),
            shared_bytes: MIN_SHARED_BYTES,
        };
        Ok(Box::new(WgslKernel {
            usual: (usual, build(&entry, usual)?),
            others: Mutex::default(),
            entry,
            accounts: self.accounts.clone(),
        }))
    }
}

/// A kernel, with code for each [`Variant`] that it was launched as. Standard WGSL has only one.
pub(crate) struct WgslKernel {
    entry: Entry,
    usual: (Variant, Build),
    others: Mutex<VecDeque<(Variant, Arc<Build>)>>,
    accounts: Accounts,
}

impl Kernel for WgslKernel {
    fn fixed_group_size(&self) -> Option<[u32; 3]> {
        self.entry.fixed_group_size()
    }

    fn max_items(&self) -> Option<u64> {
        Some(u32::MAX.into())
    }

    fn max_binding(&self) -> Option<usize> {
        Some(u32::MAX as usize)
    }

    fn view_shape(&self, buffer: usize) -> Option<ViewShape> {
        self.entry.view_shape(buffer)
    }

    fn access_site(&self, site: u32) -> Option<AccessSite> {
        self.entry.access_site(site)
    }

    fn prepare(&self, shape: &LaunchShape) -> Result<()> {
        self.other_build(shape.group_size, shape.shared_bytes, || Ok(())).map(drop)
    }
}

impl WgslKernel {
    /// Builds what the launch needs, so that a failure refuses the launch and spares the stream.
    pub(crate) fn build_for(&self, launch: &Launch) -> Result<()> {
        self.other_variant(launch).map(drop)
    }

    /// # Safety
    /// The launch's memory is alive, and nothing else conflicts with its declared access.
    pub(crate) unsafe fn run(&self, launch: &Launch) -> Result<()> {
        let other = self.other_variant(launch)?;
        // SAFETY: the caller's promise, and the code was built for the launch's signature.
        unsafe { run(other.as_deref().unwrap_or(&self.usual.1), launch) }
    }

    /// The launch's code, unless that is the usual one.
    fn other_variant(&self, launch: &Launch) -> Result<Option<Arc<Build>>> {
        self.other_build(launch.group_size, launch.shared_bytes, || {
            let (name, size) = (launch.signature().name(), launch.group_size);
            let what = format_args!("kernel `{name}` for groups of {size:?}");
            self.accounts.report_slow_path(SlowPath::LateCompilation, what)
        })
    }

    /// The code for such groups, unless that is the usual one. `admit` is asked before a build.
    fn other_build(
        &self,
        group_size: [u32; 3],
        shared_bytes: usize,
        admit: impl FnOnce() -> Result<()>,
    ) -> Result<Option<Arc<Build>>> {
        // Rounding up spares a build for every size.
        let shared_bytes = match (shared_bytes as u32).next_power_of_two() {
            bytes if bytes > MIN_SHARED_BYTES && self.entry.has_sized_shared_memory() => bytes,
            _ => MIN_SHARED_BYTES,
        };
        let variant = Variant { group_size, shared_bytes };
        if variant == self.usual.0 {
            return Ok(None);
        }
        if let Some((_, known)) = lock(&self.others).iter().find(|(it, _)| *it == variant) {
            return Ok(Some(Arc::clone(known)));
        }
        admit()?;
        // Two streams may build the same variant, but none waits for another's compiler.
        let built = Arc::new(build(&self.entry, variant)?);
        let mut others = lock(&self.others);
        others.push_front((variant, Arc::clone(&built)));
        others.truncate(MAX_VARIANTS);
        Ok(Some(built))
    }
}

fn build(entry: &Entry, variant: Variant) -> Result<Build> {
    compiling(entry.source_size(), || {
        Build::new(&entry.lower(variant)?).map_err(|error| entry.locate(error))
    })
}
