//! Turns an author's WGSL into shaders that stay inside their views. See `docs/wgpu.md`.

mod confine;
mod interface;
mod remap;
mod source;

pub(crate) use confine::{Variant, confine};
pub(crate) use interface::{BufferBinding, KernelInterface, ParamLayout};
pub(crate) use source::{ParsedModule, overrides_for};
