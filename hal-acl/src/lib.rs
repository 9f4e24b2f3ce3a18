//! The Ascend backend, with CANN's ACL library loaded at run time.
//!
//! It has been tested against the emulator only, never on an NPU. `docs/ascend.md` covers loading
//! and what each product does natively, and `docs/native-kernels.md` the calling convention.
//!
//! [`Acl`] is the backend. The functions here reach ACL's own handles, for vendor operators and
//! for applications that use ACL themselves.

mod backend;
mod call;
mod device;
mod event;
mod exit;
mod fork;
mod graph;
mod interop;
mod lending;
mod memory;
mod module;
mod owned;
mod product;
mod properties;
mod stream;
mod submit;
mod sys;

pub use backend::Acl;
pub use interop::{
    NativeContext, NativeStream, address, adopt_stream, context, external, with_stream,
};
pub use module::CUBE_BINARY;
