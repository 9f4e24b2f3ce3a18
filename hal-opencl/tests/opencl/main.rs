//! What is particular to OpenCL. The conformance suite covers what all backends share.

#[path = "../../examples/clblast.rs"]
mod clblast;
#[cfg(all(target_os = "linux", not(feature = "link")))]
mod disguised;
mod kernels;
mod limits;
mod memory;
mod native;
mod options;
mod process;
mod release_hook;
mod source;
mod support;
#[cfg(all(target_os = "linux", not(feature = "link")))]
mod surroundings;
mod svm;
mod wgsl;
