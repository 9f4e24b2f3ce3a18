//! The third layer: values that own ACL's objects, and keep their context alive and current.

mod binary;
mod context;
mod current;
mod graph;
mod graph_stock;
mod memory;
mod queue;
mod replays;
mod reservation;
mod stopping;

pub(crate) use binary::{Binary, Function};
pub(crate) use context::Context;
pub(crate) use graph::{Graph, Resources};
pub(crate) use memory::{Allocation, Registration};
pub(crate) use queue::Queue;
pub(crate) use replays::{ListId, Plan};
pub(crate) use reservation::{Peers, Reserved};

/// Whether dropping a value destroys ACL's object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ownership {
    Backend,
    Application,
}

fn report(cleanup: hal_core::Result<()>) {
    if let Err(error) = cleanup {
        tracing::warn!(%error, "ACL failed to clean up");
    }
}
