//! One parameter of a kernel.

use super::element::Element;

/// What work does with a range of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Reads it.
    Read,
    /// Replaces it, so an earlier failure to write it no longer matters.
    Write,
    /// Reads and writes it, or writes only a part.
    ReadWrite,
}

impl Access {
    /// Whether the old contents matter.
    pub fn reads(self) -> bool {
        self != Self::Write
    }

    /// Whether the contents may change.
    pub fn writes(self) -> bool {
        self != Self::Read
    }
}

/// One parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Param {
    /// The name: an identifier, unique in its signature.
    pub name: String,
    /// The type of the value, or of the buffer's elements.
    pub element: Element,
    /// How it is passed.
    pub kind: ParamKind,
    /// The value's type, if callers may pass either a value or a buffer.
    pub(crate) uniform: Option<Element>,
}

/// How a parameter is passed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ParamKind {
    /// As a range of memory.
    Buffer(BufferParam),
    /// By value.
    Value {
        /// Where it starts among the kernel's values, which are laid out as a C struct.
        offset: usize,
    },
}

/// The details of a parameter that is a range of memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct BufferParam {
    /// What the kernel does with it.
    pub access: Access,
    /// The caller may leave it out, and the kernel then sees no elements.
    pub optional: bool,
    /// It is the module's variable of the same name, so the caller passes nothing for it.
    pub variable: bool,
    /// The position of the input that this output may be.
    pub in_place_of: Option<usize>,
    /// The fewest bytes that a view may have. An optional buffer can still be absent.
    pub min_size: usize,
}

impl BufferParam {
    pub(super) fn new(access: Access) -> Self {
        Self { access, optional: false, variable: false, in_place_of: None, min_size: 0 }
    }
}
