//! Streams and memory for unit tests. No byte is ever touched, and no work ever runs.

use std::sync::Arc;
use std::time::Duration;

use super::block::Block;
use crate::error::Result;
use crate::native::{Command, Event, Fault, MemoryKind, Segment, Status, Stream, Ticket, Timing};
use crate::properties::{DeviceInfo, DeviceKind, Properties};
use crate::schedule::{
    Deadline, DeviceState, HazardTracker, StreamId, Timeline, Timepoint, Timepoints, Use, enqueue,
};
use crate::source::Access;
use crate::sync::SpinMutex;

/// A block with no memory behind it, whose address is a multiple of 2 MiB.
pub(crate) fn segment(size: usize) -> Block {
    // SAFETY: the segment has no pointer, so none of its bytes can be reached.
    Block::new(unsafe { Segment::new(MemoryKind::Device, size, ()) })
}

/// A stream whose steps end when they are waited for, and never when they are only polled.
pub(super) struct TestStream(Arc<Timeline>);

impl TestStream {
    pub(super) fn new() -> Self {
        let properties = Properties::new(DeviceInfo::new("test", 0, "test", DeviceKind::Software));
        Self(Timeline::new(&DeviceState::new(&properties, Arc::default()), Box::new(Lazy), None))
    }

    pub(super) fn id(&self) -> StreamId {
        self.0.id
    }

    /// Queues a step, and adds it to the work on `block`.
    pub(super) fn work_on(&self, block: &mut Block) -> Timepoint {
        let tracker = SpinMutex::new(HazardTracker::new(1, 1, Timepoints::default()));
        let used = Use {
            tracker: &tracker,
            range: 0..1,
            access: Access::Write,
            is_eager: false,
            ignores_failure: false,
            buffer: &"a block",
        };
        enqueue::untracked(&self.0, used).unwrap();
        block.pending.add(self.0.tail());
        self.0.tail()
    }

    /// Ends all steps so far.
    pub(super) fn finish(&self) {
        self.0.tail().wait_ended(Deadline::Never).unwrap();
    }
}

/// A native stream, and its events, whose work ends only when it is waited for.
pub(crate) struct Lazy;

// SAFETY: it touches no memory and keeps no command.
unsafe impl Stream for Lazy {
    unsafe fn submit(&mut self, _: Ticket, _: &Command) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, _: Timing) -> Result<Arc<dyn Event>> {
        Ok(Arc::new(Self))
    }

    fn wait_event(&mut self, _: &Arc<dyn Event>) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

// SAFETY: work that touches nothing may be called ended at any time.
unsafe impl Event for Lazy {
    fn query(&self) -> Status {
        Status::Pending
    }

    fn wait_timeout(&self, _: Duration) -> Status {
        Status::Succeeded
    }

    fn wait(&self) -> Result<(), Fault> {
        Ok(())
    }
}
