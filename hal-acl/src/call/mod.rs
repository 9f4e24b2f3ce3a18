//! The second layer: ACL's calls with Rust arguments, returning [`Result`].
//!
//! Nothing here owns anything or makes a context current. A function that the library lacks
//! answers `Unsupported`, exactly as one that the product lacks does.

/// Calls `api.function(…)`, or `api.function?(…)` for an optional one, and checks the code.
macro_rules! call {
    ($api:ident.$name:ident($($argument:expr),* $(,)?)) => {{
        let _pass = $crate::exit::EXIT.enter();
        $api.check(stringify!($name), ($api.functions.$name)($($argument),*))
    }};
    ($api:ident.$name:ident?($($argument:expr),* $(,)?)) => {
        match $api.functions.$name {
            Some(function) => {
                let _pass = $crate::exit::EXIT.enter();
                $api.check(stringify!($name), function($($argument),*))
            }
            None => Err($crate::call::absent(stringify!($name))),
        }
    };
}

mod allocator;
mod copy;
mod device;
mod error;
mod graph;
mod kernel;
mod library;
mod memory;
mod stream;

use std::ffi::c_void;
use std::path::PathBuf;

use hal_core::{ErrorKind, Result};

pub(crate) use allocator::Callbacks;
pub(crate) use copy::{Copy, Pitches};
use error::absent;
pub(crate) use error::{is_fault, is_unsupported};
pub(crate) use graph::is_replay_refusal;
pub(crate) use kernel::{Cores, KernelRun};
pub(crate) use memory::MANAGED_PAGE;

use crate::sys::Functions;

/// A loaded and initialised ACL library.
pub(crate) struct Api {
    functions: Functions,
    /// What the loader was given.
    path: PathBuf,
}

/// One of ACL's opaque handles, or an address that only ACL dereferences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Raw(pub(crate) *mut c_void);

// SAFETY: ACL's handles are valid on every thread, and Rust never reads through them.
unsafe impl Send for Raw {}
// SAFETY: as for `Send`.
unsafe impl Sync for Raw {}

impl Raw {
    pub(crate) fn at(address: u64) -> Self {
        Self(std::ptr::with_exposed_provenance_mut(address as usize))
    }

    pub(crate) fn address(self) -> u64 {
        self.0.expose_provenance() as u64
    }
}

/// The value that `call` writes through its argument.
fn output<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

/// The first answer, or the fallback's if that was `Unsupported`.
fn or_older<T>(answer: Result<T>, fallback: impl FnOnce() -> Result<T>) -> Result<T> {
    match answer {
        Err(error) if error.kind() == ErrorKind::Unsupported => fallback(),
        answer => answer,
    }
}
