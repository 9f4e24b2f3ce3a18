//! Timing kernels, and named ranges of a stream's work.

use std::ffi::{CString, c_char};
use std::sync::{Mutex, OnceLock, PoisonError};

use hal_runtime::{Error, ProfileEntry, Profiler, RangeGuard};

use crate::boundary::{self, answer, c_string, create, describe, entry, nanoseconds, text};
use crate::device::hal_device_t;
use crate::status::hal_status_t;
use crate::stream::hal_stream_t;

/// A named range of a stream's work, which has begun and not ended.
pub struct hal_range_t {
    _guard: RangeGuard,
}

/// The times of the kernels and the ranges that were queued on a device while it ran.
pub struct hal_profile_t {
    running: Mutex<Option<Profiler>>,
    entries: OnceLock<Vec<Entry>>,
}

struct Entry {
    name: CString,
    module: CString,
    times: ProfileEntry,
    is_range: bool,
}

/// How often a kernel or a range ran, and for how long by the device's clock.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_profile_entry_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// Its name, which lasts as long as the profile.
    pub name: *const c_char,
    /// The name of a kernel's module, which lasts as long. It is empty for a range.
    pub module: *const c_char,
    /// How often it ran.
    pub count: usize,
    /// The sum of its times.
    pub total_ns: u64,
    /// The median of its times.
    pub median_ns: u64,
    /// Whether it is a range, and not a kernel.
    pub is_range: bool,
}

/// Names the work that is queued on the stream until `hal_range_end`, in the trace and in profiles.
/// Ranges nest, so the end of one also ends those that began within it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_range_begin(
    stream: Option<&hal_stream_t>,
    name: *const c_char,
    range: Option<&mut *mut hal_range_t>,
) -> hal_status_t {
    create(range, || {
        // SAFETY: `name` is null or a string.
        Ok(hal_range_t { _guard: need!(stream).0.range(unsafe { text(name, "name") }?) })
    })
}

/// Ends a range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_range_end(range: *mut hal_range_t) {
    // SAFETY: the caller gives up the range.
    unsafe { boundary::release(range) }
}

/// Starts timing the kernels and ranges on all the device's streams, at two events for each launch.
#[unsafe(no_mangle)]
pub extern "C" fn hal_profile_start(
    device: Option<&hal_device_t>,
    profile: Option<&mut *mut hal_profile_t>,
) -> hal_status_t {
    create(profile, || {
        let running = Mutex::new(Some(need!(device).0.start_profile()?));
        Ok(hal_profile_t { running, entries: OnceLock::new() })
    })
}

/// Adds a reference to a profile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_profile_retain(profile: *const hal_profile_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(profile) }
}

/// Gives up a reference to a profile. The last one stops it if it still runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_profile_release(profile: *mut hal_profile_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(profile) }
}

/// Stops the profile, waits for the device's work, and gives the number of its entries. The kernels
/// come before the ranges, each with the greatest total first.
#[unsafe(no_mangle)]
pub extern "C" fn hal_profile_finish(
    profile: Option<&hal_profile_t>,
    count: Option<&mut usize>,
) -> hal_status_t {
    answer(count, || {
        let hal_profile_t { running, entries } = need!(profile);
        if let Some(entries) = entries.get() {
            return Ok(entries.len());
        }
        let running = running.lock().unwrap_or_else(PoisonError::into_inner).take();
        let profile =
            running.ok_or_else(|| Error::invalid("the profile has been stopped"))?.finish()?;
        let entry = |is_range| {
            move |times: ProfileEntry| Entry {
                name: c_string(&times.name),
                module: c_string(times.module.as_deref().unwrap_or_default()),
                times,
                is_range,
            }
        };
        let (kernels, ranges) = (profile.kernels.into_iter(), profile.ranges.into_iter());
        Ok(entries
            .get_or_init(|| kernels.map(entry(false)).chain(ranges.map(entry(true))).collect())
            .len())
    })
}

/// Gives the entry at `index` of a finished profile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_profile_get_entry(
    profile: Option<&hal_profile_t>,
    index: usize,
    info: *mut hal_profile_entry_t,
) -> hal_status_t {
    let body = || {
        let entries = need!(profile)
            .entries
            .get()
            .ok_or_else(|| Error::invalid("the profile is not finished"))?;
        let Entry { name, module, times, is_range } = entry(entries, index)?;
        Ok(hal_profile_entry_t {
            struct_size: 0,
            name: name.as_ptr(),
            module: module.as_ptr(),
            count: times.count,
            total_ns: nanoseconds(times.total),
            median_ns: nanoseconds(times.median),
            is_range: *is_range,
        })
    };
    // SAFETY: `info` is null or starts with its size.
    unsafe { describe(info, body) }
}
