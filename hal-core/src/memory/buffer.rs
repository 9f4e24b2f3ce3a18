//! Typed views of memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;

use crate::error::{Error, ErrorKind, Result};
use crate::native::{MemoryKind, Segment};
use crate::resource::{DeviceHandle, View};
use crate::source::Access;

/// Elements in device or host memory.
///
/// Clones, slices and casts are views of the same memory, which lives until the last of them is
/// dropped and the last work on it has ended. Dropping never waits. The contents of a new buffer
/// are unspecified.
///
/// ```
/// # let stream = hal_host::open()?.stream()?;
/// #[derive(Clone, Debug)]
/// struct Matrix<T> {
///     elements: hal_core::Buffer<T>,
///     columns: usize,
/// }
///
/// let matrix = Matrix { elements: stream.zeros::<f32>(4)?, columns: 2 };
/// let last_row = matrix.elements.slice(matrix.columns..)?;
/// stream.fill(&last_row.cast::<u32>()?, 1f32.to_bits())?;
/// assert_eq!(stream.download(&matrix.elements)?, [0.0, 0.0, 1.0, 1.0]);
/// # Ok::<(), hal_core::Error>(())
/// ```
pub struct Buffer<T = u8> {
    pub(crate) view: View,
    element: PhantomData<fn() -> T>,
}

impl<T> Clone for Buffer<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self { view: self.view.clone(), element: PhantomData }
    }
}

impl<T: Pod> Buffer<T> {
    pub(crate) const ELEMENT_SIZE: usize = {
        assert!(size_of::<T>() > 0, "a buffer's elements must have a size");
        size_of::<T>()
    };

    /// The view must hold whole elements and be aligned for them.
    #[inline]
    pub(crate) fn from_view(view: View) -> Self {
        Self { view, element: PhantomData }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.view.size / Self::ELEMENT_SIZE
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.view.size == 0
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.view.size
    }

    /// Whether the two have a byte in common.
    pub fn overlaps<U: Pod>(&self, other: &Buffer<U>) -> bool {
        self.view.overlaps(&other.view)
    }

    /// Whether the two cover exactly the same bytes of one allocation, as the two arguments of an
    /// [in-place pair](crate::Signature::in_place) must.
    pub fn is_same_view<U: Pod>(&self, other: &Buffer<U>) -> bool {
        self.view.is_same(&other.view)
    }

    /// Whether no other view, guard, storage, workspace or graph holds any of the allocation, so that an
    /// operator may reuse it for its output unless it is read-only. Queued work does not count,
    /// since a write waits for it.
    ///
    /// ```
    /// # let stream = hal_host::open()?.stream()?;
    /// let x = stream.upload(&[0u32; 8])?;
    /// let (head, tail) = x.split_at(4)?;
    /// assert!(x.overlaps(&head) && !head.overlaps(&tail));
    /// assert!(x.is_same_view(&x.bytes()) && !x.is_same_view(&head));
    /// assert!(!x.is_unique());
    /// drop((head, tail));
    /// assert!(x.is_unique());
    /// # Ok::<(), hal_core::Error>(())
    /// ```
    pub fn is_unique(&self) -> bool {
        self.view.allocation.is_unique()
    }

    /// The device that it belongs to.
    pub fn device(&self) -> &DeviceHandle {
        self.view.device()
    }

    /// The kind of memory.
    pub fn kind(&self) -> MemoryKind {
        self.view.kind()
    }

    /// [`Segment::address`] of the first element, or 0 for a buffer allocated empty.
    pub fn address(&self) -> u64 {
        self.view.address()
    }

    /// The driver's allocation and this view's offset in it, in bytes. Use the memory only
    /// within [foreign work](crate::StreamHandle::foreign).
    pub fn segment(&self) -> Option<(&Segment, usize)> {
        self.view.place()
    }

    /// The name in errors and in the list of live buffers.
    pub fn label(&self) -> Option<Arc<str>> {
        self.view.label()
    }

    /// Names the whole allocation.
    pub fn with_label(self, label: impl Into<Arc<str>>) -> Self {
        if let Some(live_key) = self.view.allocation.live_key {
            self.view.allocation.source.live.set_label(live_key, label.into());
        }
        self
    }

    /// Whether writing through this view is refused.
    pub fn is_read_only(&self) -> bool {
        self.view.is_read_only
    }

    /// A view through which nothing can be written, nor through the views made from it.
    pub fn read_only(&self) -> Self {
        Self::from_view(View { is_read_only: true, ..self.view.clone() })
    }

    /// A view of a range of elements, which may be empty.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&before) => before as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => self.len() as u128,
        };
        if start > end || end > self.len() as u128 {
            let (view, len) = (&self.view, self.len());
            let message = format!("{start}..{end} is not within the {len} elements of {view}");
            let requested = u64::try_from(end.max(start)).unwrap_or(u64::MAX);
            let error = Error::new(ErrorKind::OutOfBounds, message);
            return Err(error.with_requested(requested).with_limit(len as u64));
        }
        let (start, len) = (start as usize, (end - start) as usize);
        Ok(Self::from_view(self.view.part(start * Self::ELEMENT_SIZE, len * Self::ELEMENT_SIZE)))
    }

    /// Views of the first `len` elements and of the rest.
    pub fn split_at(&self, len: usize) -> Result<(Self, Self)> {
        Ok((self.slice(..len)?, self.slice(len..)?))
    }

    /// Cuts a matrix into the fewest views of whole rows that each fit the device's
    /// [binding limit](crate::Limits::max_binding).
    pub fn bindable_rows(&self, row_len: usize) -> Result<Vec<Self>> {
        if row_len == 0 || !self.len().is_multiple_of(row_len) {
            let message = format!("{} elements are not whole rows of {row_len}", self.len());
            return Err(Error::invalid(message));
        }
        let row = row_len.saturating_mul(Self::ELEMENT_SIZE);
        let limit = self.device().limits().max_binding;
        if row > limit {
            return Err(Error::too_large("the size of one row", row as u64, limit as u64));
        }
        let step = limit / row * row;
        let starts = (0..self.size()).step_by(step);
        Ok(starts.map(|start| Self::from_view(self.view.part(start, step))).collect())
    }

    /// The same memory as bytes.
    pub fn bytes(&self) -> Buffer<u8> {
        Buffer::from_view(self.view.clone())
    }

    /// The same memory as another type, if it holds whole, aligned elements of that type.
    pub fn cast<U: Pod>(&self) -> Result<Buffer<U>> {
        let (size, align) = (Buffer::<U>::ELEMENT_SIZE, align_of::<U>());
        if !self.size().is_multiple_of(size) || !self.address().is_multiple_of(align as u64) {
            let message = format!(
                "{} bytes at offset {} are not whole, aligned elements of {}",
                self.size(),
                self.view.start(),
                std::any::type_name::<U>()
            );
            return Err(Error::new(ErrorKind::Misaligned, message));
        }
        Ok(Buffer::from_view(self.view.clone()))
    }
}

// There is no bound on `T`, so that a generic tensor can derive `Debug`.
impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (element, device) = (std::any::type_name::<T>(), self.view.device().info().id());
        let len = self.view.size / size_of::<T>().max(1);
        write!(f, "Buffer([{element}; {len}], {:?} on {device}", self.view.kind())?;
        self.view.label().map_or(Ok(()), |label| write!(f, ", {label:?}"))?;
        f.write_str(")")
    }
}

/// A buffer and what a [host task](crate::StreamHandle::host_task) or
/// [foreign work](crate::StreamHandle::foreign) does with it.
#[derive(Clone, Copy)]
pub struct BufferUse<'a> {
    pub(crate) view: &'a View,
    pub(crate) access: Access,
}

impl fmt::Debug for BufferUse<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BufferUse({:?} of {})", self.access, self.view)
    }
}

impl<T: Pod> Buffer<T> {
    /// Declares a use of this buffer by a [host task](crate::StreamHandle::host_task) or by
    /// [foreign work](crate::StreamHandle::foreign).
    pub fn used_as(&self, access: Access) -> BufferUse<'_> {
        BufferUse { view: &self.view, access }
    }
}

pub(crate) fn check_same_size(src: usize, dst: usize) -> Result<()> {
    if src != dst {
        let message = format!("the source has {src} bytes and the destination {dst}");
        let error = Error::new(ErrorKind::OutOfBounds, message);
        return Err(error.with_requested(src as u64).with_limit(dst as u64));
    }
    Ok(())
}
