//! What a timeline counts.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::timepoint::Timepoint;
use crate::error::Result;
use crate::native::{Command, Event, Operation, Transfer};
use crate::sync::ProcessLocal;
use crate::trace::{Category, Slice};

/// Where a timed event's native event goes once the backend has it.
pub(crate) type TimedEvent = OnceLock<ProcessLocal<Arc<dyn Event>>>;

#[expect(clippy::large_enum_variant, reason = "most steps are commands")]
pub(crate) enum Step {
    Command(Command),
    /// A copy that the backend can only make on an idle stream.
    BlockingCopy(Transfer),
    /// An event that the user asked for.
    Event,
    /// An event that notes the time.
    TimedEvent(Arc<TimedEvent>),
    /// A wait that the backend does.
    Wait(Timepoint),
    /// A wait that keeps later steps from the backend, and fails the stream after the timeout.
    WaitOnHost(Timepoint, Option<Duration>),
    /// Runs on a worker once earlier steps have ended, and is told their outcome. The name is for
    /// the trace.
    Host(&'static str, Box<dyn FnOnce(Result<()>) -> Result<()> + Send>),
    /// The turn of a thread that is waiting to use the native stream itself.
    Turn,
    /// Stands for work that a native library queued on the native stream without telling us.
    Untracked,
    /// Only takes a count: a redundant wait, or the place of a step that a thread is working on.
    Empty,
}

impl Step {
    /// The step in a trace. `uses` says what it does to which buffers.
    pub(super) fn slice(&self, uses: String) -> Slice {
        let (name, category) = match self {
            Self::Wait(point) | Self::WaitOnHost(point, _) => {
                return wait_slice(point, Category::InsertedWait);
            }
            Self::Command(command) => (command.name(), Category::Command),
            Self::BlockingCopy(_) => ("unaligned copy", Category::Command),
            Self::Turn => ("foreign work", Category::Command),
            Self::Untracked => ("return of lent memory", Category::Event),
            Self::Event | Self::TimedEvent(_) | Self::Empty => ("event", Category::Event),
            Self::Host(name, _) => (*name, Category::Host),
        };
        Slice { name: name.to_owned(), category, detail: uses }
    }
}

pub(super) fn wait_slice(point: &Timepoint, category: Category) -> Slice {
    let name = format!("wait for stream {}", point.stream().0);
    Slice { name, category, detail: format!("its step {}", point.count) }
}
