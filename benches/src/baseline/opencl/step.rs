//! A model's step with a kernel object for each launch, so that only new scalars are set.

use anyhow::Result;
use ocl_core::{self as cl, ArgVal, CommandQueue, Kernel, Mem};

use super::{Device, NO_EVENT, NO_WAITS, read};
use crate::work::launch::{ITEMS, Words};
use crate::work::step::{self, KERNELS, LAUNCHES, Model, Scalars};

pub struct Layers {
    queue: CommandQueue,
    /// Each kernel with its weights.
    launches: Vec<(Kernel, Mem)>,
    states: [Mem; 2],
    scalars: Scalars,
}

impl Layers {
    pub fn new(scalars: Scalars) -> Result<Self> {
        let device = Device::first()?;
        let program = device.build(&step::opencl_c())?;
        let states = [device.buffer(&[0u32; ITEMS])?, device.buffer(&[0u32; ITEMS])?];
        let prepare = |launch: usize| {
            let kernel = cl::create_kernel(&program, step::name(launch % KERNELS))?;
            let weights = device.buffer(&step::weights(launch))?;
            let buffers = [&states[launch % 2], &weights, &states[1 - launch % 2]];
            for (index, buffer) in (0..).zip(buffers) {
                cl::set_kernel_arg(&kernel, index, ArgVal::mem(buffer))?;
            }
            cl::set_kernel_arg(&kernel, 3, ArgVal::scalar(&scalars.of(launch, 0)))?;
            Ok((kernel, weights))
        };
        let launches = (0..LAUNCHES).map(prepare).collect::<Result<_>>()?;
        Ok(Self { queue: device.queue()?, launches, states, scalars })
    }
}

impl Model for Layers {
    fn scalars(&self) -> Scalars {
        self.scalars
    }

    fn step(&mut self, done: u32, output: &mut Words) -> Result<()> {
        let (queue, size) = (&self.queue, [ITEMS, 1, 1]);
        for (launch, (kernel, _)) in self.launches.iter().enumerate() {
            if self.scalars.is_new(launch) {
                cl::set_kernel_arg(kernel, 3, ArgVal::scalar(&self.scalars.of(launch, done)))?;
            }
            // SAFETY: all four arguments are set, and each buffer has an element for every item.
            unsafe {
                cl::enqueue_kernel(queue, kernel, 1, None, &size, Some(size), NO_WAITS, NO_EVENT)
            }?;
        }
        read(queue, &self.states[0], output)
    }
}
