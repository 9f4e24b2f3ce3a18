//! The WGSL front end and the compiler that the backends share.
//!
//! Programs need only [`module`], which `hal_runtime::wgsl` calls, and tools [`describe`]. The
//! modules are for this project's backends, and may change in any version. `docs/compiler.md`
//! follows a kernel through them.

pub mod analysis;
mod front;
pub mod ir;
mod lower;
pub mod opencl;
pub mod passes;
mod refusal;

pub use front::{
    BindingInfo, Entry, EntryInfo, Layout, Member, OverrideInfo, Scalar, Shader, Space, Variant,
    compiling, describe, for_naga, module,
};
