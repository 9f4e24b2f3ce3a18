//! Loaded modules and their kernels.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};

use hal_runtime::backend::ParamKind;
use hal_runtime::{Access, KernelHandle, ModuleHandle};

use crate::boundary::{self, answer, c_string, create, describe, encode, entry, text};
use crate::buffer::hal_buffer_t;
use crate::device::hal_device_t;
use crate::signature::{hal_param_kind_t, hal_param_t};
use crate::source::{hal_code_path_t, hal_source_t};
use crate::status::hal_status_t;

/// A source that is loaded on one device.
pub struct hal_module_t(ModuleHandle);

/// A kernel of a module. Arguments come with each launch, so any threads can launch it at once.
pub struct hal_kernel_t(pub(crate) KernelHandle, OnceLock<Vec<CString>>);

impl hal_kernel_t {
    /// A handle for C code in the same program, whose pointer is that of the `Arc`.
    pub fn from_rust(kernel: KernelHandle) -> Arc<Self> {
        Arc::new(Self(kernel, OnceLock::new()))
    }
}

/// What a kernel takes, and its limits, which may be lower than the device's.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_kernel_info_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The number of parameters, with those that are variables.
    pub param_count: usize,
    /// The most bytes in a view that is bound to it.
    pub max_binding: usize,
    /// The most shared bytes that a launch can ask for.
    pub max_shared_bytes: usize,
    /// The most items on each axis of its grid.
    pub max_items: u64,
    /// The only group size that it works with, or zeros.
    pub group_size: [u32; 3],
    /// The most items in a group.
    pub max_group_items: u32,
    /// Where its code comes from.
    pub code_path: hal_code_path_t,
}

/// Loads a source on a device, and chooses the code for each kernel. The same code is built only
/// once. Standard WGSL is only validated here, and `hal_module_get_kernel` builds each kernel.
#[unsafe(no_mangle)]
pub extern "C" fn hal_module_load(
    device: Option<&hal_device_t>,
    source: Option<&hal_source_t>,
    module: Option<&mut *mut hal_module_t>,
) -> hal_status_t {
    create(module, || {
        // A copy, so that other threads can load it on other devices meanwhile.
        let source = need!(source).lock().clone();
        need!(device).0.load(&source).map(hal_module_t)
    })
}

/// Adds a reference to a module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_module_retain(module: *const hal_module_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(module) }
}

/// Gives up a reference to a module. Its kernels and variables stay usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_module_release(module: *mut hal_module_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(module) }
}

/// A new handle to the kernel of that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_module_get_kernel(
    module: Option<&hal_module_t>,
    name: *const c_char,
    kernel: Option<&mut *mut hal_kernel_t>,
) -> hal_status_t {
    create(kernel, || {
        // SAFETY: `name` is null or a string.
        Ok(hal_kernel_t(need!(module).0.kernel(unsafe { text(name, "name") }?)?, OnceLock::new()))
    })
}

/// A new buffer over the variable of that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_module_get_variable(
    module: Option<&hal_module_t>,
    name: *const c_char,
    buffer: Option<&mut *mut hal_buffer_t>,
) -> hal_status_t {
    // SAFETY: `name` is null or a string.
    create(buffer, || need!(module).0.variable(unsafe { text(name, "name") }?).map(hal_buffer_t))
}

/// Adds a reference to a kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_kernel_retain(kernel: *const hal_kernel_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(kernel) }
}

/// Gives up a reference to a kernel. It is safe while launches of it are still queued.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_kernel_release(kernel: *mut hal_kernel_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(kernel) }
}

/// Describes the kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_kernel_get_info(
    kernel: Option<&hal_kernel_t>,
    info: *mut hal_kernel_info_t,
) -> hal_status_t {
    let body = || {
        let kernel = &need!(kernel).0;
        Ok(hal_kernel_info_t {
            struct_size: 0,
            param_count: kernel.signature().params().len(),
            max_binding: kernel.max_binding(),
            max_shared_bytes: kernel.max_shared_bytes(),
            max_items: kernel.max_items(),
            group_size: kernel.fixed_group_size().unwrap_or_default(),
            max_group_items: kernel.max_group_items(),
            code_path: encode(kernel.code_path())?,
        })
    };
    // SAFETY: `info` is null or starts with its size.
    unsafe { describe(info, body) }
}

/// Describes the parameter at `index`. Its name lasts as long as the handle.
#[unsafe(no_mangle)]
pub extern "C" fn hal_kernel_get_param(
    kernel: Option<&hal_kernel_t>,
    index: usize,
    param: Option<&mut hal_param_t>,
) -> hal_status_t {
    answer(param, || {
        let hal_kernel_t(kernel, names) = need!(kernel);
        let params = kernel.signature().params();
        let names = names.get_or_init(|| params.iter().map(|it| c_string(&it.name)).collect());
        let param = entry(params, index)?;
        let (kind, access) = match &param.kind {
            ParamKind::Buffer(it) if it.variable => {
                (hal_param_kind_t::HAL_PARAM_VARIABLE, it.access)
            }
            ParamKind::Buffer(it) => (hal_param_kind_t::HAL_PARAM_BUFFER, it.access),
            ParamKind::Value { .. } => (hal_param_kind_t::HAL_PARAM_VALUE, Access::Read),
        };
        Ok(hal_param_t {
            name: names[index].as_ptr(),
            kind: MaybeUninit::new(kind),
            access: MaybeUninit::new(encode(access)?),
            size: param.element.size(),
            alignment: param.element.align(),
            number_types: crate::signature::number_types(&param.element),
            reserved: [0; 3],
        })
    })
}
