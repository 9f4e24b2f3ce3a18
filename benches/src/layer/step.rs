//! A model's step through the layer: launch by launch, and as a graph of the same calls.

use anyhow::Result;
use hal_core::{Buffer, DeviceHandle, Graph, KernelHandle, StreamHandle};

use super::grid;
use super::wgsl::build;
use crate::work::launch::{ITEMS, Words};
use crate::work::step::{self, KERNELS, LAUNCHES, Model, Scalars};

pub struct Layers {
    stream: StreamHandle,
    kernels: Vec<KernelHandle>,
    weights: Vec<Buffer<u32>>,
    state: Buffer<u32>,
    scalars: Scalars,
}

impl Layers {
    pub fn new(device: &DeviceHandle, scalars: Scalars) -> Result<Self> {
        let stream = device.stream()?;
        let text = step::wgsl("@group(0) @binding(3) var<uniform> scalar: u32;");
        let kernels = (0..KERNELS).map(|kernel| build(device, &text, &step::name(kernel)));
        let weights = (0..LAUNCHES).map(|launch| stream.upload(&step::weights(launch)));
        Ok(Self {
            kernels: kernels.collect::<Result<_>>()?,
            weights: weights.collect::<Result<_, _>>()?,
            state: stream.zeros(ITEMS)?,
            stream,
            scalars,
        })
    }

    /// Each launch has a fresh output, except that the last one writes the state.
    fn queue(&self, stream: &StreamHandle, done: u32) -> Result<()> {
        let mut x = self.state.clone();
        for (launch, (weights, kernel)) in
            self.weights.iter().zip(self.kernels.iter().cycle()).enumerate()
        {
            let out = if launch + 1 < LAUNCHES { stream.alloc(ITEMS)? } else { self.state.clone() };
            stream.launch(kernel, grid(), (&x, weights, &out, self.scalars.of(launch, done)))?;
            x = out;
        }
        Ok(())
    }

    fn read(&self, output: &mut Words) -> Result<()> {
        Ok(self.stream.read(&self.state, output)?)
    }
}

impl Model for Layers {
    fn scalars(&self) -> Scalars {
        self.scalars
    }

    fn step(&mut self, done: u32, output: &mut Words) -> Result<()> {
        self.queue(&self.stream, done)?;
        self.read(output)
    }
}

pub struct Replayed {
    layers: Layers,
    graph: Graph,
}

impl Replayed {
    pub fn new(device: &DeviceHandle) -> Result<Self> {
        let (layers, recorder) =
            (Layers::new(device, Scalars::OneNew)?, device.record_graph("step")?);
        layers.queue(recorder.stream(), 0)?;
        Ok(Self { layers, graph: recorder.finish()? })
    }
}

impl Model for Replayed {
    fn scalars(&self) -> Scalars {
        self.layers.scalars
    }

    fn step(&mut self, done: u32, output: &mut Words) -> Result<()> {
        let scalar = self.scalars().of(Scalars::CHANGED, done);
        self.graph.rebind().arg(Scalars::CHANGED, "scalar", scalar).apply()?;
        self.layers.stream.replay(&self.graph)?;
        self.layers.read(output)
    }
}
