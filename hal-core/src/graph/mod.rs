//! Recording a stream's calls once, and replaying them.
//!
//! A graph's life has four stages.
//!
//! 1. **Recording.** A [`recorder`]'s stream checks each [`call`] as any stream does, and keeps it
//!    with its operands. A buffer from that stream which the program drops gives its memory back at
//!    once, and is remembered only by its size. It is a *temporary*.
//! 2. **Finishing.** The [`temporaries`] get their places in one block, by the [`packing`] of their
//!    lifetimes. Each call is then [`lower`]ed, by the code that lowers it for a stream. Most calls
//!    become *plain* commands, which the backend can take as they are.
//! 3. **Replaying.** The [`plan`] joins neighbouring plain commands into *runs*, and merges the
//!    [`uses`] of each. A [`replay`] queues a run as one step with one set of hazards. It makes any
//!    other call again, on the stream, because that needs scratch memory, the host or a library.
//! 4. **Rebinding.** A [`rebind`]ing changes some calls' operands, and lowers those calls again. So
//!    it has exactly the checks that the calls had.

mod call;
mod lower;
mod packing;
mod plan;
mod print;
mod range;
mod rebind;
mod recorder;
mod replay;
mod state;
mod temporaries;
mod turnstile;
mod uses;

pub(crate) use call::Call;
pub use range::RangeGuard;
pub use rebind::{BufferSlot, Rebinding};
pub use recorder::GraphRecorder;
pub(crate) use recorder::{Draft, refuse_if_recording};
pub(crate) use replay::replay;
pub use state::Graph;
