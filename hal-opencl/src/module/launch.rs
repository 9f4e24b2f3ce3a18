//! Sets a kernel's arguments and queues it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hal_core::backend::{Argument, Kernel, Launch};
use hal_core::{Error, Result};
use ocl::ffi;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::hidden::{Layout, Tables, Words};
use super::instance::{Choice, INSTANCES, Instance, Instances};
use super::wgsl::WgslKernel;
use crate::context::Context;
use crate::driver::object::{ClQueue, Owned};
use crate::memory::Region;

/// What one stream keeps for its launches.
pub(crate) struct Launcher {
    /// The instance of each kernel that it prefers.
    instance: usize,
    tables: Tables,
}

/// What a recorded launch keeps until it is rebound.
///
/// It holds no segment's memory, and the driver keeps a released `cl_kernel` for the commands that
/// were queued with it. So it may be dropped at any time.
#[derive(Default)]
struct Recorded {
    /// A launch that is rebound for every replay would use an instance of its own only once. So it
    /// gets one at its second run.
    has_run: bool,
    instance: Option<Instance>,
}

/// One kernel of a program in OpenCL C.
pub(super) struct ClFunction {
    pub(super) instances: Instances,
    pub(super) layout: Layout,
    pub(super) max_group_items: u32,
    pub(super) max_shared_bytes: usize,
    pub(super) context: Arc<Context>,
}

impl Kernel for ClFunction {
    fn max_group_items(&self) -> Option<u32> {
        Some(self.max_group_items)
    }

    fn max_shared_bytes(&self) -> Option<usize> {
        Some(self.max_shared_bytes)
    }
}

impl Launcher {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self { instance: NEXT.fetch_add(1, Relaxed) % INSTANCES, tables: Tables::default() }
    }

    /// # Safety
    /// As for [`hal_core::Stream::submit`], on the stream that owns `queue`. `after` has live events.
    pub(crate) unsafe fn enqueue(
        &mut self,
        queue: &Owned<ClQueue>,
        launch: &Launch,
        after: &[ffi::cl_event],
    ) -> Result<()> {
        let recorded = launch.prepared(|| Ok(Mutex::new(Recorded::default())))?;
        // While another stream queues the same launch, this one treats it as an ordinary one.
        let mut recorded = recorded.and_then(Mutex::try_lock);
        let choice = match recorded.as_deref_mut() {
            Some(Recorded { has_run: true, instance: own }) => {
                if let Some(instance) = own
                    && let Some(_windows) = instance.windows()
                {
                    // SAFETY: every argument was set for this very launch, and its window is alive.
                    return unsafe { instance.enqueue(queue, launch, after) };
                }
                Choice::Own(own)
            }
            Some(first) => {
                first.has_run = true;
                Choice::Shared(self.instance)
            }
            None => Choice::Shared(self.instance),
        };
        // SAFETY: the caller's promises are passed on.
        unsafe {
            match launch.kernel::<WgslKernel>() {
                Some(kernel) => kernel.enqueue(choice, queue, launch, after),
                None => self.enqueue_opencl_c(choice, queue, launch, after),
            }
        }
    }

    /// # Safety
    /// As for [`Self::enqueue`].
    unsafe fn enqueue_opencl_c(
        &mut self,
        choice: Choice,
        queue: &Owned<ClQueue>,
        launch: &Launch,
        after: &[ffi::cl_event],
    ) -> Result<()> {
        let foreign = || Error::invalid("the kernel is not an OpenCL device's");
        let function = launch.kernel::<ClFunction>().ok_or_else(foreign)?;
        let mut regions = SmallVec::<[_; 8]>::new();
        for span in launch.buffers() {
            regions.push(span.as_ref().map(Region::around).transpose()?);
        }
        Region::unite(&mut regions);

        let signature = launch.signature();
        let last = signature.params().len() + usize::from(signature.has_shared_memory());
        function.instances.with(choice, |instance| {
            let mut hidden = Words::new(launch, function.layout);
            let mut windows = SmallVec::<[_; 8]>::new();
            let mut regions = regions.iter().map(Option::as_ref);
            for (index, (param, argument)) in launch.arguments().enumerate() {
                match argument {
                    Argument::Value(bytes) => instance.set_bytes(index, bytes, || Ok(None))?,
                    Argument::Buffer(span, _) => {
                        let region = regions.next().flatten();
                        if let Some((span, region)) = span.zip(region) {
                            let length = span.size() / param.element.size();
                            hidden.set_view(windows.len(), region.offset(), length);
                        }
                        windows.push(instance.set_buffer(index, region)?);
                    }
                }
            }
            if signature.has_shared_memory() {
                instance.set_shared(last - 1, launch.shared_bytes)?;
            }
            instance.set_bytes(last, hidden.bytes(), || {
                let table = || self.tables.holding(&function.context, hidden.bytes());
                function.layout.in_buffer.then(table).transpose()
            })?;
            // SAFETY: every argument is set and its window alive. The module's author vouches for the code.
            unsafe { instance.enqueue(queue, launch, after) }
        })
    }
}
