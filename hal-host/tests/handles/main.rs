//! What the safe handles refuse before any backend is asked, and that a refusal changes nothing.

mod buffers;
mod launches;
mod modules;
mod parts;
mod streams;
#[cfg(feature = "wgsl")]
mod wgsl;

use hal_core::{Error, ErrorKind};

#[track_caller]
fn refused<T>(kind: ErrorKind, result: hal_core::Result<T>) -> Error {
    let Err(error) = result else { panic!("expected `{kind}`, found success") };
    assert_eq!(error.kind(), kind, "{error}");
    error
}
