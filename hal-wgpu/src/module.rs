//! Kernels and their pipelines.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::num::NonZeroU64;
use std::sync::Arc;

use hal_core::backend::{Kernel, Module};
use hal_core::{Error, ErrorKind, Result, Signature};
use parking_lot::Mutex;

use crate::context::Context;
use crate::gate::Guarded;
use crate::lavapipe;
use crate::memory::Identity;
use crate::ring::Ring;
use crate::wgsl::{
    KernelInterface, ParsedModule, Passing, Variant, compiling, confine, overrides_for,
    shared_memory_of, unbuildable,
};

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
    pub(crate) identity: Identity,
    pub(crate) entry: KernelInterface,
    pub(crate) passing: Passing,
    /// The bytes of its source, which decide the stack that a build needs.
    source_size: usize,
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
        let source = source.excerpt(signature.name());
        let load = || {
            let entry = KernelInterface::new(&source, signature)?;
            Self::load(context, entry, signature, source.size())
        };
        compiling(source.size(), load)
            .map_err(|error| error.context(format_args!("kernel `{}`", signature.name())))
    }

    fn load(
        context: &Arc<Context>,
        entry: KernelInterface,
        signature: &Signature,
        source_size: usize,
    ) -> Result<Self> {
        if context.is_lavapipe {
            lavapipe::check_kernel(&entry)?;
        }
        let passing = Passing {
            is_immediate: entry.block.is_plain
                && context.features.contains(wgpu::Features::IMMEDIATES)
                && entry.block.size <= context.limits.max_immediate_size as usize,
            checks_loops: context.is_lavapipe && entry.footprint.has_loop,
        };
        let group_size = signature.fixed_group_size().unwrap_or([64, 1, 1]);
        let usual = Variant { group_size, shared_bytes: MIN_SHARED, in_place: 0 };
        let used = shared_memory_of(&confine(&entry, &usual, passing)?, &usual)?;
        let limit = u64::from(context.limits.max_compute_workgroup_storage_size);
        let program = Self {
            identity: Identity::new(),
            entry,
            passing,
            source_size,
            max_shared: (limit + u64::from(MIN_SHARED)).saturating_sub(used).min(limit) as u32,
            pipelines: Mutex::default(),
            context: Arc::clone(context),
        };
        // Building now reports the driver's objections at load time, and spares launches the wait.
        for in_place in program.likely_in_place_masks() {
            program.build(&Variant { in_place, ..usual }).map_err(|error| match error.kind() {
                ErrorKind::TooLarge => unbuildable(error.message()),
                _ => error,
            })?;
        }
        Ok(program)
    }

    /// No output in place, each one alone, and all of them.
    fn likely_in_place_masks(&self) -> BTreeSet<u32> {
        let slots = self.entry.slots.iter().enumerate();
        let each =
            slots.filter(|(_, slot)| slot.in_place_of.is_some()).map(|(index, _)| 1 << index);
        each.clone().chain([0, each.sum()]).collect()
    }

    /// The `SHARED_BYTES` for a launch. Rounding up spares a pipeline for every size.
    #[inline]
    pub(crate) fn shared_bytes_for(&self, asked: u32) -> u32 {
        let asked = if self.entry.has_sized_shared_memory { asked } else { 0 };
        asked.next_power_of_two().min(self.max_shared).max(asked).max(MIN_SHARED)
    }

    pub(crate) fn pipeline(&self, variant: &Variant) -> Result<Arc<Pipeline>> {
        let pipelines = self.pipelines.lock();
        if let Some((_, pipeline)) = pipelines.iter().find(|(known, _)| known == variant) {
            return Ok(Arc::clone(pipeline));
        }
        // Two streams may then build the same variant, but none waits for another's compiler.
        drop(pipelines);
        tracing::debug!(kernel = &*self.entry.name, ?variant, "building a pipeline for a launch");
        compiling(self.source_size, || self.build(variant))
    }

    /// Builds a pipeline and keeps it. It must run within [`compiling`].
    fn build(&self, variant: &Variant) -> Result<Arc<Pipeline>> {
        let Self { context, entry, passing, .. } = self;
        let module = confine(entry, variant, *passing)?;
        let used = shared_memory_of(&module, variant)?;
        let limit = context.limits.max_compute_workgroup_storage_size.into();
        if used > limit {
            return Err(Error::too_large("the shared memory of a group", used, limit));
        }
        let constants = overrides_for(&module, variant);
        let entries: Vec<_> = (entry.slots.iter().enumerate())
            .map(|(index, slot)| storage_entry(index, true, false, slot.stride.into()))
            .collect();
        let (device, label) = (&context.device, Some(&*entry.name));
        let built = context.scoped(|| {
            let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
            let module =
                device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source });
            let slots = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label,
                entries: &entries,
            });
            let ring = passing.has_group().then(|| Ring::layout(device, passing.checks_loops));
            let groups = [Some(&slots), ring.as_ref()];
            let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &groups[..1 + usize::from(ring.is_some())],
                immediate_size: if passing.is_immediate { entry.block.size as u32 } else { 0 },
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
        let pipeline = Arc::new(built.map_err(|error| match error.kind() {
            ErrorKind::Driver => unbuildable(error.message()),
            _ => error,
        })?);
        let mut pipelines = self.pipelines.lock();
        pipelines.push_front((*variant, Arc::clone(&pipeline)));
        let evicted = (pipelines.len() > MAX_PIPELINES).then(|| pipelines.pop_back());
        // A pipeline's drop calls the driver, which must not happen under the lock.
        drop((pipelines, evicted));
        Ok(pipeline)
    }
}

pub(crate) fn storage_entry(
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
