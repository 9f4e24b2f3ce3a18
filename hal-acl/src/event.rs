//! An event of ACL, recorded once.

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hal_core::backend::{Fault, Status};
use hal_core::{Error, Event, Result, Timing};

use crate::call::{Api, Raw};
use crate::owned::Queue;

pub(crate) struct AclEvent {
    queue: Arc<Queue>,
    raw: Raw,
    /// How many replays of graphs came before it.
    replays: u64,
    /// Kept, since a later fault makes ACL fail every event of the context, even a past one.
    outcome: OnceLock<Result<()>>,
}

impl AclEvent {
    pub(crate) fn record(queue: &Arc<Queue>, timing: Timing) -> Result<Self> {
        queue.run(|api, stream| {
            let raw = api.create_event(timing == Timing::On)?;
            let replays = queue.replays().count();
            let event = Self { queue: Arc::clone(queue), raw, replays, outcome: OnceLock::new() };
            // SAFETY: this value owns the event, and `run` holds the stream open.
            unsafe { api.record_event(raw, stream) }.map(|()| event)
        })
    }

    /// Makes the later work of `queue` wait for this event.
    pub(crate) fn hold_back(&self, queue: &Arc<Queue>) -> Result<()> {
        // The 310P accepts a wait for another device's event and then does not wait.
        if !Arc::ptr_eq(self.queue.context(), queue.context()) {
            return Err(Error::unsupported("the event belongs to another ACL context"));
        }
        self.queue.note_awaited();
        // SAFETY: this value owns the event, and `run` holds the stream open.
        queue.run(|api, stream| unsafe { api.stream_wait_event(stream, self.raw) })
    }

    /// Whether the work before the event has succeeded by the deadline.
    ///
    /// ACL's query looks only at the queue's position, and at the faults that are known already.
    /// Its wait collects new faults, but need not return them. So success takes one after the other.
    fn reach(&self, api: &Api, deadline: Option<Instant>) -> Result<bool> {
        // SAFETY: this value owns the event. The query reads the event's stream, which is held.
        let query = |_| unsafe { api.is_event_complete(self.raw) };
        let is_passed = || self.queue.try_holding(query).unwrap_or(Ok(false));
        let timeout = match time_left(deadline) {
            Some(Duration::ZERO) if !is_passed()? => return Ok(false),
            Some(Duration::ZERO) => None,
            timeout => timeout,
        };
        // SAFETY: this value owns the event.
        if !unsafe { api.synchronize_event(self.raw, timeout) }? {
            return Ok(false);
        }
        // A timed event counts as pending until its timestamp has reached the host too.
        while !is_passed()? {
            if time_left(deadline) == Some(Duration::ZERO) {
                return Ok(false);
            }
            self.queue.context().check()?;
            std::thread::yield_now();
        }
        Ok(true)
    }

    /// The status after waiting up to `timeout`, or without a limit.
    fn status(&self, timeout: Option<Duration>) -> Status {
        if let Some(outcome) = self.outcome.get() {
            return outcome.clone().into();
        }
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let context = self.queue.context();
        let reached = (context.check())
            .and_then(|()| context.call(|api| self.reach(api, deadline)))
            // Stopping a stream lets its events pass too.
            .and_then(|is_reached| context.check().map(|()| is_reached))
            // An error of the event's own says nothing about the work, so the stream is asked.
            .or_else(|_| self.queue.drain(time_left(deadline)));
        let outcome = match reached {
            Ok(true) => {
                self.queue.replays().note_ended(self.replays);
                Ok(())
            }
            Err(fault) if self.queue.stop_context(deadline) => Err(fault),
            Ok(false) | Err(_) => return Status::Pending,
        };
        self.outcome.get_or_init(|| outcome).clone().into()
    }
}

fn time_left(deadline: Option<Instant>) -> Option<Duration> {
    deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
}

// SAFETY: success is ACL's word that the event was reached in a context that has not stopped.
// A failure comes after the context's streams have stopped, and is latched for later events.
unsafe impl Event for AclEvent {
    fn query(&self) -> Status {
        self.status(Some(Duration::ZERO))
    }

    fn wait(&self) -> Result<(), Fault> {
        loop {
            match self.status(None) {
                Status::Pending => std::thread::yield_now(),
                Status::Succeeded => return Ok(()),
                Status::Failed(fault) => return Err(fault),
            }
        }
    }

    fn wait_timeout(&self, timeout: Duration) -> Status {
        self.status(Some(timeout))
    }

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        let start = (start as &dyn Any).downcast_ref::<Self>();
        let start = start.filter(|start| Arc::ptr_eq(&start.queue, &self.queue));
        let start = start.ok_or_else(|| Error::invalid("ACL times only events of one stream"))?;
        // A later event's success does not mean that these timestamps have reached the host.
        let _ = (start.wait(), self.wait());
        // SAFETY: the two values own their events.
        self.queue.context().run(|api| unsafe { api.elapsed(start.raw, self.raw) })
    }
}

impl Drop for AclEvent {
    fn drop(&mut self) {
        // SAFETY: this value owns the event, and ACL lets a pending one be destroyed.
        self.queue.context().release(|api| unsafe { api.destroy_event(self.raw) });
    }
}
