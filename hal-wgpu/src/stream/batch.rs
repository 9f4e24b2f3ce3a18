//! The commands that a stream has recorded and not yet submitted.

use std::mem::take;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Instant;

use hal_core::backend::Ticket;
use hal_core::{Error, Result};
use wgpu::{CommandEncoder, ComputePass, MapMode};

use super::binding::Bound;
use super::shape::{Groups, Shape};
use super::statuses::Statuses;
use crate::context::Context;
use crate::gate::Guarded;
use crate::kernel::WgpuKernel;
use crate::memory::{Scratch, WORD};
use crate::pacing::Load;
use crate::queue::{DeviceQueue, LateFault, Submission, Work};
use crate::ring::{Payload, Ring};
use crate::staging::{Delivery, Staging, StagingBuffer};
use crate::status::Status;
use crate::wgsl::{LOOPS_RAN, ParamLayout};

/// The commands after which a batch is submitted unasked, so that the device has work meanwhile.
const MAX_BATCH: u64 = 1024;

pub(super) struct Batch {
    // Before the encoder, because a pass must end first.
    pass: Option<ComputePass<'static>>,
    encoder: Option<CommandEncoder>,
    /// The pipeline and bind group of the open pass, and the immediate data set since.
    bound: Option<NonZeroU64>,
    immediates: Vec<u8>,
    chunks: Vec<StagingBuffer>,
    /// The scratch memory that these commands use.
    pub(super) scratch: Vec<Arc<Scratch>>,
    payload: Payload,
    pub(super) load: Load,
    pub(super) statuses: Statuses,
    /// The command that is being recorded.
    pub(super) ticket: Option<Ticket>,
    /// Counts the commands ever recorded.
    pub(super) recorded: u64,
    /// The value of `recorded` at the latest submission.
    submitted: u64,
    pub(super) latest: Submission,
    /// Why recorded commands were discarded. It sticks.
    pub(super) failure: Option<Error>,
    pub(super) late_fault: LateFault,
    pub(super) device_queue: Arc<DeviceQueue>,
}

impl Batch {
    pub(super) fn new(device_queue: Arc<DeviceQueue>) -> Self {
        Self {
            pass: None,
            encoder: None,
            bound: None,
            immediates: Vec::new(),
            chunks: Vec::new(),
            scratch: Vec::new(),
            payload: Payload::default(),
            load: Load::default(),
            statuses: Statuses::default(),
            ticket: None,
            recorded: 0,
            submitted: 0,
            latest: 0,
            failure: None,
            late_fault: LateFault::default(),
            device_queue,
        }
    }

    pub(super) fn context(&self) -> &Context {
        &self.device_queue.context
    }

    pub(super) fn is_in_pass(&self) -> bool {
        self.pass.is_some()
    }

    /// The encoder, for one more command outside a pass.
    pub(super) fn encoder(&mut self) -> &mut CommandEncoder {
        self.encoder_and_chunks().0
    }

    fn encoder_and_chunks(&mut self) -> (&mut CommandEncoder, &mut [StagingBuffer]) {
        self.pass = None;
        self.recorded += 1;
        let device = &self.device_queue.context.device;
        let new = || device.create_command_encoder(&Default::default());
        (self.encoder.get_or_insert_with(new), &mut self.chunks)
    }

    /// Records a dispatch in the open pass, and sets only the state that has changed.
    #[inline]
    pub(super) fn dispatch(
        &mut self,
        program: &WgpuKernel,
        bound: &Bound,
        block: &[u8],
        shape: &Shape,
    ) {
        let passing = program.passing;
        let offset = passing.has_group().then(|| self.put_in_ring(program, block));
        let pass = match &mut self.pass {
            Some(pass) => pass,
            None => {
                self.bound = None;
                let pass = self.encoder().begin_compute_pass(&Default::default()).forget_lifetime();
                self.pass.insert(pass)
            }
        };
        let is_new = self.bound.replace(bound.id) != Some(bound.id);
        if is_new {
            pass.set_pipeline(&bound.pipeline.compute);
            pass.set_bind_group(0, &bound.group, &[]);
        }
        if let Some(offset) = offset {
            pass.set_bind_group(1, self.device_queue.ring.group(passing), &[offset]);
        }
        if passing.is_immediate && (is_new || self.immediates != block) {
            pass.set_immediates(0, block);
            block.clone_into(&mut self.immediates);
        }
        match shape.groups {
            Groups::Direct([x, y, z]) => pass.dispatch_workgroups(x, y, z),
            Groups::Indirect => {
                let grids = &self.device_queue.ring.grids.buffer;
                pass.dispatch_workgroups_indirect(grids, self.statuses.latest_grid());
            }
        }
        self.recorded += 1;
        if self.context().submission_limit.is_some() {
            self.load.add_dispatch(program.identity.id, &program.cost, shape.all_items());
        }
    }

    /// Submits now, unless dispatches with blocks of these sizes fit in the present submission.
    pub(super) fn make_room_for(&mut self, sizes: impl IntoIterator<Item = usize>) {
        let alignment = self.context().binding_alignment() as usize;
        let padded = |size: usize| (size + ParamLayout::STATUS_SIZE).next_multiple_of(alignment);
        let needed: usize = sizes.into_iter().map(padded).sum();
        // Each block is bound with the greatest size that one can have.
        if self.payload.blocks.len() + needed + ParamLayout::MAX_SIZE > Ring::SIZE {
            self.submit();
        }
    }

    fn put_in_ring(&mut self, program: &WgpuKernel, block: &[u8]) -> u32 {
        self.make_room_for([block.len()]);
        let start = self.payload.blocks.len();
        if !program.passing.is_immediate {
            self.payload.blocks.extend_from_slice(block);
        }
        if let Some(launch) = self.ticket.filter(|_| program.passing.checks_loops) {
            let status = Status::Loops(Arc::clone(&program.interface.name));
            self.statuses.add_loops(launch, status, self.payload.blocks.len());
            self.payload.blocks.extend(LOOPS_RAN.to_ne_bytes());
        }
        let alignment = self.context().binding_alignment() as usize;
        self.payload.blocks.resize(self.payload.blocks.len().next_multiple_of(alignment), 0);
        start as u32
    }

    /// Room for an upload that travels with the submission, and its offset in the ring's buffer.
    pub(super) fn inline(&mut self, size: usize) -> (u64, &mut [u8]) {
        if self.payload.uploads.len() + size > Ring::SIZE {
            self.submit();
        }
        let (start, uploads) = (self.payload.uploads.len(), &mut self.payload.uploads);
        uploads.resize((start + size).next_multiple_of(WORD as usize), 0);
        (start as u64, &mut uploads[start..][..size])
    }

    /// Notes where bytes go that [`Self::stage`] has just given for a download.
    pub(super) fn deliver(&mut self, delivery: Delivery) {
        let newest = self.chunks.iter_mut().rfind(|chunk| chunk.mode == MapMode::Read);
        newest.expect("the download was staged in this batch").deliveries.push(delivery);
    }

    /// Claims `size` bytes of staging memory, at most a transfer's piece, for one more copy.
    pub(super) fn stage(
        &mut self,
        mode: MapMode,
        size: u64,
    ) -> Result<(&mut CommandEncoder, &mut StagingBuffer, u64)> {
        // Only submitted chunks come back, so a batch must not hoard them.
        let held = || self.chunks.iter().map(StagingBuffer::size).sum::<u64>();
        if self.chunk_with_room(mode, size).is_none()
            && Staging::is_hoarding(self.context(), held())
        {
            self.submit();
        }
        self.claim(mode, size)
    }

    /// Downloads reach the host chunk by chunk, so one in an older chunk would overtake others.
    fn chunk_with_room(&self, mode: MapMode, size: u64) -> Option<usize> {
        let newest = self.chunks.iter().rposition(|chunk| chunk.mode == mode);
        newest.filter(|&index| self.chunks[index].has_room_for(size))
    }

    fn claim(
        &mut self,
        mode: MapMode,
        size: u64,
    ) -> Result<(&mut CommandEncoder, &mut StagingBuffer, u64)> {
        let index = self.chunk_with_room(mode, size).unwrap_or(self.chunks.len());
        if index == self.chunks.len() {
            self.chunks.push(self.device_queue.chunk(mode, size)?);
        }
        let (encoder, chunks) = self.encoder_and_chunks();
        let offset = chunks[index].claim(size);
        Ok((encoder, &mut chunks[index], offset))
    }

    fn download_statuses(&mut self) -> Result<()> {
        let statuses = take(&mut self.statuses);
        if let size @ 1.. = statuses.size() {
            let device_queue = Arc::clone(&self.device_queue);
            statuses.download(&device_queue.ring, self.claim(MapMode::Read, size)?);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn submit_if_full(&mut self) {
        if self.recorded - self.submitted >= MAX_BATCH {
            self.submit();
        } else if self.context().submission_limit.is_some_and(|limit| self.load.reaches(limit)) {
            self.submit();
            // What has ended corrects the estimates. An error is left for the events to report.
            let _ = self.device_queue.reach(self.latest, Some(Instant::now()));
        }
    }

    /// Hands what is recorded to the queue. If that fails, [`Self::failure`] says why.
    pub(super) fn submit(&mut self) {
        let checked = self.download_statuses();
        self.pass = None;
        let (payload, load) = (take(&mut self.payload), take(&mut self.load));
        let Some(encoder) = self.encoder.take() else { return };
        self.submitted = self.recorded;
        let chunks = take(&mut self.chunks);
        let (scratch, late_fault) = (take(&mut self.scratch), Arc::clone(&self.late_fault));
        let finish = || {
            let uploads = chunks.iter().filter(|chunk| chunk.mode == MapMode::Write);
            uploads.for_each(|chunk| chunk.buffer.unmap());
            Guarded::new(encoder.finish())
        };
        match checked.and_then(|()| self.context().scoped(finish)) {
            Ok(commands) => {
                let work = Work { commands, payload, load, chunks, scratch, late_fault };
                self.latest = self.device_queue.submit(work);
            }
            Err(error) => {
                self.fail(error);
                // An earlier submission may hold the first part of the launch that took it.
                self.scratch = scratch;
            }
        }
    }

    /// Submits a library's commands, which need nothing of ours.
    #[cfg(feature = "wgpu-31")]
    pub(super) fn submit_foreign(&mut self, commands: Guarded<wgpu::CommandBuffer>) {
        let (payload, load, chunks, scratch) = Default::default();
        let late_fault = Arc::clone(&self.late_fault);
        self.latest =
            self.device_queue.submit(Work { commands, payload, load, chunks, scratch, late_fault });
    }

    /// Makes this stream's next event cover another stream's submission.
    pub(super) fn follow(&mut self, submission: Submission) {
        self.latest = self.latest.max(submission);
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }
}
