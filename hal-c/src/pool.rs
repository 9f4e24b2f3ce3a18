//! The statistics and the settings of a device's memory.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use hal_runtime::{Error, ErrorKind};

use crate::boundary::{call, decode, describe, encode};
use crate::buffer::hal_memory_kind_t;
use crate::device::hal_device_t;
use crate::status::hal_status_t;

/// A cap or a budget that bounds nothing.
pub const HAL_UNLIMITED: u64 = 0xffff_ffff_ffff_ffff;

/// The accounts of one kind of memory on one device, in bytes unless named otherwise.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_memory_stats_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// Requested by buffers that are alive.
    pub live: u64,
    /// The most that was ever live at once.
    pub peak_live: u64,
    /// Held from the driver, cached blocks included.
    pub reserved: u64,
    /// The most that was ever reserved at once.
    pub peak_reserved: u64,
    /// The number of times the driver gave memory.
    pub driver_allocations: u64,
    /// The number of times memory went back to the driver.
    pub driver_frees: u64,
    /// The bound on `live`, or `HAL_UNLIMITED`.
    pub budget: u64,
    /// The bound on what the default pool holds, or `HAL_UNLIMITED`.
    pub pool_cap: u64,
    /// Free on the device, or -1 if the driver cannot tell or the kind is not device memory.
    pub device_free: i64,
    /// The device's capacity, or -1 likewise.
    pub device_total: i64,
}

/// What an address is.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_pointer_info_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The bytes from the start of its allocation to the address.
    pub offset: usize,
    /// The size of that allocation, or 0 if only the driver knows the memory.
    pub allocation_size: usize,
    /// The kind of memory.
    pub kind: hal_memory_kind_t,
}

/// `None` for [`HAL_UNLIMITED`].
pub(crate) fn bound(bytes: u64) -> Option<usize> {
    usize::try_from(bytes).ok().filter(|_| bytes != HAL_UNLIMITED)
}

/// Gives the accounts of one kind of memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_get_memory_stats(
    device: Option<&hal_device_t>,
    kind: MaybeUninit<hal_memory_kind_t>,
    stats: *mut hal_memory_stats_t,
) -> hal_status_t {
    let body = || {
        // SAFETY: C passes a number.
        let (device, kind) = (&need!(device).0, unsafe { decode(kind) }?);
        let (stats, cap) =
            (device.memory_stats(kind), device.pool(kind).ok().and_then(|pool| pool.cap()));
        let unlimited = |bound: Option<usize>| bound.map_or(HAL_UNLIMITED, |bytes| bytes as u64);
        Ok(hal_memory_stats_t {
            struct_size: 0,
            live: stats.live as u64,
            peak_live: stats.peak_live as u64,
            reserved: stats.reserved as u64,
            peak_reserved: stats.peak_reserved as u64,
            driver_allocations: stats.driver_allocations,
            driver_frees: stats.driver_frees,
            budget: unlimited(stats.budget),
            pool_cap: unlimited(cap),
            device_free: stats.device_free.map_or(-1, u64::cast_signed),
            device_total: stats.device_total.map_or(-1, u64::cast_signed),
        })
    };
    // SAFETY: `stats` is null or starts with its size.
    unsafe { describe(stats, body) }
}

/// Lowers the peaks of one kind of memory to the present figures.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_reset_peaks(
    device: Option<&hal_device_t>,
    kind: MaybeUninit<hal_memory_kind_t>,
) -> hal_status_t {
    call(|| {
        // SAFETY: C passes a number.
        need!(device).0.reset_peaks(unsafe { decode(kind) }?);
        Ok(())
    })
}

/// Refuses allocations that would take the live bytes of one kind past `budget`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_set_budget(
    device: Option<&hal_device_t>,
    kind: MaybeUninit<hal_memory_kind_t>,
    budget: u64,
) -> hal_status_t {
    call(|| {
        // SAFETY: C passes a number.
        need!(device).0.set_budget(unsafe { decode(kind) }?, bound(budget));
        Ok(())
    })
}

/// Bounds what the default pool of one kind holds from the driver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_set_pool_cap(
    device: Option<&hal_device_t>,
    kind: MaybeUninit<hal_memory_kind_t>,
    cap: u64,
) -> hal_status_t {
    // SAFETY: C passes a number.
    call(|| need!(device).0.pool(unsafe { decode(kind) }?).map(|pool| pool.set_cap(bound(cap))))
}

/// Turns the default pool of one kind on or off. Without it every request goes to the driver, as a
/// memory checker needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_set_pool_enabled(
    device: Option<&hal_device_t>,
    kind: MaybeUninit<hal_memory_kind_t>,
    is_enabled: bool,
) -> hal_status_t {
    // SAFETY: C passes a number.
    call(|| need!(device).0.pool(unsafe { decode(kind) }?).map(|pool| pool.set_enabled(is_enabled)))
}

/// Gives the driver back all cached memory: at once, or when the work on it has ended.
#[unsafe(no_mangle)]
pub extern "C" fn hal_device_trim(device: Option<&hal_device_t>) -> hal_status_t {
    call(|| {
        need!(device).0.trim();
        Ok(())
    })
}

/// Says what a host pointer or a device address is, or gives `HAL_ERROR_NOT_FOUND`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_get_pointer_info(
    device: Option<&hal_device_t>,
    pointer: *const c_void,
    info: *mut hal_pointer_info_t,
) -> hal_status_t {
    let body = || {
        let address = pointer.addr() as u64;
        let unknown =
            || Error::new(ErrorKind::NotFound, format!("{pointer:p} is not the device's"));
        let info = need!(device).0.pointer_info(address).ok_or_else(unknown)?;
        let (start, allocation_size) =
            info.allocation.map_or((address, 0), |it| (it.address, it.size));
        let (offset, kind) = ((address - start) as usize, encode(info.kind)?);
        Ok(hal_pointer_info_t { struct_size: 0, offset, allocation_size, kind })
    };
    // SAFETY: `info` is null or starts with its size.
    unsafe { describe(info, body) }
}
