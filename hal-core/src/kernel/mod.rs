//! Loading modules, and checking and queueing launches of their kernels.

mod args;
mod bind;
mod grid;
mod launch;
mod load;
mod module;

pub use args::{Arg, Args, AsArg, Value};
pub(crate) use launch::{check_is_safe, launch};
pub(crate) use load::load;
pub use module::{KernelHandle, ModuleHandle};
