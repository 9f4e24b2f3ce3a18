//! Launches whose group counts are in device memory.
//!
//! Counts past a device's limits are undefined behaviour, and wgpu's own check would only skip the
//! dispatch and tell nobody. So such a launch is two dispatches in one submission. The first runs
//! `counts.wgsl`, which copies the counts to an entry of [`Ring::grids`], or writes zeros there if
//! they are too large. The second is the user's kernel, dispatched with that entry. The counts are
//! downloaded with the submission, and the host [judges](Status) them by the same limits.

use std::sync::Arc;

use hal_core::backend::IndirectLaunch;
use hal_core::{Error, Result};

use super::arguments::Arguments;
use super::dispatch::Dispatcher;
use super::launch::kernel_of;
use super::shape::Shape;
use super::transfer::GROUP_SIZE;
use crate::lavapipe;
use crate::memory::{Region, WORD};
use crate::ring::Ring;
use crate::status::Status;

impl Dispatcher {
    pub(super) fn launch_indirect(&mut self, indirect: &IndirectLaunch) -> Result<()> {
        let (launch, context) = (&indirect.launch, self.batch.context());
        let program = kernel_of(launch)?;
        let is_misled = context.hides_indirect_counts && program.interface.reads_grid_size;
        if is_misled || !context.has_indirect_dispatch() {
            return Err(Error::unsupported("the adapter cannot dispatch this kernel indirectly"));
        }
        let mut arguments = Arguments { indirect: Some(indirect), ..Arguments::default() };
        arguments.gather(program, launch)?;
        self.dispatch_on_copies(program, &Shape::indirect(launch), &arguments)
    }

    /// Records the check, in a submission that also has room for dispatches with blocks of those
    /// sizes. After an error nothing is recorded.
    pub(super) fn check_counts(
        &mut self,
        indirect: &IndirectLaunch,
        sizes: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let ticket = self.batch.ticket.expect("a command is being recorded");
        let (toolkit, device_queue) =
            (Arc::clone(&self.toolkit), Arc::clone(&self.batch.device_queue));
        let check = toolkit.check_counts()?;
        self.batch.make_room_for(sizes.chain([check.interface.block.size]));
        let offset = self.batch.statuses.free_grid().unwrap_or_else(|| {
            self.batch.submit();
            0
        });
        let entry =
            Region { memory: &device_queue.ring.grids, offset, size: Ring::GRID_SIZE as u64 };
        let counts = Region::of(&indirect.counts)?;
        let views = [Some(self.view(counts, WORD as u32)?), Some(self.view(entry, WORD as u32)?)];

        let ([x, y, z], is_lavapipe) = (indirect.max_groups, device_queue.context.is_lavapipe);
        let most = [x, y, z, if is_lavapipe { lavapipe::MAX_GROUPS as u32 } else { 0 }];
        self.dispatch(check, &Shape::line(3, 0, 1, GROUP_SIZE), &views, bytemuck::bytes_of(&most))?;
        let launch = Box::new(indirect.clone());
        self.batch.statuses.add_counts(ticket, Status::Counts { launch, is_lavapipe });
        Ok(())
    }
}
