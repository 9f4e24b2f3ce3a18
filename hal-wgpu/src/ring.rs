//! The buffer in which kernels find the parameter blocks that are not immediate data, and leave the
//! outcome of a loop check.
//!
//! Every submission fills it from the start, so all streams share it. `write_buffer` overtakes the
//! commands of the submission that follows it, as it must, but not those of earlier ones.

use std::num::NonZeroU64;

use hal_core::Result;
use wgpu::BufferUsages;

use crate::context::Context;
use crate::gate::Guarded;
use crate::wgsl::{ParamLayout, Passing};

pub(crate) struct Ring {
    pub(crate) buffer: Guarded<wgpu::Buffer>,
    /// Read-only, and writable for kernels that check their loops.
    groups: [Guarded<wgpu::BindGroup>; 2],
}

impl Ring {
    /// The parameter blocks of one submission.
    pub(crate) const SIZE: usize = 128 << 10;

    pub(crate) fn new(context: &Context) -> Result<Self> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = Guarded::new(context.buffer("hal values", Self::SIZE as u64, usage)?);
        let group = |is_writable| {
            let size = NonZeroU64::new(ParamLayout::MAX_SIZE as u64);
            let range = wgpu::BufferBinding { buffer: &buffer, offset: 0, size };
            let resource = wgpu::BindingResource::Buffer(range);
            Guarded::new(context.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &Self::layout(&context.device, is_writable),
                entries: &[wgpu::BindGroupEntry { binding: 0, resource }],
            }))
        };
        let groups = context.scoped(|| [false, true].map(group))?;
        Ok(Self { buffer, groups })
    }

    pub(crate) fn layout(device: &wgpu::Device, is_writable: bool) -> wgpu::BindGroupLayout {
        let entries = &[storage_entry(0, is_writable, true, ParamLayout::MAX_SIZE as u64)];
        device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries })
    }

    pub(crate) fn group(&self, passing: Passing) -> &wgpu::BindGroup {
        &self.groups[usize::from(passing.checks_loops)]
    }

    /// Sets the contents for the next submission.
    pub(crate) fn fill(&self, context: &Context, blocks: &[u8]) {
        if !blocks.is_empty() {
            context.queue.write_buffer(&self.buffer, 0, blocks);
        }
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
