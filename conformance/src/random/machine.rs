//! Carrying out steps on a device.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use hal_core::{
    AllocOptions, Buffer, DeviceHandle, Error, ErrorKind, EventHandle, Feature, Grid, ModuleHandle,
    Result, Rows, StreamHandle,
};
use parking_lot::Mutex;

use super::program::{Name, Op, Part, STREAMS, Step};
use crate::support::seeded_noise;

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
    callbacks_queued: AtomicUsize,
    callback_runs: (mpsc::Sender<()>, Mutex<mpsc::Receiver<()>>),
}

impl<'a> Machine<'a> {
    pub(crate) fn new(device: &'a DeviceHandle, kernels: Option<&'a ModuleHandle>) -> Self {
        let (streams, buffers, events, callbacks_queued) = Default::default();
        let (ran, runs) = mpsc::channel();
        let callback_runs = (ran, Mutex::new(runs));
        Self { device, kernels, streams, buffers, events, callbacks_queued, callback_runs }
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
        drop((self.buffers, self.events, ran));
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

    fn run_on(&self, stream: &StreamHandle, op: &Op) -> Result<Vec<u8>> {
        match *op {
            Op::Read { src, by_host: true } => Ok(self.bytes(src)?.read()?.to_vec()),
            Op::Read { src, by_host: false } => stream.download(&self.bytes(src)?),
            _ => self.queue(stream, op).map(|()| Vec::new()),
        }
    }

    fn queue(&self, stream: &StreamHandle, op: &Op) -> Result<()> {
        let kernel = |name| self.kernels.ok_or_else(|| Error::invalid("no kernels"))?.kernel(name);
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
            Op::Callback { micros } => {
                let ran = self.callback_runs.0.clone();
                stream.callback(move |_| {
                    std::thread::sleep(Duration::from_micros(micros));
                    ran.send(()).map_err(|_| Error::invalid("the program is over"))
                })?;
                self.callbacks_queued.fetch_add(1, Ordering::Relaxed);
            }
            Op::Synchronize => stream.synchronize()?,
            Op::Trim => self.device.trim(),
            Op::Read { .. } | Op::ReplaceStream => {}
        }
        Ok(())
    }
}

fn named<T: Clone>(table: &Mutex<HashMap<Name, T>>, name: Name) -> Result<T> {
    let found = table.lock().get(&name).cloned();
    found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("{name:?} is not defined")))
}
