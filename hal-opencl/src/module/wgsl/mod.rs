//! Kernels in WGSL, which `hal-wgsl` prints as OpenCL C.
//!
//! Generated code fixes its group size and its shared memory. Standard WGSL decides both itself, so
//! a kernel is built once, when it is asked for. The dialect leaves them to each launch: loading
//! builds the usual variant of every kernel, and a launch that needs another builds it.

mod build;
mod launch;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use hal_core::backend::{AccessSite, Accounts, Kernel, LaunchShape, Module, ViewShape};
use hal_core::{Code, Format, ModuleSource, Result, Signature, SlowPath};
use hal_wgsl::{Entry, Shader, Variant};
use parking_lot::Mutex;

use self::build::{Batch, Built};
use crate::context::Context;

/// The variants that a kernel keeps beside its usual one. The oldest makes way for a new one.
const MAX_VARIANTS: usize = 64;
/// The least `SHARED_BYTES`, since WGSL has no empty array.
const MIN_SHARED_BYTES: u32 = 16;

pub(crate) struct WgslModule {
    shader: Shader,
    source_bytes: usize,
    /// The dialect's kernels, by name.
    built: HashMap<String, WgslKernel>,
    accounts: Accounts,
    context: Arc<Context>,
}

impl WgslModule {
    pub(crate) fn build(
        context: &Arc<Context>,
        accounts: &Accounts,
        source: &ModuleSource,
        code: &Code,
    ) -> Result<Self> {
        let mut module = Self {
            shader: Shader::new(source, code)?,
            source_bytes: code.text().map_or(0, str::len),
            built: HashMap::new(),
            accounts: accounts.clone(),
            context: Arc::clone(context),
        };
        if code.format() == Format::WGSL {
            let kernels = module.build_together(source.signatures())?.into_iter();
            module.built = kernels.map(|kernel| (kernel.0.name.clone(), kernel)).collect();
        }
        Ok(module)
    }

    /// Builds these kernels as one program.
    fn build_together(&self, signatures: &[Signature]) -> Result<Vec<WgslKernel>> {
        let Self { shader, context, .. } = self;
        let mut batch = Batch::new(context, shader.is_trusted());
        // One thread for all of the steps, each of which would otherwise start its own.
        let entries = hal_wgsl::compiling(self.source_bytes, || {
            let mut entries = Vec::new();
            for signature in signatures {
                let entry = shader.entry(signature, &context.properties.capabilities)?;
                batch.add(signature.name(), &entry, usual_variant(context, signature, &entry))?;
                entries.push((signature.name(), entry));
            }
            Ok(entries)
        })?;
        let kernels = entries.into_iter().zip(batch.build()?).map(|((name, entry), usual)| {
            WgslKernel(Arc::new(Variants {
                name: name.to_owned(),
                has_sized_shared_memory: entry.has_sized_shared_memory(),
                entry,
                usual,
                others: Mutex::default(),
                accounts: self.accounts.clone(),
                context: Arc::clone(context),
            }))
        });
        Ok(kernels.collect())
    }
}

/// The variant that a launch gets if it leaves the choice to `hal-core`.
fn usual_variant(context: &Context, signature: &Signature, entry: &Entry) -> Variant {
    let limits = &context.properties.limits;
    let line = [64.min(limits.max_group_items).min(limits.max_group_size[0]), 1, 1];
    let group_size = entry.fixed_group_size().or(signature.fixed_group_size()).unwrap_or(line);
    Variant { group_size, shared_bytes: MIN_SHARED_BYTES }
}

// SAFETY: the module has no variables of its own.
unsafe impl Module for WgslModule {
    fn kernel(&self, signature: &Signature) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(match self.built.get(signature.name()) {
            Some(kernel) => kernel.clone(),
            None => self.build_together(std::slice::from_ref(signature))?.remove(0),
        }))
    }
}

/// One kernel of a [`WgslModule`].
#[derive(Clone)]
pub(super) struct WgslKernel(Arc<Variants>);

struct Variants {
    name: String,
    entry: Entry,
    has_sized_shared_memory: bool,
    usual: Built,
    others: Mutex<VecDeque<Arc<Built>>>,
    accounts: Accounts,
    context: Arc<Context>,
}

impl Variants {
    /// The `SHARED_BYTES` for a launch. Rounding up spares a build for every size.
    #[inline]
    fn shared_bytes_for(&self, asked: usize) -> u32 {
        if !self.has_sized_shared_memory {
            return MIN_SHARED_BYTES;
        }
        let rounded = asked.next_power_of_two().min(self.usual.max_shared_bytes).max(asked);
        u32::try_from(rounded).unwrap_or(u32::MAX).max(MIN_SHARED_BYTES)
    }

    /// A variant other than the usual one.
    fn other(&self, variant: Variant) -> Result<Arc<Built>> {
        if let Some(built) = self.known(variant) {
            return Ok(built);
        }
        let (name, Variant { group_size, shared_bytes }) = (&self.name, variant);
        let what = format_args!(
            "kernel `{name}` for groups of {group_size:?} and {shared_bytes} shared bytes"
        );
        self.accounts.report(SlowPath::LateCompilation, what)?;
        self.add(variant)
    }

    fn known(&self, variant: Variant) -> Option<Arc<Built>> {
        self.others.lock().iter().find(|built| built.variant == variant).cloned()
    }

    /// Two streams may build the same variant, but neither waits for the other's compiler.
    fn add(&self, variant: Variant) -> Result<Arc<Built>> {
        let mut batch = Batch::new(&self.context, self.entry.is_trusted());
        batch.add(&self.name, &self.entry, variant)?;
        let built = Arc::new(batch.build()?.remove(0));
        let mut others = self.others.lock();
        let oldest = if others.len() == MAX_VARIANTS { others.pop_front() } else { None };
        others.push_back(Arc::clone(&built));
        // Releasing it calls the driver.
        drop((others, oldest));
        Ok(built)
    }
}

impl Kernel for WgslKernel {
    fn max_group_items(&self) -> Option<u32> {
        Some(self.0.usual.max_group_items)
    }

    fn max_shared_bytes(&self) -> Option<usize> {
        self.0.has_sized_shared_memory.then_some(self.0.usual.max_shared_bytes)
    }

    fn group_size(&self) -> Option<[u32; 3]> {
        self.0.entry.fixed_group_size()
    }

    fn max_items(&self) -> Option<u64> {
        Some(u32::MAX.into())
    }

    fn max_binding(&self) -> Option<usize> {
        Some(u32::MAX as usize)
    }

    fn view_shape(&self, buffer: usize) -> Option<ViewShape> {
        self.0.entry.view_shape(buffer)
    }

    fn access_site(&self, site: u32) -> Option<AccessSite> {
        self.0.entry.access_site(site)
    }

    fn prepare(&self, shape: &LaunchShape) -> Result<()> {
        let shared_bytes = self.0.shared_bytes_for(shape.shared_bytes);
        let variant = Variant { group_size: shape.group_size, shared_bytes };
        if variant != self.0.usual.variant && self.0.known(variant).is_none() {
            self.0.add(variant)?;
        }
        Ok(())
    }
}
