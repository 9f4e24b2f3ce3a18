//! Lowering a launch to commands: a long grid is split, and unreachable memory is staged.

use std::ptr::NonNull;

use smallvec::SmallVec;

use super::args::Arg;
use super::bind::{Binding, Bindings, bind};
use super::grid::set_grid;
use super::module::KernelHandle;
use crate::error::{Error, Result};
use crate::native::{Command, Launch, MemoryKind};
use crate::ops::Encoder;
use crate::ops::copy::copy_checked;
use crate::resource::{DeviceHandle, View};
use crate::schedule::Use;
use crate::source::Grid;

/// Fails unless whoever added the kernel's code promised that it is sound for any launch.
#[inline]
pub(crate) fn check_is_safe(kernel: &KernelHandle) -> Result<()> {
    if kernel.signature().is_unchecked() {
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
    let device = encoder.device();
    let context =
        |error: Error| error.context(format_args!("kernel `{}`", kernel.signature().name()));
    // Filled in place, because a launch is too large to move for free.
    let mut command = Command::Launch(Launch::of(NonNull::from(&*kernel.compiled)));
    let Command::Launch(launch) = &mut command else { return Ok(()) };
    let mut bindings = Bindings::new();
    bind(device, kernel, args, launch, &mut bindings).map_err(context)?;
    set_grid(kernel, grid, device.limits(), launch).map_err(context)?;
    if launch.items.contains(&0) {
        return encoder.check();
    }
    // SAFETY: the arguments fit the signature, and the caller vouches for the kernel.
    unsafe {
        if bindings.iter().all(|binding| can_bind(device, binding.view)) {
            queue_in_parts(encoder, &mut command, &bindings)
        } else {
            launch_staged(encoder, &mut command, &bindings)
        }
    }
}

#[inline]
fn can_bind(device: &DeviceHandle, view: &View) -> bool {
    view.kind() == MemoryKind::Device
        || device.constraints().host_bindings
        || (view.device() == device && view.place().is_some_and(|place| place.0.is_bindable()))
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

/// Launches on device copies of the buffers that kernels cannot reach.
///
/// # Safety
/// As for [`queue_in_parts`].
#[cold]
unsafe fn launch_staged(
    encoder: &impl Encoder,
    command: &mut Command,
    bindings: &[Binding],
) -> Result<()> {
    bindings.iter().try_for_each(|binding| binding.view.check_usable(binding.buffer.access))?;
    let mut views: Vec<View> = Vec::new();
    for (index, binding) in bindings.iter().enumerate() {
        let same = bindings[..index].iter().position(|other| other.view.is_same(binding.view));
        views.push(match same {
            Some(same) => views[same].clone(),
            None if can_bind(encoder.device(), binding.view) => binding.view.clone(),
            None => encoder.scratch(binding.view.size)?,
        });
    }
    let mut staged = Bindings::new();
    for (binding, view) in bindings.iter().zip(&views) {
        // Outputs are copied too, so that elements which the kernel skips keep their contents.
        let ignores_failure = !binding.buffer.access.reads();
        copy_checked(encoder, &View { ignores_failure, ..binding.view.clone() }, view)?;
        if let Command::Launch(launch) = command {
            launch.buffers[binding.slot] = view.span();
        }
        staged.push(Binding { view, ..*binding });
    }
    // SAFETY: the copies have the originals' sizes, and overlap only where those are the same.
    unsafe { queue_in_parts(encoder, command, &staged)? };
    (outputs(&staged).zip(outputs(bindings)))
        .try_for_each(|(copy, original)| copy_checked(encoder, copy, original))
        .map_err(|refusal| encoder.poison(outputs(bindings), refusal))
}

fn outputs<'a>(bindings: &[Binding<'a>]) -> impl Iterator<Item = &'a View> {
    bindings.iter().filter(|binding| binding.buffer.access.writes()).map(|binding| binding.view)
}
