//! Checked mode: failing a launch whose kernel reports an access out of bounds.
//!
//! The kernel gets a [report buffer](crate::Signature::report_buffer), which a task on the host
//! reads after the launch. That task counts as the last writer of the launch's outputs, so its
//! failure is theirs on every stream.

use std::sync::Arc;

use super::binding::{Binding, Bindings, outputs};
use super::runner::Runner;
use crate::error::{Error, ErrorKind, Result};
use crate::native::{AccessSite, Command, CompiledKernel};
use crate::ops::Encoder;
use crate::ops::copy::copy_checked;
use crate::ops::fill::fill;
use crate::resource::View;
use crate::source::Access;
use crate::trace::inserted;

/// The site plus 1, the index, the length, and whether the index is signed.
type Report = [u32; 4];

/// Has `run` queue the launch, with a report buffer if the kernel takes one.
pub(super) fn around(
    encoder: &impl Encoder,
    runner: &Runner,
    command: &mut Command,
    bindings: &[Binding],
    run: impl FnOnce(&mut Command, &[Binding]) -> Result<()>,
) -> Result<()> {
    let signature = &runner.compiled.signature;
    let (Some(slot), Some((param, _, buffer))) =
        (signature.report_buffer().filter(|_| runner.is_checked()), signature.buffers().last())
    else {
        return run(command, bindings);
    };
    let report = encoder.scratch(size_of::<Report>())?;
    let on_host = encoder.pinned_scratch(size_of::<Report>())?;
    inserted(|| fill(encoder, &report, &[0]))?;
    if let Command::Launch(launch) = command {
        launch.buffers.push(report.span());
    }
    let mut with_report = Bindings::from_slice(bindings);
    with_report.push(Binding { view: &report, buffer, param, slot });
    run(command, &with_report)?;
    inserted(|| copy_checked(encoder, &report, &on_host))
        .and_then(|()| queue_check(encoder, &runner.compiled, &on_host, bindings))
        .map_err(|refusal| encoder.poison(outputs(bindings), refusal))
}

fn queue_check(
    encoder: &impl Encoder,
    kernel: &Arc<CompiledKernel>,
    report: &View,
    bindings: &[Binding],
) -> Result<()> {
    let updated = outputs(bindings).map(|view| view.used(Access::ReadWrite));
    let uses: Vec<_> = updated.chain([report.used(Access::Read)]).collect();
    let (kernel, span) = (Arc::clone(kernel), report.span());
    let check = move || {
        let start = span.and_then(|span| span.host_ptr());
        let start = start.ok_or_else(|| Error::invalid("pinned memory has no host pointer"))?;
        // SAFETY: the span has a report's size, and its use keeps it alive and unwritten now.
        match unsafe { start.cast::<Report>().read_unaligned() } {
            [0, ..] => Ok(()),
            report => Err(out_of_bounds(&kernel, report)),
        }
    };
    // SAFETY: the task touches only the report, which is among the uses.
    unsafe { encoder.host_task("bounds check", &uses, check) }
}

fn out_of_bounds(kernel: &CompiledKernel, [site, index, length, is_signed]: Report) -> Error {
    let index = if is_signed == 0 { i64::from(index) } else { index.cast_signed().into() };
    let message = match kernel.native.access_site(site - 1) {
        Some(AccessSite { variable, file, line }) => format!(
            "index {index} is outside `{variable}`, whose length is {length}, at line {line} of {file}"
        ),
        None => format!("index {index} is outside an array of length {length}"),
    };
    let error = Error::new(ErrorKind::OutOfBounds, message).with_limit(length.into());
    let error = u64::try_from(index).into_iter().fold(error, Error::with_requested);
    error.context(format_args!("kernel `{}`", kernel.signature.name()))
}
