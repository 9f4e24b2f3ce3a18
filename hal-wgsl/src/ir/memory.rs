//! A kernel's memory, and the one way to address it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::op::{MemoryId, Value};

/// The bytes of one variable. Each byte is always accessed as a part of the same type of scalar,
/// at an offset that is a multiple of that scalar's size. Two buffers may be the very same view.
#[derive(Clone, Debug)]
pub struct Memory {
    /// The variable's name in the source, for messages. It may be any text.
    pub name: Arc<str>,
    /// Where it lives.
    pub space: Space,
    /// The bytes of its type, or those before the [`Tail`].
    pub size: u32,
    /// The array at the end of a buffer, whose length depends on the view.
    pub tail: Option<Tail>,
}

/// Where a [`Memory`] lives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Space {
    /// One of the launch's buffers. Its view may have any size.
    Buffer {
        /// Its position among the signature's buffers.
        slot: usize,
        /// The launch may write it, through this variable or one that is in place with it.
        may_change: bool,
    },
    /// A part of the launch's values, which is only read. One of fewer than four bytes may be read
    /// as an `I32`, whose other bytes then do not matter, so the values need three bytes of padding.
    Value {
        /// Where it starts among them. That need not be aligned.
        offset: u32,
    },
    /// A table, which is only read. Its bytes are little-endian.
    Constant(Arc<[u8]>),
    /// One for each group, which starts as zeros.
    Workgroup,
    /// One for each invocation, which starts as zeros.
    Private,
}

/// An array whose length a launch decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tail {
    /// The bytes from one element to the next, which are never 0.
    pub stride: u32,
}

impl Memory {
    /// Whether its bytes can change while the kernel runs.
    pub fn may_change(&self) -> bool {
        match self.space {
            Space::Buffer { may_change, .. } => may_change,
            Space::Value { .. } | Space::Constant(_) => false,
            Space::Workgroup | Space::Private => true,
        }
    }

    /// The whole elements of its tail in a view of so many bytes.
    pub fn length(&self, view_bytes: u32) -> u32 {
        self.tail.map_or(0, |tail| view_bytes.saturating_sub(self.size) / tail.stride)
    }
}

/// The address `offset + Σ value × stride` in a memory.
///
/// The access happens only if every index is below its bound, and all of it then lies within the
/// memory. Otherwise a load or an atomic gives zero, and nothing is written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// What is accessed.
    pub memory: MemoryId,
    /// The constant part of the address, in bytes.
    pub offset: u32,
    /// The computed parts.
    pub indices: SmallVec<[Index; 2]>,
    /// Each value takes 16 bits of memory, and is an `I32` whose high bits are 0.
    pub is_half: bool,
}

/// A computed part of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Index {
    /// An unsigned `I32`.
    pub value: Value,
    /// The bytes for each step of it. With 0, the index is only a test.
    pub stride: u32,
    /// A constant or an input.
    pub bound: Value,
    /// The value is below the bound in every invocation that runs the access.
    pub is_proved: bool,
    /// The access's scalars are [`RUN`] elements in a row. The nth has this index plus n, wrapping,
    /// and is tested by itself. Only [`coalesced`](crate::passes::coalesced) programs have such an
    /// index, and it is never uniform.
    pub is_run: bool,
}

/// How many neighbouring scalars are joined into one access.
pub const RUN: u32 = 4;

impl Index {
    pub(crate) fn new(value: Value, stride: u32, bound: Value) -> Self {
        Self { value, stride, bound, is_proved: false, is_run: false }
    }
}
