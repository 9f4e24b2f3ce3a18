//! The reused, mappable buffers that uploads and downloads pass through.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use hal_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use wgpu::{BufferUsages, MapMode};

use crate::context::Context;
use crate::gate::Guarded;

const MIN_CHUNK: u64 = 64 << 10;
/// Longer transfers go in pieces, so that the host's copying overlaps the device's.
pub(crate) const MAX_CHUNK: u64 = 4 << 20;
/// The staging memory of a device, past which a transfer waits for earlier ones.
const BUDGET: u64 = 128 << 20;
/// How long an unused chunk is kept, at least.
const LINGER: Duration = Duration::from_secs(1);

/// Where downloaded bytes go.
pub(crate) enum Sink {
    Host(*mut u8),
    Timestamp(Arc<AtomicU64>),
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

    /// Hands the bytes of a mapped download chunk to their sinks, and unmaps it.
    ///
    /// # Safety
    /// The downloads have not been reported as ended, so their destinations are still ours.
    pub(crate) unsafe fn deliver(&mut self) -> Result<()> {
        let view = self.buffer.get_mapped_range(..self.used).map_err(unmappable)?;
        for Delivery { offset, size, sink } in self.deliveries.drain(..) {
            let bytes = &view[offset..offset + size];
            match sink {
                // SAFETY: the pointer is that of a span of `size` bytes, which the caller says is
                // still ours to write. It cannot lie in the staging buffer.
                Sink::Host(host) => unsafe { host.copy_from_nonoverlapping(bytes.as_ptr(), size) },
                Sink::Timestamp(ticks) => {
                    ticks.store(bytemuck::pod_read_unaligned(bytes), Ordering::Release);
                }
            }
        }
        drop(view);
        self.buffer.unmap();
        Ok(())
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

#[derive(Default)]
struct Idle {
    /// Oldest first.
    chunks: Vec<(StagingBuffer, Instant)>,
    is_swept: bool,
}

/// A device's chunks.
#[derive(Default)]
pub(crate) struct Staging {
    idle: Arc<Mutex<Idle>>,
    total: Arc<AtomicU64>,
}

impl Staging {
    fn chunk_size(size: u64) -> u64 {
        size.next_power_of_two().max(MIN_CHUNK)
    }

    pub(crate) fn reuse(&self, mode: MapMode, size: u64) -> Option<StagingBuffer> {
        let size = Self::chunk_size(size);
        let chunks = &mut self.idle.lock().chunks;
        let found = chunks.iter().rposition(|(it, _)| it.mode == mode && it.size == size)?;
        Some(chunks.remove(found).0)
    }

    /// Frees idle chunks until the budget allows a new one, and says whether it does.
    pub(crate) fn make_room_for(&self, size: u64) -> bool {
        let fits = || self.bytes() + Self::chunk_size(size) <= BUDGET;
        let chunks = &mut self.idle.lock().chunks;
        while !fits() && !chunks.is_empty() {
            chunks.remove(0);
        }
        fits()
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
        self.total.fetch_add(size, Ordering::Relaxed);
        let (mapped, total) = (Arc::default(), Arc::clone(&self.total));
        Ok(StagingBuffer { buffer, mode, deliveries: Vec::new(), size, used: 0, mapped, total })
    }

    pub(crate) fn give_back(&self, mut chunk: StagingBuffer) {
        chunk.used = 0;
        let mut idle = self.idle.lock();
        idle.chunks.push((chunk, Instant::now()));
        if !idle.is_swept {
            let weak = Arc::downgrade(&self.idle);
            let sweeper = std::thread::Builder::new().name("hal-wgpu-staging".into());
            idle.is_swept = sweeper.spawn(move || sweep(&weak)).is_ok();
        }
    }

    pub(crate) fn trim(&self) {
        self.idle.lock().chunks.clear();
    }

    /// The size of all chunks, idle or not.
    pub(crate) fn bytes(&self) -> u64 {
        self.total.load(Ordering::Relaxed)
    }
}

/// Frees the chunks that stay unused, and returns when none is left.
fn sweep(idle: &Weak<Mutex<Idle>>) {
    loop {
        std::thread::sleep(LINGER);
        let Some(idle) = idle.upgrade() else { return };
        let mut idle = idle.lock();
        idle.chunks.retain(|(_, since)| since.elapsed() < LINGER);
        if idle.chunks.is_empty() {
            idle.is_swept = false;
            return;
        }
    }
}
