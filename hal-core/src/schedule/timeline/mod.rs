//! A stream's steps, and how far they have come.
//!
//! Everything that a stream is asked to do is a [`Step`], and steps are counted from 1. A
//! [`Timepoint`] is a timeline and a count. Steps move through four stages in order, so four
//! counters describe them all:
//!
//! - A step is *accepted* once it has its count.
//! - It is *issued* once the backend has it. Usually that happens within the call that queued it.
//!   A step that the backend cannot take yet, such as a callback or a wait for another device,
//!   stays in the *backlog* with all steps behind it, and a worker thread issues them in turn.
//! - It has *ended* once it no longer touches memory. We learn that from a [`Fence`], a native
//!   event that covers every step before it. Fences are recorded only when somebody needs one, and
//!   once for every half queue of steps.
//! - It has *succeeded* once neither it nor any step whose result it read can have failed. Such a
//!   step on another timeline is a *dependency*. The first failure fails all later steps too.
//!
//! The counters only rise. They change under the queue's lock and are read without it.
//!
//! A driver may block in any call, so **no call into the backend is made under that lock**. A
//! thread takes the native stream out of the queue, unlocks, calls, and puts it back. Meanwhile
//! other threads can read the counters, wait on existing fences and add to the backlog. A caller
//! who must not block does not call the backend at all, and has a worker ask on its behalf.
//!
//! | File | Its part |
//! |---|---|
//! | [`producer`] | Accepting steps |
//! | [`issue`] | Giving them to the backend |
//! | [`graph`] | Giving it a graph's commands as one step |
//! | [`indirect`] | Giving it an indirect launch, or reading the counts for it |
//! | [`turn`] | Letting foreign work use the native stream |
//! | [`native`] | Lending the native stream, recording fences and flushing |
//! | [`wait`] | Learning that steps have ended |
//! | [`status`] | Learning whether they succeeded |
//! | [`origin`] | Naming a graph's command in a failure |
//! | [`timing`] | Timing steps and ranges for the trace and for profiles |
//! | [`jobs`] | Running releases and wake-ups when steps end, and closing |
//! | [`host_block`] | Refusing a wait that a callback would never let end |

mod device;
mod graph;
mod host_block;
mod indirect;
mod issue;
mod jobs;
mod native;
mod origin;
mod producer;
mod queue;
mod status;
mod step;
mod timepoint;
mod timepoints;
mod timing;
mod turn;
mod wait;

use std::sync::{Arc, OnceLock};

pub(crate) use self::device::{DeviceId, DeviceState};
pub(crate) use self::host_block::{BlockedWait, is_in_callback};
pub(crate) use self::jobs::PendingJob;
pub(crate) use self::origin::{GraphNames, Origin};
pub(super) use self::producer::Producer;
#[cfg(doc)]
use self::queue::Fence;
use self::queue::{Locked, Native, Queue};
pub(crate) use self::step::{IndirectStep, Step, TimedEvent};
pub use self::timepoint::StreamId;
pub(crate) use self::timepoint::Timepoint;
pub(crate) use self::timepoints::Timepoints;
use crate::error::{Error, Result};
use crate::native::{Stream, Ticket};
use crate::sync::{AtomicBool, AtomicU64, Condvar, Ordering, ProcessLocal, SpinMutex, log, rank};
use crate::trace::{TraceTrack, TrackId};

#[repr(align(128))]
pub(crate) struct Timeline {
    pub(crate) id: StreamId,
    device: Arc<DeviceState>,
    accepted: AtomicU64,
    issued: AtomicU64,
    ended: AtomicU64,
    succeeded: AtomicU64,
    /// The first step known to have failed, or `u64::MAX`.
    failed_from: AtomicU64,
    /// Set before `failed_from`.
    failure: OnceLock<Error>,
    /// No user holds the stream, so its failure is not the device's to report.
    is_hidden: AtomicBool,
    /// It does parts of another stream's calls, so its failure is that stream's own.
    is_helper: AtomicBool,
    queue: ProcessLocal<SpinMutex<Queue, rank::Queue>>,
    /// Notified whenever a counter rises, the native stream comes back, or a job comes or goes.
    changed: Condvar,
    /// Present once a step has been timed.
    track: OnceLock<ProcessLocal<Box<TraceTrack>>>,
}

impl Timeline {
    pub(crate) fn new(
        device: &Arc<DeviceState>,
        mut native: Box<dyn Stream>,
        label: Option<&str>,
    ) -> Arc<Self> {
        let id = StreamId::next();
        let track_id = TrackId { device: device.id.0, stream: id.0 };
        let track =
            device.trace.map(|trace| TraceTrack::in_trace(trace, track_id, label, &mut *native));
        Self::with_queue(id, device, Queue::new(Native::Idle(native)), track)
    }

    /// A timeline with no native stream, all of whose steps fail. It still keeps their waits.
    pub(crate) fn failed(device: &Arc<DeviceState>, failure: Error) -> Arc<Self> {
        let timeline = Self::with_queue(StreamId::next(), device, Queue::new(Native::Closed), None);
        timeline.failure.get_or_init(|| failure);
        timeline.failed_from.store(1, Ordering::Release);
        timeline.hide();
        timeline
    }

    fn with_queue(
        id: StreamId,
        device: &Arc<DeviceState>,
        queue: Queue,
        track: Option<TraceTrack>,
    ) -> Arc<Self> {
        Arc::new(Self {
            id,
            device: Arc::clone(device),
            accepted: AtomicU64::new(0),
            issued: AtomicU64::new(0),
            ended: AtomicU64::new(0),
            succeeded: AtomicU64::new(0),
            failed_from: AtomicU64::new(u64::MAX),
            failure: OnceLock::new(),
            is_hidden: AtomicBool::new(false),
            is_helper: AtomicBool::new(false),
            queue: ProcessLocal::new(SpinMutex::new(queue)),
            changed: Condvar::default(),
            track: track
                .map_or_else(OnceLock::new, |track| ProcessLocal::new(Box::new(track)).into()),
        })
    }

    pub(crate) fn at(self: &Arc<Self>, count: u64) -> Timepoint {
        Timepoint { timeline: Arc::clone(self), count }
    }

    /// The last step accepted so far.
    pub(crate) fn tail(self: &Arc<Self>) -> Timepoint {
        self.at(self.accepted())
    }

    #[inline]
    fn accepted(&self) -> u64 {
        self.accepted.load(Ordering::Acquire)
    }

    #[inline]
    fn issued(&self) -> u64 {
        self.issued.load(Ordering::Acquire)
    }

    #[inline]
    fn ended(&self) -> u64 {
        self.ended.load(Ordering::Acquire)
    }

    #[inline]
    fn succeeded(&self) -> u64 {
        self.succeeded.load(Ordering::Acquire)
    }

    #[inline]
    fn has_failed_by(&self, count: u64) -> bool {
        self.failed_from.load(Ordering::Acquire) <= count
    }

    /// Fails if step `count` is already known to have failed.
    fn check_step(&self, count: u64) -> Result<()> {
        let failure = self.has_failed_by(count).then(|| self.failure.get());
        failure.flatten().cloned().map_or(Ok(()), Err)
    }

    /// Fails step `count` and all after it. The error that was reported first stays.
    fn fail(&self, queue: &mut Locked<'_>, count: u64, error: Error) {
        let error = queue.origins.name_in(Ticket::new(count), error);
        self.set_failure(queue, count, error);
    }

    /// The lock is asked for so that no waiter misses the failure.
    fn set_failure(&self, _locked: &mut Locked<'_>, count: u64, error: Error) {
        let is_first = self.failure.set(error.clone()).is_ok();
        self.failed_from.fetch_min(count, Ordering::AcqRel);
        self.changed.notify_all();
        if is_first {
            log(|| tracing::warn!(stream = self.id.0, step = count, %error, "stream failed"));
        }
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.device.is_inherited()
    }

    pub(crate) fn make_helper(&self) {
        self.hide();
        self.is_helper.store(true, Ordering::Relaxed);
    }

    pub(crate) fn hide(&self) {
        self.is_hidden.store(true, Ordering::Relaxed);
    }

    /// Fails if the stream is known to have failed, or the device to be lost.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.device.check()?;
        match self.failure.get() {
            // The refused call may be innocent, and far from the one that failed.
            Some(failure) => Err(failure.clone().context("the stream failed earlier")),
            None => Ok(()),
        }
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        if !self.device.is_inherited() && self.queue.get_mut().is_listed {
            self.device.unlist(self.id);
        }
    }
}
