//! What happens when steps end while nobody waits: releases, wake-ups and the stream's closing.
//!
//! A *job* waits for a step. While a timeline has jobs, a worker called its *watcher* waits for one
//! fence after another and runs those that have become due.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Timeline;
use super::native::call_backend;
use super::queue::{Locked, Native};
use super::wait::Until;
use crate::error::Result;
use crate::schedule::deadline::Deadline;
use crate::schedule::errand;
use crate::sync::{Ordering, Worker, catch_panic, log, thread_local};

/// How long the drop of an idle stream waits for the driver to release it.
const PATIENCE_WITH_CLOSING: Duration = Duration::from_millis(50);

type Job = Box<dyn FnOnce() + Send>;

/// The step's count, then the order of arrival.
type JobKey = (u64, u64);

thread_local! {
    static IS_WATCHER: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(super) struct Jobs {
    /// Indexed by [`Until`].
    waiting: [BTreeMap<JobKey, Job>; 2],
    arrivals: u64,
    has_watcher: bool,
    running: usize,
}

impl Jobs {
    fn add(&mut self, count: u64, until: Until, job: Job) -> JobKey {
        self.arrivals += 1;
        self.waiting[until as usize].insert((count, self.arrivals), job);
        (count, self.arrivals)
    }

    fn is_empty(&self) -> bool {
        self.waiting.iter().all(BTreeMap::is_empty)
    }
}

/// A job that waits for a step's outcome. Dropping this withdraws it.
pub(crate) struct PendingJob(Option<(Arc<Timeline>, JobKey)>);

impl Drop for PendingJob {
    fn drop(&mut self) {
        if let Some((timeline, key)) = self.0.as_ref().filter(|job| !job.0.device.is_inherited()) {
            let mut queue = timeline.queue.lock();
            let _job = queue.jobs.waiting[Until::Decided as usize].remove(key);
            timeline.changed.notify_all();
            drop(queue);
        }
    }
}

impl Timeline {
    /// Runs `job` once step `count` has come that far: at once if it has, otherwise on a worker.
    pub(super) fn when(self: &Arc<Self>, count: u64, until: Until, job: Job) {
        if self.device.is_inherited() {
            // The work, and whatever the job would release, belong to the parent process.
            return std::mem::forget(job);
        }
        let mut queue = self.queue.lock();
        if self.has_reached(count, until) {
            drop(queue);
            return job();
        }
        queue.jobs.add(count, until, job);
        // With no thread now, the next job or the next wait for the stream tries again.
        let _ = self.ensure_watcher(&mut queue);
    }

    /// Runs `job` on a worker once the outcome of step `count` is known without asking a driver.
    pub(super) fn when_resolved(
        self: &Arc<Self>,
        count: u64,
        job: impl FnOnce() + Send + 'static,
    ) -> Result<PendingJob> {
        let timeline = Arc::clone(self);
        let job = move || {
            let _ = timeline.resolve_status(count, Deadline::Never);
            job();
        };
        let mut queue = self.queue.lock();
        if self.has_reached(count, Until::Decided) {
            drop(queue);
            // The watcher may be waiting for a much later step.
            return Worker::reserve().map(|worker| worker.run(job)).map(|()| PendingJob(None));
        }
        let watched = self.ensure_watcher(&mut queue);
        let key = watched.map(|()| queue.jobs.add(count, Until::Decided, Box::new(job)))?;
        Ok(PendingJob(Some((Arc::clone(self), key))))
    }

    fn ensure_watcher(self: &Arc<Self>, queue: &mut Locked<'_>) -> Result<()> {
        if !queue.jobs.has_watcher {
            let timeline = Arc::clone(self);
            Worker::reserve()?.run(move || timeline.watch());
            queue.jobs.has_watcher = true;
        }
        Ok(())
    }

    fn due_job(&self, jobs: &Jobs) -> Option<(JobKey, Until)> {
        let first = |until: Until, from: u64| {
            let (&key, _) = jobs.waiting[until as usize].range((from, 0)..).next()?;
            self.has_reached(key.0, until).then_some((key, until))
        };
        // A failure decides later steps before earlier ones have ended.
        let failed = first(Until::Decided, self.failed_from.load(Ordering::Acquire));
        let due = [first(Until::Ended, 0), first(Until::Decided, 0), failed];
        due.into_iter().flatten().min_by_key(|(key, _)| *key)
    }

    /// Runs one job if one is due, and says whether it did.
    fn run_due_job(&self, queue: &mut Locked<'_>) -> bool {
        let due = self.due_job(&queue.jobs);
        let job = due.and_then(|(key, until)| queue.jobs.waiting[until as usize].remove(&key));
        let Some(job) = job else { return false };
        queue.jobs.running += 1;
        queue.unlocked(|| {
            let was_watcher = IS_WATCHER.with(|flag| flag.replace(true));
            // A waker or a release hook that panics must not strand the other jobs.
            if let Err(error) = catch_panic("a waker or a release", job) {
                log(|| tracing::warn!(%error));
            }
            IS_WATCHER.with(|flag| flag.set(was_watcher));
        });
        queue.jobs.running -= 1;
        self.changed.notify_all();
        true
    }

    fn watch(&self) {
        let mut queue = self.queue.lock();
        while !queue.jobs.is_empty() {
            // Always the oldest fence, since a job for it may arrive during the wait.
            let oldest = self.ended() + 1;
            if self.run_due_job(&mut queue) {
                continue;
            }
            if self.can_fence(&mut queue, oldest) {
                let _ = self.ask_driver(&mut queue, oldest, Deadline::Never);
            } else {
                self.changed.wait(&mut queue);
            }
        }
        queue.jobs.has_watcher = false;
        self.unlist_if_settled(&mut queue);
    }

    /// Returns once the jobs for steps known to have ended have run, or the time is up.
    pub(crate) fn finish_due_jobs(self: &Arc<Self>, deadline: Deadline) {
        if self.device.is_inherited() || IS_WATCHER.try_with(Cell::get).unwrap_or(true) {
            return;
        }
        let mut queue = self.queue.lock();
        while queue.jobs.running > 0 || self.due_job(&queue.jobs).is_some() {
            let has_no_thread = queue.jobs.running == 0 && self.ensure_watcher(&mut queue).is_err();
            if has_no_thread {
                self.run_due_job(&mut queue);
            } else if deadline.sleep(&self.changed, &mut queue).is_err() {
                return;
            }
        }
    }

    /// Leaves the device's list if a wait for the device has nothing to do here, and says so.
    pub(super) fn unlist_if_settled(&self, queue: &mut Locked<'_>) -> bool {
        let is_hidden = self.is_hidden.load(Ordering::Relaxed);
        let done = if is_hidden { self.ended() } else { self.succeeded() };
        let is_settled =
            done == self.accepted() && queue.jobs.is_empty() && queue.jobs.running == 0;
        if is_settled && std::mem::take(&mut queue.is_listed) {
            self.device.unlist(self.id);
        }
        is_settled
    }

    /// Releases the native stream once its work has ended. No more commands may be queued.
    pub(crate) fn close(self: &Arc<Self>) {
        if self.device.is_inherited() {
            return;
        }
        self.hide();
        let (timeline, last) = (Arc::clone(self), self.accepted());
        // An idle stream is gone when this returns, and so leaves nothing for the process's exit.
        errand::run(Deadline::after(Some(PATIENCE_WITH_CLOSING)), move || {
            let _ = timeline.ask_driver(&mut timeline.queue.lock(), last, Deadline::Now);
            timeline.dismantle_when_idle();
        });
    }

    fn dismantle_when_idle(self: &Arc<Self>) {
        let timeline = Arc::clone(self);
        self.when(self.accepted(), Until::Ended, Box::new(move || timeline.dismantle()));
    }

    fn dismantle(self: &Arc<Self>) {
        // Buffers may ask for outcomes long after this, and dependencies can form cycles.
        let last_unfailed = self.failed_from.load(Ordering::Acquire) - 1;
        let _ = self.resolve_status(self.ended().min(last_unfailed), Deadline::Never);
        let mut queue = self.queue.lock();
        while queue.is_lent() {
            self.changed.wait(&mut queue);
        }
        if self.ended() < self.accepted() {
            // A library has returned lent memory since, and its work on that may still run.
            drop(queue);
            return self.dismantle_when_idle();
        }
        queue.is_unflushed = false;
        queue.backlog.shrink_to_fit();
        queue.peers.clear();
        let dependencies = std::mem::take(&mut queue.dependencies);
        let native = std::mem::replace(&mut queue.native, Native::Closed);
        let _ = queue.unlocked(|| {
            call_backend(|| {
                drop(dependencies);
                self.track.get().inspect(|track| track.close());
                drop(native);
            })
        });
        self.unlist_if_settled(&mut queue);
    }
}
