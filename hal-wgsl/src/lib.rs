//! The WGSL front end and the compiler that the backends share.

pub mod analysis;
mod front;
pub mod ir;
mod lower;
pub mod opencl;
pub mod passes;

pub use front::{
    BindingInfo, Entry, EntryInfo, Layout, Member, OverrideInfo, Scalar, Shader, Space, Variant,
    compiling, describe, for_naga, module,
};
