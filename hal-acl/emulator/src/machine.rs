//! The state of all devices, behind one lock. No user code runs under it.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::abi::*;
use crate::config::CONFIG;
use crate::failure::{Failure, Result, Violation};
use crate::graph::{CapturedRecord, Graph};
use crate::locks::{FairMutex, Signal};
use crate::memory::{Space, Span};
use crate::task::{Outcome, Record, Report, Task, Use, Work};

/// Of a queue's 2048 slots, the runtime keeps a few for itself.
pub(crate) const USABLE_SLOTS: usize = 2040;

thread_local! {
    pub(crate) static CURRENT_CONTEXT: Cell<Handle> = const { Cell::new(0) };
}

#[derive(Default)]
pub(crate) struct Device {
    pub(crate) bytes_used: usize,
    pub(crate) streams: usize,
    pub(crate) event_slots: usize,
    pub(crate) peers: BTreeSet<usize>,
    /// The default context, and how often `aclrtSetDevice` retained it.
    pub(crate) default_context: Option<(Handle, usize)>,
    pub(crate) lost: Option<Failure>,
}

#[derive(Default)]
pub(crate) struct Context {
    pub(crate) device: usize,
    pub(crate) default_stream: Handle,
    pub(crate) is_default: bool,
    pub(crate) stops_on_failure: bool,
    /// The sticky failure, from stop mode or a lost device.
    pub(crate) failure: Option<Failure>,
    pub(crate) callback_thread_busy: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Callbacks {
    HostFunctions,
    Subscribed(u64),
}

#[derive(Default)]
pub(crate) struct Stream {
    pub(crate) context: Handle,
    pub(crate) device: usize,
    pub(crate) flags: u32,
    /// Unfinished tasks, the running one included.
    pub(crate) queue: VecDeque<Arc<Task>>,
    pub(crate) submitted: u64,
    /// Tasks up to this position run without delay, because somebody waits for them.
    pub(crate) hurried: u64,
    pub(crate) in_user_code: bool,
    pub(crate) aborts: u64,
    /// The failure that the next synchronisation reports, in continue mode.
    pub(crate) failure: Option<Failure>,
    pub(crate) callbacks: Option<Callbacks>,
    /// The graph that takes its tasks for now.
    pub(crate) captured_into: Option<Handle>,
    /// It runs a graph's tasks, and the program does not know it.
    pub(crate) is_inner: bool,
    pub(crate) worker: Option<JoinHandle<()>>,
    pub(crate) wake: Arc<Signal>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EventKind {
    Plain,
    /// From `aclrtCreateEventWithFlag` with `ACL_EVENT_SYNC`.
    Resettable,
    Flagged,
    Ex,
}

#[derive(Clone)]
pub(crate) struct Event {
    pub(crate) kind: EventKind,
    pub(crate) flags: u32,
    pub(crate) device: usize,
    pub(crate) latest: Option<Arc<Record>>,
    /// Set if its latest recording was captured.
    pub(crate) captured: Option<CapturedRecord>,
}

#[derive(Default)]
pub(crate) struct Machine {
    pub(crate) devices: Vec<Device>,
    pub(crate) contexts: BTreeMap<Handle, Context>,
    pub(crate) destroyed_contexts: BTreeSet<Handle>,
    pub(crate) streams: BTreeMap<Handle, Stream>,
    /// The streams that have unfinished tasks, so that idle ones cost a free nothing.
    pub(crate) busy_streams: BTreeSet<Handle>,
    pub(crate) events: BTreeMap<Handle, Event>,
    pub(crate) graphs: BTreeMap<Handle, Graph>,
    pub(crate) space: Space,
    pub(crate) pinned_bytes: usize,
    pub(crate) reports: VecDeque<Report>,
    pub(crate) wait_timeout: Option<Duration>,
    pub(crate) kernel_timeout: Option<Duration>,
    /// Codes for the next copy, fill or kernel of a stream; stream 0 stands for any.
    pub(crate) task_faults: BTreeMap<Handle, i32>,
    waiters: usize,
}

static MACHINE: LazyLock<FairMutex<Machine>> = LazyLock::new(|| {
    let devices = CONFIG.devices.iter().map(|_| Device::default()).collect();
    FairMutex::new(Machine { devices, ..Machine::default() })
});
static CHANGED: Signal = Signal::new();

pub(crate) fn new_handle() -> Handle {
    static NEXT: AtomicUsize = AtomicUsize::new(0x00AC << 48);
    NEXT.fetch_add(16, Relaxed)
}

/// The failure for an unknown handle. On real hardware it is a dangling pointer.
pub(crate) fn stale(what: &str, handle: Handle) -> Failure {
    if handle == 0 {
        return failure!(INVALID_PARAM, "the {what} is NULL");
    }
    Violation::StaleHandle.refuse(INVALID_HANDLE, format!("{handle:#x} is no live {what}"))
}

/// The locked machine. The guard is absent only while its thread waits.
pub(crate) struct Locked(Option<MutexGuard<'static, Machine>>);

pub(crate) fn lock() -> Locked {
    Locked(Some(MACHINE.lock()))
}

impl Deref for Locked {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        self.0.as_ref().expect("the lock is held")
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Machine {
        self.0.as_mut().expect("the lock is held")
    }
}

impl Locked {
    pub(crate) fn sleep(&mut self, signal: &Signal, timeout: Option<Duration>) {
        signal.sleep(self.0.take().expect("the lock is held"), timeout);
        *self = lock();
    }

    /// Waits until `done` holds, and says whether it did in time.
    pub(crate) fn wait_until(
        &mut self,
        timeout: Option<Duration>,
        mut done: impl FnMut(&mut Machine) -> bool,
    ) -> bool {
        let start = Instant::now();
        while !done(self) {
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            if left == Some(Duration::ZERO) {
                return false;
            }
            self.waiters += 1;
            self.sleep(&CHANGED, left);
            self.waiters -= 1;
        }
        true
    }

    pub(crate) fn unlocked<T>(&mut self, action: impl FnOnce() -> T) -> T {
        self.0 = None;
        let result = action();
        *self = lock();
        result
    }
}

impl Machine {
    /// Wakes everybody in [`Locked::wait_until`].
    pub(crate) fn announce(&self) {
        if self.waiters > 0 {
            CHANGED.raise();
        }
    }

    pub(crate) fn device_index(&self, id: impl Into<i64>) -> Result<usize> {
        let (id, count) = (id.into(), self.devices.len());
        let index = usize::try_from(id).ok().filter(|index| *index < count);
        index.ok_or_else(|| failure!(INVALID_DEVICEID, "device {id} is not among the {count}"))
    }

    pub(crate) fn current_context(&self) -> Result<(Handle, &Context)> {
        let handle = CURRENT_CONTEXT.get();
        let context = self.contexts.get(&handle).map(|context| (handle, context));
        context.ok_or_else(|| failure!(CONTEXT_NULL, "this thread has no current context"))
    }

    /// The current context's device, unless it is lost.
    pub(crate) fn current_device(&self) -> Result<usize> {
        let device = self.current_context()?.1.device;
        self.devices[device].lost.clone().map_or(Ok(device), Err)
    }

    pub(crate) fn check_context(&self, context: Handle) -> Result {
        self.contexts.get(&context).and_then(|found| found.failure.clone()).map_or(Ok(()), Err)
    }

    pub(crate) fn has_failed(&self, context: Handle) -> bool {
        self.contexts.get(&context).is_some_and(|found| found.failure.is_some())
    }

    pub(crate) fn stream(&mut self, handle: Handle) -> Result<&mut Stream> {
        self.streams.get_mut(&handle).ok_or_else(|| stale("stream", handle))
    }

    /// Resolves a stream parameter of a call that works from any context.
    pub(crate) fn any_stream(&mut self, handle: Handle) -> Result<Handle> {
        let default = self.current_context()?.1.default_stream;
        if handle == 0 { Ok(default) } else { self.stream(handle).map(|_| handle) }
    }

    /// Resolves a stream parameter of a call that needs the stream's own context.
    pub(crate) fn own_stream(&mut self, handle: Handle) -> Result<Handle> {
        let handle = self.any_stream(handle)?;
        let own = self.stream(handle)?.context == CURRENT_CONTEXT.get();
        ensure!(own, STREAM_CONTEXT, "stream {handle:#x} is not of the current context");
        Ok(handle)
    }

    /// Takes one from the device's stock of streams.
    pub(crate) fn take_stream(&mut self, device: usize) -> Result {
        let count = &mut self.devices[device].streams;
        ensure!(*count < CONFIG.streams, NO_STREAM_RESOURCE, "device {device} has {count} streams");
        *count += 1;
        Ok(())
    }

    pub(crate) fn streams_of(&self, context: Handle) -> Vec<Handle> {
        let own = self.streams.iter().filter(|(_, stream)| stream.context == context);
        own.map(|(handle, _)| *handle).collect()
    }

    /// Whether the stream has finished its tasks up to `position`. If not, they start at once.
    pub(crate) fn demand(&mut self, stream: Handle, position: u64) -> bool {
        let Some(stream) = self.streams.get_mut(&stream) else { return true };
        let finished = stream.queue.front().is_none_or(|task| task.position > position);
        if !finished && stream.hurried < position {
            stream.hurried = position;
            stream.wake.raise();
        }
        finished
    }

    /// [`Self::demand`] for the tasks before a record.
    pub(crate) fn demand_record(&mut self, record: &Record) -> bool {
        if let Some(source) = record.source.get() {
            self.demand(source.stream, source.position);
        }
        record.outcome.get().is_some()
    }

    /// Settles what depends on a task that has left its queue.
    pub(crate) fn retire(&mut self, task: &Task, outcome: Outcome) {
        if let Work::Record { record, holds_slot } = &task.request.work {
            record.outcome.get_or_init(|| outcome);
            self.devices[task.ticket.device].event_slots -= usize::from(*holds_slot);
        }
        self.announce();
    }

    /// Drops a stream's work. Only a callback that has begun runs on.
    pub(crate) fn discard(&mut self, handle: Handle, outcome: Outcome) {
        self.reports.retain(|report| report.holds != Some(handle));
        let Some(stream) = self.streams.get_mut(&handle) else { return };
        let kept = usize::from(stream.in_user_code).min(stream.queue.len());
        let dropped = stream.queue.split_off(kept);
        if kept == 0 {
            self.busy_streams.remove(&handle);
        }
        for task in dropped {
            task.ticket.cancel();
            self.retire(&task, outcome);
        }
    }

    /// Makes every later wait and submission in the context fail at once. As in CANN, that is only
    /// a mark on the host: the work that its streams already hold goes on.
    fn fail_context(&mut self, handle: Handle, failure: &Failure) {
        if let Some(context) = self.contexts.get_mut(&handle) {
            context.failure.get_or_insert_with(|| failure.clone());
        }
        self.announce();
    }

    pub(crate) fn lose_device(&mut self, device: usize, failure: Failure) {
        let own = self.contexts.iter().filter(|(_, context)| context.device == device);
        for context in own.map(|(handle, _)| *handle).collect::<Vec<_>>() {
            self.fail_context(context, &failure);
            // A device without a heartbeat runs nothing, but one with faulty memory still does.
            if failure.code == LOST_HEARTBEAT {
                for stream in self.streams_of(context) {
                    self.discard(stream, Outcome::Dropped);
                }
            }
        }
        self.devices[device].lost = Some(failure);
    }

    /// Spreads a task's failure as far as its code and the failure mode say.
    pub(crate) fn fail_stream(&mut self, handle: Handle, failure: Failure) {
        let Some(stream) = self.streams.get_mut(&handle) else { return };
        let (context, device) = (stream.context, stream.device);
        if matches!(failure.code, LOST_HEARTBEAT | DEVICE_MEM_ERROR | HBM_MULTI_BIT_ECC_ERROR) {
            self.lose_device(device, failure);
        } else if stream.is_inner {
            // The replay passes it on.
            stream.failure = Some(failure);
        } else if self.contexts.get(&context).is_some_and(|context| context.stops_on_failure) {
            self.fail_context(context, &failure);
        } else {
            stream.failure = Some(failure);
            return;
        }
        self.discard(handle, Outcome::Dropped);
    }

    pub(crate) fn pending(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.busy_streams.iter().flat_map(|handle| &self.streams[handle].queue)
    }

    /// The label of a pending task that has a `matching` use of `span`.
    pub(crate) fn user_of(
        &self,
        span: Span,
        matching: impl Fn(Use) -> bool,
    ) -> Option<&'static str> {
        let hit = |(used, how): &(Span, Use)| used.overlaps(span) && matching(*how);
        self.pending().find(|task| task.request.uses.iter().any(hit)).map(|task| task.request.label)
    }

    pub(crate) fn check_released(&mut self, verb: &str, span: Span) {
        self.graphs.values_mut().for_each(|graph| graph.note_release(verb, span));
        if let Some(label) = self.user_of(span, |_| true) {
            violation!(ReleaseUnderPendingWork, "{span} were {verb} under a pending {label}");
        }
    }

    pub(crate) fn charge(&mut self, device: usize, size: usize) -> Result {
        let used = &mut self.devices[device].bytes_used;
        let free = CONFIG.memory - *used;
        ensure!(
            size <= free,
            MEMORY_ALLOCATION,
            "device {device} has {free} bytes free, not {size}"
        );
        *used += size;
        Ok(())
    }

    pub(crate) fn check_peer(&self, from: usize, to: usize, code: i32) -> Result {
        if from == to || self.devices[from].peers.contains(&to) {
            return Ok(());
        }
        let text = format!("device {from} has not enabled access to the memory of device {to}");
        Err(Violation::NoPeerAccess.refuse(code, text))
    }

    /// Whether `device` may touch a span of device memory that `owner` has.
    pub(crate) fn check_reach(&self, device: usize, owner: usize, span: Span, code: i32) -> Result {
        self.check_peer(device, owner, code)?;
        if device == owner || self.space.is_open_to(device, span) {
            return Ok(());
        }
        let text = format!(
            "{span} are closed to device {device}: mapped memory needs aclrtMemSetAccess, and a \
             310P's other memory a _P2P policy"
        );
        Err(Violation::NoPeerAccess.refuse(code, text))
    }
}
