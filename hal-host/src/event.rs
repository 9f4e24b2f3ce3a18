//! How far a stream's thread has come, and events as positions in that.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use hal_core::backend::{Fault, Status};
use hal_core::{Error, Event, Result};

use crate::lock::{lock, unpoisoned};

/// Spins briefly, since sleeping and waking cost more than most small commands. Once one side of a
/// stream sleeps, the other has to outlast its waking, or from then on both sleep at every step.
pub(crate) fn spin_until(is_ready: impl Fn() -> bool) -> bool {
    const SPINS: usize = 256;
    const PATIENCE: Duration = Duration::from_micros(50);
    static IS_ALONE: LazyLock<bool> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from) == 1);
    let mut start = None;
    loop {
        for _ in 0..SPINS {
            std::hint::spin_loop();
            if is_ready() {
                return true;
            }
        }
        if *IS_ALONE || start.get_or_insert_with(Instant::now).elapsed() >= PATIENCE {
            return false;
        }
    }
}

pub(crate) struct Progress {
    /// The number of tasks that have ended.
    ended: AtomicU64,
    /// The lowest position that a sleeper waits for.
    wanted: AtomicU64,
    /// The first failure and its position.
    fault: OnceLock<(u64, Fault)>,
    sleepers: Mutex<()>,
    advanced: Condvar,
}

impl Progress {
    pub(crate) fn new() -> Self {
        Self {
            ended: AtomicU64::new(0),
            wanted: AtomicU64::new(u64::MAX),
            fault: OnceLock::new(),
            sleepers: Mutex::new(()),
            advanced: Condvar::new(),
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.fault.get().is_some()
    }

    /// Ends the task at `position`, counted from 1.
    pub(crate) fn end(&self, position: u64, outcome: Result<(), Fault>) {
        if let Err(fault) = outcome {
            self.fault.get_or_init(|| (position, fault));
        }
        // Sequentially consistent, so that this sees `wanted` or the sleeper sees `ended`.
        self.ended.store(position, Ordering::SeqCst);
        if self.wanted.load(Ordering::SeqCst) <= position {
            let _sleepers = lock(&self.sleepers);
            self.wanted.store(u64::MAX, Ordering::SeqCst);
            self.advanced.notify_all();
        }
    }

    fn has_reached(&self, position: u64) -> bool {
        self.ended.load(Ordering::SeqCst) >= position
    }

    pub(crate) fn sleep_until(&self, position: u64, deadline: Option<Instant>) {
        if self.has_reached(position) || spin_until(|| self.has_reached(position)) {
            return;
        }
        let mut sleepers = lock(&self.sleepers);
        loop {
            self.wanted.fetch_min(position, Ordering::SeqCst);
            if self.has_reached(position) {
                return;
            }
            sleepers = match deadline.map(|at| at.saturating_duration_since(Instant::now())) {
                Some(Duration::ZERO) => return,
                Some(remaining) => unpoisoned(self.advanced.wait_timeout(sleepers, remaining)).0,
                None => unpoisoned(self.advanced.wait(sleepers)),
            };
        }
    }

    pub(crate) fn wait(&self, position: u64) -> Result<(), Fault> {
        self.sleep_until(position, None);
        self.outcome(position)
    }

    fn outcome(&self, position: u64) -> Result<(), Fault> {
        let fault = self.fault.get().filter(|(at, _)| *at <= position);
        fault.map_or(Ok(()), |(_, fault)| Err(fault.clone()))
    }
}

pub(crate) struct HostEvent {
    pub(crate) progress: Arc<Progress>,
    pub(crate) position: u64,
    pub(crate) reached_at: OnceLock<Instant>,
}

// SAFETY: `ended` is stored after a task's last access, and loaded before its outcome is given.
unsafe impl Event for HostEvent {
    fn query(&self) -> Status {
        if !self.progress.has_reached(self.position) {
            return Status::Pending;
        }
        self.progress.outcome(self.position).map_or_else(Status::Failed, |()| Status::Succeeded)
    }

    fn wait(&self) -> Result<(), Fault> {
        self.progress.wait(self.position)
    }

    fn wait_timeout(&self, timeout: Duration) -> Status {
        self.progress.sleep_until(self.position, Instant::now().checked_add(timeout));
        self.query()
    }

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        let start = (start as &dyn Any).downcast_ref::<Self>();
        match (start.and_then(|start| start.reached_at.get()), self.reached_at.get()) {
            (Some(start), Some(end)) => Ok(end.saturating_duration_since(*start)),
            _ => Err(Error::invalid("both events must be timed host events that have ended")),
        }
    }
}
