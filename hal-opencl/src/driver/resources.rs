//! Checks that the process can still get threads and file descriptors, ahead of driver calls that
//! would abort or fail for good without them.

use std::fs::File;
use std::{io, thread};

use hal_core::{Error, ErrorKind, Result};
use parking_lot::RwLock;

/// More than the ICD loader and PoCL hold open at once.
const DESCRIPTORS: usize = 8;

pub(crate) fn require_descriptors() -> Result<()> {
    let files: io::Result<Vec<_>> = (0..DESCRIPTORS).map(|_| File::open("/dev/null")).collect();
    match files {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
            let message = format!("OpenCL needs {DESCRIPTORS} free file descriptors: {error}");
            Err(Error::new(ErrorKind::Exhausted, message))
        }
        // Any other failure, such as a system without that file, says nothing about descriptors.
        _ => Ok(()),
    }
}

/// Succeeds if `count` more threads with such a stack can exist at once.
pub(crate) fn require_threads(count: usize, stack_bytes: usize) -> Result<()> {
    let hold = RwLock::new(());
    thread::scope(|scope| {
        let held = hold.write();
        let mut threads = Vec::new();
        let spawned = (0..count).try_for_each(|_| {
            let thread = thread::Builder::new().stack_size(stack_bytes);
            thread.spawn_scoped(scope, || drop(hold.read())).map(|thread| threads.push(thread))
        });
        drop(held);
        // Unlike the end of the scope, a join waits until the thread is really gone.
        threads.into_iter().for_each(|thread| drop(thread.join()));
        spawned.map_err(|error| no_thread(&format!("{count} threads"), &error))
    })
}

pub(super) fn no_thread(wanted: &str, cause: &io::Error) -> Error {
    Error::new(ErrorKind::Exhausted, format!("OpenCL cannot start {wanted}: {cause}"))
}
