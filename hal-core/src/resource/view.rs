//! Untyped ranges of tracked memory.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use triomphe::UniqueArc;

use super::allocation::{Allocation, SharedAllocation};
use super::device::DeviceHandle;
use crate::error::{Error, ErrorKind, Result};
use crate::native::{MemoryKind, Segment, Span};
use crate::schedule::{Hazards, Timepoints, Use};
use crate::source::Access;

/// A range of an allocation, in bytes.
#[derive(Clone)]
pub(crate) struct View {
    pub(crate) allocation: SharedAllocation,
    /// In the allocation's tracker, where its first byte is at its `origin`.
    pub(crate) offset: usize,
    pub(crate) size: usize,
    pub(crate) is_read_only: bool,
    /// See [`Use::ignores_failure`]. Never set in a view that a user holds.
    pub(crate) ignores_failure: bool,
}

impl From<Allocation> for View {
    #[inline]
    fn from(allocation: Allocation) -> Self {
        UniqueArc::new(allocation).into()
    }
}

impl From<UniqueArc<Allocation>> for View {
    #[inline]
    fn from(allocation: UniqueArc<Allocation>) -> Self {
        let (offset, size) = (allocation.origin, allocation.size);
        let allocation = SharedAllocation::first(allocation);
        Self { allocation, offset, size, is_read_only: false, ignores_failure: false }
    }
}

impl View {
    #[inline]
    pub(crate) fn device(&self) -> &DeviceHandle {
        &self.allocation.source.device
    }

    #[inline]
    pub(crate) fn kind(&self) -> MemoryKind {
        self.allocation.source.kind
    }

    #[inline]
    pub(crate) fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.size
    }

    /// The distance from the allocation's first byte.
    #[inline]
    pub(crate) fn start(&self) -> usize {
        self.offset - self.allocation.origin
    }

    /// The segment and the view's offset in it, unless the allocation is empty.
    #[inline]
    pub(crate) fn place(&self) -> Option<(&Segment, usize)> {
        let block = self.allocation.block.as_ref()?;
        Some((block.segment(), block.offset() + self.start()))
    }

    #[inline]
    pub(crate) fn address(&self) -> u64 {
        self.place().map_or(0, |(segment, offset)| segment.address() + offset as u64)
    }

    /// The range as a backend sees it, or `None` if it is empty. A command that holds the span
    /// must be queued with [`Self::used`], which keeps the memory alive for it.
    #[inline]
    pub(crate) fn span(&self) -> Option<Span> {
        let (segment, offset) = self.place().filter(|_| self.size > 0)?;
        // SAFETY: a view lies in its block. The segment lives as long as this view, and then
        // until the steps in its tracker have ended.
        Some(unsafe { Span::new(segment, offset, self.size) })
    }

    /// Whether the host can reach its bytes. It is false for an empty view.
    pub(crate) fn is_on_host(&self) -> bool {
        self.span().is_some_and(|span| span.host_ptr().is_some())
    }

    /// Describes a step's use of this non-empty view to the hazard tracker.
    #[inline]
    pub(crate) fn used(&self, access: Access) -> Use<'_> {
        let Allocation { size, is_coarse, .. } = &*self.allocation;
        let range = if *is_coarse { 0..*size } else { self.range() };
        let (tracker, ignores_failure) = (self.allocation.tracker(), self.ignores_failure);
        Use { tracker, range, access, is_eager: false, ignores_failure, buffer: self }
    }

    /// A view of `size` bytes from `offset` on, cut short at the end of this one.
    pub(crate) fn part(&self, offset: usize, size: usize) -> Self {
        let offset = offset.min(self.size);
        Self { offset: self.offset + offset, size: size.min(self.size - offset), ..self.clone() }
    }

    /// Consecutive parts of `size` bytes, of which the last may be shorter.
    pub(crate) fn pieces(&self, size: usize) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (0..self.size).step_by(size).map(move |offset| self.part(offset, size))
    }

    #[inline]
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.allocation.id() == other.allocation.id()
            && self.offset.max(other.offset) < self.range().end.min(other.range().end)
    }

    /// Two aliases never count, since a backend knows an in-place pair by its equal spans.
    #[inline]
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.allocation.is_same(&other.allocation) && self.range() == other.range()
    }

    #[inline]
    pub(crate) fn check_writable(&self, access: Access) -> Result<()> {
        if self.is_read_only && access.writes() {
            return Err(Error::new(ErrorKind::ReadOnly, format!("{self} cannot be written")));
        }
        Ok(())
    }

    /// Fails if a use would be refused now. An operation of several commands asks this first, so
    /// that it is not refused halfway.
    pub(crate) fn check_usable(&self, access: Access) -> Result<()> {
        self.check_writable(access)?;
        self.device().state().check()?;
        if self.size == 0 {
            return Ok(());
        }
        let checked = self.allocation.tracker().lock().check_guards(&self.range(), access);
        checked.map_err(|error| error.context(self))
    }

    /// The unfinished work that a write to this non-empty view must follow.
    pub(crate) fn pending_work(&self) -> Result<Timepoints> {
        let (tracker, mut hazards) = (self.allocation.tracker().lock(), Hazards::default());
        tracker.find_hazards(&self.range(), Access::Write, None, &mut hazards)?;
        Ok(hazards.order)
    }

    pub(crate) fn label(&self) -> Option<Arc<str>> {
        self.allocation.source.live.label(self.allocation.live_key?)
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.label() {
            Some(label) => write!(f, "buffer {label:?}"),
            None => write!(f, "a buffer of {} bytes", self.size),
        }
    }
}
