//! Lowering a launch to commands.
//!
//! Most launches are checked and become one command, with no allocation. The others go through
//! these steps, each of which wraps the next:
//!
//! 1. [`uniform`] finds the variant of the kernel that takes the uniforms as they were passed.
//! 2. [`fallback`] moves the launch to a helper stream on the host.
//! 3. [`checked`] adds the report buffer, and reads it afterwards.
//! 4. [`staging`] replaces the views that the kernel cannot bind with copies.
//! 5. A [`library`](super::library) is called, or the grid is queued in parts.

use std::ptr::NonNull;

use smallvec::SmallVec;

use super::args::Arg;
use super::bind::bind;
use super::binding::{Binding, Bindings, outputs};
use super::choose::Purpose;
use super::grid::set_grid;
use super::module::{KernelHandle, ModuleHandle};
use super::runner::Runner;
use super::{checked, fallback, staging, uniform};
use crate::error::{Error, Result};
use crate::native::{Command, Launch};
use crate::ops::Encoder;
use crate::schedule::Use;
use crate::source::{CodePath, Grid};

/// Fails unless the kernel's code is sound for any launch.
#[inline]
pub(crate) fn check_is_safe(kernel: &KernelHandle) -> Result<()> {
    if kernel.is_unchecked() {
        let name = kernel.signature().name();
        return Err(Error::invalid(format!("kernel `{name}` needs `launch_unchecked`")));
    }
    Ok(())
}

/// Checks a launch and queues its commands.
///
/// # Safety
/// With this grid and these arguments, the kernel touches only its arguments, in bounds and with
/// the declared access.
#[inline]
pub(crate) unsafe fn launch(
    encoder: &impl Encoder,
    kernel: &KernelHandle,
    grid: &Grid,
    args: &[Arg],
) -> Result<()> {
    // SAFETY: the caller vouches for the kernel, which covers its variants if they are trusted.
    with_runner(encoder, kernel, args, |runner, args| unsafe {
        launch_on(encoder, kernel.module(), runner, grid, args)
    })
}

/// Calls `run` with a runner and arguments that agree on every uniform.
#[inline(always)]
pub(super) fn with_runner(
    encoder: &impl Encoder,
    kernel: &KernelHandle,
    args: &[Arg],
    run: impl FnOnce(&Runner, &[Arg]) -> Result<()>,
) -> Result<()> {
    let runner = &*kernel.runner;
    if runner.uniforms.iter().all(|uniform| uniform.is_as_declared(args)) {
        run(runner, args)
    } else {
        let upload = |name: &str, bytes: &[u8]| uniform::upload(encoder, runner, name, bytes);
        uniform::adapt(kernel, args, Purpose::LateVariant, upload, run)
    }
}

/// # Safety
/// As for [`launch`].
#[inline(always)]
unsafe fn launch_on(
    encoder: &impl Encoder,
    module: &ModuleHandle,
    runner: &Runner,
    grid: &Grid,
    args: &[Arg],
) -> Result<()> {
    let (device, context) = (encoder.device(), |error: Error| runner.name_in(error));
    // Filled in place, because a launch is too large to move for free.
    let mut command = Command::Launch(Launch::of(NonNull::from(&*runner.compiled)));
    let Command::Launch(launch) = &mut command else { return Ok(()) };
    let mut bindings = Bindings::new();
    bind(device, module, runner, args, launch, &mut bindings).map_err(context)?;
    set_grid(runner, grid, launch).map_err(context)?;
    if launch.items.contains(&0) {
        return encoder.check();
    }
    if runner.is_plain_with(&bindings) {
        // SAFETY: the arguments fit the signature, and the caller vouches for the kernel.
        return unsafe { queue_in_parts(encoder, &mut command, &bindings) };
    }
    // SAFETY: as above, and the steps pass on a launch that is as valid.
    launch_in_steps(encoder, runner, &mut command, &bindings, |encoder, command, bindings| unsafe {
        queue_in_parts(encoder, command, bindings)
    })
}

/// Unless a library takes the launch, `queue` gets it with an encoder of the runner's device, which
/// can bind all its views. Each step keeps the launch and its bindings in step, and puts copies of
/// at least the same size in place of views.
#[cold]
pub(super) fn launch_in_steps<E: Encoder>(
    encoder: &E,
    runner: &Runner,
    command: &mut Command,
    bindings: &[Binding],
    queue: impl FnOnce(&E, &mut Command, &[Binding]) -> Result<()>,
) -> Result<()> {
    // Whatever can refuse the launch is asked before any part of it is queued.
    encoder.check()?;
    bindings
        .iter()
        .try_for_each(|binding| encoder.check_use(binding.view, binding.buffer.access))?;
    let on_device = |encoder: &E, command: &mut Command, bindings: &[Binding]| {
        checked::around(encoder, runner, command, bindings, |command, bindings| {
            staging::for_device(encoder, runner, command, bindings, |command, bindings| {
                match (runner.as_library(), &*command) {
                    (Some(library), Command::Launch(launch)) => library
                        .call(encoder, launch, bindings)
                        .map_err(|error| runner.name_in(error)),
                    _ => queue(encoder, command, bindings),
                }
            })
        })
    };
    if runner.path == CodePath::Fallback {
        fallback::around(encoder, runner, command, bindings, on_device)
    } else {
        on_device(encoder, command, bindings)
    }
}

/// Queues the launch, in parts if its grid has too many groups for one.
///
/// # Safety
/// The launch is valid and sound, and `bindings` are its buffers.
#[inline]
unsafe fn queue_in_parts(
    encoder: &impl Encoder,
    command: &mut Command,
    bindings: &[Binding],
) -> Result<()> {
    let mut uses = SmallVec::<[Use; 8]>::new();
    for binding in bindings {
        uses.push(binding.view.used(binding.buffer.access));
    }
    let limit = encoder.device().limits().max_groups[0];
    while let Command::Launch(launch) = command {
        let total = launch.groups[0];
        launch.groups[0] = total.min(limit);
        let is_first = launch.first_group == 0;
        // SAFETY: the uses cover every buffer, and the kernel outlives the work queued so far.
        if let Err(refusal) = unsafe { encoder.command(&uses, command) } {
            return Err(if is_first {
                refusal
            } else {
                encoder.poison(outputs(bindings), refusal)
            });
        }
        match command {
            Command::Launch(launch) if total > limit => {
                (launch.first_group, launch.groups[0]) =
                    (launch.first_group + limit, total - limit);
            }
            _ => break,
        }
    }
    Ok(())
}
