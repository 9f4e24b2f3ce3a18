//! A shader's hand-written twin in OpenCL C.

use anyhow::{Context as _, Result};
use hal_core::DeviceInfo;
use ocl_core::{self as cl, ArgVal, CommandQueue, Kernel, Mem};

use super::{Device, NO_EVENT, NO_WAITS, read};
use crate::shaders::{Data, Shader};
use crate::work::shader::Runner;

pub struct Bound {
    shader: &'static Shader,
    device: Device,
    queue: CommandQueue,
    buffers: Vec<Mem>,
}

impl Bound {
    pub fn new(info: &DeviceInfo, shader: &'static Shader, data: &Data) -> Result<Self> {
        let device = Device::of(info)?;
        let buffers = data.buffers().map(|words| device.buffer(words)).collect::<Result<_>>()?;
        Ok(Self { shader, queue: device.queue()?, device, buffers })
    }

    fn output(&self) -> Result<&Mem> {
        self.buffers.last().context("no output")
    }
}

impl Runner for Bound {
    type Kernel = Kernel;

    fn build(&self, comment: &str) -> Result<Kernel> {
        let program = self.device.build(&[self.shader.code.opencl_c, comment].concat())?;
        let kernel = cl::create_kernel(&program, "run")?;
        let numbers = self.shader.uniform.iter().map(ArgVal::scalar);
        for (index, arg) in (0..).zip(self.buffers.iter().map(ArgVal::mem).chain(numbers)) {
            cl::set_kernel_arg(&kernel, index, arg)?;
        }
        Ok(kernel)
    }

    fn launch(&mut self, kernel: &Kernel, groups: [usize; 3]) -> Result<()> {
        let (queue, size) = (&self.queue, self.shader.group_size);
        let items = [0, 1, 2].map(|axis| groups[axis] * size[axis]);
        // SAFETY: all arguments are set, and the buffers have the sizes that the kernel was written
        // for, with this grid or a smaller one.
        unsafe {
            cl::enqueue_kernel(queue, kernel, 3, None, &items, Some(size), NO_WAITS, NO_EVENT)
        }?;
        Ok(cl::finish(queue)?)
    }

    fn write(&mut self, output: &[u32]) -> Result<()> {
        let (queue, buffer) = (&self.queue, self.output()?);
        // SAFETY: the call blocks, so the driver is done with the slice when it returns.
        unsafe { cl::enqueue_write_buffer(queue, buffer, true, 0, output, NO_WAITS, NO_EVENT) }?;
        Ok(cl::finish(queue)?)
    }

    fn read(&mut self, output: &mut [u32]) -> Result<()> {
        read(&self.queue, self.output()?, output)
    }
}
