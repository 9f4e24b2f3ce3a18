//! The code that a load chose for one kernel, which for standard WGSL is built on first use.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::build::check_limits;
use super::runner::Runner;
use crate::error::Result;
use crate::resource::{DeviceHandle, SharedBuild};
use crate::source::{CodePath, Signature};

/// By the kernels' names.
pub(super) type Choices = FxHashMap<String, Choice>;

pub(super) enum Choice {
    Library(Arc<Runner>),
    Code(Box<ChosenCode>),
}

/// One kernel of a backend's module.
pub(super) struct ChosenCode {
    /// The device that runs it.
    pub(super) device: DeviceHandle,
    pub(super) signature: Signature,
    /// Its code path on that device.
    pub(super) path: CodePath,
    pub(super) is_on_fallback: bool,
    /// It is WGSL, and has its bounds checks.
    pub(super) is_confined: bool,
    pub(super) build: Arc<SharedBuild>,
    /// The position among the build's kernels.
    pub(super) index: usize,
    pub(super) runner: OnceLock<Arc<Runner>>,
}

impl Choice {
    /// Builds the kernel, unless some load of the same code has done so.
    pub(super) fn runner(&self) -> Result<Arc<Runner>> {
        let code = match self {
            Self::Library(runner) => return Ok(Arc::clone(runner)),
            Self::Code(code) => code,
        };
        if let Some(runner) = code.runner.get() {
            return Ok(Arc::clone(runner));
        }
        let ChosenCode { device, signature, path, build, index, .. } = &**code;
        device.state().check()?;
        check_limits(&build.signatures[*index], device.limits())?;
        let mut runner = Runner::built(device, signature, *path, build, build.kernel(*index)?);
        runner.is_unchecked &= !code.is_confined;
        let runner = Arc::new(if code.is_on_fallback { runner.into_fallback() } else { runner });
        Ok(Arc::clone(code.runner.get_or_init(|| runner)))
    }
}
