//! Captured graphs.
//!
//! While a stream is captured, its requests go into a graph instead of its queue. Streams that join
//! the capture add to the same list, whose order satisfies all of their waits. As in CANN, a graph
//! has an inner stream on which its tasks run, and a replay is one task that starts them there and
//! waits for their end. So aborting the stream that replays a graph does not stop the graph.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::abi::*;
use crate::failure::{Failure, Result};
use crate::machine::{Machine, USABLE_SLOTS, stale};
use crate::memory::Span;
use crate::platform::thread_id;
use crate::task::{Request, Work};

thread_local! {
    /// Which captures ban this thread's synchronous calls.
    pub(crate) static THREAD_MODE: Cell<u32> = const { Cell::new(MODEL_RI_CAPTURE_MODE_GLOBAL) };
}

pub(crate) struct Graph {
    pub(crate) context: Handle,
    pub(crate) device: usize,
    pub(crate) inner_stream: Handle,
    /// What it has taken from the device's stock of streams, apart from the inner one.
    pub(crate) further_streams: usize,
    pub(crate) tasks: Vec<Arc<Request>>,
    /// Set until the capture ends.
    pub(crate) capture: Option<Capture>,
    /// Says which of its memory has been released, after which it must not be replayed.
    pub(crate) released: Option<String>,
}

pub(crate) struct Capture {
    /// The stream on which it began.
    pub(crate) origin: Handle,
    pub(crate) mode: u32,
    pub(crate) thread: u64,
    pub(crate) is_spoilt: bool,
    pub(crate) members: BTreeMap<Handle, Member>,
}

/// A stream that takes part in a capture.
#[derive(Default)]
pub(crate) struct Member {
    /// How many tasks, records and waits it has captured.
    pub(crate) position: u64,
    /// The latest of its records that another stream has waited for.
    pub(crate) awaited: u64,
}

/// The recording of an event within a capture.
#[derive(Clone, Copy)]
pub(crate) struct CapturedRecord {
    pub(crate) graph: Handle,
    pub(crate) stream: Handle,
    pub(crate) position: u64,
}

impl Graph {
    /// The manual wants all that a graph names to outlive it. A kernel's arguments only look like
    /// pointers, so their memory is missed only by a replay.
    pub(crate) fn note_release(&mut self, verb: &str, span: Span) {
        let names = |task: &&Arc<Request>| task.uses.iter().any(|(used, _)| used.overlaps(span));
        let users = || self.tasks.iter().filter(names);
        if let Some(task) = users().find(|task| task.binary.is_none()) {
            violation!(
                GraphMisuse,
                "{span} were {verb} before a graph with a {} of them",
                task.label
            );
        }
        if users().next().is_some() {
            self.released.get_or_insert_with(|| format!("{span} were {verb}"));
        }
    }
}

impl Machine {
    pub(crate) fn graph(&mut self, handle: Handle) -> Result<&mut Graph> {
        self.graphs.get_mut(&handle).ok_or_else(|| stale("graph", handle))
    }

    /// The graph that a stream is being captured into.
    pub(crate) fn graph_of(&self, stream: Handle) -> Option<Handle> {
        self.streams.get(&stream)?.captured_into
    }

    /// A graph's capture, unless that has ended.
    pub(crate) fn capture(&mut self, graph: Handle) -> Option<&mut Capture> {
        self.graphs.get_mut(&graph)?.capture.as_mut()
    }

    /// Makes a capture end without a graph, because of `failure`.
    pub(crate) fn spoil(&mut self, graph: Handle, failure: Failure) -> Failure {
        if let Some(capture) = self.capture(graph) {
            capture.is_spoilt = true;
        }
        failure
    }

    /// Refuses a call that a captured stream does not allow.
    pub(crate) fn check_not_captured(&mut self, stream: Handle) -> Result {
        let Some(graph) = self.graph_of(stream) else { return Ok(()) };
        Err(self.spoil(graph, failure!(STREAM_CAPTURED, "stream {stream:#x} is being captured")))
    }

    /// Refuses a synchronous copy or fill with `code`, if a capture in this context bans it.
    pub(crate) fn check_may_block(&mut self, code: i32) -> Result {
        let (context, thread_mode) = (self.current_context()?.0, THREAD_MODE.get());
        let bans = |capture: &Capture| match (capture.mode, thread_mode) {
            (MODEL_RI_CAPTURE_MODE_RELAXED, _) | (_, MODEL_RI_CAPTURE_MODE_RELAXED) => false,
            (MODEL_RI_CAPTURE_MODE_GLOBAL, MODEL_RI_CAPTURE_MODE_GLOBAL) => true,
            _ => capture.thread == thread_id(),
        };
        let mut own = self.graphs.iter().filter(|(_, graph)| graph.context == context);
        let Some((&graph, _)) = own.find(|(_, graph)| graph.capture.as_ref().is_some_and(bans))
        else {
            return Ok(());
        };
        Err(self.spoil(graph, failure!(code, "a capture's mode bans synchronous copies and fills")))
    }

    /// Gives a graph one more stream of its device's stock.
    pub(crate) fn widen(&mut self, graph: Handle) -> Result {
        let device = self.graph(graph)?.device;
        self.take_stream(device).map_err(|failure| self.spoil(graph, failure))?;
        self.graph(graph)?.further_streams += 1;
        Ok(())
    }

    /// Counts one more task, record or wait of a captured stream, and gives its position.
    pub(crate) fn advance(&mut self, graph: Handle, stream: Handle) -> Result<u64> {
        let capture =
            self.capture(graph).filter(|capture| !capture.is_spoilt).ok_or_else(|| {
                failure!(STREAM_CAPTURE_INVALIDATED, "an earlier error has spoilt the capture")
            })?;
        let member = capture.members.entry(stream).or_default();
        member.position += 1;
        Ok(member.position)
    }

    /// Keeps a request of a captured stream for the replays.
    pub(crate) fn store(&mut self, graph: Handle, stream: Handle, request: Request) -> Result {
        self.advance(graph, stream)?;
        match request.work {
            Work::Run(_) if !request.on_callback_thread => {}
            Work::Run(_) | Work::Nothing => {
                violation!(GraphMisuse, "a {} of managed memory was captured", request.label);
            }
            _ => {
                let label = request.label;
                let failure = failure!(FEATURE_NOT_SUPPORT, "the emulator captures no {label}");
                return Err(self.spoil(graph, failure));
            }
        }
        let count = self.graph(graph)?.tasks.len();
        if count > 0 && count.is_multiple_of(USABLE_SLOTS) {
            self.widen(graph)?;
        }
        self.graph(graph)?.tasks.push(Arc::new(request));
        Ok(())
    }
}
