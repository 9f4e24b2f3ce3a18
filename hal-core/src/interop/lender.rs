//! Device memory for a driver or library that allocates on a stream's behalf.

use std::sync::Arc;

use crate::alloc::{AllocOptions, Allocator};
use crate::error::Result;
use crate::memory::allocate;
use crate::native::{Lender, Loan, MemoryKind};
use crate::resource::{CurrentTimeline, MemorySource, StreamHandle, View};
use crate::schedule::{Deadline, Timeline, Timepoint, enqueue};
use crate::source::Access;

/// A lender that draws from the stream's present allocator.
pub(crate) fn lender(stream: &StreamHandle) -> Result<Arc<dyn Lender>> {
    Ok(Arc::new(StreamLender::new(stream, &stream.memory_source()?)))
}

/// Changes a stream's allocator, both for its buffers and for its driver.
pub(crate) fn set_stream_allocator(
    stream: &StreamHandle,
    allocator: Option<Arc<dyn Allocator>>,
) -> Result<()> {
    let source =
        allocator.map(|own| Arc::new(MemorySource::new(stream.device(), MemoryKind::Device, own)));
    // Both are kept here, so that neither allocator is dropped within the backend's call.
    let _previous = stream.0.reuse_cache.current_source();
    set_lender(stream, &stream.timeline(), source.as_ref())?;
    stream.0.reuse_cache.reset(source);
    Ok(())
}

/// Has the driver draw from `source` for the native stream of `timeline`, which serves `stream`.
pub(super) fn set_lender(
    stream: &StreamHandle,
    timeline: &Timeline,
    source: Option<&Arc<MemorySource>>,
) -> Result<()> {
    let lender = source.map(|source| Arc::new(StreamLender::new(stream, source)) as _);
    timeline.configure(|native| native.set_lender(lender.clone()))
}

struct StreamLender {
    timeline: CurrentTimeline,
    source: Arc<MemorySource>,
}

impl StreamLender {
    fn new(stream: &StreamHandle, source: &Arc<MemorySource>) -> Self {
        Self { timeline: stream.0.timeline.clone(), source: Arc::clone(source) }
    }
}

// SAFETY: each loan is a new allocation, which the stream is ordered to have to itself.
unsafe impl Lender for StreamLender {
    fn lend(&self, size: usize, near: Option<u64>) -> Result<Box<dyn Loan>> {
        let options =
            AllocOptions { near, ..AllocOptions::new().label("lent to a native library") };
        let lent_on = self.timeline.get().into_owned();
        let own = lent_on.id;
        // The borrower queues behind our back, so it overtakes all that its stream does not have.
        let allocate = |stream| -> Result<(View, Vec<Timepoint>)> {
            let view =
                allocate::buffer::<u8>(Arc::clone(&self.source), size.max(1), stream, &options)?
                    .view;
            let overtaken =
                |point: &&Timepoint| point.stream() != own || !point.is_on_native_stream();
            let work = view.pending_work()?.iter().filter(overtaken).cloned().collect();
            Ok((view, work))
        };
        // The stream's own backlog may be waiting for the borrower, so other memory is better.
        let first = Some(allocate(Some(own))?);
        let usable = first.filter(|(_, work)| work.iter().all(|point| point.stream() != own));
        let (view, work) = usable.map_or_else(|| allocate(None), Ok)?;
        work.iter().try_for_each(|point| point.wait_ended(Deadline::Never))?;
        Ok(Box::new(StreamLoan { lent_on, timeline: self.timeline.clone(), view }))
    }
}

struct StreamLoan {
    lent_on: Arc<Timeline>,
    timeline: CurrentTimeline,
    view: View,
}

// SAFETY: the address is that of the allocation which the loan keeps.
unsafe impl Loan for StreamLoan {
    fn address(&self) -> u64 {
        self.view.address()
    }
}

impl Drop for StreamLoan {
    fn drop(&mut self) {
        // No guard can hold device memory, so this is not refused.
        let note = |timeline| drop(enqueue::untracked(timeline, self.view.used(Access::Write)));
        let current = self.timeline.get();
        note(&self.lent_on);
        // The borrower may have gone on using it after the stream was renewed.
        if !Arc::ptr_eq(&current, &self.lent_on) {
            note(&current);
        }
    }
}
