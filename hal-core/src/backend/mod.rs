//! What the author of a backend needs, beside the types at the crate's root.

mod accounts;
mod device;

pub use self::accounts::{Accounts, Charge};
pub use self::device::{Backend, Device, GrantedTimeout, TimeoutScope};
pub use crate::alloc::{
    AddressSpace, Allocator, Bandwidth, Block, HeapAllocator, PagePolicy, Request, Reservation,
};
pub use crate::native::{
    AccessSite, Argument, Command, CommandList, CopyBatch, Direction, Event, Fault, Fill,
    IndirectLaunch, Kernel, Launch, LaunchShape, Lender, Loan, MemoryKind, Module, Operation,
    PitchedCopy, Prefetch, Priority, Segment, Side, Span, Status, Stream, StreamOptions, Ticket,
    Timing, Transfer, ViewShape,
};
pub use crate::properties::{Constraints, Properties};
pub use crate::source::{BufferParam, Param, ParamKind, Scalar, Variable};
pub use crate::trace::SlowPath;
