//! Loading a module: its kernels get their code, and its variables their memory. A kernel whose
//! build was put off is built when it is asked for.

use std::sync::Arc;

use super::build::{check_constants, check_limits};
use super::choose::{Found, Purpose, Search};
use super::module::{KernelHandle, ModuleHandle};
use super::runner::Runner;
use crate::alloc::AllocOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Buffer, allocate};
use crate::ops::host_transfer::write;
use crate::ops::synchronize::blocking;
use crate::resource::{DeviceHandle, SharedBuild};
use crate::source::{CodePath, ModuleSource, Signature, Variable};
use crate::switch::is_switched_on;

pub(crate) fn load(device: &DeviceHandle, source: &ModuleSource) -> Result<ModuleHandle> {
    load_unlabelled(device, source).map_err(|error| device.state().observe(name_in(source, error)))
}

pub(crate) fn code_paths(
    device: &DeviceHandle,
    source: &ModuleSource,
    kernel: &str,
) -> Vec<CodePath> {
    let exists = source.signatures().iter().any(|signature| signature.name() == kernel);
    if exists { Search::new(source, Purpose::Load).code_paths(device, kernel) } else { Vec::new() }
}

fn load_unlabelled(device: &DeviceHandle, source: &ModuleSource) -> Result<ModuleHandle> {
    device.state().check()?;
    source.validate()?;
    let is_checked = source.choices.checked.unwrap_or_else(|| is_switched_on("HAL_CHECKED"));
    let source = source.clone().checked(is_checked);
    let (search, signatures) = (Search::new(&source, Purpose::Load), source.signatures());
    if !source.chooses_by_kernel() && search.all_candidates(device).is_empty() {
        signatures.iter().try_for_each(|signature| check_limits(signature, device.limits()))?;
        return Err(no_path(device, &source));
    }
    let Found { choices, variable_owners } = search.run(device, signatures)?;
    if choices.is_empty() && !signatures.is_empty() {
        return Err(no_path(device, &source));
    }
    let variables = source.variables().iter().map(|variable| {
        Ok((variable.name.clone(), place_variable(device, variable, &variable_owners)?))
    });
    let variables = variables.collect::<Result<_>>()?;
    Ok(ModuleHandle::new(device, source, choices, variables))
}

impl ModuleHandle {
    /// The kernel of that name.
    ///
    /// A kernel in standard WGSL is built by the first such call, for all loads of its source on
    /// the device. So this is where it is refused for a missing feature or override, a limit, a
    /// divergent barrier or a signature that does not match. Threads can build different kernels
    /// at once.
    pub fn kernel(&self, name: &str) -> Result<KernelHandle> {
        let (source, device) = (self.source(), self.device());
        let mut names = source.signatures().iter().map(Signature::name);
        let runner = match self.0.choices.get(name) {
            Some(choice) => choice.runner().or_else(|refusal| self.runner_on_host(name, refusal)),
            None if names.any(|known| known == name) => {
                Err(no_path(device, source).context(format_args!("kernel `{name}`")))
            }
            None => {
                let names = source.signatures().iter().map(Signature::name);
                return Err(self.not_found("kernel", name, names));
            }
        };
        let runner = runner.map_err(|error| device.state().observe(name_in(source, error)))?;
        Ok(KernelHandle { runner, module: self.clone() })
    }

    /// The host's code for a kernel that the device has refused, if it may move there.
    fn runner_on_host(&self, name: &str, refusal: Error) -> Result<Arc<Runner>> {
        let search = Search::new(self.source(), Purpose::Load);
        if !search.moves_to_host(&refusal) {
            return Err(refusal);
        }
        let choices = match self.0.on_host.get() {
            Some(choices) => choices,
            None => {
                let choices = search.all_on_host(self.device())?;
                self.0.on_host.get_or_init(|| choices)
            }
        };
        choices.get(name).ok_or(refusal)?.runner()
    }
}

fn name_in(source: &ModuleSource, error: Error) -> Error {
    error.context(format_args!("module {:?}", source.name()))
}

/// Why a kernel got no code.
#[cold]
fn no_path(device: &DeviceHandle, source: &ModuleSource) -> Error {
    if let Err(error) = check_constants(device, source) {
        return error;
    }
    let formats: Vec<_> = device.formats().iter().map(|format| format.name()).collect();
    let (choices, mut message) =
        (&source.choices, format!("it has no code in the device's formats {formats:?}"));
    if let Some(only) = choices.only {
        message = format!("it has no code for the {only} code path, which it forces");
    } else if !choices.refused.is_empty() {
        let refused: Vec<_> = choices.refused.iter().map(|path| path.name()).collect();
        message += &format!(" or elsewhere, but for the code paths {refused:?} that it refuses");
    } else if choices.fallback.is_some() {
        message += ", and none that its fallback host runs";
    }
    if choices.fallback.is_none() && source.all_code().iter().any(|code| code.format().is_wgsl()) {
        message += "; `ModuleSource::fallback` lets the host run its WGSL";
    }
    Error::unsupported(message)
}

fn place_variable(
    device: &DeviceHandle,
    variable: &Variable,
    owners: &[Arc<SharedBuild>],
) -> Result<Buffer<u8>> {
    let Variable { name, initial } = variable;
    let mismatch = |message| Error::new(ErrorKind::Compile, format!("variable `{name}` {message}"));
    let mut segments = owners.iter().filter_map(|built| built.native.variable(name).transpose());
    let buffer = match (segments.next().transpose()?, segments.next().transpose()?) {
        (Some(_), Some(_)) => return Err(mismatch("lives in two pieces of code".into())),
        (Some(segment), _) if segment.size() != initial.len() => {
            return Err(mismatch(format!("has {} bytes, not {}", segment.size(), initial.len())));
        }
        // SAFETY: the segment is from one of this device's modules.
        (Some(segment), _) => unsafe { allocate::wrap_segment(device, segment)? },
        (None, _) => allocate::on_device(device, initial.len(), &AllocOptions::new())?,
    };
    blocking(device, |stream| write(stream, initial, &buffer.view))?;
    Ok(buffer.with_label(name.as_str()))
}
