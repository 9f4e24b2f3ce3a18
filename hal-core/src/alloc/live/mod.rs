//! The live buffers of one kind of memory: their sum, its peak and its budget.
//!
//! The figures are exact, yet threads share no counter. Each shard has a quota, and the quotas add
//! up to no more than the lowest peak or budget being watched. So an allocation within its quota
//! can change none of them, and only the others need to look at every shard.

mod index;

use std::path::Path;
use std::sync::Arc;

use slab::Slab;

use self::index::{Index, Indexed};
use super::recorder::Recorder;
use crate::error::{Error, Result};
use crate::sync::{
    AtomicBool, AtomicUsize, Mutex, MutexGuard, Ordering, Padded, SHARDS, SpinGuard, SpinMutex,
    rank, thread_shard,
};
use crate::visits;

/// A buffer that is alive.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LiveBuffer {
    /// The label that it was given.
    pub label: Option<Arc<str>>,
    /// Its [address](crate::Buffer::address).
    pub address: u64,
    /// The bytes requested.
    pub size: usize,
}

/// What happened between the start and the stop of a [`MemoryScope`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScopeReport {
    /// The bytes that were live at the start.
    pub live_at_start: usize,
    /// The most by which live bytes ever exceeded that.
    pub peak: usize,
    /// The buffers allocated since the start that are still alive, largest first.
    pub left: Vec<LiveBuffer>,
}

impl ScopeReport {
    /// The bytes of [`Self::left`].
    pub fn left_bytes(&self) -> usize {
        self.left.iter().map(|buffer| buffer.size).sum()
    }
}

/// Watches one kind of a device's memory, for all threads, until it is stopped.
#[must_use = "a scope reports when it is stopped"]
pub struct MemoryScope {
    live: Arc<LiveStats>,
    epoch: u64,
    live_at_start: usize,
}

impl MemoryScope {
    /// Ends the scope.
    pub fn stop(self) -> ScopeReport {
        let totals = self.live.totals.lock();
        let own = totals.scopes.iter().find(|scope| scope.epoch == self.epoch);
        let peak = own.map_or(0, |scope| scope.peak - self.live_at_start);
        drop(totals);
        ScopeReport { live_at_start: self.live_at_start, peak, left: self.live.since(self.epoch) }
    }
}

impl Drop for MemoryScope {
    fn drop(&mut self) {
        self.live.totals.lock().scopes.retain(|scope| scope.epoch != self.epoch);
    }
}

impl std::fmt::Debug for MemoryScope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MemoryScope")
            .field("live_at_start", &self.live_at_start)
            .finish_non_exhaustive()
    }
}

/// Writes allocations to a file until it is finished or dropped.
#[must_use = "a recording ends when it is dropped"]
pub struct Recording {
    live: Arc<LiveStats>,
    key: usize,
}

impl Recording {
    /// Ends the recording, and reports whether every row was written.
    pub fn finish(self) -> Result<()> {
        self.live.recorders.lock()[self.key].outcome()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let mut recorders = self.live.recorders.lock();
        recorders.remove(self.key);
        self.live.is_recorded.store(!recorders.is_empty(), Ordering::Relaxed);
    }
}

impl std::fmt::Debug for Recording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recording").finish_non_exhaustive()
    }
}

/// Identifies a buffer's entry in its [`LiveStats`].
#[derive(Clone, Copy)]
pub(crate) struct LiveKey {
    shard: usize,
    key: usize,
}

#[derive(Default)]
struct Shard {
    live: usize,
    quota: usize,
    /// How many scopes have been started.
    epoch: u64,
    /// Each buffer with the epoch in which it was allocated.
    entries: Slab<(u64, LiveBuffer)>,
    index: Index,
}

impl Shard {
    #[inline]
    fn insert(&mut self, buffer: LiveBuffer) -> usize {
        self.live += buffer.size;
        let key = self.entries.insert((self.epoch, buffer));
        if self.index.note_change(key) {
            self.update_index();
        }
        key
    }

    #[cold]
    fn update_index(&mut self) {
        self.index.update(|key| {
            let &(epoch, LiveBuffer { address, size, .. }) = self.entries.get(key)?;
            Some(Indexed { address, size, epoch })
        });
    }

    fn buffer(&self, key: usize) -> LiveBuffer {
        visits::count(1);
        self.entries[key].1.clone()
    }
}

struct ScopePeak {
    epoch: u64,
    peak: usize,
}

#[derive(Default)]
struct Totals {
    peak: usize,
    scopes: Vec<ScopePeak>,
}

type Shards<'a> = [SpinGuard<'a, Shard>; SHARDS];

pub(crate) struct LiveStats {
    totals: Mutex<Totals, rank::LiveTotals>,
    /// It is `usize::MAX` for no budget, and changes only under the lock of `totals`.
    budget: AtomicUsize,
    shards: [Padded<SpinMutex<Shard, rank::LiveShard>>; SHARDS],
    recorders: Mutex<Slab<Recorder>, rank::Recorders>,
    is_recorded: AtomicBool,
}

impl LiveStats {
    pub(crate) fn new() -> Arc<Self> {
        let budget = AtomicUsize::new(usize::MAX);
        let (totals, shards, recorders, is_recorded) = Default::default();
        Arc::new(Self { totals, budget, shards, recorders, is_recorded })
    }

    fn lock_all(&self) -> (MutexGuard<'_, Totals>, Shards<'_>) {
        (self.totals.lock(), self.shards.each_ref().map(|shard| shard.0.lock()))
    }

    /// Locks everything and takes the quotas back, before a peak or the budget is lowered.
    fn lock_and_revoke(&self) -> (MutexGuard<'_, Totals>, Shards<'_>) {
        let (totals, mut shards) = self.lock_all();
        shards.iter_mut().for_each(|shard| shard.quota = 0);
        (totals, shards)
    }

    /// Refuses a request that would break the budget, before any allocator is asked.
    #[inline]
    pub(crate) fn check_budget(&self, size: usize) -> Result<()> {
        match self.budget() {
            Some(budget) => within_budget(live(&self.lock_all().1), size, budget).map(drop),
            None => Ok(()),
        }
    }

    // Out of line, the entry and its key go through memory and stall the loads that follow.
    #[inline(always)]
    pub(crate) fn add(&self, buffer: LiveBuffer) -> Result<LiveKey> {
        let (address, size) = (buffer.address, buffer.size);
        let live_key = self.insert(buffer)?;
        self.record(|recorder| recorder.allocated(address, size));
        Ok(live_key)
    }

    #[inline]
    fn record(&self, row: impl Fn(&mut Recorder)) {
        if self.is_recorded.load(Ordering::Relaxed) {
            self.recorders.lock().iter_mut().for_each(|(_, recorder)| row(recorder));
        }
    }

    /// Starts a trace with the buffers that are alive.
    pub(crate) fn start_recording(self: &Arc<Self>, path: &Path) -> Result<Recording> {
        Ok(Recording { key: self.add_recorder(path)?, live: Arc::clone(self) })
    }

    /// Starts a trace that lasts until its key is removed, or as long as these statistics.
    pub(crate) fn add_recorder(&self, path: &Path) -> Result<usize> {
        let mut recorder = Recorder::create(path)?;
        let mut recorders = self.recorders.lock();
        // Whoever changes a shard after it was listed sees the flag, and waits for the recorder.
        self.is_recorded.store(true, Ordering::Relaxed);
        self.since(0).iter().for_each(|buffer| recorder.allocated(buffer.address, buffer.size));
        Ok(recorders.insert(recorder))
    }

    #[inline(always)]
    fn insert(&self, buffer: LiveBuffer) -> Result<LiveKey> {
        let index = thread_shard();
        let mut shard = self.shards[index].0.lock();
        if shard.live + buffer.size <= shard.quota {
            return Ok(LiveKey { shard: index, key: shard.insert(buffer) });
        }
        drop(shard);
        self.insert_beyond_quota(index, buffer)
    }

    #[cold]
    fn insert_beyond_quota(&self, index: usize, buffer: LiveBuffer) -> Result<LiveKey> {
        let (mut totals, mut shards) = self.lock_all();
        let mut ceiling = self.budget.load(Ordering::Relaxed);
        let live = within_budget(live(&shards), buffer.size, ceiling)?;
        let Totals { peak, scopes } = &mut *totals;
        for peak in scopes.iter_mut().map(|scope| &mut scope.peak).chain([peak]) {
            *peak = live.max(*peak);
            ceiling = ceiling.min(*peak);
        }
        let key = shards[index].insert(buffer);
        shards.iter_mut().for_each(|shard| shard.quota = shard.quota.max(shard.live));
        // Only the excess is taken, from the shard with most to spare, so that quotas become stable.
        while let excess @ 1.. =
            shards.iter().map(|shard| shard.quota).sum::<usize>().saturating_sub(ceiling)
            && let Some(donor) = shards.iter_mut().max_by_key(|shard| shard.quota - shard.live)
        {
            donor.quota -= excess.min(donor.quota - donor.live);
        }
        Ok(LiveKey { shard: index, key })
    }

    #[inline]
    pub(crate) fn remove(&self, live_key: LiveKey) {
        let mut shard = self.shards[live_key.shard].0.lock();
        if let Some((_, buffer)) = shard.entries.try_remove(live_key.key) {
            shard.live -= buffer.size;
            shard.index.note_change(live_key.key);
            drop(shard);
            self.record(|recorder| recorder.freed(buffer.address, buffer.size));
        }
    }

    pub(crate) fn label(&self, live_key: LiveKey) -> Option<Arc<str>> {
        self.shards[live_key.shard].0.lock().entries.get(live_key.key)?.1.label.clone()
    }

    pub(crate) fn set_label(&self, live_key: LiveKey, label: Arc<str>) {
        if let Some((_, buffer)) =
            self.shards[live_key.shard].0.lock().entries.get_mut(live_key.key)
        {
            buffer.label = Some(label);
        }
    }

    /// The live bytes and their peak.
    pub(crate) fn live_and_peak(&self) -> (usize, usize) {
        let (totals, shards) = self.lock_all();
        (live(&shards), totals.peak)
    }

    pub(crate) fn reset_peak(&self) {
        let (mut totals, shards) = self.lock_and_revoke();
        totals.peak = live(&shards);
    }

    #[inline]
    pub(crate) fn budget(&self) -> Option<usize> {
        Some(self.budget.load(Ordering::Relaxed)).filter(|&budget| budget != usize::MAX)
    }

    pub(crate) fn set_budget(&self, budget: Option<usize>) {
        let _locked = self.lock_and_revoke();
        self.budget.store(budget.unwrap_or(usize::MAX), Ordering::Relaxed);
    }

    pub(crate) fn start_scope(self: &Arc<Self>) -> MemoryScope {
        let (mut totals, mut shards) = self.lock_and_revoke();
        shards.iter_mut().for_each(|shard| shard.epoch += 1);
        let (epoch, live_at_start) = (shards[0].epoch, live(&shards));
        totals.scopes.push(ScopePeak { epoch, peak: live_at_start });
        MemoryScope { live: Arc::clone(self), epoch, live_at_start }
    }

    /// The live buffers allocated in `epoch` or later, largest first.
    pub(crate) fn since(&self, epoch: u64) -> Vec<LiveBuffer> {
        self.select(|shard| shard.index.since(epoch).map(|key| shard.buffer(key)).collect())
    }

    /// The `count` largest live buffers, largest first.
    pub(crate) fn largest(&self, count: usize) -> Vec<LiveBuffer> {
        let mut buffers = self.select(|shard| {
            shard.index.largest_first().take(count).map(|key| shard.buffer(key)).collect()
        });
        buffers.truncate(count);
        buffers
    }

    /// What `query` finds in all shards at one moment, largest first.
    fn select(&self, query: impl Fn(&Shard) -> Vec<LiveBuffer>) -> Vec<LiveBuffer> {
        let (totals, mut shards) = self.lock_all();
        shards.iter_mut().for_each(|shard| shard.update_index());
        let mut buffers: Vec<_> = shards.iter().flat_map(|shard| query(shard)).collect();
        drop((shards, totals));
        buffers.sort_by_key(|buffer| (std::cmp::Reverse(buffer.size), buffer.address));
        buffers
    }

    /// The live buffer that holds `address`.
    pub(crate) fn find(&self, address: u64) -> Option<LiveBuffer> {
        self.shards.iter().find_map(|shard| {
            let mut shard = shard.0.lock();
            shard.update_index();
            shard.index.holding(address).map(|key| shard.buffer(key))
        })
    }
}

fn live(shards: &Shards<'_>) -> usize {
    shards.iter().map(|shard| shard.live).sum()
}

/// The live bytes after `size` more.
fn within_budget(live: usize, size: usize, budget: usize) -> Result<usize> {
    live.checked_add(size)
        .filter(|&sum| sum <= budget)
        .ok_or_else(|| Error::over_limit(size, "the budget", budget))
}
