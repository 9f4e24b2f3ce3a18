//! The shared libraries that the process has loaded.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::Library;

/// The paths of all loaded libraries.
pub(super) fn loaded() -> Vec<PathBuf> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the loader passes a description with a name, and `list` is the vector below.
        unsafe { (*list.cast::<Vec<PathBuf>>()).push(path(CStr::from_ptr((*info).dlpi_name))) };
        0
    }
    let mut list = Vec::<PathBuf>::new();
    // SAFETY: the callback is given the type of list that it expects.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut list).cast()) };
    list
}

/// The path of the library that holds `address`, or the program's name.
pub(super) fn holding(address: usize) -> Option<PathBuf> {
    // SAFETY: the answer is plain data, `dladdr` takes any address, and a name that it gives ends
    // in NUL.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(std::ptr::without_provenance(address), &raw mut found) != 0;
        (is_found && !found.dli_fname.is_null()).then(|| path(CStr::from_ptr(found.dli_fname)))
    }
}

pub(super) fn is_named(library: &Path, prefix: &str) -> bool {
    library.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
}

/// A loaded library whose file name starts with `prefix`. It also gives its dependencies' symbols.
pub(crate) fn loaded_library(prefix: &str) -> Option<Library> {
    let path = loaded().into_iter().find(|path| is_named(path, prefix))?;
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
    // SAFETY: nothing is loaded, so no initialiser runs.
    unsafe { libloading::os::unix::Library::open(Some(path), flags) }.ok().map(Library::from)
}

fn path(name: &CStr) -> PathBuf {
    OsStr::from_bytes(name.to_bytes()).into()
}
