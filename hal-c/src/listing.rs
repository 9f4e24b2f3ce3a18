//! The devices of the machine, before any is opened.

use std::ffi::{CStr, CString, c_char};

use hal_runtime::{DeviceInfo, DeviceKind, Result};

use crate::boundary::{self, answer, c_string, call, create, describe, encode, entry};
use crate::status::hal_status_t;

/// The devices of the machine, and why each other backend has none.
pub struct hal_device_list_t {
    devices: Vec<Identity>,
    /// Each backend's name and reason.
    unavailable: Vec<[CString; 2]>,
}

/// What sort of hardware a device is.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum hal_device_kind_t {
    /// The processor that runs the program, used directly.
    HAL_DEVICE_HOST = 0,
    /// A GPU with its own memory.
    HAL_DEVICE_DISCRETE_GPU = 1,
    /// A GPU that shares the host's memory.
    HAL_DEVICE_INTEGRATED_GPU = 2,
    /// An NPU or another accelerator.
    HAL_DEVICE_ACCELERATOR = 3,
    /// An accelerator's interface served by the CPU, such as PoCL or lavapipe.
    HAL_DEVICE_SOFTWARE = 4,
}

meanings!(hal_device_kind_t => DeviceKind {
    HAL_DEVICE_HOST => DeviceKind::Host,
    HAL_DEVICE_DISCRETE_GPU => DeviceKind::DiscreteGpu,
    HAL_DEVICE_INTEGRATED_GPU => DeviceKind::IntegratedGpu,
    HAL_DEVICE_ACCELERATOR => DeviceKind::Accelerator,
    HAL_DEVICE_SOFTWARE => DeviceKind::Software,
});

/// Which device this is. The strings last as long as the handle that was asked.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_device_info_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The selector that opens it, such as "opencl:0".
    pub selector: *const c_char,
    /// The backend's name, such as "opencl".
    pub backend: *const c_char,
    /// The product's name.
    pub name: *const c_char,
    /// The driver's name and version, or an empty string.
    pub driver: *const c_char,
    /// The PCI address, as "0000:3b:00.0", or an empty string.
    pub pci_address: *const c_char,
    /// The bytes of its memory, or 0 if that is not known without opening it.
    pub memory: u64,
    /// An identity that is the same under every backend that reports one, or else zeros.
    pub uuid: [u8; 16],
    /// The position among its backend's devices.
    pub index: u32,
    /// What sort of hardware it is.
    pub kind: hal_device_kind_t,
}

/// A device's information, with its strings as C needs them.
pub(crate) struct Identity {
    info: DeviceInfo,
    strings: [CString; 5],
}

impl Identity {
    pub(crate) fn new(info: &DeviceInfo) -> Self {
        let [driver, pci_address] =
            [&info.driver, &info.pci_address].map(|it| it.as_deref().unwrap_or_default());
        let strings = [&info.id(), &info.backend, &info.name, driver, pci_address].map(c_string);
        Self { info: info.clone(), strings }
    }

    pub(crate) fn describe(&self) -> Result<hal_device_info_t> {
        let [selector, backend, name, driver, pci_address] =
            self.strings.each_ref().map(|it| CStr::as_ptr(it));
        Ok(hal_device_info_t {
            struct_size: 0,
            selector,
            backend,
            name,
            driver,
            pci_address,
            memory: self.info.memory.unwrap_or(0),
            uuid: self.info.uuid.unwrap_or_default(),
            index: self.info.index as u32,
            kind: encode(self.info.kind)?,
        })
    }
}

/// Lists the devices of every backend. It opens none.
#[unsafe(no_mangle)]
pub extern "C" fn hal_device_list_create(
    list: Option<&mut *mut hal_device_list_t>,
) -> hal_status_t {
    create(list, || {
        let listing = hal_runtime::devices();
        let unavailable = listing.unavailable.iter();
        Ok(hal_device_list_t {
            devices: listing.devices.iter().map(Identity::new).collect(),
            unavailable: unavailable
                .map(|it| [c_string(&it.backend), c_string(&it.reason)])
                .collect(),
        })
    })
}

/// Adds a reference to a list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_list_retain(list: *const hal_device_list_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(list) }
}

/// Gives up a reference to a list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_list_release(list: *mut hal_device_list_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(list) }
}

/// The number of devices.
#[unsafe(no_mangle)]
pub extern "C" fn hal_device_list_get_count(
    list: Option<&hal_device_list_t>,
    count: Option<&mut usize>,
) -> hal_status_t {
    answer(count, || Ok(need!(list).devices.len()))
}

/// Describes the device at `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_list_get_info(
    list: Option<&hal_device_list_t>,
    index: usize,
    info: *mut hal_device_info_t,
) -> hal_status_t {
    // SAFETY: `info` is null or starts with its size.
    unsafe { describe(info, || entry(&need!(list).devices, index)?.describe()) }
}

/// The number of backends that have no device.
#[unsafe(no_mangle)]
pub extern "C" fn hal_device_list_get_unavailable_count(
    list: Option<&hal_device_list_t>,
    count: Option<&mut usize>,
) -> hal_status_t {
    answer(count, || Ok(need!(list).unavailable.len()))
}

/// The name of a backend that has no device, and what it lacks. Both last as long as the list.
#[unsafe(no_mangle)]
pub extern "C" fn hal_device_list_get_unavailable(
    list: Option<&hal_device_list_t>,
    index: usize,
    backend: Option<&mut *const c_char>,
    reason: Option<&mut *const c_char>,
) -> hal_status_t {
    call(|| {
        let (backend, reason) = (need!(backend), need!(reason));
        [*backend, *reason] =
            entry(&need!(list).unavailable, index)?.each_ref().map(|it| it.as_ptr());
        Ok(())
    })
}
