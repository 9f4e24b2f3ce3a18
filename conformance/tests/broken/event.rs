//! Bugs in events, time and the reporting of faults.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use hal_core::backend::{Fault, Status, Ticket};
use hal_core::{Error, Event, Result};

use crate::bugs::Bug;

/// What the streams and events of one device share.
#[derive(Default)]
pub(crate) struct Shared {
    /// The first fault on the whole device.
    pub(crate) fault: OnceLock<Fault>,
    /// The streams ever made.
    pub(crate) streams: AtomicUsize,
    /// The slots of the latest events of all streams, oldest first.
    pub(crate) ring: Mutex<VecDeque<Slot>>,
}

/// A place for the host's event, which a backend with a ring of them fills again.
pub(crate) type Slot = Arc<Mutex<Arc<dyn Event>>>;

pub(crate) struct BrokenEvent {
    pub(crate) bug: Bug,
    pub(crate) slot: Slot,
    pub(crate) shared: Arc<Shared>,
    /// The number of its stream.
    pub(crate) stream: usize,
    pub(crate) last_ticket: Option<Ticket>,
    /// A fault of its stream that the host's own stream knows nothing of.
    pub(crate) fault: Option<Fault>,
    pub(crate) recorded_at: Instant,
    pub(crate) was_waited_for: AtomicBool,
    /// Whether any event of its stream has reported a fault.
    pub(crate) has_reported: Arc<AtomicBool>,
}

impl BrokenEvent {
    pub(crate) fn inner(&self) -> Arc<dyn Event> {
        Arc::clone(&self.slot.lock().unwrap())
    }

    pub(crate) fn of(event: &dyn Event) -> Result<&Self> {
        let event = (event as &dyn Any).downcast_ref();
        event.ok_or_else(|| Error::invalid("the event is another backend's"))
    }

    fn wait_for(&self, timeout: Duration) -> Status {
        self.was_waited_for.store(true, Ordering::Relaxed);
        let timeout = if self.bug == Bug::TimeoutIsIgnored { Duration::MAX } else { timeout };
        match self.inner().wait_timeout(timeout) {
            Status::Pending if self.bug == Bug::TimeoutCountsAsSuccess => Status::Succeeded,
            status => self.misreport(status),
        }
    }

    fn misreport(&self, status: Status) -> Status {
        let status = match (&self.fault, status) {
            (Some(fault), Status::Succeeded | Status::Failed(_)) => Status::Failed(fault.clone()),
            (_, status) => status,
        };
        match (self.bug, status) {
            (Bug::FaultIsSwallowed, Status::Failed(_)) => Status::Succeeded,
            // As with a driver whose call for the last error also clears it.
            (Bug::FaultIsReportedOnce, Status::Failed(_))
                if self.has_reported.swap(true, Ordering::Relaxed) =>
            {
                Status::Succeeded
            }
            (Bug::FaultBlamesLastCommand, Status::Failed(mut fault)) => {
                fault.command = self.last_ticket;
                Status::Failed(fault)
            }
            (Bug::FaultTakesEveryStream | Bug::NewStreamsInheritAFault, Status::Failed(fault)) => {
                self.shared.fault.get_or_init(|| fault.error.clone().into());
                Status::Failed(fault)
            }
            (Bug::FaultTakesEveryStream, Status::Succeeded) => {
                self.shared.fault.get().cloned().map_or(Status::Succeeded, Status::Failed)
            }
            (_, status) => status,
        }
    }
}

// SAFETY: as for the stream.
unsafe impl Event for BrokenEvent {
    fn query(&self) -> Status {
        match (self.bug, self.inner().query()) {
            (Bug::QueryCompletesEarly, Status::Pending) => Status::Succeeded,
            (Bug::QueryHidesFaults, Status::Failed(_)) => Status::Succeeded,
            (Bug::QueryNeedsAWait, _) if !self.was_waited_for.load(Ordering::Relaxed) => {
                Status::Pending
            }
            (_, status) => self.misreport(status),
        }
    }

    fn wait(&self) -> Result<(), Fault> {
        // As if the driver's default timeout had passed, and nobody had looked at its code.
        let patience = match self.bug {
            Bug::HostWaitReturnsEarly => Duration::from_millis(1),
            _ => Duration::MAX,
        };
        match self.wait_for(patience) {
            Status::Failed(fault) => Err(fault),
            Status::Pending | Status::Succeeded => Ok(()),
        }
    }

    fn wait_timeout(&self, timeout: Duration) -> Status {
        match self.wait_for(timeout) {
            Status::Failed(_) if self.bug == Bug::TimedWaitHidesFaults => Status::Succeeded,
            status => status,
        }
    }

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        let elapsed = self.inner().elapsed_since(&*Self::of(start)?.inner())?;
        match self.bug {
            Bug::ElapsedTimeIsTooShort => Ok(elapsed / 1000),
            Bug::ElapsedTimeIsTooLong => Ok(elapsed * 1000),
            Bug::ElapsedTimeHas32Bits => {
                Ok(Duration::from_nanos((elapsed.as_nanos() as u32).into()))
            }
            Bug::TimestampsAreTakenByTheCall => Ok(self.recorded_at - Self::of(start)?.recorded_at),
            Bug::TimingIsOnlyClaimed => Err(Error::unsupported("no profiling")),
            _ => Ok(elapsed),
        }
    }
}
