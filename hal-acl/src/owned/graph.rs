//! A graph of ACL, and the stream on which it is captured.

use std::collections::{BTreeMap, HashMap};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;

use hal_core::Result;
use parking_lot::Mutex;

use super::graph_stock::Share;
use super::{Binary, Context};
use crate::call::Raw;
use crate::fork;

/// A stream that only captures. ACL refuses to wait for a captured stream or to query it, and any
/// thread may do that to the program's streams at any time.
pub(super) struct CaptureStream {
    context: Arc<Context>,
    raw: Raw,
}

impl Drop for CaptureStream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours, and has never held a task.
        self.context.release(|api| unsafe { api.destroy_stream(self.raw) });
    }
}

/// A capture that has begun. Dropping it ends the capture and discards what it stored.
struct Capture<'a>(&'a CaptureStream);

impl Capture<'_> {
    fn end(self) -> Result<Raw> {
        // SAFETY: the stream is borrowed.
        let graph = unsafe { self.0.context.api().end_capture(self.0.raw) }?;
        std::mem::forget(self);
        Ok(graph)
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        // SAFETY: the stream is borrowed, and nobody else has seen the graph.
        self.0.context.release(|api| unsafe {
            // An error means that the capture was spoilt, or had ended.
            api.end_capture(self.0.raw).map_or(Ok(()), |graph| api.destroy_graph(graph))
        });
    }
}

/// What a graph's tasks name.
#[derive(Default)]
pub(crate) struct Resources {
    /// The end of the longest range of memory from each address.
    ranges: BTreeMap<u64, u64>,
    binaries: HashMap<usize, Arc<Binary>>,
}

impl Resources {
    pub(crate) fn note(&mut self, memory: Range<u64>) {
        let end = self.ranges.entry(memory.start).or_default();
        *end = memory.end.max(*end);
    }

    pub(crate) fn keep(&mut self, binary: &Arc<Binary>) {
        self.binaries.entry(Arc::as_ptr(binary).addr()).or_insert_with(|| Arc::clone(binary));
    }
}

/// A captured graph. Its stream keeps it until its replays have ended, and dropping it never waits.
pub(crate) struct Graph(ManuallyDrop<Owner>);

/// Destroys the graph when it is dropped, whoever else is looking at it.
struct Owner(Arc<NativeGraph>);

/// ACL's graph, with what must outlive it.
pub(super) struct NativeGraph {
    /// `None` once it is destroyed, and locked while that happens.
    raw: Mutex<Option<Raw>>,
    origin: Arc<CaptureStream>,
    resources: Resources,
    _share: Share,
}

impl Graph {
    /// Captures the `tasks` that `queue` puts on the stream which it is given. Gives `None` if the
    /// context has no room for them now, or is busy with another capture. It must be current.
    pub(crate) fn capture(
        context: &Arc<Context>,
        tasks: usize,
        queue: impl FnOnce(Raw) -> Result<Resources>,
    ) -> Result<Option<Self>> {
        let Some(share) = context.graphs.share(tasks) else { return Ok(None) };
        let Some(mut shared) = context.graphs.capture_stream.try_lock() else { return Ok(None) };
        let origin = match shared.upgrade() {
            Some(origin) => origin,
            None => {
                let raw = context.api().create_stream(0, 0)?;
                Arc::new(CaptureStream { context: Arc::clone(context), raw })
            }
        };
        *shared = Arc::downgrade(&origin);
        // SAFETY: `origin` owns the stream.
        unsafe { context.api().begin_capture(origin.raw) }?;
        let capture = Capture(&origin);
        let resources = queue(origin.raw)?;
        let raw = Mutex::new(Some(capture.end()?));
        let native = Arc::new(NativeGraph { raw, origin, resources, _share: share });
        context.graphs.add(&native);
        Ok(Some(Self(ManuallyDrop::new(Owner(native)))))
    }

    pub(super) fn native(&self) -> &NativeGraph {
        &self.0.0
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if !fork::is_child() {
            let stock = Arc::clone(&self.native().origin.context.graphs);
            // SAFETY: the field is not used again.
            stock.destroy_later(unsafe { ManuallyDrop::take(&mut self.0) });
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: the graph's stream has kept it until its replays ended.
        unsafe { self.0.destroy() };
    }
}

impl NativeGraph {
    /// ACL's handle, unless the graph has been destroyed.
    pub(super) fn raw(&self) -> Option<Raw> {
        *self.raw.lock()
    }

    pub(super) fn names(&self, memory: &Range<u64>) -> bool {
        self.resources.ranges.range(..memory.end).any(|(_, end)| *end > memory.start)
    }

    /// Also ends what a stopped replay has left running on the inner streams. If that may have
    /// failed, the context keeps its memory.
    ///
    /// # Safety
    /// No stream holds a replay of the graph, or is about to get one.
    pub(super) unsafe fn destroy(&self) {
        let (context, mut raw) = (&self.origin.context, self.raw.lock());
        let Some(raw) = raw.take() else { return };
        context.release(|api| {
            // SAFETY: the handle has been taken out, and the caller vouches for the streams.
            let destroyed = unsafe { api.destroy_graph(raw) };
            if destroyed.is_err() && context.check().is_err() {
                context.keep_memory();
            }
            destroyed
        });
    }

    /// Leaves the graph to ACL for good, because a stream that cannot be stopped may replay it.
    pub(super) fn abandon(&self) {
        *self.raw.lock() = None;
    }
}
