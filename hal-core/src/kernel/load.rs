//! Choosing a module's code for a device, building it, and placing its variables.

use std::sync::Arc;

use super::module::ModuleHandle;
use crate::alloc::AllocOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Buffer, allocate};
use crate::native::{CompiledKernel, Module};
use crate::ops::host_transfer::write;
use crate::ops::synchronize::blocking;
use crate::properties::{Feature, Limits};
use crate::resource::{BuiltModule, DeviceHandle};
use crate::source::{Code, ModuleSource, Signature, Variable};

pub(crate) fn load(device: &DeviceHandle, source: &ModuleSource) -> Result<ModuleHandle> {
    let context = |error: Error| error.context(format_args!("module {:?}", source.name()));
    load_unlabelled(device, source).map_err(|error| device.state().observe(context(error)))
}

fn load_unlabelled(device: &DeviceHandle, source: &ModuleSource) -> Result<ModuleHandle> {
    device.state().check()?;
    source.validate()?;
    source
        .signatures()
        .iter()
        .try_for_each(|signature| check_limits(signature, device.limits()))?;
    if source.constants().next().is_some() && !device.capabilities().has(Feature::Constants) {
        return Err(Error::unsupported("the device cannot specialise modules"));
    }
    let code = device.formats().iter().find_map(|format| source.code_in(*format));
    let code = code.ok_or_else(|| {
        let formats: Vec<_> = device.formats().iter().map(|format| format.name()).collect();
        Error::unsupported(format!("it has no code in the device's formats {formats:?}"))
    })?;
    // Variables that live in the code would be shared along with it.
    let has_native_variables =
        !source.variables().is_empty() && device.capabilities().is_native(Feature::DeviceVariables);
    let built = if has_native_variables {
        build(device, source, code)?.into()
    } else {
        let key = source.narrowed_to(code.format());
        device.0.modules.get_or_build(key, || build(device, source, code))?
    };
    let native = Some(&*built.native).filter(|_| has_native_variables);
    let variables = source
        .variables()
        .iter()
        .map(|variable| Ok((variable.name.clone(), place_variable(device, variable, native)?)));
    let variables = variables.collect::<Result<_>>()?;
    Ok(ModuleHandle::new(device, source.name(), built, variables))
}

fn build(device: &DeviceHandle, source: &ModuleSource, code: &Code) -> Result<Arc<BuiltModule>> {
    tracing::debug!(module = source.name(), format = code.format().name(), "building");
    let native: Arc<dyn Module> = device.0.native.load(source, code)?.into();
    let kernels = source.signatures().iter().map(|signature| {
        Ok(Arc::new(CompiledKernel {
            native: native.kernel(signature)?,
            signature: signature.clone(),
        }))
    });
    let kernels = kernels.collect::<Result<_>>()?;
    Ok(Arc::new(BuiltModule::new(kernels, native, Arc::clone(device.state()))))
}

fn place_variable(
    device: &DeviceHandle,
    variable: &Variable,
    native: Option<&dyn Module>,
) -> Result<Buffer<u8>> {
    let Variable { name, initial } = variable;
    let buffer = match native.map(|module| module.variable(name)).transpose()?.flatten() {
        Some(segment) if segment.size() != initial.len() => {
            let (found, declared) = (segment.size(), initial.len());
            let message = format!("variable `{name}` has {found} bytes, not {declared}");
            return Err(Error::new(ErrorKind::Compile, message));
        }
        // SAFETY: the segment is from one of this device's modules.
        Some(segment) => unsafe { allocate::wrap_segment(device, segment)? },
        None => allocate::on_device(device, initial.len(), &AllocOptions::new())?,
    };
    blocking(device, |stream| write(stream, initial, &buffer.view))?;
    Ok(buffer.with_label(name.as_str()))
}

fn check_limits(signature: &Signature, limits: &Limits) -> Result<()> {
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
