//! Records a user's launch.

use std::sync::Arc;

use hal_core::backend::Launch;
use hal_core::{Error, Result};

use super::binding::window_for;
use super::dispatch::{BoundView, BoundViews, Dispatcher, Shape};
use super::transfer::Pattern;
use crate::memory::{Memory, Region};
use crate::module::WgpuKernel;

/// Stand-ins for the views that no binding can show as whole WGSL elements, such as bytes at an odd
/// offset. Such a view is copied here before the launch, and back after it.
#[derive(Default)]
pub(super) struct Scratch(Vec<Arc<Memory>>);

impl Scratch {
    /// Lets the memory go once the commands on it have ended.
    pub(super) fn release(&mut self) {
        self.0.clear();
    }

    /// The memory for a launch's next stand-in, after `taken` others.
    fn get(&mut self, dispatcher: &Dispatcher, taken: usize, size: u64) -> Result<Arc<Memory>> {
        if self.0.get(taken).is_none_or(|memory| memory.size < size) {
            let memory = Memory::counted(dispatcher.batch.context(), "hal scratch", size)?;
            self.0.truncate(taken);
            self.0.push(Arc::new(memory));
        }
        Ok(Arc::clone(&self.0[taken]))
    }
}

impl Dispatcher {
    #[inline]
    pub(super) fn launch(&mut self, launch: &Launch, scratch: &mut Scratch) -> Result<()> {
        let program: &WgpuKernel =
            launch.kernel().ok_or_else(|| Error::invalid("the kernel is not wgpu's"))?;
        // The device's limits keep all of these within 32 bits.
        let shape = Shape {
            items: launch.items.map(|count| count as u32),
            groups: launch.groups.map(|count| count as u32),
            group_size: launch.group_size,
            first_group: launch.first_group as u32,
            shared_bytes: launch.shared_bytes as u32,
        };
        let mut views = BoundViews::new();
        let mut misfits = Vec::new();
        for (index, slot) in program.entry.slots.iter().enumerate() {
            let Some(span) = &launch.buffers()[slot.buffer] else {
                views.push(None);
                continue;
            };
            let region = Region::of(span)?;
            let window = window_for(self.batch.context(), &region, slot.stride);
            views.push(window.map(|window| BoundView { region, window }));
            if window.is_none() {
                misfits.push((index, region));
            }
        }
        if misfits.is_empty() {
            return self.dispatch(program, &shape, &views, launch.values());
        }
        self.launch_on_copies(program, &shape, &views, launch.values(), &misfits, scratch)
    }

    #[cold]
    fn launch_on_copies(
        &mut self,
        program: &WgpuKernel,
        shape: &Shape,
        views: &[Option<BoundView>],
        values: &[u8],
        misfits: &[(usize, Region)],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let slots = &program.entry.slots;
        let mut copies = Vec::new();
        for (slot, region) in misfits {
            let size = region.size.next_multiple_of(slots[*slot].stride.into());
            copies.push((scratch.get(self, copies.len(), size)?, size));
        }
        let mut views = BoundViews::from_slice(views);
        for (&(slot, region), (memory, size)) in misfits.iter().zip(&copies) {
            let padded = memory.start(*size);
            views[slot] = Some(self.view(padded, slots[slot].stride)?);
            self.copy(region, memory.start(region.size))?;
            if *size > region.size {
                self.fill(padded.part(region.size, *size), Pattern::default())?;
            }
        }
        self.dispatch(program, shape, &views, values)?;
        (misfits.iter().zip(&copies)).filter(|((slot, _), _)| slots[*slot].written).try_for_each(
            |((_, region), (memory, _))| self.copy(memory.start(region.size), *region),
        )
    }
}
