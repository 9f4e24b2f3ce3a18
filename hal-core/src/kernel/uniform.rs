//! Uniforms, for which a caller passes a value or a buffer whichever the signature has.
//!
//! A value for a buffer is uploaded. A buffer for a value needs other code, since its contents are
//! not known when the launch is queued. That code is a *variant*: the kernel's WGSL, built once for
//! a signature with a buffer in that place.

use std::sync::Arc;

use smallvec::SmallVec;

use super::args::{Arg, Passed};
use super::bind::wrong_value;
use super::choose::{Purpose, Search};
use super::module::KernelHandle;
use super::runner::{Runner, Uniform, Variant};
use crate::error::{Error, Result};
use crate::ops::Encoder;
use crate::ops::host_transfer::write;
use crate::resource::View;
use crate::source::Param;
use crate::trace::inserted;

impl Uniform {
    /// Whether `args` can be bound as they are, or have a mistake that binding will report.
    #[inline]
    pub(super) fn is_as_declared(&self, args: &[Arg]) -> bool {
        match args.get(self.arg) {
            Some(Arg(Passed::Buffer(..))) => !self.is_value,
            Some(Arg(Passed::Value(..))) => self.is_value,
            _ => true,
        }
    }
}

/// Calls `run` with a runner and arguments that agree on every uniform. `buffer_for` is given the
/// name and the bytes of each value that the kernel takes as a buffer.
#[inline(never)]
pub(super) fn adapt(
    kernel: &KernelHandle,
    args: &[Arg],
    purpose: Purpose,
    buffer_for: impl Fn(&str, &[u8]) -> Result<View>,
    run: impl FnOnce(&Runner, &[Arg]) -> Result<()>,
) -> Result<()> {
    let declared = &*kernel.runner;
    let others = || declared.uniforms.iter().filter(|uniform| !uniform.is_as_declared(args));
    let buffers: SmallVec<[usize; 8]> =
        others().filter(|uniform| uniform.is_value).map(|uniform| uniform.param).collect();
    let runner = variant(kernel, &buffers, purpose).map_err(|error| declared.name_in(error))?;
    let uploads = others().filter(|uniform| !uniform.is_value).map(|uniform| {
        let param = &declared.signature().params()[uniform.param];
        let bytes = padded_bytes(param, uniform.arg, &args[uniform.arg]);
        let uploaded = bytes.and_then(|bytes| buffer_for(&param.name, &bytes));
        Ok((uniform.arg, uploaded.map_err(|error| declared.name_in(error))?))
    });
    let uploads = uploads.collect::<Result<Vec<_>>>()?;
    if uploads.is_empty() {
        return run(runner, args);
    }
    let mut args = args.to_vec();
    for (index, view) in &uploads {
        args[*index] = Arg(Passed::Buffer(view, None));
    }
    run(runner, &args)
}

fn padded_bytes(param: &Param, index: usize, arg: &Arg) -> Result<Vec<u8>> {
    let (name, layout) = (&param.name, param.uniform.unwrap_or(param.element));
    let mut bytes = match arg.0 {
        Passed::Value(bytes, given) if layout.takes_value(bytes.len(), given) => bytes.to_vec(),
        _ => {
            let error = wrong_value(&layout, arg).with_index(index);
            return Err(error.context(format_args!("argument `{name}`")));
        }
    };
    bytes.resize(layout.size(), 0);
    Ok(bytes)
}

/// Queues a copy of the value for the uniform `name` to scratch memory.
pub(super) fn upload(
    encoder: &impl Encoder,
    runner: &Runner,
    name: &str,
    bytes: &[u8],
) -> Result<View> {
    encoder.check()?;
    let (kernel, size) = (runner.signature().name(), bytes.len());
    let what = format_args!("`{name}` of kernel `{kernel}`, a value of {size} bytes");
    encoder.device().0.slow_paths.report_staged(size, &what)?;
    let view = encoder.scratch(size)?;
    inserted(|| write(encoder, bytes, &view)).map(|()| view)
}

/// The runner that takes the values at these positions as buffers.
fn variant<'a>(
    kernel: &'a KernelHandle,
    buffers: &[usize],
    purpose: Purpose,
) -> Result<&'a Runner> {
    if buffers.is_empty() {
        return Ok(&kernel.runner);
    }
    let mut link = &kernel.runner.variants;
    loop {
        let variant = match link.get() {
            Some(variant) => variant,
            None => {
                let runner = build_variant(kernel, buffers, purpose)?;
                let variant = Variant { buffers: buffers.into(), runner, next: Default::default() };
                // Another thread may have filled the link meanwhile, perhaps with another variant.
                link.get_or_init(|| Box::new(variant))
            }
        };
        if *variant.buffers == *buffers {
            return Ok(&variant.runner);
        }
        link = &variant.next;
    }
}

#[cold]
fn build_variant(
    kernel: &KernelHandle,
    buffers: &[usize],
    purpose: Purpose,
) -> Result<Arc<Runner>> {
    let (module, declared) = (kernel.module(), kernel.signature());
    module.device().state().check()?;
    let signature = [declared.with_uniform_buffers(buffers)];
    let found = Search::new(module.source(), purpose).run(module.device(), &signature)?;
    let choice = found.choices.get(declared.name()).ok_or_else(|| {
        let name = &declared.params()[buffers[0]].name;
        Error::invalid(format!(
            "argument `{name}` must be a value, since only WGSL can take a buffer there and the \
             kernel's {} code is all that may run here",
            kernel.code_path()
        ))
    });
    choice?.runner()
}
