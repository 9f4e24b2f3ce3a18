//! What the process knows about memory that is shared through DLPack.
//!
//! Work is ordered only if it meets in one hazard tracker, but a DLPack tensor says nothing about
//! the allocation that it is a part of. So an import first looks its bytes up here, among the
//! buffers that are exported at present and the OpenCL buffers that earlier imports have wrapped.
//! If it finds one, it becomes an alias of that buffer. Any other import has an address, and joins
//! the [`AliasSet`] that all such imports share, in which they may overlap in any way.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use arc_swap::ArcSwapOption;
use hal_core::{AliasSet, Buffer, MemoryKind};

/// What a position counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Space {
    Host,
    /// ACL gives the memory of all NPUs distinct addresses.
    #[cfg(feature = "acl")]
    Ascend,
    /// The `cl_mem` with that address, which is no sub-buffer.
    #[cfg(feature = "opencl")]
    OpenCl(usize),
}

/// Among ranges of nearly one length, those that hold a given range start just before it. So the
/// entries are sorted by the logarithm of their length first, and a search looks into each class.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    space: Space,
    is_read_only: bool,
    length_class: u32,
    start: usize,
    end: usize,
    serial: u64,
}

/// A buffer that imports can find, for as long as this lives.
pub(crate) struct Entry {
    key: Key,
    buffer: Buffer,
    pub(crate) role: Role,
    registry: Arc<Registry>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// An exported buffer. Any view of it keeps its bytes from being reused.
    Export,
    /// A whole `cl_mem` of another framework, whose bytes are ours only while a tensor covers them.
    #[cfg(feature = "opencl")]
    Root,
}

/// Bytes that lie in a known buffer.
pub(crate) struct Found {
    pub(crate) buffer: Buffer,
    pub(crate) entry: Arc<Entry>,
}

#[derive(Default)]
pub(crate) struct Registry {
    process: u32,
    entries: Mutex<BTreeMap<Key, Weak<Entry>>>,
    next_serial: AtomicU64,
    pub(crate) host_imports: AliasSet,
    #[cfg(feature = "acl")]
    pub(crate) ascend_imports: AliasSet,
    /// Held from a search for a `cl_mem` until it is entered, so that it is wrapped only once.
    #[cfg(feature = "opencl")]
    pub(crate) wrapping: Mutex<()>,
}

impl Registry {
    /// This process's registry. A forked child starts a new one, since its parent's holds work that
    /// never ends there, and may be locked.
    pub(crate) fn get() -> Arc<Self> {
        static CURRENT: ArcSwapOption<Registry> = ArcSwapOption::const_empty();
        let process = std::process::id();
        loop {
            let current = CURRENT.load_full();
            match &current {
                Some(own) if own.process == process => return Arc::clone(own),
                _ => {
                    let new = Some(Arc::new(Self { process, ..Self::default() }));
                    drop(CURRENT.compare_and_swap(&current, new));
                    // The parent's must not be dropped here either.
                    std::mem::forget(current);
                }
            }
        }
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<Key, Weak<Entry>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Enters a non-empty buffer, whose first byte is at `start`.
    pub(crate) fn add(
        self: Arc<Self>,
        role: Role,
        space: Space,
        start: usize,
        buffer: Buffer,
    ) -> Arc<Entry> {
        let key = Key {
            space,
            is_read_only: buffer.is_read_only(),
            length_class: buffer.size().ilog2(),
            start,
            end: start + buffer.size(),
            serial: self.next_serial.fetch_add(1, Ordering::Relaxed),
        };
        let entry = Arc::new(Entry { key, buffer, role, registry: self });
        entry.registry.entries().insert(key, Arc::downgrade(&entry));
        entry
    }

    /// A view of a non-empty range, if a known buffer holds all of it. It is writable if it can be.
    pub(crate) fn find(&self, space: Space, bytes: &Range<usize>, writes: bool) -> Option<Found> {
        let entry = self.find_entry(space, false, bytes).or_else(|| {
            // Our view of another framework's memory may be read-only where its own is not.
            let is_binding = |it: &Arc<Entry>| !writes || it.buffer.kind() != MemoryKind::Pageable;
            self.find_entry(space, true, bytes).filter(is_binding)
        })?;
        entry.part(bytes)
    }

    fn find_entry(
        &self,
        space: Space,
        is_read_only: bool,
        bytes: &Range<usize>,
    ) -> Option<Arc<Entry>> {
        let entries = self.entries();
        (bytes.len().ilog2()..usize::BITS).find_map(|length_class| {
            let longest = usize::MAX >> (usize::BITS - 1 - length_class);
            let key =
                |start, end, serial| Key { space, is_read_only, length_class, start, end, serial };
            let earliest = key(bytes.end.saturating_sub(longest), 0, 0);
            let nearest_first =
                entries.range(earliest..=key(bytes.start, usize::MAX, u64::MAX)).rev();
            nearest_first.filter(|(key, _)| key.end >= bytes.end).find_map(|(_, it)| it.upgrade())
        })
    }
}

impl Entry {
    /// The view of `bytes`, unless they are not all in this buffer.
    pub(crate) fn part(self: Arc<Self>, bytes: &Range<usize>) -> Option<Found> {
        let start = bytes.start.checked_sub(self.key.start)?;
        Some(Found { buffer: self.buffer.slice(start..start + bytes.len()).ok()?, entry: self })
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if self.registry.process == std::process::id() {
            self.registry.entries().remove(&self.key);
        }
    }
}
