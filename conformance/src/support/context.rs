//! The device under test, and what cases share.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Context as _, Result};
use hal_core::{
    Backend, Buffer, CodePath, Device, DeviceHandle, DeviceKind, EventHandle, Feature, StreamHandle,
};
use parking_lot::Mutex;

use super::arena::KINDS;
use super::expect::skip;
use super::path_kernels::PathKernels;
use super::workload::Workload;
use crate::options::Options;

/// A timed event that was recorded when the shared device was opened.
pub(crate) struct Opening {
    pub(crate) stream: StreamHandle,
    pub(crate) event: EventHandle,
    /// The host's clock before the call and after the event was reached.
    pub(crate) recorded: Range<Instant>,
}

impl Opening {
    fn record(device: &DeviceHandle) -> hal_core::Result<Self> {
        let (stream, before) = (device.stream()?, Instant::now());
        let event = stream.record_timed()?;
        event.wait()?;
        Ok(Self { stream, event, recorded: before..Instant::now() })
    }
}

/// What a case is given. Cases run one at a time.
pub(crate) struct Context {
    /// Shared by the cases, so one that changes its settings or harms it takes [`Self::fresh`].
    pub(crate) device: DeviceHandle,
    pub(crate) options: Options,
    pub(crate) backend: Arc<dyn Backend>,
    /// `None` if the device has no timing, or refused it. Other cases report such a refusal.
    pub(crate) opening: Option<Opening>,
    index: usize,
    peer: Option<DeviceHandle>,
    pub(super) kernels: Vec<PathKernels>,
    /// Which of those the case gets.
    pub(super) position: usize,
    /// The case has already run on another code path.
    pub(crate) is_repeat: bool,
    /// The run is light and the case [frugal](crate::Case::is_frugal), so the pools are off.
    pub(crate) is_frugal: bool,
    pub(super) has_asked: AtomicBool,
    pub(super) copying_stall: OnceLock<Workload>,
    /// Kept to the case's end if they fit, since their reuse would order streams that should be free.
    pub(super) stall_buffers: Mutex<Vec<Buffer<u32>>>,
    report_progress: fn(String),
}

impl Context {
    pub(crate) fn open(
        backend: Arc<dyn Backend>,
        index: usize,
        options: Options,
        is_frugal: bool,
        report_progress: fn(String),
    ) -> Result<Self> {
        let device = DeviceHandle::new(backend.open(index)?)?;
        let device = if is_frugal { without_pools(device)? } else { device };
        let has_timing = device.capabilities().has(Feature::EventTiming);
        Ok(Self {
            opening: has_timing.then(|| Opening::record(&device).ok()).flatten(),
            kernels: PathKernels::all(&device, &options),
            position: 0,
            is_repeat: false,
            is_frugal,
            has_asked: AtomicBool::new(false),
            device,
            options,
            backend,
            index,
            peer: None,
            copying_stall: OnceLock::new(),
            stall_buffers: Mutex::default(),
            report_progress,
        })
    }

    pub(crate) fn set_peer(&mut self, backend: &dyn Backend, index: usize) -> Result<()> {
        let is_wanted =
            |peer: &DeviceHandle| peer.info().id() == format!("{}:{index}", backend.name());
        if !self.peer.as_ref().is_some_and(is_wanted) {
            self.peer = Some(DeviceHandle::new(backend.open(index).context("opening the peer")?)?);
        }
        Ok(())
    }

    /// Waits for whatever a case left running.
    pub(crate) fn settle(&self) -> Result<()> {
        self.stall_buffers.lock().clear();
        Ok(self.peer.iter().chain([&self.device]).try_for_each(DeviceHandle::synchronize)?)
    }

    /// The other device of a case in the peer area.
    pub(crate) fn peer(&self) -> Result<&DeviceHandle> {
        self.peer.as_ref().context("the case has no peer")
    }

    /// The backend's own device, opened anew, for a wrapper to go around.
    pub(crate) fn open_native(&self) -> Result<Arc<dyn Device>> {
        Ok(self.backend.open(self.index)?)
    }

    /// The device opened anew, with its own pool, accounts and fate.
    pub(crate) fn fresh(&self) -> Result<DeviceHandle> {
        let device = DeviceHandle::new(self.open_native()?)?;
        if self.is_frugal { without_pools(device) } else { Ok(device) }
    }

    /// As [`Self::fresh`] with the pools off, so that each allocation is the driver's own.
    pub(crate) fn unpooled(&self) -> Result<DeviceHandle> {
        without_pools(self.fresh()?)
    }

    /// Tells the run that a long case is getting on, which restarts its timeout.
    pub(crate) fn progress(&self) {
        self.progress_in("");
    }

    /// As [`Self::progress`], naming the place to report if the worker then hangs or dies.
    pub(crate) fn progress_in(&self, place: impl ToString) {
        let place = place.to_string();
        (self.report_progress)(match self.is_repeat {
            true if place.is_empty() => format!("the {} code path", self.code_path()),
            true => format!("the {} code path, {place}", self.code_path()),
            false => place,
        });
    }

    /// Skips the case unless the device claims `feature`.
    pub(crate) fn require(&self, feature: Feature) -> Result<()> {
        if self.device.capabilities().has(feature) {
            return Ok(());
        }
        skip(format_args!("the device does not claim {}", feature.name()))
    }

    /// Skips the case in a light run.
    pub(crate) fn require_full_run(&self) -> Result<()> {
        if self.is_light() { skip("too heavy for a light run") } else { Ok(()) }
    }

    /// The code path that the case is in.
    pub(crate) fn code_path(&self) -> CodePath {
        self.kernels[self.position].path
    }

    /// Whether the case is repeated on the fallback host. It need not reach that host's limits, which
    /// are checked where it is the device under test.
    pub(crate) fn is_repeat_on_host(&self) -> bool {
        self.is_repeat && self.code_path() == CodePath::Fallback
    }

    /// Whether the case should do little.
    pub(crate) fn is_light(&self) -> bool {
        self.options.light || self.is_repeat_on_host()
    }

    /// A size or a count, which a light run shrinks.
    pub(crate) fn scaled(&self, full: usize, light: usize) -> usize {
        if self.is_light() { light } else { full }
    }

    /// As [`Self::scaled`] for an amount that strains more than the kernels, and so need not be
    /// reached on every code path.
    pub(crate) fn scaled_once(&self, full: usize, light: usize) -> usize {
        if self.options.light || self.is_repeat { light } else { full }
    }

    /// Whether the device is hardware apart from the processor.
    pub(crate) fn is_hardware(&self) -> bool {
        !matches!(self.device.info().kind, DeviceKind::Host | DeviceKind::Software)
    }

    /// Whether the device is the processor itself, where commands and events cost so little that
    /// a case can afford many more of them.
    pub(crate) fn is_host(&self) -> bool {
        self.device.info().kind == DeviceKind::Host
    }
}

fn without_pools(device: DeviceHandle) -> Result<DeviceHandle> {
    for kind in KINDS {
        device.pool(kind)?.set_enabled(false);
    }
    Ok(device)
}

pub(super) fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
