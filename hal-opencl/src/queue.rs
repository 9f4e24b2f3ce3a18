//! A command queue, with the record of how its events ended.

use std::collections::VecDeque;
use std::ptr::null;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hal_core::{Error, Result};
use parking_lot::Mutex;

use crate::context::Context;
use crate::driver::object::{ClEvent, ClQueue, Owned};
use crate::driver::status::call;

/// So many events may wait for a verdict before the stream looks at them unasked.
const BACKLOG: usize = 64;

/// Shared by a stream and its events. Drivers need not repeat a failure in later events, so an
/// event succeeds only once all before it have been seen to.
pub(crate) struct CommandQueue {
    outcomes: Mutex<Outcomes>,
    pub(crate) native: Owned<ClQueue>,
    pub(crate) context: Arc<Context>,
}

#[derive(Default)]
struct Outcomes {
    /// The number of events that succeeded. Those in `open` follow them.
    good: u64,
    open: VecDeque<Arc<Owned<ClEvent>>>,
    /// What befell the work after the good events.
    failure: Option<Error>,
}

impl Outcomes {
    /// Takes in the events before `end`, as far as they have ended.
    fn settle(&mut self, end: u64) {
        while self.good < end && self.failure.is_none() {
            match self.open.front().and_then(|event| event.outcome()) {
                Some(Ok(())) => self.good += u64::from(self.open.pop_front().is_some()),
                Some(Err(error)) => self.fail(error),
                None => break,
            }
        }
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.open.clear();
    }
}

impl CommandQueue {
    pub(crate) fn new(context: &Arc<Context>, queue: Owned<ClQueue>) -> Self {
        Self { outcomes: Mutex::default(), native: queue, context: Arc::clone(context) }
    }

    /// Notes the stream's newest event, and returns its position.
    pub(crate) fn append(&self, event: &Arc<Owned<ClEvent>>) -> u64 {
        let mut outcomes = self.outcomes.lock();
        if outcomes.open.len() >= BACKLOG {
            outcomes.settle(u64::MAX);
        }
        let position = outcomes.good + outcomes.open.len() as u64;
        if outcomes.failure.is_none() {
            outcomes.open.push_back(Arc::clone(event));
        }
        position
    }

    /// Notes a failure that no event stands for.
    pub(crate) fn fail(&self, error: Error) {
        let mut outcomes = self.outcomes.lock();
        outcomes.settle(u64::MAX);
        outcomes.fail(error);
    }

    /// The verdict on all work up to the event at `position`, which itself ended as `own` says.
    pub(crate) fn resolve_status(&self, position: u64, own: Result<()>) -> Result<()> {
        let mut outcomes = self.outcomes.lock();
        outcomes.settle(position.saturating_add(1));
        let earlier = outcomes.failure.clone().filter(|_| outcomes.good <= position);
        drop(outcomes);
        let verdict = earlier.map_or(own, Err);
        if let Err(error) = &verdict {
            self.fail(error.clone());
            // An event can fail ahead of commands that still use memory.
            let _ = self.finish();
        }
        verdict
    }

    pub(crate) fn flush(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { call!(clFlush(self.native.raw())) }
    }

    pub(crate) fn finish(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { call!(clFinish(self.native.raw())) }
    }

    /// Waits for everything queued so far, for a process that is exiting.
    pub(crate) fn drain(&self, deadline: Instant) {
        let Ok(marker) = self.marker().and_then(|marker| self.flush().map(|()| marker)) else {
            return;
        };
        // OpenCL has no wait with a timeout.
        while marker.outcome().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(500));
        }
    }

    /// An event for everything queued so far.
    pub(crate) fn marker(&self) -> Result<Owned<ClEvent>> {
        // SAFETY: the queue is alive, and the call stores an event.
        unsafe {
            Owned::of_command(|event| {
                call!(clEnqueueMarkerWithWaitList(self.native.raw(), 0, null(), event))
            })
        }
    }

    /// Makes later commands wait for `event`, whose queue has been flushed.
    pub(crate) fn barrier(&self, event: &Owned<ClEvent>) -> Result<()> {
        let (queue, no_event) = (self.native.raw(), std::ptr::null_mut());
        // SAFETY: the queue is alive, and the list is one live event.
        unsafe { call!(clEnqueueBarrierWithWaitList(queue, 1, &event.raw(), no_event)) }
    }
}
