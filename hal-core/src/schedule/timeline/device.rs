//! What the streams of one device share.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use super::Timeline;
use super::timepoint::{StreamId, Timepoint};
use super::timepoints::Timepoints;
use crate::error::{Error, ErrorKind, Result};
use crate::properties::{FaultScope, Feature, Properties};
use crate::schedule::deadline::{Deadline, Stall};
use crate::sync::{AtomicBool, AtomicU64, Mutex, Ordering, Process, log, rank};
use crate::trace::{OpenProfiles, Trace};

/// Tells one opening of a device from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DeviceId(pub(crate) u64);

pub(crate) struct DeviceState {
    pub(crate) id: DeviceId,
    pub(crate) trace: Option<&'static Trace>,
    pub(crate) profiles: Arc<OpenProfiles>,
    /// How many steps of a stream may be unended before its producer is slowed.
    pub(super) queue_depth: u64,
    pub(super) needs_flush: bool,
    pub(super) takes_graphs: bool,
    fault_scope: FaultScope,
    lost: OnceLock<Error>,
    /// In nanoseconds, or 0 for none.
    launch_limit: AtomicU64,
    may_have_overdue_work: AtomicBool,
    /// The timelines that may have unended work, due jobs or an unreported failure. Idle ones are
    /// left out, so that a wait for the device costs the same however many there are.
    active: Mutex<BTreeMap<StreamId, Weak<Timeline>>, rank::Registry>,
    opened_in: Process,
}

impl DeviceState {
    pub(crate) fn new(properties: &Properties, profiles: Arc<OpenProfiles>) -> Arc<Self> {
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        let (id, trace) = (DeviceId(NEXT.fetch_add(1, Ordering::Relaxed)), Trace::global());
        let queue_depth = properties.limits.queue_depth.max(2) as u64;
        if let Some(trace) = trace {
            trace.name_device(id.0, &format!("{} {}", properties.info.id(), properties.info.name));
        }
        Arc::new(Self {
            id,
            trace,
            profiles,
            queue_depth,
            takes_graphs: properties.capabilities.is_native(Feature::Graphs),
            needs_flush: properties.constraints.needs_flush,
            fault_scope: properties.capabilities.fault_scope,
            lost: OnceLock::new(),
            launch_limit: AtomicU64::new(0),
            may_have_overdue_work: AtomicBool::new(false),
            active: Mutex::default(),
            opened_in: Process::current(),
        })
    }

    /// Whether new steps are timed, for the trace or for a profile.
    #[inline]
    pub(crate) fn is_timed(&self) -> bool {
        self.trace.is_some() || self.profiles.has_any()
    }

    /// How many of a stream's unended steps the backend may have. The others wait in the backlog.
    #[inline]
    pub(super) fn backend_depth(&self) -> u64 {
        // A timed launch puts two events in the native queue too.
        if self.is_timed() { (self.queue_depth / 3).max(2) } else { self.queue_depth }
    }

    /// Fails once the device is lost.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.check_process()?;
        self.lost.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Whether this process is a fork of the one that opened the device. It then has none of the
    /// threads that serve the device, and any of the device's locks may be held for good.
    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        !self.opened_in.is_current()
    }

    /// Fails if the device [is inherited](Self::is_inherited).
    #[inline]
    pub(crate) fn check_process(&self) -> Result<()> {
        if self.is_inherited() { Err(Stall::Forked.into()) } else { Ok(()) }
    }

    /// Passes on a backend's error, noting whether it says that the device is gone.
    pub(crate) fn observe(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::DeviceLost && self.lost.set(error.clone()).is_ok() {
            log(|| tracing::error!(%error, "device lost"));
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

    #[cold]
    pub(super) fn list(&self, timeline: &Arc<Timeline>) {
        self.active.lock().insert(timeline.id, Arc::downgrade(timeline));
    }

    pub(super) fn unlist(&self, stream: StreamId) {
        self.active.lock().remove(&stream);
    }

    /// The last step of every stream that is not known to be idle, dropped ones included.
    pub(crate) fn tails(&self) -> Vec<Timepoint> {
        if self.is_inherited() {
            return Vec::new();
        }
        let mut listed: Vec<_> = self.active.lock().values().filter_map(Weak::upgrade).collect();
        listed.retain(|timeline| !timeline.unlist_if_settled(&mut timeline.queue.lock()));
        listed.iter().map(Timeline::tail).collect()
    }

    /// Runs `job` once everything queued on the device so far has ended.
    pub(crate) fn after_queued_work(&self, job: impl FnOnce() + Send + 'static) {
        if self.is_inherited() {
            // Whatever the job would release belongs to the parent process.
            return std::mem::forget(job);
        }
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
