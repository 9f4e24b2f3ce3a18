//! The driver's calls for a replayed launch.

use anyhow::Result;
use hal_core::{Buffer, DeviceHandle, Graph, Grid, KernelHandle, StreamHandle};

use super::{Gate, calls, disguise};
use crate::support::{combine, open};

const LAUNCHES: u32 = 6;
const COUNTED: [&str; 4] =
    ["clCreateKernel", "clSetKernelArg", "clCreateSubBuffer", "clEnqueueNDRangeKernel"];

/// `out = a * k + b` in OpenCL C and in WGSL.
fn kernels(device: &DeviceHandle) -> Result<[KernelHandle; 2]> {
    let text = "
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @group(0) @binding(1) var<storage> a: array<u32>;
        @group(0) @binding(2) var<storage> b: array<u32>;
        @group(0) @binding(3) var<uniform> k: u32;
        @compute @workgroup_size(1)
        fn combine(@builtin(global_invocation_id) id: vec3u) { out[id.x] = a[id.x] * k + b[id.x]; }";
    let wgsl = device.load(&hal_wgsl::module("combine.wgsl", text)?)?.kernel("combine")?;
    Ok([combine(device)?, wgsl])
}

/// A graph of launches with a factor each, which turn a value by Horner's rule.
struct Chain {
    graph: Graph,
    stream: StreamHandle,
    values: [Buffer<u32>; 2],
    factors: Vec<u32>,
    expected: u32,
}

impl Chain {
    fn new(kernel: &KernelHandle) -> Result<Self> {
        let device = kernel.module().device();
        let (stream, recorder) = (device.stream()?, device.record_graph("chain")?);
        let (values, one) = ([stream.zeros(1)?, stream.zeros(1)?], stream.upload(&[1u32])?);
        let factors = Vec::from_iter((0..LAUNCHES).map(|launch| 2 * launch + 3));
        for (launch, &factor) in factors.iter().enumerate() {
            let args = (&values[1 - launch % 2], &values[launch % 2], &one, factor);
            recorder.stream().launch(kernel, Grid::groups(1).group_size(1), args)?;
        }
        let graph = recorder.finish()?;
        Ok(Self { graph, stream, values, factors, expected: 0 })
    }

    fn queue(&mut self) -> Result<()> {
        let turn = |value: u32, &factor: &u32| value.wrapping_mul(factor).wrapping_add(1);
        self.expected = self.factors.iter().fold(self.expected, turn);
        Ok(self.stream.replay(&self.graph)?)
    }

    /// Replays and checks the graph, and gives the [`COUNTED`] calls that it took.
    fn replay(&mut self) -> Result<[u32; 4]> {
        let before = COUNTED.map(calls);
        self.queue()?;
        self.stream.synchronize()?;
        let after = COUNTED.map(calls);
        assert_eq!(self.stream.download(&self.values[0])?, [self.expected]);
        Ok(std::array::from_fn(|at| (after[at] - before[at]) as u32))
    }

    fn warm(kernel: &KernelHandle) -> Result<Self> {
        let mut chain = Self::new(kernel)?;
        chain.replay()?;
        assert_eq!(chain.replay()?[0], LAUNCHES, "each launch gets a kernel object");
        Ok(chain)
    }
}

#[test]
fn a_replay_sets_only_the_arguments_of_a_rebound_launch() -> Result<()> {
    disguise!("nvidia");
    for kernel in kernels(&open()?)? {
        let mut chain = Chain::warm(&kernel)?;
        assert_eq!(chain.replay()?, [0, 0, 0, LAUNCHES]);
        for factor in [101, 103, 107] {
            chain.factors[3] = factor;
            chain.graph.rebind().arg(3, "k", factor).apply()?;
            let [kernels, arguments, ..] = chain.replay()?;
            assert_eq!(kernels, 0, "a launch that keeps changing gets no kernel object");
            assert!((1..=5).contains(&arguments), "{arguments} arguments were set");
        }
        assert_eq!(chain.replay()?[0], 1);
        assert_eq!(chain.replay()?, [0, 0, 0, LAUNCHES]);
    }
    Ok(())
}

#[test]
fn a_replay_makes_sub_buffers_again_that_their_segment_has_released() -> Result<()> {
    disguise!("phone");
    for kernel in kernels(&open()?)? {
        let mut chain = Chain::warm(&kernel)?;
        // The pool puts these beside the chain's buffers, and they crowd its sub-buffers out.
        let others = (0..2100).map(|_| chain.stream.zeros::<u32>(1));
        let _others = others.collect::<Result<Vec<_>, _>>()?;
        chain.stream.synchronize()?;
        let [kernels, _, sub_buffers, _] = chain.replay()?;
        assert_eq!((kernels, sub_buffers), (0, 3));
        assert_eq!(chain.replay()?, [0, 0, 0, LAUNCHES]);
    }
    Ok(())
}

#[test]
fn queued_launches_outlive_their_kernel_objects() -> Result<()> {
    disguise!("nvidia");
    for kernel in kernels(&open()?)? {
        let mut chain = Chain::warm(&kernel)?;
        let gate = Gate::shut(&chain.stream)?;
        chain.queue()?;
        let Chain { graph, stream, values, expected, .. } = chain;
        std::thread::spawn(move || drop((graph, kernel))).join().unwrap();
        drop(gate);
        assert_eq!(stream.download(&values[0])?, [expected]);
    }
    Ok(())
}
