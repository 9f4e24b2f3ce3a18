//! The ways in which a device can run a kernel, and a program's say in the choice.

use std::collections::BTreeMap;
use std::fmt;

use super::code::ByIdentity;
use super::module::ModuleSource;

/// Where a kernel's code comes from. A device takes the first of these that a kernel has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Way {
    /// A closure that calls a [library](ModuleSource::library) on the device's backend.
    Library,
    /// The author's code in the backend's own format, such as Rust or OpenCL C.
    Native,
    /// The WGSL, compiled for the device.
    Wgsl,
    /// The [fallback](ModuleSource::fallback) host, with the arguments copied there and back.
    Host,
}

impl Way {
    /// The name in messages and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Library => "library",
            Self::Native => "native",
            Self::Wgsl => "wgsl",
            Self::Host => "host",
        }
    }
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Whatever a module says about the choice of its code. The objects' types belong to higher layers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Choices {
    pub(crate) only: Option<Way>,
    pub(crate) refused: Vec<Way>,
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

/// # Choosing the code
impl ModuleSource {
    /// Forces one way for every kernel. A kernel that lacks it on a device is
    /// [`Unsupported`](crate::ErrorKind::Unsupported) there.
    pub fn only(mut self, way: Way) -> Self {
        self.choices.only = Some(way);
        self
    }

    /// Refuses a way, both on the device and on its fallback host.
    pub fn without(mut self, way: Way) -> Self {
        if !self.choices.refused.contains(&way) {
            self.choices.refused.push(way);
        }
        self
    }

    /// Turns checked mode on or off, whatever `HAL_CHECKED` says. In that mode an access out of
    /// bounds in WGSL fails the stream with [`OutOfBounds`](crate::ErrorKind::OutOfBounds), and
    /// the error names the kernel, the variable, the index and the line.
    pub fn checked(mut self, is_checked: bool) -> Self {
        self.choices.checked = Some(is_checked);
        self
    }
}
