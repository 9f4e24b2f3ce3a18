//! Loading modules, and checking and queueing launches of their kernels.
//!
//! [`module`], [`choice`], [`runner`] and [`binding`] hold the state. The operations on it, such as
//! [`load`](mod@load), [`prepare`] and [`launch`](mod@launch), build on them.

mod args;
mod bind;
mod binding;
mod build;
mod checked;
mod choice;
mod choose;
mod fallback;
mod grid;
mod indirect;
mod launch;
mod library;
mod load;
mod module;
mod prepare;
mod runner;
mod staging;
mod uniform;

pub(crate) use args::Passed;
pub use args::{Arg, Args, AsArg, Value};
pub(crate) use bind::check_device;
pub use indirect::IndirectGrid;
pub(crate) use indirect::{check_indirect, launch_indirect};
pub(crate) use launch::{check_is_safe, launch};
pub use library::LibraryCall;
pub(crate) use load::{code_paths, load};
pub use module::{KernelHandle, ModuleHandle};
pub(crate) use prepare::{LaunchKind, prepare};
