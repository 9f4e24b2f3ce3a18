//! Building ahead whatever a launch would have to build.

use std::cell::Cell;
use std::ptr::NonNull;

use super::args::{Arg, Args};
use super::bind::bind;
use super::binding::{Binding, Bindings};
use super::choose::Purpose;
use super::grid::set_grid;
use super::module::KernelHandle;
use super::runner::Runner;
use super::uniform;
use crate::alloc::AllocOptions;
use crate::error::Result;
use crate::memory::{Buffer, allocate};
use crate::native::{Launch, LaunchShape};
use crate::source::Grid;

impl KernelHandle {
    /// Checks a launch and builds any code that it needs, but queues nothing. The launch is then no
    /// [late compilation](crate::SlowPath::LateCompilation), and neither is this call.
    ///
    /// That holds for every launch of the same shape: the group size, the shared bytes, which pairs
    /// are [in place](crate::Signature::in_place), and which
    /// [uniforms](crate::Signature::uniform) are buffers.
    /// A driver may still compile by itself when the code first runs.
    pub fn prepare(&self, grid: Grid, args: impl Args) -> Result<()> {
        args.with_slice(|args| prepare(self, &grid, args)).map(drop)
    }
}

/// What a launch is lowered to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LaunchKind {
    /// Launch commands for the device's own backend, and nothing else.
    Plain,
    /// It needs copies, the host or a library.
    InSteps,
}

pub(crate) fn prepare(kernel: &KernelHandle, grid: &Grid, args: &[Arg]) -> Result<LaunchKind> {
    let device = kernel.module().device();
    device.state().check()?;
    let kind = Cell::new(LaunchKind::Plain);
    // Nothing will read the value, so any memory of its size lets the arguments be checked.
    let stand_in = |_: &str, bytes: &[u8]| {
        kind.set(LaunchKind::InSteps);
        let buffer: Buffer<u8> = allocate::on_device(device, bytes.len(), &AllocOptions::new())?;
        Ok(buffer.view)
    };
    let prepared = uniform::adapt(kernel, args, Purpose::Variant, stand_in, |runner, args| {
        let shape = shape_of(kernel, runner, grid, args, &kind);
        let prepared = shape.and_then(|shape| runner.compiled.native.prepare(&shape));
        prepared.map_err(|error| runner.name_in(error))
    });
    prepared.map(|()| kind.get()).map_err(|error| device.state().observe(error))
}

fn shape_of(
    kernel: &KernelHandle,
    runner: &Runner,
    grid: &Grid,
    args: &[Arg],
    kind: &Cell<LaunchKind>,
) -> Result<LaunchShape> {
    let module = kernel.module();
    let (mut launch, mut bindings) =
        (Launch::of(NonNull::from(&*runner.compiled)), Bindings::new());
    bind(module.device(), module, runner, args, &mut launch, &mut bindings)?;
    set_grid(runner, grid, &mut launch)?;
    if !runner.is_plain_with(&bindings) {
        kind.set(LaunchKind::InSteps);
    }
    let is_in_place = |output: &&Binding| {
        let mut inputs = bindings.iter().filter(|it| output.buffer.in_place_of == Some(it.param));
        inputs.any(|input| input.view.is_same(output.view))
    };
    Ok(LaunchShape {
        group_size: launch.group_size,
        shared_bytes: launch.shared_bytes,
        in_place: bindings.iter().filter(is_in_place).map(|output| output.slot).collect(),
    })
}
