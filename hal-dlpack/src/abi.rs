//! DLPack's C structs and numbers, under the names that the standard gives them.

use std::ffi::c_void;

/// The version of the standard that exports follow. Imports need the same major version.
pub const VERSION: DLPackVersion = DLPackVersion { major: 1, minor: 1 };

/// The consumer must not write to the tensor.
pub const FLAG_READ_ONLY: u64 = 1;
/// The producer made a copy, which the consumer has to itself.
pub const FLAG_IS_COPIED: u64 = 1 << 1;
/// Elements of less than a byte are padded to a whole one, and not packed.
pub const FLAG_IS_SUBBYTE_TYPE_PADDED: u64 = 1 << 2;

/// A version of the standard.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DLPackVersion {
    /// Changes with the layout of [`DLManagedTensorVersioned`].
    pub major: u32,
    /// Changes when numbers are added.
    pub minor: u32,
}

/// Where a tensor's memory is.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DLDevice {
    /// The sort of device, such as [`Self::CPU`].
    pub device_type: i32,
    /// The index among the devices of that sort.
    pub device_id: i32,
}

impl DLDevice {
    /// `kDLCPU`: the data is a host pointer.
    pub const CPU: i32 = 1;
    /// `kDLCUDAHost`: host memory that CUDA has pinned.
    pub const CUDA_HOST: i32 = 3;
    /// `kDLOpenCL`: the data is a `cl_mem`.
    pub const OPENCL: i32 = 4;
    /// `kDLROCMHost`: host memory that ROCm has pinned.
    pub const ROCM_HOST: i32 = 11;
    /// `kDLExtDev`, which torch_npu uses for Ascend: the data is a device address.
    pub const EXT_DEV: i32 = 12;
}

/// The type of a tensor's elements. [`DataType`](crate::DataType) is the checked form.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DLDataType {
    /// The sort of number, such as 2 for an IEEE float.
    pub code: u8,
    /// The bits of one lane.
    pub bits: u8,
    /// The numbers in one element, which is 1 unless it is a vector.
    pub lanes: u16,
}

/// A description of a tensor, which owns nothing.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct DLTensor {
    /// A pointer or a handle, as the device's type says. It is null if there are no elements.
    pub data: *mut c_void,
    /// Where the memory is.
    pub device: DLDevice,
    /// The number of dimensions.
    pub ndim: i32,
    /// The type of the elements.
    pub dtype: DLDataType,
    /// The extent of each dimension.
    pub shape: *mut i64,
    /// The stride of each dimension in elements, or null for a compact tensor in row-major order.
    pub strides: *mut i64,
    /// The bytes from `data` to the element whose indices are all 0.
    pub byte_offset: u64,
}

/// The older form of a tensor that changes hands. It has no version and no flags.
#[repr(C)]
#[derive(Debug)]
pub struct DLManagedTensor {
    /// The tensor.
    pub dl_tensor: DLTensor,
    /// For the producer's own use.
    pub manager_ctx: *mut c_void,
    /// The consumer calls this once, when it no longer needs the tensor.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// A tensor that changes hands, from DLPack 1.0 on.
#[repr(C)]
#[derive(Debug)]
pub struct DLManagedTensorVersioned {
    /// Under another major version, only the deleter may be used.
    pub version: DLPackVersion,
    /// For the producer's own use.
    pub manager_ctx: *mut c_void,
    /// The consumer calls this once, when it no longer needs the tensor.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    /// A set of bits such as [`FLAG_READ_ONLY`].
    pub flags: u64,
    /// The tensor.
    pub dl_tensor: DLTensor,
}
