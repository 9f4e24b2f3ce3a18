//! Command lists as ACL's graphs.
//!
//! A capture costs more than the launches that it stores, and every rebinding needs a new one. So a
//! stream captures a list only when it gets the list a second time with the same bindings. Whenever
//! there is no graph, the answer is `Unsupported`, and `hal-core` submits the commands one by one.

use std::sync::{Arc, Weak};

use hal_core::backend::{Command, CommandList, Operation, Span};
use hal_core::{Access, Error, MemoryKind, Result};
use parking_lot::Mutex;

use crate::fork;
use crate::module::AclKernel;
use crate::owned::{Allocation, Binary, Context, Graph, ListId, Plan, Queue, Reserved, Resources};
use crate::submit::{FILL_SEED, Memo, Translator};

/// A replay is itself two tasks, so a list of no more than that gains nothing.
const REPLAY_TASKS: usize = 2;

/// ACL splits a longer copy into several tasks.
const LONGEST_COPY: usize = 64 << 20;

/// What is kept with a list until it is rebound or dropped.
struct History {
    id: ListId,
    /// The streams that have been given the list.
    queues: Mutex<Vec<Weak<Queue>>>,
}

impl History {
    /// Notes the stream, and says whether it has had the list before.
    fn visit(&self, queue: &Arc<Queue>) -> bool {
        let mut queues = self.queues.lock();
        let is_known = queues.iter().any(|known| known.as_ptr() == Arc::as_ptr(queue));
        if !is_known {
            queues.retain(|known| known.strong_count() > 0);
            queues.push(Arc::downgrade(queue));
        }
        is_known
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if !fork::is_child() {
            let queues = self.queues.get_mut().iter().filter_map(Weak::upgrade);
            queues.for_each(|queue| queue.replays().forget(self.id));
        }
    }
}

/// Queues the list as one replay, or queues nothing and answers `Unsupported`.
///
/// # Safety
/// The list meets the terms of [`Stream::submit`](hal_core::Stream::submit).
pub(crate) unsafe fn replay(queue: &Arc<Queue>, list: &CommandList) -> Result<()> {
    // SAFETY: the caller makes the same promise.
    if unsafe { try_replay(queue, list) }? {
        return Ok(());
    }
    Err(Error::unsupported("the stream has no graph of ACL for these commands"))
}

/// # Safety
/// As for [`replay`].
unsafe fn try_replay(queue: &Arc<Queue>, list: &CommandList) -> Result<bool> {
    fork::check()?;
    // An adopted stream cannot always be stopped after a fault, and so neither could its graphs.
    if queue.borrowed().is_some() {
        return Ok(false);
    }
    let history = list.prepared(|| Ok(History { id: ListId::new(), queues: Mutex::default() }))?;
    let Some(&History { id, .. }) = history.filter(|history| history.visit(queue)) else {
        return Ok(false);
    };
    let (context, replays) = (queue.context(), queue.replays());
    let mut plan = replays.plan(id);
    if matches!(plan, Some(Plan::Commands)) {
        return Ok(false);
    }
    let replayed = queue.run(|_, stream| {
        if plan.is_none() {
            // SAFETY: `run` makes the context current, and the caller vouches for the list.
            plan = unsafe { plan_for(context, list) }?;
            plan.iter().for_each(|plan| replays.set_plan(id, plan.clone()));
        }
        let Some(Plan::Graph(graph)) = &plan else { return Ok(false) };
        // SAFETY: `run` holds the stream open. The graph names what the list does, since a
        // rebinding would have given the list another history.
        unsafe { replays.queue(context, graph, stream) }.map(|()| true)
    });
    replayed.or_else(|refusal| {
        context.check().inspect_err(|_| _ = queue.stop_context(None))?;
        tracing::debug!(%refusal, "ACL refused a graph, so its commands are submitted instead");
        replays.set_plan(id, Plan::Commands);
        Ok(false)
    })
}

/// Captures the list if that is allowed and worth it. `None` means that it may work later.
///
/// # Safety
/// The context is current, and the list meets the terms of [`replay`].
unsafe fn plan_for(context: &Arc<Context>, list: &CommandList) -> Result<Option<Plan>> {
    let tasks = list.commands().map(|command| task_count(context, command)).sum::<Option<usize>>();
    let Some(tasks) = tasks.filter(|tasks| *tasks > REPLAY_TASKS) else {
        return Ok(Some(Plan::Commands));
    };
    let graph = Graph::capture(context, tasks, |stream| {
        // A memo of its own, since a call that a capture refuses may work on other streams.
        let (mut memo, mut resources) = (Memo::default(), Resources::default());
        for command in list.commands() {
            // SAFETY: the capture holds its stream open, and the caller vouches for the rest.
            unsafe { Translator::new(context.api(), stream, context.device(), &mut memo) }
                .queue(command)?;
            note_resources(command, &mut resources);
        }
        Ok(resources)
    })?;
    Ok(graph.map(|graph| Plan::Graph(Arc::new(graph))))
}

fn note_resources(command: &Command, resources: &mut Resources) {
    if let Command::Launch(launch) = command
        && let Some(kernel) = launch.kernel::<AclKernel>()
    {
        resources.keep(kernel.function.binary());
    }
    command.for_each_access(&mut |span, _| match span.native::<Arc<Binary>>() {
        Some(binary) => resources.keep(binary),
        None => resources.note(span.address()..span.address() + span.size() as u64),
    });
}

/// About how many of ACL's tasks a command becomes, or `None` if it must not be captured.
fn task_count(context: &Arc<Context>, command: &Command) -> Option<usize> {
    let mut may_capture = true;
    command
        .for_each_access(&mut |span, access| may_capture &= is_capturable(context, span, access));
    let pieces = |span: Span| span.size().div_ceil(LONGEST_COPY);
    match command {
        _ if !may_capture => None,
        Command::Launch(_) => Some(1),
        Command::Copy(copy) => Some(pieces(copy.dst)),
        Command::PitchedCopy(copy) => Some(pieces(copy.hull.dst).max(copy.height)),
        Command::CopyBatch(batch) => Some(batch.entries.iter().map(|copy| pieces(copy.dst)).sum()),
        Command::Fill(fill) => {
            let doublings = fill.dst.size().div_ceil(FILL_SEED).next_power_of_two().ilog2();
            Some(pieces(fill.dst) + doublings as usize)
        }
        _ => None,
    }
}

/// Whether a graph may use the span. After a fault a replay cannot always be stopped. The context
/// then keeps its memory, but it can keep neither another owner's, nor the host away from what the
/// replay writes. Managed memory is copied by a host callback.
fn is_capturable(context: &Arc<Context>, span: Span, access: Access) -> bool {
    let owner = (span.native::<Allocation>().map(Allocation::context))
        .or_else(|| span.native::<Arc<Reserved>>().map(|reserved| reserved.context()))
        .or_else(|| span.native::<Arc<Binary>>().map(|binary| binary.context()));
    span.segment().kind() != MemoryKind::Managed
        && !(access.writes() && span.host_ptr().is_some())
        && owner.is_some_and(|owner| Arc::ptr_eq(owner, context))
}
