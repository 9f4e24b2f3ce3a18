//! The WGSL front end and the compiler that the backends share.
//!
//! Programs need only [`module`], which `hal_runtime::wgsl` calls. The modules are for this
//! project's own crates, and may change in any version. `docs/compiler.md` follows a kernel
//! through them.

pub mod analysis;
pub mod front;
pub mod ir;
mod lower;
pub mod opencl;
pub mod passes;
mod refusal;

pub use front::signature::module;
