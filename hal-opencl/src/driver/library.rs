//! Finds the OpenCL library at run time.

use std::ffi::{CStr, OsString};
use std::sync::OnceLock;

use hal_core::{Error, ErrorKind, Result};
use libloading::Library;
use ocl::ffi::{self, cl_int, cl_platform_id};

use super::vendors;

/// Names the library to open in place of the system's.
const OVERRIDE: &str = "HAL_OPENCL_LIBRARY";

/// The library, once it is there for good.
static LIBRARY: OnceLock<Library> = OnceLock::new();

pub(crate) type GetPlatformIds =
    unsafe extern "system" fn(u32, *mut cl_platform_id, *mut u32) -> cl_int;

cfg_if::cfg_if! {
    if #[cfg(unix)] {
        const NAMES: &[&str] = &["libOpenCL.so.1", "libOpenCL.so"];

        /// A preloaded library such as Oclgrind's must win, since its objects and those of a
        /// second library would get mixed.
        fn already_loaded() -> Option<Library> {
            // SAFETY: `dlsym` takes this handle, and it is never closed: it is forgotten, or kept
            // in a static.
            let next = unsafe { libloading::os::unix::Library::from_raw(libc::RTLD_NEXT) }.into();
            if is_opencl(&next) {
                return Some(next);
            }
            std::mem::forget(next);
            None
        }
    } else {
        const NAMES: &[&str] = &["OpenCL.dll"];

        fn already_loaded() -> Option<Library> {
            None
        }
    }
}

/// Opens the library, or gives `None` if `LIBRARY` has it.
fn find() -> Result<Option<Library>> {
    if LIBRARY.get().is_some() {
        return Ok(None);
    }
    let missing = |reason: String, advice: &str| {
        Error::new(ErrorKind::Unavailable, format!("no OpenCL library ({reason}): {advice}"))
    };
    if let Some(path) = std::env::var_os(OVERRIDE).filter(|p| cfg!(forward_opencl) && !p.is_empty())
    {
        let advice = format!("correct or unset {OVERRIDE}, or {}", vendors::ADVICE);
        return open(path).map(Some).map_err(|why| missing(format!("{OVERRIDE}: {why}"), &advice));
    }
    if let Some(library) = already_loaded() {
        // Its handle must never be closed, not even if another thread has stored one first.
        std::mem::forget(LIBRARY.set(library));
        return Ok(None);
    }
    open_by_name().map(Some).map_err(|reason| missing(reason, &vendors::advice_without_loader()))
}

fn open_by_name() -> Result<Library, String> {
    let mut first_reason = None;
    for name in NAMES {
        match open(name.into()) {
            Ok(library) => return Ok(library),
            Err(reason) => first_reason.get_or_insert(reason),
        };
    }
    Err(first_reason.unwrap_or_default())
}

fn open(name: OsString) -> Result<Library, String> {
    // SAFETY: the system's or the user's choice of OpenCL library is trusted like a linked one.
    let library = unsafe { Library::new(&name) }.map_err(|error| error.to_string())?;
    if is_opencl(&library) { Ok(library) } else { Err(format!("{name:?} has no OpenCL functions")) }
}

fn is_opencl(library: &Library) -> bool {
    // SAFETY: the symbol is not called.
    unsafe { library.get::<unsafe extern "system" fn()>(b"clGetPlatformIDs\0") }.is_ok()
}

/// Opens the library and lets `probe` call its `clGetPlatformIDs`. If that fails, the library is
/// closed again where possible, because an ICD loader looks for drivers only once in its life.
pub(crate) fn load_if<R>(probe: impl FnOnce(GetPlatformIds) -> Result<R>) -> Result<R> {
    let opened = if cfg!(forward_opencl) { find()? } else { None };
    let Some(library) = opened else { return probe(ffi::clGetPlatformIDs) };
    // SAFETY: this is the function's type, and the library stays open while `probe` runs.
    let function = unsafe { library.get::<GetPlatformIds>(b"clGetPlatformIDs\0") };
    let result = probe(function.map_or(ffi::clGetPlatformIDs, |function| *function))?;
    LIBRARY.get_or_init(|| library);
    Ok(result)
}

/// The library's function of that name. Functions newer than OpenCL 1.2 are always found this way,
/// since a linked library may lack them.
///
/// # Safety
/// `F` is the function's pointer type.
pub(crate) unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    let library = match find().ok()? {
        Some(opened) => LIBRARY.get_or_init(|| opened),
        None => LIBRARY.get()?,
    };
    // SAFETY: the caller vouches for the type, and the library is never closed.
    unsafe { library.get::<F>(name.to_bytes_with_nul()) }.ok().map(|found| *found)
}
