//! The C interface. `include/hal.h` is generated from this crate, and `docs/c.md` is its manual.
//!
//! The items have their C names, and their comments are the header's. Each function checks its
//! arguments with the helpers in `boundary`, makes one call of the Rust interface, and turns the
//! result into a status. Rust programs use `hal-runtime` instead.
//!
//! # Safety
//! The caller of every `unsafe` function owes what the header's first comment asks of C. A pointer
//! is null or points to what its type and the function's comment say, a handle has not lost its
//! last reference, and a callback returns normally. A `MaybeUninit` of an enum holds any number,
//! since C may pass one that is no variant.

#![allow(non_camel_case_types, reason = "the names are those of the header")]
#![allow(clippy::missing_safety_doc, reason = "all functions share the section above")]

// In the order of the header. The empty lines keep rustfmt from sorting them.
#[macro_use]
mod boundary;

pub mod library;

pub mod status;

pub mod listing;

pub mod device;

pub mod feature;

pub mod stream;

pub mod event;

pub mod buffer;

pub mod host_memory;

pub mod pool;

pub mod allocator;

pub mod block;

pub mod copy;

pub mod source;

pub mod signature;

pub mod module;

pub mod launch;

pub mod callback;

pub mod graph;

pub mod rebind;

pub mod profile;

pub mod native;

pub mod dlpack;
