//! Turns an author's WGSL into shaders that stay inside their views. See `docs/wgpu.md`.
//!
//! Nothing in here knows of wgpu or of a device. Source passes through these steps, all of them
//! within [`compiling`]:
//!
//! 1. [`measure`] refuses text that naga could not cope with, and [`source`] validates the rest.
//! 2. For each kernel, [`outline`] cuts out the text that it needs, and [`flatten`] makes its IR
//!    shallow enough to be dropped on any thread.
//! 3. [`footprint`] refuses what a driver could not cope with, and [`interface`] matches the kernel
//!    with its signature.
//! 4. For each pipeline, [`confine`](mod@confine) adds the bindings and the bounds checks.

mod confine;
mod extent;
mod flatten;
mod footprint;
mod interface;
mod limits;
mod loop_check;
mod measure;
mod outline;
mod remap;
mod source;
mod stack;
mod tokens;

pub(crate) use confine::{Passing, Variant, confine};
pub(crate) use interface::{BufferBinding, KernelInterface, ParamLayout};
pub(crate) use limits::Limit;
pub(crate) use loop_check::LOOPS_RAN;
pub(crate) use source::{ParsedModule, overrides_for, shared_memory_of};
pub(crate) use stack::{compiling, unbuildable};
