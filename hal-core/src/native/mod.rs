//! What crosses to a backend: its memory, its commands, and the streams and modules that take them.

mod command;
mod launch;
mod module;
mod segment;
mod span;
mod stream;

pub use command::{
    Command, CopyBatch, Direction, Fill, Operation, PitchedCopy, Prefetch, Side, Transfer,
};
pub(crate) use launch::CompiledKernel;
pub use launch::{Argument, Launch};
pub use module::{AccessSite, Kernel, LaunchShape, Module, ViewShape};
pub use segment::{MemoryKind, Segment};
pub use span::Span;
pub use stream::{
    Event, Fault, Lender, Loan, Priority, Status, Stream, StreamOptions, Ticket, Timing,
};
