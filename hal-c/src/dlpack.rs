//! Tensors, and their exchange through DLPack.

use std::ptr::NonNull;

use hal_dlpack::abi::{DLDataType, DLDevice, DLManagedTensor, DLManagedTensorVersioned};
use hal_dlpack::{CopyPolicy, DataType, Managed, ManagedTensor, Tensor};
use hal_runtime::{Refused, Result};

use crate::boundary::{
    self, Options, answer_pointer, array, call, check_flags, create, describe, null, read_options,
};
use crate::buffer::hal_buffer_t;
use crate::device::hal_device_t;
use crate::status::hal_status_t;

/// A strided view of a buffer, which lies wholly within it.
pub struct hal_tensor_t(Tensor);

/// A flag of a layout: elements that are not whole bytes are padded to them, and not packed.
pub const HAL_LAYOUT_PADDED: u32 = 1;

/// Where a tensor's elements lie in its buffer, and their type.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_layout_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The number of dimensions, which is at most 64.
    pub rank: usize,
    /// The extent of each dimension.
    pub shape: *const i64,
    /// The stride of each dimension in elements, which may be negative or 0. NULL means a compact
    /// tensor in row-major order.
    pub strides: *const i64,
    /// The bytes from the start of the buffer to the element whose indices are all 0.
    pub byte_offset: usize,
    /// DLPack's `DLDataTypeCode`: 0 for signed and 1 for unsigned integers, 2 for floats, and so on.
    pub type_code: u8,
    /// The bits of one number.
    pub type_bits: u8,
    /// The numbers in one element. 0 means 1.
    pub type_lanes: u16,
    /// 0 or `HAL_LAYOUT_PADDED`.
    pub flags: u32,
}

// SAFETY: it has only numbers and raw pointers.
unsafe impl Options for hal_layout_t {}

/// A flag of an exchange: copy memory that cannot be shared. Without a flag for copying, such memory
/// gives `HAL_ERROR_UNSUPPORTED`.
pub const HAL_DLPACK_COPY_IF_NEEDED: u32 = 1;
/// A flag of an exchange: always copy.
pub const HAL_DLPACK_COPY: u32 = 2;
/// A flag of an export: the consumer reads only host memory, as NumPy does.
pub const HAL_DLPACK_TO_HOST: u32 = 4;

fn copying(flags: u32) -> Result<CopyPolicy> {
    check_flags(flags, HAL_DLPACK_COPY_IF_NEEDED | HAL_DLPACK_COPY)?;
    Ok(match flags {
        0 => CopyPolicy::Never,
        HAL_DLPACK_COPY_IF_NEEDED => CopyPolicy::IfNeeded,
        _ => CopyPolicy::Always,
    })
}

/// Makes a tensor over a buffer. It is read-only if the buffer is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_tensor_create(
    buffer: Option<&hal_buffer_t>,
    layout: *const hal_layout_t,
    tensor: Option<&mut *mut hal_tensor_t>,
) -> hal_status_t {
    // SAFETY: the layout is null or starts with its size, and its arrays have `rank` entries.
    create(tensor, || unsafe {
        let given = if layout.is_null() { Err(null("layout")) } else { read_options(layout) }?;
        check_flags(given.flags, HAL_LAYOUT_PADDED)?;
        let raw = DLDataType {
            code: given.type_code,
            bits: given.type_bits,
            lanes: given.type_lanes.max(1),
        };
        let dtype = DataType::new(raw).map(|it| if given.flags == 0 { it } else { it.padded() })?;
        let shape = array(given.shape, given.rank, "shape")?;
        let strides =
            (!given.strides.is_null()).then(|| array(given.strides, given.rank, "strides"));
        Tensor::strided(&need!(buffer).0, dtype, shape, strides.transpose()?, given.byte_offset)
            .map(hal_tensor_t)
    })
}

/// Adds a reference to a tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_tensor_retain(tensor: *const hal_tensor_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(tensor) }
}

/// Gives up a reference to a tensor. Its exports and its buffers stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_tensor_release(tensor: *mut hal_tensor_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(tensor) }
}

/// A new handle to the bytes from the tensor's lowest element to the end of its highest.
#[unsafe(no_mangle)]
pub extern "C" fn hal_tensor_get_buffer(
    tensor: Option<&hal_tensor_t>,
    buffer: Option<&mut *mut hal_buffer_t>,
) -> hal_status_t {
    create(buffer, || Ok(hal_buffer_t(need!(tensor).0.buffer().clone())))
}

/// Gives the layout within the buffer of `hal_tensor_get_buffer`. It has strides, and both its
/// arrays last as long as the tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_tensor_get_layout(
    tensor: Option<&hal_tensor_t>,
    layout: *mut hal_layout_t,
) -> hal_status_t {
    let body = || {
        let tensor = &need!(tensor).0;
        let DLDataType { code, bits, lanes } = tensor.dtype().raw();
        Ok(hal_layout_t {
            struct_size: 0,
            rank: tensor.shape().len(),
            shape: tensor.shape().as_ptr(),
            strides: tensor.strides().as_ptr(),
            byte_offset: tensor.byte_offset(),
            type_code: code,
            type_bits: bits,
            type_lanes: lanes,
            flags: if tensor.dtype().is_padded() { HAL_LAYOUT_PADDED } else { 0 },
        })
    };
    // SAFETY: `layout` is null or starts with its size.
    unsafe { describe(layout, body) }
}

/// Gives the `DLDevice` that an export of the tensor has, as Python's `__dlpack_device__` does. For
/// memory that can only be exported as a copy, that is the CPU.
#[unsafe(no_mangle)]
pub extern "C" fn hal_tensor_get_dlpack_device(
    tensor: Option<&hal_tensor_t>,
    device_type: Option<&mut i32>,
    device_id: Option<&mut i32>,
) -> hal_status_t {
    call(|| {
        let (device_type, device_id) = (need!(device_type), need!(device_id));
        let device = need!(tensor).0.dl_device();
        (*device_type, *device_id) =
            device.map_or((DLDevice::CPU, 0), |it| (it.device_type, it.device_id));
        Ok(())
    })
}

fn export<T: ManagedTensor>(tensor: Option<&hal_tensor_t>, flags: u32) -> Result<*mut T> {
    let (tensor, copying) = (&need!(tensor).0, copying(flags & !HAL_DLPACK_TO_HOST)?);
    let managed = if flags & HAL_DLPACK_TO_HOST == 0 {
        tensor.export(copying)
    } else {
        tensor.export_to_host(copying)
    };
    Ok(managed?.into_raw().as_ptr())
}

/// Waits for the work on the tensor, and gives a DLPack tensor that keeps its memory alive until its
/// deleter runs, on any thread. `flags` has any of the three `HAL_DLPACK_` flags. A mapping that
/// conflicts with the consumer's use gives `HAL_ERROR_BUSY`.
///
/// The buffer stays usable. The consumer's own accesses are not ordered with work that is queued
/// later, so wait for such work before the consumer touches the elements again.
#[unsafe(no_mangle)]
pub extern "C" fn hal_dlpack_export(
    tensor: Option<&hal_tensor_t>,
    flags: u32,
    managed: Option<&mut *mut DLManagedTensorVersioned>,
) -> hal_status_t {
    answer_pointer(managed, || export(tensor, flags))
}

/// As `hal_dlpack_export`, in the older form. That has no flags, so a read-only tensor needs a copy.
#[unsafe(no_mangle)]
pub extern "C" fn hal_dlpack_export_unversioned(
    tensor: Option<&hal_tensor_t>,
    flags: u32,
    managed: Option<&mut *mut DLManagedTensor>,
) -> hal_status_t {
    answer_pointer(managed, || export(tensor, flags))
}

/// # Safety
/// `managed` is null, or as [`Managed::from_raw`] demands.
unsafe fn import<T: ManagedTensor>(
    device: Option<&hal_device_t>,
    managed: *mut T,
    flags: u32,
) -> Result<hal_tensor_t> {
    let (device, copying, managed) = (&need!(device).0, copying(flags)?, NonNull::new(managed));
    // SAFETY: the caller's promise.
    let imported = Tensor::import(device, unsafe { Managed::from_raw(need!(managed)) }, copying);
    imported.map(hal_tensor_t).map_err(|Refused { error, value: tensor, .. }| {
        let _still_the_callers = tensor.into_raw();
        error
    })
}

/// Takes over a DLPack tensor whose producer has finished its work on it. Its deleter runs once, on
/// any thread, after the last view is released and the last work has ended. If the call fails, as it
/// does for a malformed tensor, the tensor is still the caller's. After a success do not touch
/// `managed` again, since the deleter may have run already, as it has for a copy.
///
/// While work uses the tensor, its producer leaves alone all bytes from its lowest element to its
/// highest. That includes the gaps between elements, which a staged launch copies back.
///
/// Imports of the same bytes are ordered against each other, and against the buffer that the bytes
/// were exported from. `flags` is 0, `HAL_DLPACK_COPY_IF_NEEDED` or `HAL_DLPACK_COPY`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_dlpack_import(
    device: Option<&hal_device_t>,
    managed: *mut DLManagedTensorVersioned,
    flags: u32,
    tensor: Option<&mut *mut hal_tensor_t>,
) -> hal_status_t {
    // SAFETY: the caller hands the tensor over.
    create(tensor, || unsafe { import(device, managed, flags) })
}

/// As `hal_dlpack_import`, for the older form.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_dlpack_import_unversioned(
    device: Option<&hal_device_t>,
    managed: *mut DLManagedTensor,
    flags: u32,
    tensor: Option<&mut *mut hal_tensor_t>,
) -> hal_status_t {
    // SAFETY: the caller hands the tensor over.
    create(tensor, || unsafe { import(device, managed, flags) })
}

/// Calls the deleter of any DLPack tensor, for a caller that does not have `dlpack.h`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_dlpack_delete(managed: *mut DLManagedTensorVersioned) {
    // SAFETY: the caller gives up the tensor.
    drop(NonNull::new(managed).map(|managed| unsafe { Managed::from_raw(managed) }));
}

/// As `hal_dlpack_delete`, for the older form.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_dlpack_delete_unversioned(managed: *mut DLManagedTensor) {
    // SAFETY: the caller gives up the tensor.
    drop(NonNull::new(managed).map(|managed| unsafe { Managed::from_raw(managed) }));
}
