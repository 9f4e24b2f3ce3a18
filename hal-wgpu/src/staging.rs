//! The reused, mappable buffers that uploads and downloads pass through.
//!
//! They count as pinned memory, and stay within their budgets and the room under the pinned pool's
//! cap. Only when no submission could give any back does a transfer take a chunk beyond those.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hal_core::backend::{Charge, Fault, Ticket};
use hal_core::{Error, ErrorKind, MemoryKind, Result};
use parking_lot::Mutex;
use wgpu::{BufferUsages, MapMode};

use crate::context::Context;
use crate::gate::Guarded;
use crate::status::Status;

const MIN_CHUNK: u64 = 64 << 10;
/// Longer transfers go in pieces, so that the host's copying overlaps the device's.
const MAX_CHUNK: u64 = 4 << 20;
/// The sizes of chunks are the powers of two between those.
const SIZES: usize = (MAX_CHUNK / MIN_CHUNK).ilog2() as usize + 1;
/// The memory for the smallest chunks, past which a transfer waits for earlier ones. It is apart
/// from that for the others, so that one stream's bulk transfer cannot hold up all small ones.
const SMALL_BUDGET: u64 = 16 << 20;
const BULK_BUDGET: u64 = 112 << 20;
/// A software device copies no faster than the host, which gains nothing by running far ahead.
/// Two chunks in turn stay in the processor's cache better than more would.
const SOFTWARE_BULK_BUDGET: u64 = 8 << 20;
/// How long an unused chunk is kept, at least.
pub(crate) const LINGER: Duration = Duration::from_secs(1);

/// Where downloaded bytes go.
pub(crate) enum Sink {
    Host(*mut u8),
    /// The bytes are the hull of rows, of which the first goes to `host`.
    Rows {
        host: *mut u8,
        width: usize,
        staged_pitch: usize,
        host_pitch: usize,
    },
    Timestamp(Arc<AtomicU64>),
    /// The bytes say whether that launch has failed.
    Status(Ticket, Status),
}

// SAFETY: `hal-core` lets any thread write a download's destination until the download has ended.
unsafe impl Send for Sink {}

/// Bytes of a chunk that are owed to a sink.
pub(crate) struct Delivery {
    pub(crate) offset: usize,
    pub(crate) size: usize,
    pub(crate) sink: Sink,
}

/// A staging buffer, filled from its start. While idle it is mapped for uploads, and unmapped for
/// downloads.
pub(crate) struct StagingBuffer {
    pub(crate) buffer: Guarded<wgpu::Buffer>,
    pub(crate) mode: MapMode,
    pub(crate) deliveries: Vec<Delivery>,
    size: u64,
    used: u64,
    mapped: Arc<OnceLock<bool>>,
    total: Arc<AtomicU64>,
    _charge: Charge,
}

impl StagingBuffer {
    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn has_room_for(&self, size: u64) -> bool {
        self.used + size <= self.size
    }

    /// Takes the next `size` bytes and returns their offset.
    pub(crate) fn claim(&mut self, size: u64) -> u64 {
        let offset = self.used;
        self.used = (offset + size).next_multiple_of(64);
        offset
    }

    /// Asks for the mapping that follows the submission of the chunk's copies.
    pub(crate) fn request_mapping(&mut self) {
        self.mapped = Arc::default();
        let mapped = Arc::clone(&self.mapped);
        let end = if self.mode == MapMode::Read { self.used } else { self.size };
        self.buffer.map_async(self.mode, ..end, move |result| {
            mapped.get_or_init(|| result.is_ok());
        });
    }

    /// Whether the mapping succeeded, once wgpu has said.
    pub(crate) fn mapped(&self) -> Option<bool> {
        self.mapped.get().copied()
    }

    /// Hands the bytes of a mapped download chunk to their sinks, and unmaps it. Returns the first
    /// fault that they show.
    ///
    /// # Safety
    /// The downloads have not been reported as ended, so their destinations are still ours.
    pub(crate) unsafe fn deliver(&mut self) -> Result<Option<Fault>> {
        let mut fault = None;
        let view = self.buffer.get_mapped_range(..self.used).map_err(unmappable)?;
        for Delivery { offset, size, sink } in self.deliveries.drain(..) {
            let bytes = &view[offset..offset + size];
            match sink {
                // SAFETY: the pointer is that of a span of `size` bytes, which the caller says is
                // still ours to write. It cannot lie in the staging buffer.
                Sink::Host(host) => unsafe { host.copy_from_nonoverlapping(bytes.as_ptr(), size) },
                Sink::Rows { host, width, staged_pitch, host_pitch } => {
                    for (index, row) in bytes.chunks(staged_pitch).enumerate() {
                        let row = row[..width].as_ptr();
                        // SAFETY: as above, for each of the download's rows.
                        unsafe { host.add(index * host_pitch).copy_from_nonoverlapping(row, width) }
                    }
                }
                Sink::Timestamp(ticks) => {
                    ticks.store(bytemuck::pod_read_unaligned(bytes), Ordering::Release);
                }
                Sink::Status(ticket, status) => {
                    fault = fault.or_else(|| status.judge(ticket, bytes));
                }
            }
        }
        drop(view);
        self.buffer.unmap();
        Ok(fault)
    }
}

impl Drop for StagingBuffer {
    fn drop(&mut self) {
        self.total.fetch_sub(self.size, Ordering::Relaxed);
    }
}

pub(crate) fn unmappable(error: wgpu::MapRangeError) -> Error {
    Error::new(ErrorKind::Driver, format!("a staging buffer is not mapped: {error}"))
}

/// The idle chunks of one size and mode with the time at which they came back, oldest first.
type Idle = VecDeque<(StagingBuffer, Instant)>;

/// The memory that chunks of some sizes may take together.
struct Budget {
    limit: u64,
    taken: Arc<AtomicU64>,
}

impl Budget {
    fn taken(&self) -> u64 {
        self.taken.load(Ordering::Relaxed)
    }
}

/// A device's chunks. None is freed under the lock, since that calls the driver.
pub(crate) struct Staging {
    idle: Mutex<[[Idle; 2]; SIZES]>,
    small: Budget,
    bulk: Budget,
}

impl Staging {
    pub(crate) fn new(context: &Context) -> Self {
        let budget = |limit| Budget { limit, taken: Arc::default() };
        let bulk = if context.is_software { SOFTWARE_BULK_BUDGET } else { BULK_BUDGET };
        Self { idle: Mutex::default(), small: budget(SMALL_BUDGET), bulk: budget(bulk) }
    }

    fn chunk_size(size: u64) -> u64 {
        size.next_power_of_two().max(MIN_CHUNK)
    }

    fn budget(&self, size: u64) -> &Budget {
        if size <= MIN_CHUNK { &self.small } else { &self.bulk }
    }

    fn with_idle<R>(&self, mode: MapMode, size: u64, act: impl FnOnce(&mut Idle) -> R) -> R {
        let class = (Self::chunk_size(size) / MIN_CHUNK).ilog2() as usize;
        act(&mut self.idle.lock()[class][usize::from(mode == MapMode::Read)])
    }

    pub(crate) fn reuse(&self, mode: MapMode, size: u64) -> Option<StagingBuffer> {
        self.with_idle(mode, size, Idle::pop_back).map(|(chunk, _)| chunk)
    }

    /// The size of the pieces of a transfer of `size` bytes. Under a tight cap they are smaller.
    pub(crate) fn piece_size(context: &Context, size: u64) -> u64 {
        let room = (size > MIN_CHUNK).then(|| Self::room(context)).flatten();
        room.map_or(MAX_CHUNK, |room| 1 << (room / 4).clamp(MIN_CHUNK, MAX_CHUNK).ilog2())
    }

    fn room(context: &Context) -> Option<u64> {
        context.accounts().room(MemoryKind::Pinned).map(|room| room as u64)
    }

    /// Whether a batch that holds chunks of so many bytes should submit them before it takes more.
    pub(crate) fn is_hoarding(context: &Context, held: u64) -> bool {
        held > 0 && held >= Self::piece_size(context, MAX_CHUNK)
    }

    /// Frees idle chunks until the budget and the cap allow a new one, and says whether they do.
    pub(crate) fn make_room_for(&self, context: &Context, size: u64) -> bool {
        let (budget, room) = (self.budget(size), Self::room(context).unwrap_or(u64::MAX));
        let size = Self::chunk_size(size);
        loop {
            let classes = if budget.taken() + size > budget.limit {
                if size == MIN_CHUNK { 0..1 } else { 1..SIZES }
            } else if self.small.taken() + self.bulk.taken() + size > room {
                0..SIZES
            } else {
                return true;
            };
            let unused = self.idle.lock()[classes].iter_mut().flatten().find_map(Idle::pop_front);
            if unused.is_none() {
                return false;
            }
        }
    }

    pub(crate) fn create(
        &self,
        context: &Context,
        mode: MapMode,
        size: u64,
    ) -> Result<StagingBuffer> {
        let size = Self::chunk_size(size);
        let usage = match mode {
            MapMode::Write => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            MapMode::Read => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        };
        let buffer = Guarded::new(context.buffer("hal staging", size, usage)?);
        let (mapped, total) = (Arc::default(), Arc::clone(&self.budget(size).taken));
        total.fetch_add(size, Ordering::Relaxed);
        let _charge = context.accounts().charge_uncapped(MemoryKind::Pinned, size as usize);
        let deliveries = Vec::new();
        Ok(StagingBuffer { buffer, mode, deliveries, size, used: 0, mapped, total, _charge })
    }

    pub(crate) fn give_back(&self, mut chunk: StagingBuffer) {
        chunk.used = 0;
        self.with_idle(chunk.mode, chunk.size, |idle| idle.push_back((chunk, Instant::now())));
    }

    /// Frees the idle chunks, and says whether there were any.
    pub(crate) fn trim(&self) -> bool {
        let unused = std::mem::take(&mut *self.idle.lock());
        unused.iter().flatten().any(|chunks| !chunks.is_empty())
    }

    /// Frees the chunks that have stayed unused, and says whether any idle ones are left.
    pub(crate) fn sweep(&self) -> bool {
        let (mut idle, mut unused) = (self.idle.lock(), Vec::new());
        for chunks in idle.iter_mut().flatten() {
            let old = chunks.partition_point(|(_, since)| since.elapsed() >= LINGER);
            unused.extend(chunks.drain(..old));
        }
        let is_any_left = idle.iter().flatten().any(|chunks| !chunks.is_empty());
        drop((idle, unused));
        is_any_left
    }
}
