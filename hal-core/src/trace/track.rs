//! A stream's track in the trace. Steps are timed by the device's own events.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::file::{Slice, Trace, TrackId};
use crate::native::{Event, Stream, Timing};
use crate::sync::{Mutex, catch_panic, rank, unranked};

struct IssuedStep {
    count: u64,
    slice: Slice,
    accepted_at: Duration,
    issued_at: Duration,
    /// Follows the step, if the backend ran it.
    end: Option<Arc<dyn Event>>,
}

/// The steps that have not been drawn yet.
#[derive(Default)]
struct Steps {
    accepted: BTreeMap<u64, (Slice, Duration)>,
    issued: VecDeque<IssuedStep>,
}

#[derive(Default)]
struct Clock {
    /// The latest event that has been placed on the trace's clock, if the device times events.
    anchor: Option<(Arc<dyn Event>, Duration)>,
    drawn_until: Duration,
}

/// Drawing asks the driver for times, so it has a lock apart from the one that new steps take.
pub(crate) struct TraceTrack {
    trace: &'static Trace,
    id: TrackId,
    steps: Mutex<Steps, rank::Leaf>,
    clock: Mutex<Clock, rank::TraceClock>,
}

impl TraceTrack {
    pub(crate) fn new(
        trace: &'static Trace,
        id: TrackId,
        label: Option<&str>,
        native: &mut dyn Stream,
    ) -> Self {
        trace.name_stream(id, label.unwrap_or("stream"));
        let first = native.record(Timing::On).ok().filter(|event| event.wait().is_ok());
        let clock = Clock { anchor: first.map(|event| (event, trace.now())), ..Clock::default() };
        Self { trace, id, steps: Mutex::default(), clock: Mutex::new(clock) }
    }

    #[cold]
    pub(crate) fn accept(&self, count: u64, slice: Slice) {
        self.steps.lock().accepted.insert(count, (slice, self.trace.now()));
    }

    /// Leaves out a step that the backend refused.
    #[cold]
    pub(crate) fn discard(&self, count: u64) {
        self.steps.lock().accepted.remove(&count);
    }

    /// `end` is a timed event behind the step, if the backend got work for it.
    #[cold]
    pub(crate) fn issue(&self, count: u64, end: Option<Arc<dyn Event>>) {
        let mut steps = self.steps.lock();
        if let Some((slice, accepted_at)) = steps.accepted.remove(&count) {
            let issued_at = self.trace.now();
            steps.issued.push_back(IssuedStep { count, slice, accepted_at, issued_at, end });
        }
    }

    /// Draws the steps up to `ended`.
    #[cold]
    pub(crate) fn draw(&self, ended: u64) {
        let mut clock = self.clock.lock();
        let next = || self.steps.lock().issued.pop_front_if(|step| step.count <= ended);
        while let Some(step) = next() {
            let start = step.accepted_at.max(clock.drawn_until);
            let place = |event| unranked(|| catch_panic("a timer", || clock.place(event))).ok()?;
            clock.drawn_until = step.end.and_then(place).unwrap_or(step.issued_at).max(start);
            self.trace.slice(self.id, &step.slice, start, clock.drawn_until);
        }
        self.trace.flush();
    }

    /// Lets go of the stream's last event.
    pub(crate) fn close(&self) {
        let _anchor = self.clock.lock().anchor.take();
    }
}

impl Clock {
    /// When the device reached `event`, on the trace's clock.
    fn place(&mut self, event: Arc<dyn Event>) -> Option<Duration> {
        let (latest, at) = self.anchor.as_mut()?;
        event.wait().ok()?;
        *at += event.elapsed_since(&**latest).ok()?;
        *latest = event;
        Some(*at)
    }
}
