//! Beginning and ending a capture, and the events that join other streams to it.

use std::collections::BTreeMap;

use super::{graph, stream};
use crate::abi::*;
use crate::failure::Result;
use crate::graph::{Capture, CapturedRecord, Graph, Member, THREAD_MODE};
use crate::machine::{Event, EventKind, Machine, lock, new_handle};
use crate::platform::thread_id;
use crate::pointers::{InOut, Out};

fn check_mode(mode: u32) -> Result {
    ensure!(mode <= MODEL_RI_CAPTURE_MODE_RELAXED, PARAM_INVALID, "{mode} is no capture mode");
    Ok(())
}

fn check_not_default(machine: &Machine, stream: Handle) -> Result {
    let is_default = machine.current_context()?.1.default_stream == stream;
    ensure!(!is_default, STREAM_CAPTURE_IMPLICIT, "the default stream cannot be captured");
    Ok(())
}

pub(crate) fn begin(origin: Handle, mode: u32) -> Result {
    check_mode(mode)?;
    let mut machine = lock();
    let origin = machine.own_stream(origin)?;
    check_not_default(&machine, origin)?;
    let is_free = machine.graph_of(origin).is_none();
    ensure!(is_free, STREAM_CAPTURED, "stream {origin:#x} is being captured already");
    let (context, device) = machine.stream(origin).map(|found| (found.context, found.device))?;
    machine.check_context(context)?;
    let inner_stream = stream::open(&mut machine, context, device, STREAM_PERSISTENT)?;
    machine.stream(inner_stream)?.is_inner = true;
    let members = BTreeMap::from([(origin, Member::default())]);
    let capture = Some(Capture { origin, mode, thread: thread_id(), is_spoilt: false, members });
    let (handle, tasks) = (new_handle(), Vec::new());
    let graph =
        Graph { context, device, inner_stream, further_streams: 0, tasks, capture, released: None };
    machine.graphs.insert(handle, graph);
    machine.stream(origin)?.captured_into = Some(handle);
    Ok(())
}

/// Whether a capture that has just ended gives a graph.
fn judge(capture: &Capture) -> Result {
    let may_end = capture.mode == MODEL_RI_CAPTURE_MODE_RELAXED || capture.thread == thread_id();
    ensure!(may_end, STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    ensure!(!capture.is_spoilt, STREAM_CAPTURE_INVALIDATED, "an error has spoilt the capture");
    for (&stream, member) in &capture.members {
        let is_joined = stream == capture.origin || member.awaited == member.position;
        ensure!(is_joined, STREAM_UNJOINED, "stream {stream:#x} was not joined back");
    }
    Ok(())
}

pub(crate) fn end(stream: Handle, out: Out<Handle>) -> Result {
    let out = out.required()?;
    out.set_optional(0);
    let mut machine = lock();
    let stream = machine.own_stream(stream)?;
    let not_captured = || failure!(STREAM_NOT_CAPTURED, "stream {stream:#x} is not being captured");
    let handle = machine.graph_of(stream).ok_or_else(not_captured)?;
    let capture = machine.graph(handle)?.capture.take_if(|capture| capture.origin == stream);
    let capture = capture
        .ok_or_else(|| failure!(STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"))?;
    for member in capture.members.keys() {
        machine.stream(*member)?.captured_into = None;
    }
    judge(&capture).inspect_err(|_| graph::remove(&mut machine, handle))?;
    out.set(handle)
}

pub(crate) fn info(stream: Handle, status: Out<u32>, graph: Out<Handle>) -> Result {
    ensure!(!(status.is_null() && graph.is_null()), INVALID_PARAM, "both outputs are NULL");
    let mut machine = lock();
    let stream = machine.own_stream(stream)?;
    let handle = machine.graph_of(stream);
    status.set_optional(match handle.and_then(|handle| machine.capture(handle)) {
        None => MODEL_RI_CAPTURE_STATUS_NONE,
        Some(capture) if capture.is_spoilt => MODEL_RI_CAPTURE_STATUS_INVALIDATED,
        Some(_) => MODEL_RI_CAPTURE_STATUS_ACTIVE,
    });
    graph.set_optional(handle.unwrap_or(0));
    Ok(())
}

pub(crate) fn exchange_mode(mode: InOut<u32>) -> Result {
    mode.update(|wanted| check_mode(wanted).map(|()| THREAD_MODE.replace(wanted)))
}

/// The event's latest recording, if that belongs to a capture that has not ended.
fn open_record(machine: &mut Machine, event: &Event) -> Option<CapturedRecord> {
    event.captured.filter(|record| machine.capture(record.graph).is_some())
}

/// Refuses the host's wait for a captured event, or its query.
pub(super) fn check_not_captured(machine: &mut Machine, event: &Event) -> Result {
    let Some(record) = open_record(machine, event) else { return Ok(()) };
    Err(machine.spoil(record.graph, failure!(EVENT_CAPTURED, "the event is being captured")))
}

fn check_kind(event: &Event) -> Result {
    ensure!(event.kind == EventKind::Ex, FEATURE_NOT_SUPPORT, "only Ex events can be captured");
    Ok(())
}

/// Captures a recording of the event, if the stream is being captured.
pub(super) fn record(
    machine: &mut Machine,
    stream: Handle,
    event: &Event,
) -> Result<Option<CapturedRecord>> {
    let Some(graph) = machine.graph_of(stream) else { return Ok(None) };
    check_kind(event)?;
    Ok(Some(CapturedRecord { graph, stream, position: machine.advance(graph, stream)? }))
}

/// Captures a wait if the stream or the event is being captured, and says whether it did.
pub(super) fn wait(machine: &mut Machine, stream: Handle, event: &Event) -> Result<bool> {
    let record = match (machine.graph_of(stream), open_record(machine, event)) {
        (None, None) => return Ok(false),
        (Some(graph), Some(record)) if graph == record.graph => record,
        (Some(graph), _) => {
            check_kind(event)?;
            let failure = failure!(CAPTURE_DEPENDENCY, "the event is not of this capture");
            return Err(machine.spoil(graph, failure));
        }
        (None, Some(record)) => {
            check_not_default(machine, stream)?;
            machine.widen(record.graph)?;
            record
        }
    };
    machine.advance(record.graph, stream)?;
    machine.stream(stream)?.captured_into = Some(record.graph);
    let capture = machine.capture(record.graph);
    if let Some(member) = capture.and_then(|capture| capture.members.get_mut(&record.stream)) {
        member.awaited = member.awaited.max(record.position);
    }
    Ok(true)
}
