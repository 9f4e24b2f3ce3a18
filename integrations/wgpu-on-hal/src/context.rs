//! The state that a wgpu device shares with its queue and with every object made from it.
//!
//! Locks are taken in this order: [`Context::order`], the progress, a buffer or a query set, and the
//! error sink. None is held while a callback of the program runs.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use hal_runtime::{
    DeviceHandle, Error, ErrorKind, KernelHandle, Result, StreamHandle, StreamOptions,
};
use parking_lot::Mutex;
use wgpu::{DeviceLostReason, Features};

use crate::error::{ErrorSink, require};
use crate::progress::Progress;
use crate::properties::Properties;
use crate::query::Clock;

pub(crate) struct Context {
    pub(crate) device: DeviceHandle,
    pub(crate) stream: StreamHandle,
    /// With the features and limits that the program asked for.
    pub(crate) properties: Properties,
    pub(crate) errors: ErrorSink,
    pub(crate) progress: Progress,
    /// Held while work is queued, and while a buffer is mapped, unmapped or destroyed. So a
    /// submission stays in one piece, and what it has checked stays true.
    pub(crate) order: Mutex<()>,
    pub(crate) is_queue_dropped: AtomicBool,
    /// It is there if the device has timestamps.
    pub(crate) clock: Option<Clock>,
    /// The kernel that checks the counts of an indirect dispatch.
    pub(crate) count_check: OnceLock<KernelHandle>,
}

impl Context {
    pub(crate) fn new(device: &DeviceHandle, properties: Properties, label: &str) -> Result<Self> {
        let stream = device.stream_with(&StreamOptions::new().label(label))?;
        let has_timestamps = properties.features.contains(Features::TIMESTAMP_QUERY);
        Ok(Self {
            device: device.clone(),
            clock: has_timestamps.then(|| Clock::new(&stream)).transpose()?,
            stream,
            properties,
            errors: ErrorSink::default(),
            progress: Progress::default(),
            order: Mutex::default(),
            is_queue_dropped: false.into(),
            count_check: OnceLock::new(),
        })
    }

    pub(crate) fn limits(&self) -> &wgpu::Limits {
        &self.properties.limits
    }

    pub(crate) fn require_features(&self, features: Features) -> Result<()> {
        let missing = features - self.properties.features;
        require!(missing.is_empty(), "the device was not created with the features {missing}");
        Ok(())
    }

    pub(crate) fn require_not_lost(&self) -> Result<()> {
        if self.errors.is_lost() {
            return Err(Error::new(ErrorKind::DeviceLost, "the device is lost"));
        }
        Ok(())
    }

    /// Hands the error of a call, if it has one, to the program. No lock may be held.
    pub(crate) fn report<T>(&self, call: &str, label: &str, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        // A failed stream refuses calls with the error of its earlier work, which can be of any kind.
        match self.stream.is_done() {
            Err(failure) => self.lose(&failure),
            Ok(_) if error.kind() == ErrorKind::DeviceLost => self.lose(&error),
            Ok(_) if label.is_empty() => self.errors.deliver(error.context(call)),
            Ok(_) => self.errors.deliver(error.context(format_args!("{call}, label {label:?}"))),
        }
        None
    }

    /// A failure makes the stream skip all later work. wgpu can only express that as a lost device.
    pub(crate) fn lose(&self, failure: &Error) {
        self.errors.note_loss(DeviceLostReason::Unknown, failure.to_string());
        self.errors.announce_loss();
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.device.info())
    }
}
