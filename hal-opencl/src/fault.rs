//! Makes memory safe before a failure is reported.
//!
//! After a command ends abnormally, OpenCL promises nothing about its context. An event can then
//! fail while commands before it still run, on its own queue or on one that it waited for. A
//! reported failure lets `hal-core` free the memory of all those commands, so two things come first:
//!
//! 1. The fault is noted, and from then on every stream skips its commands. Busy streams therefore
//!    cannot keep the next step from ending.
//! 2. Every queue of the context is drained. One pass over them is a *round*.
//!
//! A command may slip in just as the fault is noted. So each event notes how many rounds had
//! started when it was recorded, and its failure is reported only after a later round has ended.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};

use hal_core::{Error, ErrorKind};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// What a round needs of a queue.
pub(crate) trait Queue: Send + Sync + 'static {
    /// Blocks until nothing that is queued so far can touch memory, even after a fault.
    fn wait_until_idle(&self);
}

/// The fault state of one context.
#[derive(Default)]
pub(crate) struct Faults {
    first: OnceLock<Error>,
    /// The live queues, by their addresses.
    queues: Mutex<FxHashMap<usize, Weak<dyn Queue>>>,
    rounds_started: AtomicU64,
    /// The number of the latest round that has ended, counting from 1.
    round_ended: AtomicU64,
    /// Whether a thread is running a round on behalf of queries.
    has_helper: AtomicBool,
}

/// The number of rounds that had started at some moment. Any later round covers the commands that
/// were queued before that moment.
#[derive(Clone, Copy)]
pub(crate) struct Epoch(u64);

impl Faults {
    pub(crate) fn add<Q: Queue>(&self, queue: &Arc<Q>) {
        self.queues.lock().insert(Arc::as_ptr(queue).addr(), Arc::<Q>::downgrade(queue));
    }

    pub(crate) fn remove(&self, queue: &impl Queue) {
        self.queues.lock().remove(&std::ptr::from_ref(queue).addr());
    }

    /// The error for work that comes after a fault, if there has been one.
    #[inline]
    pub(crate) fn first(&self) -> Option<&Error> {
        self.first.get()
    }

    pub(crate) fn note(&self, error: &Error) {
        self.first.get_or_init(|| error.clone().with_kind(ErrorKind::DeviceLost));
    }

    pub(crate) fn epoch(&self) -> Epoch {
        Epoch(self.rounds_started.load(SeqCst))
    }

    /// Blocks until all commands queued before `epoch` have ended.
    pub(crate) fn settle(&self, epoch: Epoch) {
        if self.is_settled(epoch) {
            return;
        }
        let round = self.rounds_started.fetch_add(1, SeqCst) + 1;
        let queues: Vec<_> = self.queues.lock().values().cloned().collect();
        queues.iter().filter_map(Weak::upgrade).for_each(|queue| queue.wait_until_idle());
        self.round_ended.fetch_max(round, SeqCst);
    }

    /// Says whether all commands queued before `epoch` have ended, and starts a round on another
    /// thread if that is not known. OpenCL has no query for an idle queue.
    pub(crate) fn poll(self: &Arc<Self>, epoch: Epoch) -> bool {
        if !self.is_settled(epoch) && !self.has_helper.swap(true, SeqCst) {
            let faults = Arc::clone(self);
            let help = move || {
                faults.settle(epoch);
                faults.has_helper.store(false, SeqCst);
            };
            let thread = std::thread::Builder::new().name("opencl-settle".into());
            if thread.spawn(help.clone()).is_err() {
                // A late answer is better than none.
                help();
            }
        }
        self.is_settled(epoch)
    }

    fn is_settled(&self, epoch: Epoch) -> bool {
        self.round_ended.load(SeqCst) > epoch.0
    }
}
