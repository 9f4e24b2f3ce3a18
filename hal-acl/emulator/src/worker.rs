//! Submission, and the thread that runs a stream's tasks as late as it may.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::abi::*;
use crate::config::CONFIG;
use crate::failure::{Result, Violation, say};
use crate::machine::{Locked, Machine, USABLE_SLOTS, lock};
use crate::task::{HostCall, Outcome, Report, Request, Task, Ticket, Work};

thread_local! {
    pub(crate) static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Queues a task on a resolved stream, blocking while the queue is full. Returns its position,
/// or 0 if the task was captured.
pub(crate) fn submit(machine: &mut Locked, handle: Handle, mut request: Request) -> Result<u64> {
    let context = machine.stream(handle)?.context;
    if let Some(graph) = machine.graph_of(handle) {
        machine.check_context(context)?;
        return machine.store(graph, handle, request).map(|()| 0);
    }
    machine.wait_until(None, |machine| {
        if machine.has_failed(context) {
            return true;
        }
        let oldest = machine
            .streams
            .get(&handle)
            .and_then(|stream| stream.queue.front().filter(|_| stream.queue.len() >= USABLE_SLOTS));
        oldest.map(|task| task.position).is_none_or(|oldest| machine.demand(handle, oldest + 64))
    });
    machine.check_context(context)?;
    if let Work::Run(job) = &mut request.work
        && let Some(code) = [handle, 0].iter().find_map(|key| machine.task_faults.remove(key))
    {
        *job = Box::new(move |_| Err(failure!(code, "a fault was injected")));
    }
    enqueue(machine, handle, Arc::new(request))
}

/// Appends a task to a stream's queue, however long that is. Returns its position.
pub(crate) fn enqueue(machine: &mut Machine, handle: Handle, request: Arc<Request>) -> Result<u64> {
    let stream = machine.stream(handle)?;
    if stream.worker.is_none() {
        let context = stream.context;
        let thread = std::thread::Builder::new().name("acl-emulator".into());
        let worker = thread.spawn(move || serve(handle, context));
        stream.worker = Some(worker.map_err(|error| failure!(RESOURCE_ALLOC_FAIL, "{error}"))?);
    }
    stream.submitted += 1;
    let (position, ticket) = (stream.submitted, Ticket::new(stream.device));
    let due = Instant::now() + CONFIG.delay;
    stream.queue.push_back(Arc::new(Task { request, ticket, position, due }));
    if stream.queue.len() == 1 {
        stream.wake.raise();
        machine.busy_streams.insert(handle);
    }
    Ok(position)
}

pub(crate) fn call_back(call: HostCall) {
    IN_CALLBACK.set(true);
    // SAFETY: whoever queued the callback promised that it may be called with this data.
    unsafe { (call.function)(call.data) };
    IN_CALLBACK.set(false);
}

fn serve(handle: Handle, context: Handle) {
    let mut machine = lock();
    while let Some(stream) = machine.streams.get(&handle) {
        let next = stream.queue.front().cloned();
        let delay = next.as_ref().map(|task| task.due.saturating_duration_since(Instant::now()));
        let ready = |task: &Arc<Task>| {
            task.position <= stream.hurried || delay.is_some_and(|delay| delay.is_zero())
        };
        let Some(task) = next.filter(ready) else {
            let wake = Arc::clone(&stream.wake);
            machine.sleep(&wake, delay);
            continue;
        };
        let result = if task.request.on_callback_thread {
            on_callback_thread(&mut machine, handle, context, &task)
        } else {
            execute(&mut machine, handle, &task)
        };
        if !task.ticket.is_cancelled() {
            finish(&mut machine, handle, &task, result);
        }
    }
}

fn finish(machine: &mut Machine, handle: Handle, task: &Task, result: Result) {
    if let Some(stream) = machine.streams.get_mut(&handle) {
        stream.queue.pop_front();
        stream.in_user_code = false;
        if stream.queue.is_empty() {
            machine.busy_streams.remove(&handle);
        }
    }
    machine.retire(task, Outcome::Reached(Instant::now()));
    if let Err(failure) = result {
        let (label, message) = (task.request.label, failure.message);
        // A callback cannot fail its stream, and CANN's for managed memory only log.
        if task.request.on_callback_thread {
            return say(&format!("a {label} failed with {}, unreported: {message}", failure.code));
        }
        machine.fail_stream(handle, failure!(failure.code, "a queued {label} failed: {message}"));
    }
}

/// A context has one callback thread, so its streams take turns.
fn on_callback_thread(
    machine: &mut Locked,
    stream: Handle,
    context: Handle,
    task: &Task,
) -> Result {
    let swap_busy = |machine: &mut Machine, busy| {
        let context = machine.contexts.get_mut(&context);
        context.is_some_and(|context| std::mem::replace(&mut context.callback_thread_busy, busy))
    };
    machine.wait_until(None, |machine| !swap_busy(machine, true));
    let result = if task.ticket.is_cancelled() { Ok(()) } else { execute(machine, stream, task) };
    swap_busy(machine, false);
    machine.announce();
    result
}

fn execute(machine: &mut Locked, stream: Handle, task: &Task) -> Result {
    match &task.request.work {
        Work::Nothing | Work::Record { .. } => {}
        Work::Run(job) => {
            let run = || catch_unwind(AssertUnwindSafe(|| job(&task.ticket)));
            let panicked = || format!("a {} panicked", task.request.label);
            machine
                .unlocked(run)
                .map_err(|_| Violation::Panic.refuse(INTERNAL_ERROR, panicked()))??;
        }
        Work::Wait { record, timeout } => {
            let context = machine.stream(stream)?.context;
            let over = |machine: &mut Machine| {
                // After a fault, a record that was discarded never comes, and its waiters stay.
                let is_reached = matches!(record.outcome.get(), Some(Outcome::Reached(_)));
                task.ticket.is_cancelled()
                    || (machine.demand_record(record)
                        && (is_reached || !machine.has_failed(context)))
            };
            ensure!(machine.wait_until(*timeout, over), WAIT_TIMEOUT, "the event came too late");
            if record.outcome.get() == Some(&Outcome::Aborted) && !task.ticket.is_cancelled() {
                violation!(EventMisuse, "stream {stream:#x} waits for an aborted stream's event");
            }
        }
        Work::HostFunction(call) => {
            machine.stream(stream)?.in_user_code = true;
            machine.unlocked(|| call_back(*call));
        }
        &Work::Report { call, thread, blocking } => {
            let done = Arc::new(OnceLock::new());
            let holds = blocking.then_some(stream);
            machine.reports.push_back(Report { call, thread, holds, done: Arc::clone(&done) });
            machine.announce();
            machine.wait_until(None, |_| {
                !blocking || done.get().is_some() || task.ticket.is_cancelled()
            });
        }
    }
    Ok(())
}
