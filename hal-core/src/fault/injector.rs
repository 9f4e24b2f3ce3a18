//! Which fault strikes at which call.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::sync::{StaticMutex, rank};

/// A fault, and so the calls into the backend that are counted for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Injection {
    /// A request to the driver for memory gets [`OutOfMemory`](ErrorKind::OutOfMemory). The layer
    /// tries again, so a program only sees one that [lasts](Plan::onwards).
    OutOfMemory,
    /// Making a native stream or event gets [`Exhausted`](ErrorKind::Exhausted).
    Exhausted,
    /// A command is refused with [`Driver`](ErrorKind::Driver).
    RefusedCommand,
    /// A command is accepted, does nothing, and fails its stream with
    /// [`Execution`](ErrorKind::Execution).
    FailedCommand,
    /// A command, and so the rest of its stream, is not seen to end for this long.
    Delay(Duration),
    /// Any call that can fail gets [`DeviceLost`](ErrorKind::DeviceLost), and so do all later ones.
    DeviceLoss,
}

impl Injection {
    /// Strikes the `nth` counted call after [`Injector::arm`]. The first is 1.
    pub fn at(self, nth: u64) -> Plan {
        Plan { injection: self, first: nth, times: 1 }
    }

    fn counts(self, call: Call) -> bool {
        match self {
            Self::OutOfMemory => call == Call::Allocate,
            Self::Exhausted => call == Call::MakeHandle,
            Self::RefusedCommand | Self::FailedCommand | Self::Delay(_) => call == Call::Submit,
            Self::DeviceLoss => true,
        }
    }
}

/// An [`Injection`] and the calls that it strikes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    injection: Injection,
    first: u64,
    times: u64,
}

impl Plan {
    /// Strikes so many counted calls in a row.
    pub fn times(self, times: u64) -> Self {
        Self { times, ..self }
    }

    /// Goes on striking until [`Injector::disarm`].
    pub fn onwards(self) -> Self {
        self.times(u64::MAX)
    }
}

/// The backend's objects that are alive, on the devices of one [`Injector`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LiveHandles {
    /// Native streams.
    pub streams: usize,
    /// Native events.
    pub events: usize,
}

/// The kinds of call that can fail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    Allocate,
    MakeHandle,
    Submit,
    Other,
}

/// Controls the faults of the devices that it [wraps](Self::wrap). Clones share one count of calls.
#[derive(Clone, Debug, Default)]
pub struct Injector {
    state: Arc<StaticMutex<InjectorState, rank::Leaf>>,
    pub(super) streams: Census,
    pub(super) events: Census,
}

#[derive(Debug, Default)]
struct InjectorState {
    /// Each plan with the calls counted for it.
    plans: Vec<(Plan, u64)>,
    strikes: u64,
    is_lost: bool,
}

/// Counts the members that are alive.
#[derive(Clone, Debug, Default)]
pub(super) struct Census(Arc<AtomicUsize>);

pub(super) struct Member(Census);

impl Census {
    pub(super) fn member(&self) -> Member {
        self.0.fetch_add(1, Ordering::Relaxed);
        Member(self.clone())
    }

    fn len(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Injector {
    /// An injector with no plan.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a plan, whose count starts now. Where two strike one call, the earlier plan wins.
    pub fn arm(&self, plan: Plan) {
        self.state.lock().plans.push((plan, 0));
    }

    /// Drops every plan. Failed streams stay failed, and a lost device stays lost.
    pub fn disarm(&self) {
        self.state.lock().plans.clear();
    }

    /// The number of calls struck so far. A sweep is over when a run leaves it unchanged.
    pub fn strikes(&self) -> u64 {
        self.state.lock().strikes
    }

    /// The streams and events that have not been released, for finding leaks.
    pub fn live_handles(&self) -> LiveHandles {
        LiveHandles { streams: self.streams.len(), events: self.events.len() }
    }

    /// Counts a call. Fails once the device is lost, and otherwise says what strikes the call.
    pub(super) fn count(&self, call: Call) -> Result<Option<Injection>> {
        let mut state = self.state.lock();
        let mut strike = None;
        for (plan, calls) in state.plans.iter_mut().filter(|(plan, _)| plan.injection.counts(call))
        {
            *calls += 1;
            if calls.checked_sub(plan.first).is_some_and(|since| since < plan.times) {
                strike = strike.or(Some(plan.injection));
            }
        }
        state.strikes += u64::from(strike.is_some());
        state.is_lost |= strike == Some(Injection::DeviceLoss);
        drop(state);
        self.check().map(|()| strike)
    }

    /// Counts a call whose only fault, apart from a loss, is to fail with `error`.
    pub(super) fn admit(&self, call: Call, error: impl FnOnce() -> Error) -> Result<()> {
        self.count(call)?.map_or(Ok(()), |_| Err(error().context("injected")))
    }

    pub(super) fn admit_handle(&self) -> Result<()> {
        self.admit(Call::MakeHandle, || Error::new(ErrorKind::Exhausted, "no handle is left"))
    }

    /// Fails once the device is lost.
    pub(super) fn check(&self) -> Result<()> {
        if self.state.lock().is_lost {
            return Err(Error::new(ErrorKind::DeviceLost, "injected: the device is gone"));
        }
        Ok(())
    }
}
