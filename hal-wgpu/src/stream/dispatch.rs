//! Records one run of a kernel.

use std::sync::{Arc, Weak};

use hal_core::{Error, Result};
use smallvec::SmallVec;

use super::batch::Batch;
use super::binding::{BindGroups, Bound, Window, window_for};
use super::shape::Shape;
use crate::kernel::WgpuKernel;
use crate::memory::{Memory, Region, Scratch};
use crate::queue::DeviceQueue;
use crate::toolkit::Toolkit;
use crate::wgsl::{ParamLayout, Variant};

/// A dispatch that any stream of the device can record without fail, while its memory is alive.
pub(super) struct Dispatch {
    bound: Bound,
    block: Vec<u8>,
    shape: Shape,
}

impl Dispatch {
    /// `program` is the kernel that it was prepared for.
    #[inline]
    pub(super) fn record(&self, program: &WgpuKernel, batch: &mut Batch) {
        batch.dispatch(program, &self.bound, &self.block, &self.shape);
    }
}

/// A view, and the start of a binding in which it is whole elements.
#[derive(Clone, Copy)]
pub(super) struct BoundView<'a> {
    pub(super) region: Region<'a>,
    pub(super) window: u64,
}

/// What a launch gives each slot. `None` is an absent buffer.
pub(super) type BoundViews<'a> = SmallVec<[Option<BoundView<'a>>; 8]>;

pub(super) struct Dispatcher {
    pub(super) batch: Batch,
    groups: BindGroups,
    block: Vec<u8>,
    /// The latest scratch memory for a launch's first stand-in, its second, and so on.
    pub(super) scratch: Vec<Weak<Scratch>>,
    /// Whether the device has refused counts of this stream. The first [indirect](super::indirect)
    /// launch makes it.
    pub(super) refusal: Option<Arc<Memory>>,
    pub(super) toolkit: Arc<Toolkit>,
}

impl Dispatcher {
    pub(super) fn new(device_queue: Arc<DeviceQueue>, toolkit: Arc<Toolkit>) -> Self {
        Self {
            batch: Batch::new(device_queue),
            groups: BindGroups::default(),
            block: vec![],
            scratch: vec![],
            refusal: None,
            toolkit,
        }
    }

    /// The view of a region that is known to be whole, aligned elements.
    pub(super) fn view<'a>(&self, region: Region<'a>, stride: u32) -> Result<BoundView<'a>> {
        let context = self.batch.context();
        let window = window_for(context, &region, stride)
            .ok_or_else(|| Error::too_large("a binding", region.size, context.binding_limit()))?;
        Ok(BoundView { region, window })
    }

    #[inline]
    pub(super) fn dispatch(
        &mut self,
        program: &WgpuKernel,
        shape: &Shape,
        views: &[Option<BoundView>],
        values: &[u8],
    ) -> Result<()> {
        self.bind(program, shape, views, values, |batch, bound, block| {
            batch.dispatch(program, bound, block, shape);
        })
    }

    /// Does all of [`Self::dispatch`] that can fail, and records nothing.
    pub(super) fn prepare(
        &mut self,
        program: &WgpuKernel,
        shape: &Shape,
        views: &[Option<BoundView>],
        values: &[u8],
    ) -> Result<Dispatch> {
        self.bind(program, shape, views, values, |_, bound, block| Dispatch {
            bound: bound.clone(),
            block: block.to_vec(),
            shape: *shape,
        })
    }

    /// Calls `then` with the pipeline, the bind group and the parameter block.
    #[inline]
    fn bind<R>(
        &mut self,
        program: &WgpuKernel,
        shape: &Shape,
        views: &[Option<BoundView>],
        values: &[u8],
        then: impl FnOnce(&mut Batch, &Bound, &[u8]) -> R,
    ) -> Result<R> {
        let variant = variant_for(program, shape, views);
        write_block(&mut self.block, program, shape, views, values);
        let mut windows = SmallVec::<[Window; 8]>::new();
        for view in views {
            windows.push(match view {
                Some(view) => Window { memory: view.region.memory, start: view.window },
                None => Window { memory: self.toolkit.blank()?, start: 0 },
            });
        }
        self.groups
            .with(program, variant, &windows, |bound| then(&mut self.batch, bound, &self.block))
    }
}

#[inline]
fn variant_for(program: &WgpuKernel, shape: &Shape, views: &[Option<BoundView>]) -> Variant {
    let shared_bytes = program.shared_bytes_for(shape.shared_bytes);
    Variant { group_size: shape.group_size, shared_bytes, in_place: in_place_mask(program, views) }
}

/// The value of [`Variant::in_place`] for these views.
#[inline]
pub(super) fn in_place_mask(program: &WgpuKernel, views: &[Option<BoundView>]) -> u32 {
    let region = |slot: usize| views[slot].as_ref().map(|view| &view.region);
    let mut in_place = 0;
    for (index, slot) in program.interface.slots.iter().enumerate() {
        // An output that overlaps its input is the very same view.
        if let Some((input, output)) = slot.in_place_of.and_then(region).zip(region(index)) {
            in_place |= u32::from(input.overlaps(output)) << index;
        }
    }
    in_place
}

#[inline]
fn write_block(
    block: &mut Vec<u8>,
    program: &WgpuKernel,
    shape: &Shape,
    views: &[Option<BoundView>],
    values: &[u8],
) {
    let interface = &program.interface;
    block.clear();
    block.resize(interface.block.size, 0);
    let mut put = |at: usize, bytes: &[u8]| block[at..at + bytes.len()].copy_from_slice(bytes);
    let [x, y, z] = shape.items;
    put(0, bytemuck::bytes_of(&[x, y, z, shape.first_group]));
    for (index, (slot, view)) in interface.slots.iter().zip(views).enumerate() {
        if let Some(BoundView { region, window }) = view {
            let bounds = slot.bounds((region.offset - window) as u32, region.size as u32);
            put(ParamLayout::view_offset(index), bytemuck::bytes_of(&bounds));
        }
    }
    for value in &interface.block.values {
        put(value.offset, &values[value.bytes.clone()]);
    }
}
