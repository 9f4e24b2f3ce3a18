//! Launching on copies of the views that a kernel cannot use where they are.

use super::binding::{Binding, Bindings, outputs};
use super::runner::Runner;
use crate::error::Result;
use crate::native::{Command, MemoryKind};
use crate::ops::Encoder;
use crate::ops::copy::copy_checked;
use crate::ops::fill::fill;
use crate::resource::View;
use crate::trace::inserted;

/// Has `run` launch with device copies of the views that the kernel cannot reach, or whose shape it
/// cannot take.
pub(super) fn for_device(
    encoder: &impl Encoder,
    runner: &Runner,
    command: &mut Command,
    bindings: &[Binding],
    run: impl FnOnce(&mut Command, &[Binding]) -> Result<()>,
) -> Result<()> {
    let copy_for = |sharing: &[&Binding]| {
        let Some(unbound) = sharing.iter().find(|binding| !runner.can_bind(binding)) else {
            return Ok(None);
        };
        report(encoder, runner, unbound)?;
        let shapes = sharing.iter().filter_map(|binding| runner.shape(binding));
        let multiple = shapes.map(|shape| shape.multiple).fold(1, least_common_multiple);
        let padded = unbound.view.size.checked_next_multiple_of(multiple);
        encoder.scratch(padded.unwrap_or(usize::MAX)).map(Some)
    };
    // A binding that shares a copy sees only the padding that it needs itself.
    let run = |command: &mut Command, replaced: &[Binding]| {
        for (original, copy) in bindings.iter().zip(replaced) {
            let multiple = runner.shape(original).map_or(1, |shape| shape.multiple);
            if let Command::Launch(launch) = command {
                launch.buffers[copy.slot] =
                    copy.view.part(0, original.view.size.next_multiple_of(multiple)).span();
            }
        }
        run(command, replaced)
    };
    with_copies(encoder, command, bindings, copy_for, run).map(drop)
}

/// Has `run` launch with pinned copies of the views in device memory.
pub(super) fn for_host(
    encoder: &impl Encoder,
    runner: &Runner,
    command: &mut Command,
    bindings: &[Binding],
    run: impl FnOnce(&mut Command, &[Binding]) -> Result<()>,
) -> Result<()> {
    let copy_for = |sharing: &[&Binding]| match sharing.first() {
        Some(binding) if binding.view.kind() == MemoryKind::Device => {
            report(encoder, runner, binding)?;
            encoder.pinned_scratch(binding.view.size).map(Some)
        }
        _ => Ok(None),
    };
    let staged = with_copies(encoder, command, bindings, copy_for, run)?;
    encoder.take_back(staged.iter().map(|staged| &staged.copy));
    Ok(())
}

fn least_common_multiple(a: usize, b: usize) -> usize {
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}

fn report(encoder: &impl Encoder, runner: &Runner, binding: &Binding) -> Result<()> {
    let signature = &runner.compiled.signature;
    let (name, kernel) = (&signature.params()[binding.param].name, signature.name());
    let (size, kind) = (binding.view.size, binding.view.kind());
    let what = format_args!("`{name}` of kernel `{kernel}`, {size} bytes of {kind:?} memory");
    encoder.device().0.slow_paths.report_staged(size, &what)
}

/// A view, and the copy that stands for it in all the bindings that share it.
struct Staged<'a> {
    original: &'a View,
    copy: View,
    is_read: bool,
    is_written: bool,
}

/// `copy_for` is given the bindings of one view, and answers with the memory for its copy if it
/// needs one. They share that copy, so that an in-place pair stays one.
fn with_copies<'a>(
    encoder: &impl Encoder,
    command: &mut Command,
    bindings: &[Binding<'a>],
    copy_for: impl Fn(&[&Binding]) -> Result<Option<View>>,
    run: impl FnOnce(&mut Command, &[Binding]) -> Result<()>,
) -> Result<Vec<Staged<'a>>> {
    let mut staged = Vec::new();
    for (index, &Binding { view: original, .. }) in bindings.iter().enumerate() {
        let shares = |other: &&Binding| other.view.is_same(original);
        if bindings[..index].iter().any(|other| shares(&other)) {
            continue;
        }
        let sharing: Vec<_> = bindings[index..].iter().filter(shares).collect();
        staged.extend(copy_for(&sharing)?.map(|copy| Staged {
            original,
            copy,
            is_read: sharing.iter().any(|binding| binding.buffer.access.reads()),
            is_written: sharing.iter().any(|binding| binding.buffer.access.writes()),
        }));
    }
    for &Staged { original, ref copy, is_read, .. } in &staged {
        inserted(|| fill(encoder, &copy.part(original.size, usize::MAX), &[0]))?;
        // Outputs are copied too, so that elements which the kernel skips keep their contents.
        let source = View { ignores_failure: !is_read, ..original.clone() };
        inserted(|| copy_checked(encoder, &source, &copy.part(0, original.size)))?;
    }
    let mut replaced = Bindings::new();
    for binding in bindings {
        let found = staged.iter().find(|staged| staged.original.is_same(binding.view));
        let view = found.map_or(binding.view, |staged| &staged.copy);
        if let Command::Launch(launch) = command {
            launch.buffers[binding.slot] = view.span();
        }
        replaced.push(Binding { view, ..*binding });
    }
    run(command, &replaced)?;
    drop(replaced);
    let mut written = staged.iter().filter(|staged| staged.is_written);
    written
        .try_for_each(|Staged { original, copy, .. }| {
            inserted(|| copy_checked(encoder, &copy.part(0, original.size), original))
        })
        .map_err(|refusal| encoder.poison(outputs(bindings), refusal))?;
    Ok(staged)
}
