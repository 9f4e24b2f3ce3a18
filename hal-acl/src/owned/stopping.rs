//! Stopping every stream of a context after a fault.
//!
//! A fault halts only the stream on which it happened. ACL then marks the context, so that every
//! wait in it returns the error at once, but the other streams go on with the work that they hold.
//! `hal-core` takes a failed event to mean that all work before it has ended, including the work
//! of the streams that it waited for, and frees memory accordingly. So a failure is reported only
//! after all streams have been aborted, or destroyed where the product cannot abort. The graphs
//! that they were replaying are destroyed too, since those run on inner streams of their own.
//!
//! One thread at a time does the stopping, and the others wait for it. Stopping blocks, so a query
//! or a timed wait starts a thread for it, and answers "pending" until that is done.
//!
//! A stream that cannot be aborted and is lent to foreign work cannot be destroyed until that work
//! returns. The foreign work may itself be waiting for a failure to be reported, so such a stream
//! holds back only the reports that may cover its work.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Queue;
use crate::fork;

/// How often a waiting thread looks whether foreign work has given its stream back.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// The streams of one context that may have work.
#[derive(Default)]
pub(super) struct Running {
    state: Mutex<State>,
    round_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// By the queue's address.
    queues: HashMap<usize, Weak<Queue>>,
    /// A [`Round`] has taken queues out, and may not have stopped them yet.
    is_stopping: bool,
}

impl Running {
    pub(super) fn add(&self, queue: &Arc<Queue>) {
        self.state.lock().queues.insert(Arc::as_ptr(queue).addr(), Arc::downgrade(queue));
    }

    pub(super) fn remove(&self, queue: &Queue) {
        self.state.lock().queues.remove(&std::ptr::from_ref(queue).addr());
    }

    pub(super) fn queues(&self) -> Vec<Arc<Queue>> {
        self.state.lock().queues.values().filter_map(Weak::upgrade).collect()
    }

    /// Stops the streams, and says whether that was done by the deadline. `reporter` is the stream
    /// whose work is about to be reported as ended, if any. The context must have failed, and the
    /// calling thread must hold no stream open, other than a lent one.
    pub(super) fn stop(
        self: &Arc<Self>,
        reporter: Option<&Queue>,
        deadline: Option<Instant>,
    ) -> bool {
        if fork::is_child() {
            return true;
        }
        let is_covered = |queue: &Arc<Queue>| {
            reporter.is_some_and(|reporter| std::ptr::eq(reporter, &**queue) || queue.is_awaited())
        };
        loop {
            // Declared first, since dropping the last reference to a queue takes the lock.
            let queues: Vec<_>;
            let mut state = self.state.lock();
            if !state.is_stopping {
                queues = state.queues.values().filter_map(Weak::upgrade).collect();
                if queues.iter().any(|queue| queue.can_stop_now()) {
                    self.start_round(state, queues, deadline.is_some());
                    continue;
                }
                if !queues.iter().any(is_covered) {
                    return true;
                }
            }
            let now = Instant::now();
            let left = deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(now));
            if left.is_zero() {
                return false;
            }
            self.round_ended.wait_for(&mut state, left.min(POLL_INTERVAL));
        }
    }

    fn start_round(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, State>,
        queues: Vec<Arc<Queue>>,
        in_background: bool,
    ) {
        // Taken out first, so that a queue which gets more work meanwhile can add itself again.
        *state = State { queues: HashMap::new(), is_stopping: true };
        drop(state);
        let round = Round { running: Arc::clone(self), queues };
        if !in_background {
            return round.run();
        }
        let (sender, receiver) = std::sync::mpsc::channel();
        let thread = std::thread::Builder::new().name("hal-acl-stop".into());
        // If no thread starts, the receiver is gone and the round comes back to run here. A late
        // answer is better than a poll that never sees the failure.
        drop(thread.spawn(move || receiver.recv().map(Round::run)));
        if let Err(unsent) = sender.send(round) {
            unsent.0.run();
        }
    }
}

/// One attempt to stop each of some queues.
struct Round {
    running: Arc<Running>,
    /// Those that have not been tried yet.
    queues: Vec<Arc<Queue>>,
}

impl Round {
    fn run(mut self) {
        while let Some(queue) = self.queues.last() {
            if !queue.stop() {
                self.running.add(queue);
            }
            self.queues.pop();
        }
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        // Queues are left only after a panic, such as a `tracing` subscriber's.
        self.queues.drain(..).for_each(|queue| self.running.add(&queue));
        self.running.state.lock().is_stopping = false;
        self.running.round_ended.notify_all();
    }
}
