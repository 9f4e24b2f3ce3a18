//! Replaying and destroying a captured graph.

use super::stream;
use crate::abi::*;
use crate::failure::{Result, Violation};
use crate::graph::Graph;
use crate::machine::{CURRENT_CONTEXT, Locked, Machine, lock};
use crate::task::{Outcome, Request, Ticket};
use crate::worker::{enqueue, submit};

/// A graph of the current context whose capture has ended.
fn finished(machine: &mut Machine, handle: Handle) -> Result<&mut Graph> {
    machine.current_context()?;
    let graph = machine.graph(handle)?;
    let is_own = graph.context == CURRENT_CONTEXT.get();
    ensure!(is_own, MODEL_CONTEXT, "graph {handle:#x} is not of the current context");
    ensure!(graph.capture.is_none(), MODEL_CAPTURED, "graph {handle:#x} is still being captured");
    Ok(graph)
}

pub(crate) fn replay(handle: Handle, stream: Handle) -> Result {
    let mut machine = lock();
    let graph = finished(&mut machine, handle)?;
    if let Some(released) = &graph.released {
        let text = format!("graph {handle:#x} was replayed after {released}");
        return Err(Violation::GraphMisuse.refuse(PARAM_INVALID, text));
    }
    let uses = graph.tasks.iter().flat_map(|task| &task.uses).copied().collect();
    let stream = machine.own_stream(stream)?;
    machine.check_not_captured(stream)?;
    let request = Request::run("replay", uses, move |ticket| run(handle, ticket));
    submit(&mut machine, stream, Request { graph: Some(handle), ..request }).map(drop)
}

/// Starts the graph's tasks on its inner stream, and waits for them. They go on if it is cancelled.
fn run(handle: Handle, ticket: &Ticket) -> Result {
    let mut machine = lock();
    ensure!(!ticket.is_cancelled(), STREAM_ABORT, "the task was dropped");
    let graph = machine.graph(handle)?;
    let (inner, tasks) = (graph.inner_stream, graph.tasks.clone());
    if !machine.stream(inner)?.queue.is_empty() {
        let text = format!("two replays of graph {handle:#x} ran at once");
        return Err(Violation::GraphMisuse.refuse(MODEL_EXECUTE, text));
    }
    machine.stream(inner)?.failure = None;
    let mut end = 0;
    for task in tasks {
        end = enqueue(&mut machine, inner, task)?;
    }
    machine.wait_until(None, |machine| machine.demand(inner, end) || ticket.is_cancelled());
    match machine.streams.get_mut(&inner).and_then(|stream| stream.failure.take()) {
        Some(cause) => Err(failure!(MODEL_EXECUTE, "{} ({})", cause.message, cause.code)),
        None => Ok(()),
    }
}

pub(crate) fn destroy(handle: Handle) -> Result {
    let mut machine = lock();
    finished(&mut machine, handle)?;
    // With a new driver CANN first waits ten seconds for the replay. With an old one it does not.
    if machine.pending().any(|task| task.request.graph == Some(handle)) {
        let text = format!("graph {handle:#x} was destroyed under a pending replay");
        return Err(Violation::ReleaseUnderPendingWork.refuse(MODEL_RUNNING, text));
    }
    remove(&mut machine, handle);
    Ok(())
}

/// Gives a graph's streams back, and ends what an aborted replay has left running on them.
pub(super) fn remove(machine: &mut Locked, handle: Handle) {
    let Some(graph) = machine.graphs.remove(&handle) else { return };
    machine.devices[graph.device].streams -= graph.further_streams;
    machine.discard(graph.inner_stream, Outcome::Aborted);
    stream::drain_and_close(machine, graph.inner_stream);
}
