//! Kernels, and the binaries that name them.

mod block;
mod builtin;
mod convention;
mod generated;
mod manifest;
mod native;
mod suite;

pub(crate) use block::{Block, Launch};
pub(crate) use manifest::{Kernel, Manifest};
