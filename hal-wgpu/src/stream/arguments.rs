//! Sorts a launch's buffers into those that its kernel can use in place, and the others.

use hal_core::Result;
use hal_core::backend::{IndirectLaunch, Launch};

use super::binding::window_for;
use super::dispatch::{BoundView, BoundViews, in_place_mask};
use crate::kernel::WgpuKernel;
use crate::memory::Region;
use crate::toolkit::BLANK_SIZE;
use crate::wgsl::BufferBinding;

/// A slot that needs a [stand-in](super::scratch), and its view unless that is absent.
pub(super) type Misfit<'a> = (usize, Option<Region<'a>>);

/// The arguments of a launch, as far as they can be bound in place.
#[derive(Default)]
pub(super) struct Arguments<'a> {
    pub(super) views: BoundViews<'a>,
    /// The bytes behind the views that need [padding](super::padding).
    pub(super) paddings: Vec<Region<'a>>,
    pub(super) misfits: Vec<Misfit<'a>>,
    pub(super) values: &'a [u8],
    /// What gives the group counts, if the launch is indirect.
    pub(super) indirect: Option<&'a IndirectLaunch>,
}

impl<'a> Arguments<'a> {
    /// Fills arguments that are still empty. They are too large to return on the hot path.
    #[inline]
    pub(super) fn gather(&mut self, program: &WgpuKernel, launch: &'a Launch) -> Result<()> {
        let Self { views, paddings, misfits, values, .. } = self;
        *values = launch.values();
        for slot in &program.interface.slots {
            let Some(span) = &launch.buffers()[slot.buffer] else {
                if slot.min_binding > BLANK_SIZE {
                    misfits.push((views.len(), None));
                }
                views.push(None);
                continue;
            };
            let region = Region::of(span)?;
            let view = bind_in_place(program, launch, slot, region);
            match view.map(|view| view.region) {
                Some(all) if all.size > region.size => {
                    paddings.push(all.part(region.size, all.size))
                }
                Some(_) => {}
                None => misfits.push((views.len(), Some(region))),
            }
            views.push(view);
        }
        if !program.allows_in_place(in_place_mask(program, views)) {
            for input in program.interface.slots.iter().filter_map(|slot| slot.in_place_of) {
                misfits.extend(views[input].take().map(|view| (input, Some(view.region))));
            }
        }
        Ok(())
    }

    /// Whether the views can be bound as they are.
    #[inline]
    pub(super) fn are_in_place(&self) -> bool {
        self.paddings.is_empty() && self.misfits.is_empty()
    }
}

/// The binding for `region`, padded to whole elements if the slot asks for that, unless the kernel
/// needs a copy of it. That is so if no element can start where it does, if its padding is missing
/// or in use by the launch, or if it is too short for the variable.
#[inline]
fn bind_in_place<'a>(
    program: &WgpuKernel,
    launch: &Launch,
    slot: &BufferBinding,
    mut region: Region<'a>,
) -> Option<BoundView<'a>> {
    if slot.is_padded && !region.size.is_multiple_of(slot.stride.into()) {
        let size = region.size.next_multiple_of(slot.stride.into());
        let padding = Region { offset: region.end(), size: size - region.size, ..region };
        let mut others = launch.buffers().iter().flatten().filter_map(|span| Region::of(span).ok());
        // The padding is cleared to the end of its last word.
        let cleared = Region { size: padding.words().end() - padding.offset, ..padding };
        if padding.end() > region.memory.size || others.any(|other| other.overlaps(&cleared)) {
            return None;
        }
        region.size = size;
    }
    let window = if slot.fixed_size == 0 {
        window_for(&program.context, &region, slot.stride)?
    } else {
        let is_aligned = region.offset.is_multiple_of(program.context.binding_alignment());
        (is_aligned && region.size >= slot.fixed_size.into()).then_some(region.offset)?
    };
    (region.memory.size - window >= slot.min_binding.into()).then_some(BoundView { region, window })
}
