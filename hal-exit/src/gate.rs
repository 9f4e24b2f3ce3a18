//! Counts the threads that are in a driver, and keeps others out once the process exits or in
//! a forked child.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::hooks::{self, Moments};

/// How long [`Gate::enter`] pauses after the gate has closed. The process normally ends well within
/// it, and an exit handler that joins a paused thread is only delayed.
const GRACE: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_micros(200);
const COUNTERS: usize = 16;

// The states of a gate. It only ever moves to a greater one.
const UNUSED: u8 = 0;
const OPEN: u8 = 1;
const CLOSED: u8 = 2;
const INHERITED: u8 = 3;

/// Some of the threads that are inside, on a cache line of its own.
#[repr(align(128))]
struct Counter(AtomicUsize);

thread_local! {
    // None has a destructor, so all work while the thread or the process ends.
    static INSIDE: Cell<*const Gate> = const { Cell::new(std::ptr::null()) };
    static IS_EXITING: Cell<bool> = const { Cell::new(false) };
    static COUNTER: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Stands between a backend and its driver.
pub struct Gate {
    patience: Duration,
    counters: [Counter; COUNTERS],
    state: AtomicU8,
    pub(crate) moments: Moments,
    /// When paused threads may go on. It is set once the closing is over.
    resumes: OnceLock<Instant>,
    queues: Mutex<Vec<Box<dyn Queue>>>,
}

/// A thread's permission to call the driver. An exit waits until it is dropped.
#[must_use = "the thread is inside only while this lives"]
pub struct Pass {
    /// Where the thread is counted, and the gate that it was inside before.
    outermost: Option<(&'static Counter, *const Gate)>,
    _this_thread: PhantomData<*const ()>,
}

impl Gate {
    /// An open gate, which may delay an exit by up to `patience`.
    pub const fn new(patience: Duration) -> Self {
        Self {
            patience,
            counters: [const { Counter(AtomicUsize::new(0)) }; COUNTERS],
            state: AtomicU8::new(UNUSED),
            moments: Moments::new(),
            resumes: OnceLock::new(),
            queues: Mutex::new(Vec::new()),
        }
    }

    /// Enters the gate, or gives `None` once it has closed or if it is [inherited](Self::is_inherited).
    #[inline]
    pub fn try_enter(&'static self) -> Option<Pass> {
        // Counted first, so that either the closing thread sees this one or this one sees it.
        let pass = self.count_thread();
        (self.state_in_use() == OPEN).then_some(pass)
    }

    /// Whether this process is a fork of one that had entered the gate. The driver's threads do not
    /// exist here and its locks may be held for good, so a call into it can hang.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.state.load(Relaxed) == INHERITED
    }

    /// The state, of a gate that counts as used from now on.
    #[inline]
    pub(crate) fn state_in_use(&'static self) -> u8 {
        match self.state.load(SeqCst) {
            UNUSED => self.open(),
            state => state,
        }
    }

    #[cold]
    fn open(&'static self) -> u8 {
        // Listed first, so that no thread is in the driver before a fork would notice.
        hooks::list(self);
        self.state.fetch_max(OPEN, SeqCst).max(OPEN)
    }

    /// Called in a forked child, so it takes no lock.
    #[cfg(unix)]
    pub(crate) fn inherit(&self) {
        self.state.store(INHERITED, SeqCst);
    }

    /// Enters the gate, for a call that has no way to fail. Once the gate has closed, this pauses
    /// every thread but the exiting one, for long enough that the process normally ends first.
    /// An inherited gate lets the call through, so check [`Self::is_inherited`] before it.
    #[inline]
    pub fn enter(&'static self) -> Pass {
        let pass = self.count_thread();
        if pass.is_outermost() && self.state_in_use() == CLOSED {
            drop(pass);
            return self.enter_closed();
        }
        pass
    }

    #[cold]
    fn enter_closed(&'static self) -> Pass {
        if IS_EXITING.get() {
            return Pass { outermost: None, _this_thread: PhantomData };
        }
        std::thread::sleep(self.resumes.wait().saturating_duration_since(Instant::now()));
        self.count_thread()
    }

    #[inline]
    fn count_thread(&'static self) -> Pass {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let before = INSIDE.replace(self);
        let outermost = (!std::ptr::eq(before, self)).then(|| {
            let index = COUNTER.get().unwrap_or_else(|| NEXT.fetch_add(1, Relaxed) % COUNTERS);
            COUNTER.set(Some(index));
            self.counters[index].0.fetch_add(1, SeqCst);
            (&self.counters[index], before)
        });
        Pass { outermost, _this_thread: PhantomData }
    }

    /// Makes an exit wait for the work on `queue`, for as long as the queue lives. `drain` does
    /// that waiting, and gives up at the deadline that it is passed.
    pub fn watch<Q: Send + Sync + 'static>(&self, queue: &Arc<Q>, drain: fn(&Q, Instant)) {
        let mut queues = self.queues.lock();
        // Sweeping only instead of growing keeps this cheap however many come and go.
        if queues.len() == queues.capacity() {
            queues.retain(|queue| queue.is_alive());
            let alive = queues.len();
            queues.reserve(alive);
        }
        queues.push(Box::new(Watched { queue: Arc::downgrade(queue), drain }));
    }

    /// Keeps other threads out, and waits for those inside and for the queues. Only the first call
    /// does anything, and none does in a forked child, which has neither the threads nor the work.
    pub(crate) fn close(&self) {
        if self.state.fetch_max(CLOSED, SeqCst) >= CLOSED {
            return;
        }
        IS_EXITING.set(true);
        let deadline = Instant::now() + self.patience;
        let own = usize::from(std::ptr::eq(INSIDE.get(), self));
        let inside = || self.counters.iter().map(|counter| counter.0.load(SeqCst)).sum::<usize>();
        // An exiting process should start no thread, so this polls.
        let is_empty = loop {
            let is_empty = inside() <= own;
            if is_empty || Instant::now() >= deadline {
                break is_empty;
            }
            std::thread::sleep(POLL_INTERVAL);
        };
        // A thread that is stuck in the driver may hold a lock for which a drain would wait without end.
        if is_empty && let Some(mut queues) = self.queues.try_lock_until(deadline) {
            queues.drain(..).for_each(|queue| queue.drain(deadline));
        }
        self.resumes.get_or_init(|| Instant::now() + GRACE);
    }
}

impl Pass {
    /// Whether other threads count on this pass: the thread was not inside already, and is not the
    /// one that has closed the gate.
    #[inline]
    pub fn is_outermost(&self) -> bool {
        self.outermost.is_some()
    }
}

impl Drop for Pass {
    #[inline]
    fn drop(&mut self) {
        if let Some((counter, before)) = self.outermost {
            counter.0.fetch_sub(1, SeqCst);
            INSIDE.set(before);
        }
    }
}

/// A watched queue of any type.
trait Queue: Send {
    fn is_alive(&self) -> bool;
    fn drain(&self, deadline: Instant);
}

struct Watched<Q> {
    queue: Weak<Q>,
    drain: fn(&Q, Instant),
}

impl<Q: Send + Sync> Queue for Watched<Q> {
    fn is_alive(&self) -> bool {
        self.queue.strong_count() > 0
    }

    fn drain(&self, deadline: Instant) {
        // Leaked, since this may be the last reference, and a release can block in the driver.
        if let Some(queue) = self.queue.upgrade().map(ManuallyDrop::new) {
            (self.drain)(&queue, deadline);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn closing_waits_for_the_threads_inside_and_then_drains_live_queues() {
        static GATE: Gate = Gate::new(Duration::from_secs(600));
        let log = Arc::new(Mutex::new(Vec::new()));
        GATE.watch(&log, |log, _| log.lock().push("drained"));
        GATE.watch(&Arc::new(()), |(), _| panic!("a dropped queue was drained"));

        let pass = GATE.enter();
        let closer = std::thread::spawn(|| GATE.close());
        while GATE.try_enter().is_some() {
            std::thread::yield_now();
        }
        assert!(!GATE.enter().is_outermost(), "a thread that is inside can finish its call");
        log.lock().push("left");
        drop(pass);
        closer.join().unwrap();
        assert_eq!(*log.lock(), ["left", "drained"]);
    }

    #[test]
    fn closing_gives_up_on_a_thread_that_stays_inside() {
        static GATE: Gate = Gate::new(Duration::ZERO);
        let ((entered, has_entered), (leave, may_leave)) = (channel(), channel::<()>());
        let stuck = std::thread::spawn(move || {
            let _pass = GATE.enter();
            entered.send(()).unwrap();
            may_leave.recv().unwrap_err();
        });
        has_entered.recv().unwrap();
        let queue = Arc::new(());
        GATE.watch(&queue, |(), _| panic!("a drain could wait for the stuck thread's locks"));
        GATE.close();
        assert!(GATE.try_enter().is_none());
        assert!(!GATE.enter().is_outermost(), "the exiting thread does not pause");
        drop(leave);
        stuck.join().unwrap();
    }

    #[test]
    #[cfg(unix)]
    fn a_forked_child_is_kept_out_of_the_drivers_that_its_parent_used() {
        static USED: Gate = Gate::new(Duration::from_secs(600));
        static FRESH: Gate = Gate::new(Duration::ZERO);
        drop(USED.enter());
        // SAFETY: the child takes no lock that another thread may hold, and never returns.
        let child = unsafe { libc::fork() };
        if child == 0 {
            USED.close();
            let is_refused = USED.is_inherited() && USED.try_enter().is_none();
            let is_right = is_refused && !FRESH.is_inherited() && FRESH.try_enter().is_some();
            // SAFETY: it ends the child without running the parent's handlers.
            unsafe { libc::_exit(i32::from(!is_right)) }
        }
        let mut status = -1;
        // SAFETY: the status is a live integer.
        assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
        assert_eq!(status, 0);
        assert!(USED.try_enter().is_some(), "the parent goes on");
    }
}
