//! Kernels that the suite writes for the device under test.
//!
//! A kernel that reaches a limit has a signature that depends on the device, and a kernel with
//! `f16` builds only where that type is claimed. So neither can be in the fixed module of
//! `docs/suite-kernels.md`. Each function here makes a small module in one [`Dialect`], and a
//! device that runs none of those skips the cases that need one.

mod arguments;
mod digest;
mod numbers;
mod probes;
mod tables;

use hal_core::{Code, CodePath, DeviceHandle, Format, ModuleSource};
use hal_host::Kernels;

pub(crate) use arguments::Arguments;
pub(crate) use digest::{DIGEST_WORDS, digests};
pub(crate) use numbers::{Number, multiply_add};
pub(crate) use probes::probes;
pub(crate) use tables::{MARKS, constant_table, marking_kernels, with_own_marks};

use crate::kernels::{forcing, is_emulator, is_wgsl};
use crate::options::Options;

/// A format that the suite can write kernels in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Rust,
    OpenClC,
    Wgsl,
    /// WGSL that the fallback host runs.
    WgslOnHost,
    /// A list of the ACL emulator's built-in kernels.
    Emulator,
}

impl Dialect {
    /// The first that the device runs on `path`. A format in which the user supplied the suite's
    /// kernels is left out, since the backend may then follow a convention of its own.
    pub(crate) fn of(device: &DeviceHandle, options: &Options, path: CodePath) -> Option<Self> {
        if path == CodePath::Fallback {
            return Some(Self::WgslOnHost);
        }
        let supplied = options.kernels.as_ref().map(Code::format);
        let formats = device.formats().iter().copied().filter(|format| Some(*format) != supplied);
        formats.filter(|format| is_wgsl(*format) == (path == CodePath::Wgsl)).find_map(|format| {
            match format {
                Format::RUST => Some(Self::Rust),
                Format::OPENCL_C => Some(Self::OpenClC),
                Format::WGSL => Some(Self::Wgsl),
                Format::ASCEND_BINARY if is_emulator(device) => Some(Self::Emulator),
                _ => None,
            }
        })
    }

    /// Whether a compiler runs for each build, and each item of a grid takes time. Otherwise
    /// builds are cheap, and a kernel visits only the items that have something to do.
    pub(crate) fn is_compiled(self) -> bool {
        matches!(self, Self::OpenClC | Self::Wgsl | Self::WgslOnHost)
    }
}

/// The same kernels in every dialect.
struct Translations {
    rust: Kernels,
    opencl_c: String,
    wgsl: String,
    /// The emulator's lines for the kernels.
    emulator: String,
}

impl Translations {
    /// What the emulator loads.
    fn binary(&self) -> String {
        format!("acl-emulator-binary 1\n{}", self.emulator)
    }

    /// Adds the code in `dialect` to `source`.
    ///
    /// # Safety
    /// The OpenCL C follows the signatures of `source`, and checks each index against its buffer.
    unsafe fn add_to(self, source: ModuleSource, dialect: Dialect) -> ModuleSource {
        match dialect {
            Dialect::Rust => source.code(self.rust),
            Dialect::Wgsl => source.wgsl(&self.wgsl),
            Dialect::WgslOnHost => forcing(source.wgsl(&self.wgsl), CodePath::Fallback),
            // SAFETY: the caller's promise.
            Dialect::OpenClC => unsafe { source.opencl_c(&self.opencl_c) },
            Dialect::Emulator => {
                // SAFETY: the emulator checks every access of its built-in kernels.
                unsafe { source.unchecked_code(Format::ASCEND_BINARY, self.binary().as_bytes()) }
            }
        }
    }
}
