//! Commands as ACL's tasks.

use hal_core::backend::{
    Command, Direction, Fill, Launch, Operation, PitchedCopy, Prefetch, Side, Span, Transfer,
};
use hal_core::{Error, MemoryKind, Result};

use crate::call::{Api, Copy, KernelRun, Pitches, Raw, is_unsupported};
use crate::memory::{COPY_ALIGNMENT, managed_pages};
use crate::module::AclKernel;

/// The largest 2-D copy that ACL takes.
const MAX_WIDTH: usize = 5_000_000;
const MAX_HEIGHT: usize = 5_242_880;

/// The most that ACL is asked to fill. It queues a fill as an upload, from up to 64 MiB of host
/// memory that it holds until the fill has run. So a longer fill is doubled on the device.
pub(crate) const FILL_SEED: usize = 64 << 10;

/// A call that may answer "unsupported". It is then not made again, since failures are slow.
#[derive(Default)]
struct Optional {
    is_refused: bool,
}

impl Optional {
    /// Whether the call did the work.
    fn attempt(&mut self, call: impl FnOnce() -> Result<()>) -> Result<bool> {
        if !self.is_refused {
            match call() {
                Err(error) if is_unsupported(&error) => self.is_refused = true,
                outcome => outcome?,
            }
        }
        Ok(!self.is_refused)
    }
}

/// What a stream remembers between commands.
#[derive(Default)]
pub(crate) struct Memo {
    /// Reused, so that a launch does not allocate.
    slots: Vec<u64>,
    packed_launch: Optional,
    batch: Optional,
    rows: Optional,
    prefetch: Optional,
}

/// One command on its way into a stream.
pub(crate) struct Translator<'a> {
    api: &'a Api,
    stream: Raw,
    device: i32,
    memo: &'a mut Memo,
}

/// Whether a command that failed may have queued some of its tasks. ACL splits a long copy too.
pub(crate) fn has_many_tasks(command: &Command) -> bool {
    !matches!(command, Command::Launch(_))
}

/// A span's address is its host pointer if it has one, so never a mapped address.
pub(crate) fn as_copy(transfer: &Transfer) -> Copy {
    let Transfer { src, dst, direction, .. } = *transfer;
    Copy { dst: Raw::at(dst.address()), src: Raw::at(src.address()), size: src.size(), direction }
}

/// Batches and 2-D copies are documented for device and pinned memory alone.
fn is_plain(transfer: &Transfer) -> bool {
    let is_managed = |span: Span| span.segment().kind() == MemoryKind::Managed;
    !is_managed(transfer.src) && !is_managed(transfer.dst)
}

impl<'a> Translator<'a> {
    /// # Safety
    /// The stream stays open and its context current while the result lives. Every command given
    /// to it meets the terms of [`Stream::submit`](hal_core::Stream::submit).
    pub(crate) unsafe fn new(api: &'a Api, stream: Raw, device: i32, memo: &'a mut Memo) -> Self {
        Self { api, stream, device, memo }
    }

    #[inline]
    pub(crate) fn queue(self, command: &Command) -> Result<()> {
        match command {
            Command::Launch(launch) => self.launch(launch),
            Command::Copy(copy) => self.copy(copy),
            Command::Fill(fill) => self.fill(fill),
            Command::PitchedCopy(copy) => self.pitched(copy),
            Command::CopyBatch(batch) => self.batch(&batch.entries),
            Command::Prefetch(prefetch) => self.prefetch(prefetch),
            other => Err(Error::unsupported(format!("ACL has no {}", other.name()))),
        }
    }

    fn launch(self, launch: &Launch) -> Result<()> {
        let Self { api, stream, memo: Memo { slots, packed_launch, .. }, .. } = self;
        let kernel = launch.kernel::<AclKernel>();
        let kernel = kernel.ok_or_else(|| Error::invalid("the kernel is another backend's"))?;
        let (function, blocks) = (kernel.function.raw(), kernel.pack(launch, slots)?);
        let mut run = KernelRun { function, blocks, slots, stream };
        // SAFETY: see `new`. The slots follow the convention that the kernel's author vouched for.
        unsafe {
            if !packed_launch.attempt(|| api.launch_packed(&mut run))? {
                api.launch_built(&mut run)?;
            }
        }
        Ok(())
    }

    fn copy(&self, copy: &Transfer) -> Result<()> {
        // SAFETY: see `new`. The device's constraints rule out unaligned and pageable memory.
        unsafe { self.api.queue_copy(as_copy(copy), self.stream) }
    }

    fn fill(&self, fill: &Fill) -> Result<()> {
        let &[byte] = fill.pattern() else {
            return Err(Error::unsupported("ACL fills with single bytes"));
        };
        let (start, size) = (fill.dst.address(), fill.dst.size());
        // ACL fills managed memory in place, with no staging.
        let is_managed = fill.dst.segment().kind() == MemoryKind::Managed;
        let seed =
            if is_managed { size } else { size.min(FILL_SEED - start as usize % COPY_ALIGNMENT) };
        // SAFETY: see `new`. Without `host_copies`, the span is on the device.
        unsafe { self.api.queue_bytes(Raw::at(start), seed, byte, self.stream) }?;

        // A seed that leaves something to copy ends on a boundary, and each copy starts on one.
        let source = start.next_multiple_of(COPY_ALIGNMENT as u64);
        let (mut next, end) = (start + seed as u64, start + size as u64);
        while next < end {
            let size = (next - source).min(end - next);
            let (src, dst, direction) = (Raw::at(source), Raw::at(next), Direction::DeviceToDevice);
            // SAFETY: see `new`. Both ranges lie in the span, are aligned and do not overlap.
            unsafe {
                self.api.queue_copy(Copy { dst, src, size: size as usize, direction }, self.stream)
            }?;
            next += size;
        }
        Ok(())
    }

    fn pitched(self, copy: &PitchedCopy) -> Result<()> {
        let &PitchedCopy { hull, src_pitch, dst_pitch, width, height, .. } = copy;
        // Within the device ACL only queues a copy for each row, and CANN 8 and the 310P refuse.
        let crosses = hull.direction != Direction::DeviceToDevice;
        // The pitch of a single row can be anything, and ACL would check it.
        let fits = width <= MAX_WIDTH && (2..=MAX_HEIGHT).contains(&height) && is_plain(&hull);
        let first = Copy { size: width, ..as_copy(&hull) };
        let rows = Pitches { dst_pitch, src_pitch, count: height };
        // SAFETY: see `new`, and `copy` for the constraints.
        let queue_rows = || unsafe { self.api.queue_rows(first, rows, self.stream) };
        if crosses && fits && self.memo.rows.attempt(queue_rows)? {
            return Ok(());
        }
        copy.rows().try_for_each(|row| self.copy(&row))
    }

    fn batch(self, entries: &[Transfer]) -> Result<()> {
        let towards = match entries.first().map(|entry| entry.direction) {
            Some(Direction::HostToDevice) => Some(Side::Device),
            Some(Direction::DeviceToHost) => Some(Side::Host),
            _ => None,
        };
        if let Some(towards) = towards.filter(|_| entries.iter().all(is_plain)) {
            let (copies, &Self { api, stream, device, .. }) = (entries.iter().map(as_copy), &self);
            // SAFETY: see `new`, and `copy` for the constraints.
            let batch = || unsafe { api.queue_batch(copies, towards, device, stream) };
            if self.memo.batch.attempt(batch)? {
                return Ok(());
            }
        }
        // Entries that a refused batch had queued already are copied again, to the same effect.
        entries.iter().try_for_each(|entry| self.copy(entry))
    }

    /// Pages migrate on access anyway, so a driver that refuses changes no result.
    fn prefetch(self, prefetch: &Prefetch) -> Result<()> {
        let Self { api, stream, device, memo } = self;
        let mut pages = (prefetch.entries.iter())
            .filter_map(|(span, side)| {
                managed_pages(*span).map(|(start, size)| (start, size, *side))
            })
            .peekable();
        if pages.peek().is_some() {
            // SAFETY: see `new`. The pages belong to the allocations of the spans.
            memo.prefetch.attempt(|| unsafe { api.queue_prefetch(pages, device, stream) })?;
        }
        Ok(())
    }
}
