//! Building OpenCL C, and launching it by the calling convention.

mod check;
mod compile;
mod footprint;
mod hidden;
mod launch;
mod llvm;
mod prelude;
mod program;
mod source;

pub(crate) use launch::Launcher;
pub(crate) use program::ClModule;
