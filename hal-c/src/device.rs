//! Open devices.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use hal_runtime::{DeviceHandle, SlowPath};

use crate::boundary::{self, answer, call, create, decode, describe, nanoseconds, text, timeout};
use crate::library::HAL_WAIT_FOREVER;
use crate::listing::{Identity, hal_device_info_t};
use crate::status::hal_status_t;

/// An open device. It closes once its handles, streams, buffers and modules are all released.
pub struct hal_device_t(pub(crate) DeviceHandle, OnceLock<Identity>);

impl hal_device_t {
    pub(crate) fn new(device: DeviceHandle) -> Self {
        Self(device, OnceLock::new())
    }
}

/// The limits of a device. A request past one gives `HAL_ERROR_TOO_LARGE`.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_limits_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The bytes of one buffer.
    pub max_allocation: usize,
    /// The bytes of one view that is bound to a kernel.
    pub max_binding: usize,
    /// The alignment of every device allocation, in bytes.
    pub alignment: usize,
    /// The buffers and variables of one kernel.
    pub max_buffers: usize,
    /// The by-value bytes of one kernel.
    pub max_value_bytes: usize,
    /// The shared bytes that a launch can ask for.
    pub max_shared_bytes: usize,
    /// The unfinished steps that a stream holds before it slows its producer.
    pub queue_depth: usize,
    /// The items on each axis of a grid, after rounding up to whole groups.
    pub max_items: u64,
    /// The groups on each axis. A 1-D grid with more is split, and not refused.
    pub max_groups: [u64; 3],
    /// The items on each axis of a group.
    pub max_group_size: [u32; 3],
    /// The items of a group, all axes multiplied.
    pub max_group_items: u32,
    /// The items that run in lockstep, or 0 if that is not known.
    pub subgroup_size: u32,
}

/// A way in which a launch can be slower than it looks.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum hal_slow_path_t {
    /// It runs on the host in the device's place.
    HAL_SLOW_PATH_FALLBACK = 0,
    /// An argument is copied to where the kernel can use it.
    HAL_SLOW_PATH_STAGED_ARGUMENT = 1,
    /// It has to build code.
    HAL_SLOW_PATH_LATE_COMPILATION = 2,
}

meanings!(hal_slow_path_t => SlowPath {
    HAL_SLOW_PATH_FALLBACK => SlowPath::Fallback,
    HAL_SLOW_PATH_STAGED_ARGUMENT => SlowPath::StagedArgument,
    HAL_SLOW_PATH_LATE_COMPILATION => SlowPath::LateCompilation,
});

/// Opens the device that a selector names: "auto", "gpu", a backend such as "opencl", a device such
/// as "wgpu:1", or a list to try in turn, such as "acl,wgpu,host". Opening a device again gives a
/// new handle to the same device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_open(
    selector: *const c_char,
    device: Option<&mut *mut hal_device_t>,
) -> hal_status_t {
    create(device, || {
        // SAFETY: `selector` is null or a string.
        hal_runtime::open(unsafe { text(selector, "selector") }?).map(hal_device_t::new)
    })
}

/// Adds a reference to a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_retain(device: *const hal_device_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(device) }
}

/// Gives up a reference to a device. Its streams and buffers stay usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_release(device: *mut hal_device_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(device) }
}

/// Whether two handles stand for the same open device. Their pointers may differ if they do.
#[unsafe(no_mangle)]
pub extern "C" fn hal_device_is_same(
    device: Option<&hal_device_t>,
    other: Option<&hal_device_t>,
    is_same: Option<&mut bool>,
) -> hal_status_t {
    answer(is_same, || Ok(need!(device).0 == need!(other).0))
}

/// Whether the device is known to be gone.
#[unsafe(no_mangle)]
pub extern "C" fn hal_device_is_lost(
    device: Option<&hal_device_t>,
    is_lost: Option<&mut bool>,
) -> hal_status_t {
    answer(is_lost, || Ok(need!(device).0.is_lost()))
}

/// Says which device this is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_get_info(
    device: Option<&hal_device_t>,
    info: *mut hal_device_info_t,
) -> hal_status_t {
    let body = || {
        let hal_device_t(device, identity) = need!(device);
        identity.get_or_init(|| Identity::new(device.info())).describe()
    };
    // SAFETY: `info` is null or starts with its size.
    unsafe { describe(info, body) }
}

/// Gives the device's limits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_get_limits(
    device: Option<&hal_device_t>,
    limits: *mut hal_limits_t,
) -> hal_status_t {
    let body = || {
        let limits = need!(device).0.limits();
        Ok(hal_limits_t {
            struct_size: 0,
            max_allocation: limits.max_allocation,
            max_binding: limits.max_binding,
            alignment: limits.alignment,
            max_buffers: limits.max_buffers,
            max_value_bytes: limits.max_value_bytes,
            max_shared_bytes: limits.max_shared_bytes,
            queue_depth: limits.queue_depth,
            max_items: limits.max_items,
            max_groups: limits.max_groups,
            max_group_size: limits.max_group_size,
            max_group_items: limits.max_group_items,
            subgroup_size: limits.subgroup_size.unwrap_or(0),
        })
    };
    // SAFETY: `limits` is null or starts with its size.
    unsafe { describe(limits, body) }
}

/// Waits for everything that is queued on the device so far. It fails if a stream that has not been
/// released has failed.
#[unsafe(no_mangle)]
pub extern "C" fn hal_device_synchronize(
    device: Option<&hal_device_t>,
    timeout_ns: u64,
) -> hal_status_t {
    call(|| match (&need!(device).0, timeout(timeout_ns)) {
        (device, Some(timeout)) => device.synchronize_timeout(timeout),
        (device, None) => device.synchronize(),
    })
}

/// Limits the run time of each later launch, or lifts the limit with `HAL_WAIT_FOREVER`. A launch
/// that exceeds it fails its stream with `HAL_ERROR_EXPIRED`. On Ascend the limit holds for the
/// whole process. `granted_ns` may be NULL, and gets the limit after the driver's rounding.
#[unsafe(no_mangle)]
pub extern "C" fn hal_device_set_operation_timeout(
    device: Option<&hal_device_t>,
    limit_ns: u64,
    granted_ns: Option<&mut u64>,
) -> hal_status_t {
    call(|| {
        let granted = need!(device).0.set_operation_timeout(timeout(limit_ns))?;
        if let Some(granted_ns) = granted_ns {
            *granted_ns = granted.limit.map_or(HAL_WAIT_FOREVER, nanoseconds);
        }
        Ok(())
    })
}

/// How often launches on the device have taken a slow path.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_get_slow_path_count(
    device: Option<&hal_device_t>,
    path: MaybeUninit<hal_slow_path_t>,
    count: Option<&mut u64>,
) -> hal_status_t {
    // SAFETY: C passes a number.
    answer(count, || Ok(need!(device).0.slow_path_count(unsafe { decode(path) }?)))
}

/// In strict mode, a launch that would take a slow path gives `HAL_ERROR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub extern "C" fn hal_device_set_strict(
    device: Option<&hal_device_t>,
    is_strict: bool,
) -> hal_status_t {
    call(|| {
        need!(device).0.set_strict(is_strict);
        Ok(())
    })
}
