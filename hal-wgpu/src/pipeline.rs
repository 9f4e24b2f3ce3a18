//! A kernel as the driver has built it.

use std::borrow::Cow;

use hal_core::{ErrorKind, Result};
use hal_wgsl::front::for_naga::unbuildable;

use crate::context::{Context, ready};
use crate::gate::Guarded;
use crate::ring::{Ring, storage_entry};
use crate::wgsl::{Confined, KernelInterface, Passing};

pub(crate) struct Pipeline {
    pub(crate) compute: Guarded<wgpu::ComputePipeline>,
    pub(crate) slots: Guarded<wgpu::BindGroupLayout>,
}

impl Pipeline {
    /// It must run within [`hal_wgsl::front::compiling`].
    pub(crate) fn new(
        context: &Context,
        module: Confined,
        interface: &KernelInterface,
        passing: Passing,
    ) -> Result<Self> {
        let entries: Vec<_> = (interface.slots.iter().enumerate())
            .map(|(index, slot)| storage_entry(index, true, false, slot.min_binding.into()))
            .collect();
        let (device, label) = (&context.device, Some(&*interface.name));
        let ((module, bounds_checks), mut messages) = (module.into_parts(), String::new());
        let built = context.scoped(|| {
            let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
            let descriptor = wgpu::ShaderModuleDescriptor { label, source };
            let checks = wgpu::ShaderRuntimeChecks {
                bounds_checks,
                force_loop_bounding: false,
                ..wgpu::ShaderRuntimeChecks::checked()
            };
            // SAFETY: in a confined module each index is in bounds and each loop ends, by a check of
            // ours, by a proof, or by its author's promise.
            let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
            // The error for a shader that wgpu refuses does not say why.
            let found = ready(module.get_compilation_info()).map(|info| info.messages);
            messages.extend(found.into_iter().flatten().map(|it| format!("\n{}", it.message)));
            let slots = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label,
                entries: &entries,
            });
            let ring = passing.has_group().then(|| Ring::layout(device, passing.checks_loops));
            let groups = [Some(&slots), ring.as_ref()];
            let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &groups[..1 + usize::from(ring.is_some())],
                immediate_size: if passing.is_immediate { interface.block.size as u32 } else { 0 },
            });
            let compute = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&layout),
                module: &module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            });
            Self { compute: Guarded::new(compute), slots: Guarded::new(slots) }
        });
        built.map_err(|error| match error.kind() {
            ErrorKind::Driver => unbuildable(format_args!("{}{messages}", error.message())),
            _ => error,
        })
    }
}
