//! A stream's track in the trace. Steps are timed by the device's own events.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::file::{Category, Slice, Trace, TrackId};
use crate::native::{Event, Stream, Timing};

struct IssuedStep {
    count: u64,
    slice: Slice,
    accepted_at: Duration,
    issued_at: Duration,
    /// Follows the step, if the backend ran it.
    end: Option<Arc<dyn Event>>,
}

pub(crate) struct TraceTrack {
    trace: &'static Trace,
    track: TrackId,
    accepted: BTreeMap<u64, (Slice, Duration)>,
    issued: VecDeque<IssuedStep>,
    /// The latest event that has been placed on the trace's clock, if the device times events.
    clock: Option<(Arc<dyn Event>, Duration)>,
    drawn_until: Duration,
}

impl TraceTrack {
    pub(crate) fn new(
        trace: &'static Trace,
        track: TrackId,
        label: Option<&str>,
        native: &mut dyn Stream,
    ) -> Self {
        trace.name_stream(track, label.unwrap_or("stream"));
        let anchor = native.record(Timing::On).ok().filter(|event| event.wait().is_ok());
        let clock = anchor.map(|event| (event, trace.now()));
        let (accepted, issued, drawn_until) = Default::default();
        Self { trace, track, accepted, issued, clock, drawn_until }
    }

    #[cold]
    pub(crate) fn accept(&mut self, count: u64, name: &str, category: Category, detail: String) {
        let slice = Slice { name: name.to_owned(), category, detail };
        self.accepted.insert(count, (slice, self.trace.now()));
    }

    #[cold]
    pub(crate) fn accept_wait(&mut self, count: u64, stream: u64, step: u64, category: Category) {
        let name = format!("wait for stream {stream}");
        self.accept(count, &name, category, format!("its step {step}"));
    }

    /// `native` is given if the backend got work for the step.
    #[cold]
    pub(crate) fn issue(&mut self, count: u64, native: Option<&mut Box<dyn Stream>>) {
        let Some((slice, accepted_at)) = self.accepted.remove(&count) else { return };
        let end = native.and_then(|native| native.record(Timing::On).ok());
        self.issued.push_back(IssuedStep {
            count,
            slice,
            accepted_at,
            issued_at: self.trace.now(),
            end,
        });
    }

    /// Draws the steps up to `ended`.
    #[cold]
    pub(crate) fn draw(&mut self, ended: u64) {
        while let Some(step) = self.issued.pop_front_if(|step| step.count <= ended) {
            let start = step.accepted_at.max(self.drawn_until);
            let end = step.end.and_then(|event| self.place(event)).unwrap_or(step.issued_at);
            self.drawn_until = end.max(start);
            self.trace.slice(self.track, &step.slice, start, self.drawn_until);
        }
        self.trace.flush();
    }

    /// When the device reached `event`, on the trace's clock.
    fn place(&mut self, event: Arc<dyn Event>) -> Option<Duration> {
        let (latest, at) = self.clock.as_mut()?;
        event.wait().ok()?;
        *at += event.elapsed_since(&**latest).ok()?;
        *latest = event;
        Some(*at)
    }
}
