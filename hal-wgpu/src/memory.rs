//! Device memory and ranges of it.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hal_core::backend::{Charge, Segment, Span};
use hal_core::{Error, MemoryKind, Result};
use wgpu::BufferUsages;

use crate::budget::Claim;
use crate::context::Context;
use crate::gate::{self, Guarded};

/// wgpu copies, clears and binds whole words only.
pub(crate) const WORD: u64 = wgpu::COPY_BUFFER_ALIGNMENT;

/// A number that is never given out twice.
pub(crate) fn unique_id() -> NonZeroU64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NonZeroU64::MIN.saturating_add(NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Names an object in a cache's keys, and lets the cache see when the object is gone.
pub(crate) struct Identity {
    pub(crate) id: NonZeroU64,
    pub(crate) life: Arc<()>,
}

impl Identity {
    pub(crate) fn new() -> Self {
        Self { id: unique_id(), life: Arc::default() }
    }
}

/// A storage buffer of whole words.
pub(crate) struct Memory {
    pub(crate) buffer: Guarded<wgpu::Buffer>,
    pub(crate) size: u64,
    /// Set if the drop destroys the buffer. Only then may bind groups for it be cached, because
    /// they would keep any other buffer alive.
    pub(crate) identity: Option<Identity>,
    claim: Option<Claim>,
}

impl Memory {
    pub(crate) const USAGE: BufferUsages =
        BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

    /// Memory that is freed by its drop, so the driver must have all commands on it by then.
    pub(crate) fn owned(context: &Context, label: &str, size: u64) -> Result<Self> {
        Self::owned_for(context, label, size, Self::USAGE)
    }

    /// As [`Self::owned`], with other usages.
    pub(crate) fn owned_for(
        context: &Context,
        label: &str,
        size: u64,
        usage: BufferUsages,
    ) -> Result<Self> {
        let mut memory = Self::wrap(context.buffer(label, size.next_multiple_of(WORD), usage)?);
        memory.identity = Some(Identity::new());
        Ok(memory)
    }

    /// As [`Self::owned`], but refused if it does not fit in the device's budget.
    pub(crate) fn budgeted(context: &Context, label: &str, size: u64) -> Result<Self> {
        let allocate = || Self::owned(context, label, size);
        let Some(budget) = &context.budget else { return allocate() };
        context.check()?;
        let (mut memory, claim) = budget.claim(size, allocate)?;
        memory.claim = Some(claim);
        Ok(memory)
    }

    pub(crate) fn wrap(buffer: wgpu::Buffer) -> Self {
        Self { size: buffer.size(), buffer: Guarded::new(buffer), identity: None, claim: None }
    }

    /// # Safety
    /// The buffer has at least `size` bytes, and is in no other segment.
    pub(crate) unsafe fn into_segment(self, size: usize) -> Segment {
        // SAFETY: the buffer keeps its device alive, wgpu zeroes it before its first use, and the
        // caller vouches for the rest.
        unsafe { Segment::new(MemoryKind::Device, size, self) }
    }

    pub(crate) fn start(&self, size: u64) -> Region<'_> {
        Region { memory: self, offset: 0, size }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let (Some(_), Ok(_call)) = (&self.identity, gate::enter()) {
            self.buffer.destroy();
        }
    }
}

/// Memory for a launch's own use, which counts against the device pool's cap.
pub(crate) struct Scratch {
    pub(crate) memory: Memory,
    _charge: Charge,
}

impl Scratch {
    pub(crate) fn new(context: &Context, size: u64) -> Result<Self> {
        let size = size.next_multiple_of(WORD);
        let charge =
            (context.accounts().charge(MemoryKind::Device, size as usize)).map_err(|error| {
                error.context("a copy of a view that the kernel cannot use in place")
            })?;
        Ok(Self { memory: Memory::budgeted(context, "hal scratch", size)?, _charge: charge })
    }
}

/// A range of bytes of a [`Memory`].
#[derive(Clone, Copy)]
pub(crate) struct Region<'a> {
    pub(crate) memory: &'a Memory,
    pub(crate) offset: u64,
    pub(crate) size: u64,
}

impl<'a> Region<'a> {
    #[inline]
    pub(crate) fn of(span: &'a Span) -> Result<Self> {
        let memory = span.native().ok_or_else(|| Error::invalid("the memory is not wgpu's"))?;
        Ok(Self { memory, offset: span.offset() as u64, size: span.size() as u64 })
    }

    pub(crate) fn end(&self) -> u64 {
        self.offset + self.size
    }

    /// At most `size` bytes, from `start` bytes in.
    pub(crate) fn part(&self, start: u64, size: u64) -> Self {
        Self { offset: self.offset + start, size: size.min(self.size - start), ..*self }
    }

    /// Consecutive parts of at most `size` bytes, each with its distance from the start.
    pub(crate) fn pieces(self, size: u64) -> impl Iterator<Item = (u64, Self)> {
        (0..self.size).step_by(size as usize).map(move |start| (start, self.part(start, size)))
    }

    /// The whole words that the range touches.
    pub(crate) fn words(&self) -> Self {
        let offset = self.offset - self.offset % WORD;
        Self { offset, size: self.end().next_multiple_of(WORD) - offset, ..*self }
    }

    /// The bytes before the first whole word, the whole words, and the bytes after them.
    pub(crate) fn split_at_words(&self) -> [Self; 3] {
        let head = self.part(0, self.offset.next_multiple_of(WORD) - self.offset);
        let body = self.part(head.size, (self.size - head.size) / WORD * WORD);
        [head, body, self.part(head.size + body.size, WORD)]
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.shares_buffer_with(other) && self.offset < other.end() && other.offset < self.end()
    }

    pub(crate) fn shares_buffer_with(&self, other: &Self) -> bool {
        std::ptr::eq(self.memory, other.memory)
    }
}
