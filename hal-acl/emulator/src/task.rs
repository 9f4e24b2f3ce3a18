//! Queued work.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::abi::{Address, Callback, Handle};
use crate::failure::Result;
use crate::memory::Span;

/// One recording of an event.
#[derive(Default)]
pub(crate) struct Record {
    /// Unset while a wait is ahead of the record, which only resettable events allow.
    pub(crate) source: OnceLock<Source>,
    pub(crate) outcome: OnceLock<Outcome>,
}

#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub(crate) context: Handle,
    pub(crate) stream: Handle,
    pub(crate) position: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Reached(Instant),
    Aborted,
    /// Dropped because its stream or its device failed.
    Dropped,
}

#[derive(Clone, Copy)]
pub(crate) struct HostCall {
    pub(crate) function: Callback,
    pub(crate) data: Address,
}

pub(crate) type Job = Box<dyn Fn(&Ticket) -> Result + Send + Sync>;

pub(crate) enum Work {
    /// A copy, a fill, a kernel or a replay.
    Run(Job),
    Record {
        record: Arc<Record>,
        holds_slot: bool,
    },
    Wait {
        record: Arc<Record>,
        timeout: Option<Duration>,
    },
    HostFunction(HostCall),
    /// A callback for the thread that loops on `aclrtProcessReport`.
    Report {
        call: HostCall,
        thread: u64,
        blocking: bool,
    },
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Read,
    Write,
    /// The memory must stay alive, but what happens to it is unknown.
    Hold,
}

/// A task before it has a place in a stream.
pub(crate) struct Request {
    pub(crate) label: &'static str,
    pub(crate) work: Work,
    pub(crate) uses: Vec<(Span, Use)>,
    pub(crate) binary: Option<Handle>,
    /// The graph that it replays.
    pub(crate) graph: Option<Handle>,
    /// Whether it needs the one callback thread of its context.
    pub(crate) on_callback_thread: bool,
    /// The host memory that CANN holds for the task until it has run.
    pub(crate) staged_bytes: usize,
}

impl Request {
    pub(crate) fn new(label: &'static str, work: Work) -> Self {
        let on_callback_thread = matches!(work, Work::HostFunction(_));
        let uses = Vec::new();
        Self { label, work, uses, binary: None, graph: None, on_callback_thread, staged_bytes: 0 }
    }

    pub(crate) fn run(
        label: &'static str,
        uses: Vec<(Span, Use)>,
        job: impl Fn(&Ticket) -> Result + Send + Sync + 'static,
    ) -> Self {
        Self { uses, ..Self::new(label, Work::Run(Box::new(job))) }
    }
}

/// What running work knows about itself.
pub(crate) struct Ticket {
    pub(crate) device: usize,
    cancelled: AtomicBool,
}

impl Ticket {
    pub(crate) fn new(device: usize) -> Self {
        Self { device, cancelled: AtomicBool::new(false) }
    }

    /// Called under the machine's lock, so cancelled work never touches memory again.
    pub(crate) fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }
}

pub(crate) struct Task {
    /// Shared, since every replay of a graph runs the same requests.
    pub(crate) request: Arc<Request>,
    pub(crate) ticket: Ticket,
    pub(crate) position: u64,
    pub(crate) due: Instant,
}

/// A callback on its way to a subscribed thread.
pub(crate) struct Report {
    pub(crate) call: HostCall,
    pub(crate) thread: u64,
    /// The stream that waits for it, if it blocks one.
    pub(crate) holds: Option<Handle>,
    pub(crate) done: Arc<OnceLock<()>>,
}
