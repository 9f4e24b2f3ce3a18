//! ACL's constants and structures. Names are ACL's, less `ACL_`, `ACL_ERROR_` or `ACL_ERROR_RT_`.

/// An opaque object. It is a number that is never reused, so a stale one is always recognised.
pub(crate) type Handle = usize;
/// A host or device pointer.
pub(crate) type Address = usize;
pub(crate) type Callback = unsafe extern "C" fn(Address);

// Error codes
pub(crate) const INVALID_PARAM: i32 = 100000;
pub(crate) const UNINITIALIZE: i32 = 100001;
pub(crate) const REPEAT_INITIALIZE: i32 = 100002;
pub(crate) const REPEAT_FINALIZE: i32 = 100037;
pub(crate) const PARAM_INVALID: i32 = 107000;
pub(crate) const INVALID_DEVICEID: i32 = 107001;
pub(crate) const CONTEXT_NULL: i32 = 107002;
pub(crate) const STREAM_CONTEXT: i32 = 107003;
pub(crate) const MODEL_CONTEXT: i32 = 107004;
pub(crate) const EVENT_TIMESTAMP_INVALID: i32 = 107006;
pub(crate) const STREAM_SUBSCRIBE: i32 = 107011;
pub(crate) const THREAD_SUBSCRIBE: i32 = 107012;
pub(crate) const STREAM_NO_CB_REG: i32 = 107015;
pub(crate) const INVALID_HANDLE: i32 = 107017;
pub(crate) const WAIT_TIMEOUT: i32 = 107019;
pub(crate) const STREAM_ABORT: i32 = 107023;
pub(crate) const CAPTURE_DEPENDENCY: i32 = 107024;
pub(crate) const STREAM_UNJOINED: i32 = 107025;
pub(crate) const MODEL_CAPTURED: i32 = 107026;
pub(crate) const STREAM_CAPTURED: i32 = 107027;
pub(crate) const EVENT_CAPTURED: i32 = 107028;
pub(crate) const STREAM_NOT_CAPTURED: i32 = 107029;
pub(crate) const CAPTURE_MODE_NOT_SUPPORT: i32 = 107030;
pub(crate) const STREAM_CAPTURE_IMPLICIT: i32 = 107031;
pub(crate) const STREAM_CAPTURE_UNMATCHED: i32 = 107036;
pub(crate) const MODEL_RUNNING: i32 = 107037;
pub(crate) const STREAM_CAPTURE_WRONG_THREAD: i32 = 107038;
pub(crate) const CAPTURE_MODE_BLOCK_ASYNC: i32 = 107041;
pub(crate) const SYMBOL_NOT_FOUND: i32 = 107042;
pub(crate) const FEATURE_NOT_SUPPORT: i32 = 207000;
pub(crate) const MEMORY_ALLOCATION: i32 = 207001;
pub(crate) const NO_DEVICE: i32 = 207004;
pub(crate) const RESOURCE_ALLOC_FAIL: i32 = 207005;
pub(crate) const NO_EVENT_RESOURCE: i32 = 207007;
pub(crate) const NO_STREAM_RESOURCE: i32 = 207008;
pub(crate) const INTERNAL_ERROR: i32 = 507000;
pub(crate) const LOST_HEARTBEAT: i32 = 507010;
pub(crate) const MODEL_EXECUTE: i32 = 507011;
pub(crate) const REPORT_TIMEOUT: i32 = 507012;
pub(crate) const SYS_DMA: i32 = 507013;
pub(crate) const AICORE_TIMEOUT: i32 = 507014;
pub(crate) const AICORE_EXCEPTION: i32 = 507015;
pub(crate) const VECTOR_CORE_TIMEOUT: i32 = 507034;
pub(crate) const VECTOR_CORE_EXCEPTION: i32 = 507035;
pub(crate) const STREAM_SYNC_TIMEOUT: i32 = 507046;
pub(crate) const EVENT_SYNC_TIMEOUT: i32 = 507047;
pub(crate) const DEVICE_MEM_ERROR: i32 = 507053;
pub(crate) const HBM_MULTI_BIT_ECC_ERROR: i32 = 507054;
pub(crate) const STREAM_CAPTURE_INVALIDATED: i32 = 507903;
pub(crate) const HOST_MEMORY_ALREADY_REGISTERED: i32 = 507910;
pub(crate) const HOST_MEMORY_NOT_REGISTERED: i32 = 507911;
pub(crate) const ACLNN_ERR_PARAM_NULLPTR: i32 = 161001;
pub(crate) const ACLNN_ERR_PARAM_INVALID: i32 = 161002;
pub(crate) const ACLNN_ERR_RUNTIME_ERROR: i32 = 361001;

// Devices
pub(crate) const HOST: i32 = 1;
pub(crate) const RT_THREAD_LEVEL: i32 = 0;
pub(crate) const DEVICE_INFO_AI_CORE_NUM: i32 = 0;
pub(crate) const DEVICE_INFO_VECTOR_CORE_NUM: i32 = 1;
pub(crate) const DEVICE_INFO_L2_SIZE: i32 = 2;
pub(crate) const DEV_ATTR_AICPU_CORE_NUM: i32 = 1;
pub(crate) const DEV_ATTR_AICORE_CORE_NUM: i32 = 101;
pub(crate) const DEV_ATTR_CUBE_CORE_NUM: i32 = 102;
pub(crate) const DEV_ATTR_VECTOR_CORE_NUM: i32 = 201;
pub(crate) const DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE: i32 = 301;
pub(crate) const DEV_ATTR_L2_CACHE_SIZE: i32 = 302;
pub(crate) const DEV_ATTR_IS_VIRTUAL: i32 = 501;
pub(crate) const DEV_ATTR_NPU_ARCH: i32 = 601;

// Streams and events
pub(crate) const STREAM_STATUS_COMPLETE: u32 = 0;
pub(crate) const STREAM_STATUS_NOT_READY: u32 = 1;
pub(crate) const STREAM_PERSISTENT: u32 = 4;
pub(crate) const STREAM_CPU_SCHEDULE: u32 = 16;
pub(crate) const STREAM_DEVICE_USE_ONLY: u32 = 32;
pub(crate) const EVENT_RECORDED_STATUS_NOT_READY: u32 = 0;
pub(crate) const EVENT_RECORDED_STATUS_COMPLETE: u32 = 1;
pub(crate) const EVENT_SYNC: u32 = 1;
pub(crate) const EVENT_CAPTURE_STREAM_PROGRESS: u32 = 2;
pub(crate) const EVENT_TIME_LINE: u32 = 8;
pub(crate) const CALLBACK_BLOCK: u32 = 1;

// Captures
pub(crate) const MODEL_RI_CAPTURE_MODE_GLOBAL: u32 = 0;
pub(crate) const MODEL_RI_CAPTURE_MODE_RELAXED: u32 = 2;
pub(crate) const MODEL_RI_CAPTURE_STATUS_NONE: u32 = 0;
pub(crate) const MODEL_RI_CAPTURE_STATUS_ACTIVE: u32 = 1;
pub(crate) const MODEL_RI_CAPTURE_STATUS_INVALIDATED: u32 = 2;

// Failure modes
pub(crate) const CONTINUE_ON_FAILURE: u64 = 0;
pub(crate) const STOP_ON_FAILURE: u64 = 1;

// Copies
pub(crate) const MEMCPY_HOST_TO_HOST: u32 = 0;
pub(crate) const MEMCPY_HOST_TO_DEVICE: u32 = 1;
pub(crate) const MEMCPY_DEVICE_TO_HOST: u32 = 2;
pub(crate) const MEMCPY_DEVICE_TO_DEVICE: u32 = 3;
pub(crate) const MEMCPY_DEFAULT: u32 = 4;
pub(crate) const MEMCPY_HOST_TO_BUF_TO_DEVICE: u32 = 5;

// Memory
pub(crate) const MEM_MALLOC_HUGE_FIRST: u32 = 0;
pub(crate) const MEM_MALLOC_HUGE_ONLY: u32 = 1;
pub(crate) const MEM_MALLOC_HUGE_FIRST_P2P: u32 = 3;
pub(crate) const MEM_MALLOC_HUGE_ONLY_P2P: u32 = 4;
pub(crate) const MEM_MALLOC_NORMAL_ONLY_P2P: u32 = 5;
pub(crate) const MEM_MALLOC_HUGE1G_ONLY: u32 = 6;
pub(crate) const MEM_MALLOC_HUGE1G_ONLY_P2P: u32 = 7;
pub(crate) const MEM_TYPE_LOW_BAND_WIDTH: u32 = 256;
pub(crate) const MEM_TYPE_HIGH_BAND_WIDTH: u32 = 4096;
pub(crate) const MEM_ACCESS_USER_SPACE_READONLY: u32 = 1048576;
pub(crate) const RT_MEM_ATTR_RSV: u32 = 0;
pub(crate) const RT_MEM_ATTR_MODULE_ID: u32 = 1;
pub(crate) const RT_MEM_ATTR_DEVICE_ID: u32 = 2;
pub(crate) const RT_MEM_ATTR_VA_FLAG: u32 = 3;
pub(crate) const DDR_MEM: u32 = 0;
pub(crate) const HBM_MEM_HUGE: u32 = 4;
pub(crate) const MEM_HUGE: u32 = 13;
pub(crate) const HOST_REGISTER_MAPPED: u32 = 0;
pub(crate) const HOST_REG_MAPPED: u32 = 2;
pub(crate) const HOST_REG_PINNED: u32 = 268435456;
pub(crate) const RT_MEM_ATTACH_GLOBAL: u32 = 1;
pub(crate) const MEM_LOCATION_TYPE_HOST: u32 = 0;
pub(crate) const MEM_LOCATION_TYPE_DEVICE: u32 = 1;
pub(crate) const MEM_LOCATION_TYPE_UNREGISTERED: u32 = 2;
pub(crate) const MEM_LOCATION_TYPE_MANAGED: u32 = 3;
pub(crate) const MEM_LOCATIONTYPE_DEVICE: u32 = 1;
pub(crate) const MEM_LOCATIONTYPE_HOST: u32 = 2;
pub(crate) const MEM_LOCATIONTYPE_HOST_NUMA_CURRENT: u32 = 4;
pub(crate) const MEM_ALLOCATION_TYPE_PINNED: u32 = 0;
pub(crate) const MEM_HANDLE_TYPE_NONE: u32 = 0;
pub(crate) const RT_MEM_ALLOC_GRANULARITY_RECOMMENDED: u32 = 1;
pub(crate) const RT_MEM_ACCESS_FLAGS_READ: u32 = 1;
pub(crate) const RT_MEM_ACCESS_FLAGS_READWRITE: u32 = 3;

// Kernels and operators
pub(crate) const RT_BINARY_LOAD_OPT_LAZY_LOAD: u32 = 1;
pub(crate) const RT_BINARY_LOAD_OPT_MAGIC: u32 = 2;
pub(crate) const RT_BINARY_MAGIC_ELF_AICORE: u32 = 1129660997;
pub(crate) const RT_BINARY_MAGIC_ELF_VECTOR_CORE: u32 = 1094799942;
pub(crate) const RT_BINARY_MAGIC_ELF_CUBE_CORE: u32 = 1095320387;
pub(crate) const RT_LAUNCH_KERNEL_ATTR_SCHEM_MODE: u32 = 1;
pub(crate) const RT_LAUNCH_KERNEL_ATTR_TIMEOUT: u32 = 7;
pub(crate) const RT_LAUNCH_KERNEL_ATTR_TIMEOUT_US: u32 = 8;
pub(crate) const RT_LAUNCH_KERNEL_ATTR_ENABLE_PROFILING: u32 = 9;
pub(crate) const FLOAT: u32 = 0;
pub(crate) const INT32: u32 = 3;
pub(crate) const FORMAT_ND: u32 = 2;

// Versions
pub(crate) const PKG_VERSION_MAX_SIZE: usize = 128;

/// `aclrtMemLocation`
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Location {
    pub(crate) id: u32,
    pub(crate) kind: u32,
}

/// `aclrtMemManagedLocation`
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct ManagedLocation {
    pub(crate) kind: u32,
    pub(crate) id: i32,
}

/// `aclrtPtrAttributes`
#[repr(C)]
pub(crate) struct PointerAttributes {
    pub(crate) location: Location,
    pub(crate) page_size: u32,
    pub(crate) reserved: [u32; 4],
}

/// `aclrtMemcpyBatchAttr`
#[repr(C)]
pub(crate) struct BatchAttribute {
    pub(crate) destination: Location,
    pub(crate) source: Location,
    pub(crate) reserved: [u8; 16],
}

/// `aclrtPhysicalMemProp`
#[repr(C)]
pub(crate) struct PhysicalProperties {
    pub(crate) handle_type: u32,
    pub(crate) allocation_type: u32,
    pub(crate) memory: u32,
    pub(crate) location: Location,
    pub(crate) reserved: u64,
}

/// `aclrtMemAccessDesc`
#[repr(C)]
pub(crate) struct AccessDescription {
    pub(crate) flags: u32,
    pub(crate) location: Location,
    pub(crate) reserved: [u8; 12],
}
