//! What happens to a stream while nobody calls it: releases, wake-ups, flushes and its closing.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::wait::Until;
use super::{Queue, Timeline};
use crate::error::Error;
use crate::schedule::deadline::Deadline;
use crate::sync::{self, MutexGuard, Ordering, thread_local};

/// Long enough for a batching backend to gather hundreds of launches.
const FLUSH_DELAY: Duration = Duration::from_millis(2);

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    static IS_WATCHER: Cell<bool> = const { Cell::new(false) };
}

/// Work that waits for steps of one stream.
#[derive(Default)]
pub(super) struct Jobs {
    /// By the step's count, then in order of arrival.
    waiting: BTreeMap<(u64, u64), (Until, Job)>,
    arrivals: u64,
    has_watcher: bool,
    is_running: bool,
}

impl Timeline {
    /// Runs `job` once step `count` has come that far: at once if it has, otherwise on a worker.
    pub(super) fn when(self: &Arc<Self>, count: u64, until: Until, job: Job) {
        let mut queue = self.queue.lock();
        if self.has_reached(count, until) {
            drop(queue);
            return job();
        }
        let jobs = &mut queue.jobs;
        jobs.arrivals += 1;
        jobs.waiting.insert((count, jobs.arrivals), (until, job));
        if !std::mem::replace(&mut jobs.has_watcher, true) {
            let timeline = Arc::clone(self);
            sync::spawn(move || timeline.watch());
        }
    }

    fn due_job(&self, jobs: &Jobs) -> Option<(u64, u64)> {
        // Only a failure can make a job due before an earlier one.
        let candidates = if self.has_failed_by(u64::MAX - 1) { usize::MAX } else { 1 };
        let mut waiting = jobs.waiting.iter().take(candidates);
        waiting.find(|((count, _), (until, _))| self.has_reached(*count, *until)).map(|job| *job.0)
    }

    fn watch(&self) {
        IS_WATCHER.with(|flag| flag.set(true));
        let mut queue = self.queue.lock();
        while !queue.jobs.waiting.is_empty() {
            if let Some(key) = self.due_job(&queue.jobs) {
                let job = queue.jobs.waiting.remove(&key).map(|(_, job)| job);
                queue.jobs.is_running = true;
                // A waker or a release hook that panics must not strand the other jobs.
                MutexGuard::unlocked(&mut queue, || {
                    if let Err(payload) = catch_unwind(AssertUnwindSafe(|| job.map(|job| job()))) {
                        let error = Error::panicked("a waker or a release", payload);
                        tracing::warn!(%error);
                    }
                });
                queue.jobs.is_running = false;
                self.changed.notify_all();
                continue;
            }
            // Always the oldest mark, since a job for it may arrive during the wait.
            let ended = self.ended();
            match self.mark_covering(&mut queue, ended + 1) {
                Some(mark) => {
                    let wait = || self.wait_for_mark(&mark, Deadline::Never);
                    let _ = MutexGuard::unlocked(&mut queue, wait);
                }
                None if self.ended() == ended => self.changed.wait(&mut queue),
                None => {}
            }
        }
        queue.jobs.has_watcher = false;
        IS_WATCHER.with(|flag| flag.set(false));
    }

    /// Returns once the jobs for steps known to have ended have run, or the time is up.
    pub(crate) fn finish_due_jobs(&self, deadline: Deadline) {
        if IS_WATCHER.with(Cell::get) {
            return;
        }
        let mut queue = self.queue.lock();
        while (queue.jobs.is_running || self.due_job(&queue.jobs).is_some())
            && deadline.sleep(&self.changed, &mut queue).is_ok()
        {}
    }

    /// Sees to it that the backend is flushed, unless an event does that first.
    pub(super) fn flush_soon(self: &Arc<Self>, queue: &mut Queue) {
        queue.unflushed = true;
        if !std::mem::replace(&mut queue.has_flusher, true) {
            let timeline = Arc::clone(self);
            sync::spawn(move || timeline.flush_while_busy());
        }
    }

    fn flush_while_busy(&self) {
        let mut seen = self.issued();
        loop {
            std::thread::sleep(FLUSH_DELAY);
            let mut guard = self.queue.lock();
            let queue = &mut *guard;
            if queue.unflushed {
                if let Some(native) = &mut queue.native {
                    native.flush();
                    queue.unflushed = false;
                }
            } else if seen == self.issued() {
                queue.has_flusher = false;
                return;
            }
            seen = self.issued();
        }
    }

    /// Releases the native stream once its work has ended. No more work may be queued.
    pub(crate) fn close(self: &Arc<Self>) {
        self.hide();
        self.queue.lock().closing = true;
        let (tail, timeline) = (self.tail(), Arc::clone(self));
        // Closing an idle stream here and now leaves nothing behind at the process's exit.
        tail.poll_ended();
        self.when(tail.count, Until::Ended, Box::new(move || timeline.dismantle()));
    }

    fn dismantle(&self) {
        // Buffers may ask for outcomes long after this, and reliances can form cycles.
        let last_unfailed = self.failed_from.load(Ordering::Acquire) - 1;
        let _ = self.resolve_status(self.ended().min(last_unfailed));
        let mut queue = self.queue.lock();
        queue.unflushed = false;
        queue.backlog.shrink_to_fit();
        queue.peers.clear();
        let remains =
            (std::mem::take(&mut queue.reliances), queue.track.take(), queue.native.take());
        drop(queue);
        drop(remains);
    }
}
