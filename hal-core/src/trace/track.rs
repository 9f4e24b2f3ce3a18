//! A stream's steps, timed by the device's own events for the trace and for profiles.
//!
//! Each step that the backend runs is followed by a timed event, and a kernel has one before it
//! too. Once a step has ended it is *drawn*: its events are placed on one clock, by the time that
//! the device says has passed since the event before. A profile gets the lengths that the trace
//! shows, so the two always agree.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::file::{Trace, TrackId};
use super::samples::Samples;
use super::slice::{KernelRun, Slice};
use crate::native::{Event, Stream, Timing};
use crate::sync::{Mutex, catch_panic, rank, unranked};

/// What a step means to a track.
pub(crate) enum Entry {
    Step(Slice),
    RangeStart(Slice),
    /// Ends the range that the step with that count started, and those that started within it.
    RangeEnd(u64),
}

struct TimedStep {
    count: u64,
    entry: Entry,
    profiles: Vec<Arc<Samples>>,
    accepted_at: Duration,
    issued_at: Duration,
    start: Option<Arc<dyn Event>>,
    end: Option<Arc<dyn Event>>,
}

/// The steps that have not been drawn yet.
#[derive(Default)]
struct Steps {
    accepted: BTreeMap<u64, TimedStep>,
    issued: VecDeque<TimedStep>,
}

struct OpenRange {
    count: u64,
    slice: Slice,
    profiles: Vec<Arc<Samples>>,
    start: Duration,
}

#[derive(Default)]
struct Clock {
    /// The latest event that has been placed, if the device times events.
    anchor: Option<(Arc<dyn Event>, Duration)>,
    drawn_until: Duration,
    /// When the first part of the latest split grid started.
    split_start: Duration,
    /// Outermost first.
    ranges: Vec<OpenRange>,
}

/// Drawing asks the driver for times, so it has a lock apart from the one that new steps take.
#[derive(Default)]
pub(crate) struct TraceTrack {
    trace: Option<(&'static Trace, TrackId)>,
    /// The number of `steps`, which spares the locks once a profile is over.
    undrawn: AtomicUsize,
    steps: Mutex<Steps, rank::Leaf>,
    clock: Mutex<Clock, rank::TraceClock>,
}

impl TraceTrack {
    /// A row in the trace. The stream is idle, so its first event ties its clock to the trace's.
    pub(crate) fn in_trace(
        trace: &'static Trace,
        id: TrackId,
        label: Option<&str>,
        native: &mut dyn Stream,
    ) -> Self {
        trace.name_stream(id, label.unwrap_or("stream"));
        let first = native.record(Timing::On).ok().filter(|event| event.wait().is_ok());
        let clock = Clock { anchor: first.map(|event| (event, trace.now())), ..Clock::default() };
        Self { trace: Some((trace, id)), clock: Mutex::new(clock), ..Self::default() }
    }

    /// Without a trace only lengths matter, and the device's clock gives those alone.
    fn now(&self) -> Duration {
        self.trace.map_or(Duration::ZERO, |(trace, _)| trace.now())
    }

    #[inline]
    pub(crate) fn has_steps(&self) -> bool {
        self.undrawn.load(Ordering::Relaxed) > 0
    }

    pub(crate) fn accept(&self, count: u64, entry: Entry, profiles: Vec<Arc<Samples>>) {
        let now = self.now();
        let (accepted_at, issued_at, start, end) = (now, now, None, None);
        let step = TimedStep { count, entry, profiles, accepted_at, issued_at, start, end };
        self.steps.lock().accepted.insert(count, step);
        self.undrawn.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether the step was accepted while somebody was watching, and has not been issued.
    pub(crate) fn awaits(&self, count: u64) -> bool {
        self.steps.lock().accepted.contains_key(&count)
    }

    /// Notes a timed event just before the step. Returns the one that this replaces.
    pub(crate) fn set_start(&self, count: u64, start: Arc<dyn Event>) -> Option<Arc<dyn Event>> {
        self.steps.lock().accepted.get_mut(&count)?.start.replace(start)
    }

    /// Leaves out a step that the backend refused. Returns its event, for the caller to release.
    pub(crate) fn discard(&self, count: u64) -> Option<Arc<dyn Event>> {
        let step = self.steps.lock().accepted.remove(&count)?;
        self.undrawn.fetch_sub(1, Ordering::Relaxed);
        step.start
    }

    /// `end` is a timed event behind the step, if the backend got work for it.
    pub(crate) fn issue(&self, count: u64, end: Option<Arc<dyn Event>>) {
        let mut steps = self.steps.lock();
        if let Some(step) = steps.accepted.remove(&count) {
            steps.issued.push_back(TimedStep { issued_at: self.now(), end, ..step });
        }
    }

    /// Draws the steps up to `ended`.
    #[cold]
    pub(crate) fn draw(&self, ended: u64) {
        let mut clock = self.clock.lock();
        let next = || self.steps.lock().issued.pop_front_if(|step| step.count <= ended);
        while let Some(step) = next() {
            self.draw_step(&mut clock, step);
            self.undrawn.fetch_sub(1, Ordering::Relaxed);
        }
        self.trace.inspect(|(trace, _)| trace.flush());
    }

    fn draw_step(&self, clock: &mut Clock, step: TimedStep) {
        let TimedStep { count, entry, profiles, accepted_at, issued_at, start, end } = step;
        let mut place = |event| {
            unranked(|| catch_panic("a timer", || clock.place(event, issued_at))).ok().flatten()
        };
        let (start, end) = match (start.and_then(&mut place), end.and_then(&mut place)) {
            (Some(start), Some(end)) => {
                let shift = clock.drawn_until.saturating_sub(start);
                (start + shift, end + shift)
            }
            (_, end) => {
                let start = accepted_at.max(clock.drawn_until);
                (start, end.unwrap_or(issued_at).max(start))
            }
        };
        clock.drawn_until = end;
        match entry {
            // The parts of a split grid are drawn as the one launch that they are.
            Entry::Step(Slice {
                kernel: Some(KernelRun { has_first, has_last: false, .. }),
                ..
            }) => {
                clock.split_start = if has_first { start } else { clock.split_start };
            }
            Entry::Step(slice) => {
                let is_continued = slice.kernel.as_ref().is_some_and(|kernel| !kernel.has_first);
                self.emit(
                    &slice,
                    &profiles,
                    if is_continued { clock.split_start } else { start },
                    end,
                );
            }
            Entry::RangeStart(slice) => {
                clock.ranges.push(OpenRange { count, slice, profiles, start: end });
            }
            Entry::RangeEnd(first) => {
                let Ok(outermost) = clock.ranges.binary_search_by_key(&first, |open| open.count)
                else {
                    return;
                };
                for OpenRange { slice, profiles, start, .. } in clock.ranges.drain(outermost..) {
                    self.emit(&slice, &profiles, start, end);
                }
            }
        }
    }

    fn emit(&self, slice: &Slice, profiles: &[Arc<Samples>], start: Duration, end: Duration) {
        profiles.iter().for_each(|samples| samples.add(slice, end - start));
        self.trace.inspect(|(trace, id)| trace.slice(*id, slice, start, end));
    }

    /// Lets go of the stream's last event.
    pub(crate) fn close(&self) {
        let _anchor = self.clock.lock().anchor.take();
    }
}

impl Clock {
    /// When the device reached `event`. The first event of all is taken to be at `guess`.
    fn place(&mut self, event: Arc<dyn Event>, guess: Duration) -> Option<Duration> {
        event.wait().ok()?;
        let at = match &self.anchor {
            Some((latest, at)) => *at + event.elapsed_since(&**latest).ok()?,
            None => guess,
        };
        self.anchor = Some((event, at));
        Some(at)
    }
}
