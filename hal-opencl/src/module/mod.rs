//! Building and launching kernels: OpenCL C by the calling convention, and WGSL.

mod check;
mod compile;
mod footprint;
mod hidden;
mod instance;
mod launch;
mod llvm;
mod options;
mod prelude;
mod program;
mod source;
mod wgsl;

pub(crate) use launch::Launcher;
pub(crate) use program::ClModule;
pub(crate) use wgsl::WgslModule;
