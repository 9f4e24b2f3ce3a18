//! The graphs of one stream, and how long they live.
//!
//! A graph belongs to one stream, because it has a single set of inner streams and so cannot run
//! twice at once. The stream keeps it for its command list, and for any replay that may be pending.
//! Replays are numbered, and each event notes how many came before it. Whenever a wait for an event
//! or for the stream succeeds, the graphs of those replays are let go. That takes no call into ACL.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use hal_core::{Error, Result};
use parking_lot::Mutex;

use super::{Context, Graph};
use crate::call::{Raw, is_replay_refusal};

/// Names a command list with one set of bindings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ListId(u64);

impl ListId {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, SeqCst))
    }
}

/// How a stream runs a list from now on.
#[derive(Clone)]
pub(crate) enum Plan {
    Graph(Arc<Graph>),
    Commands,
}

/// Dropping a graph can call ACL, so none is dropped under the locks of `plans` and `pending`.
#[derive(Default)]
pub(crate) struct Replays {
    plans: Mutex<HashMap<ListId, Plan>>,
    /// Each graph that may be running, with the number of its last replay.
    pending: Mutex<Vec<(Arc<Graph>, u64)>>,
    /// How many replays have been given to ACL.
    count: AtomicU64,
    /// Held while a replay is given to ACL.
    queuing: Mutex<()>,
}

impl Replays {
    pub(crate) fn plan(&self, list: ListId) -> Option<Plan> {
        self.plans.lock().get(&list).cloned()
    }

    pub(crate) fn set_plan(&self, list: ListId, plan: Plan) {
        let _earlier = self.plans.lock().insert(list, plan);
    }

    pub(crate) fn forget(&self, list: ListId) {
        let _plan = self.plans.lock().remove(&list);
    }

    /// Goes back to commands for every list that has a graph.
    pub(super) fn give_up(&self) {
        let to_commands = |plan| std::mem::replace(plan, Plan::Commands);
        let _earlier: Vec<_> = self.plans.lock().values_mut().map(to_commands).collect();
    }

    /// Queues a replay. An error that may have left the graph running fails the context.
    ///
    /// # Safety
    /// `stream` is the one that `self` belongs to, and is held open with its context current. What
    /// the graph names stays alive and free of conflicts until the replay has ended.
    pub(crate) unsafe fn queue(
        &self,
        context: &Context,
        graph: &Arc<Graph>,
        stream: Raw,
    ) -> Result<()> {
        let _queuing = self.queuing.lock();
        context.check()?;
        let raw = graph.native().raw().ok_or_else(|| Error::invalid("the graph is destroyed"))?;
        let number = self.count() + 1;
        {
            let mut pending = self.pending.lock();
            match pending.iter_mut().find(|(known, _)| Arc::ptr_eq(known, graph)) {
                Some((_, last)) => *last = number,
                None => pending.push((Arc::clone(graph), number)),
            }
        }
        // SAFETY: `pending` keeps the graph, `queuing` keeps a fault from destroying it meanwhile,
        // and the caller vouches for the rest.
        let queued = unsafe { context.api().replay_graph(raw, stream) };
        self.count.store(number, SeqCst);
        queued.map_err(|error| if is_replay_refusal(&error) { error } else { context.latch(error) })
    }

    pub(crate) fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    /// Notes that the first `count` replays have ended.
    pub(crate) fn note_ended(&self, count: u64) {
        if count > 0 {
            drop(self.take_pending(count));
        }
    }

    fn take_pending(&self, count: u64) -> Vec<Arc<Graph>> {
        let mut pending = self.pending.lock();
        pending.extract_if(.., |(_, last)| *last <= count).map(|(graph, _)| graph).collect()
    }

    /// Aborts the stream with `abort`, and then stops its graphs. The context has failed.
    pub(super) fn abort(&self, abort: impl Fn() -> Result<()>) -> Result<()> {
        loop {
            // A replay that is on its way may arrive after the abort. It may also be waiting for
            // room in the stream, which only the abort makes.
            let queuing = self.queuing.try_lock_for(Duration::from_millis(10));
            abort()?;
            if queuing.is_some() {
                // SAFETY: the stream is empty, and later replays find that the context has failed.
                unsafe { self.stop() };
                return Ok(());
            }
        }
    }

    /// Destroys the graphs that may be running, which nothing else would stop.
    ///
    /// # Safety
    /// The stream has been stopped, and queues no further replay.
    pub(super) unsafe fn stop(&self) {
        for graph in self.take_pending(u64::MAX) {
            // SAFETY: the caller makes the same promise.
            unsafe { graph.native().destroy() };
        }
    }

    /// For a stream that could not be stopped.
    pub(super) fn abandon(&self) {
        self.take_pending(u64::MAX).iter().for_each(|graph| graph.native().abandon());
    }

    /// Lets go of every graph, once the stream is idle for good.
    pub(super) fn clear(&self) {
        let _plans = std::mem::take(&mut *self.plans.lock());
        self.note_ended(u64::MAX);
    }
}
