//! Starts the drivers and lists their devices.
//!
//! A driver's first call is delicate. The ICD loader looks for drivers only once, PoCL aborts when
//! it finds no thread or file descriptor, and LLVM replaces the program's signal handlers. So that
//! call is made only when the process has the resources, and the handlers are put back after it.
//! Only a listing that found a device is kept. After any other, the next call starts again.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use hal_core::{Error, ErrorKind, Result};
use ocl::ffi::{self, cl_device_id, cl_int, cl_platform_id};
use parking_lot::Mutex;

use crate::driver::info::query;
use crate::driver::status::check;
use crate::driver::{fork, gate, library, os, resources, vendors};
use crate::hardware::Hardware;
use crate::workers;

/// The stack on which the drivers start, since the caller's may be small.
const STACK_BYTES: usize = 8 << 20;

/// The usable devices, of which there is at least one.
pub(crate) fn devices() -> Result<&'static [Hardware]> {
    static DEVICES: OnceLock<Vec<Hardware>> = OnceLock::new();
    // Some drivers initialise on the first listing, and answer a concurrent one with nothing.
    static LISTING: Mutex<()> = Mutex::new(());
    fork::check()?;
    if let Some(devices) = DEVICES.get() {
        return Ok(devices);
    }
    let _use = fork::DriverUse::begin();
    let _turn = LISTING.lock();
    if let Some(devices) = DEVICES.get() {
        return Ok(devices);
    }
    let found = discover().map_err(|error| error.with_kind(ErrorKind::Unavailable))?;
    Ok(DEVICES.get_or_init(|| found))
}

/// A platform, and its answer to `clGetDeviceIDs`.
struct Platform {
    id: cl_platform_id,
    devices: Result<Vec<cl_device_id>>,
}

// SAFETY: OpenCL objects belong to no thread.
unsafe impl Send for Platform {}

fn discover() -> Result<Vec<Hardware>> {
    resources::require_descriptors()?;
    // The drivers' threads inherit the name and the signal mask of the one that starts them.
    let start = || {
        os::unblock_division_faults();
        workers::with_room(|| os::keep_signal_handlers(platforms))
    };
    let platforms = gate::delegate(os::DRIVER_THREAD, STACK_BYTES, start)?;
    let (mut found, mut reasons) = (Vec::new(), Vec::new());
    for Platform { id, devices } in platforms {
        // SAFETY: platforms live as long as the process.
        let name = unsafe { query!(clGetPlatformInfo(id, ffi::CL_PLATFORM_NAME)) }.text();
        let platform = format!("the platform {:?}", name.unwrap_or_default());
        match devices {
            Ok(devices) if devices.is_empty() => reasons.push(format!("{platform} lists none")),
            Ok(devices) => {
                for device in devices {
                    // SAFETY: the driver has just listed the device.
                    match unsafe { Hardware::new(device) } {
                        Ok(hardware) => found.push(hardware),
                        Err(error) => reasons.push(format!("on {platform}, {}", describe(&error))),
                    }
                }
            }
            Err(error) => reasons.push(format!("on {platform}, {}", describe(&error))),
        }
    }
    if found.is_empty() {
        let message = format!("OpenCL gives no usable device: {}", reasons.join("; "));
        return Err(Error::new(ErrorKind::Unavailable, message));
    }
    Ok(found)
}

/// At least one platform. This runs as a delegate, so it calls the driver directly.
fn platforms() -> Result<Vec<Platform>> {
    let ids = library::load_if(|get_platform_ids| {
        // SAFETY: `handles` passes a list with room for `room` entries.
        let list = |room, list, count| unsafe { get_platform_ids(room, list, count) };
        let answer = match handles("clGetPlatformIDs", list) {
            Ok(ids) if !ids.is_empty() => return Ok(ids),
            Ok(_) => "clGetPlatformIDs lists none".to_owned(),
            Err(error) => describe(&error),
        };
        let message = format!("OpenCL has no platform ({answer}): {}", vendors::explain());
        Err(Error::new(ErrorKind::Unavailable, message))
    })?;
    fork::DriverUse::keep();
    let platform = |id| {
        // SAFETY: as above, and platforms live as long as the process.
        let devices = handles("clGetDeviceIDs", |room, list, count| unsafe {
            ffi::clGetDeviceIDs(id, ffi::CL_DEVICE_TYPE_ALL, room, list, count)
        });
        Platform { id, devices }
    };
    Ok(ids.into_iter().map(platform).collect())
}

/// The answer of a listing call, which takes a list's room, the list, and a place for the count.
fn handles(
    function: &str,
    list: impl Fn(u32, *mut *mut c_void, *mut u32) -> cl_int,
) -> Result<Vec<*mut c_void>> {
    let mut count = 0;
    check(list(0, null_mut(), &raw mut count), function)?;
    let mut handles = vec![null_mut(); count as usize];
    if count > 0 {
        check(list(count, handles.as_mut_ptr(), null_mut()), function)?;
    }
    Ok(handles)
}

/// An error's message with the driver's answer, for use within another message.
fn describe(error: &Error) -> String {
    match error.driver_text().zip(error.driver_code()) {
        Some((name, code)) => format!("{} with {name}, code {code}", error.message()),
        None => error.message().to_owned(),
    }
}
