//! Timelines whose steps end only when a test says so.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::native::{Command, Event, Fault, Status, Stream, Ticket, Timing};
use crate::properties::{DeviceInfo, DeviceKind, Properties};
use crate::schedule::{Deadline, DeviceState, HazardTracker, Timeline, Timepoints, Use, enqueue};
use crate::source::Access;
use crate::sync::SpinMutex;

/// A backend's stream and event in one. It is always idle.
#[derive(Clone, Copy)]
struct Idle {
    fails: bool,
}

// SAFETY: it runs no command, and so touches no memory.
unsafe impl Stream for Idle {
    unsafe fn submit(&mut self, _: Ticket, _: &Command) -> Result<()> {
        Err(Error::unsupported("this stream runs no commands"))
    }

    fn record(&mut self, _: Timing) -> Result<Arc<dyn Event>> {
        Ok(Arc::new(*self))
    }

    fn wait_event(&mut self, _: &Arc<dyn Event>) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Fault> {
        self.wait()
    }
}

// SAFETY: no work comes before it.
unsafe impl Event for Idle {
    fn query(&self) -> Status {
        self.wait().map_or_else(Status::Failed, |()| Status::Succeeded)
    }

    fn wait(&self) -> Result<(), Fault> {
        if self.fails { Err(Error::invalid("the step failed").into()) } else { Ok(()) }
    }
}

fn timeline(fails: bool) -> Arc<Timeline> {
    let properties = Properties::new(DeviceInfo::new("test", 0, "test", DeviceKind::Host));
    Timeline::new(&DeviceState::new(&properties, Arc::default()), Box::new(Idle { fails }), None)
}

pub(super) fn stream() -> Arc<Timeline> {
    timeline(false)
}

/// Its steps end, and never succeed.
pub(super) fn failing_stream() -> Arc<Timeline> {
    timeline(true)
}

/// Lets the steps up to `count` end. Tests make up the counts that they note, and the timeline only
/// gets those steps here, so that later ones stay pending.
pub(super) fn end(timeline: &Arc<Timeline>, count: u64) {
    let tracker = SpinMutex::new(HazardTracker::new(1, 1, Timepoints::default()));
    for _ in timeline.tail().count..count {
        let (range, access, name) = (0..1, Access::Read, &"nothing");
        let used = Use {
            tracker: &tracker,
            range,
            access,
            is_eager: false,
            ignores_failure: false,
            buffer: name,
        };
        enqueue::untracked(timeline, used).unwrap();
    }
    timeline.at(count).wait_ended(Deadline::Never).unwrap();
}

/// As [`end`], and asks for the outcome too.
pub(super) fn resolve(timeline: &Arc<Timeline>, count: u64) {
    end(timeline, count);
    let point = timeline.at(count);
    assert_eq!(point.wait(Deadline::Never).is_ok(), point.has_succeeded());
}

/// The count that `points` has for each of `streams`, or 0.
pub(super) fn counts<const N: usize>(
    points: &Timepoints,
    streams: &[Arc<Timeline>; N],
) -> [u64; N] {
    let counts = streams.each_ref().map(|stream| {
        points.iter().find(|point| point.is_on(stream)).map_or(0, |point| point.count)
    });
    assert_eq!(points.iter().count(), counts.iter().filter(|&&count| count > 0).count());
    counts
}
