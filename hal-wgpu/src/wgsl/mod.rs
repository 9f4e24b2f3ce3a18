//! Turns a kernel from `hal-wgsl` into shaders that stay inside their views.
//!
//! Nothing in here knows of wgpu or of a device. All of it must run within
//! [`hal_wgsl::front::compiling`].
//!
//! 1. [`interface`] decides how a kernel's buffers are bound and where its values lie.
//! 2. For each pipeline, [`confine`](mod@confine) adds those bindings. It has each function
//!    [rewritten](rewrite), with a [`guard`] on each index and a [`loop_bound`] on each loop, except
//!    where `hal-wgsl` has proved that needless. wgpu's own checks are then off.
//! 3. [`built_ins`] and [`zeroing`] add what runs before the kernel's first statement, and
//!    [`report`] and [`loop_check`] what runs after its last.

mod arguments;
mod built_ins;
mod confine;
mod guard;
mod interface;
mod loop_bound;
mod loop_check;
mod plan;
mod report;
mod rewrite;
mod wrap;
mod zeroing;

pub(crate) use confine::{Confined, Passing, confine, shared_memory_of};
pub(crate) use interface::{BufferBinding, KernelInterface, ParamLayout};
pub(crate) use loop_check::LOOPS_RAN;
pub(crate) use plan::Variant;
