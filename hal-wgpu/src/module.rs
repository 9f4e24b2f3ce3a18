//! A module of WGSL, in either form.

use std::sync::Arc;

use hal_core::backend::{Kernel, Module};
use hal_core::{Capabilities, Code, Feature, Format, ModuleSource, Result, Signature, Support};
use hal_wgsl::front::for_naga::{check_f16, footprint};
use hal_wgsl::front::{Entry, Shader, compiling};

use crate::context::Context;
use crate::kernel::{WgpuKernel, usual_variant};
use crate::properties::capabilities;

pub(crate) struct WgpuModule {
    shader: Shader,
    is_standard: bool,
    context: Arc<Context>,
}

// SAFETY: the module has no variables of its own.
unsafe impl Module for WgpuModule {
    fn kernel(&self, signature: &Signature) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(self.build(signature)?))
    }
}

impl WgpuModule {
    pub(crate) fn new(context: &Arc<Context>, source: &ModuleSource, code: &Code) -> Result<Self> {
        let is_standard = code.format() == Format::STANDARD_WGSL;
        Ok(Self { shader: Shader::new(source, code)?, is_standard, context: Arc::clone(context) })
    }

    pub(crate) fn build(&self, signature: &Signature) -> Result<WgpuKernel> {
        let capabilities = self.capabilities();
        let entry = self.shader.entry(signature, &capabilities)?;
        check_f16(&entry, &capabilities)?;
        compiling(entry.source_size(), || {
            self.check_barriers(&entry, signature)?;
            WgpuKernel::new(&self.context, entry, signature, self.is_standard)
        })
    }

    /// Some adapters have a part of the 64-bit atomics. wgpu refuses a kernel that needs the rest.
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = capabilities(&self.context);
        let has_some = self.context.features.contains(wgpu::Features::SHADER_INT64_ATOMIC_MIN_MAX);
        if has_some && !self.is_standard {
            capabilities.set(Feature::I64Atomics, Support::Native);
        }
        capabilities
    }

    /// naga accepts a barrier that only a part of a group reaches, and our lowering does not. Such
    /// kernels in the dialect have always loaded here, and cannot leave their views.
    fn check_barriers(&self, entry: &Entry, signature: &Signature) -> Result<()> {
        let is_wanted = self.is_standard || tracing::enabled!(tracing::Level::WARN);
        if !is_wanted || !footprint(entry).has_barrier {
            return Ok(());
        }
        match entry.lower(usual_variant(entry, signature)) {
            Err(error) if self.is_standard => return Err(error),
            Err(error) => tracing::warn!(%error, "only wgpu loads this kernel"),
            Ok(_) => {}
        }
        Ok(())
    }
}
