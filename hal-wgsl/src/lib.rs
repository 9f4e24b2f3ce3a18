//! The WGSL front end and the compiler that the backends share.

pub mod analysis;
pub mod ir;
mod lower;
pub mod passes;
