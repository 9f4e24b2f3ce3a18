//! The buffers for what travels with a submission. In one, kernels find the parameter blocks that
//! are not immediate data, and leave the outcome of a loop check. Another holds small uploads, and
//! the third the group counts of indirect launches.
//!
//! Every submission fills them from the start, so all streams share them. `write_buffer` overtakes the
//! commands of the submission that follows it, as it must, but not those of earlier ones.
//!
//! wgpu loses the device if `write_buffer` finds no staging memory. But its allocator keeps the
//! block that wgpu takes for a write of its own when the device opens, and the queue keeps our
//! writes in flight well within that block.

use std::num::NonZeroU64;

use hal_core::Result;
use wgpu::BufferUsages;

use crate::context::Context;
use crate::gate::Guarded;
use crate::memory::Memory;
use crate::wgsl::{ParamLayout, Passing};

/// What one submission's commands expect in the [`Ring`].
#[derive(Default)]
pub(crate) struct Payload {
    pub(crate) blocks: Vec<u8>,
    pub(crate) uploads: Vec<u8>,
}

impl Payload {
    /// The most [`Self::staged_size`] that the driver may have at once.
    pub(crate) const MAX_IN_FLIGHT: usize = 1 << 20;

    /// The staging memory that wgpu takes for it, with a driver's alignment.
    pub(crate) fn staged_size(&self) -> usize {
        self.blocks.len().next_multiple_of(1024) + self.uploads.len().next_multiple_of(1024)
    }
}

pub(crate) struct Ring {
    pub(crate) uploads: Memory,
    /// Only kernels write it.
    pub(crate) grids: Memory,
    pub(crate) buffer: Guarded<wgpu::Buffer>,
    /// Read-only, and writable for kernels that check their loops.
    groups: [Guarded<wgpu::BindGroup>; 2],
}

impl Ring {
    /// The size of the buffers for blocks and for uploads.
    pub(crate) const SIZE: usize = 128 << 10;
    /// The indirect launches of one submission.
    pub(crate) const MAX_GRIDS: usize = 256;
    /// The bytes of three counts.
    pub(crate) const COUNTS_SIZE: usize = size_of::<[u32; 3]>();
    /// The bytes of one launch's entry in [`Self::grids`], which `counts.wgsl` describes.
    pub(crate) const GRID_SIZE: usize = 2 * Self::COUNTS_SIZE;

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
        let uploads = Memory::owned(context, "hal uploads", Self::SIZE as u64)?;
        let mut usage = Memory::USAGE;
        usage.set(BufferUsages::INDIRECT, context.has_indirect_dispatch());
        let size = (Self::MAX_GRIDS * Self::GRID_SIZE) as u64;
        let grids = Memory::owned_for(context, "hal grids", size, usage)?;
        Ok(Self { uploads, grids, buffer, groups })
    }

    pub(crate) fn layout(device: &wgpu::Device, is_writable: bool) -> wgpu::BindGroupLayout {
        let entries = &[storage_entry(0, is_writable, true, ParamLayout::MAX_SIZE as u64)];
        device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries })
    }

    pub(crate) fn group(&self, passing: Passing) -> &wgpu::BindGroup {
        &self.groups[usize::from(passing.checks_loops)]
    }

    /// Sets the contents for the next submission.
    pub(crate) fn fill(&self, context: &Context, payload: &Payload) {
        let parts = [(&self.buffer, &payload.blocks), (&self.uploads.buffer, &payload.uploads)];
        for (buffer, bytes) in parts.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
            context.queue.write_buffer(buffer, 0, bytes);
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
