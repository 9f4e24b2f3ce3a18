//! What the graphs of one context share: a budget of streams, and the work of destroying them.

use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::{Condvar, Mutex};

use super::graph::{CaptureStream, NativeGraph};
use crate::exit::EXIT;

/// Each graph takes inner streams from the stock that also serves the program. This many are an
/// eighth of the smallest stock, the 310P's.
const MOST_INNER_STREAMS: usize = 128;

/// An inner stream has 2048 slots, of which ACL keeps some for itself.
const TASKS_PER_STREAM: usize = 2000;

#[derive(Default)]
pub(super) struct GraphStock {
    /// Locked during a capture. The stream lives as long as a graph that was captured on it.
    pub(super) capture_stream: Mutex<Weak<CaptureStream>>,
    state: Mutex<State>,
    destroyed: Condvar,
}

#[derive(Default)]
struct State {
    graphs: Vec<Weak<NativeGraph>>,
    inner_streams: usize,
    /// The threads that are destroying a graph.
    destructions: usize,
    is_closed: bool,
}

/// One graph's part of the budget.
pub(super) struct Share {
    stock: Arc<GraphStock>,
    inner_streams: usize,
}

/// Counts as a destruction until it is dropped.
struct Destruction(Arc<GraphStock>);

impl GraphStock {
    /// Room for a graph of so many tasks, if the budget has it.
    pub(super) fn share(self: &Arc<Self>, tasks: usize) -> Option<Share> {
        let (inner_streams, mut state) = (tasks.div_ceil(TASKS_PER_STREAM), self.state.lock());
        (inner_streams <= MOST_INNER_STREAMS - state.inner_streams).then(|| {
            state.inner_streams += inner_streams;
            Share { stock: Arc::clone(self), inner_streams }
        })
    }

    pub(super) fn add(&self, graph: &Arc<NativeGraph>) {
        let mut state = self.state.lock();
        state.graphs.retain(|known| known.strong_count() > 0);
        state.graphs.push(Arc::downgrade(graph));
    }

    /// Destroys the graphs that name some memory, since ACL's manual wants that to outlive them.
    /// A graph may still be on its way to being destroyed when `hal-core` releases its memory.
    ///
    /// # Safety
    /// All work on the memory has ended, and none will be queued.
    pub(super) unsafe fn destroy_users_of(&self, memory: &Range<u64>) {
        let graphs: Vec<_> = self.state.lock().graphs.iter().filter_map(Weak::upgrade).collect();
        for graph in graphs.iter().filter(|graph| graph.names(memory)) {
            // SAFETY: a replay of the graph would be work on the memory.
            unsafe { graph.destroy() };
        }
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.state.lock().inner_streams > 0
    }

    /// Drops a graph on another thread, since ACL waits for the NPU to take its streams apart.
    /// The graph keeps its share until then, so the budget bounds the number of those threads.
    pub(super) fn destroy_later(self: &Arc<Self>, graph: impl Send + 'static) {
        let mut state = self.state.lock();
        if state.is_closed || is_exiting() {
            drop(state);
            return drop(graph);
        }
        state.destructions += 1;
        drop(state);
        // The graph goes first, and with it its reference to the context.
        let in_order = (graph, Destruction(Arc::clone(self)));
        // If no thread starts, the closure is dropped here, which does the same work.
        drop(std::thread::Builder::new().name("hal-acl-graph".into()).spawn(|| drop(in_order)));
    }

    pub(super) fn wait_for_destructions(&self) {
        if !is_exiting() {
            self.destroyed.wait_while(&mut self.state.lock(), |state| state.destructions > 0);
        }
    }

    /// From now on, a graph is destroyed by the thread that lets go of it.
    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.wait_for_destructions();
    }
}

/// The gate then pauses every thread but the exiting one, which must not wait for them.
fn is_exiting() -> bool {
    EXIT.try_enter().is_none()
}

impl Drop for Share {
    fn drop(&mut self) {
        self.stock.state.lock().inner_streams -= self.inner_streams;
    }
}

impl Drop for Destruction {
    fn drop(&mut self) {
        self.0.state.lock().destructions -= 1;
        self.0.destroyed.notify_all();
    }
}
