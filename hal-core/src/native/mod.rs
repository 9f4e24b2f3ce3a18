//! What crosses to a backend: its memory, its commands, and the streams and modules that take them.

mod command;
mod indirect;
mod launch;
mod list;
mod module;
mod prepared;
mod segment;
mod span;
mod stream;

pub use command::{
    Command, CopyBatch, Direction, Fill, Operation, PitchedCopy, Prefetch, Side, Transfer,
};
pub use indirect::IndirectLaunch;
pub(crate) use launch::CompiledKernel;
pub use launch::{Argument, Launch};
pub use list::CommandList;
pub use module::{AccessSite, Kernel, LaunchShape, Module, ViewShape};
pub use segment::{MemoryKind, Segment};
pub use span::Span;
pub use stream::{
    Event, Fault, Lender, Loan, Priority, Status, Stream, StreamOptions, Ticket, Timing,
};
