//! The limits on WGSL, past which a compiler would overflow its stack or take all memory.
//!
//! `docs/wgsl.md` states them. [`super::measure`] checks those on the text before naga parses it,
//! and [`super::footprint`] those on a kernel before a driver sees it.

use hal_core::{Error, ErrorKind, Result};

/// A bound on one figure.
#[derive(Clone, Copy)]
pub struct Limit {
    /// The figure, in words that can stand before "is 9, and the limit is 8".
    pub what: &'static str,
    /// The largest value that is allowed.
    pub most: u64,
}

const fn limit(what: &'static str, most: u64) -> Limit {
    Limit { what, most }
}

pub(super) const SOURCE_BYTES: Limit = limit("the number of bytes of source", 4 << 20);
pub(super) const DECLARATIONS: Limit = limit("the number of top-level declarations", 1 << 15);
pub(super) const OPERATORS: Limit = limit("the number of operators in a row", 1 << 15);
/// naga's parser stops a little earlier, but not for every kind of bracket.
pub(super) const BRACKETS: Limit = limit("the nesting of brackets", 256);
pub(super) const ELSE_BRANCHES: Limit = limit("the number of `else` branches in a row", 1 << 13);
pub(super) const CALL_NESTING: Limit = limit("the nesting of calls", 1 << 12);
pub(super) const MEMBERS: Limit = limit("the number of members or arguments", 1 << 12);
pub(super) const TYPE_NESTING: Limit = limit("the nesting of arrays and structures", 64);
pub(super) const VALUE_PARTS: Limit = limit("the number of parts of a value or type", 1 << 18);
pub(super) const COPIED_PARTS: Limit =
    limit("the number of parts of all constants and types, counted at each use,", 1 << 23);
pub(super) const SPECIALIZED: Limit = limit(
    "the number of expressions, with each function counted for each way of passing it pointers,",
    1 << 20,
);

pub(super) const BLOCK_NESTING: Limit = limit("the nesting of blocks in a function", 256);
pub(super) const PRIVATE_BYTES: Limit = limit("the number of bytes of an item's arrays", 256 << 10);
pub(super) const OPERATIONS: Limit =
    limit("the number of operations, with every call inlined,", 1 << 19);
pub(super) const INLINING: Limit =
    limit("the number of operations of all functions, each with its calls inlined,", 1 << 22);

impl Limit {
    /// Fails with a `Compile` error that names the limit, if `found` is past it.
    pub fn check(self, found: u64) -> Result<()> {
        if found <= self.most {
            return Ok(());
        }
        let reason = Error::too_large(self.what, found, self.most);
        let error = Error::new(ErrorKind::Compile, "the WGSL exceeds a limit");
        Err(error.with_log(reason.message()).with_requested(found).with_limit(self.most))
    }
}
