//! Kernels in WGSL, which `hal-wgsl` prints as OpenCL C.
//!
//! Generated code fixes its group size and its shared memory. Standard WGSL decides both itself, so
//! a kernel is built once, when it is asked for. The dialect leaves them to each launch: loading
//! builds the usual variant of every kernel, and a launch that needs another builds it.

mod build;
mod kernel;
mod launch;

use std::collections::HashMap;
use std::sync::Arc;

use hal_core::backend::{Accounts, Kernel, Module};
use hal_core::{Code, Format, ModuleSource, Result, Signature};
use hal_wgsl::front::{Entry, Shader, Variant};
use parking_lot::Mutex;

use self::build::Batch;
pub(super) use self::kernel::WgslKernel;
use self::kernel::{MIN_SHARED_BYTES, Variants};
use crate::context::Context;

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
        let entries = hal_wgsl::front::compiling(self.source_bytes, || {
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
