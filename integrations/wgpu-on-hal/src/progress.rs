//! Which submissions have ended, and the callbacks that wait for them.
//!
//! As in native wgpu, callbacks run only within `Device::poll` and `Queue::submit`, or once the queue
//! is dropped.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use hal_runtime::{Error, ErrorKind, EventHandle, Result};
use parking_lot::Mutex;
use wgpu::custom::BoxSubmittedWorkDoneCallback;
use wgpu::wgt::PollType;
use wgpu::{PollError, PollStatus};

use crate::buffer::Buffer;
use crate::context::Context;

/// A program that never polls keeps this many events. The oldest then also stands for earlier ones.
const MAX_EVENTS: usize = 4096;

#[derive(Default)]
pub(crate) struct Progress(Mutex<State>);

/// Submissions count from 1.
#[derive(Default)]
struct State {
    submitted: u64,
    ended: u64,
    /// The end of each submission that is not known to have ended.
    events: VecDeque<(u64, EventHandle)>,
    /// By the submission that they wait for.
    waiters: BTreeMap<u64, Vec<Waiter>>,
}

pub(crate) enum Waiter {
    Mapping(Arc<Buffer>),
    WorkDone(BoxSubmittedWorkDoneCallback),
}

impl Progress {
    pub(crate) fn submitted(&self) -> u64 {
        self.0.lock().submitted
    }

    pub(crate) fn add_waiter(&self, submission: u64, waiter: Waiter) {
        self.0.lock().waiters.entry(submission).or_default().push(waiter);
    }

    pub(crate) fn has_waiters(&self) -> bool {
        !self.0.lock().waiters.is_empty()
    }

    /// The first submission from `index` on that may still be running.
    fn unfinished_from(&self, index: u64) -> Option<(u64, EventHandle)> {
        let state = self.0.lock();
        state.events.get(state.events.partition_point(|(it, _)| *it < index)).cloned()
    }

    fn note_ended(&self, index: u64) {
        let mut state = self.0.lock();
        state.ended = state.ended.max(index);
        let count = state.events.partition_point(|(it, _)| *it <= index);
        state.events.drain(..count);
    }
}

impl Context {
    /// Makes all that the stream has been given into a submission. The caller holds the order.
    pub(crate) fn end_submission(&self) -> Result<u64> {
        let event = self.stream.record()?;
        let mut state = self.progress.0.lock();
        state.submitted += 1;
        let index = state.submitted;
        if state.events.len() == MAX_EVENTS {
            state.events.pop_front();
        }
        state.events.push_back((index, event));
        drop(state);
        self.stream.flush().map(|()| index)
    }

    pub(crate) fn poll(&self, poll: PollType<u64>) -> Result<PollStatus, PollError> {
        let submitted = self.progress.submitted();
        let (target, timeout) = match poll {
            PollType::Wait { submission_index: index, timeout } => {
                (index.unwrap_or(submitted), timeout)
            }
            PollType::Poll => (0, None),
        };
        if target > submitted {
            return Err(PollError::WrongSubmissionIndex(target, submitted));
        }
        if let Err(failure) = self.wait(target, timeout).and_then(|()| self.look()) {
            self.lose(&failure);
        }
        let ended = self.call_waiters();
        self.errors.announce_loss();
        match poll {
            _ if ended >= self.progress.submitted() => Ok(PollStatus::QueueEmpty),
            _ if ended < target => Err(PollError::Timeout),
            PollType::Wait { .. } => Ok(PollStatus::WaitSucceeded),
            PollType::Poll => Ok(PollStatus::Poll),
        }
    }

    /// Once the queue is gone, callbacks do not wait for a poll.
    pub(crate) fn call_last_waiters(&self) {
        if self.is_queue_dropped.load(Ordering::SeqCst) && self.progress.has_waiters() {
            self.poll(PollType::wait_indefinitely()).ok();
        }
    }

    fn wait(&self, index: u64, timeout: Option<Duration>) -> Result<()> {
        let has_ended = index <= self.progress.0.lock().ended;
        if !has_ended
            && !self.errors.is_lost()
            && let Some((index, event)) = self.progress.unfinished_from(index)
        {
            match timeout.map_or_else(|| event.wait(), |timeout| event.wait_timeout(timeout)) {
                Ok(()) => self.progress.note_ended(index),
                Err(error) if error.kind() == ErrorKind::Timeout => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }

    /// Learns how far the stream has come, without waiting.
    fn look(&self) -> Result<()> {
        while let Some((index, event)) = self.progress.unfinished_from(0)
            && event.is_done()?
        {
            self.progress.note_ended(index);
        }
        if self.device.is_lost() {
            let reason = self.stream.is_done().err();
            return Err(reason.unwrap_or_else(|| Error::new(ErrorKind::DeviceLost, "it is gone")));
        }
        Ok(())
    }

    /// Calls the callbacks that are due, and gives the last submission that has ended.
    fn call_waiters(&self) -> u64 {
        let is_lost = self.errors.is_lost();
        let mut state = self.progress.0.lock();
        let ended = if is_lost { u64::MAX } else { state.ended };
        let (mut mapped, mut done) = (Vec::new(), Vec::new());
        while let Some(due) = state.waiters.first_entry().filter(|it| *it.key() <= ended) {
            for waiter in due.remove() {
                match waiter {
                    // Under the lock, so that no other thread's poll returns before it is mapped.
                    Waiter::Mapping(buffer) => mapped.extend(buffer.finish_mapping(ended, is_lost)),
                    Waiter::WorkDone(callback) => done.push(callback),
                }
            }
        }
        drop(state);
        for (callback, result) in mapped {
            if let Err(failure) = &result {
                self.lose(failure);
            }
            callback(result.map_err(|_| wgpu::BufferAsyncError));
        }
        done.into_iter().for_each(|callback| callback());
        ended
    }
}
