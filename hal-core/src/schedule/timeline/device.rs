//! What the streams of one device share.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::Timeline;
use super::timepoint::{Timepoint, Timepoints};
use crate::error::{Error, ErrorKind, Result};
use crate::properties::{FaultScope, Properties};
use crate::schedule::deadline::Deadline;
use crate::sync::{AtomicBool, AtomicU64, Ordering, WeakList};
use crate::trace::Trace;

/// Tells one opening of a device from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DeviceId(pub(crate) u64);

pub(crate) struct DeviceState {
    pub(crate) id: DeviceId,
    pub(crate) trace: Option<&'static Trace>,
    pub(super) queue_depth: u64,
    pub(super) needs_flush: bool,
    fault_scope: FaultScope,
    lost: OnceLock<Error>,
    /// In nanoseconds, or 0 for none.
    launch_limit: AtomicU64,
    may_have_overdue_work: AtomicBool,
    timelines: WeakList<Timeline>,
}

impl DeviceState {
    pub(crate) fn new(properties: &Properties) -> Arc<Self> {
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        let (id, trace) = (DeviceId(NEXT.fetch_add(1, Ordering::Relaxed)), Trace::global());
        let mut queue_depth = properties.limits.queue_depth;
        if let Some(trace) = trace {
            trace.name_device(id.0, &format!("{} {}", properties.info.id(), properties.info.name));
            // Each traced step takes an event too.
            queue_depth /= 2;
        }
        Arc::new(Self {
            id,
            trace,
            queue_depth: queue_depth.max(2) as u64,
            needs_flush: properties.constraints.needs_flush,
            fault_scope: properties.capabilities.fault_scope,
            lost: OnceLock::new(),
            launch_limit: AtomicU64::new(0),
            may_have_overdue_work: AtomicBool::new(false),
            timelines: WeakList::default(),
        })
    }

    /// Fails once the device is lost.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Passes on a backend's error, noting whether it says that the device is gone.
    pub(crate) fn observe(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::DeviceLost && self.lost.set(error.clone()).is_ok() {
            tracing::error!(%error, "device lost");
        }
        error
    }

    /// As [`Self::observe`], for a fault in queued work.
    pub(super) fn observe_fault(&self, error: &Error) {
        self.observe(match self.fault_scope {
            FaultScope::Stream => error.clone(),
            FaultScope::Device => error.clone().with_kind(ErrorKind::DeviceLost),
        });
    }

    #[inline]
    pub(crate) fn launch_limit(&self) -> Option<Duration> {
        let nanos = self.launch_limit.load(Ordering::Relaxed);
        (nanos != 0).then(|| Duration::from_nanos(nanos))
    }

    /// Whether its work can be behind a launch that has expired and still runs. That stays so when
    /// the limit is lifted, and the launch may be another device's.
    pub(crate) fn may_have_overdue_work(&self) -> bool {
        self.may_have_overdue_work.load(Ordering::Relaxed)
    }

    pub(super) fn expect_overdue_work(&self) {
        self.may_have_overdue_work.store(true, Ordering::Relaxed);
    }

    pub(crate) fn set_launch_limit(&self, limit: Option<Duration>) {
        if limit.is_some() {
            self.expect_overdue_work();
        }
        let nanos = limit.map_or(0, |limit| u64::try_from(limit.as_nanos()).unwrap_or(u64::MAX));
        self.launch_limit.store(nanos, Ordering::Relaxed);
    }

    pub(super) fn add(&self, timeline: &Arc<Timeline>) {
        self.timelines.add(Arc::downgrade(timeline));
    }

    /// The last step of every stream, dropped ones included.
    pub(crate) fn tails(&self) -> Vec<Timepoint> {
        self.timelines.alive().iter().map(Timeline::tail).collect()
    }

    /// Runs `job` once everything queued on the device so far has ended.
    pub(crate) fn after_queued_work(&self, job: impl FnOnce() + Send + 'static) {
        Timepoints::of_distinct_streams(self.tails()).then(job);
    }

    /// Returns once everything that waited only for work now known to have ended is released,
    /// or the time is up.
    pub(crate) fn finish_releases(&self, deadline: Deadline) {
        for tail in self.tails() {
            tail.timeline.finish_due_jobs(deadline);
        }
    }
}
