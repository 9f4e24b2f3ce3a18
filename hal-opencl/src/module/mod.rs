//! Building OpenCL C, and launching it by the calling convention.

mod check;
mod hidden;
mod launch;
mod prelude;
mod program;

pub(crate) use launch::{InstanceIndex, enqueue_launch};
pub(crate) use program::ClModule;
