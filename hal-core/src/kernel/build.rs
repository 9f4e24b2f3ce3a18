//! Having a backend build one piece of a module's code, or finding it in the cache.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::properties::{Feature, Limits};
use crate::resource::{BuiltModule, DeviceHandle, SharedBuild};
use crate::source::{Code, Format, ModuleSource, Signature};
use crate::trace::SlowPath;

pub(super) struct Build<'a> {
    pub(super) device: &'a DeviceHandle,
    pub(super) source: &'a ModuleSource,
    pub(super) code: &'a Code,
    /// The module's variables may live in the code, so the build must not be shared.
    pub(super) owns_variables: bool,
    /// A launch is waiting for it.
    pub(super) is_late: bool,
    /// Each kernel is held to the limits and built only when it is asked for.
    pub(super) is_deferred: bool,
}

impl Build<'_> {
    pub(super) fn run<'k>(
        &self,
        kernels: impl Iterator<Item = &'k Signature>,
    ) -> Result<SharedBuild> {
        let Self { device, source, code, .. } = *self;
        let is_checked = source.choices.checked == Some(true) && code.format().is_wgsl();
        if is_checked && !device.formats().contains(&Format::STANDARD_WGSL) {
            return Err(Error::unsupported("the device's WGSL compiler has no checked mode"));
        }
        let signatures: Arc<[_]> = kernels
            .map(|signature| if is_checked { signature.with_report() } else { signature.clone() })
            .collect();
        if !self.is_deferred {
            signatures.iter().try_for_each(|signature| check_limits(signature, device.limits()))?;
        }
        let part = source.part(signatures, code);
        if self.owns_variables {
            return self.build(&part).map(SharedBuild::from);
        }
        device.0.modules.get_or_build(part.narrowed_to(code), || self.build(&part))
    }

    fn build(&self, part: &ModuleSource) -> Result<Arc<BuiltModule>> {
        let Self { device, code, .. } = *self;
        for signature in part.signatures().iter().filter(|_| self.is_late) {
            let what = format_args!("kernel `{}` with a buffer for a uniform", signature.name());
            device.0.slow_paths.report(SlowPath::LateCompilation, &what)?;
        }
        tracing::debug!(module = part.name(), format = code.format().name(), "building");
        let native = device.0.native.load(part, code)?.into();
        BuiltModule::new(native, part, self.is_deferred, device.state()).map(Arc::new)
    }
}

pub(super) fn check_constants(device: &DeviceHandle, source: &ModuleSource) -> Result<()> {
    if source.constants().next().is_some() && !device.capabilities().has(Feature::Constants) {
        return Err(Error::unsupported(
            "it has constants, and the device does not claim `Feature::Constants`",
        )
        .with_feature(Feature::Constants));
    }
    Ok(())
}

pub(super) fn check_limits(signature: &Signature, limits: &Limits) -> Result<()> {
    let figures = [
        ("buffers", signature.buffers().count(), limits.max_buffers),
        ("by-value bytes", signature.value_bytes(), limits.max_value_bytes),
    ];
    match figures.into_iter().find(|(_, count, limit)| count > limit) {
        Some((what, count, limit)) => {
            let what = format_args!("the number of {what} of kernel `{}`", signature.name());
            Err(Error::too_large(what, count as u64, limit as u64))
        }
        None => Ok(()),
    }
}
