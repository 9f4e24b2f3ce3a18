//! Carrying out steps on a device.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use hal_core::{
    Access, AllocOptions, Buffer, DeviceHandle, Download, Error, ErrorKind, EventHandle, Feature,
    Graph, Grid, IndirectGrid, KernelHandle, ModuleHandle, Profiler, Result, Rows, StreamHandle,
};
use parking_lot::{Mutex, RwLock};

use super::op::{Change, Name, Op, Part, Reader};
use super::program::{STREAMS, Step};
use crate::support::{block_on, poll_for, seeded_noise};

/// The kernels that programs launch.
pub(crate) const KERNELS: &[&str] = &["add_one", "churn", "combine"];

/// The handles of one running program, shared by its threads.
pub(crate) struct Machine<'a> {
    device: &'a DeviceHandle,
    kernels: Option<&'a ModuleHandle>,
    /// Each is made when it is first used.
    streams: [Mutex<Option<StreamHandle>>; STREAMS],
    buffers: Mutex<HashMap<Name, Buffer>>,
    events: Mutex<HashMap<Name, EventHandle>>,
    downloads: Mutex<HashMap<Name, Download<u8>>>,
    graphs: Mutex<HashMap<Name, Arc<RwLock<Graph>>>>,
    profiler: Mutex<Option<Profiler>>,
    callbacks_queued: AtomicUsize,
    callback_runs: (mpsc::Sender<()>, Mutex<mpsc::Receiver<()>>),
}

impl<'a> Machine<'a> {
    pub(crate) fn new(device: &'a DeviceHandle, kernels: Option<&'a ModuleHandle>) -> Self {
        let (ran, runs) = mpsc::channel();
        Self {
            device,
            kernels,
            streams: Default::default(),
            buffers: Mutex::default(),
            events: Mutex::default(),
            downloads: Mutex::default(),
            graphs: Mutex::default(),
            profiler: Mutex::default(),
            callbacks_queued: AtomicUsize::new(0),
            callback_runs: (ran, Mutex::new(runs)),
        }
    }

    /// Makes the step's call, and gives what it reads back to the host.
    pub(crate) fn run(&self, step: &Step) -> Result<Vec<u8>> {
        match (&step.op, step.stream) {
            (Op::ReplaceStream, Some(index)) => {
                drop(self.streams[index].lock().take());
                Ok(Vec::new())
            }
            (op, Some(index)) => self.run_on(&self.stream(index)?, op),
            (op, None) => self.device.blocking(|stream| self.run_on(stream, op)),
        }
    }

    /// Drops everything with its work in flight, then waits for that work.
    pub(crate) fn finish(self) -> Result<()> {
        let Self { device, streams, callback_runs: (ran, runs), .. } = self;
        drop((self.buffers, self.events, self.downloads, self.graphs, self.profiler, ran));
        let synchronized = device.synchronize();
        drop(streams);
        // The channel closes once every callback has been run or dropped.
        let (queued, ran) = (self.callbacks_queued.into_inner(), runs.lock().iter().count());
        if queued != ran {
            return Err(Error::invalid(format!("{queued} callbacks were queued, and {ran} ran")));
        }
        synchronized
    }

    fn stream(&self, index: usize) -> Result<StreamHandle> {
        match &mut *self.streams[index].lock() {
            Some(stream) => Ok(stream.clone()),
            slot => Ok(slot.insert(self.device.stream()?).clone()),
        }
    }

    fn bytes(&self, part: Part) -> Result<Buffer> {
        named(&self.buffers, part.of)?.slice(part.start..part.start + part.size)
    }

    fn kernel(&self, name: &str) -> Result<KernelHandle> {
        self.kernels.ok_or_else(|| Error::invalid("no kernels"))?.kernel(name)
    }

    fn run_on(&self, stream: &StreamHandle, op: &Op) -> Result<Vec<u8>> {
        match *op {
            Op::Read { src, by: Reader::Stream } => stream.download(&self.bytes(src)?),
            Op::Read { src, by: Reader::Guard } => Ok(self.bytes(src)?.read()?.to_vec()),
            Op::Read { src, by: Reader::Polling } => {
                let src = self.bytes(src)?;
                Ok(poll_for(|| src.try_read())?.to_vec())
            }
            Op::Collect { name, as_future } => {
                let download = self.downloads.lock().remove(&name);
                let download = download.ok_or_else(|| undefined(name))?;
                if as_future { block_on(download) } else { download.wait() }
            }
            _ => self.queue(stream, op).map(|()| Vec::new()),
        }
    }

    fn queue(&self, stream: &StreamHandle, op: &Op) -> Result<()> {
        let kernel = |name| self.kernel(name);
        let every_word = |part: Part| Grid::items(part.size / 4);
        match *op {
            Op::Alloc { name, size, kind } => {
                let buffer = stream.alloc_with(size, &AllocOptions::new().kind(kind))?;
                self.buffers.lock().insert(name, buffer);
            }
            Op::View { name, part } => {
                let view = self.bytes(part)?;
                self.buffers.lock().insert(name, view);
            }
            Op::Drop(name) => {
                // Dropped after the lock, so that other threads can race with it.
                let _buffer = self.buffers.lock().remove(&name);
                let _graph = self.graphs.lock().remove(&name);
            }
            Op::Download { name, src } => {
                let download = stream.download_async(&self.bytes(src)?)?;
                self.downloads.lock().insert(name, download);
            }
            Op::Write { dst, noise: seed, by_host: true } => {
                self.bytes(dst)?.copy_from_slice(&seeded_noise(seed.into(), dst.size))?;
            }
            Op::Write { dst, noise: seed, by_host: false } => {
                stream.write(&seeded_noise(seed.into(), dst.size), &self.bytes(dst)?)?;
            }
            Op::Fill { dst, ref pattern } => stream.fill_bytes(&self.bytes(dst)?, pattern)?,
            Op::Copy { src, dst } => stream.copy(&self.bytes(src)?, &self.bytes(dst)?)?,
            Op::CopyRows { src, dst, width, height, pitches } => {
                let rows = Rows::new(width, height).src_pitch(pitches[0]).dst_pitch(pitches[1]);
                stream.copy_2d(&self.bytes(src)?, &self.bytes(dst)?, rows)?;
            }
            Op::CopyBatch(ref entries) => {
                let pairs =
                    entries.iter().map(|&(from, to)| Ok((self.bytes(from)?, self.bytes(to)?)));
                let pairs = pairs.collect::<Result<Vec<_>>>()?;
                stream
                    .copy_batch(&pairs.iter().map(|(src, dst)| (src, dst)).collect::<Vec<_>>())?;
            }
            Op::AddOne { data, items } => {
                stream.launch(&kernel("add_one")?, Grid::items(items), self.bytes(data)?)?;
            }
            Op::Churn { data, rounds } => {
                stream.launch(&kernel("churn")?, every_word(data), (self.bytes(data)?, rounds))?;
            }
            Op::Combine { out, a, b, k } => {
                let b = b.map(|b| self.bytes(b)).transpose()?;
                let args = (self.bytes(out)?, self.bytes(a)?, b, k);
                stream.launch(&kernel("combine")?, every_word(out), args)?;
            }
            Op::Indirect { counts, groups, size, data } => {
                let counts = self.bytes(counts)?.cast()?;
                stream.write(&[groups, 1, 1], &counts)?;
                let grid = IndirectGrid::new(&counts).group_size(size);
                stream.launch_indirect(&kernel("churn")?, grid, (self.bytes(data)?, 1u32))?;
            }
            Op::HostTask { src, dst, adds } => {
                host_task(stream, &self.bytes(src)?, &self.bytes(dst)?, adds)?;
            }
            Op::Graph { name, ref calls } => {
                let recorder = self.device.record_graph(&format!("{name:?}"))?;
                calls.iter().try_for_each(|call| self.queue(recorder.stream(), call))?;
                let graph = Arc::new(RwLock::new(recorder.finish()?));
                self.graphs.lock().insert(name, graph);
            }
            Op::Replay(graph) => stream.replay(&named(&self.graphs, graph)?.read())?,
            Op::Rebind { graph, change } => {
                self.rebind(&mut named(&self.graphs, graph)?.write(), change)?;
            }
            Op::InRange(ref op) => {
                let _range = stream.range("step");
                self.queue(stream, op)?;
            }
            Op::Profile => self.start_or_finish_profile()?,
            Op::Repeat { ref op, times, records } => {
                for _ in 0..times {
                    self.queue(stream, op)?;
                    records.then(|| stream.record()).transpose()?;
                }
            }
            Op::Record { name, is_timed } => {
                let is_timed = is_timed && self.device.capabilities().has(Feature::EventTiming);
                let event = if is_timed { stream.record_timed() } else { stream.record() }?;
                self.events.lock().insert(name, event);
            }
            Op::StreamWait(name) => stream.wait_event(&named(&self.events, name)?)?,
            Op::HostWait(name) => named(&self.events, name)?.wait()?,
            Op::WaitAny(ref names) => {
                let events = names.iter().map(|&name| named(&self.events, name));
                let events = events.collect::<Result<Vec<_>>>()?;
                let first = EventHandle::wait_any(&events)?;
                if !events[first].is_done()? {
                    return Err(Error::invalid(format!(
                        "event {first} is said to be done, and is not"
                    )));
                }
            }
            Op::Callback { micros } => {
                let ran = self.callback_runs.0.clone();
                stream.callback(move |_| {
                    std::thread::sleep(Duration::from_micros(micros));
                    ran.send(()).map_err(|_| Error::invalid("the program is over"))
                })?;
                self.callbacks_queued.fetch_add(1, Ordering::Relaxed);
            }
            Op::Flush => stream.flush()?,
            Op::Synchronize => stream.synchronize()?,
            Op::Renew => stream.renew()?,
            Op::Trim => self.device.trim(),
            Op::Read { .. } | Op::Collect { .. } | Op::ReplaceStream => {}
        }
        Ok(())
    }

    fn rebind(&self, graph: &mut Graph, change: Change) -> Result<()> {
        let launch = |kernel, nth| {
            let found = graph.launches_of(&self.kernel(kernel)?).nth(nth);
            found.ok_or_else(|| Error::invalid(format!("there is no launch {nth} of `{kernel}`")))
        };
        match change {
            Change::Buffer { from, to } => {
                let slot = graph.buffer_slot(&self.bytes(from)?)?;
                graph.rebind().buffer(&slot, &self.bytes(to)?).apply()
            }
            Change::Factor { nth, k } => {
                let index = launch("combine", nth)?;
                graph.rebind().arg(index, "k", k).apply()
            }
            Change::Items { nth, items } => {
                let index = launch("add_one", nth)?;
                graph.rebind().grid(index, Grid::items(items)).apply()
            }
        }
    }

    fn start_or_finish_profile(&self) -> Result<()> {
        let mut running = self.profiler.lock();
        match running.take() {
            Some(profiler) => drop(profiler.finish()?),
            None if self.device.capabilities().has(Feature::EventTiming) => {
                *running = Some(self.device.start_profile()?);
            }
            None => {}
        }
        Ok(())
    }
}

fn host_task(stream: &StreamHandle, src: &Buffer, dst: &Buffer, adds: bool) -> Result<()> {
    let access = if adds { Access::ReadWrite } else { Access::Write };
    stream.host_task(&[src.used_as(Access::Read), dst.used_as(access)], move |buffers| {
        let (src, dst) = (buffers.input::<u32>(0)?, buffers.output::<u32>(1)?);
        for (from, to) in src.iter().zip(dst) {
            *to = from.wrapping_mul(3).wrapping_add(if adds { *to } else { 0 });
        }
        Ok(())
    })
}

fn named<T: Clone>(table: &Mutex<HashMap<Name, T>>, name: Name) -> Result<T> {
    let found = table.lock().get(&name).cloned();
    found.ok_or_else(|| undefined(name))
}

fn undefined(name: Name) -> Error {
    Error::new(ErrorKind::NotFound, format!("{name:?} is not defined"))
}
