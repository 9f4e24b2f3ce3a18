//! The host's access to pinned, managed and external memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Pod;

use super::buffer::{Buffer, check_same_size};
use crate::error::{Error, Result};
use crate::native::MemoryKind;
use crate::resource::View;
use crate::schedule::{Deadline, Hazards, Timepoint};
use crate::source::Access;

/// A range that the host has to itself, or shares with readers only.
pub(crate) struct HostAccess {
    view: View,
    access: Access,
}

impl HostAccess {
    /// Waits for the work that conflicts with `access`. The guard is added before the wait, so that
    /// no new work can be queued meanwhile.
    pub(crate) fn new(view: &View, access: Access) -> Result<Self> {
        let hazards = find_hazards(view, access, |_| true)?;
        Self { view: view.clone(), access }.after(&hazards)
    }

    /// `None` if conflicting work is pending. The guard is only added once none is, so that asking
    /// refuses nobody's work.
    fn try_new(view: &View, access: Access) -> Result<Option<Self>> {
        let Hazards { order, sources, .. } = find_hazards(view, access, |_| false)?;
        sources.iter().filter_map(Timepoint::poll).collect::<Result<()>>()?;
        if !order.iter().all(Timepoint::poll_ended) {
            return Ok(None);
        }
        let mut is_clear = true;
        let hazards = find_hazards(view, access, |found| {
            is_clear = found.order.is_empty() && found.sources.is_empty();
            is_clear
        })?;
        is_clear.then(|| Self { view: view.clone(), access }.after(&hazards)).transpose()
    }

    fn after(self, hazards: &Hazards) -> Result<Self> {
        hazards.sources.iter().try_for_each(|source| source.wait(Deadline::Never))?;
        hazards.order.wait_ended(Deadline::Never)?;
        // A read-write guard has just seen all earlier writes succeed, so they can be forgotten too.
        if self.access.writes() && self.view.size > 0 {
            self.view.allocation.tracker().lock().note_host_write(&self.view.range());
        }
        Ok(self)
    }

    /// The guarded range as elements. The pointer is only usable if the view is aligned for `T`.
    pub(crate) fn elements<T>(&self) -> *mut [T] {
        let start = self.view.span().and_then(|span| span.host_ptr());
        let empty = std::ptr::slice_from_raw_parts_mut(NonNull::dangling().as_ptr(), 0);
        start.map_or(empty, |start| {
            std::ptr::slice_from_raw_parts_mut(start.cast(), self.view.size / size_of::<T>())
        })
    }
}

/// What the host must follow to use `view`. If `adds_guard` says so, the view gets a guard in the
/// same moment, which the caller must make a [`HostAccess`] of.
fn find_hazards(
    view: &View,
    access: Access,
    adds_guard: impl FnOnce(&Hazards) -> bool,
) -> Result<Hazards> {
    if view.kind() == MemoryKind::Device {
        return Err(Error::invalid(format!("{view} is device memory; copy it to the host")));
    }
    view.check_writable(access)?;
    view.device().state().check_process()?;
    let mut hazards = Hazards::default();
    if view.size > 0 {
        let mut tracker = view.allocation.tracker().lock();
        let found = tracker.find_hazards(&view.range(), access, None, &mut hazards);
        if let Err(error) = found {
            drop(tracker);
            return Err(error.context(view));
        }
        if adds_guard(&hazards) {
            tracker.add_guard(view.range(), access);
        }
    }
    Ok(hazards)
}

impl Drop for HostAccess {
    fn drop(&mut self) {
        if self.view.size > 0 {
            self.view.allocation.tracker().lock().remove_guard(self.view.range(), self.access);
        }
    }
}

/// A host-visible buffer's elements. While it lives, whatever would write them is refused.
pub struct ReadGuard<T>(HostAccess, PhantomData<T>);

/// A host-visible buffer's elements. While it lives, every other use of them is refused.
pub struct WriteGuard<T>(HostAccess, PhantomData<T>);

impl<T: Pod> Buffer<T> {
    /// Waits for pending writes, then lets the host read. Fails if one of those writes failed, or
    /// if this is [`Device`](MemoryKind::Device) memory.
    pub fn read(&self) -> Result<ReadGuard<T>> {
        Ok(ReadGuard(HostAccess::new(&self.view, Access::Read)?, PhantomData))
    }

    /// As [`Self::read`], but also waits for pending reads and lets the host write.
    ///
    /// ```
    /// # let device = hal_host::open()?;
    /// # let stream = device.stream()?;
    /// let batch = device.alloc_pinned::<u8>(3)?;
    /// let mut guard = batch.write()?;
    /// guard.copy_from_slice(b"abc");
    /// assert_eq!(stream.duplicate(&batch).unwrap_err().kind(), hal_core::ErrorKind::Busy);
    /// drop(guard);
    /// assert_eq!(stream.download(&stream.duplicate(&batch)?)?, b"abc");
    /// # Ok::<(), hal_core::Error>(())
    /// ```
    pub fn write(&self) -> Result<WriteGuard<T>> {
        Ok(WriteGuard(HostAccess::new(&self.view, Access::ReadWrite)?, PhantomData))
    }

    /// As [`Self::read`], but answers `None` at once if a write is still pending.
    pub fn try_read(&self) -> Result<Option<ReadGuard<T>>> {
        Ok(HostAccess::try_new(&self.view, Access::Read)?.map(|held| ReadGuard(held, PhantomData)))
    }

    /// As [`Self::write`], but answers `None` at once if a read or a write is still pending.
    pub fn try_write(&self) -> Result<Option<WriteGuard<T>>> {
        let held = HostAccess::try_new(&self.view, Access::ReadWrite)?;
        Ok(held.map(|held| WriteGuard(held, PhantomData)))
    }

    /// Waits for pending work and replaces every element of a host-visible buffer. Unlike
    /// [`Self::write`], it succeeds after a failed write, and clears that failure.
    pub fn copy_from_slice(&self, data: &[T]) -> Result<()> {
        check_same_size(size_of_val(data), self.size())?;
        WriteGuard(HostAccess::new(&self.view, Access::Write)?, PhantomData).copy_from_slice(data);
        Ok(())
    }
}

impl<T: Pod> Deref for ReadGuard<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the guard keeps the memory alive and unwritten, a `Buffer<T>` is aligned for
        // `T`, and any bytes are a valid `T`.
        unsafe { &*self.0.elements() }
    }
}

impl<T: Pod> Deref for WriteGuard<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: as for `ReadGuard`.
        unsafe { &*self.0.elements() }
    }
}

impl<T: Pod> DerefMut for WriteGuard<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `ReadGuard`, and this guard also excludes readers.
        unsafe { &mut *self.0.elements() }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for ReadGuard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for WriteGuard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
