//! A buffer with a type, a shape and strides.

use hal_core::{Buffer, Pod, Result};

use crate::data_type::DataType;
use crate::layout::Layout;

/// Whether an exchange may copy the elements. This is the `copy` argument of Python's `from_dlpack`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CopyPolicy {
    /// Memory that cannot be shared gives an [`Unsupported`](hal_core::ErrorKind::Unsupported) error.
    #[default]
    Never,
    /// Only memory that cannot be shared is copied.
    IfNeeded,
    /// The result has memory of its own.
    Always,
}

/// A strided view of a buffer, which lies wholly within it. Clones share the memory.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// Exactly the bytes that the layout covers.
    pub(crate) buffer: Buffer,
    pub(crate) layout: Layout,
}

impl Tensor {
    /// A compact tensor in row-major order, at the start of `buffer`.
    pub fn new<T: Pod>(buffer: &Buffer<T>, dtype: DataType, shape: &[i64]) -> Result<Self> {
        Self::within(buffer.bytes(), Layout::new(dtype, shape, None)?, 0)
    }

    /// A tensor whose element `[0, 0, …]` is `byte_offset` bytes into `buffer`. Strides count
    /// elements, and may be negative or 0. Without them it is compact and in row-major order.
    pub fn strided<T: Pod>(
        buffer: &Buffer<T>,
        dtype: DataType,
        shape: &[i64],
        strides: Option<&[i64]>,
        byte_offset: usize,
    ) -> Result<Self> {
        Self::within(buffer.bytes(), Layout::new(dtype, shape, strides)?, byte_offset)
    }

    fn within(buffer: Buffer, layout: Layout, byte_offset: usize) -> Result<Self> {
        let start = layout.start_within(byte_offset as u64, buffer.size())?;
        Ok(Self { buffer: buffer.slice(start..start + layout.size)?, layout })
    }

    /// The bytes from the lowest element to the end of the highest, with any gaps between them.
    /// It is read-only if the tensor is.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The bytes from the start of [`Self::buffer`] to the element `[0, 0, …]`. It is 0 unless a
    /// stride is negative.
    pub fn byte_offset(&self) -> usize {
        self.layout.lead
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DataType {
        self.layout.dtype
    }

    /// The extent of each dimension.
    pub fn shape(&self) -> &[i64] {
        &self.layout.shape
    }

    /// The stride of each dimension, in elements.
    pub fn strides(&self) -> &[i64] {
        &self.layout.strides
    }

    /// Whether [`Self::buffer`] holds the elements in row-major order and nothing else.
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }
}
