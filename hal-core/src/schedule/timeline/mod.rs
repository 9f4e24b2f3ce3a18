//! A stream's state: how far its steps have come, and what waits to reach the backend.

mod device;
mod host_block;
mod issue;
mod jobs;
mod producer;
mod timepoint;
mod wait;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use self::device::{DeviceId, DeviceState};
use self::host_block::HolderWait;
pub(crate) use self::host_block::is_in_callback;
use self::jobs::Jobs;
pub(crate) use self::producer::Use;
use self::producer::describe;
pub use self::timepoint::StreamId;
pub(crate) use self::timepoint::{Timepoint, Timepoints};
use crate::error::{Error, Result};
use crate::native::{Command, Event, Operation, Stream, Transfer};
use crate::sync::{AtomicU64, Condvar, Mutex, MutexGuard, Ordering, rank};
use crate::trace::{Category, TraceTrack, TrackId};

/// Where a timed event's native event goes once the stream reaches it.
pub(crate) type TimedEvent = OnceLock<Arc<dyn Event>>;

/// What a stream counts.
#[expect(clippy::large_enum_variant, reason = "most steps are commands")]
pub(crate) enum Step {
    Command(Command),
    /// A copy that the backend can only make on an idle stream.
    BlockingCopy(Transfer),
    /// An event that the user asked for.
    Record(Option<Arc<TimedEvent>>),
    /// A wait that the backend does.
    Wait(Timepoint),
    /// A wait that holds later steps back from the backend, failing the stream after the timeout.
    WaitOnHost(Timepoint, Option<Duration>),
    /// Runs on a worker once earlier steps have ended, and is told their outcome.
    Host(Box<dyn FnOnce(Result<()>) -> Result<()> + Send>),
    /// The turn of a thread that is waiting to use the native stream itself.
    Turn,
    /// Stands for work that was queued on the native stream behind our back.
    Untracked,
}

/// A native event that covers the steps up to `count`.
#[derive(Clone)]
struct Fence {
    count: u64,
    event: Arc<dyn Event>,
}

/// How far this stream already depends on another, so that no dependency is added twice.
#[derive(Default)]
struct Peer {
    ordered: u64,
    relied_on: u64,
}

#[repr(align(128))]
pub(crate) struct Timeline {
    pub(crate) id: StreamId,
    device: Arc<DeviceState>,
    // These four only change under the lock, and are read without it.
    issued: AtomicU64,
    ended: AtomicU64,
    succeeded: AtomicU64,
    /// The first step known to have failed, or `u64::MAX`.
    failed_from: AtomicU64,
    /// Set before `failed_from`, and read without the lock too.
    failure: OnceLock<Error>,
    queue: Mutex<Queue, rank::Queue>,
    /// Notified when a step is issued or fails, and when jobs come or go.
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// Absent while lent to the thread that is working on the backlog's front, and after closing.
    native: Option<Box<dyn Stream>>,
    /// The steps after `issued`. Whoever makes it non-empty sees to it that it drains.
    backlog: VecDeque<Step>,
    /// Oldest first, and all beyond `ended`.
    marks: VecDeque<Fence>,
    /// The steps that the backend got after the last mark.
    unmarked: u64,
    /// Steps that fail if another stream's point fails, oldest first.
    reliances: VecDeque<(u64, Timepoint)>,
    peers: BTreeMap<StreamId, Peer>,
    holder_wait: Option<HolderWait>,
    jobs: Jobs,
    /// Present while a trace is being written.
    track: Option<Box<TraceTrack>>,
    unflushed: bool,
    has_flusher: bool,
    closing: bool,
    /// No user holds the stream, so its failure is not the device's to report.
    is_hidden: bool,
}

type Locked<'a> = MutexGuard<'a, Queue>;

impl Timeline {
    pub(crate) fn new(
        device: &Arc<DeviceState>,
        mut native: Box<dyn Stream>,
        label: Option<&str>,
    ) -> Arc<Self> {
        let id = StreamId::next();
        let track = TrackId { device: device.id.0, stream: id.0 };
        let track =
            device.trace.map(|trace| Box::new(TraceTrack::new(trace, track, label, &mut *native)));
        Self::with_queue(id, device, Queue { native: Some(native), track, ..Queue::default() })
    }

    /// A timeline with no native stream, all of whose steps fail. It still keeps their waits.
    pub(crate) fn failed(device: &Arc<DeviceState>, failure: Error) -> Arc<Self> {
        let queue = Queue { closing: true, is_hidden: true, ..Queue::default() };
        let timeline = Self::with_queue(StreamId::next(), device, queue);
        timeline.failure.get_or_init(|| failure);
        timeline.failed_from.store(1, Ordering::Release);
        timeline
    }

    fn with_queue(id: StreamId, device: &Arc<DeviceState>, queue: Queue) -> Arc<Self> {
        let timeline = Arc::new(Self {
            id,
            device: Arc::clone(device),
            issued: AtomicU64::new(0),
            ended: AtomicU64::new(0),
            succeeded: AtomicU64::new(0),
            failed_from: AtomicU64::new(u64::MAX),
            failure: OnceLock::new(),
            queue: Mutex::new(queue),
            changed: Condvar::default(),
        });
        device.add(&timeline);
        timeline
    }

    pub(crate) fn at(self: &Arc<Self>, count: u64) -> Timepoint {
        Timepoint { timeline: Arc::clone(self), count }
    }

    /// The last step accepted so far.
    pub(crate) fn tail(self: &Arc<Self>) -> Timepoint {
        self.at(self.accepted(&self.queue.lock()))
    }

    #[inline]
    fn accepted(&self, queue: &Queue) -> u64 {
        self.issued() + queue.backlog.len() as u64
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
    fn has_failed_by(&self, count: u64) -> bool {
        self.failed_from.load(Ordering::Acquire) <= count
    }

    /// Fails if step `count` is already known to have failed.
    fn check_step(&self, count: u64) -> Result<()> {
        let failure = self.has_failed_by(count).then(|| self.failure.get());
        failure.flatten().cloned().map_or(Ok(()), Err)
    }

    /// Puts a step behind all others, and returns its count.
    fn defer(&self, queue: &mut Queue, step: Step, uses: &[Use]) -> u64 {
        let count = self.accepted(queue) + 1;
        if let Some(track) = &mut queue.track {
            let (name, category) = match &step {
                Step::Wait(point) | Step::WaitOnHost(point, _) => {
                    track.accept_wait(count, point.stream().0, point.count, Category::InsertedWait);
                    queue.backlog.push_back(step);
                    return count;
                }
                Step::Command(command) => (command.name(), Category::Command),
                Step::BlockingCopy(_) => ("unaligned copy", Category::Command),
                Step::Turn => ("foreign work", Category::Command),
                Step::Untracked => ("return of lent memory", Category::Event),
                Step::Record(_) => ("event", Category::Event),
                Step::Host(_) if uses.is_empty() => ("callback", Category::Host),
                Step::Host(_) => ("host copy", Category::Host),
            };
            track.accept(count, name, category, describe(uses));
        }
        queue.backlog.push_back(step);
        count
    }

    /// Notes that the steps up to `count` no longer touch memory.
    fn set_ended(&self, queue: &mut Queue, count: u64) {
        if let Some(track) = &mut queue.track {
            track.draw(count);
        }
        self.ended.store(count, Ordering::Release);
    }

    /// Fails step `count` and all after it. The error that was reported first stays.
    /// The lock is asked for so that no waiter misses it.
    fn fail(&self, _locked: &mut Queue, count: u64, error: Error) {
        if self.failure.set(error.clone()).is_ok() {
            tracing::warn!(stream = self.id.0, step = count, %error, "stream failed");
        }
        self.failed_from.fetch_min(count, Ordering::AcqRel);
        self.changed.notify_all();
    }

    pub(crate) fn hide(&self) {
        self.queue.lock().is_hidden = true;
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
