//! WGSL kernels as machine code. `docs/compiler.md` explains the design.
//!
//! `hal-wgsl` gives a program for one invocation. [`frame`] lays out the memory that a thread needs
//! for it, [`emit`] writes Cranelift's IR for 16 invocations at a time, [`compile`] turns that into
//! code, and [`run`] shares a launch's groups among the cores. What has no instruction is left to
//! [`library`].

mod compile;
mod emit;
mod frame;
mod library;
mod module;
mod run;
mod usage;
mod width;

use hal_core::backend::Properties;
use hal_core::{Feature, Format, Support};

pub(crate) use module::{WgslKernel, WgslModule};

/// The most invocations that run together, which is also the size of a subgroup.
const MAX_LANES: u32 = 16;
/// The most invocations of a group.
const MAX_GROUP_ITEMS: u32 = 1024;

/// Adds what the compiler gives the device.
pub(crate) fn announce(properties: &mut Properties) {
    properties.formats.extend([Format::STANDARD_WGSL, Format::WGSL]);
    properties.limits.subgroup_size = Some(MAX_LANES);
    for feature in [Feature::Subgroups, Feature::FloatAtomics, Feature::I64Atomics] {
        properties.capabilities.set(feature, Support::Native);
    }
}
