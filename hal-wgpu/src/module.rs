//! Kernels and their pipelines.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use hal_core::backend::{Kernel, Module};
use hal_core::{Error, ErrorKind, Result, Signature};
use parking_lot::Mutex;
use wgpu::naga;

use crate::context::Context;
use crate::gate::Guarded;
use crate::memory::unique_id;
use crate::wgsl::{KernelInterface, ParamLayout, ParsedModule, Variant, confine, overrides_for};

/// The pipelines that a kernel keeps. The oldest makes way for a new one.
const MAX_PIPELINES: usize = 64;
/// WGSL has no empty array, and counts shared memory in units of this size.
const MIN_SHARED: u32 = 16;

pub(crate) struct WgpuModule {
    pub(crate) source: ParsedModule,
    pub(crate) context: Arc<Context>,
}

// SAFETY: the module has no variables of its own.
unsafe impl Module for WgpuModule {
    fn kernel(&self, signature: &Signature) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(WgpuKernel::new(&self.context, &self.source, signature)?))
    }
}

pub(crate) struct Pipeline {
    pub(crate) compute: Guarded<wgpu::ComputePipeline>,
    pub(crate) slots: Guarded<wgpu::BindGroupLayout>,
}

/// A kernel, with a pipeline for each [`Variant`] that it was launched as.
pub(crate) struct WgpuKernel {
    pub(crate) id: NonZeroU64,
    pub(crate) entry: KernelInterface,
    /// The parameter block goes in the command buffer, and not in a stream's ring.
    pub(crate) immediate: bool,
    max_shared: u32,
    pipelines: Mutex<VecDeque<(Variant, Arc<Pipeline>)>>,
    pub(crate) context: Arc<Context>,
}

impl Kernel for WgpuKernel {
    fn max_shared_bytes(&self) -> Option<usize> {
        Some(self.max_shared as usize)
    }
}

impl WgpuKernel {
    pub(crate) fn new(
        context: &Arc<Context>,
        source: &ParsedModule,
        signature: &Signature,
    ) -> Result<Self> {
        compiling(|| Self::load(context, source, signature))
            .map_err(|error| error.context(format_args!("kernel `{}`", signature.name())))
    }

    fn load(context: &Arc<Context>, source: &ParsedModule, signature: &Signature) -> Result<Self> {
        let entry = KernelInterface::new(source, signature)?;
        let immediate = entry.block.is_plain
            && context.features.contains(wgpu::Features::IMMEDIATES)
            && entry.block.size <= context.limits.max_immediate_size as usize;
        // The likeliest variant, where the pool has put all buffers in one segment. Building it
        // now reports the driver's objections at load time.
        let usual = Variant {
            group_size: signature.fixed_group_size().unwrap_or([64, 1, 1]),
            shared_bytes: MIN_SHARED,
            writable: (0..entry.slots.len()).map(|slot| 1 << slot).sum(),
            in_place: 0,
        };
        let mut program = Self {
            id: unique_id(),
            entry,
            immediate,
            max_shared: 0,
            pipelines: Mutex::default(),
            context: Arc::clone(context),
        };
        let module = confine(&program.entry, &usual, immediate)?;
        let used = shared_memory_of(&module, &usual)?;
        let limit = u64::from(context.limits.max_compute_workgroup_storage_size);
        program.max_shared = (limit + u64::from(MIN_SHARED)).saturating_sub(used).min(limit) as u32;
        program.pipeline(&usual).map_err(|error| match error.kind() {
            ErrorKind::TooLarge => refused(error.message()),
            _ => error,
        })?;
        Ok(program)
    }

    /// The `SHARED_BYTES` for a launch. Rounding up spares a pipeline for every size.
    #[inline]
    pub(crate) fn shared_bytes_for(&self, asked: u32) -> u32 {
        asked.next_power_of_two().min(self.max_shared).max(asked).max(MIN_SHARED)
    }

    pub(crate) fn pipeline(&self, variant: &Variant) -> Result<Arc<Pipeline>> {
        let mut pipelines = self.pipelines.lock();
        if let Some((_, pipeline)) = pipelines.iter().find(|(known, _)| known == variant) {
            return Ok(Arc::clone(pipeline));
        }
        let pipeline = Arc::new(compiling(|| self.build(variant))?);
        pipelines.truncate(MAX_PIPELINES - 1);
        pipelines.push_front((*variant, Arc::clone(&pipeline)));
        Ok(pipeline)
    }

    fn build(&self, variant: &Variant) -> Result<Pipeline> {
        let Self { context, entry, immediate, .. } = self;
        tracing::debug!(kernel = entry.name, ?variant, "building a pipeline");
        let module = confine(entry, variant, *immediate)?;
        let used = shared_memory_of(&module, variant)?;
        let limit = context.limits.max_compute_workgroup_storage_size.into();
        if used > limit {
            return Err(Error::too_large("the shared memory of a group", used, limit));
        }
        let constants = overrides_for(&module, variant.group_size, variant.shared_bytes);
        let entries: Vec<_> = (entry.slots.iter().enumerate())
            .map(|(index, slot)| {
                storage_entry(index, variant.is_writable(index), false, slot.stride.into())
            })
            .collect();
        let (device, label) = (&context.device, Some(entry.name.as_str()));
        let built = context.scoped(|| {
            let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
            let module =
                device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source });
            let slots = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label,
                entries: &entries,
            });
            let ring = (!immediate).then(|| ring_layout(device));
            let groups = [Some(&slots), ring.as_ref()];
            let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: if *immediate { &groups[..1] } else { &groups },
                immediate_size: if *immediate { entry.block.size as u32 } else { 0 },
            });
            let compute = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&layout),
                module: &module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &constants,
                    ..Default::default()
                },
                cache: None,
            });
            Pipeline { compute: Guarded::new(compute), slots: Guarded::new(slots) }
        });
        built.map_err(|error| match error.kind() {
            ErrorKind::Driver => refused(error.message()),
            _ => error,
        })
    }
}

/// The layout of the group through which a kernel reads its block from a stream's ring.
pub(crate) fn ring_layout(device: &wgpu::Device) -> wgpu::BindGroupLayout {
    let entries = &[storage_entry(0, false, true, ParamLayout::MAX_SIZE as u64)];
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries })
}

fn storage_entry(
    binding: usize,
    writable: bool,
    has_dynamic_offset: bool,
    min_size: u64,
) -> wgpu::BindGroupLayoutEntry {
    wgpu::BindGroupLayoutEntry {
        binding: binding as u32,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Storage { read_only: !writable },
            has_dynamic_offset,
            min_binding_size: NonZeroU64::new(min_size),
        },
        count: None,
    }
}

/// The shared bytes of a confined module, once its overrides have their values.
fn shared_memory_of(module: &naga::Module, variant: &Variant) -> Result<u64> {
    use naga::valid::{Capabilities, ValidationFlags, Validator};
    let is_shared = |global: &&naga::GlobalVariable| global.space == naga::AddressSpace::WorkGroup;
    if !module.global_variables.iter().any(|(_, global)| is_shared(&global)) {
        return Ok(0);
    }
    let info = (Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module))
        .map_err(|error| refused(format_args!("{:?}", error.as_inner())))?;
    let constants = (overrides_for(module, variant.group_size, variant.shared_bytes).into_iter())
        .map(|(name, value)| (name.to_owned(), value))
        .collect();
    let (module, _) =
        naga::back::pipeline_constants::process_overrides(module, &info, None, &constants)
            .map_err(refused)?;
    let globals = module.global_variables.iter().map(|(_, global)| global).filter(is_shared);
    let sizes = globals.map(|global| module.types[global.ty].inner.try_size(module.to_ctx()));
    Ok(sizes.map(|size| u64::from(size.unwrap_or(u32::MAX)).next_multiple_of(16)).sum())
}

fn refused(log: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Compile, "the device cannot build it").with_log(log.to_string())
}

/// Runs the shader compiler, which has been known to panic on unusual source.
pub(crate) fn compiling<T>(compile: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(compile))
        .unwrap_or_else(|panic| Err(refused(Error::panicked("the compiler", panic).message())))
}
