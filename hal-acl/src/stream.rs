//! The backend's [`Stream`].

use std::any::Any;
use std::sync::Arc;

use hal_core::backend::{Command, Fault, Lender, Ticket, Transfer};
use hal_core::{Error, Event, Result, Stream, Timing};

use crate::event::AclEvent;
use crate::lending::Lending;
use crate::owned::Queue;
use crate::submit::{Memo, Translator, as_copy, has_many_tasks};
use crate::{fork, graph};

pub(crate) struct AclStream {
    queue: Arc<Queue>,
    memo: Memo,
    lending: Option<Arc<Lending>>,
}

impl AclStream {
    pub(crate) fn new(queue: Arc<Queue>) -> Self {
        Self { queue, memo: Memo::default(), lending: None }
    }

    pub(crate) fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }
}

// SAFETY: ACL runs a stream's tasks in order, each command becomes tasks on its own spans alone,
// and ACL copies what it needs of a command during the call. One that fails halfway is waited for.
unsafe impl Stream for AclStream {
    unsafe fn submit(&mut self, _ticket: Ticket, command: &Command) -> Result<()> {
        if let Command::Graph(list) = command {
            // SAFETY: the caller makes the same promise.
            return unsafe { graph::replay(&self.queue, list) };
        }
        let device = self.queue.context().device();
        let queued = self.queue.run(|api, stream| {
            // SAFETY: `run` holds the stream open in its context. The caller vouches for the rest.
            unsafe { Translator::new(api, stream, device, &mut self.memo) }.queue(command)
        });
        if queued.is_err() && has_many_tasks(command) {
            self.queue.settle()?;
        }
        queued
    }

    fn record(&mut self, timing: Timing) -> Result<Arc<dyn Event>> {
        Ok(Arc::new(AclEvent::record(&self.queue, timing)?))
    }

    fn wait_event(&mut self, event: &Arc<dyn Event>) -> Result<()> {
        let event = (&**event as &dyn Any).downcast_ref::<AclEvent>();
        event
            .ok_or_else(|| Error::invalid("the event is another backend's"))?
            .hold_back(&self.queue)
    }

    fn finish(&mut self) -> Result<(), Fault> {
        Ok(self.queue.settle()?)
    }

    unsafe fn copy_now(&mut self, copy: &Transfer) -> Result<()> {
        // SAFETY: the caller vouches for the spans, and the stream is idle.
        self.queue.run(|api, _| unsafe { api.copy(as_copy(copy)) })
    }

    fn set_lender(&mut self, lender: Option<Arc<dyn Lender>>) -> Result<()> {
        fork::check()?;
        let lending = self.lending.get_or_insert_with(|| Lending::for_queue(&self.queue));
        // SAFETY: `drop` lets the object go only after ACL's stream.
        unsafe { lending.set(&self.queue, lender) }
    }
}

impl Drop for AclStream {
    fn drop(&mut self) {
        if fork::is_child() {
            return;
        }
        if let Some(stream) = self.queue.borrowed()
            && let Some(lending) = self.lending.take()
        {
            // SAFETY: the object is kept for good.
            let _ = unsafe { lending.set(&self.queue, None) };
            lending.keep_for(stream);
        }
        self.queue.close();
    }
}
