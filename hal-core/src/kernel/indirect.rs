//! Lowering a launch whose group counts are in a buffer.

use std::ptr::NonNull;

use super::args::Arg;
use super::bind::bind;
use super::binding::{Binding, Bindings};
use super::grid::set_grid;
use super::launch::{launch_in_steps, with_runner};
use super::module::KernelHandle;
use super::runner::Runner;
use crate::error::{Error, Result};
use crate::memory::Buffer;
use crate::native::{Command, IndirectLaunch, Launch, Transfer};
use crate::ops::Encoder;
use crate::ops::copy::copy_checked;
use crate::ops::route::native_part;
use crate::properties::Feature;
use crate::resource::View;
use crate::schedule::IndirectStep;
use crate::source::{Access, Grid};
use crate::trace::inserted;

const COUNTS_SIZE: usize = size_of::<[u32; 3]>();

/// A grid whose numbers of groups are three `u32`s in a buffer: on x, on y and on z.
#[derive(Clone, Copy, Debug)]
pub struct IndirectGrid<'a> {
    pub(crate) counts: &'a Buffer<u32>,
    /// One group of the grid.
    pub(crate) group: Grid,
}

impl<'a> IndirectGrid<'a> {
    /// As many groups as `counts` says when the launch's turn comes.
    pub fn new(counts: &'a Buffer<u32>) -> Self {
        Self { counts, group: Grid::groups(1) }
    }

    /// As [`Grid::group_size`]. Without this or a size in the signature, a group is 1-D.
    pub fn group_size(self, items: u32) -> Self {
        Self { group: self.group.group_size(items), ..self }
    }

    /// As [`Grid::group_size_3d`].
    pub fn group_size_3d(self, items: [u32; 3]) -> Self {
        Self { group: self.group.group_size_3d(items), ..self }
    }

    /// As [`Grid::shared_bytes`].
    pub fn shared_bytes(self, bytes: usize) -> Self {
        Self { group: self.group.shared_bytes(bytes), ..self }
    }
}

impl<'a> From<&'a Buffer<u32>> for IndirectGrid<'a> {
    fn from(counts: &'a Buffer<u32>) -> Self {
        Self::new(counts)
    }
}

/// The checks that an indirect launch has beyond those of any launch. `outputs` are its written views.
pub(crate) fn check_indirect<'a>(
    kernel: &KernelHandle,
    counts: &View,
    mut outputs: impl Iterator<Item = &'a View>,
) -> Result<()> {
    let error = if kernel.runner.as_library().is_some() {
        Error::unsupported("a library needs the grid on the host, so it has no indirect launch")
    } else if counts.size != COUNTS_SIZE || !counts.address().is_multiple_of(4) {
        Error::invalid(format!(
            "the counts must be three aligned `u32`s, not {} bytes",
            counts.size
        ))
    } else if outputs.any(|output| output.overlaps(counts)) {
        Error::invalid("the counts overlap a buffer that it writes")
    } else {
        return Ok(());
    };
    Err(kernel.runner.name_in(error))
}

/// Checks an indirect launch and queues it. `group` is the grid of one group.
///
/// # Safety
/// With these arguments and any counts, the kernel touches only its arguments, in bounds and with
/// the declared access.
pub(crate) unsafe fn launch_indirect(
    encoder: &impl Encoder,
    kernel: &KernelHandle,
    counts: &View,
    group: &Grid,
    args: &[Arg],
) -> Result<()> {
    with_runner(encoder, kernel, args, |runner, args| {
        let mut launch = Launch::of(NonNull::from(&*runner.compiled));
        let mut bindings = Bindings::new();
        bind(encoder.device(), kernel.module(), runner, args, &mut launch, &mut bindings)
            .and_then(|()| set_grid(runner, group, &mut launch))
            .map_err(|error| runner.name_in(error))?;
        check_indirect(kernel, counts, super::binding::outputs(&bindings))?;
        encoder.check_use(counts, Access::Read)?;
        let counts = Counts::new(encoder, runner, counts)?;
        // SAFETY: the steps pass on a valid launch, and the caller vouches for the kernel.
        launch_in_steps(
            encoder,
            runner,
            &mut launch.into(),
            &bindings,
            |encoder, command, views| unsafe { counts.queue(encoder, runner, command, views) },
        )
    })
}

/// The counts, where the launch or the host can read them.
struct Counts {
    view: View,
    is_native: bool,
    /// Where they go if the backend refuses the launch after all, and the copy that takes them there.
    read_back: Option<(View, Transfer)>,
}

impl Counts {
    fn new(encoder: &impl Encoder, runner: &Runner, counts: &View) -> Result<Self> {
        let device = &runner.device;
        let on_host = |view: &View| {
            let is_bindable = device.constraints().host_bindings
                || (view.device() == device && view.place().is_some_and(|it| it.0.is_bindable()));
            let is_native = is_bindable && device.capabilities().is_native(Feature::IndirectLaunch);
            Self { view: view.clone(), is_native, read_back: None }
        };
        if counts.is_on_host() {
            return Ok(on_host(counts));
        }
        let pinned = encoder.pinned_scratch(COUNTS_SIZE)?;
        match native_part(device, Feature::IndirectLaunch, counts, &pinned) {
            Some(copy) => {
                Ok(Self { view: counts.clone(), is_native: true, read_back: Some((pinned, copy)) })
            }
            None => inserted(|| copy_checked(encoder, counts, &pinned)).map(|()| on_host(&pinned)),
        }
    }

    /// # Safety
    /// The launch is valid and sound with any counts, `bindings` are its buffers, and `encoder` is
    /// of the runner's device.
    unsafe fn queue(
        &self,
        encoder: &impl Encoder,
        runner: &Runner,
        command: &Command,
        bindings: &[Binding],
    ) -> Result<()> {
        let (Command::Launch(launch), Some(counts)) = (command, self.view.span()) else {
            return Ok(());
        };
        let max_groups = [0, 1, 2].map(|axis| {
            let most = runner.limits.max_items / u64::from(launch.group_size[axis]);
            u32::try_from(most.min(runner.limits.max_groups[axis])).unwrap_or(u32::MAX)
        });
        let arguments = bindings.iter().map(|binding| binding.view.used(binding.buffer.access));
        let pinned = self.read_back.iter().map(|(pinned, _)| pinned.used(Access::Write));
        let uses: Vec<_> = arguments.chain([self.view.used(Access::Read)]).chain(pinned).collect();
        let step = IndirectStep {
            command: IndirectLaunch { launch: launch.clone(), counts, max_groups }.into(),
            is_native: self.is_native,
            read_back: self.read_back.as_ref().map(|(_, copy)| *copy),
        };
        // SAFETY: the caller's promise, and the uses cover the buffers, the counts and their copy.
        unsafe { encoder.indirect_launch(&uses, step) }
    }
}
