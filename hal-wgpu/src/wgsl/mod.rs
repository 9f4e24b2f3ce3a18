//! Turns a kernel from `hal-wgsl` into shaders that stay inside their views.
//!
//! Nothing in here knows of wgpu or of a device. All of it must run within [`hal_wgsl::compiling`].
//!
//! 1. [`interface`] decides how a kernel's buffers are bound and where its values lie.
//! 2. For each pipeline, [`confine`](mod@confine) adds those bindings. It has each function
//!    [rewritten](rewrite), with a [`guard`] on every computed index.
//! 3. [`report`] and [`loop_check`] add what runs after the kernel's last statement.

mod built_ins;
mod confine;
mod guard;
mod interface;
mod loop_check;
mod plan;
mod report;
mod rewrite;

pub(crate) use confine::{Passing, confine, shared_memory_of};
pub(crate) use interface::{BufferBinding, KernelInterface, ParamLayout};
pub(crate) use loop_check::LOOPS_RAN;
pub(crate) use plan::Variant;
