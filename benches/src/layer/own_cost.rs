//! The layer's own cost, on the backend that does nothing.

use std::sync::Barrier;

use anyhow::{Result, anyhow, ensure};
use hal_core::{Buffer, DeviceHandle, Graph, KernelHandle, StreamHandle};

use super::{add_kernel, grid};
use crate::measure::{Absent, Plan, Trial, time};
use crate::null;
use crate::work::launch::{self, ITEMS};
use crate::work::step::LAUNCHES;

/// A stream with the buffers for its launches.
pub(super) struct Lane {
    stream: StreamHandle,
    kernel: KernelHandle,
    inputs: [Buffer<u32>; 2],
    output: Buffer<u32>,
}

impl Lane {
    pub(super) fn new(device: &DeviceHandle) -> Result<Self> {
        let stream = device.stream()?;
        let inputs = [stream.alloc(ITEMS)?, stream.alloc(ITEMS)?];
        Ok(Self { kernel: add_kernel(device)?, inputs, output: stream.alloc(ITEMS)?, stream })
    }

    fn launch_into(&self, output: &Buffer<u32>) -> hal_core::Result<()> {
        self.stream.launch(&self.kernel, grid(), (&self.inputs[0], &self.inputs[1], output))
    }

    /// Queues the launches, then waits.
    pub(super) fn launch(&self, launches: usize) -> Result<()> {
        (0..launches).try_for_each(|_| self.launch_into(&self.output))?;
        Ok(self.stream.synchronize()?)
    }

    fn allocate_and_launch(&self, launches: usize) -> Result<()> {
        (0..launches).try_for_each(|_| self.launch_into(&self.stream.alloc(ITEMS)?))?;
        Ok(self.stream.synchronize()?)
    }
}

/// What the launches of a graph read.
#[derive(Clone, Copy, PartialEq)]
pub enum Inputs {
    /// The same two buffers, as the launches of a [`Lane`] do.
    Same,
    /// One of them is each launch's own, as weights are.
    Own,
}

/// A stream, and a graph of [`LAUNCHES`] launches.
pub(super) struct Replayer {
    stream: StreamHandle,
    graph: Graph,
}

impl Replayer {
    pub(super) fn new(device: &DeviceHandle, inputs: Inputs) -> Result<Self> {
        let recorder = device.record_graph("launches")?;
        let mut lane = Lane { stream: recorder.stream().clone(), ..Lane::new(device)? };
        for _ in 0..LAUNCHES {
            if inputs == Inputs::Own {
                lane.inputs[1] = device.alloc(ITEMS)?;
            }
            lane.launch_into(&lane.output)?;
        }
        Ok(Self { stream: device.stream()?, graph: recorder.finish()? })
    }

    /// Queues the replays, then waits.
    pub(super) fn replay(&self, replays: usize) -> Result<()> {
        (0..replays).try_for_each(|_| self.stream.replay(&self.graph))?;
        Ok(self.stream.synchronize()?)
    }
}

fn operations(plan: Plan) -> usize {
    plan.scale(50_000)
}

pub(super) fn check_launches(device: &DeviceHandle, expected: usize) -> Result<()> {
    let found = null::take_launches(device);
    ensure!(found == expected as u64, "the backend got {found} launches of {expected}");
    Ok(())
}

/// Times `work`, which makes so many launches and waits for them.
fn checked(
    device: DeviceHandle,
    launches: usize,
    work: impl Fn() -> Result<()> + 'static,
) -> Trial {
    Box::new(move || {
        let sample = time(launches, &work)?;
        check_launches(&device, launches).map(|()| sample)
    })
}

/// Launches with a wait after each `queued` of them.
pub fn launches(plan: Plan, queued: usize) -> Result<Trial> {
    let device = null::open()?;
    let (lane, batches) = (Lane::new(&device)?, operations(plan).div_ceil(queued));
    Ok(checked(device, batches * queued, move || {
        (0..batches).try_for_each(|_| lane.launch(queued))
    }))
}

/// Replayed launches, with a wait after about each [batch](launch::batch) of them.
pub fn replays(plan: Plan, inputs: Inputs) -> Result<Trial> {
    let (device, queued) = (null::open()?, launch::batch(plan).div_ceil(LAUNCHES));
    let replayer = Replayer::new(&device, inputs)?;
    let batches = operations(plan).div_ceil(queued * LAUNCHES);
    Ok(checked(device, batches * queued * LAUNCHES, move || {
        (0..batches).try_for_each(|_| replayer.replay(queued))
    }))
}

/// Launches on each stream in turn. With `share_input` they all read one buffer, as weights are.
pub fn streams(plan: Plan, streams: usize, share_input: bool) -> Result<Trial> {
    let (device, launches) = (null::open()?, operations(plan));
    let mut lanes = (0..streams).map(|_| Lane::new(&device)).collect::<Result<Vec<_>>>()?;
    if share_input {
        let shared = device.alloc(ITEMS)?;
        lanes.iter_mut().for_each(|lane| lane.inputs[0] = shared.clone());
    }
    Ok(checked(device, launches, move || {
        lanes.iter().cycle().take(launches).try_for_each(|lane| lane.launch_into(&lane.output))?;
        Ok(lanes.iter().try_for_each(|lane| lane.stream.synchronize())?)
    }))
}

/// Launches that each read one view of a buffer and write the next.
pub fn views(plan: Plan, views: usize) -> Result<Trial> {
    let (device, launches) = (null::open()?, operations(plan));
    let Lane { stream, kernel, inputs: [step, _], .. } = Lane::new(&device)?;
    let whole = stream.alloc::<u32>(views * ITEMS)?;
    let view = |index: usize| whole.slice(index * ITEMS..(index + 1) * ITEMS);
    let views = (0..views).map(view).collect::<hal_core::Result<Vec<_>>>()?;
    Ok(checked(device, launches, move || {
        for (input, output) in views.iter().cycle().zip(views.iter().cycle().skip(1)).take(launches)
        {
            stream.launch(&kernel, grid(), (input, &step, output))?;
        }
        Ok(stream.synchronize()?)
    }))
}

/// Threads that each allocate an output, launch and drop it. The slowest gives the sample.
pub fn threads(plan: Plan, threads: usize) -> Result<Trial> {
    if std::thread::available_parallelism()?.get() < threads {
        return Err(Absent(format!("there are fewer than {threads} cores")).into());
    }
    let (device, launches) = (null::open()?, operations(plan));
    let lanes = (0..threads).map(|_| Lane::new(&device)).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move || {
        let start = Barrier::new(threads);
        let work = |lane: &Lane| {
            start.wait();
            time(launches, || lane.allocate_and_launch(launches))
        };
        let slowest = std::thread::scope(|scope| {
            let running: Vec<_> =
                lanes.iter().map(|lane| scope.spawn(move || work(lane))).collect();
            running.into_iter().try_fold(0.0, |slowest, thread| {
                let sample = thread.join().map_err(|_| anyhow!("a thread panicked"))??;
                anyhow::Ok(sample.max(slowest))
            })
        })?;
        check_launches(&device, threads * launches).map(|()| slowest)
    }))
}
