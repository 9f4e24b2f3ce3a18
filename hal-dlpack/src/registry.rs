//! What the process knows about memory that is shared through DLPack.
//!
//! Work is ordered only if it meets in one hazard tracker, but a DLPack tensor says nothing about
//! the allocation that it is a part of. So an import first looks its bytes up here, among the
//! buffers that are exported at present and the OpenCL buffers that earlier imports have wrapped.
//! If it finds one, it becomes an alias of that buffer. Any other import has an address, and joins
//! the [`AliasSet`] that all such imports share, in which they may overlap in any way.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use arc_swap::ArcSwapOption;
use hal_core::{AliasSet, Buffer};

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
    registry: Arc<Registry>,
}

/// Says that a segment is that of an import in an [`AliasSet`], for as long as this lives.
pub(crate) struct ImportMark {
    segment: usize,
    registry: Arc<Registry>,
}

fn segment_id(buffer: &Buffer) -> usize {
    buffer.segment().map_or(0, |(segment, _)| std::ptr::from_ref(segment).addr())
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
    /// The addresses of the segments that have an [`ImportMark`].
    imported_segments: Mutex<BTreeSet<usize>>,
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

    fn imported_segments(&self) -> MutexGuard<'_, BTreeSet<usize>> {
        self.imported_segments.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The mark must be dropped with the buffer's segment.
    pub(crate) fn mark_import(self: Arc<Self>, buffer: &Buffer) -> ImportMark {
        self.imported_segments().insert(segment_id(buffer));
        ImportMark { segment: segment_id(buffer), registry: self }
    }

    /// Makes sure that imports of an exported buffer are ordered with it, while the result lives.
    ///
    /// An import is never entered: it is in a set, or holds an entry that covers it. Otherwise the
    /// next import of its bytes would keep it alive, and a loop would build an endless chain.
    pub(crate) fn add_export(
        self: Arc<Self>,
        space: Space,
        start: usize,
        buffer: &Buffer,
    ) -> Option<Arc<Entry>> {
        if self.imported_segments().contains(&segment_id(buffer)) {
            return None;
        }
        let serves = |found: &Found| {
            found.buffer.overlaps(buffer) && (buffer.is_read_only() || !found.buffer.is_read_only())
        };
        let known = self.find(space, &(start..start + buffer.size())).filter(serves);
        Some(known.map_or_else(|| self.add(space, start, buffer.clone()), |found| found.entry))
    }

    /// Enters a non-empty buffer, whose first byte is at `start`.
    pub(crate) fn add(self: Arc<Self>, space: Space, start: usize, buffer: Buffer) -> Arc<Entry> {
        let key = Key {
            space,
            is_read_only: buffer.is_read_only(),
            length_class: buffer.size().ilog2(),
            start,
            end: start + buffer.size(),
            serial: self.next_serial.fetch_add(1, Ordering::Relaxed),
        };
        let entry = Arc::new(Entry { key, buffer, registry: self });
        entry.registry.entries().insert(key, Arc::downgrade(&entry));
        entry
    }

    /// A view of a non-empty range, if a known buffer holds all of it. It is writable if it can be.
    pub(crate) fn find(&self, space: Space, bytes: &Range<usize>) -> Option<Found> {
        let writable = self.find_entry(space, false, bytes);
        writable.or_else(|| self.find_entry(space, true, bytes))?.part(bytes)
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

impl Drop for ImportMark {
    fn drop(&mut self) {
        if self.registry.process == std::process::id() {
            self.registry.imported_segments().remove(&self.segment);
        }
    }
}
