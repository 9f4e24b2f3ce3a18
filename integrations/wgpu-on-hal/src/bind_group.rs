//! Bind groups, and the ranges that they stand for once they have dynamic offsets.

use std::ops::Range;
use std::sync::Arc;

use hal_runtime::{Error, Result};
use wgpu::custom::BindGroupInterface;
use wgpu::{BindingResource, BufferUsages, DynamicOffset, Limits};

use crate::buffer::Buffer;
use crate::context::Context;
use crate::error::require;
use crate::layout::{GroupLayout, Slot};
use crate::object::Object;

#[derive(Clone)]
pub(crate) struct BufferRange {
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) range: Range<u64>,
}

impl BufferRange {
    pub(crate) fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer)
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }
}

pub(crate) struct BindGroup {
    pub(crate) layout: Arc<GroupLayout>,
    /// One for each slot of the layout.
    pub(crate) ranges: Vec<BufferRange>,
}

impl BindGroup {
    pub(crate) fn new(context: &Context, desc: &wgpu::BindGroupDescriptor<'_>) -> Result<Self> {
        let layout = context.get::<GroupLayout>(desc.layout.as_custom())?;
        let (given, needed) = (desc.entries.len(), layout.slots.len());
        require!(given == needed, "it has {given} entries, and its layout has {needed}");
        let ranges = layout.slots.iter().map(|slot| {
            let entry = desc.entries.iter().find(|entry| entry.binding == slot.binding);
            let entry = entry.ok_or_else(|| Error::invalid("it has no entry"));
            (entry.and_then(|entry| bind(context, slot, &entry.resource)))
                .map_err(|error| error.context(format_args!("binding {}", slot.binding)))
        });
        Ok(Self { ranges: ranges.collect::<Result<_>>()?, layout: Arc::clone(layout) })
    }

    /// The group with its dynamic bindings moved by `offsets`.
    pub(crate) fn at(
        self: &Arc<Self>,
        offsets: &[DynamicOffset],
        limits: &Limits,
    ) -> Result<Arc<Self>> {
        let dynamic = || self.layout.slots.iter().enumerate().filter(|(_, slot)| slot.is_dynamic);
        let (given, needed) = (offsets.len(), dynamic().count());
        require!(given == needed, "the group takes {needed} dynamic offsets, not {given}");
        if offsets.is_empty() {
            return Ok(Arc::clone(self));
        }
        let mut ranges = self.ranges.clone();
        for ((position, slot), &offset) in dynamic().zip(offsets) {
            let (BufferRange { buffer, range }, offset) = (&mut ranges[position], offset.into());
            slot.check_offset(offset, limits)?;
            *range = range.start + offset..range.end + offset;
            require!(range.end <= buffer.size, "the dynamic offset {offset} overruns {buffer}");
        }
        Ok(Arc::new(Self { layout: Arc::clone(&self.layout), ranges }))
    }
}

fn bind(context: &Context, slot: &Slot, resource: &BindingResource<'_>) -> Result<BufferRange> {
    let BindingResource::Buffer(binding) = resource else {
        return Err(Error::invalid("the layout asks for one buffer"));
    };
    let (buffer, limits) = (context.get::<Buffer>(binding.buffer.as_custom())?, context.limits());
    let (usage, most) = match slot.is_uniform() {
        true => (BufferUsages::UNIFORM, limits.max_uniform_buffer_binding_size),
        false => (BufferUsages::STORAGE, limits.max_storage_buffer_binding_size),
    };
    buffer.require_not_destroyed()?;
    slot.check_offset(binding.offset, limits)?;
    let range = buffer.range(usage, binding.offset, binding.size.map(u64::from))?;
    let (size, least) = (range.end - range.start, slot.min_size.unwrap_or(1));
    require!(size >= least, "it binds {size} bytes, and needs at least {least}");
    require!(size <= most, "it binds {size} bytes, and the device's limit is {most}");
    require!(slot.is_uniform() || size.is_multiple_of(4), "its size {size} is no multiple of 4");
    Ok(BufferRange { buffer: Arc::clone(buffer), range })
}

impl BindGroupInterface for Object<BindGroup> {}
