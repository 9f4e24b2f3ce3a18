//! Launches whose group counts are in device memory.
//!
//! Counts past a device's limits are undefined behaviour, and wgpu's own check would only skip the
//! dispatch and tell nobody. So such a launch is two dispatches in one submission. The first runs
//! `counts.wgsl`, which copies the counts to an entry of [`Ring::grids`], or writes zeros there if
//! they are too large. The second is the user's kernel, dispatched with that entry. The counts are
//! downloaded with the submission, and the host [judges](Status) them by the same limits.
//!
//! The host learns of a refusal late, and the refused launch may have been meant to write the next
//! one's counts. So after a refusal the device gives zeros to all the stream's indirect launches.

use std::sync::Arc;

use hal_core::backend::IndirectLaunch;
use hal_core::{Error, Result};

use super::arguments::Arguments;
use super::dispatch::{BoundViews, Dispatcher};
use super::launch::kernel_of;
use super::shape::Shape;
use super::transfer::GROUP_SIZE;
use crate::lavapipe;
use crate::memory::{Memory, Region, WORD};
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
        // The stream's events report its failure, after which the counts may never have been written.
        if self.batch.failure.is_some() || self.batch.late_fault.get().is_some() {
            return Ok(());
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
        let refusal = Arc::clone(match &mut self.refusal {
            Some(word) => word,
            none => {
                none.insert(Arc::new(Memory::owned(&device_queue.context, "hal refusal", WORD)?))
            }
        });
        let regions = [Region::of(&indirect.counts)?, entry, refusal.start(WORD)];
        let views = regions.map(|region| self.view(region, WORD as u32).map(Some));
        let views = views.into_iter().collect::<Result<BoundViews>>()?;

        let ([x, y, z], is_lavapipe) = (indirect.max_groups, device_queue.context.is_lavapipe);
        let most = [x, y, z, if is_lavapipe { lavapipe::MAX_GROUPS as u32 } else { 0 }];
        self.dispatch(check, &Shape::line(1, 0, 1, GROUP_SIZE), &views, bytemuck::bytes_of(&most))?;
        let (launch, _refusal) = (Box::new(indirect.clone()), Arc::clone(&refusal));
        self.batch.statuses.add_counts(ticket, Status::Counts { launch, is_lavapipe, _refusal });
        Ok(())
    }
}
