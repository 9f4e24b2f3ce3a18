//! The work that has a baseline outside the layer.

use anyhow::Result;
use hal_core::{Buffer, DeviceHandle, KernelHandle, StreamHandle};

use super::{add_kernel, grid, wgsl};
use crate::work::allocation::Pool;
use crate::work::launch::{Chain, ITEMS, RoundTrip, STEP, Words};
use crate::work::transfer::Route;

/// How one launch of a chain follows another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    /// On one stream, with two buffers that take turns as the output.
    OneStream,
    /// On one stream, with a new output from the pool.
    FreshOutput,
    /// On the other stream, which the layer orders by itself.
    TwoStreams,
    /// On the other stream, which is told to wait for an event.
    TwoStreamsByEvent,
}

pub struct Launcher {
    pattern: Pattern,
    kernel: KernelHandle,
    /// The stream of the next launch comes first.
    streams: Vec<StreamHandle>,
    step: Buffer<u32>,
    sum: Buffer<u32>,
    next: Buffer<u32>,
}

impl Launcher {
    pub fn new(device: &DeviceHandle, pattern: Pattern) -> Result<Self> {
        let stream = device.stream()?;
        let (step, sum) = (stream.upload(&STEP)?, stream.zeros(ITEMS)?);
        let next = stream.alloc(ITEMS)?;
        let mut streams = vec![stream];
        if matches!(pattern, Pattern::TwoStreams | Pattern::TwoStreamsByEvent) {
            streams.push(device.stream()?);
        }
        Ok(Self { pattern, kernel: add_kernel(device)?, streams, step, sum, next })
    }

    /// On one stream, with the kernel in standard WGSL.
    pub fn of_wgsl(device: &DeviceHandle) -> Result<Self> {
        let kernel = wgsl::build(device, include_str!("../kernels/raw.wgsl"), "add")?;
        Ok(Self { kernel, ..Self::new(device, Pattern::OneStream)? })
    }

    fn add(&self) -> hal_core::Result<()> {
        self.streams[0].launch(&self.kernel, grid(), (&self.sum, &self.step, &self.next))
    }
}

impl Chain for Launcher {
    fn advance(&mut self, launches: usize) -> Result<()> {
        for _ in 0..launches {
            self.add()?;
            std::mem::swap(&mut self.sum, &mut self.next);
            match self.pattern {
                Pattern::OneStream => {}
                Pattern::FreshOutput => self.next = self.streams[0].alloc(ITEMS)?,
                Pattern::TwoStreams => self.streams.swap(0, 1),
                Pattern::TwoStreamsByEvent => {
                    self.streams[1].wait_event(&self.streams[0].record()?)?;
                    self.streams.swap(0, 1);
                }
            }
        }
        Ok(self.streams.iter().try_for_each(StreamHandle::synchronize)?)
    }

    fn sum(&mut self) -> Result<Words> {
        let mut sum = [0; ITEMS];
        self.streams[0].read(&self.sum, &mut sum)?;
        Ok(sum)
    }
}

impl RoundTrip for Launcher {
    fn round_trip(&mut self, input: &Words, output: &mut Words) -> Result<()> {
        self.streams[0].write(input, &self.sum)?;
        self.add()?;
        Ok(self.streams[0].read(&self.next, output)?)
    }
}

pub struct Buffers {
    stream: StreamHandle,
    first: Buffer<u8>,
    second: Buffer<u8>,
}

impl Buffers {
    pub fn new(device: &DeviceHandle, size: usize) -> Result<Self> {
        let stream = device.stream()?;
        Ok(Self { first: stream.alloc(size)?, second: stream.alloc(size)?, stream })
    }
}

impl Route for Buffers {
    fn upload(&mut self, source: &[u8]) -> Result<()> {
        self.stream.write(source, &self.first)?;
        Ok(self.stream.synchronize()?)
    }

    fn copy(&mut self) -> Result<()> {
        self.stream.copy(&self.first, &self.second)?;
        Ok(self.stream.synchronize()?)
    }

    fn download(&mut self, target: &mut [u8]) -> Result<()> {
        Ok(self.stream.read(&self.second, target)?)
    }
}

impl Pool for StreamHandle {
    type Block = Buffer<u8>;

    fn allocate(&self, size: usize) -> Result<Buffer<u8>> {
        Ok(self.alloc(size)?)
    }

    fn size_of(block: &Buffer<u8>) -> usize {
        block.size()
    }

    fn settle(&self) -> Result<()> {
        Ok(self.synchronize()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Plan;
    use crate::work::launch::chain;

    /// The fresh output's row needs CubeCL, so nothing else runs it in CI.
    #[test]
    fn a_chain_of_fresh_outputs_adds_up() {
        let launcher = Launcher::new(&hal_host::open().unwrap(), Pattern::FreshOutput).unwrap();
        assert!(chain(Plan::QUICK, launcher)().unwrap() > 0.0);
    }
}
