//! The memory behind a framework's tensors. It is shared, can be replaced, and may be external.

mod external;
mod registered;

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::Pod;

pub use self::external::External;
pub(crate) use self::registered::register;
pub use self::registered::{Pinning, Refused, Registered};
use super::allocate;
use super::buffer::Buffer;
use crate::alloc::AllocOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::native::MemoryKind;
use crate::resource::{DeviceHandle, StreamHandle};
use crate::sync::{Mutex, rank};

/// Where memory is: a device and one of its kinds of memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Place {
    /// The device.
    pub device: DeviceHandle,
    /// The kind of memory.
    pub kind: MemoryKind,
}

impl Place {
    /// That kind of memory on that device.
    pub fn new(device: &DeviceHandle, kind: MemoryKind) -> Self {
        Self { device: device.clone(), kind }
    }

    fn allocate(&self, size: usize) -> Result<Buffer> {
        allocate::on_device(&self.device, size, &AllocOptions::new().kind(self.kind))
    }
}

impl<T: Pod> Buffer<T> {
    /// Where the buffer is.
    pub fn place(&self) -> Place {
        Place::new(self.device(), self.kind())
    }
}

/// A place and, unless it is empty, memory there. Clones share it, and see each other's changes.
///
/// Work uses it through [`Self::buffer`] and [`Self::region`]. Those views keep the memory that
/// they were made from, whatever happens to the storage afterwards.
///
/// ```
/// use hal_core::{MemoryKind, Place, Storage};
///
/// # let device = hal_host::open()?;
/// let storage = Storage::new(Place::new(&device, MemoryKind::Device));
/// storage.reallocate(1024)?;
/// let head = storage.region(..256)?.cast::<f32>()?;
/// storage.reallocate(4096)?;
/// assert_eq!((head.len(), storage.size()), (64, 4096));
/// # Ok::<(), hal_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Storage(Arc<Mutex<Contents, rank::Handle>>);

// Dropping a buffer may run the user's release hook, so none is dropped under the lock.
#[derive(Clone)]
struct Contents {
    place: Place,
    buffer: Option<Buffer>,
    /// Whether the buffer is a slice of another storage. Its size cannot tell, since a slice may
    /// cover everything.
    is_slice: bool,
}

impl Contents {
    fn empty(place: Place) -> Self {
        Self { place, buffer: None, is_slice: false }
    }

    fn of(buffer: Buffer, is_slice: bool) -> Self {
        Self { place: buffer.place(), buffer: Some(buffer), is_slice }
    }

    /// Memory is external if no allocator gave it, or if it is part of another allocation.
    fn is_external(&self) -> bool {
        self.buffer.as_ref().is_some_and(|Buffer { view, .. }| {
            self.is_slice
                || view.allocation.source.allocator.is_none()
                || view.size != view.allocation.size
        })
    }
}

impl Storage {
    /// Storage with only a place.
    pub fn new(place: Place) -> Self {
        Self(Arc::new(Mutex::new(Contents::empty(place))))
    }

    /// Storage that owns `size` bytes with unspecified contents.
    pub fn allocate(place: Place, size: usize) -> Result<Self> {
        place.allocate(size).map(Self::from_buffer)
    }

    /// Storage over a buffer. It owns a whole allocation, and is external otherwise.
    pub fn from_buffer<T: Pod>(buffer: Buffer<T>) -> Self {
        Self(Arc::new(Mutex::new(Contents::of(buffer.bytes(), false))))
    }

    /// External storage over a vector. [`External`] has more sources and options.
    pub fn from_vec<T: Pod + Send + Sync>(device: &DeviceHandle, data: Vec<T>) -> Result<Self> {
        External::from_vec(device, data).into_storage()
    }

    /// External storage over a range of this one's present memory, which it keeps alive.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(Contents::of(self.region(range)?, true)))))
    }

    /// Where the memory is, or will be.
    pub fn place(&self) -> Place {
        self.0.lock().place.clone()
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.0.lock().buffer.as_ref().map_or(0, Buffer::size)
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.size() == 0
    }

    /// Whether its memory, if it has any, is its own rather than external.
    pub fn is_owned(&self) -> bool {
        !self.0.lock().is_external()
    }

    /// Whether it has no clone and its memory has no other view, so that an operator may reuse it
    /// for its output. See [`Buffer::is_unique`].
    ///
    /// ```
    /// # let stream = hal_host::open()?.stream()?;
    /// let storage = hal_core::Storage::from(stream.zeros::<f32>(8)?);
    /// let clone = storage.clone();
    /// assert!(!storage.is_unique());
    /// let view = clone.region(..4)?;
    /// drop(clone);
    /// assert!(!storage.is_unique());
    /// drop(view);
    /// assert!(storage.is_unique());
    /// # Ok::<(), hal_core::Error>(())
    /// ```
    pub fn is_unique(&self) -> bool {
        Arc::strong_count(&self.0) == 1
            && self.0.lock().buffer.as_ref().is_none_or(Buffer::is_unique)
    }

    /// A view of all the present memory, which is empty if there is none.
    pub fn buffer(&self) -> Buffer {
        let Contents { place, buffer, .. } = self.0.lock().clone();
        buffer.unwrap_or_else(|| allocate::empty(&place.device, place.kind))
    }

    /// A view of a range of bytes, which may be empty. [`Buffer::slice`] gives its sub-regions.
    pub fn region(&self, range: impl RangeBounds<usize>) -> Result<Buffer> {
        self.buffer().slice(range)
    }

    /// Replaces the memory with `size` new bytes, and copies nothing. External storage refuses.
    /// After an error the storage is as it was, so both need room: if they have none, clear it first.
    pub fn reallocate(&self, size: usize) -> Result<()> {
        self.reallocate_with(|place| place.allocate(size))
    }

    /// As [`Self::reallocate`], with memory from [`StreamHandle::alloc_with`].
    pub fn reallocate_on(&self, stream: &StreamHandle, size: usize) -> Result<()> {
        self.reallocate_with(|place| {
            allocate::on_stream(stream, size, &AllocOptions::new().kind(place.kind))
        })
    }

    fn reallocate_with(&self, allocate: impl FnOnce(&Place) -> Result<Buffer>) -> Result<()> {
        let refusal = || Error::invalid("external storage cannot be reallocated");
        if !self.is_owned() {
            return Err(refusal());
        }
        let buffer = allocate(&self.place())?;
        // Another thread may have made it external meanwhile.
        self.replace(buffer, |old| if old.is_external() { Err(refusal()) } else { Ok(()) })
            .map(drop)
    }

    /// Gives the storage a buffer of its place, and returns the one that it had.
    pub fn give<T: Pod>(&self, buffer: Buffer<T>) -> Result<Option<Buffer>> {
        self.replace(buffer.bytes(), |_| Ok(()))
    }

    fn replace(
        &self,
        buffer: Buffer,
        check: impl FnOnce(&Contents) -> Result<()>,
    ) -> Result<Option<Buffer>> {
        let mut contents = self.0.lock();
        check(&contents)?;
        let (theirs, ours) = (buffer.place(), &contents.place);
        if theirs != *ours {
            return Err(Error::invalid(format!("memory at {theirs:?} for storage at {ours:?}")));
        }
        contents.is_slice = false;
        Ok(contents.buffer.replace(buffer))
    }

    /// Takes the memory out of the storage, which keeps only its place.
    pub fn take(&self) -> Option<Buffer> {
        self.0.lock().buffer.take()
    }

    /// Lets go of the memory, and keeps the place.
    pub fn clear(&self) {
        drop(self.take());
    }

    /// Moves empty storage to another place.
    pub fn set_place(&self, place: Place) -> Result<()> {
        let mut contents = self.0.lock();
        if let Some(size @ 1..) = contents.buffer.as_ref().map(Buffer::size) {
            let message = format!("storage that holds {size} bytes cannot move; clear it first");
            return Err(Error::new(ErrorKind::Busy, message));
        }
        let _previous = std::mem::replace(&mut *contents, Contents::empty(place));
        drop(contents);
        Ok(())
    }
}

impl<T: Pod> From<Buffer<T>> for Storage {
    fn from(buffer: Buffer<T>) -> Self {
        Self::from_buffer(buffer)
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ownership = if self.is_owned() { "owned" } else { "external" };
        write!(f, "Storage({} bytes, {ownership}, {:?})", self.size(), self.place())
    }
}

impl External {
    /// The memory as storage.
    pub fn into_storage(self) -> Result<Storage> {
        self.into_buffer().map(Storage::from_buffer)
    }
}
