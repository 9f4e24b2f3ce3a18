//! The user's own host memory, made known to a driver for a while.

use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;

use super::external::raw_bytes;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::allocate::wrap_segment;
use crate::memory::buffer::Buffer;
use crate::native::{MemoryKind, Segment};
use crate::resource::DeviceHandle;
use crate::schedule::Deadline;
use crate::sync::{Mutex, rank};

/// What [registered](DeviceHandle::register) host memory is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pinning {
    /// Copies need no staging.
    Copies,
    /// Kernels also use it in place, if the device has
    /// [`ZeroCopyMapping`](crate::Feature::ZeroCopyMapping).
    Mapped,
}

/// An error, with the value that the failed call would have consumed.
#[non_exhaustive]
pub struct Refused<V> {
    /// Why the call failed.
    pub error: Error,
    /// The value, unchanged.
    pub value: V,
}

impl<V> Refused<V> {
    /// Hands `value` back to the caller, with the reason.
    pub fn new(error: Error, value: V) -> Self {
        Self { error, value }
    }
}

impl<V> From<Refused<V>> for Error {
    fn from(refused: Refused<V>) -> Self {
        refused.error
    }
}

impl<V> fmt::Display for Refused<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<V> fmt::Debug for Refused<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<V> std::error::Error for Refused<V> {}

/// A vector that a device uses like pinned memory. Dropping it unregisters and frees the vector
/// after the last view and the last work on it.
pub struct Registered<T> {
    buffer: Buffer<T>,
    /// The segment shares the vector, and nothing touches it until the segment is dropped.
    data: Arc<Mutex<Vec<T>, rank::Handle>>,
}

pub(crate) fn register<T: Pod + Send + Sync>(
    device: &DeviceHandle,
    mut data: Vec<T>,
    pinning: Pinning,
) -> Result<Registered<T>, Refused<Vec<T>>> {
    let (start, size) = raw_bytes(&mut data);
    let data = Arc::new(Mutex::new(data));
    // SAFETY: the segment is given a share of the vector, which nothing else touches.
    let segment = unsafe { registered_segment(device, start, size, pinning) };
    let buffer = segment.and_then(|segment| {
        // SAFETY: the segment is this device's own, or is host memory that copies stage.
        unsafe { wrap_segment(device, segment.with_owner(Arc::clone(&data))) }?.cast()
    });
    match buffer {
        Ok(buffer) => Ok(Registered { buffer, data }),
        // No work has used the segment, so it has been dropped already.
        Err(error) => Err(Refused { error, value: std::mem::take(&mut data.lock()) }),
    }
}

/// Pins the bytes, or else leaves them to staged copies.
///
/// # Safety
/// The bytes stay valid, and are touched only through the segment, until it is dropped.
pub(super) unsafe fn registered_segment(
    device: &DeviceHandle,
    start: NonNull<u8>,
    size: usize,
    pinning: Pinning,
) -> Result<Segment> {
    let device_state = device.state();
    let native = device_state.check().and_then(|()| match size {
        0 => Err(Error::unsupported("there is nothing to pin")),
        // SAFETY: the caller's promise.
        _ => unsafe { device.0.native.register(start, size, pinning == Pinning::Mapped) },
    });
    native.or_else(|error| match error.kind() {
        // SAFETY: as above.
        ErrorKind::Unsupported => Ok(unsafe {
            Segment::new(MemoryKind::Registered, size, ()).with_host_ptr(start).unknown_to_driver()
        }),
        _ => Err(device_state.observe(error)),
    })
}

impl<T: Pod> Registered<T> {
    /// The elements, for copies, kernels and host guards.
    pub fn buffer(&self) -> &Buffer<T> {
        &self.buffer
    }

    /// Waits for the work on the memory, unpins it and gives the vector back. It is refused while
    /// another view is alive, and while the elements hold a failed result.
    pub fn unregister(self) -> Result<Vec<T>, Refused<Self>> {
        if let Err(error) = self.buffer.write().map(drop) {
            return Err(Refused { error, value: self });
        }
        self.buffer.device().state().finish_releases(Deadline::Never);
        let Self { buffer, data } = self;
        // Another view may have queued work and been dropped since the first wait.
        let is_unique = buffer.is_unique();
        let busy = || Error::new(ErrorKind::Busy, "other views of the registered memory are alive");
        if let Err(error) = if is_unique { buffer.write().map(drop) } else { Err(busy()) } {
            return Err(Refused { error, value: Self { buffer, data } });
        }
        // With no view and no work left, this drops the segment.
        drop(buffer);
        Ok(std::mem::take(&mut data.lock()))
    }
}

impl<T: Pod> fmt::Debug for Registered<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registered").field(&self.buffer).finish()
    }
}
