//! Memory that the layer uses but does not own.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use bytemuck::Pod;

use crate::error::{Error, Result};
use crate::memory::allocate::wrap_segment;
use crate::memory::buffer::Buffer;
use crate::native::{MemoryKind, Segment};
use crate::resource::DeviceHandle;
use crate::sync::{Mutex, log, rank};

/// Someone else's memory, on its way to becoming a [`Buffer`] or a [`Storage`](crate::Storage).
///
/// It is tracked like any other, is never pooled, and does not count as live. It is let go after
/// its last view has been dropped and the last work on it has ended.
///
/// ```
/// # let device = hal_host::open()?;
/// let weights = hal_core::External::from_vec(&device, vec![0.5f32; 1024])
///     .read_only()
///     .on_release(|| println!("no device reads the weights any more"))
///     .into_storage()?;
/// assert!(!weights.is_owned());
/// # Ok::<(), hal_core::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "the memory is released unless it becomes a buffer or a storage"]
pub struct External {
    device: DeviceHandle,
    segment: Segment,
    is_read_only: bool,
}

impl External {
    /// Takes over a vector's elements, without copying them.
    pub fn from_vec<T: Pod + Send + Sync>(device: &DeviceHandle, mut data: Vec<T>) -> Self {
        let (start, size) = raw_bytes(&mut data);
        // SAFETY: moving a vector leaves its elements in place, and the segment keeps it untouched.
        unsafe { Self::from_raw(device, start, size) }.with_owner(data)
    }

    /// Maps a whole file, read-only. Its pages are read when they are first used.
    ///
    /// # Safety
    /// No process changes or shortens the file until the memory is released.
    pub unsafe fn map_file(device: &DeviceHandle, file: &File) -> Result<Self> {
        // SAFETY: the caller promises that the file stays as it is.
        let map = unsafe { memmap2::Mmap::map(file) };
        let map = map.map_err(|error| Error::invalid(format!("cannot map the file: {error}")))?;
        // SAFETY: the segment keeps the mapping, and no view of it can be written.
        let external = unsafe { Self::from_raw(device, NonNull::from(&*map).cast(), map.len()) };
        Ok(external.read_only().with_owner(map))
    }

    /// Wraps `size` bytes of host memory. Free them in [`Self::on_release`].
    ///
    /// # Safety
    /// Until the memory is released, its bytes are initialised, any thread may use them, and
    /// nothing else does. If it is made [read-only](Self::read_only), others may read it.
    pub unsafe fn from_raw(device: &DeviceHandle, start: NonNull<u8>, size: usize) -> Self {
        // SAFETY: the caller vouches for the bytes, and every device takes pageable memory.
        unsafe {
            let segment = Segment::new(MemoryKind::Pageable, size, ()).with_host_ptr(start);
            Self::from_segment(device, segment)
        }
    }

    /// Wraps a native pointer or buffer that a backend has made into a segment.
    ///
    /// # Safety
    /// As for [`DeviceHandle::wrap_segment`].
    pub unsafe fn from_segment(device: &DeviceHandle, segment: Segment) -> Self {
        Self { device: device.clone(), segment, is_read_only: false }
    }

    /// Refuses every write to the memory.
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// Runs `hook` once, when the memory is released, on whichever thread notices that. Its panic
    /// is logged and goes no further.
    ///
    /// Keep it brief: `synchronize`, `trim` and `unregister` wait for a hook that is due, and so
    /// do the other hooks and the futures of the stream that last used the memory. An allocation
    /// that finds no room waits a second for it.
    pub fn on_release(self, hook: impl FnOnce() + Send + 'static) -> Self {
        self.with_owner(ReleaseHook(Mutex::new(Some(Box::new(hook)))))
    }

    /// Keeps `owner` alive until the memory is released.
    fn with_owner(self, owner: impl Send + Sync + 'static) -> Self {
        Self { segment: self.segment.with_owner(owner), ..self }
    }

    /// The memory as a buffer.
    pub fn into_buffer(self) -> Result<Buffer> {
        // SAFETY: the segment is pageable, or the caller of `from_segment` vouched for it.
        let buffer = unsafe { wrap_segment(&self.device, self.segment) }?;
        Ok(if self.is_read_only { buffer.read_only() } else { buffer })
    }
}

/// Where a vector's elements start, and their size in bytes.
pub(crate) fn raw_bytes<T: Pod>(data: &mut Vec<T>) -> (NonNull<u8>, usize) {
    let size = size_of_val(data.as_slice());
    (NonNull::new(data.as_mut_ptr()).unwrap_or(NonNull::dangling()).cast(), size)
}

/// Runs the hook when it is dropped. The lock is only there to make it `Sync`.
struct ReleaseHook(Mutex<Option<Box<dyn FnOnce() + Send>>, rank::Handle>);

impl Drop for ReleaseHook {
    fn drop(&mut self) {
        if let Some(hook) = self.0.get_mut().take()
            && let Err(payload) = catch_unwind(AssertUnwindSafe(hook))
        {
            let error = Error::panicked("a release hook", payload);
            log(|| tracing::warn!(%error));
        }
    }
}
