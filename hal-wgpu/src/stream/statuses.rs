//! The [statuses](Status) that a batch's launches leave in the [`Ring`], and their download.

use hal_core::backend::Ticket;
use wgpu::CommandEncoder;

use crate::ring::Ring;
use crate::staging::{Delivery, Sink, StagingBuffer};
use crate::status::Status;
use crate::wgsl::LOOPS_RAN;

/// They are downloaded as the used part of [`Ring::grids`], followed by that of the blocks.
#[derive(Default)]
pub(super) struct Statuses {
    /// In the order of the launches, so that the first failure is found first. Each has its offset
    /// in its own buffer.
    all: Vec<(Ticket, Status, usize)>,
    grids_size: usize,
    blocks_size: usize,
}

impl Statuses {
    /// The word at `offset` among the blocks.
    pub(super) fn add_loops(&mut self, ticket: Ticket, status: Status, offset: usize) {
        self.all.push((ticket, status, offset));
        self.blocks_size = offset + size_of_val(&LOOPS_RAN);
    }

    /// The offset of the first free entry of the grids, if there is one.
    pub(super) fn free_grid(&self) -> Option<u64> {
        (self.grids_size < Ring::MAX_GRIDS * Ring::GRID_SIZE).then_some(self.grids_size as u64)
    }

    /// Takes the first free entry of the grids.
    pub(super) fn add_counts(&mut self, ticket: Ticket, status: Status) {
        self.all.push((ticket, status, self.grids_size + Ring::COUNTS_SIZE));
        self.grids_size += Ring::GRID_SIZE;
    }

    /// The offset of the entry that was taken last.
    pub(super) fn latest_grid(&self) -> u64 {
        (self.grids_size - Ring::GRID_SIZE) as u64
    }

    /// The bytes to download.
    pub(super) fn size(&self) -> u64 {
        (self.grids_size + self.blocks_size) as u64
    }

    /// Copies them to `chunk` from `start` on.
    pub(super) fn download(
        self,
        ring: &Ring,
        (encoder, chunk, start): (&mut CommandEncoder, &mut StagingBuffer, u64),
    ) {
        let [grids, blocks] = [start as usize, start as usize + self.grids_size];
        let parts = [
            (&ring.grids.buffer, grids, self.grids_size),
            (&ring.buffer, blocks, self.blocks_size),
        ];
        for (buffer, at, size) in parts.into_iter().filter(|&(.., size)| size > 0) {
            encoder.copy_buffer_to_buffer(buffer, 0, &chunk.buffer, at as u64, size as u64);
        }
        chunk.deliveries.extend(self.all.into_iter().map(|(ticket, status, offset)| {
            let (part, size) = match status {
                Status::Counts { .. } => (grids, Ring::COUNTS_SIZE),
                Status::Loops(_) => (blocks, size_of_val(&LOOPS_RAN)),
            };
            Delivery { offset: part + offset, size, sink: Sink::Status(ticket, status) }
        }));
    }
}
