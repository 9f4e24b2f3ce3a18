//! What a timeline counts.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::timepoint::Timepoint;
use crate::error::Result;
use crate::native::{Command, CommandList, Event, Transfer};
use crate::sync::ProcessLocal;
use crate::trace::{Category, Slice};

/// Where a timed event's native event goes once the backend has it.
pub(crate) type TimedEvent = OnceLock<ProcessLocal<Arc<dyn Event>>>;

#[expect(clippy::large_enum_variant, reason = "most steps are commands")]
pub(crate) enum Step {
    Command(Command),
    Graph(CommandList),
    Indirect(Box<IndirectStep>),
    /// A copy that the backend can only make on an idle stream.
    BlockingCopy(Transfer),
    /// An event that the user asked for.
    Event,
    /// An event that notes the time.
    TimedEvent(Arc<TimedEvent>),
    /// The start or the end of a range.
    Mark,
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

pub(crate) struct IndirectStep {
    /// A [`Command::IndirectLaunch`].
    pub(crate) command: Command,
    /// Whether the backend should be offered it.
    pub(crate) is_native: bool,
    /// A copy of the counts to host memory, for when the backend refuses and the host cannot reach
    /// them where they are.
    pub(crate) read_back: Option<Transfer>,
}

impl Step {
    /// Whether it is sure to be left to a worker.
    pub(in crate::schedule) fn needs_worker(&self) -> bool {
        match self {
            Self::Indirect(indirect) => !indirect.is_native,
            other => matches!(other, Self::BlockingCopy(_) | Self::Host(..)),
        }
    }

    /// The step in a trace. `uses` says what it does to which buffers.
    pub(super) fn slice(&self, uses: String) -> Slice {
        let (name, category) = match self {
            Self::Wait(point) | Self::WaitOnHost(point, _) => {
                return wait_slice(point, Category::InsertedWait);
            }
            Self::Command(command) => return Slice::of_command(command, uses),
            Self::Indirect(indirect) => return Slice::of_command(&indirect.command, uses),
            Self::BlockingCopy(_) => {
                return Slice::of_copy("unaligned copy", Category::Command, uses);
            }
            Self::Host(name, _) => return Slice::of_copy(name, Category::Host, uses),
            Self::Graph(_) => ("graph", Category::Command),
            Self::Turn => ("foreign work", Category::Command),
            Self::Untracked => ("return of lent memory", Category::Event),
            Self::Event | Self::TimedEvent(_) | Self::Mark | Self::Empty => {
                ("event", Category::Event)
            }
        };
        Slice::new(name, category, uses)
    }
}

pub(super) fn wait_slice(point: &Timepoint, category: Category) -> Slice {
    let name = format!("wait for stream {}", point.stream().0);
    Slice::new(name, category, format!("its step {}", point.count))
}
