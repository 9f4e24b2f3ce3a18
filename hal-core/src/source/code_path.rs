//! The code paths on which a device can run a kernel, and what a module says about them.

use std::collections::BTreeMap;
use std::fmt;

use super::code::ByIdentity;

/// Where a kernel's code comes from. A device takes the first of these that a kernel has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CodePath {
    /// A closure that calls a [library](crate::ModuleSource::library) on the device's backend.
    Library,
    /// The author's code in the backend's own format, such as Rust or OpenCL C.
    Native,
    /// The WGSL, compiled for the device.
    Wgsl,
    /// The [fallback](crate::ModuleSource::fallback) host, with the arguments copied both ways.
    Fallback,
}

impl CodePath {
    /// The name in messages and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Library => "library",
            Self::Native => "native",
            Self::Wgsl => "wgsl",
            Self::Fallback => "fallback",
        }
    }
}

impl fmt::Display for CodePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Whatever a module says about the choice of its code. The objects' types belong to higher layers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Choices {
    pub(crate) only: Option<CodePath>,
    pub(crate) refused: Vec<CodePath>,
    pub(crate) checked: Option<bool>,
    pub(crate) fallback: Option<ByIdentity>,
    /// By kernel, and then by backend.
    pub(crate) libraries: BTreeMap<String, BTreeMap<String, ByIdentity>>,
}

impl Choices {
    pub(super) fn are_made(&self) -> bool {
        self.only.is_some()
            || !self.refused.is_empty()
            || self.fallback.is_some()
            || !self.libraries.is_empty()
    }
}
