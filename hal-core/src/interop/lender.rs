//! Device memory for a driver or library that allocates on a stream's behalf.

use std::sync::Arc;

use crate::alloc::{AllocOptions, Allocator};
use crate::error::Result;
use crate::memory::allocate;
use crate::native::{Lender, Loan, MemoryKind};
use crate::resource::{MemorySource, StreamHandle, View};
use crate::schedule::{Deadline, Timeline, Timepoint, enqueue};
use crate::source::Access;

/// A lender that draws from the stream's present allocator.
pub(crate) fn lender(stream: &StreamHandle) -> Result<Arc<dyn Lender>> {
    Ok(Arc::new(StreamLender::new(stream.timeline(), &stream.memory_source()?)))
}

/// Changes a stream's allocator, both for its buffers and for its driver.
pub(crate) fn set_stream_allocator(
    stream: &StreamHandle,
    allocator: Option<Arc<dyn Allocator>>,
) -> Result<()> {
    let source =
        allocator.map(|own| Arc::new(MemorySource::new(stream.device(), MemoryKind::Device, own)));
    let lender = source.as_ref().map(|source| -> Arc<dyn Lender> {
        Arc::new(StreamLender::new(stream.timeline(), source))
    });
    // Both are kept here, so that neither allocator is dropped within the backend's call.
    let _previous = stream.0.reuse_cache.current_source();
    stream.timeline().configure(|native| native.set_lender(lender.clone()))?;
    stream.0.reuse_cache.reset(source);
    Ok(())
}

struct StreamLender {
    timeline: Arc<Timeline>,
    source: Arc<MemorySource>,
}

impl StreamLender {
    fn new(timeline: &Arc<Timeline>, source: &Arc<MemorySource>) -> Self {
        Self { timeline: Arc::clone(timeline), source: Arc::clone(source) }
    }
}

// SAFETY: each loan is a new allocation, which the stream is ordered to have to itself.
unsafe impl Lender for StreamLender {
    fn lend(&self, size: usize, near: Option<u64>) -> Result<Box<dyn Loan>> {
        let options =
            AllocOptions { near, ..AllocOptions::new().label("lent to a native library") };
        let own = self.timeline.id;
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
        Ok(Box::new(StreamLoan { timeline: Arc::clone(&self.timeline), view }))
    }
}

struct StreamLoan {
    timeline: Arc<Timeline>,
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
        let _ = enqueue::untracked(&self.timeline, self.view.used(Access::Write));
    }
}
