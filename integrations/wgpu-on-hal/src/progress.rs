//! Which submissions have ended, and the callbacks that wait for them.
//!
//! As in native wgpu, callbacks run only within `Device::poll` and `Queue::submit`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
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
        let waited = match poll {
            PollType::Wait { submission_index: Some(index), .. } if index > submitted => {
                return Err(PollError::WrongSubmissionIndex(index, submitted));
            }
            PollType::Wait { submission_index, timeout } => {
                self.wait(submission_index.unwrap_or(submitted), timeout)
            }
            PollType::Poll => Ok(()),
        };
        let is_late = waited.as_ref().is_err_and(|error| error.kind() == ErrorKind::Timeout);
        let waited = if is_late { Ok(()) } else { waited };
        if let Err(failure) = waited.and_then(|()| self.look()) {
            self.lose(&failure);
        }
        let is_idle = self.call_waiters();
        match poll {
            _ if is_idle => Ok(PollStatus::QueueEmpty),
            _ if is_late => Err(PollError::Timeout),
            PollType::Wait { .. } => Ok(PollStatus::WaitSucceeded),
            PollType::Poll => Ok(PollStatus::Poll),
        }
    }

    fn wait(&self, index: u64, timeout: Option<Duration>) -> Result<()> {
        let has_ended = index <= self.progress.0.lock().ended;
        if !has_ended
            && !self.errors.is_lost()
            && let Some((index, event)) = self.progress.unfinished_from(index)
        {
            timeout.map_or_else(|| event.wait(), |timeout| event.wait_timeout(timeout))?;
            self.progress.note_ended(index);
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

    /// Calls the callbacks that are due, and tells whether all submissions have ended.
    fn call_waiters(&self) -> bool {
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
        let is_idle = ended >= state.submitted;
        drop(state);
        for (callback, result) in mapped {
            if let Err(failure) = &result {
                self.lose(failure);
            }
            callback(result.map_err(|_| wgpu::BufferAsyncError));
        }
        done.into_iter().for_each(|callback| callback());
        is_idle
    }
}
