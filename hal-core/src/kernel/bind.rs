//! Checking a launch's arguments against its kernel's signature. Nothing here queues work.

use super::args::{Arg, Passed};
use super::binding::{Binding, Bindings};
use super::module::{KernelHandle, ModuleHandle};
use super::runner::Runner;
use crate::error::{Error, ErrorKind, Result};
use crate::native::{Launch, MemoryKind};
use crate::properties::Limits;
use crate::resource::{DeviceHandle, View};
use crate::source::{BufferParam, Element, Param, ParamKind, Signature};

/// Puts `args` into `launch`, and lists the buffers among them that are not empty.
#[inline]
pub(super) fn bind<'a>(
    device: &DeviceHandle,
    module: &'a ModuleHandle,
    runner: &'a Runner,
    args: &[Arg<'a>],
    launch: &mut Launch,
    bindings: &mut Bindings<'a>,
) -> Result<()> {
    check_module(module, device)?;
    let signature = runner.signature();
    if signature.value_bytes() > 0 {
        launch.values.resize(signature.value_bytes(), 0);
    }
    let params = signature.params();
    let mut given = args.iter().enumerate();
    for (position, param) in params.iter().enumerate() {
        let variable;
        let (index, arg) = match &param.kind {
            ParamKind::Buffer(BufferParam { variable: true, .. }) => {
                variable = Arg::buffer(module.variable_bytes(&param.name)?);
                (None, &variable)
            }
            _ => given
                .next()
                .map(|(index, arg)| (Some(index), arg))
                .ok_or_else(|| wrong_count(signature, args))?,
        };
        bind_one(device, runner, params, position, arg, launch, bindings).map_err(|error| {
            let error = error.context(format_args!("argument `{}`", param.name));
            index.into_iter().fold(error, Error::with_index)
        })?;
    }
    if given.next().is_some() { Err(wrong_count(signature, args)) } else { Ok(()) }
}

#[inline]
fn check_module(module: &ModuleHandle, device: &DeviceHandle) -> Result<()> {
    if module.device() != device {
        return Err(other_device("it is loaded", module.device(), device));
    }
    Ok(())
}

/// Fails unless the kernel is loaded on `device`.
pub(crate) fn check_device(kernel: &KernelHandle, device: &DeviceHandle) -> Result<()> {
    check_module(kernel.module(), device).map_err(|error| kernel.runner.name_in(error))
}

#[inline]
fn bind_one<'a>(
    device: &DeviceHandle,
    runner: &Runner,
    params: &'a [Param],
    position: usize,
    arg: &Arg<'a>,
    launch: &mut Launch,
    bindings: &mut Bindings<'a>,
) -> Result<()> {
    let param = &params[position];
    let declared = &param.element;
    match (&param.kind, arg.0) {
        (ParamKind::Value { offset }, Passed::Value(bytes, element))
            if declared.takes_value(bytes.len(), element) =>
        {
            let size = bytes.len().min(declared.size());
            launch.values[*offset..][..size].copy_from_slice(&bytes[..size]);
        }
        (ParamKind::Buffer(buffer), Passed::Buffer(view, element))
            if element.is_none_or(|given| given.fits(declared)) =>
        {
            let binding = Binding { view, buffer, param: position, slot: launch.buffers.len() };
            let is_whole = element.is_some_and(|given| given.size() == declared.size());
            check_binding(device, &runner.limits, params, binding, is_whole, bindings)?;
            launch.buffers.push(view.span());
            if view.size > 0 {
                bindings.push(binding);
            }
        }
        (ParamKind::Buffer(buffer), Passed::Absent) if buffer.optional => launch.buffers.push(None),
        (ParamKind::Buffer(_), _) => {
            return Err(Error::invalid(format!("expected a buffer of {declared}, found {arg:?}")));
        }
        (ParamKind::Value { .. }, _) => return Err(wrong_value(declared, arg)),
    }
    Ok(())
}

// If this were not inlined, the binding would be passed through memory, which slows every launch.
#[inline(always)]
fn check_binding(
    device: &DeviceHandle,
    limits: &Limits,
    params: &[Param],
    binding: Binding,
    is_known_whole: bool,
    earlier: &[Binding],
) -> Result<()> {
    let (Binding { view, buffer, .. }, element) = (binding, &params[binding.param].element);
    view.check_writable(buffer.access)?;
    if view.kind() == MemoryKind::Device && view.device() != device {
        return Err(other_device(&format!("{view} is"), view.device(), device));
    }
    let limit = limits.max_binding;
    if view.size > limit {
        return Err(Error::too_large("the bound size", view.size as u64, limit as u64));
    }
    if view.size < buffer.min_size {
        return Err(too_small(view, buffer.min_size));
    }
    let is_whole = is_known_whole || view.size.is_multiple_of(element.size());
    if !is_whole || view.address() & (element.align() as u64 - 1) != 0 {
        let message = format!(
            "{view} at offset {} is not whole, aligned elements of {element}",
            view.start()
        );
        return Err(Error::new(ErrorKind::Misaligned, message));
    }
    let conflicts = |other: &Binding| {
        (buffer.access.writes() || other.buffer.access.writes())
            && view.overlaps(other.view)
            && !binding.is_in_place_with(other)
    };
    match earlier.iter().find(|other| conflicts(other)) {
        Some(other) => Err(overlap(&params[other.param])),
        None => Ok(()),
    }
}

impl Binding<'_> {
    #[inline(always)]
    fn is_in_place_with(self, other: &Self) -> bool {
        self.view.is_same(other.view)
            && (self.buffer.in_place_of == Some(other.param)
                || other.buffer.in_place_of == Some(self.param))
    }
}

#[cold]
fn other_device(subject: &str, theirs: &DeviceHandle, ours: &DeviceHandle) -> Error {
    let (theirs, ours) = (theirs.info().id(), ours.info().id());
    Error::invalid(format!("{subject} on another device ({theirs}), not on the stream's ({ours})"))
}

#[cold]
pub(super) fn wrong_value(declared: &Element, arg: &Arg) -> Error {
    let mut message = format!("expected a value of {declared}, found {arg:?}");
    if let Passed::Value(bytes, Some(_)) = arg.0
        && bytes.len() != declared.size()
    {
        message += &format!(", which has {} bytes", bytes.len());
    }
    Error::invalid(message)
}

#[cold]
fn too_small(view: &View, least: usize) -> Error {
    let message = format!("it has {} bytes, and the kernel needs at least {least}", view.size);
    Error::invalid(message).with_requested(view.size as u64).with_limit(least as u64)
}

#[cold]
fn overlap(earlier: &Param) -> Error {
    Error::invalid(format!(
        "it overlaps `{}`, and one of them is written; \
         only the very same view may be passed twice, for an `in_place` pair",
        earlier.name
    ))
}

#[cold]
fn wrong_count(signature: &Signature, args: &[Arg]) -> Error {
    let is_passed = |param: &&Param| !matches!(&param.kind, ParamKind::Buffer(it) if it.variable);
    let names: Vec<_> = signature.params().iter().filter(is_passed).map(|it| &*it.name).collect();
    let (expected, given) = (names.len(), args.len());
    let plural = if expected == 1 { "" } else { "s" };
    Error::invalid(format!("it takes {expected} argument{plural} {names:?}, and got {given}"))
}
