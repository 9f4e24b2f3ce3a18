//! A wgpu device whose failures are typed errors.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use hal_core::backend::Accounts;
use hal_core::{Error, ErrorKind, Result};
use wgpu::wgt::PollType;
use wgpu::{ErrorFilter, wgc};

use crate::budget::Budget;
use crate::gate::{self, Guarded};
use crate::{adapter, lavapipe, pacing};

/// wgpu's number for a submission.
pub(crate) type NativeSubmission = u64;

/// What reading the device's clock between two commands takes.
pub(crate) const TIMESTAMPS: wgpu::Features =
    wgpu::Features::TIMESTAMP_QUERY.union(wgpu::Features::TIMESTAMP_QUERY_INSIDE_ENCODERS);

pub(crate) struct Context {
    pub(crate) device: Guarded<wgpu::Device>,
    pub(crate) queue: Guarded<wgpu::Queue>,
    // `wgpu::Device::poll` panics when the device is lost. The layer under it returns an error.
    core_device: Guarded<Arc<wgc::device::Device>>,
    core_queue: Guarded<Arc<wgc::device::queue::Queue>>,
    pub(crate) limits: wgpu::Limits,
    pub(crate) features: wgpu::Features,
    /// The processor imitates the device.
    pub(crate) is_software: bool,
    pub(crate) is_lavapipe: bool,
    /// Kernels get zeros for the `num_workgroups` of an indirect dispatch. That is so on Direct3D 12,
    /// unless the instance has wgpu's own validation of such calls, which cannot be queried.
    pub(crate) hides_indirect_counts: bool,
    /// A software device has none, and an application's own device is left to its rules.
    pub(crate) budget: Option<Budget>,
    /// The expected nanoseconds of work at which a batch is submitted.
    pub(crate) submission_limit: Option<u64>,
    accounts: OnceLock<Accounts>,
    lost: OnceLock<Error>,
}

impl Context {
    pub(crate) fn new(
        device: wgpu::Device,
        queue: wgpu::Queue,
        budget: Option<Budget>,
    ) -> Result<Self> {
        let (Some(core_device), Some(core_queue)) = (device.as_core(), queue.as_core()) else {
            return Err(Error::unsupported("the device is not one of wgpu's native backends"));
        };
        if !core_device.get_queue().is_some_and(|own| Arc::ptr_eq(&own, &core_queue)) {
            return Err(Error::invalid("the queue belongs to another wgpu device"));
        }
        let is_software = adapter::is_software(&device.adapter_info());
        let submission_limit = pacing::submission_limit(is_software)?;
        gate::EXIT.watch(&core_device, |device, deadline| {
            let timeout = Some(deadline.saturating_duration_since(Instant::now()));
            // A device that is lost or still busy cannot be helped now.
            let _ = device.poll(PollType::Wait { submission_index: None, timeout });
        });
        Ok(Self {
            limits: device.limits(),
            features: device.features(),
            is_software,
            is_lavapipe: lavapipe::is_behind(&device.adapter_info()),
            hides_indirect_counts: device.adapter_info().backend == wgpu::Backend::Dx12,
            budget,
            submission_limit,
            device: Guarded::new(device),
            queue: Guarded::new(queue),
            core_device: Guarded::new(core_device),
            core_queue: Guarded::new(core_queue),
            accounts: OnceLock::new(),
            lost: OnceLock::new(),
        })
    }

    /// Only the first handle of a device counts its memory.
    pub(crate) fn attach(&self, accounts: &Accounts) {
        self.accounts.get_or_init(|| accounts.clone());
    }

    pub(crate) fn accounts(&self) -> &Accounts {
        self.accounts.get_or_init(Accounts::default)
    }

    /// The most bytes that one binding covers. Kernels count them in 32 bits.
    pub(crate) fn binding_limit(&self) -> u64 {
        self.limits.max_storage_buffer_binding_size.min(1 << 31) & !3
    }

    pub(crate) fn binding_alignment(&self) -> u64 {
        self.limits.min_storage_buffer_offset_alignment.into()
    }

    pub(crate) fn has_timestamps(&self) -> bool {
        self.features.contains(TIMESTAMPS)
    }

    pub(crate) fn has_indirect_dispatch(&self) -> bool {
        self.core_device.downlevel().flags.contains(wgpu::DownlevelFlags::INDIRECT_EXECUTION)
    }

    /// Fails if the device is lost.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        match self.lost.get() {
            Some(error) => Err(error.clone()),
            None if self.core_device.is_valid() => Ok(()),
            None => Err(self.lose("the driver reset it, or it was destroyed")),
        }
    }

    /// Gives the device up for good, and returns the first reason.
    #[cold]
    pub(crate) fn lose(&self, reason: impl std::fmt::Display) -> Error {
        let message = format!("the wgpu device is gone: {reason}");
        self.lost.get_or_init(|| Error::new(ErrorKind::DeviceLost, message)).clone()
    }

    /// Runs wgpu calls and returns the errors that wgpu would otherwise panic with.
    pub(crate) fn scoped<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        let _call = gate::enter()?;
        self.check()?;
        let internal = self.device.push_error_scope(ErrorFilter::Internal);
        let validation = self.device.push_error_scope(ErrorFilter::Validation);
        let memory = self.device.push_error_scope(ErrorFilter::OutOfMemory);
        let value = calls();
        let errors = [memory, validation, internal].map(|scope| ready(scope.pop()).flatten());
        self.check()?;
        match errors.into_iter().flatten().next() {
            None => Ok(value),
            Some(wgpu::Error::OutOfMemory { .. }) => {
                Err(Error::new(ErrorKind::OutOfMemory, "the driver has no memory left"))
            }
            Some(error) => Err(Error::new(ErrorKind::Driver, error.to_string())),
        }
    }

    pub(crate) fn buffer(
        &self,
        label: &str,
        size: u64,
        usage: wgpu::BufferUsages,
    ) -> Result<wgpu::Buffer> {
        let descriptor = wgpu::BufferDescriptor {
            label: Some(label),
            size,
            usage,
            mapped_at_creation: usage.contains(wgpu::BufferUsages::MAP_WRITE),
        };
        self.scoped(|| self.device.create_buffer(&descriptor)).map_err(|error| match error.kind() {
            ErrorKind::OutOfMemory => Error::out_of_memory(size as usize),
            _ => error,
        })
    }

    pub(crate) fn submit(
        &self,
        commands: impl FnOnce() -> Option<Arc<wgc::command::CommandBuffer>>,
    ) -> Result<NativeSubmission> {
        self.scoped(|| self.core_queue.submit(&[commands()?]))?
            .ok_or_else(|| Error::new(ErrorKind::Driver, "the queue refused a submission"))
    }

    /// Waits for a submission, delivers the mappings that are due, and says whether it has ended.
    pub(crate) fn wait(&self, submission: NativeSubmission, timeout: Duration) -> Result<bool> {
        let _call = gate::enter()?;
        if timeout.is_zero() && is_known_unfinished(&self.core_device, submission) {
            return Ok(false);
        }
        let wait = PollType::Wait { submission_index: Some(submission), timeout: Some(timeout) };
        match self.core_device.poll(wait) {
            Ok(_) if was_reset(&self.device) => Err(self.lose("the driver reset it")),
            Ok(_) => Ok(true),
            Err(error) if matches!(error.to_poll_error(), Some(wgpu::PollError::Timeout)) => {
                Ok(false)
            }
            Err(error) => Err(self.lose(error)),
        }
    }
}

cfg_if::cfg_if! {
    if #[cfg(windows)] {
        /// Direct3D 12 signals every fence when it removes a device, which wgpu takes for success.
        fn was_reset(device: &wgpu::Device) -> bool {
            // SAFETY: the device is only asked for its state.
            unsafe {
                let native = device.as_hal::<wgpu::hal::api::Dx12>();
                native.is_some_and(|native| native.raw_device().GetDeviceRemovedReason().is_err())
            }
        }

        /// On Direct3D 12, wgpu makes an event of the system for a wait, even for one of no time.
        fn is_known_unfinished(
            device: &Arc<wgc::device::Device>,
            submission: NativeSubmission,
        ) -> bool {
            // SAFETY: the fence is only read.
            unsafe {
                let fence = Arc::clone(device).fence_as_hal::<wgpu::hal::api::Dx12>();
                fence.is_some_and(|fence| fence.raw_fence().GetCompletedValue() < submission)
            }
        }
    } else {
        fn is_known_unfinished(_: &Arc<wgc::device::Device>, _: NativeSubmission) -> bool {
            false
        }

        fn was_reset(_: &wgpu::Device) -> bool {
            false
        }
    }
}

/// The output of one of wgpu's futures, all of which are ready at once on its native backends.
pub(crate) fn ready<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut std::task::Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}
