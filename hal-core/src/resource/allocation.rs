//! A block in use, shared by the views of it.

use std::any::Any;
use std::mem::{ManuallyDrop, take};
use std::ops::Deref;
use std::sync::Arc;

use triomphe::UniqueArc;

use super::alias::Alias;
use super::memory_source::MemorySource;
use super::reuse_cache::ReuseCache;
use crate::alloc::{Block, LiveKey};
use crate::schedule::{HazardTracker, Timepoints};
use crate::sync::{SpinMutex, rank};

/// Tells an allocation from all others that are alive, apart from its [aliases](Alias). The order
/// is that of their trackers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct AllocationId(usize);

/// What takes a stream's calls while it records a graph. The type belongs to a higher layer.
pub(crate) trait Recorder: Any + Send + Sync {
    /// A view of an allocation from the recording stream was dropped, and another is left.
    fn view_was_dropped(&self, allocation: AllocationId);
}

/// A block in use, with the record of who uses which part.
pub(crate) struct Allocation {
    /// Unused in an alias, so uses go through [`Self::tracker`].
    pub(super) own_tracker: SpinMutex<HazardTracker, rank::Hazards>,
    pub(super) alias: Option<Box<Alias>>,
    /// The offset that views have for the first byte. It is 0 except in an alias.
    pub(crate) origin: usize,
    /// `None` if the size is 0.
    pub(crate) block: Option<Block>,
    pub(crate) size: usize,
    /// `None` for empty buffers, cached allocations and the layer's own scratch memory.
    pub(crate) live_key: Option<LiveKey>,
    /// Track it only as a whole. For staging memory, whose many small parts are read once each.
    pub(crate) is_coarse: bool,
    /// It was asked for with no options, and so may be cached for the next such request.
    pub(crate) is_plain: bool,
    /// Its source has a [`Recorder`]. The copy here keeps that question off the path of a drop.
    is_recorded: bool,
    /// The logarithm of the alignment that was asked for.
    pub(crate) align_log2: u8,
    pub(crate) source: Arc<MemorySource>,
}

impl Allocation {
    /// The first `size` bytes of `block`, behind whatever work still uses it.
    #[inline(always)]
    pub(crate) fn new(source: Arc<MemorySource>, mut block: Option<Block>, size: usize) -> Self {
        let inherited =
            block.as_mut().map_or_else(Timepoints::default, |block| take(&mut block.pending));
        let own_tracker = SpinMutex::new(HazardTracker::new(size, source.granule(), inherited));
        Self {
            own_tracker,
            alias: None,
            origin: 0,
            block,
            size,
            live_key: None,
            is_coarse: false,
            is_plain: false,
            is_recorded: source.recorder.is_some(),
            align_log2: 0,
            source,
        }
    }

    /// An alias, whose bytes are those of `block`.
    pub(crate) fn aliased(source: Arc<MemorySource>, block: Block, alias: Alias) -> Self {
        let mut allocation = Self::new(source, Some(block), alias.range.len());
        (allocation.origin, allocation.alias) = (alias.range.start, Some(Box::new(alias)));
        allocation
    }

    #[inline(always)]
    pub(crate) fn tracker(&self) -> &SpinMutex<HazardTracker, rank::Hazards> {
        self.alias.as_ref().map_or(&self.own_tracker, |alias| alias.tracker())
    }

    #[inline]
    pub(crate) fn id(&self) -> AllocationId {
        AllocationId(std::ptr::from_ref(self.tracker()).addr())
    }

    /// The block with the work that still uses it.
    #[inline(always)]
    pub(crate) fn take_block(&mut self) -> Option<Block> {
        self.own_tracker.get_mut().drain_into(&mut self.block.as_mut()?.pending);
        self.block.take()
    }

    #[inline]
    pub(crate) fn leave_stats(&mut self) {
        if let Some(live_key) = self.live_key.take() {
            self.source.live.remove(live_key);
        }
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        if self.source.device.state().is_inherited() {
            // The memory and its allocator belong to the parent process.
            return std::mem::forget((self.block.take(), self.alias.take()));
        }
        self.leave_stats();
        if let Some(block) = self.take_block() {
            if let Some(allocator) = &self.source.allocator {
                allocator.free(block);
            }
            self.source.device.heaps().trace(self.source.kind);
        }
    }
}

/// One view's share of an allocation. The last one offers it to its stream's cache.
#[derive(Clone)]
pub(crate) struct SharedAllocation(ManuallyDrop<triomphe::Arc<Allocation>>);

impl SharedAllocation {
    #[inline]
    pub(crate) fn first(allocation: UniqueArc<Allocation>) -> Self {
        Self(ManuallyDrop::new(allocation.shareable()))
    }

    pub(crate) fn is_unique(&self) -> bool {
        self.0.is_unique() && self.alias.is_none()
    }

    #[inline]
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        std::ptr::eq::<Allocation>(&**self, &**other)
    }
}

impl Deref for SharedAllocation {
    type Target = Allocation;

    #[inline]
    fn deref(&self) -> &Allocation {
        &self.0
    }
}

impl Drop for SharedAllocation {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the only place that takes the value, and nothing uses it afterwards.
        match triomphe::Arc::try_unique(unsafe { ManuallyDrop::take(&mut self.0) }) {
            Ok(last) if !last.source.device.state().is_inherited() => ReuseCache::offer(last),
            Err(share) if share.is_recorded => drop_recorded(share),
            _ => {}
        }
    }
}

/// The share goes first, so that the recorder can see whether its own is the last.
#[cold]
fn drop_recorded(share: triomphe::Arc<Allocation>) {
    let source = &share.source;
    let recorder = source.recorder.clone().filter(|_| !source.device.state().is_inherited());
    let id = share.id();
    drop(share);
    if let Some(recorder) = recorder.and_then(|recorder| recorder.upgrade()) {
        recorder.view_was_dropped(id);
    }
}
