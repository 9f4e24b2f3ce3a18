//! A queue and the thread that works through it.

use std::any::Any;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Instant;

#[cfg(feature = "wgsl")]
use hal_core::backend::IndirectLaunch;
use hal_core::backend::{Command, Fault, Operation, Ticket};
use hal_core::{Error, ErrorKind, Event, Result, Stream, StreamOptions, Timing};

use crate::event::{HostEvent, Progress, spin_until};
use crate::execute::{execute, resolve};
use crate::lock::{lock, unpoisoned};

#[expect(clippy::large_enum_variant, reason = "a boxed command would allocate on every launch")]
pub(crate) enum Task {
    Command(Ticket, Command),
    Foreign(Box<dyn FnOnce() -> Result<()> + Send>),
    Wait(Arc<dyn Event>),
    Timestamp(Arc<HostEvent>),
}

#[derive(Default)]
struct Inbox {
    queue: Mutex<Pending>,
    filled: Condvar,
    /// The number of tasks ever queued, for the thread to spin on.
    queued: AtomicU64,
}

#[derive(Default)]
struct Pending {
    tasks: Vec<Task>,
    is_closed: bool,
    is_thread_asleep: bool,
}

impl Inbox {
    /// Changes the queue and wakes the thread. Waking costs a call to the system even when nobody
    /// sleeps, so it is done only once for each sleep.
    #[inline]
    fn change(&self, change: impl FnOnce(&mut Pending)) {
        let mut queue = lock(&self.queue);
        change(&mut queue);
        let must_wake = std::mem::take(&mut queue.is_thread_asleep);
        drop(queue);
        if must_wake {
            self.filled.notify_one();
        }
    }
}

/// The host's native stream, as [foreign work](hal_core::StreamHandle::foreign) sees it.
pub struct HostStream {
    inbox: Arc<Inbox>,
    progress: Arc<Progress>,
    queued: u64,
    /// The locks ignore poisoning, so the stream must not count as unwind safe.
    _tasks: PhantomData<Box<dyn Send + Sync>>,
}

impl HostStream {
    pub(crate) fn start(options: &StreamOptions) -> Result<Self> {
        let progress = Arc::new(Progress::new());
        let stream = Self { inbox: Arc::default(), progress, queued: 0, _tasks: PhantomData };
        let (inbox, progress) = (Arc::clone(&stream.inbox), Arc::clone(&stream.progress));
        let label = options.label.as_deref().unwrap_or("hal-stream").replace('\0', " ");
        let thread = std::thread::Builder::new().name(label).stack_size(8 << 20);
        match thread.spawn(move || work(&inbox, &progress)) {
            Ok(_) => Ok(stream),
            Err(cause) => {
                Err(Error::new(ErrorKind::Exhausted, format!("no thread for a stream: {cause}")))
            }
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, task: Task) {
        self.queued += 1;
        self.inbox.change(|queue| queue.tasks.push(task));
        self.inbox.queued.store(self.queued, Ordering::Relaxed);
    }

    fn event_at(&self, position: u64) -> Arc<HostEvent> {
        Arc::new(HostEvent {
            progress: Arc::clone(&self.progress),
            position,
            reached_at: OnceLock::new(),
        })
    }
}

impl Drop for HostStream {
    fn drop(&mut self) {
        self.inbox.change(|queue| queue.is_closed = true);
    }
}

// SAFETY: one thread runs the tasks in order, and ends each only after its last use.
unsafe impl Stream for HostStream {
    unsafe fn submit(&mut self, ticket: Ticket, command: &Command) -> Result<()> {
        #[cfg(feature = "wgsl")]
        if let Command::Launch(launch) | Command::IndirectLaunch(IndirectLaunch { launch, .. }) =
            command
            && let Some(kernel) = launch.kernel::<crate::wgsl::WgslKernel>()
        {
            kernel.build_for(launch)?;
        }
        self.push(Task::Command(ticket, command.clone()));
        Ok(())
    }

    fn record(&mut self, timing: Timing) -> Result<Arc<dyn Event>> {
        if timing == Timing::Off {
            return Ok(self.event_at(self.queued));
        }
        let event = self.event_at(self.queued + 1);
        self.push(Task::Timestamp(Arc::clone(&event)));
        Ok(event)
    }

    fn wait_event(&mut self, event: &Arc<dyn Event>) -> Result<()> {
        if !(&**event as &dyn Any).is::<HostEvent>() {
            return Err(Error::invalid("the event is another backend's"));
        }
        self.push(Task::Wait(Arc::clone(event)));
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Fault> {
        self.progress.wait(self.queued)
    }
}

fn work(inbox: &Inbox, progress: &Progress) {
    // Swapping whole batches takes the lock seldom, and both vectors keep their capacity.
    let (mut batch, mut position) = (Vec::new(), 0);
    loop {
        spin_until(|| inbox.queued.load(Ordering::Relaxed) > position);
        let mut queue = lock(&inbox.queue);
        while queue.tasks.is_empty() && !queue.is_closed {
            queue.is_thread_asleep = true;
            queue = unpoisoned(inbox.filled.wait(queue));
        }
        std::mem::swap(&mut queue.tasks, &mut batch);
        drop(queue);
        if batch.is_empty() {
            return;
        }
        for task in batch.drain(..) {
            position += 1;
            progress.end(position, run(task, progress.has_failed()));
        }
    }
}

/// A failed stream skips its work but keeps its waits, since other streams follow it for order.
fn run(task: Task, has_failed: bool) -> Result<(), Fault> {
    match task {
        Task::Wait(event) => drop(event.wait()),
        Task::Timestamp(event) => drop(event.reached_at.set(Instant::now())),
        Task::Command(..) | Task::Foreign(_) if has_failed => {}
        // SAFETY: it was submitted, everything before it has ended, and it has not.
        Task::Command(ticket, command) => unsafe { run_command(ticket, &command) }?,
        Task::Foreign(task) => contain("foreign work", task)?,
    }
    Ok(())
}

/// # Safety
/// As for [`execute`].
unsafe fn run_command(ticket: Ticket, command: &Command) -> Result<(), Fault> {
    // SAFETY: the caller's promise, which covers the command's parts too.
    let outcome = unsafe {
        match command {
            Command::Graph(list) => {
                let mut commands = list.commands().enumerate();
                return commands
                    .try_for_each(|(index, part)| run_command(ticket.part(index), part));
            }
            Command::IndirectLaunch(indirect) => match resolve(indirect) {
                Ok(Some(launch)) => return run_command(ticket, &launch.into()),
                outcome => outcome.map(drop),
            },
            _ => contain(command.name(), || execute(command)),
        }
    };
    outcome.map_err(|error| Fault::at(ticket, error))
}

/// Whatever user code returns or throws, it fails this stream and takes nothing else with it.
fn contain(name: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(outcome) => outcome.map_err(|error| {
            error.with_kind(ErrorKind::Execution).context(format_args!("`{name}`"))
        }),
        Err(payload) => Err(Error::panicked(format_args!("`{name}`"), payload)),
    }
}
