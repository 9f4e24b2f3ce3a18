//! Capturing and replaying graphs, which ACL calls model running instances.

use hal_core::{Error, ErrorKind, Result};

use super::{Api, Raw, output};
use crate::sys::*;

impl Api {
    pub(crate) fn has_capture(&self) -> bool {
        let functions = &self.functions;
        functions.aclmdlRICaptureBegin.is_some()
            && functions.aclmdlRICaptureEnd.is_some()
            && functions.aclmdlRIExecuteAsync.is_some()
            && functions.aclmdlRIDestroy.is_some()
    }

    /// Makes the stream store its tasks. The mode leaves every thread free to copy synchronously.
    ///
    /// # Safety
    /// The stream is alive.
    pub(crate) unsafe fn begin_capture(&self, stream: Raw) -> Result<()> {
        // SAFETY: the caller vouches for the stream.
        unsafe { call!(self.aclmdlRICaptureBegin?(stream.0, ACL_MODEL_RI_CAPTURE_MODE_RELAXED)) }
    }

    /// Gives the graph of the stored tasks.
    ///
    /// # Safety
    /// The stream is alive.
    pub(crate) unsafe fn end_capture(&self, stream: Raw) -> Result<Raw> {
        // SAFETY: the caller vouches for the stream, and the output is valid.
        output(|graph| unsafe { call!(self.aclmdlRICaptureEnd?(stream.0, graph)) }).map(Raw)
    }

    /// # Safety
    /// The stream is alive, and no other stream replays the graph. The graph and all that it names
    /// stay valid and free of conflicts until the replay has ended.
    pub(crate) unsafe fn replay_graph(&self, graph: Raw, stream: Raw) -> Result<()> {
        // SAFETY: the caller vouches for both.
        unsafe { call!(self.aclmdlRIExecuteAsync?(graph.0, stream.0)) }
    }

    /// Also destroys the inner streams on which the graph's tasks run.
    ///
    /// # Safety
    /// The graph is alive and is not used again. No stream holds a replay of it.
    pub(crate) unsafe fn destroy_graph(&self, graph: Raw) -> Result<()> {
        // SAFETY: the caller vouches for the graph.
        unsafe { call!(self.aclmdlRIDestroy?(graph.0)) }
    }
}

/// Whether a replay that failed with this error has queued nothing.
///
/// ACL checks the call and takes the graph's resources, then queues a task that starts the graph,
/// and then one that waits for it. An error of another kind may have come between those two.
pub(crate) fn is_replay_refusal(error: &Error) -> bool {
    use ErrorKind::{Exhausted, InvalidArgument, OutOfMemory, Unsupported};
    matches!(error.kind(), Unsupported | InvalidArgument | Exhausted | OutOfMemory)
}
