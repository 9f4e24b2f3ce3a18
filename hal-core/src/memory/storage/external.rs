//! Memory that the layer uses but does not own.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use bytemuck::Pod;

use super::registered::{Pinning, registered_segment};
use crate::alloc::Block;
use crate::error::{Error, Result};
use crate::memory::allocate::{wrap_alias, wrap_segment};
use crate::memory::buffer::Buffer;
use crate::native::{MemoryKind, Segment};
use crate::resource::{Alias, AliasSet, DeviceHandle, MemorySource};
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
    others: Others,
}

/// What else covers the memory.
#[derive(Debug)]
enum Others {
    None,
    Set(AliasSet),
    /// It is not empty. On its own device its segment is used, and ours only has the hooks.
    Parent(Buffer),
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
    /// nothing else does, apart from other members of its [set](Self::aliased). If it is made
    /// [read-only](Self::read_only), others may read it.
    pub unsafe fn from_raw(device: &DeviceHandle, start: NonNull<u8>, size: usize) -> Self {
        // SAFETY: the caller vouches for the bytes, and every device takes pageable memory.
        unsafe {
            let segment = Segment::new(MemoryKind::Pageable, size, ()).with_host_ptr(start);
            Self::from_segment(device, segment)
        }
    }

    /// As [`Self::from_raw`], and pins the memory as [`DeviceHandle::register`] does.
    ///
    /// # Safety
    /// As for [`Self::from_raw`].
    pub unsafe fn register(
        device: &DeviceHandle,
        start: NonNull<u8>,
        size: usize,
        pinning: Pinning,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the bytes, and the segment is the device's own.
        unsafe { Ok(Self::from_segment(device, registered_segment(device, start, size, pinning)?)) }
    }

    /// Another buffer's bytes, with a lifetime and release hooks of their own. Work on the two is
    /// ordered as on two views. A device other than the buffer's sees them as pageable memory, and
    /// is refused if the host cannot reach them.
    pub fn from_buffer<T: Pod>(device: &DeviceHandle, buffer: &Buffer<T>) -> Result<Self> {
        let (start, size) = match buffer.view.span().filter(|_| buffer.device() != device) {
            Some(span) => (span.host_ptr().and_then(NonNull::new), span.size()),
            None => (Some(NonNull::dangling()), 0),
        };
        let remote = || Error::unsupported(format!("{device:?} cannot reach {buffer:?}"));
        // SAFETY: the alias keeps the buffer, and shares its tracker and its right to write.
        let external = unsafe { Self::from_raw(device, start.ok_or_else(remote)?, size) };
        let others = if buffer.is_empty() { Others::None } else { Others::Parent(buffer.bytes()) };
        Ok(Self { is_read_only: buffer.is_read_only(), others, ..external })
    }

    /// Wraps a native pointer or buffer that a backend has made into a segment.
    ///
    /// # Safety
    /// As for [`DeviceHandle::wrap_segment`].
    pub unsafe fn from_segment(device: &DeviceHandle, segment: Segment) -> Self {
        Self { device: device.clone(), segment, is_read_only: false, others: Others::None }
    }

    /// Refuses every write to the memory.
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// Lets the memory overlap that of the set's other members, by ordering work on them all. It
    /// does nothing to memory [from a buffer](Self::from_buffer), which is in that buffer's set.
    pub fn aliased(mut self, set: &AliasSet) -> Self {
        if !matches!(self.others, Others::Parent(_)) && self.segment.size() > 0 {
            self.others = Others::Set(set.clone());
        }
        self
    }

    /// Runs `hook` once, when the memory is released, on whichever thread notices that. Its panic
    /// is logged and goes no further.
    ///
    /// Keep it brief. While it runs, it can hold up `synchronize`, `trim` and `unregister`, and the
    /// other hooks and the futures of the stream that last used the memory. An allocation that
    /// finds no room waits a second for it.
    pub fn on_release(self, hook: impl FnOnce() + Send + 'static) -> Self {
        self.with_owner(ReleaseHook(Mutex::new(Some(Box::new(hook)))))
    }

    /// Keeps `owner` alive until the memory is released.
    fn with_owner(self, owner: impl Send + Sync + 'static) -> Self {
        Self { segment: self.segment.with_owner(owner), ..self }
    }

    /// The memory as a buffer.
    pub fn into_buffer(self) -> Result<Buffer> {
        let Self { device, segment, is_read_only, others } = self;
        let buffer = match others {
            // SAFETY: the segment is pageable, or the caller of `from_segment` vouched for it.
            Others::None => unsafe { wrap_segment(&device, segment) },
            Others::Set(set) => {
                let (source, owner) =
                    (MemorySource::external(&device, segment.kind()), Block::new(segment));
                let block = owner.borrow_part(0, owner.size());
                let alias = Alias::in_set(set, owner, source.granule())?;
                wrap_alias(source, block, alias)
            }
            Others::Parent(Buffer { view, .. }) => {
                let owner = Block::new(segment);
                let block = match &view.allocation.block {
                    Some(whole) if *view.device() == device => {
                        whole.borrow_part(view.start(), view.size)
                    }
                    _ => owner.borrow_part(0, view.size),
                };
                let source = MemorySource::external(&device, block.segment().kind());
                wrap_alias(source, block, Alias::of_view(view, owner))
            }
        }?;
        Ok(if is_read_only { buffer.read_only() } else { buffer })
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
