//! The sole owner of a range of a segment.

use std::collections::BTreeMap;
use std::fmt;
use std::mem::take;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::error::{Error, ErrorKind, Result};
use crate::native::Segment;
use crate::schedule::{Deadline, DeviceId, StreamId, Timepoint, Timepoints};
use crate::sync::{Mutex, rank};
use crate::visits;

/// A segment, shared by the blocks cut from it.
struct SharedSegment {
    // Spans point into this, so it must stay in place when it outlives the last block.
    segment: Arc<Segment>,
    provenance: OnceLock<Provenance>,
    on_drop: Mutex<OnDrop, rank::Leaf>,
}

/// What becomes of a segment's blocks that are dropped rather than freed.
#[derive(Default)]
struct OnDrop {
    /// A pool's block goes back to that pool, which is found here by its id.
    pools: FxHashMap<u64, Weak<DroppedBlocks>>,
    /// Any other block leaves only its work, for which the segment's release waits.
    pending: BTreeMap<StreamId, Timepoint>,
}

/// The blocks of one pool that were dropped rather than freed, until the pool collects them.
pub(super) type DroppedBlocks = Mutex<Vec<Block>, rank::Leaf>;

/// The pool that a block goes back to, and the piece of that pool's memory that it was cut from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Owner {
    /// The pool's id, or 0 for none.
    pub(super) pool: u64,
    pub(super) chunk: u32,
}

/// Keeps a segment alive without owning any of its bytes.
pub(super) struct SegmentRef(Arc<SharedSegment>);

impl SegmentRef {
    pub(super) fn holds(&self, block: &Block) -> bool {
        Arc::ptr_eq(&self.0, &block.shared)
    }
}

/// Which device a segment came from.
struct Provenance {
    device: DeviceId,
    /// The segment's entry in the statistics, which ends when this is dropped.
    _stats_entry: Box<dyn Send + Sync>,
}

impl Drop for SharedSegment {
    fn drop(&mut self) {
        let work = take(&mut self.on_drop.get_mut().pending).into_values().collect();
        let pending = Timepoints::of_distinct_streams(work);
        let remains = (Arc::clone(&self.segment), self.provenance.take());
        pending.then(move || drop(remains));
    }
}

/// A range of memory as [`Allocator`](crate::Allocator)s see it.
///
/// A block cannot be cloned, so two never overlap. It remembers the queued work that still uses
/// it, through every split and merge, and its next buffer is ordered behind that work.
pub struct Block {
    shared: Arc<SharedSegment>,
    offset: usize,
    size: usize,
    pub(super) owner: Owner,
    pub(crate) pending: Timepoints,
}

impl Block {
    /// The whole of a new segment. This is how a backend's allocator answers.
    pub fn new(segment: Segment) -> Self {
        let size = segment.size();
        let shared = SharedSegment {
            segment: Arc::new(segment),
            provenance: OnceLock::new(),
            on_drop: Mutex::default(),
        };
        Self {
            shared: Arc::new(shared),
            offset: 0,
            size,
            owner: Owner::default(),
            pending: Timepoints::default(),
        }
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        visits::count(1);
        self.size
    }

    /// The distance from the segment's start, in bytes.
    pub fn offset(&self) -> usize {
        visits::count(1);
        self.offset
    }

    /// [`Segment::address`] of the first byte. Every block has one, on any backend.
    pub fn address(&self) -> u64 {
        self.shared.segment.address() + self.offset as u64
    }

    /// The driver's allocation that the block lies in.
    pub fn segment(&self) -> &Segment {
        &self.shared.segment
    }

    /// Keeps the first `size` bytes and returns the rest. Neither part may be empty.
    pub fn split_off(&mut self, size: usize) -> Result<Self> {
        self.try_split_off(size).ok_or_else(|| {
            let message = format!("cannot split a block of {} bytes at {size}", self.size);
            Error::new(ErrorKind::OutOfBounds, message)
        })
    }

    #[inline]
    pub(super) fn try_split_off(&mut self, size: usize) -> Option<Self> {
        if size == 0 || size >= self.size {
            return None;
        }
        self.pending.forget_ended();
        let rest = Self {
            shared: Arc::clone(&self.shared),
            offset: self.offset + size,
            size: self.size - size,
            owner: self.owner,
            pending: self.pending.clone(),
        };
        self.size = size;
        Some(rest)
    }

    /// A second block over some of these bytes, for an alias. It must go to no allocator, and the
    /// alias keeps the owner of the bytes alive.
    pub(crate) fn borrow_part(&self, offset: usize, size: usize) -> Self {
        let (shared, offset) = (Arc::clone(&self.shared), self.offset + offset);
        Self { shared, offset, size, owner: Owner::default(), pending: Timepoints::default() }
    }

    /// Whether `next` starts where this block ends, in the same segment and from the same pool.
    pub fn precedes(&self, next: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &next.shared)
            && self.owner == next.owner
            && self.offset + self.size == next.offset
    }

    /// Absorbs the block that follows this one, or gives `next` back if it is another.
    pub fn merge(&mut self, mut next: Self) -> Result<(), Self> {
        if !self.precedes(&next) {
            return Err(next);
        }
        self.size += next.size;
        next.owner = Owner::default();
        self.pending.append(&mut next.pending);
        Ok(())
    }

    /// Merges two blocks that a pool knows to be neighbours.
    pub(super) fn joined(mut self, next: Self) -> Self {
        self.merge(next).expect("neighbours in one chunk have the same segment and owner");
        self
    }

    /// Whether `stream` could use the block without waiting for another stream, by what is
    /// already known. With `None`, whether no work is left on it at all.
    #[inline]
    pub fn is_ready_for(&self, stream: Option<StreamId>) -> bool {
        visits::count(1);
        self.pending.are_behind(stream)
    }

    /// As [`Self::is_ready_for`], after asking the driver. It does not block.
    pub fn poll_ready_for(&self, stream: Option<StreamId>) -> bool {
        self.pending.iter().all(|point| Some(point.stream()) == stream || point.poll_ended())
    }

    /// Blocks until no work is left on the block, or `timeout` has passed.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        self.pending.wait_ended(Deadline::after(timeout))
    }

    /// Whether some of its work is behind a callback or another wait on the host, which may last
    /// any time.
    pub fn is_held(&self) -> bool {
        self.pending.iter().any(|point| !point.is_issued())
    }

    /// Has the pool's blocks in this segment go to `dropped` if they are dropped rather than freed.
    pub(super) fn register_pool(&self, pool: u64, dropped: &Arc<DroppedBlocks>) {
        let pools = &mut self.shared.on_drop.lock().pools;
        if pools.insert(pool, Arc::downgrade(dropped)).is_none() {
            pools.retain(|_, pool| pool.strong_count() > 0);
        }
    }

    pub(super) fn origin(&self) -> SegmentRef {
        SegmentRef(Arc::clone(&self.shared))
    }

    /// The device that `hal-core` took the segment from.
    pub(crate) fn device(&self) -> Option<DeviceId> {
        self.shared.provenance.get().map(|provenance| provenance.device)
    }

    /// Notes the segment's device once, with a value to drop when the segment is released.
    pub(crate) fn set_provenance<R>(&self, device: DeviceId, stats_entry: impl FnOnce() -> R)
    where
        R: Send + Sync + 'static,
    {
        self.shared
            .provenance
            .get_or_init(|| Provenance { device, _stats_entry: Box::new(stats_entry()) });
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.owner.pool == 0 && self.pending.is_empty() {
            return;
        }
        let mut on_drop = self.shared.on_drop.lock();
        if let Some(dropped) = on_drop.pools.get(&self.owner.pool).and_then(Weak::upgrade) {
            drop(on_drop);
            let (shared, pending) = (Arc::clone(&self.shared), take(&mut self.pending));
            dropped.lock().push(Self { shared, pending, ..*self });
            return;
        }
        for point in self.pending.iter().filter(|point| !point.has_ended()) {
            let latest = on_drop.pending.entry(point.stream()).or_insert_with(|| point.clone());
            latest.count = latest.count.max(point.count);
        }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Block({} bytes at {:#x})", self.size, self.address())
    }
}
