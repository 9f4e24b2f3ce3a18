//! Threads for jobs that block.
//!
//! Every job has a thread to itself, because one job may wait for another. A caller reserves the
//! thread first, and so learns of a shortage while it can still refuse or do the work another way.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::{Duration, Instant};

use super::lock::{Condvar, SpinMutex};
use super::process::Process;
use super::rank;
use super::unwind::catch_panic;
use crate::error::{Error, ErrorKind, Result};

/// How long a thread without work stays, so that a run of callbacks starts only one.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Roster {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    /// Threads that are not running a job.
    idle: usize,
    /// How many of those are promised to a [`Worker`] or to a job in `jobs`.
    promised: usize,
    running: usize,
}

struct Workers {
    owner: Process,
    roster: SpinMutex<Roster, rank::Workers>,
    job_added: Condvar,
    job_ended: Condvar,
}

impl Workers {
    /// This process's workers. A forked child has none of its parent's, and starts afresh.
    fn get() -> &'static Self {
        static CURRENT: AtomicPtr<Workers> = AtomicPtr::new(std::ptr::null_mut());
        loop {
            let known = CURRENT.load(Ordering::Acquire);
            // SAFETY: the pointer is null or comes from the box below, which is never freed.
            match unsafe { known.as_ref() } {
                Some(workers) if workers.owner.is_current() => return workers,
                _ => {}
            }
            let (roster, job_added, job_ended) = Default::default();
            let new = Self { owner: Process::current(), roster, job_added, job_ended };
            let new = Box::into_raw(Box::new(new));
            if CURRENT.compare_exchange(known, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: another thread was first, so nobody else has seen this box.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }

    fn work(&self) {
        let mut roster = self.roster.lock();
        let mut idle_since = Instant::now();
        loop {
            if let Some(job) = roster.jobs.pop_front() {
                (roster.idle, roster.promised) = (roster.idle - 1, roster.promised - 1);
                roster.running += 1;
                let _ = roster.unlocked(|| catch_panic("a job", job));
                (roster.idle, roster.running) = (roster.idle + 1, roster.running - 1);
                self.job_ended.notify_all();
                idle_since = Instant::now();
            } else if idle_since.elapsed() >= LINGER && roster.idle > roster.promised {
                roster.idle -= 1;
                return;
            } else {
                self.job_added.wait_for(&mut roster, LINGER);
            }
        }
    }
}

/// Waits until no callback or release is left for this crate's threads, on any device, and says
/// whether that happened within `timeout`.
///
/// Dropping a handle never waits, so what it held may be released a little later. A process can
/// exit at any time. Call this first only under a leak checker, or if release hooks must have run,
/// for example because they need an interpreter that is about to shut down.
pub fn wait_for_background_work(timeout: Duration) -> bool {
    let (workers, start) = (Workers::get(), Instant::now());
    let mut roster = workers.roster.lock();
    while roster.running + roster.jobs.len() > 0 {
        match timeout.saturating_sub(start.elapsed()) {
            Duration::ZERO => return false,
            remaining => workers.job_ended.wait_for(&mut roster, remaining),
        }
    }
    true
}

/// A thread that is promised to one job.
#[must_use = "the thread stays promised until it is given its job"]
pub(crate) struct Worker(&'static Workers);

impl Worker {
    /// Takes an idle thread or starts one. Fails with [`Exhausted`](ErrorKind::Exhausted) if the
    /// system has none to give.
    pub(crate) fn reserve() -> Result<Self> {
        let workers = Workers::get();
        let mut roster = workers.roster.lock();
        roster.promised += 1;
        if roster.idle < roster.promised {
            roster.idle += 1;
            let thread = std::thread::Builder::new().name("hal-worker".into());
            if let Err(cause) = roster.unlocked(|| thread.spawn(|| workers.work())) {
                (roster.idle, roster.promised) = (roster.idle - 1, roster.promised - 1);
                let message = format!("no thread for queued work: {cause}");
                return Err(Error::new(ErrorKind::Exhausted, message));
            }
        }
        Ok(Self(workers))
    }

    pub(crate) fn run(self, job: impl FnOnce() + Send + 'static) {
        self.0.roster.lock().jobs.push_back(Box::new(job));
        self.0.job_added.notify_one();
    }
}
