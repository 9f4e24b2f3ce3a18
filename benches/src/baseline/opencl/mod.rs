//! OpenCL through `ocl-core`, with no event or argument that the work does not need.

pub mod shader;
pub mod step;

use std::ffi::CString;

use anyhow::{Context as _, Result};
use hal_core::DeviceInfo;
use ocl_core::{
    self as cl, ArgVal, CommandQueue, Context, DeviceId, Event, Kernel, Mem, MemFlags, OclPrm,
    OpenclVersion, Program,
};

use crate::work::launch::{Chain, ITEMS, RoundTrip, STEP, Words};
use crate::work::transfer::Route;

const NO_WAITS: Option<()> = None;
const NO_EVENT: Option<()> = None;

struct Device {
    id: DeviceId,
    context: Context,
}

impl Device {
    /// The device that the layer calls `opencl:0`. Ask the layer first whether there is one:
    /// `ocl-core` would wait ten seconds for a platform.
    fn first() -> Result<Self> {
        Self::first_where(|_| true)
    }

    /// The device that the layer describes so.
    fn of(info: &DeviceInfo) -> Result<Self> {
        let driver = info.driver.as_deref().unwrap_or_default();
        Self::first_where(|(platform, device)| {
            let vendor = cl::get_platform_info(platform, cl::PlatformInfo::Name);
            let name = cl::get_device_info(device, cl::DeviceInfo::Name);
            vendor.is_ok_and(|vendor| driver.starts_with(vendor.to_string().trim()))
                && name.is_ok_and(|name| name.to_string().trim() == info.name.trim())
        })
    }

    fn first_where(is_wanted: impl Fn(&(cl::PlatformId, DeviceId)) -> bool) -> Result<Self> {
        let devices_of = |platform| {
            let devices = cl::get_device_ids(platform, Some(cl::DeviceType::ALL), None);
            devices.into_iter().flatten().map(move |device| (platform, device))
        };
        let mut devices = cl::get_platform_ids()?.into_iter().flat_map(devices_of);
        let (_, id) = devices.find(is_wanted).context("no such OpenCL device")?;
        Ok(Self { id, context: cl::create_context(None, &[id], None, None)? })
    }

    fn build(&self, text: &str) -> Result<Program> {
        let (source, options) = ([CString::new(text)?], CString::default());
        Ok(cl::create_build_program(&self.context, &source, Some(&[self.id]), &options)?)
    }

    fn queue(&self) -> Result<CommandQueue> {
        Ok(cl::create_command_queue(&self.context, self.id, None)?)
    }

    fn buffer<T: OclPrm>(&self, contents: &[T]) -> Result<Mem> {
        let flags = MemFlags::READ_WRITE | MemFlags::COPY_HOST_PTR;
        // SAFETY: the driver copies the slice, which has the buffer's length.
        Ok(unsafe { cl::create_buffer(&self.context, flags, contents.len(), Some(contents)) }?)
    }
}

fn read<T: OclPrm>(queue: &CommandQueue, buffer: &Mem, target: &mut [T]) -> Result<()> {
    // SAFETY: the call blocks, so the driver is done with the slice when it returns.
    Ok(unsafe { cl::enqueue_read_buffer(queue, buffer, true, 0, target, NO_WAITS, NO_EVENT) }?)
}

pub struct Launcher {
    kernel: Kernel,
    /// The queue of the next launch comes first.
    queues: Vec<CommandQueue>,
    /// Spares `ocl-core` from asking for it at every marker and barrier.
    version: OpenclVersion,
    _step: Mem,
    sum: Mem,
    next: Mem,
}

impl Launcher {
    pub fn one_queue() -> Result<Self> {
        Self::new(1)
    }

    /// Launches alternate between the queues, with a marker and a barrier between them.
    pub fn two_queues() -> Result<Self> {
        Self::new(2)
    }

    fn new(queues: usize) -> Result<Self> {
        let device = Device::first()?;
        let program = device.build(include_str!("../../kernels/raw.cl"))?;
        let (kernel, step) = (cl::create_kernel(&program, "add")?, device.buffer(&STEP)?);
        cl::set_kernel_arg(&kernel, 1, ArgVal::mem(&step))?;
        let launcher = Self {
            kernel,
            queues: (0..queues).map(|_| device.queue()).collect::<Result<_>>()?,
            version: device.id.version()?,
            _step: step,
            sum: device.buffer(&[0u32; ITEMS])?,
            next: device.buffer(&[0u32; ITEMS])?,
        };
        launcher.bind().map(|()| launcher)
    }

    fn bind(&self) -> Result<()> {
        cl::set_kernel_arg(&self.kernel, 0, ArgVal::mem(&self.sum))?;
        Ok(cl::set_kernel_arg(&self.kernel, 2, ArgVal::mem(&self.next))?)
    }

    fn add(&self) -> Result<()> {
        let (queue, size) = (&self.queues[0], [ITEMS, 1, 1]);
        // SAFETY: all three arguments are set, and each has an element for every item.
        Ok(unsafe {
            cl::enqueue_kernel(queue, &self.kernel, 1, None, &size, Some(size), NO_WAITS, NO_EVENT)
        }?)
    }
}

impl Chain for Launcher {
    fn advance(&mut self, launches: usize) -> Result<()> {
        for _ in 0..launches {
            self.add()?;
            std::mem::swap(&mut self.sum, &mut self.next);
            self.bind()?;
            if let [done, waiting] = &mut self.queues[..] {
                let (mut marker, version) = (Event::null(), Some(&self.version));
                cl::enqueue_marker_with_wait_list(done, NO_WAITS, Some(&mut marker), version)?;
                // The specification requires it before another queue waits for the marker.
                cl::flush(done)?;
                cl::enqueue_barrier_with_wait_list(waiting, Some(&marker), NO_EVENT, version)?;
                std::mem::swap(done, waiting);
            }
        }
        Ok(self.queues.iter().try_for_each(cl::finish)?)
    }

    fn sum(&mut self) -> Result<Words> {
        let mut sum = [0; ITEMS];
        read(&self.queues[0], &self.sum, &mut sum).map(|()| sum)
    }
}

impl RoundTrip for Launcher {
    fn round_trip(&mut self, input: &Words, output: &mut Words) -> Result<()> {
        let queue = &self.queues[0];
        // SAFETY: `input` stays borrowed until the blocking read, or after an error the finish.
        unsafe { cl::enqueue_write_buffer(queue, &self.sum, false, 0, input, NO_WAITS, NO_EVENT) }?;
        self.add().and_then(|()| read(queue, &self.next, output)).inspect_err(|_| {
            let _ = cl::finish(queue);
        })
    }
}

pub struct Buffers {
    queue: CommandQueue,
    first: Mem,
    second: Mem,
    size: usize,
}

impl Buffers {
    pub fn new(size: usize) -> Result<Self> {
        let (device, zeros) = (Device::first()?, vec![0u8; size]);
        let (first, second) = (device.buffer(&zeros)?, device.buffer(&zeros)?);
        Ok(Self { queue: device.queue()?, first, second, size })
    }
}

impl Route for Buffers {
    fn upload(&mut self, source: &[u8]) -> Result<()> {
        let Self { queue, first, .. } = &*self;
        // SAFETY: the call blocks, so the driver is done with the slice when it returns.
        unsafe { cl::enqueue_write_buffer(queue, first, true, 0, source, NO_WAITS, NO_EVENT) }?;
        Ok(cl::finish(queue)?)
    }

    fn copy(&mut self) -> Result<()> {
        let Self { queue, first, second, size } = &*self;
        cl::enqueue_copy_buffer::<u8, _, _, _>(
            queue, first, second, 0, 0, *size, NO_WAITS, NO_EVENT,
        )?;
        Ok(cl::finish(queue)?)
    }

    fn download(&mut self, target: &mut [u8]) -> Result<()> {
        read(&self.queue, &self.second, target)
    }
}
