//! The commands that a stream has recorded and not yet submitted.

use std::mem::take;
use std::num::NonZeroU64;
use std::sync::Arc;

use hal_core::{Error, Result};
use wgpu::{BufferUsages, CommandEncoder, ComputePass, MapMode};

use super::binding::Bound;
use crate::context::{Context, Submission};
use crate::module::ring_layout;
use crate::queue::DeviceQueue;
use crate::staging::{MAX_CHUNK, StagingBuffer};
use crate::wgsl::ParamLayout;

/// The commands after which a batch is submitted unasked, so that the device has work meanwhile.
const MAX_BATCH: u64 = 1024;
/// The parameter blocks of one submission.
const RING_SIZE: usize = 128 << 10;

/// Where kernels read the parameter blocks that are too large for immediate data.
///
/// Every submission fills it from the start. `write_buffer` overtakes the commands of this
/// submission, as it must, but not those of earlier ones.
struct Ring {
    buffer: wgpu::Buffer,
    group: wgpu::BindGroup,
    blocks: Vec<u8>,
}

impl Ring {
    fn new(context: &Context) -> Result<Self> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_DST;
        let buffer = context.buffer("hal values", RING_SIZE as u64, usage)?;
        let size = NonZeroU64::new(ParamLayout::MAX_SIZE as u64);
        let resource =
            wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &buffer, offset: 0, size });
        let group = context.scoped(|| {
            context.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &ring_layout(&context.device),
                entries: &[wgpu::BindGroupEntry { binding: 0, resource }],
            })
        })?;
        Ok(Self { buffer, group, blocks: Vec::new() })
    }
}

pub(super) struct Batch {
    // Before the encoder, because a pass must end first.
    pass: Option<ComputePass<'static>>,
    encoder: Option<CommandEncoder>,
    /// The pipeline and bind group of the open pass, and the immediate data set since.
    bound: Option<NonZeroU64>,
    immediates: Vec<u8>,
    chunks: Vec<StagingBuffer>,
    ring: Option<Ring>,
    /// Counts the commands ever recorded.
    pub(super) recorded: u64,
    /// The value of `recorded` at the latest submission.
    submitted: u64,
    pub(super) latest: Submission,
    /// Why recorded commands were discarded. It sticks.
    pub(super) failure: Option<Error>,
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
            ring: None,
            recorded: 0,
            submitted: 0,
            latest: 0,
            failure: None,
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
        bound: &Bound,
        block: &[u8],
        immediate: bool,
        [x, y, z]: [u32; 3],
    ) -> Result<()> {
        let offset = if immediate { None } else { Some(self.put_in_ring(block)?) };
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
        if let (Some(offset), Some(ring)) = (offset, &self.ring) {
            pass.set_bind_group(1, &ring.group, &[offset]);
        } else if is_new || self.immediates != block {
            pass.set_immediates(0, block);
            block.clone_into(&mut self.immediates);
        }
        pass.dispatch_workgroups(x, y, z);
        self.recorded += 1;
        Ok(())
    }

    fn put_in_ring(&mut self, block: &[u8]) -> Result<u32> {
        let alignment = self.context().binding_alignment() as usize;
        if self
            .ring
            .as_ref()
            .is_some_and(|ring| ring.blocks.len() + ParamLayout::MAX_SIZE > RING_SIZE)
        {
            self.submit();
        }
        let ring = match &mut self.ring {
            Some(ring) => ring,
            none => none.insert(Ring::new(&self.device_queue.context)?),
        };
        let offset = ring.blocks.len();
        ring.blocks.extend_from_slice(block);
        ring.blocks.resize(ring.blocks.len().next_multiple_of(alignment), 0);
        Ok(offset as u32)
    }

    /// Claims `size` bytes of staging memory, at most [`MAX_CHUNK`], for one more copy.
    pub(super) fn stage(
        &mut self,
        mode: MapMode,
        size: u64,
    ) -> Result<(&mut CommandEncoder, &mut StagingBuffer, u64)> {
        // Downloads reach the host chunk by chunk, so one in an older chunk would overtake others.
        let newest = self.chunks.iter().rposition(|chunk| chunk.mode == mode);
        let index = match newest.filter(|&index| self.chunks[index].has_room_for(size)) {
            Some(index) => index,
            None => {
                // Only submitted chunks come back, so a batch must not hoard them.
                if self.chunks.iter().map(StagingBuffer::size).sum::<u64>() >= MAX_CHUNK {
                    self.submit();
                }
                self.chunks.push(self.device_queue.chunk(mode, size)?);
                self.chunks.len() - 1
            }
        };
        let (encoder, chunks) = self.encoder_and_chunks();
        let offset = chunks[index].claim(size);
        Ok((encoder, &mut chunks[index], offset))
    }

    #[inline]
    pub(super) fn submit_if_full(&mut self) {
        if self.recorded - self.submitted >= MAX_BATCH {
            self.submit();
        }
    }

    /// Hands what is recorded to the queue. If that fails, [`Self::failure`] says why.
    pub(super) fn submit(&mut self) {
        self.pass = None;
        let Some(encoder) = self.encoder.take() else { return };
        self.submitted = self.recorded;
        let submitted = self.device_queue.submit(take(&mut self.chunks), || {
            if let Some(ring) = self.ring.as_ref().filter(|ring| !ring.blocks.is_empty()) {
                self.device_queue.context.queue.write_buffer(&ring.buffer, 0, &ring.blocks);
            }
            encoder.finish()
        });
        if let Some(ring) = &mut self.ring {
            ring.blocks.clear();
        }
        match submitted {
            Ok(submission) => self.latest = submission,
            Err(error) => self.fail(error),
        }
    }

    /// Makes this stream's next event cover another stream's submission.
    pub(super) fn follow(&mut self, submission: Submission) {
        self.latest = self.latest.max(submission);
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }
}
