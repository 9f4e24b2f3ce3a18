//! Stand-ins for the views that a kernel cannot use in place, such as bytes at an odd offset. Such
//! a view is copied to scratch memory before the launch, and back after it.
//!
//! Scratch memory belongs to the submissions that use it, and goes when the last of them ends. Until
//! then its stream uses it again, so it does not pile up however many launches are queued.

use std::sync::{Arc, Weak};

use hal_core::{ErrorKind, MemoryKind, Result, SlowPath};

use super::arguments::{Arguments, Misfit};
use super::dispatch::{BoundView, BoundViews, Dispatcher};
use super::shape::Shape;
use super::transfer::Pattern;
use crate::kernel::WgpuKernel;
use crate::memory::{Region, Scratch};
use crate::wgsl::KernelInterface;

impl Dispatcher {
    /// Records a launch that is more than one dispatch.
    pub(super) fn dispatch_on_copies(
        &mut self,
        program: &WgpuKernel,
        shape: &Shape,
        arguments: &Arguments,
    ) -> Result<()> {
        let KernelInterface { name, slots, .. } = &program.interface;
        let mut sizes = Vec::new();
        for &(slot, view) in &arguments.misfits {
            let (slot, size) = (&slots[slot], view.map_or(0, |view| view.size));
            let what = format_args!("buffer {} of kernel `{name}`, {size} bytes", slot.buffer);
            program.context.accounts().report_slow_path(SlowPath::StagedArgument, what)?;
            sizes.push(slot.shown_size(size));
        }
        let needed =
            |(&(slot, _), size): (&Misfit, &u64)| (*size).max(slots[slot].min_binding.into());
        let scratch =
            self.scratch_for(&Vec::from_iter(arguments.misfits.iter().zip(&sizes).map(needed)))?;
        let stand_ins = scratch.iter().zip(sizes).map(|(scratch, size)| scratch.memory.start(size));
        let before = self.batch.recorded;
        let outcome = self.copy_around(program, shape, arguments, &stand_ins.collect::<Vec<_>>());
        if self.batch.recorded > before {
            self.batch.scratch.extend(scratch);
        }
        outcome
    }

    fn copy_around(
        &mut self,
        program: &WgpuKernel,
        shape: &Shape,
        arguments: &Arguments,
        stand_ins: &[Region],
    ) -> Result<()> {
        let slots = &program.interface.slots;
        let mut views = BoundViews::from_slice(&arguments.views);
        for (&(slot, _), &region) in arguments.misfits.iter().zip(stand_ins) {
            views[slot] = Some(BoundView { region, window: 0 });
        }
        let pairs = || {
            let all = arguments.misfits.iter().zip(stand_ins);
            all.filter_map(|(&(slot, view), stand_in)| Some(((slot, view?), stand_in)))
        };
        for ((_, view), stand_in) in pairs() {
            self.copy(view, stand_in.part(0, view.size))?;
            if stand_in.size > view.size {
                self.fill(stand_in.part(view.size, stand_in.size), Pattern::default())?;
            }
        }
        self.dispatch_padded(program, shape, &views, arguments)?;
        (pairs().filter(|((slot, _), _)| slots[*slot].written))
            .try_for_each(|((_, view), stand_in)| self.copy(stand_in.part(0, view.size), view))
    }

    /// Memory for stand-ins of these sizes.
    fn scratch_for(&mut self, sizes: &[u64]) -> Result<Vec<Arc<Scratch>>> {
        let scratch = match self.reuse_or_allocate(sizes) {
            // The stream's earlier scratch memory may be what is in the way.
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.batch.submit();
                self.batch.device_queue.reach(self.batch.latest, None)?;
                self.reuse_or_allocate(sizes)?
            }
            scratch => scratch?,
        };
        self.remember(&scratch);
        Ok(scratch)
    }

    /// Memory that a command can do without. It is not waited for, and takes no room under a cap.
    pub(super) fn spare_scratch(&mut self, size: u64) -> Option<Vec<Arc<Scratch>>> {
        if self.batch.context().accounts().room(MemoryKind::Device).is_some() {
            return None;
        }
        self.reuse_or_allocate(&[size]).ok().inspect(|scratch| self.remember(scratch))
    }

    fn remember(&mut self, scratch: &[Arc<Scratch>]) {
        self.scratch.resize_with(self.scratch.len().max(scratch.len()), Weak::new);
        self.scratch.iter_mut().zip(scratch).for_each(|(old, new)| *old = Arc::downgrade(new));
    }

    fn reuse_or_allocate(&self, sizes: &[u64]) -> Result<Vec<Arc<Scratch>>> {
        let context = self.batch.context();
        let one = |(index, &size): (usize, &u64)| {
            let roomy = match self.scratch.get(index).and_then(Weak::upgrade) {
                Some(old) if old.memory.size >= size => return Ok(old),
                // With doubling, all that a growing view outgrows is less than its latest stand-in.
                Some(old) => (2 * old.memory.size).min(context.binding_limit()).max(size),
                None => size,
            };
            Scratch::new(context, roomy).map(Arc::new)
        };
        sizes.iter().enumerate().map(one).collect()
    }
}
