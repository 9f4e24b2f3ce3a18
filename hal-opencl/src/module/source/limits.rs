//! The most that the survey accepts.

/// The bytes of the source and its headers.
pub(in crate::module) const MAX_BYTES: usize = 16 << 20;
/// The tokens of the source and its headers, and those that expanding macros copies.
pub(super) const MAX_TOKENS: usize = 1 << 22;
/// The depth of a statement, as [`Depth`](super::depth::Depth) counts it.
pub(super) const MAX_DEPTH: usize = 1 << 17;
/// The nesting of includes, and that of macro calls within each other's arguments.
pub(super) const MAX_NESTING: usize = 1024;

/// The bytes of a string that `#` makes. A compiler's time grows faster than their number.
pub(super) const MAX_STRING_BYTES: usize = 64 << 10;
