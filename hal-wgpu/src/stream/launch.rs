//! Records a user's launch.

use hal_core::backend::Launch;
use hal_core::{Error, Result};

use super::arguments::Arguments;
use super::dispatch::{Dispatch, Dispatcher};
use super::shape::Shape;
use crate::gate::Guarded;
use crate::kernel::WgpuKernel;
use crate::lavapipe;

/// What a recorded launch keeps until it is rebound, unless it takes more than one dispatch.
///
/// wgpu keeps a pipeline and a bind group for the commands that use them, so this may be dropped at
/// any time. It keeps none of our memory from the driver, since a segment's drop destroys its buffer.
/// An application's buffer does stay alive until this goes, with the graph's own view of it.
struct Recorded(Option<Guarded<Dispatch>>);

#[inline]
pub(super) fn kernel_of(launch: &Launch) -> Result<&WgpuKernel> {
    launch.kernel().ok_or_else(|| Error::invalid("the kernel is not wgpu's"))
}

impl Dispatcher {
    #[inline]
    pub(super) fn launch(&mut self, launch: &Launch) -> Result<()> {
        let program = kernel_of(launch)?;
        if program.context.is_lavapipe {
            lavapipe::check_grid(launch.groups)?;
        }
        let recorded = launch.prepared(|| self.prepare_launch(program, launch))?;
        if let Some(Recorded(Some(dispatch))) = recorded {
            dispatch.record(program, &mut self.batch);
            return Ok(());
        }
        let (shape, mut arguments) = (Shape::of(launch), Arguments::default());
        arguments.gather(program, launch)?;
        if arguments.are_in_place() {
            return self.dispatch(program, &shape, &arguments.views, arguments.values);
        }
        self.dispatch_on_copies(program, &shape, &arguments)
    }

    #[cold]
    fn prepare_launch(&mut self, program: &WgpuKernel, launch: &Launch) -> Result<Recorded> {
        let mut arguments = Arguments::default();
        arguments.gather(program, launch)?;
        if !arguments.are_in_place() {
            return Ok(Recorded(None));
        }
        let dispatch =
            self.prepare(program, &Shape::of(launch), &arguments.views, arguments.values)?;
        Ok(Recorded(Some(Guarded::new(dispatch))))
    }
}
